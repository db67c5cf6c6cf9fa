import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mfn3d.spatial.triangles import TriangleTree
from scenes.shapes import create_rod, create_rounded_box, create_superellipsoid
from scenes.solids import SOLIDS, create_impeller


@pytest.mark.parametrize(("name", "genus"), [("coral", 0), ("flange", 1), ("impeller", 0), ("knot", 1)])
def test_each_solid_is_one_watertight_outward_body(name, genus):
    solid = SOLIDS[name]()
    assert solid.is_volume
    assert solid.body_count == 1
    assert solid.euler_number == 2 - 2 * genus
    assert solid.area_faces.min() > 0


@pytest.mark.parametrize("name", SOLIDS)
def test_no_solid_intersects_itself(name):
    solid = SOLIDS[name]()
    centers, normals = solid.triangles_center[::3], solid.face_normals[::3]
    _, faces = TriangleTree(solid.vertices, solid.faces).cast_rays(centers + 1e-7 * normals, normals)
    hits_back_face = (faces >= 0) & ((solid.face_normals[faces] * normals).sum(axis=1) > 0)
    assert not hits_back_face.any()


def test_the_impellers_blades_have_the_requested_thickness():
    solid = create_impeller(thickness=0.02)
    ranges, _ = TriangleTree(solid.vertices, solid.faces).cast_rays(
        np.array([0.7, 0, 0]), np.array([[0, 1, 0]])
    )
    assert ranges[0] == pytest.approx(0.01, rel=0.02)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(size=st.tuples(*[st.floats(0.2, 2)] * 3), radius_fraction=st.floats(0.05, 0.45))
def test_shapes_have_the_volumes_of_their_formulas(size, radius_fraction):
    radius = radius_fraction * min(size)
    a, b, c = np.subtract(size, 2 * radius)
    steiner_volume = (
        a * b * c + 2 * radius * (a * b + b * c + c * a) + np.pi * radius**2 * (a + b + c + 4 * radius / 3)
    )
    assert create_rounded_box((0, 0, 0), size, radius).volume == pytest.approx(steiner_volume, rel=0.02)
    assert create_superellipsoid(size).volume == pytest.approx(np.pi / 6 * np.prod(size), rel=0.01)
    cylinder_volume = np.pi * radius**2 * np.linalg.norm(size)
    assert create_rod((0, 0, 0), size, radius, radius).volume == pytest.approx(cylinder_volume, rel=0.01)
