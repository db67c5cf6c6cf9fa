"""A multilevel solver for signs s that maximize Σ weight · s[first] · s[second] + Σ bias · s.

A spanning tree would depend on single edges. Here nodes merge into clusters, and clusters into larger ones,
always along the largest summed weight. During uncoarsening, any cluster whose flip raises the sum is flipped.
"""

from typing import NamedTuple

import numpy as np

from mfn3d.backend.kernels import kernel

MAX_SWEEP_COUNT = 4  # of greedy flips at each level; few clusters flip after the second sweep


class SignedGraph(NamedTuple):
    """A symmetric graph in CSR form. A positive weight favors equal signs, and a negative one opposite."""

    offsets: np.ndarray  # int64 [N + 1]
    targets: np.ndarray  # uint32 [2E]
    weights: np.ndarray  # float32 [2E]

    @property
    def node_count(self) -> int:
        return len(self.offsets) - 1


class Clustering(NamedTuple):
    """A partition of N nodes, and the graph of its clusters."""

    graph: SignedGraph
    labels: np.ndarray  # int32 [N]
    signs: np.ndarray  # float32 [N], each node's sign relative to its cluster's


def build_signed_graph(
    first: np.ndarray, second: np.ndarray, weights: np.ndarray, node_count: int
) -> SignedGraph:
    """Build the graph with edges from `first` int32 [E] to `second` int32 [E], of `weights` float32 [E]."""
    return SignedGraph(*_build_csr(first, second, weights, node_count))


def solve_signs(graph: SignedGraph, biases: np.ndarray) -> np.ndarray:
    """Return signs float32 [N], each ±1, for `biases` [N]."""
    biases = biases.astype(np.float64)
    clustering = _coarsen_once(graph, biases)
    cluster_count = clustering.graph.node_count
    if cluster_count == graph.node_count:
        return np.where(biases < 0, np.float32(-1), np.float32(1))
    cluster_biases = np.bincount(clustering.labels, biases * clustering.signs, cluster_count)
    signs = clustering.signs * solve_signs(clustering.graph, cluster_biases)[clustering.labels]
    _flip_greedily(graph, biases, signs)
    return signs


def coarsen_graph(graph: SignedGraph, max_node_count: int) -> Clustering:
    """Merge nodes until at most `max_node_count` clusters, or no edges, remain."""
    labels = np.arange(graph.node_count, dtype=np.int32)
    signs = np.ones(graph.node_count, np.float32)
    while graph.node_count > max_node_count and graph.weights.any():
        level = _coarsen_once(graph, np.zeros(graph.node_count))
        signs *= level.signs[labels]
        graph, labels = level.graph, level.labels[labels]
    return Clustering(graph, labels, signs)


def compute_violated_weight(graph: SignedGraph, signs: np.ndarray) -> float:
    """Return the total absolute weight of the edges whose preference `signs` [N] violate."""
    products = np.repeat(signs, np.diff(graph.offsets)) * signs[graph.targets] * graph.weights
    return -float(products.clip(max=0).sum()) / 2


def _coarsen_once(graph: SignedGraph, biases: np.ndarray) -> Clustering:
    labels, signs, cluster_count = _merge_nodes(graph, biases)
    order = np.argsort(labels, kind="stable")
    return Clustering(
        SignedGraph(*_contract_graph(graph, labels, signs, order, cluster_count)), labels, signs
    )


@kernel
def _build_csr(
    first: np.ndarray, second: np.ndarray, edge_weights: np.ndarray, node_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    offsets = np.zeros(node_count + 2, np.int64)
    for edge in range(len(edge_weights)):
        if edge_weights[edge] != 0 and first[edge] != second[edge]:
            offsets[first[edge] + 2] += 1
            offsets[second[edge] + 2] += 1
    for node in range(node_count):
        offsets[node + 2] += offsets[node + 1]
    targets = np.empty(offsets[-1], np.uint32)
    weights = np.empty(offsets[-1], np.float32)
    for edge in range(len(edge_weights)):
        if edge_weights[edge] != 0 and first[edge] != second[edge]:
            for node, other in ((first[edge], second[edge]), (second[edge], first[edge])):
                targets[offsets[node + 1]] = other
                weights[offsets[node + 1]] = edge_weights[edge]
                offsets[node + 1] += 1
    return offsets[:-1], targets, weights


@kernel
def _merge_nodes(graph: SignedGraph, biases: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Merge each node with its most strongly coupled neighbor. Returns labels, signs and the cluster count.

    Two biases couple their nodes by the smaller magnitude, so a merge does not contradict strong biases.
    """
    offsets, targets, weights = graph
    labels = np.empty(len(biases), np.int32)
    signs = np.zeros(len(biases), np.float32)
    cluster_count = 0
    for node in range(len(labels)):
        if signs[node]:
            continue
        partner, best_coupling = node, 0.0
        for entry in range(offsets[node], offsets[node + 1]):
            other = targets[entry]
            shared_bias = min(abs(biases[node]), abs(biases[other]))
            coupling = weights[entry] + np.copysign(shared_bias, biases[node] * biases[other])
            if abs(coupling) > abs(best_coupling):
                partner, best_coupling = other, coupling
        if not signs[partner]:
            labels[partner], signs[partner] = cluster_count, 1
            cluster_count += 1
        labels[node] = labels[partner]
        signs[node] = -signs[partner] if best_coupling < 0 else signs[partner]
    return labels, signs, cluster_count


@kernel
def _contract_graph(
    graph: SignedGraph, labels: np.ndarray, signs: np.ndarray, order: np.ndarray, cluster_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the CSR arrays of the clusters' graph, with summed weights. `order` sorts the nodes by label."""
    offsets, targets, weights = graph
    new_offsets = np.zeros(cluster_count + 1, np.int64)
    new_targets = np.empty(len(targets), np.uint32)
    new_weights = np.empty(len(targets), np.float32)
    entry_ends = np.zeros(cluster_count, np.int64)  # one past the latest entry that targets each cluster
    size = 0
    for node in order:
        cluster = labels[node]
        for entry in range(offsets[node], offsets[node + 1]):
            other = np.uint32(labels[targets[entry]])
            if other == cluster:
                continue
            if entry_ends[other] <= new_offsets[cluster]:
                new_targets[size], new_weights[size] = other, 0
                size += 1
                entry_ends[other] = size
            new_weights[entry_ends[other] - 1] += weights[entry] * signs[node] * signs[targets[entry]]
        new_offsets[cluster + 1] = size
    return new_offsets, new_targets[:size], new_weights[:size]


@kernel
def _flip_greedily(graph: SignedGraph, biases: np.ndarray, signs: np.ndarray) -> None:
    offsets, targets, weights = graph
    for _ in range(MAX_SWEEP_COUNT):
        flip_count = 0
        for node in range(len(signs)):
            total = biases[node]
            for entry in range(offsets[node], offsets[node + 1]):
                total += weights[entry] * signs[targets[entry]]
            if total * signs[node] < 0:
                signs[node] = -signs[node]
                flip_count += 1
        if not flip_count:
            return
