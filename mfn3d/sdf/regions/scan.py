"""A scan that is read in chunks and stored on disk."""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from mfn3d.core.errors import InputError
from mfn3d.core.memory_map import take_rows
from mfn3d.core.progress import Progress
from mfn3d.data.coordinate_system import CoordinateSystem
from mfn3d.data.scan import Scan
from mfn3d.execution.column_store import ColumnStore, PartMetadata
from mfn3d.execution.resources import Resources
from mfn3d.io.formats import CHUNK_POINT_COUNT, count_points
from mfn3d.io.merging import concatenate_geometry
from mfn3d.io.parsed_geometry import ParsedGeometry
from mfn3d.io.pointclouds.column_roles import ColumnNames
from mfn3d.io.scans import as_paths, as_scan, read_scene_chunks
from mfn3d.pointcloud.cleaning import check_point_count, select_usable_points
from mfn3d.sdf.regions.boxes import SpatialRowIndex
from mfn3d.spatial.morton import compute_morton_order

MAX_SAMPLE_POINT_COUNT = 400_000  # enough to separate the two sides of a building's walls


class LargeScan:
    """The usable points within `crop`. `cache_key` identifies them, and `sample` is a uniform subset."""

    def __init__(
        self, chunks: Iterable[Scan], crop: np.ndarray | None, source_key: object, resources: Resources
    ) -> None:
        self.cache_key = (source_key, None if crop is None else crop.tolist())
        store = resources.open_store("scan", self.cache_key)
        try:
            _store_chunks(chunks, crop, store)
        except InputError:
            store.delete()  # a scan that was rejected cannot be resumed
            raise
        self._chunks = store.get_parts()[:-1]
        metadata = store.metadata[:-1]
        self._indexes = [
            SpatialRowIndex(chunk["points"], chunk["points"].__getitem__) for chunk in self._chunks
        ]
        self.placement = CoordinateSystem(**metadata[0]["placement"])
        self.dropped = _count_dropped_points(metadata)
        stride = len(self) // min(MAX_SAMPLE_POINT_COUNT, resources.get_region_size(len(self))) + 1
        self.sample = self._load_rows(np.arange(0, len(chunk["points"]), stride) for chunk in self._chunks)

    def __len__(self) -> int:
        return sum(len(chunk["points"]) for chunk in self._chunks)

    def load_region(self, box: np.ndarray) -> Scan:
        """All points in `box`."""
        return self._load_rows(index.find_rows(box) for index in self._indexes)

    def _load_rows(self, indices_per_chunk: Iterable[np.ndarray]) -> Scan:
        geometries = []
        for chunk, indices in zip(self._chunks, indices_per_chunk, strict=True):
            columns: dict[str, Any] = take_rows(chunk, indices)
            geometries.append(ParsedGeometry(Scan(**columns)))
        return concatenate_geometry(geometries, self.placement).scan


def open_scan(
    source: Any,
    normals: Any,
    colors: Any,
    crop: np.ndarray | None,
    seed: int,
    resources: Resources,
    progress: Progress,
    columns: ColumnNames = None,
) -> Scan | LargeScan:
    """Open any source that `as_scan` accepts: in memory if it can be fitted there, and otherwise on disk."""
    if isinstance(source, LargeScan):
        return source
    paths = as_paths(source) if normals is None and colors is None else None
    point_count = sum(map(count_points, paths or ()))
    if paths and point_count > resources.capacity:
        chunks = _iterate_with_progress(read_scene_chunks(paths, seed, columns), point_count, progress)
        signatures = [_get_file_signature(path) for path in paths]
        return LargeScan(chunks, crop, (signatures, seed, columns), resources)
    scan = as_scan(source, normals, colors, seed, columns)
    if not resources.requires_regions(len(scan)):
        return scan
    checksums = [zlib.crc32(np.ascontiguousarray(column).data) for column in scan.to_columns().values()]
    starts = range(0, len(scan), CHUNK_POINT_COUNT)
    chunks = (scan.take(slice(start, start + CHUNK_POINT_COUNT)) for start in starts)
    return LargeScan(chunks, crop, (checksums, scan.placement), resources)


def _store_chunks(chunks: Iterable[Scan], crop: np.ndarray | None, store: ColumnStore) -> None:
    """Append the chunks that `store` lacks, each in Morton order, and then an empty part as an end marker."""
    if len(store) and store.metadata[-1].get("is_last"):
        return
    for index, chunk in enumerate(chunks):
        if index >= len(store):
            chunk, dropped = select_usable_points(chunk, crop)
            metadata = {"point_count": len(chunk), "dropped": dropped, "placement": asdict(chunk.placement)}
            store.append(chunk.take(compute_morton_order(chunk.points)).to_columns(), metadata)
    point_count = sum(entry["point_count"] for entry in store.metadata)
    check_point_count(point_count, _count_dropped_points(store.metadata))
    store.append({}, {"is_last": True})


def _count_dropped_points(metadata: list[PartMetadata]) -> Counter[str]:
    return sum((Counter(entry["dropped"]) for entry in metadata), Counter[str]())


def _get_file_signature(path: Path) -> tuple[str, int, int]:
    status = path.stat()
    return str(path.resolve()), status.st_size, status.st_mtime_ns


def _iterate_with_progress(chunks: Iterable[Scan], point_count: int, progress: Progress) -> Iterator[Scan]:
    read_count = 0
    for chunk in chunks:
        yield chunk
        read_count += len(chunk)
        progress("Reading", min(read_count / point_count, 1))
