import shutil
from fnmatch import fnmatch

import bpy
import pytest
from scene_helpers import SAMPLE_DIRECTORY, assert_matches_ellipsoid

# The sizes of the file browser's buffers, less the terminating null character.
MAX_PATTERN_LENGTH = 15
MAX_GLOB_LENGTH = 255


def is_listed_by_file_browser(operator_name, file_name):
    glob = getattr(bpy.ops.mfn3d, operator_name).get_rna_type().properties["filter_glob"].default
    patterns = [pattern[:MAX_PATTERN_LENGTH] for pattern in glob[:MAX_GLOB_LENGTH].split(";")]
    return any(fnmatch(file_name, pattern) for pattern in patterns)


@pytest.mark.parametrize("file_name", ["poses_bounds.npy", "transforms.json", "transforms_train.json"])
def test_the_file_browser_lists_capture_files(file_name):
    assert is_listed_by_file_browser("fit_capture", file_name)


def test_the_file_browser_lists_every_scan_format_and_models(import_extension_module):
    for extension in import_extension_module("operators").SCAN_EXTENSIONS.split():
        assert is_listed_by_file_browser("reconstruct", f"scan.{extension}")
    assert is_listed_by_file_browser("import_model", "scan.mfn3d")
    assert not is_listed_by_file_browser("reconstruct", "scan.blend")


# Blender 4.5 and later warn when a property that lacks PATH_SUPPORTS_BLEND_RELATIVE gets a `//` path.
@pytest.mark.filterwarnings("error:.*relative.*:RuntimeWarning")
def test_paths_may_be_relative_to_the_blend_file(tmp_path, preferences):
    shutil.copy(SAMPLE_DIRECTORY / "ellipsoid.ply", tmp_path)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "scene.blend"))
    preferences.models = "//fits"
    bpy.ops.mfn3d.reconstruct(filepath="//ellipsoid.ply")
    assert_matches_ellipsoid(bpy.context.object)

    (tmp_path / "fits").rename(tmp_path / "moved")
    bpy.context.object.data.mfn3d_model = "//moved/ellipsoid.mfn3d"
    bpy.ops.mfn3d.remesh(faces=300)
    assert len(bpy.context.object.data.polygons) == 300


def test_every_path_property_declares_support_for_relative_paths(preferences):
    properties = [*preferences.bl_rna.properties, bpy.types.Mesh.bl_rna.properties["mfn3d_model"]]
    for operator_name in dir(bpy.ops.mfn3d):
        properties += getattr(bpy.ops.mfn3d, operator_name).get_rna_type().properties
    path_properties = [item for item in properties if item.subtype in ("FILE_PATH", "DIR_PATH")]
    assert len(path_properties) >= 8
    if bpy.app.version >= (4, 5):
        assert all(item.is_path_supports_blend_relative for item in path_properties)
