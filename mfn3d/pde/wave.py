"""u_tt = c² Δu in the unbounded plane, for u(t, x, y), with u = source and u_t = 0 at t = 0."""

import math

import torch
from torch import Tensor

from mfn3d.core.errors import InputError
from mfn3d.pde import profiles
from mfn3d.pde.conditions import Condition, System, Term
from mfn3d.pde.finite_differences import simulate_wave
from mfn3d.pde.grids import AxisDomain, build_grid, build_quadrature, compute_cell_centers, sample_uniform
from mfn3d.pde.problem import Accuracy, Comparison, GridFunction, compute_relative_error, draw_panels
from mfn3d.pde.profiles import SAMPLING_RESOLUTION, Profile, evaluate_profile, evaluate_velocity
from mfn3d.pde.settings import Task

# The paper's setup.
SOURCE_VARIANCE = 5e-4
SOURCE_PEAK = 0.02
PAPER_POINT_COUNT = 340**2  # per step
PAPER_INITIAL_POINT_COUNT = 2000  # of those, at t = 0
PAPER_VALUE_WEIGHT = PAPER_POINT_COUNT / 10
PAPER_DERIVATIVE_WEIGHT = PAPER_POINT_COUNT / 100

SUPPORT_THRESHOLD = 1e-4  # the fraction of its peak below which the source counts as zero
MAX_TRUNCATION_ERROR = 0.003  # relative, from the finite bandwidth
MAX_UNIT_COUNT = 5000  # in the spatial filter, whose eigenbasis takes cubic time
SOLVER_TOLERANCE = 1e-5  # the solution has converged at about this residual
INITIAL_CONDITION_WEIGHT = 10.0  # in least squares, relative to a residual that causes the same final error
SNAPSHOT_COUNT = 5  # times at which the solution is scored and drawn
REFERENCE_CELLS_PER_RADIAN = 2  # at the bandwidth, for finite differences
MIN_REFERENCE_RESOLUTION = 200  # cells along the longer side


class Wave:
    task: Task = "wave"
    input_count = 3
    output_count = 1
    loss_exponent = 1

    def __init__(
        self, source: Profile | None, velocity: Profile, duration: float, as_published: bool
    ) -> None:
        """The domain is the box that the wave can reach. If `as_published`, training also covers [−1, 1]²."""
        if not 0 < duration < math.inf:
            raise InputError(f"duration must be a finite number above zero, not {duration:g}.")
        self.source = profiles.make_gaussian(SOURCE_VARIANCE, SOURCE_PEAK) if source is None else source
        self.velocity = velocity
        self.duration = duration
        grid = profiles.build_sampling_grid()
        source_samples = profiles.sample_source(self.source, torch.float64)
        self.support = grid[source_samples.abs() > SUPPORT_THRESHOLD * source_samples.abs().max()]
        if self.support.abs().max() == grid.max():
            raise InputError(
                "source must decay to zero inside [−1, 1]². Make it narrower, or move it inward."
            )

        travel_distance = duration * evaluate_velocity(velocity, grid).max() + 2 / SAMPLING_RESOLUTION
        low = self.support.amin(0) - travel_distance
        high = self.support.amax(0) + travel_distance
        self.intervals = list(zip(low.tolist(), high.tolist(), strict=True))  # of x and of y
        self.longer_side = float((high - low).max())
        self.training_bounds = (low.clamp(max=-1), high.clamp(min=1)) if as_published else (low, high)

        # The temporal frequency is conserved, so the wavelength is shortest where the velocity is lowest.
        source_speed = float(evaluate_velocity(velocity, self.support).max())
        min_speed = float(evaluate_velocity(velocity, self._build_spatial_grid(SAMPLING_RESOLUTION)).min())
        self.time_bandwidth = profiles.estimate_bandwidth(source_samples, MAX_TRUNCATION_ERROR) * source_speed
        self.space_bandwidth = self.time_bandwidth / min_speed
        unit_count = float((high - low).prod()) * self.space_bandwidth**2 / (4 * math.pi)
        if unit_count > MAX_UNIT_COUNT:
            raise InputError(
                f"This wave travels so many wavelengths that it needs {unit_count:,.0f} units, and the "
                f"limit is {MAX_UNIT_COUNT:,}. Shorten the duration, or use a smoother source."
            )

    def sample_conditions(
        self, point_count: int, fraction_done: float, generator: torch.Generator
    ) -> list[Condition]:
        """The sampled time range grows with `fraction_done`, so that the solution propagates from t = 0."""
        initial_count = min(PAPER_INITIAL_POINT_COUNT, max(point_count // 4, 1))
        interior_count = max(point_count - initial_count, 1)
        low, high = self.training_bounds
        fractions = sample_uniform((interior_count, 3), generator)
        times = fractions[:, :1] * fraction_done * self.duration
        points = torch.cat([times, low + fractions[:, 1:] * (high - low)], dim=-1)

        source_indices = torch.randint(len(self.support), (initial_count // 2,), generator=generator)
        uniform_count = initial_count - len(source_indices)
        uniform_points = low + sample_uniform((uniform_count, 2), generator) * (high - low)
        initial_positions = torch.cat([self.support[source_indices], uniform_points])
        initial_scale = PAPER_INITIAL_POINT_COUNT / initial_count
        return self._build_conditions(
            points,
            torch.nn.functional.pad(initial_positions, (1, 0)),
            equation_weight=(PAPER_POINT_COUNT - PAPER_INITIAL_POINT_COUNT) / interior_count,
            value_weight=initial_scale * PAPER_VALUE_WEIGHT,
            derivative_weight=initial_scale * PAPER_DERIVATIVE_WEIGHT,
        )

    def build_system(self) -> System:
        domains = [AxisDomain(0, self.duration, self.time_bandwidth)]
        domains += [
            AxisDomain(low, high, self.space_bandwidth, is_periodic=True) for low, high in self.intervals
        ]
        points, quadrature_weights = build_quadrature(domains)
        initial_points = points[:1] * points.new_tensor([0, 1, 1])
        density = evaluate_velocity(self.velocity, initial_points[..., 1:]) ** -2
        derivative_weight = INITIAL_CONDITION_WEIGHT * density * quadrature_weights.sum(0) / self.duration**2
        conditions = self._build_conditions(
            points,
            initial_points,
            equation_weight=density * quadrature_weights,
            value_weight=derivative_weight * (self.time_bandwidth + 1 / self.duration) ** 2,
            derivative_weight=derivative_weight,
        )
        return System(domains, conditions, SOLVER_TOLERANCE, density=density.reshape(-1, 1))

    def compare_solution(self, solution: GridFunction) -> Comparison:
        """Compare in the box that the wave can reach, at evenly spaced times from 0 to the duration."""
        cell_count = math.ceil(REFERENCE_CELLS_PER_RADIAN * self.space_bandwidth * self.longer_side)
        plane = self._build_spatial_grid(max(cell_count, MIN_REFERENCE_RESOLUTION))
        initial_values = evaluate_profile("source", self.source, plane).numpy()
        speeds = evaluate_velocity(self.velocity, plane).numpy()
        interval = self.duration / (SNAPSHOT_COUNT - 1)
        reference = simulate_wave(plane.numpy(), initial_values, speeds, interval, SNAPSHOT_COUNT)
        times = torch.linspace(0, self.duration, SNAPSHOT_COUNT, dtype=plane.dtype)
        points = build_grid([times, plane[:, 0, 0], plane[0, :, 1]])
        values = solution(points)[..., 0].numpy()
        error = compute_relative_error(values, reference)
        accuracy = Accuracy(relative_error=error, reference_name="finite differences")
        return Comparison(points.numpy(), values, reference, accuracy, draw_panels(values, reference))

    def _build_conditions(
        self,
        points: Tensor,
        initial_points: Tensor,
        *,
        equation_weight: Tensor | float,
        value_weight: Tensor | float,
        derivative_weight: Tensor | float,
    ) -> list[Condition]:
        """The equation at `points`, and u = source and u_t = 0 at `initial_points`."""
        squared_speeds = evaluate_velocity(self.velocity, points[..., 1:]) ** 2
        initial_values = evaluate_profile("source", self.source, initial_points[..., 1:])
        equation_terms = [Term(1.0, 2, (0,)), Term(-squared_speeds, 2, (1, 2))]
        return [
            Condition(points, equation_terms, torch.zeros_like(squared_speeds), equation_weight),
            Condition(initial_points, [Term(1.0)], initial_values, value_weight),
            Condition(
                initial_points, [Term(1.0, 1, (0,))], torch.zeros_like(initial_values), derivative_weight
            ),
        ]

    def _build_spatial_grid(self, cell_count: int) -> Tensor:
        """A grid [X, Y, 2] over the reachable box, with about `cell_count` cells along its longer side."""
        spacing = self.longer_side / cell_count
        coordinates = []
        for low, high in self.intervals:
            coordinates.append(compute_cell_centers(low, high, round((high - low) / spacing) + 1))
        return build_grid(coordinates)
