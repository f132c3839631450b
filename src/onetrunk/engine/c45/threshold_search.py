"""Find the best threshold in the sorted index of a numeric feature.

For a long index, `gain_bounds` first bounds the scores of each block of keys. Only the blocks that
can contain the best threshold are scanned.
"""

import numpy as np

from onetrunk.engine.c45.class_counts import CountBuffers, NodeStats
from onetrunk.engine.c45.entropy import CLASS_BITS, CLASS_MASK, WeightScale, log2, xlog2x_both_sides
from onetrunk.engine.c45.gain_bounds import (
    INVALID_PENALTY,
    BlockLayout,
    ThresholdSearch,
    compute_gain_bounds,
    is_value_boundary,
    should_compute_bounds,
)
from onetrunk.engine.jit.decorators import FALSE, TRUE, TWO, inline, to_unsigned
from onetrunk.engine.jit.row_packing import ROW_MASK
from onetrunk.engine.tree.node_array import TOLERANCE
from onetrunk.utils.typing import Int64Array

_CANDIDATE_MARGIN = 20 * TOLERANCE  # Thresholds further below the maximum gain are ignored.


@inline
def _add_histogram_bins(offset: int, stats: NodeStats, buffers: CountBuffers) -> tuple[int, float]:
    """Add one rank's bins to `buffers.side_weights`; return their total and summed class terms."""
    weight_above, term_sum = 0, 0.0
    for c in range(stats.present_class_count):
        weight = buffers.side_weights[c] + buffers.histogram[to_unsigned(offset + c)]
        buffers.side_weights[c] = weight
        weight_above += weight
        term_sum += xlog2x_both_sides(weight, buffers.scored_weights[c], stats.scale)
    return weight_above, term_sum


@inline
def _scan_thresholds(
    keys: Int64Array,
    start: int,
    end: int,
    search: ThresholdSearch,
    stats: NodeStats,
    buffers: CountBuffers,
) -> tuple[float, int, int]:
    """Score the threshold below each of `keys[start:end]`, in descending order.

    Each key is added to `buffers.side_weights`. Returns the maximum score, the number of valid
    thresholds and the lowest position that was scored.
    """
    side_weights, scored_weights = buffers.side_weights, buffers.scored_weights
    scale, weight_above, term_sum = stats.scale, 0, 0.0
    is_two_class = scale.is_integer and stats.present_class_count == 2 and not stats.uses_histogram
    for c in range(stats.present_class_count):
        weight_above += side_weights[c]
        if not (is_two_class or stats.uses_histogram):
            buffers.class_terms[c] = xlog2x_both_sides(side_weights[c], scored_weights[c], scale)
            term_sum += buffers.class_terms[c]
    second_above, first_total = side_weights[1], scored_weights[0]
    max_score, threshold_count = -np.inf, 0
    for i in range(end - 1, start - 1, -1):
        row_or_offset = keys[to_unsigned(i)] & ROW_MASK
        if stats.uses_histogram:
            weight_above, term_sum = _add_histogram_bins(row_or_offset, stats, buffers)
        else:
            packed = buffers.packed_weights[row_or_offset]
            c, weight = packed & CLASS_MASK, packed >> CLASS_BITS
            weight_above += weight
            if is_two_class:  # Lookups for both classes are faster than a store and a reload.
                second_above += weight * c
                second_total = search.scored_weight - first_total
                term_sum = xlog2x_both_sides(weight_above - second_above, first_total, scale)
                term_sum += xlog2x_both_sides(second_above, second_total, scale)
            else:  # A row changes only the term of its own class.
                side_weights[c] = class_above = side_weights[c] + weight
                class_term = xlog2x_both_sides(class_above, scored_weights[c], scale)
                term_sum += class_term - buffers.class_terms[c]
                buffers.class_terms[c] = class_term
        if weight_above > search.max_weight_above:
            return max_score, threshold_count, i + 1
        is_valid = is_value_boundary(keys, i, search) & (weight_above >= search.min_weight_above)
        side_terms = xlog2x_both_sides(weight_above, search.scored_weight, scale)
        score = term_sum - side_terms - INVALID_PENALTY[to_unsigned(is_valid)]
        buffers.scores[to_unsigned(i - start)] = score
        buffers.weights_above[to_unsigned(i - start)] = weight_above
        max_score = score if score > max_score else max_score
        threshold_count += is_valid
    return max_score, threshold_count, start


@inline
def _search_blocks(
    keys: Int64Array, search: ThresholdSearch, stats: NodeStats, buffers: CountBuffers
) -> tuple[float, int, int]:
    node_weight, entropy = stats.total_weight * stats.scale.unit, search.entropy
    layout, max_score, threshold_count = BlockLayout(1, len(keys)), -np.inf, 0
    has_bounds = should_compute_bounds(keys, stats)
    if has_bounds:
        layout, max_score, threshold_count = compute_gain_bounds(keys, search, stats, buffers)
    mdl_penalty = log2(float(threshold_count)) if threshold_count else 0.0
    margin, tolerance = _CANDIDATE_MARGIN * node_weight, TOLERANCE * node_weight
    min_score = max(tolerance - entropy, max(max_score, mdl_penalty - entropy) - margin)
    best_score, position, weight_above = -np.inf, 0, 0
    for block in range(layout.block_count - 1, -1, -1):
        if has_bounds:
            if buffers.block_bounds[to_unsigned(block)] <= min_score:
                continue
            for c in range(stats.present_class_count):
                offset = to_unsigned(c * (layout.block_count + 1) + block)
                buffers.side_weights[c] = buffers.block_weights[offset]
        end = len(keys) - block * layout.block_length
        start = max(1, end - layout.block_length)
        max_score, valid_count, lowest = _scan_thresholds(keys, start, end, search, stats, buffers)
        if search.mdl_correction and valid_count and not has_bounds:
            mdl_penalty = log2(float(valid_count))
        min_score = max(min_score, max(max_score, mdl_penalty - entropy) - margin)
        # In ascending order, a threshold must exceed the best score so far by the tolerance.
        i = lowest - start
        while max_score > min_score:
            while buffers.scores[to_unsigned(i)] <= min_score:
                i += 1
            best_score = buffers.scores[to_unsigned(i)]
            weight_above = buffers.weights_above[to_unsigned(i)]
            position, min_score = start + i, best_score + tolerance
    return max(0.0, (entropy + best_score - mdl_penalty) / node_weight), position, weight_above


@inline
def _specialize_stats(stats: NodeStats, class_count: int, uses_histogram: bool) -> NodeStats:
    """Return `stats`, whose weights must be integers, with constants in place of variables."""
    scale = WeightScale(TRUE, 1.0, stats.scale.xlog2x_table)
    return NodeStats(stats.total_weight, class_count, stats.entropy, scale, uses_histogram)


@inline
def find_best_threshold(
    keys: Int64Array, search: ThresholdSearch, stats: NodeStats, buffers: CountBuffers
) -> tuple[float, int, int]:
    """Return the best threshold's gain (0 for none), and the key position and weight above it.

    `buffers.side_weights` must hold the class weights that lie above every threshold.
    """
    entropy, mdl_correction, weight, min_above, max_above, min_gap, values = search
    if not stats.scale.is_integer or min_gap > 0:
        return _search_blocks(keys, search, stats, buffers)
    # The common cases pass constants, so that the compiler removes their conditions from the loops.
    search = ThresholdSearch(entropy, mdl_correction, weight, min_above, max_above, 0.0, values)
    class_count = stats.present_class_count
    if stats.uses_histogram:
        return _search_blocks(keys, search, _specialize_stats(stats, class_count, TRUE), buffers)
    if class_count == 2:
        return _search_blocks(keys, search, _specialize_stats(stats, TWO, FALSE), buffers)
    return _search_blocks(keys, search, _specialize_stats(stats, class_count, FALSE), buffers)
