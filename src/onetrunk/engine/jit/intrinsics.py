"""Processor instructions that Numba does not expose."""

from typing import Any

from llvmlite import ir
from numba import int64, void
from numba.core import cgutils
from numba.extending import intrinsic

_intrinsic: Any = intrinsic  # Untyped, because Numba supplies the first argument.


@_intrinsic
def count_bits(_: Any, word: Any) -> Any:
    """Return the number of set bits in a 64-bit word."""
    return int64(word), lambda _context, builder, _signature, arguments: builder.ctpop(arguments[0])


@_intrinsic
def prefetch(_: Any, array: Any) -> Any:
    """Prefetch the first elements of `array` into the cache."""

    def generate_code(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        flags = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # read, high locality, data cache
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [builder.bitcast(data, cgutils.voidptr_t), *flags])

    return void(array), generate_code
