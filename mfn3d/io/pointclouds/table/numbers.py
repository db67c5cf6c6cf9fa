"""Numbers as people and spreadsheets write them: decimal marks, thousands separators and missing values."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from math import nan

from mfn3d.core.errors import InputError

MISSING_VALUES = {"", "-", "na", "n/a", "#n/a", "null", "none", "1.#qnan", "-1.#ind", "-nan(ind)"}
OTHER_MARK = {".": ",", ",": "."}
GROUP_SPACES = " '’\u00a0\u202f"  # thousands separators that are never decimal marks

_SIGN = "[-+−]?"
_EXPONENT = r"(?:(?:[eE][-+]?|[dD][-+])\d+)?"  # Fortran writes 1.0D+02


def _create_number_pattern(decimal_mark: str) -> str:
    plain = rf"(?:\d+(?:[{decimal_mark}]\d*)?|[{decimal_mark}]\d+){_EXPONENT}"
    groups = rf"[1-9]\d{{0,2}}(?:(?:[{OTHER_MARK[decimal_mark]}]\d{{3}})+|(?:[{GROUP_SPACES}]\d{{3}})+)"
    return rf"{_SIGN}(?:{plain}|{groups}(?:[{decimal_mark}]\d*)?|(?i:nan|inf|infinity))"


_NUMBER_BY_MARK = {mark: re.compile(_create_number_pattern(mark)) for mark in OTHER_MARK}
_TO_PYTHON_SYNTAX = {
    mark: str.maketrans(f"{mark}−dD", ".-ee", other_mark + GROUP_SPACES)
    for mark, other_mark in OTHER_MARK.items()
}
_NUMBER = re.compile(f"{_create_number_pattern('.')}|{_create_number_pattern(',')}")
_AMBIGUOUS_NUMBER = re.compile(rf"{_SIGN}[1-9]\d{{0,2}}[.,]\d{{3}}")  # 1,234 is also 1234
# A quantity in brackets, with a unit or a trailing minus, or in degrees and minutes.
_DECORATED_NUMBER = re.compile(
    rf"[(\[]*(?:{_NUMBER.pattern})\s?(?:[)\]]+|-|[mck]?m|ft|feet|in|['\"]|°.*)?", re.IGNORECASE
)


@dataclass(frozen=True)
class NumberFormat:
    decimal_mark: str = "."
    has_grouped_integers: bool = False  # with a decimal point, 1,234 is 1234 and not an error
    is_assumed: bool = False  # no sampled cell shows whether its mark is decimal or a thousands separator

    def parse(self, cell: str) -> float | None:
        """The value of a cell: NaN if it is missing, and None if it is not a number in this format."""
        if not cell.isascii():
            cell = unicodedata.normalize("NFKC", cell)
        if not _NUMBER_BY_MARK[self.decimal_mark].fullmatch(cell):
            return nan if is_missing(cell) else None
        may_be_decimal = OTHER_MARK[self.decimal_mark] in cell and _AMBIGUOUS_NUMBER.fullmatch(cell)
        if may_be_decimal and not self.has_grouped_integers:
            return None
        return float(cell.translate(_TO_PYTHON_SYNTAX[self.decimal_mark]))


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING_VALUES


def is_number(cell: str) -> bool:
    """Whether a cell is a number in any format."""
    return _NUMBER.fullmatch(cell) is not None


def is_quantity(cell: str) -> bool:
    """Whether a cell is a number, even one that cannot be parsed. Its column must not pass for labels."""
    return _DECORATED_NUMBER.fullmatch(cell) is not None


def detect_number_format(columns: Sequence[Sequence[str]], do_commas_group: bool) -> NumberFormat:
    """Choose the decimal mark under which the most cells of the numeric `columns` are valid.

    `do_commas_group` is the assumption to make if every cell is valid under both.
    """
    marked_cells = [cell for column in columns for cell in column if "." in cell or "," in cell]
    comma_cells = [cell for cell in marked_cells if "," in cell]
    decisive_cells = [cell for cell in marked_cells if not _AMBIGUOUS_NUMBER.fullmatch(cell)]
    votes = {
        mark: sum(pattern.fullmatch(cell) is not None for cell in decisive_cells)
        for mark, pattern in _NUMBER_BY_MARK.items()
    }
    is_assumed = bool(marked_cells) and not any(votes.values())
    if is_assumed:
        decimal_mark = "," if 2 * len(comma_cells) > len(marked_cells) and not do_commas_group else "."
    else:
        decimal_mark = max(votes, key=votes.__getitem__)
    grouped_columns = [column for column in columns if OTHER_MARK[decimal_mark] in "".join(column)]
    is_grouped = [_has_thousands_separators(column, decimal_mark) for column in grouped_columns]
    return NumberFormat(decimal_mark, bool(is_grouped) and all(is_grouped), is_assumed)


def _has_thousands_separators(column: Sequence[str], decimal_mark: str) -> bool:
    """Whether the other mark in a column groups digits, as opposed to being a mistyped decimal mark."""
    fractions = [cell for cell in column if decimal_mark in cell]
    return not fractions or any(OTHER_MARK[decimal_mark] in cell for cell in fractions)


def check_assumed_format(
    number_format: NumberFormat, coordinates: Sequence[str], delimiter: str | None
) -> None:
    """Refuse coordinate cells in which the mark may be decimal or a thousands separator.

    Three fixed decimals put a mark in every cell, and thousands separators only in those above 999.
    """
    marked_cells = [cell for cell in coordinates if _AMBIGUOUS_NUMBER.fullmatch(cell)]
    if not number_format.is_assumed or not marked_cells:
        return
    integers = [cell.lstrip("-+") for cell in coordinates if cell.lstrip("-+").isdecimal()]
    example = marked_cells[0]
    if number_format.decimal_mark not in example:
        is_ambiguous = not integers
    elif any(len(integer) > 3 for integer in integers):
        is_ambiguous = False
    elif number_format.decimal_mark == ",":
        is_ambiguous = bool(integers)
    else:  # the delimiters of spreadsheets in locales that group with points
        is_ambiguous = delimiter in (";", "\t") and any(len(integer) == 3 for integer in integers)
    if is_ambiguous:
        mark_name = "comma" if "," in example else "point"
        raise InputError(
            f"{example!r} is ambiguous: its {mark_name} may be a decimal mark or a thousands separator. "
            "Save the table without thousands separators, and with four decimals."
        )
