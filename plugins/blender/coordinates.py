"""The transforms between a model's frame, its mesh's local coordinates and Blender's world."""

import bpy
import numpy as np

from .affine import create_affine, transform_points
from .glb import Surface

# Custom properties, which unlike registered ones have double precision. .blend files store these keys.
SCENE_OFFSET_KEY = "mfn3d_offset"
MESH_RECORD_KEY = "mfn3d_frame"
TRANSFORM_KEY = "local_from_model"
ANCHOR_INDICES_KEY = "rows"
ANCHOR_POSITIONS_KEY = "places"

MAX_UNSHIFTED_DISTANCE_METERS = 10_000  # from the origin, where float32 has steps of a millimeter
ANCHOR_COUNT = 16  # four vertices determine an affine transform, and the others distinguish it from an edit
RELATIVE_TOLERANCE = 1e-5  # the float32 error of a transform, relative to the largest coordinate


def compute_placement(surface: Surface, scene: bpy.types.Scene) -> tuple[np.ndarray, np.ndarray]:
    """Return `local_from_model` and `world_from_local`, both [4, 4], for a mesh imported from a file.

    The first georeferenced mesh sets the scene's offset, and later ones are shifted by the same offset.
    """
    upright_from_model = surface.upright_from_model
    centroid = transform_points(surface.vertices.mean(axis=0, keepdims=True), upright_from_model)[0]
    distance = np.linalg.norm(centroid)
    if SCENE_OFFSET_KEY not in scene and distance > MAX_UNSHIFTED_DISTANCE_METERS:
        scene[SCENE_OFFSET_KEY] = centroid.round().tolist()
    offset = np.array(scene.get(SCENE_OFFSET_KEY, (0, 0, 0)), np.float64)
    if distance <= min(MAX_UNSHIFTED_DISTANCE_METERS, np.linalg.norm(centroid - offset)):
        return np.eye(4), upright_from_model
    location = (centroid - offset).round()  # an integer, which float32 holds exactly
    world_from_local = create_affine(translation=location) @ upright_from_model
    world_from_model = create_affine(translation=-offset) @ upright_from_model
    return np.linalg.inv(world_from_local) @ world_from_model, world_from_local


def store_local_from_model(mesh: bpy.types.Mesh, local_from_model: np.ndarray) -> None:
    """Store `local_from_model` [4, 4] on `mesh`, with the current positions of some anchor vertices."""
    anchor_indices = np.linspace(0, len(mesh.vertices) - 1, ANCHOR_COUNT).astype(int).tolist()
    mesh[MESH_RECORD_KEY] = {
        TRANSFORM_KEY: local_from_model.ravel().tolist(),
        ANCHOR_INDICES_KEY: anchor_indices,
        ANCHOR_POSITIONS_KEY: _get_vertex_positions(mesh, anchor_indices).ravel().tolist(),
    }


def get_local_from_model(mesh: bpy.types.Mesh) -> np.ndarray:
    """Return `local_from_model` [4, 4], updated for any Apply Transform or Set Origin since it was stored."""
    record = mesh[MESH_RECORD_KEY]
    local_from_model = np.reshape(record[TRANSFORM_KEY], (4, 4))
    anchor_indices = list(record[ANCHOR_INDICES_KEY])
    if max(anchor_indices) >= len(mesh.vertices):
        return local_from_model
    stored_positions = np.reshape(record[ANCHOR_POSITIONS_KEY], (-1, 3))
    current_positions = _get_vertex_positions(mesh, anchor_indices)
    current_from_stored = _fit_affine(stored_positions, current_positions)
    residual = abs(transform_points(stored_positions, current_from_stored) - current_positions).max()
    is_affine = residual <= RELATIVE_TOLERANCE * abs(current_positions).max()
    return current_from_stored @ local_from_model if is_affine else local_from_model


def _fit_affine(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the least-squares affine transform [4, 4] from `source` [N, 3] to `target` [N, 3]."""
    centered_source = source - source.mean(axis=0)
    centered_target = target - target.mean(axis=0)
    # Solving for the difference from the identity leaves the normal of a planar mesh unchanged.
    difference = np.linalg.lstsq(centered_source, centered_target - centered_source, RELATIVE_TOLERANCE)[0]
    linear = np.eye(3) + difference.T
    return create_affine(linear, target.mean(axis=0) - linear @ source.mean(axis=0))


def _get_vertex_positions(mesh: bpy.types.Mesh, indices: list[int]) -> np.ndarray:
    return np.array([mesh.vertices[index].co for index in indices], np.float64)
