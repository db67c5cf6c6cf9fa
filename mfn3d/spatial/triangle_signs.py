"""Kernels that sign distances to a mesh by the angle-weighted pseudonormal (Bærentzen and Aanæs, 2005)."""

import math

import numpy as np

from mfn3d.backend.kernels import kernel
from mfn3d.spatial.bvh import MAX_DEPTH, Bvh, compute_squared_box_distance
from mfn3d.spatial.triangle_distances import (
    SortedMesh,
    Triangle,
    find_closest_on_segment,
    find_closest_on_triangle,
    load_triangle,
)
from mfn3d.spatial.vectors import Vector, add_scaled, cross, dot, load_vector, subtract

RELATIVE_ROUNDING_ERROR = 1e-14  # of the largest coordinate: some tens of float64 ulps
CONTACT_TOLERANCE = 1e-5  # of a triangle's size: float32 vertices cannot separate closer features
MIN_BOUNDARY_EDGE_SUM = 1e-3  # unit edge directions cancel at an interior point, and sum to 2 on a boundary


@kernel
def _compute_contribution(triangle: Triangle, tolerance: float) -> tuple[Vector, Vector]:
    """Return a triangle's terms of the pseudonormal and the edge sum at the origin; zero beyond `tolerance`.

    The first is its unit normal times its incident angle. The second sums the directions of its edges
    through the origin. An interior edge is traversed once in each direction, so only boundary edges remain.
    """
    zero = (0.0, 0.0, 0.0)
    closest = find_closest_on_triangle(triangle)
    if dot(closest, closest) > tolerance**2:
        return zero, zero
    normal = cross(subtract(triangle[1], triangle[0]), subtract(triangle[2], triangle[0]))
    double_area = math.sqrt(dot(normal, normal))
    edge_sum, incident_edge_count = zero, 0
    angle = max_length = 0.0
    for corner in range(3):
        a, b, c = triangle[corner], triangle[(corner + 1) % 3], triangle[(corner + 2) % 3]
        edge = subtract(b, a)
        length = math.sqrt(dot(edge, edge))
        max_length = max(max_length, length)
        closest = find_closest_on_segment(a, b)
        if length > 0 and dot(closest, closest) <= tolerance**2:
            distant_end_count = int(dot(a, a) > tolerance**2) + int(dot(b, b) > tolerance**2)
            edge_sum = add_scaled(edge_sum, edge, distant_end_count / length)
            incident_edge_count += 1
        if dot(a, a) <= tolerance**2:
            angle = math.atan2(double_area, dot(edge, subtract(c, a)))
    if incident_edge_count == 0:
        angle = 2 * math.pi
    elif incident_edge_count == 1:
        angle = math.pi
    is_sliver = double_area <= tolerance * max_length
    return add_scaled(zero, normal, 0.0 if is_sliver else angle / double_area), edge_sum


@kernel
def apply_pseudonormal_signs(
    start: int,
    stop: int,
    tree: Bvh,
    mesh: SortedMesh,
    rounding_error: float,
    points: np.ndarray,
    order: np.ndarray,
    closest: np.ndarray,
    slots: np.ndarray,
    distances: np.ndarray,
    on_boundary: np.ndarray,
) -> None:
    """Sign `distances` and fill `on_boundary`, from all the triangles incident to each closest point."""
    _, boxes, spans, children, _ = tree
    stack = np.empty(MAX_DEPTH + 1, np.int32)
    zero = (0.0, 0.0, 0.0)
    for index in order[start:stop]:
        point = load_vector(closest, index)
        a, b, c = load_triangle(mesh, slots[index], point)
        triangle_size = math.sqrt(dot(a, a) + dot(b, b) + dot(c, c))
        tolerance = (
            rounding_error + RELATIVE_ROUNDING_ERROR * distances[index] + CONTACT_TOLERANCE * triangle_size
        )
        normal = cross(subtract(b, a), subtract(c, b))
        edge_sum = zero
        min_barycentric = min(dot(cross(a, b), normal), dot(cross(b, c), normal), dot(cross(c, a), normal))
        stack[0], size = 0, 0
        # A point in the interior of its triangle is incident to no other, so it needs no traversal.
        if not min_barycentric > 2 * tolerance**2 / CONTACT_TOLERANCE * math.sqrt(dot(normal, normal)):
            normal, size = zero, 1
        while size:
            size -= 1
            node = stack[size]
            if compute_squared_box_distance(boxes, node, point) > tolerance**2:
                continue
            if children[node]:
                stack[size], stack[size + 1] = children[node], children[node] + 1
                size += 2
                continue
            for slot in range(spans[node, 0], spans[node, 1]):
                normal_term, edge_term = _compute_contribution(load_triangle(mesh, slot, point), tolerance)
                normal = add_scaled(normal, normal_term, 1.0)
                edge_sum = add_scaled(edge_sum, edge_term, 1.0)
        if dot(subtract(load_vector(points, index), point), normal) < 0:
            distances[index] = -distances[index]
        on_boundary[index] = dot(edge_sum, edge_sum) > MIN_BOUNDARY_EDGE_SUM**2
