"""The dense, global solve that initializes the coarsest level of the tiled network.

Independent tiles cannot continue a surface across a hole that is wider than they are. This grid minimizes the
loss over the whole bounding box at once: the signed distance next to the samples, and a unit gradient
everywhere, whose direction is the samples' normals diffused through the box.
"""

import copy
from itertools import islice
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool3d, grid_sample, interpolate, leaky_relu, normalize

from mfn3d.sdf.enclosure import is_solid
from mfn3d.sdf.samples import Samples
from mfn3d.spatial.lattice import find_corner_nodes
from mfn3d.training.linear_solvers import iterate_conjugate_gradients

TARGET_CELL_COUNT = 50_000  # in the scan's box; finer grids close holes no better
MIN_RESOLUTION, MAX_RESOLUTION = 16, 96  # cells along the box's longest side
MIN_CELL_SPACINGS = 3.5  # leaves tile levels that are wide enough to average noise
PADDING_CELLS = 4
ITERATION_COUNTS = (60, 30, 20)  # at a quarter, half and all of the resolution
NORMAL_WEIGHT, VALUE_WEIGHT = 16.0, 30.0  # of the data terms, relative to the smoothness term
TANGENTIAL_FALLOFF = 0.7  # of a sample's log weight, for each squared cell of tangential distance
CONVEX_SOURCE_FACTOR = 0.5  # flattens the surface over a hole, because scanners mostly miss concavities
MIN_EXTERIOR_FRACTION = 0.3  # of the box's sides is positive around an object, and almost none around a room
CAP_CLEARANCE_CELLS = 0.5  # between the samples' box and a surface that closes around it
MIN_SLAB_CELLS = 5  # a flat scan closes as a slab that the widest tiles can represent


class CoarseSdfGrid:
    """A coarse signed distance field, sampled on a grid [X, Y, Z] around the samples."""

    values: Tensor  # [1, X, Y, Z]
    exterior_sign: int  # of the field around the scan: −1 for a room, else 1
    is_closed: bool  # initially, whether the samples enclose a solid

    def __init__(self, samples: Samples, device: torch.device) -> None:
        self._extents = np.ptp(samples.bounds, axis=0)
        longest_side = self._extents.max()
        min_cell_size = MIN_CELL_SPACINGS * np.median(samples.spacing)
        min_cell_size = np.clip(min_cell_size, longest_side / MAX_RESOLUTION, longest_side / MIN_RESOLUTION)
        self.cell_size = float(max((self._extents.prod() / TARGET_CELL_COUNT) ** (1 / 3), min_cell_size))
        multiple = 2 ** (len(ITERATION_COUNTS) - 1)
        padded_shape = self._extents / self.cell_size + 2 * PADDING_CELLS
        self._shape = np.ceil(padded_shape / multiple).astype(int) * multiple
        self._center, self._half_size = samples.bounds.mean(0), self._shape * self.cell_size / 2
        self._first_node = self._center - self._half_size + self.cell_size / 2

        data_terms = torch.from_numpy(self._rasterize_samples(samples)).to(device)
        weights, heights, normals = data_terms.split([1, 1, 3])
        directions = _solve_screened_poisson(NORMAL_WEIGHT * weights, normals, torch.zeros_like(normals))
        sources = leaky_relu(-_compute_divergence(normalize(directions, dim=0)), CONVEX_SOURCE_FACTOR)
        self.values = _solve_screened_poisson(VALUE_WEIGHT * weights, heights, sources) * self.cell_size

        is_inside = self.values[0].cpu().numpy() < 0
        is_side_inside = np.concatenate([is_inside.take([0, -1], axis).ravel() for axis in range(3)])
        self.is_closed = is_solid(samples)
        self.exterior_sign = 1 if self.is_closed or (~is_side_inside).mean() > MIN_EXTERIOR_FRACTION else -1

    def interpolate(self, points: Tensor) -> Tensor:
        """Values [...] at `points` [..., 3], clamped to the outermost nodes."""
        normalized = (points - points.new_tensor(self._center)) / points.new_tensor(self._half_size)
        limits = points.new_tensor(1 - 1 / self._shape)
        grid = normalized.clamp(-limits, limits).flip(-1).view(1, 1, 1, -1, 3)
        return grid_sample(self.values[None], grid, align_corners=False).view(points.shape[:-1])

    def list_nodes(self, level: int) -> np.ndarray:
        """All the lattice nodes int32 [M, 3] of `level` that cover the grid."""
        lower = np.floor((self._center - self._half_size) * 2**level).clip(0).astype(int)
        upper = np.ceil((self._center + self._half_size) * 2**level).clip(max=2**level).astype(int)
        return (lower + np.argwhere(np.ones(upper - lower + 1, bool))).astype(np.int32, order="C")

    def apply_surface_mode(self, surface: str) -> Self:
        """A copy that is open or closed as requested. A closed one is capped outside the samples' box."""
        grid = copy.copy(self)
        grid.is_closed = self.is_closed if surface == "auto" else surface == "closed"
        if not grid.is_closed:
            return grid
        positions = np.moveaxis(np.indices(self._shape), 0, -1) * self.cell_size + self._first_node
        half_extents = self._extents.clip(min=MIN_SLAB_CELLS * self.cell_size) / 2
        box_distances = (abs(positions - self._center) - half_extents).max(-1)
        cap = self.values.new_tensor(box_distances - CAP_CLEARANCE_CELLS * self.cell_size)
        grid.values = self.exterior_sign * torch.maximum(self.exterior_sign * self.values, cap)
        return grid

    def _rasterize_samples(self, samples: Samples) -> np.ndarray:
        """A weight, a signed distance in cells and a normal [5, X, Y, Z], at the nodes next to samples."""
        is_occupied = np.zeros(self._shape, bool)
        cells = ((samples.points - self._first_node) / self.cell_size).astype(np.int32)
        is_occupied[*cells.T] = True
        nodes = find_corner_nodes(np.argwhere(is_occupied))
        positions = self._first_node + nodes * self.cell_size
        distances, nearest = samples.find_nearest(positions)
        heights = samples.compute_heights(positions, nearest) / self.cell_size
        weights = np.exp(-TANGENTIAL_FALLOFF * ((distances / self.cell_size) ** 2 - heights**2))
        data_terms = np.zeros((5, *self._shape), np.float32)
        data_terms[:, *nodes.T] = np.column_stack([weights, heights, samples.normals[nearest]]).T
        return data_terms


def _compute_divergence(vectors: Tensor) -> Tensor:
    """The divergence [1, X, Y, Z] of a field [3, X, Y, Z] with no flux through the box."""
    divergence = torch.zeros_like(vectors[:1])
    for axis, component in enumerate(vectors[:, None], start=1):
        count = component.shape[axis] - 1
        flux = (component.narrow(axis, 0, count) + component.narrow(axis, 1, count)) / 2
        divergence.narrow(axis, 0, count).add_(flux)
        divergence.narrow(axis, 1, count).sub_(flux)
    return divergence


def _solve_screened_poisson(
    weights: Tensor, targets: Tensor, sources: Tensor, level: int = len(ITERATION_COUNTS) - 1
) -> Tensor:
    """Solve weights · (u − targets) − Δu = sources for u [C, X, Y, Z], by cascadic multigrid."""
    if level:
        coarse_weights = avg_pool3d(weights, 2)
        coarse_targets = avg_pool3d(weights * targets, 2) / coarse_weights.clamp(1e-12)
        coarse_sources = avg_pool3d(sources, 2)
        coarse = _solve_screened_poisson(4 * coarse_weights, coarse_targets, 4 * coarse_sources, level - 1)
        solution = interpolate(coarse[None], scale_factor=2, mode="trilinear")[0]
    else:
        solution = torch.zeros_like(targets)

    def apply_matrix(u: Tensor) -> Tensor:
        result = weights * u
        for axis in (1, 2, 3):
            flux = u.diff(dim=axis)
            result.narrow(axis, 0, flux.shape[axis]).sub_(flux)
            result.narrow(axis, 1, flux.shape[axis]).add_(flux)
        return result

    inverse_diagonal = 1 / (weights + 6)
    steps = iterate_conjugate_gradients(
        apply_matrix, weights * targets + sources, inverse_diagonal.mul, solution
    )
    for _ in islice(steps, ITERATION_COUNTS[level] + 1):
        pass
    return solution
