"""Samples in Morton order, so that every cell of every level holds one contiguous range of them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from mfn3d.ops.tile_equations import Observations
from mfn3d.sdf.samples import Samples, compute_finest_cell_sizes
from mfn3d.sdf.tiled.aggregation import aggregate_samples
from mfn3d.spatial.lattice import FINEST_LEVEL, FIXED_POINT_BITS, Lattice, find_corner_nodes, to_fixed_point
from mfn3d.spatial.morton import decode_morton, encode_morton

SUBCELL_LEVELS = 1  # samples are averaged over cells this many levels finer than the tiles'
# Refinement may stop this many levels above a sample's finest. A wider tile could overlook a small feature.
EARLY_STOP_LEVELS_IF_CLEAN, EARLY_STOP_LEVELS_IF_NOISY = 1, 2


@dataclass(frozen=True)
class MortonSortedSamples:
    """N samples, on the CPU."""

    codes: np.ndarray  # int64 [N], ascending
    coordinates: np.ndarray  # int32 [N, 3], fixed point
    finest_levels: np.ndarray  # int8 [N], the finest level that each sample resolves
    required_levels: np.ndarray  # int8 [N], the level that each is refined to even if it fits well
    values: np.ndarray  # float32 [N], the targets of the field
    normals: np.ndarray  # float32 [N, 3]
    noise: np.ndarray  # float32 [N]
    weights: np.ndarray  # float32 [N]

    @classmethod
    def from_samples(cls, samples: Samples, smoothing: float) -> Self:
        coordinates = to_fixed_point(samples.points)
        codes = encode_morton(coordinates >> (FIXED_POINT_BITS - FINEST_LEVEL))
        cell_sizes = compute_finest_cell_sizes(samples.spacing, samples.noise)
        finest_levels = (-np.log2(cell_sizes)).round().clip(0, FINEST_LEVEL).astype(np.int8)
        optional_levels = np.where(samples.is_noisy, EARLY_STOP_LEVELS_IF_NOISY, EARLY_STOP_LEVELS_IF_CLEAN)
        unsorted = cls(
            codes=codes,
            coordinates=coordinates,
            finest_levels=finest_levels,
            required_levels=finest_levels - optional_levels.astype(np.int8),
            values=np.zeros(len(samples), np.float32) if samples.values is None else samples.values,
            normals=samples.normals,
            noise=samples.noise * np.float32(smoothing),
            weights=np.ones(len(samples), np.float32) if samples.weights is None else samples.weights,
        )
        return unsorted._take(np.argsort(codes, kind="stable"))

    def find_nodes(self, level: int) -> np.ndarray:
        """The corners int32 [n, 3] of the cells that hold a sample which resolves `level`."""
        cells, starts = _find_cells(self.codes, level)
        is_resolved = np.maximum.reduceat(self.finest_levels, starts) >= level
        return find_corner_nodes(cells[is_resolved])

    def gather_observations(self, level: int, nodes: Tensor) -> tuple[Tensor, Observations]:
        """The sample ranges [n, 8, 2] of the tiles at `nodes` [n, 3], and the observations they index."""
        subcell_codes = self.codes >> 3 * max(FINEST_LEVEL - level - SUBCELL_LEVELS, 0)
        first_indices, *columns = aggregate_samples(
            level, subcell_codes, self.coordinates, self.values, self.normals, self.noise, self.weights
        )
        observations = Observations(*(torch.from_numpy(column).to(nodes.device) for column in columns))
        return _find_ranges(self.codes[first_indices], level, nodes), observations

    def find_sample_ranges(self, level: int, nodes: Tensor) -> Tensor:
        """The start and stop index int32 [n, 8, 2] of the samples in each cell around `nodes` [n, 3]."""
        return _find_ranges(self.codes, level, nodes)

    def select_ranges(self, sample_ranges: Tensor) -> Self:
        """The samples in any of `sample_ranges` [..., 2]."""
        return self._take(np.flatnonzero(self._mask_ranges(sample_ranges)))

    def limit_refinement(self, level: int, active_nodes: Tensor) -> Self:
        """Stop refining samples outside the support of `active_nodes` [n, 3]."""
        is_undecided = self.required_levels > level
        if is_undecided.all():
            return self
        is_active = is_undecided | self._mask_ranges(self.find_sample_ranges(level, active_nodes))
        return replace(self, finest_levels=self.finest_levels * is_active)

    def _take(self, indices: np.ndarray) -> Self:
        return replace(self, **{name: column.take(indices, axis=0) for name, column in vars(self).items()})

    def _mask_ranges(self, sample_ranges: Tensor) -> np.ndarray:
        """A mask [N] of the samples in `sample_ranges`, any two of which are equal or disjoint."""
        starts, stops = sample_ranges.cpu().numpy().reshape(-1, 2).T
        is_start, is_stop = np.zeros((2, len(self.codes) + 1), np.int8)
        is_start[starts], is_stop[stops] = 1, 1
        is_start[0], is_stop[0] = (stops[starts == 0] > 0).any(), 0  # an empty range is (0, 0)
        return (is_start - is_stop).cumsum(dtype=np.int8)[:-1] > 0


def _find_cells(codes: np.ndarray, level: int) -> tuple[np.ndarray, np.ndarray]:
    """The occupied cells int32 [C, 3] of `level`, and the index [C] of the first of `codes` in each."""
    cell_codes = codes >> 3 * (FINEST_LEVEL - level)
    starts = np.flatnonzero(np.diff(cell_codes, prepend=-1))
    return decode_morton(cell_codes[starts]), starts


def _find_ranges(codes: np.ndarray, level: int, nodes: Tensor) -> Tensor:
    cells, starts = _find_cells(codes, level)
    ranges = np.zeros((len(starts) + 1, 2), np.int32)  # row 0 is the range of every empty cell
    ranges[1:, 0] = starts
    ranges[1:, 1] = np.append(starts[1:], len(codes))
    cell_indices = Lattice(level, cells).to(nodes.device).find_corners(level, nodes - 1)
    # Gathering each pair as one int64 is several times as fast.
    packed_ranges = torch.from_numpy(ranges.view(np.int64)).to(nodes.device).flatten()
    return packed_ranges.index_select(0, cell_indices.flatten() + 1).view(torch.int32).view(-1, 8, 2)
