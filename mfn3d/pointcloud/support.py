"""Points of a noisy scan that have much less support than the surface beside them.

Both tests compare `densities` [N]: the weight per area of the neighbors on each point's own sheet.
"""

import numpy as np

from mfn3d.backend.kernels import kernel, parallel_for
from mfn3d.pointcloud.clustering import WeightedCloud
from mfn3d.pointcloud.noise import compute_running_median
from mfn3d.pointcloud.outliers import LINK_RADIUS
from mfn3d.pointcloud.sparse_surfaces import mask_sparse_surfaces
from mfn3d.spatial.neighbors import Neighbors, PointTree
from mfn3d.spatial.union_find import label_point_components

FRINGE_RADIUS_DEVIATIONS = 2.5  # how far noise carries points beyond a silhouette or a layer
MIN_FRINGE_DENSITY = 0.4  # relative to the densest point nearby; at a true border it is 0.5

DENSITY_WINDOW_SIZE = 512  # points: far more than a patch of false matches has
MAX_LAYER_DENSITY, MAX_DEBRIS_DENSITY = 0.67, 0.25  # over the window's median
MIN_RADIUS_RATIO = 1.1  # over the median; clutter lacks support too, but has ordinary neighborhood radii
MIN_HEIGHT_SPACINGS = 1.2  # anything lower may be relief that the points barely resolve
MIN_PHANTOM_HEIGHT_DEVIATIONS, MAX_PHANTOM_HEIGHT_DEVIATIONS = 4.5, 40.0
MAX_OVERHANG_SPACINGS, MAX_OVERHANG_SLOPE = 1.5, 0.3  # the tangential offset from the surface below
MIN_PHANTOM_COSINE = 0.3  # a sparse wall or leg is perpendicular to the surface that it stands on
MAX_UNALIGNED_HEIGHT_SPACINGS = 3.0  # this close to a surface, the estimated normals of debris are arbitrary
MIN_PHANTOM_VOTES = 0.4  # a point over a surface is one too if this fraction of its sparse neighbors are
VOTE_ROUNDS = 2
MAX_DEBRIS_POINT_COUNT = 100


def find_fringes(cloud: WeightedCloud, neighbors: Neighbors, densities: np.ndarray) -> np.ndarray:
    """A mask [N] of the sparse outskirts of silhouettes and of thick layers."""
    max_densities, radii = densities, FRINGE_RADIUS_DEVIATIONS * cloud.noise
    for _ in range(2):  # one step may not leave the neighborhood's own layer
        dilated = np.empty_like(densities)
        parallel_for(_dilate, len(cloud), max_densities, *neighbors, radii, dilated)
        max_densities = dilated
    return densities < MIN_FRINGE_DENSITY * max_densities


def find_phantoms(cloud: WeightedCloud, neighbors: Neighbors, densities: np.ndarray) -> np.ndarray:
    """A mask [N] of sparse points over or under a surface, such as false matches."""
    relative_densities = densities / compute_running_median(densities, DENSITY_WINDOW_SIZE)
    radii = neighbors.distances[:, -1]
    relative_densities[radii < MIN_RADIUS_RATIO * compute_running_median(radii, DENSITY_WINDOW_SIZE)] = 1
    is_sparse, is_debris = relative_densities < MAX_LAYER_DENSITY, relative_densities < MAX_DEBRIS_DENSITY
    is_on_sparse_surface = mask_sparse_surfaces(cloud.points, neighbors)
    is_hovering, is_phantom, is_wall = np.zeros((3, len(cloud)), bool)
    for is_candidate, max_unaligned_height in (is_sparse, 0.0), (is_debris, MAX_UNALIGNED_HEIGHT_SPACINGS):
        candidates = cloud.take(np.flatnonzero(is_candidate))
        surface = _find_nearest_surface(cloud, np.flatnonzero(~is_candidate), candidates.points)
        offsets = candidates.points - surface.points
        heights = abs(np.einsum("ij,ij->i", offsets, surface.normals))
        overhangs = np.sqrt((np.einsum("ij,ij->i", offsets, offsets) - heights**2).clip(0))
        # Sparse points that continue a surface, as into a bore, lie beside its nearest point and not over it.
        is_over = overhangs < np.hypot(MAX_OVERHANG_SPACINGS * surface.spacing, MAX_OVERHANG_SLOPE * heights)
        is_over &= heights > np.maximum(
            MIN_PHANTOM_HEIGHT_DEVIATIONS * surface.noise, MIN_HEIGHT_SPACINGS * surface.spacing
        )
        is_hovering[is_candidate] |= is_over
        is_aligned = np.einsum("ij,ij->i", candidates.normals, surface.normals) > MIN_PHANTOM_COSINE
        is_close = heights < MAX_PHANTOM_HEIGHT_DEVIATIONS * surface.noise
        is_adjacent = heights < max_unaligned_height * surface.spacing
        is_phantom[is_candidate] |= is_over & is_close & (is_aligned | is_adjacent)
        is_wall[is_candidate] |= is_on_sparse_surface[is_candidate] & ~is_aligned

    adjacent = neighbors.indices[is_hovering]
    min_votes = MIN_PHANTOM_VOTES * is_sparse[adjacent].sum(1)
    for _ in range(VOTE_ROUNDS):
        is_phantom[is_hovering] |= is_phantom[adjacent].sum(1) > min_votes

    is_phantom &= ~is_wall
    labels = label_point_components(neighbors, np.where(is_phantom, 0, LINK_RADIUS * radii))
    sizes, debris_counts = np.bincount(labels), np.bincount(labels, is_debris & is_hovering & ~is_wall)
    return is_phantom | ((sizes < MAX_DEBRIS_POINT_COUNT) & (debris_counts > sizes / 2))[labels]


def _find_nearest_surface(
    cloud: WeightedCloud, surface_indices: np.ndarray, points: np.ndarray
) -> WeightedCloud:
    _, nearest = PointTree(cloud.points.take(surface_indices, axis=0)).find_nearest(points, 1)
    return cloud.take(surface_indices[nearest[:, 0]])


@kernel
def _dilate(
    start: int,
    stop: int,
    values: np.ndarray,
    neighbor_distances: np.ndarray,
    neighbor_indices: np.ndarray,
    radii: np.ndarray,
    maxima: np.ndarray,
) -> None:
    """The maximum of `values` over each point and its neighbors within `radii`."""
    for index in range(start, stop):
        maxima[index] = values[index]
        for slot in range(neighbor_indices.shape[1]):
            if neighbor_distances[index, slot] >= radii[index]:
                break
            maxima[index] = max(maxima[index], values[neighbor_indices[index, slot]])
