"""A FourierNet's bandwidth and spectrum, from Theorem 1. They need no expansion, so any width works."""

import math
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor, nn

from mfn3d.core.errors import InputError
from mfn3d.core.optional import require_module
from mfn3d.networks.expansion import extract_filter_wavelets

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FREQUENCY_RANGE_FACTOR = 1.25  # times the bandwidth, so that the plot shows the cutoff
LEAKAGE_MARGIN = 8 * math.pi  # radians per unit added to that range, for the taper's main lobe
MAX_SAMPLE_COUNT = 1 << 22  # 2,048², which resolves a bandwidth of 2,500
CHUNK_POINT_COUNT = 4096  # evaluated at once, which bounds the memory of the activations
DYNAMIC_RANGE_DECIBELS = 120  # of the plot: float32 rounding error lies below it


class Spectrum(NamedTuple):
    omega: list[Tensor]  # the frequencies along each axis, in radians per unit
    amplitude: Tensor  # [len(omega[0]), ...]. A single sinusoid peaks at its own amplitude, at ω and at −ω


def bandwidth(network: nn.Module) -> Tensor:
    """A FourierNet's highest frequency [n] along each axis, in radians per unit.

    Frequencies add along a path, with either sign, so this is the sum of each filter's highest frequency.
    """
    banks = extract_filter_wavelets(network)
    if any(bank.gamma.any() for bank in banks):
        raise InputError("A GaborNet's windows are not band-limited. Only a FourierNet has a bandwidth.")
    return torch.stack([bank.omega.abs().amax(0) for bank in banks]).sum(0)


@torch.no_grad()
def spectrum(network: nn.Module) -> Spectrum:
    """A FourierNet's spectrum over [−1, 1] of its first two axes, with any others at zero.

    It is sampled above the Nyquist rate, so nothing aliases. Several outputs give their root mean square.
    """
    bandwidths = bandwidth(network)
    max_frequencies = [FREQUENCY_RANGE_FACTOR * limit + LEAKAGE_MARGIN for limit in bandwidths[:2].tolist()]
    shape = [2 * math.ceil(frequency / math.pi) + 1 for frequency in max_frequencies]
    if math.prod(shape) > MAX_SAMPLE_COUNT:
        raise InputError(
            f"This spectrum needs {math.prod(shape):,} samples, and the limit is {MAX_SAMPLE_COUNT:,}."
        )
    indices = [torch.arange(count).to(bandwidths) for count in shape]
    coordinates = [(2 * index + 1) / len(index) - 1 for index in indices]
    plane = torch.stack(torch.meshgrid(*coordinates, indexing="ij"), dim=-1).flatten(0, -2)
    points = nn.functional.pad(plane, (0, len(bandwidths) - len(shape)))
    values = torch.cat([network(chunk) for chunk in points.split(CHUNK_POINT_COUNT)])
    taper = torch.cos(math.pi / 2 * plane).prod(-1, keepdim=True) ** 4  # suppresses leakage from the edges
    transform = torch.fft.fftn((values * taper).unflatten(0, shape), dim=list(range(len(shape))))
    amplitude = 2 * transform.abs().square().mean(-1).sqrt() / taper.sum()
    omega = [math.pi * (index - len(index) // 2) for index in indices]
    return Spectrum(omega, torch.fft.fftshift(amplitude))


def plot_spectrum(network: nn.Module) -> "Figure":
    """A Matplotlib figure of a FourierNet's spectrum, with its bandwidth marked."""
    require_module("matplotlib", "plot_spectrum")
    from matplotlib.figure import Figure

    omega, amplitude = spectrum(network)
    frequencies = [values.numpy(force=True) for values in omega]
    decibels = 20 * (amplitude / amplitude.max()).log10()
    levels = decibels.clamp(min=-DYNAMIC_RANGE_DECIBELS).numpy(force=True)
    figure = Figure(figsize=(5, 4), layout="constrained")
    axes = figure.add_subplot(title="Spectrum, and the bandwidth (dashed)", xlabel="ω₁, radians per unit")
    if len(omega) == 1:
        axes.plot(frequencies[0], levels)
        axes.set_ylabel("dB")
    else:
        heatmap = axes.pcolormesh(frequencies[0], frequencies[1], levels.T, cmap="magma", rasterized=True)
        figure.colorbar(heatmap, label="dB")
        axes.set_ylabel("ω₂")
    for draw_line, limit in zip((axes.axvline, axes.axhline), bandwidth(network).tolist(), strict=False):
        for position in -limit, limit:
            draw_line(position, color="tab:cyan", linestyle="--", linewidth=1)
    return figure
