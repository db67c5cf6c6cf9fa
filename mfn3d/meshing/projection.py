"""Move the vertices of a mesh so that its faces, and not only its vertices, lie on the zero set of a field.

The field at each face's centroid defines a tangent plane, and each vertex moves to the least-squares
intersection of the planes around it. That restores the creases and corners that marching cubes chamfers.
"""

import numpy as np

from mfn3d.backend.kernels import kernel, parallel_for
from mfn3d.meshing.octree import Field
from mfn3d.spatial.adjacency import build_corner_adjacency, get_opposite_vertices
from mfn3d.spatial.vectors import Vector, add_scaled, cross, dot, load_vector, subtract

RELAXATION_FACTORS = (0.7, 0.3)  # for each iteration, the tangential step toward the neighbors' centroid
TANGENTIAL_REGULARIZATION = 0.02  # the weight of that target, relative to 1 for the planes
NORMAL_REGULARIZATION_RATIO = 0.1  # its weight along the normal, where it opposes the projection
MAX_STEP_LENGTH = 0.7  # in RMS edge lengths: a vertex stays within its one-ring
NORMAL_BLEND = 0.15  # tangent planes intersect outside a convex surface; blending the normals cancels that
MIN_SMOOTH_COSINE = 0.9  # between a plane's and its vertex's normal; below it the vertex is on a crease
MAX_BACKTRACK_COUNT = 4  # halvings of a step that flips a face
EPSILON = 1e-300  # avoids division by zero at any mesh scale
ZERO_VECTOR = (0.0, 0.0, 0.0)


def project_vertices(field: Field, vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """New vertices [V, 3] for the same `faces` [F, 3]."""
    corner_starts, corners = build_corner_adjacency(faces, len(vertices))
    centroids = np.empty((len(faces), 3))
    initial_vertices = vertices
    for relaxation in RELAXATION_FACTORS:
        parallel_for(_compute_centroids, len(faces), vertices, faces, centroids)
        values, gradients = field(centroids)
        projected = np.empty_like(vertices)
        parallel_for(
            _intersect_tangent_planes,
            len(vertices),
            vertices,
            faces,
            corner_starts,
            corners,
            centroids,
            values,
            gradients,
            relaxation,
            projected,
        )
        del values, gradients  # lowers the peak memory of the next iteration
        _backtrack_flipped_faces(initial_vertices, vertices, faces, projected)
        vertices = projected
    return vertices


def compute_vertex_normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Unit normals float32 [V, 3]: the area-weighted mean of the face normals around each vertex."""
    sums = np.zeros((len(vertices), 3))
    _accumulate_face_normals(vertices, faces, sums)
    lengths = np.sqrt(np.einsum("ij,ij->i", sums, sums)).clip(EPSILON)
    return (sums / lengths[:, None]).astype(np.float32)


@kernel
def _accumulate_face_normals(vertices: np.ndarray, faces: np.ndarray, sums: np.ndarray) -> None:
    for face in range(len(faces)):
        normal = _compute_face_normal(vertices, faces, face)
        for corner in range(3):
            for axis in range(3):
                sums[faces[face, corner], axis] += normal[axis]


@kernel
def _compute_face_normal(vertices: np.ndarray, faces: np.ndarray, face: int) -> Vector:
    """The normal of `face`, whose length is twice the face's area."""
    a = load_vector(vertices, faces[face, 0])
    b = load_vector(vertices, faces[face, 1])
    c = load_vector(vertices, faces[face, 2])
    return cross(subtract(b, a), subtract(c, a))


@kernel
def _backtrack_flipped_faces(
    initial: np.ndarray, previous: np.ndarray, faces: np.ndarray, projected: np.ndarray
) -> None:
    """Halve the step from `previous` to `projected` [V, 3] for faces that are flipped from `initial`."""
    for _ in range(MAX_BACKTRACK_COUNT):
        flipped_count = 0
        for face in range(len(faces)):
            initial_normal = _compute_face_normal(initial, faces, face)
            if dot(initial_normal, _compute_face_normal(projected, faces, face)) < 0:
                flipped_count += 1
                for vertex in faces[face]:
                    for axis in range(3):
                        projected[vertex, axis] = (projected[vertex, axis] + previous[vertex, axis]) / 2
        if not flipped_count:
            break


@kernel
def _compute_centroids(
    start: int, stop: int, vertices: np.ndarray, faces: np.ndarray, centroids: np.ndarray
) -> None:
    for face in range(start, stop):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        for axis in range(3):
            centroids[face, axis] = (vertices[a, axis] + vertices[b, axis] + vertices[c, axis]) / 3


@kernel
def _scale(vector: Vector, factor: float) -> Vector:
    return add_scaled(ZERO_VECTOR, vector, factor)


@kernel
def _solve_symmetric(row_x: Vector, row_y: Vector, row_z: Vector, right_hand_side: Vector) -> Vector:
    """Solve a symmetric 3 × 3 system by Cramer's rule. A singular one gives the zero vector."""
    numerators = (
        dot(right_hand_side, cross(row_y, row_z)),
        dot(right_hand_side, cross(row_z, row_x)),
        dot(right_hand_side, cross(row_x, row_y)),
    )
    determinant = dot(row_x, cross(row_y, row_z))
    return _scale(numerators, 1 / determinant) if determinant > 0 else ZERO_VECTOR


@kernel
def _intersect_tangent_planes(
    start: int,
    stop: int,
    vertices: np.ndarray,
    faces: np.ndarray,
    corner_starts: np.ndarray,
    corners: np.ndarray,
    centroids: np.ndarray,
    values: np.ndarray,
    gradients: np.ndarray,
    relaxation: float,
    projected: np.ndarray,
) -> None:
    """Minimize Σ area · (distance to plane)² for each vertex, regularized toward its neighbors' centroid.

    `values` [F] and `gradients` [F, 3] are the field at `centroids` [F, 3]. The result goes to `projected`.
    """
    for vertex in range(start, stop):
        position = load_vector(vertices, vertex)
        slots = range(corner_starts[vertex], corner_starts[vertex + 1])

        # Each face's weight is twice its area.
        normal_sum = neighbor_sum = ZERO_VECTOR
        total_weight = EPSILON
        mean_squared_edge = 0.0
        for slot in slots:
            b, c = get_opposite_vertices(faces, corners[slot])
            edge_b = subtract(load_vector(vertices, b), position)
            edge_c = subtract(load_vector(vertices, c), position)
            face_normal = cross(edge_b, edge_c)
            weight = np.sqrt(dot(face_normal, face_normal))
            normal_sum = add_scaled(normal_sum, face_normal, 1.0)
            neighbor_sum = add_scaled(add_scaled(neighbor_sum, edge_b, weight), edge_c, weight)
            total_weight += weight
            mean_squared_edge += dot(edge_b, edge_b) / len(slots)
        vertex_normal = _scale(normal_sum, 1 / np.sqrt(dot(normal_sum, normal_sum) + EPSILON))
        tangential_sum = add_scaled(neighbor_sum, vertex_normal, -dot(vertex_normal, neighbor_sum))
        relaxation_step = _scale(tangential_sum, relaxation / (2 * total_weight))

        # The normal equations for the step start with the regularizer, λ (I + (ratio − 1) n nᵀ).
        regularization = TANGENTIAL_REGULARIZATION * total_weight
        normal_term = _scale(vertex_normal, (NORMAL_REGULARIZATION_RATIO - 1) * regularization)
        row_x = add_scaled((regularization, 0.0, 0.0), normal_term, vertex_normal[0])
        row_y = add_scaled((0.0, regularization, 0.0), normal_term, vertex_normal[1])
        row_z = add_scaled((0.0, 0.0, regularization), normal_term, vertex_normal[2])
        right_hand_side = _scale(relaxation_step, regularization)
        for slot in slots:
            face = corners[slot] // 3
            b, c = get_opposite_vertices(faces, corners[slot])
            edge_b = subtract(load_vector(vertices, b), position)
            edge_c = subtract(load_vector(vertices, c), position)
            face_normal = cross(edge_b, edge_c)
            weight = np.sqrt(dot(face_normal, face_normal))
            gradient = _scale(load_vector(gradients, face), 1.0)  # converts to float64
            gradient_norm = np.sqrt(dot(gradient, gradient)) + 1e-30
            normal = _scale(gradient, 1 / gradient_norm)
            if dot(normal, vertex_normal) > MIN_SMOOTH_COSINE:
                normal = add_scaled(normal, subtract(vertex_normal, normal), NORMAL_BLEND)
            centroid_offset = subtract(load_vector(centroids, face), position)
            plane_distance = dot(normal, centroid_offset) - values[face] / gradient_norm
            row_x = add_scaled(row_x, normal, weight * normal[0])
            row_y = add_scaled(row_y, normal, weight * normal[1])
            row_z = add_scaled(row_z, normal, weight * normal[2])
            right_hand_side = add_scaled(right_hand_side, normal, weight * plane_distance)

        step = _solve_symmetric(row_x, row_y, row_z, right_hand_side)
        step_scale = min(1.0, MAX_STEP_LENGTH * np.sqrt(mean_squared_edge / (dot(step, step) + EPSILON)))
        projected[vertex, 0], projected[vertex, 1], projected[vertex, 2] = add_scaled(
            position, step, step_scale
        )
