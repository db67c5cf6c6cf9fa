"""Buffers, buffer views and accessors: the arrays of a glTF file. Sizes are checked before any allocation."""

import base64
from pathlib import Path
from urllib.parse import unquote, unquote_to_bytes

import numpy as np

from mfn3d.core.errors import InputError
from mfn3d.io.meshes.gltf.document import FLOAT, UNSIGNED_INT, JsonObject, is_glb, map_binary_chunk
from mfn3d.io.meshes.linked_files import LinkedFiles
from mfn3d.io.read_errors import make_corrupt_file_error

COMPONENT_DTYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", UNSIGNED_INT: "<u4", FLOAT: "<f4"}
COMPONENT_COUNTS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
MAX_IMPLICIT_ROW_COUNT = 20_000_000  # in all sparse and zero-filled accessors, which the file does not store


def is_data_uri(uri: str) -> bool:
    return uri[:5].lower() == "data:"


def decode_data_uri(uri: str) -> bytes:
    media_type, _, payload = uri.partition(",")
    try:
        data = unquote_to_bytes(payload)
        return (
            base64.b64decode(data + b"==") if media_type.endswith(";base64") else data
        )  # padding is optional
    except ValueError as error:
        raise make_corrupt_file_error(f"a data URI cannot be decoded ({error})") from error


def list_uri_spellings(uri: str) -> list[str]:
    """The paths that a URI may denote. It should be percent-encoded, but some exporters write it as it is."""
    path = uri.removeprefix("file://")
    return [unquote(path), path]


class Accessors:
    """Reads the accessors of one document. Buffers are mapped when they are first needed."""

    def __init__(self, document: JsonObject, linked_files: LinkedFiles) -> None:
        self._document, self._linked_files = document, linked_files
        self._buffers: dict[int, np.ndarray] = {}
        self._mapped_files: dict[Path, np.ndarray] = {}
        self._arrays: dict[int, np.ndarray] = {}
        self._implicit_row_count = 0

    def get_count(self, index: int) -> int:
        """The number of rows that an accessor claims."""
        return self._document.get_element("accessors", index).get_integer("count")

    def count_stored_bytes(self) -> int:
        """The size of the mesh file, and of the buffer files that have been mapped."""
        return self._linked_files.mesh_path.stat().st_size + sum(map(len, self._mapped_files.values()))

    def read_floats(
        self, index: int, widths: tuple[int, ...], count: int, rows: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """float64 [rows, width] of an accessor that must have `count` rows and one of the `widths`."""
        array = self.read_array(index, widths, count)[rows]
        is_normalized = self._document.get_element("accessors", index).get_value("normalized")
        if is_normalized and array.dtype.kind != "f":
            return np.maximum(array / np.iinfo(array.dtype).max, -1)
        return array.astype(np.float64)

    def read_array(self, index: int, widths: tuple[int, ...], count: int) -> np.ndarray:
        """[count, width] in the stored type: a view of the buffer, unless the accessor is sparse."""
        accessor = self._document.get_element("accessors", index)
        width = COMPONENT_COUNTS.get(accessor.get_string("type"), 0)
        if width not in widths:
            names = [name for name, component_count in COMPONENT_COUNTS.items() if component_count in widths]
            raise accessor.make_error("type", " or ".join(names))
        if accessor.get_integer("count") != count:
            raise accessor.make_error("count", f"{count:,}, to match the accessors that it is used with")
        if index not in self._arrays:
            self._arrays[index] = self._decode_accessor(accessor, count, width)
        return self._arrays[index]

    def get_view_bytes(self, index: int) -> np.ndarray:
        """uint8 [N] of a buffer view."""
        view = self._document.get_element("bufferViews", index)
        buffer = self._get_buffer(view.get_integer("buffer"))
        start = view.get_integer("byteOffset", 0)
        end = start + view.get_integer("byteLength")
        if end > len(buffer):
            raise make_corrupt_file_error(f"{view.location} ends at byte {end:,} of {len(buffer):,}")
        return buffer[start:end]

    def _decode_accessor(self, accessor: JsonObject, count: int, width: int) -> np.ndarray:
        dtype = _get_dtype(accessor)
        if "bufferView" in accessor:
            array = self._view_rows(accessor, dtype, count, width)
        else:
            self._count_implicit_rows(accessor, count)
            array = np.broadcast_to(np.zeros(width, dtype), (count, width))
        if "sparse" not in accessor:
            return array
        sparse = accessor.get_object("sparse")
        sparse_count, index_source = sparse.get_integer("count"), sparse.get_object("indices")
        indices = self._view_rows(index_source, _get_dtype(index_source), sparse_count, 1)[:, 0]
        values = self._view_rows(sparse.get_object("values"), dtype, sparse_count, width)
        if indices.dtype.kind != "u" or sparse_count > count or (indices >= count).any():
            raise sparse.make_error("indices", f"unsigned integers below the accessor's count of {count:,}")
        if "bufferView" in accessor:
            self._count_implicit_rows(accessor, count)
        array = array.copy()
        array[indices] = values
        return array

    def _count_implicit_rows(self, accessor: JsonObject, count: int) -> None:
        self._implicit_row_count += count
        if self._implicit_row_count > MAX_IMPLICIT_ROW_COUNT:
            raise InputError(
                f"{accessor.location} claims {count:,} rows, and the limit is "
                f"{MAX_IMPLICIT_ROW_COUNT:,} in all sparse accessors. Export it again without them."
            )

    def _view_rows(self, source: JsonObject, dtype: np.dtype, count: int, width: int) -> np.ndarray:
        """[count, width] at the `bufferView` and `byteOffset` of `source`."""
        view_index, offset = source.get_integer("bufferView"), source.get_integer("byteOffset", 0)
        data, row_size = self.get_view_bytes(view_index), width * dtype.itemsize
        view = self._document.get_element("bufferViews", view_index)
        stride = view.get_integer("byteStride", 0) or row_size
        if stride < row_size:
            raise view.make_error("byteStride", f"at least {row_size}")
        if not count:
            return np.empty((0, width), dtype)
        if offset + stride * (count - 1) + row_size > len(data):
            raise make_corrupt_file_error(
                f"{source.location} claims {count:,} rows, which do not fit in its {len(data):,} bytes"
            )
        return np.ndarray((count, width), dtype, data, offset, (stride, dtype.itemsize))

    def _get_buffer(self, index: int) -> np.ndarray:
        if index not in self._buffers:
            self._buffers[index] = self._load_buffer(self._document.get_element("buffers", index), index)
        return self._buffers[index]

    def _load_buffer(self, buffer: JsonObject, index: int) -> np.ndarray:
        uri, mesh_path = buffer.get_string("uri"), self._linked_files.mesh_path
        if not uri:
            if index > 0 or not is_glb(mesh_path):
                raise buffer.make_error("uri", "given")
            return map_binary_chunk(mesh_path)
        if is_data_uri(uri):
            return np.frombuffer(decode_data_uri(uri), np.uint8)
        path = self._linked_files.find_file(list_uri_spellings(uri))
        if path is None or not path.stat().st_size:
            raise InputError(f"its buffer {uri[:200]!r} is missing or empty. Copy it beside this file.")
        if path not in self._mapped_files:
            self._mapped_files[path] = np.asarray(np.memmap(path, np.uint8, "r"))
        return self._mapped_files[path]


def _get_dtype(source: JsonObject) -> np.dtype:
    component_type = source.get_integer("componentType")
    if component_type not in COMPONENT_DTYPES:
        raise source.make_error("componentType", f"one of {', '.join(map(str, COMPONENT_DTYPES))}")
    return np.dtype(COMPONENT_DTYPES[component_type])
