"""Masks: bool [height, width], false where a photograph is to be ignored."""

from pathlib import Path

import numpy as np
from PIL import Image

from mfn3d.data.camera import Camera
from mfn3d.io.images.decoding import image_error_context, load_stored_image, open_image

MAX_REPROJECTION_ERROR = 0.01  # pixels, between a pixel and the projection of its own ray
JPEG_FORMATS = ("JPEG", "MPO")


def read_mask(path: Path) -> np.ndarray:
    """True where the file's pixel is neither zero nor transparent, so every label but 0 is kept.

    Lossy compression adds noise to zero, so such a file is thresholded at half its maximum.
    """
    with open_image(path) as image:
        is_lossy = image.format in JPEG_FORMATS or (image.format == "WEBP" and _is_lossy_webp(path))
        values, is_opaque = _decode_mask(load_stored_image(image))
    if not is_opaque.all() and values.min() == values.max():  # only its alpha channel varies
        return is_opaque
    threshold = values.max() // 2 if is_lossy else 0
    return (values > threshold) & is_opaque


def resample_mask(mask: np.ndarray, size: tuple[int, int], reduction: int) -> np.ndarray:
    """Resize `mask` to `size` and reduce it. An output pixel is true only if all its input pixels are."""
    masked_fraction = Image.fromarray(~mask).convert("F").resize(size, Image.Resampling.BOX)
    return np.asarray(masked_fraction.reduce(reduction)) == 0


def compute_lens_mask(camera: Camera) -> np.ndarray | None:
    """The pixels that have a ray, or None for all. The distortion may have no inverse in the corners."""
    corners = np.array([(0, 0), (0, 1), (1, 0), (1, 1)]) * camera.size
    if _has_ray(camera, corners).all():
        return None
    return _has_ray(camera, camera.pixels()).reshape(camera.size[::-1])


def _has_ray(camera: Camera, pixels: np.ndarray) -> np.ndarray:
    """bool [N]: whether undistortion converges for the pixel coordinates [N, 2]."""
    distorted = (pixels - camera.centre) / camera.focal
    with np.errstate(all="ignore"):
        undistorted = camera.lens.undistort(distorted)
        errors = np.abs(camera.lens.distort(undistorted) - distorted).max(axis=1) / camera.pixel_angle
        is_on_same_side = (undistorted * distorted).sum(axis=1) >= 0
    return (errors < MAX_REPROJECTION_ERROR) & is_on_same_side


def _decode_mask(image: Image.Image) -> tuple[np.ndarray, np.ndarray]:
    """The largest channel of each pixel, and whether the pixel is at least half opaque."""
    if image.mode != "P" and len(image.getbands()) == 1:
        values = np.asarray(image)
        return values, np.ones(values.shape, bool)
    with image_error_context():
        rgba = np.asarray(image.convert("RGBA"))
    values, is_opaque = rgba[..., :3].max(axis=2), rgba[..., 3] >= 128
    if image.mode == "P" and is_opaque.all() and values.min() < values.max() and values.all():
        return np.asarray(image), is_opaque  # a palette with no black only colors the labels
    return values, is_opaque


def _is_lossy_webp(path: Path) -> bool:
    return b"VP8L" not in path.read_bytes()  # the chunk of the lossless bitstream
