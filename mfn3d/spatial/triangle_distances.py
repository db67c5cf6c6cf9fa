"""Kernels for the closest point on a triangle mesh. Each triangle is expressed relative to the query."""

import math

import numpy as np

from mfn3d.backend.kernels import kernel
from mfn3d.spatial.bvh import MAX_DEPTH, Bvh, compute_squared_box_distance
from mfn3d.spatial.vectors import Vector, add_scaled, cross, dot, load_vector, subtract

MIN_SQUARED_SINE = 1e-16  # of a triangle's angle; below it, rounding error dominates the normal

type Triangle = tuple[Vector, Vector, Vector]
type SortedMesh = tuple[np.ndarray, np.ndarray]  # vertices [V, 3], and faces [F, 3] in BVH order


@kernel
def load_triangle(mesh: SortedMesh, slot: int, origin: Vector) -> Triangle:
    """Return the corners of the face at index `slot`, relative to `origin`."""
    vertices, faces = mesh
    a = load_vector(vertices, faces[slot, 0])
    b = load_vector(vertices, faces[slot, 1])
    c = load_vector(vertices, faces[slot, 2])
    return subtract(a, origin), subtract(b, origin), subtract(c, origin)


@kernel
def find_closest_on_segment(a: Vector, b: Vector) -> Vector:
    """Return the point of the segment from `a` to `b` that is closest to the origin."""
    edge = subtract(b, a)
    projection = -dot(a, edge)
    squared_length = dot(edge, edge)
    if projection <= 0:
        return a
    if projection >= squared_length:
        return b
    return add_scaled(a, edge, projection / squared_length)


@kernel
def find_closest_on_triangle(triangle: Triangle) -> Vector:
    """Return the point of `triangle` that is closest to the origin."""
    a, b, c = triangle
    ab, bc, ca = subtract(b, a), subtract(c, b), subtract(a, c)
    normal = cross(ab, bc)
    squared_norm = dot(normal, normal)
    min_barycentric = min(dot(cross(a, ab), normal), dot(cross(b, bc), normal), dot(cross(c, ca), normal))
    if min_barycentric > 0 and squared_norm > MIN_SQUARED_SINE * dot(ab, ab) * dot(bc, bc):
        return add_scaled((0.0, 0.0, 0.0), normal, dot(a, normal) / squared_norm)
    on_ab = find_closest_on_segment(a, b)
    on_bc = find_closest_on_segment(b, c)
    on_ca = find_closest_on_segment(c, a)
    closest = on_ab if dot(on_ab, on_ab) <= dot(on_bc, on_bc) else on_bc
    return closest if dot(closest, closest) <= dot(on_ca, on_ca) else on_ca


@kernel
def _may_be_within(triangle: Triangle, squared_distance: float) -> bool:
    """Test a lower bound on the distance to the origin: the minimum projection on the centroid direction."""
    a, b, c = triangle
    direction = add_scaled(add_scaled(a, b, 1.0), c, 1.0)
    min_projection = min(dot(a, direction), dot(b, direction), dot(c, direction))
    return min_projection * abs(min_projection) <= squared_distance * dot(direction, direction)


@kernel
def find_closest_points(
    start: int,
    stop: int,
    tree: Bvh,
    mesh: SortedMesh,
    points: np.ndarray,
    order: np.ndarray,
    distances: np.ndarray,
    closest: np.ndarray,
    slots: np.ndarray,
) -> None:
    """Fill `distances`, `closest` and `slots` for the points `order[start:stop]`, by branch and bound."""
    _, boxes, spans, children, _ = tree
    stack = np.empty(MAX_DEPTH + 1, np.int32)
    lower_bounds = np.empty(MAX_DEPTH + 1)  # the squared distance to each box on the stack
    best_slot = 0
    for index in order[start:stop]:
        point = load_vector(points, index)
        # The previous query's triangle gives a tight initial bound.
        best_offset = find_closest_on_triangle(load_triangle(mesh, best_slot, point))
        best_squared = dot(best_offset, best_offset)
        stack[0], lower_bounds[0] = 0, 0.0
        size = 1
        while size:
            size -= 1
            node = stack[size]
            child = children[node]
            if lower_bounds[size] >= best_squared:
                continue
            if child:
                first = compute_squared_box_distance(boxes, child, point)
                second = compute_squared_box_distance(boxes, child + 1, point)
                stack[size], lower_bounds[size] = child + (first <= second), max(first, second)
                stack[size + 1], lower_bounds[size + 1] = child + (first > second), min(first, second)
                size += 2
                continue
            for slot in range(spans[node, 0], spans[node, 1]):
                triangle = load_triangle(mesh, slot, point)
                if _may_be_within(triangle, best_squared):
                    offset = find_closest_on_triangle(triangle)
                    if dot(offset, offset) < best_squared:
                        best_offset, best_squared, best_slot = offset, dot(offset, offset), slot
        distances[index] = math.sqrt(best_squared)
        slots[index] = best_slot
        for axis in range(3):
            closest[index, axis] = point[axis] + best_offset[axis]
