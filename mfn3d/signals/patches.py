"""The sampler and the loss for pixels: square patches, with their error weighted by frequency.

A multiplicative network's frequencies are sums of its filters' frequencies, so few lie near the Nyquist
frequency, and those converge far more slowly. Weighting them up equalizes the convergence rates, and does not
move the minimum of the loss, which is at zero error.
"""

import math
from collections.abc import Iterator

import numpy as np
import torch
from scipy.fft import dct
from torch import Tensor

PATCH_SIDE = 8  # pixels: enough to resolve frequencies, while a batch still holds many patches


def iterate_patch_batches(
    shape: tuple[int, ...], side: int, patch_count: int, generator: torch.Generator
) -> Iterator[Tensor]:
    """Endless batches [about patch_count, side, side, 3] of (frame, row, column) indices into `shape`.

    Each epoch tiles `shape` once, from a random offset and wrapping at the edges. No batch spans two epochs.
    """
    extent = torch.tensor(shape)
    patch_shape = torch.tensor([1, side, side])
    grid_shape = [shape[0], math.ceil(shape[1] / side), math.ceil(shape[2] / side)]
    pixel_offsets = torch.cartesian_prod(torch.arange(1), torch.arange(side), torch.arange(side))
    pixel_offsets = pixel_offsets.view(side, side, 3)
    while True:
        epoch_offset = torch.randint(side, (3,), generator=generator)
        permutation = torch.randperm(math.prod(grid_shape), generator=generator)
        batch_count = max(1, round(len(permutation) / patch_count))
        for patch_indices in permutation.tensor_split(batch_count):
            grid_indices = torch.stack(torch.unravel_index(patch_indices, grid_shape), dim=-1)
            corners = grid_indices * patch_shape + epoch_offset
            yield (corners[:, None, None] + pixel_offsets) % extent


def build_weighted_dct(side: int, emphasis: float) -> Tensor:
    """The matrix [side², side²] from a flattened patch to its DCT, with a weight on each frequency k.

    The squared weight is exp(emphasis ‖k‖²), where k is 1 at the Nyquist frequency.
    """
    frequencies = np.arange(side) / side
    transform_1d = np.exp(emphasis * frequencies**2 / 2) * dct(np.eye(side), norm="ortho")
    return torch.from_numpy(np.kron(transform_1d, transform_1d)).float()
