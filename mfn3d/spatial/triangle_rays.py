"""Kernels for the first intersection of rays with a triangle mesh."""

import numpy as np

from mfn3d.backend.kernels import kernel
from mfn3d.spatial.bvh import MAX_DEPTH, Bvh, find_next_ray_leaf
from mfn3d.spatial.triangle_distances import MIN_SQUARED_SINE, SortedMesh, Triangle, load_triangle
from mfn3d.spatial.vectors import Vector, cross, dot, load_vector, subtract

BARYCENTRIC_TOLERANCE = 1e-9  # adjacent triangles overlap by this much, so that no ray passes between them


@kernel
def _intersect_triangle(triangle: Triangle, direction: Vector, fronts_only: bool) -> float:
    """Return the parameter at which a ray from the origin hits, or infinity (Möller and Trumbore, 1997)."""
    a, b, c = triangle
    ab, ac = subtract(b, a), subtract(c, a)
    normal = cross(ab, ac)
    determinant = dot(normal, direction)
    is_parallel = determinant**2 <= MIN_SQUARED_SINE * dot(ab, ab) * dot(ac, ac) * dot(direction, direction)
    if (fronts_only and determinant > 0) or is_parallel:
        return np.inf
    moment = cross(a, direction)
    u = dot(ac, moment) / determinant
    v = -dot(ab, moment) / determinant
    parameter = dot(a, normal) / determinant
    return parameter if parameter >= 0 and min(u, v, 1 - u - v) >= -BARYCENTRIC_TOLERANCE else np.inf


@kernel
def intersect_rays(
    start: int,
    stop: int,
    tree: Bvh,
    mesh: SortedMesh,
    origins: np.ndarray,
    directions: np.ndarray,
    fronts_only: bool,
    parameters: np.ndarray,
    faces: np.ndarray,
) -> None:
    """Fill `parameters` and `faces` with each ray's first intersection, or with infinity and -1."""
    stack = np.empty(MAX_DEPTH + 1, np.uint32)
    for ray in range(start, stop):
        origin, direction = load_vector(origins, ray), load_vector(directions, ray)
        inverse_direction = 1 / direction[0], 1 / direction[1], 1 / direction[2]
        nearest, face = np.inf, -1
        stack[0], size = 0, 1
        while size:
            first, last, size = find_next_ray_leaf(tree, stack, size, origin, inverse_direction, nearest)
            for slot in range(first, last):
                parameter = _intersect_triangle(load_triangle(mesh, slot, origin), direction, fronts_only)
                if parameter < nearest:
                    nearest, face = parameter, tree.order[slot]
        parameters[ray], faces[ray] = nearest, face
