"""The JSON document of a glTF file, with checked access to its values, and the GLB container around it."""

import json
import struct
import sys
from pathlib import Path
from typing import Any, get_args

import numpy as np

from mfn3d.core.errors import InputError
from mfn3d.data.coordinate_system import Axis, CoordinateSystem
from mfn3d.io.read_errors import make_corrupt_file_error

GLB_HEADER = struct.Struct("<4sII")  # magic, version, file length
CHUNK_HEADER = struct.Struct("<I4s")  # length, type
FLOAT, UNSIGNED_INT = 5126, 5125
CLAMP_TO_EDGE, MIRRORED_REPEAT = 33071, 33648


class JsonObject:
    """A JSON object whose getters check types, and name the location of a missing or invalid value."""

    def __init__(self, entries: Any, location: str) -> None:
        if not isinstance(entries, dict):
            raise make_corrupt_file_error(f"{location} is not a JSON object")
        self.entries, self.location = entries, location

    def __contains__(self, key: str) -> bool:
        return self.entries.get(key) is not None

    def make_error(self, key: str, requirement: str) -> InputError:
        return make_corrupt_file_error(f"{self.location}.{key} must be {requirement}")

    def get_value(self, key: str, default: Any = None) -> Any:
        """The unchecked value. A null counts as absent."""
        value = self.entries.get(key)
        return default if value is None else value

    def get_integer(self, key: str, default: int | None = None) -> int:
        """A non-negative integer, which is required unless it has a `default`."""
        value = self.get_value(key, default)
        if not is_index(value):
            raise self.make_error(key, "a non-negative integer")
        return int(value)

    def get_string(self, key: str) -> str:
        value = self.get_value(key, "")
        if not isinstance(value, str):
            raise self.make_error(key, "a string")
        return value

    def get_list(self, key: str) -> list[Any]:
        values = self.get_value(key, [])
        if not isinstance(values, list):
            raise self.make_error(key, "an array")
        return values

    def get_integers(self, key: str) -> list[int]:
        if not all(map(is_index, self.get_list(key))):
            raise self.make_error(key, "an array of non-negative integers")
        return [int(value) for value in self.get_list(key)]

    def get_numbers(self, key: str, default: tuple[float, ...] = ()) -> tuple[float, ...]:
        """Finite numbers: as many as `default` has, or any number if it is empty."""
        if key not in self:
            return default
        values = self.get_list(key)
        if not all(map(is_number, values)) or (default and len(values) != len(default)):
            raise self.make_error(key, f"an array of {len(default) or 'finite'} numbers")
        return tuple(map(float, values))

    def get_object(self, *keys: str) -> "JsonObject":
        """The object at a path of keys, or an empty one if it is absent."""
        result = self
        for key in keys:
            result = JsonObject(result.get_value(key, {}), f"{result.location}.{key}")
        return result

    def get_objects(self, key: str) -> list["JsonObject"]:
        return [self.get_element(key, index) for index in range(len(self.get_list(key)))]

    def get_element(self, key: str, index: int) -> "JsonObject":
        """The object at `index` in the array `key`."""
        elements, location = self.get_list(key), f"{self.location}.{key}[{index}]"
        if index >= len(elements):
            raise make_corrupt_file_error(f"{location} does not exist")
        return JsonObject(elements[index], location)


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) <= sys.float_info.max


def is_index(value: Any) -> bool:
    return is_number(value) and 0 <= value < 2**53 and value == int(value)


def read_document(path: Path) -> JsonObject:
    """The JSON of a .gltf or a .glb."""
    if is_glb(path):
        data = _map_chunk(path, 0).tobytes().rstrip(b"\0")
    elif path.suffix.lower() == ".glb":
        raise InputError("this is not a GLB file, which starts with `glTF`. Check its extension.")
    else:
        data = path.read_bytes()
    try:
        return JsonObject(json.loads(data), "glTF")
    except InputError:
        raise
    except RecursionError as error:
        raise make_corrupt_file_error("its glTF JSON is nested too deeply") from error
    except ValueError as error:
        raise make_corrupt_file_error(f"it is not valid glTF JSON ({error})") from error


def is_glb(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"glTF"


def map_binary_chunk(path: Path) -> np.ndarray:
    """uint8 [N]: the buffer that is embedded in a GLB file."""
    return _map_chunk(path, 1)


def _map_chunk(path: Path, index: int) -> np.ndarray:
    data = np.asarray(np.memmap(path, np.uint8, "r"))
    if len(data) < GLB_HEADER.size:
        raise make_corrupt_file_error("it ends within its GLB header")
    _, version, file_size = GLB_HEADER.unpack_from(data.data)
    if version != 2:
        raise InputError(f"it is GLB version {version}, and only version 2 is read. Export it as glTF 2.0.")
    if file_size > len(data):
        raise make_corrupt_file_error(f"it has {len(data):,} of its {file_size:,} bytes")
    start = end = GLB_HEADER.size
    for _ in range(index + 1):
        start = end + CHUNK_HEADER.size
        end = start + (CHUNK_HEADER.unpack_from(data.data, end)[0] if start <= len(data) else 0)
        if end > len(data):
            raise make_corrupt_file_error("it ends within a GLB chunk")
    return data[start:end]


def read_coordinate_system(document: JsonObject) -> CoordinateSystem | None:
    """The frame of the scan that the mesh came from, if `write_glb` wrote it."""
    extras = document.get_object("asset").get_value("extras")
    if not isinstance(extras, dict) or extras.get("mfn3d_placement") is None:
        return None
    recorded = document.get_object("asset", "extras", "mfn3d_placement")
    up, unit = recorded.get_value("up"), recorded.get_value("metres_per_unit")
    if up not in (None, *get_args(Axis)):
        raise recorded.make_error("up", "an axis")
    if unit is not None and not (is_number(unit) and unit > 0):
        raise recorded.make_error("metres_per_unit", "a positive number")
    return CoordinateSystem(up, unit, recorded.get_string("crs") or None)
