"""The prompt for an output path. Open3D's own file dialog cannot save under its suggested name."""

import os
from collections.abc import Callable
from itertools import count
from pathlib import Path

from open3d.visualization import gui

from mfn3d.viewer.gui.widgets import create_button, create_margins, create_row
from mfn3d.viewer.protocol import SaveKind, SaveRequest, sanitize_text

SUFFIXES = {  # the first is the default
    "mesh": (".glb", ".ply", ".obj", ".stl"),
    "screenshot": (".png", ".jpg", ".webp"),
    "session": (".json",),
}


def find_unused_path(directory: Path, stem: str, kind: SaveKind) -> Path:
    candidates = (directory / f"{stem}-{kind}-{number}{SUFFIXES[kind][0]}" for number in count(1))
    return next(path for path in candidates if not os.path.lexists(path))


class SavePrompt:
    """A bar with a path field, which calls `on_save`. Overwriting a file needs a second confirmation."""

    def __init__(self, font_size: int, on_save: Callable[[SaveRequest], None]) -> None:
        self._on_save = on_save
        self._kind: SaveKind = "mesh"
        self._warned_path: Path | None = None
        self._label = gui.Label(" ")
        self._path_field = gui.TextEdit()
        buttons = [create_button("Save", self.confirm), create_button("Cancel", self.close)]
        self.widget = gui.Vert(font_size // 3, create_margins(font_size // 2))
        self.widget.add_child(self._label)
        self.widget.add_child(create_row([self._path_field, *buttons], font_size // 2))
        self.close()

    def open(self, kind: SaveKind, suggested_path: Path) -> None:
        self._kind = kind
        self._warned_path = None
        self._label.text = f"Save the {kind} ({', '.join(SUFFIXES[kind])}) as"
        self._path_field.text_value = sanitize_text(suggested_path)
        self.widget.visible = True

    def close(self) -> None:
        self.widget.visible = False

    def confirm(self) -> None:
        text = os.path.expanduser(self._path_field.text_value.strip())  # noqa: PTH111 (pathlib's can raise)
        path = Path(text if Path(text).suffix else text + SUFFIXES[self._kind][0]).absolute()
        if os.path.lexists(path) and path != self._warned_path:
            self._warned_path = path
            self._label.text = "That file exists. Save again to replace it."
        elif text:
            self.close()
            self._on_save(SaveRequest(self._kind, path, overwrite=path == self._warned_path))
