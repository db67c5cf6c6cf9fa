import json

import bpy
import numpy as np
import pytest
from bpy_extras.object_utils import world_to_camera_view
from mathutils import Euler, Matrix, Vector
from scene_helpers import SAMPLE_DIRECTORY, add_camera, read_image, render_scene


def compute_iou(first_image, second_image):
    """Return the intersection over union of the silhouettes in two RGBA images."""
    first = first_image[..., 3] > 0.5
    second = second_image[..., 3] > 0.5
    assert 0.05 < first.mean() < 0.95
    return (first & second).sum() / (first | second).sum()


def assert_silhouettes_align(image, reference):
    """Assert that the silhouettes match, and better than after a shift of one pixel."""
    shifted_ious = [compute_iou(np.roll(image, step, axis), reference) for step in (-1, 1) for axis in (0, 1)]
    assert compute_iou(image, reference) > max(0.9, *shifted_ious)


def test_blenders_gltf_importer_restores_the_cameras_of_a_glb():
    bpy.ops.import_scene.gltf(filepath=str(SAMPLE_DIRECTORY / "ellipsoid.glb"))
    bpy.context.view_layer.update()
    scene = bpy.context.scene
    scene.render.resolution_x, scene.render.resolution_y = 64, 48
    for index, pose in enumerate(np.load(SAMPLE_DIRECTORY / "poses.npy")):
        camera = bpy.data.objects[f"camera-{index:03}"]
        assert np.allclose(camera.matrix_world, pose, atol=1e-5)
        corner = Vector((pose @ [32, 24, -60, 1])[:3])  # of a image with a focal length of 60 pixels
        assert np.allclose(world_to_camera_view(scene, camera, corner)[:2], 1, atol=1e-4)


def test_a_captures_cameras_match_its_photographs_and_its_frames_match_blenders(tmp_path):
    capture = SAMPLE_DIRECTORY / "island"
    bpy.ops.mfn3d.fit_capture(filepath=str(capture), steps=150, faces=20_000, units="FT")
    island = bpy.context.object
    scene = bpy.context.scene
    frame_records = json.loads((capture / "transforms.json").read_text())["frames"]
    assert len(island.children) == len(frame_records)
    assert scene.camera == island.children[0]
    for index in (3, len(frame_records) - 1):
        scene.camera = island.children[index]
        photograph = read_image(capture / frame_records[index]["file_path"])
        height, width = photograph.shape[:2]
        assert_silhouettes_align(render_scene(tmp_path / "view.png", width, height), photograph)

    island.matrix_world = Matrix.LocRotScale((5, 1, 0), Euler((0.3, 0, 1)), (2, 2, 2))
    camera = add_camera((11, 3, 2), island.location)
    camera.data.shift_x, camera.data.shift_y = 0.1, -0.05
    camera.scale = (3, 3, 3)
    scene.frame_start, scene.frame_end, scene.frame_step = 4, 6, 2
    for frame_number in (4, 6):
        camera.keyframe_insert("location", frame=frame_number)
        camera.data.keyframe_insert("lens", frame=frame_number)
        camera.location.z = 2.5
        camera.data.lens = 65
    scene.render.resolution_x, scene.render.resolution_y = 160, 200
    scene.render.resolution_percentage = 50
    scene.render.pixel_aspect_x = 1.2
    bpy.ops.mfn3d.render(directory=str(tmp_path / "frames"))
    assert scene.frame_current == 1
    assert sorted(path.name for path in (tmp_path / "frames").iterdir()) == ["0004.png", "0006.png"]
    for frame_number in (4, 6):
        scene.frame_set(frame_number)
        frame = read_image(tmp_path / "frames" / f"{frame_number:04}.png")
        assert_silhouettes_align(frame, render_scene(tmp_path / "view.png", 160, 200))

    with pytest.raises(RuntimeError, match="exists"):
        bpy.ops.mfn3d.render(directory=str(tmp_path / "frames"))
    island.scale.x = 3
    with pytest.raises(RuntimeError, match="Scale it uniformly"):
        bpy.ops.mfn3d.render(directory=str(tmp_path / "frames"))
    camera.data.type = "ORTHO"
    with pytest.raises(RuntimeError, match="perspective camera"):
        bpy.ops.mfn3d.render(directory=str(tmp_path / "frames"))
