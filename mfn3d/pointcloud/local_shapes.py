"""Tangent planes for neighborhoods that one plane does not fit: two layers, a crease, or a thin tube."""

import numpy as np

from mfn3d.backend.kernels import kernel, parallel_for
from mfn3d.pointcloud.planes import MIN_SURFACE_ASPECT_RATIO, Planes, fit_offsets, gather_offsets
from mfn3d.spatial.neighbors import Neighbors
from mfn3d.spatial.vectors import dot_rows

MIN_LAYER_SEPARATION = 4.6  # gap over thickness; splitting Gaussian noise gives 2.7, and uniform noise 3.5
FACE_TOLERANCE = 0.12  # the maximum distance of a face's inliers, relative to the neighborhood's radius
MIN_FACE_SUPPORT = 6  # fewer neighbors are coplanar by chance
MAX_FACE_THICKNESS = 0.2  # relative to the tolerance; an arbitrary slice of noise has 0.5
MAX_TUBE_RESIDUAL = 0.35  # relative to the thickness about the plane; Gaussian noise about a line has 0.65
MIN_TUBE_RADIUS = 1e-3  # relative to the length; collinear points have no radial direction
MAX_TUBE_RADIUS = 2.5  # relative to the neighborhood's width, which gives √2 for a circle


def fit_layers(
    points: np.ndarray, indices: np.ndarray, neighbor_indices: np.ndarray, initial_normals: np.ndarray
) -> tuple[Planes, np.ndarray]:
    """Split the neighbors [Q, K] of `points[indices]` into two layers along `initial_normals` [N, 3].

    Returns the plane of each point's own layer, and the gap [Q] between the layers, or 0 if they overlap.
    """
    planes = Planes.empty(len(indices))
    gaps = np.empty(len(indices), np.float32)
    parallel_for(_fit_layers, len(indices), points, indices, neighbor_indices, initial_normals, planes, gaps)
    return planes, gaps


def fit_faces(
    points: np.ndarray, indices: np.ndarray, neighbors: Neighbors, initial_normals: np.ndarray
) -> tuple[Planes, np.ndarray]:
    """Return the plane through each of `points[indices]` with the most inliers, and a validity mask [Q]."""
    planes = Planes.empty(len(indices))
    tolerances = FACE_TOLERANCE * neighbors.distances[indices, -1]
    parallel_for(
        _fit_faces, len(indices), points, indices, neighbors.indices, initial_normals, tolerances, planes
    )
    return planes, planes.spreads[:, 0] < MAX_FACE_THICKNESS * tolerances


def fit_tubes(
    points: np.ndarray, indices: np.ndarray, neighbor_indices: np.ndarray
) -> tuple[Planes, np.ndarray]:
    """Fit a cylinder along the principal axis of the neighbors [Q, K] of each of `points[indices]`.

    Returns the cylinders' tangent planes at the points, and a validity mask [Q].
    """
    offsets = points[neighbor_indices]
    centroids = offsets.mean(1)
    offsets -= centroids[:, None]
    variances, axes = np.linalg.eigh(offsets.mT @ offsets / offsets.shape[1])
    spreads = np.sqrt(variances.clip(1e-50))
    section_axes = axes[:, :, :2]
    section = offsets @ section_axes
    # The algebraic circle fit (Kåsa, 1976), whose normal equations are diagonal in the principal axes.
    moments = (dot_rows(section, section)[..., None] * section).mean(1)
    centers = moments / (2 * spreads[:, :2] ** 2)
    distances = np.linalg.norm(section - centers[:, None], axis=2)
    radii, residuals = distances.mean(1), distances.std(1)

    radial = np.einsum("qi,qij->qj", points[indices] - centroids, section_axes) - centers
    lengths = np.linalg.norm(radial, axis=1).clip(1e-30)
    planes = Planes.empty(len(indices))
    planes.normals[:] = np.einsum("qij,qj->qi", section_axes, radial / lengths[:, None])
    planes.heights[:] = 0
    planes.spreads[:] = np.column_stack([residuals, spreads[:, 2], spreads[:, 2]])
    is_valid = (residuals < MAX_TUBE_RESIDUAL * spreads[:, 0]) & (radii < MAX_TUBE_RADIUS * spreads[:, 1])
    return planes, is_valid & (lengths > radii / 2) & (radii > MIN_TUBE_RADIUS * spreads[:, 2])


@kernel
def _split_layers(offsets: np.ndarray, normal: np.ndarray, heights: np.ndarray, weights: np.ndarray) -> float:
    """Cluster `offsets` [3, K] by 2-means along `normal`, and set `weights` to 1 in the origin's cluster.

    Returns the gap between the clusters, or 0 if it is below `MIN_LAYER_SEPARATION` standard deviations.
    """
    count = len(heights)
    total = sum_of_squares = 0.0
    for slot in range(count):
        height = offsets[0, slot] * normal[0] + offsets[1, slot] * normal[1] + offsets[2, slot] * normal[2]
        heights[slot] = height
        total += height
        sum_of_squares += height * height
    threshold = total / count
    for _ in range(2):
        upper_count = upper_total = 0.0
        for slot in range(count):
            upper_count += heights[slot] > threshold
            upper_total += heights[slot] * (heights[slot] > threshold)
        upper_mean = upper_total / upper_count
        lower_mean = (total - upper_total) / (count - upper_count)
        threshold = (upper_mean + lower_mean) / 2
    for slot in range(count):
        weights[slot] = (heights[slot] > threshold) == (threshold < 0)
    scatter = sum_of_squares - upper_count * upper_mean**2 - (count - upper_count) * lower_mean**2
    gap = upper_mean - lower_mean
    return gap if gap**2 > MIN_LAYER_SEPARATION**2 * scatter / count else 0.0


@kernel
def _fit_layers(
    start: int,
    stop: int,
    points: np.ndarray,
    indices: np.ndarray,
    neighbor_indices: np.ndarray,
    initial_normals: np.ndarray,
    planes: Planes,
    gaps: np.ndarray,
) -> None:
    count = neighbor_indices.shape[1]
    offsets, heights, weights = np.empty((3, count)), np.empty(count), np.empty(count)
    for slot in range(start, stop):
        gather_offsets(points[indices[slot]], points, neighbor_indices[slot], offsets)
        initial_gap = _split_layers(offsets, initial_normals[indices[slot]], heights, weights)
        planes.heights[slot] = fit_offsets(offsets, weights, planes.normals[slot], planes.spreads[slot])
        gaps[slot] = max(initial_gap, _split_layers(offsets, planes.normals[slot], heights, weights))


@kernel
def _weight_inliers(offsets: np.ndarray, normal: np.ndarray, tolerance: float, weights: np.ndarray) -> float:
    """Weight `offsets` [3, K] by their proximity to a plane through the origin, and return the total."""
    total = 0.0
    for slot in range(len(weights)):
        height = offsets[0, slot] * normal[0] + offsets[1, slot] * normal[1] + offsets[2, slot] * normal[2]
        weights[slot] = max(1 - (height / tolerance) ** 2, 0.0)
        total += weights[slot]
    return total


@kernel
def _fit_faces(
    start: int,
    stop: int,
    points: np.ndarray,
    indices: np.ndarray,
    neighbor_indices: np.ndarray,
    initial_normals: np.ndarray,
    tolerances: np.ndarray,
    planes: Planes,
) -> None:
    """Start from the neighbor's normal with the most inliers, and refit to them. Failure sets thickness ∞."""
    offsets, weights = np.empty((3, neighbor_indices.shape[1])), np.empty(neighbor_indices.shape[1])
    for slot in range(start, stop):
        index, tolerance = indices[slot], tolerances[slot]
        normal, spreads = planes.normals[slot], planes.spreads[slot]
        gather_offsets(points[index], points, neighbor_indices[index], offsets)
        best = index
        best_support = _weight_inliers(offsets, initial_normals[index], tolerance, weights)
        for other in neighbor_indices[index]:
            support = _weight_inliers(offsets, initial_normals[other], tolerance, weights)
            if support > best_support:
                best, best_support = other, support
        _weight_inliers(offsets, initial_normals[best], tolerance, weights)
        for _ in range(2):
            planes.heights[slot] = fit_offsets(offsets, weights, normal, spreads)
            best_support = _weight_inliers(offsets, normal, tolerance, weights)
        if best_support < MIN_FACE_SUPPORT or spreads[1] < MIN_SURFACE_ASPECT_RATIO / 2 * spreads[2]:
            spreads[0] = np.inf
