"""Find a node's C4.5 split: index each feature by the cheapest method, scan it, and compare."""

from typing import NamedTuple

import numpy as np

from onetrunk.engine.c45.class_counts import (
    CountBuffers,
    NodeStats,
    allocate_count_buffers,
    compute_node_stats,
)
from onetrunk.engine.c45.class_histogram import (
    build_index_from_histogram,
    compute_histogram_capacity,
    should_use_histogram,
)
from onetrunk.engine.c45.feature_splits import (
    CANDIDATE,
    SplitParams,
    find_categorical_split,
    find_numeric_split,
)
from onetrunk.engine.exact.node_expansion import compute_midpoint
from onetrunk.engine.exact.ranked_dataset import RankedDataset
from onetrunk.engine.exact.sorted_index import (
    HEADER_LENGTH,
    RADIX_BITS,
    build_index_by_filtering,
    build_index_by_sorting,
    find_index_offsets,
    should_filter_presorted,
)
from onetrunk.engine.jit.decorators import inline, inner, to_unsigned
from onetrunk.engine.jit.rng import sample_feature
from onetrunk.engine.tree.node_array import EQUALS, LEAF, NONE, THRESHOLD, TOLERANCE
from onetrunk.utils.typing import (
    Float64Array,
    Int64Array,
    Record,
    RecordArray,
    UInt8Array,
    UInt32Array,
    UInt64Array,
)

_MEAN_GAIN_TOLERANCE = 1e-3  # An eligible split's gain may be this far below the mean gain.


class SplitWorkspace(NamedTuple):
    """Preallocated memory for `find_best_split`."""

    buffers: CountBuffers
    row_mask: UInt8Array  # (dataset rows,), zero between calls
    key_buffer: Int64Array
    temporary_index: Int64Array  # a sorted index that the children do not inherit
    radix_counts: Int64Array
    index_offsets: Int64Array  # (features,); see `find_index_offsets`
    feature_order: Int64Array  # (features,), a permutation
    candidates: RecordArray  # (features,), CANDIDATE
    rng_state: UInt64Array


def allocate_split_workspace(
    dataset: RankedDataset, max_row_count: int, seed: int = 0
) -> SplitWorkspace:
    """Return a workspace for nodes of up to `max_row_count` rows."""
    feature_count, row_count = dataset.ranks.shape
    bin_count = compute_histogram_capacity(max_row_count)
    key_count = max(max_row_count, bin_count) + HEADER_LENGTH + 1
    return SplitWorkspace(
        buffers=allocate_count_buffers(row_count, key_count, bin_count, dataset.class_count),
        row_mask=np.zeros(row_count, np.uint8),
        key_buffer=np.empty(key_count, np.int64),
        temporary_index=np.empty(key_count, np.int64),
        radix_counts=np.empty(1 << RADIX_BITS, np.int64),
        index_offsets=np.full(feature_count, -1),
        feature_order=np.arange(feature_count),
        candidates=np.empty(feature_count, CANDIDATE),
        rng_state=np.array([seed], np.uint64),
    )


@inline
def _set_row_mask(rows: UInt32Array, row_mask: UInt8Array, value: bool) -> None:
    for row in rows:
        row_mask[row] = value


@inner
def _set_threshold(
    values: Float64Array, below: int, above: int, use_midpoint: bool, split: Record
) -> None:
    """Set the threshold of `split` between the ranks `below` and `above`.

    It is their midpoint if `use_midpoint`, and otherwise the largest of `values` up to that point.
    """
    midpoint = compute_midpoint(values[below], values[above])
    while above - below > 1:
        rank = (below + above) >> 1
        below, above = (rank, above) if values[to_unsigned(rank)] <= midpoint else (below, rank)
    split.threshold_rank = below
    split.threshold = midpoint if use_midpoint else values[below]


@inline
def _select_candidate(candidates: RecordArray, features: RecordArray, use_gain_ratio: bool) -> int:
    """Return the index of the best candidate that has at least the mean gain, or NONE."""
    total_gain, averaged_count = 0.0, 0
    for candidate in candidates:
        if not features[to_unsigned(candidate.feature)].is_high_cardinality:
            total_gain, averaged_count = total_gain + candidate.gain, averaged_count + 1
    best, best_score = NONE, 0.0
    for index in range(len(candidates) if averaged_count else 0):
        candidate = candidates[index]
        score = candidate.gain_ratio if use_gain_ratio else candidate.gain
        is_eligible = candidate.gain >= total_gain / averaged_count - _MEAN_GAIN_TOLERANCE
        if is_eligible & (score - best_score > TOLERANCE):
            best, best_score = index, score
    return best


@inner
def find_best_split(
    dataset: RankedDataset,
    params: SplitParams,
    workspace: SplitWorkspace,
    rows: UInt32Array,
    weights: Float64Array,
    class_weights: Float64Array,
    sorted_indices: Int64Array,
    indices_end: int,
    split: Record,
) -> tuple[float, int]:
    """Write the best split of `rows` into `split`; return its gain ratio and the new `indices_end`.

    `sorted_indices[:indices_end]` holds the indices that the node inherited. Those built here are
    appended, unless `sorted_indices` is empty.
    """
    split.kind = LEAF
    node_weight = majority_weight = 0.0
    for weight in class_weights:
        node_weight, majority_weight = node_weight + weight, max(majority_weight, weight)
    if (
        2 * params.min_leaf_weight - node_weight > TOLERANCE
        or node_weight - majority_weight < params.min_errors_to_split + TOLERANCE
    ):
        return 0.0, indices_end
    buffers, row_mask = workspace.buffers, workspace.row_mask
    stats = compute_node_stats(dataset.labels, rows, weights, class_weights, node_weight, buffers)
    feature_count, class_count = len(dataset.features), stats.present_class_count
    if len(sorted_indices):
        find_index_offsets(sorted_indices, 0, indices_end, workspace.index_offsets)
    tried_count, valid_count, has_gain, is_mask_set = 0, 0, False, False
    while tried_count < feature_count and (tried_count < params.max_features or not has_gain):
        if params.max_features < feature_count:
            sample_feature(workspace.feature_order, tried_count, workspace.rng_state)
        feature = workspace.feature_order[tried_count]
        tried_count += 1
        info, candidate = dataset.features[feature], workspace.candidates[valid_count]
        candidate.kind, candidate.feature = LEAF, feature
        index, uses_histogram = workspace.temporary_index, False
        if workspace.index_offsets[feature] >= 0:
            index = sorted_indices[workspace.index_offsets[feature] :]
        elif should_use_histogram(dataset, info, len(rows), class_count):
            uses_histogram = True
            build_index_from_histogram(dataset, feature, rows, class_count, buffers, index)
        else:
            if len(sorted_indices):
                index = sorted_indices[indices_end:]
            if should_filter_presorted(dataset, feature, rows):
                if not is_mask_set:
                    _set_row_mask(rows, row_mask, True)
                    is_mask_set = True
                build_index_by_filtering(dataset, feature, row_mask, index)
            else:
                ranks = dataset.ranks[feature]
                build_index_by_sorting(
                    feature, ranks, rows, index, workspace.key_buffer, workspace.radix_counts
                )
            if len(sorted_indices):
                indices_end += HEADER_LENGTH + index[1]
        keys = index[1 : HEADER_LENGTH + index[1]]
        if len(keys) == 1:
            continue
        stats = NodeStats(
            stats.total_weight, class_count, stats.entropy, stats.scale, uses_histogram
        )
        if info.is_categorical:
            find_categorical_split(keys, info.value_count, params, stats, buffers, candidate)
        else:
            values = dataset.values[info.first_value : info.first_value + info.value_count]
            find_numeric_split(keys, values, dataset.class_count, params, stats, buffers, candidate)
        is_valid = candidate.kind != LEAF
        has_gain |= is_valid & (candidate.gain > TOLERANCE) & (not info.is_high_cardinality)
        valid_count += is_valid
    if is_mask_set:
        _set_row_mask(rows, row_mask, False)
    candidates = workspace.candidates[:valid_count]
    best_index = _select_candidate(candidates, dataset.features, params.use_gain_ratio)
    if best_index == NONE:
        return 0.0, indices_end
    best = workspace.candidates[best_index]
    split.kind, split.feature, split.missing_branch = best.kind, best.feature, best.missing_branch
    split.threshold = split.threshold_rank = best.rank_below if best.kind == EQUALS else 0
    if best.kind == THRESHOLD:
        values = dataset.values[dataset.features[best.feature].first_value :]
        _set_threshold(values, best.rank_below, best.rank_above, params.use_midpoint, split)
    return best.gain_ratio, indices_end
