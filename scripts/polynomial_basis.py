"""Polynomial bases: the baseline for the filters, and their fast approximation during training."""

from itertools import product

import torch
from torch import Tensor

from mfn3d.networks.filters import Filter
from mfn3d.networks.multiplicative import MultiplicativeFilterNetwork

DEGREE = 4
POWERS = sorted((p for p in product(range(DEGREE + 1), repeat=3) if sum(p) <= DEGREE), key=sum)
LINEAR_COUNT = 4  # the first monomials are 1, z, y and x


def evaluate_monomials(points: Tensor) -> Tensor:
    """Every monomial of `POWERS` [..., D] at `points` [..., 3]."""
    x, y, z = ([axis**power for power in range(DEGREE + 1)] for axis in points.movedim(-1, 0).contiguous())
    return torch.stack([x[i] * y[j] * z[k] for i, j, k in POWERS]).movedim(0, -1).contiguous()


def _create_derivative_matrices() -> Tensor:
    """The maps [3, D, D] from a polynomial's coefficients to those of its partial derivatives."""
    matrices = torch.zeros(3, len(POWERS), len(POWERS))
    for (index, powers), axis in product(enumerate(POWERS), range(3)):
        if powers[axis]:
            lowered = tuple(power - (other == axis) for other, power in enumerate(powers))
            matrices[axis, POWERS.index(lowered), index] = powers[axis]
    return matrices


DERIVATIVE_MATRICES = _create_derivative_matrices()


class PolynomialFilter(Filter):
    """K polynomials, given by their `coefficients` [D, K]."""

    def __init__(self, coefficients: Tensor) -> None:
        super().__init__(3, coefficients.shape[1])
        self.register_buffer("coefficients", coefficients)

    def forward(self, x: Tensor) -> Tensor:
        return evaluate_monomials(x) @ self.coefficients

    def value_and_gradient(self, x: Tensor) -> tuple[Tensor, Tensor]:
        monomials = evaluate_monomials(x)
        derivatives = (DERIVATIVE_MATRICES.to(x) @ self.coefficients).transpose(0, 1)
        return monomials @ self.coefficients, torch.tensordot(monomials, derivatives, 1)


def create_polynomial_network(coefficients: Tensor) -> MultiplicativeFilterNetwork:
    """A basis network whose features are the polynomials with `coefficients` [D, K]."""
    network = MultiplicativeFilterNetwork([PolynomialFilter(coefficients)], 1)
    return network.to(coefficients.dtype).requires_grad_(False)
