"""Decide a table's delimiter, number format and columns once, from lines sampled across the whole file."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mfn3d.core.errors import InputError
from mfn3d.io.pointclouds.column_inference import assign_roles, infer_column_roles
from mfn3d.io.pointclouds.column_roles import (
    POSITION_ROLES,
    ColumnNames,
    ColumnRoles,
    make_ambiguity_error,
    parse_column_roles,
    swap_horizontal_roles,
)
from mfn3d.io.pointclouds.table.dialects import (
    COMMA,
    COMMENT,
    Dialect,
    SplitSample,
    detect_dialect,
    join_quoted_lines,
)
from mfn3d.io.pointclouds.table.header import (
    MAX_HEADER_LENGTH,
    assign_named_roles,
    find_declared_unit,
    find_header,
    find_unrecognized_header,
    names_coordinates,
)
from mfn3d.io.pointclouds.table.numbers import (
    NumberFormat,
    check_assumed_format,
    detect_number_format,
    is_missing,
    is_quantity,
)
from mfn3d.io.pointclouds.table.vocabulary import find_unit_length
from mfn3d.io.pointclouds.text_blocks import MAX_LINE_LENGTH, read_text_blocks

LEADING_LINE_COUNT = 150  # consecutive lines in the sample, which show whether a column counts the rows
STRIDED_LINE_COUNT = 350  # lines in the sample from the rest of the file
MAX_SAMPLE_LENGTH = 2 * MAX_LINE_LENGTH  # characters, which bounds the time for very wide rows
MAX_METADATA_LINE_COUNT = 10  # above a header, which may resemble rows
MAX_UNNAMED_COLUMN_COUNT = 32  # a wider table of numbers is a raster, or is transposed
# The columns that an extension implies, in a table that has exactly as many.
COLUMNS_BY_SUFFIX = {".pts": "x,y,z,intensity,r,g,b", ".xyzn": "x,y,z,nx,ny,nz", ".xyzrgb": "x,y,z,r,g,b"}

_PANDAS_DEFAULT_HEADER = re.compile(r"[,;\t]?0[,;\t]1[,;\t]2([,;\t]3([,;\t]4.*)?)?\s*")
_ROW_COUNT_LINE = re.compile(r"\s*([0-9]{1,18})[\s,;]*")


@dataclass(frozen=True)
class TableLayout:
    dialect: Dialect
    number_format: NumberFormat
    column_count: int  # in most rows
    description_index: int  # the first column after the roles that is not numeric; free text may start here
    roles: ColumnRoles
    unit_lengths: tuple[float | None, ...]  # of x, y and z, in meters
    preamble: list[str]  # the lines above the first row
    declared_row_count: int | None  # as in PTS


def detect_layout(path: Path, columns: ColumnNames) -> TableLayout:
    """Decide how to read a table. `columns` overrides the header and the inference from values."""
    first_lines, later_lines = _read_candidate_lines(path)
    sample = detect_dialect(_select_sample(first_lines, later_lines))
    first_row_index = None if sample is None else _find_first_row(first_lines, sample)
    if sample is None or first_row_index is None:
        if "\0" in "".join(first_lines):
            raise InputError("this is not UTF-8 text. Save a table as UTF-8, or check the extension.")
        raise InputError("no rows of three or more numbers are at its start. Export x, y and z as a table.")
    preamble = first_lines[:first_row_index]
    sample = _remove_preamble_rows(sample, preamble)
    numeric_cells = [sample.get_column(index) for index in sample.numeric_columns]
    # A spreadsheet quotes a number with a comma only in locales where commas are not decimal marks.
    has_quoted_numbers = sample.dialect.delimiter == "\t" and first_lines[first_row_index].count('"') > 0
    number_format = detect_number_format(numeric_cells, sample.dialect == COMMA or has_quoted_numbers)
    last_line = next((line for line in reversed(preamble) if line.strip()), "")
    declared_row_count = parse_row_count(last_line)

    if columns is None:
        names = find_header(preamble, sample)
        if names:
            roles = assign_named_roles(names)
        else:
            roles = _infer_roles(sample, number_format, preamble, path.suffix.lower())
    else:
        names = _find_header_if_aligned(preamble, sample)
        roles = parse_column_roles(columns, sample.column_count)
    coordinate_cells = [cell for axis in POSITION_ROLES for cell in sample.get_column(roles[axis])]
    check_assumed_format(number_format, coordinate_cells, sample.dialect.delimiter)

    description_index = max(roles.values()) + 1
    while description_index in sample.numeric_columns:
        description_index += 1
    declared_unit = find_declared_unit(preamble)
    unit_lengths = tuple(
        (find_unit_length(names[roles[axis]]) if names else None) or declared_unit for axis in POSITION_ROLES
    )
    return TableLayout(
        sample.dialect,
        number_format,
        sample.column_count,
        description_index,
        roles,
        unit_lengths,
        preamble,
        declared_row_count,
    )


def parse_row_count(line: str) -> int | None:
    """The integer on a line that has nothing else, which in PTS counts the rows below it."""
    match = _ROW_COUNT_LINE.fullmatch(line)
    return int(match[1]) if match else None


def _read_candidate_lines(path: Path) -> tuple[list[str], list[str]]:
    """All the lines of the first block, and one line of each other block. This checks every line's length."""
    blocks = (text for _, text in read_text_blocks(path))
    first_lines = join_quoted_lines(next(blocks, "").split("\n"))
    return first_lines, [text.partition("\n")[0] for text in blocks]


def _select_sample(first_lines: list[str], later_lines: list[str]) -> list[str]:
    first_lines = [line for line in first_lines if line.strip() and not COMMENT.match(line)]
    sample = first_lines[:LEADING_LINE_COUNT]
    for lines in (first_lines[LEADING_LINE_COUNT:], later_lines):
        line_count = max(STRIDED_LINE_COUNT * len(lines) // (len(first_lines) + len(later_lines) + 1), 100)
        stride = max(len(lines) // line_count, sum(map(len, lines)) // MAX_SAMPLE_LENGTH) + 1
        sample += lines[::stride]
    return sample


def _find_first_row(lines: list[str], sample: SplitSample) -> int | None:
    """The index of the first row. A row with one invalid cell counts, so that it is reported, not skipped."""
    start = _find_end_of_metadata(lines, sample.dialect)
    for index, line in enumerate(lines[start:], start):
        cells = [] if COMMENT.match(line) else sample.dialect.split(line)
        values = [cells[column] for column in sample.numeric_columns if column < len(cells)]
        number_count = sum(map(is_quantity, values))
        word_count = len(values) - number_count - sum(map(is_missing, values))
        is_complete = len(cells) == sample.column_count
        has_only_values = is_complete and not word_count and {"", "-"}.isdisjoint(values)  # some may be NA
        if has_only_values or (number_count >= 2 and word_count <= is_complete):
            next_line = "".join(lines[index + 1 : index + 2])
            is_header = _PANDAS_DEFAULT_HEADER.fullmatch(line) and "." in next_line
            return index + 1 if is_header else index
    return None


def _find_end_of_metadata(lines: list[str], dialect: Dialect) -> int:
    """The index of a header below lines that resemble rows, such as `Origin,100,200,10`. Otherwise 0."""
    for index, line in enumerate(lines[:MAX_METADATA_LINE_COUNT]):
        cells = dialect.split(line[:MAX_HEADER_LENGTH])
        if cells and is_quantity(cells[0]):
            break
        if not any(map(is_quantity, cells)) and names_coordinates(cells, allow_phrases=False):
            return index
    return 0


def _remove_preamble_rows(sample: SplitSample, preamble: list[str]) -> SplitSample:
    preamble_rows = {tuple(sample.dialect.split(line)) for line in preamble}
    rows = [cells for cells in sample.rows if tuple(cells) not in preamble_rows]
    return SplitSample(sample.dialect, rows, sample.numeric_columns, sample.column_count)


def _find_header_if_aligned(preamble: list[str], sample: SplitSample) -> list[str] | None:
    try:
        return find_header(preamble, sample)
    except InputError:
        return None


def _infer_roles(
    sample: SplitSample, number_format: NumberFormat, preamble: list[str], suffix: str
) -> ColumnRoles:
    """Assign the roles in a table whose header, if any, does not name the coordinates."""
    indices = sample.numeric_columns
    if len(indices) > MAX_UNNAMED_COLUMN_COUNT:
        raise InputError(
            f"it has {len(indices):,} unnamed columns, and the limit is {MAX_UNNAMED_COLUMN_COUNT}. "
            "Export one point on each line, or give --columns."
        )
    if sample.dialect == COMMA or (sample.dialect.delimiter is None and len(indices) > 4):
        _check_delimiters_end_numbers(sample)
    if sample.dialect.delimiter is None:
        indices = _exclude_label_numbers(sample)
    parsed_rows = [[number_format.parse(cells[index]) for index in indices] for cells in sample.rows]
    values = np.array(parsed_rows, np.float64).reshape(-1, len(indices))  # None becomes NaN

    unrecognized_names = find_unrecognized_header(preamble, sample)
    roles = infer_column_roles(values, indices)
    if unrecognized_names:
        quoted_names = ", ".join(repr(name[:30]) for name in unrecognized_names[:6])
        cause = f"its header ({quoted_names}) does not show which is x, the easting"
        raise make_ambiguity_error(cause, roles, swap_horizontal_roles(roles))
    implied_names = COLUMNS_BY_SUFFIX.get(suffix, "").split(",")
    if roles["x"] == 0 and len(implied_names) == len(indices) == sample.column_count:
        implied_roles = parse_column_roles(implied_names, sample.column_count)
        finite_values = values[np.isfinite(values).all(axis=1)]
        if suffix != ".pts" or "nx" not in assign_roles(finite_values):
            return implied_roles
    return roles


def _exclude_label_numbers(sample: SplitSample) -> list[int]:
    """The numeric columns, except the numbers of labels that were split at a space, as in `Station 1`."""
    indices = sample.numeric_columns
    has_fractions = {index: sample.has_fractions(index) for index in indices}
    if len(indices) > 3 and indices[0] > 0:
        is_label_number = not has_fractions[indices[0]] and all(
            has_fractions[index] for index in indices[1:4]
        )
        indices = indices[1:] if is_label_number else indices
    if len(indices) > 3 and indices[-1] - 1 not in indices and not has_fractions[indices[-1]]:
        indices = indices[:-1]
    return indices


def _check_delimiters_end_numbers(sample: SplitSample) -> None:
    """Refuse `12,05,7,50,3,25`, and `1 017.5 2 071.0 9`, in which a delimiter may be inside a number."""
    columns = [sample.get_column(index) for index in sample.numeric_columns]
    is_integer = [all(cell.lstrip("-").isdecimal() for cell in column) for column in columns]
    has_leading_zeros = any(
        is_integer[index - 1] and re.match(r"0\d", cell)
        for index in range(1, min(len(columns), 7))
        for cell in columns[index]
    )
    fractions = [cell for column in columns[1:6:2] for cell in column]
    has_fixed_decimals = (
        sample.dialect == COMMA
        and len(columns) >= 6
        and len(sample.rows) >= 8
        and all(is_integer)
        and all(map(str.isdecimal, fractions))
        and len(set(map(len, fractions))) == 1
        and len(set(map(len, columns[0] + columns[2] + columns[4]))) > 1
    )
    if len(columns) > 3 and (has_leading_zeros or has_fixed_decimals):
        row = (sample.dialect.delimiter or " ").join(sample.rows[0])
        raise InputError(
            f"the row {row[:60]!r} is ambiguous: some of its separators may be decimal marks or thousands "
            "separators. Give --columns if none is; otherwise save the table with semicolons between columns."
        )
