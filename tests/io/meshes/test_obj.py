import numpy as np
import pytest
from mesh_files import (
    BLUE,
    GREEN,
    RED,
    TRIANGLE,
    YELLOW,
    read_first_texel,
    read_triangles,
    write_quadrant_texture,
)

from mfn3d.core.errors import InputError, InputWarning
from mfn3d.io.formats import read_geometry
from mfn3d.io.meshes.side_files import list_side_files
from mfn3d.io.scans import read_scan

pytestmark = pytest.mark.filterwarnings("error::mfn3d.core.errors.InputWarning")

VERTICES = "v 0 0 0\nv 1 0 0\nv 0 1 0\n"
TEXTURED_TRIANGLE = VERTICES + "vt 0.25 0.75\nusemtl skin\nf 1/1 2/1 3/1\n"


def write_obj(directory, text, mtl=None, encoding="utf-8"):
    directory.mkdir(exist_ok=True)
    if mtl is not None:
        (directory / "my materials.mtl").write_bytes(mtl.encode(encoding))
        text = "mtllib my materials.mtl\n" + text
    (directory / "a.obj").write_bytes(text.encode(encoding))
    return directory / "a.obj"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ((VERTICES + "f 1 2 3").replace("\n", "\r\n"), "utf-8-sig"),
        ((VERTICES + "f 1 2 3\n").replace("\n", "\r"), "utf-8"),
        (VERTICES + "f 1 2 3\n", "utf-16"),
        ("# Größe\no Tür\n" + VERTICES + "f 1 2 3\n", "latin-1"),
        ("  v\t0 0 0 # origin\n\tv 1 0 0 1\n \nV 0 1e0 0\n F 1 2 3 # f 1 1 1\n", "utf-8"),
        ("# C:\\scans\\\n" + VERTICES + "f 1 2 \\\n 3\n", "utf-8"),
        ("v 0,0 0,0 0,0\nv 1,0 0,0 0,0\nv 0,0 1,0 0,0\nf 1 2 3\n", "utf-8"),
        (VERTICES + "vn 0 0 1\nf 1 2\nf 1//1 2/ 3/7/1\nl 1 2\n", "utf-8"),
        ("f 1 2 3\n" + VERTICES, "utf-8"),
        (VERTICES + "f 1 2 3 \\", "utf-8"),
    ],
)
def test_every_spelling_gives_the_same_triangle(tmp_path, text, encoding):
    assert np.array_equal(read_triangles(write_obj(tmp_path, text, encoding=encoding)), [TRIANGLE])


def test_negative_indices_count_back_from_their_own_line(tmp_path):
    second_object = (
        "o second\nv 0 0 2\nv 1 0 2\nv 0 1 2\nvt 0.75 0.25\nf -3/-1 -2/-1 -1/-1\nf -6/1 -5/1 3/-2\n"
    )
    text = "usemtl skin\n" + VERTICES + "vt 0.25 0.75\nf -3/-1 -2/-1 -1/-1\n" + second_object
    write_quadrant_texture(tmp_path / "skin.png")
    path = write_obj(tmp_path, text, "newmtl skin\nmap_Kd skin.png\n")
    assert np.array_equal(read_triangles(path), [TRIANGLE, TRIANGLE + np.array([0, 0, 2]), TRIANGLE])
    assert read_geometry(path).surfaces[0].uv[:, 2, 0].tolist() == [0.25, 0.75, 0.25]


@pytest.mark.parametrize("color", ["200 20 20", "200.0 20.0 20.0 255", "0.7843 0.0784 0.0784"])
@pytest.mark.parametrize("faces", ["f 1 2 3\n", "vt 0 0\nusemtl skin\nf 1/1 2/1 3/1\n"])
def test_vertex_colors_have_either_range_and_override_the_material(tmp_path, color, faces):
    path = write_obj(tmp_path, VERTICES.replace("\n", f" {color}\n") + faces, "newmtl skin\nKd 0 0 1\n")
    (surface,) = read_geometry(path).surfaces
    assert (surface.vertex_colors.tolist(), surface.face_colors) == ([RED] * 3, None)


def test_zbrush_polypaint_gives_vertex_colors(tmp_path):
    path = write_obj(tmp_path, VERTICES + "#MRGB ffc81414ff14c814\n#MRGB ff1414c8\nf 1 2 3\n")
    assert read_scan(path).colors.tolist() == [RED, GREEN, BLUE]


def test_a_cloud_keeps_its_normals(tmp_path):
    assert read_scan(write_obj(tmp_path, "vn 0 0 1\nv 1 2 3\nvn 0 1 0\nv 4 5 6\n")).normals[
        :, 2
    ].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("argument", "image_name", "expected"),
    [
        ("textures\\my skin.png", "textures/my skin.png", RED),
        ('"Textures/SKIN.PNG"', "textures/skin.png", RED),
        ("C:\\Users\\someone\\scan\\maps\\skin.png", "maps/skin.png", RED),
        ("skin #2.png", "skin #2.png", RED),
        ("skin.png # diffuse", "textures/skin.png", RED),
        ("Größe.png", "Größe.png", RED),
        ("-bm 0.5 -blendu off -mm 0 1 -s 1 1 1 1.png", "1.png", RED),
        ("-s 3 1 1 skin.png", "skin.png", GREEN),
        ("-o 0 -0.5 skin.png", "skin.png", BLUE),
        ("-o 1 -1 0 -clamp on skin.png", "skin.png", YELLOW),
    ],
)
def test_a_texture_is_found_and_mapped_as_its_statement_says(tmp_path, argument, image_name, expected):
    write_quadrant_texture(tmp_path / image_name)
    mtl = f"newmtl skin\r\n\tKd 0 0 0\r\n\tmap_Kd {argument}\r\n"
    assert read_first_texel(write_obj(tmp_path, TEXTURED_TRIANGLE, mtl, "cp1252")) == expected


def test_a_texture_in_a_sibling_directory_is_read_and_reported(tmp_path):
    write_quadrant_texture(tmp_path / "textures/skin.png")
    path = write_obj(tmp_path / "source", TEXTURED_TRIANGLE, "newmtl skin\nmap_Kd ../textures/skin.png\n")
    with pytest.warns(InputWarning, match=r"outside its directory: .*skin\.png"):
        assert read_first_texel(path) == RED


@pytest.mark.parametrize(
    ("text", "mtl", "message"),
    [
        (TEXTURED_TRIANGLE, "newmtl skin\nmap_Kd missing.png\n", r"missing\.png \(not found"),
        (TEXTURED_TRIANGLE, "newmtl skin\nmap_Kd a.obj\n", r"a\.obj \(cannot be decoded"),
        (TEXTURED_TRIANGLE, "newmtl other\nKd 1 0 0\n", r"skin \(no library"),
        ("mtllib missing.mtl\n" + TEXTURED_TRIANGLE, None, r"missing\.mtl \(not found"),
        (VERTICES + "usemtl skin\nf 1 2 3\n", "newmtl skin\nmap_Kd skin.png\n", r"skin\.png \(faces lack"),
    ],
)
def test_a_material_or_texture_that_is_not_loaded_is_named(tmp_path, text, mtl, message):
    write_quadrant_texture(tmp_path / "skin.png")
    with pytest.warns(InputWarning, match=message):
        (surface,) = read_geometry(write_obj(tmp_path, text, mtl)).surfaces
    assert not surface.is_colored


def test_each_face_has_its_own_material(tmp_path):
    write_quadrant_texture(tmp_path / "skin.png")
    (tmp_path / "one.mtl").write_text("newmtl skin\nmap_Kd skin.png\n")
    (tmp_path / "two.mtl").write_text("newmtl Material #2\nKd 0.0784 0.0784 0.7843\n")
    text = "mtllib one.mtl two.mtl\n" + TEXTURED_TRIANGLE + "v 0 0 1\nusemtl Material #2\nf 1 2 4\n"
    textured, plain = read_geometry(write_obj(tmp_path, text)).surfaces
    assert np.array_equal(textured.vertices[textured.faces], [TRIANGLE])
    assert (plain.vertices[plain.faces].sum(), plain.face_colors.tolist()) == (2, [BLUE])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (VERTICES + "f 1 2 4\n", "line 4 uses a vertex"),
        (VERTICES + "f 0 1 2\n", "line 4 uses a vertex"),
        (VERTICES + "f -4 1 2\nv 0 0 1\n", "line 4 uses a vertex"),
        (VERTICES + "f 1 2 three\n", "line 4 has 'three'"),
        (VERTICES + "f 1 2", "last line"),
        (VERTICES + "v 1 2\nf 1 2 3\n", "line 4 lacks"),
        (VERTICES + "v\nv 0 0 1\nf 1 2 4\n", "line 4 lacks"),
        ("v 0 0 0 1 0 0 0 1 0\n", "line 1 has more than"),
        ("# title\nv 1 2 x\n", "line 2 has 'x'"),
        (VERTICES + "cstype bspline\nsurf 0 1 0 1 1 2 3\n", "free-form"),
    ],
)
def test_an_invalid_statement_is_refused_with_its_line(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_geometry(write_obj(tmp_path, text))


def test_too_many_references_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("mfn3d.io.meshes.linked_files.MAX_REFERENCE_COUNT", 5)
    libraries = "".join(f"mtllib {index}.mtl\n" for index in range(6))
    with pytest.raises(InputError, match="limit of 5 files"):
        read_geometry(write_obj(tmp_path, libraries + TEXTURED_TRIANGLE))


def test_side_files_are_the_libraries_and_all_their_images(tmp_path):
    for name in ("skin.png", "maps/bump.png", "unrelated.png"):
        write_quadrant_texture(tmp_path / name)
    mtl = "newmtl skin\nmap_Kd skin.png\nbump -bm 2 maps\\bump.png\nmap_Ks missing.png\n"
    expected = [tmp_path / name for name in ("my materials.mtl", "skin.png", "maps/bump.png")]
    assert list_side_files(write_obj(tmp_path, TEXTURED_TRIANGLE, mtl)) == expected
    assert list_side_files(tmp_path / "missing.obj") == list_side_files(tmp_path / "skin.png") == []
