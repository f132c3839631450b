"""A fitted tree: flat node arrays, and the schema that names their features and outputs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from onetrunk.data.schema import Schema
from onetrunk.engine.tree.node_array import EQUALS, THRESHOLD, TOLERANCE
from onetrunk.engine.tree.topology import compute_parents, count_branches, count_leaves
from onetrunk.model.decision_rule import DecisionRule
from onetrunk.model.node import Node
from onetrunk.model.rendering.text import format_tree
from onetrunk.model.rule_list import make_tree_rule_frame
from onetrunk.utils.typing import Array


@dataclass(frozen=True, eq=False)
class Tree:
    """A fitted decision tree.

    Estimators expose their trees as `tree_`, `trees_` and `trunk_`. `print` shows a tree as text,
    and a notebook displays it as SVG.

    Parameters
    ----------
    nodes : ndarray of shape (n_nodes,)
        Node records in breadth-first order. Empty branches of a multiway split may be omitted.
    values : ndarray of shape (n_nodes, n_outputs)
        For each target in turn, the node's class weights in declared order, or its mean.
    schema : Schema
        The names, kinds and categories of the features and targets.
    kept : ndarray of shape (n_nodes,), default=None
        For a trunk fitted with `preserve_trunk=False`, the fraction of base trees that retain
        each node's split.
    decision_rule : DecisionRule, default=None
        The rule that selects the class shown at each node. None selects the majority class.
    laplace : bool, default=False
        Whether 1 is added to each class weight before `decision_rule` is applied.
    is_trunk : bool, default=False
        Whether the leaves are the segments of a model.
    reported_thresholds : ndarray of shape (n_nodes,), default=None
        The thresholds to display, if they differ from those in `nodes`. Prediction compares with
        the latter, which no training value crosses when it is rounded to float32.

    Attributes
    ----------
    root : Node
        The root node. Traverse the tree with its `children` or `walk()`.
    thresholds : ndarray of shape (n_nodes,)
        The displayed threshold of each node.
    branch_counts : ndarray of shape (n_nodes,)
        The number of branches of each node.
    segment_numbers : dict of (int, int) to int
        The number of each leaf in printed order, from 1, by its parent's index and its branch.

    Examples
    --------
    >>> import pandas as pd
    >>> from onetrunk import C45Classifier
    >>> X = pd.DataFrame({"age": [20, 25, 30, 40, 45, 50]})
    >>> tree = C45Classifier().fit(X, ["no"] * 3 + ["yes"] * 3).tree_
    >>> print(tree)
    age <= 30: no (3.0)
    age > 30: yes (3.0)
    >>> [str(child.condition) for child in tree.root.children]
    ['age <= 30', 'age > 30']
    >>> tree.to_dict()["threshold"]
    30.0
    """

    nodes: Array
    values: Array
    schema: Schema
    kept: Array | None = None
    decision_rule: DecisionRule | None = None
    laplace: bool = False
    is_trunk: bool = False
    reported_thresholds: Array | None = None

    @property
    def root(self) -> Node:
        """The root node."""
        return Node(self, 0)

    @property
    def thresholds(self) -> Array:
        """The displayed threshold of each node."""
        reported = self.reported_thresholds
        return self.nodes["threshold"] if reported is None else reported

    @property
    def branch_counts(self) -> Array:
        """The number of branches of each node, including empty branches that are not stored."""
        return count_branches(self.nodes, self.schema.category_counts)

    @cached_property
    def segment_numbers(self) -> dict[tuple[int, int], int]:
        """The number of each leaf in printed order, by its parent's index and its branch."""
        keys = [(n.parent.index, n.branch) for n in self.root.walk() if n.is_leaf and n.parent]
        return {key: number for number, key in enumerate(keys, start=1)}

    def compute_predictions(self, laplace: bool = False) -> Array:
        """Compute the prediction of every node.

        Parameters
        ----------
        laplace : bool, default=False
            Whether to add 1 to each class weight before normalizing.

        Returns
        -------
        ndarray of shape (n_nodes, n_outputs)
            Class probabilities in declared order, or means. An empty node has the prediction of
            its nearest non-empty ancestor.
        """
        predictions = self.values + float(laplace)
        for target, outputs in zip(self.schema.targets, self.schema.output_slices, strict=True):
            if target.has_categories:
                totals = np.einsum("ij->i", predictions[:, outputs])
                predictions[:, outputs] /= np.where(totals > 0, totals, 1)[:, None]
        is_empty = self.nodes["weight"] < TOLERANCE
        if is_empty[1:].any():
            parents, ancestors = compute_parents(self.nodes), np.arange(len(predictions))
            while (is_unresolved := is_empty[ancestors] & (ancestors > 0)).any():
                ancestors[is_unresolved] = parents[ancestors[is_unresolved]]
            predictions = predictions[ancestors]
        return predictions

    def measures(self) -> dict[str, float]:
        """Compute Weka's six measures of the tree's size.

        Returns
        -------
        dict of str to float
            `TreeSize` (all nodes), `NumLeaves`, `NumRules` (equal to `NumLeaves`),
            `NumInnerNodes`, `ExplanationLength` (the mean leaf depth) and
            `WeightedExplanationLength` (the same mean, weighted by each leaf's sample weight).
        """
        split_count, leaf_count, depth_sum, weighted_mean_depth = count_leaves(
            self.nodes, self.schema.category_counts
        )
        return {
            "TreeSize": split_count + leaf_count,
            "NumLeaves": leaf_count,
            "NumRules": leaf_count,
            "NumInnerNodes": split_count,
            "ExplanationLength": depth_sum / leaf_count,
            "WeightedExplanationLength": weighted_mean_depth,
        }

    def to_dict(self) -> dict[str, Any]:
        """Convert the tree to nested dicts of built-in types.

        Returns
        -------
        dict
            The root. Every node has `weights` and `size`, and every other node its `condition`.
            A split also has `feature` and `children` in branch order. `threshold`, `category`,
            `gap_branch` (the branch for missing values), `order` and `kept` are present where
            they apply. So is `comparison_threshold`, which replaces `threshold` in prediction.
        """
        stack: list[dict[str, Any]] = []
        for node in self.root.walk():
            del stack[node.depth :]
            stack.append(self._convert_node(node))
            if node.depth:
                stack[-2]["children"].append(stack[-1])
        return stack[0]

    def _convert_node(self, node: Node) -> dict[str, Any]:
        entry: dict[str, Any] = {"weights": node.weights.tolist(), "size": node.size}
        if node.condition:
            entry["condition"] = str(node.condition)
        if node.order is not None:
            entry["order"] = node.order
        if node.is_leaf:
            return entry
        record = self.nodes[node.index]
        entry["feature"] = node.column.name
        if record["kind"] == THRESHOLD:
            entry["threshold"] = float(self.thresholds[node.index])
            if record["threshold"] != entry["threshold"]:
                entry["comparison_threshold"] = float(record["threshold"])
        if record["kind"] == EQUALS:
            column, code = node.column, int(record["threshold"])
            is_other = code == len(column.categories)
            entry["category"] = column.labels[code] if is_other else column.categories[code]
        if record["missing_branch"] >= 0:
            entry["gap_branch"] = int(record["missing_branch"])
        if node.kept is not None:
            entry["kept"] = node.kept
        return entry | {"children": []}

    def rules(self) -> pd.DataFrame:
        """Convert each non-empty leaf to a rule.

        Returns
        -------
        pandas.DataFrame
            One row per leaf, in printed order, with the columns `rule`, `prediction` (or
            `prediction_<target>` for each of several targets) and `size`. A single categorical
            target adds `confidence` and `lift`.
        """
        return make_tree_rule_frame(self)

    def _repr_svg_(self) -> str:
        from onetrunk.model.rendering.svg import render_tree

        return render_tree(self)

    def __str__(self) -> str:
        return format_tree(self.root)

    def __repr__(self) -> str:
        return str(self)
