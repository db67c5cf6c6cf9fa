"""Stratified sampling of points on triangles."""

import numpy as np


def compute_area_vectors(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """The normals [F, 3] of `faces` [F, 3], each with a length of twice the face's area."""
    a, b, c = (vertices[indices] for indices in faces.T)
    with np.errstate(invalid="ignore"):  # a non-finite vertex gives a non-finite normal
        return np.cross(b - a, c - a)


def sample_triangles(
    weights: np.ndarray, count: int, rng: np.random.Generator, *, jitter: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Draw `count` points from F triangles, in proportion to their `weights` [F], such as their areas.

    Returns ascending face indices [count] and barycentric coordinates [count, 3]. The cumulative weight is
    divided into `count` equal strata with one sample each. With `jitter`, that sample is random, so estimates
    are unbiased and cannot alias with a periodic face order. Without it, the sample is the stratum's
    midpoint, so each face's sample count is within 1 of its expected value.
    """
    cumulative_weights = np.cumsum(weights)
    offsets = 1 - rng.random(count) if jitter else 0.5  # never 0, which could select a face of no weight
    quantiles = (np.arange(count) + offsets) / count
    face_indices = np.searchsorted(cumulative_weights, quantiles * cumulative_weights[-1])
    return face_indices, _sample_barycentric_lattices(face_indices, len(weights), rng)


def interpolate_corners(barycentric: np.ndarray, corner_values: np.ndarray) -> np.ndarray:
    """The values [N, K] at the coordinates `barycentric` [N, 3], from `corner_values` [N, 3, K]."""
    return np.einsum("nc,nck->nk", barycentric, corner_values)


def _sample_barycentric_lattices(
    face_indices: np.ndarray, face_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Coordinates [N, 3] on a randomly shifted golden-ratio lattice in each face, which leaves no gaps."""
    sample_counts = np.bincount(face_indices, minlength=face_count)
    first_samples = np.cumsum(sample_counts) - sample_counts
    ranks = np.arange(len(face_indices)) - first_samples[face_indices]
    shifts = rng.random((face_count, 2))[face_indices]
    radial = np.sqrt((ranks + shifts[:, 0]) / sample_counts[face_indices])
    lateral = (ranks * (np.sqrt(5) - 1) / 2 + shifts[:, 1]) % 1
    return np.stack([1 - radial, radial * lateral, radial * (1 - lateral)], axis=1)
