"""A fingerprint of the fitted photographs, which lets a resumed fit reject other ones."""

import zlib
from dataclasses import dataclass

import numpy as np
from PIL import Image

from mfn3d.data.capture import Capture, Photograph

THUMBNAIL_SIZE = (3, 3)  # coarse enough not to depend on the resolution of the photograph
MAX_SAMPLED_SIDE = 128  # pixels that a thumbnail is computed from, which bounds its cost
MAX_THUMBNAIL_DIFFERENCE = 8  # of 255: downscaling rounds sizes up, which shifts a small image slightly


@dataclass(frozen=True)
class Fingerprint:
    """`checksum` identifies N photographs exactly, and `thumbnails` identify them at another resolution."""

    downscale: int
    checksum: int
    thumbnails: np.ndarray  # uint8 [N, 3, 3, 3], composited over black

    def matches(self, other: "Fingerprint") -> bool:
        if self.downscale == other.downscale:
            return self.checksum == other.checksum
        if self.thumbnails.shape != other.thumbnails.shape:
            return False
        return bool(abs(self.thumbnails.astype(int) - other.thumbnails).max() <= MAX_THUMBNAIL_DIFFERENCE)


def compute_fingerprint(capture: Capture) -> Fingerprint:
    """The fingerprint of the colors and alpha channels of `capture`. Masks may change between fits."""
    checksum = 0
    for photograph in capture.photographs:
        for channels in photograph.pixels, photograph.alpha:
            if channels is not None:
                checksum = zlib.crc32(np.ascontiguousarray(channels).data, checksum)
    thumbnails = np.stack([_create_thumbnail(photograph) for photograph in capture.photographs])
    return Fingerprint(capture.downscale, checksum, thumbnails)


def _create_thumbnail(photograph: Photograph) -> np.ndarray:
    stride = max(photograph.camera.size) // MAX_SAMPLED_SIDE + 1
    sampled = slice(stride // 2, None, stride), slice(stride // 2, None, stride)
    pixels = photograph.pixels[sampled]
    if photograph.alpha is not None:
        pixels = (pixels * (photograph.alpha[sampled][..., None] / 255)).astype(np.uint8)
    return np.asarray(Image.fromarray(pixels).resize(THUMBNAIL_SIZE, Image.Resampling.BILINEAR))
