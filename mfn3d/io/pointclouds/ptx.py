"""Leica's PTX: consecutive stations, each a ten-line header with its size and pose, and then its rows."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from mfn3d.data.coordinate_system import CoordinateSystem
from mfn3d.io.merging import concatenate_geometry
from mfn3d.io.parsed_geometry import ParsedGeometry, transform_geometry
from mfn3d.io.pointclouds.columns import parse_columns
from mfn3d.io.pointclouds.text_blocks import read_text_blocks
from mfn3d.io.pointclouds.viewpoints import attach_viewpoint
from mfn3d.io.read_errors import check_header_count, make_corrupt_file_error

COLUMN_NAMES = ("x", "y", "z", "intensity", "red", "green", "blue", "nx", "ny", "nz")
COLUMN_NAMES_WITHOUT_INTENSITY = ("x", "y", "z", "red", "green", "blue")
HEADER_WIDTHS = [1, 1, 3, 3, 3, 3, 4, 4, 4, 4]  # columns, rows, position, three axes, and a 4 × 4 transform
MIN_ROW_LENGTH = len("0 0 0\n")
BATCH_ROW_COUNT = 1 << 14
MAX_COLUMN_COUNT = 16  # bounds the memory for padding short rows


def read(path: Path) -> ParsedGeometry:
    lines = _read_lines(path)
    stations: list[ParsedGeometry] = []
    for first_line in lines:
        station_name = f"station {len(stations) + 1}"
        header_lines = [first_line, *islice(lines, len(HEADER_WIDTHS) - 1)]
        row_count, position, transform = _parse_header(header_lines, station_name)
        if row_count * MIN_ROW_LENGTH > path.stat().st_size:
            raise make_corrupt_file_error(
                f"{station_name} claims {row_count:,} rows, more than the file holds"
            )
        if not row_count:
            continue
        table = _parse_rows(lines, row_count, station_name)
        x, y, z = table.T[:3]
        table[(x == 0) & (y == 0) & (z == 0), :3] = np.nan  # no return
        names = COLUMN_NAMES_WITHOUT_INTENSITY if table.shape[1] == 6 else COLUMN_NAMES
        station = parse_columns(dict(zip(names, table.T, strict=False)))
        rotation, translation = transform[:3, :3].T, transform[3, :3]  # PTX multiplies row vectors
        station = transform_geometry(station, rotation, translation)
        stations.append(attach_viewpoint(station, position if position.any() else translation))
    return concatenate_geometry(stations, CoordinateSystem(up="z"))


def _read_lines(path: Path) -> Iterator[str]:
    """The lines that are not blank."""
    return filter(str.strip, chain.from_iterable(text.split("\n") for _, text in read_text_blocks(path)))


def _parse_header(lines: list[str], station_name: str) -> tuple[int, np.ndarray, np.ndarray]:
    """The row count, the scanner's position [3] and the transform [4, 4]."""
    invalid_header = make_corrupt_file_error(f"{station_name} does not start with a PTX header of ten lines")
    rows = [line.split() for line in lines]
    if [len(row) for row in rows] != HEADER_WIDTHS:
        raise invalid_header
    try:
        grid_width, grid_height = int(rows[0][0]), int(rows[1][0])
        position, transform = np.array(rows[2], np.float64), np.array(rows[6:], np.float64)
    except ValueError as error:
        raise invalid_header from error
    if min(grid_width, grid_height) < 0 or not np.isfinite(transform).all() or not transform[:3, :3].any():
        raise invalid_header
    check_header_count(grid_width * grid_height)
    return grid_width * grid_height, position, transform


def _parse_rows(lines: Iterator[str], row_count: int, station_name: str) -> np.ndarray:
    """Parse the next `row_count` lines to [row_count, K]."""
    batches = []
    for start in range(0, row_count, BATCH_ROW_COUNT):
        expected_count = min(BATCH_ROW_COUNT, row_count - start)
        batch_lines = list(islice(lines, expected_count))
        if len(batch_lines) < expected_count:
            cause = f"{station_name} has {start + len(batch_lines):,} of its {row_count:,} rows"
            raise make_corrupt_file_error(cause)
        try:
            batches.append(_parse_batch(batch_lines))
        except ValueError as error:
            cause = f"in {station_name}, after {start:,} rows, {str(error).partition(';')[0][:100]}"
            raise make_corrupt_file_error(cause) from error
    column_count = max(batch.shape[1] for batch in batches)
    if any(batch.shape[1] < column_count and batch[:, :3].any() for batch in batches):
        raise make_corrupt_file_error(f"the rows of {station_name} differ in length")
    return np.concatenate(
        [
            batch if batch.shape[1] == column_count else np.zeros((len(batch), column_count))
            for batch in batches
        ]
    )


def _parse_batch(lines: list[str]) -> np.ndarray:
    """Some writers omit the color of a ray with no return, which has zeros for its coordinates."""
    try:
        batch = np.loadtxt(lines, ndmin=2, comments=None)
    except ValueError:
        rows = [line.split() for line in lines]
        column_count = min(max(map(len, rows)), MAX_COLUMN_COUNT)
        for row in rows:
            if len(row) == 4 and not any(map(float, row[:3])):
                row += ["0"] * (column_count - 4)
        batch = np.loadtxt([" ".join(row) for row in rows], ndmin=2, comments=None)
    if not 3 <= batch.shape[1] <= MAX_COLUMN_COUNT:
        raise ValueError(f"a row has {batch.shape[1]} values")
    return batch
