"""STL files, binary and text."""

import re
from pathlib import Path
from typing import BinaryIO

import numpy as np

from mfn3d.core.errors import warn_about_input
from mfn3d.core.memory_map import iterate_blocks
from mfn3d.data.color import NEUTRAL_GRAY, quantize_colors
from mfn3d.data.mesh import Mesh
from mfn3d.data.scan import Scan
from mfn3d.io.meshes.sampling import MeshPrimitive, is_default_color
from mfn3d.io.meshes.text import parse_number_lines, read_text_bytes
from mfn3d.io.parsed_geometry import ParsedGeometry
from mfn3d.io.read_errors import make_corrupt_file_error

TITLE_BYTES, HEADER_BYTES = 80, 84  # the title is followed by the face count
FACE_DTYPE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
BLOCK_FACE_COUNT = 1 << 16  # so that a block's corners stay in the CPU cache
PADDING_BYTES = b"\0\t\n\r \x1a"


def read(path: Path) -> ParsedGeometry:
    with path.open("rb") as file:
        header = file.read(HEADER_BYTES)
    corners, face_colors = (_read_text(path), None) if _is_text(header) else _read_binary(path, header)
    if not len(corners):
        raise make_corrupt_file_error("it has no STL faces")
    # STL repeats a vertex in each face that uses it. Adding zero makes -0.0 and 0.0 the same bytes.
    corners = np.ascontiguousarray(corners.reshape(-1, 3) + 0.0)
    keys = corners.view(f"V{3 * corners.itemsize}").ravel()
    _, first_indices, vertex_indices = np.unique(keys, return_index=True, return_inverse=True)
    vertices = corners[first_indices].astype(np.float64)
    primitive = MeshPrimitive(vertices, vertex_indices.reshape(-1, 3), face_colors=face_colors)
    return ParsedGeometry(Scan(vertices), surfaces=(primitive,))


def write_stl(file: BinaryIO, mesh: Mesh) -> None:
    file.write(b"mfn3d".ljust(TITLE_BYTES) + len(mesh.faces).to_bytes(4, "little"))
    for block in iterate_blocks(mesh.faces, BLOCK_FACE_COUNT):
        corners = mesh.vertices[mesh.faces[block]]
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(min=np.finfo(normals.dtype).tiny)
        records = np.zeros(len(corners), FACE_DTYPE)
        records["normal"], records["corners"] = normals, corners
        file.write(records.data)


def _is_text(header: bytes) -> bool:
    """A binary title may start with `solid` too, but a face count below 150 million is not text."""
    if header.startswith((b"\xff\xfe", b"\xfe\xff")):
        return "solid" in header.decode("utf-16", errors="replace").lower()
    return b"solid" in header.lower() and min(header[HEADER_BYTES - 1 :], default=255) >= ord("\t")


def _read_text(path: Path) -> np.ndarray:
    """float64 [F, 3, 3]."""
    text = read_text_bytes(path).lower()
    if text.rfind(b"endfacet") > max(text.rfind(b"endsolid"), text.rfind(b"end solid")):
        raise make_corrupt_file_error("it does not end with `endsolid`")
    lines = parse_number_lines(
        b"".join(re.findall(rb"vertex([ \t]+[-+.,\dni][^\n]*\n)", _remove_names(text)))
    )
    if (lines.counts != 3).any() or len(lines.counts) != 3 * text.count(b"endfacet"):
        raise make_corrupt_file_error("a facet does not have three vertices of three coordinates")
    return lines.values.reshape(-1, 3, 3)


def _remove_names(text: bytes) -> bytes:
    return re.sub(rb"solid[^\n]*", b"", text)


def _read_binary(path: Path, header: bytes) -> tuple[np.ndarray, np.ndarray | None]:
    """The corners [F, 3, 3], and the faces' colors [F, 3] if there are any."""
    body = path.read_bytes()[HEADER_BYTES:]
    stored_count = len(body) // FACE_DTYPE.itemsize
    face_count = int.from_bytes(header[TITLE_BYTES:], "little") or stored_count  # streaming writers leave 0
    if face_count > stored_count:
        raise make_corrupt_file_error(
            f"it has {stored_count:,} of the {face_count:,} faces in its STL header"
        )
    trailer = body[face_count * FACE_DTYPE.itemsize :]
    if len(trailer) >= FACE_DTYPE.itemsize and trailer.strip(PADDING_BYTES):
        if len(trailer) % FACE_DTYPE.itemsize == 0:
            raise make_corrupt_file_error(
                f"it has {stored_count:,} faces, and its header says {face_count:,}"
            )
        warn_about_input(
            f"{path}: ignored {len(trailer):,} bytes after the last of its {face_count:,} faces."
        )
    records = np.frombuffer(body, FACE_DTYPE, face_count)
    return records["corners"], _decode_colors(records["attribute"], header)


def _decode_colors(attributes: np.ndarray, header: bytes) -> np.ndarray | None:
    """Five bits a channel. Magics, which writes `COLOR=` in the title, reverses VisCAM's order and flag."""
    _, magics_marker, object_color = header[:TITLE_BYTES].partition(b"COLOR=")
    has_color = (attributes >> 15 == 0) if magics_marker else (attributes >> 15 == 1)
    if not attributes.any() or not (magics_marker or has_color.any()):
        return None
    shifts = [0, 5, 10] if magics_marker else [10, 5, 0]
    colors = quantize_colors((attributes[:, None] >> shifts) & 31, white=31)
    colors[~has_color] = list(object_color[:3]) if len(object_color) >= 3 else NEUTRAL_GRAY
    return None if is_default_color(colors) else colors
