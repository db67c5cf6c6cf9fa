"""The basis network of the tiled distance field, as SIMD functions that the tile kernels share."""

import numpy as np

from mfn3d.backend.simd import SIMD_WIDTH, SimdVector, exp, inlined, load, sincos, splat
from mfn3d.networks.filters import FourierFilter, GaborFilter
from mfn3d.networks.multiplicative import MultiplicativeFilterNetwork

# Row offsets in the packed weights. A filter has eight rows: ω (three), φ, μ (three) and γ.
OMEGA, PHI, MU, GAMMA = 0, 3, 4, 7
FIRST_FILTER, SECOND_FILTER, BIAS = 0, 8, 16
WEIGHT_COLUMNS, WEIGHT_ROWS = 17, 17 + SIMD_WIDTH

type SimdGradient = tuple[SimdVector, SimdVector, SimdVector]


def supports_basis(basis_network: MultiplicativeFilterNetwork) -> bool:
    """Whether the kernels can run this network: two built-in filters of the SIMD width, on the CPU."""
    filters = basis_network.filters
    is_built_in = all(type(bank) in (FourierFilter, GaborFilter) for bank in filters)
    widths = [bank.width for bank in filters]
    return basis_network.output.weight.is_cpu and is_built_in and widths == [SIMD_WIDTH, SIMD_WIDTH]


def pack_basis_weights(basis_network: MultiplicativeFilterNetwork) -> np.ndarray:
    """The weights as float32 [49, SIMD_WIDTH]. A Fourier filter is packed as a Gabor filter with γ = 0."""
    weights = {name: value.numpy() for name, value in basis_network.state_dict().items()}
    rows = []
    for bank in "filters.0", "filters.1":
        mu = weights.get(f"{bank}.mu", np.zeros((SIMD_WIDTH, 3)))
        gamma = weights.get(f"{bank}.gamma", np.zeros(SIMD_WIDTH))
        rows += [weights[f"{bank}.omega"].T, weights[f"{bank}.phi"], mu.T, gamma]
    rows += [weights["linears.0.bias"], weights["linears.0.weight"].T, weights["linears.0.weight"]]
    return np.ascontiguousarray(np.vstack(rows), np.float32)


@inlined
def evaluate_filter(
    weights: np.ndarray, first_row: int, x: float, y: float, z: float
) -> tuple[SimdVector, SimdVector]:
    """The filter packed at `first_row`, and its quadrature: the same window times the cosine."""
    omega, mu = first_row + OMEGA, first_row + MU
    angle = load(weights, omega) * x + load(weights, omega + 1) * y + load(weights, omega + 2) * z
    sine, cosine = sincos(angle + load(weights, first_row + PHI))
    dx, dy, dz = load(weights, mu) - x, load(weights, mu + 1) - y, load(weights, mu + 2) - z
    window = exp(load(weights, first_row + GAMMA) * -0.5 * (dx * dx + dy * dy + dz * dz))
    return window * sine, window * cosine


@inlined
def compute_filter_gradient(
    weights: np.ndarray,
    first_row: int,
    x: float,
    y: float,
    z: float,
    value: SimdVector,
    quadrature: SimdVector,
) -> SimdGradient:
    """∇g = quadrature · ω + γ g (μ − x), from the results of `evaluate_filter`."""
    omega, mu = first_row + OMEGA, first_row + MU
    scaled_value = value * load(weights, first_row + GAMMA)
    return (
        quadrature * load(weights, omega) + scaled_value * (load(weights, mu) - x),
        quadrature * load(weights, omega + 1) + scaled_value * (load(weights, mu + 1) - y),
        quadrature * load(weights, omega + 2) + scaled_value * (load(weights, mu + 2) - z),
    )


@inlined
def multiply_packed_matrix(
    weights: np.ndarray, first_row: int, vectors: np.ndarray, index: int
) -> SimdVector:
    """The matrix whose columns start at `first_row`, times `vectors[index]`."""
    even_sum, odd_sum = splat(0), splat(0)  # two sums halve the chain of dependent additions
    for unit in range(0, SIMD_WIDTH, 2):
        even_sum += load(weights, first_row + unit) * vectors[index, unit]
        odd_sum += load(weights, first_row + unit + 1) * vectors[index, unit + 1]
    return even_sum + odd_sum
