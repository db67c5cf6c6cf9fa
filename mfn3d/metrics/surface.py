"""Chamfer distance, Hausdorff distance, F-score and normal error between a mesh and a reference."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mfn3d.core.errors import InputError
from mfn3d.data.mesh import Mesh
from mfn3d.data.scan import Scan
from mfn3d.spatial.morton import compute_morton_order
from mfn3d.spatial.neighbors import PointTree
from mfn3d.spatial.triangle_sampling import compute_area_vectors, interpolate_corners, sample_triangles
from mfn3d.spatial.triangles import TriangleTree

DEFAULT_SAMPLE_COUNT = 200_000  # per surface: means then vary by a few parts in a thousand between seeds
DEFAULT_RELATIVE_TOLERANCE = 0.002  # of the reference's diagonal: about the point spacing of a good scan


@dataclass(frozen=True)
class SurfaceComparison:
    """Lengths are in the input's units. The field names are the JSON keys of `mfn3d eval`."""

    chamfer: float  # the mean of the two one-way means
    chamfer_ppm: float  # in millionths of the reference's diagonal
    to_reference: float  # the mean distance from the mesh to the reference
    from_reference: float
    hausdorff: float  # the maximum distance in either direction, over the samples
    f_score: float  # the harmonic mean of precision and recall
    precision: float  # the fraction of the mesh that lies within the tolerance of the reference
    recall: float  # the fraction of the reference that lies within the tolerance of the mesh
    tolerance: float
    normal_error_degrees: float | None  # the mean angle between closest normals; None without normals
    flipped: float | None  # the fraction of those angles that exceed 90°


class _Matches(NamedTuple):
    distances: np.ndarray
    cosines: np.ndarray  # between the normals of a query and its closest point; NaN if either has none


def compare_surfaces(
    mesh: Mesh,
    reference: Mesh | Scan,
    *,
    tolerance: float | None = None,
    samples: int = DEFAULT_SAMPLE_COUNT,
    seed: int = 0,
) -> SurfaceComparison:
    """Measure distances from `samples` random points of each surface to the other surface.

    Distances to a mesh are exact. Distances to a cloud are to its nearest point, and so include its spacing.
    """
    rng = np.random.default_rng(seed)
    mesh_surface = _MeshSurface(mesh, "mesh")
    reference_surface = (
        _MeshSurface(reference, "reference") if isinstance(reference, Mesh) else _CloudSurface(reference)
    )
    diagonal = float(np.linalg.norm(np.ptp(reference_surface.points, axis=0)))
    tolerance = DEFAULT_RELATIVE_TOLERANCE * diagonal if tolerance is None else tolerance
    points, normals = mesh_surface.sample_points(samples, rng)
    forward = reference_surface.match_points(points, normals)
    points, normals = reference_surface.sample_points(samples, rng)
    backward = mesh_surface.match_points(points, normals)

    to_reference = float(forward.distances.mean())
    from_reference = float(backward.distances.mean())
    precision = float((forward.distances <= tolerance).mean())
    recall = float((backward.distances <= tolerance).mean())
    cosines = np.concatenate([forward.cosines, backward.cosines])
    angles = np.degrees(np.arccos(cosines[np.isfinite(cosines)].clip(-1, 1)))
    chamfer = (to_reference + from_reference) / 2
    return SurfaceComparison(
        chamfer=chamfer,
        chamfer_ppm=1e6 * chamfer / diagonal,
        to_reference=to_reference,
        from_reference=from_reference,
        hausdorff=float(max(forward.distances.max(), backward.distances.max())),
        f_score=2 * precision * recall / (precision + recall) if precision else 0.0,
        precision=precision,
        recall=recall,
        tolerance=tolerance,
        normal_error_degrees=float(angles.mean()) if len(angles) else None,
        flipped=float((angles > 90).mean()) if len(angles) else None,
    )


class _MeshSurface:
    def __init__(self, mesh: Mesh, role: str) -> None:
        normals = compute_area_vectors(mesh.vertices, mesh.faces)
        areas = np.linalg.norm(normals, axis=1)
        is_valid = np.isfinite(areas) & (areas > 0)
        if not is_valid.any():
            raise InputError(f"The {role} has no triangle with a nonzero area. Export it again.")
        vertex_indices, faces = np.unique(mesh.faces[is_valid], return_inverse=True)
        self.points, self._faces = mesh.vertices[vertex_indices], faces.reshape(-1, 3)
        self._normals, self._areas = normals[is_valid], areas[is_valid]

    def sample_points(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        face_indices, barycentric = sample_triangles(self._areas, count, rng)
        corners = self.points[self._faces[face_indices]]
        return interpolate_corners(barycentric, corners), self._normals[face_indices]

    def match_points(self, points: np.ndarray, normals: np.ndarray) -> _Matches:
        closest, faces = TriangleTree(self.points, self._faces).find_closest(points)
        return _Matches(
            np.linalg.norm(closest - points, axis=1), _compute_cosines(normals, self._normals[faces])
        )


class _CloudSurface:
    def __init__(self, scan: Scan) -> None:
        scan = scan.take(np.isfinite(scan.points).all(axis=1))
        if not (scan.points != scan.points[:1]).any():
            raise InputError("The reference has fewer than two distinct points. Give a scan or a mesh.")
        self.points = scan.points
        self._normals = np.zeros_like(scan.points) if scan.normals is None else scan.normals

    def sample_points(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        indices = rng.choice(len(self.points), min(count, len(self.points)), replace=False)
        return self.points[indices], self._normals[indices]

    def match_points(self, points: np.ndarray, normals: np.ndarray) -> _Matches:
        order = compute_morton_order(points)
        distances, indices = PointTree(self.points).find_nearest(points[order], 1)
        return _Matches(
            distances[:, 0].astype(np.float64), _compute_cosines(normals[order], self._normals[indices[:, 0]])
        )


def _compute_cosines(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.einsum("ni,ni->n", a, b) / (np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1))
