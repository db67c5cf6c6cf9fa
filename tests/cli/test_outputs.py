"""No command loses an existing file or a finished result."""

import errno
import json
import os
import stat
from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image

import mfn3d
from mfn3d.cli import run


def read_files():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def test_a_file_that_appears_during_a_run_is_kept_and_so_is_the_result(run_failing, on_progress, model):
    on_progress("Meshing", lambda: Path("out.ply").write_text("other content"))
    message = run_failing("mesh", model, "-o", "out.ply")
    assert read_files() == {"out.ply": b"other content"}
    (recovered,) = Path().glob("*/out.ply")
    assert recovered.parent.name in message
    assert trimesh.load(recovered).is_watertight


@pytest.mark.parametrize("options", [[], ["--overwrite"]])
def test_a_second_run_to_the_same_output_is_rejected(on_progress, model, options, capsys):
    arguments = ["mesh", str(model), "-o", "out.ply", *options]
    statuses = []
    on_progress("Meshing", lambda: statuses.append(run(arguments)))
    statuses.append(run(arguments))
    assert statuses == [1, 0]
    assert "another mfn3d run" in capsys.readouterr().err
    assert list(read_files()) == ["out.ply"]


def test_overwrite_keeps_the_mode_of_each_file(run_json, sphere_scan):
    modes = {"out.ply": 0o600, "out.mfn3d": 0o640}
    for name, mode in modes.items():
        Path(name).touch()
        Path(name).chmod(mode)
    run_json("fit-sdf", sphere_scan, "-o", "out.ply", "--overwrite")
    assert {path.name: stat.S_IMODE(path.stat().st_mode) for path in Path().iterdir()} == modes


def test_an_interrupted_refit_keeps_the_old_mesh_with_its_model(run_failing, interrupt_at, sphere_scan):
    Path("out.ply").write_text("old mesh")
    Path("out.mfn3d").write_text("old model")
    interrupt_at("Writing")
    message = run_failing("fit-sdf", sphere_scan, "-o", "out.ply", "--overwrite", status=130)
    assert read_files() == {"out.ply": b"old mesh", "out.mfn3d": b"old model"}
    (recovered,) = Path().glob("*/out.mfn3d")
    assert recovered.parent.name in message
    assert mfn3d.load(recovered).is_closed


def test_a_full_disk_replaces_no_side_file(run_failing, model, monkeypatch):
    old_files = dict.fromkeys(("out.obj", "out.mtl", "out-texture.png"), b"old")
    for name, content in old_files.items():
        Path(name).write_bytes(content)

    def fail_for_obj(descriptor):
        if any(os.path.samestat(path.stat(), os.fstat(descriptor)) for path in Path().glob("*.obj")):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail_for_obj)
    message = run_failing("mesh", model, "-o", "out.obj", "--faces", 100, "--texture", 64, "--overwrite")
    assert "free space" in message
    assert read_files() == old_files


def test_an_interrupted_render_leaves_no_partial_sequence(run_failing, interrupt_at, model):
    interrupt_at("Rendering", 4)
    run_failing("render", model, "-o", "views", "--size", 8, status=130)
    assert not list(Path().iterdir())


def test_the_side_files_of_an_input_are_never_replaced(run_json, run_failing, model):
    run_json("mesh", model, "-o", "my scan.obj", "--faces", 100, "--texture", 64)
    input_files = read_files()
    options = ["--texture", 64, "--crop", "-0.2,-0.2,0,0.2,0.2,3", "--overwrite"]
    message = run_failing("fit-sdf", "my scan.obj", "-o", "my_scan.obj", *options)
    assert "is an input" in message
    assert read_files() == input_files


def test_render_never_replaces_the_photographs_of_its_cameras(run_failing, model):
    Path("images").mkdir()
    Image.new("RGB", (8, 8)).save("images/0.png")
    frames = [{"file_path": "images/0", "transform_matrix": np.eye(4).tolist()}]
    Path("transforms.json").write_text(json.dumps({"w": 8, "h": 8, "fl_x": 8, "frames": frames}))
    arguments = ["--cameras", "transforms.json", "-o", "images", "--overwrite"]
    assert "is an input" in run_failing("render", model, *arguments)


def test_info_detects_corrupt_arrays(run_failing, model):
    content = np.fromfile(model, np.uint8)
    content[-100] ^= 1
    content.tofile("corrupt.mfn3d")
    assert "checksum" in run_failing("info", "corrupt.mfn3d")
