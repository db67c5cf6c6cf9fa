"""Geomview's OFF files, with optional normals, colors and texture coordinates at the vertices."""

import re
from pathlib import Path

import numpy as np

from mfn3d.core.errors import InputError
from mfn3d.data.color import NEUTRAL_GRAY, quantize_colors
from mfn3d.data.scan import Scan
from mfn3d.io.meshes.polygons import triangulate_polygons
from mfn3d.io.meshes.sampling import MeshPrimitive, is_default_color
from mfn3d.io.meshes.text import (
    NumberLines,
    check_lines,
    parse_number_lines,
    read_text_bytes,
    remove_comments,
)
from mfn3d.io.parsed_geometry import ParsedGeometry
from mfn3d.io.read_errors import make_corrupt_file_error

KEYWORD = re.compile(rb"\s*(?P<keyword>(?P<prefix>\w{0,6}?)(?i:OFF)(?P<binary>[ \t]+BINARY)?)")


def read(path: Path) -> ParsedGeometry:
    text, prefix = _remove_keyword(remove_comments(read_text_bytes(path)))
    lines = parse_number_lines(text)
    vertex_count, face_count = _parse_counts(lines)
    vertex_lines = np.arange(1, 1 + vertex_count)
    face_lines = np.arange(1 + vertex_count, 1 + vertex_count + face_count)

    color_column = 6 if b"N" in prefix else 3
    has_columns = lines.counts[vertex_lines] >= color_column
    check_lines(has_columns, lines.line_numbers[vertex_lines], "lacks a coordinate")
    points = lines.gather_columns(vertex_lines, 0, 3)
    colors = (
        _parse_colors(lines, vertex_lines, np.full(vertex_count, color_column)) if b"C" in prefix else None
    )
    if face_count:
        return ParsedGeometry(
            Scan(points, colors=colors), surfaces=_parse_faces(lines, face_lines, points, colors)
        )
    normals = lines.gather_columns(vertex_lines, 3, 3).astype(np.float32) if b"N" in prefix else None
    return ParsedGeometry(Scan(points, normals, colors))


def _remove_keyword(text: bytes) -> tuple[bytes, bytes]:
    """The text without its optional keyword, and the letters before `OFF`. No space need follow it."""
    match = KEYWORD.match(text)
    if match is None:
        return text, b""
    if match["binary"] or re.search(rb"[4n]$", match["prefix"]):
        raise InputError(
            f"{match['keyword'].decode()} files are not read. Export a three-dimensional text OFF."
        )
    return text[: match.start("keyword")] + text[match.end() :], match["prefix"].upper()


def _parse_counts(lines: NumberLines) -> tuple[int, int]:
    """The vertex and face counts, which the lines that follow must match."""
    counts = lines.values[: lines.counts[:1].sum()]
    if len(counts) not in (2, 3) or not _are_counts(counts).all() or not counts[0]:
        raise make_corrupt_file_error(
            "it does not start with the vertex, face and edge counts of an OFF file"
        )
    vertex_count, face_count = int(counts[0]), int(counts[1])
    line_count, expected_count = len(lines.counts) - 1, vertex_count + face_count
    has_only_edges_after = (lines.counts[1 + expected_count :] == 2).all()
    if line_count < expected_count or not has_only_edges_after:
        raise make_corrupt_file_error(
            f"it has {line_count:,} lines, for {vertex_count:,} vertices and {face_count:,} faces"
        )
    return vertex_count, face_count


def _parse_faces(
    lines: NumberLines, face_lines: np.ndarray, points: np.ndarray, vertex_colors: np.ndarray | None
) -> tuple[MeshPrimitive, ...]:
    """Each line has a corner count, that many vertex indices, and an optional color."""
    offsets = lines.offsets[face_lines]
    corner_counts = lines.values[offsets]
    is_complete = _are_counts(corner_counts) & (corner_counts < lines.counts[face_lines])
    check_lines(is_complete, lines.line_numbers[face_lines], "has fewer vertex indices than it states")
    corner_counts = corner_counts.astype(np.int64)
    first_corners = np.cumsum(corner_counts) - corner_counts
    value_indices = np.arange(corner_counts.sum()) + np.repeat(offsets + 1 - first_corners, corner_counts)
    if not _are_counts(lines.values[value_indices]).all():
        raise make_corrupt_file_error("a vertex index is not a non-negative integer")
    vertex_indices = lines.values[value_indices].astype(np.int64)
    polygon_indices, corners = triangulate_polygons(points, vertex_indices, corner_counts)
    colors = _parse_colors(lines, face_lines, 1 + corner_counts) if vertex_colors is None else None
    face_colors = None if colors is None or is_default_color(colors) else colors[polygon_indices]
    primitive = MeshPrimitive(
        points, vertex_indices[corners], vertex_colors=vertex_colors, face_colors=face_colors
    )
    return (primitive,) if len(corners) else ()


def _parse_colors(lines: NumberLines, line_indices: np.ndarray, columns: np.ndarray) -> np.ndarray | None:
    """uint8 [N, 3] from the three numbers at `columns` [N] of each line, or None if no line has them."""
    has_color = lines.counts[line_indices] >= columns + 3
    if not has_color.any():
        return None
    first_values = (lines.offsets[line_indices] + columns)[has_color]
    colors = np.full((len(line_indices), 3), NEUTRAL_GRAY, np.uint8)
    colors[has_color] = quantize_colors(lines.values[first_values[:, None] + np.arange(3)])
    return colors


def _are_counts(values: np.ndarray) -> np.ndarray:
    return (values >= 0) & (values < 2**53) & (values == np.floor(values))
