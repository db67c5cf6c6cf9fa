"""The `render` command."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import typer

from mfn3d.cli.options import Device, Json, Model, Overwrite, check_positive, parse_image_size
from mfn3d.cli.terminal import get_elapsed_seconds, print_summary, show_progress
from mfn3d.core.atomic import make_write_error
from mfn3d.core.errors import InputError
from mfn3d.core.transaction import OutputTransaction
from mfn3d.io.captures.cameras import read_cameras
from mfn3d.io.images.writing import (
    VIDEO_SUFFIXES,
    Background,
    check_image_format,
    check_video_format,
    save_turntable,
    save_video,
)
from mfn3d.io.input_files import iterate_camera_files
from mfn3d.io.model_file import describe_model
from mfn3d.model_rendering import (
    TOUR_VIEW_COUNT,
    TURNTABLE_VIEW_COUNT,
    compute_frame_times,
    render_field,
    render_signal,
    save_images,
)
from mfn3d.radiance.settings import Show
from mfn3d.signals.settings import SIGNAL_KINDS, VIDEO_KIND

DIRECTORY_VIEW_COUNT = 8
MAX_VIEW_COUNT = 360  # one per degree
MIN_FRAME_RATE = 0.1  # per second; encoders reject much lower rates
MAX_FRAME_RATE = 1000  # per second; above any display's rate
ALPHA_SUFFIXES = (".png", ".webp")


def render_model(
    model: Model,
    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="IMAGE|DIRECTORY|VIDEO",
            help="One view, several views, or an .mp4 or .gif.  [default: MODEL.png, or .mp4 of a video]",
        ),
    ] = None,
    cameras: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A transforms.json, whose frames are rendered to a directory."),
    ] = None,
    size: Annotated[
        str | None,
        typer.Option(metavar="WxH", help="[default: as fitted, else 1200x800, or 480x360 for a video]"),
    ] = None,
    views: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=MAX_VIEW_COUNT,
            metavar="N",
            help=f"The view count.  [default: {DIRECTORY_VIEW_COUNT} in a directory; in a video "
            f"{TURNTABLE_VIEW_COUNT}, or {TOUR_VIEW_COUNT} of a radiance field]",
        ),
    ] = None,
    frame_time: Annotated[
        float | None,
        typer.Option("--time", metavar="SECONDS", help="The time at which to render a fitted video."),
    ] = None,
    fps: Annotated[
        float | None,
        typer.Option(
            metavar="X",
            callback=check_positive,
            min=MIN_FRAME_RATE,
            max=MAX_FRAME_RATE,
            help="The frame rate for a fitted video.  [default: as fitted]",
        ),
    ] = None,
    show: Annotated[Show, typer.Option(help="The quantity to render, for a radiance field.")] = "color",
    background: Annotated[
        Background | None,
        typer.Option(help="none is transparent.  [default: white, but a fitted image keeps its alpha]"),
    ] = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Render images or a video of a model. No display is needed."""
    start_time = time.perf_counter()
    header = describe_model(model)
    kind = header["kind"]
    is_signal = kind in SIGNAL_KINDS
    if is_signal and (cameras or views or show != "color"):
        raise InputError(f"{model} is a {kind}. --cameras, --views and --show apply to 3D models.")
    if kind != VIDEO_KIND and (fps or frame_time is not None):
        raise InputError(f"{model} is a {kind}. --time and --fps apply to models from fit-video.")

    default_suffix = ".mp4" if kind == VIDEO_KIND and frame_time is None else ".png"
    output = output or (f"{model.stem}-views/" if cameras or views else model.stem + default_suffix)
    target = Path(output)
    is_directory = not target.suffix or output.endswith(("/", os.sep)) or target.is_dir()
    is_video = not is_directory and target.suffix.lower() in VIDEO_SUFFIXES
    is_sequence = is_directory or is_video
    if cameras and (size or views or not is_directory):
        raise InputError(
            f"{cameras} sets the image size and count. Give -o a directory, and omit --size and --views."
        )
    if views and not is_sequence:
        raise InputError(f"{target} holds one view. For --views, give -o a directory, an .mp4 or a .gif.")
    image_size = parse_image_size(size) if size else None
    view_count = views
    if not views and not is_video:
        view_count = DIRECTORY_VIEW_COUNT if is_directory else 1

    named_cameras = read_cameras(cameras) if cameras else {}
    if is_signal:
        times, fps = _choose_frame_times(target, header["settings"], is_sequence, frame_time, fps)
        names = [f"frame-{index:05}.png" for index in range(len(times))]
    else:
        names = list(named_cameras) or [f"view-{index:03}.png" for index in range(view_count or 0)]
    paths = [target / name for name in names] if is_directory else [target]
    has_alpha = is_signal and header["settings"]["shape"][3] == 4
    background = background or (
        "none" if has_alpha and paths[0].suffix.lower() in ALPHA_SUFFIXES else "white"
    )
    check_format = check_video_format if is_video else check_image_format
    check_format(paths[0], background)
    inputs = chain([model], iterate_camera_files(cameras) if cameras else [])

    with (
        _create_directory(target) if is_directory and not target.is_dir() else nullcontext(),
        OutputTransaction(paths, inputs, overwrite),
        show_progress() as progress,
    ):
        progress("Rendering", 0)
        if is_signal:
            sequence = render_signal(model, device, times, image_size)
        else:
            sequence = render_field(
                model,
                device,
                list(named_cameras.values()),
                view_count=view_count,
                size=image_size,
                is_video=is_video,
                show=show,
            )
        images = sequence.iterate_with_progress(progress)
        if is_video and fps:
            save_video(images, target, background, fps)
        elif is_video:
            save_turntable(images, target, background)
        else:
            save_images(images, paths, background)
    summary = {"views": sequence.count, "output": str(target), "seconds": get_elapsed_seconds(start_time)}
    print_summary(summary, as_json)


def _choose_frame_times(
    target: Path, settings: dict[str, Any], is_sequence: bool, frame_time: float | None, fps: float | None
) -> tuple[list[float], float | None]:
    """The times in seconds at which to render a fitted image or video, and the output's frame rate."""
    if not is_sequence:
        if fps:
            raise InputError(f"{target} holds one frame. For --fps, give -o a directory, an .mp4 or a .gif.")
        return [frame_time or 0.0], None
    source_frame_rate = settings["frame_rate"]
    if not source_frame_rate or frame_time is not None:
        raise InputError(f"{target} holds many frames, but there is only one to render. Give -o an image.")
    frame_rate = fps or source_frame_rate
    return compute_frame_times(settings["shape"][0], source_frame_rate, frame_rate), frame_rate


@contextmanager
def _create_directory(directory: Path) -> Iterator[None]:
    """Create `directory`, and remove it again if the block leaves it empty."""
    try:
        directory.mkdir()
    except OSError as error:
        raise make_write_error(directory, error) from error
    try:
        yield
    finally:
        with suppress(OSError):
            directory.rmdir()
