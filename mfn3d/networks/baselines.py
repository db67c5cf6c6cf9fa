"""The paper's baseline networks, and a factory that builds any network by name.

All take x [..., n] in [−1, 1]. `depth` counts layers of `width` units, as it counts a GaborNet's filters, and
`input_scale` is in radians per unit of x.
"""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from mfn3d.networks.multiplicative import NETWORKS, MultiplicativeFilterNetwork
from mfn3d.networks.names import BASELINE_SCALES, check_filter

SIREN_FACTOR = 30.0  # ω₀ of Sitzmann et al.
DEFAULT_INPUT_SCALE = 256.0  # the multiplicative networks' published input scale


class Perceptron(nn.Module):
    """A multilayer perceptron. Its attribute names and layer indices are the array keys of stored models."""

    def __init__(self, layers: list[nn.Module], width: int, outputs: int) -> None:
        super().__init__()
        self.hidden = nn.Sequential(*layers)
        self.output = nn.Linear(width, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.output(self.hidden(x))

    def value_and_gradient(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """f [..., outputs] and its gradient [..., outputs, n], by autograd."""
        value, pullback = torch.func.vjp(self, x)[:2]
        identity = torch.eye(value.shape[-1], dtype=x.dtype, device=x.device)
        rows = [pullback(one_hot.expand_as(value))[0] for one_hot in identity]
        return value, torch.stack(rows, dim=-2)


class FourierFeatures(nn.Module):
    """(cos ω x, sin ω x) for fixed frequencies ω [m, n] (Tancik et al., NeurIPS 2020)."""

    omega: Tensor

    def __init__(self, omega: Tensor) -> None:
        super().__init__()
        self.register_buffer("omega", omega)

    @classmethod
    def basic(cls, inputs: int) -> "FourierFeatures":
        """One period per axis over [−1, 1]."""
        return cls(math.pi * torch.eye(inputs))

    @classmethod
    def positional(cls, inputs: int, count: int, scale: float) -> "FourierFeatures":
        """About `count` axis-aligned frequencies, log-spaced from π to `scale`."""
        frequencies = math.pi * (scale / math.pi) ** torch.linspace(0, 1, math.ceil(count / inputs))
        return cls(torch.kron(frequencies[:, None], torch.eye(inputs)))

    @classmethod
    def gaussian(cls, inputs: int, count: int, scale: float) -> "FourierFeatures":
        """`count` frequencies from a normal distribution with standard deviation `scale`."""
        return cls(scale * torch.randn(count, inputs))

    def forward(self, x: Tensor) -> Tensor:
        phase = x @ self.omega.T
        return torch.cat([phase.cos(), phase.sin()], dim=-1)


class ReluNet(Perceptron):
    """A ReLU network on the coordinates themselves, or on Fourier features of them."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        width: int = 256,
        depth: int = 4,
        features: FourierFeatures | None = None,
    ) -> None:
        layers: list[nn.Module] = [features] if features else []
        feature_count = 2 * len(features.omega) if features else inputs
        for fan_in, fan_out in pairwise([feature_count] + [width] * depth):
            layers += [nn.Linear(fan_in, fan_out), nn.ReLU()]
        super().__init__(layers, width, outputs)


class SineLayer(nn.Linear):
    """sin(SIREN_FACTOR · (W z + b)), with W drawn from U(±bound)."""

    def __init__(self, inputs: int, width: int, bound: float) -> None:
        super().__init__(inputs, width)
        nn.init.uniform_(self.weight, -bound, bound)

    def forward(self, input: Tensor) -> Tensor:
        return torch.sin(nn.functional.linear(input, SIREN_FACTOR * self.weight, SIREN_FACTOR * self.bias))


class Siren(Perceptron):
    """Sitzmann et al.'s sinusoidal network (NeurIPS 2020). At an `input_scale` of 30 it is as published."""

    def __init__(
        self, inputs: int, outputs: int, width: int = 256, depth: int = 4, input_scale: float = SIREN_FACTOR
    ) -> None:
        bound = math.sqrt(6 / width) / SIREN_FACTOR  # preserves the variance of the phases across layers
        layers: list[nn.Module] = [SineLayer(inputs, width, input_scale / SIREN_FACTOR / inputs)]
        layers += [SineLayer(width, width, bound) for _ in range(depth - 1)]
        super().__init__(layers, width, outputs)
        nn.init.uniform_(self.output.weight, -bound, bound)


type Network = MultiplicativeFilterNetwork | Perceptron
"""Each has `hidden`, the linear layer `output` that follows it, and `value_and_gradient`."""


def new_network(
    name: str,
    inputs: int,
    outputs: int,
    width: int = 256,
    depth: int = 4,
    input_scale: float | None = None,
    seed: int = 0,
) -> Network:
    """An untrained network on the CPU, by default at its published scale. It changes no global state.

    `relu` and `ff-basic` have no scale. The other Fourier features have as many frequencies as `width`.
    """
    check_filter(name)
    scale = input_scale or BASELINE_SCALES.get(name, DEFAULT_INPUT_SCALE)
    with torch.random.fork_rng(devices=[]), torch.device("cpu"):
        torch.default_generator.manual_seed(seed)
        if name in NETWORKS:
            return NETWORKS[name](inputs, outputs, width, depth, scale)
        if name == "siren":
            return Siren(inputs, outputs, width, depth, scale)
        return ReluNet(inputs, outputs, width, depth, _create_features(name, inputs, width, scale))


def _create_features(name: str, inputs: int, count: int, scale: float) -> FourierFeatures | None:
    """The input encoding of the ReLU baseline called `name`."""
    match name:
        case "ff-basic":
            return FourierFeatures.basic(inputs)
        case "ff-positional":
            return FourierFeatures.positional(inputs, count, scale)
        case "ff-gaussian":
            return FourierFeatures.gaussian(inputs, count, scale)
    return None


def count_parameters(network: nn.Module) -> int:
    """The number of trainable values."""
    return sum(parameter.numel() for parameter in network.parameters())
