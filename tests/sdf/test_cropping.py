"""Crops through a solid, at the fit and at meshing."""

import numpy as np
import pytest
from clouds import sample_sphere, sample_terrain

import mfn3d


def compute_slice_volume(lower, upper):
    return np.pi * (upper - lower - (upper**3 - lower**3) / 3)


@pytest.mark.parametrize("thickness", [0.02, 1e-4])
def test_a_slice_thinner_than_a_cell_keeps_its_volume(thickness):
    mesh = mfn3d.fit_sdf(*sample_sphere()).mesh(crop=[[-2, -2, 0.3], [2, 2, 0.3 + thickness]])
    assert (mesh.is_volume, mesh.euler_number) == (True, 2)
    assert mesh.volume == pytest.approx(compute_slice_volume(0.3, 0.3 + thickness), rel=0.01)


@pytest.mark.parametrize(("lower", "upper"), [(0, 1.1), (-0.2, 0.1)])
def test_a_fit_cropped_through_a_solid_is_capped(lower, upper):
    points = sample_sphere().points
    field = mfn3d.fit_sdf(points, crop=[[-2, -2, lower], [2, 2, upper]])
    mesh = field.mesh()
    assert (field.summary["surface"], mesh.is_volume, mesh.euler_number) == ("closed", True, 2)
    assert mesh.volume == pytest.approx(compute_slice_volume(lower, min(upper, 1)), rel=0.01)
    inside_count = ((lower <= points[:, 2]) & (points[:, 2] <= upper)).sum()
    assert field.summary["points"] == inside_count
    assert field.summary["dropped"] == {"outside the crop": len(points) - inside_count}


def test_the_interior_that_no_cropped_point_bounds_is_kept():
    field = mfn3d.fit_sdf(*sample_sphere(), crop=[[-0.2, -0.2, 0], [0.2, 0.2, 2]])
    assert field.mesh().volume == pytest.approx(0.16 * (1 - 0.04 / 3), rel=0.01)
    assert field.distance([0, 0, -0.5]) == pytest.approx(0.5, abs=0.01)


def test_a_cropped_sheet_stays_open():
    assert mfn3d.fit_sdf(*sample_terrain(), crop=[[0, 0, -1], [0.6, 0.6, 1]]).summary["surface"] == "open"
