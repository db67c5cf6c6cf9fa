import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from mfn3d.ops.tile_evaluation import evaluate_tiles_reference
from mfn3d.sdf.tiled.basis import load_basis_network
from mfn3d.sdf.tiled.coefficient_space import CoefficientSpace
from mfn3d.sdf.tiled.network import TiledNetwork
from mfn3d.spatial.lattice import CORNERS, Lattice, find_corner_nodes, to_fixed_point

FILTERS = pytest.mark.parametrize("filter", ["gabor", "fourier"])
POINTS = np.random.default_rng(0).uniform(0.01, 0.99, (2000, 3))
SLOPE = torch.tensor([0.6, 0.0, -0.8])


def list_all_nodes(level):
    return np.argwhere(np.ones([2**level + 1] * 3)).astype(np.int32)


def create_sparse_network(filter):
    """Random coefficients on half the nodes of three levels."""
    rng = np.random.default_rng(0)
    layers = {level: rng.permutation(list_all_nodes(level))[: 8**level // 2] for level in (1, 2, 3)}
    levels = np.concatenate([np.full(len(nodes), level) for level, nodes in layers.items()])
    coefficients = torch.from_numpy(rng.normal(size=(len(levels), 16))).float()
    return TiledNetwork(
        load_basis_network(filter), levels, np.vstack(list(layers.values())), coefficients, 0.3
    )


def evaluate_plane(points):
    return points @ SLOPE + 0.1


@settings(max_examples=25, deadline=None, derandomize=True)
@given(seed=st.integers(0, 999), level=st.integers(1, 20))
def test_the_lattice_finds_what_a_dictionary_finds(seed, level):
    rng = np.random.default_rng(seed)
    cells = (rng.integers(2**level) + rng.integers(-6, 6, (200, 3))).clip(0, 2**level - 1).astype(np.int32)
    nodes = find_corner_nodes(cells[:40])
    node_indices = {tuple(node): index for index, node in enumerate(nodes)}
    expected = [[node_indices.get(tuple(cell + corner), -1) for corner in CORNERS] for cell in cells - 1]
    assert len(node_indices) == len(nodes)
    assert Lattice(level, nodes).find_corners(level, torch.from_numpy(cells - 1)).tolist() == expected


@FILTERS
def test_the_kernel_matches_the_reference(filter):
    network, coordinates = create_sparse_network(filter), torch.from_numpy(to_fixed_point(POINTS))
    reference = evaluate_tiles_reference(
        network.basis_network,
        network.lattice,
        network.level_range,
        network.coefficients,
        network.background,
        coordinates,
    )
    for actual, expected in zip(network(coordinates), reference, strict=True):
        torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-3)


@FILTERS
def test_the_gradient_is_that_of_the_values(filter):
    network, step = create_sparse_network(filter), 1e-3
    differences = [
        network.evaluate(POINTS + shift)[0] - network.evaluate(POINTS - shift)[0]
        for shift in step * np.eye(3)
    ]
    gradients = network.evaluate(POINTS)[1]
    assert abs(gradients - np.transpose(differences) / (2 * step)).mean() < 0.005 * abs(gradients).mean()


@FILTERS
def test_a_plane_is_represented_exactly_and_survives_refinement(filter):
    basis_network = load_basis_network(filter)
    space, coarse, fine = (
        CoefficientSpace(basis_network),
        list_all_nodes(2),
        torch.from_numpy(list_all_nodes(3)),
    )
    coefficients = space.project(evaluate_plane, 2, torch.from_numpy(coarse))
    assert (coefficients @ space.to_plane).abs().max() < 1e-3
    coefficients = space.prolong(coefficients, Lattice(2, coarse).find_corners(2, fine >> 1), fine)
    values, gradients = TiledNetwork(
        basis_network, np.full(len(fine), 3), fine.numpy(), coefficients, 0
    ).evaluate(POINTS)
    np.testing.assert_allclose(values, evaluate_plane(torch.from_numpy(POINTS).float()), atol=2e-5)
    np.testing.assert_allclose(gradients, SLOPE.expand(len(POINTS), 3), atol=5e-4)


def test_loading_a_basis_network_preserves_the_global_generator():
    before = torch.random.get_rng_state()
    load_basis_network("gabor")
    assert torch.equal(before, torch.random.get_rng_state())


@pytest.mark.parametrize("side", [6, 2**20])
def test_corners_agree_with_brute_force_and_with_the_reference(side):
    cells = np.random.default_rng(0).integers(side - 6, side, (80, 3), dtype=np.int32)
    nodes = find_corner_nodes(cells)
    assert sorted(map(tuple, nodes)) == sorted(set(map(tuple, (cells[:, None] + CORNERS).reshape(-1, 3))))
    lattice, queries = Lattice(20, nodes), torch.from_numpy(np.vstack([cells, cells - 1]))
    assert np.array_equal(nodes[lattice.find_corners(20, queries)[:80]], cells[:, None] + CORNERS)
    assert torch.equal(lattice.find_corners(20, queries), lattice.find_corners_reference(20, queries))
