import pytest
import torch

from mfn3d.core.errors import InputError
from mfn3d.networks.baselines import new_network
from mfn3d.networks.expansion import count_terms, expand
from mfn3d.networks.filters import Filter, FourierFilter, GaborFilter
from mfn3d.networks.multiplicative import MultiplicativeFilterNetwork
from mfn3d.training.loop import train_network


def sample_points(*shape):
    return torch.rand(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0)) * 2 - 1


def assert_expands_exactly(net, x):
    expansion = expand(net)
    assert len(expansion.amplitude) == count_terms(net)
    torch.testing.assert_close(expansion(x), net(x), rtol=0, atol=1e-12)


@pytest.mark.parametrize("name", ["fourier", "gabor"])
@pytest.mark.parametrize("depth", [1, 2, 3, 4])
@pytest.mark.parametrize(("inputs", "outputs"), [(1, 1), (3, 2)])
def test_the_expansion_equals_the_network(name, depth, inputs, outputs):
    assert_expands_exactly(
        new_network(name, inputs, outputs, 5, depth).double(), sample_points(4, 25, inputs)
    )


def test_the_expansion_is_exact_after_training_makes_gamma_negative():
    net, x = new_network("gabor", 2, 1, 5, 3, input_scale=4).double(), sample_points(200, 2)
    train_network(
        net,
        lambda fraction: [x],
        lambda x: (net(x)[:, 0] - (x**4).sum(-1)).square().mean(),
        steps=100,
        lr=0.05,
    )
    assert any((bank.gamma < 0).any() for bank in net.filters)
    assert_expands_exactly(net, x)


def test_the_expansion_is_exact_for_mixed_filters_and_for_windows_that_cancel():
    net = MultiplicativeFilterNetwork([GaborFilter(2, 3), FourierFilter(2, 4), GaborFilter(2, 3)], 1).double()
    net.filters[2].gamma.data = -net.filters[0].gamma.data
    assert_expands_exactly(net, sample_points(50, 2))


def test_a_fourier_net_is_a_plain_sum_of_sinusoids():
    net, x = new_network("fourier", 2, 1, 4, 3).double(), sample_points(20, 2)
    constant, amplitude, wavelets = expand(net)
    torch.testing.assert_close(constant + torch.sin(x @ wavelets.omega.T + wavelets.phi) @ amplitude, net(x))


def test_too_many_terms_are_rejected_with_their_number():
    with pytest.raises(InputError, match=r"34,426,978,560 terms.*narrower"):
        expand(new_network("gabor", 2, 1, 256, 4))
    with pytest.raises(InputError, match="most_bytes"):
        expand(new_network("fourier", 2, 1, 8, 2), most_bytes=1000)


def test_other_networks_are_rejected_by_name():
    with pytest.raises(InputError, match="Siren"):
        expand(new_network("siren", 2, 1, 4))
    with pytest.raises(InputError, match="A Filter"):
        expand(MultiplicativeFilterNetwork([Filter(2, 3)], 1))
