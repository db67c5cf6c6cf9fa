"""Decoding image files to 8-bit sRGB. Pixels are returned as stored, before any EXIF orientation."""

import io
import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageCms

from mfn3d.core.errors import InputError
from mfn3d.core.optional import require_module
from mfn3d.io.read_errors import file_error_context, parser_error_context

HEIF_SUFFIXES = (".heic", ".heif")
READABLE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp", ".avif", *HEIF_SUFFIXES)
UNREADABLE_SUFFIXES = (".exr", ".hdr", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2")
MAX_JPEG_DRAFT_FACTOR = 8  # JPEG decodes at a half, a quarter or an eighth of its size for less work

# For each EXIF orientation: the counterclockwise quarter turns that make the stored pixels upright.
QUARTER_TURNS = {2: 0, 3: 2, 4: 2, 5: 1, 6: 3, 7: 3, 8: 1}
MIRRORED_ORIENTATIONS = (2, 4, 5, 7)  # these flip left and right before the rotation


@dataclass(frozen=True)
class ImageHeader:
    """What an image file states before it is decoded."""

    size: tuple[int, int]  # width and height as stored
    quarter_turns: int  # counterclockwise, to make it upright
    is_mirrored: bool
    has_alpha: bool
    focal_length: float  # in millimeters, or 0 if unknown

    @property
    def upright_size(self) -> tuple[int, int]:
        return self.size[::-1] if self.quarter_turns % 2 else self.size

    def apply_orientation(self, pixels: np.ndarray) -> np.ndarray:
        """Stored pixels [height, width, ...] as an image viewer shows them."""
        return np.rot90(np.fliplr(pixels) if self.is_mirrored else pixels, self.quarter_turns)

    def revert_orientation(self, pixels: np.ndarray) -> np.ndarray:
        """The inverse of `apply_orientation`."""
        pixels = np.rot90(pixels, -self.quarter_turns)
        return np.fliplr(pixels) if self.is_mirrored else pixels


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """Open an image without decoding it. An error in the block is reported with the file's name."""
    suffix = path.suffix.lower()
    with file_error_context(path):
        if suffix == ".mfn3d":
            raise InputError("this is a model, not an image. `mfn3d render` makes an image of it.")
        if suffix in UNREADABLE_SUFFIXES:
            raise InputError(f"{path.suffix} images cannot be read. Export them as JPEG or PNG.")
        if suffix in HEIF_SUFFIXES:
            require_module("pi_heif", "reading HEIC", "export the photographs as JPEG")
            from pi_heif import register_heif_opener

            register_heif_opener()
        with open_image_data(path) as image:
            yield image


@contextmanager
def open_image_data(source: Path | io.BytesIO) -> Iterator[Image.Image]:
    """`open_image` for a caller that names the file in errors itself."""
    with image_error_context():
        try:
            image = Image.open(source)
        except Image.DecompressionBombError as error:
            raise InputError("the limit is 178 megapixels. Export the image at a smaller size.") from error
    with image:
        yield image


def image_error_context() -> AbstractContextManager[None]:
    """Wrap a call in which Pillow parses the file. It does so lazily, so `Image.open` is not the only one."""
    return parser_error_context("image data")


def read_image_header(path: Path) -> ImageHeader:
    with open_image(path) as image:
        return parse_image_header(image)


def parse_image_header(image: Image.Image) -> ImageHeader:
    """The header of an image that has not been decoded yet."""
    # A PNG's own `getexif` decodes the whole image, to look for tags after the pixels.
    with image_error_context():
        exif = Image.Image.getexif(image)
        orientation = exif.get(ExifTags.Base.Orientation, 1)
        focal_length = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.FocalLength, 0)
        has_alpha = image.has_transparency_data
    quarter_turns = QUARTER_TURNS.get(orientation, 0)
    is_size_transposed = _is_oriented_on_load(image) and quarter_turns % 2
    return ImageHeader(
        size=image.size[::-1] if is_size_transposed else image.size,
        quarter_turns=quarter_turns,
        is_mirrored=orientation in MIRRORED_ORIENTATIONS,
        has_alpha=has_alpha,
        focal_length=focal_length,
    )


def load_stored_image(image: Image.Image) -> Image.Image:
    """The image, in its own mode, with its pixels in the order in which the file stores them."""
    header = parse_image_header(image)
    with image_error_context():
        image.load()
    if not _is_oriented_on_load(image):
        return image
    if header.quarter_turns:
        image = image.rotate(-90 * header.quarter_turns, expand=True)
    return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if header.is_mirrored else image


def decode_image(image: Image.Image, reduction: int = 1) -> np.ndarray:
    """uint8 sRGB [height, width, 3 or 4] as stored, averaged over squares of `reduction` pixels a side."""
    width, height = image.size
    draft_factor = math.gcd(reduction, MAX_JPEG_DRAFT_FACTOR)
    if draft := image.draft("RGB", (max(1, width // draft_factor), max(1, height // draft_factor))):
        _, (_, _, draft_width, _) = draft
        reduction //= round(width / draft_width)
    return convert_to_srgb(load_stored_image(image), reduction)


def convert_to_srgb(image: Image.Image, reduction: int = 1) -> np.ndarray:
    """uint8 [height, width, 3 or 4] of an image in any mode and with any RGB or CMYK color profile."""
    profile = _get_color_profile(image)
    if image.mode.startswith("I"):  # 16-bit gray, which `convert` would clip at 255
        image = Image.fromarray((np.asarray(image) >> 8).clip(0, 255).astype(np.uint8))
    elif image.mode == "F":
        raise InputError("it holds floating-point values. Export it with 8 or 16 bits.")
    output_mode = "RGBA" if image.has_transparency_data else "RGB"
    if profile is None or image.mode != "CMYK":
        with image_error_context():  # the palette and the transparent color come from the file
            image = image.convert(output_mode)
    image = image.reduce(reduction)
    if profile is not None:
        srgb_profile = ImageCms.createProfile("sRGB")
        with parser_error_context("ICC profile data"):
            transform = ImageCms.buildTransform(profile, srgb_profile, image.mode, output_mode)
        image = transform.apply(image)
    return np.asarray(image)


def _get_color_profile(image: Image.Image) -> ImageCms.ImageCmsProfile | None:
    """The embedded profile, unless it is sRGB or cannot describe the image. Viewers ignore those too."""
    try:
        profile = ImageCms.ImageCmsProfile(io.BytesIO(image.info.get("icc_profile") or b""))
        color_space = profile.profile.xcolor_space.strip()
        description = profile.profile.profile_description or ""
    except (OSError, TypeError, ValueError):  # not a profile, not bytes, or text that cannot be decoded
        return None
    expected_color_space = "CMYK" if image.mode == "CMYK" else "RGB"
    return profile if color_space == expected_color_space and not description.startswith("sRGB") else None


def _is_oriented_on_load(image: Image.Image) -> bool:
    """Pillow applies the orientation of a TIFF to its size when opening, and to its pixels when decoding."""
    return image.format == "TIFF"
