"""Affine transforms in double precision. Blender's own matrices have only single precision."""

import numpy as np
from numpy.typing import ArrayLike


def create_affine(linear: np.ndarray | None = None, translation: ArrayLike = 0) -> np.ndarray:
    """Return the matrix [4, 4] of x → linear · x + translation. `linear` [3, 3] defaults to the identity."""
    matrix = np.eye(4)
    if linear is not None:
        matrix[:3, :3] = linear
    matrix[:3, 3] = translation
    return matrix


def transform_points(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Apply `matrix` [4, 4] to `points` [N, 3], and return float64 [N, 3]."""
    return np.asarray(points, np.float64) @ matrix[:3, :3].T + matrix[:3, 3]
