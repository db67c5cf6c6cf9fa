"""A sparse RMSProp step, which updates only the nodes that received a gradient.

A node's features share one second moment, so those that the photographs barely constrain stay small.
"""

import math

import numpy as np
import torch
from numpy import float32
from torch import Tensor

from mfn3d.backend.devices import has_kernels
from mfn3d.backend.portable import vector_kernel
from mfn3d.backend.simd import SIMD_WIDTH, ZERO, load, reduce_sum, splat, store, sync_lanes
from mfn3d.ops.interpolation import DENSITY_GRADIENT, WEIGHT_SUM, NodeGradients, Smoothing

MOMENT_UPDATE_RATE = float32(0.05)  # 1 − the decay of the second moments, for each step that updates the node
EPSILON = float32(1e-6)  # much smaller gradients, of a loss that is summed over rays, have no effect
INVERSE_WIDTH = float32(1 / SIMD_WIDTH)


def update_nodes(
    log_densities: Tensor,
    features: Tensor,
    moments: Tensor,
    gradients: NodeGradients,
    learning_rates: Tensor,
    smoothing: Smoothing,
) -> None:
    """Update `log_densities` [M], `features` [M, SIMD_WIDTH] and `moments` [M, 2], and zero the `gradients`.

    `learning_rates` [2] and the columns of `moments` are for the log densities and the features.
    """
    if not has_kernels(features.device):
        update_nodes_reference(log_densities, features, moments, gradients, learning_rates, smoothing)
        return
    tables = log_densities, features, moments, gradients.scalars, gradients.features
    _update.launch(len(features), *tables, learning_rates, *smoothing, grain=16_384)


def update_nodes_reference(
    log_densities: Tensor,
    features: Tensor,
    moments: Tensor,
    gradients: NodeGradients,
    learning_rates: Tensor,
    smoothing: Smoothing,
) -> None:
    nodes = gradients.scalars[:, WEIGHT_SUM].nonzero()[:, 0]
    density_sums, weight_sums = gradients.scalars[nodes].split(1, dim=1)
    groups = (log_densities[:, None], density_sums), (features, gradients.features[nodes])
    for column, (values, sums) in enumerate(groups):
        gradient = sums + smoothing[column] * weight_sums * values[nodes]
        moment = torch.lerp(moments[nodes, column], gradient.square().mean(1), float(MOMENT_UPDATE_RATE))
        moments[nodes, column] = moment
        values[nodes] -= learning_rates[column] * gradient / (moment.sqrt() + float(EPSILON))[:, None]
    gradients.scalars[nodes] = 0
    gradients.features[nodes] = 0


@vector_kernel
def _update(
    start: int,
    stop: int,
    log_densities: np.ndarray,
    features: np.ndarray,
    moments: np.ndarray,
    scalar_sums: np.ndarray,
    feature_sums: np.ndarray,
    learning_rates: np.ndarray,
    density_smoothing: float32,
    feature_smoothing: float32,
) -> None:
    density_lr, feature_lr = learning_rates[0], learning_rates[1]
    for node in range(start, stop):
        weight_sum = scalar_sums[node, WEIGHT_SUM]
        if weight_sum == ZERO:
            continue
        log_density, values = log_densities[node], load(features, node)
        density_gradient = scalar_sums[node, DENSITY_GRADIENT] + density_smoothing * weight_sum * log_density
        gradient = load(feature_sums, node) + values * (feature_smoothing * weight_sum)
        density_moment, moment = moments[node, 0], moments[node, 1]
        density_moment += MOMENT_UPDATE_RATE * (density_gradient * density_gradient - density_moment)
        moment += MOMENT_UPDATE_RATE * (reduce_sum(gradient * gradient) * INVERSE_WIDTH - moment)
        sync_lanes()  # every lane has read the scalars that they all overwrite below
        log_densities[node] = log_density - density_lr * density_gradient / (
            math.sqrt(density_moment) + EPSILON
        )
        store(features, node, values - gradient * (feature_lr / (math.sqrt(moment) + EPSILON)))
        moments[node, 0], moments[node, 1] = density_moment, moment
        scalar_sums[node, DENSITY_GRADIENT], scalar_sums[node, WEIGHT_SUM] = ZERO, ZERO
        store(feature_sums, node, splat(0))
