"""The value and gradient of a tiled network: f_l = Σ_c w_c T_c + (1 − Σ_c w_c) f_{l−1}."""

import numpy as np
import torch
from torch import Tensor

from mfn3d.backend.devices import choose_batch_size, device_batch_lock
from mfn3d.backend.kernels import kernel, parallel_for
from mfn3d.backend.simd import SIMD_WIDTH, exp, inlined, load, reduce_sum, sincos, splat, store
from mfn3d.networks.multiplicative import MultiplicativeFilterNetwork
from mfn3d.ops.basis_kernels import (
    BIAS,
    FIRST_FILTER,
    GAMMA,
    MU,
    OMEGA,
    SECOND_FILTER,
    WEIGHT_COLUMNS,
    WEIGHT_ROWS,
    compute_filter_gradient,
    evaluate_filter,
    multiply_packed_matrix,
    pack_basis_weights,
    supports_basis,
)
from mfn3d.spatial.lattice import (
    CORNER_SLOT_OFFSETS,
    CORNERS,
    FINEST_LEVEL,
    FIXED_POINT_BITS,
    Lattice,
    compute_brick_key,
    compute_brick_slot,
    find_brick,
)

REFERENCE_BYTES_PER_POINT = 8000


def evaluate_tiles(
    basis_network: MultiplicativeFilterNetwork,
    lattice: Lattice,
    levels: range,
    coefficients: Tensor,
    background: float,
    coordinates: Tensor,
) -> tuple[Tensor, Tensor]:
    """f [N] and ∇f [N, 3] at fixed-point `coordinates` int32 [N, 3]. `levels` runs from fine to coarse."""
    if not supports_basis(basis_network):
        batch_size = choose_batch_size(coordinates.device, REFERENCE_BYTES_PER_POINT)
        with device_batch_lock:
            results = [
                evaluate_tiles_reference(basis_network, lattice, levels, coefficients, background, batch)
                for batch in coordinates.split(batch_size)
            ]
        return torch.cat([values for values, _ in results]), torch.cat([slopes for _, slopes in results])

    values, gradients = np.empty(len(coordinates), np.float32), np.empty((len(coordinates), 3), np.float32)
    parallel_for(
        _evaluate_tiles,
        len(coordinates),
        coordinates.contiguous().numpy(),
        lattice.keys.numpy(),
        lattice.bricks.numpy(),
        coefficients.contiguous().numpy(),
        pack_basis_weights(basis_network),
        levels[0],
        levels[-1],
        background,
        values,
        gradients,
    )
    return torch.from_numpy(values), torch.from_numpy(gradients)


def evaluate_tiles_reference(
    basis_network: MultiplicativeFilterNetwork,
    lattice: Lattice,
    levels: range,
    coefficients: Tensor,
    background: float,
    coordinates: Tensor,
) -> tuple[Tensor, Tensor]:
    """`evaluate_tiles` in PyTorch. Each quantity is a jet [..., 4]: its value, then its gradient."""
    corners = torch.as_tensor(CORNERS, device=coordinates.device)
    one = torch.eye(4, device=coordinates.device)[0]
    field = one * background
    for level in reversed(levels):
        shift = FIXED_POINT_BITS - level
        node_indices = lattice.find_corners(level, coordinates >> shift)
        cell_fractions = (coordinates & ((1 << shift) - 1)) / 2**shift
        offsets = cell_fractions[:, None] - corners
        features, feature_gradients = basis_network.hidden_and_gradient(offsets)
        basis = torch.cat([features[..., None, :] / 2**level, feature_gradients], dim=-2)
        tiles = (basis * coefficients[node_indices][..., None, :]).sum(-1)
        windows = compute_windows(offsets, 2**level) * (node_indices >= 0)[..., None]
        field = _multiply_jets(windows, tiles).sum(1) + _multiply_jets(one - windows.sum(1), field)
    return field[:, 0], field[:, 1:]


def compute_windows(offsets: Tensor, resolution: int) -> Tensor:
    """Smoothstep windows with their gradients [..., 4], at `offsets` [..., 3] from a node, in cells.

    The eight windows of a cell sum to one and have zero slope at its faces, so the blend is C¹.
    """
    hat = 1 - offsets.abs()
    x, y, z = (hat * hat * (3 - 2 * hat)).unbind(-1)
    dx, dy, dz = (-6 * resolution * hat * offsets).unbind(-1)
    return torch.stack([x * y * z, dx * y * z, x * dy * z, x * y * dz], dim=-1)


def _multiply_jets(a: Tensor, b: Tensor) -> Tensor:
    """The product rule, on values with their gradients [..., 4]."""
    return torch.cat([a[..., :1] * b[..., :1], a[..., :1] * b[..., 1:] + a[..., 1:] * b[..., :1]], dim=-1)


@inlined
def _compute_cell_rotations(weights: np.ndarray, first_row: int) -> np.ndarray:
    """The sine and cosine [3 · 2, SIMD_WIDTH] of a filter's phase change across one cell, on each axis."""
    rotations = np.empty((6, SIMD_WIDTH), np.float32)
    for axis in range(3):
        sine, cosine = sincos(load(weights, first_row + OMEGA + axis))
        store(rotations, 2 * axis, sine)
        store(rotations, 2 * axis + 1, cosine)
    return rotations


@inlined
def _evaluate_filter_at_corners(
    weights: np.ndarray, first_row: int, rotations: np.ndarray, x: float, y: float, z: float, out: np.ndarray
) -> None:
    """Fill `out` with a filter's values [8], then its quadratures [8], relative to each corner of a cell.

    Only the first corner costs a sine. The others follow from the angle-sum identities.
    """
    value, quadrature = evaluate_filter(weights, first_row, x, y, z)
    store(out, 0, value)
    store(out, 8, quadrature)
    for axis in range(3):
        coordinate = x if axis == 0 else y if axis == 1 else z
        from_center = coordinate - 0.5 - load(weights, first_row + MU + axis)
        window_ratio = exp(load(weights, first_row + GAMMA) * from_center)
        sine = window_ratio * load(rotations, 2 * axis)
        cosine = window_ratio * load(rotations, 2 * axis + 1)
        for corner in range(1 << axis):
            value, quadrature = load(out, corner), load(out, 8 + corner)
            store(out, corner + (1 << axis), value * cosine - quadrature * sine)
            store(out, 8 + corner + (1 << axis), quadrature * cosine + value * sine)


@inlined
def _evaluate_window(offset: np.float32) -> tuple[np.float32, np.float32]:
    """One axis of `compute_windows`, and its derivative."""
    hat = np.float32(1) - abs(offset)
    return hat * hat * (np.float32(3) - hat - hat), np.float32(-6) * hat * offset


@kernel
def _evaluate_tiles(
    start: int,
    stop: int,
    coordinates: np.ndarray,
    keys: np.ndarray,
    bricks: np.ndarray,
    coefficients: np.ndarray,
    weights: np.ndarray,
    finest_level: int,
    coarsest_level: int,
    background: float,
    values: np.ndarray,
    gradients: np.ndarray,
) -> None:
    """Sums levels from fine to coarse. `remaining` is the weight that finer levels leave to coarser ones."""
    node_indices = np.empty(8, np.int32)
    first_filters = np.empty((16, SIMD_WIDTH), np.float32)
    second_filters = np.empty((16, SIMD_WIDTH), np.float32)
    adjoints = np.empty((8, SIMD_WIDTH), np.float32)
    first_rotations = _compute_cell_rotations(weights, FIRST_FILTER)
    second_rotations = _compute_cell_rotations(weights, SECOND_FILTER)
    cached_keys, cached_bricks = np.zeros(FINEST_LEVEL + 1, np.int64), np.zeros(FINEST_LEVEL + 1, np.int64)
    for point in range(start, stop):
        f = f_x = f_y = f_z = 0.0
        remaining, remaining_x, remaining_y, remaining_z = 1.0, 0.0, 0.0, 0.0
        for level in range(finest_level, coarsest_level - 1, -1):
            shift = FIXED_POINT_BITS - level
            i = coordinates[point, 0] >> shift
            j = coordinates[point, 1] >> shift
            k = coordinates[point, 2] >> shift
            key = compute_brick_key(level, i, j, k)
            if key != cached_keys[level]:
                cached_keys[level], cached_bricks[level] = key, find_brick(keys, key)
            brick, max_node_index = cached_bricks[level], -1
            if brick < 0:
                continue
            for corner in range(8):
                node_indices[corner] = bricks[
                    brick, compute_brick_slot(i, j, k) + CORNER_SLOT_OFFSETS[corner]
                ]
                max_node_index = max(max_node_index, node_indices[corner])
            if max_node_index < 0:
                continue

            resolution, cells_per_unit = float(1 << level), 1 / (1 << shift)
            x0 = np.float32(coordinates[point, 0] * cells_per_unit - i)
            y0 = np.float32(coordinates[point, 1] * cells_per_unit - j)
            z0 = np.float32(coordinates[point, 2] * cells_per_unit - k)
            _evaluate_filter_at_corners(weights, FIRST_FILTER, first_rotations, x0, y0, z0, first_filters)
            _evaluate_filter_at_corners(weights, SECOND_FILTER, second_rotations, x0, y0, z0, second_filters)
            for corner in range(8):
                node_index = max(node_indices[corner], 0)
                store(adjoints, corner, load(coefficients, node_index) * load(second_filters, corner))

            blend, blend_x, blend_y, blend_z = splat(0), splat(0), splat(0), splat(0)
            absent = absent_x = absent_y = absent_z = 0.0  # the windows of the corners that have no node
            for corner in range(8):
                x = x0 - np.float32(corner & 1)
                y = y0 - np.float32(corner >> 1 & 1)
                z = z0 - np.float32(corner >> 2)
                wx, dwx = _evaluate_window(x)
                wy, dwy = _evaluate_window(y)
                wz, dwz = _evaluate_window(z)
                w, w_x, w_y, w_z = wx * wy * wz, dwx * wy * wz, wx * dwy * wz, wx * wy * dwz
                if node_indices[corner] < 0:
                    absent += w
                    absent_x, absent_y, absent_z = absent_x + w_x, absent_y + w_y, absent_z + w_z
                    continue
                first, first_quadrature = load(first_filters, corner), load(first_filters, 8 + corner)
                second, second_quadrature = load(second_filters, corner), load(second_filters, 8 + corner)
                d_first = compute_filter_gradient(weights, FIRST_FILTER, x, y, z, first, first_quadrature)
                d_second = compute_filter_gradient(weights, SECOND_FILTER, x, y, z, second, second_quadrature)
                # The tile's derivatives with respect to its second filter, and to its first.
                hidden = multiply_packed_matrix(weights, WEIGHT_COLUMNS, first_filters, corner)
                by_second = load(coefficients, node_indices[corner]) * (hidden + load(weights, BIAS))
                by_first = multiply_packed_matrix(weights, WEIGHT_ROWS, adjoints, corner)
                tile = by_second * second
                blend += tile * w
                blend_x += tile * w_x + (by_second * d_second[0] + by_first * d_first[0]) * w
                blend_y += tile * w_y + (by_second * d_second[1] + by_first * d_first[1]) * w
                blend_z += tile * w_z + (by_second * d_second[2] + by_first * d_first[2]) * w

            level_value = reduce_sum(blend) / resolution
            f += remaining * level_value
            f_x += remaining * reduce_sum(blend_x) + remaining_x * level_value
            f_y += remaining * reduce_sum(blend_y) + remaining_y * level_value
            f_z += remaining * reduce_sum(blend_z) + remaining_z * level_value
            remaining_x = remaining_x * absent + remaining * absent_x * resolution
            remaining_y = remaining_y * absent + remaining * absent_y * resolution
            remaining_z = remaining_z * absent + remaining * absent_z * resolution
            remaining *= absent
            if remaining == 0:
                break
        values[point] = f + remaining * background
        gradients[point, 0] = f_x + remaining_x * background
        gradients[point, 1] = f_y + remaining_y * background
        gradients[point, 2] = f_z + remaining_z * background
