"""Operations that remove parts of a mesh and keep it manifold."""

import numpy as np

from mfn3d.meshing.marching_cubes import MIN_EDGE_FRACTION
from mfn3d.meshing.octree import Field

type Triangles = tuple[np.ndarray, np.ndarray]
"""Vertices float64 [V, 3] and faces int32 [F, 3]."""

BOX_NORMALS = np.vstack([-np.eye(3), np.eye(3)])  # the three lower sides, then the three upper sides


def select_vertices(vertices: np.ndarray, faces: np.ndarray, mask: np.ndarray) -> Triangles:
    """The submesh of the vertices in `mask` [V], which must be constant on each connected component."""
    if mask.all():
        return vertices, faces
    new_indices = np.cumsum(mask, dtype=np.int32) - 1
    selected_faces = faces[mask[faces[:, 0]]]
    return vertices[mask], new_indices[selected_faces]


def clip_mesh(vertices: np.ndarray, faces: np.ndarray, values: np.ndarray) -> Triangles:
    """The part of the mesh where the per-vertex `values` [V], interpolated linearly, are positive."""
    vertex_count = len(vertices)
    is_positive = values > 0
    corner_flags = is_positive[faces].view(np.uint8)
    positive_counts = corner_flags[:, 0] + corner_flags[:, 1] + corner_flags[:, 2]
    cut_faces = np.flatnonzero((positive_counts == 1) | (positive_counts == 2))
    keeps_triangle = positive_counts[cut_faces] == 1  # otherwise a quadrilateral remains

    # Name the corners of each cut face so that `a` is the one whose sign differs from the other two.
    first_corners = (corner_flags[cut_faces] == keeps_triangle[:, None]).argmax(1)
    a = faces[cut_faces, first_corners]
    b = faces[cut_faces, (first_corners + 1) % 3]
    c = faces[cut_faces, (first_corners + 2) % 3]

    # One new vertex on each cut edge, shared by the faces on both sides of it.
    endpoints = np.sort(np.stack([np.tile(a, 2), np.concatenate([b, c])]).astype(np.int64), axis=0)
    edge_keys, edge_indices = np.unique(endpoints[0] * vertex_count + endpoints[1], return_inverse=True)
    starts, ends = np.divmod(edge_keys, vertex_count)
    fractions = values[starts] / (values[starts] - values[ends])
    fractions = fractions.clip(MIN_EDGE_FRACTION, 1 - MIN_EDGE_FRACTION)[:, None]
    cut_vertices = vertices[starts] + fractions * (vertices[ends] - vertices[starts])
    ab, ac = edge_indices.reshape(2, -1) + vertex_count

    face_groups = [
        faces[positive_counts == 3],
        np.column_stack([a, ab, ac])[keeps_triangle],
        np.column_stack([ab, b, c])[~keeps_triangle],
        np.column_stack([ab, c, ac])[~keeps_triangle],
    ]
    return select_vertices(
        np.concatenate([vertices, cut_vertices]),
        np.concatenate(face_groups, dtype=np.int32),
        np.concatenate([is_positive, np.ones(len(cut_vertices), bool)]),
    )


def cap_field(field: Field, box: np.ndarray, exterior_sign: int = 1) -> Field:
    """`field` with the sign `exterior_sign` outside `box` [2, 3], so that flat caps close its zero set."""

    def evaluate_capped(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, gradients = field(points)
        side_distances = np.hstack([box[0] - points, points - box[1]])
        indices = np.flatnonzero(side_distances.max(1) > exterior_sign * values)
        sides = side_distances[indices].argmax(1)
        values[indices] = exterior_sign * side_distances[indices, sides]
        gradients[indices] = exterior_sign * BOX_NORMALS[sides]
        return values, gradients

    return evaluate_capped
