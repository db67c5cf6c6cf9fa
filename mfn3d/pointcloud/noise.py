"""The local noise and point spacing of a scan with normals."""

import numpy as np

from mfn3d.backend.kernels import kernel, parallel_for
from mfn3d.spatial.neighbors import Neighbors, PointTree
from mfn3d.spatial.vectors import add_scaled, dot, load_vector, subtract

WINDOW_SIZE = 256  # consecutive points that share an estimate: accurate to 7%, and robust to a crease
MIN_WINDOW_SIZE = 64  # after subsampling, where each point stands for many
MEDIAN_TO_DEVIATION = 1 / 0.6745  # for the absolute value of a normal variable
MIN_SHEET_COSINE = 0.5  # between the normals of two points on one side of a surface
MAX_NOISE_PER_RADIUS = 0.17  # above this, a neighborhood truncates the noise, and a subsample measures it
SUBSAMPLING_STRIDE = 4  # doubles the radius of a neighborhood
MIN_LINEARITY = 0.9  # the fraction of a neighborhood's variance along one direction; a disc has 0.5
SCAN_LINE_RADIUS_FACTOR = 2.5  # a neighborhood on one scan line understates the spacing between lines
MAX_DENSITY_RATIO = 16  # points this much closer than the median, as at a scanner's pole, add no detail


def estimate_noise_and_spacing(
    points: np.ndarray, normals: np.ndarray, neighbors: Neighbors, window_size: int = WINDOW_SIZE
) -> tuple[np.ndarray, np.ndarray]:
    """The standard deviation [N] along the normal and the spacing [N], for `points` in Morton order.

    On a smooth surface, the offset between two adjacent points is perpendicular to the mean of their normals,
    up to third order. Its remaining component is noise, whatever the shape.
    """
    heights = np.empty(len(points), np.float32)
    parallel_for(_measure_heights, len(points), points, normals, neighbors.indices, heights)
    noise = compute_running_median(heights, window_size) * np.float32(MEDIAN_TO_DEVIATION / np.sqrt(2))
    spacing = estimate_spacing(points, neighbors)

    neighbor_count = neighbors.indices.shape[1]
    radii = compute_running_median(spacing, window_size) * np.sqrt(neighbor_count / np.pi)
    truncated = np.flatnonzero(noise > MAX_NOISE_PER_RADIUS * radii)
    if len(truncated) > len(points) / 100 and len(points) > SUBSAMPLING_STRIDE * WINDOW_SIZE:
        subsample = np.ascontiguousarray(points[::SUBSAMPLING_STRIDE])
        coarse_noise, coarse_spacing = estimate_noise_and_spacing(
            subsample,
            np.ascontiguousarray(normals[::SUBSAMPLING_STRIDE]),
            PointTree(subsample).find_neighbors(subsample, neighbor_count),
            max(window_size // 2, MIN_WINDOW_SIZE),
        )
        noise[truncated] = coarse_noise[truncated // SUBSAMPLING_STRIDE]
        spacing[truncated] = coarse_spacing[truncated // SUBSAMPLING_STRIDE] / SUBSAMPLING_STRIDE**0.5
    return noise, spacing


def estimate_spacing(points: np.ndarray, neighbors: Neighbors) -> np.ndarray:
    """The square root [N] of the area per point, for points on a thin surface."""
    radii, spacing = np.empty((2, len(points)), np.float32)
    parallel_for(_measure_radii, len(points), points, *neighbors, radii)
    parallel_for(_average_radii, len(points), radii, neighbors.indices, spacing)
    return spacing.clip(min=np.median(spacing) / MAX_DENSITY_RATIO)


def compute_running_median(values: np.ndarray, window_size: int) -> np.ndarray:
    """The median [N] of the window that holds each value. The last window overlaps the one before it."""
    window_count = len(values) // window_size
    windows = values[: window_count * window_size].reshape(window_count, window_size)
    medians = np.append(np.sort(windows, axis=1)[:, window_size // 2], np.median(values[-window_size:]))
    return np.repeat(medians, window_size)[: len(values)]


@kernel
def _measure_heights(
    start: int,
    stop: int,
    points: np.ndarray,
    normals: np.ndarray,
    neighbor_indices: np.ndarray,
    heights: np.ndarray,
) -> None:
    """The height of the tangentially nearest neighbor. The nearest in space would favor small heights."""
    for index in range(start, stop):
        point, normal = load_vector(points, index), load_vector(normals, index)
        heights[index], min_squared_tangential = 0, np.inf
        for neighbor in neighbor_indices[index]:
            neighbor_normal = load_vector(normals, neighbor)
            cosine = dot(normal, neighbor_normal)
            if cosine > MIN_SHEET_COSINE:
                offset = subtract(load_vector(points, neighbor), point)
                squared_height = dot(offset, add_scaled(normal, neighbor_normal, 1.0)) ** 2 / (2 + 2 * cosine)
                squared_tangential = dot(offset, offset) - squared_height
                if squared_tangential < min_squared_tangential:
                    heights[index], min_squared_tangential = np.sqrt(squared_height), squared_tangential


@kernel
def _measure_radii(
    start: int,
    stop: int,
    points: np.ndarray,
    neighbor_distances: np.ndarray,
    neighbor_indices: np.ndarray,
    radii: np.ndarray,
) -> None:
    """The radius of each neighborhood, enlarged where it lies along one scan line."""
    for index in range(start, stop):
        point = load_vector(points, index)
        axis = subtract(load_vector(points, neighbor_indices[index, -1]), point)
        variance = axial_variance = 0.0
        for neighbor in neighbor_indices[index]:
            offset = subtract(load_vector(points, neighbor), point)
            variance += dot(offset, offset)
            axial_variance += dot(offset, axis) ** 2
        is_linear = axial_variance > MIN_LINEARITY * variance * dot(axis, axis)
        radii[index] = neighbor_distances[index, -1] * (SCAN_LINE_RADIUS_FACTOR if is_linear else 1)


@kernel
def _average_radii(
    start: int, stop: int, radii: np.ndarray, neighbor_indices: np.ndarray, spacing: np.ndarray
) -> None:
    """Convert the mean radius of each point and of every fourth neighbor to a spacing."""
    neighbor_count = neighbor_indices.shape[1]
    for index in range(start, stop):
        radius_sum = radii[index]
        for slot in range(3, neighbor_count, 4):
            radius_sum += radii[neighbor_indices[index, slot]]
        spacing[index] = radius_sum / (1 + neighbor_count // 4) * np.sqrt(np.pi / neighbor_count)
