"""A turntable camera, which cannot roll. It is in view space, where Y is up and the scene has radius 1."""

import math
from dataclasses import dataclass, replace

import numpy as np

from mfn3d.data.camera import Camera, look_at

UP = np.array([0.0, 1.0, 0.0])
FIELD_OF_VIEW_DEGREES = 40.0  # vertical
IMAGE_PLANE_HEIGHT = 2 * math.tan(math.radians(FIELD_OF_VIEW_DEGREES) / 2)  # at unit distance
ROTATION_SPEED = 4.0  # radians per viewport height
MAX_ELEVATION = math.radians(89.5)  # `look_at` is singular at the poles
MIN_DISTANCE = 1e-4  # any closer, float32 rounding is visible
MAX_DISTANCE = 1e3  # the scene covers about two pixels
FRAMING_FRACTION = 0.9  # of the viewport, which a framed scene fills
FRAMING_ASPECT_RATIO = 1.25  # the viewport shape that framing assumes
MIN_FORESHORTENING = 0.25  # limits the speed of a drag along a vector that points at the camera


@dataclass(frozen=True)
class OrbitCamera:
    """A view of `target`. Angles are in radians, and at azimuth 0 the eye is on the +Z side.

    A `drag` [2] runs right and down, in viewport heights. A `cursor` [2] is the same, from the center.
    """

    target: tuple[float, ...] = (0.0, 0.0, 0.0)
    azimuth: float = 0.0
    elevation: float = 0.0
    distance: float = 3.0

    @classmethod
    def from_eye_and_target(cls, eye: np.ndarray, target: np.ndarray) -> "OrbitCamera":
        x, y, z = eye - target
        elevation = math.atan2(y, math.hypot(x, z))
        return cls(tuple(target.tolist()), math.atan2(x, z), elevation, math.hypot(x, y, z)).clamp()

    @property
    def eye(self) -> np.ndarray:
        horizontal, vertical = math.cos(self.elevation), math.sin(self.elevation)
        back = np.array([horizontal * math.sin(self.azimuth), vertical, horizontal * math.cos(self.azimuth)])
        return self.target + self.distance * back

    @property
    def view_from_camera(self) -> np.ndarray:
        """The pose [4, 4]."""
        return look_at(self.eye, np.array(self.target), UP)

    def to_pinhole_camera(self, size: tuple[int, int]) -> Camera:
        width, height = size
        focal = height / IMAGE_PLANE_HEIGHT
        return Camera(self.view_from_camera, size, (focal, focal), (width / 2, height / 2))

    def clamp(self) -> "OrbitCamera":
        """A copy with `elevation` and `distance` within their limits."""
        elevation = min(max(self.elevation, -MAX_ELEVATION), MAX_ELEVATION)
        distance = min(max(self.distance, MIN_DISTANCE), MAX_DISTANCE)
        return replace(self, elevation=elevation, distance=distance)

    def rotate(self, drag: np.ndarray) -> "OrbitCamera":
        yaw, pitch = (ROTATION_SPEED * drag).tolist()
        return replace(self, azimuth=self.azimuth - yaw, elevation=self.elevation + pitch).clamp()

    def pan(self, drag: np.ndarray) -> "OrbitCamera":
        target = self.target - self._unproject_drag(drag)
        return replace(self, target=tuple(target.tolist()))

    def zoom(self, factor: float, cursor: np.ndarray) -> "OrbitCamera":
        """Multiply `distance` by `factor`, keeping the point under `cursor` at the target's depth fixed."""
        zoomed = replace(self, distance=self.distance * factor).clamp()
        return zoomed.pan(cursor * (1 - self.distance / zoomed.distance))

    def retarget(self, cursor: np.ndarray, depth: float) -> "OrbitCamera":
        """Keep the eye, and look at the point under `cursor` at `depth`."""
        ray = self.pan(-cursor).target - self.eye
        return OrbitCamera.from_eye_and_target(self.eye, self.eye + depth / self.distance * ray)

    def project_drag(self, drag: np.ndarray, vector: np.ndarray) -> float:
        """The multiple of `vector` [3], placed at the target, whose projection best matches `drag`."""
        projected = vector @ self.view_from_camera[:3, :2]
        squared_length = max(projected @ projected, MIN_FORESHORTENING**2 * (vector @ vector))
        return float(vector @ self._unproject_drag(drag) / squared_length)

    def frame_points(self, points: np.ndarray) -> "OrbitCamera":
        """Keep the view direction, and move so that `points` [N, 3] fill the viewport."""
        axes = self.view_from_camera[:3, :3]
        local_points = points @ axes
        lateral, depths = local_points[:, :2], local_points[:, 2:]
        slopes = FRAMING_FRACTION * IMAGE_PLANE_HEIGHT / 2 * np.array([FRAMING_ASPECT_RATIO, 1])
        # Each side plane of the frustum touches the points, and the eye is where opposite planes intersect.
        upper = (lateral + slopes * depths).max(0)
        lower = (lateral - slopes * depths).min(0)
        eye_depth = ((upper - lower) / 2 / slopes).max()
        target_depth = (depths.min() + depths.max()) / 2
        target = axes @ np.append((upper + lower) / 2, target_depth)
        return replace(self, target=tuple(target.tolist()), distance=float(eye_depth - target_depth)).clamp()

    def _unproject_drag(self, drag: np.ndarray) -> np.ndarray:
        """The displacement [3] at the target's depth that projects to `drag`."""
        return self.view_from_camera[:3, :2] @ (drag * [1, -1]) * IMAGE_PLANE_HEIGHT * self.distance
