import itertools

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from mfn3d.pointcloud.signs import build_signed_graph, coarsen_graph, compute_violated_weight, solve_signs


def create_satisfiable_graph(node_count, rng):
    signs = rng.choice([-1, 1], node_count)
    first, second = rng.integers(node_count, size=(2, 2 * node_count), dtype=np.int32)
    weights = (signs[first] * signs[second] * rng.uniform(0.01, 1, 2 * node_count)).astype(np.float32)
    return build_signed_graph(first, second, weights, node_count), signs


@settings(deadline=None, derandomize=True)
@given(st.integers(2, 200), st.integers(0, 2**32))
def test_a_satisfiable_graph_is_solved_exactly(node_count, seed):
    graph, expected = create_satisfiable_graph(node_count, np.random.default_rng(seed))
    np.testing.assert_array_equal(solve_signs(graph, expected * 1e-6), expected)
    assert compute_violated_weight(graph, expected) == 0


def test_coarsening_preserves_relative_signs():
    graph, expected = create_satisfiable_graph(500, np.random.default_rng(0))
    clustering = coarsen_graph(graph, 50)
    cluster_sums = np.bincount(clustering.labels, clustering.signs * expected)
    assert clustering.graph.node_count <= 50
    np.testing.assert_array_equal(abs(cluster_sums), np.bincount(clustering.labels))


def test_many_weak_edges_outweigh_one_strong_edge():
    first, second = np.array(list(itertools.combinations(range(12), 2)), np.int32).T.copy()
    weights = np.where((first < 6) == (second < 6), 1, 0.1).astype(np.float32)
    weights[(first == 5) & (second == 6)] = -0.9
    graph = build_signed_graph(first, second, weights, 12)
    signs = solve_signs(graph, np.full(12, 1e-3))
    assert signs.tolist() == [1] * 12
    np.testing.assert_allclose(compute_violated_weight(graph, signs), 0.9)
