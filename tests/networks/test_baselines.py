import numpy as np
import pytest
import torch

from mfn3d.core.errors import InputError
from mfn3d.networks.baselines import FourierFeatures, count_parameters, new_network
from mfn3d.networks.names import NETWORK_NAMES, check_filter

POINTS = torch.from_numpy(np.random.default_rng(0).uniform(-1, 1, (2000, 2)))


def test_siren_is_the_published_formula_and_initialization():
    network = new_network("siren", 2, 1).double()
    z = POINTS.numpy()
    for layer, bound in zip(network.hidden, [1 / 2] + [np.sqrt(6 / 256) / 30] * 3, strict=True):
        weight, bias = layer.weight.detach().numpy(), layer.bias.detach().numpy()
        assert np.abs(weight).max() == pytest.approx(bound, rel=0.02)
        z = np.sin(30 * (z @ weight.T + bias))
    np.testing.assert_allclose(network.hidden(POINTS).detach(), z, atol=1e-9)


def test_gaussian_features_have_a_gaussian_kernel():
    torch.manual_seed(0)
    features = FourierFeatures.gaussian(2, 4000, 2.0).double()
    a, b = POINTS[:50], POINTS[50:100]
    kernel = (features(a) * features(b)).sum(1) / 4000
    np.testing.assert_allclose(kernel, torch.exp(-2 * (a - b).square().sum(1)), atol=0.05)


def test_positional_features_are_nerfs_octaves_and_basic_features_are_the_first_octave():
    octaves = np.pi * np.array([[1, 0], [0, 1], [2, 0], [0, 2], [4, 0], [0, 4]])
    np.testing.assert_allclose(FourierFeatures.positional(2, 6, 4 * np.pi).omega, octaves, rtol=1e-6)
    np.testing.assert_allclose(FourierFeatures.basic(2).omega, octaves[:2], rtol=1e-6)


@pytest.mark.parametrize("name", NETWORK_NAMES)
def test_gradients_agree_with_finite_differences(name):
    network, x = new_network(name, 2, 3, 16, 3, 5).double(), POINTS[:20]
    steps = 1e-7 * torch.eye(2, dtype=torch.float64)
    differences = torch.stack([(network(x + step) - network(x - step)) / 2e-7 for step in steps], dim=-1)
    value, gradient = network.value_and_gradient(x)
    torch.testing.assert_close(value, network(x))
    torch.testing.assert_close(gradient, differences, atol=1e-6, rtol=1e-5)


@pytest.mark.parametrize("name", NETWORK_NAMES)
def test_the_seed_alone_determines_a_network(name):
    state = torch.get_rng_state()
    first, repeated, other = (new_network(name, 2, 1, 8, 2, seed=seed)(POINTS.float()) for seed in (1, 1, 2))
    assert torch.equal(first, repeated)
    assert not torch.equal(first, other)
    assert torch.equal(torch.get_rng_state(), state)


def test_the_parameter_count_excludes_fixed_feature_frequencies():
    shared_count = 3 * (256 * 256 + 256) + 256 + 1
    first_layer_counts = {
        "siren": 3 * 256,
        "fourier": 4 * 3 * 256,
        "gabor": 4 * 6 * 256,
        "ff-gaussian": 513 * 256,
    }
    for name, count in first_layer_counts.items():
        assert count_parameters(new_network(name, 2, 1)) == shared_count + count


def list_linear_keys(*layers):
    return {f"{layer}.{parameter}" for layer in layers for parameter in ("weight", "bias")}


FOURIER_KEYS = list_linear_keys("linears.0") | {f"filters.{i}.{p}" for i in (0, 1) for p in ("omega", "phi")}
FEATURE_KEYS = list_linear_keys("hidden.1", "hidden.3") | {"hidden.0.omega"}
STORED_KEYS = {
    "fourier": FOURIER_KEYS,
    "gabor": FOURIER_KEYS | {f"filters.{i}.{p}" for i in (0, 1) for p in ("gamma", "mu")},
    "siren": list_linear_keys("hidden.0", "hidden.1"),
    "relu": list_linear_keys("hidden.0", "hidden.2"),
    "ff-basic": FEATURE_KEYS,
    "ff-positional": FEATURE_KEYS,
    "ff-gaussian": FEATURE_KEYS,
}


@pytest.mark.parametrize("name", NETWORK_NAMES)
def test_parameter_names_are_the_array_keys_of_released_models(name):
    network = new_network(name, 2, 1, width=4, depth=2)
    assert network.state_dict().keys() == STORED_KEYS[name] | list_linear_keys("output")


def test_a_baseline_requires_the_paper_recipe():
    with pytest.raises(InputError, match="--recipe paper"):
        check_filter("siren", "tiled")
