"""x·log2(x) of fixed-point weights.

Split searches hold weights as integer multiples of a *unit*. For integer weights the unit is 1, and
x·log2(x) is a table lookup. Other weights are scaled so that a node's total has 46 bits, which
makes sums exact in any order, and use a logarithm with an error below 1e-9.
"""

import math
from typing import NamedTuple

import numpy as np

from onetrunk.engine.jit.decorators import inline, to_unsigned
from onetrunk.engine.tree.node_array import TOLERANCE
from onetrunk.utils.typing import Float64Array

CLASS_BITS = 16  # A packed weight is `fixed_point_weight << CLASS_BITS | class`.
CLASS_MASK = (1 << CLASS_BITS) - 1
WEIGHT_BITS = 62 - CLASS_BITS

_integers = np.arange(1 << 18, dtype=np.float64)
XLOG2X_TABLE = _integers * np.log2(np.maximum(_integers, 1))

_INTERVAL_BITS = 9
_centers = 1 + (np.arange(1 << _INTERVAL_BITS) + 0.5) / (1 << _INTERVAL_BITS)
# For each subinterval of [1, 2), the Taylor polynomial of log2, of degree 2, about its center.
_COEFFICIENTS = np.column_stack([np.log(_centers) - 1.5, 2 / _centers, -0.5 / _centers**2])
_COEFFICIENTS /= math.log(2)
_COEFFICIENTS[:, 0] -= 1023  # the exponent bias


class WeightScale(NamedTuple):
    """The fixed-point representation of one node's weights."""

    is_integer: bool
    unit: float
    xlog2x_table: Float64Array  # XLOG2X_TABLE, which is too large for a compile-time constant


@inline
def log2(x: float) -> float:
    bits = np.float64(x).view(np.int64)
    interval = (bits >> (52 - _INTERVAL_BITS)) & ((1 << _INTERVAL_BITS) - 1)
    mantissa = np.int64((bits & ((1 << 52) - 1)) | (1023 << 52)).view(np.float64)
    polynomial = mantissa * (_COEFFICIENTS[interval, 1] + mantissa * _COEFFICIENTS[interval, 2])
    return (bits >> 52) + _COEFFICIENTS[interval, 0] + polynomial


@inline
def xlog2x(fixed_point_weight: int, scale: WeightScale) -> float:
    """Return x·log2(x) for x = `fixed_point_weight * scale.unit`."""
    if scale.is_integer:
        return scale.xlog2x_table[to_unsigned(fixed_point_weight)]
    weight = fixed_point_weight * scale.unit
    return weight * log2(weight) if weight >= TOLERANCE else 0.0


@inline
def xlog2x_both_sides(part: int, total: int, scale: WeightScale) -> float:
    """Return the sum of `xlog2x` for the fixed-point weights `part` and `total - part`."""
    return xlog2x(part, scale) + xlog2x(total - part, scale)


@inline
def ceil_to_fixed_point(weight: float, scale: WeightScale) -> int:
    """Return the smallest positive fixed-point weight above `weight - TOLERANCE`."""
    return max(1, int(min((weight - TOLERANCE) / scale.unit, 2.0**62)) + 1)
