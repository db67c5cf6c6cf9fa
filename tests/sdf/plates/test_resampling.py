"""Plates thinner than the point spacing."""

import numpy as np
import pytest
from clouds import concatenate_clouds, sample_box, sample_sphere
from scipy.spatial.transform import Rotation

import mfn3d
from mfn3d.spatial.triangles import TriangleTree


@pytest.mark.parametrize("seed", range(2))
def test_a_plate_of_half_a_spacing_keeps_both_faces(seed):
    rotation = Rotation.random(rng=seed).as_matrix()
    field = mfn3d.fit_sdf(*sample_box((0, 0, 0), (24, 16, 0.5), 800).transform(rotation=rotation))
    mesh = field.mesh()
    assert (mesh.is_volume, mesh.euler_number) == (True, 2)
    assert mesh.volume == pytest.approx(24 * 16 * 0.5, rel=0.12)
    points = np.array([(12, 8, z) for z in (-2, 0, 0.5, 2)]) @ rotation.T
    assert field.distance(points) == pytest.approx([2, 0, 0, 1.5], abs=0.02)


def test_a_curved_shell_keeps_its_thickness():
    mesh = mfn3d.fit_sdf(
        *concatenate_clouds(sample_sphere(700), sample_sphere(700, seed=1).transform(0.94).flip())
    ).mesh()
    assert (mesh.is_volume, mesh.body_count, mesh.euler_number) == (True, 2, 4)
    assert mesh.volume == pytest.approx(4 / 3 * np.pi * (1 - 0.94**3), rel=0.02)


def test_crossed_faces_between_two_rooms_give_a_wall():
    rooms = concatenate_clouds(
        sample_box((-2, 0, 0), (0.02, 2, 2), 3000), sample_box((-0.02, 0, 0), (2, 2, 2), 3100)
    ).flip()
    field = mfn3d.fit_sdf(*rooms)
    mesh = field.mesh()
    origins = np.random.default_rng(0).uniform((-1, 0.2, 0.2), (-1, 1.8, 1.8), (1000, 3))
    tree = TriangleTree(mesh.vertices, mesh.faces)
    distances = tree.cast_rays(origins, np.tile([1.0, 0, 0], (1000, 1)), fronts_only=True)[0]
    assert distances == pytest.approx(1, abs=0.04)
    assert field.distance([[-0.5, 1, 1], [0.5, 1, 1]]) == pytest.approx([0.5, 0.5], abs=0.04)


def test_a_narrow_gap_between_two_blocks_is_not_taken_for_a_plate():
    field = mfn3d.fit_sdf(
        *concatenate_clouds(
            sample_box((-2, 0, 0), (-0.04, 2, 2), 3000), sample_box((0.04, 0, 0), (2, 2, 2), 3100)
        )
    )
    assert np.sign(field.distance([[-0.3, 1, 1], [0, 1, 1], [0.3, 1, 1]])).tolist() == [-1, 1, -1]
