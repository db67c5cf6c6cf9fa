"""Recover a plate whose two faces noise has merged into one thick sheet.

Faces at heights ±h with Gaussian noise give heights whose fourth cumulant is −2h⁴, whatever the noise. Two
misregistered views of one face give the same, so this applies only if the surface is known to be closed.
"""

from dataclasses import replace

import numpy as np

from mfn3d.sdf.enclosure import is_solid
from mfn3d.sdf.plates.resampling import sample_midsurface
from mfn3d.sdf.samples import Samples
from mfn3d.spatial.morton import compute_morton_order
from mfn3d.spatial.neighbors import Neighbors, PointTree

MIN_NOISE_PER_SPACING = 0.5  # with less noise, the estimated normals separate the faces
SUBSAMPLE_SPACING_PER_NOISE, MAX_MEAN_NORMAL_LENGTH = 1.8, 0.5
PLANE_NEIGHBOR_COUNT, SMOOTHING_ITERATION_COUNT = 32, 2
MAX_HEIGHT_COUNT = 100_000
MAX_HEIGHT_DEVIATIONS = 3.5  # outliers would dominate the fourth moment
MAX_EXCESS_KURTOSIS = -0.2  # it is −0.06 for truncated Gaussian noise, and −0.5 for faces 2 deviations apart
MIN_STANDARD_ERRORS = 3  # of the kurtosis below zero
GRID_STEP, FACE_NOISE = 0.5, 0.1  # in thicknesses


def split_merged_faces(
    points: np.ndarray, samples: Samples, neighbors: Neighbors
) -> tuple[Samples, Neighbors]:
    """Two faces and a rim around the consolidated `samples`, if the scan's `points` [N, 3] show both faces.

    Otherwise the arguments are returned.
    """
    relative_noise = float(np.median(samples.noise / samples.spacing))
    if relative_noise < MIN_NOISE_PER_SPACING:
        return samples, neighbors
    sheet = samples
    if is_solid(samples):
        # The normals may have split the sheet at its middle. Subsampling merges the halves again.
        stride = int((SUBSAMPLE_SPACING_PER_NOISE * relative_noise) ** 2) + 1
        sheet = samples.take(np.arange(0, len(samples), stride))
        sheet = replace(sheet, spacing=sheet.spacing * stride**0.5)
        if not _is_two_sided(sheet):
            return samples, neighbors
    if len(sheet) < PLANE_NEIGHBOR_COUNT:
        return samples, neighbors
    midsurface = _smooth_samples(sheet)
    thickness = estimate_merged_thickness(points, midsurface)
    return _offset_faces(midsurface, thickness) if thickness else (samples, neighbors)


def _is_two_sided(samples: Samples) -> bool:
    """Whether the normals cancel in most neighborhoods."""
    mean_normals = samples.normals[_find_plane_neighbors(samples)].mean(1)
    return bool(np.median(np.linalg.norm(mean_normals, axis=1)) < MAX_MEAN_NORMAL_LENGTH)


def _find_plane_neighbors(samples: Samples) -> np.ndarray:
    return samples.tree.find_nearest(samples.points, min(PLANE_NEIGHBOR_COUNT, len(samples)))[1]


def _smooth_samples(samples: Samples) -> Samples:
    """The samples projected onto the weighted least-squares planes of their neighborhoods."""
    assert samples.weights is not None
    neighbors = _find_plane_neighbors(samples)
    weights = samples.weights[neighbors]
    weights /= weights.sum(1, keepdims=True)
    points = samples.points
    for _ in range(SMOOTHING_ITERATION_COUNT):
        centroids = np.einsum("ik,ikj->ij", weights, points[neighbors])
        offsets = points[neighbors] - centroids[:, None]
        normals = np.linalg.eigh(offsets.mT @ (weights[..., None] * offsets))[1][..., 0]
        points = points - normals * np.einsum("ij,ij->i", points - centroids, normals)[:, None]
    return replace(samples, points=points, normals=normals.astype(np.float32))


def _offset_faces(samples: Samples, thickness: float) -> tuple[Samples, Neighbors]:
    """The faces and the rim of a plate whose midsurface is `samples`."""
    neighbors = samples.tree.find_neighbors(samples.points)
    indices = np.arange(len(samples))
    is_site, steps = np.ones(len(samples), bool), np.full(len(samples), GRID_STEP * thickness, np.float32)
    interior, rim = sample_midsurface(samples, neighbors, indices, samples.points, is_site, steps)
    offsets = thickness / 2 * interior.normals
    result = samples.take(np.concatenate([interior.owners, interior.owners, rim.owners]))
    result = replace(
        result,
        points=np.concatenate([interior.points + offsets, interior.points - offsets, rim.points]),
        normals=np.concatenate([interior.normals, -interior.normals, rim.normals], dtype=np.float32),
        spacing=np.full(len(result), GRID_STEP * thickness, np.float32),
        noise=np.full(len(result), FACE_NOISE * thickness, np.float32),
        weights=np.ones(len(result), np.float32),
        values=np.zeros(len(result), np.float32),
    )
    result = result.take(compute_morton_order(result.points))
    return result, PointTree(result.points).find_neighbors(result.points)


def estimate_merged_thickness(points: np.ndarray, midsurface: Samples) -> float:
    """The distance between two layers of `points` [N, 3] around the `midsurface`, or 0 for one layer."""
    points = points[:: len(points) // MAX_HEIGHT_COUNT + 1]
    nearest = midsurface.find_nearest(points)[1]
    # Smoothing displaces the midsurface at a bend, so only its flatter half counts.
    neighbor_normals = midsurface.normals[midsurface.tree.find_neighbors(midsurface.points).indices]
    flatness = abs(np.einsum("ikj,ij->ik", neighbor_normals, midsurface.normals)).mean(1)[nearest]
    heights = midsurface.compute_heights(points, nearest)[flatness >= np.median(flatness)]
    heights = heights[abs(heights) <= MAX_HEIGHT_DEVIATIONS * heights.std()]
    variance = np.mean(heights**2)
    fourth_cumulant = np.mean(heights**4) - 3 * variance**2
    max_kurtosis = min(MAX_EXCESS_KURTOSIS, -MIN_STANDARD_ERRORS * np.sqrt(24 / len(heights)))
    return 2 * float(-fourth_cumulant / 2) ** 0.25 if fourth_cumulant < max_kurtosis * variance**2 else 0.0
