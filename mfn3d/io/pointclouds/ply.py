"""PLY files as clouds, Gaussian splats or meshes."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from mfn3d.core.errors import InputError
from mfn3d.core.memory_map import iterate_chunks
from mfn3d.io.parsed_geometry import ParsedGeometry, replace_scan_fields
from mfn3d.io.ply import Element, Header, decode_coordinate_system, read_elements, read_header
from mfn3d.io.pointclouds.columns import gather_columns, parse_columns
from mfn3d.io.pointclouds.ply_faces import has_face_rows, read_primitives
from mfn3d.io.pointclouds.viewpoints import attach_viewpoint

CAMERA_POSITION_NAMES = [("viewpx", "viewpy", "viewpz")]


def read(path: Path) -> ParsedGeometry:
    header = read_elements(path)
    geometry = _parse_vertices(header, _get_vertex_element(header).scalars)
    if not has_face_rows(header):
        return geometry
    return replace(geometry, surfaces=read_primitives(header, geometry.scan, path))


def count_points(path: Path) -> int:
    """The vertex count of a binary cloud. A mesh or a text file cannot be read in chunks, and gives 0."""
    with path.open("rb") as file:
        header = read_header(file)
    vertex_count = _get_vertex_element(header).count
    return 0 if has_face_rows(header) or header.encoding == "ascii" else vertex_count


def read_chunks(path: Path, chunk_point_count: int) -> Iterator[ParsedGeometry]:
    header = read_elements(path, memory_mapped=True)
    for columns in iterate_chunks(_get_vertex_element(header).scalars, chunk_point_count):
        yield _parse_vertices(header, columns)


def _get_vertex_element(header: Header) -> Element:
    vertices = header.elements.get("vertex")
    if vertices is None or all(declaration.length_dtype is not None for declaration in vertices.properties):
        raise InputError("there is no `vertex` element with coordinates. Export the scan with its points.")
    if any(declaration.name == "packed_position" for declaration in vertices.properties):
        raise InputError("compressed Gaussian splats cannot be read. Export an uncompressed PLY.")
    return vertices


def _parse_vertices(header: Header, columns: dict[str, np.ndarray]) -> ParsedGeometry:
    geometry = parse_columns(columns)
    geometry = replace_scan_fields(geometry, placement=decode_coordinate_system(header.comments))
    camera = header.elements.get("camera", Element(0))
    position = gather_columns(camera.scalars, CAMERA_POSITION_NAMES, np.float64)
    if position is not None and len(position) == 1 and position.any():  # PCL writes zeros by default
        return attach_viewpoint(geometry, position[0])
    return geometry
