"""Error and file-to-file time of `mfn3d fit-sdf`, beside screened Poisson at its best depth.

    python -m benchmarks.surfaces                                  # every case; needs Open3D
    python -m benchmarks.surfaces clean/coral --alone --recipe paper

Unknown options are passed to `mfn3d fit-sdf`.
"""

import argparse
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import trimesh
from scipy.spatial import KDTree

from benchmarks.cases import CASES, Case
from benchmarks.measurement import measure_python

DEPTHS = range(7, 11)
MAX_ERROR_RATIO = 0.97  # a deeper octree counts as better only if it reduces the error to this fraction
TRIM_DISTANCE_SPACINGS = 2.0  # in an open scene, Poisson's faces this far from the scan are removed


class Result(NamedTuple):
    error: float
    seconds: float
    face_count: int


def run_mfn3d(case: Case, scan_path: Path, fit_options: list[str], repeat_count: int) -> Result:
    """Report the fastest of `repeat_count` runs, since the first may compile kernels."""
    mesh_path = scan_path.with_name("mfn3d.ply")
    arguments = ["-m", "mfn3d", "fit-sdf", scan_path, "-o", mesh_path, "--overwrite", *fit_options]
    seconds = min(measure_python(*arguments).seconds for _ in range(repeat_count))
    mesh = trimesh.load_mesh(mesh_path, process=False)
    return Result(case.compute_error(mesh), seconds, len(mesh.faces))


def run_poisson(case: Case, scan_path: Path, depth: int) -> Result:
    mesh_path = scan_path.with_name("poisson.ply")
    seconds = measure_python(Path(__file__).with_name("poisson.py"), scan_path, mesh_path, depth).seconds
    mesh = trimesh.load_mesh(mesh_path, process=False)
    if case.visible_points is not None:
        tree = KDTree(case.points)
        radii, _ = tree.query(case.points, [17], workers=-1)  # of a disk that holds 16 other points
        spacing = radii[:, 0] * np.sqrt(np.pi / 16)
        distances, nearest_indices = tree.query(mesh.triangles_center, workers=-1)
        mesh.update_faces(distances < TRIM_DISTANCE_SPACINGS * spacing[nearest_indices])
    return Result(case.compute_error(mesh), seconds, len(mesh.faces))


def find_best_poisson_depth(case: Case, scan_path: Path) -> tuple[int, Result]:
    """Select the depth by its error against the true surface, which no user could do."""
    best_depth = DEPTHS[0]
    best_result = run_poisson(case, scan_path, best_depth)
    for depth in DEPTHS[1:]:
        result = run_poisson(case, scan_path, depth)
        if result.error > MAX_ERROR_RATIO * best_result.error:
            break
        best_depth = depth
        best_result = result
    return best_depth, best_result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "only", nargs="*", default=[""], help="run the cases whose name contains one of these"
    )
    parser.add_argument("--alone", action="store_true", help="run mfn3d once, and skip Poisson")
    arguments, fit_options = parser.parse_known_args()
    for name, create_case in CASES.items():
        if not any(substring in name for substring in arguments.only):
            continue
        case = create_case()
        with tempfile.TemporaryDirectory() as directory:
            scan_path = Path(directory, "cloud.ply")
            case.write_scan(scan_path)
            result = run_mfn3d(case, scan_path, fit_options, 1 if arguments.alone else 2)
            row = f"{name:15} {result.error:7.1f} ppm {result.seconds:6.1f} s {result.face_count:10,} faces"
            if not arguments.alone:
                depth, baseline = find_best_poisson_depth(case, scan_path)
                row += f" | depth {depth:2} {baseline.error:7.1f} ppm {baseline.seconds:5.1f} s"
                row += f" {baseline.face_count:10,} faces"
                row += f" | {baseline.error / result.error:.1f}x as accurate"
                row += f", {baseline.seconds / result.seconds:.1f}x as fast"
        print(row, flush=True)


if __name__ == "__main__":
    main()
