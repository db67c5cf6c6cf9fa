"""Reading images and videos: upright, in 8-bit sRGB, and with one, three or four channels."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from statistics import fmean

import numpy as np
from PIL import Image, ImageSequence

from mfn3d.core.errors import InputError
from mfn3d.io.images.decoding import decode_image, image_error_context, open_image, parse_image_header
from mfn3d.io.images.video_decoding import VIDEO_FILE_SUFFIXES, VideoDecoder
from mfn3d.io.images.writing import DEFAULT_FRAME_RATE, to_pillow_image
from mfn3d.io.read_errors import file_error_context, make_corrupt_file_error

ANIMATION_SUFFIXES = (".gif", ".webp", ".png", ".apng")
MAX_VIDEO_PIXELS = 400_000_000  # over all frames: five times the paper's video, and 1.2 GB


def read_image(path: Path, downscale: int = 1) -> np.ndarray:
    """uint8 [height, width, channels], `downscale` times smaller than the file's."""
    if path.suffix.lower() in VIDEO_FILE_SUFFIXES:
        raise InputError(f"{path} is a video. Give an image, or use fit-video.")
    with open_image(path) as image:
        if image.format == "PNG":
            with image_error_context():
                image.load()  # its EXIF may follow its pixels
        header = parse_image_header(image)
        pixels = decode_image(image)
    return _drop_unused_channels(_downscale_image(header.apply_orientation(pixels), downscale))


def read_video(path: Path, downscale: int = 1, frames: int | None = None) -> tuple[np.ndarray, float]:
    """The first `frames` frames, uint8 [frames, height, width, channels], and the frames per second."""
    if path.suffix.lower() in ANIMATION_SUFFIXES:
        return _read_animation(path, downscale, frames)
    with file_error_context(path):
        if path.suffix.lower() not in VIDEO_FILE_SUFFIXES:
            suffixes = ", ".join(VIDEO_FILE_SUFFIXES + ANIMATION_SUFFIXES)
            raise InputError(f"videos are read from {suffixes}. Convert it, or use fit-image for an image.")
        with VideoDecoder(path) as decoder:
            frame_count = min(frames or decoder.frame_count, decoder.frame_count)
            _check_video_size(_downscale_size(decoder.size, downscale), frame_count)
            video = _stack_frames(islice(decoder.decode_frames(), frames), downscale)
            return video, decoder.frame_rate or DEFAULT_FRAME_RATE


def resize_image(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """An image at another width and height, with the bilinear filter that the paper's code uses."""
    return np.atleast_3d(np.array(to_pillow_image(pixels).resize(size, Image.Resampling.BILINEAR)))


def _read_animation(path: Path, downscale: int, max_frame_count: int | None) -> tuple[np.ndarray, float]:
    durations_milliseconds = []

    def decode_frames(image: Image.Image) -> Iterator[np.ndarray]:
        with image_error_context():  # an exception in the consumer does not enter a generator
            for frame in ImageSequence.Iterator(image):
                pixels = np.asarray(frame.convert("RGBA"))  # a WebP frame has no duration until it is decoded
                durations_milliseconds.append(frame.info.get("duration") or 1000 / DEFAULT_FRAME_RATE)
                yield pixels

    with open_image(path) as image:
        with image_error_context():
            frame_count = getattr(image, "n_frames", 1)
        frame_count = min(max_frame_count or frame_count, frame_count)
        _check_video_size(_downscale_size(image.size, downscale), frame_count)
        video = _stack_frames(islice(decode_frames(image), frame_count), downscale)
        if len(video) < frame_count:
            raise make_corrupt_file_error(f"it has {len(video):,} of its {frame_count:,} frames")
    return video, 1000 / fmean(durations_milliseconds)


def _check_video_size(size: tuple[int, int], frame_count: int) -> None:
    width, height = size
    if width * height * frame_count > MAX_VIDEO_PIXELS:
        raise InputError(
            f"it has {frame_count:,} frames of {width} x {height} pixels, and the limit is "
            f"{MAX_VIDEO_PIXELS:,} pixels over all frames. "
            f"Raise --downscale, or add --frames {MAX_VIDEO_PIXELS // (width * height)}."
        )


def _downscale_size(size: tuple[int, int], downscale: int) -> tuple[int, int]:
    width, height = size
    return max(1, width // downscale), max(1, height // downscale)


def _downscale_image(pixels: np.ndarray, downscale: int) -> np.ndarray:
    height, width = pixels.shape[:2]
    return resize_image(pixels, _downscale_size((width, height), downscale))


def _stack_frames(decoded_frames: Iterable[np.ndarray], downscale: int) -> np.ndarray:
    frames = []
    for decoded_frame in decoded_frames:
        frames.append(_downscale_image(decoded_frame, downscale))
        height, width = frames[-1].shape[:2]
        _check_video_size((width, height), len(frames))  # a header may understate the frame count
        if frames[-1].shape != frames[0].shape:
            raise InputError(f"its size changes at frame {len(frames)}. Export it at one size.")
    if not frames:
        raise make_corrupt_file_error("no frame can be decoded")
    if len(frames) == 1:
        raise InputError("it has only one frame. Use fit-image for an image.")
    return _drop_unused_channels(np.stack(frames))


def _drop_unused_channels(pixels: np.ndarray) -> np.ndarray:
    """Drop an alpha channel that is opaque everywhere, and then keep one channel of a gray image."""
    if pixels[..., 3:].min(initial=255) < 255:
        return pixels
    is_gray = (pixels[..., 1:3] == pixels[..., :1]).all()
    return np.ascontiguousarray(pixels[..., : 1 if is_gray else 3])
