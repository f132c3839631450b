"""The node record, and the flat array of nodes that represents a tree."""

from typing import NamedTuple

import numpy as np

from onetrunk.utils.typing import Float64Array, NodeArray

TOLERANCE = 1e-6  # Weights and split scores that differ by less are equal, as in J48.
# Class scores this close to the maximum are tied, and the first class in declared order is
# predicted. Scores are on the scale of probabilities, so this absorbs rounding error only.
ARGMAX_TOLERANCE = 1e-9

# Node kinds. Every split except MULTIWAY has two branches.
LEAF = 0
THRESHOLD = 1  # x <= t, x > t
MULTIWAY = 2  # one branch for each category
EQUALS = 3  # x = v, x != v
NON_MISSING = 4  # x is not missing, x is missing

ALL_BRANCHES = -1  # `missing_branch` value: a missing value takes each branch by `missing_fraction`
NONE = -1  # an absent index

NODE = np.dtype(
    [
        ("threshold", "f8"),  # the operand of a THRESHOLD or EQUALS split
        ("feature", "i4"),
        ("first_child", "i4"),  # Children are contiguous, in branch order.
        ("child_count", "i4"),  # A MULTIWAY node may omit its empty branches.
        ("missing_branch", "i4"),  # the branch that missing values take, or ALL_BRANCHES
        ("kind", "u1"),
        ("is_protected", "?"),  # The split belongs to the trunk, and pruning must keep it.
        ("branch", "i4"),  # the parent's branch that leads to this node
        ("weight", "f8"),
        ("missing_fraction", "f8"),  # this node's fraction of a row sent to ALL_BRANCHES
        ("threshold_rank", "i4"),  # `threshold` as a rank of the training `RankedDataset`
        ("row_count", "i4"),  # the rows that took only this branch during growth
        ("expansion_order", "i4"),  # the step at which a trunk expanded the node, or NONE
    ],
    align=True,
)


class FlatTree(NamedTuple):
    """A tree's nodes in breadth-first order, and a vector for each, such as its class weights."""

    nodes: NodeArray  # (nodes,)
    values: Float64Array  # (nodes, outputs)


def allocate_nodes(count: int) -> NodeArray:
    """Return `count` leaves of zero weight."""
    nodes = np.zeros(count, NODE)
    nodes["missing_branch"] = ALL_BRANCHES
    nodes["expansion_order"] = NONE
    return nodes


def create_root_tree(output_count: int) -> FlatTree:
    """Return the single-leaf tree from which growth starts."""
    root = allocate_nodes(1)
    root["missing_fraction"] = 1.0
    return FlatTree(root, np.zeros((1, output_count)))
