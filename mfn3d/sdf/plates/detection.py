"""Find the samples on thin plates: sheets whose neighbors have two opposite normals."""

import numpy as np

from mfn3d.backend.kernels import kernel, parallel_for
from mfn3d.sdf.samples import Samples
from mfn3d.spatial.neighbors import Neighbors
from mfn3d.spatial.union_find import label_point_components
from mfn3d.spatial.vectors import dot, load_vector, subtract

MIN_PARALLEL_COSINE = 0.8  # between the normals of one face, and between one and the reverse of the other
MIN_PARALLEL_FRACTION = 0.7  # of the neighbors; on a rod it is 0.4
MIN_FACE_FRACTION = 0.15  # of the neighbors, on each face
MAX_THICKNESS = 1.2  # in spacings: tiles of the usual size resolve a thicker plate
MAX_AIR_WINDING_NUMBER = -0.5  # it is −1 in a room, 0 around an object or in a wall, and 1 in an object
MIN_PLATE_SAMPLE_COUNT = 50
WINDING_SOURCE_COUNT = 2000
WINDING_QUERY_STRIDE = 8  # consecutive samples are close together, and share one evaluation


def measure_plate_thickness(samples: Samples, neighbors: Neighbors) -> np.ndarray:
    """The thickness [N] of the thin plate at each sample, or infinity. It is negative where faces cross.

    Two faces that point at each other are either a narrow gap in a solid, or the crossed faces of a
    misregistered wall. The winding number of the other samples says whether they are in free space.
    """
    thickness = np.empty(len(samples), np.float32)
    parallel_for(
        _measure_thickness, len(samples), samples.points, samples.normals, neighbors.indices, thickness
    )
    facing = np.flatnonzero(thickness < -samples.noise - 0.01 * samples.spacing)
    if len(facing):
        others = np.flatnonzero(np.isinf(thickness))
        winding_numbers = _compute_winding_numbers(
            samples.points[facing[::WINDING_QUERY_STRIDE]], samples, others
        )
        is_gap = winding_numbers.repeat(WINDING_QUERY_STRIDE)[: len(facing)] > MAX_AIR_WINDING_NUMBER
        thickness[facing[is_gap]] = np.inf
    thickness[thickness > MAX_THICKNESS * samples.spacing] = np.inf

    # A plate is an area: isolated detections, and the small groups along noisy creases, are removed.
    indices = np.flatnonzero(np.isfinite(thickness))
    is_isolated = np.isfinite(thickness[neighbors.indices[indices]]).mean(1) < 0.5
    thickness[indices[is_isolated]] = np.inf
    if not is_isolated.all():
        labels = label_point_components(neighbors, np.where(np.isfinite(thickness), np.inf, 0))
        thickness[np.bincount(labels)[labels] < MIN_PLATE_SAMPLE_COUNT] = np.inf
    return thickness


def _compute_winding_numbers(points: np.ndarray, samples: Samples, indices: np.ndarray) -> np.ndarray:
    """The generalized winding numbers [Q] at `points` [Q, 3] of a subset of the samples `indices`."""
    stride = len(indices) // WINDING_SOURCE_COUNT + 1
    sources = samples.take(indices[::stride])
    areas = np.square(sources.spacing, dtype=float) * stride
    result = np.empty(len(points))
    parallel_for(_sum_solid_angles, len(points), points, sources.points, sources.normals, areas, result)
    return result / (4 * np.pi)


@kernel
def _sum_solid_angles(
    start: int,
    stop: int,
    points: np.ndarray,
    centers: np.ndarray,
    normals: np.ndarray,
    areas: np.ndarray,
    result: np.ndarray,
) -> None:
    for point in range(start, stop):
        total = 0.0
        for disk in range(len(centers)):
            offset = subtract(load_vector(centers, disk), load_vector(points, point))
            squared_distance = dot(offset, offset) + areas[disk] / np.pi  # bounded next to a disk
            flux = areas[disk] * dot(offset, load_vector(normals, disk))
            total += flux / (squared_distance * np.sqrt(squared_distance))
        result[point] = total


@kernel
def _measure_thickness(
    start: int,
    stop: int,
    points: np.ndarray,
    normals: np.ndarray,
    neighbor_indices: np.ndarray,
    thickness: np.ndarray,
) -> None:
    """The mean offset from the opposed neighbors along the bisector of the normals, to cancel curvature."""
    neighbor_count = neighbor_indices.shape[1]
    for point in range(start, stop):
        normal = load_vector(normals, point)
        total, opposed_count, parallel_count = 0.0, 0, 0
        for neighbor in neighbor_indices[point]:
            cosine = dot(normal, load_vector(normals, neighbor))
            parallel_count += abs(cosine) > MIN_PARALLEL_COSINE
            if cosine < -MIN_PARALLEL_COSINE:
                offset = subtract(load_vector(points, point), load_vector(points, neighbor))
                total += dot(offset, subtract(normal, load_vector(normals, neighbor))) / np.sqrt(
                    2 - 2 * cosine
                )
                opposed_count += 1
        is_flat = parallel_count >= MIN_PARALLEL_FRACTION * neighbor_count
        has_both_faces = opposed_count >= MIN_FACE_FRACTION * neighbor_count
        thickness[point] = total / opposed_count if is_flat and has_both_faces else np.inf
