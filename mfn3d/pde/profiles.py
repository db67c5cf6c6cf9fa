"""Sources and velocities, which users supply as functions on the plane."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from mfn3d.core.errors import InputError
from mfn3d.pde.grids import build_grid, build_square_grid

type Profile = Callable[[Tensor, Tensor], Any] | float
"""A function of float64 tensors x and y that returns one value per point, or a constant."""

SAMPLING_RESOLUTION = 512  # cells per side of [−1, 1]², which resolves 800 radians per unit


def make_gaussian(variance: float, peak: complex) -> Profile:
    return lambda x, y: peak * torch.exp(-(x**2 + y**2) / (2 * variance))


def build_sampling_grid() -> Tensor:
    """The points [SAMPLING_RESOLUTION, SAMPLING_RESOLUTION, 2] at which profiles are analyzed."""
    return build_square_grid(1, SAMPLING_RESOLUTION)


def evaluate_profile(
    name: str, profile: Profile, points: Tensor, dtype: torch.dtype = torch.float64
) -> Tensor:
    """The values [..., 1] of `profile` at `points` [..., 2]. `name` identifies it in error messages."""
    x, y = points.clone().unbind(-1)  # the user's function may modify its arguments
    result = profile(x, y) if callable(profile) else profile
    try:
        values = torch.as_tensor(result, dtype=torch.complex128, device=x.device).detach().expand(x.shape)
    except (RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"{name} must be a number, or a function of x and y that returns one value per point."
        ) from error
    if not values.isfinite().all():
        raise InputError(f"{name} is not finite everywhere. Check for a division by zero.")
    if not dtype.is_complex and values.imag.any():
        raise InputError(f"{name} must be real, not complex.")
    return (values if dtype.is_complex else values.real)[..., None]


def evaluate_velocity(velocity: Profile, points: Tensor) -> Tensor:
    """The wave speed [..., 1] at `points` [..., 2]."""
    values = evaluate_profile("velocity", velocity, points)
    if (values <= 0).any():
        raise InputError(f"velocity must be above zero everywhere, but its minimum is {values.min():g}.")
    return values


def sample_source(source: Profile, dtype: torch.dtype) -> Tensor:
    """The values [SAMPLING_RESOLUTION, SAMPLING_RESOLUTION] of `source` on the sampling grid."""
    values = evaluate_profile("source", source, build_sampling_grid(), dtype)[..., 0]
    if not values.any():
        raise InputError("source is zero everywhere in [−1, 1]². Move it into that square, or widen it.")
    return values


def estimate_bandwidth(
    samples: Tensor, relative_error: float, response: Callable[[Tensor], Tensor] = torch.ones_like
) -> float:
    """The cutoff frequency that leaves `relative_error`, in L2, in `samples` filtered by `response(|ω|)`."""
    spacing = 2 / SAMPLING_RESOLUTION
    frequencies = 2 * math.pi * torch.fft.fftfreq(SAMPLING_RESOLUTION, spacing, dtype=torch.float64)
    omega, order = build_grid([frequencies, frequencies]).norm(dim=-1).flatten().sort(descending=True)
    spectrum = torch.fft.fft2(samples).flatten()[order] * response(omega)
    tail_energy = spectrum.abs().square().cumsum(0)
    return float(omega[tail_energy > relative_error**2 * tail_energy[-1]][0])
