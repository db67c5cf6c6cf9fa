"""Rotations between up-axis conventions."""

from typing import get_args

import numpy as np

from mfn3d.data.coordinate_system import Axis, CoordinateSystem

# Proper rotations preserve triangle winding. Blender's glTF importer applies the inverse of the one for "z".
_Y_UP_ROTATIONS = {
    "y": [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
    "-y": [[1, 0, 0], [0, -1, 0], [0, 0, -1]],
    "z": [[1, 0, 0], [0, 0, 1], [0, -1, 0]],
    "-z": [[1, 0, 0], [0, 0, -1], [0, 1, 0]],
    "x": [[0, -1, 0], [1, 0, 0], [0, 0, 1]],
    "-x": [[0, 1, 0], [-1, 0, 0], [0, 0, 1]],
}


def get_y_up_rotation(up: Axis) -> np.ndarray:
    """The [3, 3] rotation that maps the axis `up` to +Y."""
    return np.array(_Y_UP_ROTATIONS[up], np.float64)


def compute_gltf_from_scan(placement: CoordinateSystem) -> np.ndarray:
    """The [3, 3] transform to Y up and meters. The up axis defaults to Z; unknown units are not scaled."""
    return get_y_up_rotation(placement.up or "z") * (placement.metres_per_unit or 1)


def find_nearest_axis(direction: np.ndarray) -> Axis:
    """The signed coordinate axis with the smallest angle to `direction` [3]."""
    axes: tuple[Axis, ...] = get_args(Axis)
    return max(axes, key=lambda axis: get_y_up_rotation(axis)[1] @ direction)
