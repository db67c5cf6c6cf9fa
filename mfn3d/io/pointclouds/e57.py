"""E57 surveys, through pye57's binding of libE57Format. Its `read_scan` drops normals and deep colors."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mfn3d.core.optional import require_module
from mfn3d.data.color import quantize_colors
from mfn3d.data.coordinate_system import CoordinateSystem
from mfn3d.io.crs import parse_georeference
from mfn3d.io.merging import concatenate_geometry
from mfn3d.io.parsed_geometry import (
    ParsedGeometry,
    compute_finite_bounds,
    replace_scan_fields,
    transform_geometry,
)
from mfn3d.io.pointclouds.columns import parse_columns
from mfn3d.io.pointclouds.viewpoints import attach_viewpoint, is_visible_from, rotation_from_quaternion
from mfn3d.io.read_errors import (
    MAX_POINT_COUNT,
    check_header_count,
    make_corrupt_file_error,
    parser_error_context,
)

BATCH_POINT_COUNT = 1 << 18  # memory grows with the points that are decoded, whatever the header claims
MAX_POINTS_PER_BYTE = 8  # a point takes at least one bit
MAX_COLOR_LIMIT = 65535  # a wider range is that of the field's type, not of its values
MAX_COLOR_SOURCE_COUNT = 200_000  # points from which invalid colors are filled
MIN_SURVEY_OFFSET = 1000  # meters: a larger translation is to map coordinates

# The column name of each E57 field.
CARTESIAN_FIELDS = {"cartesianX": "x", "cartesianY": "y", "cartesianZ": "z"}
SPHERICAL_FIELDS = {"sphericalRange": "range", "sphericalAzimuth": "azimuth", "sphericalElevation": "pitch"}
COLOR_FIELDS = {"colorRed": "red", "colorGreen": "green", "colorBlue": "blue"}
ATTRIBUTE_FIELDS = COLOR_FIELDS | {
    "isColorInvalid": "invalid_color",
    "intensity": "intensity",
    "isIntensityInvalid": "invalid_intensity",
    "nor:normalX": "nx",
    "nor:normalY": "ny",
    "nor:normalZ": "nz",
}


@dataclass(frozen=True)
class Station:
    """The metadata of one scan in an E57 file."""

    points_node: Any
    point_count: int
    field_names: list[str]
    rotation: np.ndarray  # [3, 3], from the station's frame to the survey's
    translation: np.ndarray  # [3]
    color_limits: np.ndarray | None  # [2, 3], the values of black and white


def read(path: Path) -> ParsedGeometry:
    chunks = list(read_chunks(path, MAX_POINT_COUNT))
    return concatenate_geometry(chunks, chunks[0].scan.placement if chunks else CoordinateSystem("z", 1.0))


def count_points(path: Path) -> int:
    with _open_survey(path) as (_, stations, _):
        return sum(station.point_count for station in stations)


def read_chunks(path: Path, chunk_point_count: int) -> Iterator[ParsedGeometry]:
    """Read each station in turn, and a large one in several chunks."""
    with _open_survey(path) as (image_file, stations, crs):
        is_geocentric = bool(crs) and parse_georeference(crs).is_geocentric
        coordinate_system = CoordinateSystem(None if is_geocentric else "z", 1.0, crs or None)
        has_distinct_poses = len({tuple(station.translation) for station in stations}) > 1
        for station in stations:
            is_scanner_at_origin = None
            for columns in _read_columns(image_file, station, chunk_point_count):
                geometry = _parse_station_columns(columns, station)
                if is_scanner_at_origin is None:
                    is_scanner_at_origin = _is_scanner_at_origin(
                        station, geometry.scan.points, has_distinct_poses
                    )
                if is_scanner_at_origin:
                    points = geometry.scan.points
                    points[~points.any(axis=1)] = np.nan  # no return, although not flagged
                    geometry = attach_viewpoint(geometry, np.zeros(3))
                geometry = transform_geometry(geometry, station.rotation, station.translation)
                yield replace_scan_fields(geometry, placement=coordinate_system)


@contextmanager
def _open_survey(path: Path) -> Iterator[tuple[Any, list[Station], str]]:
    """Yield libE57Format's file object, the stations that have points, and the CRS."""
    require_module("pye57", "Reading E57", "export the scan as LAZ or PLY")
    from pye57 import E57

    with parser_error_context("E57"):
        file = E57(os.fsencode(path))
    with file:
        with parser_error_context("E57"):  # a node of the wrong type raises from any accessor
            stations = [_read_station(file.get_header(index)) for index in range(file.scan_count)]
            has_crs = file.root.isDefined("coordinateMetadata")
            crs = file.root["coordinateMetadata"].value().strip() if has_crs else ""
        point_count = sum(station.point_count for station in stations)
        check_header_count(point_count)
        if point_count > MAX_POINTS_PER_BYTE * path.stat().st_size:
            raise make_corrupt_file_error(f"it claims {point_count:,} points, more than the file holds")
        yield file.image_file, [station for station in stations if station.point_count], crs


def _read_station(header: Any) -> Station:
    """Children are read by name, since their order varies between writers."""
    node, quaternion, translation = header.node, np.zeros(4), np.zeros(3)
    if node.isDefined("pose/rotation"):
        quaternion[:] = [_get_number(node["pose"]["rotation"][name]) for name in "wxyz"]
    if node.isDefined("pose/translation"):
        translation[:] = [_get_number(node["pose"]["translation"][name]) for name in "xyz"]
    has_colors = COLOR_FIELDS.keys() <= set(header.point_fields)
    return Station(
        header.points,
        header.point_count,
        header.point_fields,
        rotation_from_quaternion(quaternion),
        translation,
        _read_color_limits(header) if has_colors else None,
    )


def _read_color_limits(header: Any) -> np.ndarray | None:
    """Each channel's range, from `colorLimits` or else from its field's type, as in libE57Format."""
    from pye57 import libe57

    prototype = libe57.StructureNode(header.points.prototype())
    limits = np.zeros((2, 3))
    for channel, name in enumerate(COLOR_FIELDS):
        for row, bound in enumerate(("Minimum", "Maximum")):
            if header.node.isDefined(f"colorLimits/{name}{bound}"):
                limits[row, channel] = _get_number(header.node["colorLimits"][name + bound])
        if limits[1, channel] <= limits[0, channel]:
            field = prototype[name]
            limits[:, channel] = field.minimum(), field.maximum()
            if isinstance(field, libe57.ScaledIntegerNode):
                limits[:, channel] = limits[:, channel] * field.scale() + field.offset()
    is_valid = (limits[0] < limits[1]).all() and np.abs(limits).max() <= MAX_COLOR_LIMIT
    return limits if is_valid else None


def _get_number(node: Any) -> float:
    return node.scaledValue() if hasattr(node, "scaledValue") else node.value()


def _read_columns(
    image_file: Any, station: Station, chunk_point_count: int
) -> Iterator[dict[str, np.ndarray]]:
    """Yield a station's columns in chunks of `chunk_point_count` to twice as many points."""
    from pye57 import libe57

    is_cartesian = "cartesianX" in station.field_names
    position_fields = CARTESIAN_FIELDS if is_cartesian else SPHERICAL_FIELDS
    if not position_fields.keys() <= set(station.field_names):
        raise make_corrupt_file_error("a station lacks a coordinate")
    state_field = "cartesianInvalidState" if is_cartesian else "sphericalInvalidState"
    fields = position_fields | {state_field: "invalid_position"} | ATTRIBUTE_FIELDS
    fields = {field: name for field, name in fields.items() if field in station.field_names}

    buffer = np.empty((len(fields), min(station.point_count, BATCH_POINT_COUNT)))
    with parser_error_context("E57"):
        destinations = libe57.VectorSourceDestBuffer()
        for field, row in zip(fields, buffer, strict=True):
            destinations.append(libe57.SourceDestBuffer(image_file, field, row, len(row), True, True))
        reader = station.points_node.reader(destinations)
    batches: list[np.ndarray] = []
    remaining_count = station.point_count
    try:
        while remaining_count > 0:
            with parser_error_context("E57"):
                batch_size = reader.read()
            if not batch_size:
                cause = f"a station lacks {remaining_count:,} of its {station.point_count:,} points"
                raise make_corrupt_file_error(cause)
            batches.append(buffer[:, :batch_size].copy())
            remaining_count -= batch_size
            buffered_count = sum(batch.shape[1] for batch in batches)
            if remaining_count <= 0 or min(buffered_count, remaining_count) >= chunk_point_count:
                table = np.concatenate(batches, axis=1)
                batches.clear()
                yield dict(zip(fields.values(), table, strict=True))
    finally:
        reader.close()


def _parse_station_columns(columns: dict[str, np.ndarray], station: Station) -> ParsedGeometry:
    """Interpret the columns of a station, in its own frame."""
    if "range" in columns:
        ranges, azimuths, pitches = (columns.pop(name) for name in SPHERICAL_FIELDS.values())
        ranges[ranges <= 0] = np.nan  # no return
        horizontal_ranges = ranges * np.cos(pitches)
        columns["x"] = horizontal_ranges * np.cos(azimuths)
        columns["y"] = horizontal_ranges * np.sin(azimuths)
        columns["z"] = ranges * np.sin(pitches)
    if "invalid_position" in columns:
        columns["x"][columns["invalid_position"] != 0] = np.nan
    if "invalid_intensity" in columns and "intensity" in columns:
        columns["intensity"][columns["invalid_intensity"] != 0] = np.nan
    has_invalid_color = columns.get("invalid_color", np.zeros(1)) != 0
    for channel, name in enumerate(COLOR_FIELDS.values()):
        if name in columns and has_invalid_color.any():
            columns[name][has_invalid_color] = 0
        if station.color_limits is not None:
            black, white = station.color_limits[:, channel]
            columns[name] = quantize_colors(columns[name] - black, white - black)
    geometry = parse_columns(columns)
    if geometry.scan.colors is None or not has_invalid_color.any():
        return geometry
    colors = _fill_invalid_colors(geometry.scan.points, geometry.scan.colors, has_invalid_color)
    return replace_scan_fields(geometry, colors=colors)


def _fill_invalid_colors(points: np.ndarray, colors: np.ndarray, is_invalid: np.ndarray) -> np.ndarray | None:
    """Give each point that has no valid color that of a nearby point. Return None if no color is valid."""
    from scipy.spatial import KDTree

    is_finite = np.isfinite(points).all(axis=1)
    sources, targets = np.flatnonzero(is_finite & ~is_invalid), np.flatnonzero(is_finite & is_invalid)
    if not len(sources):
        return None
    sources = sources[:: len(sources) // MAX_COLOR_SOURCE_COUNT + 1]
    # An approximate search stays fast far from the colored surfaces.
    _, nearest = KDTree(points[sources]).query(points[targets], eps=1)
    colors[targets] = colors[sources[nearest.clip(max=len(sources) - 1)]]
    return colors


def _is_scanner_at_origin(station: Station, points: np.ndarray, has_distinct_poses: bool) -> bool:
    """Whether the origin of a station's `points` [N, 3] is the scanner, and not that of a merged cloud."""
    is_rotated = not np.array_equal(station.rotation, np.eye(3))
    bounds = compute_finite_bounds(points)
    if bounds is None or "sphericalRange" in station.field_names or (is_rotated and has_distinct_poses):
        return True
    is_surrounded = bool(((bounds[0] <= 0) & (bounds[1] >= 0)).all())
    if "rowIndex" in station.field_names:
        return is_surrounded or is_visible_from(points, np.zeros(3))
    if not is_rotated and not has_distinct_poses:
        # The pose may be absent, or only an offset to map coordinates, whose origin can be underground.
        offset = np.abs(station.translation).max()
        if offset == 0 or (offset >= MIN_SURVEY_OFFSET and not is_surrounded):
            return False
    return is_visible_from(points, np.zeros(3))
