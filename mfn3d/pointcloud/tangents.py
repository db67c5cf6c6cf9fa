"""A tangent plane for each point, fitted at the smallest scale at which noise does not dominate."""

from typing import NamedTuple

import numpy as np

from mfn3d.backend.kernels import kernel, parallel_for
from mfn3d.pointcloud.local_shapes import fit_faces, fit_layers, fit_tubes
from mfn3d.pointcloud.planes import MIN_SURFACE_ASPECT_RATIO, Planes, fit_planes
from mfn3d.spatial.neighbors import Neighbors, PointTree
from mfn3d.spatial.vectors import dot, dot_rows, load_vector, subtract

# A wide neighborhood takes every nth point in Morton order, so its cost is independent of its radius.
STRIDES = (2, 8, 32, 128)
WIDE_NEIGHBOR_COUNT = 32
MAX_ANCHOR_COUNT = 50_000  # above this count, nearby points share the neighborhood of one anchor point

TARGET_ROUGHNESS = 0.25  # at which 17 points determine a normal to about 5°
MAX_WIDE_ROUGHNESS = 0.38  # from hundreds of points up, widening blurs more detail than it removes noise
MAX_SMOOTH_ROUGHNESS = TARGET_ROUGHNESS / 2  # planes below it are never refitted
MIN_NOISE_ROUGHNESS = 0.62  # above it, a neighborhood lies entirely inside the noise
MAX_THICKNESS_GROWTH = 1.7  # when the radius doubles, noise keeps its thickness, and a crease doubles it
MIN_CONSENSUS = 0.6  # fraction of a point's neighbors with the same local shape, which excludes chance fits
MIN_SCAN_LINE_FRACTION = 0.05  # of points on lines; a scan with a few rods or slats has fewer
MIN_CONSISTENT_COSINE = 0.9  # between the normals of a wide and a narrow plane
MIN_VOXEL_FRACTION = 0.1  # of points that are rough and on a cubic lattice, in a fused depth scan
MIN_RESOLVED_LAYER_GAP = 0.7  # in point spacings of one layer; closer layers share their middle plane


class Tangents(NamedTuple):
    """The local surface at each of N points."""

    planes: Planes
    spacings: np.ndarray  # float32 [N], the square root of the area per point
    strides: np.ndarray  # uint8 [N], that of the plane's neighborhood; 1 for the nearest neighbors
    is_layered: np.ndarray  # bool [N], whether the plane lies between two distinct layers of points
    is_rod_joint: np.ndarray  # bool [N], whether the plane passes through the inside of a joint of thin rods


class _WideNeighborhoods:
    """The neighborhoods of the points `indices` among every `stride`-th point, and their planes."""

    def __init__(self, points: np.ndarray, indices: np.ndarray, stride: int) -> None:
        self.indices, self.stride = indices, stride
        step = min(len(indices) // MAX_ANCHOR_COUNT + 1, 2 * stride)
        self.anchors = indices[::step].copy()
        anchor_points = points.take(self.anchors, axis=0)
        distances, neighbors = PointTree(points[::stride]).find_nearest(anchor_points, WIDE_NEIGHBOR_COUNT)
        self.anchor_neighbors = neighbors * np.int32(stride)
        anchor_planes = fit_planes(anchor_points, points, self.anchor_neighbors)

        self.anchor_slots = np.empty(len(indices), np.int32)
        heights = np.empty(len(indices), np.float32)
        arguments = points, indices, step, anchor_planes.normals, self.anchor_slots, heights
        parallel_for(_assign_anchors, len(indices), *arguments, grain=16_384)
        self.planes = anchor_planes.take(self.anchor_slots)
        self.planes.heights[:] += heights
        spacing_per_radius = np.float32(np.sqrt(np.pi / (stride * WIDE_NEIGHBOR_COUNT)))
        self.spacings = distances[self.anchor_slots, -1] * spacing_per_radius

    def copy_to(self, tangents: Tangents, mask: np.ndarray) -> None:
        slots = np.flatnonzero(mask)
        indices = self.indices[slots]
        tangents.planes.put(indices, self.planes.take(slots))
        tangents.spacings[indices] = self.spacings[slots]
        tangents.strides[indices] = self.stride


def estimate_tangents(points: np.ndarray, neighbors: Neighbors) -> Tangents:
    """Fit an unoriented plane at each of `points` [N, 3], which are in Morton order."""
    planes = fit_planes(points, points, neighbors.indices)
    spacings = neighbors.distances[:, -1] * np.float32(np.sqrt(np.pi / neighbors.indices.shape[1]))
    is_layered, is_rod_joint = np.zeros((2, len(points)), bool)
    tangents = Tangents(planes, spacings, np.ones(len(points), np.uint8), is_layered, is_rod_joint)
    if not _supports_stride(points, STRIDES[0]):
        return tangents
    is_rough = planes.roughness > MAX_SMOOTH_ROUGHNESS
    wide = _WideNeighborhoods(points, np.flatnonzero(is_rough), STRIDES[0])
    if _has_scan_lines(points, planes):
        is_rough &= ~_bridge_scan_lines(points, tangents)
        _widen_planes(points, tangents, _WideNeighborhoods(points, np.flatnonzero(is_rough), STRIDES[0]))
    else:
        _widen_planes(points, tangents, wide)
        # Scan lines, and the voxels of a fused depth scan, form exact layers that are not the surface's.
        if not _is_voxelized(neighbors, wide.indices):
            _refit_layers(points, neighbors, tangents, wide)
            _refit_creases(points, neighbors, tangents, wide.indices)
    is_rod_joint[_find_rod_joints(wide, is_rough, _refit_tubes(points, neighbors, tangents, wide))] = True
    return tangents


def smooth_rough_normals(normals: np.ndarray, planes: Planes, neighbors: Neighbors, mask: np.ndarray) -> None:
    """Replace the oriented `normals` [N, 3] of rough planes within `mask` [N] by their neighbors' mean.

    On a noisy crease the least-squares plane often cuts across both faces, so neither sign of it is right.
    """
    indices = np.flatnonzero(mask & (planes.spreads[:, 0] > TARGET_ROUGHNESS * planes.spreads[:, 1]))
    weights = 1 / (planes.roughness + MAX_SMOOTH_ROUGHNESS) ** 2
    means = np.empty((len(indices), 3), np.float32)
    for _ in range(2):
        parallel_for(_average_normals, len(indices), indices, normals, weights, neighbors.indices, means)
        normals[indices] = means


def _supports_stride(points: np.ndarray, stride: int) -> bool:
    """Return whether a neighborhood with this `stride` contains at most a quarter of `points`."""
    return len(points) >= 4 * stride * WIDE_NEIGHBOR_COUNT


def _is_ribbon(planes: Planes) -> np.ndarray:
    """Range noise spreads a scan line into a ribbon along the beam, which locally resembles a plane."""
    thickness, width, length = planes.spreads.T
    return (width < MIN_SURFACE_ASPECT_RATIO * length) & (thickness < MIN_NOISE_ROUGHNESS / 2 * width)


def _has_scan_lines(points: np.ndarray, planes: Planes) -> bool:
    if not _supports_stride(points, STRIDES[2]):
        return False
    subsample = _WideNeighborhoods(points, np.arange(0, len(points), 100), STRIDES[1])
    return bool(
        max((planes.roughness > 1).mean(), _is_ribbon(subsample.planes).mean()) > MIN_SCAN_LINE_FRACTION
    )


def _is_voxelized(neighbors: Neighbors, rough_indices: np.ndarray) -> bool:
    """Test whether many rough points have squared neighbor distances that are multiples of the smallest."""
    step = len(rough_indices) // MAX_ANCHOR_COUNT + 1
    distances = neighbors.distances[rough_indices[::step]].astype(np.float64)
    multiples = (distances[:, 3::4] / distances[:, :1].clip(1e-30)) ** 2
    is_on_lattice = (abs(multiples - multiples.round()) < 0.02).all(1)
    return step * is_on_lattice.sum() >= MIN_VOXEL_FRACTION * len(neighbors.indices)


def _bridge_scan_lines(points: np.ndarray, tangents: Tangents) -> np.ndarray:
    """Refit the planes of ribbons to several scan lines, and return the mask [N] of refitted planes."""
    is_refitted = np.zeros(len(points), bool)
    for stride in STRIDES[:2]:
        wide = _WideNeighborhoods(points, np.arange(len(points)), stride)
        is_inconsistent = abs(dot_rows(wide.planes.normals, tangents.planes.normals)) < MIN_CONSISTENT_COSINE
        is_planar = wide.planes.roughness < 1.6 * TARGET_ROUGHNESS
        mask = _is_ribbon(wide.planes) | (is_inconsistent & is_planar)
        wide.copy_to(tangents, mask)
        is_refitted |= mask
    collinear = np.flatnonzero(is_refitted & (tangents.planes.roughness > 1))
    _widen_planes(points, tangents, _WideNeighborhoods(points, collinear, STRIDES[2]))
    return is_refitted


def _widen_planes(points: np.ndarray, tangents: Tangents, wide: _WideNeighborhoods) -> None:
    """Refit planes at increasing strides, while noise or scan lines, not curvature, make them rough."""
    best_roughness = tangents.planes.roughness
    previous_roughness = best_roughness.copy()
    previous_thickness = tangents.planes.spreads[:, 0].copy()
    while True:
        indices, roughness, thickness = wide.indices, wide.planes.roughness, wide.planes.spreads[:, 0]
        is_same_surface = previous_roughness[indices] > MIN_NOISE_ROUGHNESS
        is_same_surface |= thickness < MAX_THICKNESS_GROWTH * previous_thickness[indices]
        is_better = is_same_surface & (roughness < best_roughness[indices])
        is_better = _dilate_majority(is_better, wide.stride)
        wide.copy_to(tangents, is_better)
        best_roughness[indices[is_better]] = roughness[is_better]
        previous_roughness[indices], previous_thickness[indices] = roughness, thickness

        stride = 4 * wide.stride
        max_roughness = TARGET_ROUGHNESS if wide.stride == STRIDES[0] else MAX_WIDE_ROUGHNESS
        is_active = np.zeros(len(points), bool)
        is_active[indices] = is_same_surface & (roughness > max_roughness)
        if not is_active.any() or stride not in STRIDES or not _supports_stride(points, stride):
            return
        wide = _WideNeighborhoods(points, np.flatnonzero(_dilate_majority(is_active, wide.stride)), stride)


def _dilate_majority(mask: np.ndarray, stride: int) -> np.ndarray:
    """Set all of `mask` in each run, of the size of a neighborhood with `stride`, that is mostly set.

    Inside thick noise, a test on one neighborhood often fails by chance.
    """
    run_length = stride * WIDE_NEIGHBOR_COUNT
    counts = np.add.reduceat(mask, np.arange(0, len(mask), run_length), dtype=np.int32)
    return mask | np.repeat(counts > MIN_CONSENSUS * run_length, run_length)[: len(mask)]


def _refit_layers(
    points: np.ndarray, neighbors: Neighbors, tangents: Tangents, wide: _WideNeighborhoods
) -> None:
    """Refit planes that lie between the two faces of a thin sheet or gap to each point's own face."""
    normals = tangents.planes.normals
    is_anchor_layered = fit_layers(points, wide.anchors, wide.anchor_neighbors, normals)[1] > 0
    slots = np.flatnonzero(is_anchor_layered[wide.anchor_slots])
    indices = wide.indices[slots]
    layers, gaps = fit_layers(points, indices, wide.anchor_neighbors[wide.anchor_slots[slots]], normals)
    is_valid = (gaps > 0) & (layers.roughness < MIN_NOISE_ROUGHNESS)
    is_valid = _require_consensus(neighbors, wide.indices, indices, is_valid)
    is_resolved = gaps > MIN_RESOLVED_LAYER_GAP * np.sqrt(2) * wide.spacings[slots]
    tangents.is_layered[indices[is_valid & ~is_resolved]] = True
    _replace_planes(tangents, indices, layers, is_valid & is_resolved)


def _refit_creases(points: np.ndarray, neighbors: Neighbors, tangents: Tangents, rough: np.ndarray) -> None:
    """Refit planes that straddle a crease to each point's own face, where the noise is low enough."""
    indices = rough[(tangents.strides[rough] <= STRIDES[1]) & ~tangents.is_layered[rough]]
    faces, is_valid = fit_faces(points, indices, neighbors, tangents.planes.normals)
    _replace_planes(tangents, indices, faces, _require_consensus(neighbors, rough, indices, is_valid))


def _refit_tubes(
    points: np.ndarray, neighbors: Neighbors, tangents: Tangents, wide: _WideNeighborhoods
) -> np.ndarray:
    """Give radial normals to points on rods thinner than their neighborhoods, and return their indices."""
    _, width, length = wide.planes.spreads.T
    slots = np.flatnonzero(width < 1.5 * MIN_SURFACE_ASPECT_RATIO * length)
    indices = wide.indices[slots]
    tubes, is_valid = fit_tubes(points, indices, wide.anchor_neighbors[wide.anchor_slots[slots]])
    is_valid = _require_consensus(neighbors, wide.indices, indices, is_valid)
    _replace_planes(tangents, indices, tubes, is_valid)
    tangents.spacings[indices[is_valid]] = wide.spacings[slots[is_valid]] / 2
    return indices[is_valid]


def _find_rod_joints(wide: _WideNeighborhoods, is_rough: np.ndarray, rod_indices: np.ndarray) -> np.ndarray:
    """Return the indices of the other points whose neighborhoods contain a rod but no smooth surface."""
    is_rod = np.zeros(len(is_rough), bool)
    is_rod[rod_indices] = True
    is_joint = is_rod[wide.anchor_neighbors].any(1) & is_rough[wide.anchor_neighbors].all(1)
    return wide.indices[is_joint[wide.anchor_slots] & ~is_rod[wide.indices]]


def _require_consensus(
    neighbors: Neighbors, rough: np.ndarray, indices: np.ndarray, is_valid: np.ndarray
) -> np.ndarray:
    """Restrict `is_valid`, a mask over `indices`, to points whose neighbors are mostly valid or not rough."""
    agrees = np.ones(len(neighbors.indices), bool)
    agrees[rough] = False
    agrees[indices] = is_valid
    result = is_valid.copy()
    result[is_valid] = agrees[neighbors.indices[indices[is_valid]]].mean(1) > MIN_CONSENSUS
    return result


def _replace_planes(tangents: Tangents, indices: np.ndarray, planes: Planes, mask: np.ndarray) -> None:
    tangents.planes.put(indices[mask], planes.take(np.flatnonzero(mask)))
    tangents.strides[indices[mask]] = 1
    tangents.is_layered[indices[mask]] = False


@kernel
def _assign_anchors(
    start: int,
    stop: int,
    points: np.ndarray,
    indices: np.ndarray,
    step: int,
    anchor_normals: np.ndarray,
    anchor_slots: np.ndarray,
    heights: np.ndarray,
) -> None:
    """Select each point's nearest anchor among those adjacent in Morton order, and its height above it."""
    for slot in range(start, stop):
        point = load_vector(points, indices[slot])
        min_squared_distance = np.inf
        for anchor in range(max(slot // step - 2, 0), min(slot // step + 4, len(anchor_normals))):
            offset = subtract(point, load_vector(points, indices[anchor * step]))
            if dot(offset, offset) < min_squared_distance:
                min_squared_distance = dot(offset, offset)
                anchor_slots[slot] = anchor
                heights[slot] = dot(offset, load_vector(anchor_normals, anchor))


@kernel
def _average_normals(
    start: int,
    stop: int,
    indices: np.ndarray,
    normals: np.ndarray,
    weights: np.ndarray,
    neighbor_indices: np.ndarray,
    means: np.ndarray,
) -> None:
    for slot in range(start, stop):
        x = y = z = 0.0
        for other in neighbor_indices[indices[slot]]:
            x += weights[other] * normals[other, 0]
            y += weights[other] * normals[other, 1]
            z += weights[other] * normals[other, 2]
        length = np.sqrt(x * x + y * y + z * z)
        for axis, total in enumerate((x, y, z)):
            means[slot, axis] = total / length if length > 0 else normals[indices[slot], axis]
