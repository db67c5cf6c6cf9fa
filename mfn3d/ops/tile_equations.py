"""The normal equations of n tiles with K coefficients each.

A tile is linear in its coefficients, so each squared term of the loss is one row of a small linear system.
Lengths are in cells of the tile's level.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mfn3d.backend.kernels import kernel, parallel_for
from mfn3d.backend.simd import SIMD_WIDTH, SimdVector, inlined, load, reduce_sum, splat, store
from mfn3d.networks.multiplicative import MultiplicativeFilterNetwork
from mfn3d.ops.basis_kernels import (
    BIAS,
    FIRST_FILTER,
    SECOND_FILTER,
    WEIGHT_COLUMNS,
    compute_filter_gradient,
    evaluate_filter,
    multiply_packed_matrix,
    pack_basis_weights,
    supports_basis,
)
from mfn3d.spatial.lattice import FIXED_POINT_BITS

MIN_TILES_PER_TASK = 16  # at a coarse level, each tile may hold thousands of samples


class Observations(NamedTuple):
    """The targets for the field at N samples. Weights are reciprocal standard deviations."""

    coordinates: Tensor  # int32 [N, 3], fixed point
    values: Tensor  # [N], the target of f
    normals: Tensor  # [N, 3], the target of ∇f
    weights: Tensor  # [N, 3]: of the value, of the normal derivative, and of the tangential derivatives


class Tiles(NamedTuple):
    """n tiles of one level."""

    level: int
    nodes: Tensor  # int32 [n, 3]
    sample_ranges: Tensor  # int32 [n, 8, 2]: the start and stop index of the samples in each adjacent cell
    coefficients: Tensor  # [n, K], before the update

    def take(self, indices: Tensor | slice) -> "Tiles":
        return Tiles(self.level, self.nodes[indices], self.sample_ranges[indices], self.coefficients[indices])


class NormalEquations(NamedTuple):
    """After an update δ to a tile's coefficients, its loss is δᵀ gram δ − 2 δᵀ right_hand_side + loss."""

    gram: Tensor  # [n, K, K]
    right_hand_side: Tensor  # [n, K]
    loss: Tensor  # [n]
    sample_count: Tensor  # [n], with each sample counted by its window weight


def build_normal_equations(
    basis_network: MultiplicativeFilterNetwork, tiles: Tiles, observations: Observations
) -> NormalEquations:
    """Sum the rows of each tile's samples, weighted by the window Π (1 − xᵢ⁴) around its node."""
    if not supports_basis(basis_network):
        return build_normal_equations_reference(basis_network, tiles, observations)
    tile_count, allocate = len(tiles.nodes), tiles.coefficients.new_empty
    equations = NormalEquations(
        gram=allocate(tile_count, SIMD_WIDTH, SIMD_WIDTH),
        right_hand_side=allocate(tile_count, SIMD_WIDTH),
        loss=allocate(tile_count),
        sample_count=allocate(tile_count),
    )
    tensors = tiles.nodes, tiles.sample_ranges, tiles.coefficients, *observations, *equations
    arrays = [tensor.contiguous().numpy() for tensor in tensors]
    basis_weights, shift = pack_basis_weights(basis_network), FIXED_POINT_BITS - tiles.level
    parallel_for(_accumulate_rows, tile_count, basis_weights, shift, *arrays, grain=MIN_TILES_PER_TASK)
    return equations


def build_normal_equations_reference(
    basis_network: MultiplicativeFilterNetwork, tiles: Tiles, observations: Observations
) -> NormalEquations:
    """`build_normal_equations` in PyTorch, over all P pairs of a tile and one of its samples."""
    starts, stops = tiles.sample_ranges.long().flatten(0, 1).unbind(1)
    lengths = stops - starts
    cell_indices = torch.repeat_interleave(lengths)
    pair_indices = torch.arange(len(cell_indices), device=cell_indices.device)
    sample_indices = pair_indices + (stops - lengths.cumsum(0))[cell_indices]
    tile_indices, shift = cell_indices // 8, FIXED_POINT_BITS - tiles.level
    coordinates, values, normals, weights = (column[sample_indices] for column in observations)
    offsets = (coordinates - (tiles.nodes[tile_indices] << shift)) / 2**shift
    windows = (1 - offsets**4).prod(1)
    value_weights, normal_weights, tangent_weights = (weights.T * windows.sqrt())[..., None]

    features, gradients = basis_network.hidden_and_gradient(offsets)
    normal_derivatives = (gradients * normals[..., None]).sum(1)
    normal_rows = normals[..., None] * ((normal_weights - tangent_weights) * normal_derivatives)[:, None]
    gradient_rows = tangent_weights[..., None] * gradients + normal_rows
    rows = torch.cat([(value_weights * features)[:, None], gradient_rows], dim=1)  # [P, 4, K]
    targets = torch.cat([value_weights * values[:, None], normal_weights * normals], dim=1)
    residuals = targets - (rows * tiles.coefficients[tile_indices, None]).sum(2)
    augmented = torch.cat([rows, residuals[..., None]], dim=2)

    # Unlike index_add_, a segmented sum is deterministic on CUDA.
    pair_counts = lengths.view(-1, 8).sum(1)
    sums = torch.segment_reduce(augmented.mT @ augmented, "sum", lengths=pair_counts, unsafe=True)
    sample_counts = torch.segment_reduce(windows, "sum", lengths=pair_counts, unsafe=True)
    return NormalEquations(sums[:, :-1, :-1], sums[:, :-1, -1], sums[:, -1, -1], sample_counts)


@kernel
def _accumulate_rows(
    start: int,
    stop: int,
    basis_weights: np.ndarray,
    shift: int,
    nodes: np.ndarray,
    sample_ranges: np.ndarray,
    coefficients: np.ndarray,
    coordinates: np.ndarray,
    values: np.ndarray,
    normals: np.ndarray,
    weights: np.ndarray,
    gram: np.ndarray,
    right_hand_sides: np.ndarray,
    losses: np.ndarray,
    sample_counts: np.ndarray,
) -> None:
    scratch = np.empty((4, SIMD_WIDTH), np.float32)
    cells_per_unit = 1 / (1 << shift)
    for tile in range(start, stop):
        current, right_hand_side = load(coefficients, tile), splat(0)
        loss = sample_count = 0.0
        for unit in range(SIMD_WIDTH):
            store(gram, tile * SIMD_WIDTH + unit, splat(0))
        for cell in range(8):
            for sample in range(sample_ranges[tile, cell, 0], sample_ranges[tile, cell, 1]):
                x = coordinates[sample, 0] * cells_per_unit - nodes[tile, 0]
                y = coordinates[sample, 1] * cells_per_unit - nodes[tile, 1]
                z = coordinates[sample, 2] * cells_per_unit - nodes[tile, 2]
                features, dx, dy, dz = _evaluate_features(basis_weights, x, y, z, scratch)

                window = (1 - x**4) * (1 - y**4) * (1 - z**4)
                value_weight = np.sqrt(window) * weights[sample, 0]
                normal_weight = np.sqrt(window) * weights[sample, 1]
                tangent_weight = np.sqrt(window) * weights[sample, 2]
                nx, ny, nz = normals[sample, 0], normals[sample, 1], normals[sample, 2]
                normal_row = (dx * nx + dy * ny + dz * nz) * (normal_weight - tangent_weight)
                row = features * value_weight
                row_x = dx * tangent_weight + normal_row * nx
                row_y = dy * tangent_weight + normal_row * ny
                row_z = dz * tangent_weight + normal_row * nz

                residual = value_weight * values[sample] - reduce_sum(row * current)
                residual_x = normal_weight * nx - reduce_sum(row_x * current)
                residual_y = normal_weight * ny - reduce_sum(row_y * current)
                residual_z = normal_weight * nz - reduce_sum(row_z * current)
                right_hand_side += (
                    row * residual + row_x * residual_x + row_y * residual_y + row_z * residual_z
                )
                loss += residual**2 + residual_x**2 + residual_y**2 + residual_z**2
                sample_count += window

                _store_rows(scratch, row, row_x, row_y, row_z)
                for unit in range(SIMD_WIDTH):
                    gram_row = load(gram, tile * SIMD_WIDTH + unit)
                    gram_row = gram_row + row * scratch[0, unit] + row_x * scratch[1, unit]
                    gram_row = gram_row + row_y * scratch[2, unit] + row_z * scratch[3, unit]
                    store(gram, tile * SIMD_WIDTH + unit, gram_row)
        store(right_hand_sides, tile, right_hand_side)
        losses[tile], sample_counts[tile] = loss, sample_count


@inlined
def _evaluate_features(
    weights: np.ndarray, x: float, y: float, z: float, scratch: np.ndarray
) -> tuple[SimdVector, SimdVector, SimdVector, SimdVector]:
    """The last hidden layer (W g₁ + b) ∘ g₂, and its three derivatives."""
    first, first_quadrature = evaluate_filter(weights, FIRST_FILTER, x, y, z)
    second, second_quadrature = evaluate_filter(weights, SECOND_FILTER, x, y, z)
    d_first = compute_filter_gradient(weights, FIRST_FILTER, x, y, z, first, first_quadrature)
    d_second = compute_filter_gradient(weights, SECOND_FILTER, x, y, z, second, second_quadrature)
    _store_rows(scratch, first, d_first[0], d_first[1], d_first[2])
    hidden = multiply_packed_matrix(weights, WEIGHT_COLUMNS, scratch, 0) + load(weights, BIAS)
    return (
        hidden * second,
        multiply_packed_matrix(weights, WEIGHT_COLUMNS, scratch, 1) * second + hidden * d_second[0],
        multiply_packed_matrix(weights, WEIGHT_COLUMNS, scratch, 2) * second + hidden * d_second[1],
        multiply_packed_matrix(weights, WEIGHT_COLUMNS, scratch, 3) * second + hidden * d_second[2],
    )


@inlined
def _store_rows(scratch: np.ndarray, a: SimdVector, b: SimdVector, c: SimdVector, d: SimdVector) -> None:
    store(scratch, 0, a)
    store(scratch, 1, b)
    store(scratch, 2, c)
    store(scratch, 3, d)
