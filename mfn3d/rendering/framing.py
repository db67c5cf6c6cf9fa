"""Automatic framing: upright cameras around a surface, zoomed so that it fills the image."""

from dataclasses import replace

import numpy as np

from mfn3d.data.camera import Camera, look_at
from mfn3d.data.coordinate_system import Axis
from mfn3d.rendering.ray_casting import Surface, cast_pixel_rays

CAMERA_DISTANCE = 2.4  # in bounding box diagonals: some perspective, with little distortion
CLOSED_SURFACE_ELEVATION = np.radians(18)
# Each with the coverage that it needs, relative to the first. That one is higher, to show a scene's floor.
# The steep ones serve a single depth view, whose axis is often the assumed vertical.
OPEN_SURFACE_ELEVATIONS = ((np.radians(31), 1.0), (np.radians(70), 2.2), (np.radians(-70), 1.7))
INITIAL_AZIMUTH = np.radians(35)  # a three-quarter view, to the right of the front
PREVIEW_COUNT = 4  # low-resolution views that sample the visible surface
PREVIEW_SIZE, COVERAGE_PREVIEW_SIZE = 256, 96  # pixels per side
MIN_COVERAGE_GAIN = 1.1  # another side of an open surface replaces the front if it covers this much more
IMAGE_MARGIN = 0.04  # the fraction of the image that stays empty on each side


def get_up_vector(up: Axis | None) -> np.ndarray:
    """The unit vector [3] of the axis `up`, which defaults to +Z."""
    up = up or "z"
    sign = -1 if up.startswith("-") else 1
    return sign * np.eye(3)["xyz".index(up[-1])]


def create_orbit_cameras(
    surface: Surface, up: np.ndarray, size: tuple[int, int], count: int, *, is_closed: bool
) -> list[Camera]:
    """`count` cameras with equal intrinsics, evenly spaced on a circle from a three-quarter view."""
    front = np.array([0.0, 0.0, up[1]] if up[1] else [0.0, -1.0, 0.0])  # as in glTF, or else as in Blender

    def create_ring(first_azimuth: float, elevation: float, camera_count: int, side: int) -> list[Camera]:
        azimuths = first_azimuth + np.arange(camera_count) * 2 * np.pi / camera_count
        directions = [compute_direction(front, up, azimuth, elevation) for azimuth in azimuths]
        return [create_bounding_camera(surface, direction, up, side) for direction in directions]

    def find_visible_points(camera: Camera) -> np.ndarray:
        return cast_pixel_rays(surface, camera, camera.pixels())[1]

    azimuth, elevation = INITIAL_AZIMUTH, CLOSED_SURFACE_ELEVATION
    if not is_closed:  # only its scanned side is visible, so take the view that shows the most
        scores = []
        for candidate_elevation, min_gain in OPEN_SURFACE_ELEVATIONS:
            ring = create_ring(INITIAL_AZIMUTH, candidate_elevation, PREVIEW_COUNT, COVERAGE_PREVIEW_SIZE)
            scores.append([len(find_visible_points(camera)) / min_gain for camera in ring])
        scores[0][0] *= MIN_COVERAGE_GAIN
        elevation_index, azimuth_index = divmod(int(np.argmax(scores)), PREVIEW_COUNT)
        azimuth += azimuth_index * 2 * np.pi / PREVIEW_COUNT
        elevation = OPEN_SURFACE_ELEVATIONS[elevation_index][0]

    # An orbit must contain every side of the surface, but a single view only its own visible points.
    previews = create_ring(azimuth, elevation, PREVIEW_COUNT if count > 1 else 1, PREVIEW_SIZE)
    points = np.concatenate([find_visible_points(camera) for camera in previews])
    cameras = create_ring(azimuth, elevation, count, PREVIEW_SIZE)
    return _zoom_to_fit(cameras, points if len(points) else surface.bounds, size)


def _zoom_to_fit(cameras: list[Camera], points: np.ndarray, size: tuple[int, int]) -> list[Camera]:
    """Give `cameras` the common intrinsics with which `points` [N, 3] fill an image of `size`."""
    pixels = np.concatenate([camera.project(points) for camera in cameras])
    lower, upper = pixels.min(axis=0) - 0.5, pixels.max(axis=0) + 0.5
    zoom = (1 - 2 * IMAGE_MARGIN) * (size / (upper - lower)).min()
    principal_point = tuple(np.divide(size, 2) + zoom * (cameras[0].centre - (lower + upper) / 2))
    focal = zoom * cameras[0].focal[0]
    return [replace(camera, size=size, focal=(focal, focal), centre=principal_point) for camera in cameras]


def create_bounding_camera(surface: Surface, direction: np.ndarray, up: np.ndarray, side: int) -> Camera:
    """A camera of `side` × `side` pixels that exactly contains the bounding sphere of `surface`.

    `direction` [3] is the unit vector from the sphere's center to the camera.
    """
    center = surface.bounds.mean(axis=0)
    diagonal = np.linalg.norm(np.ptp(surface.bounds, axis=0))
    focal = side * np.sqrt(CAMERA_DISTANCE**2 - 0.25)
    pose = look_at(center + CAMERA_DISTANCE * diagonal * direction, center, up)
    return Camera(pose, (side, side), (focal, focal), (side / 2, side / 2))


def compute_direction(front: np.ndarray, up: np.ndarray, azimuth: float, elevation: float) -> np.ndarray:
    """The unit vector [3] at `elevation`, and at `azimuth` counterclockwise from `front` about `up`."""
    horizontal = np.cos(azimuth) * front + np.sin(azimuth) * np.cross(up, front)
    return np.cos(elevation) * horizontal + np.sin(elevation) * up
