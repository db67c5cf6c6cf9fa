"""Vectorized tokenization for the text mesh formats."""

import codecs
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mfn3d.io.read_errors import make_corrupt_file_error
from mfn3d.io.text_numbers import parse_numbers

NEWLINE, SPACE = ord("\n"), ord(" ")


class NumberLines(NamedTuple):
    """The numbers on the L lines of a text that have any."""

    values: np.ndarray  # float64 [sum of counts]
    counts: np.ndarray  # int64 [L]
    line_numbers: np.ndarray  # int64 [L], from 1

    @property
    def offsets(self) -> np.ndarray:
        """int64 [L]: the index in `values` of each line's first number."""
        return np.cumsum(self.counts) - self.counts

    def gather_columns(self, lines: np.ndarray | slice, first_column: int, column_count: int) -> np.ndarray:
        """float64 [lines, column_count]. Each of the `lines` must have those columns."""
        return self.values[self.offsets[lines, None] + np.arange(first_column, first_column + column_count)]


def read_text_bytes(path: Path) -> bytes:
    """The text of a file with no byte order mark, and with a line feed at the end of every line."""
    data = path.read_bytes()
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", errors="replace").encode()
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    # Files that were concatenated have a byte order mark at the start of each part.
    data = data.replace(codecs.BOM_UTF8, b"").removesuffix(b"\x1a")  # MS-DOS's end-of-file marker
    return data if data.endswith(b"\n") else data + b"\n"


def remove_comments(text: bytes) -> bytes:
    return re.sub(rb"#[^\n]*", b"", text) if b"#" in text else text


def find_tokens(text: bytes) -> tuple[np.ndarray, np.ndarray]:
    """The offsets [T] of the whitespace-separated tokens, and the token count [L] of every line."""
    characters = np.frombuffer(text, np.uint8)
    is_token_start = characters > SPACE
    is_token_start[1:] &= characters[:-1] <= SPACE
    token_offsets = np.flatnonzero(is_token_start)
    line_ends = np.flatnonzero(characters == NEWLINE)
    return token_offsets, np.diff(np.searchsorted(token_offsets, line_ends), prepend=0)


def parse_number_lines(text: bytes) -> NumberLines:
    """Parse a text that holds only numbers and comments, and ends in a line feed."""
    text = remove_comments(text)
    if b"," in text and b"." not in text:  # exporters that print in the user's locale
        text = text.replace(b",", b".")
    _, counts = find_tokens(text)
    values = parse_numbers(text, first_line=1)
    if len(values) != counts.sum():
        raise make_corrupt_file_error("it has text in place of a number")
    line_indices = np.flatnonzero(counts)
    return NumberLines(values, counts[line_indices], line_indices + 1)


def check_lines(is_valid: np.ndarray, line_numbers: np.ndarray, problem: str) -> None:
    """Refuse the file, naming the first line that is not valid and its `problem`."""
    if not is_valid.all():
        raise make_corrupt_file_error(f"line {line_numbers[is_valid.argmin()]} {problem}")
