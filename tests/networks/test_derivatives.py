import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from mfn3d.networks.baselines import new_network
from mfn3d.networks.derivatives import compute_autograd_jet, hessian, jet, laplacian
from mfn3d.networks.filters import Filter, FourierFilter, GaborFilter
from mfn3d.networks.multiplicative import MultiplicativeFilterNetwork
from mfn3d.networks.names import NETWORK_NAMES


class CubeFilter(Filter):
    """A user's filter, with no closed-form derivatives."""

    def forward(self, x):
        return (x.sum(-1, keepdim=True) + x[..., :1] * torch.arange(self.width)) ** 3


def make_network(name, inputs=2, outputs=1, depth=3):
    if name == "mixed":
        filter_types = [CubeFilter, GaborFilter, CubeFilter, FourierFilter][:depth]
        return MultiplicativeFilterNetwork(
            [filter_type(inputs, 3) for filter_type in filter_types], outputs
        ).double()
    return new_network(name, inputs, outputs, 6, depth, input_scale=4).double()


def sample_points(*shape):
    return torch.rand(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0)) * 2 - 1


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    name=st.sampled_from(["fourier", "gabor", "mixed"]),
    inputs=st.integers(1, 4),
    outputs=st.integers(1, 3),
    depth=st.integers(1, 4),
    batch=st.lists(st.integers(0, 3), max_size=2),
    data=st.data(),
)
def test_any_sum_of_second_derivatives_matches_autograd(name, inputs, outputs, depth, batch, data):
    axis = st.integers(0, inputs - 1)
    sums = data.draw(st.lists(st.lists(st.tuples(axis, axis), min_size=1, max_size=3), max_size=2))
    net, x = make_network(name, inputs, outputs, depth), sample_points(*batch, inputs)
    torch.testing.assert_close(jet(net, x, sums), compute_autograd_jet(net, x, sums), rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("name", NETWORK_NAMES)
def test_hessian_and_laplacian_of_every_network_match_torch_func(name):
    net, x = make_network(name, inputs=3, outputs=2), sample_points(4, 3)
    expected = torch.vmap(torch.func.hessian(net))(x)
    torch.testing.assert_close(hessian(net, x), expected)
    torch.testing.assert_close(laplacian(net, x), expected.diagonal(dim1=-2, dim2=-1).sum(-1))


@pytest.mark.parametrize("name", ["fourier", "gabor"])
def test_training_on_the_closed_form_matches_nested_autograd_even_with_negative_gamma(name):
    net, x = make_network(name), sample_points(7, 2).requires_grad_()
    if name == "gabor":
        net.filters[1].gamma.data[::2] = -0.3

    def compute_loss_gradients(compute_jet):
        value, first, second = compute_jet(net, x, [[(0, 0), (1, 1)]])
        return torch.autograd.grad((value * first[1] + second[0] ** 2).sum(), [x, *net.parameters()])

    torch.testing.assert_close(compute_loss_gradients(jet), compute_loss_gradients(compute_autograd_jet))


@pytest.mark.parametrize("name", ["fourier", "gabor"])
def test_the_closed_form_compiles_to_one_graph_and_stays_on_its_device(name):
    net, x = make_network(name, depth=2), sample_points(5, 2)
    compiled = torch.compile(laplacian, backend="eager", fullgraph=True)
    torch.testing.assert_close(compiled(net, x), laplacian(net, x))
    assert laplacian(net.to("meta"), x.to("meta")).device.type == "meta"
