"""A function together with its first and second derivatives, and the rules that propagate them in eq. 3."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

type AxisPairs = Sequence[tuple[int, int]]
"""Denotes the sum of ∂²/∂x_a∂x_b over its pairs (a, b). [(0, 0), (1, 1)] is the 2D Laplacian."""


class Jet(NamedTuple):
    """Tensors of one shape. They are not stacked, because every slice and broadcast costs autograd time."""

    value: Tensor
    first: list[Tensor]  # the derivative along each input axis
    second: list[Tensor]  # each requested sum of second derivatives

    def apply_linear(self, linear: torch.nn.Linear) -> "Jet":
        """The jet of W z + b."""
        weight = linear.weight.T
        return Jet(linear(self.value), [d @ weight for d in self.first], [d @ weight for d in self.second])

    def multiply(self, other: "Jet", sums: Sequence[AxisPairs]) -> "Jet":
        """The jet of a product: (uv)_ab = u_ab v + u v_ab + u_a v_b + u_b v_a."""
        u, du, ddu = self
        v, dv, ddv = other
        first = [torch.addcmul(u_a * v, u, v_a) for u_a, v_a in zip(du, dv, strict=True)]
        second = []
        for pairs, u_ab, v_ab in zip(sums, ddu, ddv, strict=True):
            total = torch.addcmul(u_ab * v, u, v_ab)
            for a, b in pairs:
                if a == b:
                    total = total.addcmul(du[a], dv[a], value=2)
                else:
                    total = total.addcmul(du[a], dv[b]).addcmul(du[b], dv[a])
            second.append(total)
        return Jet(u * v, first, second)


def build_coefficient_matrix(pairs: AxisPairs, x: Tensor) -> Tensor:
    """The symmetric S [n, n] for which `pairs` is Σ S_ab ∂²/∂x_a∂x_b, typed like the points x [..., n]."""
    identity = torch.eye(x.shape[-1], dtype=x.dtype, device=x.device)
    counts = torch.stack([identity[a].outer(identity[b]) for a, b in pairs]).sum(0)
    return (counts + counts.T) / 2


def make_partial_derivative(function: Callable[[Tensor], Tensor], axis: int) -> Callable[[Tensor], Tensor]:
    """The derivative of a pointwise `function` along `axis`, by forward-mode autograd."""

    def evaluate_derivative(x: Tensor) -> Tensor:
        direction = torch.eye(x.shape[-1], dtype=x.dtype, device=x.device)[axis]
        tangents = direction.expand_as(x).contiguous()  # forward mode rejects expanded tensors
        return torch.func.jvp(function, (x.contiguous(),), (tangents,))[1]

    return evaluate_derivative
