"""The `tiled` recipe's hyperparameters, as functions of the device and of the schedule fraction.

That fraction is the part of the training budget that is spent, whether the budget is in seconds or in steps.
"""

from typing import NamedTuple

import numpy as np
import torch

from mfn3d.backend.devices import choose_batch_size, has_cuda_kernels
from mfn3d.ops.interpolation import Smoothing
from mfn3d.radiance.tiled.grid_refinement import MAX_RESOLUTION

DENSITY_LR = 0.4  # at a higher rate, surfaces become opaque before the views agree on their depth
FEATURE_LR = 0.1
NETWORK_LR = 0.015
FINAL_LR_FRACTION = 0.05

# The weights of the other losses are relative to the squared color error of one ray.
SMOOTHING = Smoothing(log_density=1e-4, features=2.5e-3)
FINAL_DISTORTION_WEIGHT = 0.1  # from the start, it would condense the initial fog in front of each camera

# Without silhouettes, a textured surface in front of each camera would fit the photographs. So during the
# warm-up, view dependence is phased in and density near a camera is penalized.
WARMUP_FRACTION = 0.4
INITIAL_PROXIMITY_WEIGHT = 1.0  # times the mean error of a ray, which is what such a surface would remove
NEAR_RANGE = 0.3  # of the box's depth
INITIAL_ALPHA_WEIGHT = 0.3  # it rises to 1. At 1 from the start, all the fog would become opaque at once
PRIOR_WEIGHTS = (0.1, 0.03)  # before and after the warm-up: less lets plain floors warp, and more blurs edges

# A hit is a ray that has samples. A coarse grid learns as well from fewer in a step.
INITIAL_HIT_FRACTION, HIT_RAMP_FRACTION = 0.25, 0.3


class Schedule(NamedTuple):
    """The hyperparameters of one step."""

    density_lr: float
    feature_lr: float
    network_lr: float
    view_gain: float
    alpha_weight: float
    distortion_weight: float
    prior_weight: float
    proximity_weight: float


class Limits(NamedTuple):
    """The largest batch and model for a device."""

    hit_count: int  # in a step
    cell_count: int
    resolution: int


# The model is about 15 MB on disk, and refining it takes under a gigabyte.
DEFAULT_LIMITS = Limits(hit_count=8192, cell_count=1_400_000, resolution=768)
CUDA_HITS_PER_MULTIPROCESSOR = 512  # several times the rays that it can hold at once
CUDA_BYTES_PER_CELL = 500  # with its nodes, their optimizer state and the previous grid
MAX_CUDA_CELL_COUNT = 6_000_000  # bounds the file size and the time to save


def choose_limits(device: torch.device) -> Limits:
    if not has_cuda_kernels(device):
        return DEFAULT_LIMITS
    multiprocessor_count = torch.cuda.get_device_properties(device).multi_processor_count
    return Limits(
        hit_count=max(CUDA_HITS_PER_MULTIPROCESSOR * multiprocessor_count, DEFAULT_LIMITS.hit_count),
        cell_count=min(choose_batch_size(device, CUDA_BYTES_PER_CELL), MAX_CUDA_CELL_COUNT),
        resolution=MAX_RESOLUTION,
    )


def compute_schedule(fraction: float, has_silhouettes: bool) -> Schedule:
    decay = FINAL_LR_FRACTION**fraction
    warmup = min(fraction / WARMUP_FRACTION, 1)
    guidance = 0 if has_silhouettes else 1 - warmup
    return Schedule(
        density_lr=DENSITY_LR * decay,
        feature_lr=FEATURE_LR * decay,
        network_lr=NETWORK_LR * decay,
        view_gain=warmup,
        alpha_weight=1 - (1 - INITIAL_ALPHA_WEIGHT) * guidance,
        distortion_weight=FINAL_DISTORTION_WEIGHT * fraction,
        prior_weight=float(np.interp(warmup, [0, 1], PRIOR_WEIGHTS)),
        proximity_weight=INITIAL_PROXIMITY_WEIGHT * guidance,
    )


def compute_hit_count(fraction: float, limits: Limits) -> float:
    """The target number of hits in a step."""
    return limits.hit_count * float(np.interp(fraction, [0, HIT_RAMP_FRACTION], [INITIAL_HIT_FRACTION, 1]))
