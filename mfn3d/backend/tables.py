"""Allocation of large tables whose rows are read in random order."""

import math

import numpy as np
import torch
from torch import Tensor

CACHE_LINE_FLOATS = 16


def allocate_table(device: torch.device, *shape: int) -> Tensor:
    """A float32 tensor of zeros. On the CPU, it uses NumPy's huge pages and is aligned to a cache line."""
    if device.type != "cpu":
        return torch.zeros(shape, device=device)
    size = math.prod(shape)
    memory = np.zeros(size + CACHE_LINE_FLOATS, np.float32)
    start = -memory.ctypes.data // memory.itemsize % CACHE_LINE_FLOATS
    return torch.from_numpy(memory[start : start + size].reshape(shape))
