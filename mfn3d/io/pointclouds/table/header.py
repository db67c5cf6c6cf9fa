"""Find a table's header in the lines above its rows, and interpret the column names and units."""

import re
from collections.abc import Iterator, Sequence

from mfn3d.core.errors import InputError
from mfn3d.io.pointclouds.column_roles import COLOR_ROLES, NORMAL_ROLES, POSITION_ROLES, ColumnRoles
from mfn3d.io.pointclouds.columns import (
    COLOR_NAMES,
    INTENSITY_NAMES,
    NORMAL_NAMES,
    POSITION_NAMES,
    NameGroups,
    find_column_names,
    normalize_column_name,
)
from mfn3d.io.pointclouds.table.dialects import DIALECTS, Dialect, SplitSample
from mfn3d.io.pointclouds.table.vocabulary import (
    AXIS_WORDS,
    DEGREE_WORDS,
    FILLER_WORDS,
    LATITUDE_WORDS,
    LONGITUDE_WORDS,
    UNIT_LENGTHS,
    find_unit_length,
    find_word_rank,
    split_words,
)

MAX_HEADER_DISTANCE = 50  # non-empty lines between the header and the first row
MAX_HEADER_LENGTH = 8192  # characters; a longer line is not a list of names
MAX_AFFIXED_NAME_COUNT = 32  # the leading names that are searched for a pattern

_COMMENT_PREFIX = re.compile(r"\s*(?:#+(?![,;\t|])|//|%)\s*(?:\w+:\s)?")
_SPACE_WITHIN_NAME = re.compile(r"(?<! ) ++(?=[(\[])|(?<=(?i:point)) (?=(?i:id|no|number|name)\b)")
_PLACEHOLDER_NAME = re.compile(r"[a-z]|\D*\d+", re.IGNORECASE)  # A, V1, Column 2
_UNIT_DECLARATION = re.compile(r"\b(?:units?|einheit|unités?)\s*[:=,;\t]\s*(.*)", re.IGNORECASE)


def find_header(preamble: Sequence[str], sample: SplitSample) -> list[str] | None:
    """The name of each column, from the last line of `preamble` that names coordinates.

    A row of units below that line is appended to the names.
    """
    lines = [line[:MAX_HEADER_LENGTH] for line in preamble if line.strip()][-MAX_HEADER_DISTANCE:]
    for index in reversed(range(len(lines))):
        is_comment = _COMMENT_PREFIX.match(lines[index]) is not None
        misaligned_names = None
        for dialect, names in _split_header_line(lines[index], sample.dialect):
            if not names_coordinates(names, allow_phrases=not is_comment):
                continue
            aligned_names = _align_names(names, sample, dialect)
            if aligned_names:
                return _append_units(aligned_names, lines[index + 1 :], dialect)
            if names_coordinates(names[:4], allow_phrases=False):  # and not a title that mentions x and y
                misaligned_names = misaligned_names or names
        if misaligned_names:
            raise InputError(
                f"its header names {len(misaligned_names)} columns, but its rows have {sample.column_count}. "
                "Name each column, or give --columns. Commas cannot be both decimal marks and separators."
            )
    return None


def find_unrecognized_header(preamble: Sequence[str], sample: SplitSample) -> list[str] | None:
    """The names in the last line of `preamble`, if it has a meaningful one for each numeric column."""
    last_line = next((line for line in reversed(preamble) if line.strip()), "")
    cells = sample.dialect.split(last_line)
    # Between spaces, only a word for each column of a numbered survey is unlikely to be a title.
    is_numbered_survey = len(cells) == sample.column_count > 3 and not sample.has_fractions(0)
    if _COMMENT_PREFIX.match(last_line) or not (sample.dialect.delimiter or is_numbered_survey):
        return None
    names = [cells[index] for index in sample.numeric_columns if index < len(cells) and cells[index]]
    if len(names) < len(sample.numeric_columns) or all(map(_PLACEHOLDER_NAME.fullmatch, names[-3:])):
        return None
    return None if all(_get_content_words(name) == [] for name in names) else names


def names_coordinates(names: Sequence[str], allow_phrases: bool = True) -> bool:
    """Whether `names` include both horizontal coordinates."""
    if not allow_phrases:
        names = [name for name in names if len(_get_content_words(name)) == 1]
    if _find_position_group(names) or _names_longitude_and_latitude(names):
        return True
    return {"x", "y"} <= _find_axis_candidates(names).keys()


def assign_named_roles(names: Sequence[str]) -> ColumnRoles:
    """Find the coordinates and the attributes among the `names` of a table's columns."""
    roles = _find_group(names, NORMAL_NAMES, NORMAL_ROLES) | _find_group(names, COLOR_NAMES, COLOR_ROLES)
    roles |= _find_group(names, INTENSITY_NAMES, ("intensity",))
    is_geographic = _names_longitude_and_latitude(names)
    # Beside longitude and latitude, a name such as `Sigma East` is no coordinate.
    remaining_names = [
        "" if index in roles.values() or (is_geographic and len(_get_content_words(name)) > 1) else name
        for index, name in enumerate(names)
    ]
    candidates = _find_axis_candidates(remaining_names)
    if len(candidates) < 3:
        exact_roles = _find_position_group(remaining_names)
        candidates = {axis: [index] for axis, index in exact_roles.items()} or candidates
    horizontal_names = [names[candidates[axis][0]] for axis in "xy" if axis in candidates]
    has_angle_unit = any(word in DEGREE_WORDS for name in horizontal_names for word in split_words(name))
    if has_angle_unit or (is_geographic and len(horizontal_names) < 2):
        raise InputError(
            "its header names longitude and latitude, and degrees are not lengths. "
            "Reproject the points, to UTM for example, with PDAL or QGIS."
        )
    for axis in POSITION_ROLES:
        indices = candidates.get(axis, [])
        if len(indices) != 1:
            matches = " and ".join(f"column {index + 1} ({names[index][:30]!r})" for index in indices[:2])
            cause = f"{matches} may both be {axis}" if indices else f"no column is named {axis}"
            raise InputError(f"its header is ambiguous: {cause}. Give --columns, as in -,x,y,z.")
        roles[axis] = indices[0]
    return roles


def find_declared_unit(preamble: Sequence[str]) -> float | None:
    """The length in meters of the unit in a line such as `Units: mm`."""
    for line in preamble[-MAX_HEADER_DISTANCE:]:
        declaration = _UNIT_DECLARATION.search(line[:MAX_HEADER_LENGTH])
        if declaration:
            return find_unit_length(re.split(r"[,;]", declaration[1])[0])
    return None


def _split_header_line(line: str, row_dialect: Dialect) -> Iterator[tuple[Dialect, list[str]]]:
    """Split a line in each dialect, since a header may have another delimiter than its rows."""
    prefix = _COMMENT_PREFIX.match(line)
    line = line[prefix.end() :] if prefix else line
    for dialect in dict.fromkeys([row_dialect, *DIALECTS]):
        if dialect.delimiter is None:
            yield dialect, dialect.split(_SPACE_WITHIN_NAME.sub("_", line))
            yield dialect, re.split(r"\s{2,}|\t", line.strip())  # aligned columns, whose names have spaces
        else:
            yield dialect, dialect.split(line)


def _align_names(names: list[str], sample: SplitSample, dialect: Dialect) -> list[str] | None:
    """One name for each column, or None if `names` cannot be matched to the columns."""
    column_count = sample.column_count
    extra_count = column_count - len(names)
    if extra_count > 0 and sample.dialect.delimiter is None and 0 not in sample.numeric_columns:
        # A leading label has spaces, as in `Station 1`.
        has_fractions = [sample.has_fractions(index) for index in range(1, extra_count + 2)]
        if has_fractions[-1] and not any(has_fractions[:-1]):
            return [""] * extra_count + names
    if extra_count == 1 and sample.numeric_columns[-1] == len(names):
        # R, and a `#` above point numbers, leave the first column unnamed.
        first_column = sample.get_column(0)
        is_index = len(set(first_column)) == len(first_column) > 1 and all(map(str.isdecimal, first_column))
        has_only_integers = all(cell.lstrip("-").isdecimal() for cell in sample.get_column(1))
        return ["", *names] if is_index and not has_only_integers else None
    if len(names) <= sample.numeric_columns[-1]:
        return None
    # Rows may omit a trailing description. Elsewhere, a surplus word would shift the names.
    surplus_names = [name for name in names[column_count:] if name]
    if surplus_names and (len(surplus_names) > 1 or _find_axis_candidates(surplus_names)):
        return None
    if surplus_names and dialect.delimiter is None and _find_axis_candidates(names[:2]) == {}:
        return None
    return (names + [""] * column_count)[:column_count]


def _append_units(names: list[str], following_lines: Sequence[str], dialect: Dialect) -> list[str]:
    for line in following_lines:
        units = dialect.split(line.lstrip("#/% "))
        if len(units) >= 3 and (dialect.delimiter or len(units) == len(names)):
            units = [unit if find_unit_length(unit) or _is_degree_unit(unit) else "" for unit in units]
            units += [""] * len(names)
            names = [f"{name} ({unit})" if unit else name for name, unit in zip(names, units, strict=False)]
    return names


def _is_degree_unit(text: str) -> bool:
    return any(word in DEGREE_WORDS for word in split_words(text))


def _get_content_words(name: str) -> list[str]:
    return [
        word
        for word in split_words(name)
        if word not in FILLER_WORDS and word not in UNIT_LENGTHS and word not in DEGREE_WORDS
    ]


def _names_longitude_and_latitude(names: Sequence[str]) -> bool:
    words = [word for name in names for word in split_words(name)]
    return all(
        any(find_word_rank(word, vocabulary) is not None for word in words)
        for vocabulary in (LONGITUDE_WORDS, LATITUDE_WORDS)
    )


def _find_axis_candidates(names: Sequence[str]) -> dict[str, list[int]]:
    """For each axis that `names` mention, the indices of the names that match it best."""
    matches: dict[str, list[tuple[tuple[int, int], int]]] = {}
    for index, name in enumerate(names):
        words = _get_content_words(name)
        # The longest word decides, as in `X (Northing)`. An initial counts only by itself.
        for word in sorted(words, key=len, reverse=True):
            ranks = {axis: find_word_rank(word, vocabulary) for axis, vocabulary in AXIS_WORDS.items()}
            found = [(axis, rank) for axis, rank in ranks.items() if rank is not None]
            if found and (len(words) == 1 or word not in ("e", "n", "h")):
                axis, rank = found[0]
                matches.setdefault(axis, []).append(((len(words), rank), index))
                break
    candidates = {}
    for axis, scored_indices in matches.items():
        best_score = min(score for score, _ in scored_indices)
        candidates[axis] = [index for score, index in scored_indices if score == best_score]
    return candidates


def _find_position_group(names: Sequence[str]) -> ColumnRoles:
    """The coordinates under a known spelling, or under names that differ only in x, y and z: `xw yw zw`."""
    groups: list[tuple[str, ...]] = list(POSITION_NAMES)
    for name in map(normalize_column_name, names[:MAX_AFFIXED_NAME_COUNT]):
        if name.count("x") == 1:
            groups.append(tuple(name.replace("x", axis) for axis in POSITION_ROLES))
    return _find_group(names, groups, POSITION_ROLES)


def _find_group(names: Sequence[str], groups: NameGroups, roles: tuple[str, ...]) -> ColumnRoles:
    found_names = find_column_names(names, groups) or ()
    return {role: names.index(name) for role, name in zip(roles, found_names, strict=False)}
