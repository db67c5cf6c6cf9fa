"""The child process that runs the window.

Open3D aborts when it cannot render. In a separate process, that does not terminate a running fit.
"""

import os
import subprocess
import sys
import tempfile

from mfn3d.core.errors import InputError
from mfn3d.core.optional import require_module
from mfn3d.viewer.channel import Channel
from mfn3d.viewer.errors import DISPLAY_ERROR, diagnose_window_failure


class WindowProcess(Channel):
    """The session's channel to the window. The window exits when the channel or this process closes."""

    def __init__(self) -> None:
        require_module("open3d", "The viewer")
        if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
            raise InputError(DISPLAY_ERROR)
        self._log_file = tempfile.TemporaryFile()  # noqa: SIM115 (`shut_down` closes it)
        # -P keeps the working directory off the module search path.
        command = [sys.executable, "-P", "-m", "mfn3d.viewer.gui.window"]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log_file
        )
        assert self._process.stdin
        assert self._process.stdout
        super().__init__(self._process.stdout, self._process.stdin)

    def __enter__(self) -> "WindowProcess":
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.shut_down()

    def shut_down(self) -> None:
        """Close the window and wait for its process. Raises an InputError if that process has failed."""
        self.close()
        exit_status = self._process.wait()
        with self._log_file as file:
            file.seek(0)
            log = file.read().decode(errors="replace")
        if exit_status:
            raise InputError(diagnose_window_failure(log, exit_status))
