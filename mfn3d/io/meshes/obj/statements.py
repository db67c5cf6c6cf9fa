"""The statements of an OBJ file, classified and parsed in bulk."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mfn3d.io.meshes.text import (
    NEWLINE,
    SPACE,
    check_lines,
    find_tokens,
    read_text_bytes,
    remove_comments,
)
from mfn3d.io.read_errors import make_corrupt_file_error

SLASH = ord("/")
NO_INDEX = -1


class Polygons(NamedTuple):
    """P faces with C corners in all. Indices start at 0."""

    corner_counts: np.ndarray  # int64 [P]
    line_indices: np.ndarray  # int64 [P]
    vertex_indices: np.ndarray  # int64 [C]
    uv_indices: np.ndarray  # int64 [C], or NO_INDEX


class Statements:
    """The lines of an OBJ file, by their keywords."""

    def __init__(self, path: Path) -> None:
        text = read_text_bytes(path)
        if b"\\\n" in text:
            text = _join_continued_lines(text)
        self._index_lines(text)
        if (self._first_characters <= SPACE).sum() > (self._first_characters == NEWLINE).sum():
            self._index_lines(re.sub(rb"(?m)^[\0-\t\v- ]+", b"", text))  # remove indentation

    def _index_lines(self, text: bytes) -> None:
        self.text = text
        self._characters = np.frombuffer(text, np.uint8)
        self._line_ends = np.flatnonzero(self._characters == NEWLINE)
        self._line_starts = np.concatenate([[0], self._line_ends[:-1] + 1])
        self._first_characters = self._characters[self._line_starts]

    def find_lines(self, keyword: bytes) -> np.ndarray:
        """The indices of the lines that start with `keyword`, which is in lower case, in either case."""
        lines = np.flatnonzero(self._first_characters | 0x20 == keyword[0])
        for position, character in enumerate(keyword[1:], 1):
            lines = lines[self._characters[self._line_starts[lines] + position] | 0x20 == character]
        return lines[self._characters[self._line_starts[lines] + len(keyword)] <= SPACE]

    def list_arguments(self, keyword: bytes) -> list[bytes]:
        """What follows `keyword` on each of its lines."""
        lines = self.find_lines(keyword)
        spans = zip(self._line_starts[lines] + len(keyword), self._line_ends[lines], strict=True)
        return [self.text[start:end].strip() for start, end in spans]

    def extract_arguments(self, keyword: bytes) -> bytes:
        """The text without `keyword`, and with every other line left empty so that line numbers are kept."""
        lines = self.find_lines(keyword)
        is_selected_line = np.zeros(len(self._line_starts), bool)
        is_selected_line[lines] = True
        is_selected = np.repeat(is_selected_line, self._line_ends - self._line_starts + 1)
        is_selected[self._line_ends] = True
        for position in range(len(keyword)):
            is_selected[self._line_starts[lines] + position] = False
        return self._characters[is_selected].tobytes()

    def parse_polygons(self) -> Polygons:
        """The `f` statements, whose corners are `v`, `v/vt`, `v//vn` or `v/vt/vn`."""
        text = remove_comments(self.extract_arguments(b"f"))
        numbers_text = text.replace(b"/", b" ")
        number_offsets, number_counts = find_tokens(numbers_text)
        numbers = _parse_indices(numbers_text, len(number_offsets))
        number_lines = np.repeat(np.arange(len(number_counts)), number_counts)

        # The character before a number tells its role: whitespace, one slash or two slashes.
        characters = np.frombuffer(text, np.uint8)
        is_vertex = characters[number_offsets - 1] != SLASH
        is_uv = ~is_vertex & (characters[number_offsets - 2] != SLASH) & np.roll(is_vertex, 1)
        corner_lines = number_lines[is_vertex]
        vertex_indices = self._resolve_indices(numbers[is_vertex], corner_lines, b"v")
        check_lines(vertex_indices != NO_INDEX, corner_lines + 1, "uses a vertex that does not exist")
        uv_indices = np.full(len(vertex_indices), NO_INDEX)
        uv_corners = np.cumsum(is_vertex)[is_uv] - 1
        uv_indices[uv_corners] = self._resolve_indices(numbers[is_uv], number_lines[is_uv], b"vt")

        face_lines = self.find_lines(b"f")
        corner_counts = np.bincount(corner_lines, minlength=len(number_counts))[face_lines]
        # Elsewhere, a face with two corners is a degenerate one that an exporter left in.
        if len(face_lines) and face_lines[-1] == self._find_last_line() and corner_counts[-1] < 3:
            raise make_corrupt_file_error("its last line is incomplete")
        return Polygons(corner_counts, face_lines, vertex_indices, uv_indices)

    def _find_last_line(self) -> int:
        return int(np.flatnonzero(self._first_characters != NEWLINE)[-1])

    def _resolve_indices(self, numbers: np.ndarray, lines: np.ndarray, keyword: bytes) -> np.ndarray:
        """Positive numbers count from 1, and negative ones back from their line. Others give NO_INDEX."""
        target_lines = self.find_lines(keyword)
        indices = numbers - 1
        is_relative = numbers < 0
        indices[is_relative] = np.searchsorted(target_lines, lines[is_relative]) + numbers[is_relative]
        indices[(indices < 0) | (indices >= len(target_lines))] = NO_INDEX
        return indices


def _join_continued_lines(text: bytes) -> bytes:
    """A backslash continues a line, unless it ends a comment, where it is part of a Windows path."""
    text = re.sub(rb"#[^\n]*", lambda comment: comment[0].rstrip(b"\\"), text)
    return text.replace(b"\\\n", b" ") + b"\n"  # the last line may be continued too


def _parse_indices(text: bytes, count: int) -> np.ndarray:
    """int64 [count]. Parsing integers is several times as fast as parsing floats."""
    try:
        indices = np.fromstring(text, np.int64, sep=" ") if count else np.empty(0, np.int64)
    except ValueError:
        indices = None
    if indices is not None and len(indices) == count:
        return indices
    invalid_token = re.search(rb"(?<!\S)(?![-+]?\d+(?!\S))\S+", text)
    assert invalid_token is not None
    line_number = text.count(b"\n", 0, invalid_token.start()) + 1
    shown_token = invalid_token[0][:20].decode(errors="replace")
    raise make_corrupt_file_error(f"line {line_number} has {shown_token!r} in place of an index")
