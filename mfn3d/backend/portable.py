"""Kernels with one source for the CPU and CUDA.

A portable kernel is a function `(start, stop, *arguments)` that processes the elements in that range. On the
CPU, Numba compiles it and each thread gets a long range. On CUDA, numba-cuda-mlir compiles it and each range
has one element: one thread runs it for a scalar kernel, and one thread for each lane for a vector kernel.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor

from mfn3d.backend.cuda_launcher import Argument, launch_on_cuda
from mfn3d.backend.kernels import THREAD_COUNT, kernel, parallel_for
from mfn3d.backend.simd import SIMD_WIDTH

SCATTER_RANGES_PER_THREAD = 2  # more would balance the load better, but each range reads all the elements


class PortableKernel:
    """A kernel whose arguments are contiguous tensors on one device, ints (int64) and floats (float32)."""

    def __init__(self, function: Callable[..., None], threads_per_element: int) -> None:
        self.function = function
        self.threads_per_element = threads_per_element
        self.cpu_function = kernel(function)

    def launch(self, count: int, *arguments: Argument, grain: int = 1024) -> None:
        """Process `count` elements. A CPU thread gets at least `grain` at a time. CUDA does not block."""
        if _is_on_cpu(arguments):
            parallel_for(self.cpu_function, count, *map(to_cpu_argument, arguments), grain=grain)
        else:
            launch_on_cuda(self.function, self.threads_per_element, count, arguments)

    def launch_scatter(self, count: int, row_count: int, *arguments: Argument) -> None:
        """Process `count` elements that add to shared tables with `row_count` rows.

        The function is `(start, stop, first_row, stop_row, *arguments)`, and writes only the rows in its
        range. A CPU thread gets all the elements and its own rows, so the sums are reproducible. A CUDA
        thread gets one element and all the rows, and its additions are atomic.
        """
        if not _is_on_cpu(arguments):
            launch_on_cuda(self.function, self.threads_per_element, count, (0, row_count, *arguments))
            return
        cpu_arguments = [to_cpu_argument(argument) for argument in arguments]

        def scatter_rows(first_row: int, stop_row: int) -> None:
            self.cpu_function(0, count, first_row, stop_row, *cpu_arguments)

        range_count = 1 if THREAD_COUNT == 1 else SCATTER_RANGES_PER_THREAD * THREAD_COUNT
        parallel_for(scatter_rows, row_count, grain=max(row_count // range_count, 1))


def scalar_kernel(function: Callable[..., None]) -> PortableKernel:
    """Decorate a portable kernel that uses no function of `simd`."""
    return PortableKernel(function, threads_per_element=1)


def vector_kernel(function: Callable[..., None]) -> PortableKernel:
    """Decorate a portable kernel that computes on the vectors of `simd`."""
    return PortableKernel(function, threads_per_element=SIMD_WIDTH)


def to_cpu_argument(argument: Argument) -> Any:
    """`argument` as the Numba function takes it. An array shares its tensor's memory."""
    if isinstance(argument, Tensor):
        return argument.detach().numpy()
    return np.float32(argument) if isinstance(argument, float) else argument


def _is_on_cpu(arguments: tuple[Argument, ...]) -> bool:
    """Whether the tensors in `arguments` are on the CPU. It raises unless a kernel can take them."""
    tensors = [argument for argument in arguments if isinstance(argument, Tensor)]
    if not all(tensor.is_contiguous() and tensor.device == tensors[0].device for tensor in tensors):
        raise ValueError("The tensors of a kernel must be contiguous and on one device.")
    return tensors[0].is_cpu
