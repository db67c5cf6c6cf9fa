"""Compiling a portable kernel for CUDA. It needs no GPU, and is imported only on a cache miss."""

import dis
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

from numba_cuda_mlir import cuda, types
from numba_cuda_mlir.compiler import compile_result

from mfn3d.backend import cuda_primitives, simd
from mfn3d.backend.cache import is_helper
from mfn3d.backend.cuda_launcher import CompiledKernel, Signature


class EntryPoint(NamedTuple):
    """A function whose parameters are all scalars or pointers, and their Numba types."""

    function: Callable[..., None]
    parameter_types: tuple[Any, ...]


def compile_kernel(
    function: Callable[..., None], threads_per_element: int, signature: Signature, architecture: str
) -> CompiledKernel:
    """The machine code of a portable kernel's `function`, for an `architecture` such as "sm_90"."""
    entry_point = create_entry_point(function, threads_per_element, signature)
    result = compile_result(cuda.jit(entry_point.function, chip=architecture), entry_point.parameter_types)
    return CompiledKernel(result.metadata["func_name"], result.metadata["ptx"], result.metadata["cubin"])


def create_entry_point(
    function: Callable[..., None], threads_per_element: int, signature: Signature
) -> EntryPoint:
    """The function that each thread runs. It takes the element count and then the flattened arguments.

    An array is passed as its address and its dimensions. CUDA has no variadic kernels, so the source of the
    entry point is generated.
    """
    parameters: dict[str, Any] = {"element_count": types.int64}
    arguments = []
    for index, (dtype, dimension_count) in enumerate(signature):
        name, element_type = f"argument_{index}", getattr(types, dtype)
        if dimension_count == 0:
            parameters[name] = element_type
            arguments.append(name)
        else:
            shape = [f"{name}_size_{axis}" for axis in range(dimension_count)]
            parameters[name] = types.CPointer(element_type)
            parameters |= dict.fromkeys(shape, types.int64)
            arguments.append(f"cuda.carray({name}, ({', '.join(shape)},))")
    source = (
        f"def {function.__name__}({', '.join(parameters)}):\n"
        f"    element = cuda.grid(1) // {threads_per_element}\n"
        f"    if element < element_count:\n"
        f"        body(element, element + 1, {', '.join(arguments)})\n"
    )
    namespace = {"__name__": __name__, "cuda": cuda, "body": _translate(function, {})}
    exec(source, namespace)
    return EntryPoint(namespace[function.__name__], tuple(parameters.values()))


def _translate(function: Callable[..., Any], translations: dict[object, Any]) -> Any:
    """A device function with the code of `function`, whose globals are the CUDA versions of its helpers."""
    function = inspect.unwrap(function)
    if function.__module__ == simd.__name__:
        function = getattr(cuda_primitives, function.__name__)
    if function not in translations:
        namespace = dict(function.__globals__)
        for instruction in dis.get_instructions(function):
            name = instruction.argval
            if instruction.opname == "LOAD_GLOBAL" and is_helper(function.__globals__.get(name), function):
                namespace[name] = _translate(function.__globals__[name], translations)
        translations[function] = cuda.jit(device=True)(FunctionType(function.__code__, namespace))
    return translations[function]
