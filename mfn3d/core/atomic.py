"""Atomic file writes, and validation of output paths before the work starts."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Protocol

from mfn3d.core.errors import InputError

type PathLike = str | os.PathLike[str]


class Transaction(Protocol):
    def stage(self, target: Path, temporary: Path) -> bool:
        """Take ownership of the complete file `temporary`, or return False if `target` is not an output."""


active_transaction: ContextVar[Transaction | None] = ContextVar("active_transaction", default=None)


@contextmanager
def atomic_write(path: PathLike) -> Iterator[Path]:
    """Yield a temporary file with the suffix of `path`, which replaces `path` if the block succeeds.

    A replaced file keeps its mode. If `path` is an output of the active `OutputTransaction`, the replacement
    is deferred until that commits.
    """
    target = resolve_target(path)
    temporary = make_temporary_path(target).with_suffix(Path(path).suffix)
    is_staged = False
    try:
        replaces_file = target.is_file()
        temporary.touch(0o600 if replaces_file else 0o666, exist_ok=False)  # the old file may be private
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())  # some file systems report a full disk only here
        if replaces_file:
            with suppress(OSError):  # FAT and some network file systems have no modes
                shutil.copymode(target, temporary)
        transaction = active_transaction.get()
        is_staged = transaction is not None and transaction.stage(target, temporary)
        if not is_staged:
            temporary.replace(target)
    except OSError as error:
        raise make_write_error(path, error) from error
    finally:
        if not is_staged:
            with suppress(OSError):
                temporary.unlink()


def check_outputs(outputs: Iterable[PathLike], inputs: Iterable[PathLike], overwrite: bool) -> None:
    """Raise an InputError for an output that is unwritable, is an input, or exists without `overwrite`.

    `inputs` is iterated only if an output exists.
    """
    get_input_ids = cache(lambda: {_get_file_id(Path(path)) for path in inputs if Path(path).is_file()})
    targets: set[Path] = set()
    for output in outputs:
        target = resolve_target(output)
        if target in targets:
            raise InputError(f"{output}: two outputs have this name. Give each a different name.")
        targets.add(target)
        try:
            if target.exists():
                _check_replaceable(Path(output), get_input_ids(), overwrite)
            if not target.parent.is_dir():
                raise InputError(f"{output}: the directory {target.parent} does not exist. Create it first.")
            test_file = make_temporary_path(target)  # os.access is wrong on Windows and on network shares
            test_file.touch(exist_ok=False)
            test_file.unlink()
        except OSError as error:
            raise make_write_error(output, error) from error


def resolve_target(path: PathLike) -> Path:
    """The file that a write to `path` replaces. A symbolic link stays, and points to the new content."""
    return Path(os.path.realpath(path))


def make_temporary_path(target: Path) -> Path:
    """A unique hidden name in the directory of `target`, so that a rename to `target` is atomic."""
    return target.parent / f".mfn3d-partial-{uuid.uuid4().hex[:12]}"


def make_write_error(path: PathLike, error: OSError) -> InputError:
    cause = error.strerror or error
    return InputError(f"{path}: cannot be written ({cause}). Choose a writable directory with free space.")


def _get_file_id(path: Path) -> tuple[int, int]:
    """The device and inode, which all links to a file share."""
    status = path.stat()
    return status.st_dev, status.st_ino


def _check_replaceable(output: Path, input_ids: set[tuple[int, int]], overwrite: bool) -> None:
    if not output.is_file():
        file_type = "a directory" if output.is_dir() else "not a regular file"
        raise InputError(f"{output}: this is {file_type}. Give the name of a file to write.")
    if _get_file_id(output) in input_ids:
        raise InputError(f"{output}: this is an input, which is never replaced. Choose another output.")
    if not overwrite:
        raise InputError(f"{output}: the file exists. Pass --overwrite, or choose another output.")
