"""Text tables: XYZ, CSV, TXT and Leica's PTS."""

from dataclasses import replace
from pathlib import Path

from mfn3d.data.coordinate_system import CoordinateSystem
from mfn3d.io.crs import resembles_degrees
from mfn3d.io.parsed_geometry import ParsedGeometry, replace_scan_fields
from mfn3d.io.pointclouds.column_roles import POSITION_ROLES, ColumnNames
from mfn3d.io.pointclouds.columns import parse_columns
from mfn3d.io.pointclouds.table.esri_grid import is_esri_grid, read_esri_grid
from mfn3d.io.pointclouds.table.layout import detect_layout
from mfn3d.io.pointclouds.table.rows import RowParser


def read(path: Path, columns: ColumnNames = None) -> ParsedGeometry:
    """Read a table. Coordinates in different units are converted to the unit of x."""
    if is_esri_grid(path):
        return read_esri_grid(path)
    layout = detect_layout(path, columns)
    values = RowParser(layout).parse_file(path)
    unit = layout.unit_lengths[0] if layout.unit_lengths[1] else None
    for axis, axis_unit in zip(POSITION_ROLES, layout.unit_lengths, strict=True):
        if unit and axis_unit and axis_unit != unit:
            values[axis] = values[axis] * (axis_unit / unit)
    geometry = replace_scan_fields(parse_columns(values), placement=CoordinateSystem(metres_per_unit=unit))
    in_degrees = columns is None and unit is None and resembles_degrees(geometry.scan.points)
    return replace(geometry, in_degrees=in_degrees)
