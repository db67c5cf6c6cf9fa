"""Collocation grids and their quadrature weights. Points are created on the CPU, in float64."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from scipy.special import roots_legendre
from torch import Tensor

# A non-periodic function needs a Fourier extension: frequencies twice as dense, and a few beyond its band.
EXTENSION_FACTOR = 2
EXTRA_FREQUENCY_COUNT = 8
# Per shortest wavelength. Uniform nodes need 2 and Gauss nodes π; the excess is for variable coefficients.
UNIFORM_NODES_PER_WAVELENGTH = 2.5
GAUSS_NODES_PER_WAVELENGTH = 3.5
EXTRA_GAUSS_NODE_COUNT = 8  # for Gabor windows, which widen the band of a short interval the most


class AxisDomain(NamedTuple):
    """The interval and the bandwidth that the network must represent along one axis."""

    low: float
    high: float
    bandwidth: float  # in radians per unit
    is_periodic: bool = False  # the solution vanishes at both ends, so a Fourier series suffices
    oversampling: float = 1.0  # of the grid, for coefficients that may be discontinuous

    @property
    def length(self) -> float:
        return self.high - self.low

    def compute_frequencies(self) -> Tensor:
        """The frequencies of a filter's units: evenly spaced, and of both signs."""
        extension_factor = 1 if self.is_periodic else EXTENSION_FACTOR
        extra_count = 1 if self.is_periodic else EXTRA_FREQUENCY_COUNT
        spacing = 2 * math.pi / (extension_factor * self.length)
        count = math.ceil(self.bandwidth / spacing) + extra_count
        return spacing * torch.arange(-count, count + 1, dtype=torch.float64)

    def compute_quadrature(self) -> tuple[Tensor, Tensor]:
        """The collocation nodes, and their weights, which sum to 1."""
        max_frequency = float(self.compute_frequencies()[-1])
        wavelength_count = self.oversampling * max_frequency * self.length / (2 * math.pi)
        if self.is_periodic:
            node_count = math.ceil(UNIFORM_NODES_PER_WAVELENGTH * wavelength_count)
            nodes = compute_cell_centers(self.low, self.high, node_count)
            return nodes, torch.full_like(nodes, 1 / node_count)
        # Gauss nodes cluster at the ends, where combinations of the units can oscillate fastest.
        node_count = math.ceil(GAUSS_NODES_PER_WAVELENGTH * wavelength_count) + EXTRA_GAUSS_NODE_COUNT
        roots, weights = roots_legendre(node_count)
        return self.low + self.length * torch.from_numpy(roots + 1) / 2, torch.from_numpy(weights / 2)


def build_quadrature(domains: Sequence[AxisDomain]) -> tuple[Tensor, Tensor]:
    """A tensor-product grid [..., len(domains)], and its weights [..., 1], which sum to 1."""
    rules = [domain.compute_quadrature() for domain in domains]
    points = build_grid([nodes for nodes, _ in rules])
    axis_weights = build_grid([weights for _, weights in rules])
    return points, axis_weights.prod(-1, keepdim=True)


def compute_cell_centers(low: float, high: float, cell_count: int) -> Tensor:
    """The centers of `cell_count` equal cells of [low, high]."""
    return low + (torch.arange(cell_count, dtype=torch.float64) + 0.5) * (high - low) / cell_count


def build_grid(coordinates: Sequence[Tensor]) -> Tensor:
    """The points [len(coordinates[0]), len(coordinates[1]), ..., n] of a tensor-product grid."""
    return torch.stack(torch.meshgrid(*coordinates, indexing="ij"), dim=-1)


def build_square_grid(half_side: float, cell_count: int) -> Tensor:
    """The cell centers [cell_count, cell_count, 2] of [−half_side, half_side]²."""
    centers = compute_cell_centers(-half_side, half_side, cell_count)
    return build_grid([centers, centers])


def split_grid(points: Tensor) -> tuple[Tensor, Tensor]:
    """The factors of a tensor-product grid: its first axis [P, 1], and its other axes [Q, n − 1]."""
    rows = points.flatten(1, -2)
    return rows[:, 0, :1], rows[0, :, 1:]


def sample_uniform(shape: int | tuple[int, ...], generator: torch.Generator) -> Tensor:
    """Samples from U[0, 1)."""
    return torch.empty(shape, dtype=torch.float64).uniform_(generator=generator)
