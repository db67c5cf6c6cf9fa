"""Pinhole cameras with lens distortion.

A camera looks down its −Z axis, with +X to the right and +Y up, as in OpenGL. Pixel coordinates run right and
down from the image's top left corner, so the center of the first pixel is (0.5, 0.5).
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace

import numpy as np

MAX_IMAGE_SIDE = 8192  # pixels: above an 8K display; rendering at this size takes a few gigabytes
UNDISTORT_ITERATIONS = 10  # Newton's method needs about five in the corners of a wide-angle image
FINITE_DIFFERENCE_STEP = 1e-6  # for the distortion's Jacobian: far above rounding, far below its curvature
ROLL_VARIANCE = 0.003  # square radians: a handheld camera rolls by about three degrees
MIN_MEAN_UP_LENGTH = 0.15  # cameras whose unit +Y axes have a shorter mean are looking straight down
MAX_FORWARD_FACING_ANGLE = np.radians(25)  # between any optical axis and the mean: about half a field of view


@dataclass(frozen=True)
class Lens:
    """Radial and tangential distortion in OpenCV's model, in normalized image coordinates (y down)."""

    k1: float = 0.0
    k2: float = 0.0
    k3: float = 0.0
    p1: float = 0.0
    p2: float = 0.0

    def distort(self, points: np.ndarray) -> np.ndarray:
        """Apply the distortion to `points` [N, 2]."""
        x, y = points.T
        r2 = x * x + y * y
        radial = 1 + r2 * (self.k1 + r2 * (self.k2 + r2 * self.k3))
        distorted_x = x * radial + 2 * self.p1 * x * y + self.p2 * (r2 + 2 * x * x)
        distorted_y = y * radial + 2 * self.p2 * x * y + self.p1 * (r2 + 2 * y * y)
        return np.stack([distorted_x, distorted_y], axis=1)

    def undistort(self, distorted: np.ndarray) -> np.ndarray:
        """Invert `distort` for the points `distorted` [N, 2], by Newton's method."""
        if not any(astuple(self)):
            return distorted
        step_x, step_y = FINITE_DIFFERENCE_STEP * np.eye(2)
        points = distorted
        for _ in range(UNDISTORT_ITERATIONS):
            current = self.distort(points)
            # The Jacobian is [[a, b], [c, d]] / FINITE_DIFFERENCE_STEP, and Cramer's rule inverts it.
            a, c = (self.distort(points + step_x) - current).T
            b, d = (self.distort(points + step_y) - current).T
            x, y = (distorted - current).T * (FINITE_DIFFERENCE_STEP / (a * d - b * c))
            points = points + np.stack([d * x - b * y, a * y - c * x], axis=1)
        return points


@dataclass(frozen=True)
class Camera:
    """A camera's pose and intrinsics."""

    world_from_camera: np.ndarray  # float64 [4, 4]
    size: tuple[int, int]  # width and height in pixels
    focal: tuple[float, float]  # the focal lengths (fx, fy) in pixels
    centre: tuple[float, float]  # the principal point (cx, cy) in pixels
    lens: Lens = Lens()

    @property
    def position(self) -> np.ndarray:
        return self.world_from_camera[:3, 3]

    @property
    def pixel_angle(self) -> float:
        """The angle in radians that a pixel subtends on the optical axis."""
        return 1 / min(self.focal)

    def pixels(self) -> np.ndarray:
        """The centers [height · width, 2] of all pixels, in row-major order."""
        width, height = self.size
        x, y = np.meshgrid(np.arange(width) + 0.5, np.arange(height) + 0.5)
        return np.stack([x.ravel(), y.ravel()], axis=1)

    def directions(self, pixels: np.ndarray) -> np.ndarray:
        """The unit world-space directions [N, 3] of the rays through the coordinates `pixels` [N, 2]."""
        x, y = self.lens.undistort((pixels - self.centre) / self.focal).T
        camera_directions = np.stack([x, -y, -np.ones_like(x)], axis=1)
        return normalize_vectors(camera_directions @ self.world_from_camera[:3, :3].T)

    def project(self, points: np.ndarray) -> np.ndarray:
        """The pixel coordinates [N, 2] of `points` [N, 3] in front of the camera."""
        x, y, z = np.linalg.inv(self.world_from_camera[:3, :3]) @ (points - self.position).T
        return self.lens.distort(np.stack([x / -z, y / z], axis=1)) * self.focal + self.centre

    def compute_depths(self, points: np.ndarray) -> np.ndarray:
        """The depths [...] of `points` [..., 3] along the optical axis, positive in front of the camera."""
        return (self.position - points) @ normalize_vectors(self.world_from_camera[:3, 2])

    def downscale(self, factor: int) -> "Camera":
        """The same view with one pixel for each block of `factor` × `factor` pixels. The size rounds up."""
        width, height = self.size
        fx, fy = self.focal
        cx, cy = self.centre
        size = (width + factor - 1) // factor, (height + factor - 1) // factor
        return replace(self, size=size, focal=(fx / factor, fy / factor), centre=(cx / factor, cy / factor))

    def resize(self, size: tuple[int, int]) -> "Camera":
        """The same view with the image resampled to `size`."""
        fx, fy = self.focal
        cx, cy = self.centre
        scale_x, scale_y = size[0] / self.size[0], size[1] / self.size[1]
        return replace(
            self, size=size, focal=(fx * scale_x, fy * scale_y), centre=(cx * scale_x, cy * scale_y)
        )

    def rotate_image(self, quarter_turns: int) -> "Camera":
        """The same view with the image rotated counterclockwise, as by `numpy.rot90`."""
        if quarter_turns % 4 == 0:
            return self
        width, height = self.size
        fx, fy = self.focal
        cx, cy = self.centre
        right, up, back, position = self.world_from_camera.T
        pose = np.column_stack([-up, right, back, position])
        lens = replace(self.lens, p1=-self.lens.p2, p2=self.lens.p1)
        return Camera(pose, (height, width), (fy, fx), (cy, width - cx), lens).rotate_image(quarter_turns - 1)


def get_optical_axes(cameras: Sequence[Camera]) -> tuple[np.ndarray, np.ndarray]:
    """The positions [N, 3] and unit view directions [N, 3] of `cameras`."""
    poses = np.stack([camera.world_from_camera[:3] for camera in cameras])
    return poses[..., 3], -normalize_vectors(poses[..., 2])


def is_forward_facing(cameras: Sequence[Camera]) -> bool:
    """Whether every view direction of `cameras` is within MAX_FORWARD_FACING_ANGLE of their mean."""
    _, view_directions = get_optical_axes(cameras)
    cosines = view_directions @ normalize_vectors(view_directions.mean(axis=0))
    return bool(cosines.min() > np.cos(MAX_FORWARD_FACING_ANGLE))


def find_focus_point(cameras: Sequence[Camera], regularization: float) -> np.ndarray:
    """The point [3] with the least squared distance to the optical axes of `cameras`.

    `regularization` weights the squared distance to their positions, so that parallel axes have a solution.
    """
    positions, directions = get_optical_axes(cameras)
    projectors = (1 + regularization) * np.eye(3) - directions[:, :, None] * directions[:, None]
    return np.linalg.solve(projectors.sum(axis=0), np.einsum("nij,nj->i", projectors, positions))


def estimate_up_vector(cameras: Sequence[Camera]) -> np.ndarray:
    """The unit up vector [3] of the world, assuming that `cameras` pitch freely but hardly roll.

    It is the direction most nearly orthogonal to every camera's +X axis, with the mean +Y axis as a prior.
    """
    camera_axes = np.stack([camera.world_from_camera[:3, :3].T for camera in cameras], axis=1)
    x_axes, y_axes, z_axes = normalize_vectors(camera_axes)
    prior = y_axes.mean(axis=0)
    if np.linalg.norm(prior) <= MIN_MEAN_UP_LENGTH:
        prior = prior + z_axes.mean(axis=0)
    covariance = x_axes.T @ x_axes / len(cameras) + ROLL_VARIANCE * np.eye(3)
    return normalize_vectors(np.linalg.solve(covariance, prior))


def look_at(position: np.ndarray, target: np.ndarray, up: np.ndarray) -> np.ndarray:
    """The `world_from_camera` [4, 4] of a camera with no roll. `up` must not be parallel to its view."""
    back = normalize_vectors(position - target)
    right = normalize_vectors(np.cross(up, back))
    return np.vstack([np.column_stack([right, np.cross(back, right), back, position]), [0, 0, 0, 1]])


def normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    """`vectors` [..., 3] scaled to unit length. A zero vector stays zero."""
    lengths = np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None]
    return vectors / np.where(lengths > 0, lengths, 1)
