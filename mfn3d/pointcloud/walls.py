"""Large planes that bound a scan: a room's floor, ceiling and walls, or the outer faces of a block."""

from typing import NamedTuple

import numpy as np

SUBSAMPLE_SIZE = 600  # all pairs are compared; fractions have a standard error of about 2%
MIN_COPLANAR_COSINE = 0.95  # between the normals of points on one plane
RELATIVE_TOLERANCE = 0.03  # inlier distance in scan radii; real walls are not exactly flat
MIN_INLIER_FRACTION = 0.04  # a tangent plane of a sphere has 1.5% inliers
DOMINANT_INLIER_FRACTION = 0.25  # a plane with more inliers is accepted however rough it is
MAX_OUTSIDE_FRACTION = 0.1  # of the points: recesses, and surfaces scanned through windows


class Wall(NamedTuple):
    inliers: np.ndarray  # int [M], the indices of the points on it
    inward: np.ndarray  # float64 [3], the unit normal toward the rest of the scan
    depth: float  # the extent of the scan along `inward`


def subsample_indices(count: int) -> np.ndarray:
    """Return at most `SUBSAMPLE_SIZE` evenly spaced indices into `count` points."""
    return np.arange(0, count, -(-count // SUBSAMPLE_SIZE))


def find_walls(points: np.ndarray, normals: np.ndarray) -> list[Wall]:
    """Return the walls, largest first, among a few hundred points [P, 3] with unoriented normals [P, 3]."""
    points = points - np.median(points, axis=0)
    tolerance = RELATIVE_TOLERANCE * np.quantile(np.linalg.norm(points, axis=1), 0.9)
    heights = normals @ points.T - (normals * points).sum(1, keepdims=True)
    is_coplanar = (abs(heights) < tolerance) & (abs(normals @ normals.T) > MIN_COPLANAR_COSINE)
    inlier_counts = is_coplanar.sum(1)
    walls = []
    while inlier_counts.max() > max(MIN_INLIER_FRACTION * len(points), 3):
        inliers = np.flatnonzero(is_coplanar[inlier_counts.argmax()])
        inlier_counts -= is_coplanar[:, inliers].sum(1)
        is_coplanar[:, inliers] = False
        centroid = points[inliers].mean(0)
        normal = np.linalg.svd(points[inliers] - centroid, full_matrices=False)[2][2]
        distances = (points - centroid) @ normal
        below, above = (distances < -tolerance).mean(), (distances > tolerance).mean()
        # On a curved surface, distances fill the tolerance, and other parts of the surface cross the plane.
        is_flat = (
            np.median(abs(distances[inliers])) < tolerance / 6
            and len(inliers) > (abs(distances) < tolerance).sum() / 2
        )
        if (is_flat or len(inliers) > DOMINANT_INLIER_FRACTION * len(points)) and min(
            below, above
        ) < MAX_OUTSIDE_FRACTION:
            side = 1 if above >= below else -1
            walls.append(Wall(inliers, side * normal, float(np.quantile(side * distances, 0.97))))
    return walls
