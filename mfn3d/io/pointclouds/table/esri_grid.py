"""ESRI ASCII grids: elevation rasters that share the extensions of tables."""

from pathlib import Path

import numpy as np

from mfn3d.core.errors import InputError
from mfn3d.data.scan import Scan
from mfn3d.io.crs import Georeference, apply_georeference, parse_georeference, resembles_degrees
from mfn3d.io.parsed_geometry import ParsedGeometry
from mfn3d.io.pointclouds.text_blocks import MAX_LINE_LENGTH, open_text
from mfn3d.io.read_errors import check_header_count, make_corrupt_file_error
from mfn3d.io.text_numbers import parse_numbers

HEADER_KEYS = {
    "ncols", "nrows", "xllcorner", "yllcorner", "xllcenter", "yllcenter", "cellsize", "dx", "dy",
    "nodata_value",
}  # fmt: skip
DEFAULT_NO_DATA_VALUE = -9999
OTHER_RASTER_SIGNATURES = {"dsaa": "Surfer", "north:": "GRASS"}


def is_esri_grid(path: Path) -> bool:
    """Whether a file starts like an ESRI grid. The other text rasters are refused by name."""
    with open_text(path) as file:
        words = file.read(100).lower().split()
    if words and words[0] in OTHER_RASTER_SIGNATURES and (words[0] == "dsaa" or "south:" in words):
        raise InputError(
            f"{OTHER_RASTER_SIGNATURES[words[0]]} raster grids cannot be read. Export XYZ or an ESRI grid."
        )
    return words[:1] in (["ncols"], ["nrows"])


def read_esri_grid(path: Path) -> ParsedGeometry:
    """Read a point at the center of each cell, with NaN for no data. A `.prj` beside it gives the CRS."""
    header: dict[str, float] = {}
    try:
        with open_text(path) as file:
            for _ in range(len(HEADER_KEYS) + 1):
                line = file.readline(MAX_LINE_LENGTH)
                words = line.lower().replace(",", ".").split()
                if not words or words[0] not in HEADER_KEYS:
                    break
                header[words[0]] = float(words[1])
            row_count, column_count = int(header["nrows"]), int(header["ncols"])
            cell_width, west = _get_axis_geometry(header, "x")
            cell_height, south = _get_axis_geometry(header, "y")
            body = line + file.read()
    except (LookupError, ValueError, OverflowError) as error:
        raise make_corrupt_file_error(f"its grid header is invalid ({str(error)[:60]})") from error
    check_header_count(row_count * column_count)
    heights = parse_numbers(body.replace(",", ".").encode(), first_line=len(header) + 1)
    if min(row_count, column_count) < 1 or len(heights) != row_count * column_count:
        cause = f"its grid of {column_count:,} by {row_count:,} cells has {len(heights):,} values"
        raise make_corrupt_file_error(cause)
    heights[heights == header.get("nodata_value", DEFAULT_NO_DATA_VALUE)] = np.nan
    eastings = west + cell_width * np.arange(column_count)
    northings = south + cell_height * np.arange(row_count)[::-1]  # the first row is the northernmost
    points = np.column_stack([np.tile(eastings, row_count), np.repeat(northings, column_count), heights])
    return apply_georeference(ParsedGeometry(Scan(points)), _read_georeference(path, points))


def _get_axis_geometry(header: dict[str, float], axis: str) -> tuple[float, float]:
    """The cell size along `axis`, and the coordinate of the first cell's center."""
    cell_size = header[f"d{axis}"] if f"d{axis}" in header else header["cellsize"]
    if f"{axis}llcenter" in header:
        return cell_size, header[f"{axis}llcenter"]
    return cell_size, header[f"{axis}llcorner"] + cell_size / 2


def _read_georeference(path: Path, points: np.ndarray) -> Georeference:
    projection_path = path.with_suffix(".prj")
    if not projection_path.is_file():
        return Georeference(is_geographic=resembles_degrees(points))
    with open_text(projection_path) as file:
        return parse_georeference(file.read(MAX_LINE_LENGTH).strip())
