"""Collapse a tree, and prune it by estimated errors with subtree raising."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from onetrunk.engine.c45.class_counts import sum_class_weights
from onetrunk.engine.exact.builder_state import (
    WORK_PER_CALL,
    BuilderState,
    get_tree,
    has_capacity,
    initialize_leaf,
    reset_to_root,
    run_to_completion,
)
from onetrunk.engine.exact.partition import (
    gather_rows,
    partition_rows,
    reuse_partition,
    set_missing_fractions,
)
from onetrunk.engine.exact.ranked_dataset import RankedDataset
from onetrunk.engine.jit.decorators import inline, inner, kernel, to_unsigned
from onetrunk.engine.tree.editing import clear_split, compact_tree, copy_split
from onetrunk.engine.tree.node_array import LEAF, NONE, TOLERANCE, FlatTree
from onetrunk.utils.typing import Float64Array, NodeArray, Record, RecordArray

_COLLAPSE_TOLERANCE = 1e-3
_PRUNING_TOLERANCE = 0.1 + TOLERANCE  # the estimated errors that the smaller tree may add


class PruningParams(NamedTuple):
    """The hyperparameters of collapsing and error-based pruning."""

    collapse: bool
    prune: bool
    subtree_raising: bool
    confidence: float
    z_score: float  # the upper `confidence` quantile of the standard normal distribution

    @classmethod
    def from_confidence(
        cls, collapse: bool, prune: bool, subtree_raising: bool, confidence: float
    ) -> PruningParams:
        confidence = float(np.float32(confidence))  # J48 stores it in single precision.
        z_score = -NormalDist().inv_cdf(confidence)
        return cls(bool(collapse), bool(prune), bool(subtree_raising), confidence, z_score)


def prune_tree(
    dataset: RankedDataset,
    params: PruningParams,
    state: BuilderState,
    row_count: int,
    grown_from_rows: bool = True,
) -> FlatTree:
    """Collapse and prune the tree in `state`, keeping its protected splits.

    Subtree raising routes the first `row_count` rows of `state`. `grown_from_rows` is whether the
    tree was grown from those rows, and `state` holds them in the order that growth produced.
    """
    if params.collapse:
        tree = get_tree(state)
        _collapse_tree(*tree, np.empty(len(tree.nodes)))
    if params.prune:
        reset_to_root(state, row_count if params.subtree_raising else 0)
        state.stack["parent"][0], state.stack["is_partitioned"][0] = NONE, grown_from_rows
        buffer = np.empty(dataset.class_count)
        state = run_to_completion(_prune_nodes, state, dataset, params, grown_from_rows, buffer)
    return compact_tree(get_tree(state))


@inline
def _count_leaf_errors(class_weights: Float64Array) -> tuple[float, float]:
    """Return a leaf's total weight and its misclassified weight."""
    total = majority = 0.0
    for c in range(len(class_weights)):
        weight = class_weights[c]
        total, majority = total + weight, weight if weight > majority else majority
    return total, total - majority


@kernel
def _collapse_tree(nodes: NodeArray, values: Float64Array, subtree_errors: Float64Array) -> None:
    """Make a leaf of each unprotected node whose subtree does not reduce the training errors."""
    for i in range(len(nodes) - 1, -1, -1):
        node, (_, leaf_errors) = nodes[i], _count_leaf_errors(values[i])
        subtree_errors[i] = 0.0 if node.child_count else leaf_errors
        for child in range(node.first_child, node.first_child + node.child_count):
            subtree_errors[i] += subtree_errors[child]
        if subtree_errors[i] >= leaf_errors - _COLLAPSE_TOLERANCE and not node.is_protected:
            node.kind = LEAF


@inline
def _estimate_extra_errors(weight: float, errors: float, z_score: float) -> float:
    """Return the upper Wilson limit of `errors`, with continuity correction, minus `errors`."""
    if errors + 0.5 >= weight:
        return max(weight - errors, 0.0)
    rate, correction = (errors + 0.5) / weight, z_score * z_score / weight
    half_width = z_score * math.sqrt((rate - rate * rate + correction / 4) / weight)
    return weight * (rate + correction / 2 + half_width) / (1 + correction) - errors


@inner
def _estimate_leaf_errors(class_weights: Float64Array, params: PruningParams) -> float:
    """Return the upper confidence limit of a leaf's errors."""
    weight, errors = _count_leaf_errors(class_weights)
    if weight < TOLERANCE:
        return 0.0
    if errors >= 1:
        return errors + _estimate_extra_errors(weight, errors, params.z_score)
    # Interpolate between the extra errors for 0 and for 1 observed error.
    extra_at_zero = weight * (1 - params.confidence ** (1 / weight))
    extra_at_one = _estimate_extra_errors(weight, 1.0, params.z_score)
    return errors + extra_at_zero + errors * (extra_at_one - extra_at_zero)


@inline
def _estimate_raised_errors(
    state: BuilderState,
    dataset: RankedDataset,
    params: PruningParams,
    frame: Record,
    is_incremental: bool,
    class_weights: Float64Array,
) -> tuple[float, int]:
    """Return the estimated errors if the largest child received all rows, and the work done.

    If `is_incremental`, that child's own rows are known to reach the same leaves, so only the other
    rows are routed. The estimate stops early once it rules out raising, and is NaN if `state` lacks
    capacity. `class_weights` is a scratch buffer.
    """
    bottom = state.progress[0].frame_count
    root, top, work = state.stack[bottom], bottom + 1, 0
    root.node, root.free_start, root.missing_fraction = frame.largest_child, frame.free_start, 1.0
    # The two row ranges of `root` hold the rows before and after those of the largest child.
    root.start, root.end = frame.start, frame.largest_start if is_incremental else frame.end
    root.missing_start = frame.largest_end if is_incremental else frame.end
    root.missing_end = frame.end
    errors = frame.largest_errors if is_incremental else 0.0
    while top > bottom and errors <= frame.subtree_errors + _PRUNING_TOLERANCE:
        top -= 1
        current = state.stack[top]
        if not has_capacity(state, dataset, current, top + 1):
            return np.nan, work
        rows, weights = gather_rows(state, current)
        work += len(rows) + 8
        if len(rows) == 0:
            continue
        if current.node == NONE or state.nodes[current.node].kind == LEAF:
            sum_class_weights(dataset.labels, rows, weights, class_weights)
            if is_incremental and current.node != NONE:
                errors -= _estimate_leaf_errors(state.values[current.node], params)
                for c in range(len(class_weights)):
                    class_weights[c] += state.values[to_unsigned(current.node), c]
            errors += _estimate_leaf_errors(class_weights, params)
            continue
        stack, split = state.stack[top:], state.nodes[current.node]
        children = stack[: partition_rows(state, dataset, state.nodes, split, current, stack)]
        for child in children:
            if is_incremental and child.node != NONE:
                child.weight += state.nodes[child.node].weight
        set_missing_fractions(children)
        top += len(children)
    return errors, work


@inline
def _update_children(state: BuilderState, node: Record, children: RecordArray) -> None:
    """Store the missing fractions of the frames `children`, adding nodes for omitted branches."""
    progress = state.progress[0]
    if len(children) > node.child_count:
        node.first_child, node.child_count = progress.node_count, len(children)
        for child in children:
            if child.node == NONE:
                initialize_leaf(state.nodes[progress.node_count], child)
            else:
                state.nodes[progress.node_count] = state.nodes[child.node]
            child.node = progress.node_count
            progress.node_count += 1
    for child in children:
        state.nodes[child.node].missing_fraction = child.missing_fraction


@inline
def _push_children(state: BuilderState, dataset: RankedDataset, frame: Record) -> None:
    """Partition the rows of `frame`, push its children above it, and find the largest child."""
    progress, node = state.progress[0], state.nodes[frame.node]
    stack = state.stack[progress.frame_count :]
    children = stack[: node.child_count]
    is_partitioned = frame.is_partitioned and reuse_partition(state.nodes, node, frame, children)
    if not is_partitioned:
        children = stack[: partition_rows(state, dataset, state.nodes, node, frame, stack)]
        set_missing_fractions(children)
    frame.is_expanded, frame.subtree_errors = True, 0.0
    frame.has_missing_rows = children[0].missing_end > children[0].missing_start
    if frame.needs_recount:
        _update_children(state, node, children)
    max_weight, parent = 0.0, progress.frame_count - 1
    for child in children:
        if child.node == NONE:  # an omitted branch, reached by rows that did not grow the tree
            continue
        weight = state.nodes[child.node].missing_fraction * node.weight
        child.parent, child.needs_recount, child.is_expanded = parent, frame.needs_recount, False
        child.is_partitioned = is_partitioned
        if max_weight - weight < TOLERANCE:
            max_weight, frame.largest_child = weight, child.node
            frame.largest_start, frame.largest_end = child.start, child.end
        state.stack[progress.frame_count] = child
        progress.frame_count += 1


@kernel
def _prune_nodes(
    state: BuilderState,
    dataset: RankedDataset,
    params: PruningParams,
    grown_from_rows: bool,
    buffer: Float64Array,
) -> None:
    """Prune nodes in postorder, for up to `WORK_PER_CALL`. `buffer` has shape (classes,)."""
    progress, work = state.progress[0], 0
    while progress.frame_count and work < WORK_PER_CALL:
        frame = state.stack[progress.frame_count - 1]
        if not has_capacity(state, dataset, frame, progress.frame_count):
            return
        node, class_weights = state.nodes[frame.node], state.values[frame.node]
        if not frame.is_expanded and (frame.needs_recount or node.kind != LEAF):
            rows, weights = gather_rows(state, frame)
            work += len(rows) + 8
            if frame.needs_recount:
                node.weight = sum_class_weights(dataset.labels, rows, weights, class_weights)
            if node.kind != LEAF:
                _push_children(state, dataset, frame)
                continue
        errors = _estimate_leaf_errors(class_weights, params)
        if node.is_protected:
            errors = frame.subtree_errors
        elif node.kind != LEAF:
            raised_errors, weights_match_rows = np.inf, grown_from_rows or frame.needs_recount
            if params.subtree_raising and not (
                weights_match_rows and state.nodes[frame.largest_child].kind == LEAF
            ):
                is_incremental = weights_match_rows and not frame.has_missing_rows
                raised_errors, raising_work = _estimate_raised_errors(
                    state, dataset, params, frame, is_incremental, buffer
                )
                work += raising_work
                if np.isnan(raised_errors):
                    return
            if errors - min(frame.subtree_errors, raised_errors) < _PRUNING_TOLERANCE:
                clear_split(node)
            elif raised_errors - frame.subtree_errors < _PRUNING_TOLERANCE:
                child = state.nodes[frame.largest_child]
                copy_split(child, node)
                node.first_child, node.child_count = child.first_child, child.child_count
                frame.is_expanded, frame.is_partitioned, frame.needs_recount = False, False, True
                continue
            else:
                errors = frame.subtree_errors
        progress.frame_count -= 1
        if frame.parent != NONE:
            parent = state.stack[frame.parent]
            parent.subtree_errors += errors
            parent.has_missing_rows |= node.kind != LEAF and frame.has_missing_rows
            if frame.node == parent.largest_child:
                parent.largest_errors = errors
