"""The faces of a PLY file, with their colors and textures."""

from pathlib import Path

import numpy as np

from mfn3d.data.color import quantize_colors
from mfn3d.data.scan import Scan
from mfn3d.io.meshes.linked_files import LinkedFiles, check_texture_sizes
from mfn3d.io.meshes.polygons import triangulate_polygons
from mfn3d.io.meshes.sampling import MeshPrimitive
from mfn3d.io.ply import Element, Header, RaggedArray, list_texture_names
from mfn3d.io.pointclouds.columns import COLOR_NAMES, gather_columns
from mfn3d.io.read_errors import make_corrupt_file_error

UV_NAMES = [("s", "t"), ("u", "v"), ("textureu", "texturev")]


def has_face_rows(header: Header) -> bool:
    return any(header.elements.get(name, Element(0)).count for name in ("face", "tristrips"))


def read_primitives(header: Header, scan: Scan, path: Path) -> tuple[MeshPrimitive, ...]:
    """One primitive for each texture, or a single one. `scan` holds the vertices."""
    polygons = header.elements.get("face", Element(0))
    if not polygons.count:
        faces = _triangulate_strips(_get_vertex_indices(header.elements["tristrips"], len(scan)))
        return (MeshPrimitive(scan.points, faces, vertex_colors=scan.colors),) if len(faces) else ()
    indices = _get_vertex_indices(polygons, len(scan))
    polygon_indices, corners = triangulate_polygons(scan.points, indices.values, indices.lengths)
    faces = indices.values[corners]
    if not len(faces):
        return ()
    face_colors = gather_columns(polygons.scalars, COLOR_NAMES) if scan.colors is None else None
    if face_colors is not None:
        face_colors = quantize_colors(face_colors)[polygon_indices]
    untextured = MeshPrimitive(scan.points, faces, vertex_colors=scan.colors, face_colors=face_colors)

    texture_names = list_texture_names(header)
    uv = _get_corner_uv(header, len(indices.values), faces, corners) if texture_names else None
    if uv is None:
        return (untextured,)
    texture_indices = np.nan_to_num(polygons.scalars.get("texnumber", np.zeros(polygons.count)))
    texture_indices = texture_indices.astype(np.float64).clip(0, len(texture_names) - 1).astype(int)
    texture_indices = texture_indices[polygon_indices]
    linked_files, primitives = LinkedFiles(path), []
    used_indices = np.unique(texture_indices)
    check_texture_sizes(linked_files.find_file([texture_names[index]]) for index in used_indices)
    for texture_index in used_indices:
        mask = texture_indices == texture_index
        texture = linked_files.load_texture([texture_names[texture_index]])
        vertex_colors = scan.colors if texture is None else None
        primitives.append(MeshPrimitive(scan.points, faces[mask], uv[mask], texture, vertex_colors))
    linked_files.issue_warnings()
    return tuple(primitives)


def _get_vertex_indices(element: Element, vertex_count: int) -> RaggedArray:
    """The int64 vertex indices of each row. In a strip, -1 starts the next strip."""
    indices = element.lists.get("vertex_indices") or element.lists.get("vertex_index")
    if indices is None:
        raise make_corrupt_file_error("its faces have no `vertex_indices`")
    if len(indices.values) and not -1 <= indices.values.min() <= indices.values.max() < vertex_count:
        raise make_corrupt_file_error(f"a face has a vertex index outside 0 to {vertex_count - 1:,}")
    return RaggedArray(indices.lengths, indices.values.astype(np.int64))


def _triangulate_strips(strips: RaggedArray) -> np.ndarray:
    """Triangles [F, 3]. Every other triangle of a strip is reversed, so that all face the same way."""
    indices = np.insert(strips.values, np.cumsum(strips.lengths), -1)
    positions = np.arange(len(indices))
    strip_starts = np.maximum.accumulate(np.where(indices < 0, positions + 1, 0))
    triangles = np.stack([indices[:-2], indices[1:-1], indices[2:]], axis=1)
    is_odd = (positions - strip_starts)[:-2] % 2 == 1
    triangles[is_odd] = triangles[is_odd][:, [1, 0, 2]]
    is_degenerate = (triangles == np.roll(triangles, 1, axis=1)).any(axis=1)
    return triangles[(triangles >= 0).all(axis=1) & ~is_degenerate]


def _get_corner_uv(
    header: Header, corner_count: int, faces: np.ndarray, corners: np.ndarray
) -> np.ndarray | None:
    """Texture coordinates [F, 3, 2], from the polygons' corners or else from the vertices."""
    corner_uv = header.elements["face"].lists.get("texcoord")
    if corner_uv is not None and len(corner_uv.values) == 2 * corner_count:
        return corner_uv.values.reshape(-1, 2)[corners]
    vertex_uv = gather_columns(header.elements["vertex"].scalars, UV_NAMES)
    return None if vertex_uv is None else vertex_uv[faces]
