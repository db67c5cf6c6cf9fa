"""Parse the rows of a table whose layout is known. A line that contradicts the layout is an error."""

import re
import warnings
from pathlib import Path

import numpy as np

from mfn3d.core.errors import InputError
from mfn3d.io.pointclouds.column_roles import POSITION_ROLES
from mfn3d.io.pointclouds.table.dialects import COMMENT, count_numbers, join_quoted_lines
from mfn3d.io.pointclouds.table.header import names_coordinates
from mfn3d.io.pointclouds.table.layout import TableLayout, parse_row_count
from mfn3d.io.pointclouds.table.numbers import is_missing, is_quantity
from mfn3d.io.pointclouds.table.vocabulary import STATISTIC_WORDS, TOTAL_WORDS, split_words
from mfn3d.io.pointclouds.text_blocks import read_text_blocks
from mfn3d.io.read_errors import make_corrupt_file_error

MAX_FOOTER_LINE_COUNT = 12  # at the end of the file, where a spreadsheet has its summary rows
MAX_FOOTER_LENGTH = 4096  # characters
MAX_SUMMARY_ROW_COUNT = 3  # a sum with an unknown label, and the statistics below it
MIN_SUMMED_ROW_COUNT = 4  # the last of fewer rows may equal their sum by chance
SUM_TOLERANCE = 1e-3  # relative: a sum is computed before its terms are rounded

_SWAP_MARKS = str.maketrans(",.", ".,")  # a point among decimal commas then fails to parse, as it must
_SPREADSHEET_VALUE = re.compile(r"#(?:N/A|[A-Z/0]+[!?])")


class RowParser:
    """Parses the blocks of one file to float64 [R, N]: the N values of each role of the layout."""

    def __init__(self, layout: TableLayout) -> None:
        self.layout = layout
        self.used_columns = list(layout.roles.values())
        self.coordinate_columns = [layout.roles[axis] for axis in POSITION_ROLES]
        self.declared_row_count = layout.declared_row_count
        self.preamble_lines = {line.strip() for line in layout.preamble}
        self.row_dtype = np.dtype(
            [("", "f8" if index in self.used_columns else "U1") for index in range(layout.column_count)]
        )

    def parse_file(self, path: Path) -> dict[str, np.ndarray]:
        """The column [N] of each role."""
        blocks = read_text_blocks(path)
        line_number, text = next(blocks)
        line_number += len(self.layout.preamble)
        text = text.split("\n", len(self.layout.preamble))[-1]
        tables = []
        for next_line_number, next_text in blocks:
            if len(next_text) < MAX_FOOTER_LENGTH:
                text += next_text  # a short last block, so that the footer stays in one piece
                continue
            tables.append(self._parse_block(text, line_number))
            line_number, text = next_line_number, next_text
        tables.append(self._parse_last_block(text, line_number))
        table = np.concatenate(tables, axis=1)
        del tables
        if self.declared_row_count not in (None, table.shape[1]):
            cause = f"it declares {self.declared_row_count:,} rows, and has {table.shape[1]:,}"
            raise make_corrupt_file_error(cause)
        columns = dict(zip(self.layout.roles, table, strict=True))
        if self.declared_row_count is not None:
            return columns
        row_count = _count_rows_before_sum([columns[axis] for axis in POSITION_ROLES])
        return {role: column[:row_count] for role, column in columns.items()}

    def _parse_last_block(self, text: str, first_line_number: int) -> np.ndarray:
        lines = join_quoted_lines(text.split("\n")) if '"' in text else text.split("\n")
        last_cells = self.layout.dialect.split(lines[-1])  # empty if the file ends with a line break
        last_coordinate_column = max(self.coordinate_columns)
        if any(map(is_quantity, last_cells)) and last_cells[last_coordinate_column:] == [""]:
            raise self._make_width_error(last_cells, first_line_number + len(lines) - 1)
        filled_indices = [index for index, line in enumerate(lines) if line.strip(",;| \t")]
        summary_indices = []
        for index in reversed(filled_indices[-MAX_FOOTER_LINE_COUNT:]):
            if self._is_summary(self.layout.dialect.split(lines[index])):
                summary_indices.append(index)
            elif count_numbers(lines[index].replace('"', "")) >= 3:
                # The footer ends at a point. With no such end, a word such as `avg` is the points' own label.
                for summary_index in summary_indices:
                    lines[summary_index] = ""
                break
        return self._parse_block("\n".join(lines), first_line_number)

    def _parse_block(self, text: str, first_line_number: int) -> np.ndarray:
        table = self._parse_uniform_block(text)
        if table is not None:
            return table
        rows = []
        for line_number, line in enumerate(join_quoted_lines(text.split("\n")), first_line_number):
            row = self._parse_line(line, line_number)
            if row is not None:
                rows.append(row)
        return np.array(rows, np.float64).reshape(len(rows), len(self.used_columns)).T

    def _parse_uniform_block(self, text: str) -> np.ndarray | None:
        """Parse a block with NumPy, or return None unless every line is a plain row."""
        if 0 not in self.used_columns:  # a comment or a subtotal would pass for a label
            has_comments = any(marker in text for marker in "#/%") and COMMENT.search(text)
            if has_comments or "otal" in text or "OTAL" in text:
                return None
        delimiter = self.layout.dialect.delimiter
        text = self.layout.dialect.normalize(text)
        if self.layout.number_format.decimal_mark == ",":
            text = text.translate(_SWAP_MARKS)
            delimiter = delimiter and delimiter.translate(_SWAP_MARKS)
        lines = text.split("\n")
        try:
            with warnings.catch_warnings(action="ignore"):  # about a block of empty lines
                rows = np.loadtxt(
                    lines, self.row_dtype, delimiter=delimiter, comments=None, quotechar='"', ndmin=1
                )
        except ValueError:
            return None
        if '"' in text and len(rows) != len(lines) - lines.count(""):  # an unclosed quote absorbed rows
            return None
        return np.stack([rows[f"f{index}"] for index in self.used_columns])

    def _parse_line(self, line: str, line_number: int) -> list[float] | None:
        """The values of a row, or None for a line that holds no point."""
        cells = self.layout.dialect.split(line)
        if not any(cells) or COMMENT.match(line):
            return None
        if self._has_valid_width(cells):
            values = [self.layout.number_format.parse(cells[index]) for index in self.used_columns]
            if None not in values:
                return None if self._is_total(cells) else values  # type: ignore[return-value]
        if self._is_annotation(line, cells, line_number) or self._is_total(cells):
            return None
        if not self._has_valid_width(cells):
            raise self._make_width_error(cells, line_number)
        invalid_cell = cells[self.used_columns[values.index(None)]]
        mark_name = "comma" if self.layout.number_format.decimal_mark == "," else "point"
        raise InputError(
            f"line {line_number} has {invalid_cell[:30]!r} in place of a number. Correct or delete that "
            f"line: numbers in this table have a decimal {mark_name}, a leading sign and no unit."
        )

    def _has_valid_width(self, cells: list[str]) -> bool:
        """Surplus cells must be empty, or the words of a trailing description."""
        description_index = self.layout.description_index
        if len(cells) < description_index:
            return False
        if not any(cells[self.layout.column_count :]):
            return True
        return not is_quantity(cells[description_index]) and not is_missing(cells[description_index])

    def _is_annotation(self, line: str, cells: list[str], line_number: int) -> bool:
        """Whether a line that is no valid row is a comment, a caption, a row count or a repeated header."""
        if self.declared_row_count is not None:
            row_count = parse_row_count(line)
            if row_count is not None:
                self.declared_row_count += row_count
                return True
        if line.strip().lstrip("\ufeff") in self.preamble_lines:  # files were concatenated
            return True
        if _SPREADSHEET_VALUE.search(line) or "\0" in line:
            return False
        if line.lstrip().startswith("#"):
            return True
        if count_numbers(line.replace('"', "")) >= 2 or is_quantity(cells[0]):
            return False
        if names_coordinates(cells, allow_phrases=False):
            raise InputError(
                f"line {line_number} is a header that differs from the first lines. "
                "Save the tables as separate files."
            )
        coordinate_cells = [cells[index] for index in self.coordinate_columns if index < len(cells)]
        return len(coordinate_cells) < 3 or not any(map(is_quantity, coordinate_cells))

    def _is_total(self, cells: list[str]) -> bool:
        """Whether a row is labeled `Total`, `Grand total` or `Wall 2 total`."""
        label = self._get_label(cells)
        return bool(label) and label.lower().rstrip(": ").endswith("total")

    def _is_summary(self, cells: list[str]) -> bool:
        """Whether a row of the footer is labeled as a total or a statistic, and not as `Total station`."""
        words = split_words(self._get_label(cells) or "".join(cells[-1:]))
        if not words or "station" in words or (len(words) > 1 and words[-1].isdecimal()):
            return False
        return words[0] in TOTAL_WORDS or words[0] in STATISTIC_WORDS

    def _get_label(self, cells: list[str]) -> str:
        """The text before the first number of a row."""
        words = []
        for cell in cells:
            if is_quantity(cell):
                break
            words.append(cell)
        return " ".join(words).strip()

    def _make_width_error(self, cells: list[str], line_number: int) -> InputError:
        return InputError(
            f"line {line_number} has {len(cells) - cells.count('')} values where the other rows have "
            f"{self.layout.column_count}. If the file is truncated, export or copy it again; "
            "otherwise correct or delete that line."
        )


def _count_rows_before_sum(coordinates: list[np.ndarray]) -> int:
    """The index of a row near the end that is the sum of those above and lies outside them, or the length."""
    row_count = len(coordinates[0])
    first_index = max(row_count - MAX_SUMMARY_ROW_COUNT, MIN_SUMMED_ROW_COUNT)
    sums = np.array([np.nansum(column[:first_index]) for column in coordinates])
    for index in range(first_index, row_count):
        row = np.array([column[index] for column in coordinates])
        if (np.abs(sums - row) <= SUM_TOLERANCE * np.abs(row).max()).all():
            magnitudes = [np.abs(np.nan_to_num(column[:index])).max() for column in coordinates]
            if (np.abs(row) > magnitudes).any() and np.isfinite(row).all():
                return index
        sums += np.nan_to_num(row)
    return row_count
