import numpy as np
import pytest
from scan_files import write_file

from mfn3d.core.errors import InputError
from mfn3d.io.scans import read_scan

HEADER = "1\n3\n10 20 1\n0 1 0\n-1 0 0\n0 0 1\n0 1 0 0\n-1 0 0 0\n0 0 1 0\n10 20 1 1\n"
STATION = HEADER + "1 0 0 .5\n0 0 0 .5\n0 2 3 .7\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_stations_are_posed_and_rays_without_a_return_are_nan(tmp_path, encoding):
    scan = read_scan(write_file(tmp_path / "a.ptx", (STATION * 2).encode(encoding)))
    assert np.array_equal(scan.points, [[10, 21, 1], [np.nan] * 3, [8, 20, 4]] * 2, equal_nan=True)
    assert scan.viewpoints.tolist() == [[10, 20, 1]] * 6


@pytest.mark.parametrize(
    "rows", ["1 0 0 .5 9 8 7\n0 0 0 .5\n0 2 3 .7 6 5 4\n", "1 0 0 9 8 7\n0 0 0 0 0 0\n0 2 3 6 5 4\n"]
)
def test_colors_are_read_without_an_intensity_and_around_short_rows(tmp_path, rows):
    colors = read_scan(write_file(tmp_path / "a.ptx", HEADER + rows)).colors
    assert colors.tolist() == [[9, 8, 7], [0, 0, 0], [6, 5, 4]]


def test_truncated_file_is_refused(tmp_path):
    for length in range(len(STATION) - 3):
        with pytest.raises(InputError, match=r"a\.ptx"):
            read_scan(write_file(tmp_path / "a.ptx", STATION[:length]))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("40000\n40000" + STATION[3:], "more than the file holds"),
        (HEADER + "1 " * 40_000, "line 11 is longer"),
    ],
    ids=["row count", "line length"],
)
def test_input_past_a_limit_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_scan(write_file(tmp_path / "a.ptx", text))
