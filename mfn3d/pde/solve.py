"""Solving the equations, by least squares or by the paper's training."""

from functools import partial
from typing import TypedDict, Unpack, get_args

import numpy as np
import torch
from torch import Tensor, nn

from mfn3d.backend.devices import choose_device, describe_device
from mfn3d.core.errors import InputError, check_choice
from mfn3d.core.progress import Progress, ignore_progress
from mfn3d.networks.baselines import Network, new_network
from mfn3d.networks.names import check_filter
from mfn3d.pde.conditions import CHUNK_POINT_COUNT, Condition
from mfn3d.pde.helmholtz import Helmholtz
from mfn3d.pde.least_squares import solve_least_squares
from mfn3d.pde.poisson import Poisson
from mfn3d.pde.problem import GridFunction, Problem
from mfn3d.pde.profiles import Profile
from mfn3d.pde.settings import (
    DEFAULT_DURATION,
    DEFAULT_WAVENUMBER,
    ImageDerivative,
    PaperEquationSettings,
    Recipe,
)
from mfn3d.pde.solution import Solution, SolutionReport
from mfn3d.pde.wave import Wave
from mfn3d.training.loop import train_network

LOSS_POINT_COUNT = 8192  # for the Monte Carlo estimate of the reported loss


class SolverOptions(TypedDict, total=False):
    """The options that every equation takes. `solve_problem` defines their defaults."""

    filter: str
    recipe: Recipe
    paper: PaperEquationSettings | None
    seed: int
    device: str
    progress: Progress


def solve_poisson(
    picture: np.ndarray, given: ImageDerivative = "gradients", **options: Unpack[SolverOptions]
) -> Solution:
    """Recover `picture`, uint8 [height, width] or [height, width, channels], from the `given` derivative."""
    check_choice("given", given, get_args(ImageDerivative))
    problem = Poisson(picture, given, as_published=options.get("recipe") == "paper")
    return solve_problem(problem, **options)


def solve_helmholtz(
    source: Profile | None = None,
    velocity: Profile = 1.0,
    wavenumber: float = DEFAULT_WAVENUMBER,
    **options: Unpack[SolverOptions],
) -> Solution:
    """Solve Δu + (wavenumber / velocity)² u = source for the outgoing wave in [−0.5, 0.5]².

    `source` and `velocity` are functions of tensors x and y, or numbers. The defaults are the paper's.
    """
    return solve_problem(Helmholtz(source, velocity, wavenumber), **options)


def solve_wave(
    source: Profile | None = None,
    velocity: Profile = 1.0,
    duration: float = DEFAULT_DURATION,
    **options: Unpack[SolverOptions],
) -> Solution:
    """Solve u_tt = velocity² Δu in the unbounded plane, from u = source and u_t = 0.

    `source` and `velocity` are functions of tensors x and y, or numbers. The defaults are the paper's.
    """
    problem = Wave(source, velocity, duration, as_published=options.get("recipe") == "paper")
    return solve_problem(problem, **options)


@torch.inference_mode(False)
def solve_problem(
    problem: Problem,
    filter: str = "gabor",
    recipe: Recipe = "least-squares",
    paper: PaperEquationSettings | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = ignore_progress,
) -> Solution:
    """Solve `problem` by `recipe`, and compare the result with the reference solution."""
    check_choice("recipe", recipe, get_args(Recipe))
    check_filter(filter, recipe)
    torch_device = choose_device(device)
    evaluate_grid: GridFunction
    if recipe == "paper":
        paper = paper or PaperEquationSettings.tuned(problem.task, filter)
        network = _train_on_problem(problem, filter, paper, seed, torch_device, progress)
        evaluate_grid = partial(_evaluate_network, network)
    elif paper:
        raise InputError('The `paper` settings require recipe="paper". Add that, or omit them.')
    elif torch_device.type == "mps":
        raise InputError("Least squares needs float64, which --device mps lacks. Omit the option.")
    else:
        separable = solve_least_squares(problem.build_system(), filter, seed, torch_device, progress)
        network = separable.to_network()
        evaluate_grid = separable.evaluate_grid

    progress("Scoring", 0.0)
    with torch.no_grad():
        generator = torch.Generator().manual_seed(seed + 1)  # independent of the training samples
        chunks = _sample_chunks(problem, network, LOSS_POINT_COUNT, generator, fraction_done=1.0)
        loss = sum(float(chunk.compute_loss(network, problem.loss_exponent)) for chunk in chunks)
        points, values, reference, accuracy, image = problem.compare_solution(evaluate_grid)
    report = SolutionReport(
        problem.task, recipe, filter, paper, describe_device(torch_device), loss, accuracy
    )
    return Solution(network, points, values, reference, image, report)


def _train_on_problem(
    problem: Problem,
    network_name: str,
    settings: PaperEquationSettings,
    seed: int,
    device: torch.device,
    progress: Progress,
) -> Network:
    network = new_network(
        network_name,
        problem.input_count,
        problem.output_count,
        settings.width,
        settings.depth,
        settings.input_scale,
        seed,
    ).to(device)
    generator = torch.Generator().manual_seed(seed)
    train_network(
        network,
        partial(_sample_chunks, problem, network, settings.batch, generator),
        lambda chunk: chunk.compute_loss(network, problem.loss_exponent),
        steps=settings.steps,
        lr=settings.lr,
        progress=progress,
    )
    return network


def _sample_chunks(
    problem: Problem, network: nn.Module, point_count: int, generator: torch.Generator, fraction_done: float
) -> list[Condition]:
    parameter = next(network.parameters())
    conditions = problem.sample_conditions(point_count, fraction_done, generator)
    return [chunk for condition in conditions for chunk in condition.iterate_chunks(parameter)]


def _evaluate_network(network: nn.Module, points: Tensor) -> Tensor:
    chunks = points.flatten(0, -2).to(next(network.parameters())).split(CHUNK_POINT_COUNT)
    values = torch.cat([network(chunk) for chunk in chunks])
    return values.cpu().double().unflatten(0, points.shape[:-1])
