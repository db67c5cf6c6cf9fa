"""Topology-preserving decimation by quadric edge collapses.

Each pass collapses the edges of lowest cost, moving each vertex at most once, and then updates the costs of
the edges that changed. Edge 3f + k runs from corner k of face f to its next corner.
"""

import numpy as np

from mfn3d.backend.kernels import kernel, parallel_for
from mfn3d.core.errors import InputError
from mfn3d.meshing.collapse_checks import preserves_geometry, preserves_topology
from mfn3d.meshing.quadrics import CONSTANT_TERM, QUADRIC_SIZE, initialize_quadrics, minimize_quadric_sum
from mfn3d.spatial.adjacency import VertexCornerAdjacency, build_corner_adjacency, get_opposite_vertices

# A pass takes the edges below these quantiles, bucket by bucket. Mesh order within one is cache friendly.
COST_QUANTILES = (0.01, 0.03, 0.06, 0.1, 0.15)
COST_SAMPLE_COUNT = 20_000  # enough to estimate those quantiles

UNCHANGED, NEIGHBOR_MOVED, MOVED = 0, 1, 2  # the state of a vertex after a pass


def decimate_mesh(
    vertices: np.ndarray, faces: np.ndarray, target: int, pinned_count: int = 0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Reduce `vertices` float64 [V, 3] and `faces` int32 [F, 3] to at most `target` faces.

    Returns the new vertices and faces, and the original index of each new vertex. The first `pinned_count`
    vertices are kept and not moved, even if `target` is then missed. A manifold mesh stays manifold, with
    the same components, genus and boundary loops. The order of collapses does not depend on `target`, so
    the minimum that the error message names is always attainable.
    """
    if len(faces) <= target:
        return vertices, faces, np.arange(len(vertices))
    vertices = np.array(vertices, np.float64, order="C")
    faces = np.array(faces, np.int32, order="C")
    vertex_count = len(vertices)
    adjacency = build_corner_adjacency(faces, vertex_count)
    quadrics = np.zeros((vertex_count, QUADRIC_SIZE))
    normals = np.zeros((vertex_count, 3))
    is_boundary = np.zeros(vertex_count, bool)
    parallel_for(
        initialize_quadrics, vertex_count, vertices, faces, adjacency, quadrics, normals, is_boundary
    )

    costs = np.empty(faces.shape)
    states = np.full(vertex_count, MOVED, np.uint8)
    while len(faces) > target:
        parallel_for(
            _update_collapse_costs,
            len(faces),
            vertices,
            faces,
            quadrics,
            is_boundary,
            states,
            pinned_count,
            costs,
            grain=8192,
        )
        edges = _select_candidate_edges(costs.reshape(-1))
        if not len(edges):
            if pinned_count:
                break
            raise InputError(
                f"A face count of {target} is too low to keep the mesh's topology without flipping faces. "
                f"Ask for at least {len(faces)}."
            )
        states[:] = UNCHANGED
        excess_count = len(faces) - target
        _collapse_edges(
            edges, excess_count, vertices, faces, adjacency, quadrics, normals, is_boundary, states, costs
        )
        face_count = _compact_faces(faces, costs)
        faces = faces[:face_count]
        costs = costs[:face_count]
        adjacency = build_corner_adjacency(faces, vertex_count)

    corner_starts, _ = adjacency
    is_used = np.diff(corner_starts) > 0
    new_indices = np.cumsum(is_used, dtype=np.int32) - 1
    return vertices[is_used], new_indices[faces], np.flatnonzero(is_used)


def _select_candidate_edges(costs: np.ndarray) -> np.ndarray:
    """The indices of the edges to try in one pass, in roughly ascending order of `costs` [3F]."""
    sample = costs[np.random.default_rng(0).integers(len(costs), size=COST_SAMPLE_COUNT)]
    if len(costs) < COST_SAMPLE_COUNT or not np.isfinite(sample).any():
        sample = costs
    sample = sample[np.isfinite(sample)]
    if not len(sample):
        return np.empty(0, np.intp)
    thresholds = np.quantile(sample, COST_QUANTILES, method="higher")
    edges = np.flatnonzero(costs <= thresholds[-1])
    buckets = np.searchsorted(thresholds, costs[edges]).astype(np.uint8)
    return edges[np.argsort(buckets, kind="stable")]


@kernel
def _update_collapse_costs(
    start: int,
    stop: int,
    vertices: np.ndarray,
    faces: np.ndarray,
    quadrics: np.ndarray,
    is_boundary: np.ndarray,
    states: np.ndarray,
    pinned_count: int,
    costs: np.ndarray,
) -> None:
    """Recompute `costs` [F, 3] for edges with a moved endpoint, and for rejected edges next to one.

    The cost is infinite for an edge that is rejected, pinned, or the second copy of an interior edge.
    """
    for face in range(start, stop):
        for corner in range(3):
            a, b = faces[face, corner], faces[face, (corner + 1) % 3]
            state = max(states[a], states[b])
            if state == MOVED or (state == NEIGHBOR_MOVED and costs[face, corner] == np.inf):
                is_first_copy = a < b or (is_boundary[a] and is_boundary[b])
                if is_first_copy and min(a, b) >= pinned_count:
                    costs[face, corner] = minimize_quadric_sum(vertices, quadrics, a, b)[1]
                else:
                    costs[face, corner] = np.inf


@kernel
def _collapse_edges(
    edges: np.ndarray,
    excess_count: int,
    vertices: np.ndarray,
    faces: np.ndarray,
    adjacency: VertexCornerAdjacency,
    quadrics: np.ndarray,
    normals: np.ndarray,
    is_boundary: np.ndarray,
    states: np.ndarray,
    costs: np.ndarray,
) -> None:
    """Collapse `edges` in order until `excess_count` faces are removed. Those become (−1, −1, −1)."""
    corner_starts, corners = adjacency
    visit_marks = np.full(len(vertices), -1, np.int32)
    for edge in edges:
        if excess_count <= 0:
            break
        face, corner = edge // 3, edge % 3
        a, b = faces[face, corner], faces[face, (corner + 1) % 3]
        if a < 0 or states[a] == MOVED or states[b] == MOVED:  # `adjacency` is stale for a moved vertex
            continue
        merged_position, error = minimize_quadric_sum(vertices, quadrics, a, b)
        if not (
            preserves_topology(faces, adjacency, is_boundary, visit_marks, a, b, edge)
            and preserves_geometry(vertices, faces, adjacency, normals, a, b, merged_position)
        ):
            costs[face, corner] = np.inf
            continue

        # Merge b into a.
        for vertex in (a, b):
            for slot in range(corner_starts[vertex], corner_starts[vertex + 1]):
                face, corner = corners[slot] // 3, corners[slot] % 3
                p, q = get_opposite_vertices(faces, corners[slot])
                if p == b or q == b:
                    faces[face, 0] = faces[face, 1] = faces[face, 2] = -1
                    excess_count -= 1
                elif p >= 0:
                    faces[face, corner] = a
                    states[p] = max(states[p], NEIGHBOR_MOVED)
                    states[q] = max(states[q], NEIGHBOR_MOVED)
        for axis in range(3):
            vertices[a, axis] = merged_position[axis]
            normals[a, axis] += normals[b, axis]
        for column in range(CONSTANT_TERM):
            quadrics[a, column] += quadrics[b, column]
        quadrics[a, CONSTANT_TERM] = error
        is_boundary[a] |= is_boundary[b]
        states[a] = MOVED


@kernel
def _compact_faces(faces: np.ndarray, costs: np.ndarray) -> int:
    """Move the remaining `faces` and their `costs` to the front of their arrays, and return their count."""
    face_count = 0
    for face in range(len(faces)):
        if faces[face, 0] >= 0:
            for corner in range(3):
                faces[face_count, corner] = faces[face, corner]
                costs[face_count, corner] = costs[face, corner]
            face_count += 1
    return face_count
