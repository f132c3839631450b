"""Prune with a validation set: order its rows, count their errors, and compute a pruning path.

A subtree's *stats* are four numbers: its split count, leaf count, training error and validation
error. Arrays of stats have shape (nodes, 4).
"""

import numpy as np

from onetrunk.engine.jit.decorators import inline, kernel, to_unsigned
from onetrunk.engine.prediction.predictor import as_contiguous
from onetrunk.engine.tree.branching import find_child, select_branch
from onetrunk.engine.tree.node_array import ALL_BRANCHES, LEAF, NONE, TOLERANCE
from onetrunk.engine.tree.topology import compute_parents
from onetrunk.utils.typing import Array, Float64Array, Int32Array, Int64Array, NodeArray

SPLIT_COUNT, LEAF_COUNT, TRAINING_ERROR, VALIDATION_ERROR = range(4)

_ROWS_PER_CALL = 4096


def group_by_class(labels: Int32Array) -> Int64Array:
    """Return row indices grouped by class with J48's swaps. A stable sort gives another order."""
    order, start = np.arange(len(labels)), 0
    while start < len(order):
        start = _gather_class(labels, order, start)
    return order


@kernel
def _gather_class(labels: Int32Array, order: Int64Array, start: int) -> int:
    label, end = labels[order[start]], start + 1
    for i in range(start + 1, len(order)):
        if labels[order[i]] == label:
            order[end], order[i] = order[i], order[end]
            end += 1
    return end


def count_errors(
    nodes: NodeArray,
    node_classes: Int64Array,
    X_encoded: Array,
    labels: Int32Array,
    weights: Float64Array,
) -> Float64Array:
    """Return the weight that each node's class misclassifies, with shape (2, nodes).

    Row 0 counts all rows that reach the node, and row 1 those whose path ends there. A path ends at
    an internal node if it takes an omitted branch.
    """
    errors = np.zeros((2, len(nodes)))
    stacks = np.empty(len(nodes), np.int64), np.empty(len(nodes))
    for start in range(0, len(X_encoded), _ROWS_PER_CALL):
        batch = slice(start, start + _ROWS_PER_CALL)
        X_batch = as_contiguous(X_encoded[batch])
        _count_errors(nodes, node_classes, X_batch, labels[batch], weights[batch], *stacks, errors)
    return errors


@kernel
def _count_errors(
    nodes: NodeArray,
    node_classes: Int64Array,
    X_encoded: Float64Array,
    labels: Int32Array,
    weights: Float64Array,
    node_stack: Int64Array,
    weight_stack: Float64Array,
    errors: Float64Array,
) -> None:
    for row in range(len(X_encoded)):
        node_stack[0], weight_stack[0], top = 0, weights[row], 1
        while top:
            top -= 1
            index, weight = node_stack[top], weight_stack[top]
            node, error = nodes[index], weight * (node_classes[index] != labels[row])
            errors[0, index] += error
            branch = 0 if node.kind == LEAF else select_branch(node, X_encoded[row, node.feature])
            if branch == ALL_BRANCHES:
                for child in range(node.first_child, node.first_child + node.child_count):
                    node_stack[top] = child
                    weight_stack[top] = weight * nodes[child].missing_fraction
                    top += 1
                continue
            next_index = NONE if node.kind == LEAF else find_child(nodes, node, branch)
            if next_index == NONE:
                errors[1, index] += error
            else:
                node_stack[top] = next_index
                top += 1


def compute_pruning_path(
    nodes: NodeArray, leaf_stats: Float64Array, node_stats: Float64Array, weakest_first: bool
) -> tuple[Int64Array, Float64Array]:
    """Return the nodes to prune, in order, and the tree's stats initially and after each step.

    `leaf_stats` holds each node's stats as a leaf, and `node_stats` what it adds to its children's.
    With `weakest_first`, each step prunes the node that adds the least training error per removed
    leaf, until only the root remains. Otherwise, nodes are pruned bottom-up wherever that adds no
    validation error.
    """
    parents, stats = compute_parents(nodes), node_stats.copy()
    pruned, log = np.empty(len(nodes), np.int64), np.empty((len(nodes), 4))
    _accumulate_subtree_stats(parents, stats)
    log[0] = stats[0]
    if weakest_first:
        weakest = np.empty(len(nodes), np.int64)
        step_count = _prune_weakest_links(nodes, parents, leaf_stats, stats, weakest, pruned, log)
    else:
        step_count = _prune_reduced_error(parents, leaf_stats, stats, pruned, log)
    return pruned[:step_count], log[: step_count + 1]


@kernel
def _accumulate_subtree_stats(parents: Int64Array, stats: Float64Array) -> None:
    for index in range(len(parents) - 1, 0, -1):
        for field in range(stats.shape[1]):
            stats[parents[index], field] += stats[index, field]


@inline
def _prune_node(
    parents: Int64Array,
    leaf_stats: Float64Array,
    stats: Float64Array,
    index: int,
    log_row: Float64Array,
) -> None:
    """Make node `index` a leaf in its own and its ancestors' `stats`, and log the root's."""
    for field in range(stats.shape[1]):
        change, node = leaf_stats[index, field] - stats[index, field], index
        stats[index, field] = leaf_stats[index, field]
        while node:
            node = parents[node]
            stats[node, field] += change
        log_row[field] = stats[0, field]


@kernel
def _prune_reduced_error(
    parents: Int64Array,
    leaf_stats: Float64Array,
    stats: Float64Array,
    pruned: Int64Array,
    log: Float64Array,
) -> int:
    step_count = 0
    for index in range(len(parents) - 1, -1, -1):
        added_error = leaf_stats[index, VALIDATION_ERROR] - stats[index, VALIDATION_ERROR]
        if stats[index, SPLIT_COUNT] and added_error < TOLERANCE:
            _prune_node(parents, leaf_stats, stats, index, log[step_count + 1])
            pruned[step_count] = index
            step_count += 1
    return step_count


@inline
def _compute_alpha(leaf_stats: Float64Array, stats: Float64Array, index: int) -> float:
    """Return the training error per removed leaf that pruning node `index` adds."""
    if not stats[index, SPLIT_COUNT]:
        return np.inf
    added_error = leaf_stats[index, TRAINING_ERROR] - stats[index, TRAINING_ERROR]
    return added_error / (stats[index, LEAF_COUNT] - 1)


@inline
def _update_weakest_link(
    nodes: NodeArray, leaf_stats: Float64Array, stats: Float64Array, weakest: Int64Array, index: int
) -> None:
    """Set `weakest[index]` to the subtree's node of minimum alpha. Ties go to the last node."""
    node, best = nodes[index], index
    for child in range(node.first_child, node.first_child + node.child_count):
        other = weakest[to_unsigned(child)]
        margin = _compute_alpha(leaf_stats, stats, best) - _compute_alpha(leaf_stats, stats, other)
        if margin > TOLERANCE or (margin > -TOLERANCE and other > best):
            best = other
    weakest[index] = best


@kernel
def _prune_weakest_links(
    nodes: NodeArray,
    parents: Int64Array,
    leaf_stats: Float64Array,
    stats: Float64Array,
    weakest: Int64Array,
    pruned: Int64Array,
    log: Float64Array,
) -> int:
    for index in range(len(nodes) - 1, -1, -1):
        _update_weakest_link(nodes, leaf_stats, stats, weakest, index)
    step_count = 0
    while stats[0, SPLIT_COUNT]:
        pruned[step_count] = index = weakest[0]
        step_count += 1
        _prune_node(parents, leaf_stats, stats, index, log[step_count])
        weakest[index] = index
        while index:
            index = parents[index]
            _update_weakest_link(nodes, leaf_stats, stats, weakest, index)
    return step_count
