"""Reading a whole capture into memory."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from mfn3d.core.atomic import PathLike
from mfn3d.core.errors import InputError
from mfn3d.core.progress import Progress, ignore_progress
from mfn3d.data.axes import find_nearest_axis
from mfn3d.data.camera import estimate_up_vector
from mfn3d.data.capture import Capture, Photograph
from mfn3d.data.coordinate_system import CoordinateSystem
from mfn3d.io.captures.index import FrameRecord
from mfn3d.io.captures.layouts import list_unposed_photographs, read_capture_index
from mfn3d.io.captures.photographs import are_poses_upright, read_photograph
from mfn3d.io.captures.pose_estimation import estimate_poses
from mfn3d.io.images.decoding import read_image_header

DEFAULT_MAX_IMAGE_PIXELS = 1_000_000  # a phone's 12 megapixels become 1008 x 756, and 800 x 800 is kept
DEFAULT_MAX_TOTAL_PIXELS = 200_000_000  # under a gigabyte
MAX_TOTAL_PIXELS = 2_000_000_000  # 8 GB, and still indexed with 32 bits
DECODER_THREAD_COUNT = 4  # each may hold a full-size photograph, so more threads would cost memory


def read_capture(
    path: PathLike, downscale: int | None = None, progress: Progress = ignore_progress
) -> Capture:
    """The photographs of a directory, or of a `transforms.json`, at 1 / `downscale` of their full size.

    By default they are halved until each has at most a megapixel. They are never enlarged.
    """
    path = Path(path)
    if downscale is not None and downscale < 1:
        raise InputError(f"--downscale must be at least 1, not {downscale}.")
    index = read_capture_index(path) or estimate_poses(list_unposed_photographs(path), path, progress)
    downscale = downscale or choose_default_downscale(index.frames)
    if _count_pixels(index.frames).sum() / downscale**2 > MAX_TOTAL_PIXELS:
        raise InputError(f"{path}: the limit is {MAX_TOTAL_PIXELS:,} pixels in total. Raise --downscale.")
    photographs = _drop_opaque_alpha(_read_photographs(index.frames, downscale, progress))
    up_vector = estimate_up_vector([photograph.camera for photograph in photographs])
    actual_downscale = round(max(index.frames[0].camera.size) / max(photographs[0].camera.size))
    return Capture(
        tuple(photographs),
        index.points,
        index.depths,
        CoordinateSystem(up=find_nearest_axis(up_vector)),
        index.skipped_count,
        actual_downscale,
    )


def choose_default_downscale(frames: list[FrameRecord]) -> int:
    """The smallest power of two that brings the frames within both default pixel counts."""
    pixel_counts = _count_pixels(frames)
    area_ratio = max(
        pixel_counts.max() / DEFAULT_MAX_IMAGE_PIXELS, pixel_counts.sum() / DEFAULT_MAX_TOTAL_PIXELS, 1
    )
    return 2 ** int(np.ceil(np.log2(area_ratio) / 2))


def _count_pixels(frames: list[FrameRecord]) -> np.ndarray:
    """float64 [N], at full size."""
    return np.array([frame.camera.size for frame in frames], np.float64).prod(axis=1)


def _read_photographs(frames: list[FrameRecord], downscale: int, progress: Progress) -> list[Photograph]:
    headers = [read_image_header(frame.choose_image_path(downscale)) for frame in frames]
    is_posed_upright = are_poses_upright(frames, headers)
    photographs = []
    with ThreadPoolExecutor(DECODER_THREAD_COUNT) as pool:
        for photograph in pool.map(lambda frame: read_photograph(frame, downscale, is_posed_upright), frames):
            photographs.append(photograph)
            progress("Reading photographs", len(photographs) / len(frames))
    return photographs


def _drop_opaque_alpha(photographs: list[Photograph]) -> list[Photograph]:
    """Remove the alpha channels if no photograph has a transparent pixel."""
    if any(photograph.alpha is not None and photograph.alpha.min() < 255 for photograph in photographs):
        return photographs
    return [replace(photograph, alpha=None) for photograph in photographs]
