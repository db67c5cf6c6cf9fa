"""The sensor placements that can have produced a scan, each with a log prior probability."""

from typing import NamedTuple

import numpy as np

from mfn3d.data.coordinate_system import Axis
from mfn3d.pointcloud.density import SurfaceSamples, locate_stations
from mfn3d.pointcloud.up_axis import AXIS_DIRECTIONS
from mfn3d.pointcloud.visibility import generate_sphere_directions
from mfn3d.spatial.neighbors import PointTree

SINGLE_STATION_LOG_PRIOR = -1.5  # one viewpoint needs support from the sampling density
CAMERA_LOG_PRIOR = 6.0  # a scan rarely lies in the frustum of a camera at the origin by chance

EXTERIOR_VIEWPOINT_COUNT = 64
OVERHEAD_VIEWPOINT_COUNT = 12
INTERIOR_VIEWPOINT_COUNT = 32
EXTERIOR_DISTANCE = 20.0  # in scan radii: nearly parallel rays
MIN_OVERHEAD_COSINE = 0.7  # aerial sensors look at most 45° from the nadir
MIN_FRUSTUM_COSINE = 0.65  # between a depth camera's axis and the corner of its image
MAX_SENSOR_DISTANCE = 40.0  # from the origin, in scan radii: a crop about 25 pixels wide


class Hypothesis(NamedTuple):
    """A set of possible sensor positions."""

    description: str
    viewpoints: np.ndarray  # float64 [V, 3]
    log_prior: float = 0.0
    is_exterior: bool = False  # whether the viewpoints surround the scan


def generate_hypotheses(samples: SurfaceSamples, up: Axis | None) -> list[Hypothesis]:
    """Return the hypotheses for a scan with the `up` axis, which is None if unknown."""
    center, radius = samples.compute_bounding_sphere()
    exterior = generate_sphere_directions(EXTERIOR_VIEWPOINT_COUNT)
    directions = generate_sphere_directions(round(2 * OVERHEAD_VIEWPOINT_COUNT / (1 - MIN_OVERHEAD_COSINE)))
    overhead = directions[directions @ AXIS_DIRECTIONS[up or "z"] > MIN_OVERHEAD_COSINE]
    hypotheses = [
        Hypothesis("facing outward", center + EXTERIOR_DISTANCE * radius * exterior, is_exterior=True),
        Hypothesis("facing inward", _sample_interior(samples.centers)),
        Hypothesis("facing up", center + EXTERIOR_DISTANCE * radius * overhead),
    ]
    for station in locate_stations(samples):
        hypotheses.append(Hypothesis("facing the scanner", station[None], SINGLE_STATION_LOG_PRIOR))
    if np.linalg.norm(center) < MAX_SENSOR_DISTANCE * radius:
        log_prior = (
            CAMERA_LOG_PRIOR if _is_in_camera_frustum(samples.centers, up) else SINGLE_STATION_LOG_PRIOR
        )
        hypotheses.append(Hypothesis("facing a scanner at the origin", np.zeros((1, 3)), log_prior))
    return hypotheses


def _is_in_camera_frustum(points: np.ndarray, up: Axis | None) -> bool:
    """Return whether `points` [P, 3] fit the frustum of a camera at the origin, facing ±Z but not `up`."""
    distances = np.linalg.norm(points, axis=1).clip(1e-30)
    return any(
        np.quantile(points @ AXIS_DIRECTIONS[axis] / distances, 0.02) > MIN_FRUSTUM_COSINE
        for axis in ("z", "-z")
        if axis != up
    )


def _sample_interior(points: np.ndarray) -> np.ndarray:
    """Return the midpoints [V, 3] of random pairs of `points` [P, 3] that are farthest from the surface."""
    pairs = np.random.default_rng(0).integers(len(points), size=(4 * INTERIOR_VIEWPOINT_COUNT, 2))
    midpoints = points[pairs].mean(1)
    clearances = PointTree(points).find_nearest(midpoints, 1)[0][:, 0]
    return midpoints[np.argsort(-clearances, kind="stable")[:INTERIOR_VIEWPOINT_COUNT]]
