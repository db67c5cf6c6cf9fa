"""Color scales, and the legend image that shows them in the window and in screenshots."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFont

# The layout of one scale, in pixels.
LEGEND_WIDTH, LEGEND_HEIGHT, LEGEND_MARGIN = 300, 92, 12
TITLE_TOP, BAR_TOP, BAR_HEIGHT, LABEL_TOP, NOTE_TOP = 8, 30, 14, 48, 68
FILL_COLOR, TEXT_COLOR, NOTE_COLOR = (30, 33, 39), (235, 235, 235), (165, 170, 180)


@dataclass(frozen=True)
class ColorScale:
    """A linear map from the range [`low`, `high`] to the colors of `palette` [K, 3]."""

    title: str
    palette: np.ndarray
    low: float
    high: float
    note: str
    labels: tuple[str, ...] = ()  # three strings that replace the numeric labels

    def map_values(self, values: np.ndarray) -> np.ndarray:
        """The colors float32 [..., 3], in [0, 255], of `values` [...]."""
        stops = np.linspace(self.low, self.high, len(self.palette))
        channels = [np.interp(values, stops, levels) for levels in self.palette.T]
        return np.stack(channels, axis=-1, dtype=np.float32)


def round_up_to_nice_number(value: float) -> float:
    """The smallest number of the form 1, 2 or 5 × 10ⁿ that is at least the positive `value`."""
    exponent = math.floor(math.log10(value))
    candidates = [float(f"{mantissa}e{exponent}") for mantissa in (1, 2, 5, 10)]
    return next(candidate for candidate in candidates if candidate >= value)


def render_legend(scales: Sequence[ColorScale]) -> np.ndarray | None:
    """An image uint8 [height, width, 3] of `scales`, or None if there are none."""
    if not scales:
        return None
    image = Image.new("RGB", (LEGEND_WIDTH, LEGEND_HEIGHT * len(scales)), FILL_COLOR)
    draw = ImageDraw.Draw(image)
    large_font, small_font = ImageFont.load_default(14), ImageFont.load_default(12)
    left, center, right = LEGEND_MARGIN, LEGEND_WIDTH // 2, LEGEND_WIDTH - LEGEND_MARGIN
    for index, scale in enumerate(scales):
        top = index * LEGEND_HEIGHT
        draw.text((left, top + TITLE_TOP), scale.title, TEXT_COLOR, large_font)
        bar_values = np.tile(np.linspace(scale.low, scale.high, right - left), (BAR_HEIGHT, 1))
        image.paste(Image.fromarray(scale.map_values(bar_values).astype(np.uint8)), (left, top + BAR_TOP))
        labels = scale.labels or [f"{value:g}" for value in np.linspace(scale.low, scale.high, 3)]
        for x, anchor, label in zip((left, center, right), ("la", "ma", "ra"), labels, strict=True):
            draw.text((x, top + LABEL_TOP), label, TEXT_COLOR, small_font, anchor)
        draw.text((left, top + NOTE_TOP), scale.note, NOTE_COLOR, small_font)
    return np.asarray(image)


def overlay_legend(screenshot: np.ndarray, legend: np.ndarray | None) -> np.ndarray:
    """`screenshot` uint8 [height, width, 3] as RGBA, with `legend` in its lower right corner."""
    image = Image.fromarray(screenshot).convert("RGBA")
    if legend is not None:
        corner = image.width - LEGEND_WIDTH - LEGEND_MARGIN, image.height - len(legend) - LEGEND_MARGIN
        image.paste(Image.fromarray(legend), corner)
    return np.asarray(image)
