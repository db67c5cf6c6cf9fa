import copy

import nerfacc
import pytest
import torch
from ops.random_volumes import RESOLUTION, assert_close_on_cpu, copy_samples_to, copy_to, create_samples
from torch.nn.utils.rnn import pad_sequence

from mfn3d.networks.filters import FourierFilter, GaborFilter
from mfn3d.ops.compositing import Integrand, composite, composite_reference

NEAR_RANGE = 20.0


def create_inputs(ray_count, filter_type):
    """Samples, their features and an integrand. With a Gabor filter, half of the rays have depth priors."""
    samples, _ = create_samples(ray_count)
    if filter_type is GaborFilter:
        filter = GaborFilter(3, 16, scale=30, alpha=16, beta=64)
        depth_priors = RESOLUTION * torch.rand(ray_count, 3)
        depth_priors[::2] = torch.nan
    else:
        filter = FourierFilter(3, 16, scale=30)
        depth_priors = torch.empty(ray_count, 0)
    integrand = Integrand(filter.requires_grad_(False), 2 / RESOLUTION, depth_priors, NEAR_RANGE)
    return samples, torch.randn(len(samples.positions), 16), integrand


def evaluate_with_gradients(function, samples, features, integrand):
    """The outputs of `function`, followed by the gradients of a random projection of the first two."""
    leaves = samples.log_densities.requires_grad_(), features.requires_grad_()
    outputs = function(samples, features, integrand)
    torch.manual_seed(1)
    projections = [torch.randn(output.shape).to(features.device) for output in outputs[:2]]
    return [*outputs, *torch.autograd.grad(outputs[:2], leaves, projections)]


def composite_with_nerfacc(samples, features, integrand):
    def pad(values):
        return pad_sequence(values.split(samples.counts.tolist()), batch_first=True)

    distances, positions = pad(samples.distances), pad(samples.positions)
    weights, _, _ = nerfacc.render_weight_from_density(
        distances, distances + 0.6, pad(samples.log_densities.exp())
    )
    separations = (distances[:, None] - distances[..., None]).abs()
    scalars = [
        weights.sum(1),
        (weights[:, None] * weights[..., None] * separations).sum((1, 2)),
        (weights * (positions - integrand.depth_priors[:, None]).norm(dim=2).nan_to_num(0)).sum(1),
        (weights * (1 - distances / NEAR_RANGE).relu() ** 2).sum(1),
    ]
    filtered = pad(features) * integrand.filter(2 * positions / RESOLUTION - 1)
    sample_weights = weights[pad(torch.ones(len(features), dtype=torch.bool))]
    return nerfacc.accumulate_along_rays(weights, filtered), torch.stack(scalars, dim=1), sample_weights


def test_the_reference_and_its_gradient_match_nerfacc():
    inputs = create_inputs(200, GaborFilter)
    expected = evaluate_with_gradients(composite_with_nerfacc, *inputs)
    assert_close_on_cpu(evaluate_with_gradients(composite_reference, *inputs), expected, tolerance=1e-3)


@pytest.mark.parametrize("filter_type", [GaborFilter, FourierFilter])
def test_the_kernels_match_the_reference_and_its_gradient(kernel_device, ray_count, filter_type):
    samples, features, integrand = create_inputs(ray_count, filter_type)
    device_features, depth_priors = copy_to(kernel_device, features, integrand.depth_priors)
    filter = copy.deepcopy(integrand.filter).to(kernel_device)
    device_integrand = integrand._replace(filter=filter, depth_priors=depth_priors)
    device_samples = copy_samples_to(kernel_device, samples)
    actual = evaluate_with_gradients(composite, device_samples, device_features, device_integrand)
    expected = evaluate_with_gradients(composite_reference, samples, features, integrand)
    assert_close_on_cpu(actual, expected, tolerance=1e-3)
