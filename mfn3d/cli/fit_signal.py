"""The `fit-image` and `fit-video` commands."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from mfn3d.cli.options import Device, Filter, Json, Overwrite, Seed, check_model_suffix
from mfn3d.cli.terminal import get_elapsed_seconds, print_summary, show_progress
from mfn3d.core.transaction import OutputTransaction
from mfn3d.io.images.reading import read_image, read_video
from mfn3d.signals import settings

Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="MODEL", help="A .mfn3d file.  [default: named after the input]"),
]
Downscale = Annotated[int, typer.Option(min=1, metavar="N", help="Divide the width and height by N.")]
Quarter = Annotated[
    bool, typer.Option("--quarter", help="Fit every other row and column, and score all the pixels.")
]
Recipe = Annotated[settings.Recipe, typer.Option(help="Settings that suit the file's size, or the paper's.")]
Width = Annotated[int | None, typer.Option(metavar="N", help="Units per layer.")]
Depth = Annotated[int | None, typer.Option(metavar="N", help="Filters, or a baseline's layers.")]
Steps = Annotated[int | None, typer.Option(metavar="N", help="Training steps.")]
Batch = Annotated[int | None, typer.Option(metavar="N", help="Pixels per step.")]
LearningRate = Annotated[float | None, typer.Option(metavar="X", help="Learning rate.")]
InputScale = Annotated[float | None, typer.Option(metavar="X", help="Scale of the frequencies.")]


def fit_image(
    image: Annotated[Path, typer.Argument(metavar="IMAGE", help="A PNG, JPEG, WebP or TIFF, for example.")],
    output: Output = None,
    downscale: Downscale = 1,
    quarter: Quarter = False,
    filter: Filter = "gabor",
    recipe: Recipe = "fast",
    width: Width = None,
    depth: Depth = None,
    steps: Steps = None,
    batch: Batch = None,
    lr: LearningRate = None,
    input_scale: InputScale = None,
    seed: Seed = 0,
    device: Device = "auto",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Fit a network to an image.

    The recipe chooses any of --width to --input-scale that is omitted. `mfn3d render` renders the model at
    any size.
    """
    _fit_signal(
        image,
        lambda: (read_image(image, downscale)[None], None),
        output or Path(f"{image.stem}-image.mfn3d"),
        {
            "width": width,
            "depth": depth,
            "steps": steps,
            "batch": batch,
            "lr": lr,
            "input_scale": input_scale,
        },
        {"filter": filter, "recipe": recipe, "quarter": quarter, "seed": seed, "device": device},
        overwrite,
        as_json,
    )


def fit_video(
    video: Annotated[Path, typer.Argument(metavar="VIDEO", help="An MP4, MOV, WebM or GIF, for example.")],
    output: Output = None,
    frames: Annotated[
        int | None, typer.Option(min=2, metavar="N", help="Fit only the first N frames.")
    ] = None,
    downscale: Downscale = 1,
    quarter: Quarter = False,
    filter: Filter = "gabor",
    recipe: Recipe = "fast",
    width: Width = None,
    depth: Depth = None,
    steps: Steps = None,
    batch: Batch = None,
    lr: LearningRate = None,
    input_scale: InputScale = None,
    seed: Seed = 0,
    device: Device = "auto",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Fit a network to a video.

    The recipe chooses any of --width to --input-scale that is omitted. `mfn3d render` renders the model at
    any size, time and frame rate.
    """
    _fit_signal(
        video,
        lambda: read_video(video, downscale, frames),
        output or Path(f"{video.stem}-video.mfn3d"),
        {
            "width": width,
            "depth": depth,
            "steps": steps,
            "batch": batch,
            "lr": lr,
            "input_scale": input_scale,
        },
        {"filter": filter, "recipe": recipe, "quarter": quarter, "seed": seed, "device": device},
        overwrite,
        as_json,
    )


def _fit_signal(
    source: Path,
    read_frames: Callable[[], tuple[np.ndarray, float | None]],
    output: Path,
    network_options: dict[str, Any],
    fit_options: dict[str, Any],
    overwrite: bool,
    as_json: bool,
) -> None:
    start_time = time.perf_counter()
    settings.validate_options(fit_options["filter"], fit_options["recipe"], network_options)
    check_model_suffix(output, "`mfn3d render` makes images from it.")
    with OutputTransaction([output], [source], overwrite), show_progress() as progress:
        progress("Reading", 0)
        pixels, frame_rate = read_frames()

        from mfn3d.signals.fit import fit_pixels

        signal = fit_pixels(pixels, frame_rate, progress=progress, **fit_options, **network_options)
        signal.save(output)
    summary = {**signal.summary, "model": str(output), "bytes": output.stat().st_size}
    print_summary({**summary, "seconds": get_elapsed_seconds(start_time)}, as_json)
