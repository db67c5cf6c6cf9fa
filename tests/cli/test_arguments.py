import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

from mfn3d.cli import run
from mfn3d.cli.options import parse_box, parse_face_count, parse_image_size


@pytest.mark.parametrize(
    "line", ["--help", "render -h", "info SCAN", "fit-sdf SCAN --faces few", "mesh a -o a.fbx"]
)
def test_help_info_and_usage_errors_import_no_numerical_library(sphere_scan, line):
    arguments = [str(sphere_scan) if word == "SCAN" else word for word in line.split()]
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "mfn3d", *arguments], capture_output=True, text=True
    )
    imported = {row.rpartition("|")[2].strip() for row in process.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "numba", "scipy", "trimesh"}
    assert "Traceback" not in process.stderr
    assert (process.returncode == 0) == bool(process.stdout)


def test_version_matches_the_package_metadata(capsys):
    assert run(["--version"]) == 0
    assert capsys.readouterr().out == f"mfn3d {version('mfn3d')}\n"


def test_option_values_are_parsed_in_common_notations():
    assert {parse_face_count(text) for text in ("1500000", "1,500,000", "1_500_000", "1500k", "1.5M")} == {
        1_500_000
    }
    assert parse_face_count("All") is None
    assert (parse_image_size("640X480"), parse_image_size("64")) == ((640, 480), (64, 64))
    for text in ("-1,0,5,1,2,3", "-1 0 3 1 2 5", "[[1, 2, 3], [-1, 0, 5]]"):
        assert np.array_equal(parse_box(text), [[-1, 0, 3], [1, 2, 5]])


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        ("--faces 0", 2, "--faces"),
        ("--faces 1,5", 2, "--faces"),
        ("--voxel nan", 2, "--voxel"),
        ("--voxel -1", 2, "--voxel"),
        ("--voxel 1e-9", 1, "--voxel"),
        ("--voxel 50", 1, "--voxel"),
        ("--smoothing 0", 2, "--smoothing"),
        ("--crop 1,2,3", 2, "--crop"),
        ("--crop 0,0,0,1,1,0", 2, "--crop"),
        ("--up sideways", 2, "--up"),
        ("--steps 5", 1, "--recipe paper"),
        ("--recipe paper --width 0", 1, "--width"),
        ("-o out.fbx", 1, ".glb"),
        ("-o nowhere/out.glb", 1, "does not exist"),
    ],
)
def test_an_invalid_option_is_rejected_before_the_fit(run_failing, sphere_scan, options, status, cause):
    assert cause in run_failing("fit-sdf", sphere_scan, *options.split(), status=status)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("content", [None, b"", b"\x89PNG\r\n", "truncated"])
@pytest.mark.parametrize("command", ["fit-sdf", "info"])
def test_a_missing_empty_invalid_or_truncated_scan_is_named_in_the_error(
    run_failing, sphere_scan, command, content
):
    if content is not None:
        Path("scan.ply").write_bytes(sphere_scan.read_bytes()[:5000] if content == "truncated" else content)
    assert "Error: scan.ply" in run_failing(command, "scan.ply")


@pytest.mark.parametrize("name", ["sphere-sdf.glb", "sphere-sdf.mfn3d"])
def test_an_existing_output_is_kept(run_failing, sphere_scan, name):
    Path(name).write_text("existing content")
    assert "--overwrite" in run_failing("fit-sdf", sphere_scan)
    assert Path(name).read_text() == "existing content"


def test_an_input_is_never_replaced(run_failing, sphere_scan):
    assert "input" in run_failing("fit-sdf", sphere_scan, "-o", sphere_scan, "--overwrite")


def test_info_describes_a_scan(run_json, sphere_scan, capsys):
    summary = run_json("info", sphere_scan)
    assert (summary["points"], summary["normals"], summary["colors"]) == (4000, True, True)
    assert np.allclose(summary["bounds"], [[-2] * 3, [2] * 3], atol=0.02)
    run(["info", str(sphere_scan)])
    assert ["points", "4,000"] in [line.split() for line in capsys.readouterr().out.splitlines()]
