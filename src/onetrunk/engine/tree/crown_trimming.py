"""Restrict a crown that was fitted with borrowed rows to its own segment.

Such a crown may contain a redundant split, at which all rows of the segment take the same branch.
That branch replaces the split.
"""

from typing import NamedTuple

from onetrunk.engine.jit.decorators import inline, kernel, to_unsigned
from onetrunk.engine.tree.branching import find_child, select_branch
from onetrunk.engine.tree.editing import copy_split
from onetrunk.engine.tree.node_array import ALL_BRANCHES, LEAF, NONE
from onetrunk.utils.typing import Float64Array, Int64Array, NodeArray, Record


class SegmentDomain(NamedTuple):
    """Values that represent a segment's range, for each feature on the trunk path to it."""

    feature_values: Float64Array  # concatenated by feature
    offsets: Int64Array  # (features + 1,); a feature that is not on the path has no values


@inline
def _find_common_branch(node: Record, domain: SegmentDomain) -> int:
    """Return the branch that all rows of the segment take, or ALL_BRANCHES if they differ."""
    common_branch = ALL_BRANCHES
    for i in range(
        domain.offsets[to_unsigned(node.feature)], domain.offsets[to_unsigned(node.feature + 1)]
    ):
        branch = select_branch(node, domain.feature_values[to_unsigned(i)])
        if min(common_branch, branch) != ALL_BRANCHES and branch != common_branch:
            return ALL_BRANCHES
        common_branch = max(common_branch, branch)
    return common_branch


@inline
def _sum_children(
    nodes: NodeArray, values: Float64Array, index: int, first_child: int, child_count: int
) -> None:
    """Set the weights of node `index` to its children's sum, and update their missing fractions."""
    total_weight = 0.0
    for c in range(values.shape[1]):
        values[index, c] = 0.0
    for child in range(first_child, first_child + child_count):
        total_weight += nodes[child].weight
        for c in range(values.shape[1]):
            values[index, c] += values[child, c]
    nodes[index].weight = total_weight
    for child in range(first_child, first_child + child_count):
        nodes[child].missing_fraction = nodes[child].weight / total_weight if total_weight else 0.0


@kernel
def trim_crown(
    nodes: NodeArray,
    values: Float64Array,
    domain: SegmentDomain,
    segment_weight: float,
    class_weights: Float64Array,
) -> None:
    """Remove redundant splits in place, and scale the weights to `segment_weight`.

    `values` has shape (nodes, classes). The root gets the segment's `class_weights`, as in the
    trunk. The result contains unreachable nodes, which `compact_tree` removes.
    """
    for index in range(len(nodes) - 1, -1, -1):
        node = nodes[index]
        if node.kind == LEAF:
            continue
        branch = _find_common_branch(node, domain)
        if branch == ALL_BRANCHES:
            _sum_children(nodes, values, index, node.first_child, node.child_count)
            continue
        child = find_child(nodes, node, branch)
        if child == NONE or nodes[child].weight == 0:
            node.kind = LEAF
        else:
            _sum_children(nodes, values, index, child, 1)
            copy_split(nodes[child], node)
            node.first_child, node.child_count = nodes[child].first_child, nodes[child].child_count
    scale = segment_weight / nodes[0].weight
    for index in range(len(nodes)):
        nodes[index].weight = nodes[index].weight * scale if index else segment_weight
        for c in range(len(class_weights)):
            values[index, c] = values[index, c] * scale if index else class_weights[c]
