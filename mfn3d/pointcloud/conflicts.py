"""Whether the signs of given normals contradict each other, which the two faces of a thin sheet do not."""

import numpy as np

from mfn3d.backend.kernels import kernel, parallel_for
from mfn3d.spatial.neighbors import NEIGHBOR_COUNT, PointTree
from mfn3d.spatial.vectors import add_scaled, dot, dot_rows, load_vector, subtract

FINE_SUBSAMPLE_SIZE = 32_000  # a fixed size makes the fraction of points on a seam independent of the density
COARSE_SUBSAMPLE_SIZE = 2000
MAX_CONFLICT_FRACTION = (
    0.007  # real scans with correct normals stay under 0.001; a seam across one exceeds 0.01
)
MIN_SHEET_FRACTION = 0.5  # of the conflicts; if more lie on thin sheets, noise has caused them
MIN_PARALLEL_COSINE = 0.8  # in absolute value, between normals that are either equal or opposed
MIN_SMOOTH_COSINE = 0.9  # a conflict counts only if all normals are this parallel, unlike those in a crevice
MAX_CREVICE_FRACTION = 0.25  # if more points have opposed neighbors, crevices cannot be the cause
MIN_LAYER_STATISTIC = 2.0  # standard errors between the heights of opposed neighbors on two distinct faces
MAX_LAYER_STATISTIC = 6.0  # clipping keeps one point from outweighing its neighbors


def measure_conflict_fraction(points: np.ndarray, normals: np.ndarray) -> float:
    """Return the fraction of `points` in Morton order whose `normals` [N, 3] contradict a neighbor's.

    Returns 0 if the conflicts are as rare as in a scan with correct normals, or are due to thin sheets.
    Noise on a thin sheet mixes opposed normals, but at a coarser scale they separate into two layers.
    """
    if len(points) <= NEIGHBOR_COUNT:
        return 0.0
    step = len(points) // FINE_SUBSAMPLE_SIZE + 1
    points, normals = points[::step].copy(), normals[::step].copy()
    neighbor_indices = PointTree(points).find_neighbors(points).indices
    conflicts = np.flatnonzero(_classify_layers(points, normals, neighbor_indices) == 0)
    if len(conflicts) < MAX_CREVICE_FRACTION * len(points):
        cosines = dot_rows(normals[conflicts, None], normals[neighbor_indices[conflicts]])
        conflicts = conflicts[(abs(cosines) > MIN_SMOOTH_COSINE).all(1)]
    if len(conflicts) <= MAX_CONFLICT_FRACTION * len(points):
        return 0.0

    conflict_fraction = len(conflicts) / len(points)
    step = len(points) // COARSE_SUBSAMPLE_SIZE + 1
    points, normals = points[::step].copy(), normals[::step].copy()
    is_sheet = find_thin_sheets(points, normals, PointTree(points).find_neighbors(points).indices)
    return conflict_fraction if is_sheet[conflicts // step].mean() < MIN_SHEET_FRACTION else 0.0


def find_thin_sheets(points: np.ndarray, normals: np.ndarray, neighbor_indices: np.ndarray) -> np.ndarray:
    """Return the mask [N] of points whose opposed neighbors form a separate layer behind them."""
    return _classify_layers(points, normals, neighbor_indices) < 0


def _classify_layers(points: np.ndarray, normals: np.ndarray, neighbor_indices: np.ndarray) -> np.ndarray:
    """Locate each point's opposed neighbors [N]: −1 behind, 1 in front, 0 at its height, NaN if none."""
    statistics = np.empty(len(points), np.float32)
    parallel_for(_compute_layer_statistics, len(points), points, normals, neighbor_indices, statistics)
    indices = np.flatnonzero(~np.isnan(statistics))
    local = statistics[np.column_stack([indices, neighbor_indices[indices]])]
    means = np.nanmean(local.clip(-MAX_LAYER_STATISTIC, MAX_LAYER_STATISTIC), axis=1)
    is_layered = (abs(means) > MIN_LAYER_STATISTIC) & (means * statistics[indices] > 0)
    statistics[indices] = np.sign(means) * is_layered
    return statistics


@kernel
def _compute_layer_statistics(
    start: int,
    stop: int,
    points: np.ndarray,
    normals: np.ndarray,
    neighbor_indices: np.ndarray,
    statistics: np.ndarray,
) -> None:
    """Compute Student's t for the height of opposed neighbors above equal ones, or NaN if none is opposed."""
    for index in range(start, stop):
        point, normal = load_vector(points, index), load_vector(normals, index)
        equal_count, opposed_count = 1, 0
        equal_sum = opposed_sum = 0.0
        sum_of_squares = 1e-300
        for other in neighbor_indices[index]:
            other_normal = load_vector(normals, other)
            cosine = dot(normal, other_normal)
            if abs(cosine) < MIN_PARALLEL_COSINE:
                continue
            # Measuring along the mean of the two normals cancels the curvature.
            direction = add_scaled(normal, other_normal, np.sign(cosine))
            height = dot(direction, subtract(load_vector(points, other), point)) / 2
            sum_of_squares += height**2
            if cosine < 0:
                opposed_count += 1
                opposed_sum += height
            else:
                equal_count += 1
                equal_sum += height
        if not opposed_count:
            statistics[index] = np.nan
            continue
        equal_mean, opposed_mean = equal_sum / equal_count, opposed_sum / opposed_count
        scatter = max(
            sum_of_squares - equal_sum * equal_mean - opposed_sum * opposed_mean, 1e-3 * sum_of_squares
        )
        variance = scatter / max(equal_count + opposed_count - 2, 1)
        standard_error = np.sqrt(variance * (1 / equal_count + 1 / opposed_count))
        # A point at the height of its opposed neighbors has the wrong sign, even on a thin sheet.
        is_in_wrong_layer = abs(equal_mean) > abs(opposed_mean) + 2 * MIN_LAYER_STATISTIC * standard_error
        statistics[index] = 0 if is_in_wrong_layer else (opposed_mean - equal_mean) / standard_error
