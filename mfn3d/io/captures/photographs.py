"""Reading one photograph: downscaled, upright, with its mask, and with a camera to match."""

import numpy as np

from mfn3d.core.errors import InputError
from mfn3d.data.camera import Camera
from mfn3d.data.capture import Photograph
from mfn3d.io.captures.index import FrameRecord
from mfn3d.io.captures.masks import compute_lens_mask, read_mask, resample_mask
from mfn3d.io.images.decoding import ImageHeader, decode_image, open_image, parse_image_header

MAX_ROUNDING_PIXELS = 1.5  # by which a downscaled image may deviate from its camera's aspect ratio


def are_poses_upright(frames: list[FrameRecord], headers: list[ImageHeader]) -> bool:
    """Whether the cameras describe the images after their EXIF rotation.

    Most tools pose the pixels as stored. Only the aspect ratio shows when one did not.
    """
    return any(
        header.quarter_turns % 2 and not _has_same_aspect_ratio(header.size, frame.camera.size)
        for frame, header in zip(frames, headers, strict=True)
    )


def read_photograph(frame: FrameRecord, downscale: int, is_posed_upright: bool) -> Photograph:
    """The frame's image, box-filtered to about 1 / `downscale` of its camera's size.

    The camera describes the pixels as stored, or after their EXIF rotation if `is_posed_upright`.
    The mirroring in an EXIF orientation is not applied, since no pose can follow it.
    """
    with open_image(frame.choose_image_path(downscale)) as image:
        header = parse_image_header(image)
        turns_to_stored = -header.quarter_turns if is_posed_upright else 0
        camera = frame.camera.rotate_image(turns_to_stored)
        _check_aspect_ratio(header, camera)
        reduction = max(1, round(downscale * header.size[0] / camera.size[0]))
        reduction = min(reduction, max(header.size))
        pixels = decode_image(image, reduction)
    camera = camera.resize(header.size).downscale(reduction)

    mask = compute_lens_mask(camera)
    if frame.mask_path:
        file_mask = read_mask(frame.mask_path) != frame.is_mask_inverted
        file_mask = resample_mask(
            _rotate_mask_to_stored(file_mask, header, turns_to_stored), header.size, reduction
        )
        mask = file_mask if mask is None else mask & file_mask

    def rotate_upright(array: np.ndarray) -> np.ndarray:
        return np.rot90(array, header.quarter_turns).copy()

    return Photograph(
        frame.name,
        camera.rotate_image(header.quarter_turns),
        rotate_upright(pixels[..., :3]),
        rotate_upright(pixels[..., 3]) if header.has_alpha else None,
        None if mask is None else rotate_upright(mask),
    )


def _rotate_mask_to_stored(mask: np.ndarray, header: ImageHeader, turns_to_stored: int) -> np.ndarray:
    """A mask is oriented as the cameras are, unless its aspect ratio fits only the other orientation."""
    mask_size = mask.shape[1], mask.shape[0]
    fits_stored = _has_same_aspect_ratio(mask_size, header.size)
    fits_upright = _has_same_aspect_ratio(mask_size, header.upright_size)
    if fits_stored != fits_upright:
        turns_to_stored = -header.quarter_turns if fits_upright else 0
    return np.rot90(mask, turns_to_stored)


def _has_same_aspect_ratio(size: tuple[int, int], reference_size: tuple[int, int]) -> bool:
    (width, height), (reference_width, reference_height) = size, reference_size
    difference = abs(width * reference_height - height * reference_width)
    return difference <= MAX_ROUNDING_PIXELS * max(reference_size)


def _check_aspect_ratio(header: ImageHeader, camera: Camera) -> None:
    if not _has_same_aspect_ratio(header.size, camera.size):
        (width, height), (camera_width, camera_height) = header.size, camera.size
        raise InputError(
            f"it has {width} x {height} pixels, and its camera {camera_width} x {camera_height}. "
            "Images may be scaled after they are posed, but not cropped or rotated."
        )
