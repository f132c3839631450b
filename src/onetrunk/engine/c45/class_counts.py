"""A node's class weights in fixed point, and the scores that all kinds of split share.

Weights of type int are fixed-point weights; see `entropy`.
"""

import math
from typing import NamedTuple

import numpy as np

from onetrunk.engine.c45.entropy import (
    CLASS_BITS,
    CLASS_MASK,
    WEIGHT_BITS,
    XLOG2X_TABLE,
    WeightScale,
    xlog2x,
    xlog2x_both_sides,
)
from onetrunk.engine.jit.decorators import FALSE, inline, inner, to_unsigned
from onetrunk.engine.jit.row_packing import ROW_BITS, ROW_MASK
from onetrunk.engine.jit.simd import SIMD_WIDTH
from onetrunk.engine.tree.node_array import TOLERANCE
from onetrunk.utils.typing import Float32Array, Float64Array, Int32Array, Int64Array, UInt32Array

MAX_REGISTER_CLASSES = 3  # Up to this count, class sums are faster in registers than in memory.
MIN_BLOCK_LENGTH = 8  # keys; see `gain_bounds`

_ROUNDING_OFFSET = 2.0**52  # Adding it leaves the rounded integer in the low bits, and vectorizes.
_ONE_HOT = np.eye(MAX_REGISTER_CLASSES, 4)  # The compiler cannot turn a lookup into a jump.


class CountBuffers(NamedTuple):
    """Preallocated memory for a split search.

    Except in `class_map`, a class is indexed by its position among the classes present at the node.
    """

    histogram: Int64Array  # (ranks * classes,); see `class_histogram`
    packed_weights: Int64Array  # (dataset rows,)
    node_packed_weights: Int64Array  # the same values, in the order of the node's rows
    class_map: Int64Array  # (classes,), from a declared class to its index at the node
    total_weights: Int64Array  # (classes,), of all rows
    missing_weights: Int64Array  # (classes,), of the rows whose feature value is missing
    scored_weights: Int64Array  # (classes,), of the rows on which the split is scored
    side_weights: Int64Array  # (classes,), of the rows on one side of the split
    class_terms: Float64Array  # (classes,), `xlog2x_both_sides` of `side_weights`
    block_weights: Int64Array  # (classes * (blocks + 1),), `side_weights` at each block boundary
    block_bounds: Float32Array  # (blocks,), upper bounds of the scores
    scores: Float64Array  # (keys,)
    weights_above: Int64Array  # (keys,)
    xlog2x_table: Float64Array


class NodeStats(NamedTuple):
    """The scalar statistics of a node. Its class weights are in `CountBuffers`."""

    total_weight: int
    present_class_count: int
    entropy: float  # multiplied by the node's weight
    scale: WeightScale
    uses_histogram: bool  # The keys of the current sorted index refer to histogram bins.


def allocate_count_buffers(
    row_count: int, key_count: int, bin_count: int, class_count: int
) -> CountBuffers:
    class_map, total, missing, scored, side = np.empty((5, class_count), np.int64)
    return CountBuffers(
        histogram=np.empty(bin_count, np.int64),
        packed_weights=np.empty(row_count, np.int64),
        node_packed_weights=np.empty(key_count, np.int64),
        class_map=class_map,
        total_weights=total,
        missing_weights=missing,
        scored_weights=scored,
        side_weights=side,
        class_terms=np.empty(class_count),
        block_weights=np.zeros(key_count // 2 + 2 * class_count + SIMD_WIDTH, np.int64),
        block_bounds=np.empty(key_count // MIN_BLOCK_LENGTH + 1 + SIMD_WIDTH, np.float32),
        scores=np.empty(key_count),
        weights_above=np.empty(key_count, np.int64),
        xlog2x_table=XLOG2X_TABLE,
    )


@inner
def sum_class_weights(
    labels: Int32Array, rows: UInt32Array, weights: Float64Array, class_weights: Float64Array
) -> float:
    """Write the sum of `weights` for each class into `class_weights`, and return the total."""
    if len(class_weights) <= MAX_REGISTER_CLASSES:
        first = second = third = 0.0
        for i in range(len(rows)):
            one_hot = _ONE_HOT[to_unsigned(labels[rows[i]])]
            first, second = first + weights[i] * one_hot[0], second + weights[i] * one_hot[1]
            third += weights[i] * one_hot[2]
        for c in range(len(class_weights)):
            class_weights[c] = (first, second, third)[c]
    else:
        for c in range(len(class_weights)):
            class_weights[c] = 0.0
        for i in range(len(rows)):
            class_weights[to_unsigned(labels[rows[i]])] += weights[i]
    total_weight = 0.0
    for c in range(len(class_weights)):
        total_weight += class_weights[c]
    return total_weight


@inline
def _pack_weights(
    labels: Int32Array, rows: UInt32Array, weights: Float64Array, unit: float, buffers: CountBuffers
) -> bool:
    """Store each row's packed weight. Returns whether all weights equal their fixed-point value."""
    is_integer, inverse_unit = True, 1 / unit
    for i in range(len(rows)):
        rounded = np.float64(max(1.0, weights[i] * inverse_unit) + _ROUNDING_OFFSET)
        buffers.node_packed_weights[i] = rounded.view(np.int64) << CLASS_BITS
        is_integer &= rounded - _ROUNDING_OFFSET == weights[i]
    for i in range(len(rows)):
        packed = buffers.node_packed_weights[i] | buffers.class_map[to_unsigned(labels[rows[i]])]
        buffers.packed_weights[rows[i]] = buffers.node_packed_weights[i] = packed
    return is_integer


@inline
def compute_node_stats(
    labels: Int32Array,
    rows: UInt32Array,
    weights: Float64Array,
    class_weights: Float64Array,
    node_weight: float,
    buffers: CountBuffers,
) -> NodeStats:
    """Convert `weights` to fixed point in `buffers`, and index the present classes from 0."""
    totals, present_count, unit = buffers.total_weights, 0, 1.0
    for c in range(len(class_weights)):
        buffers.class_map[c], totals[to_unsigned(present_count)] = present_count, class_weights[c]
        present_count += class_weights[c] > 0
    is_integer = node_weight < len(buffers.xlog2x_table) and node_weight == np.floor(node_weight)
    is_integer = is_integer and _pack_weights(labels, rows, weights, unit, buffers)
    if not is_integer:
        unit = math.ldexp(1.0, math.frexp(node_weight)[1] - WEIGHT_BITS)
        _pack_weights(labels, rows, weights, unit, buffers)
        for c in range(present_count):
            totals[c] = 0
        for packed in buffers.node_packed_weights[: len(rows)]:
            totals[packed & CLASS_MASK] += packed >> CLASS_BITS
    scale, total_weight, entropy = WeightScale(is_integer, unit, buffers.xlog2x_table), 0, 0.0
    for c in range(present_count):
        total_weight, entropy = total_weight + totals[c], entropy - xlog2x(totals[c], scale)
    entropy += xlog2x(total_weight, scale)
    return NodeStats(total_weight, present_count, entropy, scale, FALSE)


@inline
def add_row_weight(key: int, packed_weights: Int64Array, class_weights: Int64Array) -> int:
    """Add the weight of the row in `key` to `class_weights`, and return that weight."""
    packed = packed_weights[key & ROW_MASK]
    class_weights[packed & CLASS_MASK] += packed >> CLASS_BITS
    return packed >> CLASS_BITS


@inline
def add_key_weight(
    key: int, stats: NodeStats, buffers: CountBuffers, class_weights: Int64Array
) -> int:
    """Add the weight of the row or histogram bins in `key` to `class_weights`, and return it."""
    if not stats.uses_histogram:
        return add_row_weight(key, buffers.packed_weights, class_weights)
    total_weight = 0
    for c in range(stats.present_class_count):
        weight = buffers.histogram[to_unsigned((key & ROW_MASK) + c)]
        class_weights[c] += weight
        total_weight += weight
    return total_weight


@inline
def sum_missing_weights(
    keys: Int64Array, missing_rank: int, stats: NodeStats, buffers: CountBuffers
) -> tuple[int, int]:
    """Fill `buffers.missing_weights`; return the index of the first missing key and their total."""
    for c in range(stats.present_class_count):
        buffers.missing_weights[c] = 0
    end, weight = len(keys), 0
    while end > 1 and keys[to_unsigned(end - 1)] >> ROW_BITS == missing_rank:
        end -= 1
        weight += add_key_weight(keys[to_unsigned(end)], stats, buffers, buffers.missing_weights)
    return end, weight


@inline
def set_scored_weights(excluded_weight: int, stats: NodeStats, buffers: CountBuffers) -> float:
    """Fill `buffers.scored_weights`, and return their weighted entropy.

    `excluded_weight` is 0 to score all rows, or the total of the missing values to exclude them.
    """
    for c in range(stats.present_class_count):
        buffers.scored_weights[c] = buffers.total_weights[c] - (
            buffers.missing_weights[c] if excluded_weight else 0
        )
    if not excluded_weight:
        return stats.entropy
    entropy = 0.0
    for c in range(stats.present_class_count):
        entropy -= xlog2x(buffers.scored_weights[c], stats.scale)
    return entropy + xlog2x(stats.total_weight - excluded_weight, stats.scale)


@inline
def score_binary_split(
    side_weights: Int64Array,
    side_weight: int,
    scored_weight: int,
    stats: NodeStats,
    buffers: CountBuffers,
) -> float:
    """Return the negative weighted entropy of `side_weights` and of the other scored rows."""
    score = -xlog2x_both_sides(side_weight, scored_weight, stats.scale)
    for c in range(stats.present_class_count):
        score += xlog2x_both_sides(side_weights[c], buffers.scored_weights[c], stats.scale)
    return score


@inline
def compute_gain_ratio(
    gain: float, branch_terms: float, scored_weight: int, stats: NodeStats
) -> float:
    """Return the gain ratio. `branch_terms` is the sum of `xlog2x` of the branch weights."""
    scale, total = stats.scale, stats.total_weight
    split_info = xlog2x(total, scale) - branch_terms - xlog2x(total - scored_weight, scale)
    return 0.0 if abs(split_info) < TOLERANCE else gain * total * scale.unit / split_info
