"""Memory-mapped arrays, and iteration over them in blocks that bounds the resident memory."""

import math
import mmap
from collections.abc import Iterator
from pathlib import Path
from weakref import WeakSet

import numpy as np

BLOCK_ROW_COUNT = 1 << 19  # tens of megabytes for typical row sizes
CONTIGUOUS_ROW_COUNT = 50_000  # rows per sequential read: the default size of a compressed LAZ chunk

type Columns = dict[str, np.ndarray]

_open_maps: WeakSet[mmap.mmap] = WeakSet()


def map_file(path: Path) -> np.ndarray:
    """Map a file as a read-only array, uint8 [N]."""
    if not path.stat().st_size:
        return np.empty(0, np.uint8)
    with path.open("rb") as file:
        memory_map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    _open_maps.add(memory_map)
    return np.frombuffer(memory_map, np.uint8)


def release_mapped_pages() -> None:
    """Drop the resident pages of all mapped files, which otherwise count toward this process's memory."""
    if hasattr(mmap, "MADV_DONTNEED"):
        for memory_map in list(_open_maps):
            memory_map.madvise(mmap.MADV_DONTNEED)


def iterate_blocks(array: np.ndarray, size: int = BLOCK_ROW_COUNT) -> Iterator[slice]:
    """Yield slices of `size` rows that cover `array`, and release the mapped pages after each."""
    for start in range(0, len(array), size):
        yield slice(start, start + size)
        release_mapped_pages()


def take_rows(columns: Columns, indices: np.ndarray) -> Columns:
    """Copy the rows at `indices` [R] of each column into memory."""
    result = {
        name: np.empty((len(indices), *column.shape[1:]), column.dtype) for name, column in columns.items()
    }
    # Readahead loads far more than the requested rows, so pages are released after each block of the source.
    block_boundaries = np.flatnonzero(np.diff(indices // BLOCK_ROW_COUNT)) + 1
    for batch in np.split(np.arange(len(indices)), block_boundaries):
        for name, column in columns.items():
            result[name][batch] = column[indices[batch]]
        release_mapped_pages()
    return result


def subsample_rows(columns: Columns, max_count: int) -> Columns:
    """Copy at most `max_count` evenly spaced rows into memory."""
    row_count = _count_rows(columns)
    stride = row_count // max_count + 1
    return take_rows(columns, np.arange(0, row_count, stride))


def interleave_chunks(row_count: int, chunk_size: int) -> Iterator[list[range]]:
    """Partition `row_count` rows into chunks of about `chunk_size`.

    Contiguous ranges are assigned round-robin, so that each chunk is a sample of the entire file.
    """
    chunk_count = max(math.ceil(row_count / chunk_size), 1)
    stride = chunk_count * CONTIGUOUS_ROW_COUNT
    for chunk_index in range(chunk_count):
        starts = range(chunk_index * CONTIGUOUS_ROW_COUNT, row_count, stride)
        yield [range(start, min(start + CONTIGUOUS_ROW_COUNT, row_count)) for start in starts]


def iterate_chunks(columns: Columns, chunk_size: int) -> Iterator[Columns]:
    """Yield all rows, in the chunks of `interleave_chunks`."""
    for row_ranges in interleave_chunks(_count_rows(columns), chunk_size):
        indices = [np.arange(row_range.start, row_range.stop) for row_range in row_ranges]
        yield take_rows(columns, np.concatenate(indices) if indices else np.arange(0))


def _count_rows(columns: Columns) -> int:
    return len(next(iter(columns.values())))
