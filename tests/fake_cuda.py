"""A fake CUDA device, which computes on the CPU and raises the errors that a real one raises."""

from contextlib import ExitStack, nullcontext
from functools import cache
from types import SimpleNamespace
from unittest.mock import patch

import torch
from cuda_graph_emulator import EmulatedGraph
from cuda_thread_emulator import emulate_cuda_threads
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

from mfn3d.backend import devices, portable
from mfn3d.backend.kernels import kernel
from mfn3d.backend.portable import _is_on_cpu as is_on_cpu

CPU, CUDA = torch.device("cpu"), torch.device("cuda")
UNCHECKED_FUNCTIONS = ("_parse_to", "__set__", "_has_compatible_shallow_copy_type", "device")
TRANSFER_FUNCTIONS = ("to", "copy_", "as_tensor")


class FakeGenerator(torch.Generator):
    def __new__(cls, device=CPU):
        return super().__new__(cls)


class FakeStream:
    cuda_stream = 0

    def __init__(self, device=None):
        pass

    def wait_stream(self, stream):
        pass


class FakeCudaMode(TorchFunctionMode):
    """Tracks which storages would be in device memory.

    `kernels` says how portable kernels run. With "elements", the CPU's machine code processes one element at
    a time, and with "threads", the CUDA source is interpreted, slowly. With None, the device has no kernels,
    and operations use their PyTorch references, as they do on MPS.
    """

    def __init__(self, kernels="elements"):
        super().__init__()
        self.kernels = kernels
        self.storages = {}  # referenced, so that no address is reused

    def __enter__(self):
        cuda_attributes = {
            "is_available": lambda: True,
            "is_current_stream_capturing": lambda: False,
            "get_device_name": lambda device: "fake",
            "get_device_properties": lambda device: SimpleNamespace(
                total_memory=2e9, multi_processor_count=1
            ),
            "Stream": FakeStream,
            "current_stream": FakeStream,
            "stream": nullcontext,
            "CUDAGraph": EmulatedGraph,
            "graph": EmulatedGraph.capture,
        }
        missing_requirement = None if self.kernels else "a real device"
        contexts = [
            patch.multiple(torch.cuda, **cuda_attributes),
            patch.object(torch, "Generator", FakeGenerator),
            # Optimizers query the stream of the current accelerator, which would initialize the driver.
            patch.object(torch.accelerator, "current_accelerator", return_value=None),
            patch.object(devices, "_find_missing_requirement", return_value=missing_requirement),
        ]
        if self.kernels == "threads":
            contexts.append(emulate_cuda_threads())
        else:
            contexts.append(patch.object(portable, "launch_on_cuda", _launch_elements))
        if self.kernels:  # also for the launches in a backward pass, during which this mode is inactive
            contexts.append(patch.object(portable, "_is_on_cpu", self._is_on_cpu))
        self._patches = ExitStack()
        for context in contexts:
            self._patches.enter_context(context)
        return super().__enter__()

    def __exit__(self, *exception_info):
        self._patches.close()
        return super().__exit__(*exception_info)

    def holds(self, value):
        """Whether `value` is a tensor in device memory."""
        return isinstance(value, Tensor) and value.untyped_storage()._cdata in self.storages

    def _is_on_cpu(self, arguments):
        return is_on_cpu(arguments) and not any(map(self.holds, arguments))

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        name = getattr(function, "__name__", "")
        leaves = tree_leaves((args, kwargs))
        has_device_operand = any(map(self.holds, leaves))
        if has_device_operand and name == "__get__":
            attributes = {"device": CUDA, "is_cpu": False}
            if function.__self__.__name__ in attributes:
                return attributes[function.__self__.__name__]
        if name in UNCHECKED_FUNCTIONS:
            return function(*args, **kwargs)
        if has_device_operand and name in ("numpy", "__array__"):
            raise TypeError("A CUDA tensor cannot be converted to an array.")
        if EmulatedGraph.capturing and has_device_operand and name in ("cpu", "tolist"):
            raise RuntimeError(f"{name} is not permitted while a stream is capturing.")
        if has_device_operand and (name == "cpu" or (name == "to" and _contains_device(leaves, "cpu"))):
            return function(*args, **kwargs).clone()

        is_transfer = name in TRANSFER_FUNCTIONS
        operands = [args[0], *args[2:]] if name in ("__getitem__", "__setitem__") else leaves
        has_host_operand = any(isinstance(x, Tensor) and x.ndim and not self.holds(x) for x in operands)
        if has_device_operand and has_host_operand and not is_transfer:
            raise RuntimeError(f"{name} was given tensors on both the CPU and CUDA.")
        args, kwargs = tree_map(lambda x: CPU if _contains_device([x], "cuda") else x, (args, kwargs))
        result = function(*args, **kwargs)
        if (has_device_operand or _contains_device(leaves, "cuda")) and name != "copy_":
            if is_transfer and not self.holds(result):
                result = result.clone()
            for tensor in tree_leaves(result):
                if isinstance(tensor, Tensor):
                    self.storages[tensor.untyped_storage()._cdata] = tensor.untyped_storage()
        return result


def _contains_device(values, device_type):
    return any(isinstance(value, torch.device) and value.type == device_type for value in values)


def _launch_elements(function, threads_per_element, count, arguments):
    """Run a portable kernel on ranges of one element, as CUDA does, in reverse order."""
    with torch._C.DisableTorchFunction():
        cpu_arguments = [portable.to_cpu_argument(argument) for argument in arguments]

    def launch():
        cpu_function = _compile_for_cpu(function)
        for element in reversed(range(count)):
            cpu_function(element, element + 1, *cpu_arguments)

    launch()
    if EmulatedGraph.capturing:
        EmulatedGraph.capturing.operations.append(launch)


_compile_for_cpu = cache(kernel)
