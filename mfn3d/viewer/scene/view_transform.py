"""View space: the scene centered, scaled to radius 1 and rotated to Y up.

The renderer uses float32, which is precise enough in view space even for georeferenced coordinates.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from mfn3d.data.axes import find_nearest_axis, get_y_up_rotation
from mfn3d.data.box import compute_bounds, compute_box_distances, expand_box
from mfn3d.data.camera import estimate_up_vector, normalize_vectors
from mfn3d.data.coordinate_system import METERS_PER_UNIT, Axis, CoordinateSystem
from mfn3d.pointcloud.walls import find_walls, subsample_indices
from mfn3d.viewer.orbit import UP, OrbitCamera
from mfn3d.viewer.protocol import NO_CROP, Crop
from mfn3d.viewer.scene.geometry import Geometry, concatenate_meshes
from mfn3d.viewer.scene.items import SceneItem

GRID_DIRECTIONS = normalize_vectors(np.array(list(product((-1.0, 0.0, 1.0), repeat=3))))
OUTLIER_QUANTILE = 0.01  # the fraction of samples ignored at each end of an axis
OUTLIER_MARGIN = 0.5  # of the size of the remaining samples' box: anything farther out is not framed
BOUNDS_MARGIN = 0.01  # of the longest side, so that a planar scan has a box with volume
UNCROPPED_FRACTIONS = (-9, -9, -9, 10, 10, 10)  # far outside the bounds, which exclude outliers
CROP_PLANE_OFFSET = np.array([0, 0, 0, 1e-3])  # keeps a cropped solid's caps, which lie exactly on the box
HOME_AZIMUTH = math.radians(35)  # a three-quarter view
OBJECT_ELEVATION = math.radians(22)
GROUND_ELEVATION = math.radians(35)  # higher, for rooms and terrain
MIN_HORIZONTAL_COSINE = 0.7  # between the up vector and the normal of a floor or ceiling
WALL_THICKNESS_FRACTION = 0.025  # of the room's depth: includes baseboards, pictures and window frames
MIN_MEAN_NORMAL_LENGTH = 0.4  # a shorter mean of unit normals indicates no dominant direction


class ViewTransform:
    """The map from scene coordinates to view space, with the scene's walls and its initial camera."""

    def __init__(
        self, items: Sequence[SceneItem], placement: CoordinateSystem, up_axis: Axis | None = None
    ) -> None:
        samples = [_sample_item(item) for item in items]
        points = np.concatenate([item_points for item_points, _ in samples])
        normals = np.concatenate([item_normals for _, item_normals in samples])
        self.up_axis = up_axis or placement.up or _detect_up_axis(points, normals)
        self.placement = replace(placement, up=self.up_axis)
        self.bounds = _compute_robust_bounds(points)
        self.radius = math.dist(self.bounds[0], self.bounds[1]) / 2
        radiance_item = next((item for item in items if item.radiance_field), None)
        self.rotation = _correct_tilt(get_y_up_rotation(self.up_axis), radiance_item)

        is_inlier = compute_box_distances(points, self.bounds) == 0
        view_points = self.to_view(points[is_inlier])
        view_normals = normals[is_inlier] @ self.rotation.T
        self.wall_planes, self.is_room = _detect_wall_planes(view_points, view_normals)
        self.home_camera = self._choose_home_camera(view_points, view_normals, radiance_item)

    @property
    def unit_name(self) -> str:
        """The name of the scene's unit of length."""
        for name, meters in METERS_PER_UNIT.items():
            if math.isclose(meters, self.placement.metres_per_unit or 0, rel_tol=1e-4):
                return name
        return "units"

    @property
    def box_edges(self) -> np.ndarray:
        """The edge vectors [3, 3] of `bounds`, in view space."""
        return np.diag(np.ptp(self.bounds, axis=0)) @ self.rotation.T / self.radius

    def to_view(self, points: np.ndarray) -> np.ndarray:
        return (points - self.bounds.mean(0)) @ (self.rotation.T / self.radius)

    def to_scene(self, points: np.ndarray) -> np.ndarray:
        return points @ (self.rotation * self.radius) + self.bounds.mean(0)

    def interpolate_bounds(self, fractions: np.ndarray) -> np.ndarray:
        """The scene coordinates [..., 3] at `fractions` [..., 3] of `bounds`."""
        return self.bounds[0] + fractions * np.ptp(self.bounds, axis=0)

    def compute_crop_box(self, crop: Crop) -> np.ndarray | None:
        """The box [2, 3] of `crop` in scene coordinates. A side at its default value removes nothing."""
        is_cropped = np.not_equal(crop, NO_CROP)
        if not is_cropped.any():
            return None
        return self.interpolate_bounds(np.where(is_cropped, crop, UNCROPPED_FRACTIONS).reshape(2, 3))

    def compute_axis_plane(self, axis: int, fraction: float) -> np.ndarray:
        """The view-space plane [4] normal to a scene `axis`, positive beyond `fraction` of `bounds`."""
        return np.append(self.rotation[:, axis], (0.5 - fraction) * np.linalg.norm(self.box_edges[axis]))

    def compute_crop_planes(self, crop: Crop) -> list[np.ndarray]:
        """The view-space planes [4], positive inside, of the sides of `crop` that differ from NO_CROP."""
        planes = []
        for side in range(6):
            if crop[side] != NO_CROP[side]:
                sign = 1 if side < 3 else -1
                planes.append(sign * self.compute_axis_plane(side % 3, crop[side]) + CROP_PLANE_OFFSET)
        return planes

    def _choose_home_camera(
        self, points: np.ndarray, normals: np.ndarray, radiance_item: SceneItem | None
    ) -> OrbitCamera:
        """The initial camera, for view-space samples `points` [N, 3] with `normals` [N, 3]."""
        if radiance_item and radiance_item.radiance_field:
            field = radiance_item.radiance_field
            if field.space.kind != "object":  # a background is accurate only near the training cameras
                eye = self.to_view(radiance_item.scene_from_file @ field.cameras[0].position)
                return OrbitCamera.from_eye_and_target(eye, np.zeros(3))
        x, y, z = normals.mean(0)
        front_azimuth = math.atan2(x, z) if math.hypot(x, z) > MIN_MEAN_NORMAL_LENGTH else 0  # of a facade
        elevation = GROUND_ELEVATION if self.is_room or y > MIN_MEAN_NORMAL_LENGTH else OBJECT_ELEVATION
        return OrbitCamera(azimuth=front_azimuth + HOME_AZIMUTH, elevation=elevation).frame_points(points)


def _sample_item(item: SceneItem) -> tuple[np.ndarray, np.ndarray]:
    """Points [N, 3] that cover `item`, and their normals [N, 3], which are zero if unknown."""
    if item.radiance_field:
        # With a background, the outer half of the model's domain is contracted from infinity.
        space = item.radiance_field.space
        offsets = GRID_DIRECTIONS / (2 if space.kind == "object" else 4)
        points = space.to_world((0.5 + offsets) * space.size) @ item.scene_from_file.T
        return points, np.zeros_like(points)
    if item.cloud:
        return item.cloud.surface_samples
    if len(item.meshes) == 1:
        return item.meshes[0].surface_samples
    return Geometry.from_mesh(concatenate_meshes(item.meshes)).surface_samples


def _detect_up_axis(points: np.ndarray, normals: np.ndarray) -> Axis:
    from mfn3d.pointcloud.up_axis import find_up_axis

    detected_axis = find_up_axis(points, normals) if normals.any() else None
    # A scan that faces −Z is not upside down. It is in a depth camera's frame, where Y points down.
    is_in_camera_frame = normals[:, 2].mean() < -MIN_MEAN_NORMAL_LENGTH
    return detected_axis or ("-y" if is_in_camera_frame else "z")


def _compute_robust_bounds(points: np.ndarray) -> np.ndarray:
    """The bounding box [2, 3] of `points` [N, 3], excluding distant outliers."""
    core_box = np.quantile(points, [OUTLIER_QUANTILE, 1 - OUTLIER_QUANTILE], axis=0)
    max_distance = OUTLIER_MARGIN * np.ptp(core_box, axis=0).max() or np.inf
    bounds = compute_bounds(points[compute_box_distances(points, core_box) <= max_distance])
    longest_side = np.ptp(bounds, axis=0).max() or 1
    return expand_box(bounds, BOUNDS_MARGIN * longest_side)


def _correct_tilt(rotation: np.ndarray, radiance_item: SceneItem | None) -> np.ndarray:
    """Align `rotation` [3, 3] with the cameras' up vector, since structure from motion gives tilted axes."""
    if not (radiance_item and radiance_item.radiance_field):
        return rotation
    up = estimate_up_vector(radiance_item.radiance_field.cameras)
    if find_nearest_axis(rotation @ up) != "y":  # the user has chosen a different up axis
        return rotation
    right = normalize_vectors(np.cross(up, rotation[2]))
    return np.array([right, up, np.cross(right, up)])


def _detect_wall_planes(points: np.ndarray, normals: np.ndarray) -> tuple[list[np.ndarray], bool]:
    """Planes [4] just inside the ceiling and the outer walls, and whether their normals face inward."""
    has_normal = normals.any(1)
    is_horizontal = abs(normals @ UP) > MIN_HORIZONTAL_COSINE
    planes, inward_cosines = [], []
    # Horizontal surfaces are searched separately, or a large floor would leave too few samples for a wall.
    for mask in is_horizontal, ~is_horizontal:
        indices = np.flatnonzero(mask & has_normal)
        if not len(indices):
            continue
        indices = indices[subsample_indices(len(indices))]
        for wall in find_walls(points[indices], normals[indices]):
            inliers = indices[wall.inliers]
            centroid = points[inliers].mean(0)
            room_depth = np.quantile((points - centroid) @ wall.inward, 1 - OUTLIER_QUANTILE)
            is_floor = wall.inward @ UP >= MIN_HORIZONTAL_COSINE
            if not is_floor and room_depth > 2 * WALL_THICKNESS_FRACTION:
                offset = -centroid @ wall.inward - WALL_THICKNESS_FRACTION * room_depth
                planes.append(np.append(wall.inward, offset))
                inward_cosines.append(normals[inliers].mean(0) @ wall.inward)
    if len(planes) < 2:
        return [], False
    return planes, bool(np.mean(inward_cosines) > MIN_MEAN_NORMAL_LENGTH)
