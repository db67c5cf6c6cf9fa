"""The PLY container: a header, then elements, which are tables of scalar and list properties.

The usual Python library is under the GPL, and the others pad truncated files or are slow to import.
"""

import codecs
import os
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple, get_args
from urllib.parse import quote, unquote

import numpy as np

from mfn3d.core.errors import InputError
from mfn3d.core.memory_map import iterate_blocks, map_file
from mfn3d.data.coordinate_system import Axis, CoordinateSystem
from mfn3d.io.read_errors import check_header_count, make_corrupt_file_error
from mfn3d.io.text_numbers import MAX_HEADER_LINE_COUNT, parse_numbers, read_header_line

BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
TYPE_NAMES = {
    "i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort",
    "i4": "int", "u4": "uint", "f4": "float", "f8": "double",
}  # fmt: skip
TYPE_CODES = {name: code for code, name in TYPE_NAMES.items()}
TYPE_CODES |= {np.dtype(code).name: code for code in [*TYPE_NAMES, "i8", "u8", "f2"]}
STRUCT_CODES = {
    "i1": "b", "i2": "h", "i4": "i", "i8": "q", "u1": "B", "u2": "H", "u4": "I", "u8": "Q",
    "f2": "e", "f4": "f", "f8": "d",
}  # fmt: skip
CRS_COMMENT_LENGTH = 200  # characters: rply and VCGlib reject header lines of more than a few hundred
PADDING_BYTES = b"\0\r\n \x1a"  # which some writers append to a binary body


class Property(NamedTuple):
    name: str
    dtype: np.dtype
    length_dtype: np.dtype | None = None  # the type of a list's length prefix; None for a scalar


class RaggedArray(NamedTuple):
    """The values of a list property in N rows."""

    lengths: np.ndarray  # int64 [N]
    values: np.ndarray  # [sum of lengths]


@dataclass
class Element:
    count: int
    properties: list[Property] = field(default_factory=list)
    scalars: dict[str, np.ndarray] = field(default_factory=dict)  # each [count]
    lists: dict[str, RaggedArray] = field(default_factory=dict)


@dataclass
class Header:
    encoding: str = ""
    elements: dict[str, Element] = field(default_factory=dict)
    comments: list[str] = field(default_factory=list)
    line_count: int = 1


def read_header(file: BinaryIO) -> Header:
    """Read the element declarations, and leave `file` at the start of the body."""
    if not file.read(8).removeprefix(codecs.BOM_UTF8).lower().startswith(b"ply"):
        raise InputError("this is not a PLY file, which starts with a line `ply`. Check its extension.")
    file.seek(0)
    read_header_line(file)
    header = Header()
    while header.line_count < MAX_HEADER_LINE_COUNT:
        line = read_header_line(file)
        if not line:
            raise make_corrupt_file_error("the header has no `end_header` line")
        line = line.strip()
        header.line_count += 1
        if line == "end_header" and header.encoding:
            _check_row_counts(header, body_size=os.fstat(file.fileno()).st_size - file.tell())
            return header
        try:
            _parse_header_line(header, line)
        except (ValueError, LookupError) as error:
            cause = f"line {header.line_count} of the header is invalid ({line[:60]!r})"
            raise make_corrupt_file_error(cause) from error
    raise make_corrupt_file_error(f"the header exceeds the limit of {MAX_HEADER_LINE_COUNT:,} lines")


def _check_row_counts(header: Header, body_size: int) -> None:
    """Refuse counts that exceed the limit, or that `body_size` bytes cannot hold."""
    for name, element in header.elements.items():
        check_header_count(element.count)
        is_text = header.encoding == "ascii"
        body_size -= element.count * (
            len(element.properties) if is_text else _get_min_row_size(element.properties)
        )
        if body_size < 0:
            raise _make_truncation_error(name, element)


def _make_truncation_error(name: str, element: Element) -> InputError:
    return make_corrupt_file_error(f"it ends before the last of its {element.count:,} {name[:30]!r} rows")


def _get_min_row_size(properties: list[Property]) -> int:
    """The size in bytes of a binary row whose lists are all empty."""
    return sum(
        (dtype if length_dtype is None else length_dtype).itemsize for _, dtype, length_dtype in properties
    )


def _parse_header_line(header: Header, line: str) -> None:
    def get_dtype(type_name: str) -> np.dtype:
        return np.dtype(BYTE_ORDERS[header.encoding] + TYPE_CODES[type_name])

    def add_property(declaration: Property) -> None:
        current_element_name = next(reversed(header.elements), "")
        header.elements[current_element_name].properties.append(declaration)

    match line.split():
        case ["format", encoding, _] if encoding in BYTE_ORDERS and not header.encoding:
            header.encoding = encoding
        case ["element", name, count] if name not in header.elements:
            header.elements[name] = Element(int(count))
        case ["property", "list", length_type, value_type, name]:
            add_property(Property(name, get_dtype(value_type), get_dtype(length_type)))
        case ["property", value_type, *name_words] if name_words and value_type != "list":
            add_property(Property(" ".join(name_words), get_dtype(value_type)))
        case ["format" | "element" | "property" | "end_header", *_]:
            raise ValueError(line)
        case _:  # some writers omit the keyword `comment`
            header.comments.append(line.removeprefix("comment").strip())


def read_elements(path: Path, memory_mapped: bool = False) -> Header:
    """Read every element with its rows. A text body is parsed to float64, then decoded like a binary one."""
    with path.open("rb") as file:
        header = read_header(file)
        is_text = header.encoding == "ascii"
        if is_text:
            body = parse_numbers(file.read(), header.line_count + 1).view("u1")
        else:
            body = map_file(path)[file.tell() :] if memory_mapped else np.fromfile(file, "u1")
    for name, element in header.elements.items():
        try:
            byte_count = _decode_text_rows(element, body) if is_text else _decode_rows(element, body)
        except (EOFError, struct.error) as error:
            raise _make_truncation_error(name, element) from error
        body = body[byte_count:]
    if len(body) and (is_text or body.tobytes().strip(PADDING_BYTES)):
        raise make_corrupt_file_error("it holds more data than its header declares")
    return header


def _decode_text_rows(element: Element, body: np.ndarray) -> int:
    """`_decode_rows` for a body in which every value and list length is a float64."""
    float64 = np.dtype(np.float64)
    integer_names = {name for name, dtype, _ in element.properties if dtype.kind != "f"}
    element.properties = [
        Property(name, float64, None if length_dtype is None else float64)
        for name, _, length_dtype in element.properties
    ]
    byte_count = _decode_rows(element, body)
    for name in integer_names & element.scalars.keys():
        integers = element.scalars[name].astype(np.int64)
        if np.array_equal(integers, element.scalars[name]):
            element.scalars[name] = integers
    return byte_count


def _decode_rows(element: Element, body: np.ndarray) -> int:
    """Fill `element` from the start of `body` (uint8), and return the number of bytes consumed."""
    if not element.properties:
        return 0
    # In most files every row has the layout of the first, so the columns can be views of the body.
    offsets, lengths, row_size = _locate_values(element.properties, body, min(element.count, 1))
    if element.count and row_size * element.count <= len(body):
        rows = body[: row_size * element.count].reshape(element.count, row_size)
        if _decode_uniform_rows(element, rows, offsets[0], lengths[0]):
            return rows.size
    offsets, lengths, byte_count = _locate_values(element.properties, body, element.count)
    for declaration, row_offsets, row_lengths in zip(element.properties, offsets.T, lengths.T, strict=True):
        item_size = declaration.dtype.itemsize
        first_value_indices = np.cumsum(row_lengths) - row_lengths
        value_offsets = np.repeat(row_offsets - first_value_indices * item_size, row_lengths)
        value_offsets += np.arange(len(value_offsets)) * item_size
        values = body[value_offsets[:, None] + np.arange(item_size)].view(declaration.dtype)
        _store_values(element, declaration, row_lengths, values)
    return byte_count


def _decode_uniform_rows(
    element: Element, rows: np.ndarray, offsets: np.ndarray, lengths: np.ndarray
) -> bool:
    """Decode `rows` [N, row size] with the first row's `offsets` and `lengths` [P]; False if any differs."""
    for declaration, offset, length in zip(element.properties, offsets, lengths, strict=True):
        length_dtype = declaration.length_dtype
        if length_dtype is not None:
            stored_lengths = rows[:, offset - length_dtype.itemsize : offset].view(length_dtype)
            if (stored_lengths != length).any():
                return False
        values = rows[:, offset : offset + length * declaration.dtype.itemsize].view(declaration.dtype)
        _store_values(element, declaration, np.broadcast_to(length, len(rows)), values)
    return True


def _store_values(element: Element, declaration: Property, lengths: np.ndarray, values: np.ndarray) -> None:
    if declaration.length_dtype is None:
        element.scalars[declaration.name] = values[:, 0]
    else:
        element.lists[declaration.name] = RaggedArray(lengths, values.ravel())


def _locate_values(
    properties: list[Property], body: np.ndarray, row_count: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """Scan rows of P properties. Return the values' byte offsets and counts [row_count, P], and the end."""
    item_sizes = [declaration.dtype.itemsize for declaration in properties]
    prefixes = [_create_length_struct(declaration.length_dtype) for declaration in properties]
    body_size, property_count = len(body), len(properties)
    if row_count * _get_min_row_size(properties) > body_size:
        raise EOFError
    offsets, lengths = np.empty((2, row_count * property_count), np.int64)
    buffer, position = body.data, 0
    for index in range(len(offsets)):
        prefix = prefixes[index % property_count]
        length = 1
        if prefix:
            (length,) = prefix.unpack_from(buffer, position)
            if not 0 <= length <= body_size or length % 1:
                raise make_corrupt_file_error(f"a list claims {length:g} entries")
            position += prefix.size
        offsets[index], lengths[index] = position, length
        position += int(length) * item_sizes[index % property_count]
    if position > body_size:
        raise EOFError
    shape = (row_count, property_count)
    return offsets.reshape(shape), lengths.reshape(shape), position


def _create_length_struct(dtype: np.dtype | None) -> struct.Struct | None:
    if dtype is None:
        return None
    byte_order, type_code = dtype.str[0].replace("|", "="), dtype.str[1:]
    return struct.Struct(byte_order + STRUCT_CODES[type_code])


def list_texture_names(header: Header) -> list[str]:
    """The images in the header's `comment TextureFile` lines."""
    keyword = "texturefile "
    return [line[len(keyword) :].strip() for line in header.comments if line.lower().startswith(keyword)]


def encode_coordinate_system(coordinate_system: CoordinateSystem) -> list[str]:
    """Header comments for the known fields. The CRS is percent-encoded, and split over several."""
    comments = []
    if coordinate_system.up:
        comments.append(f"mfn3d up {coordinate_system.up}")
    if coordinate_system.metres_per_unit:
        comments.append(f"mfn3d metres_per_unit {float(coordinate_system.metres_per_unit)!r}")
    crs = quote(coordinate_system.crs or "", safe='[](),:/=+"', errors="replace")
    for start in range(0, len(crs), CRS_COMMENT_LENGTH):
        comments.append(f"mfn3d crs {crs[start : start + CRS_COMMENT_LENGTH]}")
    return comments


def decode_coordinate_system(comments: Sequence[str]) -> CoordinateSystem:
    """Invert `encode_coordinate_system`. Other comments are ignored."""
    up, meters_per_unit, crs = None, None, ""
    for comment in comments:
        try:
            match comment.split():
                case ["mfn3d", "up", axis]:
                    up = get_args(Axis)[get_args(Axis).index(axis)]
                case ["mfn3d", "metres_per_unit", length]:
                    meters_per_unit = float(length)
                    if not 0 < meters_per_unit < np.inf:
                        raise ValueError(length)
                case ["mfn3d", "crs", fragment]:
                    crs += fragment
        except ValueError as error:
            raise make_corrupt_file_error(f"the comment {comment[:60]!r} is invalid") from error
    return CoordinateSystem(up, meters_per_unit, unquote(crs) or None)


def write_ply(
    file: BinaryIO,
    columns: Mapping[str, np.ndarray],
    faces: np.ndarray | None = None,
    comments: Sequence[str] = (),
) -> None:
    """Write a binary PLY: a vertex property for each column [V], in its own type, and triangles [F, 3]."""
    type_codes = {name: column.dtype.str[1:] for name, column in columns.items()}
    first_column = next(iter(columns.values()))
    lines = ["ply", "format binary_little_endian 1.0", "comment mfn3d"]
    lines += [f"comment {comment}" for comment in comments]
    lines.append(f"element vertex {len(first_column)}")
    lines += [f"property {TYPE_NAMES[code]} {name}" for name, code in type_codes.items()]
    if faces is not None:
        lines += [f"element face {len(faces)}", "property list uchar int vertex_indices"]
    file.write("\n".join([*lines, "end_header\n"]).encode())
    vertex_dtype = [(name, f"<{code}") for name, code in type_codes.items()]
    for block in iterate_blocks(first_column):
        file.write(np.rec.fromarrays([column[block] for column in columns.values()], vertex_dtype).data)
    if faces is not None:
        for block in iterate_blocks(faces):
            rows = np.empty(len(faces[block]), [("length", "u1"), ("indices", "<i4", 3)])
            rows["length"] = 3
            rows["indices"] = faces[block]
            file.write(rows.data)
