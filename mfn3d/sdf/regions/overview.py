"""The samples of a large scan: box queries at full resolution, and a downsampled copy of all of them."""

from dataclasses import replace

import numpy as np

from mfn3d.core.memory_map import iterate_blocks, subsample_rows, take_rows
from mfn3d.data.box import is_within
from mfn3d.sdf.regions.boxes import SpatialRowIndex
from mfn3d.sdf.samples import Frame, Samples, compute_finest_cell_sizes
from mfn3d.spatial.lattice import FINEST_LEVEL, FIXED_POINT_BITS, to_fixed_point
from mfn3d.spatial.morton import encode_morton

IDENTITY_FRAME = Frame((0.0, 0.0, 0.0), 1.0)
MAX_SUBSAMPLE_COUNT = 200_000  # enough for statistics and for partitioning space
MAX_OVERVIEW_FRACTION = 0.3  # of the region size, because every region also holds the overview
MIN_FINE_LEVEL_COUNT = 4  # fitted per region; the coarsest must have enough samples to average out noise
CELLS_PER_UNIT_AREA = 1.5  # the mean number of unit cells that a randomly oriented surface intersects


class Overview:
    """Levels up to `level` are fitted globally to `samples`, which has one sample per cell of `level` + 1.

    `subsample` is a uniform subset of all samples, for statistics.
    """

    def __init__(self, all_samples: Samples, region_size: int, frame: Frame = IDENTITY_FRAME) -> None:
        """`frame` maps `all_samples` to the unit cube, if they are still in input coordinates."""
        self._all_samples = all_samples
        self._frame = frame
        self._index = SpatialRowIndex(all_samples.points, self._get_positions)
        subsample_columns = subsample_rows(all_samples.to_columns(), MAX_SUBSAMPLE_COUNT)
        self.subsample = Samples(**subsample_columns).to_unit_cube(frame)
        self.level = self._choose_level(region_size)
        self.samples = self.downsample(self.level)

    @property
    def cell_size(self) -> float:
        """The side of a cell of `level`."""
        return 2.0**-self.level

    def downsample(self, level: int) -> Samples:
        """One sample per cell of `level` + 1, with its spacing increased to match."""
        indices = [
            block.start + _select_one_per_cell(self._get_positions(block), level + 1)
            for block in iterate_blocks(self._all_samples.points)
        ]
        samples = self._load_samples(np.concatenate(indices))
        samples = samples.take(_select_one_per_cell(samples.points, level + 1))  # a cell may span blocks
        return replace(samples, spacing=samples.spacing.clip(min=_compute_downsampled_spacing(level)))

    def has_samples_in(self, box: np.ndarray) -> bool:
        return bool(is_within(self.samples.points, box).any() or len(self._index.find_rows(box)))

    def load_region(self, box: np.ndarray) -> Samples:
        """All samples in `box`."""
        return self._load_samples(self._index.find_rows(box))

    def load_region_with_context(self, box: np.ndarray) -> Samples:
        """All samples in `box`, followed by the downsampled ones outside it."""
        inside = self.load_region(box).to_columns()
        outside = self.samples.take(~is_within(self.samples.points, box)).to_columns()
        return Samples(**{name: np.concatenate([inside[name], outside[name]]) for name in inside})

    def _choose_level(self, region_size: int) -> int:
        finest_cell_size = np.median(compute_finest_cell_sizes(self.subsample.spacing, self.subsample.noise))
        finest_level = round(-np.log2(finest_cell_size))
        level = int(np.clip(finest_level - MIN_FINE_LEVEL_COUNT, 1, FINEST_LEVEL - 1))
        while level > 1 and self._estimate_downsampled_count(level) > MAX_OVERVIEW_FRACTION * region_size:
            level -= 1
        return level

    def _estimate_downsampled_count(self, level: int) -> float:
        keep_probabilities = np.square(self.subsample.spacing / _compute_downsampled_spacing(level))
        return float(keep_probabilities.clip(max=1).mean()) * len(self._all_samples)

    def _get_positions(self, indices: slice | np.ndarray) -> np.ndarray:
        return self._frame.to_unit(self._all_samples.points[indices])

    def _load_samples(self, indices: np.ndarray) -> Samples:
        return Samples(**take_rows(self._all_samples.to_columns(), indices)).to_unit_cube(self._frame)


def _compute_downsampled_spacing(level: int) -> float:
    return 2.0 ** -(level + 1) / CELLS_PER_UNIT_AREA**0.5


def _select_one_per_cell(points: np.ndarray, level: int) -> np.ndarray:
    """The index of the middle one of the `points` [N, 3] in each cell of `level`, in Morton order."""
    codes = encode_morton(to_fixed_point(points) >> (FIXED_POINT_BITS - level))
    order = np.argsort(codes, kind="stable")
    cell_boundaries = np.flatnonzero(np.diff(codes[order], prepend=-1, append=-1))
    return order[(cell_boundaries[:-1] + cell_boundaries[1:]) // 2]
