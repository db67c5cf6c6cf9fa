import struct

import numpy as np
import pytest
import trimesh
from mesh_files import BLUE, RED, TRIANGLE, read_triangles

from mfn3d.core.errors import InputError, InputWarning
from mfn3d.io.formats import read_geometry

BOX = trimesh.creation.box()
BINARY_STL, TEXT_STL = BOX.export(file_type="stl"), BOX.export(file_type="stl_ascii").encode()
OFF_VERTICES = "0 0 0\n1 0 0\n0 1 0\n"


def write_file(path, data):
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


@pytest.mark.parametrize(
    "data",
    [
        BINARY_STL + b"\n",
        BINARY_STL + bytes(200),
        b"solid box".ljust(80) + BINARY_STL[80:] + b"endsolid box",
        BINARY_STL[:80] + bytes(4) + BINARY_STL[84:],
        TEXT_STL.upper().replace(b"\n", b"\r\n"),
        TEXT_STL.replace(b"solid", b"solid T\xfcr vertex 1"),
        TEXT_STL.decode().encode("utf-16"),
    ],
    ids=["trailing byte", "padding", "solid title", "no count", "upper case", "name", "utf-16"],
)
def test_every_spelling_of_an_stl_gives_the_same_triangles(tmp_path, data):
    assert np.array_equal(read_triangles(write_file(tmp_path / "a.stl", data)), BOX.triangles)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (BINARY_STL[:-50], "11 of the 12 faces"),
        (BINARY_STL + BINARY_STL[-100:], "14 faces, and its header says 12"),
        (BINARY_STL[:80] + b"\xff" * 4, "4,294,967,295 faces"),
        (TEXT_STL[: TEXT_STL.rindex(b"endsolid")], "endsolid"),
    ],
    ids=["truncated", "extra faces", "huge count", "truncated text"],
)
def test_an_stl_whose_faces_do_not_match_its_structure_is_refused(tmp_path, data, cause):
    with pytest.raises(InputError, match=cause):
        read_geometry(write_file(tmp_path / "a.stl", data))


def test_a_long_stl_trailer_is_reported(tmp_path):
    with pytest.warns(InputWarning, match="ignored 70 bytes"):
        assert len(read_triangles(write_file(tmp_path / "a.stl", BINARY_STL + b"x" * 70))) == 12


@pytest.mark.parametrize(
    ("title", "attribute"),
    [(b"VisCAM", 0x8000 | 31 << 10), (b"COLOR=\0\0\0\0", 31), (b"COLOR=\xff\0\0\0", 0x8000)],
)
def test_stl_face_colors_follow_both_conventions(tmp_path, title, attribute):
    data = title.ljust(80) + struct.pack("<I12fH", 1, 0, 0, 1, *TRIANGLE.flat, attribute)
    assert read_geometry(write_file(tmp_path / "a.stl", data)).surfaces[0].face_colors.tolist() == [
        [255, 0, 0]
    ]


@pytest.mark.parametrize("header", ["OFF\n3 1 0", "OFF3 1 0", "# title\r\nOFF # text\r\n\r\n3 1 3", "3 1"])
def test_every_off_header_gives_the_same_triangle(tmp_path, header):
    path = write_file(tmp_path / "a.off", f"{header}\n{OFF_VERTICES}3 0 1 2")
    assert np.array_equal(read_triangles(path), [TRIANGLE])


def test_off_colors_are_read_from_vertices_or_faces(tmp_path):
    vertices = OFF_VERTICES.replace("\n", " 0 0 1 200 20 20 255\n")
    geometry = read_geometry(write_file(tmp_path / "a.off", f"CNOFF\n3 1 0\n{vertices}3 0 1 2\n"))
    assert geometry.surfaces[0].vertex_colors.tolist() == [RED] * 3
    text = f"OFF\n3 1 0\n{OFF_VERTICES}3 0 1 2 0.0784 0.0784 0.7843 1\n"
    assert read_geometry(write_file(tmp_path / "a.off", text)).surfaces[0].face_colors.tolist() == [BLUE]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"OFF\n3 2 0\n{OFF_VERTICES}3 0 1 2\n", "4 lines, for 3 vertices and 2 faces"),
        (f"OFF\n3 1 0\n{OFF_VERTICES}3 0 1 2\n3 2 1 0\n", "5 lines"),
        (f"OFF\n3000000000 1 0\n{OFF_VERTICES}3 0 1 2\n", "3,000,000,000 vertices"),
        (f"OFF\n3 1 0\n{OFF_VERTICES}4 0 1 2\n", "line 6 has fewer"),
        (f"OFF\n3 1 0\n{OFF_VERTICES}3 0 1 3\n", "does not exist"),
        ("4OFF\n1 0 0\n1 2 3 4\n", "4OFF files"),
    ],
)
def test_an_invalid_off_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_geometry(write_file(tmp_path / "a.off", text))
