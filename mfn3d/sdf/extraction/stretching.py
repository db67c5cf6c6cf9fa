"""Meshing a solid within a crop box that may be thinner than the octree's cells.

Space is stretched across the thin sides of the box, so a slice of any thickness costs the same.
"""

import numpy as np

from mfn3d.data.box import compute_box_distances
from mfn3d.meshing.octree import Field, Sizing

MIN_SIDE = 0.06  # of the stretched box, as a fraction of the scan's longest side
MIN_CELL_COUNT = 5  # along any side of the stretched box


class StretchedBox:
    """Maps a `box` [2, 3] linearly to one with no thin side, and translates the space outside it."""

    def __init__(self, box: np.ndarray, longest_side: float) -> None:
        sides = box[1] - box[0]
        stretched_sides = np.maximum(sides, MIN_SIDE * longest_side)
        self.box = box + np.array([[-0.5], [0.5]]) * (stretched_sides - sides)
        self._center = box.mean(0)
        self._scales = np.minimum(sides / (MIN_SIDE * longest_side), 1)
        self._max_cell_size = stretched_sides.min() / MIN_CELL_COUNT

    def to_original(self, points: np.ndarray) -> np.ndarray:
        return points - (points.clip(*self.box) - self._center) * (1 - self._scales)

    def wrap_field(self, field: Field) -> Field:
        """`field` as a function of stretched points."""

        def evaluate(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            values, gradients = field(self.to_original(points))
            gradients *= np.where(points == points.clip(*self.box), self._scales, 1)
            return values, gradients

        return evaluate

    def wrap_sizing(self, sizing: Sizing) -> Sizing:
        """`sizing` as a function of stretched points, with cells that resolve the box."""

        def compute_sizes(points: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            sizes, min_sizes, distances = sizing(self.to_original(points), width)
            is_limited = np.isfinite(sizes) & (compute_box_distances(points, self.box) < width)
            sizes[is_limited] = sizes[is_limited].clip(max=self._max_cell_size)
            return sizes, min_sizes.clip(max=self._max_cell_size), distances

        return compute_sizes
