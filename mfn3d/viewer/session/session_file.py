"""The session file: JSON that records the open files, the camera and the settings."""

import json
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, get_args

from mfn3d.core.atomic import atomic_write
from mfn3d.core.errors import InputError
from mfn3d.data.coordinate_system import Axis
from mfn3d.io.read_errors import file_error_context, make_corrupt_file_error, parser_error_context
from mfn3d.viewer.orbit import OrbitCamera
from mfn3d.viewer.protocol import ColorMode, DisplayMode, Settings

SESSION_SUFFIX = ".json"
VERSION_KEY = "mfn3d_session"
FORMAT_VERSION = 1


class SessionState(NamedTuple):
    files: Sequence[Path]
    camera: OrbitCamera
    settings: Settings
    columns: str | None = None  # the `--columns` of the tables among `files`


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and abs(value) <= sys.float_info.max


def _is_bool(value: Any) -> bool:
    return isinstance(value, bool)


def _is_index(value: Any) -> bool:
    return type(value) is int and value >= 0


def _is_fraction(value: Any) -> bool:
    return _is_number(value) and 0 <= value <= 1


def _is_list_of(value: Any, is_valid_element: Callable[[Any], bool]) -> bool:
    return isinstance(value, list) and all(map(is_valid_element, value))


def _is_crop(value: Any) -> bool:
    if not (_is_list_of(value, _is_fraction) and len(value) == 6):
        return False
    return all(value[axis] < value[axis + 3] for axis in range(3))


type Schema = dict[str, tuple[str, Callable[[Any], bool]]]
"""For each stored key, the field that holds its value, and a validator. Stored keys never change."""

CAMERA_SCHEMA: Schema = {
    "target": ("target", lambda value: _is_list_of(value, _is_number) and len(value) == 3),
    "azimuth": ("azimuth", _is_number),
    "elevation": ("elevation", _is_number),
    "distance": ("distance", _is_number),
}
SETTINGS_SCHEMA: Schema = {
    "show": ("display_mode", lambda value: value in get_args(DisplayMode)),
    "color": ("color_mode", lambda value: value in get_args(ColorMode)),
    "up": ("up_axis", lambda value: value in get_args(Axis)),
    "hidden": ("hidden_indices", lambda value: _is_list_of(value, _is_index)),
    "cut_away": ("cull_walls", _is_bool),
    "cameras": ("show_cameras", _is_bool),
    "slicing": ("show_slice", _is_bool),
    "slice_axis": ("slice_axis", lambda value: _is_index(value) and value < 3),
    "slice_at": ("slice_fraction", _is_fraction),
    "crop": ("crop", _is_crop),
    "voxel": ("voxel_size", lambda value: value is None or (_is_number(value) and value > 0)),
}


def write_session(path: Path, state: SessionState) -> None:
    """Write `state`. File names are relative to the directory of `path`, so that directory can be moved."""
    if path.suffix.lower() != SESSION_SUFFIX:
        raise InputError(f"{path}: the name of a session file must end in {SESSION_SUFFIX}.")
    directory = path.resolve().parent
    record = {
        VERSION_KEY: FORMAT_VERSION,
        "files": [_format_relative_path(file.resolve(), directory) for file in state.files],
        "camera": _encode_fields(state.camera, CAMERA_SCHEMA),
        "settings": _encode_fields(state.settings, SETTINGS_SCHEMA),
    }
    if state.columns:
        record["columns"] = state.columns
    with atomic_write(path) as temporary_path:
        temporary_path.write_text(json.dumps(record, indent=2) + "\n")


def read_session(path: Path) -> SessionState:
    """Read and validate a session file. A missing camera or settings key takes its default."""
    with file_error_context(path):
        content = path.read_bytes()
        with parser_error_context("JSON"):
            record = json.loads(content)
        if not (isinstance(record, dict) and _is_number(record.get(VERSION_KEY))):
            raise InputError("this is not a session file. Give a model, a mesh, a scan or a saved session.")
        if record[VERSION_KEY] > FORMAT_VERSION:
            raise InputError("a newer mfn3d saved this session. Upgrade mfn3d.")

        names = record.get("files")
        if not (names and _is_list_of(names, lambda name: isinstance(name, str))):
            raise make_corrupt_file_error("'files' is not a list of file names")
        columns = record.get("columns")
        if not isinstance(columns, str | None):
            raise make_corrupt_file_error("'columns' is not a string")
        camera = OrbitCamera(**_decode_fields(record, "camera", CAMERA_SCHEMA)).clamp()
        settings = Settings(**_decode_fields(record, "settings", SETTINGS_SCHEMA))
        if any(index >= len(names) for index in settings.hidden_indices):
            raise make_corrupt_file_error("'hidden' has an index beyond the end of 'files'")
    directory = path.resolve().parent
    return SessionState([directory / name for name in names], camera, settings, columns)


def _format_relative_path(file: Path, directory: Path) -> str:
    if file.drive != directory.drive:  # Windows has no relative path between drives
        return file.as_posix()
    return Path(os.path.relpath(file, directory)).as_posix()


def _encode_fields(instance: object, schema: Schema) -> dict[str, Any]:
    return {key: getattr(instance, field_name) for key, (field_name, _) in schema.items()}


def _decode_fields(record: dict[str, Any], section: str, schema: Schema) -> dict[str, Any]:
    """The values in `record[section]`, by field name. Lists become tuples."""
    if not isinstance(record.get(section), dict):
        raise make_corrupt_file_error(f"{section!r} is missing, or is not an object")
    fields = {}
    for key, value in record[section].items():
        if key not in schema:
            raise make_corrupt_file_error(f"{section!r} has the unknown key {key!r}")
        field_name, is_valid = schema[key]
        if not is_valid(value):
            raise make_corrupt_file_error(f"{key!r} in {section!r} has an invalid value")
        fields[field_name] = tuple(value) if isinstance(value, list) else value
    return fields
