"""A barrier for threads that run one kernel together.

The barrier is an int64 array: the number of arrivals so far, then a flag that cancels the start.
"""

import sys
from typing import Any

import numpy as np
from llvmlite import ir
from numba import int64, void
from numba.core import cgutils
from numba.extending import intrinsic

from onetrunk.engine.jit.decorators import inner
from onetrunk.utils.typing import Int64Array

ARRIVALS, IS_CANCELLED = range(2)
_SPINS_BEFORE_YIELD = 2000
_YIELD_FUNCTION = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
_intrinsic: Any = intrinsic  # It supplies the first argument itself.


def allocate_barrier() -> Int64Array:
    return np.zeros(2, np.int64)


@_intrinsic
def _add_atomically(_: Any, array: Any) -> Any:
    """Add 1 to the first element, and return its earlier value."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        return builder.atomic_rmw("add", data, ir.IntType(64)(1), "seq_cst")

    return int64(array), generate


@_intrinsic
def _load_atomically(_: Any, array: Any) -> Any:
    """Return the first element."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        return builder.load_atomic(data, "acquire", 8)

    return int64(array), generate


@_intrinsic
def _yield_processor(_: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, _arguments: Any) -> None:
        function_type = ir.FunctionType(cgutils.int32_t, [])
        builder.call(
            cgutils.get_or_insert_function(builder.module, function_type, _YIELD_FUNCTION), []
        )

    return void(), generate


@inner
def wait_for_threads(barrier: Int64Array, thread_count: int) -> bool:
    """Return True once all threads have arrived, or False if the first barrier is cancelled."""
    if thread_count == 1:
        return True
    target, spins = (_add_atomically(barrier) // thread_count + 1) * thread_count, 0
    while _load_atomically(barrier) < target:
        spins += 1
        if spins > _SPINS_BEFORE_YIELD:
            if target == thread_count and _load_atomically(barrier[IS_CANCELLED:]):
                return False
            _yield_processor()
    return True
