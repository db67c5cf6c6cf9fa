"""Split lines into cells, and choose the delimiter."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from mfn3d.io.pointclouds.table.numbers import is_missing, is_number, is_quantity
from mfn3d.io.pointclouds.text_blocks import MAX_QUOTED_LINE_COUNT

MIN_ROW_FRACTION = 0.9  # of the rows that the best dialect finds; a title may pass for a row in another

# `#3` may be a label, and `#N/A` and `#DIV/0!` are spreadsheet values.
COMMENT = re.compile(r"^[ \t]*(?://|%|#(?!\S)|#(?:#|[-+]?\d*\.\d))", re.MULTILINE)
_TRAILING_COMMENT = re.compile(r"(?<![^\W\d])\s#\s")  # not after a letter, as in `Pole # 3`
_NO_BREAK_GROUP_SPACE = re.compile(r"(?<=\d)[\u00a0\u202f](?=\d{3}(?!\d))")
_OPEN_QUOTED_CELL = re.compile(r'(?:^|[,;\t])"(?:[^",;\s]|"")(?:[^"]|"")*$')
_END_OF_QUOTED_CELL = re.compile(r'(?:[^"]|"")*+"(?:[,;\t]|$)')
_ANY_DELIMITER = re.compile(r"[\s,;|]+")


@dataclass(frozen=True)
class Dialect:
    delimiter: str | None  # None is any run of white space
    aliases: tuple[str, ...] = ()  # other strings that act as the delimiter

    def normalize(self, text: str) -> str:
        """Rewrite `text` so that `delimiter` alone separates its cells."""
        if self.delimiter is None and not text.isascii() and " " in text:
            text = _NO_BREAK_GROUP_SPACE.sub("", text)
        for alias in self.aliases:
            text = text.replace(alias, self.delimiter or " ")
        return text

    def split(self, line: str) -> list[str]:
        """The cells of a line, without quotes, padding or a trailing comment."""
        comment = _TRAILING_COMMENT.search(line, line.rfind('"') + 1) if "#" in line else None
        line = self.normalize(line[: comment.start()] if comment else line)
        if '"' not in line:
            cells = line.split(self.delimiter)
        elif self.delimiter is None:
            cells = [cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+', line)]
        else:
            try:
                cells = next(csv.reader([line], delimiter=self.delimiter, skipinitialspace=True))
            except csv.Error:
                cells = [line]
        return [cell.strip() for cell in cells]


WHITE_SPACE = Dialect(None)
COMMA = Dialect(",")
COMMA_AND_SPACE = Dialect(";", aliases=(", ", ",\t"))  # between numbers with decimal commas
MIXED = Dialect(None, aliases=(",", ";"))
# In order of preference: a character that is rare in labels and numbers is the stronger evidence.
DIALECTS = (Dialect(";"), Dialect("\t"), Dialect("|"), COMMA_AND_SPACE, COMMA, WHITE_SPACE, MIXED)


@dataclass(frozen=True)
class SplitSample:
    """The sampled lines that are rows under one dialect."""

    dialect: Dialect
    rows: list[list[str]]  # each has a cell in every numeric column
    numeric_columns: list[int]
    column_count: int  # in most rows

    def get_column(self, index: int) -> list[str]:
        return [cells[index] if index < len(cells) else "" for cells in self.rows]

    def has_fractions(self, index: int) -> bool:
        return any("." in cell or "," in cell for cell in self.get_column(index))


def count_numbers(line: str) -> int:
    """The number of numbers in a line, whatever separates them."""
    return sum(map(is_number, _ANY_DELIMITER.split(line)))


def join_quoted_lines(lines: Sequence[str]) -> list[str]:
    """Join the lines of each cell that has line breaks. Empty lines replace them, to keep line numbers."""
    joined = list(lines)
    for start, line in enumerate(joined):
        if line.count('"') % 2 == 0 or not _OPEN_QUOTED_CELL.search(line):
            continue
        following_indices = range(start + 1, min(start + MAX_QUOTED_LINE_COUNT, len(joined)))
        end = next((index for index in following_indices if joined[index].count('"') % 2), None)
        if end is not None and _END_OF_QUOTED_CELL.match(joined[end]):
            joined[start : end + 1] = [" ".join(joined[start : end + 1])] + [""] * (end - start)
    return joined


def detect_dialect(lines: Sequence[str]) -> SplitSample | None:
    """Split `lines` with the preferred dialect of those that find the most rows of three numbers or more."""
    lines = [line for line in lines if not COMMENT.match(line)]
    text = "\n".join(lines)
    samples = [_split_sample(lines, dialect) for dialect in DIALECTS if _may_apply(dialect, text)]
    samples = [sample for sample in samples if sample.rows and _is_consistent(sample)]
    if not samples:
        return None
    min_row_count = MIN_ROW_FRACTION * max(len(sample.rows) for sample in samples)
    # The rows that only MIXED finds are malformed, so it is the last resort.
    candidates = [
        sample for sample in samples if len(sample.rows) >= min_row_count or sample.dialect == MIXED
    ]
    return next((sample for sample in candidates if not _has_unsplit_numbers(sample)), candidates[0])


def _may_apply(dialect: Dialect, text: str) -> bool:
    if dialect == MIXED:  # commas are delimiters only if the decimal mark is a point
        return "." in text and " " in text and any(alias in text for alias in dialect.aliases)
    return dialect == WHITE_SPACE or any(
        string in text for string in dialect.aliases or [dialect.delimiter or ""]
    )


def _split_sample(lines: Sequence[str], dialect: Dialect) -> SplitSample:
    rows, row_patterns = [], []
    for line in lines:
        cells = dialect.split(line)
        pattern = tuple(None if is_missing(cell) else is_quantity(cell) for cell in cells)
        if pattern.count(True) >= 3:
            rows.append(cells)
            row_patterns.append(pattern)
    if not rows:
        return SplitSample(dialect, [], [], 0)
    column_count = Counter(map(len, rows)).most_common(1)[0][0]
    votes = [0] * column_count
    for pattern, row_count in Counter(row_patterns).items():
        for index, is_numeric in enumerate(pattern[:column_count]):
            votes[index] += 0 if is_numeric is None else row_count if is_numeric else -row_count
    numeric_columns = [index for index, vote in enumerate(votes) if vote > 0]
    if len(numeric_columns) < 3:
        return SplitSample(dialect, [], [], 0)
    rows = [
        cells
        for cells, pattern in zip(rows, row_patterns, strict=True)
        if len(cells) > numeric_columns[-1] and sum(pattern[index] is True for index in numeric_columns) >= 3
    ]
    return SplitSample(dialect, rows, numeric_columns, column_count)


def _is_consistent(sample: SplitSample) -> bool:
    """COMMA_AND_SPACE differs from COMMA only if numbers have commas."""
    if sample.dialect != COMMA_AND_SPACE:
        return True
    return any("," in cell for index in sample.numeric_columns for cell in sample.get_column(index))


def _has_unsplit_numbers(sample: SplitSample) -> bool:
    """Whether most rows have a cell with several numbers, which another delimiter separates."""

    def is_unsplit(cell: str) -> bool:
        pieces = _ANY_DELIMITER.split(cell)
        if len(pieces) < 2 or not all(map(is_number, pieces)):
            return False
        # `1,125 200,5` has two decimal commas, and not the number `125 200`.
        return not is_number(cell) or (sample.dialect == COMMA and " " in cell and "." not in cell)

    return 2 * sum(any(map(is_unsplit, cells)) for cells in sample.rows) > len(sample.rows)
