"""Signals, consoles and file systems, mostly with the command in a process of its own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from mfn3d.cli import run

RELEASED_MODEL = Path(__file__).parents[1] / "released" / "1-nerf-tiled.mfn3d"


def run_python(*arguments, **environment):
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, encoding="latin-1", env=os.environ | environment)


@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGTERM"])
def test_a_signal_during_a_write_leaves_no_partial_lock_or_temporary_file(model, signal_name):
    program = f"""
import os, signal, mfn3d.cli
resources = mfn3d.Resources()
resources.open_store("stage").append({{}}, {{}})
os.fsync = lambda file: signal.raise_signal(signal.{signal_name})
signal.signal(signal.SIGINT, signal.default_int_handler)
mfn3d.cli.main()
"""
    process = run_python("-c", program, "mesh", model, TMPDIR=str(Path.cwd()))
    assert (process.returncode, process.stderr.splitlines()[-1]) == (130, "Interrupted.")
    assert "Traceback" not in process.stderr
    assert not list(Path().iterdir())


def test_a_command_runs_with_no_writable_kernel_cache_and_an_ascii_console():
    Path("file").touch()
    process = run_python(
        *["-m", "mfn3d", "render", RELEASED_MODEL, "--size", "4", "-o", "é雪.png"],
        NUMBA_CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator",
        NUMBA_CACHE_DIR="file/cache",  # cannot be created, even by root
        NUMBA_DUMP_BYTECODE="1",  # prints each function that is compiled
        PYTHONIOENCODING="ascii",
    )
    assert process.returncode == 0, process.stderr
    assert "RETURN_VALUE" in process.stdout
    assert r"\xe9\u96ea.png" in process.stdout
    assert Path("é雪.png").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems require file names to be Unicode")
def test_latin1_names_can_be_written_and_read(run_json, sphere_scan, capsys):
    name = os.fsdecode(b"caf\xe9")
    Path(name).mkdir()
    stem = f"{name}/{name}"
    assert run(["fit-sdf", str(sphere_scan), "-o", f"{stem}.obj", "--faces", "100", "--texture", "64"]) == 0
    assert r"caf\udce9.obj" in capsys.readouterr().out
    assert run_json("info", f"{stem}.obj")["colors"]
    for suffix in ".glb", ".ply", ".stl":
        run_json("mesh", f"{stem}.mfn3d", "-o", stem + suffix)
        assert run_json("info", stem + suffix)["faces"]
    for suffix, options in (".png", []), (".mp4", ["--views", 2]):
        run_json("render", f"{stem}.mfn3d", "-o", stem + suffix, "--size", 16, *options)
    assert run_json("fit-video", f"{stem}.mp4", "--steps", 1)["frames"] == 2


def test_wildcards_are_expanded_on_windows(sphere_scan, monkeypatch, capsys):
    class WindowsOs:
        name = "nt"

        def __getattr__(self, attribute):
            return getattr(os, attribute)

    shutil.copy(sphere_scan, "station-1.ply")
    monkeypatch.setattr(typer.core, "os", WindowsOs())
    monkeypatch.setattr(sys, "argv", ["mfn3d", "info", "station-*.ply", "--json"])
    assert run() == 0
    assert json.loads(capsys.readouterr().out)["points"] == 4000
