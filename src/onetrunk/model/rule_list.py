"""The ordered rule list predictor, and the conversion of a tree's leaves to rules."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from onetrunk.data.schema import Schema
from onetrunk.engine.rules.rule_matching import match_rules
from onetrunk.engine.tree.node_array import ALL_BRANCHES, allocate_nodes
from onetrunk.model.conditions import (
    KIND_AND_BRANCH_BY_OPERATOR,
    Condition,
    format_conditions,
)
from onetrunk.model.decision_rule import DecisionRule
from onetrunk.model.node import Node, select_class
from onetrunk.model.rendering.text import format_leaf, format_node_weight
from onetrunk.parallel.worker_pool import WorkerPool
from onetrunk.utils.typing import Array

if TYPE_CHECKING:
    from onetrunk.model.tree import Tree


@dataclass(frozen=True)
class Rule:
    """A rule that predicts `label` for rows that satisfy all of its conditions.

    A missing value satisfies only the conditions that explicitly include missing values.
    """

    conditions: tuple[Condition, ...]
    label: int  # a class index, in declared order
    confidence: float  # 1 minus the pessimistic error rate
    number: int  # among the candidate rules, in the order of the tree's leaves


@dataclass(frozen=True, eq=False)
class RuleList:
    """Ordered rules. A row gets the class of the first rule that it matches, or else `default`."""

    rules: list[Rule]
    default: int
    # (rules + 1) x classes: the training weight that matches each rule first; the default is last.
    matched_weights: Array
    # rules x 2: the training weight that each rule corrects, and that it misclassifies, compared
    # with the rules after it.
    advantages: Array
    schema: Schema
    decision_rule: DecisionRule | None = None  # its cutoff can replace a rule's class

    @cached_property
    def predicted_classes(self) -> list[int]:
        """The class that each rule predicts, followed by that of the default."""
        return [select_class(scores, self.decision_rule) for scores in self.scores]

    @cached_property
    def scores(self) -> Array:
        """The class probabilities of each rule, followed by those of the default.

        The class weights are smoothed with a weight of 1, divided among the classes present. The
        weight of the rule's own class is raised, if necessary, so that it is the argmax.
        """
        is_present = self.matched_weights.any(axis=0)
        weights = self.matched_weights + is_present / is_present.sum()
        labels = [*(rule.label for rule in self.rules), self.default]
        label_indices = np.arange(len(weights)), labels
        label_weights, weights[label_indices] = weights[label_indices], 0
        weights[label_indices] = np.maximum(label_weights, 1.01 * weights.max(axis=1))
        return weights / weights.sum(axis=1, keepdims=True)

    @cached_property
    def _packed_conditions(self) -> tuple[Array, Array, Array]:
        """All conditions as node records, each rule's end offset, and the features used."""
        conditions = [condition for rule in self.rules for condition in rule.conditions]
        splits = allocate_nodes(len(conditions))
        for split, condition in zip(splits, conditions, strict=True):
            split["kind"], split["branch"] = KIND_AND_BRANCH_BY_OPERATOR[condition.operator]
            split["feature"], split["threshold"] = condition.feature, condition.operand
            split["missing_branch"] = split["branch"] if condition.or_missing else ALL_BRANCHES
        used_features, splits["feature"] = np.unique(splits["feature"], return_inverse=True)
        end_offsets = np.cumsum([len(rule.conditions) for rule in self.rules], dtype=np.int64)
        return splits, end_offsets, used_features

    def match_rows(self, X_encoded: Array, workers: WorkerPool) -> Array:
        """Return the index of each row's first matching rule, or `len(rules)` for the default."""
        return match_rules(*self._packed_conditions, X_encoded, workers)

    def to_frame(self) -> pd.DataFrame:
        """Return one row per rule, in order, with its statistics on the training data."""
        target, class_weights = self.schema.targets[0], self.matched_weights[:-1]
        labels = np.array(self.predicted_classes[:-1], int)
        matched_weights = class_weights.sum(axis=1)
        return pd.DataFrame(
            {
                "number": [rule.number for rule in self.rules],
                "rule": [format_conditions(rule.conditions) for rule in self.rules],
                "prediction": [target.format_value(label) for label in labels],
                "confidence": [
                    rule.confidence if rule.label == label else 1 - rule.confidence
                    for rule, label in zip(self.rules, labels, strict=True)
                ],
                "decides": matched_weights,
                "wrong": matched_weights - class_weights[np.arange(len(labels)), labels],
                "better": self.advantages[:, 0],
                "worse": self.advantages[:, 1],
            }
        )

    def format_rules(self, formatter: Callable[[tuple[Condition, ...]], str]) -> str:
        """Format the rules. `formatter` returns the text between a rule's "if" and "then"."""
        lines = [
            f"Rule {row.number}: if{formatter(rule.conditions)}then {row.prediction}  "
            f"[{row.confidence:.1%}; decides {format_node_weight(row.decides)}, "
            f"{format_node_weight(row.wrong)} wrong]"
            for rule, row in zip(self.rules, self.to_frame().itertuples(), strict=True)
        ]
        default_label = self.schema.targets[0].format_value(self.predicted_classes[-1])
        return "\n".join([*lines, f"Otherwise {default_label}"])

    def __str__(self) -> str:
        return self.format_rules(lambda conditions: f" {format_conditions(conditions)} ")

    def __repr__(self) -> str:
        return str(self)


def _find_non_empty_leaves(tree: Tree) -> list[Node]:
    return [node for node in tree.root.walk() if node.is_leaf and not node.is_empty]


def make_tree_rule_frame(tree: Tree) -> pd.DataFrame:
    """Return the result of `Tree.rules`."""
    targets, root_weights, rows = tree.schema.targets, tree.values[0], []
    prediction_names = [f"prediction{suffix}" for suffix in tree.schema.suffixes]
    for leaf in _find_non_empty_leaves(tree):
        row = {
            "rule": format_conditions(leaf.path),
            **dict(zip(prediction_names, leaf.labels, strict=True)),
            "size": leaf.size,
        }
        if len(targets) == 1 and targets[0].has_categories:
            label = leaf.select_class()
            confidence = leaf.weights[label] / leaf.weights.sum()
            lift = confidence * root_weights.sum() / root_weights[label]
            row |= {"confidence": confidence, "lift": lift}
        rows.append(row)
    return pd.DataFrame(rows)


def format_tree_rules(tree: Tree) -> str:
    """Format each non-empty leaf as a rule, one per line."""
    rows = make_tree_rule_frame(tree).to_dict("records")
    return "\n".join(
        f"if {row['rule']} then {format_leaf(leaf)}"
        + (f"  [{row['confidence']:.1%}, lift {row['lift']:.2f}]" if "lift" in row else "")
        for leaf, row in zip(_find_non_empty_leaves(tree), rows, strict=True)
    )
