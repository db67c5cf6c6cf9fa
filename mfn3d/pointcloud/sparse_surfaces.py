"""Sparse surfaces that meet dense ones, like the walls between the roofs and the ground of aerial LiDAR.

Near the junction, all the neighbors of a sparse point lie on the dense surface. So it looks like an outlier,
and gets the dense surface's plane. Neighborhoods of only the sparse points show its own plane.
"""

from typing import NamedTuple

import numpy as np

from mfn3d.pointcloud.planes import fit_planes
from mfn3d.spatial.neighbors import Neighbors, PointTree

RADIUS_NEIGHBOR_INDEX = 2  # so few neighbors measure the density even close to the junction
MIN_SPARSE_RADIUS = 1.8  # relative to the scan's median
MIN_DENSITY_CONTRAST = 1.5  # of a point's radius over its neighbors' smallest quartile, at a junction
PLANE_NEIGHBOR_COUNT = 10
MIN_AGREEMENT_COSINE = 0.85
MAX_ROUGHNESS = 0.15  # thickness over width: ten random points in a volume are rarely this flat


class SparsePlanes(NamedTuple):
    indices: np.ndarray  # [M], of the sparse points next to a dense surface that lie on a sparse one
    normals: np.ndarray  # [M, 3], unoriented
    neighbor_indices: np.ndarray  # [M, PLANE_NEIGHBOR_COUNT], on the sparse surface


def find_sparse_planes(points: np.ndarray, neighbors: Neighbors) -> SparsePlanes:
    radii = np.ascontiguousarray(neighbors.distances[:, RADIUS_NEIGHBOR_INDEX])
    sparse = np.flatnonzero(radii > MIN_SPARSE_RADIUS * np.median(radii))
    if len(sparse) <= PLANE_NEIGHBOR_COUNT:
        return SparsePlanes(sparse[:0], np.empty((0, 3)), np.empty((0, PLANE_NEIGHBOR_COUNT), np.int32))
    neighbor_radii = np.sort(radii[neighbors.indices[sparse]], axis=1)
    dense_radii = neighbor_radii[:, neighbor_radii.shape[1] // 4]
    is_at_junction = (radii[sparse] > MIN_DENSITY_CONTRAST * dense_radii) & (
        dense_radii < MIN_SPARSE_RADIUS * np.median(radii)
    )
    indices, tree = sparse[is_at_junction], PointTree(points[sparse])
    candidates = sparse[tree.find_nearest(points[indices], 1 + PLANE_NEIGHBOR_COUNT)[1]]
    centers, slots = np.unique(candidates, return_inverse=True)
    center_neighbors = sparse[tree.find_neighbors(points[centers], PLANE_NEIGHBOR_COUNT).indices].astype(
        np.int32
    )
    planes = fit_planes(points[centers], points, center_neighbors)
    thickness, width, _ = planes.spreads.T

    # At a corner, a point's own neighborhood is not flat. So it takes the best plane of any neighbor.
    heights = np.einsum("ikj,ikj->ik", points[indices, None] - points[candidates], planes.normals[slots])
    errors = np.hypot(heights, thickness[slots]) / width[slots].clip(min=1e-30)
    is_flat = errors.min(1) < MAX_ROUGHNESS
    best = slots[is_flat, errors[is_flat].argmin(1)]
    return SparsePlanes(indices[is_flat], planes.normals[best], center_neighbors[best])


def mask_sparse_surfaces(points: np.ndarray, neighbors: Neighbors) -> np.ndarray:
    """A mask [N] of the points that `find_sparse_planes` finds."""
    mask = np.zeros(len(points), bool)
    mask[find_sparse_planes(points, neighbors).indices] = True
    return mask


def correct_sparse_normals(points: np.ndarray, normals: np.ndarray, neighbors: Neighbors) -> np.ndarray:
    """New normals [N, 3], which follow the sparse surfaces up to their junctions with dense ones."""
    planes = find_sparse_planes(points, neighbors)
    cosines = np.einsum("ikj,ij->ik", normals[planes.neighbor_indices], planes.normals)
    sparse_normals = planes.normals * np.where((cosines**3).sum(1, keepdims=True) < 0, -1, 1)
    # Random sampling also leaves points sparse. There the planes agree, and the narrow one is more accurate.
    is_replaced = np.einsum("ij,ij->i", sparse_normals, normals[planes.indices]) < MIN_AGREEMENT_COSINE
    result = normals.copy()
    result[planes.indices[is_replaced]] = sparse_normals[is_replaced]
    return result
