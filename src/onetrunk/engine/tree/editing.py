"""Change a tree's structure: copy and clear splits, graft subtrees, remove unreachable nodes."""

import numpy as np

from onetrunk.engine.jit.decorators import inline, kernel
from onetrunk.engine.tree.node_array import ALL_BRANCHES, LEAF, NODE, FlatTree
from onetrunk.engine.tree.topology import concatenate_trees
from onetrunk.utils.typing import Int64Array, NodeArray, Record


@inline
def copy_split(source: Record, destination: Record) -> None:
    """Copy the split of the node `source`, but not its children."""
    destination.kind, destination.feature = source.kind, source.feature
    destination.missing_branch = source.missing_branch
    destination.threshold, destination.threshold_rank = source.threshold, source.threshold_rank


@inline
def clear_split(node: Record) -> None:
    """Make `node` a leaf."""
    node.kind, node.missing_branch, node.is_protected = LEAF, ALL_BRANCHES, False
    node.feature = node.first_child = node.child_count = node.threshold_rank = 0
    node.threshold = 0.0


def graft_subtrees(tree: FlatTree, leaves: list[int], subtrees: list[FlatTree]) -> FlatTree:
    """Return a copy of `tree` in which `subtrees[i]` replaces the node `leaves[i]`."""
    parts = [tree, *subtrees]
    nodes, roots = concatenate_trees([part.nodes for part in parts])
    values = np.concatenate([part.values for part in parts])
    for field in ("branch", "missing_fraction", "row_count"):
        nodes[field][roots[1:]] = nodes[field][leaves]
    nodes[leaves], values[leaves] = nodes[roots[1:]], values[roots[1:]]
    return compact_tree(FlatTree(nodes, values))


def compact_tree(tree: FlatTree) -> FlatTree:
    """Return the nodes reachable from the root, breadth first. A LEAF's children are dropped."""
    reachable = np.empty(len(tree.nodes), np.int64)
    count = _find_reachable_nodes(tree.nodes, reachable)
    compacted = FlatTree(np.zeros(count, NODE), tree.values.take(reachable[:count], axis=0))
    _renumber_nodes(tree.nodes, reachable, compacted.nodes)
    return compacted


@kernel
def _find_reachable_nodes(nodes: NodeArray, reachable: Int64Array) -> int:
    reachable[0], visited_count, count = 0, 0, 1
    while visited_count < count:
        node = nodes[reachable[visited_count]]
        for child in range(0 if node.kind == LEAF else node.child_count):
            reachable[count] = node.first_child + child
            count += 1
        visited_count += 1
    return count


@kernel
def _renumber_nodes(nodes: NodeArray, reachable: Int64Array, out: NodeArray) -> None:
    first_child = 1
    for i in range(len(out)):
        out[i] = nodes[reachable[i]]
        if out[i].kind == LEAF:
            clear_split(out[i])
        else:
            out[i].first_child = first_child
            first_child += out[i].child_count
