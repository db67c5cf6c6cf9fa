"""Conversion of geometry to layers: shading, clipping, and partitioning by walls."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from mfn3d.data.camera import normalize_vectors
from mfn3d.spatial.triangle_sampling import compute_area_vectors
from mfn3d.viewer.protocol import Layer
from mfn3d.viewer.scene.geometry import Geometry
from mfn3d.viewer.scene.materials import Material
from mfn3d.viewer.scene.view_transform import ViewTransform

# The columns of `vertex_data` float32 [V, 6 or 8]. They share one array, so that clipping interpolates all.
POSITION, COLOR, UV = slice(0, 3), slice(3, 6), slice(6, 8)

type Partition = tuple[int, np.ndarray, np.ndarray | None]
"""An outcode, `vertex_data`, and faces [F, 3] for a mesh. Bit i of an outcode is set behind plane i."""

# Shading is baked into the colors: Open3D's lights tint them, and dominate a software renderer's time.
# The length of each light vector is its intensity.
LIGHT_VECTORS = np.array(
    [[-0.02, 0.36, 0.35], [0.22, 0, -0.14], [-0.17, 0, -0.22], [0, -0.2, 0.02]], np.float32
)
AMBIENT_INTENSITY = 0.44
HEMISPHERE_INTENSITY = 0.1  # added for normals that point up, and subtracted for those that point down
MAX_FLAT_SHADED_FACE_COUNT = 100_000  # smooth shading would blur the creases of a coarser mesh


def build_layers(
    geometry: Geometry,
    material: Material,
    transform: ViewTransform,
    clip_planes: Sequence[np.ndarray],
    wall_planes: Sequence[np.ndarray],
) -> Iterator[Layer]:
    """The part of `geometry` in front of all `clip_planes`, in one layer per subset of `wall_planes`."""
    vertex_data, faces = _build_vertex_data(geometry, material, transform)
    planes = np.reshape([*wall_planes, *clip_planes], (-1, 4)).astype(np.float32)
    partitions = _partition_by_planes(vertex_data, faces, planes, len(wall_planes))
    spacing = _estimate_point_spacing(geometry) / transform.radius if faces is None else 0.0
    for outcode, data, indices in partitions:
        layer = Layer(
            points=np.ascontiguousarray(data[:, POSITION]),
            colors=np.ascontiguousarray(data[:, COLOR]),
            indices=indices,
            point_spacing=spacing,
            wall_planes=tuple(plane for bit, plane in enumerate(wall_planes) if outcode >> bit & 1),
        )
        if material.is_textured:
            layer = replace(layer, uv=np.ascontiguousarray(data[:, UV]), texture=geometry.texture)
        yield layer


def _build_vertex_data(
    geometry: Geometry, material: Material, transform: ViewTransform
) -> tuple[np.ndarray, np.ndarray | None]:
    """Shaded `vertex_data` and its faces. Flat shading and textures need separate vertices for each face."""
    faces = geometry.faces
    vertex_data = np.empty((len(geometry.points), 8 if material.is_textured else 6), np.float32)
    vertex_data[:, POSITION] = transform.to_view(geometry.points)
    vertex_data[:, COLOR] = material.colors / np.float32(255)
    is_flat_shaded = (
        faces is not None and len(faces) < MAX_FLAT_SHADED_FACE_COUNT and not material.is_textured
    )
    if material.shading_exponent and not is_flat_shaded:
        view_normals = geometry.normals @ transform.rotation.T.astype(np.float32)
        vertex_data[:, COLOR] *= _compute_shading(view_normals, material.shading_exponent)
    if faces is None or not (is_flat_shaded or material.is_textured):
        return vertex_data, faces

    corner_data = vertex_data[faces]
    if is_flat_shaded:
        face_normals = normalize_vectors(compute_area_vectors(vertex_data[:, POSITION], faces))
        corner_data[..., COLOR] *= _compute_shading(face_normals, material.shading_exponent)[:, None]
    else:
        corner_data[..., UV] = geometry.uv
    return corner_data.reshape(faces.size, -1), np.arange(faces.size, dtype=np.int32).reshape(-1, 3)


def _compute_shading(normals: np.ndarray, exponent: float) -> np.ndarray:
    """The brightness [N, 1], at most 1, for unit view-space `normals` [N, 3]."""
    directional = (LIGHT_VECTORS @ normals.T).clip(0).sum(0)
    irradiance = AMBIENT_INTENSITY + HEMISPHERE_INTENSITY * normals[:, 1] + directional
    return irradiance.clip(max=1)[:, None] ** exponent


def _estimate_point_spacing(cloud: Geometry) -> float:
    """The approximate distance between adjacent points of `cloud`, extrapolated from a sample."""
    from mfn3d.spatial.neighbors import PointTree

    samples, _ = cloud.surface_samples
    # A disk of this radius holds 3 ≈ π other samples, so the radius is about the samples' spacing.
    radii = PointTree(samples).find_nearest(samples, min(4, len(samples)))[0][:, -1]
    return float(np.median(radii) * np.sqrt(len(samples) / len(cloud.points)))


def _compute_plane_distances(vertex_data: np.ndarray, plane: np.ndarray) -> np.ndarray:
    """Signed distances [V] from `plane` [4]. They are never 0, so each vertex is on exactly one side."""
    distances = vertex_data[:, POSITION] @ plane[:3] + plane[3]
    return np.where(distances == 0, np.finfo(np.float32).tiny, distances)


def _partition_by_planes(
    vertex_data: np.ndarray, faces: np.ndarray | None, planes: np.ndarray, wall_count: int
) -> Iterator[Partition]:
    """Split a geometry at the first `wall_count` of `planes` [P, 4], and drop what is behind the others."""
    if not len(planes):
        yield 0, vertex_data, faces
        return
    outcodes = np.zeros(len(vertex_data), np.int64)
    for bit, plane in enumerate(planes):
        outcodes |= (_compute_plane_distances(vertex_data, plane) < 0) << bit
    if faces is None:
        is_unclipped = outcodes >> wall_count == 0
        for outcode in np.unique(outcodes[is_unclipped]).tolist():
            yield outcode, vertex_data[outcodes == outcode], None
        return

    from mfn3d.meshing.clipping import select_vertices

    # Clipping is slow, so it is applied only to the faces that cross a plane.
    outcodes_a, outcodes_b, outcodes_c = outcodes[faces.T]
    is_crossing = (outcodes_a != outcodes_b) | (outcodes_b != outcodes_c)
    if is_crossing.any():
        yield from _split_crossing_faces(vertex_data, faces[is_crossing], planes, wall_count)
    is_intact = ~is_crossing & (outcodes_a >> wall_count == 0)
    for outcode in np.flatnonzero(np.bincount(outcodes_a[is_intact])).tolist():
        intact_faces = faces[is_intact & (outcodes_a == outcode)]
        selected_data, selected_faces = select_vertices(vertex_data, intact_faces, outcodes == outcode)
        yield outcode, selected_data, selected_faces


def _split_crossing_faces(
    vertex_data: np.ndarray, faces: np.ndarray, planes: np.ndarray, wall_count: int
) -> list[Partition]:
    from mfn3d.meshing.clipping import clip_mesh

    used_indices, local_faces = np.unique(faces, return_inverse=True)
    partitions = [(0, vertex_data[used_indices], local_faces.reshape(-1, 3).astype(np.int32))]
    for bit, plane in enumerate(planes):
        halves = []
        for outcode, data, indices in partitions:
            distances = _compute_plane_distances(data, plane)
            front_data, front_faces = clip_mesh(data, indices, distances)
            halves.append((outcode, front_data, front_faces))
            if bit < wall_count:
                back_data, back_faces = clip_mesh(data, indices, -distances)
                halves.append((outcode | 1 << bit, back_data, back_faces))
        partitions = [(outcode, data, indices) for outcode, data, indices in halves if len(indices)]
    return list(partitions)
