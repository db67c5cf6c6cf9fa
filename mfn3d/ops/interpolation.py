"""Trilinear interpolation of node features at samples, and its transpose, which accumulates gradients."""

from typing import NamedTuple

import numpy as np
import torch
from numpy import float32, uint32
from torch import Tensor
from torch.nn.functional import embedding_bag

from mfn3d.backend.devices import has_kernels
from mfn3d.backend.portable import vector_kernel
from mfn3d.backend.simd import SIMD_WIDTH, add_row, add_scalar, load, splat, store
from mfn3d.ops.marching import Samples, get_cell_fractions, get_corner_weight
from mfn3d.spatial.sparse_grid import compute_trilinear_weights

DENSITY_GRADIENT, WEIGHT_SUM = range(2)  # the columns of `NodeGradients.scalars`


class SampleGradients(NamedTuple):
    """The gradients of a loss with respect to the interpolated values of S samples."""

    log_densities: Tensor  # [S]
    features: Tensor  # [S, SIMD_WIDTH]


class NodeGradients(NamedTuple):
    """The accumulators of M nodes."""

    scalars: Tensor  # [M, 2]: the log density's gradient, and the sum of the samples' compositing weights
    features: Tensor  # [M, SIMD_WIDTH]
    max_weights: Tensor  # [M]: the largest compositing weight in the cell whose first corner is the node


class Smoothing(NamedTuple):
    """The factors on the variance of a cell's corners, which is penalized in proportion to its visibility."""

    log_density: float
    features: float


def interpolate_features(node_features: Tensor, samples: Samples) -> Tensor:
    """The features [S, SIMD_WIDTH] of `samples`, from `node_features` [M, SIMD_WIDTH]."""
    if not has_kernels(node_features.device):
        return interpolate_features_reference(node_features, samples)
    features = node_features.new_empty(len(samples.positions), SIMD_WIDTH)
    _gather.launch(
        len(samples.spans), samples.spans, samples.positions, samples.nodes, node_features, features
    )
    return features


def interpolate_features_reference(node_features: Tensor, samples: Samples) -> Tensor:
    corner_weights = compute_trilinear_weights(samples.positions)
    return embedding_bag(samples.nodes, node_features, per_sample_weights=corner_weights, mode="sum")


def scatter_gradients(
    samples: Samples,
    features: Tensor,
    weights: Tensor,
    gradients: SampleGradients,
    smoothing: Smoothing,
    accumulators: NodeGradients,
) -> None:
    """Add the `gradients` of `samples` with `features` and compositing `weights` [S] to `accumulators`.

    The variance's gradient at a corner is proportional to (corner − sample). This adds the second term, and
    the optimizer adds the first from the sum of the weights, so no corner's value is read here.
    """
    if not has_kernels(features.device):
        scatter_gradients_reference(samples, features, weights, gradients, smoothing, accumulators)
        return
    inputs = samples.spans, samples.positions, samples.nodes, samples.log_densities, features, weights
    node_count = len(accumulators.features)
    _scatter.launch_scatter(len(samples.spans), node_count, *inputs, *gradients, *smoothing, *accumulators)


@torch.no_grad()
def scatter_gradients_reference(
    samples: Samples,
    features: Tensor,
    weights: Tensor,
    gradients: SampleGradients,
    smoothing: Smoothing,
    accumulators: NodeGradients,
) -> None:
    corner_weights = compute_trilinear_weights(samples.positions)[..., None]
    density_gradients = gradients.log_densities - smoothing.log_density * weights * samples.log_densities
    scalars = torch.stack([density_gradients, weights], dim=1)
    feature_gradients = gradients.features - smoothing.features * weights[:, None] * features
    for table, values in (accumulators.scalars, scalars), (accumulators.features, feature_gradients):
        table.index_add_(0, samples.nodes.flatten(), (corner_weights * values[:, None]).flatten(0, 1))
    accumulators.max_weights.scatter_reduce_(0, samples.nodes[:, 0].long(), weights, "amax")


@vector_kernel
def _gather(
    start: int,
    stop: int,
    spans: np.ndarray,
    positions: np.ndarray,
    nodes: np.ndarray,
    node_features: np.ndarray,
    features: np.ndarray,
) -> None:
    for ray in range(start, stop):
        for sample in range(spans[ray, 0], spans[ray, 1]):
            u, v, w = get_cell_fractions(positions[sample, 0], positions[sample, 1], positions[sample, 2])
            result = splat(0)
            for corner in range(8):
                result += load(node_features, nodes[sample, corner]) * get_corner_weight(corner, u, v, w)
            store(features, sample, result)


@vector_kernel
def _scatter(
    start: int,
    stop: int,
    first_node: int,
    stop_node: int,
    spans: np.ndarray,
    positions: np.ndarray,
    nodes: np.ndarray,
    log_densities: np.ndarray,
    features: np.ndarray,
    weights: np.ndarray,
    density_gradients: np.ndarray,
    feature_gradients: np.ndarray,
    density_smoothing: float32,
    feature_smoothing: float32,
    scalar_sums: np.ndarray,
    feature_sums: np.ndarray,
    max_weights: np.ndarray,
) -> None:
    for ray in range(start, stop):
        for sample in range(spans[ray, 0], spans[ray, 1]):
            first_corner = nodes[sample, 0]
            if nodes[sample, 7] < first_node or first_corner >= stop_node:  # the other corners lie between
                continue
            weight = weights[sample]
            # On CUDA, a lost race stores the smaller of two weights, which at worst prunes a marginal cell.
            if first_corner >= first_node and weight > max_weights[first_corner]:
                max_weights[first_corner] = weight
            density_gradient = density_gradients[sample] - density_smoothing * weight * log_densities[sample]
            gradient = load(feature_gradients, sample) - load(features, sample) * (feature_smoothing * weight)
            u, v, w = get_cell_fractions(positions[sample, 0], positions[sample, 1], positions[sample, 2])
            for corner in range(8):
                node = uint32(nodes[sample, corner])
                if first_node <= node < stop_node:
                    corner_weight = get_corner_weight(corner, u, v, w)
                    add_row(feature_sums, node, gradient * corner_weight)
                    add_scalar(scalar_sums, (node, DENSITY_GRADIENT), density_gradient * corner_weight)
                    add_scalar(scalar_sums, (node, WEIGHT_SUM), weight * corner_weight)
