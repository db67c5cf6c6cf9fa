import re

import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from skimage.measure import marching_cubes

from mfn3d.core.errors import InputError
from mfn3d.meshing.decimation import decimate_mesh


def decimate_trimesh(mesh, target):
    vertices, faces, _ = decimate_mesh(mesh.vertices, mesh.faces, target)
    return trimesh.Trimesh(vertices, faces, process=False)


def create_random_mesh(seed, is_closed):
    """A level set of smooth noise: several components of any genus, with boundaries unless `is_closed`."""
    volume = gaussian_filter(np.random.default_rng(seed).normal(size=(18, 18, 18)), 1.5)
    vertices, faces, _, _ = marching_cubes(np.pad(volume, int(is_closed), constant_values=-1), 0.02)
    return trimesh.Trimesh(vertices, faces, process=False)


def describe_topology(mesh):
    edges, face_counts = np.unique(mesh.edges_sorted, axis=0, return_counts=True)
    boundary_loop_count = len(trimesh.graph.connected_components(edges[face_counts == 1]))
    max_boundary_degree = np.bincount(edges[face_counts == 1].ravel(), minlength=1).max()
    return (
        mesh.body_count,
        mesh.euler_number,
        boundary_loop_count,
        face_counts.max(),
        max_boundary_degree,
        mesh.is_winding_consistent,
    )


def measure_radial_error(mesh):
    points, _ = trimesh.sample.sample_surface(mesh, 10_000, seed=0)
    return np.abs(np.linalg.norm(points, axis=1) - 1).mean()


def find_min_face_count(mesh):
    with pytest.raises(InputError, match="at least") as error:
        decimate_mesh(mesh.vertices, mesh.faces, 0)
    return int(re.search(r"at least (\d+)", str(error.value))[1])


@settings(max_examples=20, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), is_closed=st.booleans(), face_fraction=st.sampled_from([0, 0.1, 0.5, 0.9]))
def test_topology_is_preserved_down_to_the_reported_minimum_face_count(seed, is_closed, face_fraction):
    mesh = create_random_mesh(seed, is_closed)
    target = max(find_min_face_count(mesh), int(face_fraction * len(mesh.faces)))
    decimated = decimate_trimesh(mesh, target)
    assert target - 1 <= len(decimated.faces) <= target
    assert describe_topology(decimated) == describe_topology(mesh)
    assert decimated.area_faces.min() > 0
    assert len(np.unique(np.sort(decimated.faces), axis=0)) == len(decimated.faces)


def test_minimum_face_count_is_small():
    assert find_min_face_count(trimesh.creation.icosphere(3)) < 20
    assert find_min_face_count(trimesh.Trimesh(np.eye(3), [[0, 1, 2]])) == 1


def test_decimated_sphere_is_more_accurate_than_a_uniform_mesh_of_equal_size():
    decimated, uniform = decimate_trimesh(trimesh.creation.icosphere(5), 1280), trimesh.creation.icosphere(3)
    assert measure_radial_error(decimated) < measure_radial_error(uniform)
    assert (np.einsum("fi,fi->f", decimated.face_normals, decimated.triangles_center) > 0.95).all()


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-7, 0), (1e7, 0), (1, 5e6)])
def test_box_keeps_its_creases_at_any_scale_and_offset(scale, offset):
    box = trimesh.creation.box((2, 4, 6)).subdivide().subdivide().subdivide().subdivide()
    vertices, faces, _ = decimate_mesh(box.vertices * scale + offset, box.faces, 60)
    decimated = trimesh.Trimesh((vertices - offset) / scale, faces, process=False)
    assert decimated.volume == pytest.approx(48, rel=1e-4)
    assert decimated.area == pytest.approx(88, rel=1e-4)


def test_annulus_keeps_its_boundaries_and_no_triangle_flips():
    ring = trimesh.creation.revolve(np.c_[np.linspace(2, 1, 20), np.zeros(20)], sections=200)
    decimated = decimate_trimesh(ring, 300)
    edges, face_counts = np.unique(decimated.edges_sorted, axis=0, return_counts=True)
    radii = np.linalg.norm(decimated.vertices[edges[face_counts == 1]], axis=-1)
    assert np.abs(np.abs(radii - 1.5) - 0.5).max() < 0.002
    assert decimated.area == pytest.approx(ring.area, rel=1e-3)
    assert np.allclose(decimated.face_normals, ring.face_normals[0])


def test_degenerate_triangles_are_collapsed_first():
    radius = np.linalg.norm(np.mgrid[-12:13, -12:13, -12:13], axis=0)
    vertices, faces, _, _ = marching_cubes(radius, 9.0)  # through lattice points, where vertices coincide
    mesh = trimesh.Trimesh(vertices, faces, process=False)
    decimated = decimate_trimesh(mesh, len(faces) // 2)
    assert mesh.area_faces.min() == 0
    assert decimated.area_faces.min() > 1e-3
    assert describe_topology(decimated) == describe_topology(mesh)


def test_result_is_deterministic_and_input_is_not_modified():
    mesh = trimesh.creation.icosphere(5)
    vertices, faces = np.array(mesh.vertices), np.array(mesh.faces, np.int32)
    first, second = decimate_mesh(vertices, faces, 999), decimate_mesh(vertices, faces, 999)
    assert all(map(np.array_equal, first, second))
    assert np.array_equal(vertices, mesh.vertices)
    assert np.array_equal(faces, mesh.faces)
    assert first[1].dtype == np.int32
