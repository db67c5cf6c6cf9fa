"""Triangulation of polygonal faces, convex or not."""

import numpy as np

from mfn3d.core.errors import InputError
from mfn3d.io.read_errors import make_corrupt_file_error

MAX_CONCAVE_CORNER_COUNT = 10_000  # ear clipping is quadratic at worst; the text of a logo has hundreds


def triangulate_polygons(
    vertices: np.ndarray, vertex_indices: np.ndarray, corner_counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Split P polygons into F triangles of the same winding. Polygons with under three corners are dropped.

    `vertex_indices` [C] lists the corners of every polygon in turn, as rows of `vertices` [V, 3], and
    `corner_counts` [P] sums to C. Returns each triangle's polygon [F], and its corners [F, 3] as indices
    into `vertex_indices`.
    """
    if len(vertex_indices) and not 0 <= vertex_indices.min() <= vertex_indices.max() < len(vertices):
        raise make_corrupt_file_error("a face uses a vertex that does not exist")
    if (corner_counts == 3).all():
        return np.arange(len(corner_counts)), np.arange(len(vertex_indices)).reshape(-1, 3)

    triangle_counts = np.maximum(corner_counts - 2, 0)
    first_corners = np.cumsum(corner_counts) - corner_counts
    first_triangles = np.cumsum(triangle_counts) - triangle_counts
    polygon_indices = np.repeat(np.arange(len(corner_counts)), triangle_counts)
    apexes = first_corners[polygon_indices]
    fan_positions = np.arange(len(polygon_indices)) - first_triangles[polygon_indices]
    corners = np.column_stack([apexes, apexes + fan_positions + 1, apexes + fan_positions + 2])

    # A fan is valid unless one of its triangles faces against the polygon.
    apex, second, third = (vertices[vertex_indices[column]] for column in corners.T)
    cross_products = np.cross(second - apex, third - apex)
    normals = np.column_stack(
        [np.bincount(polygon_indices, component, len(corner_counts)) for component in cross_products.T]
    )
    is_reversed = np.einsum("fk,fk->f", cross_products, normals[polygon_indices]) < 0
    concave_polygons = np.unique(polygon_indices[is_reversed])
    _check_corner_counts(corner_counts[concave_polygons])

    is_kept = np.ones(len(corners), bool)
    for polygon in concave_polygons:
        first_corner, first_triangle = first_corners[polygon], first_triangles[polygon]
        outline = vertices[vertex_indices[first_corner : first_corner + corner_counts[polygon]]]
        triangles = _clip_ears(outline, normals[polygon])[: triangle_counts[polygon]]
        corners[first_triangle : first_triangle + len(triangles)] = first_corner + triangles
        is_kept[first_triangle + len(triangles) : first_triangle + triangle_counts[polygon]] = False
    return polygon_indices[is_kept], corners[is_kept]


def _check_corner_counts(corner_counts: np.ndarray) -> None:
    if corner_counts.max(initial=0) > MAX_CONCAVE_CORNER_COUNT:
        raise InputError(
            f"a concave face has {corner_counts.max():,} corners, and the limit is "
            f"{MAX_CONCAVE_CORNER_COUNT:,}. Export the mesh as triangles."
        )


def _clip_ears(outline: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Triangles [F, 3], as rows of `outline` [N, 3], that wind counterclockwise around `normal`."""
    from mapbox_earcut import triangulate_float64

    dominant_axis = np.abs(normal).argmax()
    plane_axes = [(dominant_axis + 1) % 3, (dominant_axis + 2) % 3]
    points = np.ascontiguousarray((outline - outline[0])[:, plane_axes], np.float64)
    if not np.isfinite(points).all():
        return np.empty((0, 3), np.int64)
    triangles = triangulate_float64(points, np.array([len(points)], np.uint32)).reshape(-1, 3)
    edges = points[triangles[:, 1:]] - points[triangles[:, :1]]
    signed_area = (edges[:, 0, 0] * edges[:, 1, 1] - edges[:, 0, 1] * edges[:, 1, 0]).sum()
    return (triangles if signed_area * normal[dominant_axis] > 0 else triangles[:, ::-1]).astype(np.int64)
