"""Hierarchical shrinkage (Agarwal et al., 2022): damp the change in prediction at each split.

A split of n rows keeps the fraction n / (n + shrinkage) of the difference between its own
prediction and its child's. Row counts decrease along a path, so the result is a weighted mean of
the predictions on the path. n is not the node weight, which a crown scales to its segment.
"""

from onetrunk.engine.jit.decorators import inline, kernel
from onetrunk.engine.tree.node_array import LEAF
from onetrunk.utils.typing import Float64Array, NodeArray

_MAX_ROW_COUNT = 2**31 - 1


@inline
def compute_shrinkage_factor(row_count: int, shrinkage: float) -> float:
    """Return the fraction of its change in prediction that a split of `row_count` rows keeps."""
    return max(row_count, 1) / (max(row_count, 1) + shrinkage)


@kernel
def sum_row_counts(nodes: NodeArray) -> None:
    """Set the `row_count` of each split to the total of the leaves below it."""
    for index in range(len(nodes) - 1, -1, -1):
        node, total = nodes[index], 0
        for child in range(node.first_child, node.first_child + node.child_count):
            total += nodes[child].row_count
        if node.kind != LEAF:
            node.row_count = min(total, _MAX_ROW_COUNT)


@kernel
def shrink_predictions(
    nodes: NodeArray, predictions: Float64Array, shrinkage: float, out: Float64Array
) -> None:
    """Write the shrunk `predictions`, of shape (nodes, classes), into `out`."""
    for c in range(out.shape[1]):
        out[0, c] = predictions[0, c]
    for parent in range(len(nodes)):
        node = nodes[parent]
        factor = compute_shrinkage_factor(node.row_count, shrinkage)
        for child in range(node.first_child, node.first_child + node.child_count):
            for c in range(out.shape[1]):
                change = factor * (predictions[child, c] - predictions[parent, c])
                out[child, c] = max(0.0, out[parent, c] + change)
