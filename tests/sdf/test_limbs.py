"""Limbs about two spacings thick, scanned without normals."""

import numpy as np
import pytest
import trimesh
from clouds import sample_sphere

import mfn3d
from mfn3d.sdf.limbs import correct_limb_normals
from mfn3d.spatial.neighbors import PointTree


@pytest.mark.parametrize("seed", range(2))
def test_a_cross_of_thin_rods_is_a_solid_that_does_not_swell(seed):
    rods = [trimesh.creation.cylinder(0.012, segment=[-0.4 * axis, 0.4 * axis]) for axis in np.eye(3)[:2]]
    points = trimesh.sample.sample_surface(trimesh.util.concatenate(rods), 1200, seed=seed)[0]
    mesh = mfn3d.fit_sdf(points).mesh()
    x, y, z = abs(mesh.vertices.T)
    assert (mesh.is_volume, mesh.body_count) == (True, 1)
    axis_distances, is_joint = np.hypot(np.minimum(x, y), z), np.maximum(x, y) < 0.06
    assert axis_distances[~is_joint].max() < 0.03
    assert axis_distances[is_joint].max() < 0.04  # its inner corners get a fillet of about two spacings
    assert np.maximum(x, y).max() < 0.44  # a tip has no cap of its own, and may run on for 3 spacings


@pytest.mark.parametrize("height", [0, 0.4, 0.6, 0.8])
def test_the_normals_of_an_open_shell_are_unchanged(height):
    points, normals = sample_sphere().select(sample_sphere().points[:, 2] < height)
    neighbors = PointTree(points).find_neighbors(points)
    np.testing.assert_array_equal(correct_limb_normals(points, normals, neighbors), normals)
