"""Read a text file in blocks of whole lines, with a limit on the line length."""

import codecs
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from mfn3d.core.errors import InputError

MAX_LINE_LENGTH = 1 << 16  # characters: room for thousands of columns. It is also the size of a block
MAX_QUOTED_LINE_COUNT = 20  # that one quoted cell may span


def open_text(path: Path) -> TextIO:
    """Open UTF-8 text, or UTF-16 that starts with a byte order mark."""
    with path.open("rb") as file:
        is_utf16 = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    return path.open(encoding="utf-16" if is_utf16 else "utf-8-sig", errors="replace")


def read_text_blocks(path: Path) -> Iterator[tuple[int, str]]:
    """Yield the number of each block's first line, and its text. A block ends outside any quoted cell."""
    line_number = 1
    with open_text(path) as file:
        while text := file.read(MAX_LINE_LENGTH):
            for _ in range(MAX_QUOTED_LINE_COUNT):
                line_start = text.rfind("\n") + 1
                text += file.readline(MAX_LINE_LENGTH + 1)
                if len(text[line_start:].removesuffix("\n")) > MAX_LINE_LENGTH:
                    raise _make_line_length_error(line_number + text.count("\n", 0, line_start))
                if '"' not in text or text.count('"') % 2 == 0:
                    break
            yield line_number, text
            line_number += text.count("\n")


def _make_line_length_error(line_number: int) -> InputError:
    return InputError(
        f"line {line_number} is longer than the limit of {MAX_LINE_LENGTH:,} characters. "
        "Export one point on each line."
    )
