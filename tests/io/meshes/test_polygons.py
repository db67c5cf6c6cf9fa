import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mesh_files import U_OUTLINE, compute_area_vectors, read_triangles
from scipy.spatial.transform import Rotation

from mfn3d.core.errors import InputError
from mfn3d.io.meshes.polygons import MAX_CONCAVE_CORNER_COUNT, triangulate_polygons


def create_star(radii):
    """A counterclockwise polygon in the plane z = 0, and its area."""
    angles = np.arange(len(radii)) * 2 * np.pi / len(radii)
    outline = np.column_stack([radii * np.cos(angles), radii * np.sin(angles), 0 * angles])
    return outline, np.sin(angles[1]) * (radii * np.roll(radii, 1)).sum() / 2


@settings(deadline=None, derandomize=True, max_examples=50)
@given(st.lists(st.integers(3, 12), min_size=1, max_size=5), st.integers(0, 1000))
def test_triangles_cover_each_polygon_once_and_keep_its_winding(corner_counts, seed):
    generator = np.random.default_rng(seed)
    outlines, areas = zip(*(create_star(generator.uniform(0.1, 1, n)) for n in corner_counts), strict=True)
    rotation = Rotation.random(rng=generator)
    vertices = rotation.apply(np.concatenate(outlines))
    polygons, corners = triangulate_polygons(vertices, np.arange(len(vertices)), np.array(corner_counts))
    signed_areas = compute_area_vectors(vertices[corners]) @ rotation.apply([0, 0, 1])
    assert signed_areas.min() > -1e-12
    np.testing.assert_allclose(np.bincount(polygons, signed_areas), areas)


VERTEX_LINES = [f"{x} {y} 5\n" for x, y in U_OUTLINE]
PLY_HEADER = (
    "ply\nformat ascii 1.0\nelement vertex 8\nproperty float x\nproperty float y\nproperty float z\n"
    "element face 1\nproperty list uchar int vertex_indices\nend_header\n"
)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.obj", "".join(f"v {line}" for line in VERTEX_LINES) + "f 1 2 3 4 5 6 7 8\n"),
        ("a.off", "OFF\n8 1 0\n" + "".join(VERTEX_LINES) + "8 0 1 2 3 4 5 6 7\n"),
        ("a.ply", PLY_HEADER + "".join(VERTEX_LINES) + "8 0 1 2 3 4 5 6 7\n"),
    ],
    ids=["obj", "off", "ply"],
)
def test_a_concave_face_has_its_true_area_in_every_format(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    signed_areas = compute_area_vectors(read_triangles(tmp_path / name))[:, 2]
    assert signed_areas.sum() == np.abs(signed_areas).sum() == 7


def test_a_concave_face_past_the_corner_limit_is_refused():
    outline, _ = create_star(np.resize([1.0, 0.5], MAX_CONCAVE_CORNER_COUNT + 2))
    with pytest.raises(InputError, match="10,002 corners"):
        triangulate_polygons(outline, np.arange(len(outline)), np.array([len(outline)]))
