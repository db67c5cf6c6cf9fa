"""Exact k-nearest-neighbor search.

Sorting candidates is most of the cost of a search, because of branch mispredictions. So each candidate is
an int64 key, with its squared distance in the high bits. Keys within a bound are collected without
branching, and then ranked by counting. The initial bound comes from the previous, usually nearby, query.
"""

from typing import NamedTuple

import numpy as np

from mfn3d.backend.kernels import kernel, parallel_for, parallel_map
from mfn3d.core.memory_map import iterate_blocks
from mfn3d.spatial.bvh import MAX_DEPTH, Bvh, build_bvh, compute_squared_box_distance

NEIGHBOR_COUNT = 16  # enough for a plane, and few enough to stay on one feature
BATCH_SIZE = 8192  # queries per batch, whose results stay in the cache
LEAF_SIZE = 32  # testing a point costs far less than visiting a node
INDEX_MASK = 2**31 - 1  # a key's low bits; the high bits store the distance with a relative error of 3e-7
MAX_KEY = 0x7FF0000000000000 - 1  # the key of the largest finite distance
VECTOR_WIDTH = 16  # keys are ranked in blocks of this size, which the compiler vectorizes
MIN_WARM_START_COUNT = 8  # from this k up, consecutive queries have similar k-th distances
WARM_START_FACTOR = 1.45  # on the previous squared distance: trades extra keys against repeated searches


class Neighbors(NamedTuple):
    """The K nearest other points of each of N points, nearest first."""

    distances: np.ndarray  # float32 [N, K]
    indices: np.ndarray  # int32 [N, K]


class PointTree:
    """An index over finite points [N, 3], with N at least 1."""

    def __init__(self, points: np.ndarray) -> None:
        self.points = np.ascontiguousarray(points, np.float64)
        self._tree = build_bvh(self.points, self.points, LEAF_SIZE)
        self._columns = np.ascontiguousarray(self.points.take(self._tree.order, axis=0).T)

    def find_nearest(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Return ascending distances float32 [Q, k] and indices int32 [Q, k] for `queries` [Q, 3].

        Ties are ordered by index. A query that is not finite gets infinite distances and index 0.
        Queries in spatial order run several times as fast as shuffled ones.
        """
        if not 1 <= k <= len(self.points):
            raise ValueError(f"Cannot find {k} neighbors among {len(self.points)} points.")
        queries = np.ascontiguousarray(queries, np.float64)
        distances = np.full((len(queries), k), np.inf, np.float32)
        indices = np.zeros((len(queries), k), np.int32)
        parallel_for(_find_nearest, len(queries), queries, self._columns, self._tree, distances, indices)
        return distances, indices

    def find_neighbors(self, points: np.ndarray, k: int = NEIGHBOR_COUNT) -> Neighbors:
        """Return the neighbors of `points` [Q, 3], which belong to the tree, excluding the point itself."""
        neighbors = Neighbors(np.empty((len(points), k), np.float32), np.empty((len(points), k), np.int32))

        def search_batch(start: int) -> None:
            batch = slice(start, start + BATCH_SIZE)
            distances, indices = self.find_nearest(points[batch], k + 1)
            neighbors.distances[batch] = distances[:, 1:]
            neighbors.indices[batch] = indices[:, 1:]

        parallel_map(search_batch, range(0, len(points), BATCH_SIZE))
        return neighbors


def select_neighbors(neighbors: Neighbors, kept: np.ndarray, kept_points: np.ndarray) -> Neighbors:
    """The neighbors among the ascending indices `kept`. This overwrites `neighbors`, to save memory.

    The search is repeated only for the `kept_points` that lost a neighbor.
    """
    new_indices = np.full(len(neighbors.indices), -1, np.int32)
    new_indices[kept] = np.arange(len(kept))
    distances, indices = neighbors.distances[: len(kept)], neighbors.indices[: len(kept)]
    for selection in iterate_blocks(kept, 1 << 14):  # in place, which is safe because kept[i] >= i
        distances[selection] = neighbors.distances.take(kept[selection], axis=0)
        indices[selection] = new_indices.take(neighbors.indices.take(kept[selection], axis=0))
    neighbor_count = indices.shape[1]
    incomplete = np.unique(np.flatnonzero(indices < 0) // neighbor_count)
    if len(incomplete):
        tree = PointTree(kept_points)
        distances[incomplete], indices[incomplete] = tree.find_neighbors(
            kept_points[incomplete], neighbor_count
        )
    return Neighbors(distances, indices)


@kernel
def _select_smallest(keys: np.ndarray, count: int, k: int, ranked: np.ndarray) -> None:
    """Move the `k` smallest of `count` distinct keys to the front, in order."""
    for slot in range(VECTOR_WIDTH):
        keys[np.uint64(count + slot)] = MAX_KEY
    padded = (count + VECTOR_WIDTH - 1) // VECTOR_WIDTH * VECTOR_WIDTH
    for slot in range(count):
        rank = 0
        for other in range(padded):
            rank += keys[other] < keys[slot]
        ranked[np.uint64(rank)] = keys[slot]
    for slot in range(k):
        keys[slot] = ranked[slot]


@kernel
def _find_nearest(
    start: int,
    stop: int,
    queries: np.ndarray,
    columns: np.ndarray,
    tree: Bvh,
    distances: np.ndarray,
    indices: np.ndarray,
) -> None:
    order, boxes, spans, children, axes = tree
    k = indices.shape[1]
    keys = np.empty(2 * k + LEAF_SIZE + VECTOR_WIDTH, np.int64)
    ranked = np.empty(len(keys), np.int64)
    stack = np.empty(MAX_DEPTH + 1, np.uint32)
    initial_bound = np.inf
    for query in range(start, stop):
        x, y, z = queries[query, 0], queries[query, 1], queries[query, 2]
        if not np.isfinite(x + y + z):
            continue
        bound = min(int(np.float64(initial_bound).view(np.int64)) | INDEX_MASK, MAX_KEY)
        for _ in range(2):  # the second search is unbounded, and runs only if the first finds too few
            squared_radius = np.int64(bound | INDEX_MASK).view(np.float64)
            count = 0
            stack[0], stack_size = 0, 1
            while stack_size:
                stack_size -= 1
                node = stack[np.uint64(stack_size)]
                if compute_squared_box_distance(boxes, node, (x, y, z)) > squared_radius:
                    continue
                while children[node]:
                    first, axis = np.uint32(children[node]), np.uint32(axes[node])
                    second = np.uint32(first + 1)
                    past_first = queries[query, axis] - boxes[first, 1, axis]
                    before_second = boxes[second, 0, axis] - queries[query, axis]
                    if past_first < before_second:
                        node, far_child, far_distance = first, second, before_second
                    else:
                        node, far_child, far_distance = second, first, past_first
                    stack[np.uint64(stack_size)] = far_child
                    stack_size += far_distance * abs(far_distance) <= squared_radius
                for item in range(np.uint32(spans[node, 0]), np.uint32(spans[node, 1])):
                    dx, dy, dz = columns[0, item] - x, columns[1, item] - y, columns[2, item] - z
                    key = np.float64(dx * dx + dy * dy + dz * dz).view(np.int64) & ~INDEX_MASK | order[item]
                    keys[np.uint64(count)] = key
                    count += key <= bound
                if count >= 2 * k or (count >= k and bound == MAX_KEY):
                    _select_smallest(keys, count, k, ranked)
                    count, bound = k, keys[k - 1]
                    squared_radius = np.int64(bound | INDEX_MASK).view(np.float64)
            if count >= k:
                break
            bound = MAX_KEY
        if count < k:
            continue
        _select_smallest(keys, count, k, ranked)
        for slot in range(k):
            squared_distance = np.int64(keys[slot] & ~INDEX_MASK).view(np.float64)
            distances[query, slot], indices[query, slot] = np.sqrt(squared_distance), keys[slot] & INDEX_MASK
        initial_bound = WARM_START_FACTOR * squared_distance if k >= MIN_WARM_START_COUNT else np.inf
