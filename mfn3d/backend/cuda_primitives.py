"""The functions of `simd` on CUDA, where a vector is one float32 in each of SIMD_WIDTH adjacent threads.

Accesses to a table's row are therefore coalesced. Every lane computes the same scalars, and takes the same
branches. Tables have exactly two dimensions here.
"""

# The stubs of the `cuda` module omit its device intrinsics.
# mypy: disable-error-code="attr-defined, call-arg"

import math
from typing import Any

from numba_cuda_mlir import cuda
from numba_cuda_mlir.cuda import libdevice
from numpy import float32

from mfn3d.backend.simd import SIMD_WIDTH, SimdVector

LANE_MASK = SIMD_WIDTH - 1


def splat(scalar: float) -> SimdVector:
    return float32(scalar)


def load(table: Any, row: int) -> SimdVector:
    return table[row, cuda.threadIdx.x & LANE_MASK]


def store(table: Any, row: int, vector: SimdVector) -> None:
    table[row, cuda.threadIdx.x & LANE_MASK] = vector


def add_row(table: Any, row: int, vector: SimdVector) -> None:
    cuda.atomic.add(table, (row, cuda.threadIdx.x & LANE_MASK), vector)


def add_scalar(array: Any, index: Any, value: float) -> None:
    if cuda.threadIdx.x & LANE_MASK == 0:
        cuda.atomic.add(array, index, value)


def reduce_sum(vector: SimdVector) -> float:
    """A butterfly reduction, which leaves the same sum in every lane."""
    mask = _get_member_mask()
    vector += cuda.shfl_xor_sync(mask, vector, 8)
    vector += cuda.shfl_xor_sync(mask, vector, 4)
    vector += cuda.shfl_xor_sync(mask, vector, 2)
    return vector + cuda.shfl_xor_sync(mask, vector, 1)


def get_lane(vector: SimdVector, lane: int) -> float:
    return cuda.shfl_sync(_get_member_mask(), vector, (cuda.threadIdx.x & SIMD_WIDTH) + lane)


def sync_lanes() -> None:
    cuda.syncwarp(_get_member_mask())


def sqrt(vector: SimdVector) -> SimdVector:
    return math.sqrt(vector)


def sincos(angle: SimdVector) -> tuple[SimdVector, SimdVector]:
    """The hardware approximations, whose error is about the rounding error of `angle`."""
    return libdevice.fast_sinf(angle), libdevice.fast_cosf(angle)


def exp(exponent: SimdVector) -> SimdVector:
    return libdevice.fast_expf(exponent)


def _get_member_mask() -> int:
    """The bits of the half warp that holds this vector."""
    return 0xFFFF << (cuda.threadIdx.x & SIMD_WIDTH)
