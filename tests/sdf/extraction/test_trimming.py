"""Sampling gaps close and holes stay open."""

import numpy as np
import pytest
from clouds import Cloud, concatenate_clouds, sample_box

import mfn3d


def sample_plane(xy):
    return Cloud(np.column_stack([xy, np.zeros(len(xy))]), np.tile([0.0, 0, 1], (len(xy), 1)))


@pytest.mark.parametrize("seed", range(3))
def test_holes_eight_spacings_wide_in_a_regular_scan_stay_open(seed):
    rng = np.random.default_rng(seed)
    xy = rng.normal(np.indices((60, 30)).reshape(2, -1).T, 0.05)
    centers = np.array([(15, 15), (42, 14)]) + rng.random((2, 2))
    is_kept = (np.linalg.norm(xy[:, None] - centers, axis=2) > 4).all(1)
    assert mfn3d.fit_sdf(*sample_plane(xy[is_kept])).mesh().euler_number == 1 - len(centers)


@pytest.mark.parametrize("seed", range(3))
def test_random_gaps_close_on_both_sides_of_a_step_in_density(seed):
    rng = np.random.default_rng(seed)
    xy = np.vstack([rng.uniform((-1, 0), (0, 2), (5000, 2)), rng.uniform((0, 0), (2, 2), (400, 2))])
    mesh = mfn3d.fit_sdf(*sample_plane(xy)).mesh()
    assert (mesh.body_count, mesh.euler_number) == (1, 1)
    assert mesh.area == pytest.approx(6, rel=0.05)


def test_sparse_walls_join_a_dense_roof_and_ground():
    xy = np.random.default_rng(0).uniform(-2, 2, (4000, 2))
    is_roof = abs(xy).max(1) < 1
    block = sample_box((-1, -1, 0), (1, 1, 2), 500)
    walls = block.select(block.normals[:, 2] == 0)
    cloud = concatenate_clouds(
        sample_plane(xy[~is_roof]), sample_plane(xy[is_roof]).transform(offset=(0, 0, 2)), walls
    )
    edges = mfn3d.fit_sdf(*cloud).mesh().outline()
    assert abs(edges.vertices[edges.referenced_vertices, :2]).max(1).min() > 1.5
