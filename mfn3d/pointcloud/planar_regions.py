"""Flattening the large regions of a scan that are planar within its noise.

Pose errors and depth distortion are correlated over many points, so averaging neighbors leaves a ripple. On a
large plane, that ripple can be measured: it is the robust spread of the surface about the plane. Points
within that spread move onto the plane, and relief that stands out from it is kept.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mfn3d.backend.kernels import kernel
from mfn3d.pointcloud.clustering import WeightedCloud, average_clusters, label_clusters
from mfn3d.pointcloud.noise import MEDIAN_TO_DEVIATION
from mfn3d.spatial.neighbors import PointTree
from mfn3d.spatial.vectors import dot, load_vector, subtract

# Planes are grown over patches, each of which averages about a hundred points.
PATCH_SPACINGS, PATCH_DEVIATIONS = 10.0, 12.0
PATCH_NEIGHBOR_COUNT = 12
MIN_PATCH_COUNT = 20
MIN_RIPPLED_PATCH_COUNT = 150  # only a region much wider than a ripple averages it out
MAX_STANDARD_ERRORS = 1.6  # so the patches of a smaller region must match their plane as white noise would
MIN_PATCH_COSINE = 0.97  # between the normals of a patch and of its plane
MAX_PATCH_DEVIATIONS = 1.5  # of a patch from its plane
GROWTH_ROUNDS = 4  # of growing a region and refitting its plane
MAX_RIPPLE_DEVIATIONS = 0.8  # a mean of overlapping views varies less than one measurement does
MAX_CURVED_FRACTION = 0.5  # of the residual variance that a quadric explains; a curved surface gives over 0.8
# A slab cut from a curved surface is continued by nearly parallel patches. A real plane ends at creases.
MAX_CONTINUATION_FRACTION = 0.15  # the area of those patches, over the region's
MIN_POINT_COSINE = 0.8  # between the normals of a point and of the plane that it moves onto
FLATTENED_SPREADS, KEPT_SPREADS = (
    2.5,
    4.0,
)  # a point moves fully below the first, and not at all above the second


class Plane(NamedTuple):
    center: np.ndarray  # [3]
    axes: np.ndarray  # [3, 3]: the unit normal, and then two tangents

    def compute_heights(self, points: np.ndarray) -> np.ndarray:
        return (points - self.center) @ self.axes[0]


def flatten_planar_regions(cloud: WeightedCloud) -> WeightedCloud:
    """Move the points of large planar regions onto their planes. The points must be denoised already."""
    labels = label_clusters(cloud, np.maximum(PATCH_SPACINGS * cloud.spacing, PATCH_DEVIATIONS * cloud.noise))
    patches = average_clusters(cloud, labels)
    if len(patches) < MIN_PATCH_COUNT:
        return cloud
    neighbor_indices = PointTree(patches.points).find_neighbors(patches.points, PATCH_NEIGHBOR_COUNT).indices
    order = np.argsort(labels, kind="stable")
    starts = np.searchsorted(labels[order], np.arange(len(patches) + 1))
    points, normals, distances = cloud.points.copy(), cloud.normals.copy(), cloud.distances.copy()
    is_moved = np.zeros(len(cloud), bool)
    for plane, members in _find_planes(patches, neighbor_indices):
        # Patches along a crease are not members, since they mix two faces, but some of their points are.
        nearby = np.unique(np.append(members, neighbor_indices[members]))
        indices = np.concatenate([order[starts[patch] : starts[patch + 1]] for patch in nearby])
        indices = indices[
            (normals.take(indices, axis=0) @ plane.axes[0] > MIN_POINT_COSINE) & ~is_moved[indices]
        ]
        heights = plane.compute_heights(points.take(indices, axis=0))
        member_heights = heights[np.isin(labels[indices], members, kind="table")]
        if not len(member_heights):
            continue
        spread = MEDIAN_TO_DEVIATION * np.median(abs(member_heights)) + 1e-30
        fractions = ((KEPT_SPREADS - abs(heights) / spread) / (KEPT_SPREADS - FLATTENED_SPREADS)).clip(0, 1)
        points[indices] -= (fractions * heights)[:, None] * plane.axes[0]
        distances[indices] *= 1 - fractions
        moved = indices[fractions > 0.5]
        normals[moved], is_moved[moved] = plane.axes[0], True
    return replace(cloud, points=points, normals=normals, distances=distances)


def _find_planes(patches: WeightedCloud, neighbor_indices: np.ndarray) -> Iterator[tuple[Plane, np.ndarray]]:
    """Each planar region and the indices of its patches, grown from the flattest remaining patch."""
    tolerances = MAX_PATCH_DEVIATIONS * patches.noise
    neighbor_offsets = patches.points[neighbor_indices] - patches.points[:, None]
    neighbor_heights = abs(np.einsum("ijk,ik->ij", neighbor_offsets, patches.normals))
    roughness = np.median(neighbor_heights, axis=1) / tolerances.clip(1e-30)
    is_free, is_seed = np.ones(len(patches), bool), roughness < 1
    for seed in np.argsort(roughness, kind="stable")[: is_seed.sum()]:
        if not is_seed[seed]:
            continue
        members, center, normal = (
            np.array([seed]),
            patches.points[seed],
            patches.normals[seed].astype(np.float64),
        )
        for _ in range(GROWTH_ROUNDS):
            previous_count = len(members)
            members = _grow_region(
                members,
                center,
                normal,
                patches.points,
                patches.normals,
                tolerances,
                neighbor_indices,
                is_free,
            )
            if len(members) <= max(previous_count, PATCH_NEIGHBOR_COUNT // 2):
                break
            plane = _fit_plane(patches.take(members))
            center, normal = plane.center, plane.axes[0]
        is_seed[members] = False
        if len(members) >= MIN_PATCH_COUNT:
            region = patches.take(members)
            plane = _fit_plane(region)
            border = np.setdiff1d(neighbor_indices[members], members)
            if _is_planar(region, patches.take(border), plane):
                is_free[members] = False
                yield plane, members


def _fit_plane(patches: WeightedCloud) -> Plane:
    """The least-squares plane. Patches count by area, since the errors within one are correlated."""
    weights = _compute_areas(patches)
    center = np.average(patches.points, axis=0, weights=weights)
    offsets = patches.points - center
    axes = np.linalg.eigh((offsets.T * weights) @ offsets)[1].T
    return Plane(center, axes * np.copysign(1, axes[0] @ patches.normals.sum(0)))


def _compute_areas(patches: WeightedCloud) -> np.ndarray:
    return patches.weights * patches.spacing.astype(np.float64) ** 2


def _is_planar(patches: WeightedCloud, border: WeightedCloud, plane: Plane) -> bool:
    """Whether the residuals are as small as a ripple, and are not those of a curved surface."""
    is_continuation = border.normals @ plane.axes[0] > MIN_PATCH_COSINE
    if (
        _compute_areas(border)[is_continuation].sum()
        > MAX_CONTINUATION_FRACTION * _compute_areas(patches).sum()
    ):
        return False
    heights, u, v = plane.axes @ (patches.points - plane.center).T
    root_areas = np.sqrt(_compute_areas(patches))
    u, v = u / u.std(), v / v.std()
    quadric_terms = np.column_stack([np.ones_like(u), u, v, u * u, u * v, v * v]) * root_areas[:, None]
    curved_part = quadric_terms @ np.linalg.lstsq(quadric_terms, heights * root_areas)[0]
    is_curved = np.square(curved_part).sum() > MAX_CURVED_FRACTION * np.square(heights * root_areas).sum()
    if len(patches) < MIN_RIPPLED_PATCH_COUNT:
        standard_errors = patches.noise / np.sqrt(patches.weights)
        is_white = MEDIAN_TO_DEVIATION * np.median(abs(heights) / standard_errors) < MAX_STANDARD_ERRORS
        return bool(is_white and not is_curved)
    ripple = MEDIAN_TO_DEVIATION * np.median(abs(heights) / patches.noise)
    return bool(ripple < MAX_RIPPLE_DEVIATIONS and not is_curved)


@kernel
def _grow_region(
    seeds: np.ndarray,
    center: np.ndarray,
    normal: np.ndarray,
    points: np.ndarray,
    normals: np.ndarray,
    tolerances: np.ndarray,
    neighbor_indices: np.ndarray,
    is_free: np.ndarray,
) -> np.ndarray:
    """The free patches on a plane that a breadth-first search reaches from `seeds`."""
    plane_center, plane_normal = (center[0], center[1], center[2]), (normal[0], normal[1], normal[2])
    queue, count, head = np.empty(len(points), np.int64), 0, -len(seeds)
    while head < count:
        for patch in neighbor_indices[seeds[head] if head < 0 else queue[head]]:
            height = dot(subtract(load_vector(points, patch), plane_center), plane_normal)
            is_aligned = dot(load_vector(normals, patch), plane_normal) > MIN_PATCH_COSINE
            if is_free[patch] and is_aligned and abs(height) < tolerances[patch]:
                queue[count], is_free[patch] = patch, False
                count += 1
        head += 1
    for slot in range(count):
        is_free[queue[slot]] = True
    return queue[:count].copy()
