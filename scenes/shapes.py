"""Closed, outward-facing meshes to build scenes from. Z is up, and angles are in degrees."""

import numpy as np
import trimesh
from numpy.typing import ArrayLike
from scipy.interpolate import PchipInterpolator
from scipy.spatial.transform import Rotation
from trimesh import Trimesh


def loft_rings(rings: np.ndarray, *, loop: bool = False) -> Trimesh:
    """Return the solid whose surface joins R `rings` of S points, [R, S, 3].

    With `loop` the last ring joins the first, as in a torus. Otherwise each end is capped by a fan, so the
    end rings must be star-shaped about their means.
    """
    vertices = rings.reshape(-1, 3)
    # The vertex indices [R, S] of the four corners of each quad.
    lower_left = np.arange(len(vertices)).reshape(rings.shape[:2])
    lower_right = np.roll(lower_left, -1, axis=1)
    upper_left = np.roll(lower_left, -1, axis=0)
    upper_right = np.roll(lower_right, -1, axis=0)
    joined_rings = slice(None if loop else -1)
    face_groups = [
        np.stack([lower_left, lower_right, upper_right], -1)[joined_rings],
        np.stack([lower_left, upper_right, upper_left], -1)[joined_rings],
    ]
    if not loop:
        first_center = np.full(rings.shape[1], len(vertices))
        last_center = first_center + 1
        face_groups.append(np.stack([first_center, lower_right[0], lower_left[0]], -1))
        face_groups.append(np.stack([last_center, lower_left[-1], lower_right[-1]], -1))
        vertices = np.vstack([vertices, rings[[0, -1]].mean(axis=1)])
    mesh = Trimesh(vertices, np.vstack([faces.reshape(-1, 3) for faces in face_groups]), process=False)
    if mesh.volume < 0:
        mesh.invert()
    return mesh


def cylindrical_to_cartesian(radii: ArrayLike, angles: ArrayLike, heights: ArrayLike) -> np.ndarray:
    """Convert cylindrical coordinates that broadcast to [R, S] into rings [R, S, 3]."""
    r, angle, z = np.broadcast_arrays(radii, np.radians(angles), heights)
    return np.stack([r * np.cos(angle), r * np.sin(angle), z], axis=-1)


def divide_circle(count: int) -> np.ndarray:
    """Return `count` evenly spaced angles around a circle."""
    return np.linspace(0, 360, count, endpoint=False)


def sample_fibonacci_sphere(count: int) -> np.ndarray:
    """Return evenly distributed unit vectors [count, 3]."""
    z = np.linspace(-1, 1, 2 * count + 1)[1::2]
    return cylindrical_to_cartesian(np.sqrt(1 - z**2), np.arange(count) * 180 * (3 - np.sqrt(5)), z)


def create_box(low: ArrayLike, high: ArrayLike) -> Trimesh:
    """The box between two corners."""
    return trimesh.creation.box(bounds=np.array([low, high], dtype=float))


def create_rounded_box(low: ArrayLike, high: ArrayLike, radius: float) -> Trimesh:
    """A box with rounded edges: a sphere cut into octants, each moved out to its corner."""
    low, high = np.asarray(low), np.asarray(high)
    quadrant_angles = np.linspace(0, 90, 10)
    azimuth = np.concatenate([quadrant_angles + start for start in divide_circle(4)])
    elevation = np.radians(np.concatenate([quadrant_angles[1:] - 90, quadrant_angles[:-1]]))[:, None]
    sphere = cylindrical_to_cartesian(np.cos(elevation), azimuth, np.sin(elevation))
    octant_signs = np.ones_like(sphere)
    octant_signs[..., :2] = np.repeat([(1, 1), (-1, 1), (-1, -1), (1, -1)], len(quadrant_angles), axis=0)
    octant_signs[: len(sphere) // 2, :, 2] = -1
    return loft_rings((low + high) / 2 + octant_signs * ((high - low) / 2 - radius) + radius * sphere)


def create_superellipsoid(size: ArrayLike, exponents: ArrayLike = 2.0) -> Trimesh:
    """Σ |2 xᵢ / sizeᵢ|^pᵢ ≈ 1 about the origin: an ellipsoid for p = 2, and a cushion for more."""
    sphere = trimesh.creation.icosphere(4)
    vertices = sphere.vertices
    for _ in range(20):  # fixed-point iteration, which moves each vertex radially onto the surface
        vertices = vertices / (np.abs(vertices) ** exponents).sum(axis=1, keepdims=True) ** (
            1 / np.max(exponents)
        )
    return Trimesh(vertices * np.asarray(size) / 2, sphere.faces, process=False)


def revolve_profile(profile: ArrayLike, *, smooth: bool = False) -> Trimesh:
    """Revolve `profile`, (radius, height) pairs, about Z. `smooth` interpolates them with a spline."""
    pairs = np.asarray(profile, dtype=float)
    if smooth:
        arc_lengths = np.append(0, np.linalg.norm(np.diff(pairs, axis=0), axis=1).cumsum())
        pairs = PchipInterpolator(arc_lengths, pairs)(np.linspace(0, arc_lengths[-1], 64))
    return loft_rings(cylindrical_to_cartesian(pairs[:, :1], divide_circle(64), pairs[:, 1:]))


def create_rod(start: ArrayLike, end: ArrayLike, start_radius: float, end_radius: float) -> Trimesh:
    """A tapered cylinder between two points."""
    axis = np.subtract(end, start)
    mesh = revolve_profile([(start_radius, 0), (end_radius, float(np.linalg.norm(axis)))])
    return mesh.apply_transform(trimesh.geometry.align_vectors((0, 0, 1), axis)).apply_translation(start)


def create_pose(translation: ArrayLike = (0, 0, 0), yaw: float = 0.0, pitch: float = 0.0) -> np.ndarray:
    """Return the matrix [4, 4] that rotates by `pitch` about X, then by `yaw` about Z, then translates."""
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_euler("xz", [pitch, yaw], degrees=True).as_matrix()
    matrix[:3, 3] = translation
    return matrix
