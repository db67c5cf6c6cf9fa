"""A prepared scan in the unit cube: the input of both recipes, and the part of a scan that a model stores."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from mfn3d.core.memory_map import Columns
from mfn3d.data.box import compute_bounds
from mfn3d.spatial.neighbors import PointTree

MIN_CUBE_SCALE = 1.3  # the cube's side over the scan's longest, which leaves space to close holes
CUBE_CENTER = 0.4987  # slightly off 0.5, which keeps a flat or symmetric scan off the cell boundaries
CELL_SIZE_PER_SPACING = 1.4  # gives a tile about eight samples, which with their normals determine it
CELL_SIZE_PER_NOISE = 3.0  # keeps the scatter of the samples within a tile
MIN_SIGNIFICANT_NOISE = 0.03  # in spacings: less is below the tiles' own approximation error


@dataclass(frozen=True)
class Frame:
    """The cube, in the input's axes and units, that maps to a model's unit cube."""

    origin: tuple[float, float, float]
    side: float

    @classmethod
    def enclose(cls, points: np.ndarray, samples: "Samples") -> Self:
        """A cube around `points` [N, 3] whose side is a power of two times the median finest cell size."""
        cell_size = float(np.median(compute_finest_cell_sizes(samples.spacing, samples.noise)))
        lower, upper = compute_bounds(points)
        level_count = np.ceil(np.log2((upper - lower).max() * MIN_CUBE_SCALE / cell_size))
        side = cell_size * 2 ** float(level_count)
        return cls(tuple(((lower + upper) / 2 - side * CUBE_CENTER).tolist()), side)

    def to_unit(self, points: np.ndarray) -> np.ndarray:
        return (points - self.origin) / self.side

    def to_input(self, points: np.ndarray) -> np.ndarray:
        return points * self.side + self.origin


@dataclass(frozen=True)
class Samples:
    """N oriented points in spatial order. Lengths are in sides of the cube."""

    points: np.ndarray  # float64 [N, 3]
    normals: np.ndarray  # float32 [N, 3]
    spacing: np.ndarray  # float32 [N], the square root of the area per point
    noise: np.ndarray  # float32 [N], the standard deviation along the normal
    mesh_cell_sizes: np.ndarray  # float32 [N], the widest octree cell that meshes the surface well here
    colors: np.ndarray | None = None  # uint8 [N, 3], sRGB
    # Only a fit reads these two, and a model does not store them.
    weights: np.ndarray | None = None  # float32 [N], how many measurements each sample stands for
    values: np.ndarray | None = None  # float32 [N], the signed distance that they give the sample

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def tree(self) -> PointTree:
        return PointTree(self.points)

    @cached_property
    def bounds(self) -> np.ndarray:
        """The lower and upper corner [2, 3] of the points."""
        return compute_bounds(self.points)

    @cached_property
    def resolution(self) -> np.ndarray:
        """The length [N] below which the samples do not locate the surface."""
        return np.maximum(self.spacing, self.noise)

    @property
    def is_noisy(self) -> np.ndarray:
        return self.noise > MIN_SIGNIFICANT_NOISE * self.spacing

    def find_nearest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The distances [Q] from `points` [Q, 3] to their nearest samples, and the indices [Q] of those."""
        distances, indices = self.tree.find_nearest(points, 1)
        return distances[:, 0], indices[:, 0]

    def compute_heights(self, points: np.ndarray, indices: np.ndarray) -> np.ndarray:
        """The signed distances [Q] of `points` [Q, 3] from the tangent planes of samples `indices` [Q]."""
        return np.einsum("ij,ij->i", points - self.points.take(indices, 0), self.normals.take(indices, 0))

    def to_unit_cube(self, frame: Frame) -> Self:
        """Convert samples that are still in the input's frame."""
        side = np.float32(frame.side)
        return replace(
            self,
            points=frame.to_unit(self.points),
            spacing=self.spacing / side,
            noise=self.noise / side,
            values=None if self.values is None else self.values / side,
            mesh_cell_sizes=self.mesh_cell_sizes / side,
        )

    def take(self, indices: np.ndarray) -> Self:
        return replace(self, **{name: array[indices] for name, array in self.to_columns().items()})

    def to_columns(self) -> Columns:
        columns = {column.name: getattr(self, column.name) for column in fields(self)}
        return {name: array for name, array in columns.items() if array is not None}


def compute_finest_cell_sizes(spacing: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The narrowest cells [N] whose tiles the samples determine."""
    return np.maximum(CELL_SIZE_PER_SPACING * spacing, CELL_SIZE_PER_NOISE * noise)
