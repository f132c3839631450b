"""Find the best C4.5 split of one feature from its sorted index; see `exact.sorted_index`.

`keys` always starts with the sentinel key of rank 0.
"""

from typing import NamedTuple

import numpy as np

from onetrunk.engine.c45.class_counts import (
    CountBuffers,
    NodeStats,
    add_key_weight,
    compute_gain_ratio,
    score_binary_split,
    set_scored_weights,
    sum_missing_weights,
)
from onetrunk.engine.c45.entropy import ceil_to_fixed_point, xlog2x, xlog2x_both_sides
from onetrunk.engine.c45.gain_bounds import ThresholdSearch
from onetrunk.engine.c45.threshold_search import find_best_threshold
from onetrunk.engine.jit.decorators import inline, to_unsigned
from onetrunk.engine.jit.row_packing import ROW_BITS
from onetrunk.engine.tree.node_array import (
    ALL_BRANCHES,
    EQUALS,
    LEAF,
    MULTIWAY,
    NON_MISSING,
    THRESHOLD,
    TOLERANCE,
)
from onetrunk.utils.typing import Float64Array, Int64Array, Record

CANDIDATE = np.dtype(
    [
        ("gain", "f8"),
        ("gain_ratio", "f8"),
        ("feature", "i8"),
        ("kind", "i8"),  # LEAF if the feature has no valid split
        ("rank_below", "i8"),  # the rank just below the threshold, or the category of EQUALS
        ("rank_above", "i8"),
        ("missing_branch", "i8"),
    ]
)

# Each side of a threshold needs this fraction of the mean class weight, capped at this weight.
_MIN_SIDE_FRACTION, _MIN_SIDE_CAP = 0.1, 25.0


class SplitParams(NamedTuple):
    """The hyperparameters of C4.5's split search."""

    min_leaf_weight: float
    min_gap: float  # A threshold needs adjacent values that differ by more than this.
    mdl_correction: bool  # Penalize a numeric feature's gain for its number of thresholds.
    use_gain_ratio: bool  # Otherwise, compare splits by information gain.
    binary_splits: bool  # Split categorical features by EQUALS instead of MULTIWAY.
    use_midpoint: bool  # Otherwise, a threshold is a value of the training data.
    missing_as_branch: bool  # Missing values take one branch instead of ALL_BRANCHES.
    max_depth: int
    max_features: int  # More features are sampled until one has a positive gain.
    min_errors_to_split: float = 0.0  # A node with at most this misclassified weight is a leaf.


@inline
def find_numeric_split(
    keys: Int64Array,
    values: Float64Array,
    declared_class_count: int,
    params: SplitParams,
    stats: NodeStats,
    buffers: CountBuffers,
    best: Record,
) -> None:
    """Write the best THRESHOLD or NON_MISSING split into the CANDIDATE `best`."""
    scale = stats.scale
    end, missing_weight = sum_missing_weights(keys, len(values), stats, buffers)
    non_missing_weight = stats.total_weight - missing_weight
    has_missing_branch = params.missing_as_branch and missing_weight > 0
    scored_weight = stats.total_weight if has_missing_branch else non_missing_weight
    entropy = set_scored_weights(stats.total_weight - scored_weight, stats, buffers)
    min_side_weight = _MIN_SIDE_FRACTION * scored_weight * scale.unit / declared_class_count
    if min_side_weight - params.min_leaf_weight < TOLERANCE:
        min_side_weight = params.min_leaf_weight
    elif min_side_weight - _MIN_SIDE_CAP > TOLERANCE:
        min_side_weight = _MIN_SIDE_CAP
    min_above = ceil_to_fixed_point(min_side_weight, scale)
    best.gain = 0.0
    for missing_branch in range(
        0 if has_missing_branch else ALL_BRANCHES, 2 if has_missing_branch else ALL_BRANCHES + 1
    ):
        for c in range(stats.present_class_count):
            buffers.side_weights[c] = buffers.missing_weights[c] if missing_branch == 1 else 0
        available_weight = scored_weight if missing_branch == 1 else non_missing_weight
        max_above = min(scored_weight - min_above, available_weight - 1)
        search = ThresholdSearch(
            entropy,
            params.mdl_correction,
            scored_weight,
            min_above,
            max_above,
            params.min_gap,
            values,
        )
        gain, position, weight_above = find_best_threshold(keys[:end], search, stats, buffers)
        if gain - best.gain >= TOLERANCE:
            best.kind, best.missing_branch, best.gain = THRESHOLD, missing_branch, gain
            branch_terms = xlog2x_both_sides(weight_above, scored_weight, scale)
            best.gain_ratio = compute_gain_ratio(gain, branch_terms, scored_weight, stats)
            best.rank_below = keys[to_unsigned(position - 1)] >> ROW_BITS
            best.rank_above = keys[to_unsigned(position)] >> ROW_BITS
    if has_missing_branch and (
        min(non_missing_weight, missing_weight)
        >= ceil_to_fixed_point(params.min_leaf_weight, scale)
    ):
        score = score_binary_split(
            buffers.missing_weights, missing_weight, scored_weight, stats, buffers
        )
        gain = _compute_gain(entropy + score, scored_weight, stats)
        if gain > TOLERANCE and best.gain - gain < TOLERANCE:
            best.kind, best.missing_branch, best.gain = NON_MISSING, 1, gain
            branch_terms = xlog2x_both_sides(non_missing_weight, scored_weight, scale)
            best.gain_ratio = compute_gain_ratio(gain, branch_terms, scored_weight, stats)


@inline
def _compute_gain(entropy_decrease: float, scored_weight: int, stats: NodeStats) -> float:
    if abs(entropy_decrease) * scored_weight < TOLERANCE * stats.total_weight:
        return 0.0
    return entropy_decrease / (stats.total_weight * stats.scale.unit)


@inline
def find_categorical_split(
    keys: Int64Array,
    category_count: int,
    params: SplitParams,
    stats: NodeStats,
    buffers: CountBuffers,
    best: Record,
) -> None:
    """Write the MULTIWAY split, or the best one-versus-rest split, into the CANDIDATE `best`."""
    scale, class_weights, class_count = stats.scale, buffers.side_weights, stats.present_class_count
    end, missing_weight = sum_missing_weights(keys, category_count, stats, buffers)
    has_missing_branch = params.missing_as_branch and missing_weight > 0
    if has_missing_branch:
        scored_weight, end = stats.total_weight, len(keys)
    else:
        scored_weight = stats.total_weight - missing_weight
    entropy = set_scored_weights(stats.total_weight - scored_weight, stats, buffers)
    min_weight = ceil_to_fixed_point(params.min_leaf_weight, scale)
    for c in range(class_count):
        class_weights[c] = 0
    for position in range(1, end):
        add_key_weight(keys[to_unsigned(position)], stats, buffers, class_weights)
    for c in range(class_count):  # Category 0 has no keys, so its weights are the remainder.
        class_weights[c] = buffers.scored_weights[c] - class_weights[c]
    best.gain = best.gain_ratio = 0.0
    category, i, valid_branch_count, class_terms, branch_terms = 0, 1, 0, 0.0, 0.0
    while True:
        weight = 0
        for c in range(class_count):
            weight += class_weights[c]
            class_terms += xlog2x(class_weights[c], scale)
        branch_terms += xlog2x(weight, scale)
        valid_branch_count += weight >= min_weight
        if params.binary_splits and min(weight, scored_weight - weight) >= min_weight:
            score = score_binary_split(class_weights, weight, scored_weight, stats, buffers)
            gain = _compute_gain(entropy + score, scored_weight, stats)
            side_terms = xlog2x_both_sides(weight, scored_weight, scale)
            gain_ratio = compute_gain_ratio(gain, side_terms, scored_weight, stats)
            margin = gain_ratio - best.gain_ratio if params.use_gain_ratio else gain - best.gain
            best.kind, best.missing_branch = EQUALS, 1 if has_missing_branch else ALL_BRANCHES
            if category == 0 or margin > TOLERANCE:
                best.gain, best.gain_ratio, best.rank_below = gain, gain_ratio, category
                best.kind = NON_MISSING if category == category_count else EQUALS
        if i == end:
            break
        for c in range(class_count):
            class_weights[c] = 0
        category = keys[to_unsigned(i)] >> ROW_BITS
        while i < end and keys[to_unsigned(i)] >> ROW_BITS == category:
            add_key_weight(keys[to_unsigned(i)], stats, buffers, class_weights)
            i += 1
    if not params.binary_splits:
        best.kind = MULTIWAY if valid_branch_count >= 2 else LEAF
        best.missing_branch = category_count if has_missing_branch else ALL_BRANCHES
        best.gain = _compute_gain(entropy + class_terms - branch_terms, scored_weight, stats)
        best.gain_ratio = compute_gain_ratio(best.gain, branch_terms, scored_weight, stats)
