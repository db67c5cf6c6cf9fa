"""The result of every scan and mesh reader."""

from dataclasses import dataclass, replace

import numpy as np

from mfn3d.data.box import compute_bounds
from mfn3d.data.scan import Scan
from mfn3d.io.meshes.sampling import MeshPrimitive


@dataclass(frozen=True)
class ParsedGeometry:
    """The N points that a file stores, with the other contents that affect a fit."""

    scan: Scan
    intensity: np.ndarray | None = None  # float32 [N], on the scanner's own scale
    usable: np.ndarray | None = None  # bool [N], False where the file marks a point as noise
    surfaces: tuple[MeshPrimitive, ...] = ()  # a mesh file's triangles
    in_degrees: bool = False  # x and y are longitude and latitude

    def take(self, indices: np.ndarray) -> "ParsedGeometry":
        """Select points, with their intensities, by an index array or a mask."""
        intensity = None if self.intensity is None else self.intensity[indices]
        return ParsedGeometry(self.scan.take(indices), intensity)


def compute_finite_bounds(points: np.ndarray) -> np.ndarray | None:
    """The bounding box [2, 3] of the finite rows of `points` [N, 3], or None if there are none."""
    is_finite = np.isfinite(points)
    finite_points = points if is_finite.all() else points.compress(is_finite.all(axis=1), axis=0)
    return compute_bounds(finite_points) if len(finite_points) else None


def subsample_finite_points(points: np.ndarray, max_count: int) -> np.ndarray:
    """The finite rows among at most `max_count` evenly spaced rows of `points` [N, 3]."""
    subsample = points[:: len(points) // max_count + 1]
    return subsample[np.isfinite(subsample).all(axis=1)]


def replace_scan_fields(geometry: ParsedGeometry, **fields: object) -> ParsedGeometry:
    """A copy of `geometry` in which the given fields of its scan are replaced."""
    return replace(geometry, scan=replace(geometry.scan, **fields))  # type: ignore[arg-type]


def transform_geometry(
    geometry: ParsedGeometry, rotation: np.ndarray, translation: np.ndarray
) -> ParsedGeometry:
    """Apply x → rotation · x + translation. `rotation` [3, 3] may include a uniform scale."""
    scan = geometry.scan
    normal_rotation = (rotation / np.linalg.norm(rotation[0])).astype(np.float32)
    return replace_scan_fields(
        geometry,
        points=scan.points @ rotation.T + translation,
        normals=None if scan.normals is None else scan.normals @ normal_rotation.T,
        viewpoints=None if scan.viewpoints is None else scan.viewpoints @ rotation.T + translation,
    )
