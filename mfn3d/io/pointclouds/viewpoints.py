"""Tests of whether a position that a file stores can be that of the scanner."""

import numpy as np

from mfn3d.io.parsed_geometry import (
    ParsedGeometry,
    compute_finite_bounds,
    replace_scan_fields,
    subsample_finite_points,
)

MAX_VIEWPOINT_DISTANCE = 20  # in diagonals of the scan; a more distant position is a placeholder
SAMPLE_POINT_COUNT = 1500  # every pair is compared
MIN_SAMPLE_POINT_COUNT = 100  # fewer points are too far apart to show layers
MAX_SURFACE_SLOPE = 10  # range difference over lateral distance: a surface seen at 84° from its normal
# Neighboring rays hit different layers of a closed surface half of the time, and a scan's silhouettes and
# grazing surfaces much less often.
MAX_OCCLUDED_FRACTION = 0.3


def attach_viewpoint(geometry: ParsedGeometry, position: np.ndarray) -> ParsedGeometry:
    """Record the scanner's `position` [3] for every point, unless it is implausibly far from them."""
    points = geometry.scan.points
    if not is_within_range(points, position):
        return geometry
    viewpoints = np.broadcast_to(position.astype(np.float64), points.shape).copy()
    return replace_scan_fields(geometry, viewpoints=viewpoints)


def is_within_range(points: np.ndarray, position: np.ndarray) -> bool:
    """Whether `position` [3] is within `MAX_VIEWPOINT_DISTANCE` of the bounding box of `points` [N, 3]."""
    bounds = compute_finite_bounds(points)
    if bounds is None:
        return False
    distance = np.linalg.norm(position - position.clip(bounds[0], bounds[1]))
    return bool(distance <= MAX_VIEWPOINT_DISTANCE * np.linalg.norm(bounds[1] - bounds[0]))


def is_visible_from(points: np.ndarray, position: np.ndarray) -> bool:
    """Whether `points` [N, 3] could be one scan from `position` [3], with one range in each direction."""
    if not is_within_range(points, position):
        return False
    offsets = np.unique(subsample_finite_points(points, SAMPLE_POINT_COUNT), axis=0) - position
    offsets = offsets[offsets.any(axis=1)]
    if len(offsets) < MIN_SAMPLE_POINT_COUNT:
        return True
    ranges = np.linalg.norm(offsets, axis=1)
    directions = offsets / ranges[:, None]
    cosines = directions @ directions.T
    np.fill_diagonal(cosines, -np.inf)
    neighbors = cosines.argmax(axis=1)
    lateral_distances = ranges * np.linalg.norm(directions - directions[neighbors], axis=1)
    is_occluded = np.abs(ranges - ranges[neighbors]) > MAX_SURFACE_SLOPE * lateral_distances
    return bool(is_occluded.mean() <= MAX_OCCLUDED_FRACTION)


def rotation_from_quaternion(wxyz: np.ndarray) -> np.ndarray:
    """The [3, 3] rotation of a quaternion. All zeros, which some writers store, is the identity."""
    if not wxyz.any():
        return np.eye(3)
    unit_quaternion = wxyz / np.linalg.norm(wxyz)
    cross_matrix = np.cross(np.eye(3), unit_quaternion[1:])
    return np.eye(3) + 2 * unit_quaternion[0] * cross_matrix + 2 * cross_matrix @ cross_matrix
