"""The leaves of a tree as clusters, each identified by its node index."""

import numpy as np
import pandas as pd

from onetrunk.engine.prediction.predictor import find_terminal_nodes
from onetrunk.engine.tree.node_array import LEAF, NONE
from onetrunk.engine.tree.topology import compute_parents
from onetrunk.model.conditions import format_conditions
from onetrunk.model.node import Node, find_majority_class
from onetrunk.model.tree import Tree
from onetrunk.utils.typing import Array


def find_clusters(tree: Tree, X_encoded: Array) -> Array:
    """Return each row's leaf index.

    A missing value, or a category with no stored branch, takes the branch of largest weight.
    """
    nodes = tree.nodes.copy()
    split_indices = np.flatnonzero(nodes["kind"] != LEAF)
    # Siblings are adjacent, so this order puts the heaviest one at the position of `first_child`.
    by_weight = 1 + np.lexsort((-nodes["weight"][1:], compute_parents(nodes)[1:]))
    heaviest_children = by_weight[nodes["first_child"][split_indices] - 1]
    nodes["missing_branch"][split_indices] = nodes["branch"][heaviest_children]
    terminal_nodes = find_terminal_nodes(nodes, X_encoded)
    active_rows = np.flatnonzero(nodes["kind"][terminal_nodes] != LEAF)
    X_active = X_encoded[active_rows]
    while len(active_rows):
        splits = nodes[terminal_nodes[active_rows]]
        X_active[np.arange(len(active_rows)), splits["feature"]] = splits["missing_branch"]
        terminal_nodes[active_rows] = find_terminal_nodes(nodes, X_active)
        is_active = nodes["kind"][terminal_nodes[active_rows]] != LEAF
        active_rows, X_active = active_rows[is_active], X_active[is_active]
    return terminal_nodes


def _compute_prototype(leaf: Node) -> list[object]:
    """Return the leaf's majority class or mean for each target."""
    weights, schema = leaf.weights, leaf.tree.schema
    return [
        target.categories[find_majority_class(weights[outputs])]
        if target.has_categories
        else weights[outputs][0]
        for target, outputs in zip(schema.targets, schema.output_slices, strict=True)
    ]


def make_cluster_frame(tree: Tree) -> pd.DataFrame:
    """Return each stored leaf's rule, weight and prototype, in printed order."""
    leaves = [node for node in tree.root.walk() if node.is_leaf and node.index != NONE]
    return pd.DataFrame(
        [[format_conditions(leaf.path), leaf.size, *_compute_prototype(leaf)] for leaf in leaves],
        pd.Index([leaf.index for leaf in leaves], name="cluster"),
        ["rule", "size", *(target.name for target in tree.schema.targets)],
    )
