"""Route one feature value from an internal node to a child."""

import numpy as np

from onetrunk.engine.jit.decorators import inline, to_unsigned
from onetrunk.engine.tree.node_array import EQUALS, MULTIWAY, NONE, THRESHOLD
from onetrunk.utils.typing import NodeArray, Record


@inline
def select_branch(node: Record, feature_value: float) -> int:
    """Return the branch that `feature_value` takes at an internal `node`, or ALL_BRANCHES."""
    if np.isnan(feature_value):
        return node.missing_branch
    if node.kind == THRESHOLD:
        return int(feature_value > node.threshold)
    if node.kind == MULTIWAY:
        return int(feature_value)
    return int(node.kind == EQUALS and feature_value != node.threshold)


@inline
def find_child(nodes: NodeArray, node: Record, branch: int) -> int:
    """Return the index of the child at `branch`, or NONE if that empty branch is omitted."""
    low, high = int(node.first_child), node.first_child + min(branch, node.child_count - 1)
    if nodes[to_unsigned(high)].branch == branch:
        return high
    while low < high:
        middle = (low + high) >> 1
        low, high = (
            (middle + 1, high) if nodes[to_unsigned(middle)].branch < branch else (low, middle)
        )
    return low if nodes[to_unsigned(low)].branch == branch else NONE
