"""Compute an upper bound of the threshold scores in each block of a long sorted index.

A threshold's *score* is the negative weighted entropy of its two sides. Block 0 holds the highest
keys.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from onetrunk.engine.c45.class_counts import (
    MAX_REGISTER_CLASSES,
    MIN_BLOCK_LENGTH,
    CountBuffers,
    NodeStats,
    add_row_weight,
)
from onetrunk.engine.c45.entropy import CLASS_BITS
from onetrunk.engine.jit.decorators import inline, to_unsigned
from onetrunk.engine.jit.row_packing import ROW_BITS, ROW_MASK
from onetrunk.engine.jit.simd import (
    SIMD_WIDTH,
    Float32x16,
    approximate_log2,
    simd_load,
    simd_max,
    simd_reduce_max,
    simd_store,
)
from onetrunk.utils.typing import Float64Array, Int64Array

# Indexed by whether a threshold is valid. A jump on tied values would be mispredicted.
INVALID_PENALTY = np.array([np.inf, 0.0])

# The key counts above which bounds save time, for integer and for fractional weights.
_MIN_KEYS_INTEGER, _MIN_KEYS_FRACTIONAL = 64, 24
_BLOCK_GROWTH_STEP = 24  # A block grows by `MIN_BLOCK_LENGTH` for each such step of sqrt(keys).
# Tolerances on a gain, which cover the errors of `approximate_log2` and of float32.
_BOUND_TOLERANCE, _BOUND_TOLERANCE_PER_CLASS = 1e-5, 5e-7


class ThresholdSearch(NamedTuple):
    """The constraints on a valid threshold, and the baseline of its gain."""

    entropy: float  # weighted, before the split
    mdl_correction: bool  # Penalize the gain for the number of valid thresholds.
    scored_weight: int  # of both sides
    min_weight_above: int
    max_weight_above: int
    min_gap: float
    values: Float64Array  # (ranks,)


class BlockLayout(NamedTuple):
    """The division of a sorted index into blocks.

    `CountBuffers.block_weights` has `block_count + 1` elements for each class: its weight above
    each block, and above the lowest threshold.
    """

    block_count: int
    block_length: int


@inline
def is_value_boundary(keys: Int64Array, position: int, search: ThresholdSearch) -> bool:
    """Return whether the values at `position - 1` and `position` differ by more than `min_gap`."""
    low, high = keys[to_unsigned(position - 1)] >> ROW_BITS, keys[to_unsigned(position)] >> ROW_BITS
    if search.min_gap > 0:
        return search.values[to_unsigned(low)] + search.min_gap < search.values[to_unsigned(high)]
    return low != high


@inline
def _add_keys_unrolled(
    keys: Int64Array, start: int, class_count: int, buffers: CountBuffers
) -> None:
    """Add `MIN_BLOCK_LENGTH` keys to `buffers.side_weights`, for up to three classes.

    The class bits are summed with the weights, but cannot overflow into them.
    """
    total = second = third = 0
    for i in range(MIN_BLOCK_LENGTH):
        packed = buffers.packed_weights[keys[to_unsigned(start + i)] & ROW_MASK]
        total, second = total + packed, second + packed * (packed & 1)
        third += packed * (packed >> 1 & 1) if class_count > 2 else 0
    buffers.side_weights[0] += (total - second - third) >> CLASS_BITS
    buffers.side_weights[1] += second >> CLASS_BITS
    if class_count > 2:
        buffers.side_weights[2] += third >> CLASS_BITS


@inline
def _sum_block_weights(
    keys: Int64Array,
    layout: BlockLayout,
    search: ThresholdSearch,
    stats: NodeStats,
    buffers: CountBuffers,
) -> None:
    """Fill `block_weights`, and set `block_bounds` to each lowest threshold's INVALID_PENALTY."""
    stride, end, class_count = layout.block_count + 1, len(keys), stats.present_class_count
    for c in range(class_count):
        buffers.block_weights[to_unsigned(c * stride)] = buffers.side_weights[c]
    for block in range(layout.block_count):
        start, weight_above = max(1, end - layout.block_length), 0
        while class_count <= MAX_REGISTER_CLASSES and end - start >= MIN_BLOCK_LENGTH:
            end -= MIN_BLOCK_LENGTH
            _add_keys_unrolled(keys, end, class_count, buffers)
        while end > start:
            end -= 1
            add_row_weight(keys[to_unsigned(end)], buffers.packed_weights, buffers.side_weights)
        for c in range(class_count):
            buffers.block_weights[to_unsigned(c * stride + block + 1)] = buffers.side_weights[c]
            weight_above += buffers.side_weights[c]
        is_valid = (
            is_value_boundary(keys, start, search)
            & (search.min_weight_above <= weight_above)
            & (weight_above <= search.max_weight_above)
        )
        buffers.block_bounds[to_unsigned(block)] = INVALID_PENALTY[to_unsigned(is_valid)]
    for padding in range(SIMD_WIDTH):
        buffers.block_bounds[to_unsigned(layout.block_count + padding)] = np.inf


@inline
def _simd_xlog2x_both_sides(part: Float32x16, total: Any) -> Float32x16:
    remainder = simd_max(total - part, 0)
    return part * approximate_log2(part) + remainder * approximate_log2(remainder)


@inline
def _compute_block_bounds(
    layout: BlockLayout, scored_weight: int, stats: NodeStats, buffers: CountBuffers
) -> float:
    """Fill `buffers.block_bounds`, and return a lower bound of the maximum score.

    Weights are fractions of `scored_weight` here. The x·log2(x) terms of the two side weights lie
    above their tangent at the block's middle. With the tangent in their place, the score is a sum
    of one convex function for each class, whose maximum is at an end of the block.
    """
    stride, class_count = layout.block_count + 1, stats.present_class_count
    block_weights = buffers.block_weights
    to_fraction, weight = (
        np.float32(1 / scored_weight),
        np.float32(scored_weight * stats.scale.unit),
    )
    tolerance = np.float32(_BOUND_TOLERANCE + _BOUND_TOLERANCE_PER_CLASS * class_count)
    max_score = -np.inf
    for first in range(0, layout.block_count, SIMD_WIDTH):
        before, after = simd_load(block_weights, first), simd_load(block_weights, first + 1)
        for c in range(1, class_count):
            before = before + simd_load(block_weights, c * stride + first)
            after = after + simd_load(block_weights, c * stride + first + 1)
        middle = (before + after) * (to_fraction * np.float32(0.5))
        intercept = approximate_log2(simd_max(1 - middle, 1e-7))
        slope = approximate_log2(middle) - intercept
        bound = tolerance - intercept
        score = 0 - tolerance - _simd_xlog2x_both_sides(after * to_fraction, 1.0)
        for c in range(class_count):
            total = np.float32(buffers.scored_weights[c]) * to_fraction
            start = simd_load(block_weights, c * stride + first) * to_fraction
            end = simd_load(block_weights, c * stride + first + 1) * to_fraction
            end_term = _simd_xlog2x_both_sides(end, total)
            start_term = _simd_xlog2x_both_sides(start, total)
            bound = bound + simd_max(start_term - slope * start, end_term - slope * end)
            score = score + end_term
        valid_scores = score * weight - simd_load(buffers.block_bounds, first)
        max_score = max(max_score, simd_reduce_max(valid_scores))
        simd_store(buffers.block_bounds, first, bound * weight)
    return max_score


@inline
def _count_thresholds(
    keys: Int64Array,
    layout: BlockLayout,
    search: ThresholdSearch,
    stats: NodeStats,
    buffers: CountBuffers,
) -> int:
    """Return the number of valid thresholds. `_sum_block_weights` must run first."""
    above_highest = above_lowest = 0  # the weights above the highest and the lowest threshold
    for c in range(stats.present_class_count):
        above_highest += buffers.block_weights[to_unsigned(c * (layout.block_count + 1))]
        above_lowest += buffers.side_weights[c]
    start, end = 1, len(keys)
    while start < end and above_lowest > search.max_weight_above:
        above_lowest -= buffers.packed_weights[keys[to_unsigned(start)] & ROW_MASK] >> CLASS_BITS
        start += 1
    while start < end:
        above_highest += buffers.packed_weights[keys[to_unsigned(end - 1)] & ROW_MASK] >> CLASS_BITS
        if above_highest >= search.min_weight_above:
            break
        end -= 1
    threshold_count = 0
    for i in range(end - start):
        threshold_count += is_value_boundary(keys, start + i, search)
    return threshold_count


@inline
def should_compute_bounds(keys: Int64Array, stats: NodeStats) -> bool:
    """Return whether bounding the blocks is faster than scoring every threshold."""
    min_key_count = _MIN_KEYS_INTEGER if stats.scale.is_integer else _MIN_KEYS_FRACTIONAL
    if stats.present_class_count > MAX_REGISTER_CLASSES:
        min_key_count = max(min_key_count, 12 * stats.present_class_count)
    return len(keys) > min_key_count and not stats.uses_histogram


@inline
def compute_gain_bounds(
    keys: Int64Array, search: ThresholdSearch, stats: NodeStats, buffers: CountBuffers
) -> tuple[BlockLayout, float, int]:
    """Fill `buffers.block_bounds` and `buffers.block_weights`.

    `buffers.side_weights` must hold the class weights that lie above every threshold. Returns the
    layout, a lower bound of the maximum score, and the threshold count (0 without MDL correction).
    """
    length = MIN_BLOCK_LENGTH * (1 + int(math.sqrt(len(keys))) // _BLOCK_GROWTH_STEP)
    if stats.present_class_count > MAX_REGISTER_CLASSES:
        length = max(length, 3 * stats.present_class_count)
    layout = BlockLayout((len(keys) + length - 2) // length, length)
    _sum_block_weights(keys, layout, search, stats, buffers)
    count = _count_thresholds(keys, layout, search, stats, buffers) if search.mdl_correction else 0
    return layout, _compute_block_bounds(layout, search.scored_weight, stats, buffers), count
