"""Sampling density as evidence of sensor positions: a sensor's points thin out as cosine / distance²."""

from typing import NamedTuple

import numpy as np

from mfn3d.pointcloud.visibility import compute_view_geometry, generate_sphere_directions

MIN_COSINE = 0.15  # at more grazing incidence, the error of a normal dominates the predicted density
MIN_VARIANCE = 0.03  # of log density: the sampling noise that no model explains
CHANCE_LOG_RATIO = 0.35  # some viewpoints explain this much of any uneven scan
MIXTURE_DISCOUNT = 0.7  # a mixture fits whatever one of its viewpoints fits, and is the less specific model
MIXTURE_ITERATION_COUNT = 30
SEARCH_SAMPLE_COUNT = 200  # enough to fit the three coordinates of a station
INITIAL_CANDIDATE_COUNT = 128
REFINEMENT_STEPS = np.geomspace(0.4, 0.02, 10)  # relative to the median distance from the station


class SurfaceSamples(NamedTuple):
    """P surfels that represent a scan."""

    centers: np.ndarray  # float64 [P, 3]
    normals: np.ndarray  # float32 [P, 3], unoriented
    log_densities: np.ndarray  # [P], of points per unit area, up to a constant

    def compute_bounding_sphere(self) -> tuple[np.ndarray, float]:
        """Return the median [3] of the centers, and the radius about it that contains 90% of them."""
        center = np.median(self.centers, axis=0)
        return center, float(np.quantile(np.linalg.norm(self.centers - center, axis=1), 0.9))


def score_density(samples: SurfaceSamples, viewpoints: np.ndarray) -> float:
    """Return how much better than a spatial gradient sensors at `viewpoints` [V, 3] explain the density.

    This is the log ratio of the residual variances: 0 for a uniform density, 1 to 3 for a sensor's raw scan.
    """
    kernels = _predict_densities(samples, viewpoints)
    kernels /= kernels.mean(0)
    densities = np.exp(samples.log_densities - samples.log_densities.mean())
    weights = np.ones(len(viewpoints))
    for _ in range(MIXTURE_ITERATION_COUNT):  # multiplicative updates of the Itakura–Saito divergence
        predicted = kernels @ weights
        weights *= ((densities / predicted**2) @ kernels) / ((1 / predicted) @ kernels)
    sensor_variance = np.var(samples.log_densities - np.log(kernels @ weights))

    offsets = samples.centers - samples.centers.mean(0)
    gradient = np.linalg.lstsq(offsets, samples.log_densities)[0]
    gradient_variance = np.var(samples.log_densities - offsets @ gradient)
    log_ratio = np.log((gradient_variance + MIN_VARIANCE) / (sensor_variance + MIN_VARIANCE))
    return max(float(log_ratio) - CHANCE_LOG_RATIO, 0.0) * (1 if len(viewpoints) == 1 else MIXTURE_DISCOUNT)


def locate_stations(samples: SurfaceSamples) -> np.ndarray:
    """Return the sensor position [2, 3] that best explains the density on each side of the scan's plane.

    A position and its mirror image explain a nearly planar scan equally well, so both are needed.
    """
    step = len(samples.centers) // SEARCH_SAMPLE_COUNT + 1
    samples = SurfaceSamples(*(field[::step] for field in samples))
    center, radius = samples.compute_bounding_sphere()
    plane_normal = np.linalg.svd(samples.centers - center, full_matrices=False)[2][-1]

    def select_best(candidates: np.ndarray) -> np.ndarray:
        residuals = samples.log_densities[:, None] - np.log(_predict_densities(samples, candidates))
        return candidates[residuals.var(0).argmin()]

    distances = np.random.default_rng(0).permutation(np.geomspace(0.05, 5, INITIAL_CANDIDATE_COUNT))
    offsets = radius * distances[:, None] * generate_sphere_directions(INITIAL_CANDIDATE_COUNT)
    moves = np.vstack([np.zeros(3), generate_sphere_directions(12)])
    stations = []
    for side in (1, -1):
        station = select_best(center + offsets[side * offsets @ plane_normal >= 0])
        for step_size in REFINEMENT_STEPS:
            median_distance = np.median(np.linalg.norm(samples.centers - station, axis=1))
            station = select_best(station + step_size * median_distance * moves)
        stations.append(station)
    return np.array(stations)


def _predict_densities(samples: SurfaceSamples, viewpoints: np.ndarray) -> np.ndarray:
    """Return the density [P, V] that a sensor at each of `viewpoints` [V, 3] gives each sample."""
    _, distances, cosines = compute_view_geometry(
        samples.centers[:, None], samples.normals[:, None], viewpoints
    )
    return abs(cosines).clip(MIN_COSINE) / distances**2
