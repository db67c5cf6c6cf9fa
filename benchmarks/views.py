"""Fit a capture with every eighth photograph held out, and measure the views, the model and the mesh.

    python -m benchmarks.views --minutes 1                                  # the sample, and its mesh
    python -m benchmarks.views --capture lego --test lego/transforms_test.json --downscale 2 --minutes 2

Other options are passed to `mfn3d fit-nerf`. The mesh is scored only for the sample, whose true surface is
known.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path
from typing import Any

import mfn3d
from benchmarks.measurement import measure_python
from mfn3d.data.camera import Camera
from scenes.island import build_island
from scenes.studio import Studio

SAMPLE_CAPTURE = Path(__file__).parents[1] / "scenes" / "island"
TIMED_FRAME_COUNT = 10


def run_command(*arguments: object) -> dict[str, Any]:
    """Run `mfn3d`, and return its summary with its peak memory."""
    measurement = measure_python("-m", "mfn3d", *arguments, "--json")
    return json.loads(measurement.output) | {"gigabytes": measurement.peak_gigabytes}


def measure_frame_seconds(field: mfn3d.RadianceField, cameras: list[Camera]) -> float:
    """The mean time from a camera to its image in host memory."""
    field.render(cameras[0])  # loads the kernels
    start_time = time.perf_counter()
    for camera in cameras:
        field.render(camera)
    return (time.perf_counter() - start_time) / len(cameras)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--capture", type=Path, default=SAMPLE_CAPTURE)
    parser.add_argument("--test", type=Path, help="a capture to score against; then nothing is held out")
    parser.add_argument("--minutes", default="1")
    arguments, fit_options = parser.parse_known_args()
    fit_options += ["--minutes", arguments.minutes]
    if not arguments.test:
        fit_options += ["--holdout", "8"]
    with tempfile.TemporaryDirectory() as directory:
        model_path, truth_path = Path(directory, "model.mfn3d"), Path(directory, "truth.ply")
        fit = run_command("fit-nerf", arguments.capture, "-o", model_path, *fit_options)
        views = run_command("eval", model_path, "--against", arguments.test or arguments.capture)
        field = mfn3d.load(model_path)
        frame_seconds = measure_frame_seconds(field, field.cameras[:TIMED_FRAME_COUNT])
        print(
            f"{views['psnr']:.2f} dB and SSIM {views['ssim']:.3f} on {views['views']} views | "
            f"{fit['steps']:,} steps in {fit['seconds']:.0f} s on {fit['device']} | "
            f"{frame_seconds:.4f} s a frame | {fit['bytes'] / 1e6:.1f} MB | "
            f"{fit['gigabytes']:.1f} GB at the peak"
        )
        if arguments.capture.resolve() == SAMPLE_CAPTURE.resolve():
            Studio(build_island()).extract_exposed_surface().export(truth_path)
            surface = run_command("eval", model_path, "--against", truth_path)
            print(f"mesh: mean error {surface['chamfer_ppm'] / 1e4:.3f}% of the diagonal")


if __name__ == "__main__":
    main()
