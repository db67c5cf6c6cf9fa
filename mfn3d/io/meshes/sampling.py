"""The triangles of a mesh file, and the points that are sampled from them for a fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from mfn3d.core.errors import InputError
from mfn3d.data.color import linear_from_srgb, srgb_from_linear
from mfn3d.data.scan import Scan
from mfn3d.io.read_errors import make_corrupt_file_error
from mfn3d.spatial.triangle_sampling import compute_area_vectors, interpolate_corners, sample_triangles

SAMPLES_PER_FACE = 4  # eight for each vertex, so that the fit sees every crease between faces
MIN_SAMPLE_COUNT = 200_000  # the creases of a coarse model come out sharp
MIN_TEXTURED_SAMPLE_COUNT = 500_000  # phones put in the texture the detail that their few faces lack
MAX_SAMPLE_COUNT = 4_000_000  # a mesh with more faces than this gets one sample for each
MAX_OVERSAMPLING = 16  # small faces mark detail and are sampled more densely, but slivers must not clump

type WrapMode = Literal["repeat", "clamp", "mirror"]
REPEAT: tuple[WrapMode, WrapMode] = ("repeat", "repeat")
CLAMP: tuple[WrapMode, WrapMode] = ("clamp", "clamp")


@dataclass(frozen=True)
class MeshPrimitive:
    """F triangles of one material. Their color is the product of their texture, vertex and face colors."""

    vertices: np.ndarray  # float64 [V, 3]
    faces: np.ndarray  # integer [F, 3]
    uv: np.ndarray | None = None  # float [F, 3, 2] at the corners, with v upward
    texture: np.ndarray | None = None  # uint8 [H, W, 3], sRGB
    vertex_colors: np.ndarray | None = None  # uint8 [V, 3], sRGB
    face_colors: np.ndarray | None = None  # uint8 [F, 3], sRGB
    wrap_modes: tuple[WrapMode, WrapMode] = REPEAT  # of the texture, along u and v

    def __post_init__(self) -> None:
        if len(self.faces) and not 0 <= self.faces.min() <= self.faces.max() < len(self.vertices):
            raise make_corrupt_file_error("a face uses a vertex that does not exist")

    @property
    def is_colored(self) -> bool:
        return any(source is not None for source in (self.texture, self.vertex_colors, self.face_colors))

    def drop_unused_vertices(self) -> "MeshPrimitive":
        """The same triangles, with only the vertices that they use."""
        used_indices, faces = np.unique(self.faces, return_inverse=True)
        colors = None if self.vertex_colors is None else self.vertex_colors[used_indices]
        return replace(self, vertices=self.vertices[used_indices], faces=faces, vertex_colors=colors)


def is_default_color(colors: np.ndarray) -> bool:
    """Whether the colors [N, 3] of a whole file are one gray, which exporters write when they have none."""
    return colors.min() == colors.max()


def sample_surfaces(surfaces: Sequence[MeshPrimitive], seed: int) -> list[Scan]:
    """Points with normals and colors on each surface, at a density that they all share."""
    area_vectors = np.concatenate(
        [compute_area_vectors(surface.vertices, surface.faces) for surface in surfaces]
    )
    areas = np.linalg.norm(area_vectors, axis=1)
    areas[~np.isfinite(areas)] = 0
    if not areas.any():
        raise InputError("none of the mesh's faces has any area. Export it again.")
    has_texture = any(surface.texture is not None for surface in surfaces)
    min_count = MIN_TEXTURED_SAMPLE_COUNT if has_texture else MIN_SAMPLE_COUNT
    count = max(min_count, min(SAMPLES_PER_FACE * len(areas), MAX_SAMPLE_COUNT), len(areas))

    weights = np.minimum(areas + areas.mean(), MAX_OVERSAMPLING * areas)
    face_indices, barycentric = sample_triangles(weights, count, np.random.default_rng(seed), jitter=False)
    normals = (area_vectors[face_indices] / areas[face_indices, None]).astype(np.float32)

    scans = []
    first_face = 0
    for surface in surfaces:
        start, stop = np.searchsorted(face_indices, [first_face, first_face + len(surface.faces)])
        local_indices = face_indices[start:stop] - first_face
        scans.append(
            _interpolate_surface(surface, local_indices, barycentric[start:stop], normals[start:stop])
        )
        first_face += len(surface.faces)
    return scans


def _interpolate_surface(
    surface: MeshPrimitive, face_indices: np.ndarray, barycentric: np.ndarray, normals: np.ndarray
) -> Scan:
    """The points and colors of `surface` at the coordinates `barycentric` [N, 3] of `face_indices` [N]."""
    corners = surface.faces[face_indices]
    linear_colors = np.ones((len(face_indices), 3), np.float32)
    if surface.texture is not None and surface.uv is not None:
        uv = interpolate_corners(barycentric, surface.uv[face_indices])
        linear_colors *= linear_from_srgb(sample_texels(surface.texture, uv, surface.wrap_modes))
    if surface.vertex_colors is not None:
        linear_colors *= interpolate_corners(barycentric, linear_from_srgb(surface.vertex_colors)[corners])
    if surface.face_colors is not None:
        linear_colors *= linear_from_srgb(surface.face_colors[face_indices])
    colors = srgb_from_linear(linear_colors) if surface.is_colored else None
    return Scan(interpolate_corners(barycentric, surface.vertices[corners]), normals, colors)


def sample_texels(
    texture: np.ndarray, uv: np.ndarray, wrap_modes: tuple[WrapMode, WrapMode] = REPEAT
) -> np.ndarray:
    """The nearest texels [N, 3] at the coordinates [N, 2]."""
    height, width = texture.shape[:2]
    u, v = map(_wrap_coordinates, np.nan_to_num(uv, posinf=0, neginf=0).T, wrap_modes)
    rows = ((1 - v) * height).astype(int).clip(max=height - 1)
    columns = (u * width).astype(int).clip(max=width - 1)
    return texture[rows, columns]


def _wrap_coordinates(coordinates: np.ndarray, mode: WrapMode) -> np.ndarray:
    """Map texture coordinates to [0, 1]."""
    if mode == "clamp":
        return coordinates.clip(0, 1)
    return 1 - np.abs(coordinates % 2 - 1) if mode == "mirror" else coordinates % 1
