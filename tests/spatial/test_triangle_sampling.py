import numpy as np
import pytest
import trimesh

from mfn3d.spatial.triangle_sampling import compute_area_vectors, interpolate_corners, sample_triangles


@pytest.mark.parametrize("jitter", [False, True])
def test_samples_have_the_centroid_of_the_surface(jitter):
    rng = np.random.default_rng(0)
    mesh = trimesh.Trimesh(rng.normal(size=(30, 3)), np.arange(30).reshape(10, 3), process=False)
    areas = np.linalg.norm(compute_area_vectors(mesh.vertices, mesh.faces), axis=1) / 2
    assert areas == pytest.approx(mesh.area_faces)
    face_indices, barycentric = sample_triangles(areas, 20_000, rng, jitter=jitter)
    assert barycentric.min() >= 0
    points = interpolate_corners(barycentric, mesh.triangles[face_indices])
    assert points.mean(axis=0) == pytest.approx(mesh.centroid, abs=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_without_jitter_each_face_is_within_one_sample_of_its_expected_count(seed):
    rng = np.random.default_rng(seed)
    weights = rng.exponential(size=200) * (rng.random(200) > 0.3)
    counts = np.bincount(sample_triangles(weights, 1000, rng, jitter=False)[0], minlength=200)
    assert abs(counts - 1000 * weights / weights.sum()).max() <= 1
    assert not counts[weights == 0].any()


def test_jittered_samples_do_not_alias_with_a_periodic_face_order():
    face_indices, _ = sample_triangles(np.ones(40_000), 4000, np.random.default_rng(0))
    assert np.bincount(face_indices % 10) == pytest.approx([400] * 10, rel=0.2)
