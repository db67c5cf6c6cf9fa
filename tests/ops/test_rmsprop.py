import torch
from ops.random_volumes import assert_close_on_cpu, copy_to, create_samples

from mfn3d.ops.interpolation import (
    NodeGradients,
    SampleGradients,
    Smoothing,
    interpolate_features_reference,
    scatter_gradients_reference,
)
from mfn3d.ops.rmsprop import update_nodes, update_nodes_reference
from mfn3d.spatial.sparse_grid import compute_trilinear_weights


def test_the_update_kernel_matches_its_reference(kernel_device, ray_count):
    torch.manual_seed(0)
    node_count = ray_count
    is_touched = torch.rand(node_count, 1) < 0.5
    tables = torch.randn(node_count), torch.randn(node_count, 16), torch.rand(node_count, 2)
    scalars, features = torch.rand(node_count, 2) * is_touched, torch.randn(node_count, 16) * is_touched
    gradients = NodeGradients(scalars, features, torch.rand(node_count))
    learning_rates, smoothing = torch.tensor([0.3, 0.1]), Smoothing(0.1, 0.2)
    actual_tables = copy_to(kernel_device, *tables)
    actual_gradients = NodeGradients(*copy_to(kernel_device, *gradients))
    update_nodes(*actual_tables, actual_gradients, learning_rates.to(kernel_device), smoothing)
    update_nodes_reference(*tables, gradients, learning_rates, smoothing)
    assert_close_on_cpu([*actual_tables, *actual_gradients], [*tables, *gradients])
    assert not gradients.features.any()


def test_a_step_follows_the_gradient_of_the_loss_and_of_the_variance_within_cells():
    samples, node_count = create_samples(300)
    sample_count = len(samples.positions)
    node_features = torch.randn(node_count, 16, requires_grad=True)
    weights, feature_gradients = torch.rand(sample_count), torch.randn(sample_count, 16)
    features = interpolate_features_reference(node_features, samples)
    squared_deviations = (node_features[samples.nodes] - features[:, None]).square().sum(2)
    variances = (compute_trilinear_weights(samples.positions) * squared_deviations).sum(1)
    loss = (feature_gradients * features).sum() + 0.2 / 2 * weights @ variances
    (gradient,) = torch.autograd.grad(loss, node_features)
    moments = 0.95 + 0.05 * gradient.square().mean(1, keepdim=True)
    expected = node_features - 0.1 * gradient / moments.sqrt()

    smoothing = Smoothing(0.0, 0.2)
    accumulators = NodeGradients(
        torch.zeros(node_count, 2), torch.zeros(node_count, 16), torch.zeros(node_count)
    )
    gradients = SampleGradients(torch.zeros(sample_count), feature_gradients)
    scatter_gradients_reference(samples, features, weights, gradients, smoothing, accumulators)
    tables = torch.zeros(node_count), node_features.detach(), torch.ones(node_count, 2)
    update_nodes(*tables, accumulators, torch.tensor([0.0, 0.1]), smoothing)
    torch.testing.assert_close(node_features, expected)
