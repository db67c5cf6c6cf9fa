"""The extension's zip, and the input files of the checks that run in Blender."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from code_blocks import read_code_blocks
from PIL import Image
from synthetic_captures import create_camera_ring

import mfn3d
from mfn3d.data.camera import Lens
from mfn3d.io.ply import write_ply

ROOT = Path(__file__).parents[2]
# An off-center ellipsoid with three different axes, so that any wrong rotation or reflection moves it.
SEMI_AXES = np.array([1.0, 0.7, 0.5])
CENTER = np.array([0.5, 1.0, 1.5])
GEOREFERENCE_OFFSET = np.array([512_345.678, 5_400_002.123, 301.5])

collect_ignore = ["in_blender", "window"]


@pytest.fixture(scope="session")
def extension_zip(tmp_path_factory):
    path = tmp_path_factory.mktemp("dist") / "mfn3d-blender.zip"
    subprocess.run(["make", "--silent", "extension", f"EXTENSION={path}"], cwd=ROOT, check=True)
    return path


def write_ellipsoid_scan(path, offset=0):
    """Write a scan whose upper half is red and whose lower half is blue."""
    directions = np.random.default_rng(0).normal(size=(3000, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    points = directions * SEMI_AXES + CENTER + offset
    normals = directions / SEMI_AXES
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    colors = np.where(directions[:, 2:] > 0, [200, 60, 30], [30, 90, 180]).astype(np.uint8)
    columns = dict(zip(["x", "y", "z"], points.T, strict=True))
    columns |= zip(["nx", "ny", "nz"], normals.T.astype(np.float32), strict=True)
    columns |= zip(["red", "green", "blue"], colors.T, strict=True)
    with path.open("wb") as file:
        write_ply(file, columns)
    return path


def write_small_capture(directory):
    """Write half of the island's photographs, downscaled and cropped to an off-center principal point."""
    directory.mkdir()
    capture = json.loads((ROOT / "scenes/island/transforms.json").read_text())
    capture |= {"w": 88, "h": 92, "cx": 40, "cy": 44, "frames": capture["frames"][::2]}
    capture["fl_x"] = capture["fl_y"] = capture["fl_x"] / 5
    for index, frame in enumerate(capture["frames"]):
        with Image.open(ROOT / "scenes/island" / frame["file_path"]) as photograph:
            photograph.reduce(5).crop((8, 4, 96, 96)).save(directory / f"{index}.png")
        frame["file_path"] = f"{index}.png"
    (directory / "transforms.json").write_text(json.dumps(capture))


@pytest.fixture(scope="session")
def scan_path(tmp_path_factory):
    return write_ellipsoid_scan(tmp_path_factory.mktemp("samples") / "ellipsoid.ply")


@pytest.fixture(scope="session")
def sample_directory(scan_path):
    """A directory of scans, models, meshes and photographs, and the documentation's example script."""
    directory = scan_path.parent
    write_ellipsoid_scan(directory / '-l\'œuf "à" $HOME; 1.ply', GEOREFERENCE_OFFSET)
    adjacent_offset = GEOREFERENCE_OFFSET + np.array([3.25, 0, 0])
    adjacent_scan_path = write_ellipsoid_scan(directory / "adjacent.ply", adjacent_offset)
    mfn3d.fit_sdf(adjacent_scan_path).save(directory / "adjacent.mfn3d")

    field = mfn3d.fit_sdf(scan_path)
    mfn3d.fit_sdf(scan_path, up="y", units="cm").save(directory / "centimeters.mfn3d")
    cameras = create_camera_ring(lens=Lens(), centre=(32, 24), focal=(60, 60))
    mfn3d.save_mesh(field.mesh(), directory / "ellipsoid.glb", cameras)
    np.save(directory / "poses.npy", [camera.world_from_camera for camera in cameras])
    textured_mesh = field.mesh(faces=600, texture=256)
    for name in ("textured.glb", "textured ellipsoid.obj"):
        mfn3d.save_mesh(textured_mesh, directory / name)
    write_small_capture(directory / "island")
    (directory / "example.py").write_text("".join(read_code_blocks(ROOT / "docs/blender.md", "python")))
    return directory
