"""Writing images and videos. An image is uint8 [height, width, 1, 3 or 4], sRGB with straight alpha."""

import mmap
import os
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image

from mfn3d.core.atomic import atomic_write
from mfn3d.core.errors import InputError
from mfn3d.core.optional import require_module

Background = Literal["white", "black", "none"]

IMAGE_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP", ".gif": "GIF"}
VIDEO_SUFFIXES = (".mp4", ".gif")
OPAQUE_SUFFIXES = (".jpg", ".jpeg", ".gif", ".mp4")  # a GIF's one-bit alpha cannot hold an antialiased edge
LOSSY_QUALITY = 95  # for JPEG and WebP, whose defaults cause ringing at edges
DEFAULT_FRAME_RATE = 30  # frames per second
VIDEO_CODEC = "vp09"  # browsers play VP9, and the usual H.264 encoder is under the GPL
VPCC_COLOR_OFFSET = 11  # bytes from the type of a `vpcC` box to its primaries, transfer function and matrix
VPCC_COLOR_CODES = bytes([1, 13, 6])  # in ITU-T H.273: BT.709 primaries, sRGB, and the BT.601 matrix
TURNTABLE_SECONDS = 4
MIN_GIF_FRAME_MILLISECONDS = 20  # browsers replace a shorter duration with 100 ms


def to_pillow_image(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)


def check_image_format(path: Path, background: Background) -> None:
    """Refuse an extension that cannot be written, or that cannot hold `background`."""
    if path.suffix.lower() not in IMAGE_FORMATS:
        raise InputError(
            f"{path}: images are written as {', '.join(IMAGE_FORMATS)}. "
            "For a directory, end its name with a slash."
        )
    _check_background(path, background)


def check_video_format(path: Path, background: Background) -> None:
    """Refuse a video that cannot be written, before any frame is rendered."""
    if path.suffix.lower() not in VIDEO_SUFFIXES:
        raise InputError(f"{path}: videos are written as {' or '.join(VIDEO_SUFFIXES)}.")
    _check_background(path, background)
    if path.suffix.lower() == ".mp4":
        require_module("cv2", f"{path}: MP4", "write a .gif")


def save_image(pixels: np.ndarray, path: Path, background: Background) -> None:
    """Write one image, in the format of the extension of `path`."""
    check_image_format(path, background)
    image = _composite_over_background(pixels, background)
    with atomic_write(path) as temporary_path:
        image.save(temporary_path, IMAGE_FORMATS[path.suffix.lower()], quality=LOSSY_QUALITY)


def save_turntable(frames: Iterable[np.ndarray], path: Path, background: Background) -> None:
    """Write a video of one revolution, which lasts `TURNTABLE_SECONDS` whatever its frame count."""
    frame_list = list(frames)
    save_video(frame_list, path, background, len(frame_list) / TURNTABLE_SECONDS)


def save_video(
    frames: Iterable[np.ndarray], path: Path, background: Background, frame_rate: float = DEFAULT_FRAME_RATE
) -> None:
    """Write frames of one size as an MP4, or as a GIF that loops. An MP4 drops an odd row or column."""
    check_video_format(path, background)
    write_frames = _write_mp4 if path.suffix.lower() == ".mp4" else _write_gif
    images = (_composite_over_background(frame, background) for frame in frames)
    with atomic_write(path) as temporary_path:
        write_frames(images, temporary_path, frame_rate)


def _write_gif(frames: Iterator[Image.Image], path: Path, frame_rate: float) -> None:
    first_frame, *other_frames = (frame.quantize() for frame in frames)
    duration = max(1000 / frame_rate, MIN_GIF_FRAME_MILLISECONDS)
    first_frame.save(path, "GIF", save_all=True, append_images=other_frames, duration=duration, loop=0)


def _write_mp4(frames: Iterator[Image.Image], path: Path, frame_rate: float) -> None:
    import cv2

    first_frame = next(frames)
    codec = cv2.VideoWriter.fourcc(*VIDEO_CODEC)
    file_name: Any = os.fsencode(path)  # OpenCV crashes on a str that holds bytes which are not UTF-8
    writer = cv2.VideoWriter(file_name, cv2.CAP_FFMPEG, codec, frame_rate, first_frame.size)
    if not writer.isOpened():
        raise OSError("OpenCV's VP9 encoder did not start")
    try:
        for frame in chain([first_frame], frames):
            writer.write(cv2.cvtColor(np.asarray(frame), cv2.COLOR_RGB2BGR))
    finally:
        writer.release()
    # OpenCV reports no failed write. The index is written last, so a file that opens is complete.
    if not cv2.VideoCapture(file_name, cv2.CAP_FFMPEG).isOpened():
        raise OSError("the video is truncated")
    _tag_color_space(path)


def _tag_color_space(path: Path) -> None:
    """OpenCV encodes with the BT.601 matrix but writes no tag, and players assume BT.709 at HD sizes."""
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as data:
        box_offset = data.rfind(b"vpcC\x01\0\0\0")  # version 1, in the index at the end of the file
        if box_offset >= 0:
            data.seek(box_offset + VPCC_COLOR_OFFSET)
            data.write(VPCC_COLOR_CODES)


def _check_background(path: Path, background: Background) -> None:
    if background == "none" and path.suffix.lower() in OPAQUE_SUFFIXES:
        raise InputError(
            f"{path} cannot have a transparent background. Write .png, or choose white or black."
        )


def _composite_over_background(pixels: np.ndarray, background: Background) -> Image.Image:
    image = to_pillow_image(pixels).convert("RGBA")
    if background == "none":
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, background), image).convert("RGB")
