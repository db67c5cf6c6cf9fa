"""Coordinates that lost their precision, as survey coordinates do in float32.

Rounding to a step near the point spacing turns a sloping surface into terraces, which every later stage would
take for real. Dithering turns that structured error into ordinary noise, which the fit averages out.
"""

import numpy as np

from mfn3d.data.box import compute_bounds

MIN_STEP_PER_SPACING = 0.5  # finer rounding forms no terraces
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio


def dither_rounded_coordinates(points: np.ndarray) -> np.ndarray:
    """Finite `points` [N, 3], moved by up to half a step along each axis that float32 rounded too coarsely.

    A point's offset depends only on its position, so the order of the points has no effect.
    """
    if len(points) < 2:
        return points
    bounds = compute_bounds(points)
    steps = np.spacing(abs(bounds).max(0).astype(np.float32)).astype(np.float64)
    approximate_spacing = np.ptp(bounds, axis=0).max() / np.sqrt(len(points))
    is_coarse = steps > MIN_STEP_PER_SPACING * approximate_spacing
    if not is_coarse.any():
        return points
    actual_steps = np.array([np.diff(np.unique(column)).min(initial=np.inf) for column in points.T])
    result = points.copy()
    for axis in np.flatnonzero(is_coarse & (actual_steps == steps)):
        # A raster has the same step on an axis where float32 could store a finer one.
        is_raster = ((actual_steps == steps[axis]) & (steps < steps[axis])).any()
        if not is_raster:
            result[:, axis] += steps[axis] * (_hash_points(points, int(axis)) - 0.5)
    return result


def _hash_points(points: np.ndarray, seed: int) -> np.ndarray:
    """Pseudorandom numbers [N] in [0, 1), from the bits of float64 `points` [N, 3]."""
    state = np.full(len(points), seed, np.uint64)
    for bits in (*np.ascontiguousarray(points).view(np.uint64).T, np.uint64(0)):
        state ^= bits
        state = (state ^ (state >> np.uint64(32))) * HASH_MULTIPLIER
    return state / 2.0**64
