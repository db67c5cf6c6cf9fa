"""The initial dense grid, and each finer one, which covers only the cells that rays have found visible."""

import math

import numpy as np
import torch
from torch.nn.functional import embedding_bag, normalize

from mfn3d.backend.simd import SIMD_WIDTH
from mfn3d.backend.tables import allocate_table
from mfn3d.radiance.tiled.model import Nodes
from mfn3d.spatial.lattice import find_corner_nodes
from mfn3d.spatial.morton import decode_morton, encode_morton
from mfn3d.spatial.sparse_grid import SparseGrid, compute_trilinear_weights, count_cells

INITIAL_CELL_COUNT = 32**3
INITIAL_OPTICAL_DEPTH = 0.5  # across the shortest side of the box
RESAMPLING_BATCH_SIZE = 200_000  # nodes, which bounds the memory
MIN_CORNER_WEIGHT = 1e-6  # so that a point on a cell's face can use the corners of the opposite face
# A node's three coordinates are packed into one int32 key, which sorts quickly.
MAX_RESOLUTION = COORDINATE_MASK = 1023
AXIS_SHIFTS = np.array([0, 10, 20], np.int32)


def create_initial_grid(size: np.ndarray) -> Nodes:
    """A coarse grid that fills a box of `size` [3] with a low, uniform density."""
    resolution = round((INITIAL_CELL_COUNT / size.prod()) ** (1 / 3))
    cell_counts = count_cells(resolution, size)
    cells = np.indices(tuple(cell_counts), np.int32).reshape(3, -1).T
    coordinates = torch.from_numpy(find_corner_nodes(cells))
    log_densities = torch.full((len(coordinates),), math.log(INITIAL_OPTICAL_DEPTH / cell_counts.min()))
    features = torch.zeros(len(coordinates), SIMD_WIDTH)
    return Nodes(SparseGrid(coordinates, resolution, size), log_densities, features)


def prune_and_upsample_grid(old: Nodes, cells: np.ndarray, resolution: int, margin: float) -> Nodes:
    """The field of `old` at a `resolution` that is no lower, within `margin` of its complete `cells` [C, 3].

    `margin` is in old cells.
    """
    ratio = resolution / old.grid.resolution
    device = old.features.device
    keys = cells @ (1 << AXIS_SHIFTS)
    for shift, cell_count in zip(AXIS_SHIFTS, count_cells(resolution, old.grid.size).tolist(), strict=True):
        keys = _cover_along_axis(keys, shift, ratio, margin, cell_count)
    morton_codes = encode_morton(keys[:, None] >> AXIS_SHIFTS & COORDINATE_MASK)
    coordinates = torch.from_numpy(decode_morton(np.sort(morton_codes))).to(device)

    log_densities = allocate_table(device, len(coordinates))
    features = allocate_table(device, len(coordinates), SIMD_WIDTH)
    last_node = old.features.new_tensor(count_cells(old.grid.resolution, old.grid.size))
    for start in range(0, len(coordinates), RESAMPLING_BATCH_SIZE):
        batch = slice(start, start + RESAMPLING_BATCH_SIZE)
        points = (coordinates[batch] / ratio).minimum(last_node)
        corners = old.grid.find_corners(points)
        # Outside the complete cells, the weights are normalized over the corners that exist.
        weights = normalize((compute_trilinear_weights(points) + MIN_CORNER_WEIGHT) * (corners >= 0), p=1)
        corners = corners.clamp(min=0)
        log_densities[batch] = (old.log_densities[corners] * weights).sum(1) - math.log(ratio)
        features[batch] = embedding_bag(corners, old.features, per_sample_weights=weights, mode="sum")
    return Nodes(SparseGrid(coordinates, resolution, old.grid.size), log_densities, features)


def _cover_along_axis(
    keys: np.ndarray, shift: int, ratio: float, margin: float, cell_count: int
) -> np.ndarray:
    """Unique keys in which one axis has the nodes of the new cells that cover each old cell of `keys`."""
    old_cells = keys >> shift & COORDINATE_MASK
    first_nodes = np.floor((old_cells - margin) * ratio).clip(0, cell_count - 1).astype(np.int32)
    last_nodes = np.ceil((old_cells + 1 + margin) * ratio).clip(max=cell_count).astype(np.int32)
    node_counts = last_nodes - first_nodes + 1
    first_keys = keys + ((first_nodes - old_cells) << shift)
    keys = np.concatenate(
        [first_keys[node_counts > step] + np.int32(step << shift) for step in range(node_counts.max())]
    )
    keys.sort()
    return keys[np.append(True, keys[1:] != keys[:-1])]
