"""Bayesian solves of n tiles' normal equations, under J Gaussian priors on their K coefficients."""

import numpy as np
import torch
from torch import Tensor

from mfn3d.backend.kernels import kernel, parallel_for
from mfn3d.backend.simd import SIMD_WIDTH, load, sqrt, store


def solve_tiles(gram: Tensor, right_hand_side: Tensor, precisions: Tensor) -> tuple[Tensor, Tensor]:
    """The posterior mean update [n, J, K] under each zero-mean prior, given by its precision [J, K, K].

    Also returns each prior's log evidence [n, J], relative to an update of exactly zero.
    """
    if not gram.is_cpu or gram.requires_grad or gram.shape[-1] != SIMD_WIDTH:
        return solve_tiles_reference(gram, right_hand_side, precisions)
    updates = gram.new_empty(len(gram), len(precisions), SIMD_WIDTH)
    log_evidence = gram.new_empty(len(gram), len(precisions))
    tensors = gram, right_hand_side, precisions, updates, log_evidence
    parallel_for(_solve_cholesky, len(gram), *(tensor.contiguous().numpy() for tensor in tensors))
    return updates, log_evidence + precisions.logdet() / 2


def solve_tiles_reference(gram: Tensor, right_hand_side: Tensor, precisions: Tensor) -> tuple[Tensor, Tensor]:
    """`solve_tiles` in PyTorch, which is differentiable."""
    factors, _ = torch.linalg.cholesky_ex(gram[:, None] + precisions)
    updates = torch.cholesky_solve(right_hand_side[:, None, :, None], factors)[..., 0]
    loss_reductions = (updates * right_hand_side[:, None]).sum(2)
    half_log_determinants = factors.diagonal(dim1=2, dim2=3).log().sum(2)
    return updates, (loss_reductions + precisions.logdet()) / 2 - half_log_determinants


@kernel
def _solve_cholesky(
    start: int,
    stop: int,
    gram: np.ndarray,
    right_hand_sides: np.ndarray,
    precisions: np.ndarray,
    updates: np.ndarray,
    log_evidence: np.ndarray,
) -> None:
    """One tile in each SIMD lane. The right-hand side is an extra row, which forward-substitutes it."""
    size = SIMD_WIDTH
    system = np.zeros((size + 1, size, SIMD_WIDTH), np.float32)
    factor = np.empty_like(system)  # its diagonal holds reciprocals
    for first_tile in range(start, stop, SIMD_WIDTH):
        lane_count = min(SIMD_WIDTH, stop - first_tile)
        for lane in range(lane_count):
            for i in range(size):
                system[size, i, lane] = right_hand_sides[first_tile + lane, i]
                for j in range(i + 1):
                    system[i, j, lane] = gram[first_tile + lane, i, j]

        for prior in range(len(precisions)):
            for j in range(size):
                for i in range(j, size + 1):
                    entry = load(system, i * size + j) + (precisions[prior, i, j] if i < size else 0)
                    for k in range(j):
                        entry -= load(factor, i * size + k) * load(factor, j * size + k)
                    entry = 1 / sqrt(entry) if i == j else entry * load(factor, j * size + j)
                    store(factor, i * size + j, entry)

            for lane in range(lane_count):
                loss_reduction, inverse_determinant = 0.0, 1.0
                for j in range(size):
                    loss_reduction += factor[size, j, lane] ** 2
                    inverse_determinant *= factor[j, j, lane]
                log_evidence[first_tile + lane, prior] = loss_reduction / 2 + np.log(inverse_determinant)

            for j in range(size - 1, -1, -1):  # back substitution
                entry = load(factor, size * size + j)
                for i in range(j + 1, size):
                    entry -= load(factor, i * size + j) * load(factor, size * size + i)
                store(factor, size * size + j, entry * load(factor, j * size + j))
            for lane in range(lane_count):
                for j in range(size):
                    updates[first_tile + lane, prior, j] = factor[size, j, lane]
