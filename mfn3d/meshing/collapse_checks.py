"""The conditions under which decimation may collapse the edge between two vertices `a` and `b`.

A face that an earlier collapse has removed is (−1, −1, −1).
"""

import math

import numpy as np

from mfn3d.backend.kernels import kernel
from mfn3d.spatial.adjacency import VertexCornerAdjacency, get_opposite_vertices
from mfn3d.spatial.vectors import Vector, add_scaled, cross, dot, load_vector, subtract

MIN_NORMAL_COSINE = 0.5  # a triangle that rotates by over 60° in one collapse is about to flip
MIN_TRIANGLE_QUALITY = 0.02  # height over longest edge; thinner triangles have unstable normals
MAX_QUALITY_LOSS = 2.0  # a factor that is always allowed, so that slivers do not block adjacent collapses
SLIVER_NORMAL_WEIGHT = 1e-3  # of the vertex normals, which orient a triangle that has no area


@kernel
def preserves_topology(
    faces: np.ndarray,
    adjacency: VertexCornerAdjacency,
    is_boundary: np.ndarray,
    visit_marks: np.ndarray,
    a: int,
    b: int,
    mark: int,
) -> bool:
    """The link condition: the only common neighbors of `a` and `b` are opposite their edge.

    `visit_marks` [V] is scratch space, and must not yet contain `mark`.
    """
    corner_starts, corners = adjacency
    shared_face_count = shared_neighbor_count = surviving_face_count = 0
    for vertex in (a, b):
        for slot in range(corner_starts[vertex], corner_starts[vertex + 1]):
            p, q = get_opposite_vertices(faces, corners[slot])
            if p < 0:
                continue
            shared_face_count += p == b or q == b
            surviving_face_count += p != a and q != a and p != b and q != b
            for neighbor in (p, q):
                if vertex == a:
                    visit_marks[neighbor] = mark
                elif visit_marks[neighbor] == mark:
                    visit_marks[neighbor] = -1
                    shared_neighbor_count += 1
    if shared_neighbor_count != shared_face_count:
        return False
    if is_boundary[a] and is_boundary[b]:
        # An interior edge would become a non-manifold vertex, and an isolated triangle would vanish.
        return shared_face_count == 1 and surviving_face_count >= 1
    min_surviving_count = 1 if is_boundary[a] or is_boundary[b] else 3  # a tetrahedron must not collapse
    return shared_face_count == 2 and surviving_face_count >= min_surviving_count


@kernel
def preserves_geometry(
    vertices: np.ndarray,
    faces: np.ndarray,
    adjacency: VertexCornerAdjacency,
    normals: np.ndarray,
    a: int,
    b: int,
    merged_position: Vector,
) -> bool:
    """Whether no triangle flips or becomes a sliver when `a` and `b` move to `merged_position`.

    `normals` [V, 3] are the sums of the original face normals that have been merged into each vertex.
    """
    corner_starts, corners = adjacency
    merged_normal = add_scaled(load_vector(normals, a), load_vector(normals, b), 1.0)
    for vertex in (a, b):
        for slot in range(corner_starts[vertex], corner_starts[vertex + 1]):
            p, q = get_opposite_vertices(faces, corners[slot])
            if p < 0 or p in (a, b) or q in (a, b):
                continue
            position = load_vector(vertices, vertex)
            position_p = load_vector(vertices, p)
            position_q = load_vector(vertices, q)
            old_normal, old_squared_quality = _measure_triangle(position, position_p, position_q)
            new_normal, new_squared_quality = _measure_triangle(merged_position, position_p, position_q)
            if new_squared_quality < min(MIN_TRIANGLE_QUALITY**2, old_squared_quality / MAX_QUALITY_LOSS**2):
                return False

            # Small rotations accumulate, so the triangle must also agree with the original surface.
            original_normal = add_scaled(merged_normal, load_vector(normals, p), 1.0)
            original_normal = add_scaled(original_normal, load_vector(normals, q), 1.0)
            if dot(old_normal, original_normal) >= 0 and dot(new_normal, original_normal) < 0:
                return False

            is_sliver = old_squared_quality < MIN_TRIANGLE_QUALITY**2
            old_normal = add_scaled(old_normal, merged_normal, SLIVER_NORMAL_WEIGHT if is_sliver else 0.0)
            length_product = math.sqrt(dot(old_normal, old_normal) * dot(new_normal, new_normal))
            if dot(old_normal, new_normal) < MIN_NORMAL_COSINE * length_product:
                return False
    return True


@kernel
def _measure_triangle(a: Vector, b: Vector, c: Vector) -> tuple[Vector, float]:
    """The normal, whose length is twice the area, and the squared ratio of height to longest edge."""
    ab, ac, bc = subtract(b, a), subtract(c, a), subtract(c, b)
    normal = cross(ab, ac)
    squared_length = dot(normal, normal)
    if squared_length > 0:
        return normal, squared_length / max(dot(ab, ab), dot(ac, ac), dot(bc, bc)) ** 2
    return normal, 0.0
