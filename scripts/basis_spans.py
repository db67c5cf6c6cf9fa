"""Fits the span of a basis network's features to given fields, by deterministic optimization.

This initializes a basis. After training, it restores what noisy gradients cannot keep: planes that are exact
to rounding, and features that are well conditioned in float32.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from mfn3d.networks.multiplicative import MultiplicativeFilterNetwork
from mfn3d.sdf.tiled.basis import FEATURE_COUNT, create_basis_network, create_quadrature
from scripts.polynomial_basis import LINEAR_COUNT, POWERS, evaluate_monomials

POINTS, ROOT_WEIGHTS = create_quadrature(7)
MONOMIALS = evaluate_monomials(POINTS) * ROOT_WEIGHTS  # [Q, D]; every field here is weighted like this
RANDOM_FIELD_COUNT, COMPONENT_COUNT = 4000, 40
INITIAL_FIELD_WEIGHTS = (1.0, 0.5, 3.0, 3.0)  # planes, quadrics, waves, creases
ADAM_STEP_COUNT, LBFGS_STEP_COUNT = 1200, 1500
# Tiles are solved and evaluated in float32, which sets these three.
CONDITION_WEIGHT = 2.0  # of the features' log condition number
WHITENING_DAMPING = 2e-5  # keeps the hidden weights under a few hundred, so they do not magnify rounding
MIN_SQUARED_ERROR = 1e-10  # relative; there is nothing to gain below it
TRAINED_SPAN_WEIGHT, TRAINED_SPAN_TOLERANCE = 6.0, 1e-3  # of its log squared error, and that error's floor


class TrainableFilters(nn.Module):
    """A basis network whose hidden weights are trained whitened, since its filters are nearly parallel."""

    def __init__(self, filter: str) -> None:
        super().__init__()
        self.network = create_basis_network(filter).double()
        for bank, frequency in zip(self.network.filters, (0.6, 0.8), strict=True):
            bank.omega.data.normal_(0, frequency)
            if filter == "gabor":
                bank.gamma.data.fill_(0.05)  # wide windows, since the tile's own window localizes it
        shape = FEATURE_COUNT, FEATURE_COUNT + 1
        self.whitened_weights = nn.Parameter((torch.eye(*shape) + 0.1 * torch.randn(shape)).double())

    def forward(self) -> tuple[Tensor, Tensor]:
        """The features [Q, K], with unit norms, and their hidden weights and biases [K, K + 1]."""
        first_filter, second_filter = self.network.filters
        inputs = pad(first_filter(POINTS), (0, 1), value=1.0) * ROOT_WEIGHTS
        factor = torch.linalg.cholesky(inputs.T @ inputs + WHITENING_DAMPING * torch.eye(FEATURE_COUNT + 1))
        weights = torch.linalg.solve_triangular(factor, self.whitened_weights, upper=False, left=False)
        features = inputs @ weights.T * second_filter(POINTS)
        norms = features.norm(dim=0)
        return features / norms, weights / norms[:, None]

    def export_network(self) -> MultiplicativeFilterNetwork:
        _, weights = self()
        self.network.linears[0].load_state_dict({"weight": weights[:, :-1], "bias": weights[:, -1]})
        return self.network.float().requires_grad_(False)


class TrainablePolynomials(nn.Module):
    """K polynomials in orthonormal coordinates, with the interface of `TrainableFilters`."""

    def __init__(self) -> None:
        super().__init__()
        self.orthonormal_basis, _ = torch.linalg.qr(MONOMIALS)
        shape = len(POWERS), FEATURE_COUNT
        self.weights = nn.Parameter((torch.eye(*shape) + 0.1 * torch.randn(shape)).double())

    def forward(self) -> tuple[Tensor, Tensor]:
        weights = normalize(self.weights, dim=0)
        return self.orthonormal_basis @ weights, weights


type TrainableBasis = TrainableFilters | TrainablePolynomials


def initialize_span(basis: TrainableBasis) -> None:
    """Fit random planes, quadrics, waves and creases."""

    def create_planes() -> Tensor:
        normals = normalize(torch.randn(3, RANDOM_FIELD_COUNT).double(), dim=0)
        return POINTS @ normals + torch.rand(RANDOM_FIELD_COUNT) - 0.5

    waves = sum(torch.sin(1.5 * create_planes() + 7 * torch.rand(RANDOM_FIELD_COUNT)) for _ in range(3))
    quadrics, creases = create_planes() * create_planes(), torch.maximum(create_planes(), create_planes())
    kinds = create_planes(), quadrics, create_planes() + waves / 4, creases
    targets = [_find_principal_components(fields * ROOT_WEIGHTS) for fields in kinds]
    _fit_span(basis, targets, INITIAL_FIELD_WEIGHTS, [0.0] * len(targets), ADAM_STEP_COUNT)


def restore_exactness(basis: TrainableBasis) -> None:
    """Make planes exact and the features well conditioned, with little change to the span."""
    with torch.no_grad():
        span, _ = torch.linalg.qr(MONOMIALS @ project_onto_monomials(basis))
    planes = MONOMIALS[:, :LINEAR_COUNT]
    targets = [planes / planes.norm(), span / span.norm()]
    _fit_span(basis, targets, (1.0, TRAINED_SPAN_WEIGHT), (0.0, TRAINED_SPAN_TOLERANCE), 0)


def project_onto_monomials(basis: TrainableBasis) -> Tensor:
    """The coefficients [D, K] of polynomials close to the features, whose span holds every plane exactly."""
    features, _ = basis()
    coefficients = torch.linalg.solve(MONOMIALS.T @ MONOMIALS, MONOMIALS.T @ features)
    plane_weights = torch.linalg.solve(features.T @ features, features.T @ MONOMIALS[:, :LINEAR_COUNT])
    plane_errors = torch.eye(len(POWERS), LINEAR_COUNT) - coefficients @ plane_weights
    return coefficients + plane_errors @ torch.linalg.pinv(plane_weights)


def compute_squared_error(features: Tensor, fields: Tensor) -> Tensor:
    """The squared norm of the part of `fields` [Q, F] that is outside the span of `features` [Q, K]."""
    weights = torch.linalg.solve(features.T @ features, features.T @ fields)
    return (fields - features @ weights).square().sum()


def _find_principal_components(fields: Tensor) -> Tensor:
    """A few columns with nearly the second moment of `fields` [Q, F], scaled to unit norm."""
    directions, singular_values, _ = torch.linalg.svd(fields, full_matrices=False)
    return (directions * singular_values)[:, :COMPONENT_COUNT] / singular_values.norm()


def _fit_span(
    basis: TrainableBasis,
    targets: list[Tensor],
    target_weights: Sequence[float],
    tolerances: Sequence[float],
    adam_step_count: int,
) -> None:
    """Minimize the weighted logs of the targets' errors, so planes become exact and creases approximate."""

    def compute_loss() -> Tensor:
        basis.zero_grad()
        features, weights = basis()
        rounding_error = MIN_SQUARED_ERROR + 1e-14 * weights.square().sum(1).mean()
        loss = CONDITION_WEIGHT * torch.linalg.inv(features.T @ features).trace().log()
        for fields, weight, tolerance in zip(targets, target_weights, tolerances, strict=True):
            loss = (
                loss + weight * (compute_squared_error(features, fields) + rounding_error + tolerance).log()
            )
        loss.backward()
        return loss

    adam = torch.optim.Adam(basis.parameters())
    for step in range(adam_step_count):
        adam.param_groups[0]["lr"] = 0.03 * 0.02 ** (step / adam_step_count)
        adam.step(compute_loss)
    lbfgs = torch.optim.LBFGS(
        basis.parameters(), max_iter=LBFGS_STEP_COUNT, history_size=30, line_search_fn="strong_wolfe"
    )
    lbfgs.step(compute_loss)
