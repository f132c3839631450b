"""Attribute each step of a row's path, in every tree, to the feature of the split.

A node's *value* is the mean prediction of the leaves below it, weighted by `missing_fraction`. The
steps along a path sum to the tree's prediction minus the root's value. A missing value that takes
ALL_BRANCHES is a step of zero.
"""

from typing import NamedTuple

import numpy as np

from onetrunk.engine.jit.decorators import inline, kernel, to_unsigned
from onetrunk.engine.jit.row_packing import ROW_BITS, ROW_MASK
from onetrunk.engine.prediction.predictor import (
    TILE_ROWS,
    PackedTrees,
    TraversalBuffers,
    allocate_traversal_buffers,
    argmax_with_tolerance,
    predict_missing_weighted,
    traverse_tree,
)
from onetrunk.engine.tree.branching import find_child, select_branch
from onetrunk.engine.tree.node_array import ALL_BRANCHES, LEAF, NONE
from onetrunk.utils.typing import Array, BoolArray, Float64Array, Int64Array, NodeArray, RecordArray

_BRANCHLESS_STEPS = 4

LINK = np.dtype(
    [
        ("parent", "i4"),
        ("attributed_feature", "i4"),  # the feature to which the node's own split is attributed
    ]
)


class AttributionContext(NamedTuple):
    """The tables that attribution needs in addition to the trees.

    A prediction `p` has the value `scale * p - base_rate * (scale @ p)`.
    """

    links: RecordArray  # (nodes,), LINK
    values: Float64Array  # (nodes, outputs)
    scale: Float64Array  # (outputs,)
    base_rate: Float64Array  # (outputs,)
    zero_tolerance: Float64Array  # (outputs,); contributions up to this are rounding errors
    output_offsets: Int64Array  # (targets + 1,), the first output of each target
    positive_class: int  # the class to which `cutoff` applies, or NONE
    cutoff: float


class PathContributions(NamedTuple):
    """The attribution of one output for each row and target."""

    contributions: Float64Array  # (rows, targets, features)
    agreement_counts: Float64Array  # (rows, targets), the trees that predict that output
    missing_mask: BoolArray  # (rows, features), whether the value took ALL_BRANCHES in any tree


def link_nodes(trees: PackedTrees) -> tuple[RecordArray, Float64Array]:
    """Return each node's LINK, and the mean prediction or vote of the leaves below it."""
    links, means = np.empty(len(trees.nodes), LINK), np.zeros(trees.node_predictions.shape)
    _link_nodes(trees, links, means)
    return links, means


@kernel
def _link_nodes(trees: PackedTrees, links: RecordArray, means: Float64Array) -> None:
    for index in range(len(links) - 1, -1, -1):
        node = trees.nodes[index]
        links[index].parent, links[index].attributed_feature = index, node.feature
        if node.kind != LEAF:
            for child in range(node.first_child, node.first_child + node.child_count):
                links[child].parent = index
                for output in range(means.shape[1]):
                    means[index, output] += (
                        trees.nodes[child].missing_fraction * means[child, output]
                    )
        elif trees.hard_voting:
            means[index, argmax_with_tolerance(trees.node_predictions[index])] = 1.0
        else:
            for output in range(means.shape[1]):
                means[index, output] = trees.node_predictions[index, output]


def compute_contributions(
    trees: PackedTrees,
    context: AttributionContext,
    X_encoded: Float64Array,
    output_indices: Int64Array,
) -> PathContributions:
    """Attribute the outputs `output_indices`, of shape (rows, targets), to the features.

    A split that is attributed to the index after the last feature is left out of the result.
    """
    row_count, feature_count = X_encoded.shape
    contributions = np.zeros((*output_indices.shape, feature_count + 1))
    agreement_counts = np.zeros(output_indices.shape)
    missing_mask = np.zeros((row_count, feature_count), bool)
    _attribute_paths(
        trees,
        context,
        np.ascontiguousarray(X_encoded),
        np.ascontiguousarray(output_indices),
        PathContributions(contributions, agreement_counts, missing_mask),
        allocate_traversal_buffers(trees),
    )
    return PathContributions(contributions[:, :, :feature_count], agreement_counts, missing_mask)


@inline
def _attribute_ancestors(
    context: AttributionContext,
    weight: float,
    output_indices: Int64Array,
    contributions: Float64Array,
    active_rows: Int64Array,
    terminal_nodes: Int64Array,
) -> None:
    """Attribute the steps above each terminal node, level by level so that rows overlap."""
    links, values = context.links, context.values
    for target in range(output_indices.shape[1]):
        active_count = len(output_indices)
        for i in range(active_count):
            active_rows[i] = terminal_nodes[i] << ROW_BITS | i
        while active_count:
            for _ in range(_BRANCHLESS_STEPS):  # A root is its own parent, so its step is zero.
                for k in range(active_count):
                    index, i = to_unsigned(active_rows[k] >> ROW_BITS), active_rows[k] & ROW_MASK
                    parent, output = links[index].parent, to_unsigned(output_indices[i, target])
                    step = values[index, output] - values[to_unsigned(parent), output]
                    feature = to_unsigned(links[to_unsigned(parent)].attributed_feature)
                    contributions[i, target, feature] += weight * step
                    active_rows[k] = np.int64(parent) << ROW_BITS | i
            remaining_count = 0
            for k in range(active_count):
                node = active_rows[k] >> ROW_BITS
                active_rows[to_unsigned(remaining_count)] = active_rows[k]
                remaining_count += links[to_unsigned(node)].parent != node
            active_count = remaining_count


@inline
def _attribute_descendants(
    nodes: NodeArray,
    context: AttributionContext,
    start: int,
    weight: float,
    row: Float64Array,
    output_indices: Int64Array,
    contributions: Float64Array,
    missing_mask: BoolArray,
    buffers: TraversalBuffers,
) -> None:
    """Attribute the steps below node `start` on every path of a `row` with missing values.

    Each step is weighted by the row's fraction on its path. It is also subtracted from the feature
    of `start`, to which the caller adds the entire difference from `start` to the prediction.
    """
    stack, fractions = buffers.node_stack, buffers.fraction_stack
    links, values = context.links, context.values
    stack[0], fractions[0], top = start, weight, 1
    while top:
        top -= 1
        index, fraction = stack[to_unsigned(top)], fractions[to_unsigned(top)]
        while index != NONE and nodes[to_unsigned(index)].kind != LEAF:
            node = nodes[to_unsigned(index)]
            branch, next_index = select_branch(node, row[to_unsigned(node.feature)]), NONE
            if branch == ALL_BRANCHES:
                missing_mask[to_unsigned(node.feature)] = True
                for child in range(node.first_child, node.first_child + node.child_count):
                    child_fraction = fraction * nodes[to_unsigned(child)].missing_fraction
                    stack[to_unsigned(top)], fractions[to_unsigned(top)] = child, child_fraction
                    top += nodes[to_unsigned(child)].missing_fraction > 0
            else:
                next_index = find_child(nodes, node, branch)
            for target in range(0 if next_index == NONE else len(output_indices)):
                output = to_unsigned(output_indices[target])
                step = fraction * (
                    values[to_unsigned(next_index), output] - values[to_unsigned(index), output]
                )
                feature = to_unsigned(links[to_unsigned(index)].attributed_feature)
                contributions[target, feature] += step
                start_feature = to_unsigned(links[to_unsigned(start)].attributed_feature)
                contributions[target, start_feature] -= step
            index = next_index


@inline
def _sum_scaled(context: AttributionContext, prediction: Float64Array) -> float:
    total = 0.0
    for output in range(len(prediction)):
        total += context.scale[output] * prediction[output]
    return total


@inline
def _compute_value(
    context: AttributionContext, hard_voting: bool, prediction: Float64Array, output: int
) -> float:
    scale, base_rate = context.scale, context.base_rate
    if hard_voting:
        vote = argmax_with_tolerance(prediction)
        return scale[vote] * ((vote == output) - base_rate[output])
    return scale[output] * prediction[output] - base_rate[output] * _sum_scaled(context, prediction)


@inline
def _is_predicted_output(
    context: AttributionContext, prediction: Float64Array, target: int, output: int
) -> bool:
    positive, first = context.positive_class, context.output_offsets[target]
    if positive == NONE:
        scores = prediction[first : context.output_offsets[target + 1]]
        return first + argmax_with_tolerance(scores) == output
    min_score = context.cutoff * _sum_scaled(context, prediction)
    return (context.scale[positive] * prediction[positive] >= min_score) == (output == positive)


@inline
def _attribute_tile(
    trees: PackedTrees,
    tree: int,
    context: AttributionContext,
    X_encoded: Float64Array,
    output_indices: Int64Array,
    result: PathContributions,
    buffers: TraversalBuffers,
) -> None:
    active_rows, terminal_nodes = buffers.active_rows, buffers.terminal_nodes
    contributions, weight = result.contributions, trees.weights[tree]
    traverse_tree(trees, tree, X_encoded, active_rows, terminal_nodes)
    for i in range(len(X_encoded)):
        is_missing = terminal_nodes[i] < 0
        terminal_nodes[i] = index = ~terminal_nodes[i] if is_missing else terminal_nodes[i]
        if is_missing:
            predict_missing_weighted(trees, index, X_encoded[i], buffers)
            _attribute_descendants(
                trees.nodes,
                context,
                index,
                weight,
                X_encoded[i],
                output_indices[i],
                contributions[i],
                result.missing_mask[i],
                buffers,
            )
        prediction = (
            buffers.weighted_prediction
            if is_missing
            else trees.node_predictions[to_unsigned(index)]
        )
        for target in range(output_indices.shape[1]):
            output = output_indices[i, target]
            agrees = _is_predicted_output(context, prediction, target, output)
            result.agreement_counts[i, target] += agrees
            if trees.compact_nodes[to_unsigned(index)].kind != LEAF:
                remainder = _compute_value(context, trees.hard_voting, prediction, output)
                remainder -= context.values[to_unsigned(index), output]
                feature = context.links[to_unsigned(index)].attributed_feature
                contributions[i, target, feature] += weight * remainder
    _attribute_ancestors(
        context, weight, output_indices, contributions, active_rows, terminal_nodes
    )


@kernel
def _attribute_paths(
    trees: PackedTrees,
    context: AttributionContext,
    X_encoded: Float64Array,
    output_indices: Int64Array,
    result: PathContributions,
    buffers: TraversalBuffers,
) -> None:
    contributions, agreement_counts, missing_mask = result
    for tree in range(len(trees.roots)):
        for start in range(0, len(X_encoded), TILE_ROWS):
            end = start + TILE_ROWS
            tile, tile_outputs = X_encoded[start:end], output_indices[start:end]
            tile_result = PathContributions(
                contributions[start:end], agreement_counts[start:end], missing_mask[start:end]
            )
            _attribute_tile(trees, tree, context, tile, tile_outputs, tile_result, buffers)
    for i, target in np.ndindex(output_indices.shape):
        tolerance, row = context.zero_tolerance[output_indices[i, target]], contributions[i, target]
        for feature in range(len(row)):
            row[feature] = row[feature] if abs(row[feature]) > tolerance else 0.0


def find_largest_contributions(
    contributions: Float64Array, count: int
) -> tuple[Array, Float64Array]:
    """Return the indices and values of the `count` largest magnitudes along the last axis.

    Zeros are never selected: the result is padded with the index NONE and the value NaN.
    """
    shape = (*contributions.shape[:-1], count)
    rows = np.ascontiguousarray(contributions).reshape(-1, contributions.shape[-1])
    indices, values = np.full((len(rows), count), NONE), np.zeros((len(rows), count))
    _select_largest(rows, indices, values)
    return indices.reshape(shape), np.where(indices == NONE, np.nan, values).reshape(shape)


@kernel
def _select_largest(contributions: Float64Array, indices: Int64Array, values: Float64Array) -> None:
    count = indices.shape[1]
    for i in range(len(contributions)):
        for feature in range(contributions.shape[1]):
            contribution, position = contributions[i, feature], count
            while position and abs(contribution) > abs(values[i, position - 1]):
                position -= 1
                if position + 1 < count:
                    indices[i, position + 1] = indices[i, position]
                    values[i, position + 1] = values[i, position]
            if position < count:
                indices[i, position], values[i, position] = feature, contribution
