"""Check every GPU kernel against its reference, then time the main jobs on generated data.

    python -m benchmarks.gpu [--only kernels|radiance|surfaces]

It needs pytest besides mfn3d's own dependencies, and exits with status 1 if a check fails.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import mfn3d
from benchmarks.cases import Case, create_solid_case
from benchmarks.views import SAMPLE_CAPTURE, measure_frame_seconds
from mfn3d.backend.devices import CUDA_KERNELS_VARIABLE, choose_device, describe_device
from mfn3d.io.captures import read_capture
from mfn3d.radiance.evaluation import evaluate_views

REPOSITORY = Path(__file__).parents[1]
RADIANCE_BUDGET_SECONDS = 30
MIN_RADIANCE_PSNR = 36.5  # what two CPU cores reach in a minute
FRAME_SIZE = (800, 800)
MAX_ERROR_RATIO = 1.1  # of a mesh's error to the CPU's
MAX_PAPER_ERROR_RATIO = 2.0  # gradient descent amplifies rounding differences between devices

type Checks = dict[str, bool]


def check_kernels(arguments: argparse.Namespace) -> Checks:
    """Run the tests marked `gpu`, in the directories whose tests compare kernels with their references."""
    directories = ["tests/backend", "tests/ops", "tests/radiance", "tests/sdf"]
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-m", "gpu", *directories]
    return {"the kernels match their references": subprocess.run(command, cwd=REPOSITORY).returncode == 0}


def check_radiance(arguments: argparse.Namespace) -> Checks:
    capture = read_capture(SAMPLE_CAPTURE)
    mfn3d.fit_nerf(capture, steps=2, device=arguments.device)  # compiles the kernels
    start_time = time.perf_counter()
    field = mfn3d.fit_nerf(capture, minutes=RADIANCE_BUDGET_SECONDS / 60, holdout=8, device=arguments.device)
    seconds = time.perf_counter() - start_time
    psnr = evaluate_views(field, capture).psnr
    frame_seconds = measure_frame_seconds(field, [camera.resize(FRAME_SIZE) for camera in capture.cameras])
    print(
        f"{'radiance, the island':22} {field.state.step_count:9,} steps  | {seconds:5.1f} s {psnr:7.2f} dB"
        f"  | {1 / frame_seconds:.0f} frames a second at {FRAME_SIZE[0]} x {FRAME_SIZE[1]}",
        flush=True,
    )
    return {"radiance, the island": psnr > MIN_RADIANCE_PSNR}


def check_surfaces(arguments: argparse.Namespace) -> Checks:
    small_case = create_solid_case("knot", 20_000)
    checks = check_reproducibility(small_case, arguments.device)  # it also warms up
    jobs = {
        "tiled, gabor": (create_solid_case("coral", arguments.points), {}),
        "tiled, fourier, noisy": (
            create_solid_case("flange", arguments.points // 5, 1e-3),
            {"filter": "fourier"},
        ),
        "paper, 500 steps": (small_case, {"recipe": "paper", "paper": mfn3d.PaperSettings(steps=500)}),
    }
    for name, (case, options) in jobs.items():
        seconds, error = measure_surface(case, device=arguments.device, **options)
        cpu_seconds, cpu_error = measure_surface(case, device="cpu", **options)
        print(
            f"{name:22} {len(case.points):9,} points | {seconds:5.1f} s {error:7.1f} ppm | "
            f"CPU {cpu_seconds:5.1f} s {cpu_error:7.1f} ppm",
            flush=True,
        )
        checks[name] = error < (MAX_PAPER_ERROR_RATIO if "paper" in options else MAX_ERROR_RATIO) * cpu_error
    return checks


def check_reproducibility(case: Case, device: str) -> Checks:
    field = mfn3d.fit_sdf(case.points, case.normals, device=device)
    repeated_field = mfn3d.fit_sdf(case.points, case.normals, device=device)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model.mfn3d")
        field.save(path)
        cpu_distances = mfn3d.load(path, "cpu").distance(case.points)
    tolerance = 1e-4 * case.truth.scale
    return {
        "two fits give the same mesh": np.array_equal(field.mesh().vertices, repeated_field.mesh().vertices),
        "the CPU gives the same distances": np.allclose(
            cpu_distances, field.distance(case.points), atol=tolerance
        ),
    }


def measure_surface(case: Case, **options: object) -> tuple[float, float]:
    """The seconds from points to a mesh, and the error of that mesh."""
    start_time = time.perf_counter()
    mesh = mfn3d.fit_sdf(case.points, case.normals, **options).mesh()
    return time.perf_counter() - start_time, case.compute_error(mesh)


def main() -> None:
    parts = {"kernels": check_kernels, "radiance": check_radiance, "surfaces": check_surfaces}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--device", choices=["cuda", "mps"], default="cuda")
    parser.add_argument("--points", type=int, default=1_000_000, help="in the largest scan")
    arguments = parser.parse_args()
    os.environ.setdefault(CUDA_KERNELS_VARIABLE, "1")
    try:
        print(describe_device(choose_device(arguments.device)), flush=True)
    except mfn3d.InputError as error:
        sys.exit(str(error))
    if arguments.device != "cuda":  # other devices run the references
        del parts["kernels"]
    checks = {}
    for name, check in parts.items():
        if arguments.only in (None, name):
            checks |= check(arguments)
    for name, has_passed in checks.items():
        print(f"{'ok    ' if has_passed else 'FAILED'} {name}")
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    main()
