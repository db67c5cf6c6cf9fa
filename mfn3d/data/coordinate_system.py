"""The coordinate system of a scan, which its model and every extracted mesh inherit."""

from dataclasses import dataclass
from typing import Literal

Axis = Literal["x", "y", "z", "-x", "-y", "-z"]

METERS_PER_UNIT = {"mm": 0.001, "cm": 0.01, "m": 1.0, "km": 1000.0, "in": 0.0254, "ft": 0.3048}


@dataclass(frozen=True)
class CoordinateSystem:
    """The up axis, the unit of length and the coordinate reference system. Each is None if unknown."""

    up: Axis | None = None
    metres_per_unit: float | None = None
    crs: str | None = None
