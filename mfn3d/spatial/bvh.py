"""A bounding volume hierarchy over points or boxes, split at cell boundaries of their Morton order."""

from typing import NamedTuple

import numpy as np

from mfn3d.backend.kernels import kernel
from mfn3d.spatial.morton import COINCIDENT_DEPTH, sort_morton
from mfn3d.spatial.vectors import Vector

MAX_DEPTH = 128  # of a leaf, so a traversal stack of `MAX_DEPTH + 1` nodes cannot overflow
MAX_MORTON_SPLIT_DEPTH = MAX_DEPTH - 32  # deeper nodes are split at the median, which ends within 32 levels


class Bvh(NamedTuple):
    """M nodes over N items. Node 0 is the root; node i holds the items `order[spans[i, 0]:spans[i, 1]]`."""

    order: np.ndarray  # int32 [N]
    boxes: np.ndarray  # float64 [M, 2, 3], the lower and the upper corner
    spans: np.ndarray  # int32 [M, 2]
    children: np.ndarray  # int32 [M], the first of two consecutive children; 0 for a leaf
    axes: np.ndarray  # int32 [M], the split axis, along which the first child precedes the second


def build_bvh(lower: np.ndarray, upper: np.ndarray, leaf_size: int) -> Bvh:
    """Build a tree over at least one finite box, given by corners [N, 3]. Pass points as both corners."""
    order, split_depths = sort_morton(lower if upper is lower else lower + upper)
    spans, children, axes = _split_nodes(split_depths, leaf_size)
    lower = np.ascontiguousarray(lower, np.float64)
    upper = np.ascontiguousarray(upper, np.float64)
    boxes = _compute_node_boxes(lower, upper, order, spans, children)
    return Bvh(order.astype(np.int32), boxes, spans.copy(), children.copy(), axes.copy())


@kernel
def find_next_ray_leaf(
    tree: Bvh, stack: np.ndarray, stack_size: int, origin: Vector, inverse_direction: Vector, limit: float
) -> tuple[np.int32, np.int32, int]:
    """Advance a front-to-back traversal to the next leaf that the ray enters at a parameter up to `limit`.

    Start with `stack[0] = 0` and `stack_size = 1`, and call again while the returned size is positive.
    Returns the leaf's span in `tree.order`, which is empty if no leaf remains, and the new stack size.
    """
    while stack_size:
        stack_size -= 1
        node = stack[np.uint64(stack_size)]
        t_enter, t_exit = 0.0, limit
        for axis in range(3):
            t_lower = (tree.boxes[node, 0, axis] - origin[axis]) * inverse_direction[axis]
            t_upper = (tree.boxes[node, 1, axis] - origin[axis]) * inverse_direction[axis]
            t_enter = max(t_enter, min(t_lower, t_upper))
            t_exit = min(t_exit, max(t_lower, t_upper))
        if t_enter > t_exit or t_enter == np.inf:
            continue
        child = tree.children[node]
        if not child:
            return tree.spans[node, 0], tree.spans[node, 1], stack_size
        is_ascending = inverse_direction[tree.axes[node]] > 0
        stack[np.uint64(stack_size)] = child + is_ascending
        stack[np.uint64(stack_size + 1)] = child + 1 - is_ascending
        stack_size += 2
    return np.int32(0), np.int32(0), 0


@kernel
def compute_squared_box_distance(boxes: np.ndarray, node: int, point: Vector) -> float:
    """Return the squared distance from `point` to the box of `node`, which is 0 inside it."""
    x = max(boxes[node, 0, 0] - point[0], point[0] - boxes[node, 1, 0], 0.0)
    y = max(boxes[node, 0, 1] - point[1], point[1] - boxes[node, 1, 1], 0.0)
    z = max(boxes[node, 0, 2] - point[2], point[2] - boxes[node, 1, 2], 0.0)
    return x * x + y * y + z * z


@kernel
def _split_nodes(split_depths: np.ndarray, leaf_size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Split nodes breadth-first, each between the consecutive items whose Morton codes diverge first."""
    capacity = 2 * len(split_depths) + 1
    spans = np.empty((capacity, 2), np.int32)
    children = np.empty(capacity, np.int32)
    axes = np.empty(capacity, np.int32)
    node_depths = np.empty(capacity, np.int32)
    spans[0, 0], spans[0, 1] = 0, len(split_depths) + 1
    node_depths[0] = 0
    node, node_count = 0, 1
    while node < node_count:
        start, stop = spans[node, 0], spans[node, 1]
        children[node] = axes[node] = 0
        if stop - start > leaf_size:
            split, min_depth = (start + stop) // 2, COINCIDENT_DEPTH
            if node_depths[node] < MAX_MORTON_SPLIT_DEPTH:
                for item in range(start + 1, stop):
                    if split_depths[item - 1] < min_depth:
                        split, min_depth = item, split_depths[item - 1]
            children[node] = node_count
            axes[node] = 2 - min_depth % 3
            spans[node_count, 0], spans[node_count, 1] = start, split
            spans[node_count + 1, 0], spans[node_count + 1, 1] = split, stop
            node_depths[node_count] = node_depths[node_count + 1] = node_depths[node] + 1
            node_count += 2
        node += 1
    return spans[:node_count], children[:node_count], axes[:node_count]


@kernel
def _compute_node_boxes(
    lower: np.ndarray, upper: np.ndarray, order: np.ndarray, spans: np.ndarray, children: np.ndarray
) -> np.ndarray:
    boxes = np.empty((len(spans), 2, 3))
    for node in range(len(spans) - 1, -1, -1):
        child = children[node]
        for axis in range(3):
            if child:
                low = min(boxes[child, 0, axis], boxes[child + 1, 0, axis])
                high = max(boxes[child, 1, axis], boxes[child + 1, 1, axis])
            else:
                low, high = np.inf, -np.inf
                for item in range(spans[node, 0], spans[node, 1]):
                    low = min(low, lower[order[item], axis])
                    high = max(high, upper[order[item], axis])
            boxes[node, 0, axis], boxes[node, 1, axis] = low, high
    return boxes
