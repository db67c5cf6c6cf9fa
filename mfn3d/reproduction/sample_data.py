"""Default images and a clip, as substitutes for the paper's data, which is not published."""

import string
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps
from skimage import data

from mfn3d.io.images.reading import read_image
from mfn3d.io.images.writing import to_pillow_image

NATURAL_IMAGE_NAMES = ("astronaut", "chelsea", "coffee", "rocket")  # bundled with scikit-image: no download
TEXT_IMAGE_COUNT = 2
TEXT_IMAGE_SIDE = 512
WORDS_PER_IMAGE = 12
LETTERS_PER_WORD = 6
MIN_FONT_SIZE, MAX_FONT_SIZE = 40, 110
CLIP_ROTATION_DEGREES = 20
CLIP_TRANSLATION_PIXELS = 40


def crop_square(image: np.ndarray, side: int) -> np.ndarray:
    """The central square of `image`, resized to uint8 [side, side, channels]."""
    cropped = ImageOps.fit(to_pillow_image(image), (side, side), Image.Resampling.BILINEAR)
    return np.atleast_3d(np.array(cropped))


def load_cameraman(path: Path | None) -> np.ndarray:
    """The image at `path`, or else scikit-image's cameraman, which is no longer the one in the paper."""
    return read_image(path) if path else data.camera()


def load_natural_images(paths: Sequence[Path]) -> list[np.ndarray]:
    """The images at `paths`, or else scikit-image's photographs."""
    if paths:
        return [read_image(path) for path in paths]
    return [getattr(data, name)() for name in NATURAL_IMAGE_NAMES]


def load_text_images(paths: Sequence[Path]) -> list[np.ndarray]:
    """The images at `paths`, or else generated text."""
    if paths:
        return [read_image(path) for path in paths]
    return [_generate_text_image(seed) for seed in range(TEXT_IMAGE_COUNT)]


def generate_clip(frame_count: int, side: int) -> np.ndarray:
    """A rotating and translating photograph of a cat, uint8 [frame_count, side, side, 3]."""
    photograph = Image.fromarray(data.chelsea())
    margin = photograph.height // 8  # removes the corners that the rotation leaves empty
    frames = []
    for time in np.linspace(-0.5, 0.5, frame_count):
        translation: Any = (CLIP_TRANSLATION_PIXELS * time, 0)  # Pillow annotates int, but accepts float
        frame = photograph.rotate(
            CLIP_ROTATION_DEGREES * time, Image.Resampling.BICUBIC, translate=translation
        )
        frames.append(crop_square(np.array(ImageOps.crop(frame, margin)), side))
    return np.stack(frames)


def _generate_text_image(seed: int) -> np.ndarray:
    """Random words in random sizes and colors on white, as in Tancik et al.'s text dataset."""
    rng = np.random.default_rng(seed)
    image = Image.new("RGB", (TEXT_IMAGE_SIDE, TEXT_IMAGE_SIDE), "white")
    for _ in range(WORDS_PER_IMAGE):
        ImageDraw.Draw(image).text(
            tuple(rng.uniform(0, TEXT_IMAGE_SIDE, 2)),
            "".join(rng.choice(list(string.ascii_letters), LETTERS_PER_WORD)),
            fill=tuple(rng.integers(220, size=3)),
            font=ImageFont.load_default(rng.uniform(MIN_FONT_SIZE, MAX_FONT_SIZE)),
            anchor="mm",
        )
    return np.array(image)
