"""Signed distances at any range, from a network and the mesh of its zero set.

The samples constrain the network only near its zero set. Further away, the field is the distance to the mesh
of that zero set. So it has a unit gradient and the right sign everywhere, outside the scan's box too, and no
surface that the mesh does not have.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mfn3d.backend.kernels import parallel_map
from mfn3d.data.camera import normalize_vectors
from mfn3d.meshing.octree import Field, compute_distances_and_normals
from mfn3d.sdf.extraction.trimming import BORDER_MARGIN, MIN_SUPPORT_COSINE
from mfn3d.sdf.samples import Samples
from mfn3d.spatial.morton import compute_morton_order
from mfn3d.spatial.triangles import TriangleTree

# These lengths are in local point spacings.
BLEND_DISTANCE = 0.5  # the network's value blends into the mesh's between half of this and all of it
CLOSED_SUPPORT_RADIUS = 2.0  # this close to a sample, a closed mesh is certain to follow the network
NEAR_SIGN_DISTANCE, FAR_SIGN_DISTANCE = 2.0, 30.0  # from the mesh, where the network checks its sign
BATCH_POINT_COUNT = 1 << 15  # keeps the working arrays in the cache


class DistanceQuery(NamedTuple):
    distances: np.ndarray  # [N]
    gradients: np.ndarray  # [N, 3]
    is_observed: np.ndarray  # bool [N], false where the closest point is on an open border


def query_distances(
    points: np.ndarray, field: Field, get_mesh: Callable[[], TriangleTree], samples: Samples, is_closed: bool
) -> DistanceQuery:
    """Query finite `points` [N, 3] in the unit cube's frame. `get_mesh` is called only if it is needed."""
    result = DistanceQuery(np.empty(len(points)), np.empty_like(points), np.ones(len(points), bool))
    needs_mesh, spacings = np.ones(len(points), bool), np.empty(len(points), np.float32)
    support_radius = CLOSED_SUPPORT_RADIUS if is_closed else BORDER_MARGIN

    def query_network(indices: np.ndarray) -> None:
        batch = points.take(indices, axis=0)
        sample_distances, nearest = samples.find_nearest(batch)
        spacing = spacings[indices] = samples.resolution[nearest]
        is_near_plane = abs(samples.compute_heights(batch, nearest)) < BLEND_DISTANCE * spacing
        candidates = np.flatnonzero((sample_distances < support_radius * spacing) & is_near_plane)
        distances, normals = compute_distances_and_normals(field, batch.take(candidates, axis=0))
        result.distances[indices[candidates]], result.gradients[indices[candidates]] = distances, normals
        cosines = np.einsum("ij,ij->i", normals, samples.normals.take(nearest[candidates], axis=0))
        is_on_surface = abs(distances) < BLEND_DISTANCE / 2 * spacing[candidates]
        needs_mesh[indices[candidates[is_on_surface & (cosines > MIN_SUPPORT_COSINE)]]] = False

    def query_mesh(indices: np.ndarray) -> None:
        batch_result = _query_mesh(points.take(indices, axis=0), field, mesh, spacings[indices])
        for column, values in zip(result, batch_result, strict=True):
            column[indices] = values

    order = compute_morton_order(points)  # every search is several times as fast in spatial order
    samples.find_nearest(points[:1])  # builds the tree once, instead of once in each thread
    parallel_map(query_network, _split_batches(order))
    if needs_mesh.any():
        mesh = get_mesh()
        parallel_map(query_mesh, _split_batches(order[needs_mesh[order]]))
    return result


def _split_batches(indices: np.ndarray) -> list[np.ndarray]:
    return np.split(indices, range(BATCH_POINT_COUNT, len(indices), BATCH_POINT_COUNT))


def _query_mesh(points: np.ndarray, field: Field, mesh: TriangleTree, spacing: np.ndarray) -> DistanceQuery:
    mesh_distances, closest_points, is_on_border = mesh.compute_signed_distances(points)
    unsigned, directions = abs(mesh_distances), normalize_vectors(points - closest_points)

    def evaluate_toward_points(
        indices: np.ndarray | slice, max_spacings: float
    ) -> tuple[np.ndarray, np.ndarray]:
        steps = np.minimum(unsigned[indices], max_spacings * spacing[indices])
        return compute_distances_and_normals(
            field, closest_points[indices] + directions[indices] * steps[:, None]
        )

    # One folded face at a crease would give the wrong sign to a whole wedge of space. No surface lies between
    # a point and its closest point, so the network's sign is valid anywhere on that segment.
    network_distances, normals = evaluate_toward_points(slice(None), NEAR_SIGN_DISTANCE)
    is_inside = mesh_distances < 0
    conflicts = np.flatnonzero(is_inside != (network_distances < 0))
    is_inside[conflicts] = evaluate_toward_points(conflicts, FAR_SIGN_DISTANCE)[0] < 0
    signs = np.where(is_inside, -1, 1)
    distances, gradients = signs * unsigned, signs[:, None] * directions

    near = np.flatnonzero(unsigned < BLEND_DISTANCE * spacing)
    limits = BLEND_DISTANCE * spacing[near]
    network_weights = (2 - 2 * unsigned[near] / limits).clip(max=1)
    corrections = network_distances[near].clip(-limits, limits) - distances[near]
    distances[near] += network_weights * corrections * ~is_on_border[near]
    blended = gradients[near] + network_weights[:, None] * (normals[near] - gradients[near])
    gradients[near] = normalize_vectors(blended)
    return DistanceQuery(distances, gradients, ~is_on_border)
