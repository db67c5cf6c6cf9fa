"""A SIMD vector of floats for Numba kernels on the CPU.

Numba vectorizes long loops, but not straight-line code on a tile's 16 features. LLVM lowers this type to the
instructions that the processor has: AVX-512, AVX2, NEON or scalars. `cuda_primitives` has the CUDA versions
of the functions here.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, njit, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

SIMD_WIDTH = 16  # one AVX-512 register; tiles of 20 or 32 features were no more accurate
LLVM_VECTOR_TYPE = ir.VectorType(ir.FloatType(), SIMD_WIDTH)
FASTMATH_FLAGS = ("contract", "nsz")
# In a kernel, a Python float is a float64, which consumer GPUs process 32 to 64 times slower than a float32.
ZERO, HALF, ONE, TWO = np.float32(0), np.float32(0.5), np.float32(1), np.float32(2)

type SimdVector = Any  # the annotation of a vector, which exists only in compiled code
type Intrinsic = tuple[Any, Callable[..., Any]]  # a signature, and the function that emits its instructions


class SimdType(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"float32x{SIMD_WIDTH}")


SIMD_TYPE = SimdType()
register_model(SimdType)(
    lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, LLVM_VECTOR_TYPE)
)
JIT_OPTIONS: dict[str, Any] = {
    "fastmath": set(FASTMATH_FLAGS),
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}
# Functions with these decorators exist only in compiled code, where their Python signatures do not apply.
inlined: Callable[..., Callable[..., Any]] = njit(forceinline=True, **JIT_OPTIONS)
intrinsic: Callable[..., Callable[..., Any]] = extending.intrinsic


def _emit_broadcast(context: Any, builder: Any, value: Any, numba_type: Any) -> Any:
    """`value` as a vector: a scalar is copied to every lane."""
    if numba_type == SIMD_TYPE:
        return value
    index_type = ir.IntType(32)
    scalar = context.cast(builder, value, numba_type, types.float32)
    vector = builder.insert_element(LLVM_VECTOR_TYPE(None), scalar, index_type(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(index_type, SIMD_WIDTH)(None))


def _register_operator(operation: Callable[..., Any], instruction: str) -> None:
    """Define `operation` on two vectors, and on a vector and a scalar, as an LLVM `instruction`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left = _emit_broadcast(context, builder, values[0], signature.args[0])
        right = _emit_broadcast(context, builder, values[1], signature.args[1])
        return getattr(builder, instruction)(left, right, flags=FASTMATH_FLAGS)

    def infer_type(left: Any, right: Any) -> SimdType | None:
        return SIMD_TYPE if SIMD_TYPE in (left, right) else None

    type_callable(operation)(lambda context: infer_type)
    for left_type, right_type in (SimdType, SimdType), (SimdType, types.Number), (types.Number, SimdType):
        lower_builtin(operation, left_type, right_type)(emit)


for _name, _instruction in ("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv"):
    _register_operator(getattr(operator, _name), _instruction)
    _register_operator(getattr(operator, f"i{_name}"), _instruction)


def _emit_row_pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """The address of a row, where the first two `values` are the table and the row's index."""
    table = context.make_array(signature.args[0])(context, builder, values[0])
    row = context.cast(builder, values[1], signature.args[1], types.intp)
    pointer = builder.gep(table.data, [builder.mul(row, row.type(SIMD_WIDTH))])
    return builder.bitcast(pointer, LLVM_VECTOR_TYPE.as_pointer())


def _emit_llvm_call(builder: Any, name: str, result_type: Any, *values: Any) -> Any:
    function_type = ir.FunctionType(result_type, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.{name}.v{SIMD_WIDTH}f32")
    return builder.call(function, values, fastmath=("reassoc",))


@intrinsic
def splat(typing_context: Any, scalar: Any) -> Intrinsic:
    """A vector with `scalar` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _emit_broadcast(context, builder, values[0], scalar)

    return SIMD_TYPE(scalar), emit


@intrinsic
def load(typing_context: Any, table: Any, row: Any) -> Intrinsic:
    """A `row` of a contiguous float32 `table` [..., SIMD_WIDTH], whose leading axes are flattened."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_emit_row_pointer(context, builder, signature, values), align=4)

    return SIMD_TYPE(table, row), emit


@intrinsic
def store(typing_context: Any, table: Any, row: Any, vector: Any) -> Intrinsic:
    """Write `vector` to the row that `load` reads."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _emit_row_pointer(context, builder, signature, values), align=4)

    return types.void(table, row, vector), emit


@intrinsic
def reduce_sum(typing_context: Any, vector: Any) -> Intrinsic:
    """The sum of the lanes of `vector`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        scalar_type = ir.FloatType()
        return _emit_llvm_call(builder, "vector.reduce.fadd", scalar_type, scalar_type(0), values[0])

    return types.float32(vector), emit


@intrinsic
def get_lane(typing_context: Any, vector: Any, lane: Any) -> Intrinsic:
    """The scalar in one `lane` of `vector`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(values[0], values[1])

    return types.float32(vector, lane), emit


@intrinsic
def round_lanes(typing_context: Any, vector: Any) -> Intrinsic:
    """The nearest integer in each lane of `vector`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _emit_llvm_call(builder, "rint", LLVM_VECTOR_TYPE, values[0])

    return SIMD_TYPE(vector), emit


@intrinsic
def sqrt(typing_context: Any, vector: Any) -> Intrinsic:
    """The square root of each lane of `vector`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _emit_llvm_call(builder, "sqrt", LLVM_VECTOR_TYPE, values[0])

    return SIMD_TYPE(vector), emit


@inlined
def add_row(table: np.ndarray, row: int, vector: SimdVector) -> None:
    """Add `vector` to a `row` of `table`. It is atomic only on CUDA: on the CPU, one thread owns the row."""
    store(table, row, load(table, row) + vector)


@inlined
def add_scalar(array: np.ndarray, index: Any, value: float) -> None:
    """Add `value` to `array[index]` once, from a vector kernel. It is as atomic as `add_row`."""
    array[index] += value


@inlined
def sync_lanes() -> None:
    """Order the lanes' memory accesses. It is needed only on CUDA, where each lane is a thread."""


@inlined
def sincos(angle: SimdVector) -> tuple[SimdVector, SimdVector]:
    """The sine and cosine of `angle`, to float32 precision, from Taylor series at half the reduced angle."""
    half = angle * 0.5 - round_lanes(angle * (0.5 / math.pi)) * math.pi
    x = half * half
    sine = half * (1 + x * (-1 / 6 + x * (1 / 120 + x * (-1 / 5040 + x * (1 / 362880 - x * (1 / 39916800))))))
    cosine = 1 + x * (-1 / 2 + x * (1 / 24 + x * (-1 / 720 + x * (1 / 40320 - x * (1 / 3690000)))))
    return 2 * sine * cosine, 1 - 2 * sine * sine


@inlined
def exp(exponent: SimdVector) -> SimdVector:
    """The fourth power of a Taylor series. It has float32 precision for an `exponent` within ±2."""
    x = exponent * 0.25
    root = 1 + x * (
        1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720 + x * (1 / 5040))))))
    )
    square = root * root
    return square * square
