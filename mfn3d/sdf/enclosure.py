"""Whether oriented samples enclose a solid.

From outside, a solid shows only the front of its surface, except through holes. A scan shadow lies in a
concavity, and exposes little of the back. An opening, a single view, a terrain and a room expose much of it.
"""

from typing import NamedTuple

import numpy as np

from mfn3d.backend.kernels import kernel
from mfn3d.sdf.samples import Samples

VIEW_COUNT = 24
MAX_SAMPLE_COUNT = 20_000
MAX_IMAGE_SIZE = 512  # pixels along the longest side
SPLAT_RADIUS = 2.0  # in spacings: disks this wide cover all but 4 in a million of a randomly sampled surface
MIN_SHEET_EXPOSURE = 0.25  # a back that is seen from more directions is on a free sheet, not behind a hole
# Of a solid's projected area. A limb thinner than the spacing often has the normals of a one-sided sheet.
MAX_HOLE_FRACTION, MAX_SHEET_FRACTION = 0.02, 0.06


class Exposure(NamedTuple):
    """How much of each side of N samples is visible from outside: 1 if nothing occludes it."""

    front: np.ndarray  # [N]
    back: np.ndarray  # [N]
    areas: np.ndarray  # [N], that the samples stand for

    @property
    def is_solid(self) -> bool:
        is_sheet = self.back > MIN_SHEET_EXPOSURE
        back_areas, total_area = self.areas * self.back, self.areas @ (self.front + self.back)
        has_small_holes = back_areas[~is_sheet].sum() <= MAX_HOLE_FRACTION * total_area
        return bool(has_small_holes and back_areas[is_sheet].sum() <= MAX_SHEET_FRACTION * total_area)


def is_solid(samples: Samples) -> bool:
    return measure_exposure(samples).is_solid


def measure_exposure(samples: Samples) -> Exposure:
    """The exposure of at most `MAX_SAMPLE_COUNT` of the samples, over orthographic views from all around."""
    stride = -(-len(samples) // MAX_SAMPLE_COUNT)
    points, normals = samples.points[::stride], samples.normals[::stride]
    spacing = samples.spacing[::stride] * np.sqrt(stride)
    pixel_size = max(float(np.median(spacing)), np.ptp(samples.bounds, axis=0).max() / MAX_IMAGE_SIZE)
    radii = np.maximum(SPLAT_RADIUS * np.maximum(spacing, samples.noise[::stride]) / pixel_size, 1)
    front_exposures, back_exposures = np.zeros((2, len(points)))
    for rotation in _create_view_rotations():
        positions = points @ rotation.T / pixel_size
        positions -= positions.min(0)
        cosines = normals @ rotation[2]  # positive where the view meets the back
        exposures = 4 / VIEW_COUNT * cosines * _find_visible_samples(positions, radii, cosines < 0)
        front_exposures -= exposures.clip(max=0)
        back_exposures += exposures.clip(min=0)
    return Exposure(front_exposures, back_exposures, np.square(spacing, dtype=float))


def _create_view_rotations() -> np.ndarray:
    """Rotations [VIEW_COUNT, 3, 3] whose last rows, the view directions, form a Fibonacci sphere."""
    heights = (2 * np.arange(VIEW_COUNT) + 1) / VIEW_COUNT - 1
    azimuths = np.arange(VIEW_COUNT) * np.pi * (3 - np.sqrt(5))
    right = np.column_stack([-np.sin(azimuths), np.cos(azimuths), np.zeros(VIEW_COUNT)])
    radii = np.sqrt(1 - heights**2)
    forward = np.column_stack([radii * np.cos(azimuths), radii * np.sin(azimuths), heights])
    return np.stack([right, np.cross(forward, right), forward], axis=1)


@kernel
def _find_visible_samples(positions: np.ndarray, radii: np.ndarray, is_front: np.ndarray) -> np.ndarray:
    """A mask [N] from a depth buffer, for non-negative `positions` [N, 3] and `radii` [N] in pixels.

    Depths are uncertain by a radius. Within that, a front occludes a back, as on a thin part.
    """
    width, height = int(positions[:, 0].max()) + 1, int(positions[:, 1].max()) + 1
    front_depths, back_depths = np.full((width, height), np.inf), np.full((width, height), np.inf)
    for index in range(len(positions)):
        x, y, depth, radius = positions[index, 0], positions[index, 1], positions[index, 2], radii[index]
        depths = front_depths if is_front[index] else back_depths
        for column in range(max(int(x - radius), 0), min(int(x + radius) + 1, width)):
            for row in range(max(int(y - radius), 0), min(int(y + radius) + 1, height)):
                if (column + 0.5 - x) ** 2 + (row + 0.5 - y) ** 2 < radius**2:
                    depths[column, row] = min(depths[column, row], depth)

    is_visible = np.empty(len(positions), np.bool_)
    for index in range(len(positions)):
        column, row, depth = int(positions[index, 0]), int(positions[index, 1]), positions[index, 2]
        front_depth, back_depth = front_depths[column, row], back_depths[column, row]
        tolerance = 2 * radii[index]  # a sloping surface must not occlude itself
        is_nearest = depth < min(front_depth, back_depth) + tolerance
        is_visible[index] = is_nearest and (is_front[index] or front_depth > depth + tolerance)
    return is_visible
