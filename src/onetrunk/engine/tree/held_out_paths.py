"""Follow held-out rows through a tree, to score its splits and its possible regularizations.

A path ends at a leaf, or at a split where the row takes all branches or an empty one.
"""

import numpy as np

from onetrunk.engine.jit.decorators import inline, kernel, to_unsigned
from onetrunk.engine.tree.branching import find_child, select_branch
from onetrunk.engine.tree.node_array import ALL_BRANCHES, LEAF, NONE, TOLERANCE
from onetrunk.engine.tree.shrinkage import compute_shrinkage_factor
from onetrunk.utils.typing import Float64Array, Int64Array, NodeArray, Record


@inline
def _find_next_node(nodes: NodeArray, node: Record, row: Float64Array) -> int:
    """Return the child of `node` on the path of `row`, or NONE if the path ends at `node`."""
    if node.kind == LEAF:
        return NONE
    branch = select_branch(node, row[to_unsigned(node.feature)])
    child = NONE if branch == ALL_BRANCHES else find_child(nodes, node, branch)
    return NONE if child == NONE or nodes[to_unsigned(child)].weight < TOLERANCE else child


@kernel
def add_probability_changes(
    nodes: NodeArray,
    class_weights: Float64Array,
    pseudocount: float,
    X_encoded: Float64Array,
    labels: Int64Array,
    rows: Int64Array,
    min_row_counts: Float64Array,
    shrinkages: Float64Array,
    changes: Float64Array,
) -> None:
    """Add the shrunk changes in the probability of each row's class along its path.

    `changes` has shape (all rows, min_row_counts, shrinkages). A split is added at the largest
    of the ascending `min_row_counts` that keeps it. The sum of `changes[row, k:]` is therefore
    the probability from the tree truncated at `min_row_counts[k]`.
    """
    total_pseudocount = pseudocount * class_weights.shape[1]
    for row in rows:
        node, label, level = nodes[0], labels[row], len(min_row_counts) - 1
        probability = (class_weights[0, label] + pseudocount) / (node.weight + total_pseudocount)
        for s in range(len(shrinkages)):
            changes[row, level, s] += probability
        while True:
            child = _find_next_node(nodes, node, X_encoded[row])
            while level >= 0 and node.row_count < min_row_counts[level] and not node.is_protected:
                level -= 1
            if level < 0 or child == NONE:
                break
            row_count, node = node.row_count, nodes[to_unsigned(child)]
            class_weight = class_weights[to_unsigned(child), label] + pseudocount
            change = class_weight / (node.weight + total_pseudocount) - probability
            probability += change
            level_changes = changes[row, to_unsigned(level)]
            for s in range(len(shrinkages)):
                level_changes[s] += change * compute_shrinkage_factor(row_count, shrinkages[s])


@kernel
def sum_node_targets(
    nodes: NodeArray,
    X_encoded: Float64Array,
    y_encoded: Float64Array,
    row_weights: Float64Array,
    rows: Int64Array,
    output_offsets: Int64Array,
    is_classification: bool,
    sums: Float64Array,
    weights: Float64Array,
) -> None:
    """Add each row to the nodes on its path below the root.

    `sums` (nodes, outputs) gets its weighted targets, and `weights` (nodes, targets) its weight.
    """
    for row in rows:
        index, weight = _find_next_node(nodes, nodes[0], X_encoded[row]), row_weights[row]
        while index != NONE:
            for target in range(y_encoded.shape[1]):
                value = y_encoded[row, target]
                if not np.isnan(value):
                    output = output_offsets[target] + (int(value) if is_classification else 0)
                    amount = weight if is_classification else weight * value
                    sums[to_unsigned(index), to_unsigned(output)] += amount
                    weights[to_unsigned(index), target] += weight
            index = _find_next_node(nodes, nodes[to_unsigned(index)], X_encoded[row])


@inline
def _compute_g_statistic(nodes: NodeArray, predictions: Float64Array, index: int) -> float:
    """Return the likelihood-ratio statistic of the split at `index`, on its training weights."""
    node, total = nodes[index], 0.0
    for child in range(node.first_child, node.first_child + node.child_count):
        for c in range(predictions.shape[1]):
            probability, prior = predictions[child, c], predictions[index, c]
            if probability > 0 and prior > 0:
                total += 2 * nodes[child].weight * probability * np.log(probability / prior)
    return total


@kernel
def add_split_gains(
    nodes: NodeArray,
    predictions: Float64Array,
    sums: Float64Array,
    weights: Float64Array,
    output_offsets: Int64Array,
    null_statistic: float,
    gains: Float64Array,
) -> None:
    """Add to `gains` (features, targets) each split's covariance of predictions and targets.

    `sums` and `weights` are from `sum_node_targets`. On a tree's own rows, the result is the
    decrease in variance or Gini impurity. On other rows, its expectation is 0 for a feature that is
    independent of the target. A trunk has seen all rows, so each of its splits loses the fraction
    of its gain that `null_statistic`, the G statistic of a split on noise, explains.
    """
    for index in range(len(nodes)):
        node, factor = nodes[index], 1.0
        children = range(node.first_child, node.first_child + node.child_count)
        if node.is_protected:
            statistic = _compute_g_statistic(nodes, predictions, index)
            factor = 1 - null_statistic / max(statistic, null_statistic)
        for target in range(weights.shape[1]):
            weight = gain = 0.0
            for child in children:
                weight += weights[child, target]
            if weight == 0:
                continue
            for k in range(output_offsets[target], output_offsets[target + 1]):
                mean = 0.0
                for child in children:
                    mean += sums[child, k] / weight
                for child in children:
                    residual = sums[child, k] - weights[child, target] * mean
                    gain += (predictions[child, k] - predictions[index, k]) * residual
            gains[node.feature, target] += factor * gain
