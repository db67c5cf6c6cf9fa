import numpy as np
import pytest
import torch

from mfn3d.radiance.tiled.grid_refinement import prune_and_upsample_grid
from mfn3d.radiance.tiled.model import Nodes
from mfn3d.spatial.lattice import find_corner_nodes
from mfn3d.spatial.sparse_grid import SparseGrid, compute_trilinear_weights

OLD_RESOLUTION = 64


@pytest.mark.parametrize("resolution", [OLD_RESOLUTION, 90, 2 * OLD_RESOLUTION])
def test_a_refined_grid_covers_the_kept_cells_and_preserves_a_linear_field(resolution):
    slope, ratio = torch.tensor([0.3, -0.2, 0.1]), resolution / OLD_RESOLUTION
    coordinates = torch.from_numpy(find_corner_nodes(np.indices((12, 12, 12), np.int32).reshape(3, -1).T))
    values = coordinates.float() @ slope
    old = Nodes(SparseGrid(coordinates, OLD_RESOLUTION, np.ones(3)), values, values[:, None].repeat(1, 16))
    cells = np.random.default_rng(0).integers(2, 9, (20, 3), np.int32)
    new = prune_and_upsample_grid(old, cells, resolution, margin=0)

    offsets = 0.999 * torch.rand(200, 3, generator=torch.Generator().manual_seed(0))
    points = torch.from_numpy(cells).float().repeat(10, 1) + offsets
    corners, weights = new.grid.find_corners(points * ratio), compute_trilinear_weights(points * ratio)
    assert (corners >= 0).all()
    assert len(new.features) < 20 * (ratio + 2) ** 3
    torch.testing.assert_close((new.features[corners, 5] * weights).sum(1), points @ slope, atol=1e-4, rtol=0)
    log_densities_per_old_cell = (new.log_densities[corners] * weights).sum(1) + np.log(ratio)
    torch.testing.assert_close(log_densities_per_old_cell, points @ slope, atol=1e-4, rtol=0)
