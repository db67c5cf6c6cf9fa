"""The .mfn3d container: safetensors, with one JSON record in its metadata. Nothing is unpickled."""

import json
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import safe_open

from mfn3d.core.atomic import PathLike, atomic_write
from mfn3d.core.errors import InputError
from mfn3d.core.memory_map import iterate_blocks, map_file
from mfn3d.data.coordinate_system import CoordinateSystem
from mfn3d.io.read_errors import file_error_context, make_corrupt_file_error, parser_error_context

MODEL_SUFFIX = ".mfn3d"
FORMAT_VERSION = 1
MAX_IN_MEMORY_BYTES = 1 << 29  # a larger model is memory-mapped, to stay within the smallest --memory
METADATA_KEY = "mfn3d"  # the only key, because safetensors writes several in a random order
LENGTH_PREFIX_BYTES = 8  # a safetensors file starts with the length of its JSON header
ALIGNMENT_BYTES = 8  # the largest item size

DTYPE_BY_NAME = {"BOOL": np.dtype(bool)} | {
    f"{kind.upper()}{8 * item_size}": np.dtype(f"<{kind}{item_size}")
    for kind, item_sizes in (("i", (1, 2, 4, 8)), ("u", (1, 2, 4, 8)), ("f", (2, 4, 8)))
    for item_size in item_sizes
}

type Arrays = dict[str, np.ndarray]


class _Record(NamedTuple):
    format_version: int
    kind: str
    settings: dict[str, Any]
    arrays_checksum: int


def is_model_path(path: Path) -> bool:
    return path.suffix.lower() == MODEL_SUFFIX


def get_checkpoint_path(model: Path) -> Path:
    """Where a fit saves its checkpoints while an earlier model is at `model`."""
    return model.with_suffix(f".checkpoint{MODEL_SUFFIX}")


def write_model(path: PathLike, kind: str, arrays: Arrays, settings: dict[str, Any]) -> None:
    """Save named arrays and JSON settings. The same model always gives the same bytes.

    The arrays are streamed, because the writers of safetensors would load a memory-mapped model entirely.
    """
    contiguous_arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    # Descending item sizes keep every array aligned.
    names = sorted(contiguous_arrays, key=lambda name: (-contiguous_arrays[name].itemsize, name))
    arrays = {name: contiguous_arrays[name] for name in names}
    # The checksum must cover the settings as they will be parsed.
    settings = json.loads(json.dumps(settings, default=lambda value: value.tolist()))
    record = {"format_version": FORMAT_VERSION, "kind": kind, "settings": settings}
    record["settings_crc32"] = _compute_settings_checksum(FORMAT_VERSION, kind, settings)
    record["arrays_crc32"] = _compute_arrays_checksum(arrays)
    with atomic_write(path) as temporary, temporary.open("wb") as file:
        file.write(_encode_header(record, arrays))
        for array in arrays.values():
            file.writelines(_iterate_bytes(array))


def read_model(path: PathLike) -> tuple[str, Arrays, dict[str, Any]]:
    """The kind, arrays and settings that `write_model` was given. Both checksums are verified."""
    path = Path(path)
    with _open_model(path) as (file, record):
        if path.stat().st_size > MAX_IN_MEMORY_BYTES:
            arrays = _map_arrays(path)
        else:
            arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
        if _compute_arrays_checksum(arrays) != record.arrays_checksum:
            raise make_corrupt_file_error("the model's arrays do not match their checksum")
    return record.kind, arrays, record.settings


def describe_model(path: PathLike) -> dict[str, Any]:
    """The contents of a model's header, as JSON types. The arrays are not read."""
    path = Path(path)
    with _open_model(path) as (file, record):
        shapes = {name: file.get_slice(name).get_shape() for name in sorted(file.offset_keys())}
    return {
        "kind": record.kind,
        "format_version": record.format_version,
        "bytes": path.stat().st_size,
        "values": sum(math.prod(shape) for shape in shapes.values()),
        "arrays": shapes,
        "settings": record.settings,
    }


def _encode_header(record: dict[str, Any], arrays: Arrays) -> bytes:
    """The length prefix and the JSON header of a safetensors file with `arrays` in their order."""
    header: dict[str, Any] = {"__metadata__": {METADATA_KEY: json.dumps(record, sort_keys=True)}}
    offset = 0
    for name, array in arrays.items():
        dtype = "BOOL" if array.dtype == bool else f"{array.dtype.kind.upper()}{8 * array.itemsize}"
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": [offset, offset + array.nbytes]}
        offset += array.nbytes
    encoded = json.dumps(header, separators=(",", ":")).encode()
    encoded += b" " * (-len(encoded) % ALIGNMENT_BYTES)
    return len(encoded).to_bytes(LENGTH_PREFIX_BYTES, "little") + encoded


@contextmanager
def _open_model(path: Path) -> Iterator[tuple[Any, _Record]]:
    """Yield the safetensors file and its record, after validating the record and the array types."""
    with file_error_context(path):
        with path.open("rb") as file:
            file.seek(LENGTH_PREFIX_BYTES)
            if file.read(1) != b"{":
                raise _make_not_a_model_error()
        with parser_error_context("safetensors"):
            model_file = safe_open(path, framework="numpy")
        with model_file:
            record = _parse_record(model_file.metadata() or {})
            for name in model_file.offset_keys():
                _validate_array_header(name, model_file.get_slice(name))
            yield model_file, record


def _validate_array_header(name: str, array_slice: Any) -> None:
    if array_slice.get_dtype() not in DTYPE_BY_NAME:
        raise make_corrupt_file_error(f"the array {name!r} has the type {array_slice.get_dtype()}")
    with parser_error_context("safetensors"):  # NumPy limits the rank and the sides even of an empty array
        np.broadcast_to(0, array_slice.get_shape())


def _map_arrays(path: Path) -> Arrays:
    """Memory-map the arrays of a file whose header safetensors has validated."""
    file_bytes = map_file(path)
    data_start = LENGTH_PREFIX_BYTES + int.from_bytes(file_bytes[:LENGTH_PREFIX_BYTES], "little")
    header = json.loads(file_bytes[LENGTH_PREFIX_BYTES:data_start].tobytes())
    del header["__metadata__"]
    arrays = {}
    for name, entry in header.items():
        start, end = entry["data_offsets"]
        array_bytes = file_bytes[data_start + start : data_start + end]
        arrays[name] = array_bytes.view(DTYPE_BY_NAME[entry["dtype"]]).reshape(entry["shape"])
    return arrays


def _iterate_bytes(array: np.ndarray) -> Iterator[memoryview]:
    """Yield the little-endian bytes of `array` in blocks."""
    rows = np.atleast_1d(array)
    for block in iterate_blocks(rows):
        yield rows[block].astype(rows.dtype.newbyteorder("<"), copy=False).ravel().data


def _parse_record(metadata: dict[str, str]) -> _Record:
    if METADATA_KEY not in metadata:
        raise _make_not_a_model_error()
    with parser_error_context("JSON"):
        stored_record = json.loads(metadata[METADATA_KEY])
    match stored_record:
        case {"format_version": int(version)} if version > FORMAT_VERSION:
            raise InputError(
                f"the model has format version {version}, and this mfn3d reads up to {FORMAT_VERSION}. "
                "Upgrade mfn3d."
            )
        case {
            "format_version": int(version),
            "kind": str(kind),
            "settings": dict(settings),
            "settings_crc32": int(settings_checksum),
            "arrays_crc32": int(arrays_checksum),
        }:
            if _compute_settings_checksum(version, kind, settings) != settings_checksum:
                raise make_corrupt_file_error("the model's settings do not match their checksum")
            return _Record(version, kind, settings, arrays_checksum)
    raise make_corrupt_file_error("the model's metadata lacks a required key, or has one of the wrong type")


def _make_not_a_model_error() -> InputError:
    return InputError("this is not an mfn3d model. Give the .mfn3d file that a fit wrote.")


def _compute_settings_checksum(format_version: int, kind: str, settings: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps([format_version, kind, settings], sort_keys=True).encode())


def _compute_arrays_checksum(arrays: Arrays) -> int:
    checksum = 0
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(f"{name} {array.dtype.name} {list(array.shape)}".encode(), checksum)
        for block in _iterate_bytes(array):
            checksum = zlib.crc32(block, checksum)
    return checksum


def encode_coordinate_system(system: CoordinateSystem) -> dict[str, Any]:
    """The stored form of a coordinate system, which every kind of 3D model has under "placement"."""
    return {"up": system.up, "metres_per_unit": system.metres_per_unit, "crs": system.crs}


def decode_coordinate_system(settings: dict[str, Any]) -> CoordinateSystem:
    return CoordinateSystem(settings["up"], settings["metres_per_unit"], settings["crs"])
