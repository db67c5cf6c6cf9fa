import json
import shutil

import numpy as np
import pytest
import trimesh
from PIL import Image
from viewer.headless import HeadlessSession

from mfn3d.cli import run
from mfn3d.core.errors import InputError
from mfn3d.io.meshes.files import read_mesh
from mfn3d.viewer.orbit import OrbitCamera
from mfn3d.viewer.protocol import SaveRequest
from mfn3d.viewer.scene.loading import read_item
from mfn3d.viewer.scene.scene import Scene
from mfn3d.viewer.session.session import Session
from mfn3d.viewer.session.session_file import read_session


def test_exported_mesh_equals_the_output_of_the_mesh_command(sphere_model, tmp_path):
    viewer = HeadlessSession(sphere_model)
    viewer.change_settings(voxel_size=0.2, show_slice=True, color_mode="normals")
    assert viewer.save_file("mesh", tmp_path / "viewed.ply").startswith("Saved")
    assert run(["mesh", str(sphere_model), "--voxel", "0.2", "-o", str(tmp_path / "meshed.ply")]) == 0
    assert (tmp_path / "viewed.ply").read_bytes() == (tmp_path / "meshed.ply").read_bytes()


def test_mesh_file_is_exported_cropped_with_its_colors(tmp_path):
    sphere = trimesh.creation.icosphere(4)
    sphere.visual.vertex_colors = [10, 200, 30]
    sphere.export(tmp_path / "sphere.ply")
    viewer = HeadlessSession(tmp_path / "sphere.ply")
    viewer.change_settings(crop=(0, 0, 0, 1, 0.75, 1))
    viewer.save_file("mesh", tmp_path / "cropped.obj")
    cropped = read_mesh(tmp_path / "cropped.obj")
    top = np.interp(0.75, [0, 1], viewer.transform.bounds[:, 1])
    assert trimesh.Trimesh(cropped.vertices, cropped.faces).area == pytest.approx(
        2 * np.pi * (1 + top), rel=0.01
    )
    assert (cropped.colors == [10, 200, 30]).all()
    viewer.change_settings(crop=(0, 0, 0, 0.05, 0.05, 0.05))
    assert "no faces" in viewer.save_file("mesh", tmp_path / "nothing.obj")


def test_screenshot_includes_the_legend(sphere_model, tmp_path):
    viewer = HeadlessSession(sphere_model)
    viewer.change_settings(color_mode="confidence")
    viewer.save_file("screenshot", tmp_path / "screenshot.png", image=np.zeros((300, 500, 3), np.uint8))
    screenshot = np.asarray(Image.open(tmp_path / "screenshot.png"))
    rows, columns = np.nonzero(screenshot.any(2))
    assert np.array_equal(
        screenshot[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1], viewer.latest["legend"]
    )


def test_overwriting_needs_confirmation_and_never_applies_to_an_input(sphere_model, sphere_scan, tmp_path):
    viewer = HeadlessSession(sphere_model, sphere_scan)
    original_bytes = sphere_scan.read_bytes()
    (tmp_path / "kept.ply").write_text("mine")
    assert "exists" in viewer.save_file("mesh", tmp_path / "kept.ply")
    assert "never replaced" in viewer.save_file("mesh", sphere_scan, overwrite=True)
    assert "does not exist" in viewer.save_file("mesh", tmp_path / "nowhere" / "a.ply")
    for kind in "mesh", "session":
        assert ".fbx" in viewer.save_file(kind, tmp_path / "a.fbx")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
    assert sphere_scan.read_bytes() == original_bytes


def test_session_moved_with_its_files_restores_the_same_state(sphere_model, sphere_scan, tmp_path):
    directory = tmp_path / "the client's café"
    directory.mkdir()
    model_copy = directory / shutil.copy(sphere_model, directory)
    scan_copy = directory / shutil.copy(sphere_scan, directory)
    viewer = HeadlessSession(model_copy, scan_copy)
    viewer.change_settings(
        up_axis="-x",
        color_mode="deviation",
        display_mode="mesh",
        show_slice=True,
        crop=(0.2, 0, 0, 1, 1, 1),
        voxel_size=0.2,
    )
    viewer.send("camera", (OrbitCamera((0.1, 0.2, 0.3), 1, 0.5, 2), (640, 480)))
    viewer.save_file("session", directory / "session.json")

    state = read_session(directory.rename(tmp_path / "moved") / "session.json")
    reopened = HeadlessSession(*state.files, state=state)
    assert (reopened.latest["orbit"], reopened.latest["panel"][1]) == (
        viewer.session.camera,
        viewer.session.settings,
    )
    assert np.array_equal(reopened.get_visible_vertices(), viewer.get_visible_vertices())


@pytest.mark.parametrize(
    "changes",
    [
        {"files": []},
        {"files": [3]},
        {"mfn3d_session": 2},
        {"camera": {"target": [0, 0]}},
        {"camera": {"distance": float("nan")}},
        {"settings": {"show": "all"}},
        {"settings": {"crop": [0, 0, 1, 1, 1, 0]}},
        {"settings": {"slice_axis": 1.0}},
        {"settings": {"voxel": "fine"}},
        {"settings": {"hidden": [4]}},
        {"settings": {"display_mode": "mesh"}},
        {"settings": []},
        {"camera": {"azimuth": 10**400}},
        {"mfn3d_session": "1"},
    ],
)
def test_invalid_session_raises_an_error_that_names_the_file(tmp_path, changes):
    valid_record = {"mfn3d_session": 1, "files": ["a.ply"], "camera": {}, "settings": {}}
    path = tmp_path / "session.json"
    path.write_text(json.dumps(valid_record))
    assert read_session(path).files == [tmp_path / "a.ply"]
    path.write_text(json.dumps(valid_record | changes))
    with pytest.raises(InputError, match=r"session\.json"):
        read_session(path)


def test_session_records_the_columns_of_its_tables(tmp_path):
    (tmp_path / "a.xyz").write_text("1 2 3\n4 6 9\n")
    item = read_item(tmp_path / "a.xyz", columns="z,y,x")
    assert item.cloud.points.tolist() == [[3, 2, 1], [9, 6, 4]]
    session = Session(Scene([item], None), lambda name, value: None)
    session.handle_message("save", SaveRequest("session", tmp_path / "session.json"))
    assert read_session(tmp_path / "session.json").columns == "z,y,x"
