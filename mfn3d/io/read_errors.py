"""Errors for unreadable files. Readers give the cause and the remedy; `file_error_context` adds the path."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from mfn3d.core.errors import DegenerateScanError, InputError

MAX_POINT_COUNT = 2**31 - 1  # point indices are int32
MAX_DETAIL_LENGTH = 120  # characters quoted from a library's error message


@contextmanager
def file_error_context(path: Path) -> Iterator[None]:
    """Check that `path` is a non-empty regular file, and prefix it to every error raised while reading."""
    try:
        if not path.exists():
            raise InputError("no such file. Check the name and the directory.")
        if not path.is_file():
            file_type = "a directory" if path.is_dir() else "not a regular file"
            raise InputError(f"this is {file_type}. Give the name of a file.")
        if path.stat().st_size == 0:
            raise InputError("the file is empty. Export or copy it again.")
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror or error}). Check access.") from error
    except MemoryError as error:
        raise InputError(f"{path}: too large for the free memory. Subsample it, or split it.") from error


@contextmanager
def scene_error_context(paths: Sequence[Path]) -> Iterator[None]:
    """Prefix the `paths` of a scene, if it has any, to an error about its points as a whole."""
    try:
        yield
    except DegenerateScanError as error:
        if not paths:
            raise
        others = f" and {len(paths) - 1} more" if len(paths) > 1 else ""
        raise InputError(f"{paths[0]}{others}: {error}") from error


@contextmanager
def parser_error_context(format_name: str) -> Iterator[None]:
    """Report any exception from a third-party parser as a corrupt file.

    Wrap only the library call, so that a bug in this package is not reported as a corrupt file.
    """
    try:
        yield
    except (InputError, MemoryError, PermissionError):
        raise
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0]
        detail = first_line[:MAX_DETAIL_LENGTH] or type(error).__name__
        raise make_corrupt_file_error(f"it is not valid {format_name} ({detail})") from error


def make_corrupt_file_error(cause: str) -> InputError:
    """The error for a file that violates its format."""
    return InputError(f"the file is truncated or damaged: {cause}. Export or copy it again.")


def check_header_count(count: int) -> None:
    """Validate a header's point count. Call this before allocating memory for the points."""
    if not 0 <= count <= MAX_POINT_COUNT:
        raise InputError(
            f"the header claims {count:,} points, and the limit is {MAX_POINT_COUNT:,}. "
            "Export the scan again, in several files if the count is correct."
        )
