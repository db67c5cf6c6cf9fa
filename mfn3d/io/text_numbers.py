"""Bulk conversion between text and numbers."""

import os
import re
from typing import BinaryIO

import numpy as np

from mfn3d.io.read_errors import make_corrupt_file_error

BATCH_ROW_COUNT = 1 << 14  # rows per formatting call: about a megabyte of text
MAX_HEADER_LINE_BYTES = 1 << 16  # room for a comment with a CRS
MAX_HEADER_LINE_COUNT = 2000  # a Gaussian splat's PLY header has 66


def read_header_line(file: BinaryIO) -> str:
    """Read a line of a text header that may precede binary data. It ends in LF, CRLF or CR."""
    line = file.readline(MAX_HEADER_LINE_BYTES)
    line_end = re.search(rb"\r(?!\r?\n)", line)
    if line_end:
        file.seek(line_end.end() - len(line), os.SEEK_CUR)
        line = line[: line_end.end()]
    elif len(line) == MAX_HEADER_LINE_BYTES:
        raise make_corrupt_file_error(f"a header line exceeds the limit of {MAX_HEADER_LINE_BYTES:,} bytes")
    return line.decode("utf-8-sig", errors="replace")


def parse_numbers(text: bytes, first_line: int | None) -> np.ndarray:
    """Parse whitespace-separated numbers to float64 [N].

    `first_line` is the line number of the start of `text` in its file, for error messages.
    """
    if not text or text.isspace():
        return np.empty(0)
    try:
        return np.fromstring(text, sep=" ")
    except ValueError as error:
        raise make_corrupt_file_error(_describe_invalid_token(text, first_line)) from error


def _describe_invalid_token(text: bytes, first_line: int | None) -> str:
    for token in re.finditer(rb"\S+", text):
        try:
            float(token[0])
        except ValueError:
            line_offset = text.count(b"\n", 0, token.start())
            location = "it" if first_line is None else f"line {first_line + line_offset}"
            return f"{location} has {token[0][:20].decode(errors='replace')!r} in place of a number"
    return "it has text in place of a number"


def write_rows(file: BinaryIO, template: str, *tables: np.ndarray) -> None:
    """Write one `template` line for each row of the column-stacked `tables`, each [N] or [N, K].

    Formatting many rows in one call is several times as fast as `np.savetxt`.
    """
    for start in range(0, len(tables[0]), BATCH_ROW_COUNT):
        rows = np.column_stack([table[start : start + BATCH_ROW_COUNT] for table in tables])
        file.write(template.encode() * len(rows) % tuple(rows.ravel().tolist()))
