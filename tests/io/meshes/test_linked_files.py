import numpy as np
import pytest
import trimesh
from PIL import Image

from mfn3d.core.errors import InputError
from mfn3d.io.formats import read_geometry
from mfn3d.io.meshes import linked_files

TEXTURE_SIDE = 8
OBJ_TEXT = """mtllib a.mtl
v 0 0 0
v 1 0 0
v 0 1 0
vt 0 0
usemtl red
f 1/1 2/1 3/1
usemtl blue
f 3/1 2/1 1/1
usemtl red_again
f 2/1 3/1 1/1
"""
MTL_TEXT = "newmtl red\nmap_Kd red.png\nnewmtl blue\nmap_Kd blue.png\nnewmtl red_again\nmap_Kd red.png\n"
PLY_TEXT = """ply
format ascii 1.0
comment TextureFile red.png
comment TextureFile blue.png
element vertex 3
property float x
property float y
property float z
element face 2
property list uchar int vertex_indices
property list uchar float texcoord
property int texnumber
end_header
0 0 0
1 0 0
0 1 0
3 0 1 2 6 0 0 1 0 0 1 0
3 2 1 0 6 0 0 1 0 0 1 1
"""


def write_meshes_with_two_textures(directory):
    scene = trimesh.Scene()
    for color in ("red", "blue"):
        image = Image.new("RGB", (TEXTURE_SIDE, TEXTURE_SIDE), color)
        image.save(directory / f"{color}.png")
        visual = trimesh.visual.TextureVisuals(np.zeros((3, 2)), image=image)
        scene.add_geometry(trimesh.Trimesh(np.eye(3), [[0, 1, 2]], visual=visual))
    scene.export(directory / "a.glb")
    for name, text in {"a.obj": OBJ_TEXT, "a.mtl": MTL_TEXT, "a.ply": PLY_TEXT}.items():
        (directory / name).write_text(text)


@pytest.mark.parametrize("name", ["a.obj", "a.ply", "a.glb"])
def test_the_total_texture_size_is_checked_before_decoding(tmp_path, monkeypatch, name):
    write_meshes_with_two_textures(tmp_path)
    monkeypatch.setattr(linked_files, "MAX_TEXTURE_PIXELS", 2 * TEXTURE_SIDE**2)
    assert all(surface.is_colored for surface in read_geometry(tmp_path / name).surfaces)

    monkeypatch.setattr(linked_files, "MAX_TEXTURE_PIXELS", 2 * TEXTURE_SIDE**2 - 1)
    monkeypatch.delattr(linked_files.LinkedFiles, "decode_texture")
    with pytest.raises(InputError, match=f"{name}: its textures have more than the limit"):
        read_geometry(tmp_path / name)
