"""Random sparse grids, rays and samples for the tests of the radiance operations."""

from dataclasses import astuple

import numpy as np
import torch

from mfn3d.ops.marching import Samples, march_rays_reference
from mfn3d.spatial.lattice import find_corner_nodes
from mfn3d.spatial.sparse_grid import SparseGrid

RESOLUTION = 48


def create_volume(cluster_count=40):
    """A grid of clusters of cells with wide gaps between them, and the log densities of its nodes."""
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    centers = rng.integers(RESOLUTION, size=(cluster_count, 1, 3))
    cells = (centers + rng.integers(-3, 4, (cluster_count, 150, 3))).clip(0, RESOLUTION - 1)
    coordinates = torch.from_numpy(find_corner_nodes(cells.reshape(-1, 3).astype(np.int32)))
    return SparseGrid(coordinates, RESOLUTION, np.ones(3)), 8 * torch.randn(len(coordinates)) - 2


def create_rays(ray_count, vertex_count=2):
    """The vertices and jitter of random polylines. Some segments have zero length."""
    vertices = RESOLUTION * torch.rand(ray_count, vertex_count, 3)
    vertices[::5, 1] = vertices[::5, 0]
    return vertices, torch.rand(ray_count)


def create_samples(ray_count):
    """Random samples on the CPU, and the node count of their grid."""
    grid, log_densities = create_volume()
    return march_rays_reference(grid, log_densities, *create_rays(ray_count)), len(log_densities)


def copy_to(device, *tensors):
    return [tensor.clone().to(device) for tensor in tensors]


def copy_samples_to(device, samples):
    return Samples(*copy_to(device, *astuple(samples)))


def assert_close_on_cpu(actual, expected, tolerance=1e-4):
    """Compare two sequences of tensors, of which `actual` may be on another device."""
    actual = [tensor.detach().cpu() for tensor in actual]
    torch.testing.assert_close(actual, list(expected), atol=tolerance, rtol=tolerance, equal_nan=True)
