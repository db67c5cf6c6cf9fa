"""Δu + (k / c)² u = f on [−1, 1]², for u(x, y). The outer half of each axis is a perfectly matched layer."""

import math

import numpy as np
import torch
from scipy.special import hankel2
from torch import Tensor

from mfn3d.core.errors import InputError
from mfn3d.pde import profiles
from mfn3d.pde.conditions import Condition, System, Term, build_neumann_conditions, to_complex
from mfn3d.pde.finite_differences import solve_steady_state
from mfn3d.pde.grids import AxisDomain, build_quadrature, build_square_grid, sample_uniform
from mfn3d.pde.problem import Accuracy, Comparison, GridFunction, compute_relative_error, draw_panels
from mfn3d.pde.profiles import Profile
from mfn3d.pde.settings import DEFAULT_WAVENUMBER, Task

# The paper's setup.
SOURCE_VARIANCE = 1e-4
SOURCE_PEAK = (1 + 1j) / (2 * math.pi * SOURCE_VARIANCE)
SOURCE_RADIUS = 0.05
PML_START = 0.5  # the coordinate at which the perfectly matched layer (PML) begins
PML_STRENGTH = 5.0  # at the outer boundary
PAPER_POINT_COUNT = 230**2  # per step
SOURCE_POINT_COUNT = 100  # of those, inside the source
SOURCE_WEIGHT = PAPER_POINT_COUNT / 1000

MIN_WAVENUMBER = 4.0  # of k / c: for longer waves the PML is too thin to absorb
MAX_WAVENUMBER = 100.0  # above it, solving takes many minutes
MIN_BANDWIDTH = 128.0  # radians per unit: resolves the PML, whatever the source
MAX_BANDWIDTH = 300.0  # bounds the time and the memory
BANDWIDTH_PER_WAVENUMBER = 2.5  # waves also scatter, and decay in the PML
MAX_TRUNCATION_ERROR = 0.01  # relative, from the finite bandwidth. Nearly all of it is at the source
VELOCITY_OVERSAMPLING = 2.5  # a discontinuity in velocity is displaced by up to half the node spacing
SOLVER_TOLERANCE = 1e-4  # the solution has converged at about this residual
REFERENCE_RESOLUTION = 256  # cells per side: of the interior for the closed form, or else of the whole domain


class Helmholtz:
    task: Task = "helmholtz"
    input_count = 2
    output_count = 2
    loss_exponent = 1

    def __init__(self, source: Profile | None, velocity: Profile, wavenumber: float) -> None:
        self.has_closed_form = source is None and velocity == 1
        self.source = profiles.make_gaussian(SOURCE_VARIANCE, SOURCE_PEAK) if source is None else source
        self.velocity = velocity
        self.wavenumber = wavenumber
        grid = profiles.build_sampling_grid()
        local_wavenumbers = wavenumber / profiles.evaluate_velocity(velocity, grid)
        lowest, highest = float(local_wavenumbers.min()), float(local_wavenumbers.max())
        if not MIN_WAVENUMBER <= lowest <= highest <= MAX_WAVENUMBER:
            raise InputError(
                f"wavenumber / velocity must be from {MIN_WAVENUMBER:g} to {MAX_WAVENUMBER:g}, "
                f"but ranges from {lowest:g} to {highest:g}. Choose another wavenumber."
            )
        source_samples = profiles.sample_source(self.source, torch.complex128)
        k = max(highest, DEFAULT_WAVENUMBER)  # most of a longer wave lies outside the scored square
        source_bandwidth = profiles.estimate_bandwidth(
            source_samples, MAX_TRUNCATION_ERROR, lambda omega: 1 / (omega**2 + k**2)
        )
        bandwidth = max(source_bandwidth, BANDWIDTH_PER_WAVENUMBER * k)
        self.bandwidth = float(np.clip(bandwidth, MIN_BANDWIDTH, MAX_BANDWIDTH))
        # The support ends at the fraction of the peak that the paper's source has at SOURCE_RADIUS.
        relative_threshold = math.exp(-(SOURCE_RADIUS**2) / (2 * SOURCE_VARIANCE))
        self.support_threshold = source_samples.abs().max() * relative_threshold
        self.support = grid[source_samples.abs() > self.support_threshold]

    def build_equation(self, points: Tensor) -> Condition:
        """The expansion of ∂x((e_y / e_x) u_x) + ∂y((e_x / e_y) u_y) + e_x e_y (k / c)² u = f."""
        stretch, stretch_derivative = _compute_pml_stretch(points)
        ex, ey = stretch.split(1, dim=-1)
        dex, dey = stretch_derivative.split(1, dim=-1)
        local_wavenumbers = self.wavenumber / profiles.evaluate_velocity(self.velocity, points)
        terms = [
            Term(ey / ex, 2, (0,)),
            Term(ex / ey, 2, (1,)),
            Term(-ey * dex / ex**2, 1, (0,)),
            Term(-ex * dey / ey**2, 1, (1,)),
            Term(ex * ey * local_wavenumbers**2),
        ]
        return Condition(
            points, terms, profiles.evaluate_profile("source", self.source, points, torch.complex128)
        )

    def sample_conditions(
        self, point_count: int, fraction_done: float, generator: torch.Generator
    ) -> list[Condition]:
        cells = self.support[torch.randint(len(self.support), (SOURCE_POINT_COUNT,), generator=generator)]
        source_points = (
            cells + (2 * sample_uniform(cells.shape, generator) - 1) / profiles.SAMPLING_RESOLUTION
        )
        uniform_count = max(point_count - SOURCE_POINT_COUNT, 1)
        uniform_points = 2 * sample_uniform((uniform_count, 2), generator) - 1
        equation = self.build_equation(torch.cat([source_points, uniform_points]))
        weight = torch.where(equation.target.abs() > self.support_threshold, SOURCE_WEIGHT, 1.0)
        weight[SOURCE_POINT_COUNT:] *= (PAPER_POINT_COUNT - SOURCE_POINT_COUNT) / uniform_count
        return [equation._replace(weight=weight)]

    def build_system(self) -> System:
        oversampling = VELOCITY_OVERSAMPLING if callable(self.velocity) else 1
        domains = [AxisDomain(-1, 1, self.bandwidth, oversampling=oversampling)] * 2
        points, quadrature_weights = build_quadrature(domains)
        # Dividing out e_x e_y keeps the PML from outweighing the interior.
        stretch, _ = _compute_pml_stretch(points)
        weight = quadrature_weights / stretch.prod(-1, keepdim=True).abs() ** 2
        equation = self.build_equation(points)._replace(weight=weight)
        # At long wavelengths the PML alone would admit incoming waves.
        boundary_conditions = build_neumann_conditions(domains, equation.target, 1.0)
        return System(domains, [equation, *boundary_conditions], SOLVER_TOLERANCE)

    def compare_solution(self, solution: GridFunction) -> Comparison:
        """Compare in the interior. The closed form is invalid inside the source, so that is not scored."""
        if self.has_closed_form:
            points = build_square_grid(PML_START, REFERENCE_RESOLUTION)
            radii = points.norm(dim=-1).numpy()
            amplitude = (1 + 1j) * 1j / 4 * math.exp(-(self.wavenumber**2) * SOURCE_VARIANCE / 2)
            reference = amplitude * hankel2(0, self.wavenumber * radii)
            is_scored = radii > SOURCE_RADIUS
            reference_name = "the Hankel function"
        else:
            pml_cell_count = math.ceil(max(REFERENCE_RESOLUTION, 1.5 * self.bandwidth) / 4)
            full_grid = build_square_grid(1, 4 * pml_cell_count)
            interior = slice(pml_cell_count, -pml_cell_count)
            points = full_grid[interior, interior]
            reference = solve_steady_state(self.build_equation(full_grid))[interior, interior]
            is_scored = np.ones(reference.shape, bool)
            reference_name = "finite differences"
        values = to_complex(solution(points))[..., 0].numpy()
        image = draw_panels(np.stack([values.real, values.imag]), np.stack([reference.real, reference.imag]))
        error = compute_relative_error(values[is_scored], reference[is_scored])
        accuracy = Accuracy(relative_error=error, reference_name=reference_name)
        return Comparison(points.numpy(), values, reference, accuracy, image)


def _compute_pml_stretch(points: Tensor) -> tuple[Tensor, Tensor]:
    """The complex coordinate stretch e [..., 2] of each axis, and its derivative."""
    depth = (points.abs() - PML_START).clamp(min=0) / (1 - PML_START)
    return 1 - 1j * PML_STRENGTH * depth**2, -2j * PML_STRENGTH * depth * points.sign() / (1 - PML_START)
