"""Assertions about the scene, which use only Blender's own API and renderer."""

import os
from pathlib import Path

import bpy
import numpy as np
from mathutils import Matrix, Vector

SAMPLE_DIRECTORY = Path(os.environ["SAMPLE_DIRECTORY"])
# The ellipsoid that ../conftest.py writes. Colors are sRGB.
SEMI_AXES = np.array([1.0, 0.7, 0.5])
CENTER = np.array([0.5, 1.0, 1.5])
TOP_COLOR = (200, 60, 30)
BOTTOM_COLOR = (30, 90, 180)
IDENTITY = Matrix.Identity(4)


def assert_matches_ellipsoid(mesh_object, world_from_scan=IDENTITY, tolerance=0.01):
    """Assert that the object covers the ellipsoid under `world_from_scan` [4, 4], and faces outward."""
    bpy.context.view_layer.update()
    scan_from_local = np.linalg.inv(np.array(world_from_scan)) @ np.array(mesh_object.matrix_world)
    vertices = np.array([vertex.co for vertex in mesh_object.data.vertices])
    points = vertices @ scan_from_local[:3, :3].T + scan_from_local[:3, 3]
    directions = (points - CENTER) / SEMI_AXES
    assert abs(np.linalg.norm(directions, axis=1) - 1).max() < tolerance
    assert np.ptp(directions, axis=0).min() > 1.9
    faces = mesh_object.data.polygons
    centroid = sum((face.center for face in faces), Vector()) / len(faces)
    assert np.mean([face.normal.dot(face.center - centroid) > 0 for face in faces]) > 0.99


def assert_renders_ellipsoid_colors(mesh_object, output_directory, world_from_scan=IDENTITY):
    """Assert that Cycles, in uniform white light, renders each half in the color that was scanned."""
    scene = bpy.context.scene
    for scene_object in scene.objects:
        scene_object.hide_render = scene_object != mesh_object
    scene.world = bpy.data.worlds.new("white")
    if scene.world.node_tree is None:  # before Blender 5
        scene.world.use_nodes = True
    scene.world.node_tree.nodes["Background"].inputs["Color"].default_value = 1, 1, 1, 1
    for material in mesh_object.data.materials:
        material.node_tree.nodes["Principled BSDF"].inputs["Specular IOR Level"].default_value = 0
    for height, expected_color in [(3, TOP_COLOR), (-3, BOTTOM_COLOR)]:
        position = world_from_scan @ Vector(CENTER + np.array([0, 0.1, height]))
        add_camera(position, target=world_from_scan @ Vector(CENTER))
        image = render_scene(output_directory / "ellipsoid.png", 32, 32, sample_count=32)
        assert image[0, 0, 3] == 0
        assert np.allclose(255 * image[14:18, 14:18].mean(axis=(0, 1)), [*expected_color, 255], atol=5)


def add_camera(position, target):
    camera = bpy.data.objects.new("camera", bpy.data.cameras.new("camera"))
    camera.location = position
    camera.rotation_euler = (Vector(position) - Vector(target)).to_track_quat("Z", "Y").to_euler()
    camera.data.clip_start = 1e-3
    bpy.context.scene.collection.objects.link(camera)
    bpy.context.scene.camera = camera
    return camera


def render_scene(path, width, height, sample_count=8):
    scene = bpy.context.scene
    scene.render.engine = "CYCLES"
    scene.cycles.samples = sample_count
    scene.cycles.use_denoising = False
    scene.render.resolution_x = width
    scene.render.resolution_y = height
    scene.render.film_transparent = True
    scene.view_settings.view_transform = "Standard"
    scene.render.filepath = str(path)
    bpy.ops.render.render(write_still=True)
    return read_image(path)


def read_image(path):
    """Return sRGB and alpha [height, width, 4], from 0 to 1."""
    image = bpy.data.images.load(str(path))
    return np.array(image.pixels).reshape(image.size[1], image.size[0], 4)
