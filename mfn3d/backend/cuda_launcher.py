"""Launching a portable kernel on torch's current CUDA stream, through the driver API.

A launch passes only addresses and scalars and never synchronizes, so a CUDA graph can capture it.
"""

import ctypes
import math
from collections.abc import Callable, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mfn3d.backend.cache import hash_file, load_or_create

type Argument = Tensor | int | float
type Signature = tuple[tuple[str, int], ...]  # each argument's dtype and number of dimensions, 0 for a scalar

BLOCK_SIZE = 128  # threads: whole warps, and few enough that a long ray does not hold many idle ones
COMPILER_FILES = [Path(__file__).with_name(name) for name in ("cuda_compiler.py", "cuda_primitives.py")]


class CompiledKernel(NamedTuple):
    name: str  # of the entry point
    ptx: str
    cubin: bytes


def launch_on_cuda(
    function: Callable[..., None], threads_per_element: int, count: int, arguments: Sequence[Argument]
) -> None:
    """Enqueue `function` for `count` elements, on the device of the tensors in `arguments`."""
    if count == 0:
        return
    device = next(argument.device for argument in arguments if isinstance(argument, Tensor))
    parameters = [ctypes.c_int64(count), *flatten_arguments(arguments)]
    addresses = (ctypes.c_void_p * len(parameters))(*map(ctypes.addressof, parameters))
    grid_shape = math.ceil(count * threads_per_element / BLOCK_SIZE), 1, 1
    block_shape = BLOCK_SIZE, 1, 1
    with torch.cuda.device(device):
        call_driver("cuCtxSetCurrent", _get_context(device.index))  # a new thread has none
        handle = _load_function(function, threads_per_element, get_signature(arguments), device)
        stream = torch.cuda.current_stream(device).cuda_stream
        call_driver(
            "cuLaunchKernel", handle, *grid_shape, *block_shape, 0, stream, ctypes.addressof(addresses), 0
        )


def get_signature(arguments: Sequence[Argument]) -> Signature:
    signature = []
    for argument in arguments:
        if isinstance(argument, Tensor):
            signature.append((str(argument.dtype).removeprefix("torch."), argument.ndim))
        else:
            signature.append(("float32" if isinstance(argument, float) else "int64", 0))
    return tuple(signature)


def flatten_arguments(arguments: Sequence[Argument]) -> list[Any]:
    """The C values of `arguments`, in the order of an entry point's parameters."""
    values: list[Any] = []
    for argument in arguments:
        if isinstance(argument, Tensor):
            values += [ctypes.c_void_p(argument.data_ptr()), *map(ctypes.c_int64, argument.shape)]
        else:
            values.append(
                ctypes.c_float(argument) if isinstance(argument, float) else ctypes.c_int64(argument)
            )
    return values


def call_driver(name: str, *arguments: object) -> Any:
    """Call the driver function `name`, and return its output, if it has one."""
    from cuda.bindings import driver

    status, *outputs = getattr(driver, name)(*arguments)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"{name} failed with {status.name}.")
    return outputs[0] if outputs else None


@cache
def _get_context(device_index: int) -> Any:
    """The primary context of a device, which torch uses too."""
    return call_driver("cuDevicePrimaryCtxRetain", call_driver("cuDeviceGet", device_index))


@cache
def _load_function(
    function: Callable[..., None], threads_per_element: int, signature: Signature, device: torch.device
) -> Any:
    """The driver's handle of the compiled `function`, in the current context."""
    major, minor = torch.cuda.get_device_capability(device)
    options = threads_per_element, signature, f"sm_{major}{minor}"

    def compile_function() -> CompiledKernel:
        from mfn3d.backend.cuda_compiler import compile_kernel

        return compile_kernel(function, *options)

    key = options, version("numba-cuda-mlir"), *map(hash_file, COMPILER_FILES)
    compiled = load_or_create(function, key, compile_function)
    module = call_driver("cuModuleLoadData", compiled.cubin)
    return call_driver("cuModuleGetFunction", module, compiled.name.encode())
