"""Adds reconstructed meshes to the scene as objects."""

from pathlib import Path

import bpy
import numpy as np
from mathutils import Matrix

from .cameras import add_cameras
from .command import UserError
from .coordinates import MESH_RECORD_KEY, compute_placement, get_local_from_model
from .glb import Surface
from .meshes import build_material, build_mesh

PARENTING_PROPERTIES = ("parent", "parent_type", "parent_bone", "parent_vertices", "matrix_parent_inverse")


def has_model(candidate: bpy.types.Object | None) -> bool:
    return candidate is not None and candidate.type == "MESH" and MESH_RECORD_KEY in candidate.data


def add_upright_object(name: str, surface: Surface, model_path: Path) -> bpy.types.Object:
    """Add an object with Z up and in meters, and any cameras of `surface`."""
    local_from_model, world_from_local = compute_placement(surface, bpy.context.scene)
    mesh_object = _add_object(name, surface, model_path, local_from_model)
    mesh_object.matrix_world = Matrix(world_from_local.tolist())
    if surface.cameras:
        add_cameras(mesh_object, surface.cameras, local_from_model)
    bpy.context.view_layer.update()
    return mesh_object


def add_object_on_source(
    name: str, surface: Surface, model_path: Path, source_uid: int, fallback_matrix_world: Matrix
) -> bpy.types.Object:
    """Add an object with the transform of the object `source_uid`, whose local coordinates were fitted.

    `fallback_matrix_world` applies if that object was deleted during the fit.
    """
    mesh_object = _add_object(name, surface, model_path, np.eye(4))
    source = _find_by_session_uid(bpy.data.objects, source_uid)
    bpy.context.view_layer.update()
    if source is None:
        mesh_object.matrix_world = fallback_matrix_world
    else:
        for property_name in PARENTING_PROPERTIES:  # only a parent can shear an object
            setattr(mesh_object, property_name, getattr(source, property_name))
        mesh_object.matrix_world = source.matrix_world
    bpy.context.view_layer.update()
    return mesh_object


def replace_mesh(mesh_uid: int, surface: Surface) -> None:
    """Replace the mesh `mesh_uid` with `surface` of the same model, in every object that uses it."""
    leave_edit_mode()
    old_mesh = _find_by_session_uid(bpy.data.meshes, mesh_uid)
    if old_mesh is None:
        raise UserError("The mesh was removed while it was being remeshed.")
    name = old_mesh.name
    new_mesh = build_mesh(name, surface, get_local_from_model(old_mesh))
    new_mesh.mfn3d_model = old_mesh.mfn3d_model
    # The user may have edited the materials, which stay valid unless either mesh has a UV map.
    can_keep_materials = surface.uv is None and not old_mesh.uv_layers
    materials = old_mesh.materials if can_keep_materials else [build_material(name, surface)]
    for material in materials:
        new_mesh.materials.append(material)
    old_mesh.user_remap(new_mesh)
    bpy.data.meshes.remove(old_mesh)
    new_mesh.name = name


def leave_edit_mode() -> None:
    if bpy.context.mode != "OBJECT":
        bpy.ops.object.mode_set(mode="OBJECT")


def _add_object(
    name: str, surface: Surface, model_path: Path, local_from_model: np.ndarray
) -> bpy.types.Object:
    """Add an object, and make it the active and only selected one."""
    leave_edit_mode()
    mesh_object = bpy.data.objects.new(name, build_mesh(name, surface, local_from_model))
    mesh_object.data.materials.append(build_material(name, surface))
    mesh_object.data.mfn3d_model = str(model_path)
    view_layer = bpy.context.view_layer
    for selected_object in list(view_layer.objects.selected):
        selected_object.select_set(False)
    view_layer.active_layer_collection.collection.objects.link(mesh_object)
    mesh_object.select_set(True)
    view_layer.objects.active = mesh_object
    return mesh_object


def _find_by_session_uid(data_blocks: bpy.types.bpy_prop_collection, uid: int) -> bpy.types.ID | None:
    """A `session_uid` stays valid after a rename or an undo, which a name or a reference does not."""
    return next((block for block in data_blocks if block.session_uid == uid), None)
