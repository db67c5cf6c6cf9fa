"""Sparse surfaces next to dense ones."""

import numpy as np

from mfn3d.pointcloud.sparse_surfaces import find_sparse_planes
from mfn3d.spatial.neighbors import PointTree


def find_planes_over_a_dense_floor(sparse_points):
    floor = np.random.default_rng(0).uniform((-1, -1, 0), (1, 1, 0), (6400, 3))
    points = np.vstack([sparse_points, floor])
    planes = find_sparse_planes(points, PointTree(points).find_neighbors(points))
    is_sparse = planes.indices < len(sparse_points)
    return planes.indices[is_sparse], planes.normals[is_sparse]


def test_the_foot_of_a_sparse_wall_gets_the_plane_of_the_wall():
    wall = np.random.default_rng(1).uniform((0, -1, 0), (0, 1, 1), (200, 3))
    indices, normals = find_planes_over_a_dense_floor(wall)
    foot = np.flatnonzero((wall[:, 2] > 0.05) & (wall[:, 2] < 0.12))
    assert np.isin(foot, indices).mean() > 0.8
    assert abs(normals[:, 0]).min() > 0.95


def test_dust_over_a_floor_has_no_planes():
    dust = np.random.default_rng(1).uniform((-1, -1, 0), (1, 1, 1), (1000, 3))
    indices, _ = find_planes_over_a_dense_floor(dust)
    assert len(indices) < 0.01 * len(dust)
