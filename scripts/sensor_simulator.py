"""Simulated scans of random surface patches, to train and test the tiles on.

A patch is a height field over a disk. Lengths are in the finest cells that its scan is expected to resolve.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from mfn3d.sdf.samples import CELL_SIZE_PER_NOISE, CELL_SIZE_PER_SPACING

type HeightField = Callable[[np.ndarray], np.ndarray]  # from [N, 2] to [N]

SHAPES = ("plane", "quadric", "organic", "organic", "organic", "crease", "corner", "sheet")
SENSORS = ("clean", "white", "stereo", "layered")
PATCH_RADIUS = 11.0
MAX_AREA_RATIO = 2.0  # of a height field over its disk; steeper parts are sampled more sparsely
NOISE_RANGE_SPACINGS = (0.15, 1.5)
WAVE_COUNT = 40
NORMAL_NEIGHBOR_COUNT = 24


class Surface(NamedTuple):
    compute_heights: HeightField
    thickness: float  # of a thin sheet, or infinity

    def evaluate(self, points: np.ndarray) -> np.ndarray:
        """The signed distance [N] at `points` [N, 3], to first order."""
        heights = points[:, 2] - self.compute_heights(points[:, :2])
        return np.maximum(heights, -self.thickness - heights) * self._compute_normals(points[:, :2])[:, 2]

    def sample(
        self, radius: float, spacing: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Random points [N, 3] over a disk of `radius`, one per `spacing`² of area, and their normals."""
        side_count = 2 if np.isfinite(self.thickness) else 1
        count = round(side_count * MAX_AREA_RATIO * (2 * radius / spacing) ** 2)
        positions = rng.uniform(-radius, radius, (count, 2))
        positions = positions[np.linalg.norm(positions, axis=1) < radius]
        normals = self._compute_normals(positions)
        points = np.column_stack([positions, self.compute_heights(positions)])
        if side_count == 2:
            points[::2, 2] -= self.thickness
            normals[::2] *= -1
        is_accepted = rng.uniform(0, MAX_AREA_RATIO, len(points)) * abs(normals[:, 2]) < 1
        return points[is_accepted], normals[is_accepted]

    def _compute_normals(self, positions: np.ndarray) -> np.ndarray:
        heights, step = self.compute_heights(positions), 1e-6
        slopes = [(self.compute_heights(positions + shift) - heights) / step for shift in step * np.eye(2)]
        normals = np.column_stack([-slopes[0], -slopes[1], np.ones(len(positions))])
        return normals / np.linalg.norm(normals, axis=1, keepdims=True)


def create_surface(shape: str, rng: np.random.Generator) -> Surface:
    """A random surface of one of `SHAPES`."""
    is_curved = shape in ("quadric", "organic") or (shape != "plane" and rng.random() < 0.5)
    curvatures = is_curved * rng.normal(size=2) * _sample_log_uniform(0.01, 0.08, rng)
    face_count = {"crease": 2, "corner": 3}.get(shape, 1)
    angles = 2 * np.pi * np.arange(face_count) / face_count + rng.uniform(0, np.pi)
    face_slopes = (face_count > 1) * rng.uniform(0.3, 1.1) * np.array([np.cos(angles), np.sin(angles)])
    convexity = rng.choice([-1, 1])

    # Each octave of an organic surface has a similar slope, with a random trend toward smooth or rough.
    wavelengths = _sample_log_uniform(2.0, 30.0, rng, WAVE_COUNT)
    roughness = (shape == "organic") * _sample_log_uniform(0.08, 0.5, rng)
    slopes = roughness * (wavelengths / 10) ** rng.uniform(0.3, 1.5)
    compute_relief = _create_waves(2 * np.pi / wavelengths, slopes * wavelengths / (2 * np.pi), rng)
    compute_envelope = _create_waves(np.full(4, 0.4), np.full(4, 0.4), rng)

    def compute_heights(positions: np.ndarray) -> np.ndarray:
        heights = positions**2 @ curvatures / 2 + convexity * (positions @ face_slopes).max(1)
        if roughness:
            heights += compute_relief(positions) * (1 + compute_envelope(positions))
        return heights

    return Surface(compute_heights, rng.uniform(2, 5) if shape == "sheet" else np.inf)


def scan_surface(surface: Surface, sensor: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The points [N, 3] and normals [N, 3] that one of `SENSORS` measures."""
    if sensor == "clean":
        return surface.sample(PATCH_RADIUS, 1 / CELL_SIZE_PER_SPACING, rng)
    noise_spacings = _sample_log_uniform(*NOISE_RANGE_SPACINGS, rng)
    spacing = 1 / max(CELL_SIZE_PER_SPACING, CELL_SIZE_PER_NOISE * noise_spacings)
    points, normals = surface.sample(PATCH_RADIUS, spacing, rng)
    errors = simulate_errors(points, normals, spacing, sensor, rng)
    points = points + noise_spacings * spacing * errors
    return points, estimate_normals(points, normals)


def simulate_errors(
    points: np.ndarray, normals: np.ndarray, spacing: float, sensor: str, rng: np.random.Generator
) -> np.ndarray:
    """Measurement errors [N, 3] of about unit deviation, for a noisy one of `SENSORS`.

    Stereo errors are heavy-tailed and correlated within a view. Layered views are also misregistered.
    """
    if sensor == "white":
        return rng.normal(size=points.shape)
    view_count = rng.integers(2, 7)
    view_indices = rng.integers(view_count, size=len(points))
    is_stereo = sensor == "stereo"
    correlated_fraction = rng.uniform(0.2, 0.8) if is_stereo else rng.uniform(0, 0.4)
    correlation_length = spacing * np.sqrt(view_count) * _sample_log_uniform(0.7, 3.0, rng)
    depths = rng.standard_t(3, len(points)) * 0.8 if is_stereo else rng.normal(size=len(points))
    depths *= np.sqrt(1 - correlated_fraction)
    layer_offsets = rng.normal(0, 0.2 if is_stereo else 0.7, view_count)
    depths += (layer_offsets - layer_offsets.mean())[view_indices]
    for view in range(view_count):
        wave_vectors = rng.normal(0, 1 / correlation_length, (3, WAVE_COUNT))
        phases = points[view_indices == view] @ wave_vectors + rng.uniform(0, 2 * np.pi, WAVE_COUNT)
        depths[view_indices == view] += np.sin(phases).sum(1) * np.sqrt(2 * correlated_fraction / WAVE_COUNT)
    return depths[:, None] * (normals + rng.normal(0, 0.3, (view_count, 3))[view_indices])


def estimate_normals(points: np.ndarray, true_normals: np.ndarray) -> np.ndarray:
    """Normals [N, 3] by principal components, with the signs of `true_normals`."""
    _, neighbor_indices = KDTree(points).query(points, NORMAL_NEIGHBOR_COUNT)
    neighborhoods = points[neighbor_indices]
    neighborhoods -= neighborhoods.mean(1, keepdims=True)
    normals = np.linalg.eigh(neighborhoods.mT @ neighborhoods).eigenvectors[:, :, 0]
    return np.where((normals * true_normals).sum(1, keepdims=True) < 0, -normals, normals)


def _create_waves(wavenumbers: np.ndarray, amplitudes: np.ndarray, rng: np.random.Generator) -> HeightField:
    """A sum of plane waves in random directions, whose mean square is that of `amplitudes`."""
    angles, phases = rng.uniform(0, 2 * np.pi, (2, len(wavenumbers)))
    wave_vectors = wavenumbers * np.array([np.cos(angles), np.sin(angles)])
    return lambda positions: np.sin(positions @ wave_vectors + phases) @ amplitudes * np.sqrt(2 / len(phases))


def _sample_log_uniform(
    low: float, high: float, rng: np.random.Generator, count: int | None = None
) -> np.ndarray:
    return np.exp(rng.uniform(np.log(low), np.log(high), count))
