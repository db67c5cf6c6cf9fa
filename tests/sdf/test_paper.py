import dataclasses
import json
import subprocess
import sys

import numpy as np
import pytest
import torch

import mfn3d
from mfn3d.core.errors import InputError
from mfn3d.networks.names import NETWORK_NAMES
from mfn3d.sdf.paper.training import train_sdf_network
from mfn3d.training import loop
from mfn3d.training.settings import PaperSettings

RADIUS = 0.6
SHORT_RUN = PaperSettings(width=8, depth=2, steps=3)


def sample_directions(seed):
    vectors = np.random.default_rng(seed).normal(size=(2000, 3)).astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def fit_sphere(**options):
    return train_sdf_network(RADIUS * sample_directions(0), sample_directions(0), **options)


def flatten_weights(network):
    return torch.nn.utils.parameters_to_vector(network.parameters())


@pytest.mark.parametrize("filter", ["gabor", "fourier"])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_fitted_sphere_has_the_right_distances_near_its_surface(filter, device):
    settings = PaperSettings(width=24, depth=3, steps=400, lr=0.02, input_scale=4)
    network = fit_sphere(filter=filter, settings=settings, device=device)
    test_directions = torch.from_numpy(sample_directions(1)).to(device)
    for distance in (-0.03, 0, 0.03):
        assert (network((RADIUS + distance) * test_directions) - distance).abs().mean() < 0.005


@pytest.mark.parametrize("filter", NETWORK_NAMES[2:])
def test_a_baseline_learns_a_sphere_and_is_saved_exactly(filter, tmp_path):
    scale = {"siren": 10, "ff-positional": 5, "ff-gaussian": 1}.get(filter)
    settings = PaperSettings(
        width=24, depth=2, steps=150, lr=1e-3 if filter == "siren" else 0.02, input_scale=scale
    )
    field = mfn3d.fit_sdf(
        sample_directions(0), sample_directions(0), filter=filter, recipe="paper", paper=settings
    )
    field.save(tmp_path / "ball.mfn3d")
    unit_points = field.model.frame.to_unit(sample_directions(1))
    values, gradients = mfn3d.load(tmp_path / "ball.mfn3d").model.network.evaluate(unit_points)
    assert np.array_equal(values, field.model.network.evaluate(unit_points)[0])
    assert np.abs(values).mean() * field.model.frame.side < 0.03
    assert np.mean((gradients * sample_directions(1)).sum(1) / np.linalg.norm(gradients, axis=1)) > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_the_space_around_a_solid_is_positive(seed):
    settings = PaperSettings(width=24, depth=3, steps=100, lr=0.01, input_scale=24)
    network = train_sdf_network(
        0.3 * sample_directions(0), sample_directions(0), filter="fourier", settings=settings, seed=seed
    )
    assert (network(0.9 * torch.from_numpy(sample_directions(1))) > 0).float().mean() > 0.95


def test_the_seed_alone_fixes_the_fit_and_the_global_generator_is_untouched():
    torch.manual_seed(1)
    state = torch.get_rng_state()
    first = fit_sphere(settings=SHORT_RUN, seed=7)
    assert torch.equal(torch.get_rng_state(), state)
    torch.manual_seed(2)
    assert torch.equal(flatten_weights(fit_sphere(settings=SHORT_RUN, seed=7)), flatten_weights(first))
    assert not torch.equal(flatten_weights(fit_sphere(settings=SHORT_RUN, seed=8)), flatten_weights(first))


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
def test_a_caller_may_have_gradients_disabled(context):
    with context():
        network = fit_sphere(settings=SHORT_RUN)
    assert torch.equal(flatten_weights(network), flatten_weights(fit_sphere(settings=SHORT_RUN)))


def test_progress_rises_from_zero_to_one():
    fractions = []
    fit_sphere(
        settings=dataclasses.replace(SHORT_RUN, steps=60),
        progress=lambda _, fraction: fractions.append(fraction),
    )
    assert fractions == sorted(set(fractions))
    assert (fractions[0], fractions[-1]) == (0, 1)
    assert len(fractions) > 2


def test_training_steps_stay_on_the_device_and_read_back_only_to_check_for_divergence(monkeypatch):
    # A meta tensor has no data, so reading one fails, as does mixing it with a CPU tensor.
    gradients = []

    def record_gradients(optimizer):
        gradients.extend(parameter.grad for parameter in optimizer.param_groups[0]["params"])

    monkeypatch.setattr(loop, "_check_finite", lambda values, lr: None)
    monkeypatch.setattr(torch.optim.Adam, "step", record_gradients)
    monkeypatch.setattr(torch.Tensor, "tolist", lambda losses: [])
    network = fit_sphere(settings=SHORT_RUN, device="meta")
    assert len(gradients) == SHORT_RUN.steps * len(list(network.parameters()))
    assert all(gradient.is_meta for gradient in gradients)


def test_a_rate_that_diverges_is_reported():
    with pytest.raises(InputError, match="diverged at --lr 1"):
        fit_sphere(settings=PaperSettings(width=16, depth=12, steps=50, lr=1))


def test_an_unknown_filter_is_refused():
    with pytest.raises(InputError, match="'gabor', 'fourier'"):
        fit_sphere(filter="sine")


@pytest.mark.parametrize("name", [field.name for field in dataclasses.fields(PaperSettings)])
@pytest.mark.parametrize("value", [0, -1, 10**9, float("nan"), float("inf"), "1"])
def test_an_invalid_setting_is_refused_by_its_options_name(name, value):
    with pytest.raises(InputError, match=f"--{name.replace('_', '-')} must be"):
        PaperSettings(**{name: value})


def test_settings_from_numpy_survive_json():
    settings = PaperSettings(width=np.int64(32), lr=np.float32(0.25))
    assert PaperSettings(**json.loads(json.dumps(dataclasses.asdict(settings)))) == settings


def test_settings_do_not_import_torch():
    script = "import sys, mfn3d.training.settings; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
