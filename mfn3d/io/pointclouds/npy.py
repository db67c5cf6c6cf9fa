"""NumPy arrays: a table of N rows, or records with named fields. Nothing is unpickled."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from mfn3d.core.errors import InputError
from mfn3d.core.memory_map import interleave_chunks
from mfn3d.io.crs import resembles_degrees
from mfn3d.io.parsed_geometry import ParsedGeometry
from mfn3d.io.pointclouds.column_inference import infer_column_roles
from mfn3d.io.pointclouds.column_roles import ColumnNames, ColumnRoles, parse_column_roles
from mfn3d.io.pointclouds.columns import parse_columns
from mfn3d.io.read_errors import check_header_count, parser_error_context

MAX_UNNAMED_COLUMN_COUNT = 16  # a wider array is probably transposed
LEADING_ROW_COUNT = 150  # consecutive rows in the sample, which show whether a column counts the rows
STRIDED_ROW_COUNT = 2000  # rows in the sample from the rest of the array


def read(path: Path, columns: ColumnNames = None) -> ParsedGeometry:
    rows = np.array(_map_rows(path, columns))
    return _parse_rows(rows, _find_roles(rows, columns), columns)


def count_points(path: Path) -> int:
    """The row count of a table or of records. An image of points cannot be read in chunks, and gives 0."""
    array = _map_array(path)
    return len(array) if array.ndim == (1 if array.dtype.names else 2) else 0


def read_chunks(path: Path, chunk_point_count: int, columns: ColumnNames = None) -> Iterator[ParsedGeometry]:
    roles = _find_roles(_map_rows(path, columns), columns)
    for ranges in interleave_chunks(count_points(path), chunk_point_count):
        # Each range is mapped anew, so that its pages are released.
        blocks = [np.array(_map_rows(path, columns)[rows.start : rows.stop]) for rows in ranges]
        yield _parse_rows(np.concatenate(blocks), roles, columns)


def _map_array(path: Path) -> np.ndarray:
    """Mapping checks the shape against the file size before any memory is allocated."""
    with parser_error_context("NPY"):
        array = np.lib.format.open_memmap(path, mode="r")
    check_header_count(len(array) if array.ndim else 0)
    return array


def _map_rows(path: Path, columns: ColumnNames) -> np.ndarray:
    """Records [N], or numbers [N, K]. An image of points [H, W, K], as depth cameras give, is flattened."""
    array = _map_array(path)
    if array.dtype.names:
        return array.reshape(-1)
    column_count = array.shape[-1] if array.ndim in (1, 2, 3) else 0
    is_too_wide = columns is None and column_count > MAX_UNNAMED_COLUMN_COUNT
    if array.dtype.kind not in "fiu" or column_count < 3 or is_too_wide:
        raise InputError(
            f"the array is {array.dtype} of shape {list(array.shape)}. "
            "Save numbers of shape [N, 3], with any normals and colors as further columns."
        )
    return array.reshape(-1, column_count)


def _find_roles(rows: np.ndarray, columns: ColumnNames) -> ColumnRoles | None:
    """The roles of unnamed columns, or None for records."""
    if rows.dtype.names:
        return None
    if columns is not None:
        return parse_column_roles(columns, rows.shape[1])
    stride = len(rows) // STRIDED_ROW_COUNT + 1
    sample = np.concatenate([rows[:LEADING_ROW_COUNT], rows[LEADING_ROW_COUNT::stride]], dtype=np.float64)
    return infer_column_roles(sample, range(rows.shape[1]))


def _parse_rows(rows: np.ndarray, roles: ColumnRoles | None, columns: ColumnNames) -> ParsedGeometry:
    if roles is None:
        names = [name for name in rows.dtype.names or () if rows.dtype[name].kind in "fiu"]
        return parse_columns({name: rows[name] for name in names})
    geometry = parse_columns({role: rows[:, index] for role, index in roles.items()})
    return replace(geometry, in_degrees=columns is None and resembles_degrees(geometry.scan.points))
