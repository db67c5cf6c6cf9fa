"""Finding the files that other files refer to, whichever system wrote the reference."""

import os
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

from mfn3d.core.errors import InputError, warn_about_input

MAX_REFERENCE_LENGTH = 1024  # characters: the longest path on macOS, and four times Windows's default
MAX_TRAILING_PART_COUNT = 4  # of a path from another machine, which may be a path in this project
MAX_LISTED_PATH_COUNT = 3  # in one message


def parse_reference(reference: str) -> Path:
    """The path in `reference`, which may use either kind of slash."""
    if len(reference) > MAX_REFERENCE_LENGTH:
        raise InputError(
            f"a path has {len(reference):,} characters, and the limit is {MAX_REFERENCE_LENGTH:,}."
        )
    try:
        is_valid = b"\0" not in os.fsencode(reference)
    except UnicodeEncodeError:
        is_valid = False
    if not is_valid:
        raise InputError(f"the path {reference!a} has a character that no file name can have. Correct it.")
    return Path(reference.replace("\\", "/"))


def is_absolute_reference(reference: Path) -> bool:
    """Whether `reference` is absolute on POSIX or on Windows."""
    return bool(PureWindowsPath(reference).anchor)


def list_trailing_paths(reference: Path) -> list[Path]:
    """`a/b/c`, `b/c` and `c` for `/a/b/c`: where the file may be after its project was copied elsewhere."""
    windows_path = PureWindowsPath(reference)
    parts = windows_path.parts[1:] if windows_path.anchor else windows_path.parts
    parts = parts[-MAX_TRAILING_PART_COUNT:]
    return [Path(*parts[start:]) for start in range(len(parts)) if ".." not in parts[start:]]


def warn_about_external_files(source: Path, directory: Path, paths: Iterable[Path]) -> None:
    """Report those of the `paths` that `source` refers to which are outside `directory`, even by a link."""
    root = directory.resolve()
    real_paths = map(Path.resolve, dict.fromkeys(paths))
    external_paths = [path for path in real_paths if not path.is_relative_to(root)]
    if external_paths:
        warn_about_input(f"{source} refers to files outside its directory: {describe_paths(external_paths)}.")


def describe_paths(paths: Iterable[Path | str]) -> str:
    """The first few of the distinct `paths`, and the count of the others."""
    names = list(dict.fromkeys(map(str, paths)))
    omitted_count = len(names) - MAX_LISTED_PATH_COUNT
    listed_names = ", ".join(names[:MAX_LISTED_PATH_COUNT])
    return f"{listed_names} and {omitted_count:,} more" if omitted_count > 0 else listed_names


class FileFinder:
    """Looks files up without regard to case, as Windows and macOS do. Each directory is listed once."""

    def __init__(self) -> None:
        self._names_by_directory: dict[Path, dict[str, str]] = {}

    def find_file(self, directory: Path, reference: Path) -> Path | None:
        """The regular file at `reference`, relative to `directory`. The exact spelling takes precedence."""
        if os.path.isfile(directory / reference):  # noqa: PTH113 (Path.is_file raises for long names on 3.12)
            return directory / reference
        if is_absolute_reference(reference):
            return None
        path = directory
        for part in reference.parts:
            name = part if part == ".." else self._get_names(path).get(part.casefold())
            if name is None:
                return None
            path /= name
        return path if os.path.isfile(path) else None  # noqa: PTH113

    def _get_names(self, directory: Path) -> dict[str, str]:
        """The names in `directory`, by their case-folded form."""
        if directory not in self._names_by_directory:
            try:
                names = [path.name for path in directory.iterdir()]
            except OSError:
                names = []
            self._names_by_directory[directory] = {name.casefold(): name for name in sorted(names)}
        return self._names_by_directory[directory]
