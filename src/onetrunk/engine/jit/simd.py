"""A SIMD vector of 16 float32 values, for use in kernels.

Vectors support `+`, `-` and `*` with other vectors and with scalars. LLVM maps them onto the vector
registers that the processor has.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import float32, types, void
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from onetrunk.engine.jit.decorators import inline

SIMD_WIDTH = 16

type Float32x16 = Any

_FLOATS, _INTEGERS = (
    ir.VectorType(ir.FloatType(), SIMD_WIDTH),
    ir.VectorType(ir.IntType(32), SIMD_WIDTH),
)
_intrinsic: Any = intrinsic  # Untyped, because Numba supplies the first argument.


class _VectorType(types.Type):
    pass


_VECTOR = _VectorType("Float32x16")
register_model(_VectorType)(
    lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, _FLOATS)
)


def _to_vector(context: Any, builder: Any, value: Any, numba_type: Any) -> Any:
    if numba_type == _VECTOR:
        return value
    scalar = context.cast(builder, value, numba_type, float32)
    first = builder.insert_element(_FLOATS(ir.Undefined), scalar, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, _INTEGERS(0))


def _define_binary_operation(operation: Any, emit: Any) -> None:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        return emit(builder, *(_to_vector(context, builder, *pair) for pair in pairs))

    type_callable(operation)(lambda _: lambda a, b: _VECTOR if _VECTOR in (a, b) else None)
    for operand_types in (_VECTOR, _VECTOR), (_VECTOR, types.Number), (types.Number, _VECTOR):
        lower_builtin(operation, *operand_types)(generate_code)


def simd_max(a: Float32x16, b: Float32x16) -> Float32x16:
    """Return the elementwise maximum. Only kernels can call this function."""


_define_binary_operation(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
_define_binary_operation(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=["contract"]))
_define_binary_operation(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
_define_binary_operation(
    simd_max, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b)
)


def _get_element_address(
    context: Any, builder: Any, signature: Any, arguments: Any
) -> tuple[Any, Any]:
    numba_type = signature.args[0]
    data = context.make_array(numba_type)(context, builder, arguments[0]).data
    vector_type = ir.VectorType(context.get_data_type(numba_type.dtype), SIMD_WIDTH)
    return builder.bitcast(builder.gep(data, [arguments[1]]), vector_type.as_pointer()), vector_type


@_intrinsic
def simd_load(_: Any, array: Any, start: Any) -> Any:
    """Return `SIMD_WIDTH` elements of an integer or float32 `array`, from index `start`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, vector_type = _get_element_address(context, builder, signature, arguments)
        elements = builder.load(address, align=4, typ=vector_type)
        return elements if vector_type == _FLOATS else builder.sitofp(elements, _FLOATS)

    return _VECTOR(array, start), generate_code


@_intrinsic
def simd_store(_: Any, array: Any, start: Any, vector: Any) -> Any:
    """Write `vector` into a float32 `array`, from index `start`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, _ = _get_element_address(context, builder, signature, arguments)
        builder.store(arguments[2], address, align=4)

    return void(array, start, vector), generate_code


@_intrinsic
def simd_reduce_max(_: Any, vector: Any) -> Any:
    """Return the maximum element of `vector`."""

    def generate_code(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        name = "llvm.vector.reduce.fmax.v16f32"
        function_type = ir.FunctionType(ir.FloatType(), [_FLOATS])
        function = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(function, arguments, fastmath=["nnan"])

    return float32(vector), generate_code


@_intrinsic
def _decompose_floats(_: Any, vector: Any) -> Any:
    """Return the exponents of `vector` and its mantissas, which are in [1, 2)."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], _INTEGERS)
        exponents = builder.sub(builder.ashr(bits, _INTEGERS(23)), _INTEGERS(127))
        mantissas = builder.or_(builder.and_(bits, _INTEGERS(2**23 - 1)), _INTEGERS(127 << 23))
        parts = builder.sitofp(exponents, _FLOATS), builder.bitcast(mantissas, _FLOATS)
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(_VECTOR, 2)(vector), generate_code


_interpolant = np.polynomial.Chebyshev.interpolate(lambda x: np.log2(1 + x), 6, [0, 1])
_LOG2_COEFFICIENTS = (
    _interpolant.convert(kind=np.polynomial.Polynomial).coef[::-1].astype(np.float32)
)


@inline
def approximate_log2(x: Float32x16) -> Float32x16:
    """Return log2(x) with an absolute error below 3e-6. The result is finite at 0."""
    exponents, mantissas = _decompose_floats(x)
    fractions = mantissas - 1
    polynomial = fractions * _LOG2_COEFFICIENTS[0] + _LOG2_COEFFICIENTS[1]
    for i in range(2, len(_LOG2_COEFFICIENTS)):
        polynomial = polynomial * fractions + _LOG2_COEFFICIENTS[i]
    return exponents + polynomial
