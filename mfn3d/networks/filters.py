"""Filters: the only nonlinear parts of a multiplicative network, each a function of the input alone."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad

from mfn3d.networks.jets import AxisPairs, Jet, build_coefficient_matrix, make_partial_derivative

type Pullback = Callable[[Tensor], Tensor]
"""Maps weights c [..., width] to the gradient of Σⱼ cⱼ gⱼ(x) with c held fixed, [..., n]."""


class Filter(nn.Module):
    """A bank of `width` functions g(x) of n = `inputs` coordinates.

    A new filter only has to define a pointwise `forward`, from [..., n] to [..., width].
    Autograd then supplies the derivatives below; override them with closed forms for speed.
    """

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        if inputs < 1 or width < 1:
            raise ValueError(f"A filter needs at least one input and one unit: {inputs=}, {width=}.")
        self.inputs = inputs
        self.width = width

    def value_and_gradient(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """g [..., width] and its gradient [..., n, width] at x [..., n]."""
        value, first, _ = self.jet(x, [])
        return value, torch.stack(first, dim=-2)

    def value_and_pullback(self, x: Tensor) -> tuple[Tensor, Pullback]:
        """g [..., width] and its pullback at x [..., n], which avoids building the full Jacobian."""
        value, pullback = torch.func.vjp(self, x)[:2]
        return value, lambda weights: pullback(weights)[0]

    def jet(self, x: Tensor, sums: Sequence[AxisPairs]) -> Jet:
        """g, its first derivatives and the given `sums` of its second derivatives, each [..., width]."""
        partials = [make_partial_derivative(self, axis) for axis in range(self.inputs)]
        second = []
        for pairs in sums:
            entries = [make_partial_derivative(partials[a], b)(x) for a, b in pairs]
            second.append(torch.stack(entries).sum(0))
        return Jet(self(x), [partial(x) for partial in partials], second)

    def extra_repr(self) -> str:
        return f"inputs={self.inputs}, width={self.width}"


class FourierFilter(Filter):
    """g(x) = sin(ω x + φ), the paper's eq. 4, with ω drawn from U(±scale / √n) and φ from U(±π)."""

    def __init__(self, inputs: int, width: int, scale: float = 1.0) -> None:
        super().__init__(inputs, width)
        self.omega = nn.Parameter(_sample_uniform(scale / math.sqrt(inputs), width, inputs))
        self.phi = nn.Parameter(_sample_uniform(math.pi, width))

    def forward(self, x: Tensor) -> Tensor:
        return torch.sin(linear(x, self.omega, self.phi))

    def value_and_gradient(self, x: Tensor) -> tuple[Tensor, Tensor]:
        phase = linear(x, self.omega, self.phi)
        return phase.sin(), phase.cos().unsqueeze(-2) * self.omega.T

    def value_and_pullback(self, x: Tensor) -> tuple[Tensor, Pullback]:
        phase = linear(x, self.omega, self.phi)
        return phase.sin(), lambda weights: (weights * phase.cos()) @ self.omega

    def jet(self, x: Tensor, sums: Sequence[AxisPairs]) -> Jet:
        phase = linear(x, self.omega, self.phi)
        value, quadrature = phase.sin(), phase.cos()
        first = [quadrature * omega for omega in self.omega.T.contiguous()]
        matrices = [build_coefficient_matrix(pairs, x) for pairs in sums]
        second = [value * -_evaluate_quadratic_form(self.omega, s) for s in matrices]
        return Jet(value, first, second)


class GaborFilter(Filter):
    """g(x) = exp(−γ ‖x − μ‖² / 2) sin(ω x + φ), the paper's eq. 8.

    γ is drawn from a gamma distribution of shape `alpha` and rate `beta`, μ from U(±1), ω from
    √γ U(±scale / √n) and φ from U(±π). With q = exp(−γ ‖x − μ‖² / 2) cos(ω x + φ), the gradient is
    q ω + g γ (μ − x).
    """

    def __init__(
        self, inputs: int, width: int, scale: float = 1.0, alpha: float = 1.0, beta: float = 1.0
    ) -> None:
        super().__init__(inputs, width)
        if not (alpha > 0 and beta > 0):
            raise ValueError(f"alpha and beta must be positive, not {alpha} and {beta}.")
        gamma = torch.distributions.Gamma(float(alpha), float(beta), validate_args=False).sample((width,))
        omega = _sample_uniform(scale / math.sqrt(inputs), width, inputs)
        self.omega = nn.Parameter(omega * gamma.sqrt()[:, None])
        self.phi = nn.Parameter(_sample_uniform(math.pi, width))
        self.gamma = nn.Parameter(gamma)
        self.mu = nn.Parameter(_sample_uniform(1.0, width, inputs))

    def forward(self, x: Tensor) -> Tensor:
        return self.compute_window(x) * torch.sin(linear(x, self.omega, self.phi))

    def compute_window(self, x: Tensor) -> Tensor:
        """exp(−γ ‖x − μ‖² / 2), [..., width]."""
        # The expanded exponent is linear in (x, ‖x‖²): one matrix product, and no [..., width, n] tensor.
        monomials = torch.cat([x, x.square().sum(-1, keepdim=True)], dim=-1)
        gamma = self.gamma[:, None]
        weight = torch.cat([gamma * self.mu, -gamma / 2], dim=-1)
        return torch.exp(linear(monomials, weight, -self.gamma * self.mu.square().sum(-1) / 2))

    def value_and_gradient(self, x: Tensor) -> tuple[Tensor, Tensor]:
        value, quadrature = self._compute_value_and_quadrature(x)
        carrier_term = quadrature.unsqueeze(-2) * self.omega.T
        window_term = (value * self.gamma).unsqueeze(-2) * (self.mu.T - x.unsqueeze(-1))
        return value, carrier_term + window_term

    def value_and_pullback(self, x: Tensor) -> tuple[Tensor, Pullback]:
        value, quadrature = self._compute_value_and_quadrature(x)

        def apply_pullback(weights: Tensor) -> Tensor:
            gamma = self.gamma[:, None]
            moments = (weights * value) @ torch.cat([gamma * self.mu, gamma], dim=-1)
            gamma_mu_sum, gamma_sum = moments[..., :-1], moments[..., -1:]
            return (weights * quadrature) @ self.omega + gamma_mu_sum - gamma_sum * x

        return value, apply_pullback

    def jet(self, x: Tensor, sums: Sequence[AxisPairs]) -> Jet:
        """With d = γ (μ − x), Σ S_ab g_ab = (dᵀS d − ωᵀS ω − γ tr S) g + 2 ωᵀS d q."""
        value, quadrature = self._compute_value_and_quadrature(x)
        gamma = self.gamma[:, None]
        first = []
        # As in `compute_window`, each factor is a polynomial in x, and so one matrix product.
        for a, omega in enumerate(self.omega.T.contiguous()):
            log_window_derivative = linear(x[..., a, None], -gamma, self.gamma * self.mu[:, a])
            first.append(torch.addcmul(value * log_window_derivative, quadrature, omega))
        second = []
        for pairs in sums:
            s = build_coefficient_matrix(pairs, x)
            monomials = torch.cat([x, _evaluate_quadratic_form(x, s)[..., None]], dim=-1)
            weight = gamma**2 * pad(-2 * self.mu @ s, (0, 1), value=1)
            center_term = _evaluate_quadratic_form(gamma * self.mu, s)
            bias = center_term - _evaluate_quadratic_form(self.omega, s) - self.gamma * s.diagonal().sum()
            value_factor = linear(monomials, weight, bias)
            cross_weight = 2 * gamma * self.omega @ s
            quadrature_factor = linear(x, -cross_weight, (cross_weight * self.mu).sum(-1))
            second.append(torch.addcmul(value * value_factor, quadrature, quadrature_factor))
        return Jet(value, first, second)

    def _compute_value_and_quadrature(self, x: Tensor) -> tuple[Tensor, Tensor]:
        window, phase = self.compute_window(x), linear(x, self.omega, self.phi)
        return window * phase.sin(), window * phase.cos()


def _evaluate_quadratic_form(rows: Tensor, matrix: Tensor) -> Tensor:
    """vᵀ S v for each row v."""
    return (rows @ matrix * rows).sum(-1)


def _sample_uniform(bound: float, *shape: int) -> Tensor:
    return torch.empty(shape).uniform_(-bound, bound)
