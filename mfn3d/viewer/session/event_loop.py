"""`mfn3d view`: open a window, and serve it from a session until it is closed."""

from collections.abc import Sequence
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING

from mfn3d.core.errors import InputError
from mfn3d.data.coordinate_system import Axis
from mfn3d.io.read_errors import file_error_context
from mfn3d.io.scans import check_columns_apply
from mfn3d.viewer.session.session_file import SESSION_SUFFIX, read_session
from mfn3d.viewer.session.window_process import WindowProcess

if TYPE_CHECKING:
    from mfn3d.viewer.session.session import Session

POLL_TIMEOUT_SECONDS = 0.5  # on Windows, Ctrl-C does not interrupt a wait on a queue


def view_files(
    files: Sequence[Path], up_axis: Axis | None = None, device: str = "auto", columns: str | None = None
) -> None:
    """Show models, meshes and scans, or one session file, and return when the window is closed."""
    state = None
    if any(file.suffix.lower() == SESSION_SUFFIX for file in files):
        if len(files) > 1:
            raise InputError(
                f"A session ({SESSION_SUFFIX}) lists its own files. Give it as the only argument."
            )
        state = read_session(files[0])
        files = state.files
        up_axis = up_axis or state.settings.up_axis
        columns = columns or state.columns
    check_columns_apply(files, columns)
    for file in files:
        with file_error_context(file):  # reports a missing file before the window opens
            pass

    # The window takes a second to open, so the imports and the reading run concurrently with it.
    with WindowProcess() as window:
        from mfn3d.viewer.scene.loading import read_item
        from mfn3d.viewer.scene.scene import Scene
        from mfn3d.viewer.session.session import Session

        items = []
        for file in files:
            window.send("status", f"Opening {file.name}...")
            items.append(read_item(file, device, columns))
        serve_session(Session(Scene(items, up_axis), window.send, state), window)


def serve_session(session: "Session", window: WindowProcess) -> None:
    """Run `session` until `window` is closed and all its messages, including save requests, are handled."""
    while window.is_open:
        session.run_next_step()
        idle_seconds = max(session.next_step_time - monotonic(), 0)
        for name, value in window.receive(min(idle_seconds, POLL_TIMEOUT_SECONDS)):
            session.handle_message(name, value)
