"""Choosing a capture's scene transform from its cameras, silhouettes and sparse points."""

import math

import numpy as np
from scipy.ndimage import maximum_filter

from mfn3d.core.errors import InputError
from mfn3d.data.camera import Camera, find_focus_point, get_optical_axes, is_forward_facing, look_at
from mfn3d.data.capture import Capture, Photograph
from mfn3d.radiance.depth_priors import project_points_in_view
from mfn3d.radiance.scene_transform import SceneTransform

MIN_TRANSPARENT_BORDER_FRACTION = 0.8  # of the photographs' borders, for a capture of a bounded object
HULL_RESOLUTION, HULL_VIEW_COUNT = 64, 32  # the visual hull only positions a box, so it can be coarse
MIN_HULL_VIEW_FRACTION = 0.5  # of the views, whose images must contain a point of the object
SILHOUETTE_RESOLUTION = 50  # blocks across a photograph

DEFAULT_NEAR_BASELINES = 2.0  # the near depth of a forward-facing scene without depth data
MIN_FRUSTUM_DEPTH = 0.1  # of its box, relative to the width

INNER_CUBE_FRACTION = 0.5  # of the cameras' distance: the half-side of the cube that is not contracted
NEAR_DISTANCE_FRACTION = 0.3  # of the closest camera's distance. Nearer samples would only create floaters
FOCUS_REGULARIZATION = 1e-3  # keeps the focus finite when the cameras' axes are parallel
OUTLIER_FRACTION = 0.02  # of the sparse points
MAX_DEPTH_POINT_COUNT = 10_000  # enough sparse points for that quantile


def choose_scene_transform(capture: Capture) -> SceneTransform:
    """A box around an object on a transparent background, a frustum, or else a contraction of all space."""
    cameras = capture.cameras
    positions, _ = get_optical_axes(cameras)
    baseline = float(np.linalg.norm(positions - positions.mean(0), axis=1).max())
    if not baseline > 1e-12 * np.abs(positions).max():
        raise InputError(
            "All the photographs are taken from one position, so they show no depth. Move between them."
        )
    focus = find_focus_point(cameras, FOCUS_REGULARIZATION)
    if _has_transparent_borders(capture):
        box = _bound_visual_hull(capture, focus)
        if box is not None:
            return _create_box_transform(cameras, box)
    near_depth = _estimate_near_depth(capture) or DEFAULT_NEAR_BASELINES * baseline
    if is_forward_facing(cameras) and baseline < near_depth:
        return _create_frustum_transform(cameras, near_depth, baseline)
    return _create_contracted_transform(capture, focus)


def _create_box_transform(cameras: list[Camera], box: np.ndarray) -> SceneTransform:
    center = box.mean(0)
    extents = box[1] - box[0]
    scale = 1 / extents.max()
    footprints = [np.linalg.norm(camera.position - center) * camera.pixel_angle for camera in cameras]
    return SceneTransform(
        center=center,
        projection=np.diag([scale, scale, scale, 1]),
        size=extents / extents.max(),
        pixel_size=float(np.median(footprints) * scale),
    )


def _create_frustum_transform(cameras: list[Camera], near_depth: float, baseline: float) -> SceneTransform:
    """x and y span the mean camera's image plane, and z spans the disparity of the outermost camera."""
    positions, axes = get_optical_axes(cameras)
    center = positions.mean(0)
    mean_pose = look_at(np.zeros(3), axes.mean(0), cameras[0].world_from_camera[:3, 1])
    right, up, back = mean_pose[:3, :3].T
    projected_corners = []
    for camera in cameras:
        far_corners = camera.directions(np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * camera.size)
        offset = camera.position - center
        near_distances = (near_depth + offset @ back) / -(far_corners @ back)
        near_corners = offset + far_corners * near_distances[:, None]
        for corners in far_corners, near_corners:
            depths = -(corners @ back)
            projected_corners.append(np.column_stack([corners @ right, corners @ up]) / depths[:, None])
    lower, upper = np.min(projected_corners, axis=(0, 1)), np.max(projected_corners, axis=(0, 1))
    midpoint = (lower + upper) / 2
    width = (upper - lower).max()
    depth = np.clip(baseline / near_depth, MIN_FRUSTUM_DEPTH * width, width)

    projection = np.zeros((4, 4))
    projection[0, :3] = (right + midpoint[0] * back) / width
    projection[1, :3] = (up + midpoint[1] * back) / width
    projection[2, :3] = -back * depth / 2 / width
    projection[2, 3] = -near_depth * depth / width
    projection[3, :3] = -back
    return SceneTransform(
        center=center,
        projection=projection / near_depth,
        size=np.append(upper - lower, depth) / width,
        pixel_size=float(np.median([camera.pixel_angle for camera in cameras]) / width),
    )


def _create_contracted_transform(capture: Capture, focus: np.ndarray) -> SceneTransform:
    positions, axes = get_optical_axes(capture.cameras)
    distances = np.linalg.norm(positions - focus, axis=1)
    focus_cosines = np.einsum("ni,ni->n", focus - positions, axes) / distances.clip(1e-300)
    if np.median(focus_cosines) > 0.5:  # the cameras face a subject
        subject_distance = np.median(distances)
        radius = INNER_CUBE_FRACTION * subject_distance
        near_distance = NEAR_DISTANCE_FRACTION * distances.min()
    else:  # the cameras face outward, as in a room: the inner cube contains them
        focus = positions.mean(0)
        subject_distance = radius = np.linalg.norm(positions - focus, axis=1).max()
        near_distance = NEAR_DISTANCE_FRACTION * radius
    pixel_angle = np.median([camera.pixel_angle for camera in capture.cameras])
    return SceneTransform(
        center=focus,
        projection=np.diag([1 / radius, 1 / radius, 1 / radius, 1]),
        size=np.ones(3),
        pixel_size=float(pixel_angle * subject_distance / (4 * radius)),
        is_contracted=True,
        near_distance=float(min(near_distance, _estimate_near_depth(capture) or np.inf)),
    )


def _estimate_near_depth(capture: Capture) -> float | None:
    """The depth at which the scene starts, less a margin, or None if the capture has no depth data."""
    if capture.depths:
        return 0.9 * capture.depths[0]
    if capture.points is None:
        return None
    points = capture.points[:: len(capture.points) // MAX_DEPTH_POINT_COUNT + 1]
    near_depths = []
    for camera in capture.cameras:
        _, _, depths = project_points_in_view(camera, points)
        if len(depths):
            near_depths.append(np.quantile(depths, OUTLIER_FRACTION))
    return 0.8 * float(min(near_depths)) if near_depths else None


def _has_transparent_borders(capture: Capture) -> bool:
    alphas = [photograph.alpha for photograph in capture.photographs if photograph.alpha is not None]
    borders = [np.concatenate([alpha[0], alpha[-1], alpha[:, 0], alpha[:, -1]]) for alpha in alphas]
    return sum((border == 0).mean() for border in borders) >= MIN_TRANSPARENT_BORDER_FRACTION * len(capture)


def _bound_visual_hull(capture: Capture, focus: np.ndarray) -> np.ndarray | None:
    """The bounding box [2, 3] of the points that no silhouette excludes, or None if there are none."""
    radius = np.median([np.linalg.norm(camera.position - focus) for camera in capture.cameras])
    photographs = capture.photographs[:: math.ceil(len(capture) / HULL_VIEW_COUNT)]
    silhouettes = [_compute_silhouette(photograph) for photograph in photographs]
    box = np.array([focus - radius, focus + radius])
    for _ in range(2):  # once to locate the object, and once to tighten the box
        cell_size = (box[1] - box[0]) / HULL_RESOLUTION
        points = box[0] + cell_size * (np.indices((HULL_RESOLUTION,) * 3).reshape(3, -1).T + 0.5)
        view_counts = np.zeros(len(points))
        for photograph, (silhouette, block_size) in zip(photographs, silhouettes, strict=True):
            indices, pixels, _ = project_points_in_view(photograph.camera, points)
            columns, rows = (pixels // block_size).astype(int).T
            view_counts[indices] += 1
            is_kept = np.ones(len(points), bool)
            is_kept[indices] = silhouette[rows, columns]
            points, view_counts = points[is_kept], view_counts[is_kept]
        points = points[view_counts >= MIN_HULL_VIEW_FRACTION * len(photographs)]
        if not len(points):
            return None
        box = np.array([points.min(0) - 2 * cell_size, points.max(0) + 2 * cell_size])
    return box


def _compute_silhouette(photograph: Photograph) -> tuple[np.ndarray, int]:
    """A dilated mask of the pixel blocks that may contain the object, and the size of a block in pixels."""
    mask = np.ones(photograph.pixels.shape[:2], bool) if photograph.alpha is None else photograph.alpha > 0
    if photograph.mask is not None:
        mask |= ~photograph.mask
    block_size = math.ceil(max(mask.shape) / SILHOUETTE_RESOLUTION)
    for axis in 0, 1:
        mask = np.logical_or.reduceat(mask, np.arange(0, mask.shape[axis], block_size), axis)
    return maximum_filter(mask, 3), block_size
