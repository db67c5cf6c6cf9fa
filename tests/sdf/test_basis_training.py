import numpy as np
import pytest
import torch

from mfn3d.sdf.tiled.tile_solver import BayesianTileSolver, TilePriors
from scripts.basis_spans import TrainablePolynomials
from scripts.patch_batches import compute_surface_error, create_batch
from scripts.train_basis import INITIAL_PRIORS, build_monomial_equations, compute_loss, export_network


def test_the_training_loss_and_its_gradient_match_the_float32_solver(monkeypatch):
    # This threshold makes the loss discontinuous, so a finite difference would not equal the gradient.
    monkeypatch.setattr("mfn3d.sdf.tiled.tile_solver.MIN_STORED_UPDATE", 0.0)
    torch.manual_seed(0)
    basis, batch = TrainablePolynomials(), create_batch("stereo", np.random.default_rng(0))
    with torch.no_grad():
        basis.weights.copy_(torch.eye(*basis.weights.shape))
    priors = TilePriors(*(value.double().requires_grad_() for value in INITIAL_PRIORS))
    torch.set_default_dtype(torch.float64)
    try:
        loss = compute_loss(basis, priors, batch, build_monomial_equations(batch))
        loss.backward()
    finally:
        torch.set_default_dtype(torch.float32)

    def compute_log_error(scale_exponent):
        changed_priors = INITIAL_PRIORS._replace(scale_exponent=torch.tensor(scale_exponent))
        solver = BayesianTileSolver(export_network(basis), changed_priors)
        return compute_surface_error(solver, batch, solver.fit).log().item()

    assert loss.item() == pytest.approx(compute_log_error(1.0), abs=1e-3)
    difference = (compute_log_error(1.05) - compute_log_error(0.95)) / 0.1
    assert priors.scale_exponent.grad.item() == pytest.approx(difference, rel=0.1)
