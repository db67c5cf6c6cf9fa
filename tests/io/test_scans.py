"""Behavior that every scan format shares."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scan_files import (
    PCD_ENCODINGS,
    PLY_ENCODINGS,
    PLY_XYZ,
    create_spherical_station,
    encode_pcd,
    encode_ply,
    get_cartesian_fields,
    write_e57,
    write_file,
    write_las,
)

from mfn3d.core import memory_map
from mfn3d.core.errors import InputError
from mfn3d.data.scan import Scan
from mfn3d.io import formats
from mfn3d.io.ply import write_ply
from mfn3d.io.pointclouds import e57, npy
from mfn3d.io.read_errors import parser_error_context
from mfn3d.io.scans import as_scan, describe_scan, read_scan, read_scene, read_scene_chunks


def encode_examples(cloud):
    vertices = (PLY_XYZ, [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [2, 0, 0]])
    faces = (["list uchar int vertex_indices"], [[[0, 1, 2, 3]], [[1, 4, 2]]])
    examples = [("a.ply", encode_ply(encoding, vertex=vertices, face=faces)) for encoding in PLY_ENCODINGS]
    return examples + [
        ("a.pcd", encode_pcd(encoding, cloud.points, cloud.colors)) for encoding in PCD_ENCODINGS
    ]


@pytest.mark.parametrize("line_ending", [b"\r\n", b"\r"])
def test_text_ply_or_pcd_may_have_any_line_ending(tmp_path, cloud, line_ending):
    for name, data in encode_examples(cloud)[::3]:
        expected = read_scan(write_file(tmp_path / name, data)).points
        actual = read_scan(write_file(tmp_path / name, data.replace(b"\n", line_ending))).points
        assert np.array_equal(actual, expected)


@pytest.mark.parametrize(
    ("comment", "cause"),
    [("a" * 70_000, "65,536 bytes"), ("\n" * 3000, "2,000 lines")],
    ids=["line length", "line count"],
)
def test_header_past_a_limit_is_refused(tmp_path, comment, cause):
    with pytest.raises(InputError, match=cause):
        read_scan(write_file(tmp_path / "a.ply", encode_ply("ascii", comment, vertex=(PLY_XYZ, np.eye(3)))))


def test_ply_or_pcd_truncated_before_its_last_number_is_refused(tmp_path, cloud):
    for name, data in encode_examples(cloud):
        end = data.rindex(b" ") if b"ascii" in data else len(data)
        for length in range(end - 1, -1, -3):
            with pytest.raises(InputError, match=name):
                read_scan(write_file(tmp_path / name, data[:length]))


@pytest.mark.parametrize("name", ["a.las", "a.laz", "a.e57", "a.npy"])
def test_truncated_binary_file_is_refused(tmp_path, cloud, name):
    write_las(tmp_path / "a.las", cloud)
    write_las(tmp_path / "a.laz", cloud)
    write_e57(tmp_path / "a.e57", [create_spherical_station(cloud, 0)])
    np.save(tmp_path / "a.npy", cloud.points)
    data = (tmp_path / name).read_bytes()
    for removed_byte_count in (36, 72, len(data) // 2, len(data) - 10):
        with pytest.raises(InputError, match=name):
            read_scan(write_file(tmp_path / name, data[:-removed_byte_count]))


@pytest.mark.parametrize("count", [b"2000000000", b"99999999999999999999", b"-1", b"3"])
def test_header_with_wrong_count_is_refused(tmp_path, cloud, count):
    for name, data in encode_examples(cloud):
        data = data.replace(b"vertex 5", b"vertex " + count).replace(b"POINTS 40", b"POINTS " + count)
        with pytest.raises(InputError, match=name):
            read_scan(write_file(tmp_path / name, data))


@settings(max_examples=500, deadline=None, derandomize=True)
@given(
    st.integers(0, 5), st.lists(st.tuples(st.integers(0, 400), st.binary(max_size=3)), min_size=1, max_size=3)
)
def test_corrupt_ply_or_pcd_gives_points_or_an_error_with_its_name(tmp_path_factory, cloud, index, edits):
    name, data = encode_examples(cloud)[index]
    for offset, replacement in edits:
        data = data[:offset] + replacement + data[offset + 1 :]
    try:
        is_handled = read_scan(write_file(tmp_path_factory.getbasetemp() / name, data)).points.shape[1] == 3
    except InputError as error:
        is_handled = name in str(error)
    assert is_handled


@pytest.mark.parametrize("suffix", ["las", "laz", "e57", "ply", "npy"])
def test_chunks_of_a_scene_add_up_to_the_scene(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(formats, "CHUNK_POINT_COUNT", 300)
    monkeypatch.setattr(memory_map, "CONTIGUOUS_ROW_COUNT", 50)
    monkeypatch.setattr(e57, "BATCH_POINT_COUNT", 100)
    generator, path = np.random.default_rng(0), tmp_path / f"a.{suffix}"
    points = generator.uniform(-9, 9, (1010, 3))
    colors = generator.integers(256, size=(1010, 3), dtype=np.uint8)
    colors[:400] = 0  # by themselves, these rows would pass for no color
    if suffix == "e57":
        write_e57(
            path, [(get_cartesian_fields(points) | {"intensity": np.arange(1010) % 7}, None, [1, 2, 3])]
        )
    elif suffix == "ply":
        with path.open("wb") as file:
            write_ply(file, dict(zip("xyzrgb", [*points.T, *colors.T], strict=True)))
    elif suffix == "npy":
        np.save(path, np.hstack([points, colors]))
    else:
        write_las(path, Scan(points, colors=colors))
    paths = [path, tmp_path / "b.xyz"]
    np.savetxt(paths[1], points[:20] + 30)

    def sort_rows(scans):
        table = np.vstack([np.hstack([scan.points, scan.colors]) for scan in scans])
        return table[np.lexsort(table.T)]

    scene, chunks = read_scene(paths), list(read_scene_chunks(paths, 0))
    assert len(chunks) > 3
    assert np.array_equal(sort_rows(chunks), sort_rows([scene]))
    assert {chunk.placement for chunk in chunks} == {scene.placement}
    assert describe_scan(path)["points"] == 1010


def test_columns_option_applies_to_chunks_of_an_array(tmp_path, cloud):
    np.save(tmp_path / "a.npy", cloud.points)
    (chunk,) = read_scene_chunks([tmp_path / "a.npy"], 0, columns=["z", "x", "y"])
    assert np.array_equal(chunk.points, cloud.points[:, [1, 2, 0]])


def test_columns_option_without_a_table_is_refused(cloud):
    with pytest.raises(InputError, match="applies only to text tables"):
        as_scan(cloud.points, columns="y,x,z")


def test_degrees_are_refused_in_a_format_without_a_crs(tmp_path, cloud):
    points = [9.18, 48.78, 250] + cloud.points / [1e5, 1e5, 1]
    data = encode_ply("ascii", vertex=([f"double {axis}" for axis in "xyz"], points.tolist()))
    with pytest.raises(InputError, match="longitude and latitude"):
        read_scene([write_file(tmp_path / "a.ply", data)])


def test_bug_in_a_reader_is_not_reported_as_a_corrupt_file(tmp_path, cloud, monkeypatch):
    paths = [write_las(tmp_path / "a.laz", cloud), tmp_path / "a.e57", tmp_path / "a.npy"]
    write_e57(paths[1], [create_spherical_station(cloud, 0)])
    np.save(paths[2], cloud.points)
    monkeypatch.setattr("mfn3d.io.pointclouds.las.read_georeference", None)
    monkeypatch.setattr(e57, "parse_columns", None)
    monkeypatch.setattr(npy, "parse_columns", None)
    for path in paths:
        with pytest.raises(TypeError, match="not callable"):
            read_scan(path)


def test_parser_error_context_lets_other_base_exceptions_pass():
    class Cancelled(BaseException):
        pass

    with pytest.raises(Cancelled), parser_error_context("LAS"):
        raise Cancelled
