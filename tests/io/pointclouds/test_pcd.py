import struct

import numpy as np
import pytest
from scan_files import PCD_ENCODINGS, encode_pcd, sample_sphere, write_file

from mfn3d.core.errors import InputWarning
from mfn3d.io.scans import read_scan

QUARTER_TURN_ABOUT_Z = "0.70710678 0 0 0.70710678"


@pytest.mark.parametrize("encoding", PCD_ENCODINGS)
def test_points_and_packed_colors_are_read(tmp_path, cloud, encoding):
    scan = read_scan(write_file(tmp_path / "a.pcd", encode_pcd(encoding, cloud.points, cloud.colors)))
    assert np.array_equal(scan.points, cloud.points)
    assert np.array_equal(scan.colors, cloud.colors)
    assert scan.viewpoints is None


@pytest.mark.parametrize(
    ("type_code", "text", "expected"),
    [
        ("F", "4.2108e+06", [128, 128, 224]),
        ("F", "4294901761", [255, 0, 1]),
        ("U", "4294901761", [255, 0, 1]),
    ],
)
def test_text_color_is_a_float_or_its_bits_whatever_the_other_fields(tmp_path, type_code, text, expected):
    header = f"FIELDS x y z t rgb\nSIZE 4 4 4 8 4\nTYPE F F F F {type_code}\nPOINTS 1\nDATA ascii\n"
    path = write_file(tmp_path / "a.pcd", f"{header}1 2 3 1.7e+09 {text}\n")
    assert read_scan(path).colors.tolist() == [expected]


def test_lzf_references_repeat_earlier_bytes(tmp_path):
    compressed = b"\x03" + struct.pack("<f", 1.5) + b"\x40\x03" + b"\xe0\x07\x07"  # 4, 4 and 16 bytes
    header = b"FIELDS x y z\nPOINTS 2\nDATA binary_compressed\n" + struct.pack("<II", len(compressed), 24)
    assert read_scan(write_file(tmp_path / "a.pcd", header + compressed)).points.tolist() == [[1.5] * 3] * 2


def test_organized_cloud_was_seen_from_the_origin(tmp_path, cloud):
    path = write_file(tmp_path / "a.pcd", encode_pcd("binary", cloud.points, height=5))
    assert read_scan(path).viewpoints.tolist() == [[0, 0, 0]] * 40


def test_viewpoint_that_sees_the_points_is_the_sensor_position(tmp_path):
    points = sample_sphere(2000).astype(np.float32)
    points = points[points[:, 0] > 0.2]
    data = encode_pcd("binary", points, viewpoint=f"5 0 0 {QUARTER_TURN_ABOUT_Z}")
    with pytest.warns(InputWarning, match="sensor's position"):
        scan = read_scan(write_file(tmp_path / "a.pcd", data))
    assert np.array_equal(scan.points, points)
    assert (scan.viewpoints == [5, 0, 0]).all()


@pytest.mark.parametrize("kind", ["room", "depth image"])
def test_viewpoint_of_points_in_the_sensor_frame_is_a_pose(tmp_path, kind):
    if kind == "room":
        points, height = 2 * sample_sphere(2000), 1
    else:
        rows, columns = np.mgrid[-10:10, -15:15].reshape(2, -1) / 30
        points, height = np.column_stack([columns, rows, np.ones(600)]) * (3 + rows[:, None]), 20
    data = encode_pcd("binary", points, height=height, viewpoint=f"5 0 0 {QUARTER_TURN_ABOUT_Z}")
    with pytest.warns(InputWarning, match="as a pose"):
        scan = read_scan(write_file(tmp_path / "a.pcd", data))
    x, y, z = points.T
    assert np.allclose(scan.points, np.column_stack([5 - y, x, z]), atol=1e-6)
