"""Dithering of coordinates that were rounded to float32."""

import numpy as np
import pytest
from clouds import sample_sphere

import mfn3d
from mfn3d.pointcloud.quantization import dither_rounded_coordinates

SURVEY_OFFSET = np.array([500, 5_000_000, 100])  # float32 has steps of 0.5 there in y


def sample_rounded_sphere():
    return sample_sphere(8000).transform(6, SURVEY_OFFSET).points.astype(np.float32).astype(np.float64)


def test_only_the_rounded_axis_moves_and_the_order_does_not_matter():
    points = sample_rounded_sphere()
    dithered = dither_rounded_coordinates(points)
    assert (dithered - points).std(0) == pytest.approx([0, 0.5 / np.sqrt(12), 0], abs=0.005)
    np.testing.assert_array_equal(dither_rounded_coordinates(points[::-1])[::-1], dithered)


@pytest.mark.parametrize("step", [0.5, 1])
def test_a_raster_is_unchanged(step):
    points = np.indices((50, 50, 1)).reshape(3, -1).T * step + SURVEY_OFFSET.astype(float)
    np.testing.assert_array_equal(dither_rounded_coordinates(points), points)


def test_double_precision_coordinates_are_unchanged():
    points = sample_sphere().transform(6, SURVEY_OFFSET).points
    np.testing.assert_array_equal(dither_rounded_coordinates(points), points)


def test_a_rounded_sphere_has_no_terraces():
    mesh = mfn3d.fit_sdf(sample_rounded_sphere()).mesh()
    assert (mesh.is_watertight, mesh.euler_number) == (True, 2)
    assert abs(np.linalg.norm(mesh.vertices - SURVEY_OFFSET, axis=1) - 6).mean() < 0.04
