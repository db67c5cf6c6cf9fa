import json
from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image

from mfn3d.cli import mesh_output

SPHERE_VOLUME = 4 / 3 * np.pi * 2**3


def list_names(directory="."):
    return sorted(path.name for path in Path(directory).iterdir())


def test_a_scan_becomes_a_mesh_and_a_model_with_no_option(run_json, sphere_scan):
    summary = run_json("fit-sdf", sphere_scan)
    mesh = trimesh.load("sphere-sdf.glb", force="mesh", process=False)
    assert list_names() == ["sphere-sdf.glb", "sphere-sdf.mfn3d"]
    assert mesh.is_watertight
    assert mesh.volume == pytest.approx(SPHERE_VOLUME, rel=0.01)
    assert summary["faces"] == len(mesh.faces)
    assert (summary["surface"], summary["simplified_from"]) == ("closed", None)


@pytest.mark.parametrize(
    ("error", "cause"), [(MemoryError(), "memory"), (OSError(28, "No space", "a"), "space")]
)
def test_the_model_is_kept_when_export_fails(run_failing, run_json, sphere_scan, monkeypatch, error, cause):
    def raise_error(mesh, path, cameras):
        raise error

    with monkeypatch.context() as patch:
        patch.setattr(mesh_output, "save_mesh", raise_error)
        message = run_failing("fit-sdf", sphere_scan)
    assert cause in message
    assert "kept in sphere-sdf.mfn3d" in message
    assert run_json("mesh", "sphere-sdf.mfn3d")["mesh"] == "sphere-sdf.glb"


def test_a_decimated_mesh_is_watertight_and_keeps_its_color(run_json, model):
    summary = run_json("mesh", model, "-o", "decimated.ply", "--faces", "500")
    mesh = trimesh.load("decimated.ply", process=False)
    assert len(mesh.faces) <= 500 < summary["simplified_from"]
    assert mesh.is_watertight
    assert np.allclose(mesh.visual.vertex_colors[:, :3], [200, 30, 30], atol=2)


def test_query_gives_the_distance_to_the_sphere_for_each_row(run_json, model):
    points = np.random.default_rng(0).uniform(-3, 3, (500, 3))
    points[7] = np.nan
    np.save("points.npy", points)
    summary = run_json("query", model, "points.npy", "-o", "out.npy")
    expected = np.linalg.norm(points, axis=1) - 2
    assert np.allclose(np.load("out.npy"), expected, atol=0.03, equal_nan=True)
    assert (summary["invalid"], summary["mean"]) == (1, pytest.approx(np.nanmean(expected), abs=0.01))


def test_eval_measures_the_distance_to_a_larger_sphere_and_to_the_scan(run_json, model, sphere_scan):
    trimesh.creation.icosphere(4, radius=2.1).export("larger.stl")
    assert run_json("eval", model, "--against", "larger.stl")["chamfer"] == pytest.approx(0.1, abs=0.005)
    assert run_json("eval", model.with_suffix(".ply"), "--against", sphere_scan)["recall"] == 1


def test_info_describes_a_model(run_json, model):
    assert run_json("info", model)["bytes"] == model.stat().st_size


@pytest.mark.parametrize("command", ["mesh", "render", "info"])
def test_a_truncated_model_is_named_in_the_error(run_failing, model, command):
    Path("broken.mfn3d").write_bytes(model.read_bytes()[:-100])
    assert "broken.mfn3d" in run_failing(command, "broken.mfn3d")


def test_render_writes_an_image_a_directory_or_a_turntable(run_json, run_failing, model):
    run_json("render", model, "--size", "60x40")
    run_json("render", model, "--size", "16", "--views", "2", "-o", "views")
    run_json("render", model, "--size", "16", "--views", "2", "-o", "turn.gif")
    assert list_names() == ["fitted.png", "turn.gif", "views"]
    assert list_names("views") == ["view-000.png", "view-001.png"]
    assert "--overwrite" in run_failing("render", model, "-o", "views")
    with Image.open("fitted.png") as image:
        red, green, _ = image.getpixel((30, 20))
        assert (image.size, image.getpixel((0, 0))) == ((60, 40), (255, 255, 255))
        assert red > 2 * green


def test_a_given_camera_projects_the_sphere_as_a_pinhole_does(run_json, model):
    pose = np.eye(4)
    pose[:3, 3] = [1, 2, 20]
    frames = [{"file_path": "./test/r_8", "transform_matrix": pose.tolist()}]
    Path("cameras.json").write_text(json.dumps({"w": 100, "h": 100, "fl_x": 200, "frames": frames}))
    run_json("render", model, "--cameras", "cameras.json", "--background", "none")
    with Image.open("fitted-views/r_8.png") as image:
        rows, columns = np.nonzero(np.asarray(image)[..., 3] > 127)
    assert (columns.mean() + 0.5, rows.mean() + 0.5) == pytest.approx((40, 70), abs=0.5)
    assert len(rows) == pytest.approx(np.pi * 20**2, rel=0.08)
