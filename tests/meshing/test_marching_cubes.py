"""The extraction pipeline: octree, marching cubes, projection and clipping."""

import mcubes
import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage.measure import marching_cubes

from mfn3d.meshing.clipping import cap_field, clip_mesh
from mfn3d.meshing.marching_cubes import run_marching_cubes
from mfn3d.meshing.octree import build_octree, seal_octree_boundary
from mfn3d.meshing.projection import project_vertices

BOX = np.array([[0.13] * 3, [0.87] * 3])


def sphere_field(points):
    offsets = points - 0.51
    radii = np.linalg.norm(offsets, axis=1)
    return (radii - 0.3).astype(np.float32), (offsets / radii[:, None]).astype(np.float32)


def negative_field(points):
    return np.full(len(points), -1, np.float32), np.zeros((len(points), 3), np.float32)


def create_uniform_sizing(cell_width):
    return lambda points, width: np.tile([[cell_width], [cell_width], [np.inf]], len(points))


def to_trimesh(vertices, faces):
    return trimesh.Trimesh(vertices, faces, process=False)


def extract_uniform_mesh(field, cell_width):
    return run_marching_cubes(build_octree(field, create_uniform_sizing(cell_width), 1.0))


def is_manifold(mesh):
    """Each directed edge occurs at most once, and the faces around each vertex form one fan."""
    corner_by_edge = {tuple(edge): corner for corner, edge in enumerate(mesh.edges.tolist())}
    adjacent_corners = []  # pairs of corners at the same vertex whose faces share an edge
    for (start, end), corner in corner_by_edge.items():
        if (end, start) in corner_by_edge:
            face, position = divmod(corner_by_edge[end, start], 3)
            adjacent_corners.append((corner, 3 * face + (position + 1) % 3))
    fans = trimesh.graph.connected_component_labels(np.array(adjacent_corners), len(mesh.edges))
    return len(corner_by_edge) == len(mesh.edges) and len(set(fans)) == len(mesh.vertices)


@pytest.mark.parametrize(
    "reference_function", [marching_cubes, mcubes.marching_cubes], ids=["scikit-image", "PyMCubes"]
)
def test_sphere_has_the_same_area_and_volume_as_on_a_dense_grid(reference_function):
    mesh = to_trimesh(*extract_uniform_mesh(sphere_field, 1 / 32))
    grid = (np.argwhere(np.ones((32, 32, 32))) + 0.5) / 32
    volume = sphere_field(grid)[0].reshape(32, 32, 32)
    reference_vertices, reference_faces = reference_function(volume, 0)[:2]
    reference = to_trimesh(reference_vertices / 32, reference_faces)
    assert (mesh.is_volume, mesh.euler_number, len(mesh.faces)) == (True, 2, len(reference.faces))
    assert (mesh.area, mesh.volume) == pytest.approx((reference.area, abs(reference.volume)), rel=1e-3)


def test_octree_grows_with_area_and_not_volume():
    coarse = build_octree(sphere_field, create_uniform_sizing(1 / 64), 1.0)
    fine = build_octree(sphere_field, create_uniform_sizing(1 / 128), 1.0)
    assert len(fine.values) < 4.2 * len(coarse.values)


@settings(max_examples=6, deadline=None, derandomize=True)
@given(seed=st.integers(0, 999))
def test_any_values_on_any_octree_give_a_closed_manifold(seed):
    rng = np.random.default_rng(seed)

    def random_field(points):
        return rng.normal(0.6, 1, len(points)).astype(np.float32), np.zeros((len(points), 3), np.float32)

    def random_sizing(points, width):
        target_widths = rng.choice([1, 0.02, 0.01], len(points), p=[0.85, 0.1, 0.05])
        return target_widths, np.zeros(len(points)), np.zeros(len(points))

    octree = build_octree(random_field, random_sizing, 1.0)
    seal_octree_boundary(octree, 1)
    vertices, faces = run_marching_cubes(octree)
    mesh = to_trimesh(vertices, faces)
    assert mesh.is_watertight
    assert mesh.volume > 0
    assert is_manifold(mesh)
    assert is_manifold(to_trimesh(*clip_mesh(vertices, faces, rng.normal(size=len(vertices)))))


def test_projection_restores_the_edges_of_a_cube():
    field = cap_field(negative_field, BOX)
    vertices, faces = extract_uniform_mesh(field, 1 / 16)
    initial_error = 0.74**3 - to_trimesh(vertices, faces).volume
    final_error = 0.74**3 - to_trimesh(project_vertices(field, vertices, faces), faces).volume
    assert abs(final_error) < initial_error / 4


def test_projection_moves_face_centroids_onto_a_curved_surface():
    vertices, faces = extract_uniform_mesh(sphere_field, 1 / 16)
    projected = project_vertices(sphere_field, vertices, faces)
    initial_distances, _ = sphere_field(vertices[faces].mean(axis=1))
    final_distances, _ = sphere_field(projected[faces].mean(axis=1))
    assert abs(final_distances).mean() < abs(initial_distances).mean() / 4


def test_clipping_a_sphere_at_its_equator_gives_a_hemisphere():
    vertices, faces = extract_uniform_mesh(sphere_field, 1 / 64)
    hemisphere = to_trimesh(*clip_mesh(vertices, faces, vertices[:, 2] - 0.51))
    assert hemisphere.area == pytest.approx(2 * np.pi * 0.3**2, rel=2e-3)
    assert hemisphere.euler_number == 1
