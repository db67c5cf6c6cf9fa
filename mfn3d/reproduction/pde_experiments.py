"""The `equations` table: Poisson, Helmholtz and wave, supervised through the network's derivatives."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from mfn3d.core.progress import Progress
from mfn3d.io.images.reading import resize_image
from mfn3d.networks.baselines import count_parameters
from mfn3d.networks.names import MULTIPLICATIVE_NAMES, NetworkName
from mfn3d.pde.settings import PaperEquationSettings, Task
from mfn3d.pde.solve import SolverOptions, solve_helmholtz, solve_poisson, solve_wave
from mfn3d.reproduction import sample_data
from mfn3d.reproduction.plan import Measurement, NetworkSize, Run, Setup, get_published_scores

TASK_TITLES: dict[Task, str] = {
    "gradients": "Poisson from gradients",
    "laplacian": "Poisson from Laplacians",
    "helmholtz": "Helmholtz",
    "wave": "Wave",
}
FULL_SIZES: dict[Task, dict[str, Any]] = {  # as published
    "gradients": {"width": 256, "steps": 10_000, "batch": 256**2},
    "laplacian": {"width": 256, "steps": 10_000, "batch": 256**2},
    "helmholtz": {"width": 256, "steps": 50_000, "batch": 230**2},
    "wave": {"width": 512, "steps": 10_000, "batch": 340**2},
}
REDUCED_SIZE: dict[str, Any] = {"width": 32, "steps": 1000, "batch": 1024}
FULL_IMAGE_SIDE, REDUCED_IMAGE_SIDE = 256, 64

# The full scale is untuned. SIREN's learning rates are its authors'. The other networks use the paper's rate
# for video, which also has wide layers and a sampled batch.
FULL_SIREN_LRS: dict[Task, float] = {"gradients": 1e-4, "laplacian": 1e-4, "helmholtz": 2e-5, "wave": 2e-5}
FULL_DEFAULT_LR = 1e-3
FULL_POISSON_INPUT_SCALE = 256.0  # as published for images


def plan_equation_runs(setup: Setup) -> Iterator[Run]:
    image = sample_data.crop_square(sample_data.load_cameraman(setup.picture), FULL_IMAGE_SIDE)
    gray_image = image[..., :3].mean(-1, keepdims=True).round().astype(np.uint8)
    for task, title in TASK_TITLES.items():
        for name in get_published_scores(f"{title}, loss"):
            yield Run(task, name, partial(_train_on_equation, setup, task, name, gray_image))


def _choose_settings(task: Task, name: NetworkName, is_full_scale: bool) -> PaperEquationSettings:
    if not is_full_scale:
        return PaperEquationSettings.tuned(task, name, **REDUCED_SIZE)
    overrides = FULL_SIZES[task] | {"lr": FULL_SIREN_LRS[task] if name == "siren" else FULL_DEFAULT_LR}
    if task in ("gradients", "laplacian") and name in MULTIPLICATIVE_NAMES:
        overrides["input_scale"] = FULL_POISSON_INPUT_SCALE
    return PaperEquationSettings.tuned(task, name, **overrides)


def _train_on_equation(
    setup: Setup, task: Task, name: NetworkName, image: np.ndarray, progress: Progress
) -> tuple[Measurement, np.ndarray]:
    settings = _choose_settings(task, name, setup.full)
    options = SolverOptions(
        filter=name, recipe="paper", paper=settings, seed=setup.seed, device=setup.device, progress=progress
    )
    # The Helmholtz and wave images are two rows of square panels, with the solution in the upper row.
    if task == "helmholtz":
        solution = solve_helmholtz(**options)
        side = len(solution.picture) // 2
        panel = solution.picture[:side, :side]  # the real part
    elif task == "wave":
        solution = solve_wave(**options)
        side = len(solution.picture) // 2
        panel = solution.picture[:side, -side:]  # the last snapshot
    else:
        side = FULL_IMAGE_SIDE if setup.full else REDUCED_IMAGE_SIDE
        solution = solve_poisson(resize_image(image, (side, side)), task, **options)
        panel = solution.picture

    report = solution.report
    metrics = {
        "loss": report.loss,
        "dB": report.accuracy.psnr,
        "relative error": report.accuracy.relative_error,
    }
    scores = {f"{TASK_TITLES[task]}, {unit}": value for unit, value in metrics.items() if value is not None}
    size = NetworkSize(settings.width, settings.depth, count_parameters(solution.network))
    return Measurement(scores, size, solution.summary), panel
