import subprocess
import sys

import numpy as np
import pytest
import trimesh
from PIL import Image

from mfn3d.core.errors import InputError
from mfn3d.data.coordinate_system import CoordinateSystem
from mfn3d.io.meshes.files import save_mesh
from mfn3d.io.scans import describe_scan, read_scan, read_scene

RED, BLUE = [200, 10, 10], [10, 10, 200]


@pytest.fixture(autouse=True)
def reduce_sample_count(monkeypatch):
    monkeypatch.setattr("mfn3d.io.meshes.sampling.MIN_SAMPLE_COUNT", 6000)
    monkeypatch.setattr("mfn3d.io.meshes.sampling.MIN_TEXTURED_SAMPLE_COUNT", 6000)


def create_textured_square():
    """Red above y = 0.5, and blue below."""
    corners = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]], float)
    image = Image.fromarray(np.array([[RED], [BLUE]], np.uint8))
    material = trimesh.visual.material.PBRMaterial(baseColorTexture=image)
    visual = trimesh.visual.TextureVisuals(uv=corners[:, :2], material=material)
    return trimesh.Trimesh(corners, [[0, 1, 2], [0, 2, 3]], visual=visual, process=False), image


@pytest.mark.parametrize("name", ["a.glb", "a.gltf", "a.obj", "a.ply"])
def test_samples_take_their_color_from_the_texture(tmp_path, name):
    square, image = create_textured_square()
    square.export(tmp_path / name)
    if name == "a.ply":
        image.save(tmp_path / "the image.png")
        data = (tmp_path / name).read_bytes()
        (tmp_path / name).write_bytes(
            data.replace(b"element", b"comment TextureFile the image.png\nelement", 1)
        )
    scan = read_scene([tmp_path / name])
    assert np.array_equal(scan.colors, np.where(scan.points[:, 1:2] > 0.5, RED, BLUE))
    assert describe_scan(tmp_path / name)["points"] == 4


def test_an_obj_without_its_material_has_no_color(tmp_path):
    create_textured_square()[0].export(tmp_path / "a.obj")
    next(tmp_path.glob("*.mtl")).unlink()
    assert read_scene([tmp_path / "a.obj"]).colors is None


def test_instances_are_transformed_and_face_outward_even_when_mirrored(tmp_path):
    scene = trimesh.Scene()
    scene.add_geometry(
        trimesh.creation.box(), transform=trimesh.transformations.translation_matrix([9, 0, 0])
    )
    scene.add_geometry(trimesh.creation.box(), transform=np.diag([-2.0, 2, 2, 1]))
    scene.export(tmp_path / "a.glb")
    scan = read_scene([tmp_path / "a.glb"])
    is_small = scan.points[:, :1] > 5
    offsets = np.where(is_small, scan.points - [9, 0, 0], scan.points / 2)
    assert np.allclose((offsets * scan.normals).sum(axis=1), 0.5)
    assert scan.placement == CoordinateSystem("y", 1.0)


@pytest.mark.parametrize("name", ["a.stl", "a.off", "a.obj", "a.ply", "a.glb"])
def test_a_mesh_is_sampled_evenly_and_by_its_seed_unless_it_is_truncated(tmp_path, name):
    path = tmp_path / name
    trimesh.creation.box().export(path)
    scan = read_scene([path], seed=1)
    cells = np.histogram2d(*scan.points[scan.normals[:, 2] > 0.9, :2].T, bins=4, range=[[-0.5, 0.5]] * 2)[0]
    assert abs(cells / (6000 / 6 / 16) - 1).max() < 0.15
    assert np.array_equal(scan.points, read_scene([path], seed=1).points)
    assert not np.array_equal(scan.points, read_scene([path], seed=2).points)
    assert len(read_scan(path)) == 8
    path.write_bytes(path.read_bytes().rstrip()[:-3])
    with pytest.raises(InputError, match=name):
        read_scene([path])


def test_files_are_merged_in_one_frame_with_missing_attributes_filled(tmp_path):
    (tmp_path / "a.csv").write_text("x (mm),y (mm),z (mm),nx,ny,nz\n1,2,3,0,0,1\n")
    (tmp_path / "b.csv").write_text("x (m),y (m),z (m),r,g,b\n4,5,6,200,10,10\n")
    scan = read_scene([tmp_path / "a.csv", tmp_path / "b.csv"])
    assert scan.points.tolist() == [[1, 2, 3], [4000, 5000, 6000]]
    assert scan.normals.tolist() == [[0, 0, 1], [0, 0, 0]]
    assert scan.colors.tolist() == [[180] * 3, RED]


@pytest.mark.parametrize(
    ("name", "remedy"),
    [("a.usdz", "USDZ.*GLB"), ("a.FBX", "FBX.*GLB"), ("a.rcp", "RCP.*E57"), ("a.abc", r"\.ply")]
    + [(f"a.{suffix}", suffix) for suffix in ("ply", "pcd", "las", "e57", "ptx", "npy", "glb", "obj", "stl")],
)
def test_missing_empty_and_foreign_files_are_refused(tmp_path, name, remedy):
    for data, cause in [(None, "no such file"), (b"", "empty"), (b"<html>Not found</html>" * 9, remedy)]:
        if data is not None:
            (tmp_path / name).write_bytes(data)
        with pytest.raises(InputError, match=f"(?=.*{name}).*{cause}"):
            read_scene([tmp_path / name])


def test_a_ply_in_and_a_glb_out_import_no_slow_library(tmp_path):
    save_mesh(trimesh.creation.box(), tmp_path / "a.ply")
    script = (
        "import sys; from mfn3d.io import scans; from mfn3d.io.meshes import files;"
        "scans.read_scan('a.ply'); files.save_mesh(files.read_mesh('a.ply'), 'a.glb');"
        "print(sorted({'torch', 'numba', 'scipy', 'trimesh', 'PIL', 'laspy', 'pye57'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).strip() == "[]"
