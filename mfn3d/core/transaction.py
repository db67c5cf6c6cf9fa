"""The output transaction: all files of a command are written, or none."""

import shutil
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from pathlib import Path
from typing import Self

from mfn3d.core.atomic import (
    PathLike,
    active_transaction,
    check_outputs,
    make_temporary_path,
    make_write_error,
    resolve_target,
)
from mfn3d.core.errors import InputError
from mfn3d.core.locking import lock_output

MAX_LOCK_COUNT = 8  # each lock holds a file descriptor, so an image sequence locks only its first files


class OutputTransaction:
    """A context manager that validates and locks `outputs`, and publishes them together on success.

    Within it, `atomic_write` to one of `outputs` only stages the file. Without `overwrite`, each file is
    created exclusively, so one that appeared in the meantime is never replaced. With `autocommit`, every
    write is published at once, as checkpoints require.
    """

    def __init__(
        self,
        outputs: Sequence[PathLike],
        inputs: Iterable[PathLike],
        overwrite: bool,
        autocommit: bool = False,
    ) -> None:
        check_outputs(outputs, inputs, overwrite)
        self._outputs = {resolve_target(output): Path(output) for output in outputs}
        self.published: list[Path] = []  # the outputs that were committed, in order
        self._overwrite = overwrite
        self._autocommit = autocommit
        self._staged: dict[Path, Path] = {}  # the temporary file for each target
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            for output in list(self._outputs.values())[:MAX_LOCK_COUNT]:
                cleanup.enter_context(lock_output(output))
            cleanup.callback(self._discard_staged_files)
            cleanup.callback(active_transaction.reset, active_transaction.set(self))
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        with self._cleanup:
            if error_type is None:
                self.commit()

    @property
    def replaces_files(self) -> bool:
        """Whether any output exists."""
        return any(target.exists() for target in self._outputs)

    def stage(self, target: Path, temporary: Path) -> bool:
        """Take ownership of the complete file `temporary`, or return False if `target` is not an output."""
        if target not in self._outputs:
            return False
        if target in self._staged:
            self._staged[target].unlink()
        self._staged[target] = temporary
        if self._autocommit:
            self.commit()
        return True

    def commit(self) -> None:
        """Publish the files staged so far. On failure, all targets are restored."""
        backups: list[Path] = []
        try:
            with ExitStack() as rollback:
                for target, temporary in self._staged.items():
                    is_replaceable = self._overwrite or self._outputs[target] in self.published
                    if is_replaceable and target.is_file():
                        backups.append(_replace_file(temporary, target, rollback))
                    else:
                        _create_file(temporary, target, rollback)
                rollback.pop_all()
        except OSError as cause:
            output = self._outputs[target]
            if isinstance(cause, FileExistsError):
                error = InputError(f"{output}: another program created this file, and it was not replaced.")
            else:
                error = make_write_error(output, cause)
            with suppress(OSError):
                error.add_note(f"The results are kept in {self.recover_files(self._staged)}.")
            raise error from cause
        self.published += [self._outputs[target] for target in self._staged]
        for backup in backups:
            with suppress(OSError):  # Windows cannot delete a file that another program has open
                backup.unlink()
        self._discard_staged_files()

    def recover_files(self, outputs: Iterable[PathLike]) -> Path:
        """Move the staged `outputs` to a new directory beside them, under their own names, and return it."""
        targets = [resolve_target(output) for output in outputs]
        directory = Path(tempfile.mkdtemp(prefix="mfn3d-recovered-", dir=targets[0].parent))
        for target in targets:
            shutil.move(self._staged[target], directory / self._outputs[target].name)
            del self._staged[target]
        return directory

    def _discard_staged_files(self) -> None:
        for temporary in self._staged.values():
            with suppress(OSError):
                temporary.unlink()
        self._staged.clear()


def ensure_transaction(outputs: Sequence[PathLike]) -> AbstractContextManager[object]:
    """A transaction that replaces `outputs` together, unless the caller's transaction is already active."""
    return nullcontext() if active_transaction.get() else OutputTransaction(outputs, [], overwrite=True)


def _replace_file(temporary: Path, target: Path, rollback: ExitStack) -> Path:
    """Replace `target`, register the inverse operation in `rollback`, and return the old file's backup."""
    backup = make_temporary_path(target)
    try:
        backup.hardlink_to(target)
    except OSError:  # the file system has no hard links
        target.replace(backup)
    rollback.callback(backup.unlink, missing_ok=True)  # a rename between links to one file keeps both
    rollback.callback(backup.replace, target)
    _move_file(temporary, target, rollback)
    return backup


def _create_file(temporary: Path, target: Path, rollback: ExitStack) -> None:
    """Create `target` or raise FileExistsError, and register the inverse operation in `rollback`."""
    try:
        target.hardlink_to(temporary)
    except OSError:  # either `target` exists, which raises again, or the file system has no hard links
        target.touch(exist_ok=False)
        rollback.callback(target.unlink, missing_ok=True)
        _move_file(temporary, target, rollback)
    else:
        rollback.callback(target.unlink)


def _move_file(source: Path, destination: Path, rollback: ExitStack) -> None:
    source.replace(destination)
    rollback.callback(destination.replace, source)
