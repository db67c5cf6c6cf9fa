"""A scan as overlapping disks, subsampled to its noise scale, for ray casting and sign propagation."""

from functools import cached_property

import numpy as np

from mfn3d.backend.kernels import kernel, parallel_for
from mfn3d.pointcloud.signs import SignedGraph, build_signed_graph
from mfn3d.pointcloud.tangents import MAX_SMOOTH_ROUGHNESS, Tangents
from mfn3d.spatial.bvh import MAX_DEPTH, Bvh, build_bvh, find_next_ray_leaf
from mfn3d.spatial.neighbors import NEIGHBOR_COUNT, Neighbors, PointTree
from mfn3d.spatial.vectors import Vector, add_scaled, dot, dot_rows, load_vector, subtract

RADIUS_PER_SPACING = 1.2  # disks at random positions leave exp(−π · 1.2²), or 1%, of a surface uncovered
LEAF_SIZE = 12
RAY_CLEARANCE = 0.2  # in radii: small enough that the opposite face of a thin plate still occludes
MAX_RAY_ADVANCE = 4.0  # in radii: the distance that a grazing ray skips
MAX_OPAQUE_ROUGHNESS = 0.4  # rougher neighborhoods are foliage or clutter, whose disks shrink
MIN_SUBSAMPLED_COUNT = 150_000  # points; from this count up, smooth regions are subsampled too
SMOOTH_REGION_STEP = 4  # doubles the spacing, which smooth neighborhoods of 17 points still resolve
NOISE_RANGE = 2.5  # in standard deviations: a smaller offset between two surfels has no reliable direction
AGREEMENT_EXPONENT = 5  # odd; normals 20° apart get a weight of 0.7, and normals 45° apart 0.2
TRANSFER_NEIGHBOR_COUNT = 3  # surfels that determine the sign of a point; one alone may lie on another face


class Surfels:
    """M disks with unoriented normals, on the tangent planes of a subsample of N points in Morton order."""

    def __init__(
        self, points: np.ndarray, neighbors: Neighbors, tangents: Tangents, may_have_two_faces: np.ndarray
    ) -> None:
        """`may_have_two_faces` [N] marks the points whose plane may lie between the faces of a thin solid."""
        planes = tangents.planes
        steps = (tangents.strides // 2).clip(1)
        if len(points) >= MIN_SUBSAMPLED_COUNT:
            is_smooth = (tangents.strides > 1) | (planes.roughness < MAX_SMOOTH_ROUGHNESS)
            steps[is_smooth] = steps[is_smooth].clip(SMOOTH_REGION_STEP)
        # Steps are powers of two, so the mask computes the remainder.
        self.indices = np.flatnonzero(np.arange(len(points), dtype=np.uint32) & (steps - 1) == 0)
        self.normals = planes.normals.take(self.indices, axis=0)
        self.centers = points.take(self.indices, axis=0) - planes.heights[self.indices, None] * self.normals
        self.spacings = tangents.spacings[self.indices]  # of the points, not of the surfels
        self.radii = RADIUS_PER_SPACING * self.spacings * np.sqrt(steps[self.indices], dtype=np.float32)
        self.thicknesses = planes.spreads[self.indices, 0]
        self.opacities = (
            MAX_OPAQUE_ROUGHNESS / planes.take(self.indices).roughness.clip(MAX_OPAQUE_ROUGHNESS, 1)
        ) ** 2
        self.may_have_two_faces = may_have_two_faces[self.indices]
        self._points, self._planes = points, planes
        if len(self) < len(points):
            neighbors = self._center_tree.find_neighbors(self.centers, min(NEIGHBOR_COUNT, len(self) - 1))
        self.neighbors = neighbors

    def __len__(self) -> int:
        return len(self.indices)

    def build_graph(self) -> SignedGraph:
        """Return the graph whose weights are the agreements between the normals of neighboring surfels."""
        distances, indices = self.neighbors
        first, second, weights = _list_edges(distances, indices, np.ascontiguousarray(distances[:, -1]))
        parallel_for(
            _weight_edges, len(first), first, second, self.centers, self.normals, self.thicknesses, weights
        )
        return build_signed_graph(first, second, weights, len(self))

    def transfer_signs(self, signs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the signs [N] of the points' planes that agree with `signs` [M], and each nearest surfel."""
        if len(self) == len(self._points):
            return signs, self.indices
        nearest = self._center_tree.find_nearest(self._points, TRANSFER_NEIGHBOR_COUNT)[1]
        point_signs = np.empty(len(nearest), np.float32)
        oriented = self.normals * signs[:, None]
        arguments = self._points, self._planes, nearest, self.centers, oriented, self.thicknesses, point_signs
        parallel_for(_transfer_signs, len(nearest), *arguments)
        return point_signs, nearest[:, 0]

    def cast_rays(self, indices: np.ndarray, directions: np.ndarray, max_distances: np.ndarray) -> np.ndarray:
        """Return the first surfel [R] hit by a ray from each of the surfels `indices`, or −1 for none.

        The rays have unit `directions` [R, 3], and end at `max_distances` [R].
        """
        normals = self.normals.take(indices, axis=0)
        cosines, radii = dot_rows(normals, directions), self.radii[indices]
        # A ray starts above the noise, or adjacent surfels of the same surface would occlude it.
        heights = np.copysign(self.thicknesses[indices] + RAY_CLEARANCE * radii, cosines)
        advances = radii * RAY_CLEARANCE / abs(cosines).clip(RAY_CLEARANCE / MAX_RAY_ADVANCE)
        origins = (
            self.centers.take(indices, axis=0) + heights[:, None] * normals + advances[:, None] * directions
        )
        hits = np.empty(len(indices), np.int32)
        arguments = (
            self._disk_tree,
            self.centers,
            self.normals,
            self.radii * self.opacities,
            origins,
            directions,
            max_distances,
        )
        parallel_for(_intersect_rays, len(indices), *arguments, hits)
        return hits

    @cached_property
    def _center_tree(self) -> PointTree:
        return PointTree(self.centers)

    @cached_property
    def _disk_tree(self) -> Bvh:
        extents = self.radii[:, None] * np.sqrt((1 - self.normals**2).clip(1e-6))
        return build_bvh(self.centers - extents, self.centers + extents, LEAF_SIZE)


@kernel
def _compute_agreement(offset: Vector, normal: Vector, other_normal: Vector, noise_variance: float) -> float:
    """Compare two normals after reflecting one in the bisector plane of the `offset` between their points.

    This is exact on a sphere. Unlike a dot product, it also holds around a crease and across a thin sheet.
    """
    squared_distance = dot(offset, offset) + NOISE_RANGE**2 * noise_variance + 1e-300
    reflection = 2 * dot(normal, offset) * dot(other_normal, offset) / squared_distance
    return (dot(normal, other_normal) - reflection) ** AGREEMENT_EXPONENT


@kernel
def _list_edges(
    distances: np.ndarray, indices: np.ndarray, radii: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the edges of the neighbor graph, and their multiplicity: 2 for mutual neighbors, otherwise 1."""
    first, second = np.empty(indices.size, np.int32), np.empty(indices.size, np.int32)
    multiplicities = np.empty(indices.size, np.float32)
    size = 0
    for node in range(len(indices)):
        for slot in range(indices.shape[1]):
            other = np.uint32(indices[node, slot])
            is_mutual = distances[node, slot] < min(radii[node], radii[other])
            first[size], second[size] = node, other
            multiplicities[size] = 1 + is_mutual
            size += int((node < other) | (not is_mutual))
    return first[:size], second[:size], multiplicities[:size]


@kernel
def _weight_edges(
    start: int,
    stop: int,
    first: np.ndarray,
    second: np.ndarray,
    centers: np.ndarray,
    normals: np.ndarray,
    thicknesses: np.ndarray,
    weights: np.ndarray,
) -> None:
    for edge in range(start, stop):
        node, other = np.uint32(first[edge]), np.uint32(second[edge])
        offset = subtract(load_vector(centers, other), load_vector(centers, node))
        variance = np.float64(thicknesses[node]) * thicknesses[other]
        weights[edge] *= _compute_agreement(
            offset, load_vector(normals, node), load_vector(normals, other), variance
        )


@kernel
def _transfer_signs(
    start: int,
    stop: int,
    points: np.ndarray,
    planes: tuple[np.ndarray, np.ndarray, np.ndarray],
    nearest: np.ndarray,
    centers: np.ndarray,
    normals: np.ndarray,
    thicknesses: np.ndarray,
    signs: np.ndarray,
) -> None:
    plane_normals, heights, spreads = planes
    for index in range(start, stop):
        normal = load_vector(plane_normals, index)
        projection = add_scaled(load_vector(points, index), normal, -heights[index])
        total = 0.0
        for slot in range(nearest.shape[1]):
            surfel = nearest[index, slot]
            offset = subtract(load_vector(centers, surfel), projection)
            variance = np.float64(spreads[index, 0]) * thicknesses[surfel]
            total += _compute_agreement(offset, normal, load_vector(normals, surfel), variance) / (1 + slot)
        signs[index] = -1 if total < 0 else 1


@kernel
def _intersect_rays(
    start: int,
    stop: int,
    tree: Bvh,
    centers: np.ndarray,
    normals: np.ndarray,
    radii: np.ndarray,
    origins: np.ndarray,
    directions: np.ndarray,
    max_distances: np.ndarray,
    hits: np.ndarray,
) -> None:
    stack = np.empty(MAX_DEPTH + 1, np.uint32)
    for ray in range(start, stop):
        origin, direction = load_vector(origins, ray), load_vector(directions, ray)
        inverse_direction = 1 / direction[0], 1 / direction[1], 1 / direction[2]
        nearest, hit = max_distances[ray], -1
        stack[0], size = 0, 1
        while size:
            first, last, size = find_next_ray_leaf(tree, stack, size, origin, inverse_direction, nearest)
            for slot in range(np.uint32(first), np.uint32(last)):
                surfel = np.uint32(tree.order[slot])
                normal = load_vector(normals, surfel)
                offset = subtract(load_vector(centers, surfel), origin)
                distance = dot(offset, normal) / dot(direction, normal)
                radial = add_scaled(offset, direction, -distance)
                if (dot(radial, radial) < radii[surfel] ** 2) & (distance > 0) & (distance < nearest):
                    nearest, hit = distance, int(tree.order[slot])
        hits[ray] = hit
