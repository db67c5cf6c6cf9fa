"""An image u(row, column) from its gradients or its Laplacian. Its longer side spans [−1, 1]."""

import math

import numpy as np
import torch
from scipy import fft, ndimage
from torch import Tensor

from mfn3d.core.errors import InputError
from mfn3d.pde.conditions import Condition, System, Term, build_neumann_conditions
from mfn3d.pde.grids import AxisDomain, build_grid, build_quadrature, compute_cell_centers
from mfn3d.pde.problem import Accuracy, Comparison, GridFunction
from mfn3d.pde.settings import MAX_IMAGE_SIDE, MIN_IMAGE_SIDE, ImageDerivative, Task

# The paper applies the Sobel filter to 10 u, or the five-point Laplacian to 10⁴ u, at 128 pixels per unit.
PUBLISHED_GAINS = {"gradients": 10 * 8 / 128, "laplacian": 1e4 / 128**2}
SOLVER_TOLERANCE = 1e-6  # an image's low frequencies are a tiny fraction of its Laplacian


class Poisson:
    """The derivatives of an image depend on how its pixels are interpolated.

    If `as_published`, they are the paper's stencils, which blur the image. Otherwise they are the exact
    derivatives of the cosine series that interpolates the pixels.
    """

    input_count = 2
    loss_exponent = 2

    def __init__(self, image: np.ndarray, derivative: ImageDerivative, as_published: bool) -> None:
        image = np.atleast_3d(image)
        if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] not in (1, 3, 4):
            raise InputError(
                "The image must be uint8, and [height, width] or [height, width, 1, 3 or 4], "
                f"not {image.dtype} {list(image.shape)}."
            )
        height, width, self.output_count = image.shape
        if min(height, width) < MIN_IMAGE_SIDE or max(height, width) > MAX_IMAGE_SIDE:
            raise InputError(
                f"The image has {width}x{height} pixels, and each side must have from "
                f"{MIN_IMAGE_SIDE} to {MAX_IMAGE_SIDE:,}. Shrink it with --size, or choose another."
            )
        self.task: Task = derivative
        self.as_published = as_published
        self.reference = image / 127.5 - 1
        self.gain = PUBLISHED_GAINS[derivative] if as_published else 1.0
        self.pixel_size = 2 / max(height, width)
        self.domains, self.pixel_centers = [], []
        for pixel_count in height, width:
            half_length = pixel_count * self.pixel_size / 2
            self.domains.append(AxisDomain(-half_length, half_length, math.pi / self.pixel_size))
            self.pixel_centers.append(compute_cell_centers(-half_length, half_length, pixel_count))
        if derivative == "gradients":
            self.terms = [Term(1.0, 1, (0,)), Term(1.0, 1, (1,))]
        else:
            self.terms = [Term(1.0, 2, (0, 1))]
        if as_published:
            self.targets = [self._apply_stencil(term) for term in self.terms]
        else:
            self.targets = [self._differentiate_series(term, self.pixel_centers) for term in self.terms]

    def sample_conditions(
        self, point_count: int, fraction_done: float, generator: torch.Generator
    ) -> list[Condition]:
        points = build_grid(self.pixel_centers).flatten(0, 1)
        indices = torch.randperm(len(points), generator=generator)[:point_count]
        targets = [target.flatten(0, 1)[indices] for target in self.targets]
        weight = 1 / (len(indices) * self.output_count)
        if self.task == "laplacian":
            return [Condition(points[indices], self.terms, targets[0], weight)]
        # As one complex number, both components of the gradient take a single pass through the network.
        terms = [self.terms[0], self.terms[1]._replace(coefficient=1j)]
        return [Condition(points[indices], terms, torch.complex(targets[0], targets[1]), weight)]

    def build_system(self) -> System:
        points, weights = build_quadrature(self.domains)
        coordinates = [points[:, 0, 0], points[0, :, 1]]
        conditions = [
            Condition(points, [term], self._differentiate_series(term, coordinates), weights)
            for term in self.terms
        ]
        if self.task == "laplacian":
            # This removes the harmonic null space. Every cosine series satisfies it, so it reveals no pixel.
            conditions += build_neumann_conditions(self.domains, conditions[0].target, 1 / self.pixel_size)
        return System(self.domains, conditions, SOLVER_TOLERANCE, is_coupled=False)

    def compare_solution(self, solution: GridFunction) -> Comparison:
        """Compare after adding the null-space part: the mean or, for the paper's Laplacian, a harmonic."""
        points = build_grid(self.pixel_centers)
        values = solution(points).numpy() / self.gain
        difference = self.reference - values
        if self.as_published and self.task == "laplacian":
            values += _compute_harmonic_extension(difference)
        else:
            values += difference.mean((0, 1))
        mean_squared_error = np.square((values - self.reference) / 2).mean()
        # Not `compute_psnr`, which saturates at 100 dB: least squares exceeds that.
        psnr = -10 * math.log10(max(mean_squared_error, np.finfo(float).eps ** 2))
        image = np.round((values.clip(-1, 1) + 1) * 127.5).astype(np.uint8)
        return Comparison(points.numpy(), values, self.reference, Accuracy(psnr=psnr), image)

    def _differentiate_series(self, term: Term, coordinates: list[Tensor]) -> Tensor:
        """The derivative `term` [rows, columns, channels] of the cosine series, on a tensor-product grid."""

        def evaluate_basis(axis: int, order: int) -> np.ndarray:
            domain = self.domains[axis]
            omega = np.arange(self.reference.shape[axis]) * math.pi / domain.length
            phase = np.outer(coordinates[axis].numpy() - domain.low, omega) + order * math.pi / 2
            return np.where(omega > 0, 2, 1) * omega**order * np.cos(phase)

        series = fft.dctn(self.reference, axes=(0, 1), norm="forward").transpose(2, 0, 1)
        derivatives = []
        for axis in term.axes:
            row_basis = evaluate_basis(0, term.order if axis == 0 else 0)
            column_basis = evaluate_basis(1, term.order if axis == 1 else 0)
            derivatives.append(row_basis @ series @ column_basis.T)
        return torch.from_numpy(np.sum(derivatives, axis=0)).permute(1, 2, 0)

    def _apply_stencil(self, term: Term) -> Tensor:
        """The paper's estimate [rows, columns, channels] of the derivative `term`."""
        channels = [
            ndimage.sobel(channel, term.axes[0]) / 8 if term.order == 1 else ndimage.laplace(channel)
            for channel in self.reference.transpose(2, 0, 1)
        ]
        return torch.from_numpy(np.stack(channels, axis=-1) * self.gain / self.pixel_size**term.order)


def _compute_harmonic_extension(values: np.ndarray) -> np.ndarray:
    """The array with the boundary of `values` [rows, columns, channels] and a zero five-point Laplacian."""
    laplacian = np.diff(values, 2, axis=0)[:, 1:-1] + np.diff(values, 2, axis=1)[1:-1]
    axis_eigenvalues = [2 * np.cos(np.arange(1, n - 1) * math.pi / (n - 1)) - 2 for n in values.shape[:2]]
    eigenvalues = np.add.outer(axis_eigenvalues[0], axis_eigenvalues[1])[..., None]
    series = fft.dstn(laplacian, type=1, axes=(0, 1)) / eigenvalues
    return values - np.pad(fft.idstn(series, type=1, axes=(0, 1)), [(1, 1), (1, 1), (0, 0)])
