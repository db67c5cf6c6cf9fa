"""Points that belong to no surface: volumetric noise, isolated points, and small distant clusters."""

import numpy as np

from mfn3d.pointcloud.planes import fit_planes
from mfn3d.pointcloud.sparse_surfaces import mask_sparse_surfaces
from mfn3d.spatial.neighbors import Neighbors, PointTree
from mfn3d.spatial.union_find import label_point_components

# A point's radius is the distance to its farthest neighbor.
MIN_SPARSE_RADIUS = 2.5  # in median radii; a uniform sample of a surface stays below it, even at corners
MIN_VOLUME_ISOTROPY = 0.5  # thickness over length: about 0.6 for 17 points in a volume, under 0.4 on a crease
DILATION_COUNT = 2  # dilation adds the sparse points inside volumetric noise that look planar by chance
LINK_RADIUS = 1.25  # neighbors are connected within this multiple of the smaller of their radii
MIN_CLUSTER_SIZE = 8  # fewer points define no surface
MAX_SMALL_CLUSTER_FRACTION = 0.005  # a cluster with more of the points is kept at any distance
MAX_SMALL_CLUSTER_SIZE = 2000  # and so is a cluster with more points than this
MAX_CLUSTER_DISTANCE = 0.5  # from a small cluster to the scene, in diagonals of the scene
SCENE_SUBSAMPLE_SIZE = 20_000  # resolves that distance to about 1%


def find_outliers(points: np.ndarray, neighbors: Neighbors) -> np.ndarray:
    """Return the outlier mask [N] of unique points [N, 3]. A surface is kept however sparse it is."""
    radii = np.ascontiguousarray(neighbors.distances[:, -1])
    is_volumetric = _find_volumetric_noise(points, neighbors.indices, radii)
    is_on_sparse_surface = mask_sparse_surfaces(points, neighbors)
    is_volumetric &= ~is_on_sparse_surface
    labels = label_point_components(neighbors, np.where(is_volumetric, 0, LINK_RADIUS * radii))
    return is_volumetric | (_find_isolated_clusters(points, labels) & ~is_on_sparse_surface)


def _find_volumetric_noise(points: np.ndarray, neighbor_indices: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Return the mask [N] of sparse points whose sparse neighbors fill a volume."""
    is_sparse = radii > MIN_SPARSE_RADIUS * np.median(radii)
    sparse = np.flatnonzero(is_sparse)
    adjacent = neighbor_indices[sparse]
    spreads = fit_planes(points[sparse], points, adjacent).spreads
    isotropy = np.zeros(len(points), np.float32)
    isotropy[sparse] = spreads[:, 0] / spreads[:, 2]

    # Next to a dense surface all neighbors lie on that surface, so use the sine of the elevation above it.
    is_denser = MIN_SPARSE_RADIUS * radii[adjacent] < radii[sparse, None]
    is_near_surface = is_denser.mean(1) >= 0.25
    near_surface = sparse[is_near_surface]
    on_surface = adjacent[is_near_surface, is_denser[is_near_surface].argmax(1)]
    offsets = points[near_surface] - points[on_surface]
    normals = fit_planes(points[on_surface], points, neighbor_indices[on_surface]).normals
    isotropy[near_surface] = abs((offsets * normals).sum(1)) / np.linalg.norm(offsets, axis=1)

    is_volumetric = np.zeros(len(points), bool)
    sparse_counts = 1 + is_sparse[adjacent].sum(1)
    is_volumetric[sparse] = isotropy[sparse] + isotropy[adjacent].sum(1) > MIN_VOLUME_ISOTROPY * sparse_counts
    for _ in range(DILATION_COUNT):
        is_volumetric[sparse] |= is_volumetric[adjacent].sum(1) > sparse_counts / 3
    return is_volumetric


def _find_isolated_clusters(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the mask [N] of points whose cluster is below `MIN_CLUSTER_SIZE`, or is small and distant."""
    sizes = np.bincount(labels)[labels]
    size_limit = np.clip(MAX_SMALL_CLUSTER_FRACTION * len(points), MIN_CLUSTER_SIZE, MAX_SMALL_CLUSTER_SIZE)
    is_small = sizes < min(size_limit, sizes.max())
    is_outlier = is_small & (sizes < MIN_CLUSTER_SIZE)
    candidates = np.flatnonzero(is_small & ~is_outlier)
    if len(candidates):
        scene = points[~is_small]
        scene = scene[:: len(scene) // SCENE_SUBSAMPLE_SIZE + 1]
        distances = PointTree(scene).find_nearest(points[candidates], 1)[0][:, 0]
        is_near = distances < MAX_CLUSTER_DISTANCE * np.linalg.norm(np.ptp(scene, axis=0))
        is_outlier[candidates] = ~np.isin(labels[candidates], labels[candidates[is_near]])
    return is_outlier
