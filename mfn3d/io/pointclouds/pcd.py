"""The Point Cloud Library's PCD: text, binary or compressed, organized or not."""

from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from mfn3d.core.errors import InputError, warn_about_input
from mfn3d.io.parsed_geometry import ParsedGeometry, subsample_finite_points, transform_geometry
from mfn3d.io.pointclouds.columns import parse_columns
from mfn3d.io.pointclouds.viewpoints import attach_viewpoint, is_visible_from, rotation_from_quaternion
from mfn3d.io.read_errors import check_header_count, make_corrupt_file_error
from mfn3d.io.text_numbers import MAX_HEADER_LINE_COUNT, parse_numbers, read_header_line

MAX_LZF_RATIO = 88  # a three-byte reference expands to at most 264 bytes
TYPE_CODES = {"f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"}
COLOR_SAMPLE_BYTES = 1 << 16  # of a text body, to see how it prints packed colors
PINHOLE_TOLERANCE = 1e-3  # of x / z within an image column: about half a pixel


@dataclass(frozen=True)
class PcdHeader:
    field_names: list[str]
    row_dtype: np.dtype  # a one-dimensional field for each name
    point_count: int
    image_shape: tuple[int, int] | None  # the height and width of an organized cloud
    encoding: str
    viewpoint: np.ndarray  # [7]: a position, and a wxyz quaternion
    line_count: int

    @property
    def field_dtypes(self) -> list[np.dtype]:
        return [self.row_dtype[index] for index in range(len(self.field_names))]


def read(path: Path) -> ParsedGeometry:
    with path.open("rb") as file:
        header = _read_header(file)
        check_header_count(header.point_count)
        body = file.read()
    fields = DECODERS[header.encoding](body, header)
    columns = {name.lower(): values[:, 0] for name, values in zip(header.field_names, fields, strict=True)}
    for index, name in enumerate(header.field_names):
        if name.lower() in ("rgb", "rgba"):
            packed = _unpack_color_bits(fields[index][:, 0], _may_print_integers(body, header, index))
            channels = {"red": packed >> 16, "green": packed >> 8, "blue": packed}
            columns |= {channel: bits.astype(np.uint8) for channel, bits in channels.items()}
    return _apply_viewpoint(parse_columns(columns), header, path)


def _read_header(file: BinaryIO) -> PcdHeader:
    entries: dict[str, list[str]] = {}
    for line_count in range(1, MAX_HEADER_LINE_COUNT):
        words = read_header_line(file).split()
        if words:
            entries[words[0].upper()] = words[1:]
        if "DATA" in entries:
            try:
                return _parse_header(entries, line_count)
            except (ValueError, LookupError, TypeError, OverflowError) as error:
                cause = f"its header is incomplete or invalid ({str(error)[:60]})"
                raise make_corrupt_file_error(cause) from error
    if "FIELDS" in entries:
        raise make_corrupt_file_error("the header has no DATA line")
    raise InputError("this is not a PCD file, whose header has FIELDS and DATA. Check its extension.")


def _parse_header(entries: dict[str, list[str]], line_count: int) -> PcdHeader:
    names = entries.get("FIELDS") or entries["COLUMNS"]
    sizes, kinds = entries.get("SIZE", ["4"] * len(names)), entries.get("TYPE", ["F"] * len(names))
    type_codes = [kind.lower() + size for kind, size, _ in zip(kinds, sizes, names, strict=True)]
    counts = [int(count) for count in entries.get("COUNT", ["1"] * len(names))]
    if not TYPE_CODES.issuperset(type_codes) or min(counts) < 1:
        raise ValueError("TYPE, SIZE or COUNT")
    if 8 * sum(counts) >= 2**31:  # NumPy's limit for the size of a row
        raise ValueError("COUNT")
    row_dtype = np.dtype([("", f"<{code}", (count,)) for code, count in zip(type_codes, counts, strict=True)])
    width, height = int((entries.get("WIDTH") or entries["POINTS"])[0]), int(entries.get("HEIGHT", ["1"])[0])
    point_count = int(entries["POINTS"][0]) if "POINTS" in entries else width * height
    is_organized = min(width, height) > 1 and width * height == point_count
    encoding = entries["DATA"][0].lower()
    if encoding not in DECODERS:
        raise ValueError(f"DATA {encoding}")
    viewpoint, stored_viewpoint = np.zeros(7), np.array(entries.get("VIEWPOINT", [])[:7], np.float64)
    if np.isfinite(stored_viewpoint).all():
        viewpoint[: len(stored_viewpoint)] = stored_viewpoint
    image_shape = (height, width) if is_organized else None
    return PcdHeader(names, row_dtype, point_count, image_shape, encoding, viewpoint, line_count)


def _decode_text(body: bytes, header: PcdHeader) -> list[np.ndarray]:
    numbers = parse_numbers(body, header.line_count + 1)
    widths = [dtype.shape[0] for dtype in header.field_dtypes]
    if len(numbers) != header.point_count * sum(widths):
        raise _make_count_error(header, len(numbers) // sum(widths))
    return np.split(numbers.reshape(header.point_count, sum(widths)), np.cumsum(widths)[:-1], axis=1)


def _decode_binary(body: bytes, header: PcdHeader) -> list[np.ndarray]:
    size = header.point_count * header.row_dtype.itemsize
    if len(body) < size or body[size:].strip(b"\0\r\n"):  # PCL pads files with zeros
        raise _make_count_error(header, len(body) // header.row_dtype.itemsize)
    rows = np.frombuffer(body, header.row_dtype, header.point_count)
    return [rows[name] for name in header.row_dtype.names or ()]


def _decode_compressed(body: bytes, header: PcdHeader) -> list[np.ndarray]:
    """The body has the compressed and uncompressed sizes, then LZF of each field's values in turn."""
    from mfn3d.io.pointclouds.lzf import decompress_lzf

    compressed_size, size = int.from_bytes(body[:4], "little"), int.from_bytes(body[4:8], "little")
    if len(body) < 8 + compressed_size:
        raise make_corrupt_file_error("its compressed data ends early")
    if size != header.point_count * header.row_dtype.itemsize or size > MAX_LZF_RATIO * compressed_size:
        cause = f"its compressed data cannot hold the {header.point_count:,} points that its header declares"
        raise make_corrupt_file_error(cause)
    data = np.empty(size, np.uint8)
    if decompress_lzf(np.frombuffer(body, np.uint8, compressed_size, 8), data) != size:
        raise make_corrupt_file_error("its compressed data is invalid")
    field_ends = np.cumsum([header.point_count * dtype.itemsize for dtype in header.field_dtypes])
    return [
        block.view(dtype.base).reshape(header.point_count, dtype.shape[0])
        for block, dtype in zip(np.split(data, field_ends[:-1]), header.field_dtypes, strict=True)
    ]


DECODERS = {"ascii": _decode_text, "binary": _decode_binary, "binary_compressed": _decode_compressed}


def _make_count_error(header: PcdHeader, actual_count: int) -> InputError:
    cause = f"its header declares {header.point_count:,} points, and its data is enough for {actual_count:,}"
    return make_corrupt_file_error(cause)


def _may_print_integers(body: bytes, header: PcdHeader, field_index: int) -> bool:
    """Whether a color field may be text that holds the integer of its bits.

    Old PCL prints the float, such as 4.2108e+06, which only its notation distinguishes from an integer.
    """
    if header.encoding != "ascii":
        return False
    widths = [dtype.shape[0] for dtype in header.field_dtypes]
    tokens = body[:COLOR_SAMPLE_BYTES].split()[sum(widths[:field_index]) :: sum(widths)]
    return header.field_dtypes[field_index].base.kind != "f" or b"e+" not in b" ".join(tokens)


def _unpack_color_bits(values: np.ndarray, may_be_integers: bool) -> np.ndarray:
    """uint32 0xAARRGGBB, from integers or from floats that have those bits."""
    if values.dtype.kind != "f" or (may_be_integers and not (values % 1).any()):
        return values.astype(np.int64).astype(np.uint32)
    return values.astype(np.float32).view(np.uint32)


def _apply_viewpoint(geometry: ParsedGeometry, header: PcdHeader, path: Path) -> ParsedGeometry:
    """Interpret VIEWPOINT as the sensor's position if the points fit that, and otherwise as their pose.

    PCL's estimators take it as a position among points that are already placed. CloudCompare applies it.
    """
    points, position = geometry.scan.points, header.viewpoint[:3]
    # The origin is what writers store by default, but it is also the center of a depth camera.
    local_geometry = attach_viewpoint(geometry, np.zeros(3)) if header.image_shape else geometry
    if not position.any():
        return local_geometry
    is_depth_image = header.image_shape is not None and _is_depth_image(points, header.image_shape)
    if not is_depth_image and is_visible_from(points, position):
        warn_about_input(
            f"{path}: VIEWPOINT was taken as the sensor's position, and the points are as stored."
        )
        return attach_viewpoint(geometry, position)
    if is_depth_image or is_visible_from(points, np.zeros(3)) or _is_nearer_to_origin(points, position):
        warn_about_input(
            f"{path}: VIEWPOINT was applied as a pose, since the points are in the sensor's frame."
        )
        return transform_geometry(local_geometry, rotation_from_quaternion(header.viewpoint[3:]), position)
    warn_about_input(f"{path}: VIEWPOINT was ignored, since the points cannot have been seen from it.")
    return geometry


def _is_depth_image(points: np.ndarray, image_shape: tuple[int, int]) -> bool:
    """Whether organized `points` are in a pinhole camera's frame, where x / z depends only on the column."""
    x, _, z = points.reshape(*image_shape, 3).transpose(2, 0, 1)
    slopes = np.where(z > 0, x / z, np.nan)
    column_ranges = np.fmax.reduce(slopes, axis=0) - np.fmin.reduce(slopes, axis=0)
    return bool(np.fmax.reduce(column_ranges) < PINHOLE_TOLERANCE)


def _is_nearer_to_origin(points: np.ndarray, position: np.ndarray) -> bool:
    sample = subsample_finite_points(points, 1000)
    center = np.median(sample, axis=0) if len(sample) else position
    return bool(np.linalg.norm(center) < np.linalg.norm(center - position))
