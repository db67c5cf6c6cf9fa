"""Plates whose noise is comparable to their thickness."""

import numpy as np
from clouds import sample_box, sample_terrain

import mfn3d


def test_a_plate_with_noise_of_half_its_thickness_keeps_that_thickness():
    points = sample_box((0, 0, 0), (1, 0.8, 0.05), 20_000).add_noise(0.025).points
    field = mfn3d.fit_sdf(points, surface="closed")
    mesh = field.mesh()
    assert (mesh.is_volume, mesh.euler_number) == (True, 2)
    faces = np.array([(0.5, 0.4, 0), (0.5, 0.4, 0.05), (0.3, 0.3, 0), (0.3, 0.3, 0.05)])
    assert abs(field.distance(faces)).max() < 0.012


def test_a_noisy_sheet_of_one_layer_is_not_split():
    field = mfn3d.fit_sdf(
        sample_terrain(20_000).transform(0.5).add_noise(0.015).points, surface="closed", up="z"
    )
    assert field.distance([0, 0, -0.05]) < -0.025
