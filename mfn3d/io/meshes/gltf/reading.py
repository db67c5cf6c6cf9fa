"""glTF files as meshes or clouds: the default scene in its rest pose, in world coordinates."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from mfn3d.core.errors import InputError, warn_about_input
from mfn3d.data.camera import normalize_vectors
from mfn3d.data.color import srgb_from_linear
from mfn3d.data.coordinate_system import CoordinateSystem
from mfn3d.data.scan import Scan
from mfn3d.io.merging import concatenate_geometry
from mfn3d.io.meshes.gltf.accessors import Accessors
from mfn3d.io.meshes.gltf.document import JsonObject, read_document
from mfn3d.io.meshes.gltf.materials import BaseTexture, Material, Materials
from mfn3d.io.meshes.gltf.nodes import (
    MeshUse,
    read_hierarchy,
    read_instance_transforms,
    read_joint_transforms,
)
from mfn3d.io.meshes.gltf.primitives import Primitive
from mfn3d.io.meshes.gltf.validation import check_extensions, check_scene_size, list_readable_primitives
from mfn3d.io.meshes.linked_files import LinkedFiles
from mfn3d.io.meshes.sampling import MeshPrimitive, is_default_color
from mfn3d.io.parsed_geometry import ParsedGeometry

GLTF_COORDINATE_SYSTEM = CoordinateSystem("y", 1.0)


def read(path: Path) -> ParsedGeometry:
    document = read_document(path)
    check_extensions(document)
    linked_files = LinkedFiles(path)
    parts = _SceneReader(document, linked_files).read_parts()
    geometry = concatenate_geometry(parts, GLTF_COORDINATE_SYSTEM)
    if not len(geometry.scan):
        raise InputError("its glTF scene has no triangles or points. Export it again, with a mesh.")
    surfaces = _drop_default_colors([surface for part in parts for surface in part.surfaces])
    point_count = sum(len(part.scan) for part in parts if not part.surfaces)
    if surfaces and point_count:
        warn_about_input(f"{path}: it has triangles, so a fit ignores its {point_count:,} separate points.")
    linked_files.issue_warnings()
    return replace(geometry, surfaces=surfaces)


class _SceneReader:
    def __init__(self, document: JsonObject, linked_files: LinkedFiles) -> None:
        self._document, self._linked_files = document, linked_files
        self._accessors = Accessors(document, linked_files)
        self._materials = Materials(document, self._accessors, linked_files)
        self._hierarchy = read_hierarchy(document)
        mesh_indices = sorted({use.mesh_index for use in self._hierarchy.node_indices})
        self._primitives = {index: list_readable_primitives(document, index) for index in mesh_indices}
        position_uses = Counter(
            _get_position_accessor(source) for sources in self._primitives.values() for source in sources
        )
        self._shared_positions = {index for index, use_count in position_uses.items() if use_count > 1}

    def read_parts(self) -> list[ParsedGeometry]:
        """One part for each primitive in each deformation, with all its instances."""
        check_scene_size(
            self._document, self._hierarchy, self._primitives, self._shared_positions, self._accessors
        )
        self._materials.check_size(source for sources in self._primitives.values() for source in sources)
        parts = [part for use in self._hierarchy.node_indices for part in self._read_mesh(use)]
        return [part for part in parts if len(part.scan)]

    def _read_mesh(self, use: MeshUse) -> list[ParsedGeometry]:
        if not self._primitives[use.mesh_index]:
            return []
        world_transforms = self._hierarchy.world_transforms
        instance_transforms = np.concatenate(
            [
                read_instance_transforms(
                    self._document.get_element("nodes", index), world_transforms[index], self._accessors
                )
                for index in self._hierarchy.node_indices[use]
            ]
        )
        joint_transforms = None
        if use.skin_index is not None:
            skin = self._document.get_element("skins", use.skin_index)
            joint_transforms = read_joint_transforms(skin, world_transforms, self._accessors)

        parts, morph_weights = [], use.get_morph_weights(self._document)
        for source in self._primitives[use.mesh_index]:
            shares_vertices = _get_position_accessor(source) in self._shared_positions
            primitive = Primitive(source, morph_weights, self._accessors, shares_vertices)
            transforms = instance_transforms[:, None, :3]
            if joint_transforms is not None and primitive.has_attribute("JOINTS_0"):
                transforms = primitive.blend_joint_transforms(joint_transforms)[None]
            material = self._materials.read_material(source)
            if material.texture and not primitive.has_attribute(material.texture.attribute):
                self._linked_files.record_failure(
                    material.texture.name, f"faces lack {material.texture.attribute}"
                )
                material = replace(material, texture=None)
            create_part = _create_cloud if primitive.faces is None else _create_surface
            parts.append(create_part(primitive, material, transforms))
        return parts


def _get_position_accessor(source: JsonObject) -> int:
    return source.get_object("attributes").get_integer("POSITION")


def _transform_vectors(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """[I, V, 3] of `matrices` [I, 1 or V, 3, 3] and `vectors` [V, 3]."""
    if matrices.shape[1] == 1:
        return vectors @ matrices[:, 0].transpose(0, 2, 1)
    return np.einsum("ivjk,vk->ivj", matrices, vectors)


def _read_world_positions(primitive: Primitive, transforms: np.ndarray) -> np.ndarray:
    """float64 [I · V, 3], for the `transforms` [I, 1 or V, 3, 4] of I instances."""
    positions = _transform_vectors(transforms[..., :3], primitive.read_attribute("POSITION", (3,)))
    positions += transforms[..., 3]
    return positions.reshape(-1, 3)


def _read_uv(primitive: Primitive, texture: BaseTexture) -> np.ndarray:
    """float64 [V, 2], with v upward."""
    transform = texture.uv_transform
    uv = primitive.read_attribute(texture.attribute, (2,)) @ transform[:, :2].T + transform[:, 2]
    return uv * [1, -1] + [0, 1]


def _create_cloud(primitive: Primitive, material: Material, transforms: np.ndarray) -> ParsedGeometry:
    points, normals, colors = _read_world_positions(primitive, transforms), None, None
    if primitive.has_attribute("NORMAL"):
        # Normals transform by the inverse transpose, which is the cofactor matrix over the determinant.
        linear = transforms[..., :3]
        cofactors = np.cross(linear[..., [1, 2, 0], :], linear[..., [2, 0, 1], :])
        cofactors *= np.sign(np.linalg.det(linear))[..., None, None]
        normals = _transform_vectors(cofactors, primitive.read_attribute("NORMAL", (3,))).reshape(-1, 3)
        normals = normalize_vectors(normals).astype(np.float32)
    factor = np.ones(3) if material.factor is None else material.factor
    if primitive.has_attribute("COLOR_0"):
        colors = np.tile(srgb_from_linear(primitive.read_colors() * factor), (len(transforms), 1))
    elif not is_default_color(factor):
        colors = np.tile(srgb_from_linear(factor), (len(points), 1))
    return ParsedGeometry(Scan(points, normals, colors))


def _create_surface(primitive: Primitive, material: Material, transforms: np.ndarray) -> ParsedGeometry:
    assert primitive.faces is not None
    vertices, instance_count = _read_world_positions(primitive, transforms), len(transforms)
    if not len(vertices) or not len(primitive.faces):
        return ParsedGeometry(Scan(np.empty((0, 3))))
    first_vertices = np.arange(instance_count) * (len(vertices) // instance_count)
    faces = primitive.faces + first_vertices[:, None, None]  # [I, F, 3]
    is_mirrored = np.linalg.det(transforms[..., :3]).mean(axis=1) < 0
    faces[is_mirrored] = faces[is_mirrored, :, ::-1]
    surface = MeshPrimitive(vertices, faces.reshape(-1, 3))

    if primitive.has_attribute("COLOR_0"):
        vertex_colors = np.tile(srgb_from_linear(primitive.read_colors()), (instance_count, 1))
        surface = replace(surface, vertex_colors=vertex_colors)
    if material.texture:
        uv = np.tile(_read_uv(primitive, material.texture), (instance_count, 1)).take(surface.faces, axis=0)
        surface = replace(
            surface, uv=uv, texture=material.texture.image, wrap_modes=material.texture.wrap_modes
        )
    if material.factor is not None and not (surface.is_colored and (material.factor == 1).all()):
        surface = replace(
            surface, face_colors=np.broadcast_to(srgb_from_linear(material.factor), surface.faces.shape)
        )
    return ParsedGeometry(Scan(vertices, colors=surface.vertex_colors), surfaces=(surface,))


def _drop_default_colors(surfaces: list[MeshPrimitive]) -> tuple[MeshPrimitive, ...]:
    """Remove the materials' colors if they are the file's only colors, and are all one gray."""
    if any(surface.texture is not None or surface.vertex_colors is not None for surface in surfaces):
        return tuple(surfaces)
    colors = [surface.face_colors[0] for surface in surfaces if surface.face_colors is not None]
    if colors and is_default_color(np.array(colors)):
        return tuple(replace(surface, face_colors=None) for surface in surfaces)
    return tuple(surfaces)
