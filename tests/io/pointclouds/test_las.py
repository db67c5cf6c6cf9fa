import io
import subprocess
import sys

import laspy
import lazrs
import numpy as np
import pytest
from pyproj import CRS
from pyproj.crs import BoundCRS
from pyproj.crs.coordinate_operation import ToWGS84Transformation
from scan_files import SURVEY_ORIGIN, write_file, write_las

from mfn3d.core.errors import InputError
from mfn3d.data.coordinate_system import CoordinateSystem
from mfn3d.data.scan import Scan
from mfn3d.io.formats import count_points
from mfn3d.io.pointclouds import las
from mfn3d.io.scans import read_scan, read_scene

FOOT, SURVEY_FOOT = 0.3048, 1200 / 3937
BOUND_WKT = BoundCRS(CRS(23032), CRS(4326), ToWGS84Transformation(CRS(4230), -87, -98, -121)).to_wkt()


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
def test_survey_coordinates_colors_and_units_are_kept(tmp_path, cloud, name):
    wkt = CRS(2222).to_wkt("WKT1_GDAL")
    path = write_las(tmp_path / name, cloud, wkt)
    scan = read_scan(path)
    assert abs(scan.points - SURVEY_ORIGIN - cloud.points).max() < 1e-8
    assert np.array_equal(scan.colors, cloud.colors)
    assert scan.placement == CoordinateSystem("z", FOOT, wkt)
    assert np.array_equal(read_scene([path]).points, scan.points[1:])  # the first is classified as noise


@pytest.mark.parametrize(
    ("wkt", "keys", "up", "unit", "z_scale"),
    [
        (None, {1024: 1, 3072: 2222}, "z", FOOT, 1),
        (None, {3072: 2263, 2048: 4269}, "z", SURVEY_FOOT, 1),
        (None, {1024: 1, 3072: 32767, 2048: 4269, 3076: 9003}, "z", SURVEY_FOOT, 1),
        (None, {1024: 1, 3072: 32618, 4099: 9002}, "z", 1, FOOT),
        (None, {1024: 1, 3072: 32618, 4096: 6360}, "z", 1, SURVEY_FOOT),
        (None, {1024: 1, 3072: 2263, 4096: 5703, 4099: 9003}, "z", SURVEY_FOOT, 1),
        (None, {1024: 3, 2048: 4978}, None, 1, 1),
        (BOUND_WKT, None, "z", 1, 1),
        (CRS("EPSG:26918+6360").to_wkt(), None, "z", 1, SURVEY_FOOT),
        (CRS("EPSG:2263+5703").to_wkt("WKT1_GDAL"), None, "z", SURVEY_FOOT, 1 / SURVEY_FOOT),
        (CRS("EPSG:2263+5703").to_wkt("WKT1_ESRI"), None, "z", SURVEY_FOOT, 1 / SURVEY_FOOT),
        (CRS("EPSG:32631+5715").to_wkt(), None, "z", 1, -1),
        (CRS(32618).to_wkt(), {4099: 9002}, "z", 1, FOOT),
        (CRS(4978).to_wkt(), None, None, 1, 1),
        (CRS(4978).to_wkt("WKT1_GDAL"), None, None, 1, 1),
        ('LOCAL_CS["Site",UNIT["foot",0.3048]]', None, "z", FOOT, 1),
        ("unknown", {3072: 2222}, "z", FOOT, 1),
        ("unknown", None, "z", None, 1),
    ],
    ids=lambda value: str(value)[:24],
)
def test_crs_gives_the_vertical_and_one_unit_for_all_axes(tmp_path, cloud, wkt, keys, up, unit, z_scale):
    scan = read_scan(write_las(tmp_path / "a.las", cloud, wkt, keys))
    assert (scan.placement.up, scan.placement.metres_per_unit) == (up, unit and pytest.approx(unit, rel=1e-9))
    assert np.allclose(scan.points, (cloud.points + SURVEY_ORIGIN) * [1, 1, z_scale], rtol=1e-9)
    if z_scale != 1:
        assert not CRS(scan.placement.crs).is_compound


@pytest.mark.parametrize(
    ("wkt", "keys"),
    [
        (CRS(4326).to_wkt("WKT1_GDAL"), None),
        (CRS(4979).to_wkt("WKT2_2015"), None),
        (CRS("EPSG:4326+5773").to_wkt(), None),
        (None, {1024: 2}),
        (None, {2048: 4326}),
    ],
    ids=lambda value: str(value)[:12],
)
def test_longitude_and_latitude_are_refused(tmp_path, cloud, wkt, keys):
    with pytest.raises(InputError, match="longitude and latitude"):
        read_scene([write_las(tmp_path / "a.las", cloud, wkt, keys)])


def test_files_merge_only_if_their_reference_systems_are_equivalent(tmp_path, cloud):
    by_code = write_las(tmp_path / "a.las", cloud, geotiff_keys={3072: 32632})
    by_wkt = write_las(tmp_path / "b.las", cloud, CRS(32632).to_wkt("WKT1_ESRI"))
    assert read_scene([by_code, by_wkt]).placement.crs == "EPSG:32632"
    with pytest.raises(InputError, match="different coordinate reference systems"):
        read_scene([by_code, write_las(tmp_path / "c.las", cloud, CRS(32633).to_wkt())])


def test_pyproj_is_not_imported_without_a_crs(tmp_path, cloud):
    script = "import sys; from mfn3d.io.scans import read_scan; read_scan(sys.argv[1]); print(*sys.modules)"
    command = [sys.executable, "-c", script, write_las(tmp_path / "a.laz", cloud)]
    assert "pyproj" not in subprocess.check_output(command, text=True)


def write_variable_chunk_laz(path, scan, chunk_ends):
    """Compress the points again, in chunks of varying size as in COPC."""
    source = laspy.read(write_las(path, scan))
    fixed, variable = (lazrs.LazVlr.new_for_compression(7, 0, flag) for flag in (False, True))
    header = path.read_bytes()[: source.header.offset_to_point_data]
    output = io.BytesIO()
    output.write(header.replace(fixed.record_data(), variable.record_data()))
    compressor = lazrs.LasZipCompressor(output, variable)
    compressor.compress_chunks([chunk.tobytes() for chunk in np.split(source.points.array, chunk_ends)])
    compressor.done()
    return write_file(path, output.getvalue())


def test_variable_chunks_give_every_point_once_with_one_color_scale(tmp_path, monkeypatch):
    for module in ("mfn3d.core.memory_map", "mfn3d.io.pointclouds.las"):
        monkeypatch.setattr(f"{module}.CONTIGUOUS_ROW_COUNT", 50)
    generator = np.random.default_rng(0)
    scan = Scan(generator.integers(999, size=(1000, 3)) / 8, colors=generator.integers(256, size=(1000, 3)))
    scan.colors[:400] = 0
    path = write_variable_chunk_laz(tmp_path / "a.laz", scan, [130, 170, 620])
    chunks = [chunk.scan for chunk in las.read_chunks(path, 300)]
    assert len(chunks) == 4
    assert np.allclose(np.vstack([chunk.points for chunk in chunks]) - SURVEY_ORIGIN, scan.points)
    assert np.array_equal(np.vstack([chunk.colors for chunk in chunks]), scan.colors)


def test_laz_that_claims_billions_of_chunks_is_refused(tmp_path, cloud):
    path = write_las(tmp_path / "a.laz", cloud)
    data, start = bytearray(path.read_bytes()), laspy.read(path).header.offset_to_point_data
    table_offset = int.from_bytes(data[start : start + 8], "little")
    data[table_offset + 4 : table_offset + 8] = b"\xff" * 4
    with pytest.raises(InputError, match="chunks"):
        read_scan(write_file(path, data))


@pytest.mark.parametrize(("name", "count"), [("a.las", 2 * 10**9), ("a.laz", 2 * 10**9), ("a.las", 10)])
def test_wrong_point_count_is_refused_from_the_header(tmp_path, cloud, name, count):
    path = write_las(tmp_path / name, cloud.take(np.arange(400) % 40))
    data = bytearray(path.read_bytes())
    data[247:255] = count.to_bytes(8, "little")
    with pytest.raises(InputError, match=f"declares {count:,}"):
        count_points(write_file(path, data))
