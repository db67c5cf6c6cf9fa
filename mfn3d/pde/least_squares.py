"""The least-squares solution for the weight matrix W of a separable network.

Every condition is linear in W, so the squared loss is minimal where the normal equations hold. They are too
large to form but cheap to apply, which suits conjugate gradients. W is expressed in the eigenbases of the two
filters, where the normal matrix is nearly block diagonal, and those blocks are the preconditioner.
"""

import math
from collections.abc import Sequence
from itertools import islice, product
from typing import NamedTuple

import torch
from torch import Tensor

from mfn3d.core.progress import Progress
from mfn3d.pde.conditions import Condition, System, sum_tensors
from mfn3d.pde.eigenbasis import Eigenbasis
from mfn3d.pde.grids import split_grid
from mfn3d.pde.separable import SeparableNetwork, create_filters
from mfn3d.training.linear_solvers import LinearMap, iterate_conjugate_gradients

SOLVING_STAGE = "Solving"
MAX_ITERATION_COUNT = 1000  # several times what the equations' tolerances need


class KroneckerOperator(NamedTuple):
    """One term of a condition on a P × Q grid: W ↦ scale ∘ (left W rightᵀ), for W [channels, I, J]."""

    scale: Tensor  # [P, Q]
    left: Tensor  # [P, I]
    right: Tensor  # [Q, J]

    def apply(self, weights: Tensor) -> Tensor:
        return self.scale * (self.left @ (weights @ self.right.T))

    def apply_adjoint(self, values: Tensor) -> Tensor:
        return (self.left.T @ (self.scale.conj() * values)) @ self.right


class DiscreteCondition(NamedTuple):
    """A condition as Σ operators(W) = target, with both sides scaled by the square root of its weight."""

    operators: list[KroneckerOperator]
    target: Tensor  # [channels, P, Q]

    def apply(self, weights: Tensor) -> Tensor:
        return sum_tensors(operator.apply(weights) for operator in self.operators)

    def apply_adjoint(self, values: Tensor) -> Tensor:
        return sum_tensors(operator.apply_adjoint(values) for operator in self.operators)


@torch.no_grad()
def solve_least_squares(
    system: System, filter: str, seed: int, device: torch.device, progress: Progress
) -> SeparableNetwork:
    """The separable network that minimizes Σ weight · |residual|² over the conditions of `system`."""
    progress(SOLVING_STAGE, 0.0)
    left_filter, right_filter = create_filters(filter, system.domains, seed)
    left = Eigenbasis(left_filter.to(device), system.domains[:1])
    right = Eigenbasis(right_filter.to(device), system.domains[1:], system.density)
    conditions = [_discretize_condition(condition, left, right) for condition in system.conditions]
    targets = [condition.target for condition in conditions]
    # The equation's residual is projected onto the network's span (a Galerkin method). Finer components, as
    # at a discontinuity in velocity, could be reduced only by damping the whole solution.
    basis = KroneckerOperator(
        torch.ones(()), left.orthonormal_values.to(targets[0]), right.orthonormal_values.to(targets[0])
    )

    def apply_adjoint(residuals: Sequence[Tensor]) -> Tensor:
        projected = [basis.apply(basis.apply_adjoint(residuals[0])), *residuals[1:]]
        pairs = zip(conditions, projected, strict=True)
        return sum_tensors(condition.apply_adjoint(residual) for condition, residual in pairs)

    def apply_normal_matrix(weights: Tensor) -> Tensor:
        return apply_adjoint([condition.apply(weights) for condition in conditions])

    preconditioner = _build_preconditioner(conditions, system.is_coupled)
    weights = _solve_to_tolerance(
        apply_normal_matrix, apply_adjoint(targets), preconditioner, system.tolerance, progress
    )
    unit_weights = left.coefficients.to(weights) @ weights @ right.coefficients.to(weights).T
    return SeparableNetwork(left_filter, right_filter, unit_weights)


def _discretize_condition(condition: Condition, left: Eigenbasis, right: Eigenbasis) -> DiscreteCondition:
    s, r = split_grid(condition.points.to(left.coefficients))
    sqrt_weight = condition.weight**0.5 * torch.ones_like(condition.target[..., :1])
    target = (sqrt_weight * condition.target).to(s.device).flatten(1, -2).permute(2, 0, 1)
    operators = []
    for coefficient, order, axes in condition.terms:
        right_axes = tuple(axis - 1 for axis in axes if axis > 0)
        factors = []
        if order == 0:
            factors.append((left.evaluate_modes(s), right.evaluate_modes(r)))
        elif 0 in axes:
            factors.append((left.evaluate_modes(s, order, (0,)), right.evaluate_modes(r)))
        if right_axes:
            factors.append((left.evaluate_modes(s), right.evaluate_modes(r, order, right_axes)))
        scale = (sqrt_weight * coefficient).to(target).flatten(1)
        for left_factor, right_factor in factors:
            operators.append(KroneckerOperator(scale, left_factor.to(target), right_factor.to(target)))
    return DiscreteCondition(operators, target)


def _build_preconditioner(conditions: Sequence[DiscreteCondition], is_coupled: bool) -> LinearMap:
    """The inverse of the normal matrix's diagonal or, if `is_coupled`, of its block for each right mode."""
    # Block j is the sum, over pairs of operators, of aᵀ diag(middle[:, j]) b for their left factors a and b.
    factors = []
    for condition in conditions:
        for first, second in product(condition.operators, repeat=2):
            middle = (first.scale.conj() * second.scale) @ (first.right * second.right)
            factors.append((first.left, middle, second.left))
    if not is_coupled:
        diagonal = sum_tensors((a * b).T @ middle for a, middle, b in factors).real
        diagonal[0, 0] = math.inf  # the constant mode is in the null space: this entry is only rounding error
        return lambda residual: residual / diagonal
    blocks = sum_tensors((a.T * middle.T[:, None]) @ b for a, middle, b in factors)
    inverses = torch.cholesky_inverse(torch.linalg.cholesky(blocks))
    return lambda residual: (inverses @ residual.permute(2, 1, 0)).permute(2, 1, 0)


def _solve_to_tolerance(
    matrix: LinearMap,
    right_hand_side: Tensor,
    preconditioner: LinearMap,
    tolerance: float,
    progress: Progress,
) -> Tensor:
    """Iterate from zero until the preconditioned residual norm has fallen by the factor `tolerance`."""
    solution = torch.zeros_like(right_hand_side)
    squared_norms = map(float, iterate_conjugate_gradients(matrix, right_hand_side, preconditioner, solution))
    initial = lowest = next(squared_norms)
    for squared_norm in islice(squared_norms, MAX_ITERATION_COUNT):
        if squared_norm <= tolerance**2 * initial:
            break
        lowest = min(lowest, squared_norm)
        progress(SOLVING_STAGE, math.log(initial / lowest, tolerance**-2))
    progress(SOLVING_STAGE, 1.0)
    return solution
