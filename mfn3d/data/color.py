"""Conversions between the color encodings of files and the 8-bit sRGB that the rest of the package uses."""

import numpy as np

NEUTRAL_GRAY = 180  # for uncolored parts of a scene in which other parts are colored
INTENSITY_PERCENTILES = (1, 99)  # retroreflectors and glass are far outside the range of ordinary surfaces
GRAY_RANGE = (40, 240)  # shading stays visible at both ends


def quantize_colors(colors: np.ndarray, white: float | None = None) -> np.ndarray:
    """Convert `colors` of any dtype to uint8. `white` is the full-scale value, and is inferred by default."""
    if colors.dtype == np.uint8 and white in (None, 255):
        return np.ascontiguousarray(colors)
    if white is None:
        white = _infer_white_level(colors)
    return np.rint(np.nan_to_num(colors / white).clip(0, 1) * 255).astype(np.uint8)


def _infer_white_level(colors: np.ndarray) -> int:
    """The smallest of 1, 255 and 65535 that covers `colors`."""
    maximum = colors[np.isfinite(colors)].max(initial=0)
    if colors.dtype.kind == "f" and maximum < 2:  # filtered floats overshoot 1 slightly
        return 1
    return 255 if maximum < 256 else 65535  # many LAS files store 8-bit values in a 16-bit field


def linear_from_srgb(colors: np.ndarray) -> np.ndarray:
    """Decode uint8 sRGB `colors` to linear float32 values in [0, 1]."""
    levels = np.arange(256) / 255
    table = np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    return table.astype(np.float32)[colors]


def srgb_from_linear(linear: np.ndarray) -> np.ndarray:
    """Encode `linear` values in [0, 1] as uint8 sRGB."""
    linear = linear.clip(0, 1)
    encoded = np.where(linear <= 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)
    return quantize_colors(encoded, white=1)


def map_intensities_to_gray(
    intensities: list[np.ndarray], reference_count: int = 0
) -> list[np.ndarray | None]:
    """Gray colors uint8 [N, 3] for each array [N] of one sensor's `intensities`, or None if all are equal.

    All share one scale, which is computed from the first `reference_count` arrays, or from all if it is 0.
    """
    references = intensities[: reference_count or None]
    finite = np.concatenate([values[np.isfinite(values)] for values in references])
    low, high = np.percentile(finite, INTENSITY_PERCENTILES) if len(finite) else (0, 0)
    if low == high:
        return [None] * len(intensities)
    colors: list[np.ndarray | None] = []
    for values in intensities:
        levels = np.nan_to_num(np.interp(values, [low, high], GRAY_RANGE), nan=NEUTRAL_GRAY)
        colors.append(levels.astype(np.uint8)[:, None].repeat(3, axis=1))
    return colors
