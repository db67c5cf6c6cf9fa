import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import trimesh
from synthetic_captures import write_image

from mfn3d.core.errors import InputError
from mfn3d.io.captures import describe_capture, pose_estimation, read_capture

SAMPLE_CAPTURE = Path(__file__).parents[3] / "scenes" / "island"


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    directory = tmp_path_factory.mktemp("cache")
    monkeypatch.setattr(pose_estimation, "get_cache_directory", lambda: directory)
    return directory


@pytest.fixture
def blank_capture(tmp_path):
    for index in range(3):
        write_image(np.zeros((48, 64, 3), np.uint8), tmp_path / f"{index}.jpg")
    return tmp_path


def test_unposed_photographs_get_their_true_poses_and_cache_them(tmp_path, capfd):
    references = read_capture(SAMPLE_CAPTURE).photographs[:14]
    for index, photograph in enumerate(references):
        pixels = np.rot90(photograph.pixels * (photograph.alpha[..., None] > 0))
        write_image(pixels, tmp_path / f"{index:02}{('.jpg', '.webp', '.tif')[index % 3]}", orientation=6)
    write_image(np.zeros((480, 480, 3), np.uint8), tmp_path / "lens cap.jpg", 6)
    capture = read_capture(tmp_path)
    assert not capfd.readouterr().err
    assert len(capture) >= 12
    assert capture.skipped == 15 - len(capture)

    actual = np.array([camera.position for camera in capture.cameras])
    expected = np.array(
        [references[int(photograph.name[:2])].camera.position for photograph in capture.photographs]
    )
    matrix, result, _ = trimesh.registration.procrustes(actual, expected, reflection=False)
    assert np.abs(result - expected).max() < 0.1  # the cameras stand about 4 from the island
    assert trimesh.unitize(matrix[:3, 2])[2] > 0.999

    stages = set()
    cached_capture = read_capture(tmp_path, progress=lambda stage, done: stages.add(stage))
    assert stages == {"Reading photographs"}
    assert np.array_equal(cached_capture.points, capture.points)


def test_photographs_with_nothing_to_match_are_refused_and_leave_no_cache_entry(blank_capture, cache):
    with pytest.raises(InputError, match="no poses could be found"):
        read_capture(blank_capture)
    assert not list(cache.iterdir())


def test_pycolmap_is_never_imported_into_the_calling_process(blank_capture, cache):
    script = f"""
import pathlib, sys
from mfn3d.io.captures import pose_estimation, read_capture
pose_estimation.get_cache_directory = lambda: pathlib.Path({str(cache)!r})
try:
    read_capture({str(blank_capture)!r})
except ValueError as error:
    print("no poses could be found" in str(error), "pycolmap" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["True", "False"]


def test_an_interrupt_stops_the_worker_and_leaves_no_cache_entry(blank_capture, cache):
    def interrupt(stage, fraction):
        raise KeyboardInterrupt

    earlier_children = psutil.Process().children()
    with pytest.raises(KeyboardInterrupt):
        read_capture(blank_capture, progress=interrupt)
    assert set(psutil.Process().children()) <= set(earlier_children)
    assert not list(cache.iterdir())


def test_a_crash_of_the_worker_is_reported(blank_capture, tmp_path, monkeypatch):
    (tmp_path / "worker.py").write_text("input(); raise SystemExit('out of memory')")
    monkeypatch.setattr(pose_estimation, "WORKER_SCRIPT", tmp_path / "worker.py")
    with pytest.raises(InputError, match="exit status 1: out of memory"):
        read_capture(blank_capture)


def test_without_pycolmap_unposed_photographs_are_described_but_ask_for_the_extra(blank_capture, monkeypatch):
    monkeypatch.setitem(sys.modules, "pycolmap", None)
    assert describe_capture(blank_capture).items() >= {"photographs": 3, "posed": False}.items()
    with pytest.raises(InputError, match=r"\[poses\]"):
        read_capture(blank_capture)
