import numpy as np
import pytest
from pyproj import CRS
from scan_files import write_file

from mfn3d.core.errors import InputError
from mfn3d.io.scans import read_scan

GRID = "ncols 3\nnrows 2\nxllcorner 100\nyllcorner 200\ncellsize 2\nNODATA_value -1\n1.5 2 3\n4 -1 6\n"
POINTS = [[101, 203, 1.5], [103, 203, 2], [105, 203, 3], [101, 201, 4], [103, 201, np.nan], [105, 201, 6]]


@pytest.mark.parametrize(
    "text",
    [
        GRID,
        GRID.upper().replace("\n", "\r\n").replace(".", ","),
        GRID.replace("corner 100", "center 101").replace("corner 200", "center 201"),
        GRID.replace("cellsize 2", "dx 2\ndy 2").replace("3\n4", "3 4"),
    ],
)
def test_grid_gives_cell_centers_from_north_to_south(tmp_path, text):
    assert np.array_equal(read_scan(write_file(tmp_path / "a.asc", text)).points, POINTS, equal_nan=True)


def test_projection_file_gives_the_unit(tmp_path):
    write_file(tmp_path / "a.prj", CRS(2222).to_wkt("WKT1_ESRI"))
    assert read_scan(write_file(tmp_path / "a.asc", GRID)).placement.metres_per_unit == 0.3048


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (GRID.replace("nrows 2", "nrows 500000000"), "has 6 values"),
        (GRID.replace("cellsize 2\n", ""), "grid header is invalid"),
        ("DSAA\n3 2\n0 1\n0 1\n0 9\n1 2 3\n4 5 6\n", "Surfer raster"),
    ],
)
def test_invalid_or_unsupported_grid_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_scan(write_file(tmp_path / "a.asc", text))
