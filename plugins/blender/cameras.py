"""Imports a capture's cameras into Blender, and exports Blender's camera for `mfn3d render`.

In both programs a camera looks down −Z with +Y up. mfn3d's pixel origin is the image's top left corner.
"""

from collections.abc import Iterable
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix

from .command import UserError
from .coordinates import get_local_from_model
from .glb import PinholeCamera

# As fractions of the diagonal of the cameras' bounding box.
DISPLAY_SIZE_FRACTION = 0.025
CLIP_START_FRACTION = 1e-3
CLIP_END_FRACTION = 1e3

MAX_ORTHONORMALITY_ERROR = 0.005  # `mfn3d render` needs a rigid camera pose in the model's frame


def add_cameras(parent: bpy.types.Object, cameras: list[PinholeCamera], local_from_model: np.ndarray) -> None:
    """Add `cameras` as children of `parent`, in a new collection. `local_from_model` [4, 4] is `parent`'s."""
    collection = bpy.data.collections.new(f"{parent.name} Cameras")
    parent.users_collection[0].children.link(collection)
    poses = [local_from_model @ camera.model_from_camera for camera in cameras]
    positions = np.array([pose[:3, 3] for pose in poses]) * parent.matrix_world.median_scale
    diagonal = float(np.linalg.norm(np.ptp(positions, axis=0))) or 1.0
    for index, (camera, pose) in enumerate(zip(cameras, poses, strict=True)):
        camera_data = _create_camera_data(f"View {index:03}", camera, diagonal)
        camera_object = bpy.data.objects.new(camera_data.name, camera_data)
        camera_object.parent = parent
        camera_object.matrix_basis = Matrix(pose.tolist())
        collection.objects.link(camera_object)
        if bpy.context.scene.camera is None:
            bpy.context.scene.camera = camera_object


def export_transforms(
    scene: bpy.types.Scene, mesh_object: bpy.types.Object, frame_numbers: Iterable[int]
) -> dict[str, Any]:
    """Return a `transforms.json` of the scene's camera at `frame_numbers`, in `mesh_object`'s model frame."""
    model_from_local = np.linalg.inv(get_local_from_model(mesh_object.data))
    original_frame_number = scene.frame_current
    frames = []
    try:
        for frame_number in frame_numbers:
            scene.frame_set(frame_number)  # also switches to a camera that a marker binds
            frame = _export_current_frame(scene, mesh_object, model_from_local)
            frames.append({"file_path": f"{frame_number:04}", **frame})
    finally:
        scene.frame_set(original_frame_number)
    return {"frames": frames}


def _create_camera_data(name: str, camera: PinholeCamera, diagonal: float) -> bpy.types.Camera:
    width, height = camera.image_size
    fx, fy = camera.focal_length
    cx, cy = camera.principal_point
    data = bpy.data.cameras.new(name)
    data.sensor_fit = "HORIZONTAL"
    data.lens = fx / width * data.sensor_width
    data.shift_x = 0.5 - cx / width
    data.shift_y = (cy - height / 2) * fx / fy / width
    data.display_size = DISPLAY_SIZE_FRACTION * diagonal
    data.clip_start = CLIP_START_FRACTION * diagonal
    data.clip_end = CLIP_END_FRACTION * diagonal
    return data


def _export_current_frame(
    scene: bpy.types.Scene, mesh_object: bpy.types.Object, model_from_local: np.ndarray
) -> dict[str, Any]:
    if scene.camera is None or scene.camera.type != "CAMERA" or scene.camera.data.type != "PERSP":
        raise UserError("The scene needs a perspective camera to render from.")
    depsgraph = bpy.context.evaluated_depsgraph_get()
    camera = scene.camera.evaluated_get(depsgraph)
    local_from_world = mesh_object.evaluated_get(depsgraph).matrix_world.inverted_safe()
    model_from_camera = model_from_local @ np.array(local_from_world @ camera.matrix_world.normalized())
    model_from_camera[:3, :3] /= np.linalg.norm(model_from_camera[:3, 0])
    rotation = model_from_camera[:3, :3]
    if abs(rotation.T @ rotation - np.eye(3)).max() > MAX_ORTHONORMALITY_ERROR:
        raise UserError(
            f"{mesh_object.name} has a non-uniform scale, which mfn3d cannot render. Scale it uniformly."
        )
    return {"transform_matrix": model_from_camera.tolist(), **_compute_intrinsics(scene, camera.data)}


def _compute_intrinsics(scene: bpy.types.Scene, camera_data: bpy.types.Camera) -> dict[str, float]:
    # The view frame's corners already account for the sensor fit, the shift and the pixel aspect ratio.
    corners = np.array(camera_data.view_frame(scene=scene), np.float64)  # JSON cannot encode float32
    normalized_corners = corners[:, :2] / -corners[:, 2:]
    left, bottom = normalized_corners.min(axis=0)
    right, top = normalized_corners.max(axis=0)
    width = scene.render.resolution_x * scene.render.resolution_percentage // 100
    height = scene.render.resolution_y * scene.render.resolution_percentage // 100
    fx = width / (right - left)
    fy = height / (top - bottom)
    return {"w": width, "h": height, "fl_x": fx, "fl_y": fy, "cx": -left * fx, "cy": top * fy}
