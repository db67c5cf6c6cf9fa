"""The octree cell size for each part of a mesh.

A chord of length c deviates from a curve by c² κ / 8. So cells grow with the square root of the tolerated
deviation, which is larger on a noisy scan, and shrink with the square root of the curvature κ.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mfn3d.backend.kernels import kernel, parallel_for
from mfn3d.data.box import compute_box_distances
from mfn3d.meshing.octree import Field, Sizing
from mfn3d.sdf.samples import Samples, compute_finest_cell_sizes
from mfn3d.spatial.neighbors import Neighbors
from mfn3d.spatial.vectors import dot, load_vector, subtract

CURVATURE_NEIGHBOR_COUNT = 8
REFERENCE_ANGLE = 0.12  # radians between adjacent normals at which a clean mesh is as fine as its tiles
REFERENCE_ANGLE_PER_NOISE = 0.6  # added for noise as large as a tile's cell
MIN_CELL_SIZE, MAX_CELL_SIZE, MAX_BORDER_CELL_SIZE = 0.8, 3.5, 1.3  # in cells of the finest tiles
MAX_COLORED_CELL_SPACINGS = 1.8  # gives about one vertex for each sample's color
CELL_GROWTH_RATE = 0.3  # of a cell's size with its distance from the samples
MIN_HOLE_RESOLUTION = 100  # cells along the scan's longest side, where a closed surface spans a hole
BORDER_SPACINGS = 1.3  # a point this far tangentially from its nearest sample is beyond a border
# Cells that are wide next to a crease, or wider than their wall, leave tunnels and folds. So the field must
# reach a fraction of the distance at some cells along the normal, or else the cell shrinks.
CLEARANCE_CELLS, MIN_CLEARANCE_FRACTION, SHRINK_FACTOR = 1.5, 0.65, 0.6
# Samples share one test if they are within this fraction of its distance, and this well aligned.
SHARED_TEST_RADIUS, SHARED_TEST_COSINE = 0.4, 0.95
VOXEL_TOLERANCE = 1.001  # keeps rounding from subdividing a cell of exactly the requested size
SEAM_CELLS = 5  # beyond a region's box, which trimming and projecting its seam faces depend on


class Region(NamedTuple):
    """A `box` [2, 3] to mesh, in a scan whose `overview` sizes all cells that are wider than `width`."""

    box: np.ndarray
    overview: Samples
    width: float


def assign_mesh_cell_sizes(
    samples: Samples, neighbors: Neighbors, field: Field, max_sizes: np.ndarray
) -> Samples:
    """The samples to store after a fit: cells are narrow where normals turn or another surface is close.

    No cell exceeds `max_sizes` [N].
    """
    angles = np.empty(len(samples), np.float32)
    parallel_for(_measure_normal_angles, len(samples), samples.normals, neighbors.indices, angles)
    for neighbor_angles in angles[neighbors.indices[:, :3].T]:  # a crease may pass between two samples
        angles = np.maximum(angles, neighbor_angles)
    tile_sizes = compute_finest_cell_sizes(samples.spacing, samples.noise)
    reference_angles = REFERENCE_ANGLE + REFERENCE_ANGLE_PER_NOISE * samples.noise / tile_sizes
    sizes = tile_sizes * np.sqrt(reference_angles / angles).clip(MIN_CELL_SIZE, MAX_CELL_SIZE)
    if samples.colors is not None:
        sizes = np.minimum(sizes, MAX_COLORED_CELL_SPACINGS * samples.resolution)
    sizes = np.minimum(sizes, max_sizes)

    indices = np.flatnonzero(sizes > tile_sizes)
    while len(indices):
        indices = indices[_lacks_clearance(samples, indices, CLEARANCE_CELLS * sizes[indices], field)]
        sizes[indices] = np.maximum(SHRINK_FACTOR * sizes[indices], MIN_CELL_SIZE * tile_sizes[indices])
        indices = indices[sizes[indices] > tile_sizes[indices]]
    return replace(samples, mesh_cell_sizes=sizes, weights=None, values=None)


def create_cell_sizing(
    samples: Samples,
    is_closed: bool,
    voxel: float | None,
    box: np.ndarray | None,
    region: Region | None = None,
) -> Sizing:
    """The samples' own cell sizes, or `voxel`, growing away from the samples and outside `box` [2, 3]."""
    longest_side = get_longest_side(samples, region)
    max_hole_cell_size = (voxel or longest_side / MIN_HOLE_RESOLUTION) if is_closed else np.inf
    fine_sizing = _create_sample_sizing(samples, max_hole_cell_size, voxel, box)
    if region is None:
        return fine_sizing
    coarse_sizing = _create_sample_sizing(region.overview, max_hole_cell_size, voxel, box)

    def compute_sizes(points: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if width > region.width:  # everywhere, so that all regions agree on which components have samples
            return coarse_sizing(points, width)
        target_sizes, min_sizes, distances = fine_sizing(points, width)
        target_sizes[compute_box_distances(points, region.box) > region.width + SEAM_CELLS * width] = np.inf
        return target_sizes, min_sizes, distances

    return compute_sizes


def get_longest_side(samples: Samples, region: Region | None) -> float:
    """That of the whole scan's bounding box, which is the same for every region."""
    return float(np.ptp((region.overview if region else samples).bounds, axis=0).max())


def _lacks_clearance(
    samples: Samples, indices: np.ndarray, distances: np.ndarray, field: Field
) -> np.ndarray:
    """Whether a crease, or the far side of a wall or a gap, keeps the field from growing along the normal."""
    points, normals = samples.points.take(indices, axis=0), samples.normals.take(indices, axis=0)
    is_tested = _select_distinct_tests(points, normals, distances)
    points, distances = points[is_tested], distances[is_tested]
    offsets = normals[is_tested] * distances[:, None]
    clearances = np.minimum(field(points + offsets)[0], -field(points - offsets)[0])
    return (clearances < MIN_CLEARANCE_FRACTION * distances)[np.cumsum(is_tested) - 1]


def _create_sample_sizing(
    samples: Samples, max_hole_cell_size: float, voxel: float | None, box: np.ndarray | None
) -> Sizing:
    tile_sizes = compute_finest_cell_sizes(samples.spacing, samples.noise)
    sample_sizes = samples.mesh_cell_sizes
    min_sizes = np.minimum(sample_sizes, MIN_CELL_SIZE * tile_sizes)
    if voxel:
        sample_sizes = min_sizes = tile_sizes = np.full(len(samples), voxel * VOXEL_TOLERANCE)

    def compute_sizes(points: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        distances, nearest = samples.find_nearest(points)
        sizes = sample_sizes[nearest]
        # An open border is cut along the mesh's edges, so they must be short.
        if max_hole_cell_size == np.inf:
            squared_tangential = distances**2 - samples.compute_heights(points, nearest) ** 2
            is_beyond_border = squared_tangential > (BORDER_SPACINGS * samples.spacing[nearest]) ** 2
            sizes = np.where(
                is_beyond_border, np.minimum(sizes, MAX_BORDER_CELL_SIZE * tile_sizes[nearest]), sizes
            )
        far_sizes = np.minimum(CELL_GROWTH_RATE * distances, max_hole_cell_size)
        if box is not None:
            far_sizes = np.maximum(far_sizes, compute_box_distances(points, box) / 2)
        return np.maximum(sizes, far_sizes), np.maximum(min_sizes[nearest], far_sizes / 2), distances

    return compute_sizes


@kernel
def _measure_normal_angles(
    start: int, stop: int, normals: np.ndarray, neighbor_indices: np.ndarray, angles: np.ndarray
) -> None:
    """The RMS angle between each normal and those of every second near neighbor."""
    for point in range(start, stop):
        cosine_sum = 0.0
        for neighbor in neighbor_indices[point, 1:CURVATURE_NEIGHBOR_COUNT:2]:
            cosine_sum += dot(load_vector(normals, point), load_vector(normals, neighbor))
        mean_cosine = cosine_sum / (CURVATURE_NEIGHBOR_COUNT // 2)
        angles[point] = np.sqrt(max(2 - 2 * mean_cosine, 1e-8))


@kernel
def _select_distinct_tests(points: np.ndarray, normals: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """A mask [N] of the clearance tests that differ from the last selected one, in spatial order."""
    is_selected, last = np.ones(len(points), np.bool_), 0
    for index in range(1, len(points)):
        offset = subtract(load_vector(points, index), load_vector(points, last))
        squared_difference = dot(offset, offset) + (distances[index] - distances[last]) ** 2
        is_aligned = dot(load_vector(normals, index), load_vector(normals, last)) > SHARED_TEST_COSINE
        if is_aligned and squared_difference < (SHARED_TEST_RADIUS * distances[index]) ** 2:
            is_selected[index] = False
        else:
            last = index
    return is_selected
