"""Exports a Blender object, in its local coordinates, as a PLY file for `mfn3d fit-sdf`."""

from pathlib import Path
from typing import NamedTuple

import bpy
import numpy as np

NORMAL_ATTRIBUTE_NAMES = ("normal", "custom_normal", "N")
PLY_TYPE_NAMES = {"<f4": "float", "|u1": "uchar"}

Columns = dict[str, np.ndarray]
"""The values [V] of each PLY vertex property."""


class FaceElement(NamedTuple):
    header_lines: list[str]
    records: np.ndarray


def can_export(source: bpy.types.Object | None) -> bool:
    return source is not None and source.type in ("MESH", "POINTCLOUD")


def export_object(source: bpy.types.Object, path: Path) -> None:
    """Write a mesh with its modifiers applied, or a point cloud without, since they only display it."""
    if source.type == "MESH" and source.data.polygons:
        mesh = source.evaluated_get(bpy.context.evaluated_depsgraph_get()).data
        _write_ply(path, _read_positions_and_colors(mesh), _export_faces(mesh, path.parent))
    else:
        _write_ply(path, _read_positions_and_colors(source.data) | _read_normals(source.data))


def _read_positions_and_colors(data: bpy.types.ID) -> Columns:
    if "position" in data.attributes:
        positions = _read_property(data.attributes["position"].data, "vector", 3)
    else:
        positions = np.empty((0, 3), np.float32)
    columns = dict(zip("xyz", positions.T, strict=True))
    attribute = _find_color_attribute(data)
    if attribute is not None:
        colors = _quantize_colors(_read_property(attribute.data, "color_srgb", 4)[:, :3])
        if attribute.domain == "CORNER":
            corner_vertices = _read_property(data.loops, "vertex_index", 1, np.int32)[:, 0]
            vertex_colors = np.zeros((len(positions), 3), np.uint8)
            vertex_colors[corner_vertices] = colors
            colors = vertex_colors
        columns |= zip(("red", "green", "blue"), colors.T, strict=True)
    return columns


def _find_color_attribute(data: bpy.types.ID) -> bpy.types.Attribute | None:
    active_attribute = getattr(data.color_attributes, "active_color", None)  # only a mesh has one
    for attribute in (active_attribute, *data.color_attributes):
        if attribute and len(attribute.data):
            return attribute
    return None


def _read_normals(data: bpy.types.ID) -> Columns:
    """Return the normals that an importer or a node tree stored. Blender's own are wrong for loose points."""
    for attribute in map(data.attributes.get, NORMAL_ATTRIBUTE_NAMES):
        if attribute is not None and attribute.domain == "POINT" and attribute.data_type == "FLOAT_VECTOR":
            normals = _read_property(attribute.data, "vector", 3)
            return dict(zip(("nx", "ny", "nz"), normals.T, strict=True))
    return {}


def _export_faces(mesh: bpy.types.Mesh, texture_directory: Path) -> FaceElement:
    """Return the triangles of `mesh`, and write its base color images into `texture_directory`."""
    triangles = mesh.loop_triangles
    images = [_find_base_color_image(material) for material in mesh.materials]
    is_textured = any(images) and mesh.uv_layers.active is not None
    fields = [("vertex_count", "u1"), ("vertex_indices", "<i4", 3)]
    header_lines = [f"element face {len(triangles)}", "property list uchar int vertex_indices"]
    if is_textured:
        fields += [("uv_count", "u1"), ("uv", "<f4", 6), ("image_index", "<i4")]
        header_lines += ["property list uchar float texcoord", "property int texnumber"]
    records = np.empty(len(triangles), fields)
    records["vertex_count"] = 3
    records["vertex_indices"] = _read_property(triangles, "vertices", 3, np.int32)
    if is_textured:
        corner_uv = _read_property(mesh.uv_layers.active.data, "uv", 2)
        triangle_corners = _read_property(triangles, "loops", 3, np.int32)
        records["uv_count"] = 6
        records["uv"] = corner_uv[triangle_corners].reshape(-1, 6)
        records["image_index"] = _read_property(triangles, "material_index", 1, np.int32)[:, 0]
        for index, image in enumerate(images):
            header_lines.append(f"comment TextureFile {index}.ppm")
            if image is not None:
                _write_ppm(image, texture_directory / f"{index}.ppm")
    return FaceElement(header_lines, records)


def _find_base_color_image(material: bpy.types.Material | None) -> bpy.types.Image | None:
    """Search breadth-first for an image upstream of `material`'s base color or emission."""
    links = list(material.node_tree.links) if material and material.node_tree else []
    queue = [link.from_node for link in links if link.to_socket.identifier == "Base Color"]
    queue += [link.from_node for link in links if link.to_node.type == "EMISSION"]
    for node in queue:
        if node.type == "TEX_IMAGE" and node.image is not None and node.image.size[0]:
            return node.image
        queue += [link.from_node for link in links if link.to_node == node and link.from_node not in queue]
    return None


def _write_ppm(image: bpy.types.Image, path: Path) -> None:
    """Write the pixels in memory, since `image` may be packed, painted or generated."""
    width, height = image.size
    pixels = np.empty((height, width, 4), np.float32)
    image.pixels.foreach_get(pixels.ravel())
    colors = pixels[::-1, :, :3]
    if image.is_float:  # float images are linear, so encode them as sRGB
        colors = np.where(colors <= 0.0031308, colors * 12.92, 1.055 * abs(colors) ** (1 / 2.4) - 0.055)
    path.write_bytes(f"P6 {width} {height} 255\n".encode() + _quantize_colors(colors).tobytes())


def _write_ply(path: Path, columns: Columns, faces: FaceElement | None = None) -> None:
    header_lines = ["ply", "format binary_little_endian 1.0", f"element vertex {len(columns['x'])}"]
    for name, values in columns.items():
        header_lines.append(f"property {PLY_TYPE_NAMES[values.dtype.str]} {name}")
    if faces is not None:
        header_lines += faces.header_lines
    with path.open("wb") as file:
        file.write("\n".join([*header_lines, "end_header\n"]).encode())
        np.rec.fromarrays(list(columns.values())).tofile(file)
        if faces is not None:
            faces.records.tofile(file)


def _read_property(
    items: bpy.types.bpy_prop_collection, name: str, component_count: int, dtype: type = np.float32
) -> np.ndarray:
    """Return the property `name` of all `items`, as [len(items), component_count]."""
    values: np.ndarray = np.empty((len(items), component_count), dtype)
    items.foreach_get(name, values.ravel())
    return values


def _quantize_colors(colors: np.ndarray) -> np.ndarray:
    return np.rint(255 * colors.clip(0, 1)).astype(np.uint8)
