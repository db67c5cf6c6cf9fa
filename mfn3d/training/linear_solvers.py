"""Matrix-free linear solvers."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

type LinearMap = Callable[[Tensor], Tensor]


def iterate_conjugate_gradients(
    matrix: LinearMap, right_hand_side: Tensor, preconditioner: LinearMap, solution: Tensor
) -> Iterator[Tensor]:
    """Update `solution` in place toward matrix(solution) = right_hand_side, for a Hermitian `matrix`.

    Yields rᴴ M r for the residual r and the `preconditioner` M: once at the start, and after every step.
    The caller decides when to stop, so a fixed number of steps needs no device synchronization.
    """
    residual = right_hand_side - matrix(solution)
    direction = preconditioner(residual).clone()  # it may alias `residual`, which is updated in place
    residual_norm = _compute_inner_product(residual, direction)
    epsilon = torch.finfo(residual_norm.dtype).tiny  # keeps an exact solution from dividing 0 by 0
    while True:
        yield residual_norm
        product = matrix(direction)
        step = residual_norm / _compute_inner_product(direction, product).clamp(min=epsilon)
        solution.addcmul_(direction, step)
        residual.addcmul_(product, -step)
        preconditioned = preconditioner(residual)
        previous_norm, residual_norm = residual_norm, _compute_inner_product(residual, preconditioned)
        direction = preconditioned.addcmul(direction, residual_norm / previous_norm.clamp(min=epsilon))


def _compute_inner_product(a: Tensor, b: Tensor) -> Tensor:
    return torch.vdot(a.flatten(), b.flatten()).real
