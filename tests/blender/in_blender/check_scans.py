import runpy
import shutil
from pathlib import Path

import bpy
import numpy as np
import pytest
from mathutils import Euler, Matrix
from scene_helpers import CENTER, SAMPLE_DIRECTORY, assert_matches_ellipsoid, assert_renders_ellipsoid_colors

GEOREFERENCE_OFFSET = np.array([512_345.678, 5_400_002.123, 301.5])
MIRRORED_TRANSFORM = Matrix.LocRotScale((3, -2, 1), Euler((0.4, 1.1, -0.7)), (2, 0.8, -1.5))


def test_a_cloud_under_a_rotated_mirrored_and_sheared_object_gets_its_surface(tmp_path):
    bpy.ops.object.empty_add(rotation=(0.3, 0, 0))
    parent = bpy.context.object
    parent.scale = 1, 1.5, 1
    bpy.ops.wm.ply_import(filepath=str(SAMPLE_DIRECTORY / "ellipsoid.ply"))
    cloud = bpy.context.object
    cloud.parent = parent
    cloud.matrix_basis = MIRRORED_TRANSFORM
    bpy.ops.ed.undo_push()

    assert bpy.ops.mfn3d.reconstruct("EXEC_DEFAULT", True) == {"FINISHED"}
    result = bpy.context.object
    world_from_scan = cloud.matrix_world.copy()
    assert bpy.context.selected_objects == [result] != [cloud]
    assert_matches_ellipsoid(result, world_from_scan)
    assert [path.name for path in (tmp_path / "models").iterdir()] == [Path(result.data.mfn3d_model).name]

    bpy.ops.ed.undo()
    assert sorted(bpy.data.objects.keys()) == ["Empty", "ellipsoid"]
    bpy.ops.ed.redo()
    assert_renders_ellipsoid_colors(bpy.data.objects["ellipsoid Surface"], tmp_path, world_from_scan)


@pytest.mark.parametrize("object_type", ["MESH", "POINTCLOUD"] if bpy.app.version >= (4, 5) else ["MESH"])
def test_points_are_exported_with_colors_and_normals_and_without_modifiers(
    tmp_path, import_extension_module, object_type
):
    bpy.ops.wm.ply_import(filepath=str(SAMPLE_DIRECTORY / "ellipsoid.ply"))
    cloud = bpy.context.object
    if object_type == "MESH":
        cloud.modifiers.new("hides every point", "MASK").vertex_group = cloud.vertex_groups.new().name
    else:
        bpy.ops.object.convert(target=object_type)
    import_extension_module("ply_export").export_object(bpy.context.object, tmp_path / "out.ply")
    colors = [("color", "u1", 3)]
    expected = read_ply_records(
        SAMPLE_DIRECTORY / "ellipsoid.ply", [("point", "<f8", 3), ("normal", "<f4", 3), *colors]
    )
    actual = read_ply_records(tmp_path / "out.ply", [("point", "<f4", 3), *colors, ("normal", "<f4", 3)])
    for name in ("point", "normal", "color"):
        assert np.allclose(actual[name], expected[name], atol=1e-6)


def read_ply_records(path, dtype):
    return np.frombuffer(path.read_bytes().partition(b"end_header\n")[2], dtype)


def test_a_textured_mesh_keeps_its_colors_in_a_new_texture(tmp_path):
    bpy.ops.import_scene.gltf(filepath=str(SAMPLE_DIRECTORY / "textured.glb"))
    displacement = bpy.context.object.modifiers.new("displacement", "DISPLACE")
    displacement.direction = "Z"
    displacement.mid_level = 0
    displacement.strength = 0.5
    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.mfn3d.reconstruct(faces=500, texture="512")
    result = bpy.context.object
    assert (len(result.data.polygons), len(result.data.vertices)) == (500, 252)  # a sphere, with no open seam
    assert not result.data.color_attributes
    assert_matches_ellipsoid(result, Matrix.Translation((0, 0, 0.5)), tolerance=0.04)

    name = result.name
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "saved.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "saved.blend"))
    assert_renders_ellipsoid_colors(bpy.data.objects[name], tmp_path, Matrix.Translation((0, 0, 0.5)))


def test_georeferenced_scans_share_an_offset_that_the_blend_file_stores(tmp_path, preferences):
    preferences.models = ""
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "site.blend"))
    bpy.ops.mfn3d.reconstruct(filepath=str(SAMPLE_DIRECTORY / '-l\'œuf "à" $HOME; 1.ply'))
    offset = np.array(bpy.context.scene["mfn3d_offset"])
    assert abs(offset - GEOREFERENCE_OFFSET - CENTER).max() < 1
    assert bpy.context.object.name == '-l\'œuf "à" $HOME; 1'
    assert Path(bpy.context.object.data.mfn3d_model).parent == tmp_path / "mfn3d"
    assert_matches_ellipsoid(bpy.context.object, Matrix.Translation(GEOREFERENCE_OFFSET - offset))

    bpy.ops.wm.save_mainfile()
    bpy.ops.wm.revert_mainfile()
    bpy.ops.mfn3d.import_model(filepath=str(SAMPLE_DIRECTORY / "adjacent.mfn3d"))
    assert_matches_ellipsoid(
        bpy.context.object, Matrix.Translation(GEOREFERENCE_OFFSET - offset + [3.25, 0, 0])
    )


def test_a_model_is_imported_upright_in_meters_and_remeshing_follows_applied_transforms():
    bpy.ops.mfn3d.import_model(filepath=str(SAMPLE_DIRECTORY / "centimeters.mfn3d"))
    ellipsoid = bpy.context.object
    upright = Matrix.Rotation(np.pi / 2, 4, "X") @ Matrix.Scale(0.01, 4)
    assert_matches_ellipsoid(ellipsoid, upright)
    assert "mfn3d_offset" not in bpy.context.scene

    ellipsoid.matrix_world = MIRRORED_TRANSFORM @ ellipsoid.matrix_world
    bpy.ops.object.transform_apply()
    bpy.ops.object.origin_set(type="ORIGIN_GEOMETRY")
    materials = list(ellipsoid.data.materials)
    bpy.ops.mfn3d.remesh(faces=1000)
    assert (bpy.context.object, list(ellipsoid.data.materials)) == (ellipsoid, materials)
    assert [len(mesh.polygons) for mesh in bpy.data.meshes] == [1000]
    assert_matches_ellipsoid(ellipsoid, MIRRORED_TRANSFORM @ upright, tolerance=0.02)


@pytest.mark.parametrize("name", ["ellipsoid.glb", "textured.glb", "textured ellipsoid.obj"])
def test_blenders_importers_restore_the_position_and_colors_of_a_mesh(tmp_path, name):
    if name.endswith(".glb"):
        bpy.ops.import_scene.gltf(filepath=str(SAMPLE_DIRECTORY / name))
    else:
        bpy.ops.wm.obj_import(filepath=str(SAMPLE_DIRECTORY / name), forward_axis="Y", up_axis="Z")
    (ellipsoid,) = (candidate for candidate in bpy.data.objects if candidate.type == "MESH")
    assert_matches_ellipsoid(ellipsoid, tolerance=0.03)
    assert_renders_ellipsoid_colors(ellipsoid, tmp_path)


def test_the_example_in_the_documentation_runs(tmp_path, monkeypatch):
    shutil.copy(SAMPLE_DIRECTORY / "ellipsoid.ply", tmp_path / "room.ply")
    monkeypatch.chdir(tmp_path)
    variables = runpy.run_path(str(SAMPLE_DIRECTORY / "example.py"), {"bpy": bpy})
    assert_matches_ellipsoid(variables["room"])
