"""Convert forests and boosted trees to the layout of the Shapley kernel."""

import numpy as np

from onetrunk.engine.boosting.tree_format import TreeArrays
from onetrunk.engine.prediction.predictor import PackedTrees
from onetrunk.engine.shap.tree_format import ShapTrees, allocate_branches, arrange_trees
from onetrunk.engine.tree.node_array import ALL_BRANCHES, EQUALS, LEAF, MULTIWAY, THRESHOLD
from onetrunk.utils.typing import Float64Array, Int64Array


def convert_forest(trees: PackedTrees, node_values: Float64Array) -> ShapTrees:
    """Convert `trees`, whose inputs are the encoded features. `node_values` is (nodes, outputs).

    A branch's cover fraction is its `missing_fraction`. The omitted branches of a multiway split
    become one default leaf of cover 0, with the value of the split's node.
    """
    nodes, indices = trees.nodes, np.arange(len(trees.nodes))
    parents, is_leaf = indices.copy(), nodes["kind"] == LEAF
    parents[np.delete(indices, trees.roots)] = np.repeat(indices, nodes["child_count"])
    is_child, is_reachable = parents != indices, np.ones(len(nodes), bool)
    # A node of zero weight is a leaf, even if it has children.
    while (is_cut := is_child & is_reachable & (is_leaf | ~is_reachable)[parents]).any():
        is_reachable[is_cut] = False
    stored = np.flatnonzero(is_reachable)
    multiway = np.flatnonzero(is_reachable & (nodes["kind"] == MULTIWAY))
    sources, splits = np.r_[stored, multiway], np.r_[parents[stored], multiway]
    is_omitted = np.arange(len(sources)) >= len(stored)
    kinds, thresholds = nodes["kind"][splits], nodes["threshold"][splits]
    codes, missing_codes = nodes["branch"][sources], nodes["missing_branch"][splits]

    branches = allocate_branches(len(sources))
    branches["input"] = branches["feature"] = nodes["feature"][splits]
    branches["low"] = np.select([kinds == MULTIWAY, kinds == EQUALS], [codes, thresholds], -np.inf)
    branches["high"] = np.select(
        [kinds == MULTIWAY, (kinds == EQUALS) | (kinds == THRESHOLD)], [codes, thresholds], np.inf
    )
    branches["is_default"] = np.where(kinds == MULTIWAY, is_omitted, codes == 1)
    branches["is_leaf"] = is_leaf[sources] | is_omitted
    branches["cover_fraction"] = np.where(is_omitted, 0, nodes["missing_fraction"][sources])
    takes_missing = ~is_omitted & is_child[sources] & (codes == missing_codes)
    takes_missing[is_omitted] = ~np.isin(multiway, splits[takes_missing])
    branches["missing_fraction"] = np.where(
        missing_codes == ALL_BRANCHES, branches["cover_fraction"], takes_missing
    )
    weights = np.repeat(trees.weights, np.diff(trees.roots, append=len(nodes)))
    values = node_values.take(sources, axis=0) * weights[sources, None]
    new_indices = np.cumsum(is_reachable) - 1
    return arrange_trees(branches, new_indices[splits], values, np.zeros((0, 0), bool))


def convert_boosted_trees(
    trees: TreeArrays, feature_columns: Int64Array, output: int, output_count: int
) -> ShapTrees:
    """Convert the trees of one `output`. Their inputs are the bins of their features.

    `feature_columns` has the column that receives each feature's Shapley value. Split `s` becomes
    node `2 s + 1` for the rows that move, and node `2 s + 2` for the rows that stay.
    """
    selected = slice(output, None, output_count)
    splits, split_counts = trees.splits[selected], trees.split_counts[selected]
    leaf_values, leaf_weights = trees.leaf_values[selected], trees.leaf_weights[selected]
    step_count = int(split_counts.max(initial=0))
    shape = len(splits), 2 * step_count + 1
    parents, leaves = np.zeros(shape, np.int64), np.zeros(shape, np.int64)
    leaf_nodes, is_leaf = np.zeros(leaf_values.shape, np.int64), np.ones(shape, bool)
    for step in range(step_count):
        active = np.flatnonzero(split_counts > step)
        leaf, moved, stayed = splits["leaf"][active, step], 2 * step + 1, 2 * step + 2
        parents[active, moved] = parents[active, stayed] = parent = leaf_nodes[active, leaf]
        leaves[active, moved], leaves[active, stayed] = step + 1, leaf
        leaf_nodes[active, step + 1], leaf_nodes[active, leaf] = moved, stayed
        is_leaf[active, parent] = False
    is_used = np.arange(shape[1]) <= 2 * split_counts[:, None]
    covers = np.take_along_axis(leaf_weights, leaves, axis=1) * (is_leaf & is_used)
    for node in range(shape[1] - 1, 0, -1):
        covers[np.arange(len(covers)), parents[:, node]] += covers[:, node]

    tree_indices, node_indices = np.nonzero(is_used)
    parents, covers = (
        np.arange(len(node_indices)) - node_indices + parents[is_used],
        covers[is_used],
    )
    branches, is_child = allocate_branches(len(parents)), node_indices > 0
    branches["is_leaf"], branches["is_default"] = is_leaf[is_used], node_indices % 2 == 0
    branches["cover_fraction"] = np.divide(
        covers, covers[parents], out=np.full(len(covers), 0.5), where=covers[parents] > 0
    )
    conditions = splits[tree_indices[is_child], (node_indices[is_child] - 1) // 2]
    fields = {"low": "first_bin", "high": "last_bin", "mask": "mask", "input": "feature"}
    for field, split_field in fields.items():
        branches[field][is_child] = conditions[split_field]
    branches["feature"][is_child] = feature_columns[conditions["feature"]]
    values = leaf_values[tree_indices, leaves[is_used], None]
    return arrange_trees(branches, parents, values, trees.masks)
