"""Linear differential conditions on a network. Both recipes minimize a sum of their residuals."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from mfn3d.networks.derivatives import jet
from mfn3d.networks.jets import AxisPairs, Jet
from mfn3d.pde.grids import AxisDomain, build_quadrature

CHUNK_POINT_COUNT = 1024  # evaluated at once, so that a step's memory does not grow with its batch


class Term(NamedTuple):
    """coefficient · Σ ∂ᵒʳᵈᵉʳu/∂x_aᵒʳᵈᵉʳ over the axes a. At order 0 it is coefficient · u."""

    coefficient: Tensor | complex  # a tensor is [..., 1], with one value per point
    order: int = 0
    axes: tuple[int, ...] = ()


def compute_term_derivatives(
    compute_jet: Callable[[Tensor, list[AxisPairs]], Jet], x: Tensor, terms: Sequence[Term]
) -> list[Tensor]:
    """The derivative in each of `terms`, without its coefficient, from one call of `compute_jet`."""
    second_order_terms = [term for term in terms if term.order == 2]
    function_jet = compute_jet(x, [[(a, a) for a in term.axes] for term in second_order_terms])
    second_derivatives = iter(function_jet.second)
    derivatives = []
    for term in terms:
        if term.order == 0:
            derivatives.append(function_jet.value)
        elif term.order == 1:
            derivatives.append(sum_tensors(function_jet.first[a] for a in term.axes))
        else:
            derivatives.append(next(second_derivatives))
    return derivatives


class Condition(NamedTuple):
    """Σ terms = target, at `points`. A network with two outputs for one channel represents a complex u."""

    points: Tensor  # [..., n]
    terms: Sequence[Term]
    target: Tensor  # [..., channels]
    weight: Tensor | float = 1.0  # in the loss. A tensor is [..., 1]

    def compute_residual(self, network: nn.Module) -> Tensor:
        """Σ terms − target, [..., channels]."""
        derivatives = compute_term_derivatives(partial(jet, network), self.points, self.terms)
        if derivatives[0].shape[-1] != self.target.shape[-1]:
            derivatives = [to_complex(derivative) for derivative in derivatives]
        summands = (term.coefficient * u for term, u in zip(self.terms, derivatives, strict=True))
        return sum_tensors(summands) - self.target

    def compute_loss(self, network: nn.Module, exponent: int) -> Tensor:
        """Σ weight · |residual|^exponent, with real and imaginary parts as separate residuals."""
        return (self.weight * to_real(self.compute_residual(network)).abs() ** exponent).sum()

    def iterate_chunks(self, parameter: Tensor) -> Iterator["Condition"]:
        """Split a condition on points [N, n] into chunks with the precision and the device of `parameter`."""

        def take_chunk(values: Any, start: int) -> Any:
            if not isinstance(values, Tensor):
                return values
            dtype = parameter.dtype.to_complex() if values.is_complex() else parameter.dtype
            return values[start : start + CHUNK_POINT_COUNT].to(parameter.device, dtype)

        for start in range(0, len(self.points), CHUNK_POINT_COUNT):
            yield Condition(
                points=take_chunk(self.points, start),
                terms=[term._replace(coefficient=take_chunk(term.coefficient, start)) for term in self.terms],
                target=take_chunk(self.target, start),
                weight=take_chunk(self.weight, start),
            )


class System(NamedTuple):
    """Conditions on grids, for least squares. The first is the equation, on the quadrature of `domains`."""

    domains: Sequence[AxisDomain]
    conditions: Sequence[Condition]
    tolerance: float  # on the residual of the normal equations, relative to that of W = 0
    is_coupled: bool = True  # whether the conditions strongly couple the modes of the first axis
    density: Tensor | None = None  # [Q, 1]: the medium's mass density on the other axes, for their eigenbasis


def build_neumann_conditions(domains: Sequence[AxisDomain], target: Tensor, weight: float) -> list[Condition]:
    """Zero normal derivative on a rectangle's sides, for a solution with `target`'s channels and dtype."""
    points, quadrature_weights = build_quadrature(domains)
    conditions = []
    for axis, domain in enumerate(domains):
        boundary = points.narrow(axis, 0, 2).clone()
        boundary.select(axis, 0)[:, axis] = domain.low
        boundary.select(axis, 1)[:, axis] = domain.high
        zeros = target.new_zeros(*boundary.shape[:2], target.shape[-1])
        boundary_weights = quadrature_weights.sum(axis, keepdim=True)
        conditions.append(Condition(boundary, [Term(1.0, 1, (axis,))], zeros, weight * boundary_weights))
    return conditions


def sum_tensors(tensors: Iterable[Tensor]) -> Tensor:
    """`sum`, without the pass that adds the first tensor to zero."""
    return reduce(torch.add, tensors)


def to_complex(outputs: Tensor) -> Tensor:
    """From real and imaginary parts [..., 2] to complex values [..., 1]."""
    return torch.complex(outputs[..., :1], outputs[..., 1:])


def to_real(values: Tensor) -> Tensor:
    """The inverse of `to_complex`. Real values are returned unchanged."""
    return torch.cat([values.real, values.imag], dim=-1) if values.is_complex() else values
