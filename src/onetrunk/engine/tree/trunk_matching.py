"""Locate a trunk's splits in a base tree, from which pruning may have removed some."""

import numpy as np

from onetrunk.engine.jit.decorators import inline, kernel
from onetrunk.engine.tree.branching import find_child
from onetrunk.engine.tree.node_array import LEAF, NONE, TOLERANCE
from onetrunk.utils.typing import Int64Array, NodeArray, Record


def match_trunk_splits(trunk: NodeArray, nodes: NodeArray) -> Int64Array:
    """Return, for each of `nodes`, the index of the `trunk` node whose split it has, or NONE."""
    matches = np.full(len(nodes), NONE)
    matches[0] = 0
    _match_splits(trunk, nodes, matches)
    return matches


@inline
def _has_same_split(trunk_node: Record, node: Record) -> bool:
    return (
        trunk_node.kind == node.kind
        and trunk_node.feature == node.feature
        and trunk_node.missing_branch == node.missing_branch
        and abs(trunk_node.threshold - node.threshold) <= 1e-9 * abs(node.threshold)
    )


@inline
def _find_largest_child(trunk: NodeArray, node: Record) -> int:
    """Return the child with the largest weight. Ties go to the last child, as in pruning."""
    last, max_fraction = node.first_child + node.child_count - 1, 0.0
    for child in range(node.first_child, last + 1):
        max_fraction = max(max_fraction, trunk[child].missing_fraction)
    while (max_fraction - trunk[last].missing_fraction) * node.weight >= TOLERANCE:
        last -= 1
    return last


@kernel
def _match_splits(trunk: NodeArray, nodes: NodeArray, matches: Int64Array) -> None:
    """Fill `matches`. Until a node is visited, its element is the first trunk node to compare."""
    for index in range(len(nodes)):
        trunk_index, node = matches[index], nodes[index]
        if trunk_index == NONE:
            continue
        while trunk[trunk_index].kind != LEAF and not _has_same_split(trunk[trunk_index], node):
            # Subtree raising may have replaced this split with its largest child's.
            trunk_index = _find_largest_child(trunk, trunk[trunk_index])
        matches[index] = NONE if trunk[trunk_index].kind == LEAF else trunk_index
        for child in range(node.first_child, node.first_child + node.child_count):
            if matches[index] != NONE:
                matches[child] = find_child(trunk, trunk[trunk_index], nodes[child].branch)
