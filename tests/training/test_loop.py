import numpy as np
import pytest
import torch

from mfn3d.core.errors import InputError
from mfn3d.training.loop import train_network, warmup_linear_decay_schedule

RNG = np.random.default_rng(0)
SAMPLES = torch.from_numpy(RNG.normal(size=(40, 4)))


def fit_linear_model(chunk_count=1, samples=SAMPLES, **options):
    model = torch.nn.Linear(3, 1, bias=False).double()
    torch.nn.init.zeros_(model.weight)

    def compute_loss(chunk):
        return (model(chunk[:, :3]) - chunk[:, 3:]).square().sum()

    losses = train_network(model, lambda fraction: samples.chunk(chunk_count), compute_loss, **options)
    return model.weight.detach()[0], losses


def test_training_finds_the_least_squares_solution():
    weights, losses = fit_linear_model(steps=400, lr=0.05, schedule=warmup_linear_decay_schedule)
    solution, residual, *_ = np.linalg.lstsq(SAMPLES[:, :3], SAMPLES[:, 3])
    np.testing.assert_allclose(weights, solution, atol=1e-4)
    assert (losses[0], losses[-1]) == pytest.approx((float(SAMPLES[:, 3].square().sum()), float(residual[0])))


def test_chunking_a_batch_does_not_change_the_result():
    torch.testing.assert_close(fit_linear_model(5, steps=20, lr=0.05), fit_linear_model(1, steps=20, lr=0.05))


@pytest.mark.parametrize("steps", [1, 10_000_000])
def test_a_non_finite_loss_stops_the_run(steps):
    with pytest.raises(InputError, match="diverged"):
        fit_linear_model(samples=SAMPLES * np.inf, steps=steps, lr=0.1)
