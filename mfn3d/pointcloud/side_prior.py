"""The prior probability that free space lies in front of a consistently oriented surface, and not behind it.

Visibility cannot decide this alone: the sensors in front of an open surface have a mirror image behind it.
The log odds are linear in features that change sign with the normals. The weights are rounded from a logistic
regression on scans of objects, rooms and terrain.
"""

from typing import NamedTuple

import numpy as np

from mfn3d.data.coordinate_system import Axis, CoordinateSystem
from mfn3d.pointcloud.up_axis import AXIS_DIRECTIONS
from mfn3d.pointcloud.walls import find_walls
from mfn3d.spatial.neighbors import PointTree
from mfn3d.spatial.vectors import dot_rows

MIN_LOG_PRIOR = -5.0  # no shape is so unlikely that direct evidence of the sensor cannot outweigh it
MIN_GEOREFERENCED_COORDINATE = 1e5  # projected map coordinates exceed it, and imply meters and +Z up
MIN_ROOM_METERS = 2.1  # a person cannot stand in a smaller space
MAX_ROOM_HEIGHT_METERS = 6.0
MAX_ROOM_LENGTH_METERS = 20.0
MAX_TUNNEL_HEIGHT_METERS = 10.0
SATURATION = 0.3  # a mean normal or a convexity of this magnitude is unambiguous; both are at most 1
MAX_TILT_DEGREES = 35.0  # a mean normal further from +Z does not suggest that it is the up axis
FREEFORM_RAMP = (0.25, 0.5)  # the extruded fraction of a sphere, and the smallest of a room
MAX_DIVERGENCE = 0.7  # in radians, so that opposed faces do not dominate the curvature
CURVATURE_NEIGHBOR_COUNT = 6
MAX_EXTRUSION_SINE = 0.2  # normals within 12° of a common plane belong to one extrusion


class SideFeatures(NamedTuple):
    """Evidence for the current side, each at most about 1 in magnitude."""

    known_up: float  # floors and terrain face up
    assumed_up: float  # the same for +Z, if the surface is level enough to suggest that axis
    curvature: float  # convex edges are more common than concave ones, which also lie in scan shadows
    convexity: float  # an object is convex overall
    freeform_convexity: float  # a room or a tunnel is mostly an extrusion, so any other shape is an object
    closed_convexity: float  # the user expects a closed surface
    cluttered_concavity: float  # furniture hides much of a room from every exterior viewpoint
    open_concavity: float  # rooms are more often scanned in part than objects
    room_sized_concavity: float  # more so if the scan has the size of a room
    enclosure_concavity: float  # an enclosure with the height of a room, or of a tunnel
    wall_facing: float  # in a partial scan, the bounding planes face the objects on them


WEIGHTS = SideFeatures(
    known_up=9.0,
    assumed_up=5.0,
    curvature=28.0,
    convexity=1.0,
    freeform_convexity=14.0,
    closed_convexity=2.0,
    cluttered_concavity=24.0,
    open_concavity=1.0,
    room_sized_concavity=4.0,
    enclosure_concavity=8.0,
    wall_facing=2.0,
)


def get_up_axis(points: np.ndarray, system: CoordinateSystem) -> Axis | None:
    """Return the up axis that the format states, or that georeferenced `points` [P, 3] imply."""
    return system.up or ("z" if _is_georeferenced(points) else None)


class SidePrior:
    """The prior of each orientation of P samples with unoriented `normals` [P, 3].

    `occlusion`, from 0 to 1, measures how much of the surface exterior viewpoints fail to observe.
    """

    def __init__(
        self,
        points: np.ndarray,
        normals: np.ndarray,
        occlusion: float,
        system: CoordinateSystem,
        is_closed: bool,
    ) -> None:
        self._normals, self._occlusion, self._is_closed = normals, occlusion, is_closed
        self._up = get_up_axis(points, system)
        offsets = points - points.mean(0)
        self._radial_offsets = offsets / max(np.linalg.norm(offsets, axis=1).mean(), 1e-30)
        neighbor_count = min(CURVATURE_NEIGHBOR_COUNT, len(points) - 1)
        distances, self._neighbors = PointTree(points).find_neighbors(points, neighbor_count)
        self._neighbor_directions = (points[self._neighbors] - points[:, None]) / distances[..., None].clip(
            1e-30
        )
        self._wall_normals = np.zeros_like(points)
        for wall in find_walls(points, normals):
            self._wall_normals[wall.inliers] = wall.inward
        extruded_fraction = _measure_extruded_fraction(normals)
        self._freeform = np.interp(extruded_fraction, FREEFORM_RAMP, (1, 0))

        unit = system.metres_per_unit or (1.0 if _is_georeferenced(points) else None)
        units = np.array([unit] if unit else [1.0, 0.001])
        principal_extents = _measure_extents(offsets @ np.linalg.svd(offsets, full_matrices=False)[2].T)
        lengths, depths = principal_extents.max() * units, principal_extents.min() * units
        self._is_large = lengths.max() > MIN_ROOM_METERS
        is_room_length = (lengths > MIN_ROOM_METERS) & (lengths < MAX_ROOM_LENGTH_METERS)
        self._is_room_sized = (is_room_length & (depths < MAX_ROOM_HEIGHT_METERS)).any()

        # With a known unit, any extrusion can be an enclosure. With a guessed unit, it must be a box.
        regularity = extruded_fraction if unit else self._wall_normals.any(1).mean() ** 2
        max_height = MAX_TUNNEL_HEIGHT_METERS if unit else MAX_ROOM_HEIGHT_METERS
        heights = np.outer(_measure_heights(points, self._up), units)
        self._enclosure = regularity * ((heights > MIN_ROOM_METERS) & (heights < max_height)).any()

    def evaluate(self, signs: np.ndarray) -> float:
        """Return the log probability of `signs` [P], given that either they or their negation is correct."""
        log_odds = np.dot(WEIGHTS, self.compute_features(signs))
        return max(-float(np.logaddexp(0, -log_odds)), MIN_LOG_PRIOR)

    def compute_features(self, signs: np.ndarray) -> SideFeatures:
        normals = self._normals * signs[:, None]
        mean_normal = normals.mean(0)
        mean_length = max(float(np.linalg.norm(mean_normal)), 1e-9)
        openness = min(mean_length / SATURATION, 1)
        upward = mean_normal @ AXIS_DIRECTIONS[self._up or "z"]
        tilt_degrees = np.degrees(np.arccos(min(abs(upward) / mean_length, 1)))
        levelness = max(1 - tilt_degrees / MAX_TILT_DEGREES, 0)
        convexity = np.tanh(dot_rows(normals, self._radial_offsets).mean() / SATURATION)
        divergences = dot_rows(normals[self._neighbors] - normals[:, None], self._neighbor_directions)
        return SideFeatures(
            known_up=np.tanh(upward / SATURATION) * (self._up is not None),
            assumed_up=np.tanh(upward / SATURATION) * levelness * (self._up is None),
            curvature=divergences.clip(-MAX_DIVERGENCE, MAX_DIVERGENCE).mean(),
            convexity=convexity,
            freeform_convexity=convexity * self._freeform,
            closed_convexity=convexity * self._is_closed,
            cluttered_concavity=-convexity * self._occlusion * self._is_large,
            open_concavity=-convexity * openness * self._is_large,
            room_sized_concavity=-convexity * openness * self._is_room_sized,
            enclosure_concavity=-convexity * (1 - openness) * self._enclosure,
            wall_facing=dot_rows(normals, self._wall_normals).mean() * openness,
        )


def _is_georeferenced(points: np.ndarray) -> bool:
    return bool(abs(points[:, :2]).min(0).max() > MIN_GEOREFERENCED_COORDINATE)


def _measure_extents(points: np.ndarray) -> np.ndarray:
    return np.ptp(np.quantile(points, [0.01, 0.99], axis=0), axis=0)


def _measure_heights(points: np.ndarray, up: Axis | None) -> list[float]:
    """Return the extents along the possible up axes, except along one that is the scan's longest."""
    extents = _measure_extents(points)
    heights = [extents @ abs(AXIS_DIRECTIONS[axis]) for axis in ([up] if up else ["z", "y"])]
    return [height for height in heights if height < 0.95 * extents.max()]


def _measure_extruded_fraction(normals: np.ndarray) -> float:
    """Return the largest fraction of `normals` [P, 3] perpendicular to one axis: about 0.25 for a sphere."""
    first, second = normals[np.random.default_rng(0).integers(len(normals), size=(2, 64))]
    axes = np.cross(first, second)
    tolerances = MAX_EXTRUSION_SINE * np.linalg.norm(axes, axis=1)
    fractions = (abs(normals @ axes.T) < tolerances).mean(0)
    return float(fractions.max()) if tolerances.any() else 1.0
