"""Evaluate the splits of one feature from its sorted index; see `exact.sorted_index`.

`keys` always starts with the sentinel key of rank 0. Scans run in descending order, because the
rows of rank 0 have no keys. Constants are passed to `score_split` through `int`, because Numba
would otherwise compile it once for each literal.
"""

import numpy as np

from onetrunk.engine.exact.ranked_dataset import RankedDataset
from onetrunk.engine.jit.decorators import inline, inner, to_unsigned
from onetrunk.engine.jit.intrinsics import prefetch
from onetrunk.engine.jit.row_packing import ROW_BITS, ROW_MASK
from onetrunk.engine.tree.node_array import EQUALS, MULTIWAY, NONE, THRESHOLD
from onetrunk.engine.variance.criteria import (
    SILHOUETTE,
    VARIANCE,
    CriterionWorkspace,
    score_split,
    update_best_split,
)
from onetrunk.engine.variance.target_statistics import (
    Targets,
    add_row,
    fill_zeros,
    has_missing_targets,
    subtract_sums,
)
from onetrunk.utils.typing import Int64Array, UInt32Array

_PREFETCH_DISTANCE = 12  # keys; the targets of consecutive keys are scattered in memory
MAX_SILHOUETTE_SPLITS = 32  # per feature; also the maximum number of branches of one split


@inline
def _sum_non_missing_rows(
    targets: Targets, workspace: CriterionWorkspace, keys: Int64Array, missing_rank: int
) -> int:
    """Fill `workspace.non_missing_sums` and `.centroid`; return the end of the non-missing keys."""
    missing_sums, sums, end = workspace.side_sums[0], workspace.non_missing_sums, len(keys)
    starts = targets.output_offsets
    fill_zeros(missing_sums)
    while end > 1 and keys[to_unsigned(end - 1)] >> ROW_BITS == missing_rank:
        end -= 1
        add_row(targets, workspace.stats, keys[to_unsigned(end)] & ROW_MASK, missing_sums)
    subtract_sums(workspace.stats.sums, missing_sums, sums)
    for target in range(len(targets.scales)):
        weight = sums[len(workspace.centroid) + target]
        inverse_weight = 1 / weight if weight > workspace.search[0].weight_epsilon else 0.0
        for output in range(to_unsigned(starts[target]), to_unsigned(starts[target + 1])):
            workspace.centroid[output] = sums[output] * inverse_weight
    return end


@inline
def _evaluate_threshold(
    workspace: CriterionWorkspace, keys: Int64Array, i: int, squared_sum: float, weight_above: float
) -> None:
    """Evaluate the threshold below `keys[i]`, given the squared sum of the deviations above it."""
    search, weight = workspace.search[0], workspace.non_missing_sums[-1]
    low, high = keys[to_unsigned(i - 1)] >> ROW_BITS, keys[to_unsigned(i)] >> ROW_BITS
    weight_product, weight_below = weight_above * (weight - weight_above), weight - weight_above
    # `&` yields one rarely taken jump. A separate jump on tied ranks would be mispredicted.
    if (
        (squared_sum * weight > search.min_score * weight_product)
        & (low != high)
        & (min(weight_above, weight_below) >= search.min_branch_weight)
    ):
        update_best_split(search, squared_sum * weight / weight_product, THRESHOLD, low, high)


@inner
def _scan_thresholds_regression(
    targets: Targets, workspace: CriterionWorkspace, keys: Int64Array
) -> None:
    """Evaluate the variance reduction of each threshold, for non-missing numeric targets."""
    values, scales, weights = targets.values, targets.scales, workspace.stats.row_weights
    sums, means, weight_above = workspace.side_sums[1], workspace.output_buffer, 0.0
    for target in range(len(scales)):
        sums[target] = 0.0
        means[target] = workspace.stats.origins[target] + workspace.centroid[target]
    for i in range(len(keys) - 1, 0, -1):
        row = to_unsigned(keys[to_unsigned(i)] & ROW_MASK)
        prefetch(values[keys[to_unsigned(max(1, i - _PREFETCH_DISTANCE))] & ROW_MASK])
        weight, squared_sum = weights[row], 0.0
        weight_above += weight
        for target in range(len(scales)):
            total = sums[target] + weight * (values[row, target] - means[target])
            sums[target] = total
            squared_sum += (total * scales[target]) ** 2
        _evaluate_threshold(workspace, keys, i, squared_sum, weight_above)


@inner
def _scan_thresholds_classification(
    targets: Targets, workspace: CriterionWorkspace, keys: Int64Array
) -> None:
    """Evaluate the variance reduction of each threshold, for non-missing class targets.

    A row updates one class of each target, whatever the class count. With `s` the class weights
    above the threshold, `w` their total and `m` the centroid, the squared sum of the deviations is
    `s·s - 2 w s·m + w² m·m`.
    """
    values, starts, scales = targets.values, targets.output_offsets, targets.scales
    weights, centroid = workspace.stats.row_weights, workspace.centroid
    sums, scaled_centroid = workspace.side_sums[1], workspace.output_buffer
    weight_above = s_dot_s = s_dot_m = m_dot_m = 0.0
    for target in range(len(scales)):
        for output in range(to_unsigned(starts[target]), to_unsigned(starts[target + 1])):
            sums[output], scaled_centroid[output] = 0.0, centroid[output] * scales[target] ** 2
            m_dot_m += scaled_centroid[output] * centroid[output]
    for i in range(len(keys) - 1, 0, -1):
        row = to_unsigned(keys[to_unsigned(i)] & ROW_MASK)
        weight, s_dot_s_rate, s_dot_m_rate = weights[row], 0.0, 0.0
        weight_above += weight
        for target in range(len(scales)):
            output = to_unsigned(starts[target] + np.int64(values[row, target]))
            previous = sums[output]
            sums[output] = previous + weight
            s_dot_s_rate += (2 * previous + weight) * scales[target] ** 2
            s_dot_m_rate += scaled_centroid[output]
        s_dot_s += weight * s_dot_s_rate
        s_dot_m += weight * s_dot_m_rate
        squared_sum = s_dot_s - weight_above * (2 * s_dot_m - weight_above * m_dot_m)
        _evaluate_threshold(workspace, keys, i, squared_sum, weight_above)


@inner
def _scan_thresholds(
    dataset: RankedDataset,
    targets: Targets,
    workspace: CriterionWorkspace,
    rows: UInt32Array,
    keys: Int64Array,
) -> None:
    """Evaluate each threshold by any criterion. SILHOUETTE evaluates one per weight quantile."""
    search, sums, side_sums = workspace.search[0], workspace.non_missing_sums, workspace.side_sums
    below, above, previous_quantile = side_sums[0], side_sums[1], NONE
    fill_zeros(above)
    for i in range(len(keys) - 1, 0, -1):
        add_row(targets, workspace.stats, keys[to_unsigned(i)] & ROW_MASK, above)
        low, high = keys[to_unsigned(i - 1)] >> ROW_BITS, keys[to_unsigned(i)] >> ROW_BITS
        if low == high or min(above[-1], sums[-1] - above[-1]) < search.min_branch_weight:
            continue
        if search.criterion == SILHOUETTE:
            quantile = int(MAX_SILHOUETTE_SPLITS * above[-1] / sums[-1] + 1e-9)
            if quantile == previous_quantile:
                continue
            previous_quantile = quantile
        subtract_sums(sums, above, below)
        score = score_split(dataset, targets, workspace, rows, side_sums, int(THRESHOLD), low)
        update_best_split(search, score, THRESHOLD, low, high)


@inline
def _sum_categories(
    targets: Targets, workspace: CriterionWorkspace, keys: Int64Array
) -> tuple[int, bool]:
    """Fill `workspace.branch_sums`, in descending order of category.

    Returns the number of categories of sufficient weight, and whether a nonempty one was too small.
    """
    search, nonzero_rank_sums = workspace.search[0], workspace.side_sums[0]
    fill_zeros(nonzero_rank_sums)
    i, category, branch_count, has_small_category = len(keys) - 1, NONE, 0, False
    while category:
        category, sums = keys[to_unsigned(i)] >> ROW_BITS, workspace.branch_sums[branch_count]
        if category:
            fill_zeros(sums)
            while keys[to_unsigned(i)] >> ROW_BITS == category:
                add_row(targets, workspace.stats, keys[to_unsigned(i)] & ROW_MASK, sums)
                i -= 1
            for j in range(len(sums)):
                nonzero_rank_sums[j] += sums[j]
        else:
            subtract_sums(workspace.non_missing_sums, nonzero_rank_sums, sums)
        is_valid = sums[-1] >= search.min_branch_weight
        workspace.branch_categories[branch_count] = category
        workspace.category_branches[category] = branch_count if is_valid else NONE
        has_small_category |= not is_valid and sums[-1] > search.weight_epsilon
        branch_count += is_valid
    return branch_count, has_small_category


@inner
def _scan_categories(
    dataset: RankedDataset,
    targets: Targets,
    workspace: CriterionWorkspace,
    rows: UInt32Array,
    keys: Int64Array,
    binary_splits: bool,
) -> None:
    """Evaluate the MULTIWAY split if it is allowed, and otherwise the one-versus-rest splits."""
    search, side_sums = workspace.search[0], workspace.side_sums
    rest_sums, category_sums = side_sums[0], side_sums[1]
    branch_count, has_small_category = _sum_categories(targets, workspace, keys)
    is_silhouette = search.criterion == SILHOUETTE
    stride = 1 + max(0, branch_count - 1) // MAX_SILHOUETTE_SPLITS if is_silhouette else 1
    if branch_count > 1 and not (binary_splits or has_small_category or stride > 1):
        sums = workspace.branch_sums[:branch_count]
        score = score_split(dataset, targets, workspace, rows, sums, int(MULTIWAY), int(NONE))
        update_best_split(search, score, MULTIWAY, 0, 0)
        return
    for branch in range(0, branch_count, stride):
        subtract_sums(workspace.non_missing_sums, workspace.branch_sums[branch], rest_sums)
        if rest_sums[-1] >= search.min_branch_weight:
            subtract_sums(workspace.non_missing_sums, rest_sums, category_sums)
            category = workspace.branch_categories[branch]
            score = score_split(dataset, targets, workspace, rows, side_sums, int(EQUALS), category)
            update_best_split(search, score, EQUALS, category, category)


@inline
def scan_feature(
    dataset: RankedDataset,
    targets: Targets,
    workspace: CriterionWorkspace,
    rows: UInt32Array,
    keys: Int64Array,
    binary_splits: bool,
) -> None:
    """Evaluate the splits of the search's `current_feature`. Ties go to an earlier feature."""
    search = workspace.search[0]
    info = dataset.features[search.current_feature]
    search.min_score = search.score + search.score_tolerance
    keys = keys[: _sum_non_missing_rows(targets, workspace, keys, info.value_count)]
    if len(keys) == 1:
        return
    if info.is_categorical:
        _scan_categories(dataset, targets, workspace, rows, keys, binary_splits)
    elif search.criterion != VARIANCE or has_missing_targets(targets, workspace.stats.sums):
        _scan_thresholds(dataset, targets, workspace, rows, keys)
    elif targets.is_classification:
        _scan_thresholds_classification(targets, workspace, keys)
    else:
        _scan_thresholds_regression(targets, workspace, keys)
