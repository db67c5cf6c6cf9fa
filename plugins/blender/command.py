"""Finds the `mfn3d` program, and runs it as a subprocess with no shell and no thread."""

import json
import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

# Relative to the home directory, unless absolute. A desktop launcher seldom puts these on Blender's PATH.
INSTALL_DIRECTORY_PATTERNS = (
    ".local/bin",  # pipx, uv and pip --user
    ".pyenv/shims",
    "mini*/bin",  # miniconda and miniforge
    "anaconda3/bin",
    "Library/Python/*/bin",
    "/Library/Frameworks/Python.framework/Versions/*/bin",
    "/opt/homebrew/bin",
    "/usr/local/bin",
    "AppData/Roaming/Python/Python*/Scripts",
    "AppData/Local/Programs/Python/Python*/Scripts",
    "AppData/Local/Python/*/Scripts",
    "AppData/Local/Packages/PythonSoftwareFoundation.*/LocalCache/local-packages/Python*/Scripts",
    "mini*/Scripts",
    "anaconda3/Scripts",
)
PREFERENCES_LOCATION = "Edit > Preferences > Add-ons > mfn3d"
CREATION_FLAGS = getattr(subprocess, "CREATE_NO_WINDOW", 0)  # only Windows has this flag, or needs it
TERMINATE_TIMEOUT_SECONDS = 0.5  # for a canceled command to remove its partial files


class UserError(Exception):
    """An error that the user can fix. The message gives the cause and the remedy."""


def find_program(configured_path: str) -> str:
    """Return `configured_path` or, if it is empty, the first `mfn3d` on PATH or in an install directory."""
    if configured_path:
        program = shutil.which(str(Path(configured_path).expanduser()))
        if not program:
            raise UserError(
                f"{configured_path} is not a program.\nChoose mfn3d again in {PREFERENCES_LOCATION}."
            )
        return program
    directories = os.get_exec_path()
    for pattern in INSTALL_DIRECTORY_PATTERNS:
        root = Path("/") if pattern.startswith("/") else Path.home()
        directories += sorted(map(str, root.glob(pattern.lstrip("/"))), reverse=True)
    program = shutil.which("mfn3d", path=os.pathsep.join(directories))
    if not program:
        raise UserError(
            f"The mfn3d program was not found.\nInstall it, or choose it in {PREFERENCES_LOCATION}."
        )
    return program


class Command:
    """A running subprocess. Its output goes to files, which unlike pipes can be polled on every system."""

    def __init__(self, program: str, arguments: Sequence[object], temporary_directory: Path) -> None:
        self.stage = "Starting"
        self.progress = 0.0  # from 0 to 1
        self._temporary_directory = temporary_directory
        self._stdout_path = temporary_directory / "stdout.txt"
        self._stderr_path = temporary_directory / "stderr.txt"
        self._stderr_offset = 0
        self._messages: list[str] = []  # the lines of stderr that are not progress events
        environment = os.environ | {"MFN3D_PROGRESS": "json", "PYTHONIOENCODING": "utf-8"}
        with self._stdout_path.open("wb") as stdout, self._stderr_path.open("wb") as stderr:
            self._process = subprocess.Popen(
                [program, *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                env=environment,
                creationflags=CREATION_FLAGS,
            )

    def poll(self) -> bool:
        """Update `stage` and `progress` without blocking, and return whether the process has exited."""
        has_exited = self._process.poll() is not None
        with self._stderr_path.open("rb") as stderr:
            stderr.seek(self._stderr_offset)
            for line in stderr:
                is_complete = line.endswith(b"\n")
                if not is_complete and not has_exited:
                    break
                self._stderr_offset += len(line)
                if is_complete and line.startswith(b'{"stage"'):
                    event = json.loads(line)
                    self.stage = event["stage"]
                    self.progress = event["done"]
                else:
                    self._messages.append(line.decode(errors="replace").rstrip())
        return has_exited

    def wait(self) -> None:
        self._process.wait()
        self.poll()

    def get_output(self) -> str:
        """Return the standard output of the exited process, or raise a UserError if it failed."""
        exit_status = self._process.returncode
        if exit_status == 0:
            return self._stdout_path.read_text("utf-8", errors="replace")
        stderr = "\n" + "\n".join(self._messages)
        _, error_prefix, message = stderr.partition("\nError: ")
        if error_prefix:
            raise UserError(message.replace(f"{self._temporary_directory}{os.sep}", ""))
        print(stderr)  # a traceback is too long for an operator's report
        cause = self._messages[-1] if self._messages else "It may have run out of memory."
        raise UserError(f"mfn3d stopped with status {exit_status}.\n{cause}")

    def stop(self) -> None:
        """Terminate the process if it is still running, and kill it after TERMINATE_TIMEOUT_SECONDS."""
        self._process.terminate()
        try:
            self._process.wait(TERMINATE_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
