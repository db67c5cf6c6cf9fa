"""A network of two filters, of which one takes the first coordinate s and the other the rest, r.

    f(s, r) = Σᵢ gᵢ(s) Σⱼ Wᵢⱼ hⱼ(r)

On a grid that is the matrix product G W Hᵀ, and so is each derivative. W can therefore have as many entries
as an image has pixels, and still be solved for.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from mfn3d.networks.filters import Filter, FourierFilter, GaborFilter
from mfn3d.networks.multiplicative import MultiplicativeFilterNetwork
from mfn3d.pde.conditions import CHUNK_POINT_COUNT, to_real
from mfn3d.pde.grids import AxisDomain, build_grid, sample_uniform, split_grid

GAMMA = 6.0  # of every product of two Gabor units on [−1, 1]: the mean of the paper's initialization


class SeparableNetwork(NamedTuple):
    """The two filters, and the matrix between them."""

    left: Filter  # g
    right: Filter  # h
    weights: Tensor  # W, [channels, units of g, units of h], which may be complex

    @torch.no_grad()
    def evaluate_grid(self, points: Tensor) -> Tensor:
        """The outputs [..., outputs], on the CPU, at the `points` [..., n] of a tensor-product grid."""
        s, r = split_grid(points.to(self.weights.device))
        rows = self.left(s).to(self.weights) @ self.weights
        columns = [rows @ self.right(chunk).to(rows).T for chunk in r.split(CHUNK_POINT_COUNT)]
        values = torch.cat(columns, dim=-1).cpu().permute(1, 2, 0)
        return to_real(values).reshape(*points.shape[:-1], -1)

    @torch.no_grad()
    def to_network(self) -> MultiplicativeFilterNetwork:
        """The same function in the form of eq. 3. Each output sums its own copy of g."""
        weights = to_real(self.weights.movedim(0, -1)).movedim(-1, 0)
        output_count = len(weights)
        right, right_gain = _extend_filter(self.right, (1, 0), copy_count=1)
        left, left_gain = _extend_filter(self.left, (0, self.right.inputs), copy_count=output_count)
        with torch.device("meta"):
            network = MultiplicativeFilterNetwork([right, left], output_count)
        hidden_weight = left_gain[:, None] * weights.flatten(0, 1) * right_gain
        output_weight = torch.eye(output_count).to(weights).repeat_interleave(self.left.width, dim=1)
        for linear, weight in (network.linears[0], hidden_weight), (network.output, output_weight):
            linear.weight = nn.Parameter(weight)
            linear.bias = nn.Parameter(weight.new_zeros(len(weight)))
        return network


def create_filters(name: str, domains: Sequence[AxisDomain], seed: int) -> tuple[Filter, Filter]:
    """g and h, whose products span the band-limited functions on `domains`."""
    generator = torch.Generator().manual_seed(seed)
    max_half_length = max(domain.length / 2 for domain in domains)
    gamma = GAMMA / max(1, max_half_length) ** 2

    def create_filter(axis_domains: Sequence[AxisDomain]) -> Filter:
        lattice = build_grid([domain.compute_frequencies() for domain in axis_domains]).flatten(0, -2)
        omega = lattice[(lattice / lattice.amax(0)).norm(dim=-1) <= 1]
        ones = torch.ones_like(omega[:, 0])
        parameters = {"omega": omega, "phi": math.pi / 4 * ones}  # so ω and −ω span both sine and cosine
        if name == "gabor":
            centers = []
            for domain in axis_domains:
                # A periodic axis has no redundant frequencies, so it is spanned only with a shared window.
                fractions = ones / 2 if domain.is_periodic else sample_uniform(len(ones), generator)
                centers.append(domain.low + domain.length * fractions)
            parameters |= {"gamma": gamma * ones, "mu": torch.stack(centers, dim=-1)}
        return _build_filter(parameters)

    return create_filter(domains[:1]), create_filter(domains[1:])


def _extend_filter(bank: Filter, padding: tuple[int, int], copy_count: int) -> tuple[Filter, Tensor]:
    """`bank` with its inputs padded to all axes, and the gains [width] that compensate for the change.

    A Gabor window is isotropic, so it cannot ignore an axis. But with one γ for all units, each filter can
    take γ / 2, centered at 2μ on its own axes and at 0 on the others. The product of the two windows is then
    exp(−γ ‖μ‖² / 2) times the intended window.
    """
    parameters = {name: torch.cat([values] * copy_count) for name, values in bank.state_dict().items()}
    parameters["omega"] = pad(parameters["omega"], padding)
    if "mu" not in parameters:
        return _build_filter(parameters), torch.ones_like(parameters["phi"])
    gamma, mu = parameters["gamma"], parameters["mu"]
    parameters |= {"gamma": gamma / 2, "mu": pad(2 * mu, padding)}
    return _build_filter(parameters), torch.exp(gamma * mu.square().sum(-1) / 2)


def _build_filter(parameters: dict[str, Tensor]) -> Filter:
    width, input_count = parameters["omega"].shape
    filter_type = GaborFilter if "mu" in parameters else FourierFilter
    with torch.random.fork_rng(devices=[]), torch.device("cpu"):
        bank = filter_type(input_count, width)
    bank.load_state_dict(parameters, assign=True)
    return bank
