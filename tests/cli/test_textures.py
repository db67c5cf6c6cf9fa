from pathlib import Path

import numpy as np
import pytest
import trimesh

import mfn3d
from mfn3d.io.scans import read_scene


@pytest.fixture(scope="module")
def striped_field():
    """A sphere whose stripes are finer than the faces of a decimated mesh."""
    normals = np.random.default_rng(0).normal(size=(10_000, 3))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    return mfn3d.fit_sdf(normals, normals, colors=compute_stripe_colors(normals))


def compute_stripe_colors(points):
    return np.rint(128 + 100 * np.sin(15 * points)).astype(np.uint8)


def measure_color_error(path):
    scan = read_scene([Path(path)], 0)
    x, y, z = scan.points.T / np.linalg.norm(scan.points, axis=1)
    points = np.column_stack([x, -z, y] if path.endswith(".glb") else [x, y, z])
    return abs(scan.colors.astype(int) - compute_stripe_colors(points)).mean()


@pytest.mark.parametrize("name", ["decimated.glb", "a mesh #1.obj"])
def test_a_decimated_mesh_keeps_its_colors_in_a_texture(striped_field, run_json, name):
    striped_field.save("sphere.mfn3d")
    run_json("mesh", "sphere.mfn3d", "-o", "plain.ply", "--faces", 300)
    assert run_json("mesh", "sphere.mfn3d", "-o", name, "--faces", 300, "--texture", 256)["faces"] == 300
    assert measure_color_error(name) < 10 < 40 < measure_color_error("plain.ply")


def test_python_gets_a_textured_trimesh_that_every_format_can_save(striped_field):
    mesh = striped_field.mesh(faces=400, texture=256)
    assert mesh.visual.material.image.size == (256, 256)
    for name in ("a.glb", "a.obj", "a.ply"):
        mfn3d.save_mesh(mesh, name)
    assert measure_color_error("a.glb") < 10
    assert measure_color_error("a.obj") < 10
    as_vertex_colors = trimesh.load("a.ply", process=False)
    assert (
        np.median(
            abs(as_vertex_colors.visual.vertex_colors[:, :3] - 1.0 * compute_stripe_colors(mesh.vertices))
        )
        < 15
    )
    with pytest.raises(mfn3d.InputError, match="64 to 8192"):
        striped_field.mesh(texture=100_000)


def test_fit_sdf_writes_the_texture_beside_an_obj_without_splitting_vertices(sphere_scan, run_json):
    run_json("fit-sdf", sphere_scan, "-o", "sphere.obj", "--faces", 200, "--texture", 64)
    names = {"sphere.obj", "sphere.mtl", "sphere-texture.png", "sphere.mfn3d"}
    assert {path.name for path in Path().iterdir()} == names
    assert Path("sphere.obj").read_text().count("\nv ") == 102  # V = F / 2 + 2 for genus 0


def test_a_texture_that_cannot_be_written_is_rejected_before_the_fit(sphere_scan, model, run_failing):
    Path("existing-texture.png").write_text("existing content")
    np.save("gray.npy", np.random.default_rng(0).random((100, 3)))
    assert "Write .glb or .obj" in run_failing("fit-sdf", sphere_scan, "-o", "a.ply", "--texture", 256)
    assert "Write .glb or .obj" in run_failing("mesh", model, "-o", "a.stl", "--texture", 256)
    assert "--overwrite" in run_failing("fit-sdf", sphere_scan, "-o", "existing.obj", "--texture", 256)
    assert "no colors" in run_failing("fit-sdf", "gray.npy", "--texture", 256)
    assert "8192" in run_failing("fit-sdf", sphere_scan, "--texture", 8193, status=2)
    assert {path.name for path in Path().iterdir()} == {"existing-texture.png", "gray.npy"}
