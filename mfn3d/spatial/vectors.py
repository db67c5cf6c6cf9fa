"""3D vectors as tuples, for compiled kernels: tuples stay in registers, whereas arrays are allocated."""

import numpy as np

from mfn3d.backend.kernels import kernel

type Vector = tuple[float, float, float]


@kernel
def load_vector(array: np.ndarray, index: int) -> Vector:
    """Return row `index` of an [N, 3] array."""
    return array[index, 0], array[index, 1], array[index, 2]


@kernel
def subtract(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@kernel
def add_scaled(start: Vector, direction: Vector, scale: float) -> Vector:
    """Return start + scale · direction."""
    return (
        start[0] + scale * direction[0],
        start[1] + scale * direction[1],
        start[2] + scale * direction[2],
    )


@kernel
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


def dot_rows(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the dot products [...] of arrays [..., D], outside kernels."""
    return np.einsum("...i,...i->...", a, b)
