"""The `image`, `video`, `unseen` and `sweep` tables. At full scale they use the `paper` recipe's defaults."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from mfn3d.core.progress import Progress
from mfn3d.io.images.reading import read_video
from mfn3d.metrics.image import compute_psnr
from mfn3d.networks.baselines import count_parameters
from mfn3d.networks.names import BASELINE_SCALES, MULTIPLICATIVE_NAMES, NetworkName
from mfn3d.reproduction import sample_data
from mfn3d.reproduction.plan import (
    Hyperparameters,
    Measurement,
    NetworkSize,
    Run,
    Setup,
    get_published_scores,
)
from mfn3d.reproduction.sample_data import crop_square, load_cameraman
from mfn3d.signals.fit import fit_pixels

# For the reduced scale, from a short search.
VIDEO_HYPERPARAMETERS: Hyperparameters = {
    "ff-basic": (1e-2, None),
    "ff-positional": (1e-2, 32),
    "siren": (1e-3, 8),
    "fourier": (1e-2, 48),
    "gabor": (1e-2, 48),
}
UNSEEN_HYPERPARAMETERS: Hyperparameters = {
    "ff-basic": (1e-2, None),
    "ff-positional": (1e-2, 50),
    "ff-gaussian": (1e-2, 20),
    "fourier": (2e-2, 95),
    "gabor": (2e-2, 80),
}
# These input scales are proportional to the image size, not searched: a higher one always wins, by aliasing.
IMAGE_HYPERPARAMETERS: Hyperparameters = {
    "ff-basic": (3e-2, None),
    "ff-positional": (1e-2, 64),
    "siren": (3e-3, 7.5),
    "fourier": (3e-2, 64),  # an lr of 0.1 is slightly better, but diverges in the sweep
    "gabor": (3e-2, 64),
}
TEXT_INPUT_SCALE_FACTOR = 1.4  # the published Gaussian features use 14 for text and 10 for natural images
UNSEEN_FILTER_COUNT = 6  # gives as many parameters as four layers on Fourier features
CURVE_POINT_COUNT = 200  # enough for a smooth plot


def plan_image_runs(setup: Setup) -> Iterator[Run]:
    """Fit every pixel of the cameraman."""
    image = crop_square(load_cameraman(setup.picture), 256 if setup.full else 64)
    for name in get_published_scores("Image, dB"):
        options = _get_reduced_options(setup, IMAGE_HYPERPARAMETERS[name], width=64, steps=1000)
        yield _create_run(setup, "Image, dB", "image", name, image[None], options)


def plan_video_runs(setup: Setup) -> Iterator[Run]:
    """Fit a clip, from a sample of its pixels in each step."""
    frame_count, side = (300, 512) if setup.full else (30, 64)
    if setup.clip:
        frames, _ = read_video(setup.clip, frames=frame_count)
        clip = np.stack([crop_square(frame, side) for frame in frames])
    else:
        clip = sample_data.generate_clip(frame_count, side)
    for name in get_published_scores("Video, dB"):
        options = _get_reduced_options(setup, VIDEO_HYPERPARAMETERS[name], width=64, steps=1000, batch=2048)
        yield _create_run(setup, "Video, dB", "video", name, clip, options)


def plan_unseen_runs(setup: Setup) -> Iterator[Run]:
    """Fit a quarter of the pixels, and score all of them."""
    datasets = [
        ("natural", "Natural images, dB", sample_data.load_natural_images(setup.natural)),
        ("text", "Text, dB", sample_data.load_text_images(setup.text)),
    ]
    for dataset, row, images in datasets:
        for number, image in enumerate(images, 1):
            pixels = crop_square(image, 512 if setup.full else 128)[None]
            for name in get_published_scores(row):
                options = _get_unseen_options(setup, name, is_text=dataset == "text")
                yield _create_run(setup, row, f"{dataset}-{number}", name, pixels, options)


def plan_sweep_runs(setup: Setup) -> Iterator[Run]:
    """Fit the cameraman at several depths, and then at several widths."""
    side = 256 if setup.full else 64  # also the default width
    pixels = crop_square(load_cameraman(setup.picture), side)[None]
    sweeps = {"depth": (2, 3, 4, 6), "width": (side // 4, side // 2, 3 * side // 2)}
    for option, values in sweeps.items():
        for value in values:
            row = f"{option.title()} {value}, dB"
            for name in ("ff-positional", "siren", "fourier", "gabor"):
                options = _get_reduced_options(setup, IMAGE_HYPERPARAMETERS[name], width=side, steps=300)
                yield _create_run(setup, row, f"{option}-{value}", name, pixels, options | {option: value})


def _get_unseen_options(setup: Setup, name: NetworkName, is_text: bool) -> dict[str, Any]:
    depth = UNSEEN_FILTER_COUNT if name in MULTIPLICATIVE_NAMES else 4
    options = _get_reduced_options(setup, UNSEEN_HYPERPARAMETERS[name], width=128, depth=depth, steps=200)
    if name == "ff-gaussian":
        options.setdefault("input_scale", BASELINE_SCALES[name])
    if is_text and options.get("input_scale"):
        options["input_scale"] *= TEXT_INPUT_SCALE_FACTOR
    return options | {"quarter": True}


def _get_reduced_options(
    setup: Setup, hyperparameters: tuple[float, float | None], **size: int
) -> dict[str, Any]:
    """The overrides of the `paper` recipe at the reduced scale. The full scale has none."""
    if setup.full:
        return {}
    lr, input_scale = hyperparameters
    # Short runs need a high learning rate. Without annealing, the final score would be mostly noise.
    return {"lr": lr, "input_scale": input_scale, "anneal": True, **size}


def _create_run(
    setup: Setup, row: str, case: str, name: NetworkName, pixels: np.ndarray, options: dict[str, Any]
) -> Run:
    options = options | {"filter": name, "recipe": "paper", "seed": setup.seed, "device": setup.device}
    return Run(case, name, partial(_train_on_pixels, row, pixels, options), pixels[len(pixels) // 2])


def _train_on_pixels(
    row: str, pixels: np.ndarray, options: dict[str, Any], progress: Progress
) -> tuple[Measurement, np.ndarray]:
    frame_rate = 1.0 if len(pixels) > 1 else None  # so that a time equals its frame index
    signal = fit_pixels(pixels, frame_rate, progress=progress, **options)
    psnr_curve = []
    for step in range(0, len(signal.losses), max(1, len(signal.losses) // CURVE_POINT_COUNT)):
        mean_squared_error = signal.losses[step] / 4  # from values in [−1, 1] to values in [0, 1]
        psnr_curve.append((step, round(compute_psnr(mean_squared_error), 2)))
    size = NetworkSize(signal.settings.width, signal.settings.depth, count_parameters(signal.network))
    measurement = Measurement({row: signal.report.psnr}, size, signal.summary, psnr_curve)
    return measurement, signal.render(time=len(pixels) // 2)
