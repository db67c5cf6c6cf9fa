"""A prior on each pixel's depth, interpolated between a capture's sparse points.

Textureless floors and walls look the same at any depth, and a coarse grid cannot resolve the edges that would
locate them. Interpolation in one view is exact on planes, but creates a false surface across every depth
discontinuity. Those surfaces differ between views, so only the points that other views confirm are kept.
"""

import math

import numpy as np
from scipy.interpolate import griddata
from scipy.ndimage import map_coordinates
from scipy.spatial import KDTree, QhullError

from mfn3d.data.camera import Camera, normalize_vectors

MAX_POINT_COUNT = 20_000  # for each view, which bounds the time
BIN_COUNT = 32  # across an image. Each bin keeps only its nearest point, which removes some occluded ones
# A point is an outlier if it is nearer, by this fraction, than the median of this many neighbors.
OUTLIER_DEPTH_FRACTION, OUTLIER_NEIGHBOR_COUNT = 0.15, 7
OVERSCAN = 0.3  # of an image's size: points this far outside it extend planes to its borders
VALIDATION_VIEW_COUNT = 16  # views that vote on each interpolated point
DEPTH_TOLERANCE = 0.02  # the relative difference below which two depths agree
ITERATION_COUNT = 2  # the second interpolates between the confirmed points, and fills the rejected regions


def estimate_depth_priors(points: np.ndarray, cameras: list[Camera], image_grid: np.ndarray) -> np.ndarray:
    """Where [C, F, F, 3] rays intersect the surface of sparse `points` [N, 3], or NaN where it is uncertain.

    `image_grid` [F, F, 2] has the rays' image coordinates, evenly spaced from 0 to 1.
    """
    coordinates = image_grid.reshape(-1, 2)
    for _ in range(ITERATION_COUNT):
        candidates = [interpolate_surface(camera, points, coordinates * camera.size) for camera in cameras]
        priors = _reject_inconsistent(cameras, np.reshape(candidates, (-1, *image_grid.shape[:2], 3)))
        points = priors[np.isfinite(priors).all(axis=3)]
    return priors


def interpolate_surface(camera: Camera, points: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Where [P, 3] the rays through `pixels` [P, 2] intersect the surface of `points` [N, 3], or NaN."""
    stride = len(points) // MAX_POINT_COUNT + 1
    _, projections, depths = project_points_in_view(camera, points[::stride], OVERSCAN)
    order = depths.argsort()
    bin_keys = np.floor(projections[order] / max(camera.size) * BIN_COUNT) @ [1, 4 * BIN_COUNT]
    _, first_in_bin = np.unique(bin_keys, return_index=True)
    nearest = order[first_in_bin]
    projections, depths = projections[nearest], depths[nearest]
    if len(projections) < OUTLIER_NEIGHBOR_COUNT:
        return np.full((len(pixels), 3), np.nan)
    _, neighbors = KDTree(projections).query(projections, OUTLIER_NEIGHBOR_COUNT)
    is_inlier = depths > (1 - OUTLIER_DEPTH_FRACTION) * np.median(depths[neighbors], axis=1)
    try:
        # Inverse depth is linear in the pixel coordinates of a plane.
        inverse_depths = griddata(projections[is_inlier], 1 / depths[is_inlier], pixels)
    except (QhullError, ValueError):  # the points are collinear
        inverse_depths = np.full(len(pixels), np.nan)
    directions = camera.directions(pixels)
    cosines = directions @ -normalize_vectors(camera.world_from_camera[:3, 2])
    return camera.position + directions / (cosines * inverse_depths)[:, None]


def project_points_in_view(
    camera: Camera, points: np.ndarray, overscan: float = 0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The indices, pixel coordinates and depths of the `points` [N, 3] within the image of `camera`."""
    depths = camera.compute_depths(points)
    in_front = np.flatnonzero(depths > 0)
    pixels = camera.project(points[in_front])
    is_inside = (np.abs(pixels / camera.size - 0.5) < 0.5 + overscan).all(1)
    indices = in_front[is_inside]
    return indices, pixels[is_inside], depths[indices]


def _reject_inconsistent(cameras: list[Camera], candidates: np.ndarray) -> np.ndarray:
    """`candidates` [C, F, F, 3], with NaN unless more views put their surface at a point than behind it."""
    points = candidates.reshape(-1, 3)
    votes = np.zeros(len(points), int)
    stride = math.ceil(len(cameras) / VALIDATION_VIEW_COUNT)
    for camera, surface in zip(cameras[::stride], candidates[::stride], strict=True):
        indices, pixels, depths = project_points_in_view(camera, points)
        grid_coordinates = (pixels / camera.size * (len(surface) - 1)).T[::-1]
        inverse_depths = map_coordinates(1 / camera.compute_depths(surface), grid_coordinates, order=1)
        relative_errors = depths * inverse_depths - 1
        votes[indices] += abs(relative_errors) < DEPTH_TOLERANCE
        votes[indices] -= relative_errors < -DEPTH_TOLERANCE
    return np.where(votes[:, None] > 0, points, np.nan).reshape(candidates.shape)
