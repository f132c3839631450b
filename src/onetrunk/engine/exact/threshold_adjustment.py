"""Move fitted thresholds within the gaps between adjacent training values.

No training row changes its branch, so the trees' weights remain valid.
"""

import math

import numpy as np

from onetrunk.engine.exact.ranked_dataset import RankedDataset
from onetrunk.engine.histogram.thresholds import MAX_EXACT_FLOAT32_INTEGER, find_shortest_decimal
from onetrunk.engine.jit.decorators import inline, inner, kernel, to_unsigned
from onetrunk.utils.typing import Array, Float64Array, NodeArray, Record

_FLOAT32_ROUNDING_ERROR = 2.0**-24


@inline
def _find_gap(dataset: RankedDataset, node: Record) -> tuple[int, float, float]:
    """Return the index in `dataset.values` above the threshold, and the values on both sides."""
    info = dataset.features[node.feature]
    low, high = info.first_value, info.first_value + info.value_count
    while low < high:
        middle = (low + high) >> 1
        is_below = dataset.values[to_unsigned(middle)] <= node.threshold
        low, high = (middle + 1, high) if is_below else (low, middle)
    below = dataset.values[low - 1] if low > info.first_value else -np.inf
    above = dataset.values[low] if low < info.first_value + info.value_count else np.inf
    return low, below, above


@inline
def _find_float32_boundary(value: float) -> float:
    """Return the upper bound of the numbers that round to the same float32 as `value`."""
    rounded = np.float32(value)
    boundary = (np.float64(rounded) + np.float64(np.nextafter(rounded, np.float32(np.inf)))) / 2
    return boundary if math.isfinite(boundary) else value


@inner
def _find_comparison_threshold(threshold: float, below: float, above: float) -> float:
    """Return a number near `threshold` that `below` and `above` do not cross in a conversion.

    A conversion to float32, or from float32 to a decimal, keeps a value among the numbers that
    round to the same float32. A small integer is exact in any type.
    """
    is_integer = below == np.floor(below)
    if np.float32(below) == np.float32(above):  # Only a decimal type keeps them apart.
        midpoint = below / 2 + above / 2
        return midpoint if threshold == below < midpoint < above and not is_integer else threshold
    is_exact = is_integer and abs(below) <= MAX_EXACT_FLOAT32_INTEGER
    low = below if is_exact else _find_float32_boundary(below)
    high = -_find_float32_boundary(-above)
    if low <= threshold < high or math.isinf(threshold):
        return threshold
    if low >= high:  # adjacent float32 values
        return high if high < above else np.nextafter(high, -np.inf)
    if threshold < low:
        return find_shortest_decimal(low, min(high, low + _FLOAT32_ROUNDING_ERROR * abs(low)))
    return find_shortest_decimal(max(low, high - _FLOAT32_ROUNDING_ERROR * abs(high)), high)


@kernel
def adjust_node_thresholds(
    dataset: RankedDataset,
    nodes: NodeArray,
    indices: Array,
    should_round: Array,
    rounded_cache: Float64Array,
    reported_thresholds: Float64Array,
) -> None:
    """Replace the threshold of each of `nodes[indices]` by the one that prediction compares with.

    Where `should_round`, it is the shortest decimal in the middle half of its gap, and is also
    written into `reported_thresholds`. `rounded_cache` has a zero for each of `dataset.values`.
    """
    for index in indices:
        node = nodes[index]
        gap, below, above = _find_gap(dataset, node)
        margin = above / 4 - below / 4
        if not (should_round[index] and math.isfinite(margin)):
            node.threshold = _find_comparison_threshold(node.threshold, below, above)
            continue
        if rounded_cache[gap] == 0:
            rounded = find_shortest_decimal(below + margin, above - margin)
            rounded_cache[gap] = _find_comparison_threshold(rounded, below, above)
        node.threshold = reported_thresholds[index] = rounded_cache[gap]
