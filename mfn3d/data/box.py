"""Axis-aligned boxes. A box is an array [2, 3] of its lower and upper corner."""

from typing import Any

import numpy as np

from mfn3d.core.errors import InputError
from mfn3d.core.memory_map import iterate_blocks


def compute_bounds(points: np.ndarray) -> np.ndarray:
    """The bounding box [2, 3] of `points` [N, 3]."""
    minima, maxima = [], []
    for block in iterate_blocks(points):
        # NumPy reduces one column at a time ten times as fast as three at once.
        columns = points[block].T
        minima.append([column.min() for column in columns])
        maxima.append([column.max() for column in columns])
    return np.array([np.min(minima, axis=0), np.max(maxima, axis=0)])


def as_box(corners: Any) -> np.ndarray | None:
    """Validate two opposite `corners`, and sort them into a box [2, 3]. None stays None."""
    if corners is None:
        return None
    box = np.asarray(corners, np.float64)
    if box.size != 6 or not np.isfinite(box).all() or (box.flat[:3] == box.flat[3:]).any():
        raise InputError(
            f"{corners!r} is not a box. Give two opposite corners, [[x0, y0, z0], [x1, y1, z1]]."
        )
    return np.sort(box.reshape(2, 3), axis=0)


def compute_box_distances(points: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The Chebyshev distances [N] from `points` [N, 3] to `box`, which are 0 inside it."""
    x, y, z = abs(points - points.clip(box[0], box[1])).T
    return np.maximum(np.maximum(x, y), z)


def is_within(points: np.ndarray, box: np.ndarray) -> np.ndarray:
    """A mask [N] of the `points` [N, 3] in `box`. Lower bounds are inclusive, and upper bounds exclusive."""
    is_inside = np.ones(len(points), bool)
    for column, lower, upper in zip(points.T, box[0], box[1], strict=True):
        is_inside &= (lower <= column) & (column < upper)
    return is_inside


def expand_box(box: np.ndarray, margin: float) -> np.ndarray:
    """`box` with every side moved outward by `margin`."""
    return box + np.array([[-margin], [margin]])
