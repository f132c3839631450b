"""Parents, depths and leaf counts of a breadth-first node array."""

import numpy as np

from onetrunk.engine.jit.decorators import kernel
from onetrunk.engine.tree.node_array import ALL_BRANCHES, LEAF, MULTIWAY
from onetrunk.utils.typing import Int64Array, NodeArray, RecordArray


def compute_parents(nodes: NodeArray) -> Int64Array:
    """Return the index of each node's parent. The root is its own parent."""
    return np.concatenate([[0], np.repeat(np.arange(len(nodes)), nodes["child_count"])])


def compute_depths(nodes: NodeArray) -> Int64Array:
    """Return the depth of each node. The root has depth 0."""
    next_level_end = 1 + np.cumsum(nodes["child_count"])
    level_ends = [1]
    while level_ends[-1] < len(nodes):
        level_ends.append(int(next_level_end[level_ends[-1] - 1]))
    return np.repeat(np.arange(len(level_ends)), np.diff(level_ends, prepend=0))


def count_branches(nodes: NodeArray, category_counts: Int64Array) -> Int64Array:
    """Return the number of branches of each node, including omitted empty branches."""
    multiway_counts = category_counts[nodes["feature"]] + (nodes["missing_branch"] != ALL_BRANCHES)
    return np.where(nodes["kind"] == MULTIWAY, multiway_counts, 2 * (nodes["kind"] != LEAF))


@kernel
def count_leaves(nodes: NodeArray, category_counts: Int64Array) -> tuple[int, int, int, float]:
    """Return the internal node count, leaf count, total leaf depth and weighted mean leaf depth.

    Omitted empty branches count as leaves.
    """
    internal_count = leaf_count = total_depth = depth = 0
    weighted_depth, level_end, next_level_end = 0.0, 1, 1
    for i in range(len(nodes)):
        if i == level_end:
            depth, level_end = depth + 1, next_level_end
        node = nodes[i]
        next_level_end += node.child_count
        if node.kind == LEAF:
            leaf_count += 1
            total_depth += depth
            weighted_depth += depth * node.weight
            continue
        internal_count += 1
        if node.kind == MULTIWAY:
            branch_count = category_counts[node.feature] + (node.missing_branch != ALL_BRANCHES)
            omitted_count = branch_count - node.child_count
            leaf_count += omitted_count
            total_depth += omitted_count * (depth + 1)
    mean_depth = weighted_depth / nodes[0].weight if nodes[0].weight else 0.0
    return internal_count, leaf_count, total_depth, mean_depth


def concatenate_records(arrays: list[RecordArray]) -> RecordArray:
    """Concatenate structured arrays as bytes, because NumPy would copy them field by field."""
    return np.concatenate([array.view(np.uint8) for array in arrays]).view(arrays[0].dtype)


def concatenate_trees(trees: list[NodeArray]) -> tuple[NodeArray, Int64Array]:
    """Return the nodes of all `trees` in one array, and the index of each root.

    `first_child` is an index into the returned array.
    """
    lengths = np.array([len(nodes) for nodes in trees])
    nodes, roots = concatenate_records(trees), np.cumsum(lengths) - lengths
    nodes["first_child"] += np.repeat(roots.astype(np.int32), lengths)
    return nodes, roots
