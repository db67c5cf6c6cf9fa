"""The CUDA driver and a GPU's threads, emulated in Python.

It interprets a kernel's CUDA entry point and primitives with the parameters that the launcher packed. Each
thread of a warp runs until it needs the others, so a missing `sync_lanes` gives a wrong result.
"""

import ctypes
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
import torch

from mfn3d.backend import cuda_launcher

WARP_SIZE = 32


@contextmanager
def emulate_cuda_threads():
    """Run every launch of a portable kernel on a fake CUDA device in the emulator."""
    cuda_compiler = pytest.importorskip("mfn3d.backend.cuda_compiler")
    cuda = EmulatedCuda()

    def load_function(function, threads_per_element, signature, device):
        return cuda_compiler.create_entry_point(function, threads_per_element, signature)

    def call_driver(name, *arguments):
        if name == "cuLaunchKernel":
            entry_point, block_count, _, _, block_size, *_, parameters_address, _ = arguments
            parameters = _unpack_parameters(parameters_address, entry_point.parameter_types)
            cuda.run_grid(lambda: entry_point.function(*parameters), block_count, block_size)

    libdevice = SimpleNamespace(fast_sinf=np.sin, fast_cosf=np.cos, fast_expf=np.exp)
    with ExitStack() as patches:
        patches.enter_context(patch.object(cuda_compiler, "cuda", cuda))
        patches.enter_context(patch.multiple(cuda_compiler.cuda_primitives, cuda=cuda, libdevice=libdevice))
        launcher_functions = {"call_driver": call_driver, "_load_function": load_function, "_get_context": id}
        patches.enter_context(patch.multiple(cuda_launcher, **launcher_functions))
        patches.enter_context(patch.object(torch.cuda, "device", nullcontext))
        yield


class EmulatedCuda:
    """The parts of the `cuda` module that kernels use."""

    def __init__(self):
        self.threadIdx = SimpleNamespace(x=0)
        self.atomic = SimpleNamespace(add=np.add.at)
        self._thread_index = 0
        self._greenlet = pytest.importorskip("greenlet")

    def jit(self, device):
        return lambda function: function

    def grid(self, dimension_count):
        return self._thread_index

    def carray(self, pointer, shape):
        return np.ctypeslib.as_array(pointer, shape) if all(shape) else np.empty(shape, pointer._type_)

    def shfl_sync(self, mask, value, lane):
        assert mask >> lane & 1, "The source lane is not in the member mask."
        return self._exchange(mask, value)[lane]

    def shfl_xor_sync(self, mask, value, lane_mask):
        return self.shfl_sync(mask, value, self.threadIdx.x % WARP_SIZE ^ lane_mask)

    def syncwarp(self, mask):
        self._exchange(mask, None)

    def run_grid(self, function, block_count, block_size):
        """Run the warps in reverse, so that no result can depend on their natural order."""
        for first_thread in reversed(range(0, block_count * block_size, WARP_SIZE)):
            threads = {lane: self._greenlet.greenlet(lambda _: function()) for lane in range(WARP_SIZE)}
            values = {}
            while threads:
                requests = {}
                for lane, thread in threads.items():
                    self._thread_index = first_thread + lane
                    self.threadIdx.x = self._thread_index % block_size
                    requests[lane] = thread.switch(values)
                threads = {lane: thread for lane, thread in threads.items() if not thread.dead}
                values = {lane: requests[lane][1] for lane in threads}
                masks = {lane: requests[lane][0] for lane in threads}
                for mask in set(masks.values()):
                    waiting_lanes = sum(1 << lane for lane in masks if masks[lane] == mask)
                    assert waiting_lanes == mask, "The lanes of a member mask have diverged."

    def _exchange(self, mask, value):
        """Wait for the lanes in `mask`, and return their values by lane."""
        return self._greenlet.getcurrent().parent.switch((mask, value))


def _unpack_parameters(address, parameter_types):
    """The values of a launch's parameters, given the `address` of the array of their addresses."""
    addresses = (ctypes.c_void_p * len(parameter_types)).from_address(address)
    parameters = []
    for value_address, numba_type in zip(addresses, parameter_types, strict=True):
        if hasattr(numba_type, "dtype"):
            pointer_type = ctypes.POINTER(np.ctypeslib.as_ctypes_type(numba_type.dtype.name))
            parameters.append(pointer_type.from_address(value_address))
        else:
            value = np.ctypeslib.as_ctypes_type(numba_type.name).from_address(value_address).value
            parameters.append(np.dtype(numba_type.name).type(value))
    return parameters
