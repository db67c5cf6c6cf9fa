"""Makes a distance field differentiable in a tensor of points, although it computes on arrays."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from mfn3d.sdf.distances import DistanceQuery


class DistanceAndGradient(torch.autograd.Function):
    """Distances [...] and gradients [..., 3] at points [..., 3]. `step` is for the Hessian's differences."""

    @staticmethod
    def forward(points: Tensor, query: Callable[[Any], DistanceQuery], step: float) -> tuple[Tensor, Tensor]:
        distances, gradients, _ = query(points)
        dtype = points.dtype if points.is_floating_point() else torch.get_default_dtype()
        return points.new_tensor(distances, dtype=dtype), points.new_tensor(gradients, dtype=dtype)

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], outputs: tuple[Tensor, Tensor]) -> None:
        points, context.query, context.step = inputs
        context.save_for_backward(points, outputs[1])
        context.set_materialize_grads(False)

    @staticmethod
    def backward(
        context: Any, grad_distances: Tensor | None, grad_gradients: Tensor | None
    ) -> tuple[Any, ...]:
        points, gradients = context.saved_tensors
        grad_points = (
            torch.zeros_like(points) if grad_distances is None else grad_distances[..., None] * gradients
        )
        if grad_gradients is not None:
            # The Hessian is symmetric, so its product with a vector is a directional derivative of ∇f.
            norms = grad_gradients.norm(dim=-1, keepdim=True).clamp(min=1e-30)
            offsets = context.step * grad_gradients / norms
            stencil = torch.stack([points + offsets, points - offsets])
            ahead, behind = DistanceAndGradient.apply(stencil, context.query, context.step)[1]
            grad_points = grad_points + (ahead - behind) * norms / (2 * context.step)
        return grad_points, None, None

    @staticmethod
    def vmap(
        info: Any, batch_dimensions: tuple[Any, ...], points: Tensor, *arguments: Any
    ) -> tuple[Any, tuple[int, int]]:
        return DistanceAndGradient.apply(points.movedim(batch_dimensions[0], 0), *arguments), (0, 0)
