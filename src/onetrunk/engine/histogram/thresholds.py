"""Choose round thresholds near the quantiles of a feature."""

import math

import numpy as np

from onetrunk.engine.jit.decorators import inner, kernel
from onetrunk.utils.typing import Array

_FLOAT32_EPSILON = 2.0**-23
MAX_EXACT_FLOAT32_INTEGER = 2.0**24
_MAX_EXACT_POWER_OF_TEN = 22
_CALENDAR_UNITS = ("s", "m", "h", "D", "M", "Y")
_MAX_TIMESTAMP = 9e12  # seconds; NumPy's datetimes overflow beyond it


def select_anchors(values: Array, weights: Array | None, max_bins: int) -> Array:
    """Return at most `max_bins` distinct ones of the sorted `values`, denser in the tails."""
    is_first = np.ones(len(values), bool)
    is_first[1:] = values[1:] != values[:-1]
    if np.count_nonzero(is_first) <= max_bins:
        return values[is_first]
    uniform = np.linspace(0, 1, max_bins)
    levels = (uniform + (1 - np.cos(np.pi * uniform)) / 2) / 2
    if weights is None:
        indices = np.ceil(levels * len(values)).astype(int) - 1
    else:
        cumulative = weights.cumsum()
        indices = cumulative.searchsorted(levels * cumulative[-1])
    return np.unique(values[indices.clip(0, len(values) - 1)])


def find_decimal_thresholds(values: Array, anchors: Array) -> Array:
    """Return the shortest decimal from each anchor up to, but excluding, the next.

    A threshold keeps clear of the observed `values`, so that none crosses it when rounded to
    float32. It may equal a small integer, which is exact in any type.
    """
    thresholds = np.empty(max(0, len(anchors) - 1))
    _fill_decimal_thresholds(values, anchors, thresholds)
    return thresholds


def find_date_thresholds(anchors: Array) -> Array:
    """Return the start of a year, else of a month, day and so on, between adjacent `anchors`."""
    low, high = anchors[:-1], anchors[1:]
    thresholds = low.copy()
    seconds = np.floor((low / 2 + high / 2).clip(-_MAX_TIMESTAMP, _MAX_TIMESTAMP))
    for unit in _CALENDAR_UNITS:
        start = seconds.astype("M8[s]").astype(f"M8[{unit}]")
        for candidate in (start + np.ones((), f"m8[{unit}]"), start):
            rounded = candidate.astype("M8[s]").astype(np.float64)
            thresholds = np.where((low <= rounded) & (rounded < high), rounded, thresholds)
    return thresholds


@inner
def find_shortest_decimal(low: float, high: float) -> float:
    """Return the multiple of the largest power of ten, or half of one, in [low, high)."""
    if low <= 0 < high:
        return 0.0
    middle = low / 2 + high / 2
    if not math.isfinite(middle):
        return low if math.isfinite(low) else np.nextafter(high, low)
    exponent = math.ceil(math.log10(max(abs(low), abs(high))))
    for digit in range(16):
        power = exponent - 1 - digit
        if abs(power) > _MAX_EXACT_POWER_OF_TEN:
            break
        scale = 10.0 ** abs(power)  # Exact, so the product or quotient is correctly rounded.
        for multiple in (10.0, 5.0, 1.0):
            step = multiple * scale if power >= 0 else multiple / scale
            digits = multiple * np.ceil(middle / step - 0.5)
            candidate = digits * scale if power >= 0 else digits / scale
            if low <= candidate < high:
                return candidate
    return middle if middle < high else low


@kernel
def _fill_decimal_thresholds(values: Array, anchors: Array, thresholds: Array) -> None:
    position = 0
    for index in range(len(thresholds)):
        threshold = find_shortest_decimal(anchors[index], anchors[index + 1])
        while values[position + 1] <= threshold:
            position += 1
        below, above = values[position], values[position + 1]
        is_exact = threshold == np.floor(threshold) and abs(threshold) <= MAX_EXACT_FLOAT32_INTEGER
        margin = min(_FLOAT32_EPSILON * abs(threshold), above / 4 - below / 4)
        is_clear = below + margin <= threshold <= above - margin
        if not (is_clear or (is_exact and threshold == below)):
            threshold = find_shortest_decimal(below + margin, above - margin)
        thresholds[index] = threshold
