"""The observations for one level: samples averaged over subcells, which bounds each tile's cost."""

from typing import NamedTuple

import numpy as np

from mfn3d.backend.kernels import kernel
from mfn3d.spatial.lattice import FIXED_POINT_BITS
from mfn3d.spatial.vectors import add_scaled, dot, load_vector, subtract

# Standard deviations, in cells, of a sample's value, its normal derivative and its tangential derivatives.
MODEL_ERROR = (0.001, 0.01, 0.005)  # what a tile leaves unexplained of a smooth surface
NOISE_FACTORS = (1.0, 6.0, 6.0)  # a noisy scan's normals come from its points, and add little information
MIN_VARIANCE = 1e-10  # in squared cells: keeps the weight of an exact sample finite
MIN_GROUP_COSINE = 0.7  # between normals that are averaged


class Aggregates(NamedTuple):
    """M groups of samples. The last four columns are as in `Observations`."""

    first_indices: np.ndarray  # int64 [M], of each group's first sample
    coordinates: np.ndarray
    values: np.ndarray
    normals: np.ndarray
    weights: np.ndarray


def aggregate_samples(
    level: int,
    subcell_codes: np.ndarray,
    coordinates: np.ndarray,
    values: np.ndarray,
    normals: np.ndarray,
    noise: np.ndarray,
    counts: np.ndarray,
) -> Aggregates:
    """Average the samples that share a code and a direction. `subcell_codes` [N] has equal codes adjacent."""
    output = Aggregates(
        first_indices=np.empty(len(values), np.int64),
        coordinates=np.empty_like(coordinates),
        values=np.empty_like(values),
        normals=np.empty_like(normals),
        weights=np.empty_like(normals),
    )
    group_count = _aggregate(2.0**level, subcell_codes, coordinates, values, normals, noise, counts, output)
    return Aggregates(*(column[:group_count] for column in output))


@kernel
def _aggregate(
    resolution: float,
    codes: np.ndarray,
    coordinates: np.ndarray,
    values: np.ndarray,
    normals: np.ndarray,
    noise: np.ndarray,
    counts: np.ndarray,
    output: Aggregates,
) -> int:
    zero, cells_per_unit = (0.0, 0.0, 0.0), resolution / 2**FIXED_POINT_BITS
    is_grouped, group = np.zeros(len(codes), np.bool_), 0
    for first in range(len(codes)):
        if is_grouped[first]:
            continue
        origin, direction = load_vector(coordinates, first), load_vector(normals, first)
        offset_sum, normal_sum = zero, zero
        precision = normal_precision = value_sum = height_sum = 0.0
        for index in range(first, len(codes)):
            if codes[index] != codes[first]:
                break
            normal = load_vector(normals, index)
            if index > first and (is_grouped[index] or dot(direction, normal) < MIN_GROUP_COSINE):
                continue
            is_grouped[index] = True
            weight = counts[index] / ((noise[index] * resolution) ** 2 + MIN_VARIANCE)
            offset = subtract(load_vector(coordinates, index), origin)
            offset_sum, normal_sum = (
                add_scaled(offset_sum, offset, weight),
                add_scaled(normal_sum, normal, weight),
            )
            precision += weight
            # Where noise is wider than the spacing, valid normals cannot have come from the merged points.
            normal_precision += weight * max(counts[index], 1)
            value_sum += weight * values[index] * resolution
            height_sum += weight * dot(offset, normal)

        # A curved surface misses the centroid by half its mean height over the tangent planes.
        centroid = add_scaled(zero, offset_sum, 1 / precision)
        sagitta = (dot(centroid, normal_sum) - height_sum) * cells_per_unit / 2
        output.first_indices[group], output.values[group] = first, (value_sum + sagitta) / precision
        for axis in range(3):
            output.coordinates[group, axis] = origin[axis] + round(centroid[axis])
            output.normals[group, axis] = normal_sum[axis] / np.sqrt(dot(normal_sum, normal_sum))
            variance = NOISE_FACTORS[axis] ** 2 / (normal_precision if axis else precision)
            output.weights[group, axis] = 1 / np.sqrt(variance + MODEL_ERROR[axis] ** 2)
        group += 1
    return group
