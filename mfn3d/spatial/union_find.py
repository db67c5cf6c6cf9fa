"""Connected components by union-find. Each component's label is its lowest node index."""

import numpy as np

from mfn3d.backend.kernels import kernel
from mfn3d.spatial.neighbors import Neighbors


def label_connected_components(elements: np.ndarray, node_count: int) -> np.ndarray:
    """Return labels int32 [node_count] for nodes joined by `elements`: edges [E, 2] or faces [F, 3]."""
    parents = np.arange(node_count, dtype=np.int32)
    _union_elements(elements, parents)
    _compress_paths(parents)
    return parents


def label_point_components(neighbors: Neighbors, radii: np.ndarray) -> np.ndarray:
    """Return labels int32 [N] for points, joining neighbors whose distance is within both their radii [N]."""
    parents = np.arange(len(radii), dtype=np.int32)
    _union_neighbors(neighbors.distances, neighbors.indices, radii.astype(np.float32), parents)
    _compress_paths(parents)
    return parents


@kernel
def _union(parents: np.ndarray, first: int, second: int) -> None:
    """Rem's algorithm: ascend from the node with the higher parent, splicing it onto the other's parent."""
    while parents[first] != parents[second]:
        if parents[first] < parents[second]:
            first, second = second, first
        parent = parents[first]
        parents[first] = parents[second]
        first = parent


@kernel
def _union_elements(elements: np.ndarray, parents: np.ndarray) -> None:
    for element in range(len(elements)):
        for corner in range(elements.shape[1] - 1):
            _union(parents, elements[element, corner], elements[element, corner + 1])


@kernel
def _union_neighbors(
    distances: np.ndarray, indices: np.ndarray, radii: np.ndarray, parents: np.ndarray
) -> None:
    for point in range(len(indices)):
        for slot in range(indices.shape[1]):
            other = np.uint32(indices[point, slot])
            if parents[other] != parents[point] and distances[point, slot] <= min(radii[point], radii[other]):
                _union(parents, point, np.int64(other))


@kernel
def _compress_paths(parents: np.ndarray) -> None:
    """Point each node at its root. One ascending pass suffices, because no parent exceeds its child."""
    for node in range(len(parents)):
        parents[node] = parents[parents[node]]
