import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st

from mfn3d.spatial.triangles import TriangleTree


def compute_distances_by_brute_force(triangles, points):
    pairs = np.tile(triangles, (len(points), 1, 1)), np.repeat(points, len(triangles), axis=0)
    distances = np.linalg.norm(trimesh.triangles.closest_point(*pairs) - pairs[1], axis=1)
    return distances.reshape(len(points), -1).min(axis=1)


def build_tree_from_triangles(triangles):
    return TriangleTree(triangles.reshape(-1, 3), np.arange(3 * len(triangles)).reshape(-1, 3))


def create_sharp_tetrahedron():
    """A convex solid with edges so sharp that the normal of one closest face gives the wrong sign."""
    return trimesh.convex.convex_hull([[0, 0, 0], [1, 0, 0], [0.4, 0.15, 0], [0.3, 0.05, 2]])


def is_inside(convex, points):
    heights = np.einsum("pfi,fi->pf", points[:, None] - convex.triangles[:, 0], convex.face_normals)
    return heights.max(axis=1) < 0


@settings(max_examples=25, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32 - 1), count=st.integers(1, 150), deviation=st.sampled_from([0.5, 2, 100]))
def test_closest_points_agree_with_brute_force(seed, count, deviation):
    rng = np.random.default_rng(seed)
    triangles = rng.normal(size=(count, 1, 3)) + rng.normal(0, 0.3, (count, 3, 3))
    points = rng.normal(0, deviation, (60, 3))
    tree, expected = build_tree_from_triangles(triangles), compute_distances_by_brute_force(triangles, points)

    closest, faces = tree.find_closest(points)
    assert np.allclose(np.linalg.norm(closest - points, axis=1), expected, rtol=1e-9)
    assert np.allclose(trimesh.triangles.closest_point(triangles[faces], points), closest)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-6, 0), (1e5, 0), (1, 5e6)])
def test_signed_distance_to_a_box_is_the_closed_form(scale, offset):
    box = trimesh.creation.box((2, 2, 2)).subdivide().subdivide()
    lattice = np.mgrid[-2:2.1:0.25, -2:2.1:0.25, -2:2.1:0.25].reshape(3, -1).T
    points = np.concatenate([lattice, np.random.default_rng(0).normal(0, 1.5, (3000, 3))])
    excess = np.abs(points) - 1
    expected = np.linalg.norm(np.maximum(excess, 0), axis=1) + np.minimum(excess.max(axis=1), 0)

    distances, _, on_boundary = TriangleTree(
        box.vertices * scale + offset, box.faces
    ).compute_signed_distances(points * scale + offset)
    assert np.allclose(distances / scale, expected, atol=1e-8)
    assert not on_boundary.any()


@pytest.mark.parametrize("sliver_width", [0, 1e-13, 1e-8])
def test_signs_are_right_at_sharp_edges_lined_with_slivers(sliver_width):
    solid, rng = create_sharp_tetrahedron(), np.random.default_rng(0)
    triangles = []
    for a, b, c in solid.triangles:
        middle = 0.3 * a + 0.7 * b + rng.normal(0, sliver_width, 3)
        triangles += [(a, b, middle), (a, middle, c), (middle, b, c), (a, a, b)]
    points = solid.centroid + rng.normal(0, 0.7, (20_000, 3))

    distances, _, on_boundary = build_tree_from_triangles(np.array(triangles)).compute_signed_distances(
        points
    )
    assert np.array_equal(distances < 0, is_inside(solid, points))
    assert not on_boundary.any()


def test_points_beyond_a_sheet_are_flagged_and_signed_by_its_side():
    square = trimesh.Trimesh([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]], [[0, 1, 2], [0, 2, 3]])
    square = square.subdivide().subdivide()
    points = np.random.default_rng(0).uniform(-2, 2, (3000, 3))
    points[:3] = [[0, 0, 1], [0.5, 0.25, -1], [2, 0.5, 1]]  # over a vertex, under an edge, beside a vertex

    distances, _, on_boundary = TriangleTree(square.vertices, square.faces).compute_signed_distances(points)
    assert np.array_equal(on_boundary, np.abs(points[:, :2]).max(axis=1) > 1)
    assert np.array_equal(np.sign(distances), np.sign(points[:, 2]))


def test_ray_intersections_agree_with_brute_force():
    rng = np.random.default_rng(0)
    triangles = rng.normal(size=(200, 1, 3)) + rng.normal(0, 0.3, (200, 3, 3))
    origins, directions = rng.normal(size=(2, 300, 3))
    a, b, c = triangles.transpose(1, 0, 2)
    systems = np.stack(np.broadcast_arrays(b - a, c - a, -directions[:, None]), axis=-1)
    u, v, t = np.linalg.solve(systems, (origins[:, None] - a)[..., None])[..., 0].transpose(2, 0, 1)
    t = np.where((u >= 0) & (v >= 0) & (u + v <= 1) & (t >= 0), t, np.inf)

    parameters, faces = build_tree_from_triangles(triangles).cast_rays(origins, directions)
    assert np.allclose(parameters, t.min(axis=1))
    assert np.array_equal(faces, np.where(np.isinf(parameters), -1, t.argmin(axis=1)))
    assert 0.2 < np.isinf(parameters).mean() < 0.8


def test_rays_through_vertices_and_edges_hit():
    box = trimesh.creation.box((2, 2, 2)).subdivide().subdivide()
    targets = np.concatenate([box.vertices, box.vertices[box.edges_unique].mean(axis=1)])
    parameters, _ = TriangleTree(box.vertices, box.faces).cast_rays(np.zeros(3), targets)
    assert np.allclose(parameters, 1)


def test_empty_queries_give_empty_results():
    tree, empty = build_tree_from_triangles(np.eye(3)[None]), np.empty((0, 3))
    results = [
        *tree.find_closest(empty),
        *tree.compute_signed_distances(empty),
        *tree.cast_rays(empty, empty),
    ]
    assert all(len(result) == 0 for result in results)
