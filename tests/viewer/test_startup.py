"""Errors before the window opens, previews of a fit, and `to_open3d`."""

import subprocess
import sys

import numpy as np
import pytest
import trimesh
from clouds import sample_sphere
from viewer.headless import RADIUS, RED, SURVEY_OFFSET

import mfn3d
from mfn3d.cli import run
from mfn3d.viewer.session import live, window_process


class FakeWindow:
    """Replaces WindowProcess. It sends "ready" and nothing else."""

    is_open = True

    def __init__(self):
        self.sent, self.pending = [], [("ready", None)]

    def send(self, name, value):
        self.sent.append((name, value))

    def receive(self, timeout_seconds=0):
        messages, self.pending = self.pending, []
        return messages


@pytest.fixture
def window(monkeypatch):
    window = FakeWindow()
    monkeypatch.setattr(live, "WindowProcess", lambda: window)
    monkeypatch.setattr(live, "INITIAL_BUDGET_SECONDS", 1e9)
    return window


def test_missing_open3d_is_reported_with_its_remedy(sphere_scan, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "open3d", None)
    assert run(["view", str(sphere_scan)]) == 1
    assert 'pip install ".[view]"' in capsys.readouterr().err


def test_missing_display_is_reported_with_its_remedy(sphere_scan, monkeypatch, capsys):
    monkeypatch.setattr(window_process, "require_module", lambda *arguments: None)
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setenv("DISPLAY", "")
    monkeypatch.setenv("WAYLAND_DISPLAY", "")
    assert run(["view", str(sphere_scan)]) == 1
    assert "mfn3d render" in capsys.readouterr().err


def test_missing_file_is_reported_before_the_window_opens(tmp_path, capsys):
    assert run(["view", str(tmp_path / "missing.ply")]) == 1
    assert "missing.ply: no such file" in capsys.readouterr().err


def test_mesh_and_a_scan_are_prepared_without_importing_torch_or_open3d(sphere_scan, tmp_path):
    trimesh.creation.icosphere().export(tmp_path / "sphere.glb")
    script = """
import sys, pathlib, mfn3d.cli.app, mfn3d.viewer.session.event_loop
from mfn3d.viewer.scene.loading import read_item
from mfn3d.viewer.scene.scene import Scene
from mfn3d.viewer.session.session import Session
session = Session(Scene([read_item(pathlib.Path(name)) for name in sys.argv[1:]]), print)
while session.next_step_time < float("inf"):
    session.run_next_step()
print({"torch", "open3d"} & set(sys.modules))
"""
    output = subprocess.check_output(
        [sys.executable, "-c", script, sphere_scan, tmp_path / "sphere.glb"], text=True
    )
    assert output.endswith("1,280 faces, 6,000 points\nset()\n")


@pytest.mark.parametrize("paper", [None, mfn3d.PaperSettings(width=32, depth=2, steps=150, input_scale=8)])
def test_previews_gain_resolution_and_do_not_change_the_fit(window, tmp_path, paper):
    options = {"recipe": "paper" if paper else "tiled", "paper": paper, "device": "cpu"}
    previewed = mfn3d.fit_sdf(*sample_sphere(), **options, watch=live.LiveView(tmp_path / "a.mfn3d").watch)
    face_counts = [len(layers[0].indices) for name, layers in window.sent if name == "geometry" and layers]
    assert len(face_counts) > 1
    assert face_counts[-1] > face_counts[0]
    query_points = sample_sphere(50, seed=1).points
    assert np.array_equal(
        previewed.distance(query_points), mfn3d.fit_sdf(*sample_sphere(), **options).distance(query_points)
    )


def test_exception_in_a_preview_does_not_stop_the_fit(window, tmp_path, monkeypatch):
    monkeypatch.setattr(live, "Scene", lambda items: 1 / 0)
    field = mfn3d.fit_sdf(*sample_sphere(), watch=live.LiveView(tmp_path / "a.mfn3d").watch)
    assert field.distance([0, 0, 0]) == pytest.approx(-1, abs=0.01)
    assert window.sent == [("notice", "The preview failed, and the fit continues: division by zero")]


def test_field_and_its_mesh_become_open3d_meshes_in_double_precision(open3d, sphere_model):
    field = mfn3d.load(sphere_model)
    for mesh in mfn3d.to_open3d(field, faces=5000), mfn3d.to_open3d(field.mesh(faces=5000)):
        assert isinstance(mesh, open3d.geometry.TriangleMesh)
        assert len(mesh.triangles) == pytest.approx(5000, abs=2)
        offsets = np.asarray(mesh.vertices) - SURVEY_OFFSET
        assert np.linalg.norm(offsets, axis=1) == pytest.approx(RADIUS, abs=0.01)
        assert np.asarray(mesh.vertex_normals) == pytest.approx(offsets / RADIUS, abs=0.05)
        assert (np.rint(255 * np.asarray(mesh.vertex_colors)) == RED).all()
    with pytest.raises(mfn3d.InputError, match="no faces"):
        mfn3d.to_open3d(offsets)
