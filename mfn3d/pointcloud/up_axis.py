"""Detecting the up axis from a floor or from terrain."""

import numpy as np

from mfn3d.data.coordinate_system import Axis
from mfn3d.pointcloud.walls import find_walls, subsample_indices
from mfn3d.spatial.neighbors import PointTree

AXES: tuple[Axis, ...] = ("x", "y", "z", "-x", "-y", "-z")
AXIS_DIRECTIONS = dict(zip(AXES, np.vstack([np.eye(3), -np.eye(3)]), strict=True))

SUBSAMPLE_SIZE = 6000  # furniture is a few percent of a room, and needs a few hundred of these
MIN_AXIS_COSINE = 0.96  # between a level surface's normal and an axis: 16°
MIN_FLOOR_FRACTION = 0.05  # of the points
MIN_GROUND_FRACTION = 0.5  # of the area; a single plane this large is the ground, even without objects
MAX_RELATIVE_HEIGHT = 1.2  # a scene's height over its smallest extent
MIN_MEAN_NORMAL_LENGTH = 0.5  # 0 for a closed surface, and 1 for a plane
MAX_TERRAIN_RELIEF = 0.2  # thickness over width; a single view of an object has about 0.4
MIN_WALL_CLEARANCE = 0.05  # as a fraction of the scan's depth: excludes baseboards, pictures and noise
MIN_FURNITURE_FRACTION = 0.01  # of the area, near the floor and away from the walls


def find_up_axis(points: np.ndarray, normals: np.ndarray) -> Axis | None:
    """Return the up axis of points with oriented normals [N, 3], or None if it is ambiguous."""
    stride = len(points) // SUBSAMPLE_SIZE + 1
    points, normals = points[::stride], normals[::stride].astype(np.float64)
    # Resample by area, or the dense points near a scanner would dominate.
    areas = PointTree(points).find_nearest(points, min(5, len(points)))[0][:, -1].astype(np.float64) ** 2
    cumulative_areas = areas.clip(max=np.quantile(areas, 0.9)).cumsum()
    indices = np.searchsorted(
        cumulative_areas, np.linspace(0, cumulative_areas[-1], len(points), endpoint=False)
    )
    points, normals = points[indices] - np.median(points, axis=0), normals[indices]
    return _find_terrain_up_axis(points, normals) or _find_floor_up_axis(points, normals)


def _find_terrain_up_axis(points: np.ndarray, normals: np.ndarray) -> Axis | None:
    """Terrain is nearly planar, with one dominant normal. So is a wall, so only +Y and +Z qualify."""
    mean_normal = normals.mean(0)
    axis = int(mean_normal.argmax())
    _, width, thickness = np.linalg.svd(points - points.mean(0), compute_uv=False)
    is_level = mean_normal[axis] > MIN_AXIS_COSINE * np.linalg.norm(mean_normal) > MIN_MEAN_NORMAL_LENGTH
    return AXES[axis] if axis and is_level and thickness < MAX_TERRAIN_RELIEF * width else None


def _find_floor_up_axis(points: np.ndarray, normals: np.ndarray) -> Axis | None:
    """A floor is an inward-facing bounding plane that, unlike a wall or a ceiling, supports furniture.

    So the interior points are close to it, and the scan's extent is smallest along its normal.
    """
    indices = subsample_indices(len(points))
    is_interior = np.ones(len(points), bool)
    floors: dict[Axis, np.ndarray] = {}  # the heights above each candidate, relative to the scan's
    for wall in find_walls(points[indices], normals[indices]):
        inliers = indices[wall.inliers]
        heights = (points - points[inliers].mean(0)) @ wall.inward / max(wall.depth, 1e-30)
        is_interior &= heights > MIN_WALL_CLEARANCE
        axis = max(AXES, key=lambda axis: AXIS_DIRECTIONS[axis] @ wall.inward)
        faces_inward = normals[inliers].mean(0) @ wall.inward > MIN_MEAN_NORMAL_LENGTH
        if (
            faces_inward
            and AXIS_DIRECTIONS[axis] @ wall.inward > MIN_AXIS_COSINE
            and len(inliers) > MIN_FLOOR_FRACTION * len(indices)
        ):
            floors.setdefault(axis, heights.clip(0, 1))
    if not floors:
        return None

    furniture_scores = {axis: np.mean(is_interior * (1 - 2 * heights)) for axis, heights in floors.items()}
    up = max(furniture_scores, key=lambda axis: furniture_scores[axis])
    is_open_ground = len(floors) == 1 and np.mean(floors[up] < MIN_WALL_CLEARANCE) > MIN_GROUND_FRACTION
    extents = np.ptp(np.quantile(points, [0.02, 0.98], axis=0), axis=0)
    is_low = extents @ abs(AXIS_DIRECTIONS[up]) < MAX_RELATIVE_HEIGHT * extents.min()
    # Without a ceiling it may be a wall with shelves, so it must face a conventional up axis.
    has_ceiling = AXES[AXES.index(up) - 3] in floors
    is_conventional = up == "z" or (up == "y" and ("z" not in floors or "-z" in floors))
    return (
        up
        if (furniture_scores[up] > MIN_FURNITURE_FRACTION or is_open_ground)
        and is_low
        and (has_ceiling or is_conventional)
        else None
    )
