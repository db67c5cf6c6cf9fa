"""The geometry and colors of trimesh objects that a caller passes in memory."""

from dataclasses import replace
from typing import Any

import numpy as np
import trimesh

from mfn3d.data.color import quantize_colors, srgb_from_linear
from mfn3d.data.coordinate_system import CoordinateSystem
from mfn3d.data.scan import Scan
from mfn3d.io.merging import concatenate_geometry
from mfn3d.io.meshes.sampling import MeshPrimitive, is_default_color
from mfn3d.io.parsed_geometry import ParsedGeometry


def convert_trimesh(source: Any, coordinate_system: CoordinateSystem) -> ParsedGeometry:
    """A mesh, a cloud or a scene of them, with each instance transformed to the scene's frame."""
    instances = [(np.eye(4), source)]
    if isinstance(source, trimesh.Scene):
        nodes = [source.graph[node] for node in source.graph.nodes_geometry]
        instances = [(transform, source.geometry[name]) for transform, name in nodes]
    clouds, surfaces = [], []
    for transform, geometry in instances:
        if not isinstance(geometry, trimesh.Trimesh | trimesh.PointCloud):
            continue  # lines have no surface
        vertices = np.asarray(geometry.vertices, np.float64) @ transform[:3, :3].T + transform[:3, 3]
        colors = _get_vertex_colors(geometry)
        clouds.append(ParsedGeometry(Scan(vertices, colors=colors)))
        if isinstance(geometry, trimesh.Trimesh) and len(geometry.faces):
            corner_order = [2, 1, 0] if np.linalg.det(transform[:3, :3]) < 0 else [0, 1, 2]
            surface = MeshPrimitive(
                vertices, np.asarray(geometry.faces)[:, corner_order], vertex_colors=colors
            )
            surfaces.append(_apply_visual(surface, geometry.visual, len(instances) == 1))
    return replace(concatenate_geometry(clouds, coordinate_system), surfaces=tuple(surfaces))


def _get_vertex_colors(geometry: Any) -> np.ndarray | None:
    visual = geometry.visual
    if isinstance(visual, trimesh.visual.TextureVisuals):
        colors = visual.vertex_attributes.get("color")
    else:
        colors = visual.vertex_colors if visual is not None and visual.kind == "vertex" else None
    if colors is None or len(colors) != len(geometry.vertices) or not len(colors):
        return None
    return quantize_colors(np.asarray(colors)[:, :3])


def _apply_visual(surface: MeshPrimitive, visual: Any, is_only_instance: bool) -> MeshPrimitive:
    """The surface with its face colors or its material."""
    if not isinstance(visual, trimesh.visual.TextureVisuals):
        has_colors = visual is not None and visual.kind == "face"
        return replace(surface, face_colors=np.asarray(visual.face_colors)[:, :3]) if has_colors else surface
    material = visual.material
    if isinstance(material, trimesh.visual.material.PBRMaterial):
        image, factor = material.baseColorTexture, material.baseColorFactor
        color = None if factor is None else srgb_from_linear(np.asarray(factor[:3]) / 255)
    else:  # OBJ exporters write an arbitrary Kd beside a texture, and viewers ignore it
        image = getattr(material, "image", None)
        color = None if image is not None or surface.is_colored else material.main_color[:3]
    placeholder_image = trimesh.visual.material.empty_material().image  # trimesh's, for a missing material
    if image is not None and visual.uv is not None and image != placeholder_image:
        uv = np.asarray(visual.uv)[surface.faces, :2]
        surface = replace(surface, uv=uv, texture=np.asarray(image.convert("RGB")))
    if color is None or (is_only_instance and not surface.is_colored and is_default_color(color)):
        return surface
    return replace(surface, face_colors=np.broadcast_to(color, surface.faces.shape))
