"""Traverse fitted trees with batches of rows, and sum the trees' predictions."""

import math
from typing import NamedTuple

import numpy as np

from onetrunk.engine.jit.decorators import FALSE, TRUE, inline, kernel, to_unsigned
from onetrunk.engine.jit.row_packing import ROW_BITS, ROW_MASK
from onetrunk.engine.tree.branching import find_child, select_branch
from onetrunk.engine.tree.node_array import (
    ALL_BRANCHES,
    ARGMAX_TOLERANCE,
    EQUALS,
    LEAF,
    MULTIWAY,
    NON_MISSING,
    NONE,
    THRESHOLD,
    TOLERANCE,
)
from onetrunk.engine.tree.topology import concatenate_trees
from onetrunk.parallel.worker_pool import WorkerPool
from onetrunk.utils.typing import Array, Float64Array, Int64Array, NodeArray, Record, RecordArray

BLOCK_ROWS = 3072  # rows whose contiguous copy stays cached until one tree or rule list has read it
TILE_ROWS = 256  # rows that stay in the L1 cache while one tree reads them
_TRAVERSALS_PER_CALL = 1 << 22  # rows x trees
_VALUES_PER_CALL = 1 << 20  # rows x features
_BRANCHLESS_STEPS = 4
_MAX_UNROLLED_OUTPUTS = 4  # Up to this count, adding all outputs is faster than a one-hot check.

# The fields that a comparison (THRESHOLD or EQUALS) needs, in much less memory than a NODE.
COMPACT_NODE = np.dtype(
    [
        ("threshold", "f8"),
        ("first_child", "u4"),  # A node that is not a comparison points to itself.
        ("feature", "u4"),
        ("one_hot_index", "i4"),  # the output that gets the tree's entire weight, or NONE
        ("kind", "u1"),
    ]
)


class PackedTrees(NamedTuple):
    """Concatenated trees. A node of zero weight is a leaf here, with its parent's prediction."""

    nodes: NodeArray  # `first_child` is an index into this array
    compact_nodes: RecordArray  # (nodes,), COMPACT_NODE
    node_predictions: Float64Array  # (nodes, outputs)
    roots: Int64Array  # (trees,)
    weights: Float64Array  # (trees,)
    hard_voting: bool  # Each tree contributes a vote for one class instead of its prediction.
    max_node_count: int  # of one tree
    branchless_steps: int  # between two general traversal steps
    has_equals: bool


class TraversalBuffers(NamedTuple):
    """Preallocated memory for traversing one tree with one tile of rows."""

    active_rows: Int64Array  # (TILE_ROWS,), node index << ROW_BITS | row
    terminal_nodes: Int64Array  # (TILE_ROWS,)
    node_stack: Int64Array  # (max_node_count,), the pending branches of a missing value
    fraction_stack: Float64Array  # (max_node_count,), the row's fraction in each of them
    weighted_prediction: Float64Array  # (outputs,)


def allocate_traversal_buffers(trees: PackedTrees) -> TraversalBuffers:
    return TraversalBuffers(
        active_rows=np.empty(TILE_ROWS, np.int64),
        terminal_nodes=np.empty(TILE_ROWS, np.int64),
        node_stack=np.empty(trees.max_node_count, np.int64),
        fraction_stack=np.empty(trees.max_node_count),
        weighted_prediction=np.empty(trees.node_predictions.shape[1]),
    )


@inline
def argmax_with_tolerance(scores: Float64Array) -> int:
    """Return the index of the first score within `ARGMAX_TOLERANCE` of the maximum."""
    max_score = scores[0]
    for score in scores:
        max_score = max(max_score, score)
    best = 0
    for index in range(len(scores) - 1, -1, -1):  # An early exit would be mispredicted.
        best = index if max_score - scores[to_unsigned(index)] <= ARGMAX_TOLERANCE else best
    return best


def argmax_rows_with_tolerance(scores: Float64Array) -> Int64Array:
    """Return `argmax_with_tolerance` of each row of `scores`, of shape (rows, classes)."""
    indices = np.empty(len(scores), np.intp)
    _argmax_rows(as_contiguous(scores), indices)
    return indices


@kernel
def _argmax_rows(scores: Float64Array, out: Int64Array) -> None:
    for i in range(len(scores)):
        out[i] = argmax_with_tolerance(scores[i])


@inline
def predict_missing_weighted(
    trees: PackedTrees, start: int, row: Float64Array, buffers: TraversalBuffers
) -> None:
    """Set `buffers.weighted_prediction` for a `row` that takes ALL_BRANCHES at node `start`."""
    nodes, stack, fractions = trees.nodes, buffers.node_stack, buffers.fraction_stack
    prediction = buffers.weighted_prediction
    for output in range(len(prediction)):
        prediction[output] = 0.0
    stack[0], fractions[0], top = start, 1.0, 1
    while top:
        top -= 1
        index, fraction = stack[to_unsigned(top)], fractions[to_unsigned(top)]
        while index != NONE:
            node, next_index = nodes[to_unsigned(index)], NONE
            if node.kind != LEAF:
                branch = select_branch(node, row[to_unsigned(node.feature)])
                if branch == ALL_BRANCHES:
                    for child in range(node.first_child, node.first_child + node.child_count):
                        child_fraction = fraction * nodes[to_unsigned(child)].missing_fraction
                        stack[to_unsigned(top)], fractions[to_unsigned(top)] = child, child_fraction
                        top += nodes[to_unsigned(child)].missing_fraction > 0
                    break
                next_index = find_child(nodes, node, branch)
            if next_index == NONE:
                for output in range(len(prediction)):
                    prediction[output] += (
                        fraction * trees.node_predictions[to_unsigned(index), output]
                    )
            index = next_index


@inline
def _find_next_node(node: Record, feature_value: float, has_equals: bool) -> int:
    """Return the node after the COMPACT_NODE `node` for a non-missing `feature_value`."""
    is_below = has_equals & (node.kind == EQUALS) & (feature_value < node.threshold)
    return node.first_child + ((feature_value > node.threshold) | is_below)


@inline
def _step_branchless(
    compact_nodes: RecordArray, X_encoded: Float64Array, active_rows: Int64Array, has_equals: bool
) -> None:
    """Advance each row past one comparison. Rows at other nodes or missing values do not move."""
    for k in range(len(active_rows)):
        index, i = active_rows[k] >> ROW_BITS, active_rows[k] & ROW_MASK
        node = compact_nodes[to_unsigned(index)]
        feature_value = X_encoded[i, node.feature]
        next_index = _find_next_node(node, feature_value, has_equals)
        active_rows[k] = (index if np.isnan(feature_value) else next_index) << ROW_BITS | i


@inline
def _traverse_tree(
    trees: PackedTrees,
    tree: int,
    X_encoded: Float64Array,
    active_rows: Int64Array,
    terminal_nodes: Int64Array,
    has_equals: bool,
) -> None:
    nodes, active_count = trees.nodes, len(X_encoded)
    for i in range(active_count):
        active_rows[i] = trees.roots[tree] << ROW_BITS | i
    while active_count:
        for _ in range(trees.branchless_steps):
            _step_branchless(trees.compact_nodes, X_encoded, active_rows[:active_count], has_equals)
        remaining_count = 0
        for k in range(active_count):
            index, i = active_rows[k] >> ROW_BITS, active_rows[k] & ROW_MASK
            compact_node, is_active = trees.compact_nodes[to_unsigned(index)], True
            feature_value = X_encoded[i, compact_node.feature]
            needs_full_node = (compact_node.kind == MULTIWAY) | (compact_node.kind == NON_MISSING)
            if needs_full_node | (np.isnan(feature_value) & (compact_node.kind != LEAF)):
                node = nodes[to_unsigned(index)]
                branch = select_branch(node, feature_value)
                child = NONE if branch == ALL_BRANCHES else find_child(nodes, node, branch)
                if child == NONE:
                    terminal_nodes[i] = ~index if branch == ALL_BRANCHES else index
                    continue
                index, is_active = child, trees.compact_nodes[to_unsigned(child)].kind != LEAF
            else:
                is_active = compact_node.kind != LEAF
                index = _find_next_node(compact_node, feature_value, has_equals)
            terminal_nodes[i] = index
            active_rows[to_unsigned(remaining_count)] = index << ROW_BITS | i
            remaining_count += is_active
        active_count = remaining_count


@inline
def traverse_tree(
    trees: PackedTrees,
    tree: int,
    X_encoded: Float64Array,
    active_rows: Int64Array,
    terminal_nodes: Int64Array,
) -> None:
    """Write into `terminal_nodes` the node at which each row of a tile stops.

    The rows advance together, so that their memory accesses overlap. A row that stops because it
    takes ALL_BRANCHES gets the bitwise complement of the node index.
    """
    if trees.has_equals:  # As a compile-time constant, the flag costs other trees nothing.
        _traverse_tree(trees, tree, X_encoded, active_rows, terminal_nodes, TRUE)
    else:
        _traverse_tree(trees, tree, X_encoded, active_rows, terminal_nodes, FALSE)


@inline
def _add_weighted(prediction: Float64Array, weight: float, sums: Float64Array) -> None:
    for output in range(len(prediction)):
        sums[output] += weight * prediction[output]


@kernel
def _accumulate_predictions(
    trees: PackedTrees, X_encoded: Float64Array, totals: Float64Array, buffers: TraversalBuffers
) -> None:
    output_count, terminal_nodes = totals.shape[1], buffers.terminal_nodes
    compact_nodes, weighted_prediction = trees.compact_nodes, buffers.weighted_prediction
    for tree in range(len(trees.roots)):
        weight = trees.weights[tree]
        for start in range(0, len(X_encoded), TILE_ROWS):
            tile, sums = X_encoded[start : start + TILE_ROWS], totals[start : start + TILE_ROWS]
            traverse_tree(trees, tree, tile, buffers.active_rows, terminal_nodes)
            for i in range(len(tile)):
                index = terminal_nodes[i]
                if index < 0:
                    predict_missing_weighted(trees, ~index, tile[i], buffers)
                    if trees.hard_voting:
                        sums[i, argmax_with_tolerance(weighted_prediction)] += weight
                    else:
                        _add_weighted(weighted_prediction, weight, sums[i])
                elif compact_nodes[to_unsigned(index)].one_hot_index != NONE:
                    sums[i, to_unsigned(compact_nodes[to_unsigned(index)].one_hot_index)] += weight
                elif output_count <= _MAX_UNROLLED_OUTPUTS:
                    # A loop of variable length would cost more than the traversal.
                    for output in range(_MAX_UNROLLED_OUTPUTS):
                        if output < output_count:
                            sums[i, output] += (
                                weight * trees.node_predictions[to_unsigned(index), output]
                            )
                else:
                    _add_weighted(trees.node_predictions[to_unsigned(index)], weight, sums[i])


@kernel
def _fill_compact_nodes(trees: PackedTrees) -> None:
    one_hot_count = leaf_count = 0
    for index in range(len(trees.nodes)):
        node, compact_node = trees.nodes[index], trees.compact_nodes[index]
        prediction = trees.node_predictions[index]
        if node.weight < TOLERANCE:
            node.kind, node.missing_fraction = LEAF, 0.0
        compact_node.kind, compact_node.feature = node.kind, node.feature
        is_comparison = node.kind in (THRESHOLD, EQUALS)
        compact_node.threshold = node.threshold if is_comparison else np.inf
        compact_node.first_child = node.first_child if is_comparison else index
        best, nonzero_count = argmax_with_tolerance(prediction), 0
        for value in prediction:
            nonzero_count += value != 0
        is_one_hot = nonzero_count == 1 and prediction[best] == 1
        compact_node.one_hot_index = best if trees.hard_voting or is_one_hot else NONE
        one_hot_count += (compact_node.one_hot_index != NONE) & (node.kind == LEAF)
        leaf_count += node.kind == LEAF
    is_unpredictable = one_hot_count < 0.9 * leaf_count  # for the CPU's branch predictor
    if is_unpredictable and trees.node_predictions.shape[1] <= _MAX_UNROLLED_OUTPUTS:
        for compact_node in trees.compact_nodes:
            compact_node.one_hot_index = NONE


def pack_trees(
    trees: list[NodeArray], node_predictions: Float64Array, weights: Array, hard_voting: bool
) -> PackedTrees:
    """Concatenate `trees`. `node_predictions` has shape (nodes, outputs), in the same order."""
    nodes, roots = concatenate_trees(trees)
    kind_counts = np.bincount(nodes["kind"], minlength=NON_MISSING + 1)
    comparison_count = kind_counts[THRESHOLD] + kind_counts[EQUALS]
    other_count = kind_counts[MULTIWAY] + kind_counts[NON_MISSING]
    # Branchless steps are faster only if most splits are comparisons and paths are long.
    use_branchless_steps = comparison_count > max(4 * other_count, 15 * len(trees))
    packed = PackedTrees(
        nodes=nodes,
        compact_nodes=np.empty(len(nodes), COMPACT_NODE),
        node_predictions=node_predictions,
        roots=roots,
        weights=np.array(weights, dtype=np.float64),
        hard_voting=hard_voting,
        max_node_count=max(map(len, trees)),
        branchless_steps=_BRANCHLESS_STEPS if use_branchless_steps else 0,
        has_equals=bool(kind_counts[EQUALS]),
    )
    _fill_compact_nodes(packed)
    return packed


def as_contiguous(array: Array) -> Float64Array:
    """Return `array` as writable C-contiguous float64, the type that kernels are compiled for."""
    return np.require(array, np.float64, ["C", "W"])


def compute_batch_size(row_count: int, row_width: int, tree_count: int, thread_count: int) -> int:
    """Return the number of rows for one kernel call, given `row_width` values in each row.

    Many trees need large batches, so that each tree is loaded into the cache few times. One tree
    needs small batches, so that the contiguous copy of the rows stays cached.
    """
    limits = (
        _TRAVERSALS_PER_CALL // tree_count,
        _VALUES_PER_CALL // row_width,
        BLOCK_ROWS * tree_count,
    )
    batches_per_thread = math.ceil(row_count / thread_count / max(TILE_ROWS, min(limits)))
    return math.ceil(row_count / (thread_count * batches_per_thread))


def sum_tree_predictions(trees: PackedTrees, X_encoded: Array, workers: WorkerPool) -> Float64Array:
    """Return the weighted sum of the trees' predictions or votes, of shape (rows, outputs).

    Terms are added in tree order, so the result does not depend on the number of threads.
    """
    row_count, tree_count = len(X_encoded), len(trees.roots)
    totals = np.zeros((row_count, trees.node_predictions.shape[1]))

    def predict_batch(start: int, size: int) -> None:
        rows, buffers = slice(start, start + size), allocate_traversal_buffers(trees)
        _accumulate_predictions(trees, as_contiguous(X_encoded[rows]), totals[rows], buffers)

    if row_count <= TILE_ROWS:
        predict_batch(0, row_count)
    else:
        work = 4 * row_count * tree_count
        thread_count = workers.get_thread_count(work)
        size = compute_batch_size(row_count, X_encoded.shape[1], tree_count, thread_count)
        starts = range(0, row_count, size)
        workers.map_threads(lambda start: predict_batch(start, size), starts, work)
    return totals


def find_terminal_nodes(nodes: NodeArray, X_encoded: Array) -> Int64Array:
    """Return the last node of each row's path in one tree.

    It is a leaf, or an internal node at which the row takes ALL_BRANCHES or an omitted branch.
    """
    nodes, terminal_nodes = nodes.copy(), np.empty(len(X_encoded), np.int64)
    nodes["weight"] = 1.0  # Traverse nodes of zero weight too.
    tree = pack_trees([nodes], np.ones((len(nodes), 1)), np.ones(1), False)
    active_rows = np.empty(TILE_ROWS, np.int64)
    _find_terminal_nodes(tree, as_contiguous(X_encoded), active_rows, terminal_nodes)
    return np.where(terminal_nodes < 0, ~terminal_nodes, terminal_nodes)


@kernel
def _find_terminal_nodes(
    trees: PackedTrees, X_encoded: Float64Array, active_rows: Int64Array, terminal_nodes: Int64Array
) -> None:
    for start in range(0, len(X_encoded), TILE_ROWS):
        tile = X_encoded[start : start + TILE_ROWS]
        traverse_tree(trees, len(trees.roots) - 1, tile, active_rows, terminal_nodes[start:])
