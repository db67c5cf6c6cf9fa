"""The default basis beside equally trained Gabor, Fourier and polynomial ones, on simulated scans."""

from dataclasses import replace

import numpy as np

from benchmarks.cases import Case, create_solid_case
from mfn3d.core.progress import ignore_progress
from mfn3d.execution.resources import Resources
from mfn3d.io.scans import as_scan
from mfn3d.sdf.fit import fit_in_memory
from mfn3d.sdf.tiled.basis import load_basis_network
from scripts.patch_batches import FIT_OPTIONS
from scripts.sensor_simulator import estimate_normals, simulate_errors
from scripts.train_basis import load_trained_networks

POINT_COUNT = 20_000  # few, since the polynomial basis has no fused kernel
NOISE = 2e-3  # of the solid's diagonal


def create_sensor_case(name: str, sensor: str) -> Case:
    case = create_solid_case(name, POINT_COUNT)
    if sensor == "clean":
        return case
    spacing = np.sqrt(case.truth.area / POINT_COUNT)
    errors = simulate_errors(case.points, case.normals, spacing, sensor, np.random.default_rng(0))
    points = case.points + NOISE * case.truth.scale * errors
    return replace(case, points=points, normals=estimate_normals(points, case.normals))


def main() -> None:
    bases = {"default": load_basis_network("gabor")} | load_trained_networks()
    for sensor in "clean", "stereo", "layered":
        for name in "coral", "flange":
            case, cells = create_sensor_case(name, sensor), []
            scan = as_scan(case.points, case.normals)
            for label, basis in bases.items():
                field = fit_in_memory(scan, FIT_OPTIONS, Resources(), ignore_progress, None, basis)
                cells.append(f"{label} {case.compute_error(field.mesh()):.1f} ppm")
            print(f"{sensor:7} {name:6}", " | ".join(cells), flush=True)


if __name__ == "__main__":
    main()
