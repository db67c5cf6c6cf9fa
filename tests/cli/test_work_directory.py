import errno
import os
import shutil
from pathlib import Path

import numpy as np
import psutil
import pytest
from clouds import sample_sphere

import mfn3d

WORK_DIRECTORY = Path("out.ply.mfn3d-work")
FIT_ARGUMENTS = ["fit-sdf", "scan.npy", "-o", "out.ply"]


@pytest.fixture(autouse=True)
def _create_large_scan(monkeypatch):
    monkeypatch.setattr(mfn3d.Resources, "capacity", 5000)
    np.save("scan.npy", np.hstack(sample_sphere(6000)))


def test_corrupt_intermediate_results_are_recomputed(run_json, run_failing, interrupt_at):
    run_json("fit-sdf", "scan.npy", "-o", "expected.ply")
    interrupt_at("Meshing: region 3")
    assert str(WORK_DIRECTORY) in run_failing(*FIT_ARGUMENTS, status=130)
    (vertices,) = WORK_DIRECTORY.glob("*/vertices")
    os.truncate(vertices, vertices.stat().st_size // 4)
    run_json(*FIT_ARGUMENTS)
    assert Path("out.ply").read_bytes() == Path("expected.ply").read_bytes()


@pytest.mark.parametrize("options", [["truncated.ply"], ["--crop", "5,5,5,6,6,6"]])
def test_a_rejected_scan_leaves_no_work_directory(run_failing, sphere_scan, options):
    Path("truncated.ply").write_bytes(sphere_scan.read_bytes()[:5000])
    assert "kept" not in run_failing(*FIT_ARGUMENTS, *options)
    assert sorted(path.name for path in Path().iterdir()) == ["scan.npy", "truncated.ply"]


def test_a_full_disk_is_reported_with_a_remedy(run_failing, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    message = run_failing(*FIT_ARGUMENTS)
    assert f"Error: {WORK_DIRECTORY}" in message
    assert "Free some space" in message


@pytest.mark.skipif(not hasattr(psutil.Process, "memory_maps"), reason="needs the list of memory maps")
def test_no_file_is_mapped_when_it_is_deleted_as_windows_requires(run_json, monkeypatch):
    remove_tree = shutil.rmtree
    mapped_paths = []

    def record_maps_and_remove(path, **options):
        mapped_paths.extend(memory_map.path for memory_map in psutil.Process().memory_maps())
        remove_tree(path, **options)

    monkeypatch.setattr(shutil, "rmtree", record_maps_and_remove)
    run_json(*FIT_ARGUMENTS)
    run_json("mesh", "out.mfn3d", "-o", "again.ply")
    assert mapped_paths
    assert not [path for path in mapped_paths if path.startswith(str(Path.cwd()))]
    assert not list(Path().glob("*.mfn3d-work"))
