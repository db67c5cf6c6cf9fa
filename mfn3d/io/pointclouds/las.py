"""LAS, LAZ and COPC, through laspy."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import lazrs
import numpy as np

from mfn3d.core.memory_map import CONTIGUOUS_ROW_COUNT, interleave_chunks
from mfn3d.data.color import quantize_colors
from mfn3d.io.crs import apply_georeference
from mfn3d.io.parsed_geometry import ParsedGeometry, replace_scan_fields
from mfn3d.io.pointclouds.columns import NORMAL_NAMES, find_column_names, parse_columns
from mfn3d.io.pointclouds.las_crs import read_georeference
from mfn3d.io.pointclouds.laspy_import import laspy
from mfn3d.io.read_errors import (
    MAX_POINT_COUNT,
    check_header_count,
    make_corrupt_file_error,
    parser_error_context,
)

MIN_METADATA_RECORD_BYTES = 54
MIN_LAZ_CHUNK_BYTES = 20  # a chunk starts with one uncompressed point
MAX_POINT_RECORD_BYTES = 4096  # a standard record has at most 67, and extra dimensions add a few dozen
MAX_PADDING_BYTES = 4096  # after the last point of an uncompressed file
NOISE_CLASSES = (7, 18)
COLOR_DIMENSIONS = ("red", "green", "blue")
# Point formats 6 to 10 compress these apart from the rest, which then need not be decoded.
DECOMPRESSED_LAYERS = (
    laspy.DecompressionSelection.all()
    .skip_gps_time()
    .skip_scan_angle()
    .skip_user_data()
    .skip_point_source_id()
    .skip_nir()
    .skip_wavepacket()
)


def read(path: Path) -> ParsedGeometry:
    return next(read_chunks(path, MAX_POINT_COUNT))


def count_points(path: Path) -> int:
    with _open_reader(path) as reader:
        return reader.header.point_count


def read_chunks(path: Path, chunk_point_count: int) -> Iterator[ParsedGeometry]:
    """Read interleaved chunks, or consecutive ones where the decoder cannot seek exactly, as in COPC."""
    with _open_reader(path) as reader:
        header = reader.header
        georeference = read_georeference([*header.vlrs, *(header.evlrs or ())])
        dimensions = list(header.point_format.dimension_names)
        names = ["x", "y", "z", "intensity", "classification", "withheld"]
        names += [name for name in COLOR_DIMENSIONS if name in dimensions]
        names += find_column_names(dimensions, NORMAL_NAMES) or ()
        color_peak = None
        if header.point_count > chunk_point_count and _has_variable_chunks(header):
            batches = _split_into_batches(header.point_count)
            batch_count = max(chunk_point_count // CONTIGUOUS_ROW_COUNT, 1)
            chunks = [batches[start : start + batch_count] for start in range(0, len(batches), batch_count)]
            # A consecutive chunk may be all dark, so it cannot show the bit depth by itself.
            color_peak = _find_color_peak(path) if "red" in names else None
        else:
            chunks = list(interleave_chunks(header.point_count, chunk_point_count))
        for ranges in chunks:
            columns = _read_columns(reader, ranges, names)
            geometry = parse_columns(columns)
            if color_peak:
                colors = np.stack([columns[name] for name in COLOR_DIMENSIONS], axis=1)
                white = 255 if color_peak <= 255 else 65535
                geometry = replace_scan_fields(geometry, colors=quantize_colors(colors, white))
            is_noise = np.isin(columns["classification"], NOISE_CLASSES) | columns["withheld"].astype(bool)
            del columns
            yield apply_georeference(replace(geometry, usable=~is_noise), georeference)


def _split_into_batches(point_count: int) -> list[range]:
    starts = range(0, point_count, CONTIGUOUS_ROW_COUNT)
    return [range(start, min(start + CONTIGUOUS_ROW_COUNT, point_count)) for start in starts]


def _read_columns(
    reader: laspy.LasReader, ranges: Sequence[range], names: Sequence[str]
) -> dict[str, np.ndarray]:
    """Memory grows with the points that are decoded, whatever the header claims."""
    batches: dict[str, list[np.ndarray]] = {name: [np.empty(0, np.uint8)] for name in names}
    for indices in ranges:
        with _laspy_error_context():
            if indices.start != reader.points_read:
                reader.seek(indices.start)
            points = reader.read_points(len(indices))
        for name in names:
            batches[name].append(np.array(points[name]))
    return {name: np.concatenate(batches.pop(name)) for name in names}


def _find_color_peak(path: Path) -> int:
    """The largest color value, or the first that needs 16 bits."""
    peak = 0
    with _open_reader(path) as reader:
        for indices in _split_into_batches(reader.header.point_count):
            channels = _read_columns(reader, [indices], COLOR_DIMENSIONS).values()
            peak = max(peak, *(int(channel.max()) for channel in channels))
            if peak > 255:
                break
    return peak


@contextmanager
def _laspy_error_context() -> Iterator[None]:
    """Also report a panic of the Rust decoder, whose class is no Exception and cannot be imported."""
    with parser_error_context("LAS"):
        try:
            yield
        except BaseException as error:
            if type(error).__name__ != "PanicException":
                raise
            raise ValueError(str(error)) from error


@contextmanager
def _open_reader(path: Path) -> Iterator[laspy.LasReader]:
    """Open a file whose claimed counts are consistent with its size."""
    _check_metadata_record_count(path)
    with _laspy_error_context():
        # The parallel decoder trusts the sizes in the file, and aborts the process on invalid ones.
        backend = laspy.LazBackend.Lazrs
        reader = laspy.open(path, laz_backend=backend, decompression_selection=DECOMPRESSED_LAYERS)
    with reader:
        header = reader.header
        check_header_count(header.point_count)
        if header.point_format.size > MAX_POINT_RECORD_BYTES:
            cause = (
                f"a point has {header.point_format.size:,} bytes, and the limit is {MAX_POINT_RECORD_BYTES:,}"
            )
            raise make_corrupt_file_error(cause)
        if not header.are_points_compressed:
            _check_uncompressed_size(path, header)
        elif header.point_count:
            _check_chunk_table(path, header)
        yield reader


def _check_metadata_record_count(path: Path) -> None:
    """laspy would loop over as many records as the header claims, present or not."""
    with path.open("rb") as file:
        header_bytes = file.read(247)
    record_count = int.from_bytes(header_bytes[100:104], "little")
    if header_bytes[25:26] >= b"\x04":  # the minor version: LAS 1.4 adds extended records
        record_count += int.from_bytes(header_bytes[243:247], "little")
    if header_bytes.startswith(b"LASF") and record_count * MIN_METADATA_RECORD_BYTES > path.stat().st_size:
        raise make_corrupt_file_error(f"its header claims {record_count:,} metadata records")


def _check_uncompressed_size(path: Path, header: laspy.LasHeader) -> None:
    """A writer that is interrupted leaves more points than its header counts; a copy, fewer."""
    following_offsets = (header.start_of_first_evlr, header.start_of_waveform_data_packet_record)
    start = header.offset_to_point_data
    end = min([path.stat().st_size, *(offset for offset in following_offsets if offset > start)])
    surplus_bytes = end - start - header.point_count * header.point_format.size
    if not 0 <= surplus_bytes <= MAX_PADDING_BYTES:
        stored_count = max(end - start, 0) // header.point_format.size
        raise make_corrupt_file_error(f"it has {stored_count:,} points, and declares {header.point_count:,}")


def _check_chunk_table(path: Path, header: laspy.LasHeader) -> None:
    """The decoder would abort the process if it could not allocate a table of the claimed size."""
    file_size, start = path.stat().st_size, header.offset_to_point_data
    with path.open("rb") as file:
        file.seek(start)
        table_offset = int.from_bytes(file.read(8), "little", signed=True)
        if table_offset <= start:  # a writer that cannot seek puts the offset last
            file.seek(-8, os.SEEK_END)
            table_offset = int.from_bytes(file.read(8), "little", signed=True)
        if not start < table_offset <= file_size - 8:
            raise make_corrupt_file_error("its table of chunks is missing")
        file.seek(table_offset + 4)
        chunk_count = int.from_bytes(file.read(4), "little")
        if chunk_count * MIN_LAZ_CHUNK_BYTES > file_size:
            raise make_corrupt_file_error(f"it claims {chunk_count:,} chunks")
        parameters = _read_laz_parameters(header)
        if parameters.item_size() != header.point_format.size:
            raise make_corrupt_file_error("its compression parameters do not match its point format")
        max_count = chunk_count * parameters.chunk_size()
        if parameters.uses_variable_size_chunks():
            file.seek(table_offset)
            with _laspy_error_context():
                chunk_table = lazrs.read_chunk_table_only(file, parameters)
            max_count = sum(point_count for point_count, _ in chunk_table)
    if header.point_count > max_count:
        cause = f"it declares {header.point_count:,} points, and its chunks hold at most {max_count:,}"
        raise make_corrupt_file_error(cause)


def _read_laz_parameters(header: laspy.LasHeader) -> lazrs.LazVlr:
    with _laspy_error_context():
        return lazrs.LazVlr(header.vlrs.get("LasZipVlr")[0].record_data)


def _has_variable_chunks(header: laspy.LasHeader) -> bool:
    return header.are_points_compressed and _read_laz_parameters(header).uses_variable_size_chunks()
