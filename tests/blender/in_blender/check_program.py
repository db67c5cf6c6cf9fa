import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import bl_pkg
import bpy
import pytest


def test_blenders_validator_accepts_the_zip_and_it_holds_no_wheel():
    zip_path = os.environ["EXTENSION_ZIP"]
    builder = Path(bl_pkg.__file__).parent / "cli" / "blender_ext.py"
    subprocess.run([sys.executable, builder, "validate", zip_path], check=True)
    with zipfile.ZipFile(zip_path) as archive:
        assert {Path(name).suffix for name in archive.namelist()} == {".py", ".toml", ""}


def test_the_program_is_found_in_the_pipx_directory_or_at_the_configured_path(
    tmp_path, monkeypatch, preferences
):
    program_path = shutil.which("mfn3d")
    link = tmp_path / ".local" / "bin" / "mfn3d"
    link.parent.mkdir(parents=True)
    link.symlink_to(program_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    bpy.ops.mfn3d.check()
    assert preferences.check_result.endswith(f"works: {link}")

    preferences.program = program_path
    assert not preferences.check_result
    bpy.ops.mfn3d.check()
    assert preferences.check_result.endswith(f"works: {program_path}")


@pytest.mark.parametrize(
    ("program", "cause"), [("missing", "is not a program.\nChoose"), (sys.executable, "is not mfn3d")]
)
def test_the_error_for_a_wrong_program_gives_the_cause(preferences, program, cause):
    preferences.program = program
    with pytest.raises(RuntimeError, match=cause):
        bpy.ops.mfn3d.check()


def test_a_crash_is_reported_by_its_last_line(tmp_path, preferences):
    crashing_program = tmp_path / "mfn3d"
    crashing_program.write_text(f"#!{sys.executable}\n1 / 0")
    crashing_program.chmod(0o755)
    preferences.program = str(crashing_program)
    with pytest.raises(RuntimeError, match=r"status 1.\nZeroDivisionError: division by zero\n$"):
        bpy.ops.mfn3d.check()


def test_a_bad_file_is_reported_with_the_commands_message_and_leaves_no_output(tmp_path):
    (tmp_path / "café.ply").write_text("no scan")
    with pytest.raises(RuntimeError, match=r"^Error: \S+café\.ply: .*PLY[^{]*$"):
        bpy.ops.mfn3d.reconstruct(filepath=str(tmp_path / "café.ply"))
    assert not bpy.data.objects
    assert not list((tmp_path / "models").iterdir())


@pytest.mark.parametrize(
    ("operator", "remedy"),
    [("reconstruct", "Select a point cloud"), ("remesh", "Select an object"), ("import_model", "No file")],
)
def test_an_operator_with_no_input_reports_the_remedy(operator, remedy):
    with pytest.raises(RuntimeError, match=remedy):
        getattr(bpy.ops.mfn3d, operator)()


def test_no_blocking_operator_is_detected_when_idle(import_extension_module):
    assert bpy.context.window_manager.windows
    assert not import_extension_module("jobs")._is_blocking_operator_running()


def test_the_extension_can_be_disabled_and_enabled_again():
    bpy.ops.preferences.addon_disable(module="bl_ext.user_default.mfn3d")
    assert not hasattr(bpy.context.scene, "mfn3d")
    bpy.ops.preferences.addon_enable(module="bl_ext.user_default.mfn3d")
    assert bpy.context.scene.mfn3d.texture == "NONE"
