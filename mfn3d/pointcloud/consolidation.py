"""Reducing a noisy scan to one thin layer of weighted points.

Real sensor noise is layered, heavy-tailed and attached to silhouettes, so the surface is at the mode of the
points' density. Each point moves along its normal onto that ridge and records its distance from its
measurement, so the fit can still average all measurements. Points with little support are dropped.
"""

from dataclasses import replace

import numpy as np

from mfn3d.backend.kernels import kernel, parallel_for
from mfn3d.pointcloud.clustering import WeightedCloud, merge_points
from mfn3d.pointcloud.noise import MIN_SHEET_COSINE, estimate_spacing
from mfn3d.pointcloud.planar_regions import flatten_planar_regions
from mfn3d.pointcloud.support import find_fringes, find_phantoms
from mfn3d.spatial.neighbors import Neighbors, PointTree, select_neighbors
from mfn3d.spatial.vectors import add_scaled, dot, load_vector, subtract

# Unless named otherwise, lengths are in standard deviations of the local noise.
VOXEL_DEVIATIONS = 1.0  # points closer than this hold no separate detail
MIN_VOXEL_SPACINGS = 1.5  # smaller voxels would merge too few points to save time
# A scan is merged only if this fraction of it is so noisy that its neighborhoods do not span the layer.
MIN_OVERSAMPLED_FRACTION, OVERSAMPLED_NOISE_SPACINGS = 0.25, 2.5
THIN_LAYER_ITERATIONS, THICK_LAYER_ITERATIONS = 2, 5  # a neighborhood spans only part of a thick layer
BANDWIDTH = 6.0  # the support radius of the triweight kernel along the normal
OUTLIER_CUTOFFS = (2.0, 2.5, 3.0, 4.0, 9.0)  # distances from the ridge at which a point has half weight
MIN_ROBUST_GAIN = 0.07  # a smaller reduction of the variance does not pay for the detail that a cutoff loses
CUTOFF_SUBSAMPLE_SIZE = 20_000


def consolidate_cloud(cloud: WeightedCloud, neighbors: Neighbors) -> tuple[WeightedCloud, Neighbors]:
    """The consolidated cloud in Morton order, with its own spacing, and its neighbors.

    This overwrites `neighbors`.
    """
    is_oversampled = (
        np.mean(cloud.noise > OVERSAMPLED_NOISE_SPACINGS * cloud.spacing) > MIN_OVERSAMPLED_FRACTION
    )
    if is_oversampled:
        cloud = merge_points(cloud, _choose_voxel_sizes(cloud))
        neighbors = PointTree(cloud.points).find_neighbors(cloud.points)
    iteration_count = THICK_LAYER_ITERATIONS if is_oversampled else THIN_LAYER_ITERATIONS
    cloud, densities = _move_to_ridge(cloud, neighbors, iteration_count)
    deviations = cloud.distances / cloud.noise.clip(1e-30)
    cutoff = _choose_outlier_cutoff(deviations, 0 if is_oversampled else MIN_ROBUST_GAIN)
    is_dropped = find_phantoms(cloud, neighbors, densities)
    if is_oversampled:  # elsewhere, noise carries no point far enough to form a fringe
        is_dropped |= find_fringes(cloud, neighbors, densities) & (_choose_voxel_sizes(cloud) > 0)
    cloud = replace(cloud, weights=cloud.weights * _compute_robust_weights(deviations / cutoff))
    kept = np.flatnonzero(~is_dropped)
    cloud = cloud.take(kept)
    if is_oversampled:  # the layer is thin now, so it fills fewer voxels
        cloud = merge_points(cloud, _choose_voxel_sizes(cloud))
        neighbors = PointTree(cloud.points).find_neighbors(cloud.points)
    else:
        neighbors = select_neighbors(neighbors, kept, cloud.points)
    cloud = flatten_planar_regions(cloud)
    return replace(
        cloud, spacing=estimate_spacing(cloud.points, neighbors)
    ) if is_oversampled else cloud, neighbors


def _compute_robust_weights(residuals: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.square(np.square(residuals.clip(-100, 100))))


def _choose_outlier_cutoff(deviations: np.ndarray, min_gain: float) -> float:
    """The cutoff whose weighted mean of `deviations` has the least variance, E[ψ²] / E[ψ']².

    Heavy-tailed noise gets a low cutoff. Misregistered views get a high one, since their mean is the surface.
    """
    subsample = deviations[:: len(deviations) // CUTOFF_SUBSAMPLE_SIZE + 1].astype(np.float64)

    def compute_variance(cutoff: float) -> float:
        weights = _compute_robust_weights(subsample / cutoff)
        return np.square(weights * subsample).mean() / np.mean(weights * (4 * weights - 3)) ** 2

    best, widest = min(OUTLIER_CUTOFFS, key=compute_variance), max(OUTLIER_CUTOFFS)
    return best if compute_variance(best) < (1 - min_gain) * compute_variance(widest) else widest


def _choose_voxel_sizes(cloud: WeightedCloud) -> np.ndarray:
    sizes = VOXEL_DEVIATIONS * cloud.noise
    return np.where(sizes > MIN_VOXEL_SPACINGS * cloud.spacing, sizes, 0)


def _move_to_ridge(
    cloud: WeightedCloud, neighbors: Neighbors, iteration_count: int
) -> tuple[WeightedCloud, np.ndarray]:
    """The cloud after mean shift along its normals, and its density [N] in weight per area."""
    points, normals, supports = cloud.points, cloud.normals, np.empty(len(cloud), np.float32)
    bandwidths = BANDWIDTH * cloud.noise
    for iteration in range(iteration_count):
        shifted, mean_normals = np.empty_like(points), np.empty_like(normals)
        parallel_for(
            _shift_points,
            len(points),
            points,
            normals,
            cloud.weights,
            bandwidths,
            neighbors.indices,
            shifted,
            mean_normals,
            supports,
        )
        points = shifted
        if iteration == 0:  # more averaging of the normals would round creases
            normals = mean_normals
    distances = np.einsum("ij,ij->i", points - cloud.points, normals).astype(np.float32)
    return replace(
        cloud, points=points, normals=normals, distances=distances
    ), supports / neighbors.distances[:, -1] ** 2


@kernel
def _shift_points(
    start: int,
    stop: int,
    points: np.ndarray,
    normals: np.ndarray,
    weights: np.ndarray,
    bandwidths: np.ndarray,
    neighbor_indices: np.ndarray,
    shifted: np.ndarray,
    mean_normals: np.ndarray,
    supports: np.ndarray,
) -> None:
    """One mean-shift step. Heights are along the mean of two normals, which is exact on a sphere."""
    for index in range(start, stop):
        point, normal = load_vector(points, index), load_vector(normals, index)
        support, weighted_height = np.float64(weights[index]), 0.0
        normal_sum = add_scaled((0.0, 0.0, 0.0), normal, support)
        for neighbor in neighbor_indices[index]:
            neighbor_normal = load_vector(normals, neighbor)
            cosine = dot(normal, neighbor_normal)
            if cosine > MIN_SHEET_COSINE:
                offset = subtract(load_vector(points, neighbor), point)
                height = dot(offset, add_scaled(normal, neighbor_normal, 1.0)) / (1 + cosine)
                proximity = max(1 - (height / (bandwidths[index] + 1e-300)) ** 2, 0.0)
                alignment = min(2 * (cosine - MIN_SHEET_COSINE) / (1 - MIN_SHEET_COSINE), 1.0)
                weight = weights[neighbor] * proximity**3 * alignment
                support += weight
                weighted_height += weight * height
                normal_sum = add_scaled(normal_sum, neighbor_normal, weight)
        supports[index] = support
        for axis in range(3):
            shifted[index, axis] = point[axis] + normal[axis] * weighted_height / support
            mean_normals[index, axis] = normal_sum[axis] / np.sqrt(dot(normal_sum, normal_sum))
