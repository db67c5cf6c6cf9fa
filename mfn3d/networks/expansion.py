"""The paper's Theorems 1 and 2: a FourierNet is a finite sum of sinusoids, and a GaborNet of wavelets."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from mfn3d.core.errors import InputError
from mfn3d.networks.filters import FourierFilter, GaborFilter
from mfn3d.networks.multiplicative import MultiplicativeFilterNetwork

DEFAULT_MAX_BYTES = 1 << 30  # of the finished terms; building them takes up to three times as much
CHUNK_ELEMENT_COUNT = 1 << 20  # points × terms evaluated at once, which bounds the temporary memory


class Wavelets(NamedTuple):
    """Functions exp(−γ ‖x‖² / 2 + p x + c) sin(ω x + φ). With γ, p and c at zero they are sinusoids.

    This is eq. 8 with the square expanded, so p = γ μ. Windows in this form multiply by adding their
    parameters, which stays valid when training leaves γ values of both signs that sum to zero.
    """

    omega: Tensor  # [..., n]
    phi: Tensor  # [...]
    gamma: Tensor  # [...]
    pull: Tensor  # the linear coefficient p, [..., n]
    offset: Tensor  # the constant c, [...]


class Expansion(NamedTuple):
    """f(x) = constant + Σ amplitude · wavelet(x), over T terms."""

    constant: Tensor  # [outputs]
    amplitude: Tensor  # [T, outputs]
    wavelets: Wavelets  # [T]

    def __call__(self, x: Tensor) -> Tensor:
        """f [..., outputs] at x [..., n]."""
        omega, phi, gamma, linear_coefficient, offset = self.wavelets
        chunk_size = max(1, CHUNK_ELEMENT_COUNT // len(phi))
        values = []
        for chunk in x.reshape(-1, x.shape[-1]).split(chunk_size):
            squared_norms = chunk.square().sum(-1, keepdim=True)
            exponent = chunk @ linear_coefficient.T + offset - gamma * squared_norms / 2
            values.append(exponent.exp() * torch.sin(chunk @ omega.T + phi) @ self.amplitude)
        return self.constant + torch.cat(values).reshape(*x.shape[:-1], len(self.constant))


def count_terms(network: MultiplicativeFilterNetwork) -> int:
    """The number of terms in a network's expansion, excluding the constant."""
    widths = [len(bank.phi) for bank in extract_filter_wavelets(network)]
    term_count = widths[0]
    for width in widths[1:]:
        term_count = width * (2 * term_count + 1)
    return term_count


@torch.no_grad()
def expand(network: MultiplicativeFilterNetwork, most_bytes: int = DEFAULT_MAX_BYTES) -> Expansion:
    """The explicit form of a network, with its dtype and device. It may take at most `most_bytes`.

    It has a term for every path through one unit of each layer, with a sign for each step, because
    sin a · sin b = ½ sin(a + b − π/2) + ½ sin(a − b + π/2). Further paths start at the biases.
    """
    first_bank, *later_banks = extract_filter_wavelets(network)
    _check_size(network, first_bank, most_bytes)
    # Unit u of the current layer is Σₜ amplitude[u, t] · terms[u, t].
    amplitude = torch.ones_like(first_bank.phi)[:, None]
    terms = _add_term_axis(first_bank)
    for linear, bank in zip(cast(Iterable[nn.Linear], network.linears), later_banks, strict=True):
        half_amplitude = (linear.weight[:, :, None] * amplitude / 2).flatten(1)
        amplitude = torch.cat([half_amplitude, half_amplitude, linear.bias[:, None]], dim=1)
        terms = _multiply_wavelets(_flatten_terms(terms), _add_term_axis(bank))
    output_amplitude = network.output.weight.T[:, None] * amplitude[..., None]
    return Expansion(network.output.bias.clone(), output_amplitude.flatten(0, 1), _flatten_terms(terms))


def extract_filter_wavelets(network: nn.Module) -> list[Wavelets]:
    """A detached copy of the units [width] of each of a network's filters."""
    if not isinstance(network, MultiplicativeFilterNetwork):
        raise InputError(f"A {type(network).__name__} has no expansion. Pass a FourierNet or a GaborNet.")
    banks = []
    for bank in network.filters:
        if isinstance(bank, GaborFilter):
            gamma, mu = bank.gamma.detach(), bank.mu.detach()
        elif isinstance(bank, FourierFilter):
            gamma, mu = torch.zeros_like(bank.phi), torch.zeros_like(bank.omega)
        else:
            raise InputError(f"A {type(bank).__name__} has no expansion. Only Fourier and Gabor filters do.")
        offset = -gamma * mu.square().sum(-1) / 2
        wavelets = Wavelets(bank.omega, bank.phi, gamma, gamma[:, None] * mu, offset)
        banks.append(_map_fields(wavelets, lambda field: field.detach().clone()))
    return banks


def _multiply_wavelets(terms: Wavelets, units: Wavelets) -> Wavelets:
    """[width, 2 T + 1]: the sum and difference terms of `terms` [T] × `units` [width, 1], then `units`."""
    phase_shift = units.phi - math.pi / 2
    sums = Wavelets(
        omega=terms.omega + units.omega,
        phi=terms.phi + phase_shift,
        gamma=terms.gamma + units.gamma,
        pull=terms.pull + units.pull,
        offset=terms.offset + units.offset,
    )
    differences = sums._replace(omega=terms.omega - units.omega, phi=terms.phi - phase_shift)
    return Wavelets._make(torch.cat(fields, dim=1) for fields in zip(sums, differences, units, strict=True))


def _add_term_axis(bank: Wavelets) -> Wavelets:
    """From [width] to [width, 1]."""
    return _map_fields(bank, lambda field: field[:, None])


def _flatten_terms(terms: Wavelets) -> Wavelets:
    """From [width, T] to [width · T]."""
    return _map_fields(terms, lambda field: field.flatten(0, 1))


def _map_fields(wavelets: Wavelets, function: Callable[[Tensor], Tensor]) -> Wavelets:
    return Wavelets._make(map(function, wavelets))


def _check_size(network: MultiplicativeFilterNetwork, bank: Wavelets, max_bytes: int) -> None:
    term_count = count_terms(network)
    values_per_term = sum(field[0].numel() for field in bank) + network.output.out_features
    byte_count = term_count * values_per_term * bank.phi.element_size()
    if byte_count > max_bytes:
        raise InputError(
            f"This network has {term_count:,} terms, which would take {byte_count / 1e9:,.2f} GB, and the "
            f"limit is {max_bytes / 1e9:,.2f} GB. Expand a narrower or shallower one, or raise most_bytes. "
            "A FourierNet's `bandwidth` and `spectrum` need no expansion."
        )
