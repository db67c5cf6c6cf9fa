"""Builds a Blender mesh from a Surface, and a material that shows its colors."""

import math

import bpy
import numpy as np

from .affine import transform_points
from .coordinates import store_local_from_model
from .glb import Surface

COLOR_ATTRIBUTE_NAME = "Color"
ROUGHNESS = 0.9  # a scan's colors already include its highlights
MAX_SMOOTH_SHADED_FACES = 250_000  # the faces of a denser mesh are too small to show as facets
SHARP_EDGE_ANGLE_RADIANS = math.radians(30)
NODE_MARGIN_PIXELS = 60


def build_mesh(name: str, surface: Surface, local_from_model: np.ndarray) -> bpy.types.Mesh:
    is_mirrored = np.linalg.det(local_from_model) < 0
    corner_order = slice(None, None, -1 if is_mirrored else 1)  # a reflection reverses the winding
    mesh = bpy.data.meshes.new(name)
    _set_geometry(mesh, transform_points(surface.vertices, local_from_model), surface.faces[:, corner_order])
    if surface.uv is not None:
        mesh.uv_layers.new().data.foreach_set("uv", surface.uv[:, corner_order].astype(np.float32).ravel())
        mesh.validate()  # welding the seams may also have collapsed a tiny edge
    elif surface.colors is not None:
        rgba = np.ones((len(surface.colors), 4), np.float32)
        rgba[:, :3] = surface.colors
        attribute = mesh.color_attributes.new(COLOR_ATTRIBUTE_NAME, "FLOAT_COLOR", "POINT")
        attribute.data.foreach_set("color", rgba.ravel())
        mesh.color_attributes.active_color_index = 0
        mesh.color_attributes.render_color_index = 0
    store_local_from_model(mesh, local_from_model)
    return mesh


def _set_geometry(mesh: bpy.types.Mesh, vertices: np.ndarray, faces: np.ndarray) -> None:
    # `foreach_set` copies a whole array when the dtype matches, while `from_pydata` iterates in Python.
    mesh.vertices.add(len(vertices))
    mesh.loops.add(faces.size)
    mesh.polygons.add(len(faces))
    mesh.attributes["position"].data.foreach_set("vector", vertices.astype(np.float32, order="C").ravel())
    mesh.attributes[".corner_vert"].data.foreach_set("value", faces.astype(np.int32).ravel())
    mesh.polygons.foreach_set("loop_start", np.arange(0, faces.size, 3, dtype=np.int32))
    mesh.update(calc_edges=True)
    if len(faces) > MAX_SMOOTH_SHADED_FACES:
        mesh.shade_flat()
    else:
        mesh.set_sharp_from_angle(angle=SHARP_EDGE_ANGLE_RADIANS)


def build_material(name: str, surface: Surface) -> bpy.types.Material:
    material = bpy.data.materials.new(name)
    if material.node_tree is None:  # before Blender 5
        material.use_nodes = True
    nodes = material.node_tree.nodes
    shader = next(node for node in nodes if node.type == "BSDF_PRINCIPLED")  # its name may be translated
    shader.inputs["Roughness"].default_value = ROUGHNESS
    material.roughness = ROUGHNESS
    if surface.texture_png is not None:
        color_node = nodes.new("ShaderNodeTexImage")
        color_node.image = _create_packed_image(name, surface.texture_png)
        color_node.extension = "EXTEND"
        nodes.active = color_node
    elif surface.colors is not None:
        color_node = nodes.new("ShaderNodeVertexColor")
        color_node.layer_name = COLOR_ATTRIBUTE_NAME
    else:
        return material
    color_node.location = (shader.location.x - color_node.width - NODE_MARGIN_PIXELS, shader.location.y)
    material.node_tree.links.new(color_node.outputs["Color"], shader.inputs["Base Color"])
    return material


def _create_packed_image(name: str, png: bytes) -> bpy.types.Image:
    image = bpy.data.images.new(name, 1, 1)
    image.pack(data=png, data_len=len(png))
    image.source = "FILE"
    return image
