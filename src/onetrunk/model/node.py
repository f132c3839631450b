"""An object view of a tree's nodes, including the empty branches that are not stored."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from onetrunk.data.schema import Column
from onetrunk.engine.prediction.predictor import argmax_rows_with_tolerance
from onetrunk.engine.tree.node_array import LEAF, MULTIWAY, NONE, TOLERANCE
from onetrunk.model.conditions import Condition, make_branch_condition
from onetrunk.model.decision_rule import DecisionRule
from onetrunk.utils.typing import Array

if TYPE_CHECKING:
    from onetrunk.model.tree import Tree


def find_majority_class(class_weights: Array) -> int:
    """Return the index of the class with the largest weight, breaking ties as `predict` does."""
    probabilities = class_weights / (class_weights.sum() or 1)
    return int(argmax_rows_with_tolerance(probabilities[None])[0])


def select_class(scores: Array, rule: DecisionRule | None) -> int:
    """Return the index of the class that `rule` selects; without a cutoff, the majority class."""
    if rule is None or rule.cutoff is None:
        return find_majority_class(scores)
    return int(rule.select_classes(scores[None])[0])


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """One node, with the condition of the branch that leads to it."""

    tree: Tree
    index: int  # into `tree.nodes`, or NONE for an empty branch that is not stored
    parent: Node | None = None
    condition: Condition | None = None
    depth: int = 0
    branch: int = 0  # the index among the children of `parent`

    @property
    def is_leaf(self) -> bool:
        return self.index == NONE or bool(self.tree.nodes["kind"][self.index] == LEAF)

    @property
    def size(self) -> float:
        """The total sample weight of the node's training rows."""
        return 0.0 if self.index == NONE else float(self.tree.nodes["weight"][self.index])

    @property
    def is_empty(self) -> bool:
        return self.size < TOLERANCE

    @property
    def missing_fraction(self) -> float:
        """This node's fraction of a row that the parent distributes over all branches."""
        return 0.0 if self.is_empty else float(self.tree.nodes["missing_fraction"][self.index])

    @property
    def weights(self) -> Array:
        """The class weights in declared order, or the mean of a numeric target."""
        values = self.tree.values
        return np.zeros(values.shape[1]) if self.index == NONE else values[self.index]

    @property
    def prediction_node(self) -> Node:
        """The node that supplies the prediction: this one, or its nearest non-empty ancestor."""
        node = self
        while node.is_empty and node.parent:
            node = node.parent
        return node

    def select_class(self, outputs: slice = slice(None)) -> int:
        """Return the index of the predicted class of the target that has `outputs`."""
        scores = self.prediction_node.weights[outputs] + self.tree.laplace
        return select_class(scores, self.tree.decision_rule)

    @property
    def labels(self) -> list[str]:
        """The prediction for each target, as text."""
        weights, schema = self.prediction_node.weights, self.tree.schema
        return [
            target.format_value(self.select_class(outputs))
            if target.has_categories
            else f"{weights[outputs][0]:.6g}"
            for target, outputs in zip(schema.targets, schema.output_slices, strict=True)
        ]

    @property
    def order(self) -> int | None:
        """The node's position in the trunk's expansion order, if it has one."""
        order = NONE if self.index == NONE else int(self.tree.nodes["expansion_order"][self.index])
        return None if order == NONE else order

    @property
    def kept(self) -> float | None:
        """The fraction of base trees that retain this split, if `preserve_trunk=False`."""
        fractions = self.tree.kept
        return None if fractions is None or self.is_leaf else float(fractions[self.index])

    @property
    def segment(self) -> int | None:
        """The segment number of a leaf of a trunk that has a split."""
        if not (self.tree.is_trunk and self.parent):
            return None
        return self.tree.segment_numbers.get((self.parent.index, self.branch))

    @property
    def column(self) -> Column:
        """The column that an internal node splits on."""
        return self.tree.schema.columns[self.tree.nodes["feature"][self.index]]

    @property
    def children(self) -> list[Node]:
        """The child of each branch, in branch order."""
        if self.is_leaf:
            return []
        record = self.tree.nodes[self.index]
        stored = range(record["first_child"], record["first_child"] + record["child_count"])
        index_by_branch = dict(zip(self.tree.nodes["branch"][stored].tolist(), stored, strict=True))
        depth = self.depth + 1
        return [
            Node(self.tree, index_by_branch.get(branch, NONE), self, condition, depth, branch)
            for branch, condition in enumerate(self._make_branch_conditions())
        ]

    def _make_branch_conditions(self) -> list[Condition]:
        record, column = self.tree.nodes[self.index], self.column
        feature, kind = int(record["feature"]), int(record["kind"])
        threshold, missing_branch = float(record["threshold"]), int(record["missing_branch"])
        reported = float(self.tree.thresholds[self.index])
        branch_count = column.code_count + (missing_branch >= 0) if kind == MULTIWAY else 2
        return [
            make_branch_condition(
                column, feature, kind, reported, missing_branch, branch, threshold
            )
            for branch in range(branch_count)
        ]

    @property
    def path(self) -> list[Condition]:
        """The conditions from the root to this node."""
        conditions, node = [], self
        while node.parent and node.condition:
            conditions.append(node.condition)
            node = node.parent
        return conditions[::-1]

    def walk(self) -> Iterator[Node]:
        """Yield this node and its descendants in depth-first preorder."""
        stack = [self]
        while stack:
            node = stack.pop()
            yield node
            stack.extend(reversed(node.children))

    def __repr__(self) -> str:
        return f"<Node {self.condition or 'root'}, size {self.size:g}>"
