"""The Laplacian eigenbasis of a filter's units, in which derivative operators are nearly diagonal."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mfn3d.networks.filters import Filter
from mfn3d.pde.conditions import CHUNK_POINT_COUNT, Term, compute_term_derivatives
from mfn3d.pde.grids import AxisDomain, build_quadrature

MIN_RELATIVE_EIGENVALUE = 1e-13  # of the mass matrix: anything smaller is float64 rounding error


class Eigenbasis:
    """The combinations of a filter's units that are orthonormal on a grid and have orthogonal gradients.

    These modes are the columns of `coefficients` [units, modes], from the smoothest to the most oscillatory.
    `orthonormal_values` [N, modes] holds their values on the grid, times the square root of the mass weights.
    """

    def __init__(self, bank: Filter, domains: Sequence[AxisDomain], density: Tensor | None = None) -> None:
        parameter = next(bank.parameters())
        points, weights = build_quadrature(domains)
        self.bank = bank
        self.points = points.flatten(0, -2).to(parameter)
        weights = weights.flatten(0, -2).to(parameter)
        mass_weights = weights if density is None else weights * density.to(weights)

        mass, stiffness = self.points.new_zeros(2, bank.width, bank.width)
        for start in range(0, len(self.points), CHUNK_POINT_COUNT):
            chunk = slice(start, start + CHUNK_POINT_COUNT)
            values, derivatives, _ = bank.jet(self.points[chunk], [])
            mass.addmm_(values.T, mass_weights[chunk] * values)
            for derivative in derivatives:
                stiffness.addmm_(derivative.T, weights[chunk] * derivative)

        eigenvalues, eigenvectors = torch.linalg.eigh(mass)
        is_significant = eigenvalues > MIN_RELATIVE_EIGENVALUE * eigenvalues[-1]
        whitening = eigenvectors[:, is_significant] / eigenvalues[is_significant].sqrt()
        self.coefficients = whitening @ torch.linalg.eigh(whitening.T @ stiffness @ whitening).eigenvectors
        self._cache: dict[Term, Tensor] = {}  # values on `self.points`, which several conditions share
        self.orthonormal_values = mass_weights.sqrt() * self.evaluate_modes(self.points)

    def evaluate_modes(self, points: Tensor, order: int = 0, axes: tuple[int, ...] = ()) -> Tensor:
        """The modes [N, modes] at `points` [N, n], or their `order`-th derivatives summed over `axes`."""
        term = Term(1.0, order, axes)
        cache = self._cache if torch.equal(points, self.points) else {}
        if term not in cache:
            chunks = []
            for x in points.split(CHUNK_POINT_COUNT):
                unit_values = compute_term_derivatives(self.bank.jet, x, [term])[0]
                chunks.append(unit_values @ self.coefficients)
            cache[term] = torch.cat(chunks)
        return cache[term]
