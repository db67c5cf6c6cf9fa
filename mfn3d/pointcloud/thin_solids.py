"""Separating the two faces of a thin solid, where noise or sparse sampling merges them into one band."""

import numpy as np

from mfn3d.backend.kernels import kernel, parallel_for

MIN_BACK_EXPOSURE = 0.08  # relative to the front; gaps between surfels leak about half as much
SYMMETRIC_BACK_EXPOSURE = 0.6  # a box without a bottom exposes its interior less
RUN_LENGTH = 1024  # consecutive points in Morton order that share a mixture model
EM_ITERATION_COUNT = 12
MIN_COMPONENT_WEIGHT = 0.08  # a lighter component is the tail of the noise
MIN_SEPARATION = 2.4  # between the components, in standard deviations
MIN_LOG_LIKELIHOOD_GAIN = 3.0  # of two Gaussians over one, for a run


def find_back_faces(heights: np.ndarray, back_exposures: np.ndarray, is_noisy: np.ndarray) -> np.ndarray:
    """Return the mask [N] of points that belong to the back face of a thin solid.

    `heights` [N] are above each point's oriented plane, and `back_exposures` [N] are relative to the front.
    A band has two faces if its back is about as exposed as its front. A less exposed back may be the interior
    of a solid with a hole, so the heights must then also form two layers, where `is_noisy` [N] can hide them.
    """
    is_symmetric = back_exposures > SYMMETRIC_BACK_EXPOSURE
    indices = np.flatnonzero(is_symmetric | (is_noisy & (back_exposures > MIN_BACK_EXPOSURE)))
    thresholds = np.empty(len(indices))
    run_count = max(len(indices) // RUN_LENGTH, 1)
    if len(indices):
        parallel_for(_find_thresholds, run_count, heights[indices], run_count, thresholds, grain=16)
    thresholds[np.isnan(thresholds) & is_symmetric[indices]] = 0
    is_back_face = np.zeros(len(heights), bool)
    is_back_face[indices] = heights[indices] < thresholds
    return is_back_face


@kernel
def _find_thresholds(
    start: int, stop: int, heights: np.ndarray, run_count: int, thresholds: np.ndarray
) -> None:
    for run in range(start, stop):
        first, last = run * len(heights) // run_count, (run + 1) * len(heights) // run_count
        thresholds[first:last] = _separate_layers(heights[first:last])


@kernel
def _separate_layers(heights: np.ndarray) -> float:
    """Fit two Gaussians of equal variance by EM, and return their midpoint, or NaN if one suffices."""
    count = len(heights)
    mean, total_variance = heights.mean(), heights.var()
    lower, upper = mean - 1.2 * np.sqrt(total_variance), mean + 0.6 * np.sqrt(total_variance)
    lower_weight, variance = 1 / 3, 0.28 * total_variance
    for _ in range(EM_ITERATION_COUNT):
        log_likelihood = lower_count = lower_sum = 0.0
        for height in heights:
            lower_density = lower_weight * np.exp(-((height - lower) ** 2) / (2 * variance)) + 1e-6
            upper_density = (1 - lower_weight) * np.exp(-((height - upper) ** 2) / (2 * variance)) + 1e-6
            responsibility = lower_density / (lower_density + upper_density)
            log_likelihood += np.log((lower_density + upper_density) / np.sqrt(variance))
            lower_count += responsibility
            lower_sum += responsibility * height
        lower_weight = lower_count / count
        lower = lower_sum / lower_count
        upper = (mean * count - lower_sum) / (count - lower_count)
        between_variance = lower_weight * (1 - lower_weight) * (upper - lower) ** 2
        variance = max(total_variance - between_variance, 1e-4 * total_variance)
    gain = log_likelihood + count * (1 + np.log(total_variance)) / 2
    is_separated = (upper - lower) ** 2 > MIN_SEPARATION**2 * variance
    if not (gain > MIN_LOG_LIKELIHOOD_GAIN and is_separated and lower_weight > MIN_COMPONENT_WEIGHT):
        return np.nan
    return (lower + upper) / 2
