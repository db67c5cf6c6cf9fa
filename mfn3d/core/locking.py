"""Locks between processes. The operating system releases them when a process is killed."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from mfn3d.core.atomic import make_write_error, resolve_target
from mfn3d.core.errors import InputError


@contextmanager
def hold_lock(lock_file: Path, subject: Path, is_reentrant: bool = False) -> Iterator[None]:
    """Lock `lock_file` exclusively, or raise an InputError that names the protected path `subject`.

    With `is_reentrant`, only other processes are excluded. The last holder deletes `lock_file`.
    """
    from filelock import FileLock, Timeout

    lock = FileLock(lock_file, blocking=False, thread_local=False, is_singleton=is_reentrant)
    try:
        lock.acquire()
    except Timeout as error:
        raise InputError(
            f"{subject}: another mfn3d run is writing to it. Wait for that run, or choose another output."
        ) from error
    except OSError as error:
        raise make_write_error(subject, error) from error
    try:
        yield
    finally:
        if lock.lock_counter == 1:
            with suppress(OSError):
                lock_file.unlink()  # before the release: filelock retries if it has locked a deleted file
        lock.release()


def lock_output(output: Path) -> AbstractContextManager[None]:
    """Exclude other runs from the file or directory `output`, with a hidden lock file beside it."""
    target = resolve_target(output)
    # A digest, because the name of `target` may already have the maximum length.
    digest = hashlib.sha256(os.fsencode(os.path.normcase(target.name))).hexdigest()[:12]
    return hold_lock(target.parent / f".mfn3d-lock-{digest}", output)
