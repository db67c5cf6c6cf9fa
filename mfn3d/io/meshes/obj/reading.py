"""OBJ files as meshes, or as clouds if they have no faces."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from mfn3d.core.errors import InputError
from mfn3d.data.color import NEUTRAL_GRAY, quantize_colors
from mfn3d.data.scan import Scan
from mfn3d.io.meshes.linked_files import LinkedFiles, check_texture_sizes
from mfn3d.io.meshes.obj.materials import Material, find_libraries, read_materials
from mfn3d.io.meshes.obj.statements import NO_INDEX, Statements
from mfn3d.io.meshes.polygons import triangulate_polygons
from mfn3d.io.meshes.sampling import CLAMP, REPEAT, MeshPrimitive, is_default_color
from mfn3d.io.meshes.text import NumberLines, check_lines, parse_number_lines
from mfn3d.io.parsed_geometry import ParsedGeometry
from mfn3d.io.read_errors import make_corrupt_file_error

VERTEX_WIDTHS = (3, 4, 6, 7)  # xyz, xyzw, xyzrgb and xyzrgba
PLACEHOLDER_MATERIAL_NAMES = (b"", b"(null)", b"none", b"default")  # exporters use these for no material
POLYPAINT_LINE = re.compile(rb"\n#MRGB ((?:[0-9a-fA-F]{8})+)")  # ZBrush's mask, red, green and blue


def read(path: Path) -> ParsedGeometry:
    statements = Statements(path)
    if len(statements.find_lines(b"surf")):
        raise InputError("it has free-form surfaces (`surf`), which are not read. Export it as polygons.")
    scan = _parse_vertices(statements)
    polygons = statements.parse_polygons()
    polygon_indices, corners = triangulate_polygons(
        scan.points, polygons.vertex_indices, polygons.corner_counts
    )
    if not len(corners):
        return ParsedGeometry(replace(scan, normals=_parse_point_normals(statements, len(scan))))

    mesh = MeshPrimitive(scan.points, polygons.vertex_indices[corners], vertex_colors=scan.colors)
    linked_files = LinkedFiles(path)
    materials, material_indices = _assign_materials(
        statements, polygons.line_indices[polygon_indices], linked_files
    )
    uv_indices = polygons.uv_indices[corners]
    primitives = _apply_materials(mesh, materials, material_indices, statements, uv_indices, linked_files)
    linked_files.issue_warnings()
    return ParsedGeometry(scan, surfaces=primitives)


def _parse_statement(statements: Statements, keyword: bytes, min_count: int) -> NumberLines:
    """The numbers of every `keyword` statement, each of which must have at least `min_count`."""
    lines = parse_number_lines(statements.extract_arguments(keyword))
    line_numbers = statements.find_lines(keyword) + 1
    is_complete = np.isin(line_numbers, lines.line_numbers[lines.counts >= min_count])
    check_lines(is_complete, line_numbers, "lacks a coordinate")
    return lines


def _parse_vertices(statements: Statements) -> Scan:
    """Each `v` has x, y and z, and then either a weight or a color, from 0 to 1 or from 0 to 255."""
    lines = _parse_statement(statements, b"v", min_count=3)
    if not len(lines.counts):
        raise make_corrupt_file_error("it has no OBJ vertices")
    is_known_layout = np.isin(lines.counts, VERTEX_WIDTHS)
    check_lines(is_known_layout, lines.line_numbers, "has more than a position and a weight or a color")
    points = lines.gather_columns(slice(None), 0, 3)
    has_color = lines.counts >= 6
    if not has_color.any():
        return Scan(points, colors=_parse_polypaint(statements.text, len(points)))
    colors = np.full(points.shape, NEUTRAL_GRAY, np.uint8)
    colors[has_color] = quantize_colors(lines.gather_columns(has_color, 3, 3))
    return Scan(points, colors=colors)


def _parse_polypaint(text: bytes, vertex_count: int) -> np.ndarray | None:
    channels = bytes.fromhex(b"".join(POLYPAINT_LINE.findall(text)).decode())
    if len(channels) != 4 * vertex_count:
        return None
    return np.frombuffer(channels, np.uint8).reshape(-1, 4)[:, 1:].copy()


def _parse_point_normals(statements: Statements, point_count: int) -> np.ndarray | None:
    """With no faces to index them, normals belong to the points if there is one for each."""
    if len(statements.find_lines(b"vn")) != point_count:
        return None
    lines = _parse_statement(statements, b"vn", min_count=3)
    return lines.gather_columns(slice(None), 0, 3).astype(np.float32)


def _parse_uv(statements: Statements) -> np.ndarray:
    """float64 [U, 2]. The second coordinate is optional."""
    lines = _parse_statement(statements, b"vt", min_count=1)
    uv = np.zeros((len(lines.counts), 2))
    uv[:, :1] = lines.gather_columns(slice(None), 0, 1)
    uv[lines.counts > 1, 1:] = lines.gather_columns(lines.counts > 1, 1, 1)
    return uv


def _assign_materials(
    statements: Statements, face_lines: np.ndarray, linked_files: LinkedFiles
) -> tuple[list[Material], np.ndarray]:
    """The materials in use, and the index [F] of each triangle's. The first is for faces that name none."""
    library: dict[bytes, Material] = {}
    for path in find_libraries(statements.list_arguments(b"mtllib"), linked_files):
        library |= read_materials(path, linked_files)
    names = statements.list_arguments(b"usemtl")
    materials = list(library.values()) if len(library) == 1 and not names else [Material()]
    indices_by_name = {}
    for name in dict.fromkeys(names):
        material = library.get(name) or library.get(name.partition(b" #")[0].strip())
        if library and material is None and name.lower() not in PLACEHOLDER_MATERIAL_NAMES:
            linked_files.record_failure(name.decode(errors="replace"), "no library defines it")
        indices_by_name[name] = len(materials)
        materials.append(material or Material())
    section_materials = np.array([0, *(indices_by_name[name] for name in names)])
    return materials, section_materials[np.searchsorted(statements.find_lines(b"usemtl"), face_lines)]


def _apply_materials(
    mesh: MeshPrimitive,
    materials: list[Material],
    material_indices: np.ndarray,
    statements: Statements,
    uv_indices: np.ndarray,
    linked_files: LinkedFiles,
) -> tuple[MeshPrimitive, ...]:
    """One primitive for each textured material, and one for all other triangles.

    A texture takes precedence over vertex colors, and those over `Kd`: exporters write them as alternatives.
    """
    primitives, is_textured = [], np.zeros(len(mesh.faces), bool)
    has_uv = (uv_indices != NO_INDEX).all(axis=1)
    has_texture_maps = any(material.texture_map for material in materials)
    uv = _parse_uv(statements) if has_texture_maps else np.empty((0, 2))
    face_groups = _group_indices(material_indices, len(materials))
    textured_groups = [
        (material.texture_map, face_indices)
        for material, face_indices in zip(materials, face_groups, strict=True)
        if material.texture_map and len(face_indices)
    ]
    check_texture_sizes(
        linked_files.find_file(texture_map.spellings, texture_map.directory)
        for texture_map, _ in textured_groups
    )
    for texture_map, face_indices in textured_groups:
        if not has_uv[face_indices].all():
            linked_files.record_failure(texture_map.spellings[0], "faces lack texture coordinates")
            face_indices = face_indices[has_uv[face_indices]]
        texture = linked_files.load_texture(texture_map.spellings, texture_map.directory)
        if texture is not None and len(face_indices):
            is_textured[face_indices] = True
            corner_uv = uv[uv_indices[face_indices]] * texture_map.scale + texture_map.offset
            wrap_modes = CLAMP if texture_map.is_clamped else REPEAT
            primitives.append(
                MeshPrimitive(
                    mesh.vertices, mesh.faces[face_indices], corner_uv, texture, wrap_modes=wrap_modes
                )
            )
    if not is_textured.all():
        face_colors = None
        if mesh.vertex_colors is None:
            face_colors = _get_face_colors(
                materials, material_indices[~is_textured], is_whole_file=not primitives
            )
        primitives.append(replace(mesh, faces=mesh.faces[~is_textured], face_colors=face_colors))
    return tuple(primitives if len(primitives) == 1 else map(MeshPrimitive.drop_unused_vertices, primitives))


def _group_indices(labels: np.ndarray, label_count: int) -> list[np.ndarray]:
    """For each label, the indices at which it occurs."""
    group_ends = np.cumsum(np.bincount(labels, minlength=label_count))
    return np.split(np.argsort(labels, kind="stable"), group_ends[:-1])


def _get_face_colors(
    materials: list[Material], material_indices: np.ndarray, is_whole_file: bool
) -> np.ndarray | None:
    """uint8 [F, 3], or None if the faces have no colors of their own."""
    palette = np.full((len(materials), 3), NEUTRAL_GRAY, np.uint8)
    is_specified = np.zeros(len(materials), bool)
    for index in np.flatnonzero(np.bincount(material_indices)):
        color = materials[index].color
        if color is not None:
            palette[index], is_specified[index] = color, True
    if not is_specified.any() or (is_whole_file and is_default_color(palette[is_specified])):
        return None
    return palette[material_indices]
