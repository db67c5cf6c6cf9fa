"""The viewer's common representation of point clouds and meshes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mfn3d.core.errors import InputError
from mfn3d.data.camera import normalize_vectors
from mfn3d.data.color import NEUTRAL_GRAY
from mfn3d.data.mesh import Mesh
from mfn3d.data.scan import Scan
from mfn3d.io.merging import concatenate_optional
from mfn3d.spatial.triangle_sampling import compute_area_vectors, interpolate_corners, sample_triangles

SURFACE_SAMPLE_COUNT = 6000  # enough to detect the up axis, the walls and the bounds
CANDIDATE_FACE_COUNT = 4 * SURFACE_SAMPLE_COUNT  # avoids computing the area of every face of a large mesh
# For a cloud without normals, they are estimated on at most this many points and copied to the nearest.
MAX_SAMPLE_NORMAL_COUNT = 20_000
MAX_SHADING_NORMAL_COUNT = 200_000


@dataclass(frozen=True, eq=False)
class Geometry:
    """V finite points. They are the vertices of a mesh if there are `faces`, and otherwise a point cloud."""

    points: np.ndarray  # float64 [V, 3]
    faces: np.ndarray | None = None  # int32 [F, 3]
    colors: np.ndarray | None = None  # uint8 [V, 3], sRGB
    input_normals: np.ndarray | None = None  # float32 [V, 3]
    confidence: np.ndarray | None = None  # float32 [V]
    uv: np.ndarray | None = None  # float [F, 3, 2]
    texture: np.ndarray | None = None  # uint8 [height, width, 3]

    @classmethod
    def from_mesh(cls, mesh: Mesh) -> "Geometry":
        return cls(mesh.vertices, mesh.faces, mesh.colors, confidence=mesh.confidence)

    def apply_transform(self, matrix: np.ndarray) -> "Geometry":
        """The geometry transformed by `matrix` [3, 3], a rotation with a uniform scale."""
        if np.array_equal(matrix, np.eye(3)):
            return self
        normals = None if self.input_normals is None else self.input_normals @ matrix.T
        return replace(self, points=self.points @ matrix.T, input_normals=normals)

    @cached_property
    def normals(self) -> np.ndarray:
        """Unit normals float32 [V, 3], or zero where they are undefined."""
        if self.faces is None:
            return self._compute_cloud_normals(slice(None), MAX_SHADING_NORMAL_COUNT)
        from mfn3d.meshing.projection import compute_vertex_normals

        return compute_vertex_normals(self.points, self.faces)

    @cached_property
    def surface_samples(self) -> tuple[np.ndarray, np.ndarray]:
        """A random sample of points [S, 3] from the whole geometry, and their normals [S, 3]."""
        rng = np.random.default_rng(0)  # a fixed stride could alias with the rows of a grid
        if self.faces is None:
            indices = rng.choice(len(self.points), min(SURFACE_SAMPLE_COUNT, len(self.points)), replace=False)
            return self.points[indices], self._compute_cloud_normals(indices, MAX_SAMPLE_NORMAL_COUNT)
        faces = self.faces[rng.integers(len(self.faces), size=CANDIDATE_FACE_COUNT)]
        area_vectors = compute_area_vectors(self.points, faces)
        indices, barycentric = sample_triangles(
            np.linalg.norm(area_vectors, axis=1), SURFACE_SAMPLE_COUNT, rng
        )
        points = interpolate_corners(barycentric, self.points[faces[indices]])
        return points, normalize_vectors(area_vectors[indices])

    def _compute_cloud_normals(self, selection: np.ndarray | slice, max_estimate_count: int) -> np.ndarray:
        """The normals of the points in `selection`: from the input, or else estimated on a subsample."""
        if self.input_normals is not None:
            return normalize_vectors(self.input_normals[selection]).astype(np.float32)
        from mfn3d.pointcloud.cleaning import clean_scan
        from mfn3d.pointcloud.normals import compute_oriented_normals
        from mfn3d.spatial.neighbors import PointTree

        points = self.points[selection]
        try:
            subsample = Scan(self.points[select_random_subset(len(self.points), max_estimate_count)])
            subsample, neighbors, _ = clean_scan(subsample)
        except InputError:  # too few points to define a surface, but they can still be displayed
            return np.zeros(points.shape, np.float32)
        nearest = PointTree(subsample.points).find_nearest(points, 1)[1][:, 0]
        return compute_oriented_normals(subsample, neighbors)[0][nearest]


def select_random_subset(count: int, max_count: int) -> np.ndarray | slice:
    """A mask or slice that selects all of `count` elements, or about `max_count` if that is fewer."""
    if count <= max_count:
        return slice(None)
    return np.random.default_rng(0).random(count) < max_count / count


def concatenate_meshes(meshes: Sequence[Geometry]) -> Mesh:
    """One mesh with the triangles of all `meshes`."""
    vertex_counts = [len(mesh.points) for mesh in meshes]
    offsets = np.cumsum([0, *vertex_counts[:-1]], dtype=np.int32)
    face_arrays = []
    for mesh, offset in zip(meshes, offsets, strict=True):
        assert mesh.faces is not None
        face_arrays.append(mesh.faces + offset)
    return Mesh(
        np.concatenate([mesh.points for mesh in meshes]),
        np.concatenate(face_arrays),
        concatenate_optional([mesh.colors for mesh in meshes], vertex_counts, NEUTRAL_GRAY),
        concatenate_optional([mesh.confidence for mesh in meshes], vertex_counts, 1),
    )


def crop_mesh(mesh: Geometry, box: np.ndarray) -> Geometry:
    """The part of `mesh` inside `box` [2, 3], with colors and confidence interpolated along the cuts."""
    from mfn3d.meshing.clipping import clip_mesh

    assert mesh.faces is not None
    vertex_data = np.zeros((len(mesh.points), 7))
    vertex_data[:, :3] = mesh.points
    if mesh.colors is not None:
        vertex_data[:, 3:6] = mesh.colors
    if mesh.confidence is not None:
        vertex_data[:, 6] = mesh.confidence
    faces = mesh.faces
    for axis in range(3):
        vertex_data, faces = clip_mesh(vertex_data, faces, vertex_data[:, axis] - box[0, axis])
        vertex_data, faces = clip_mesh(vertex_data, faces, box[1, axis] - vertex_data[:, axis])
    colors = None if mesh.colors is None else np.rint(vertex_data[:, 3:6]).astype(np.uint8)
    confidence = None if mesh.confidence is None else vertex_data[:, 6]
    return Geometry(vertex_data[:, :3], faces, colors, confidence=confidence)
