"""The point cloud type that readers return and fits accept."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mfn3d.data.coordinate_system import CoordinateSystem


@dataclass(frozen=True)
class Scan:
    """N points in the input's axes and units, with optional per-point attributes."""

    points: np.ndarray  # float64 [N, 3]
    normals: np.ndarray | None = None  # float32 [N, 3]; zero for a point without a normal
    colors: np.ndarray | None = None  # uint8 [N, 3], sRGB
    viewpoints: np.ndarray | None = None  # float64 [N, 3], sensor positions; NaN if unknown
    placement: CoordinateSystem = field(default_factory=CoordinateSystem)

    def __len__(self) -> int:
        return len(self.points)

    def to_columns(self) -> dict[str, np.ndarray]:
        """The per-point arrays that are present, by field name."""
        columns = {name: getattr(self, name) for name in ("points", "normals", "colors", "viewpoints")}
        return {name: array for name, array in columns.items() if array is not None}

    def take(self, selection: np.ndarray | slice) -> "Scan":
        """The points that an index array, a mask or a slice selects."""
        indices = np.arange(len(self))[selection]  # `take` is several times as fast as fancy indexing
        columns: dict[str, Any] = {
            name: array.take(indices, axis=0) for name, array in self.to_columns().items()
        }
        return replace(self, **columns)
