"""The units and the vertical of coordinate reference systems.

pyproj takes a tenth of a second to import, so it is imported only for a file that has a CRS.
"""

from dataclasses import dataclass, replace
from functools import cache
from math import isclose
from typing import TYPE_CHECKING

import numpy as np

from mfn3d.data.coordinate_system import CoordinateSystem
from mfn3d.io.parsed_geometry import ParsedGeometry, replace_scan_fields, subsample_finite_points

if TYPE_CHECKING:
    import pyproj

# In degrees, terrain with a slope of 0.1% is 111 times as tall as it is wide.
MIN_DEGREES_ASPECT_RATIO = 100
MIN_DEGREES_OFFSET_RATIO = 10  # of the distance from the origin to the horizontal extent
DEGREES_SAMPLE_POINT_COUNT = 2000


@dataclass(frozen=True)
class Georeference:
    """What a file declares about its coordinates. Each field is None where it declares nothing."""

    crs: str | None = None  # WKT, or an authority code such as EPSG:32632
    horizontal_unit: float | None = None  # in meters
    vertical_unit: float | None = None  # in meters; negative if z is a depth
    is_geographic: bool = False
    is_geocentric: bool = False


def parse_georeference(crs_text: str) -> Georeference:
    """Interpret WKT or an authority code. Text that PROJ cannot parse is kept, with unknown units."""
    horizontal, vertical = _split_crs(crs_text)
    georeference = Georeference(crs_text)
    if vertical is not None:
        height_axis = vertical.axis_info[-1]
        sign = -1 if height_axis.direction == "down" else 1
        georeference = replace(georeference, vertical_unit=sign * height_axis.unit_conversion_factor)
    if horizontal is None:
        return georeference
    if horizontal.is_geographic:
        return replace(georeference, is_geographic=True)
    horizontal_unit = horizontal.axis_info[0].unit_conversion_factor
    return replace(georeference, horizontal_unit=horizontal_unit, is_geocentric=horizontal.is_geocentric)


def get_epsg_unit_length(unit_code: int) -> float | None:
    """The length in meters of an EPSG unit, or None if `unit_code` is not that of a linear unit."""
    from pyproj.database import get_units_map

    units = get_units_map("EPSG", "linear").values()
    return next((unit.conv_factor for unit in units if unit.code == str(unit_code)), None)


def apply_georeference(geometry: ParsedGeometry, georeference: Georeference) -> ParsedGeometry:
    """Set the coordinate system of a survey's points, and convert z to heights in the unit of x and y."""
    crs, points = georeference.crs, geometry.scan.points
    if georeference.is_geographic:
        geometry = replace_scan_fields(geometry, placement=CoordinateSystem("z", None, crs))
        return replace(geometry, in_degrees=True)
    vertical_unit = georeference.vertical_unit
    unit = georeference.horizontal_unit or (abs(vertical_unit) if vertical_unit else None)
    if unit and vertical_unit and not isclose(vertical_unit, unit):
        points = points * [1, 1, vertical_unit / unit]
        crs = crs and _remove_vertical_crs(crs)  # which no longer describes z
    up = None if georeference.is_geocentric else "z"  # a geocentric z is the Earth's axis
    return replace_scan_fields(geometry, points=points, placement=CoordinateSystem(up, unit, crs))  # type: ignore[arg-type]


def are_crs_equivalent(first_text: str, second_text: str) -> bool:
    """Whether two definitions describe the same CRS. One without a vertical CRS matches any."""
    if first_text == second_text:
        return True
    first_horizontal, first_vertical = _split_crs(first_text)
    second_horizontal, second_vertical = _split_crs(second_text)
    if first_horizontal is None or second_horizontal is None:
        return False
    if first_vertical and second_vertical and not first_vertical.equals(second_vertical):
        return False
    return first_horizontal.equals(second_horizontal, ignore_axis_order=True)


def resembles_degrees(points: np.ndarray, min_aspect_ratio: float = MIN_DEGREES_ASPECT_RATIO) -> bool:
    """Whether `points` [N, 3], with no declared unit, are longitude and latitude with heights.

    Such a cloud is a needle along z, far from the origin, within the range of angles.
    """
    sample = subsample_finite_points(points, DEGREES_SAMPLE_POINT_COUNT)
    if not len(sample):
        return False
    low, center, high = np.percentile(sample, [2, 50, 98], axis=0)
    extents, angles = high - low, np.abs(center[:2])
    width = extents[:2].max()
    return bool(
        extents[:2].all()
        and angles.min() <= 90
        and width < angles.max() / MIN_DEGREES_OFFSET_RATIO
        and angles.max() <= 360
        and extents[2] > min_aspect_ratio * width
    )


@cache
def _split_crs(crs_text: str) -> tuple["pyproj.CRS | None", "pyproj.CRS | None"]:
    """The components that define x and y, and z. Each is None if it is absent or cannot be parsed."""
    import pyproj

    def unbind(crs: pyproj.CRS) -> pyproj.CRS:
        """Drop the datum transformation of a bound CRS, whose target has other units."""
        return crs.source_crs if crs.is_bound and crs.source_crs else crs

    try:
        # A bare name is not passed on: PROJ would match it approximately, to an unrelated CRS.
        if not any(character in crs_text for character in "[:="):
            return None, None
        crs = unbind(pyproj.CRS(crs_text))
    except pyproj.exceptions.CRSError:
        return None, None
    horizontal = vertical = None
    for component in map(unbind, crs.sub_crs_list or [crs]):
        axis_count = len(component.axis_info)
        if axis_count >= 2:
            horizontal = component
        if component.is_vertical or (axis_count == 3 and not component.is_geocentric):
            vertical = component
    return horizontal, vertical


def _remove_vertical_crs(crs_text: str) -> str:
    horizontal, vertical = _split_crs(crs_text)
    return horizontal.to_2d().to_wkt() if horizontal and vertical else crs_text
