"""A sparse grid of nodes, indexed for ray marching: which cells are complete, and how far the next one is."""

from typing import cast

import numpy as np
import torch
from scipy.ndimage import distance_transform_cdt
from torch import Tensor, nn

from mfn3d.spatial.lattice import (
    BRICK_BITS,
    BRICK_CELLS,
    BRICK_NODES,
    CORNER_SLOT_OFFSETS,
    compute_brick_slot,
)


class SparseGrid(nn.Module):
    """M nodes in a box with `resolution` cells along its longest side. A cell is complete with all 8 corners.

    Cells are grouped into B bricks. The last row of `bricks` is empty, and represents every absent brick.
    """

    coordinates: Tensor  # int32 [M, 3], in Morton order, so a cell's corners have ascending indices
    bricks: Tensor  # int32 [B + 1, 125]: the index of each node of a brick, or −1
    brick_indices: Tensor  # int32 [X, Y, Z]: the row of each brick
    cell_masks: Tensor  # int64 [B + 1]: a bit for each complete cell of a brick
    directory: Tensor  # int32 [X, Y, Z]: the row of a brick with complete cells, or minus the distance to one

    def __init__(self, coordinates: Tensor, resolution: int, size: np.ndarray) -> None:
        super().__init__()
        self.resolution = resolution
        self.size = size
        shape = (count_cells(resolution, size) // BRICK_CELLS + 1).tolist()
        bricks, brick_indices = _build_bricks(coordinates, shape)
        cell_masks = _compute_cell_masks(bricks)
        is_empty = (cell_masks == 0)[brick_indices]
        # The Chebyshev distance in bricks. It is −1 everywhere if all the bricks are empty.
        distances = torch.from_numpy(distance_transform_cdt(is_empty.cpu().numpy())).to(bricks.device).abs()
        self.register_buffer("coordinates", coordinates, persistent=False)
        self.register_buffer("bricks", bricks.flatten(1), persistent=False)
        self.register_buffer("brick_indices", brick_indices, persistent=False)
        self.register_buffer("cell_masks", cell_masks, persistent=False)
        self.register_buffer("directory", torch.where(is_empty, -distances, brick_indices), persistent=False)

    def find_corners(self, points: Tensor) -> Tensor:
        """The node indices int32 [S, 8] of the cells that contain `points` [S, 3], or −1 for absent nodes."""
        x, y, z = points.long().T.contiguous()
        bricks = self.brick_indices[x >> BRICK_BITS, y >> BRICK_BITS, z >> BRICK_BITS].long()
        first_slots = bricks * BRICK_NODES**3 + compute_brick_slot(x, y, z)
        return self.bricks.take(first_slots[:, None] + first_slots.new_tensor(CORNER_SLOT_OFFSETS))


def count_cells(resolution: int, size: np.ndarray) -> np.ndarray:
    """The number of cells [3] along each axis that cover a box of `size` [3], whose longest side is 1."""
    return np.ceil(resolution * size).astype(int)


def compute_trilinear_weights(points: Tensor) -> Tensor:
    """The weights [S, 8] of the corners of the cells that contain `points` [S, 3]."""
    fractions = points.frac()
    x, y, z = torch.stack([1 - fractions, fractions], dim=2).unbind(1)
    return (z[:, :, None, None] * y[:, None, :, None] * x[:, None, None, :]).flatten(1)


def _build_bricks(coordinates: Tensor, shape: list[int]) -> tuple[Tensor, Tensor]:
    """The node indices [B + 1, 5, 5, 5] of the bricks that touch a node, and each brick's row [*shape]."""
    x, y, z = coordinates.long().T.contiguous()
    home_bricks = x >> BRICK_BITS, y >> BRICK_BITS, z >> BRICK_BITS
    is_present = coordinates.new_zeros(shape, dtype=torch.bool)
    is_present[home_bricks] = True
    for axis in range(3):  # a brick's first nodes are also the last ones of the brick before it
        layers = is_present.movedim(axis, 0)
        layers[:-1] |= layers[1:].clone()
    brick_count = int(is_present.sum())
    brick_indices = coordinates.new_full(shape, brick_count)
    brick_indices[is_present] = torch.arange(brick_count, dtype=torch.int32, device=coordinates.device)

    bricks = coordinates.new_full((brick_count + 1, BRICK_NODES, BRICK_NODES, BRICK_NODES), -1)
    node_indices = torch.arange(len(coordinates), dtype=torch.int32, device=coordinates.device)
    bricks.flatten(1)[brick_indices[home_bricks], compute_brick_slot(x, y, z)] = node_indices
    for axis in range(3):
        next_indices = brick_indices.roll(-1, axis)
        next_indices.select(axis, -1).fill_(brick_count)
        layers = bricks.movedim(axis + 1, 1)
        layers[:-1, -1] = layers[next_indices[is_present], 0]
    return bricks, brick_indices


def _compute_cell_masks(bricks: Tensor) -> Tensor:
    is_complete = bricks >= 0
    for axis in 1, 2, 3:
        is_complete = is_complete.narrow(axis, 0, BRICK_CELLS) & is_complete.narrow(axis, 1, BRICK_CELLS)
    bit_values = 1 << torch.arange(8, dtype=torch.uint8, device=bricks.device)
    mask_bytes = (is_complete.reshape(-1, 8, 8) * bit_values).sum(2, dtype=torch.uint8)
    return cast(Tensor, mask_bytes.view(torch.int64)[:, 0])
