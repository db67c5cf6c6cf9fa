import numpy as np
import pytest
import torch
from clouds import sample_sphere
from scipy.stats import multivariate_normal

from mfn3d.ops.tile_equations import Tiles, build_normal_equations, build_normal_equations_reference
from mfn3d.ops.tile_solve import solve_tiles, solve_tiles_reference
from mfn3d.sdf.samples import Samples
from mfn3d.sdf.tiled.basis import load_basis_network
from mfn3d.sdf.tiled.sorted_samples import MortonSortedSamples

LEVEL = 3


def create_sorted_sphere():
    points, normals = sample_sphere(1000).transform(0.3, 0.5)
    spacing, values = np.full(1000, 0.02, np.float32), np.linspace(-0.01, 0.01, 1000, dtype=np.float32)
    samples = Samples(points, normals.astype(np.float32), spacing, spacing / 4, spacing, values=values)
    return MortonSortedSamples.from_samples(samples, 1.0)


def test_sample_ranges_hold_exactly_the_samples_within_one_cell_of_each_node():
    samples = create_sorted_sphere()
    nodes = samples.find_nodes(LEVEL)
    sample_ranges = samples.find_sample_ranges(LEVEL, torch.from_numpy(nodes))
    for node, ranges in zip(nodes, sample_ranges.tolist(), strict=True):
        is_inside = (abs(samples.coordinates / 2 ** (30 - LEVEL) - node) < 1).all(1)
        indices = [index for start, stop in ranges for index in range(start, stop)]
        assert sorted(indices) == np.flatnonzero(is_inside).tolist()
    selected = samples.select_ranges(sample_ranges[-1])
    np.testing.assert_array_equal(selected.coordinates, samples.coordinates[is_inside])


@pytest.mark.parametrize("filter", ["gabor", "fourier"])
def test_normal_equations_kernel_matches_the_reference(filter):
    samples = create_sorted_sphere()
    nodes = torch.from_numpy(samples.find_nodes(LEVEL))
    coefficients = torch.randn(len(nodes), 16, generator=torch.Generator().manual_seed(0))
    sample_ranges, observations = samples.gather_observations(LEVEL, nodes)
    arguments = load_basis_network(filter), Tiles(LEVEL, nodes, sample_ranges, coefficients), observations
    pairs = zip(build_normal_equations(*arguments), build_normal_equations_reference(*arguments), strict=True)
    for actual, expected in pairs:
        torch.testing.assert_close(actual, expected, atol=1e-4 * float(expected.abs().max()), rtol=1e-3)


@pytest.mark.parametrize("solve", [solve_tiles, solve_tiles_reference])
def test_solve_gives_the_posterior_mean_and_the_marginal_likelihood(solve):
    rng = np.random.default_rng(0)
    matrices, targets, prior_width = rng.normal(size=(21, 30, 16)), rng.normal(size=(21, 30, 1)), 0.5
    system = matrices.mT @ matrices, (matrices.mT @ targets)[..., 0], np.eye(16)[None] / prior_width**2
    updates, log_evidence = solve(*(torch.from_numpy(array).float() for array in system))
    for a, b, update, actual in zip(
        matrices, targets[..., 0], updates[:, 0], log_evidence[:, 0], strict=True
    ):
        covariance = np.eye(30) + prior_width**2 * a @ a.T
        null_log_likelihood = multivariate_normal(cov=np.eye(30)).logpdf(b)
        np.testing.assert_allclose(update, prior_width**2 * a.T @ np.linalg.solve(covariance, b), atol=1e-4)
        assert actual == pytest.approx(
            multivariate_normal(cov=covariance).logpdf(b) - null_log_likelihood, abs=1e-3
        )


def test_averaged_observations_have_the_true_distance_on_a_curved_surface():
    points, normals = sample_sphere(20_000).transform(0.3, 0.5)
    spacing = np.full(len(points), 0.005, np.float32)
    samples = MortonSortedSamples.from_samples(
        Samples(points, normals.astype(np.float32), spacing, spacing / 4, spacing), 1.0
    )
    _, observations = samples.gather_observations(LEVEL, torch.from_numpy(samples.find_nodes(LEVEL)))
    distances = np.linalg.norm(observations.coordinates.numpy() / 2**30 - 0.5, axis=1) - 0.3
    assert len(distances) < len(points) / 20
    np.testing.assert_allclose(observations.values / 2**LEVEL, distances, atol=abs(distances).max() / 50)
