"""Runs the Python examples of the documentation on small inputs, and parses its command lines."""

import json
import shlex
from pathlib import Path

import laspy
import numpy as np
import pytest
import typer
from code_blocks import read_code_blocks
from PIL import Image

import mfn3d
from mfn3d.cli.app import app
from scenes.room import build_room, scan_room, write_ply

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "scenes/README.md", *sorted(ROOT.glob("docs/*.md"))]
BLENDER_PAGE = ROOT / "docs/blender.md"  # its example needs Blender, so tests/blender runs it
PYTHON_PAGES = [page for page in PAGES if page != BLENDER_PAGE and read_code_blocks(page, "python")]
# An example's training time does not shrink with its input, so the number of steps is limited too.
MAX_STEPS = {"fit_nerf": 100, "fit_image": 3, "fit_video": 3}


def get_page_id(page):
    return page.relative_to(ROOT).as_posix()


@pytest.fixture(scope="module")
def scan():
    return scan_room(build_room(), spacing=0.2)


@pytest.fixture(scope="module")
def input_directory(scan, tmp_path_factory):
    """Small versions of the files that the examples name."""
    directory = tmp_path_factory.mktemp("examples")
    write_small_island(directory / "scenes/island")
    write_ply(scan, directory / "scenes/room.ply")
    mfn3d.fit_sdf(scan.points, scan.normals).save(directory / "room-sdf.mfn3d")
    cloud = laspy.create()
    cloud.x, cloud.y, cloud.z = scan.points.T
    cloud.write(directory / "city.laz")
    Image.linear_gradient("L").resize((12, 8)).save(directory / "cat.png")
    return directory


def write_small_island(directory, downscale=10):
    (directory / "images").mkdir(parents=True)
    transforms = json.loads((ROOT / "scenes/island/transforms.json").read_text())
    transforms["frames"] = transforms["frames"][::4]
    transforms |= {key: transforms[key] // downscale for key in ("w", "h", "fl_x", "fl_y")}
    for frame in transforms["frames"]:
        with Image.open(ROOT / "scenes/island" / frame["file_path"]) as image:
            image.reduce(downscale).save(directory / frame["file_path"])
    (directory / "transforms.json").write_text(json.dumps(transforms))


def limit_steps(fit, max_steps):
    return lambda *arguments, **options: fit(*arguments, **options | {"steps": max_steps})


@pytest.mark.parametrize("page", PYTHON_PAGES, ids=get_page_id)
def test_the_python_examples_run(page, scan, input_directory, monkeypatch):
    blocks = read_code_blocks(page, "python")
    monkeypatch.chdir(input_directory)
    for name, max_steps in MAX_STEPS.items():
        monkeypatch.setattr(mfn3d, name, limit_steps(getattr(mfn3d, name), max_steps))
    if any("import open3d" in block for block in blocks):
        open3d = pytest.importorskip("open3d", reason="needs Open3D: see .ci/viewer")

        def check_geometry(geometry):  # the real function blocks until its window is closed
            assert geometry.has_triangles()

        monkeypatch.setattr(open3d.visualization, "draw", check_geometry)

    # The variables that examples use without defining. The blocks of one page continue each other.
    namespace = {
        "mfn3d": mfn3d,
        "points": scan.points,
        "normals": scan.normals,
        "x": scan.points[:5],
        "frames": np.random.default_rng(0).integers(0, 256, (10, 8, 8, 3), np.uint8),
    }
    for block in blocks:
        exec(compile(block, page, "exec"), namespace)


def read_command_lines(page):
    """Return the arguments of each `mfn3d` command in the page's shell blocks."""
    script = "\n".join(read_code_blocks(page, "sh")).replace("\\\n", " ")
    lines = [shlex.split(line, comments=True) for line in script.splitlines()]
    return [words[1:] for words in lines if words[:1] == ["mfn3d"]]


def replace_callbacks(command, callback):
    subcommands = getattr(command, "commands", {})
    for subcommand in subcommands.values():
        replace_callbacks(subcommand, callback)
    if not subcommands:
        command.callback = callback


@pytest.mark.parametrize("page", [page for page in PAGES if read_command_lines(page)], ids=get_page_id)
def test_the_command_lines_parse(page):
    command = typer.main.get_command(app)
    replace_callbacks(command, lambda **options: "parsed")
    for arguments in read_command_lines(page):
        assert command.main(arguments, standalone_mode=False) == "parsed", arguments
