"""Least-squares planes through small sets of points."""

from typing import NamedTuple

import numpy as np

from mfn3d.backend.kernels import kernel, parallel_for

MIN_SURFACE_ASPECT_RATIO = 0.4  # width over length below which a neighborhood lies on one scan line


class Planes(NamedTuple):
    """A plane near each of N points."""

    normals: np.ndarray  # float32 [N, 3], unit, of either sign
    heights: np.ndarray  # float32 [N], of the point above its plane, along the normal
    spreads: np.ndarray  # float32 [N, 3], standard deviations of the neighborhood: thickness, width, length

    @classmethod
    def empty(cls, count: int) -> "Planes":
        normals = np.empty((count, 3), np.float32)
        return cls(normals, np.empty(count, np.float32), np.empty_like(normals))

    @property
    def roughness(self) -> np.ndarray:
        """Thickness over width [N]: 0 for a plane, 1 if isotropic, and more than 1 for a line."""
        thickness, width, length = self.spreads.T
        is_surface = width > MIN_SURFACE_ASPECT_RATIO * length
        return np.where(is_surface, thickness / width.clip(1e-30), 2 - width / length.clip(1e-30))

    def take(self, indices: np.ndarray) -> "Planes":
        return Planes(*(field.take(indices, axis=0) for field in self))

    def put(self, indices: np.ndarray, planes: "Planes") -> None:
        for field, values in zip(self, planes, strict=True):
            field[indices] = values


def fit_planes(centers: np.ndarray, points: np.ndarray, indices: np.ndarray) -> Planes:
    """Fit a plane to each of `centers` [Q, 3] together with its neighbors `points[indices]`."""
    planes = Planes.empty(len(centers))
    parallel_for(_fit_neighborhoods, len(centers), centers, points, indices, *planes)
    return planes


@kernel
def gather_offsets(center: np.ndarray, points: np.ndarray, indices: np.ndarray, offsets: np.ndarray) -> None:
    """Fill offsets [3, K] with `points[indices] − center`."""
    for slot in range(len(indices)):
        for axis in range(3):
            offsets[axis, slot] = points[np.uint32(indices[slot]), axis] - center[axis]


@kernel
def fit_offsets(offsets: np.ndarray, weights: np.ndarray, normal: np.ndarray, spreads: np.ndarray) -> float:
    """Fit the origin and weighted offsets [3, K]; fill in the normal and spreads, and return the height."""
    total = 1.0
    x = y = z = xx = yy = zz = xy = xz = yz = 0.0
    for slot in range(len(weights)):
        w, a, b, c = weights[slot], offsets[0, slot], offsets[1, slot], offsets[2, slot]
        total, x, y, z = total + w, x + w * a, y + w * b, z + w * c
        xx, yy, zz = xx + w * a * a, yy + w * b * b, zz + w * c * c
        xy, xz, yz = xy + w * a * b, xz + w * a * c, yz + w * b * c
    x, y, z = x / total, y / total, z / total
    xx, yy, zz = xx / total - x * x, yy / total - y * y, zz / total - z * z
    xy, xz, yz = xy / total - x * y, xz / total - x * z, yz / total - y * z

    # The eigenvalues of the covariance, by the trigonometric solution of its cubic.
    mean = (xx + yy + zz) / 3
    xx, yy, zz = xx - mean, yy - mean, zz - mean
    radius = np.sqrt((xx * xx + yy * yy + zz * zz + 2 * (xy * xy + xz * xz + yz * yz)) / 6)
    determinant = xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
    angle = np.arccos(min(max(determinant / max(2 * radius**3, 1e-300), -1.0), 1.0)) / 3
    largest, smallest = 2 * radius * np.cos(angle), 2 * radius * np.cos(angle + 2 * np.pi / 3)
    for axis, variance in enumerate((mean + smallest, mean - smallest - largest, mean + largest)):
        spreads[axis] = np.sqrt(max(variance, 0.0))

    # Each column of adj(covariance − smallest · I) is parallel to the normal; use the longest.
    xx, yy, zz = xx - smallest, yy - smallest, zz - smallest
    a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
    if xx * zz - xz * xz > a:
        a, b, c = b, xx * zz - xz * xz, xy * xz - xx * yz
    if xx * yy - xy * xy > max(a, b):
        a, b, c = xy * yz - xz * yy, xy * xz - xx * yz, xx * yy - xy * xy
    length = np.sqrt(a * a + b * b + c * c)
    normal[0], normal[1], normal[2] = (a / length, b / length, c / length) if length > 0 else (0.0, 0.0, 1.0)
    return -(x * normal[0] + y * normal[1] + z * normal[2])


@kernel
def _fit_neighborhoods(
    start: int,
    stop: int,
    centers: np.ndarray,
    points: np.ndarray,
    indices: np.ndarray,
    normals: np.ndarray,
    heights: np.ndarray,
    spreads: np.ndarray,
) -> None:
    offsets, weights = np.empty((3, indices.shape[1])), np.ones(indices.shape[1])
    for index in range(start, stop):
        gather_offsets(centers[index], points, indices[index], offsets)
        heights[index] = fit_offsets(offsets, weights, normals[index], spreads[index])
