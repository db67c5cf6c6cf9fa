"""The median of each ray's termination distance, which locates a surface better than the mean does."""

import math

import numpy as np
import torch
from numpy import float32
from torch import Tensor

from mfn3d.backend.devices import has_kernels
from mfn3d.backend.portable import scalar_kernel
from mfn3d.backend.simd import HALF, ONE, ZERO
from mfn3d.ops.compositing import compute_padded_weights
from mfn3d.ops.marching import STEP_SIZE, Samples


def find_median_distances(samples: Samples) -> Tensor:
    """The distance [N] of the sample at which each ray reaches half of its opacity, or NaN if it has none."""
    if not has_kernels(samples.spans.device):
        return find_median_distances_reference(samples)
    medians = samples.distances.new_full((len(samples.spans),), torch.nan)
    _find_medians.launch(len(medians), samples.spans, samples.distances, samples.log_densities, medians)
    return medians


def find_median_distances_reference(samples: Samples) -> Tensor:
    weights, distances, is_sample = compute_padded_weights(samples)
    opacities = weights.cumsum(1)
    indices = (opacities < opacities[:, -1:] / 2).sum(1, keepdim=True)
    return torch.where(is_sample[:, 0], distances.gather(1, indices)[:, 0], torch.nan)


@scalar_kernel
def _find_medians(
    start: int,
    stop: int,
    spans: np.ndarray,
    distances: np.ndarray,
    log_densities: np.ndarray,
    medians: np.ndarray,
) -> None:
    for ray in range(start, stop):
        optical_depth = ZERO
        for sample in range(spans[ray, 0], spans[ray, 1]):
            optical_depth += math.exp(log_densities[sample]) * STEP_SIZE
        remaining_depth = float32(-math.log(HALF * (ONE + math.exp(-optical_depth))))
        for sample in range(spans[ray, 0], spans[ray, 1]):
            medians[ray] = distances[sample]
            remaining_depth -= math.exp(log_densities[sample]) * STEP_SIZE
            if remaining_depth <= ZERO:
                break
