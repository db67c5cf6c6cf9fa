"""Partitioning space into boxes, and finding the rows of a memory-mapped table that lie in a box.

A box is [2, 3], its lower and upper corner. It includes only its lower faces. Outer boxes are unbounded.
"""

import math
from collections.abc import Callable

import numpy as np

from mfn3d.core.memory_map import BLOCK_ROW_COUNT, iterate_blocks, release_mapped_pages
from mfn3d.data.box import is_within

INFINITE_BOX = np.array([[-np.inf] * 3, [np.inf] * 3])
SPLIT_QUANTILE_OFFSETS = np.linspace(-0.06, 0.06, 7)  # candidate splits, relative to the balanced one
SLAB_FRACTION = 0.01  # of the points on each side of a split; the thickest such slab is the sparsest
GROUP_ROW_COUNT = 1024  # consecutive rows that share a bounding box in a SpatialRowIndex


def partition_into_boxes(
    points: np.ndarray, box_count: float, box: np.ndarray = INFINITE_BOX
) -> list[np.ndarray]:
    """Partition `box` into about `box_count` boxes that contain equal fractions of `points` [N, 3].

    Each split is where the point density is lowest, so it never runs along a wall.
    """
    total_count = math.ceil(box_count)
    if total_count <= 1:
        return [box]
    lower_count = total_count // 2
    quantiles = lower_count / total_count + SPLIT_QUANTILE_OFFSETS
    slab_quantiles = [quantiles - SLAB_FRACTION, quantiles, quantiles + SLAB_FRACTION]
    slab_starts, split_positions, slab_ends = np.quantile(points, slab_quantiles, axis=0)
    candidate, axis = np.unravel_index((slab_ends - slab_starts).argmax(), split_positions.shape)
    split_position = split_positions[candidate, axis]
    is_lower = points[:, axis] < split_position
    if is_lower.all() or not is_lower.any():  # coincident points cannot be split
        return [box]
    lower_box, upper_box = box.copy(), box.copy()
    lower_box[1, axis] = upper_box[0, axis] = split_position
    lower_box_count = min(box_count * is_lower.mean(), lower_count)
    upper_box_count = min(box_count * (~is_lower).mean(), total_count - lower_count)
    return [
        *partition_into_boxes(points[is_lower], lower_box_count, lower_box),
        *partition_into_boxes(points[~is_lower], upper_box_count, upper_box),
    ]


class SpatialRowIndex:
    """Box queries on a `table` in roughly spatial order. `get_positions` maps rows to positions [R, 3]."""

    def __init__(self, table: np.ndarray, get_positions: Callable[[slice | np.ndarray], np.ndarray]) -> None:
        self._row_count = len(table)
        self._get_positions = get_positions
        lower_corners, upper_corners = [np.empty((0, 3))], [np.empty((0, 3))]
        for block in iterate_blocks(table):
            positions = get_positions(block)
            group_starts = np.arange(0, len(positions), GROUP_ROW_COUNT)
            lower_corners.append(np.minimum.reduceat(positions, group_starts))
            upper_corners.append(np.maximum.reduceat(positions, group_starts))
        self._lower_corners = np.concatenate(lower_corners)
        self._upper_corners = np.concatenate(upper_corners)

    def find_rows(self, box: np.ndarray) -> np.ndarray:
        """The ascending indices [R] of the rows in `box`."""
        overlaps = (self._lower_corners < box[1]) & (self._upper_corners >= box[0])
        groups = np.flatnonzero(overlaps.all(axis=1))
        batch_size = BLOCK_ROW_COUNT // GROUP_ROW_COUNT
        results = []
        for batch in np.split(groups, range(batch_size, len(groups), batch_size)):
            indices = (batch[:, None] * GROUP_ROW_COUNT + np.arange(GROUP_ROW_COUNT)).ravel()
            indices = indices[indices < self._row_count]
            results.append(indices[is_within(self._get_positions(indices), box)])
            release_mapped_pages()
        return np.concatenate(results)
