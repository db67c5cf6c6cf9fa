import torch
from ops.random_volumes import assert_close_on_cpu, copy_samples_to, copy_to, create_samples, create_volume

from mfn3d.ops.interpolation import (
    NodeGradients,
    SampleGradients,
    Smoothing,
    interpolate_features,
    interpolate_features_reference,
    scatter_gradients,
    scatter_gradients_reference,
)


def create_accumulators(node_count):
    return NodeGradients(torch.zeros(node_count, 2), torch.zeros(node_count, 16), torch.zeros(node_count))


def test_interpolation_reproduces_a_linear_field(kernel_device, ray_count):
    samples, _ = create_samples(ray_count)
    slopes = 0.1 * torch.randn(3, 16)
    node_features = create_volume()[0].coordinates.float() @ slopes
    features = interpolate_features(node_features.to(kernel_device), copy_samples_to(kernel_device, samples))
    expected = samples.positions @ slopes
    assert_close_on_cpu(
        [features, interpolate_features_reference(node_features, samples)], [expected, expected]
    )


def test_the_scatter_kernel_matches_its_reference(kernel_device, ray_count):
    samples, node_count = create_samples(ray_count)
    sample_count = len(samples.positions)
    features, weights = torch.randn(sample_count, 16), torch.rand(sample_count)
    gradients = SampleGradients(torch.randn(sample_count), torch.randn(sample_count, 16))
    smoothing = Smoothing(0.1, 0.2)
    expected = create_accumulators(node_count)
    actual = NodeGradients(*copy_to(kernel_device, *expected))
    scatter_gradients_reference(samples, features, weights, gradients, smoothing, expected)
    scatter_gradients(
        copy_samples_to(kernel_device, samples),
        *copy_to(kernel_device, features, weights),
        SampleGradients(*copy_to(kernel_device, *gradients)),
        smoothing,
        actual,
    )
    assert_close_on_cpu(actual, expected)
