"""Fits of scans with the errors of real sensors: layers, ripple, false matches and fringes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mfn3d
from mfn3d.pointcloud.clustering import WeightedCloud, merge_points

UP = np.array([0.0, 0, 1])


def sample_square(count, seed, noise):
    """Points on z = 0 over [0, 1]², with Gaussian noise in z."""
    rng = np.random.default_rng(seed)
    return np.column_stack([rng.random((count, 2)), rng.normal(0, noise, count)])


def fit_upward(points):
    normals = np.random.default_rng(0).normal(UP, 0.05, points.shape)
    return mfn3d.fit_sdf(points, normals, surface="open")


def compute_ripple(points, seed):
    """A smooth random height field with unit standard deviation."""
    rng = np.random.default_rng(seed)
    return np.sin(points[:, :2] @ rng.normal(0, 25, (2, 12)) + rng.uniform(0, 7, 12)).sum(1) / np.sqrt(6)


@pytest.fixture(scope="module")
def rippled_views():
    """Five views of one wall, each with its own ripple of 0.002."""
    views = [sample_square(8000, seed, 0.0005) for seed in range(5)]
    return np.vstack(
        [view + 0.002 * compute_ripple(view, seed)[:, None] * UP for seed, view in enumerate(views)]
    )


def test_correlated_ripple_leaves_a_wall_flat_and_keeps_its_relief(rippled_views):
    is_panel = (abs(rippled_views[:, :2] - 0.5) < 0.1).all(1)
    vertices = fit_upward(rippled_views + 0.01 * is_panel[:, None] * UP).mesh().vertices
    center_distances = abs(vertices[:, :2] - 0.5).max(1)
    mean_of_views_error = 0.8 * 0.002 / np.sqrt(5)
    assert abs(vertices[center_distances > 0.15, 2]).mean() < mean_of_views_error / 2
    assert vertices[center_distances < 0.07, 2].mean() == pytest.approx(0.01, abs=0.002)


def test_a_bow_smaller_than_the_noise_is_not_flattened():
    points = sample_square(40_000, 0, 0.002)
    points[:, 2] += 0.008 * (points[:, 0] - 0.5) ** 2
    x, _, z = fit_upward(points).mesh().vertices.T
    assert np.polyfit(x, z, 2)[0] == pytest.approx(0.008, rel=0.2)


def test_false_matches_add_no_sheets():
    surface, view = sample_square(20_000, 0, 0.002), sample_square(4000, 1, 0.002)
    ripple = compute_ripple(view, 0)
    view[:, 2] += 0.04 * np.sign(ripple) * (abs(ripple) > 1.5)
    mesh = fit_upward(np.vstack([surface, view])).mesh()
    assert mesh.body_count == 1
    assert abs(mesh.vertices[:, 2]).max() < 0.006


def test_the_sample_count_follows_the_noise_instead_of_the_point_count():
    counts = [len(fit_upward(sample_square(count, 0, 0.02)).model.samples) for count in (50_000, 200_000)]
    assert counts[1] < 1.5 * counts[0] < 10_000


def test_noise_does_not_extend_a_border():
    rng = np.random.default_rng(0)
    mesh = fit_upward(rng.normal(sample_square(60_000, 0, 0), 0.015)).mesh()
    assert np.sqrt(mesh.area) == pytest.approx(1, abs=2 * 0.015)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(seed=st.integers(0, 999), voxel_size=st.floats(0.01, 2))
def test_merging_preserves_the_weight_and_the_centroid_of_each_side(seed, voxel_size):
    rng = np.random.default_rng(seed)
    points, signs = rng.random((300, 3)), rng.choice([-1, 1], 300)
    weights, ones = rng.uniform(0.5, 2, 300).astype(np.float32), np.ones(300, np.float32)
    normals = (signs[:, None] * UP).astype(np.float32)
    cloud = WeightedCloud(points, normals, weights, ones, ones, ones, np.empty((300, 0), np.float32))
    merged = merge_points(cloud, voxel_size * rng.choice([0, 1, 3], 300))
    for sign in (-1, 1):
        is_side = merged.normals[:, 2] == sign
        assert merged.weights[is_side].sum() == pytest.approx(weights[signs == sign].sum(), rel=1e-5)
        centroid = np.average(merged.points[is_side], axis=0, weights=merged.weights[is_side])
        expected = np.average(points[signs == sign], axis=0, weights=weights[signs == sign])
        np.testing.assert_allclose(centroid, expected, atol=1e-6)
