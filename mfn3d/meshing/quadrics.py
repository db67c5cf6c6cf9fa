"""Quadric error metrics (Garland and Heckbert, 1997).

The quadric of a vertex p is the area-weighted sum of squared distances from x to the planes of all the
triangles merged into it: (x − p)ᵀ A (x − p) + c. A row of `quadrics` [V, 7] holds the upper triangle of A,
then c. There is no linear term, because p is kept at the minimum. Only differences of positions appear, so
the result is independent of scale and offset.
"""

import math

import numpy as np

from mfn3d.backend.kernels import kernel
from mfn3d.spatial.adjacency import VertexCornerAdjacency, find_adjacent_face, get_opposite_vertices
from mfn3d.spatial.vectors import Vector, add_scaled, cross, dot, load_vector, subtract

type Matrix = tuple[Vector, Vector, Vector]

QUADRIC_SIZE = 7
CONSTANT_TERM = 6  # the column of c
REGULARIZATION = 1e-6  # an isotropic term that keeps A invertible, and decimates flat regions uniformly
BOUNDARY_WEIGHT = 10.0  # a displaced boundary is more visible than a displaced interior


@kernel
def initialize_quadrics(
    start: int,
    stop: int,
    vertices: np.ndarray,
    faces: np.ndarray,
    adjacency: VertexCornerAdjacency,
    quadrics: np.ndarray,
    normals: np.ndarray,
    is_boundary: np.ndarray,
) -> None:
    """Accumulate `quadrics` [V, 7] and area-weighted `normals` [V, 3], and fill the mask `is_boundary` [V].

    Each boundary edge adds a plane that contains it and is perpendicular to its face.
    """
    corner_starts, corners = adjacency
    for vertex in range(start, stop):
        position = load_vector(vertices, vertex)
        slots = range(corner_starts[vertex], corner_starts[vertex + 1])
        neighbor_parity = 0  # around an interior vertex, every neighbor occurs twice and cancels
        for slot in slots:
            b, c = get_opposite_vertices(faces, corners[slot])
            edge_b = subtract(load_vector(vertices, b), position)
            edge_c = subtract(load_vector(vertices, c), position)
            normal = cross(edge_b, edge_c)
            _add_plane(quadrics, vertex, normal, math.sqrt(dot(normal, normal)))
            for axis in range(3):
                normals[vertex, axis] += normal[axis]
            neighbor_parity ^= b ^ c
        is_boundary[vertex] = neighbor_parity != 0
        if not is_boundary[vertex]:
            continue
        for slot in slots:
            b, c = get_opposite_vertices(faces, corners[slot])
            edge_b = subtract(load_vector(vertices, b), position)
            edge_c = subtract(load_vector(vertices, c), position)
            normal = cross(edge_b, edge_c)
            if find_adjacent_face(faces, adjacency, vertex, b) < 0:
                _add_plane(quadrics, vertex, cross(edge_b, normal), BOUNDARY_WEIGHT * dot(edge_b, edge_b))
            if find_adjacent_face(faces, adjacency, c, vertex) < 0:
                _add_plane(quadrics, vertex, cross(edge_c, normal), BOUNDARY_WEIGHT * dot(edge_c, edge_c))


@kernel
def minimize_quadric_sum(vertices: np.ndarray, quadrics: np.ndarray, a: int, b: int) -> tuple[Vector, float]:
    """The position that minimizes the sum of the quadrics of the vertices `a` and `b`, and the minimum."""
    matrix_a = _load_matrix(quadrics, a)
    matrix_b = _load_matrix(quadrics, b)
    row_x = add_scaled(matrix_a[0], matrix_b[0], 1.0)
    row_y = add_scaled(matrix_a[1], matrix_b[1], 1.0)
    row_z = add_scaled(matrix_a[2], matrix_b[2], 1.0)
    adjugate = cross(row_y, row_z), cross(row_z, row_x), cross(row_x, row_y)
    determinant = dot(row_x, adjugate[0])
    position_a = load_vector(vertices, a)
    if not determinant > 0:  # all the triangles of both vertices are degenerate
        return position_a, 0.0
    edge = subtract(load_vector(vertices, b), position_a)
    offset_a = add_scaled((0.0, 0.0, 0.0), _multiply(adjugate, _multiply(matrix_b, edge)), 1 / determinant)
    offset_b = subtract(offset_a, edge)
    added_error = dot(offset_a, _multiply(matrix_a, offset_a)) + dot(offset_b, _multiply(matrix_b, offset_b))
    error = quadrics[a, CONSTANT_TERM] + quadrics[b, CONSTANT_TERM] + added_error
    return add_scaled(position_a, offset_a, 1.0), error


@kernel
def _add_plane(quadrics: np.ndarray, vertex: int, normal: Vector, weight: float) -> None:
    """Add the plane through `vertex` to its quadric. `normal` need not have unit length."""
    squared_length = dot(normal, normal)
    if squared_length > 0:
        column = 0
        for i in range(3):
            for j in range(i, 3):
                entry = normal[i] * normal[j] / squared_length + REGULARIZATION * (i == j)
                quadrics[vertex, column] += weight * entry
                column += 1


@kernel
def _load_matrix(quadrics: np.ndarray, vertex: int) -> Matrix:
    xx, xy, xz = quadrics[vertex, 0], quadrics[vertex, 1], quadrics[vertex, 2]
    yy, yz, zz = quadrics[vertex, 3], quadrics[vertex, 4], quadrics[vertex, 5]
    return (xx, xy, xz), (xy, yy, yz), (xz, yz, zz)


@kernel
def _multiply(matrix: Matrix, vector: Vector) -> Vector:
    return dot(matrix[0], vector), dot(matrix[1], vector), dot(matrix[2], vector)
