"""The networks of Fathony, Sahu, Willmott and Kolter, "Multiplicative Filter Networks" (ICLR 2021)."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn

from mfn3d.networks.filters import Filter, FourierFilter, GaborFilter
from mfn3d.networks.jets import AxisPairs, Jet


class MultiplicativeFilterNetwork(nn.Module):
    """The paper's eq. 3 over any k filters, from x [..., n] to f [..., outputs]:

    z₁ = g(x; θ₁)        zᵢ₊₁ = (Wᵢ zᵢ + bᵢ) ∘ g(x; θᵢ₊₁)        f(x) = Wₖ zₖ + bₖ
    """

    def __init__(self, filters: Iterable[Filter], outputs: int) -> None:
        super().__init__()
        banks = list(filters)
        if not banks or outputs < 1:
            raise ValueError(
                f"A network needs at least one filter and one output, not {len(banks)} and {outputs}."
            )
        # The attribute names here and in the filters are the array keys of stored models.
        self.filters = nn.ModuleList(banks)
        # nn.Linear draws W and b from U(±1/√width), as published.
        self.linears = nn.ModuleList(nn.Linear(a.width, b.width) for a, b in pairwise(banks))
        self.output = nn.Linear(banks[-1].width, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.output(self.hidden(x))

    def hidden(self, x: Tensor) -> Tensor:
        """The last hidden layer zₖ, [..., width]."""
        first_filter, *later_filters = self.filters
        z = first_filter(x)
        for linear, g in zip(self.linears, later_filters, strict=True):
            z = linear(z) * g(x)
        return z

    def hidden_and_gradient(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """zₖ [..., width] and its gradient [..., n, width], by the product rule on eq. 3."""
        first_filter, *later_filters = cast(Iterable[Filter], self.filters)
        z, dz = first_filter.value_and_gradient(x)
        for linear, bank in zip(self.linears, later_filters, strict=True):
            g, dg = bank.value_and_gradient(x)
            y = linear(z)
            dy = dz @ cast(Tensor, linear.weight).T
            z = y * g
            dz = dy * g.unsqueeze(-2) + y.unsqueeze(-2) * dg
        return z, dz

    def value_and_gradient(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """f [..., outputs] and its gradient [..., outputs, n]. A loss on both takes one backward pass."""
        if self.output.out_features == 1:
            return self._compute_reverse_mode_gradient(x)
        z, dz = self.hidden_and_gradient(x)
        return self.output(z), (dz @ self.output.weight.T).transpose(-1, -2)

    def jet(self, x: Tensor, sums: Sequence[AxisPairs]) -> Jet:
        """f, its first derivatives and the given `sums` of its second derivatives, each [..., outputs].

        Each sum propagates through the layers as one row, so a Laplacian costs n + 2 rows where f costs one.
        """
        first_filter, *later_filters = cast(Iterable[Filter], self.filters)
        z = first_filter.jet(x, sums)
        for linear, bank in zip(cast(Iterable[nn.Linear], self.linears), later_filters, strict=True):
            z = z.apply_linear(linear).multiply(bank.jet(x, sums), sums)
        return z.apply_linear(self.output)

    def _compute_reverse_mode_gradient(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """`value_and_gradient` of one output by backpropagating ∂f/∂zᵢ: one row per point instead of n."""
        first_filter, *later_filters = cast(Iterable[Filter], self.filters)
        z, first_pullback = first_filter.value_and_pullback(x)
        layers = []
        for linear, bank in zip(self.linears, later_filters, strict=True):
            g, pullback = bank.value_and_pullback(x)
            y = linear(z)
            z = y * g
            layers.append((linear.weight, y, g, pullback))

        df_dz = self.output.weight[0].expand_as(z)
        gradient = torch.zeros_like(x)
        for weight, y, g, pullback in reversed(layers):
            gradient = gradient + pullback(df_dz * y)
            df_dz = (df_dz * g) @ weight
        return self.output(z), (gradient + first_pullback(df_dz)).unsqueeze(-2)


class FourierNet(MultiplicativeFilterNetwork):
    """`depth` sinusoidal filters, for inputs in [−1, 1].

    Frequencies add along the layers, so each filter is drawn at `input_scale` / √depth: the variance of the
    network's frequencies is then independent of its depth.
    """

    def __init__(
        self, inputs: int, outputs: int, width: int = 256, depth: int = 4, input_scale: float = 256.0
    ) -> None:
        filters = (FourierFilter(inputs, width, input_scale / math.sqrt(depth)) for _ in range(depth))
        super().__init__(filters, outputs)


class GaborNet(MultiplicativeFilterNetwork):
    """`depth` Gabor filters, for inputs in [−1, 1], with frequencies scaled as in `FourierNet`.

    The windows' γ values add along the layers too, so each is drawn from Gamma(`alpha` / depth, `beta`),
    and their sum follows Gamma(`alpha`, `beta`).
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        width: int = 256,
        depth: int = 4,
        input_scale: float = 256.0,
        alpha: float = 6.0,
        beta: float = 1.0,
    ) -> None:
        filters = (
            GaborFilter(inputs, width, input_scale / math.sqrt(depth), alpha / depth, beta)
            for _ in range(depth)
        )
        super().__init__(filters, outputs)


NETWORKS = {"gabor": GaborNet, "fourier": FourierNet}  # by filter name
