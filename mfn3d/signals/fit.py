"""Fitting a network to an image or a video."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mfn3d.backend.devices import choose_device, describe_device
from mfn3d.core.atomic import PathLike
from mfn3d.core.errors import InputError
from mfn3d.core.progress import Progress, ignore_progress
from mfn3d.io.images.reading import read_image, read_video
from mfn3d.io.images.writing import DEFAULT_FRAME_RATE
from mfn3d.metrics.image import compute_psnr
from mfn3d.networks.baselines import Network, new_network
from mfn3d.networks.filters import GaborFilter
from mfn3d.networks.names import NetworkName
from mfn3d.signals.field import SIGMOID_AMPLITUDE, PixelField
from mfn3d.signals.patches import PATCH_SIDE, build_weighted_dct, iterate_patch_batches
from mfn3d.signals.report import SignalReport
from mfn3d.signals.settings import Recipe, choose_settings
from mfn3d.signals.signal import Signal
from mfn3d.training.loop import ADAM_BETAS, constant_schedule, train_network, warmup_linear_decay_schedule

FAST_ADAM_BETAS = (0.9, 0.95)  # the loss falls by orders of magnitude, and the default β₂ would lag behind it
MAX_SCORED_PIXEL_COUNT = 4_000_000  # bounds the time to score a video, by taking evenly spaced frames


def fit_image(source: PathLike | np.ndarray, **options: Any) -> Signal:
    """Fit an image: a file, or an array [height, width] or [height, width, 1, 3 or 4].

    An array is uint8, or has values in [0, 1]. The `options` are those of `fit_pixels`.
    """
    image = read_image(Path(source)) if isinstance(source, str | os.PathLike) else np.asarray(source)
    return fit_pixels(image[None], None, **options)


def fit_video(source: PathLike | np.ndarray, frame_rate: float | None = None, **options: Any) -> Signal:
    """Fit a video: a file, or an array of at least two images. The `options` are those of `fit_pixels`."""
    if isinstance(source, str | os.PathLike):
        video, default_frame_rate = read_video(Path(source))
    else:
        video, default_frame_rate = np.asarray(source), DEFAULT_FRAME_RATE
    frame_rate = default_frame_rate if frame_rate is None else frame_rate
    if video.ndim < 3 or len(video) < 2:
        raise InputError(
            f"A video needs at least two frames, but its shape is {list(video.shape)}. "
            "Use fit_image for one image."
        )
    if not 0 < frame_rate < math.inf:
        raise InputError(f"frame_rate must be finite and above 0, not {frame_rate}.")
    return fit_pixels(video, frame_rate, **options)


@torch.inference_mode(False)  # this also enables gradients, which the caller may have disabled
def fit_pixels(
    pixels: np.ndarray,
    frame_rate: float | None,
    *,
    filter: NetworkName = "gabor",
    recipe: Recipe = "fast",
    quarter: bool = False,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = ignore_progress,
    **overrides: float | None,
) -> Signal:
    """Fit `pixels` [frames, height, width, channels], or with `quarter` every other row and column.

    `overrides` may set any field of `SignalSettings`, such as `width` or `steps`. `recipe` chooses the rest.
    """
    pixels = _validate_pixels(pixels)
    stride = 2 if quarter else 1
    training_pixels = pixels[:, ::stride, ::stride]
    settings = choose_settings(training_pixels.shape, filter, recipe, quarter, **overrides)
    torch_device = choose_device(device)

    extent = pixels.shape[:3] if frame_rate else pixels.shape[1:3]
    network = new_network(
        filter, len(extent), pixels.shape[3], settings.width, settings.depth, settings.input_scale, seed
    )
    _scale_window_centers(network, extent)
    if quarter:
        _initialize_sigmoid_bias(network, training_pixels.mean((0, 1, 2)) / _get_white_level(pixels))
    network.to(torch_device, torch.float32)

    field = PixelField(network, filter, settings, pixels.shape, frame_rate, has_sigmoid=quarter)
    losses = _train_field(field, training_pixels, stride, recipe, seed, progress)
    psnrs, unseen_psnrs = _score_frames(field, pixels, progress)
    report = SignalReport(
        recipe=recipe,
        device=describe_device(torch_device),
        psnr=round(float(np.mean(psnrs)), 2),
        unseen_psnr=round(float(np.mean(unseen_psnrs)), 2) if quarter else None,
        scored_frame_count=len(psnrs),
    )
    return Signal.from_field(field, report, losses)


def _scale_window_centers(network: Network, extent: tuple[int, ...]) -> None:
    """Move a GaborNet's windows onto the pixels, which fill [−1, 1] only along the longest axis."""
    for module in network.modules():
        if isinstance(module, GaborFilter):
            module.mu.data *= torch.tensor(extent) / max(extent)


def _initialize_sigmoid_bias(network: Network, mean_color: np.ndarray) -> None:
    """Start the output at `mean_color`. Otherwise a mostly white image saturates the sigmoid early on."""
    logits = 2 * np.arctanh((2 * mean_color - 1) / SIGMOID_AMPLITUDE)
    network.output.bias.data[:] = torch.from_numpy(logits)


def _train_field(
    field: PixelField, pixels: np.ndarray, stride: int, recipe: Recipe, seed: int, progress: Progress
) -> list[float]:
    """Train on `pixels`, which are every `stride`-th row and column, and return the losses.

    The paper recipe is the case of one-pixel patches, for which the loss is the mean squared error.
    """
    settings = field.settings
    device = field.network.output.bias.device
    side = PATCH_SIDE if recipe == "fast" else 1
    generator = torch.Generator().manual_seed(seed)  # on the CPU, so that every device gets the same batches
    batches = iterate_patch_batches(pixels.shape[:3], side, math.ceil(settings.batch / side**2), generator)
    weighted_dct = build_weighted_dct(side, settings.emphasis).to(device)
    device_pixels = torch.tensor(pixels, device=device)
    strides = torch.tensor([1.0, stride, stride], dtype=torch.float32, device=device)

    def sample_chunks(fraction_done: float) -> Iterator[tuple[Tensor, float]]:
        batch = next(batches).to(device).flatten(1, 2)
        for indices in batch.split(field.chunk_size // side**2):
            yield indices, len(indices) / len(batch)

    def compute_loss(chunk: tuple[Tensor, float]) -> Tensor:
        indices, batch_fraction = chunk
        target = device_pixels[indices.unbind(-1)] * (2 / _get_white_level(pixels)) - 1
        error = field(indices * strides) - target
        return (error.mT @ weighted_dct).square().mean() * batch_fraction

    return train_network(
        field.network,
        sample_chunks,
        compute_loss,
        steps=settings.steps,
        lr=settings.lr,
        schedule=warmup_linear_decay_schedule if settings.anneal else constant_schedule,
        betas=FAST_ADAM_BETAS if recipe == "fast" else ADAM_BETAS,
        progress=progress,
    )


def _score_frames(
    field: PixelField, pixels: np.ndarray, progress: Progress
) -> tuple[list[float], list[float]]:
    """The PSNR of evenly spaced frames: over all pixels, and over those that a `quarter` fit holds out."""
    frame_count = min(len(pixels), max(MAX_SCORED_PIXEL_COUNT // math.prod(field.size), 1))
    psnrs, unseen_psnrs = [], []
    for index in range(frame_count):
        progress("Scoring", index / frame_count)
        frame = (2 * index + 1) * len(pixels) // (2 * frame_count)
        target = pixels[frame] / np.float32(_get_white_level(pixels))
        errors = np.square(field.evaluate_frame(frame=frame) - target)
        psnrs.append(compute_psnr(errors.mean()))
        training_errors = errors[::2, ::2]
        unseen_count = max(errors.size - training_errors.size, 1)
        unseen_psnrs.append(compute_psnr((errors.sum() - training_errors.sum()) / unseen_count))
    return psnrs, unseen_psnrs


def _get_white_level(pixels: np.ndarray) -> int:
    return 255 if pixels.dtype == np.uint8 else 1


def _validate_pixels(pixels: np.ndarray) -> np.ndarray:
    """Return pixels [frames, height, width, channels], as uint8 or as float32 in [0, 1]."""
    pixels = pixels[..., None] if pixels.ndim == 3 else pixels
    if pixels.ndim != 4 or pixels.shape[3] not in (1, 3, 4) or not pixels.size:
        raise InputError(
            f"An image must be [height, width] or [height, width, 1, 3 or 4], not {list(pixels.shape[1:])}."
        )
    if pixels.dtype == np.uint8:
        return np.ascontiguousarray(pixels)
    if not 0 <= pixels.min() <= pixels.max() <= 1:
        raise InputError(
            f"Pixels must be uint8, or in [0, 1], but range from {pixels.min()} to {pixels.max()}. "
            "Scale them first."
        )
    return pixels.astype(np.float32)
