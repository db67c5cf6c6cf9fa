"""The triangles around each vertex of a mesh.

Corner 3f + k is the k-th corner of face f. It also identifies the half-edge from it to the next corner.
"""

import numpy as np

from mfn3d.backend.kernels import kernel

type VertexCornerAdjacency = tuple[np.ndarray, np.ndarray]
"""Starts int32 [V + 1] and corners int32 [3F]: those at vertex v are corners[starts[v] : starts[v + 1]]."""


def build_corner_adjacency(faces: np.ndarray, vertex_count: int) -> VertexCornerAdjacency:
    """Group the corners of int32 [F, 3] faces by vertex."""
    starts, corners = np.zeros(vertex_count + 2, np.int32), np.empty(faces.size, np.int32)
    _counting_sort(faces.reshape(-1), starts, corners)
    return starts[:-1], corners


@kernel
def _counting_sort(keys: np.ndarray, starts: np.ndarray, order: np.ndarray) -> None:
    for key in keys:
        starts[key + 2] += 1
    for key in range(1, len(starts)):
        starts[key] += starts[key - 1]
    for index in range(len(keys)):
        order[starts[keys[index] + 1]] = index
        starts[keys[index] + 1] += 1


@kernel
def get_opposite_vertices(faces: np.ndarray, corner: int) -> tuple[int, int]:
    """Return the two vertices that follow `corner` in its triangle, counterclockwise."""
    face, local_corner = corner // 3, corner % 3
    return faces[face, (local_corner + 1) % 3], faces[face, (local_corner + 2) % 3]


@kernel
def find_adjacent_face(faces: np.ndarray, adjacency: VertexCornerAdjacency, start: int, end: int) -> int:
    """Return the face opposite the half-edge from vertex `start` to vertex `end`, or -1 on a boundary."""
    starts, corners = adjacency
    for slot in range(starts[end], starts[end + 1]):
        if get_opposite_vertices(faces, corners[slot])[0] == start:
            return corners[slot] // 3
    return -1
