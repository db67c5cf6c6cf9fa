"""Time, peak memory and error of `mfn3d fit-sdf` as a scan grows.

    python -m benchmarks.scale 300000 3000000 30000000
    python -m benchmarks.scale 3000000 --memory 1.5GB

The scan is the storey of `scenes.survey`, sampled uniformly with a millimeter of noise, with normals unless
--raw is given. Unknown options are passed to `mfn3d fit-sdf`.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import trimesh

from benchmarks.cases import Case, sample_surface
from benchmarks.measurement import measure_python
from scenes.survey import RANGE_NOISE, TRIPODS, build_storey

BATCH_SIZE = 2_000_000
NORMAL_NOISE = 0.01  # radians


def build_visible_surface() -> tuple[trimesh.Trimesh, trimesh.Trimesh]:
    """Return the whole storey, and the faces of it that are visible from at least one tripod."""
    storey = build_storey()
    subdivided = storey.mesh.subdivide_to_size(0.15, max_iter=12)
    is_visible = np.zeros(len(subdivided.faces), bool)
    for x, y in TRIPODS:
        directions = subdivided.triangles_center - (x, y, 1.5)
        ray_parameters, _ = storey.cast_rays((x, y, 1.5), directions)  # 1 at the face's own center
        is_front_facing = (directions * subdivided.face_normals).sum(1) < 0
        is_visible |= is_front_facing & (ray_parameters > 1 - 1e-6)
    return storey.mesh, subdivided.submesh([is_visible], append=True, repair=False)


def write_scan(path: Path, surface: trimesh.Trimesh, point_count: int, has_normals: bool) -> None:
    table = np.lib.format.open_memmap(path, "w+", np.float32, (point_count, 6 if has_normals else 3))
    rng = np.random.default_rng(0)
    for start in range(0, point_count, BATCH_SIZE):
        batch_size = min(BATCH_SIZE, point_count - start)
        points, faces = trimesh.sample.sample_surface(surface, batch_size, seed=start)[:2]
        normals = trimesh.unitize(surface.face_normals[faces] + rng.normal(0, NORMAL_NOISE, points.shape))
        columns = np.hstack([points + rng.normal(0, RANGE_NOISE, points.shape), normals])
        table[start : start + BATCH_SIZE] = columns[:, : table.shape[1]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("counts", nargs="+", type=int)
    parser.add_argument("--raw", action="store_true", help="omit the normals")
    arguments, fit_options = parser.parse_known_args()
    truth, visible_surface = build_visible_surface()
    case = Case(np.empty((0, 3)), None, truth, sample_surface(visible_surface))
    for point_count in arguments.counts:
        with tempfile.TemporaryDirectory() as directory:
            scan_path = Path(directory, "scan.npy")
            mesh_path = Path(directory, "mesh.ply")
            write_scan(scan_path, visible_surface, point_count, not arguments.raw)
            measurement = measure_python(
                "-m", "mfn3d", "fit-sdf", scan_path, "-o", mesh_path, "--json", *fit_options
            )
            summary = json.loads(measurement.output)
            mesh = trimesh.load_mesh(mesh_path, process=False)
            print(
                f"{point_count:12,} points {measurement.seconds:7.1f} s {measurement.peak_gigabytes:5.1f} GB "
                f"{case.compute_error(mesh):6.2f} ppm {len(mesh.faces):10,} faces "
                f"{summary.get('regions', 1):3} regions "
                f"{mesh_path.with_suffix('.mfn3d').stat().st_size / 1e9:5.2f} GB model",
                flush=True,
            )


if __name__ == "__main__":
    main()
