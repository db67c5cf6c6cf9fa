"""Fitting a radiance field to a capture, within a budget of time or steps."""

import math
from collections.abc import Callable
from dataclasses import replace
from time import monotonic
from typing import Literal, get_args

import numpy as np
import torch

from mfn3d.backend.devices import choose_device, describe_device
from mfn3d.core.atomic import PathLike
from mfn3d.core.errors import InputError, check_choice
from mfn3d.core.progress import Progress, ignore_progress
from mfn3d.data.capture import Capture
from mfn3d.data.coordinate_system import METERS_PER_UNIT, Axis
from mfn3d.io.captures import read_capture
from mfn3d.metrics.image import compute_psnr
from mfn3d.networks.names import NetworkName, check_filter
from mfn3d.radiance.checkpoints import ModelSaver, was_fitted_to
from mfn3d.radiance.field import RadianceField
from mfn3d.radiance.fingerprint import compute_fingerprint
from mfn3d.radiance.paper import PaperRadiance, PaperTrainer
from mfn3d.radiance.rays import RaySampler
from mfn3d.radiance.scene_bounds import choose_scene_transform
from mfn3d.radiance.schema import Model
from mfn3d.radiance.settings import DEFAULT_MINUTES, PaperNerfSettings
from mfn3d.radiance.state import FitReport, TrainingState
from mfn3d.radiance.tiled.grid_refinement import create_initial_grid
from mfn3d.radiance.tiled.model import TiledRadiance
from mfn3d.radiance.tiled.schedule import WARMUP_FRACTION
from mfn3d.radiance.tiled.training import TiledTrainer

Recipe = Literal["tiled", "paper"]

CHECKPOINT_INTERVAL_SECONDS = 60
MIN_SECONDS_AFTER_CHECKPOINT = 6  # closer to the deadline, only the final model is written
# The part of the time budget that is reserved for saving. Longer fits have larger models.
SAVE_TIME_FRACTION, MAX_SAVE_SECONDS = 0.015, 5
RESTART_FRACTION = WARMUP_FRACTION  # where a finished fit resumes: early enough to refine the grid once more
ERROR_AVERAGE_STEPS = 50  # the reported PSNR is a moving average over this many steps


def fit_nerf(
    capture: Capture | PathLike,
    *,
    minutes: float | None = None,
    steps: int | None = None,
    downscale: int | None = None,
    holdout: int | None = None,
    filter: NetworkName = "gabor",
    recipe: Recipe = "tiled",
    paper: PaperNerfSettings | None = None,
    up: Axis | Literal["auto"] = "auto",
    units: str | None = None,
    resume: RadianceField | None = None,
    checkpoint: PathLike | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = ignore_progress,
    watch: Callable[[RadianceField], None] | None = None,
) -> RadianceField:
    """Fit a radiance field to a capture or its directory. The options are those of `mfn3d fit-nerf`.

    Training ends after `minutes`, reading included, or after `steps`, whichever comes first. Without
    `steps`, it also ends once it has converged. `checkpoint` is written every minute, on Ctrl-C and at the
    end; `ModelSaver` describes how an existing file is protected. `resume` is trained further in place, and
    keeps its own recipe, filter and placement. `watch` is called with the field between steps.
    """
    start_time = monotonic()
    _check_options(minutes, steps, holdout, filter, recipe, paper, up, units)
    torch_device = choose_device(device)
    if not isinstance(capture, Capture):
        stored_downscale = resume.report.downscale if resume else None
        capture = read_capture(capture, downscale or stored_downscale, progress)
    elif downscale:
        raise InputError("downscale applies to a directory. Give it to read_capture, or pass the directory.")
    if resume and not holdout:
        holdout = resume.report.holdout
    training_capture = capture.split(holdout)[0] if holdout else capture
    if len(training_capture) < 2:
        raise InputError(
            f"A fit needs two photographs or more, not {len(training_capture)}. Use twenty or more."
        )
    if recipe == "paper":
        paper = paper or PaperNerfSettings()
    report = FitReport(
        len(training_capture), holdout, capture.skipped, capture.downscale, describe_device(torch_device)
    )

    with torch.inference_mode(False), torch.enable_grad():
        if resume:
            field = _prepare_resume(resume, training_capture, report)
        else:
            field = _create_field(training_capture, filter, paper, seed, report)
            if up != "auto":
                field.placement = replace(field.placement, up=up)
            if units:
                field.placement = replace(field.placement, metres_per_unit=METERS_PER_UNIT[units])
        field.model.to(torch_device)
        sampler = RaySampler(training_capture, field.space, torch_device, seed + field.state.step_count)

        if isinstance(field.model, PaperRadiance):
            steps = steps or math.ceil(field.model.settings.steps * (1 - field.state.schedule_fraction))
        budget_seconds = 60 * (minutes or (math.inf if steps else DEFAULT_MINUTES))
        deadline = start_time + budget_seconds - min(SAVE_TIME_FRACTION * budget_seconds, MAX_SAVE_SECONDS)
        saver = ModelSaver(checkpoint, field, training_capture, resume is not None) if checkpoint else None
        if saver:
            deadline -= saver.validation_seconds
        try:
            _train(field, sampler, deadline, steps, saver, progress, watch)
        except KeyboardInterrupt:
            if saver and field.state.step_count:
                saver.save_checkpoint(field)
            raise
    if saver:
        progress("Writing", 0)
        return saver.finish(field)
    return field


def _train(
    field: RadianceField,
    sampler: RaySampler,
    deadline: float,
    max_steps: int | None,
    saver: ModelSaver | None,
    progress: Progress,
    watch: Callable[[RadianceField], None] | None,
) -> None:
    """Run the rest of the schedule, and update `field.state` after every step."""
    state = field.state
    start_fraction = state.schedule_fraction
    trainer: PaperTrainer | TiledTrainer
    if isinstance(field.model, PaperRadiance):
        trainer = PaperTrainer(field.model, sampler)
    else:
        trainer = TiledTrainer(field.model, sampler, start_fraction)
    progress("Training", 0)
    mean_error = trainer.step(start_fraction)
    step_count = 1
    start_time = checkpoint_time = monotonic()  # after the first step, which may have compiled kernels
    if start_time > deadline:
        raise InputError("Loading and compilation used all of --minutes. Raise --minutes, or --downscale.")
    while True:
        if not math.isfinite(mean_error):
            raise InputError("Training diverged. Try another --seed, or a tenth of the --lr if you gave one.")
        now = monotonic()
        seconds_after_next_step = (now - start_time) * step_count / max(step_count - 1, 1)
        time_fraction = seconds_after_next_step / (deadline - start_time)
        step_fraction = step_count / max_steps if max_steps else trainer.convergence_fraction
        budget_fraction = min(max(step_fraction, time_fraction), 1)
        state.step_count += 1
        state.schedule_fraction = 1 - (1 - start_fraction) * (1 - budget_fraction)
        state.psnr = compute_psnr(mean_error)
        progress(f"Training: {state.psnr:.1f} dB", budget_fraction)
        if watch:
            watch(field)
        is_checkpoint_due = now - checkpoint_time > CHECKPOINT_INTERVAL_SECONDS
        if saver and is_checkpoint_due and deadline - now > MIN_SECONDS_AFTER_CHECKPOINT:
            saver.save_checkpoint(field)
            checkpoint_time = now
        if budget_fraction == 1:
            return
        step_count += 1
        error = trainer.step(state.schedule_fraction)
        mean_error += (error - mean_error) / min(step_count, ERROR_AVERAGE_STEPS)


def _create_field(
    capture: Capture, filter: NetworkName, paper: PaperNerfSettings | None, seed: int, report: FitReport
) -> RadianceField:
    transform = choose_scene_transform(capture)
    model: Model
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        if paper:
            model = PaperRadiance(filter, paper)
        else:
            model = TiledRadiance(create_initial_grid(transform.size), filter, transform.pixel_size)
    backdrop = _choose_backdrop(capture, is_black=paper is not None)  # the paper's recipe trains over black
    fingerprint = compute_fingerprint(capture)
    return RadianceField(
        model, transform, capture.cameras, backdrop, capture.placement, TrainingState(), report, fingerprint
    )


def _choose_backdrop(capture: Capture, is_black: bool) -> list[float] | None:
    """Black or the mean color of the photographs, or None if any has an alpha channel."""
    if any(photograph.alpha is not None for photograph in capture.photographs):
        return None
    if is_black:
        return [0.0, 0.0, 0.0]
    means = [photograph.pixels[::8, ::8].mean((0, 1)) / 255 for photograph in capture.photographs]
    return np.mean(means, axis=0).tolist()


def _prepare_resume(field: RadianceField, capture: Capture, report: FitReport) -> RadianceField:
    fingerprint = compute_fingerprint(capture)
    if not was_fitted_to(field, capture, fingerprint):
        raise InputError("The model was fitted to other photographs. Resume with its capture and --holdout.")
    field.cameras = capture.cameras
    field.report = report
    field.fingerprint = fingerprint
    if field.state.schedule_fraction == 1:
        field.state.schedule_fraction = RESTART_FRACTION
    return field


def _check_options(
    minutes: float | None,
    steps: int | None,
    holdout: int | None,
    filter: str,
    recipe: str,
    paper: PaperNerfSettings | None,
    up: str,
    units: str | None,
) -> None:
    for name, value, lower_bound in ("minutes", minutes, 0), ("steps", steps, 0), ("holdout", holdout, 1):
        if value is not None and not lower_bound < value < math.inf:
            raise InputError(f"--{name} must be a finite number above {lower_bound}, not {value}.")
    check_filter(filter, recipe)
    check_choice("recipe", recipe, get_args(Recipe))
    check_choice("up", up, ("auto", *get_args(Axis)))
    check_choice("units", units, (None, *METERS_PER_UNIT))
    if paper and recipe != "paper":
        raise InputError("PaperNerfSettings apply only to recipe='paper'. Add that, or omit them.")
