"""Grow a predictive clustering tree."""

from typing import NamedTuple

import numpy as np

from onetrunk.engine.exact.builder_state import (
    WORK_PER_CALL,
    BuilderState,
    count_rows,
    create_builder_state,
    get_tree,
    has_capacity,
    run_to_completion,
)
from onetrunk.engine.exact.node_expansion import (
    add_children,
    can_expand_next_node,
    compute_index_capacity,
    compute_midpoint,
)
from onetrunk.engine.exact.partition import gather_rows
from onetrunk.engine.exact.ranked_dataset import RankedDataset
from onetrunk.engine.exact.sorted_index import (
    HEADER_LENGTH,
    build_index_by_filtering,
    build_index_by_sorting,
    find_index_offsets,
    should_filter_presorted,
)
from onetrunk.engine.jit.decorators import inline, inner, kernel
from onetrunk.engine.jit.rng import sample_feature
from onetrunk.engine.tree.editing import compact_tree
from onetrunk.engine.tree.node_array import LEAF, THRESHOLD, TOLERANCE, FlatTree, create_root_tree
from onetrunk.engine.variance.criteria import (
    SILHOUETTE,
    CriterionWorkspace,
    allocate_criterion_workspace,
)
from onetrunk.engine.variance.splitter import MAX_SILHOUETTE_SPLITS, scan_feature
from onetrunk.engine.variance.target_statistics import Targets, TargetStats, compute_target_stats
from onetrunk.utils.typing import (
    Array,
    BoolArray,
    Float64Array,
    Int64Array,
    Record,
    UInt32Array,
    UInt64Array,
)

_RELATIVE_TOLERANCE = 1e-9  # of sums over a node
_SAMPLE_SIZE_PERIOD = 4093  # With `skip_prob`, the feature sample sizes repeat after so many nodes.

# Sorted indices of all rows would dominate memory use, so the top levels do not keep them.
# Children inherit them from nodes of up to this fraction of the rows, or this many rows x features.
_MAX_INHERITED_FRACTION = 1 / 16
_MAX_INHERITED_KEYS = 1 << 17


class VarianceSplitParams(NamedTuple):
    """The hyperparameters of a clustering tree."""

    criterion: int  # VARIANCE, INTER_DISTANCE or SILHOUETTE
    requires_gain: bool  # Reject a split whose score is not positive.
    min_leaf_weight: float
    max_depth: int
    binary_splits: bool
    max_features: int  # More features are sampled until one has a valid split.
    skip_prob: float  # If positive, each feature is skipped with this probability instead.
    min_majority: float = 1.0
    min_mse: float = 0.0


class FeatureSampler(NamedTuple):
    """Preallocated memory for sampling features and building their sorted indices."""

    sample_sizes: Int64Array  # the features to sample, indexed cyclically by node
    feature_order: Int64Array  # (features,), a permutation
    rng_state: UInt64Array
    max_inherited_rows: int  # Children inherit the sorted indices of nodes up to this row count.
    index_offsets: Int64Array  # (features,); see `find_index_offsets`
    row_mask: BoolArray  # (dataset rows,), False between uses
    temporary_index: Int64Array  # a sorted index that the children do not inherit


def grow_variance_tree(
    dataset: RankedDataset,
    targets: Targets,
    params: VarianceSplitParams,
    prototype: Float64Array,
    rows: Array,
    weights: Float64Array,
    seed: int,
) -> FlatTree:
    """Grow a tree on `rows`.

    `prototype`, of shape (outputs,), is the prediction for a target that is missing in all `rows`.
    """
    feature_count, sample_sizes = len(dataset.features), np.array([params.max_features])
    if params.skip_prob:
        generator = np.random.default_rng(seed)
        sample_sizes = generator.binomial(feature_count, 1 - params.skip_prob, _SAMPLE_SIZE_PERIOD)
    row_limit = max(int(_MAX_INHERITED_FRACTION * len(rows)), _MAX_INHERITED_KEYS // feature_count)
    max_inherited_rows = min(len(rows), row_limit)
    index_capacity = compute_index_capacity(dataset, max_inherited_rows, sample_sizes.mean())
    sampler = FeatureSampler(
        sample_sizes=sample_sizes,
        feature_order=np.arange(feature_count),
        rng_state=np.array([seed], np.uint64),
        max_inherited_rows=max_inherited_rows if index_capacity else 0,
        index_offsets=np.empty(feature_count, np.int64),
        row_mask=np.zeros(len(targets.values), np.bool_),
        temporary_index=np.empty(len(rows) + HEADER_LENGTH + 1, np.int64),
    )
    root = create_root_tree(len(prototype))
    root.values[0] = prototype
    state = create_builder_state(dataset, root, rows, weights, index_capacity)
    workspace = allocate_criterion_workspace(dataset, targets)
    state = run_to_completion(_grow_nodes, state, dataset, targets, params, sampler, workspace)
    return compact_tree(get_tree(state))


@inline
def _is_pure(targets: Targets, params: VarianceSplitParams, stats: TargetStats) -> bool:
    """Return whether every target satisfies `params.min_majority` or `params.min_mse`."""
    is_pure, output_count = True, targets.output_offsets[-1]
    for target in range(len(targets.scales)):
        if targets.is_classification:
            majority_weight = 0.0
            for output in range(targets.output_offsets[target], targets.output_offsets[target + 1]):
                majority_weight = max(majority_weight, stats.sums[output])
            min_fraction = params.min_majority - _RELATIVE_TOLERANCE
            is_pure &= majority_weight >= min_fraction * stats.sums[output_count + target]
        else:
            is_pure &= stats.impurities[target] <= params.min_mse
    return is_pure


@inline
def _reset_search(params: VarianceSplitParams, stats: TargetStats, search: Record) -> None:
    weight, total_impurity = stats.sums[-1], 0.0
    for impurity in stats.impurities:
        total_impurity += impurity
    search.criterion, search.kind = params.criterion, LEAF
    search.weight_epsilon = max(TOLERANCE, _RELATIVE_TOLERANCE * weight)
    search.min_branch_weight = max(params.min_leaf_weight - TOLERANCE, search.weight_epsilon)
    score_scale = 1.0 if params.criterion == SILHOUETTE else total_impurity
    search.score_tolerance = _RELATIVE_TOLERANCE * weight * score_scale
    search.score = 0.0 if params.requires_gain else -np.inf


@inline
def _build_sorted_index(
    state: BuilderState,
    dataset: RankedDataset,
    sampler: FeatureSampler,
    rows: UInt32Array,
    feature: int,
    out: Int64Array,
) -> None:
    if should_filter_presorted(dataset, feature, rows):
        for row in rows:
            sampler.row_mask[row] = True
        build_index_by_filtering(dataset, feature, sampler.row_mask, out)
        for row in rows:
            sampler.row_mask[row] = False
    else:
        ranks = dataset.ranks[feature]
        build_index_by_sorting(feature, ranks, rows, out, state.key_buffer, state.radix_counts)


@inline
def _round_threshold(midpoint: float, low: float, high: float) -> float:
    """Remove rounding error from `midpoint`, so that 0.7250000000000001 becomes 0.725."""
    digits = 13 - np.ceil(np.log10(max(abs(low), abs(high))))
    if not 0 <= digits <= 22:  # Only these powers of ten are exact in float64.
        return midpoint
    rounded = np.rint(midpoint * 10.0**digits) / 10.0**digits + 0.0
    return rounded if low < rounded < high else midpoint


@inner
def _find_best_split(
    state: BuilderState,
    dataset: RankedDataset,
    targets: Targets,
    params: VarianceSplitParams,
    sampler: FeatureSampler,
    workspace: CriterionWorkspace,
    frame: Record,
) -> None:
    """Write the best split, if any is valid, into the node of `frame`."""
    search, rows = workspace.search[0], state.rows[frame.start : frame.end]
    feature_count, indices = len(dataset.features), state.sorted_indices
    _reset_search(params, workspace.stats, search)
    find_index_offsets(indices, frame.indices_start, frame.indices_end, sampler.index_offsets)
    sample_size = sampler.sample_sizes[frame.node % len(sampler.sample_sizes)]
    for tried_count in range(feature_count):
        if tried_count >= sample_size and (search.kind != LEAF or params.skip_prob > 0):
            break
        if sample_size < feature_count:
            sample_feature(sampler.feature_order, tried_count, sampler.rng_state)
        search.current_feature = feature = sampler.feature_order[tried_count]
        if sampler.index_offsets[feature] >= 0:
            index = indices[sampler.index_offsets[feature] :]
        else:
            is_inherited = len(rows) <= sampler.max_inherited_rows
            index = indices[frame.indices_end :] if is_inherited else sampler.temporary_index
            _build_sorted_index(state, dataset, sampler, rows, feature, index)
            frame.indices_end += is_inherited * (HEADER_LENGTH + index[1])
        keys = index[1 : HEADER_LENGTH + index[1]]
        scan_feature(dataset, targets, workspace, rows, keys, params.binary_splits)
    if search.kind == LEAF:
        return
    node = state.nodes[frame.node]
    node.kind, node.feature = search.kind, search.feature
    node.threshold = node.threshold_rank = search.rank_below
    if search.kind == THRESHOLD:
        values = dataset.values[dataset.features[search.feature].first_value :]
        low, high = values[search.rank_below], values[search.rank_above]
        node.threshold = _round_threshold(compute_midpoint(low, high), low, high)


@inline
def _can_continue(state: BuilderState, dataset: RankedDataset, sampler: FeatureSampler) -> bool:
    """Return `can_expand_next_node`, but reserve no sorted indices for a node that keeps none."""
    frame_count = state.progress[0].frame_count
    if frame_count and count_rows(state.stack[frame_count - 1]) > sampler.max_inherited_rows:
        return has_capacity(state, dataset, state.stack[frame_count - 1], frame_count + 1)
    return can_expand_next_node(state, dataset)


@kernel
def _grow_nodes(
    state: BuilderState,
    dataset: RankedDataset,
    targets: Targets,
    params: VarianceSplitParams,
    sampler: FeatureSampler,
    workspace: CriterionWorkspace,
) -> None:
    """Expand nodes for up to `WORK_PER_CALL`."""
    progress, stats, work = state.progress[0], workspace.stats, 0
    criterion_cost = MAX_SILHOUETTE_SPLITS if params.criterion == SILHOUETTE else 1
    work_per_value = (1 + len(workspace.centroid) // 4) * criterion_cost
    while work < WORK_PER_CALL and _can_continue(state, dataset, sampler):
        progress.frame_count -= 1
        frame = state.stack[progress.frame_count]
        node, prototype = state.nodes[frame.node], state.values[frame.node]
        rows, weights = gather_rows(state, frame)
        compute_target_stats(targets, rows, weights, stats, prototype)
        node.weight = stats.sums[-1]
        is_too_small = node.weight < 2 * (params.min_leaf_weight - TOLERANCE)
        if is_too_small or frame.depth >= params.max_depth or _is_pure(targets, params, stats):
            continue
        work += (len(rows) + 8) * params.max_features * work_per_value
        _find_best_split(state, dataset, targets, params, sampler, workspace, frame)
        if node.kind != LEAF:
            add_children(state, dataset, state.nodes, node)
            # A child keeps the parent's prototype for any target that is missing in all its rows.
            for child in range(node.first_child, node.first_child + node.child_count):
                for output in range(len(prototype)):
                    state.values[child, output] = prototype[output]
