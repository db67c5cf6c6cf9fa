import numpy as np
import pytest
import torch

from mfn3d.spatial.lattice import CORNERS
from mfn3d.spatial.sparse_grid import SparseGrid


@pytest.fixture(scope="module", params=[16, 18])
def grid(request):
    """A grid in a flat box, in which a random tenth of the nodes and all those of one region are absent."""
    resolution = request.param
    coordinates = np.argwhere(np.random.default_rng(0).random((resolution + 1, 10, resolution + 1)) < 0.9)
    coordinates = coordinates[(coordinates[:, 0] < 3) | (coordinates[:, 0] > 13)]
    return SparseGrid(torch.from_numpy(coordinates).int(), resolution, np.array([1, 9 / resolution, 1]))


def find_corners_by_dictionary(grid):
    """Every cell [C, 3] of `grid`, and the indices [C, 8] of its corners."""
    indices = {tuple(node): index for index, node in enumerate(grid.coordinates.tolist())}
    cells = np.argwhere(np.ones((grid.resolution + 1, 10, grid.resolution + 1)))
    return cells, np.array([[indices.get(tuple(node), -1) for node in cell + CORNERS] for cell in cells])


def test_the_corners_of_every_cell_are_found(grid):
    cells, expected = find_corners_by_dictionary(grid)
    np.testing.assert_array_equal(grid.find_corners(torch.from_numpy(cells) + 0.5), expected)


def test_the_directory_has_the_complete_cells_and_the_distances_to_them(grid):
    cells, corners = find_corners_by_dictionary(grid)
    is_complete = (corners >= 0).all(1)
    entries = grid.directory.numpy()[tuple((cells // 4).T)]
    distances = np.abs(cells[:, None] // 4 - cells[is_complete] // 4).max(2).min(1)
    np.testing.assert_array_equal(np.minimum(entries, 0), -distances)
    bits = grid.cell_masks.numpy()[entries] >> (cells % 4) @ [16, 4, 1] & 1
    np.testing.assert_array_equal((entries >= 0) & (bits == 1), is_complete)
