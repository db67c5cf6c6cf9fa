import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pyproj import CRS
from scan_files import PLY_ENCODINGS, PLY_XYZ, encode_ply, write_file

from mfn3d.core.errors import InputError, InputWarning
from mfn3d.data.coordinate_system import CoordinateSystem
from mfn3d.data.mesh import Mesh
from mfn3d.io.formats import count_points
from mfn3d.io.meshes.files import has_faces, read_mesh, save_mesh
from mfn3d.io.scans import describe_scan, read_scan, read_scene

INDEX_LIST = ["list uchar int vertex_indices"]


@pytest.mark.parametrize("encoding", PLY_ENCODINGS)
def test_doubles_normals_and_diffuse_colors_are_read_among_other_elements(tmp_path, cloud, encoding):
    points = cloud.points + 5_400_000.001
    declarations = [f"double {axis}" for axis in "xyz"] + [f"float n{axis}" for axis in "xyz"]
    declarations += [f"uchar diffuse_{channel}" for channel in ("red", "green", "blue")]
    rows = [
        [*point, *normal.tolist(), *color]
        for point, normal, color in zip(points, cloud.normals, cloud.colors, strict=True)
    ]
    data = encode_ply(encoding, range_grid=(INDEX_LIST, [[[]], [[3]], [[]]]), vertex=(declarations, rows))
    scan = read_scan(write_file(tmp_path / "a.PLY", data))
    assert np.array_equal(scan.points, points)
    assert np.array_equal(scan.normals, cloud.normals)
    assert np.array_equal(scan.colors, cloud.colors)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.sets(st.integers(0, 5)).map(sorted), max_size=8), st.sampled_from(PLY_ENCODINGS))
def test_convex_polygons_of_mixed_sizes_become_fans(tmp_path_factory, polygons, encoding):
    polygons = [*polygons, [0, 1, 2]]
    parabola = [[x, x * x, 0] for x in range(6)]
    faces = (["ushort flags", *INDEX_LIST, "float quality"], [[7, polygon, 0.5] for polygon in polygons])
    data = encode_ply(encoding, vertex=(PLY_XYZ, parabola), face=faces)
    mesh = read_mesh(write_file(tmp_path_factory.getbasetemp() / "fans.ply", data))
    expected = [[ring[0], *ring[index : index + 2]] for ring in polygons for index in range(1, len(ring) - 1)]
    assert sorted(mesh.faces.tolist()) == sorted(expected)


def test_concave_polygon_keeps_its_area(tmp_path):
    outline = [[2, 0, 0], [2, 1, 0], [1, 1, 0], [1, 2, 0], [0, 2, 0], [0, 0, 0]]
    data = encode_ply("ascii", vertex=(PLY_XYZ, outline), face=(INDEX_LIST, [[range(6)]]))
    mesh = read_mesh(write_file(tmp_path / "a.ply", data))
    assert trimesh.Trimesh(mesh.vertices, mesh.faces).area == 3


def test_texture_is_found_in_a_subdirectory_or_named_as_missing(tmp_path):
    faces = ([*INDEX_LIST, "list uchar float texcoord"], [[[0, 1, 2], [0, 0, 1, 0, 0, 1]]])
    data = encode_ply("ascii", r"TextureFile maps\red.png", vertex=(PLY_XYZ, np.eye(3)), face=faces)
    path = write_file(tmp_path / "a.ply", data)
    with pytest.warns(InputWarning, match="red.png"):
        assert not describe_scan(path)["colors"]
    (tmp_path / "maps").mkdir()
    Image.new("RGB", (2, 2), (200, 20, 20)).save(tmp_path / "maps" / "red.png")
    assert (read_scene([path]).colors == [200, 20, 20]).all()


def test_triangle_strips_all_face_one_way(tmp_path):
    vertices = [[x, y, 0] for x in range(5) for y in (1, 0)]
    strips = (["list int int vertex_indices"], [[[0, 1, 2, 3, 4, -1, 6, 7, 8, 9]]])
    data = encode_ply("binary_little_endian", vertex=(PLY_XYZ, vertices), tristrips=strips)
    mesh = read_mesh(write_file(tmp_path / "a.ply", data))
    assert trimesh.Trimesh(mesh.vertices, mesh.faces).face_normals.tolist() == [[0, 0, 1]] * 5


def test_splats_take_color_from_harmonics_and_faint_ones_are_left_out_of_a_fit(tmp_path):
    names = ("nx", "ny", "nz", "f_dc_0", "f_dc_1", "f_dc_2", "opacity")
    rows = [[0, 0, 0, 0, 0, 1, 1.7725, 0.01, -9, 3], [1, 1, 1, 0, 0, 1, 0, 0, 0, -6]]
    data = encode_ply("binary_little_endian", vertex=(PLY_XYZ + [f"float {name}" for name in names], rows))
    path = write_file(tmp_path / "a.ply", data)
    scene = read_scene([path])
    assert (len(read_scan(path)), scene.normals, scene.colors.tolist()) == (2, None, [[255, 128, 0]])


@pytest.mark.parametrize(
    ("position", "is_used"), [([0, 0, 3], True), ([0, 0, 0], False), ([1e6, 0, 0], False)]
)
def test_camera_is_used_only_if_it_is_plausible(tmp_path, position, is_used):
    camera = ([f"float view_p{axis}" for axis in "xyz"], [position])
    data = encode_ply("ascii", camera=camera, vertex=(PLY_XYZ, np.eye(3).tolist()))
    viewpoints = read_scan(write_file(tmp_path / "a.ply", data)).viewpoints
    assert np.array_equal(viewpoints, [position] * 3 if is_used else None)


def test_info_counts_only_finite_points(tmp_path):
    data = encode_ply("ascii", vertex=(PLY_XYZ, [[1, 2, 3], [np.nan, 9, 9], [0, 5, -1]]))
    summary = describe_scan(write_file(tmp_path / "a.ply", data))
    assert (summary["points"], summary["invalid_points"]) == (2, 1)
    assert summary["bounds"] == [[0, 2, -1], [1, 5, 3]]
    assert not has_faces(tmp_path / "a.ply")


def test_count_beyond_the_file_size_is_refused_from_the_header(tmp_path):
    data = encode_ply("binary_little_endian", vertex=(PLY_XYZ, np.eye(3).tolist()))
    with pytest.raises(InputError, match="2,000,000,000 'vertex' rows"):
        count_points(write_file(tmp_path / "a.ply", data.replace(b"vertex 3", b"vertex 2000000000")))


@pytest.mark.parametrize("crs", [None, "EPSG:2222", CRS(2263).to_wkt(pretty=True), "é\nend_header\n100%"])
def test_mesh_keeps_its_coordinate_system(tmp_path, crs):
    coordinate_system = CoordinateSystem("-y", 1200 / 3937, crs)
    path = tmp_path / "a.ply"
    save_mesh(Mesh(np.eye(3), np.array([[0, 1, 2]], np.int32), placement=coordinate_system), path)
    assert read_mesh(path).placement == coordinate_system
    assert len(trimesh.load(path).faces) == 1
    assert max(map(len, path.read_bytes().partition(b"end_header\n")[0].splitlines())) < 255
