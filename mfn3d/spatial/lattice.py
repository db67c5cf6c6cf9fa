"""Sparse lattices at several scales, over the unit cube.

Positions are fixed-point integers, in units of 2⁻³⁰. A cell and the offset within it are then a shift and a
mask: exact at any depth, and the same on devices without double precision. Level l has 2ˡ cells per side.
"""

from typing import Any

import numpy as np
import torch
from numba.extending import register_jitable
from torch import Tensor, nn

from mfn3d.backend.kernels import kernel, parallel_for
from mfn3d.spatial.morton import decode_morton, encode_morton, increment_morton

FIXED_POINT_BITS = 30
FINEST_LEVEL = 20  # node coordinates reach 2²⁰, and a Morton code holds 21 bits of each
CORNERS = np.array([(corner & 1, corner >> 1 & 1, corner >> 2) for corner in range(8)], np.int32)

BRICK_BITS = 2  # a brick is 4³ cells: a surface fills half of one, and the list of them stays in cache
BRICK_CELLS = 1 << BRICK_BITS
BRICK_NODES = BRICK_CELLS + 1  # a brick repeats its neighbors' first nodes, so a cell never straddles two
KEY_BITS = 19  # for each coordinate of a brick; its level goes above them
CORNER_SLOT_OFFSETS = CORNERS @ np.array([BRICK_NODES**2, BRICK_NODES, 1], np.int32)

type IntegerArray = Any  # an integer, or an int64 array or tensor: kernels and PyTorch share these formulas


def to_fixed_point(points: np.ndarray) -> np.ndarray:
    """Return the int32 fixed-point coordinates of points [N, 3], clamped to the unit cube."""
    fixed_point = np.empty(points.shape, np.int32)
    parallel_for(_convert_to_fixed_point, points.size, points.ravel(), fixed_point.ravel(), grain=1 << 18)
    return fixed_point


@kernel
def _convert_to_fixed_point(start: int, stop: int, coordinates: np.ndarray, fixed_point: np.ndarray) -> None:
    for index in range(start, stop):
        fixed_point[index] = min(
            max(0.0, coordinates[index] * 2.0**FIXED_POINT_BITS), 2.0**FIXED_POINT_BITS - 1
        )


def find_corner_nodes(cells: np.ndarray) -> np.ndarray:
    """Return the unique corners int32 [M, 3] of cells [N, 3], in Morton order."""
    codes = encode_morton(cells)
    for axis in range(3):
        codes = _sort_unique(np.concatenate([codes, increment_morton(codes, axis)]))
    return decode_morton(codes)


@register_jitable
def compute_brick_key(level: IntegerArray, x: IntegerArray, y: IntegerArray, z: IntegerArray) -> IntegerArray:
    """Return the key of the brick that contains a cell. Cells start at −1."""
    x, y, z = (x >> BRICK_BITS) + 1, (y >> BRICK_BITS) + 1, (z >> BRICK_BITS) + 1
    return ((level << KEY_BITS | z) << KEY_BITS | y) << KEY_BITS | x


@register_jitable
def compute_brick_slot(x: IntegerArray, y: IntegerArray, z: IntegerArray) -> IntegerArray:
    """Return the index of a cell's first corner within its brick."""
    mask = BRICK_CELLS - 1
    return ((x & mask) * BRICK_NODES + (y & mask)) * BRICK_NODES + (z & mask)


@kernel
def find_brick(keys: np.ndarray, key: int) -> int:
    """Return the index of `key` in ascending `keys`, or −1, by branchless binary search."""
    low, span = 0, len(keys)
    while span > 1:
        low += (span >> 1) * (keys[low + (span >> 1)] <= key)
        span -= span >> 1
    return low if keys[low] == key else -1


def _sort_unique(keys: np.ndarray) -> np.ndarray:
    """`np.unique` by sorting, which for integers is several times as fast as its hashing."""
    keys = np.sort(keys, axis=None)
    return keys[np.diff(keys, prepend=keys[:1] - 1) > 0]


class Lattice(nn.Module):
    """An index that finds the eight corners of any cell among nodes [M, 3] at levels [M]."""

    keys: Tensor  # int64 [B + 1], ascending; the last is an empty sentinel brick, used for absent keys
    bricks: Tensor  # int32 [B + 1, 125], the index of each node, or −1
    corner_slots: Tensor

    def __init__(self, levels: np.ndarray | int, nodes: np.ndarray) -> None:
        super().__init__()
        x, y, z = nodes.T.astype(np.int64)
        node_keys = compute_brick_key(np.asarray(levels, np.int64), x, y, z)
        run_starts = np.flatnonzero(np.diff(node_keys, prepend=-1))
        key_offsets = CORNERS @ (1 << KEY_BITS * np.arange(3))
        keys = np.append(_sort_unique(node_keys[run_starts, None] - key_offsets), np.iinfo(np.int64).max)

        bricks = np.full((len(keys), BRICK_NODES**3), -1, np.int32)
        indices = np.repeat(
            np.searchsorted(keys, node_keys[run_starts]), np.diff(run_starts, append=len(node_keys))
        )
        bricks[indices, compute_brick_slot(x, y, z)] = np.arange(len(nodes))
        cubes = bricks.reshape(-1, BRICK_NODES, BRICK_NODES, BRICK_NODES)
        for axis in range(3):
            next_bricks = np.searchsorted(keys[:-1], keys[:-1] + (1 << KEY_BITS * axis))
            present = np.flatnonzero(keys[next_bricks] == keys[:-1] + (1 << KEY_BITS * axis))
            layers = np.moveaxis(cubes, axis + 1, 1)
            layers[present, -1] = layers[next_bricks[present], 0]

        for name, array in ("keys", keys), ("bricks", bricks), ("corner_slots", CORNER_SLOT_OFFSETS):
            self.register_buffer(name, torch.from_numpy(array), persistent=False)

    def find_corners(self, level: int, cells: Tensor) -> Tensor:
        """Return the node indices int32 [N, 8] at the corners of cells [N, 3], or −1 for an absent node."""
        if not cells.is_cpu:
            return self.find_corners_reference(level, cells)
        indices = np.empty((len(cells), 8), np.int32)
        keys, bricks = self.keys.numpy(), self.bricks.numpy()
        cell_array = cells.int().contiguous().numpy()
        parallel_for(_find_corners, len(cells), level, keys, bricks, cell_array, indices, grain=16_384)
        return torch.from_numpy(indices)

    def find_corners_reference(self, level: int, cells: Tensor) -> Tensor:
        """The PyTorch reference of `find_corners`, for any device."""
        x, y, z = cells.long().T.contiguous()
        keys = compute_brick_key(level, x, y, z)
        brick_indices = torch.searchsorted(self.keys, keys)
        brick_indices = torch.where(self.keys[brick_indices] == keys, brick_indices, len(self.keys) - 1)
        first_corners = brick_indices * BRICK_NODES**3 + compute_brick_slot(x, y, z)
        return self.bricks.take(first_corners[:, None] + self.corner_slots)


@kernel
def _find_corners(
    start: int,
    stop: int,
    level: int,
    keys: np.ndarray,
    bricks: np.ndarray,
    cells: np.ndarray,
    indices: np.ndarray,
) -> None:
    last_key, brick = -1, -1  # the last brick is the empty one
    for cell in range(start, stop):
        x, y, z = np.int64(cells[cell, 0]), np.int64(cells[cell, 1]), np.int64(cells[cell, 2])
        key = compute_brick_key(level, x, y, z)
        if key != last_key:
            last_key, brick = key, find_brick(keys, key)
        for corner in range(8):
            indices[cell, corner] = bricks[brick, compute_brick_slot(x, y, z) + CORNER_SLOT_OFFSETS[corner]]
