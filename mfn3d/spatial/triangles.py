"""Closest points, signed distances and ray intersections on a triangle mesh.

No query uses the mesh's connectivity, so unwelded meshes and zero-area triangles need no repair.
"""

import numpy as np

from mfn3d.backend.kernels import kernel, parallel_for
from mfn3d.spatial.bvh import build_bvh
from mfn3d.spatial.morton import compute_morton_order
from mfn3d.spatial.triangle_distances import find_closest_points
from mfn3d.spatial.triangle_rays import intersect_rays
from mfn3d.spatial.triangle_signs import RELATIVE_ROUNDING_ERROR, apply_pseudonormal_signs

LEAF_SIZE = 8  # rejecting a triangle costs about as much as testing a box


class TriangleTree:
    """A BVH over finite vertices [V, 3] and at least one face [F, 3]. Queries must be finite too."""

    def __init__(self, vertices: np.ndarray, faces: np.ndarray) -> None:
        vertices = _copy_as_points(vertices)
        faces = np.array(faces, np.int32, order="C")
        self._rounding_error = RELATIVE_ROUNDING_ERROR * float(np.abs(vertices).max())
        lower, upper = np.empty((2, len(faces), 3))
        parallel_for(
            _compute_face_boxes, len(faces), vertices, faces, self._rounding_error, lower, upper, grain=65_536
        )
        self._tree = build_bvh(lower, upper, LEAF_SIZE)
        self._mesh = vertices, np.take(faces, self._tree.order, axis=0)

    def find_closest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the closest points [N, 3] on the mesh to `points` [N, 3], and their face indices [N]."""
        points = _copy_as_points(points)
        _, closest, slots = self._query_closest(points, compute_morton_order(points))
        return closest, self._tree.order[slots]

    def compute_signed_distances(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return signed distances [N], the closest points [N, 3], and whether those lie on a boundary [N].

        Distances are positive on the side that the face normals point to.
        """
        points = _copy_as_points(points)
        order = compute_morton_order(points)
        distances, closest, slots = self._query_closest(points, order)
        on_boundary = np.empty(len(points), bool)
        parallel_for(
            apply_pseudonormal_signs,
            len(points),
            self._tree,
            self._mesh,
            self._rounding_error,
            points,
            order,
            closest,
            slots,
            distances,
            on_boundary,
        )
        return distances, closest, on_boundary

    def cast_rays(
        self, origins: np.ndarray, directions: np.ndarray, fronts_only: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each ray's first intersection: its parameter [N], in units of `directions`, and face [N].

        A miss has an infinite parameter and face -1. One origin or direction [3] is broadcast to all rays.
        `fronts_only` culls back faces.
        """
        origins, directions = map(_copy_as_points, np.broadcast_arrays(origins, directions))
        ray_count = len(origins)
        parameters = np.empty(ray_count)
        faces = np.empty(ray_count, np.int32)
        parallel_for(
            intersect_rays,
            ray_count,
            self._tree,
            self._mesh,
            origins,
            directions,
            fronts_only,
            parameters,
            faces,
        )
        return parameters, faces

    def _query_closest(self, points: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return distances [N], closest points [N, 3], and the indices [N] of their faces in BVH order."""
        count = len(points)
        distances = np.empty(count)
        closest = np.empty_like(points)
        slots = np.empty(count, np.int32)
        parallel_for(
            find_closest_points,
            count,
            self._tree,
            self._mesh,
            points,
            order,
            distances,
            closest,
            slots,
            grain=256,
        )
        return distances, closest, slots


def _copy_as_points(array: np.ndarray) -> np.ndarray:
    """Return a writable C-order copy [N, 3]. Numba would recompile for read-only or strided input."""
    return np.array(array, np.float64, order="C").reshape(-1, 3)


@kernel
def _compute_face_boxes(
    start: int,
    stop: int,
    vertices: np.ndarray,
    faces: np.ndarray,
    padding: float,
    lower: np.ndarray,
    upper: np.ndarray,
) -> None:
    for face in range(start, stop):
        for axis in range(3):
            a = vertices[faces[face, 0], axis]
            b = vertices[faces[face, 1], axis]
            c = vertices[faces[face, 2], axis]
            lower[face, axis] = min(a, b, c) - padding
            upper[face, axis] = max(a, b, c) + padding
