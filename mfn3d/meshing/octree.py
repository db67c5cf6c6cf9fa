"""An octree that is refined only near the zero set of a field, so its size grows with area, not volume."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from mfn3d.backend.kernels import parallel_map
from mfn3d.core.errors import InputError

type Field = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""Maps points float64 [N, 3] to values float32 [N], negative inside, and gradients float32 [N, 3]."""

type Sizing = Callable[[np.ndarray, float], tuple[np.ndarray, np.ndarray, np.ndarray]]
"""Maps the centers [N, 3] of cells and their width to three arrays [N].

They are each cell's target width, a lower bound on the target widths of its descendants, and the distance
from its center to the nearest known surface point.
"""

OCTANT_OFFSETS = np.array([(octant & 1, octant >> 1 & 1, octant >> 2) for octant in range(8)]) - 0.5
MIN_DEPTH = 4  # every cell is split to this depth: one sample says little about a cell as wide as the scene
MAX_DEPTH = 22  # float32 field values cannot resolve smaller cells
MAX_CELL_COUNT = 150_000_000  # about 8 GB, and 100 million faces
CELL_BATCH_SIZE = 1 << 16  # cells per parallel job
CELL_RADIUS = 0.9  # in cell widths: slightly more than the distance from the center to a corner


def compute_distances_and_normals(field: Field, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """First-order signed distances [N] from `points` [N, 3] to the zero set, and unit normals [N, 3]."""
    values, gradients = field(points)
    gradient_norms = np.sqrt(np.einsum("ij,ij->i", gradients, gradients)).clip(1e-20)
    return values / gradient_norms, gradients / gradient_norms[:, None]


class Octree(NamedTuple):
    """C cells in breadth-first order. Cell 0 is the root, and a cell's eight children are consecutive."""

    centers: np.ndarray  # float64 [C, 3]
    values: np.ndarray  # float32 [C], the field at the center
    depths: np.ndarray  # uint8 [C]
    first_children: np.ndarray  # int32 [C], 0 for a leaf


def build_octree(field: Field, sizing: Sizing, side: float) -> Octree:
    """Subdivide the cube [0, `side`]³ wherever a cell may contain surface and exceeds its target width.

    A known surface point splits its cell regardless of `field`, so thin parts are not missed between samples.
    """
    centers = np.full((1, 3), side / 2)
    min_widths = np.zeros(1, np.float32)
    cell_count = 1
    levels = []
    for depth in range(MAX_DEPTH + 1):
        width = side / 2**depth
        batches = [slice(start, start + CELL_BATCH_SIZE) for start in range(0, len(centers), CELL_BATCH_SIZE)]
        evaluate_batch = partial(_evaluate_cells, field, sizing, centers, min_widths, depth, width)
        results = parallel_map(evaluate_batch, batches)
        values = np.concatenate([batch_values for batch_values, _ in results])
        parents = np.flatnonzero(np.concatenate([needs_split for _, needs_split in results]))

        first_children = np.zeros(len(centers), np.int32)
        first_children[parents] = cell_count + 8 * np.arange(len(parents))
        levels.append(Octree(centers, values, np.full(len(centers), depth, np.uint8), first_children))
        cell_count += 8 * len(parents)
        if cell_count > MAX_CELL_COUNT:
            raise InputError(
                f"The mesh needs over {MAX_CELL_COUNT:,} cells. Use a larger --voxel, or --crop."
            )
        if not len(parents):
            break
        centers = (centers[parents, None] + OCTANT_OFFSETS * (width / 2)).reshape(-1, 3)
        min_widths = np.repeat(min_widths[parents], 8)
    return Octree(
        centers=np.concatenate([level.centers for level in levels]),
        values=np.concatenate([level.values for level in levels]),
        depths=np.concatenate([level.depths for level in levels]),
        first_children=np.concatenate([level.first_children for level in levels]),
    )


def _evaluate_cells(
    field: Field,
    sizing: Sizing,
    centers: np.ndarray,
    min_widths: np.ndarray,
    depth: int,
    width: float,
    batch: slice,
) -> tuple[np.ndarray, np.ndarray]:
    """The field values of the cells in `batch`, and a mask of those to split. Updates `min_widths`."""
    centers = centers[batch]
    min_widths = min_widths[batch]
    values, gradients = field(centers)
    # `sizing` costs a neighbor search, so it is skipped for cells that are already at their lower bound.
    needs_split = (min_widths < width) & (depth < MAX_DEPTH)
    if depth >= MIN_DEPTH:
        candidates = np.flatnonzero(needs_split)
        target_widths, lower_bounds, surface_distances = sizing(centers[candidates], width)
        min_widths[candidates] = lower_bounds
        radius = CELL_RADIUS * width
        gradient_norms = np.linalg.norm(gradients[candidates], axis=1)
        is_near_surface = (abs(values[candidates]) < radius * gradient_norms) | (surface_distances < radius)
        needs_split[candidates] = is_near_surface & (target_widths < width)
    return values, needs_split


def seal_octree_boundary(octree: Octree, exterior_sign: int) -> None:
    """Give the cells on the boundary of `octree` the sign `exterior_sign`, so that its mesh is closed."""
    half_side = octree.centers[0, 0]
    widths = (2 * half_side * 0.5 ** np.arange(MAX_DEPTH + 1))[octree.depths]
    for coordinates in octree.centers.T:
        indices = np.flatnonzero(abs(coordinates - half_side) + widths > half_side)
        magnitudes = np.maximum(exterior_sign * octree.values[indices], widths[indices] / 2)
        octree.values[indices] = exterior_sign * magnitudes
