"""The volume rendering integral of filtered features, and of the terms of the geometric losses.

Sample i has the position xᵢ, the distance sᵢ, the features fᵢ and the optical depth τᵢ. Its weight is
wᵢ = Tᵢ (1 − exp(−τᵢ)), where Tᵢ = exp(−Σⱼ<ᵢ τⱼ) is the transmittance. With the filter g, each ray gets:

    features     Σ wᵢ fᵢ ∘ g(xᵢ)
    opacity      Σ wᵢ
    distortion   Σ Σ wᵢ wⱼ |sᵢ − sⱼ|, which is large for fog and floaters (Barron et al., "Mip-NeRF 360")
    prior error  Σ wᵢ ‖xᵢ − p‖, where p is the ray's depth prior, if it has one
    proximity    Σ wᵢ max(1 − sᵢ / near_range, 0)², which is large for density near the camera
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy import float32
from torch import Tensor

from mfn3d.backend.devices import has_kernels
from mfn3d.backend.portable import vector_kernel
from mfn3d.backend.simd import (
    HALF,
    ONE,
    SIMD_WIDTH,
    TWO,
    ZERO,
    SimdVector,
    exp,
    inlined,
    load,
    reduce_sum,
    sincos,
    splat,
    store,
)
from mfn3d.networks.filters import FourierFilter, GaborFilter
from mfn3d.ops.marching import STEP_SIZE, Samples

OPACITY, DISTORTION, PRIOR_ERROR, PROXIMITY = range(4)  # the columns of `Integrals.scalars`
OMEGA, PHI, MU, GAMMA = 0, 3, 4, 7  # the first row of each parameter of a packed filter


class Integrals(NamedTuple):
    """The results for N rays with S samples."""

    features: Tensor  # [N, SIMD_WIDTH]
    scalars: Tensor  # [N, 4]
    weights: Tensor  # [S], not differentiable


class Integrand(NamedTuple):
    """What the integral depends on besides the samples. Lengths are in cells."""

    filter: FourierFilter | GaborFilter  # not trained
    filter_scale: float  # the filter's input is filter_scale · x − 1
    depth_priors: Tensor  # [N, 3], NaN for a ray that has none; [N, 0] if no ray has one
    near_range: float


def composite(samples: Samples, features: Tensor, integrand: Integrand) -> Integrals:
    """Integrate along each ray. The result is differentiable in `features` and `samples.log_densities`."""
    if not has_kernels(features.device):
        return composite_reference(samples, features, integrand)
    constants = (
        samples.spans,
        samples.positions,
        samples.distances,
        _pack_filter(integrand.filter),
        integrand.filter_scale,
        integrand.depth_priors.contiguous(),
        1 / integrand.near_range,
    )
    return Integrals(*_Composite.apply(constants, samples.log_densities, features))


def composite_reference(samples: Samples, features: Tensor, integrand: Integrand) -> Integrals:
    padded_weights, padded_distances, is_sample = compute_padded_weights(samples)
    opacities = padded_weights.cumsum(1)
    moments = (padded_weights * padded_distances).cumsum(1)
    distortion = 2 * (padded_weights * (padded_distances * opacities - moments)).sum(1)

    rays, weights = is_sample.nonzero()[:, 0], padded_weights[is_sample]
    filtered = features * integrand.filter(integrand.filter_scale * samples.positions - 1)
    prior_errors = torch.zeros_like(weights)
    if integrand.depth_priors.shape[1]:
        prior_errors = (samples.positions - integrand.depth_priors[rays]).norm(dim=1).nan_to_num(0)
    proximities = (1 - samples.distances / integrand.near_range).clamp(min=0).square()
    terms = weights[:, None] * torch.column_stack([filtered, prior_errors, proximities])
    sums = terms.new_zeros(len(is_sample), terms.shape[1]).index_add(0, rays, terms)
    scalars = torch.column_stack([padded_weights.sum(1), distortion, sums[:, -2:]])
    return Integrals(sums[:, :-2], scalars, weights.detach())


def compute_padded_weights(samples: Samples) -> tuple[Tensor, Tensor, Tensor]:
    """The weights and distances [N, longest count] of `samples`, and a mask of those that are not padding."""
    counts = samples.counts
    max_count = max(int(counts.max()), 1) if len(counts) else 1
    is_sample = torch.arange(max_count, device=counts.device) < counts[:, None]
    zeros = samples.distances.new_zeros(is_sample.shape)
    optical_depths = zeros.masked_scatter(is_sample, samples.log_densities.exp() * float(STEP_SIZE))
    weights = -torch.expm1(-optical_depths) * torch.exp(optical_depths - optical_depths.cumsum(1))
    return weights, zeros.masked_scatter(is_sample, samples.distances), is_sample


class _Composite(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, constants: tuple, log_densities: Tensor, features: Tensor
    ) -> tuple[Tensor, ...]:
        ray_count = len(constants[0])
        ray_features, ray_scalars = (
            features.new_empty(ray_count, SIMD_WIDTH),
            features.new_empty(ray_count, 4),
        )
        weights = torch.empty_like(log_densities)
        _forward.launch(ray_count, *constants, log_densities, features, weights, ray_features, ray_scalars)
        context.constants = constants
        context.save_for_backward(log_densities, features, weights)
        context.mark_non_differentiable(weights)
        return ray_features, ray_scalars, weights

    @staticmethod
    def backward(context: Any, *output_gradients: Tensor) -> tuple[None, Tensor, Tensor]:
        log_densities, features, weights = context.saved_tensors
        ray_gradients = output_gradients[0].contiguous(), output_gradients[1].contiguous()
        gradients = torch.empty_like(log_densities), torch.empty_like(features)
        inputs = *context.constants, log_densities, features, weights
        _backward.launch(len(ray_gradients[0]), *inputs, *ray_gradients, *gradients)
        return None, *gradients


def _pack_filter(filter: FourierFilter | GaborFilter) -> Tensor:
    """The parameters of `filter` as rows [8, SIMD_WIDTH]. A Fourier filter is a Gabor filter with γ = 0."""
    if isinstance(filter, GaborFilter):
        return torch.vstack([filter.omega.T, filter.phi, filter.mu.T, filter.gamma])
    return torch.vstack([filter.omega.T, filter.phi, filter.phi.new_zeros(4, SIMD_WIDTH)])


@inlined
def _evaluate_filter(filter: np.ndarray, scale: float32, positions: np.ndarray, sample: int) -> SimdVector:
    x = scale * positions[sample, 0] - ONE
    y = scale * positions[sample, 1] - ONE
    z = scale * positions[sample, 2] - ONE
    phase = load(filter, OMEGA) * x + load(filter, OMEGA + 1) * y + load(filter, OMEGA + 2) * z
    sine, _ = sincos(phase + load(filter, PHI))
    dx, dy, dz = load(filter, MU) - x, load(filter, MU + 1) - y, load(filter, MU + 2) - z
    return sine * exp(load(filter, GAMMA) * -HALF * (dx * dx + dy * dy + dz * dz))


@inlined
def _get_prior_error(depth_priors: np.ndarray, ray: int, positions: np.ndarray, sample: int) -> float32:
    squared_error = ZERO
    for axis in range(depth_priors.shape[1]):
        difference = positions[sample, axis] - depth_priors[ray, axis]
        squared_error += difference * difference
    return float32(math.sqrt(squared_error)) if squared_error > ZERO else ZERO  # NaN compares false


@inlined
def _get_proximity(distance: float32, inverse_near_range: float32) -> float32:
    closeness = max(ONE - distance * inverse_near_range, ZERO)
    return closeness * closeness


@vector_kernel
def _forward(
    start: int,
    stop: int,
    spans: np.ndarray,
    positions: np.ndarray,
    distances: np.ndarray,
    filter: np.ndarray,
    filter_scale: float32,
    depth_priors: np.ndarray,
    inverse_near_range: float32,
    log_densities: np.ndarray,
    features: np.ndarray,
    weights: np.ndarray,
    ray_features: np.ndarray,
    ray_scalars: np.ndarray,
) -> None:
    for ray in range(start, stop):
        result = splat(0)
        opacity = moment = distortion = prior_error = proximity = ZERO  # the moment is Σ wᵢ sᵢ
        for sample in range(spans[ray, 0], spans[ray, 1]):
            weight = (ONE - opacity) * (ONE - math.exp(-math.exp(log_densities[sample]) * STEP_SIZE))
            distance = distances[sample]
            result += (
                load(features, sample) * _evaluate_filter(filter, filter_scale, positions, sample) * weight
            )
            distortion += TWO * weight * (distance * opacity - moment)
            prior_error += weight * _get_prior_error(depth_priors, ray, positions, sample)
            proximity += weight * _get_proximity(distance, inverse_near_range)
            opacity += weight
            moment += weight * distance
            weights[sample] = weight
        store(ray_features, ray, result)
        ray_scalars[ray, OPACITY] = opacity
        ray_scalars[ray, DISTORTION] = distortion
        ray_scalars[ray, PRIOR_ERROR] = prior_error
        ray_scalars[ray, PROXIMITY] = proximity


@vector_kernel
def _backward(
    start: int,
    stop: int,
    spans: np.ndarray,
    positions: np.ndarray,
    distances: np.ndarray,
    filter: np.ndarray,
    filter_scale: float32,
    depth_priors: np.ndarray,
    inverse_near_range: float32,
    log_densities: np.ndarray,
    features: np.ndarray,
    weights: np.ndarray,
    ray_feature_gradients: np.ndarray,
    ray_scalar_gradients: np.ndarray,
    density_gradients: np.ndarray,
    feature_gradients: np.ndarray,
) -> None:
    """With qᵢ = ∂L/∂wᵢ, ∂L/∂τᵢ = Tᵢ₊₁ qᵢ − Σⱼ>ᵢ wⱼ qⱼ. The sums over later samples run back to front."""
    for ray in range(start, stop):
        opacity = moment = ZERO
        for sample in range(spans[ray, 0], spans[ray, 1]):
            opacity += weights[sample]
            moment += weights[sample] * distances[sample]
        ray_gradient = load(ray_feature_gradients, ray)
        later_opacity = later_moment = later_gradient = ZERO
        for sample in range(spans[ray, 1] - 1, spans[ray, 0] - 1, -1):
            weight, distance = weights[sample], distances[sample]
            gradient = ray_gradient * _evaluate_filter(filter, filter_scale, positions, sample)
            deviation = distance * (opacity - TWO * later_opacity) - (moment - TWO * later_moment)
            q = reduce_sum(gradient * load(features, sample)) + ray_scalar_gradients[ray, OPACITY]
            q += ray_scalar_gradients[ray, DISTORTION] * TWO * deviation
            q += ray_scalar_gradients[ray, PRIOR_ERROR] * _get_prior_error(
                depth_priors, ray, positions, sample
            )
            q += ray_scalar_gradients[ray, PROXIMITY] * _get_proximity(distance, inverse_near_range)
            optical_depth = math.exp(log_densities[sample]) * STEP_SIZE
            density_gradients[sample] = ((ONE - opacity + later_opacity) * q - later_gradient) * optical_depth
            store(feature_gradients, sample, gradient * weight)
            later_opacity += weight
            later_moment += weight * distance
            later_gradient += weight * q
