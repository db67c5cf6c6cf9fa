"""The `view` command, and the `--view` option of the fits."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mfn3d.cli.options import Columns, Device, Up

if TYPE_CHECKING:
    from mfn3d.viewer.session.live import LiveView

View = Annotated[
    bool,
    typer.Option("--view", help="Show the fit in a window while it runs. Closing it does not stop the fit."),
]


def view_files(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE", help="Models, meshes and scans of one scene, or a saved session."),
    ],
    up: Up = "auto",
    columns: Columns = None,
    device: Device = "auto",
) -> None:
    """Show models, meshes and scans in a window."""
    from mfn3d.viewer.session import event_loop

    event_loop.view_files(files, None if up == "auto" else up, device, columns)


def open_live_view(model: Path, scans: Sequence[Path] = (), columns: str | None = None) -> "LiveView":
    """Open a window that shows the fit that will write `model`."""
    from mfn3d.viewer.session.live import LiveView

    return LiveView(model, scans, columns)
