"""A viewer session that version 0.2.0 wrote, with a non-default value for every setting.

The file is never regenerated. A new session format version adds its own.
"""

import json
import shutil
from pathlib import Path

from viewer.headless import HeadlessSession

from mfn3d.viewer.orbit import OrbitCamera
from mfn3d.viewer.protocol import Settings
from mfn3d.viewer.session.session_file import read_session, write_session

SESSION_PATH = Path(__file__).resolve().with_name("1-session.json")
EXPECTED_FILES = [SESSION_PATH.with_name("1-sdf-tiled.mfn3d"), SESSION_PATH.with_name("1-sdf-paper.mfn3d")]
EXPECTED_CAMERA = OrbitCamera(target=(0.1, -0.2, 0.3), azimuth=1.25, elevation=-0.5, distance=2.5)
EXPECTED_SETTINGS = Settings(
    display_mode="wireframe",
    color_mode="confidence",
    up_axis="-x",
    hidden_indices=(1,),
    cull_walls=True,
    show_cameras=False,
    show_slice=True,
    slice_axis=1,
    slice_fraction=0.35,
    crop=(0.1, 0.15, 0.2, 0.8, 0.85, 0.9),
    voxel_size=0.2,
)


def test_released_session_is_read_with_the_same_values():
    assert read_session(SESSION_PATH) == (EXPECTED_FILES, EXPECTED_CAMERA, EXPECTED_SETTINGS, None)


def test_released_session_opens_with_the_same_camera_and_settings():
    state = read_session(SESSION_PATH)
    viewer = HeadlessSession(*state.files, state=state)
    assert viewer.latest["orbit"] == EXPECTED_CAMERA
    assert viewer.latest["panel"][1] == EXPECTED_SETTINGS
    assert "notice" not in viewer.latest
    assert viewer.latest["geometry"]


def test_released_session_is_written_back_with_the_same_keys_and_values(tmp_path):
    copied_path = Path(shutil.copy(SESSION_PATH, tmp_path))
    write_session(tmp_path / "written.json", read_session(copied_path))
    assert json.loads((tmp_path / "written.json").read_text()) == json.loads(SESSION_PATH.read_text())
