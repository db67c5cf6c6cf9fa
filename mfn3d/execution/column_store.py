"""Append-only arrays on disk, which survive a killed process and are validated when reopened."""

import json
import math
import os
import shutil
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mfn3d.core.errors import InputError
from mfn3d.core.memory_map import Columns, map_file

MANIFEST_NAME = "manifest"
CHECKSUM_BLOCK_BYTES = 1 << 24  # bounds the memory of validation

type PartMetadata = dict[str, Any]  # JSON types only


@dataclass(frozen=True)
class Segment:
    """The array of one part, in the file of its column."""

    offset: int
    dtype: str
    shape: list[int]
    crc32: int

    @property
    def end(self) -> int:
        return self.offset + np.dtype(self.dtype).itemsize * math.prod(self.shape)


@dataclass(frozen=True)
class Part:
    segments: dict[str, Segment]  # by column name
    metadata: PartMetadata


class ColumnStore:
    """A directory with one file per column, and a manifest with one line per complete part.

    Opening it verifies every part's checksums, and drops the first invalid part and all later ones.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._parts: list[Part] = []
        self._manifest_size = 0  # in bytes, up to the end of the last valid part
        self._load_valid_parts()

    def __len__(self) -> int:
        return len(self._parts)

    @property
    def metadata(self) -> list[PartMetadata]:
        return [part.metadata for part in self._parts]

    def append(self, columns: Columns, metadata: PartMetadata) -> None:
        """Add a part, whose columns may differ in length."""
        try:
            self._directory.mkdir(parents=True, exist_ok=True)
            segments = {name: self._append_segment(name, array) for name, array in columns.items()}
            part = Part(segments, metadata)
            line = _encode_part(part)
            _write_tail(self._directory / MANIFEST_NAME, self._manifest_size, line)
        except OSError as error:
            raise InputError(
                f"{self._directory.parent}: intermediate results cannot be written ({error.strerror}). "
                "Free some space and run the same command again, or put the output on another disk."
            ) from error
        self._parts.append(part)
        self._manifest_size += len(line)

    def delete(self) -> None:
        """Remove all parts, and the directory."""
        self._parts.clear()
        self._manifest_size = 0
        shutil.rmtree(self._directory, ignore_errors=True)

    def get_parts(self) -> list[Columns]:
        """The memory-mapped columns of each part."""
        names = {name for part in self._parts for name in part.segments}
        files = {name: map_file(self._directory / name) for name in names}
        return [
            {name: _view_segment(files[name], segment) for name, segment in part.segments.items()}
            for part in self._parts
        ]

    def to_columns(self) -> Columns:
        """The memory-mapped concatenation of all parts, which must have the same columns."""
        columns = {}
        for name, first_segment in self._parts[0].segments.items():
            row_count = sum(part.segments[name].shape[0] for part in self._parts)
            file_bytes = map_file(self._directory / name)[: self._get_column_end(name)]
            columns[name] = file_bytes.view(first_segment.dtype).reshape(row_count, *first_segment.shape[1:])
        return columns

    def _get_column_end(self, name: str) -> int:
        return max((part.segments[name].end for part in self._parts if name in part.segments), default=0)

    def _append_segment(self, name: str, array: np.ndarray) -> Segment:
        offset = self._get_column_end(name)
        array_bytes = np.ascontiguousarray(array).data
        _write_tail(self._directory / name, offset, array_bytes)
        return Segment(offset, array.dtype.str, list(array.shape), zlib.crc32(array_bytes))

    def _load_valid_parts(self) -> None:
        manifest = self._directory / MANIFEST_NAME
        for line in manifest.read_bytes().splitlines(keepends=True) if manifest.exists() else ():
            part = _decode_part(line)
            if part is None or not all(self._is_intact(*item) for item in part.segments.items()):
                break
            self._parts.append(part)
            self._manifest_size += len(line)

    def _is_intact(self, name: str, segment: Segment) -> bool:
        path = self._directory / name
        if not path.exists() or path.stat().st_size < segment.end:
            return False
        checksum = 0
        with path.open("rb") as file:
            file.seek(segment.offset)
            for start in range(segment.offset, segment.end, CHECKSUM_BLOCK_BYTES):
                checksum = zlib.crc32(file.read(min(CHECKSUM_BLOCK_BYTES, segment.end - start)), checksum)
        return checksum == segment.crc32


def _write_tail(path: Path, offset: int, content: bytes | memoryview) -> None:
    """Durably replace everything from `offset` onward, such as an incomplete part, by `content`."""
    with path.open("ab") as file:
        if file.tell() != offset:
            file.truncate(offset)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _encode_part(part: Part) -> bytes:
    """A line of the manifest: the checksum of the JSON record, a space and the record."""
    record = json.dumps(asdict(part)).encode() + b"\n"
    return b"%08x %s" % (zlib.crc32(record), record)


def _decode_part(line: bytes) -> Part | None:
    """The part on a line of the manifest, or None if the line is corrupt."""
    checksum, _, record = line.partition(b" ")
    if not record or checksum != b"%08x" % zlib.crc32(record):
        return None
    fields = json.loads(record)
    segments = {name: Segment(**segment) for name, segment in fields["segments"].items()}
    return Part(segments, fields["metadata"])


def _view_segment(file_bytes: np.ndarray, segment: Segment) -> np.ndarray:
    return file_bytes[segment.offset : segment.end].view(segment.dtype).reshape(segment.shape)
