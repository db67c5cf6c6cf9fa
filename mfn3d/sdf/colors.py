"""The color of points on the surface, and the confidence in them, interpolated from the samples."""

import numpy as np

from mfn3d.backend.kernels import kernel, parallel_for
from mfn3d.sdf.samples import Samples
from mfn3d.spatial.vectors import dot, load_vector

NEIGHBOR_COUNT = 8  # on a sheet thinner than the spacing, nearly always includes a sample of the same side
FULL_CONFIDENCE_SPACINGS, ZERO_CONFIDENCE_SPACINGS = 1.0, 4.0  # from the nearest sample
KERNEL_RADIUS_SPACINGS = 0.3  # samples nearer than this have about equal weights
BACK_FACING_WEIGHT = 1e-9  # matters only where every neighbor faces away


def interpolate_colors(
    samples: Samples, points: np.ndarray, normals: np.ndarray
) -> tuple[np.ndarray | None, np.ndarray]:
    """Colors uint8 [N, 3], if the scan has any, and confidences [N], at `points` with `normals` [N, 3]."""
    distances, indices = samples.tree.find_nearest(points, 1 if samples.colors is None else NEIGHBOR_COUNT)
    spacing = samples.resolution[indices[:, 0]]
    ramp_length = ZERO_CONFIDENCE_SPACINGS - FULL_CONFIDENCE_SPACINGS
    confidence = ((ZERO_CONFIDENCE_SPACINGS - distances[:, 0] / spacing) / ramp_length).clip(0, 1)
    if samples.colors is None:
        return None, confidence
    colors = np.empty((len(points), 3), np.uint8)
    parallel_for(
        _average_colors,
        len(points),
        distances,
        indices,
        KERNEL_RADIUS_SPACINGS * spacing,
        normals.astype(np.float32),
        samples.normals,
        samples.colors,
        colors,
    )
    return colors, confidence


@kernel
def _average_colors(
    start: int,
    stop: int,
    distances: np.ndarray,
    indices: np.ndarray,
    kernel_radii: np.ndarray,
    normals: np.ndarray,
    sample_normals: np.ndarray,
    sample_colors: np.ndarray,
    colors: np.ndarray,
) -> None:
    """The weights are the cosine between the normals, over 1 + (distance / radius)⁴."""
    for point in range(start, stop):
        red = green = blue = weight_sum = 0.0
        for slot, sample in enumerate(indices[point]):
            cosine = dot(load_vector(normals, point), load_vector(sample_normals, sample))
            relative_distance = np.float64(distances[point, slot] / kernel_radii[point])
            weight = max(cosine, BACK_FACING_WEIGHT) / (1 + relative_distance**4)
            red += weight * sample_colors[sample, 0]
            green += weight * sample_colors[sample, 1]
            blue += weight * sample_colors[sample, 2]
            weight_sum += weight
        colors[point, 0] = round(red / weight_sum)
        colors[point, 1] = round(green / weight_sum)
        colors[point, 2] = round(blue / weight_sum)
