"""Morton order: a space-filling curve, along which consecutive points are usually close in space."""

import numpy as np

from mfn3d.backend.kernels import kernel

AXIS_BITS = 21  # for each axis: three of them fill a non-negative int64
CODE_BITS = 3 * AXIS_BITS
X_MASK = 0x1249249249249249
COINCIDENT_DEPTH = np.iinfo(np.int16).max  # the split depth of identical points


def encode_morton(cells: np.ndarray) -> np.ndarray:
    """Return the int64 [N] Morton codes of integer cells [N, 3] in [0, 2²¹), with x in the lowest bit."""
    return _interleave(np.ascontiguousarray(cells, np.int64))


def decode_morton(codes: np.ndarray) -> np.ndarray:
    """Return the cells int32 [N, 3] of Morton codes [N]."""
    return _deinterleave(np.ascontiguousarray(codes, np.int64))


def increment_morton(codes: np.ndarray, axis: int) -> np.ndarray:
    """Return the codes of the next cells along `axis`."""
    axis_mask = X_MASK << axis
    incremented = (codes | ~axis_mask) + 1  # setting the bits of the other axes propagates the carry
    return (incremented & axis_mask) | (codes & ~axis_mask)


def compute_morton_order(points: np.ndarray) -> np.ndarray:
    """Return the permutation [N] that sorts finite points [N, 3], independently of their input order."""
    return sort_morton(points)[0]


def sort_morton(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the Morton order [N], and the split depth int16 [N - 1] between consecutive sorted points.

    Depth counts halvings of the bounding cube, across z, y and x in turn. Points that share a cell of the
    finest grid are sorted again within their own bounding cube, so a far outlier costs no resolution.
    """
    points = np.ascontiguousarray(points, np.float64)
    if len(points) < 2:
        return np.arange(len(points)), np.empty(0, np.int16)
    codes = _encode_runs(points, np.array([0, len(points)]))
    order = np.argsort(codes) if (codes[1:] < codes[:-1]).any() else np.arange(len(points))
    depths = _compute_split_depths(codes[order], 0)

    for first_depth in range(CODE_BITS, COINCIDENT_DEPTH - CODE_BITS, CODE_BITS):
        tied = np.flatnonzero(depths == COINCIDENT_DEPTH)
        indices = np.union1d(tied, tied + 1)
        continues_run = depths[indices[:-1]] == COINCIDENT_DEPTH
        run_bounds = np.flatnonzero(np.concatenate([[True], ~continues_run, [True]]))
        codes = _encode_runs(points[order[indices]], run_bounds) if len(indices) else indices
        if not codes.any():
            break
        tie_order = np.lexsort((codes, np.repeat(run_bounds[:-1], np.diff(run_bounds))))
        order[indices] = order[indices[tie_order]]
        depths[tied] = _compute_split_depths(codes[tie_order], first_depth)[continues_run]
    return order, depths


def _compute_split_depths(codes: np.ndarray, first_depth: int) -> np.ndarray:
    differing_bits = codes[1:] ^ codes[:-1]
    # Clearing the bit below the highest keeps the conversion to float from rounding up to the next power.
    _, bit_lengths = np.frexp(differing_bits & ~(differing_bits >> 1))
    return np.where(differing_bits == 0, COINCIDENT_DEPTH, first_depth + CODE_BITS - bit_lengths).astype(
        np.int16
    )


@kernel
def _dilate_bits(value: int) -> int:
    """Move bit i to bit 3i."""
    value = (value | value << 32) & 0x001F00000000FFFF
    value = (value | value << 16) & 0x001F0000FF0000FF
    value = (value | value << 8) & 0x100F00F00F00F00F
    value = (value | value << 4) & 0x10C30C30C30C30C3
    return (value | value << 2) & X_MASK


@kernel
def _interleave(cells: np.ndarray) -> np.ndarray:
    codes = np.empty(len(cells), np.int64)
    for index in range(len(cells)):
        codes[index] = (
            _dilate_bits(cells[index, 0])
            | _dilate_bits(cells[index, 1]) << 1
            | _dilate_bits(cells[index, 2]) << 2
        )
    return codes


@kernel
def _deinterleave(codes: np.ndarray) -> np.ndarray:
    cells = np.empty((len(codes), 3), np.int32)
    for index in range(len(codes)):
        for axis in range(3):
            value = codes[index] >> axis & X_MASK
            value = (value | value >> 2) & 0x10C30C30C30C30C3
            value = (value | value >> 4) & 0x100F00F00F00F00F
            value = (value | value >> 8) & 0x001F0000FF0000FF
            value = (value | value >> 16) & 0x001F00000000FFFF
            cells[index, axis] = (value | value >> 32) & (1 << AXIS_BITS) - 1
    return cells


@kernel
def _encode_runs(points: np.ndarray, run_bounds: np.ndarray) -> np.ndarray:
    """Encode the points from `run_bounds[i]` to `run_bounds[i + 1]` within their own bounding cube."""
    codes = np.zeros(len(points), np.int64)
    corner = np.empty(3)
    for run in range(len(run_bounds) - 1):
        side = 0.0
        for axis in range(3):
            low, high = np.inf, -np.inf
            for index in range(run_bounds[run], run_bounds[run + 1]):
                low, high = min(low, points[index, axis]), max(high, points[index, axis])
            corner[axis], side = low, max(side, high - low)
        scale = 2.0**AXIS_BITS / max(side, 1e-300)
        for index in range(run_bounds[run], run_bounds[run + 1]):
            for axis in range(3):
                cell = min((points[index, axis] - corner[axis]) * scale, 2.0**AXIS_BITS - 1)
                codes[index] |= _dilate_bits(int(cell)) << axis
    return codes
