"""Image sequences of a stored model of any kind. Torch is imported only when a model is loaded."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from mfn3d.core.errors import InputError
from mfn3d.core.progress import Progress
from mfn3d.data.camera import Camera
from mfn3d.io.images.writing import Background, save_image
from mfn3d.radiance.settings import Show

if TYPE_CHECKING:
    from mfn3d.signals.signal import Signal

# Default sizes for a distance field, which has no photographs to take a size from.
STILL_SIZE = (1200, 800)
TURNTABLE_SIZE = (480, 360)
TURNTABLE_VIEW_COUNT = 36
TOUR_VIEW_COUNT = 100  # along the camera path of a radiance field


@dataclass(frozen=True)
class ImageSequence:
    """`count` images, uint8 [height, width, channels], each rendered when `images` reaches it."""

    images: Iterator[np.ndarray]
    count: int

    def iterate_with_progress(self, progress: Progress) -> Iterator[np.ndarray]:
        for index, image in enumerate(self.images):
            yield image
            progress("Rendering", (index + 1) / self.count)


def compute_frame_times(frame_count: int, source_frame_rate: float, frame_rate: float) -> list[float]:
    """The times in seconds that resample a video of `frame_count` frames to `frame_rate`."""
    duration = (frame_count - 1) / source_frame_rate
    resampled_count = round((frame_count - 1) * frame_rate / source_frame_rate) + 1
    return np.linspace(0, duration, resampled_count).tolist()


def render_signal(
    model: Path, device: str, times: list[float], size: tuple[int, int] | None
) -> ImageSequence:
    """Render a fitted image or video at each of `times`, in seconds."""
    from mfn3d.models import load

    signal = cast("Signal", load(model, device))
    return ImageSequence((signal.render(size, seconds) for seconds in times), len(times))


def render_field(
    model: Path,
    device: str,
    cameras: list[Camera],
    *,
    view_count: int | None,
    size: tuple[int, int] | None,
    is_video: bool,
    show: Show,
) -> ImageSequence:
    """Render a 3D model from `cameras` or, if that is empty, from `view_count` generated cameras."""
    from mfn3d.models import load_field
    from mfn3d.radiance.field import RadianceField
    from mfn3d.radiance.images import create_tour_cameras, render_images
    from mfn3d.rendering.framing import create_orbit_cameras, get_up_vector
    from mfn3d.rendering.shading import render_surface

    field = load_field(model, device)
    if isinstance(field, RadianceField):
        cameras = cameras or create_tour_cameras(field, view_count or TOUR_VIEW_COUNT, size)
        return ImageSequence(render_images(field, cameras, show), len(cameras))
    if show != "color":
        raise InputError(f"{model} is a distance field, and --show applies to radiance fields. Omit it.")
    up_vector = get_up_vector(field.placement.up)
    size = size or (TURNTABLE_SIZE if is_video else STILL_SIZE)
    cameras = cameras or create_orbit_cameras(
        field, up_vector, size, view_count or TURNTABLE_VIEW_COUNT, is_closed=field.is_closed
    )
    return ImageSequence((render_surface(field, camera, up_vector) for camera in cameras), len(cameras))


def save_images(images: Iterable[np.ndarray], paths: list[Path], background: Background) -> None:
    """Write each image on a second thread while the next is rendered."""
    context = copy_context()  # holds the active output transaction
    with ThreadPoolExecutor(1) as writer:
        pending_write: Future[None] | None = None
        for image, path in zip(images, paths, strict=True):
            if pending_write:
                pending_write.result()
            pending_write = writer.submit(context.run, save_image, image, path, background)
        if pending_write:
            pending_write.result()
