"""The kernel that computes each loss's derivatives with respect to the raw score."""

import numpy as np

from onetrunk.engine.jit.decorators import inline, kernel
from onetrunk.utils.typing import Float64Array

SQUARED_ERROR, POISSON, GAMMA, QUANTILE, LOGISTIC, SOFTMAX = range(6)
_LOG2_E, _LN_2 = 1.4426950408889634, 0.6931471805599453
_ROUNDING_SHIFT = 1.5 * 2.0**52 + 1023  # Adding it leaves a biased exponent in the lowest bits.
_MAX_EXPONENT = 80.0
_QUANTILE_SMOOTHING = 0.1  # in deviations of the target


@inline
def _exp(x: float) -> float:
    """Return e^x to 9 digits. Unlike the C library's function, it vectorizes."""
    x = x if x < _MAX_EXPONENT else _MAX_EXPONENT
    x = x if x > -_MAX_EXPONENT else -_MAX_EXPONENT
    shifted = x * _LOG2_E + _ROUNDING_SHIFT
    r = x - (shifted - _ROUNDING_SHIFT) * _LN_2
    power = np.int64(np.float64(shifted).view(np.int64) << 52).view(np.float64)
    r2 = r * r
    high = 1 / 24 + r * (1 / 120) + r2 * (1 / 720 + r * (1 / 5040) + r2 * (1 / 40320))
    return power * (1 + r + r2 * (1 / 2 + r * (1 / 6) + r2 * high))


@kernel
def fill_derivatives(
    loss: int,
    quantile: float,
    y: Float64Array,
    scores: Float64Array,
    start: int,
    gradients: Float64Array,
    hessians: Float64Array,
) -> None:
    """Fill the negative gradients and the expected Hessians of the rows from `start` on.

    All arrays are (outputs, rows), and the last two set the number of rows.
    """
    count = min(gradients.shape[1], y.shape[1] - start)
    if loss == SOFTMAX:
        _fill_softmax(y, scores, start, count, gradients, hessians)
        return
    targets, raw, g, h = y[0, start:], scores[0, start:], gradients[0], hessians[0]
    if loss == LOGISTIC:
        for row in range(count):
            mean = 1 / (1 + _exp(-raw[row]))
            g[row], h[row] = targets[row] - mean, mean * (1 - mean)
    elif loss == POISSON:
        for row in range(count):
            h[row] = _exp(raw[row])
            g[row] = targets[row] - h[row]
    elif loss == GAMMA:
        for row in range(count):
            g[row], h[row] = targets[row] * _exp(-raw[row]) - 1, 1.0
    elif loss == QUANTILE:
        # The pinball loss has no curvature, so take that of a parabola that bounds it.
        spread = np.sqrt(quantile * (1 - quantile))
        for row in range(count):
            residual = targets[row] - raw[row]
            g[row], h[row] = (
                quantile - (residual < 0),
                spread / (abs(residual) + _QUANTILE_SMOOTHING),
            )
    else:
        for row in range(count):
            g[row], h[row] = targets[row] - raw[row], 1.0


@inline
def _fill_softmax(
    y: Float64Array,
    scores: Float64Array,
    start: int,
    count: int,
    gradients: Float64Array,
    hessians: Float64Array,
) -> None:
    totals = hessians[0]
    for row in range(count):
        totals[row] = 0.0
    for output in range(len(y)):
        raw, powers = scores[output, start:], gradients[output]
        for row in range(count):
            powers[row] = _exp(raw[row])
            totals[row] += powers[row]
    for output in range(len(y) - 1, -1, -1):  # The first output overwrites `totals`.
        targets, g, h = y[output, start:], gradients[output], hessians[output]
        for row in range(count):
            mean = g[row] / totals[row]
            g[row], h[row] = targets[row] - mean, mean * (1 - mean)
