import math
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from mfn3d.networks.filters import Filter, FourierFilter, GaborFilter
from mfn3d.networks.multiplicative import FourierNet, GaborNet, MultiplicativeFilterNetwork


class RidgeFilter(Filter):
    """A user's filter, with no closed-form derivatives."""

    def __init__(self, inputs, width):
        super().__init__(inputs, width)
        self.ridge = torch.nn.Linear(inputs, width)

    def forward(self, x):
        return torch.tanh(self.ridge(x))


def make_mixed_network(inputs, outputs, width, depth, input_scale):
    filter_types = [RidgeFilter, GaborFilter, RidgeFilter, FourierFilter][:depth]
    filters = [filter_type(inputs, width + i) for i, filter_type in enumerate(filter_types)]
    return MultiplicativeFilterNetwork(filters, outputs)


published_networks = pytest.mark.parametrize("network_type", [FourierNet, GaborNet])


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


def make_network(network_type, inputs=3, outputs=1, depth=3):
    return network_type(inputs, outputs, width=6, depth=depth, input_scale=4).double()


def sample_points(*shape):
    return torch.rand(shape, dtype=torch.float64) * 2 - 1


def compute_autograd_gradient(values, x):
    rows = [torch.autograd.grad(value.sum(), x, create_graph=True)[0] for value in values.unbind(-1)]
    return torch.stack(rows, dim=-2)


@published_networks
def test_output_follows_the_papers_equations(network_type):
    net, x = make_network(network_type, outputs=2), sample_points(3)
    p = {name: value.numpy() for name, value in net.state_dict().items()}

    def evaluate_filter(i):
        wave = np.sin(p[f"filters.{i}.omega"] @ x.numpy() + p[f"filters.{i}.phi"])
        if network_type is FourierNet:
            return wave
        squared_distance = ((x.numpy() - p[f"filters.{i}.mu"]) ** 2).sum(axis=1)
        return np.exp(-p[f"filters.{i}.gamma"] * squared_distance / 2) * wave

    z2 = (p["linears.0.weight"] @ evaluate_filter(0) + p["linears.0.bias"]) * evaluate_filter(1)
    z3 = (p["linears.1.weight"] @ z2 + p["linears.1.bias"]) * evaluate_filter(2)
    np.testing.assert_allclose(net(x).detach(), p["output.weight"] @ z3 + p["output.bias"], rtol=1e-10)


@published_networks
def test_parameters_are_drawn_as_published(network_type):
    inputs, width, depth, scale = 3, 900, 4, 50
    options = {"alpha": 5, "beta": 2} if network_type is GaborNet else {}
    net = network_type(inputs, 2, width=width, depth=depth, input_scale=scale, **options).requires_grad_(
        False
    )

    def matches_distribution(values, distribution):
        return stats.kstest(values.flatten()[:3000], distribution.cdf).pvalue > 1e-4

    def make_uniform(bound):
        return stats.uniform(-bound, 2 * bound)

    for bank in net.filters:
        omega = bank.omega
        if network_type is GaborNet:
            omega = omega / bank.gamma.sqrt()[:, None]
            assert matches_distribution(bank.gamma, stats.gamma(5 / depth, scale=1 / 2))
            assert matches_distribution(bank.mu, make_uniform(1))
        assert matches_distribution(omega, make_uniform(scale / math.sqrt(inputs * depth)))
        assert matches_distribution(bank.phi, make_uniform(math.pi))
    for linear in [*net.linears, net.output]:
        assert matches_distribution(
            torch.cat([linear.bias, linear.weight.flatten()]), make_uniform(width**-0.5)
        )


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    network_type=st.sampled_from([FourierNet, GaborNet, make_mixed_network]),
    inputs=st.integers(1, 4),
    outputs=st.integers(1, 3),
    depth=st.integers(1, 4),
    batch=st.lists(st.integers(0, 3), max_size=2),
)
def test_gradients_match_autograd_at_any_size(network_type, inputs, outputs, depth, batch):
    net, x = (
        make_network(network_type, inputs, outputs, depth),
        sample_points(*batch, inputs).requires_grad_(),
    )
    f, z = net(x), net.hidden(x)
    torch.testing.assert_close(net.value_and_gradient(x), (f, compute_autograd_gradient(f, x)))
    torch.testing.assert_close(
        net.hidden_and_gradient(x), (z, compute_autograd_gradient(z, x).transpose(-1, -2))
    )


def test_gradients_hold_when_training_drives_gamma_negative():
    net, x = make_network(GaborNet), sample_points(5, 3).requires_grad_()
    net.filters[1].gamma.data[::2] = -0.3
    torch.testing.assert_close(net.value_and_gradient(x)[1], compute_autograd_gradient(net(x), x))


@pytest.mark.parametrize("network_type", [FourierNet, GaborNet, make_mixed_network])
@pytest.mark.parametrize("outputs", [1, 2])
def test_training_on_the_closed_form_matches_double_backward(network_type, outputs):
    net, x = make_network(network_type, outputs=outputs), sample_points(7, 3).requires_grad_()

    def compute_loss_gradients(value, gradient):
        return torch.autograd.grad(value.sum() + gradient.square().sum(), [x, *net.parameters()])

    value = net(x)
    expected = compute_loss_gradients(value, compute_autograd_gradient(value, x))
    torch.testing.assert_close(compute_loss_gradients(*net.value_and_gradient(x)), expected)


@published_networks
def test_second_derivatives_match_finite_differences(network_type):
    assert torch.autograd.gradgradcheck(make_network(network_type), sample_points(2, 3).requires_grad_())


@pytest.mark.parametrize("network_type", [FourierNet, GaborNet, make_mixed_network])
def test_vmap_gives_the_batched_result(network_type):
    net, x = make_network(network_type), sample_points(5, 3)
    torch.testing.assert_close(torch.vmap(net)(x), net(x))
    torch.testing.assert_close(torch.vmap(net.value_and_gradient)(x), net.value_and_gradient(x))
    torch.testing.assert_close(torch.vmap(torch.func.jacrev(net))(x), net.value_and_gradient(x)[1])


@published_networks
def test_compiles_to_one_graph(network_type):
    net, x = make_network(network_type, depth=2), sample_points(5, 3)
    for function in (net, net.value_and_gradient):
        compiled = torch.compile(function, backend="aot_eager", fullgraph=True)
        torch.testing.assert_close(compiled(x), function(x))


@published_networks
def test_state_dict_restores_the_whole_network(network_type):
    net, other, x = make_network(network_type), make_network(network_type), sample_points(5, 3)
    assert not torch.allclose(net(x), other(x))
    other.load_state_dict(net.state_dict())
    assert torch.equal(net(x), other(x))


@pytest.mark.parametrize("network_type", [FourierNet, GaborNet, make_mixed_network])
@pytest.mark.parametrize("outputs", [1, 2])
def test_every_tensor_is_made_on_the_inputs_device(network_type, outputs):
    results = (
        make_network(network_type, outputs=outputs)
        .to("meta")
        .value_and_gradient(sample_points(5, 3).to("meta"))
    )
    assert [result.device.type for result in results] == ["meta", "meta"]


@pytest.mark.parametrize(
    "invalid_argument", [{"inputs": 0}, {"outputs": 0}, {"width": 0}, {"depth": 0}, {"alpha": 0}]
)
def test_an_invalid_size_is_rejected(invalid_argument):
    with pytest.raises(ValueError, match=r"at least one|positive"):
        GaborNet(**{"inputs": 3, "outputs": 1} | invalid_argument)


def test_using_a_network_imports_only_torch_and_changes_no_global_state():
    script = """
import sys, torch
def get_state():
    packages = {name.partition(".")[0] for name in sys.modules} - sys.stdlib_module_names - {"mfn3d"}
    return packages, torch.get_default_dtype(), torch.get_num_threads(), torch.is_grad_enabled()
before = get_state()
from mfn3d.networks.multiplicative import GaborNet
GaborNet(3, 1, width=4).value_and_gradient(torch.zeros(3))
assert get_state() == before
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
