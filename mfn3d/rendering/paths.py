"""Smooth camera paths for videos of a capture. They stay near its cameras, where the scene is constrained."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.sparse.csgraph import minimum_spanning_tree, shortest_path
from scipy.spatial.distance import cdist

from mfn3d.data.camera import (
    Camera,
    estimate_up_vector,
    find_focus_point,
    get_optical_axes,
    is_forward_facing,
    look_at,
    normalize_vectors,
)

type CameraMotion = Literal["orbit", "forward-facing", "walk-through"]
type Trajectory = tuple[np.ndarray, np.ndarray]
"""Positions [N, 3] and view directions [N, 3], which need not have unit length."""

MIN_ORBIT_COSINE = np.cos(np.radians(25))  # on average, the focus point of an orbit is in the field of view
MAX_AXIAL_SPREAD_RATIO = 2  # cameras spread this much more along their view than across it are a walk-through
FOCUS_REGULARIZATION = 1e-6  # keeps the focus point of parallel optical axes finite
MAX_AZIMUTH_GAP = np.radians(70)  # a full orbit would cross a wider gap with no photograph of the scene
AZIMUTH_BANDWIDTH = np.radians(35)  # of the kernel that smooths the cameras' radii and elevations
MAX_ORBIT_ELEVATION = np.radians(70)  # avoids the pole, where the image spins about its center
MAX_LEVEL_PITCH = np.radians(80)  # a steeper view has no horizon to keep level
OSCILLATION_AMPLITUDE = 1.2  # standard deviations of the camera positions: about 70% of their extent
WALK_SMOOTHING = 1.0  # a Gaussian's deviation in camera intervals, which rounds corners only slightly
WALK_SAMPLE_COUNT = 4096  # more than the frames of any video


def camera_path(
    cameras: Sequence[Camera], count: int, up: np.ndarray | None = None, depth: float | None = None
) -> list[Camera]:
    """`count` undistorted cameras with no roll, and the size and focal lengths of the first of `cameras`.

    The path is a closed loop, except for a walk-through. `up` [3] is estimated by default. `depth` is the
    distance to the subject of a forward-facing capture, and is infinite by default.
    """
    if up is None:
        up = estimate_up_vector(cameras)
    phases = np.arange(count) * 2 * np.pi / count
    match classify_camera_motion(cameras):
        case "orbit":
            positions, directions = _plan_orbit(cameras, up, phases)
        case "forward-facing":
            positions, directions = _plan_ellipse(cameras, depth, phases)
        case "walk-through":
            positions, directions = _plan_walk_through(cameras, count)
    if np.abs(normalize_vectors(directions) @ up).max() > np.sin(MAX_LEVEL_PITCH):
        up = cameras[0].world_from_camera[:3, 1]

    width, height = cameras[0].size
    path = []
    for position, direction in zip(positions, directions, strict=True):
        pose = look_at(position, position + direction, up)
        path.append(Camera(pose, (width, height), cameras[0].focal, (width / 2, height / 2)))
    return path


def classify_camera_motion(cameras: Sequence[Camera]) -> CameraMotion:
    """Whether `cameras` share one view direction, orbit a subject, or do neither."""
    positions, directions = get_optical_axes(cameras)
    if is_forward_facing(cameras):
        axial_variance = np.var(positions @ normalize_vectors(directions.mean(axis=0)))
        lateral_variance = positions.var(axis=0).sum() - axial_variance
        is_advancing = axial_variance > MAX_AXIAL_SPREAD_RATIO**2 * lateral_variance
        return "walk-through" if is_advancing else "forward-facing"
    focus_directions = normalize_vectors(find_focus_point(cameras, FOCUS_REGULARIZATION) - positions)
    mean_cosine = (focus_directions * directions).sum(axis=1).mean()
    return "orbit" if mean_cosine > MIN_ORBIT_COSINE else "walk-through"


def _plan_orbit(cameras: Sequence[Camera], up: np.ndarray, phases: np.ndarray) -> Trajectory:
    """A full orbit of the focus point, or an oscillation over the azimuths that `cameras` cover."""
    focus = find_focus_point(cameras, FOCUS_REGULARIZATION)
    camera_offsets = get_optical_axes(cameras)[0] - focus
    x_axis = normalize_vectors(np.cross(up, np.eye(3)[np.abs(up).argmin()]))
    y_axis = np.cross(up, x_axis)
    outward = normalize_vectors(camera_offsets)
    camera_radii = np.linalg.norm(camera_offsets, axis=1)
    camera_azimuths = np.arctan2(outward @ y_axis, outward @ x_axis)
    camera_elevations = np.arcsin((outward @ up).clip(-1, 1))

    sorted_azimuths = np.sort(camera_azimuths)
    gaps = np.diff(sorted_azimuths, append=sorted_azimuths[0] + 2 * np.pi)
    if gaps.max() < MAX_AZIMUTH_GAP:
        azimuths = camera_azimuths[0] + phases
        elevation_offsets = np.zeros_like(phases)
    else:
        gap_center = sorted_azimuths[gaps.argmax()] + gaps.max() / 2
        unwrapped = gap_center + (camera_azimuths - gap_center) % (2 * np.pi)
        azimuths = unwrapped.mean() + OSCILLATION_AMPLITUDE * unwrapped.std() * np.sin(phases)
        azimuths = azimuths.clip(unwrapped.min(), unwrapped.max())
        elevation_offsets = camera_elevations.std() / 2 * np.cos(phases)

    # Kernel regression over the azimuth, with a von Mises kernel.
    weights = np.exp(np.cos(azimuths[:, None] - camera_azimuths) / AZIMUTH_BANDWIDTH**2)
    radii = weights @ camera_radii / weights.sum(axis=1)
    elevations = weights @ camera_elevations / weights.sum(axis=1) + elevation_offsets
    elevations = elevations.clip(-MAX_ORBIT_ELEVATION, MAX_ORBIT_ELEVATION)[:, None]
    horizontal = np.outer(np.cos(azimuths), x_axis) + np.outer(np.sin(azimuths), y_axis)
    offsets = radii[:, None] * (np.cos(elevations) * horizontal + np.sin(elevations) * up)
    return focus + offsets, -offsets


def _plan_ellipse(cameras: Sequence[Camera], depth: float | None, phases: np.ndarray) -> Trajectory:
    """An ellipse on the principal axes of the camera positions, aimed at the point at `depth`."""
    positions, directions = get_optical_axes(cameras)
    center = positions.mean(axis=0)
    variances, axes = np.linalg.eigh((positions - center).T @ (positions - center) / len(positions))
    _, minor_axis, major_axis = (OSCILLATION_AMPLITUDE * np.sqrt(variances.clip(min=0)) * axes).T
    offsets = np.outer(np.sin(phases), major_axis) + np.outer(np.cos(phases), minor_axis)
    forward = normalize_vectors(directions.mean(axis=0))
    return center + offsets, forward - offsets / (depth or np.inf)


def _plan_walk_through(cameras: Sequence[Camera], count: int) -> Trajectory:
    """A constant-speed path through `cameras`. A rotation of 1 radian counts as the positions' RMS radius."""
    positions, directions = get_optical_axes(cameras)
    radius = np.sqrt(positions.var(axis=0).sum()) or 1.0
    states = np.hstack([positions, radius * directions])
    waypoints = states[_find_spanning_tree_diameter(states)]
    arc_lengths = np.append(0, np.linalg.norm(np.diff(waypoints, axis=0), axis=1).cumsum())
    sample_lengths = np.linspace(0, arc_lengths[-1], WALK_SAMPLE_COUNT)
    samples = np.column_stack([np.interp(sample_lengths, arc_lengths, column) for column in waypoints.T])
    deviation = WALK_SMOOTHING * WALK_SAMPLE_COUNT / len(waypoints)
    smoothed = gaussian_filter1d(samples, deviation, axis=0, mode="nearest")
    frames = smoothed[np.linspace(0, WALK_SAMPLE_COUNT - 1, count).round().astype(int)]
    return frames[:, :3], frames[:, 3:]


def _find_spanning_tree_diameter(states: np.ndarray) -> list[int]:
    """The indices on the longest path in the minimum spanning tree of `states` [N, 6].

    It recovers the order of capture, which may differ from the order of the files.
    """
    tree = minimum_spanning_tree(cdist(states, states) + np.finfo(np.float32).eps)  # SciPy reads 0 as no edge
    end = int(shortest_path(tree, directed=False, indices=0).argmax())
    lengths, predecessors = shortest_path(tree, directed=False, indices=end, return_predecessors=True)
    path = [int(lengths.argmax())]
    while path[-1] != end:
        path.append(int(predecessors[path[-1]]))
    return path
