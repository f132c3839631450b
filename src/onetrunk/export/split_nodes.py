"""Convert trees and rule lists to `SplitNode`, the only node type of the export IR.

Branches for missing values, empty branches and rule conditions all become ordinary splits, so no
back end needs a special case for them.
"""

from typing import NamedTuple

import numpy as np

from onetrunk.data.schema import Schema
from onetrunk.engine.tree.node_array import ALL_BRANCHES, EQUALS, LEAF, MULTIWAY, NON_MISSING
from onetrunk.model.conditions import KIND_AND_BRANCH_BY_OPERATOR, Condition
from onetrunk.model.forest import Forest
from onetrunk.model.rule_list import RuleList
from onetrunk.utils.typing import Array

_SPLIT_FIELDS = ("kind", "feature", "threshold", "missing_branch", "first_child", "child_count")


class SplitNode(NamedTuple):
    """A split on one feature.

    A non-missing value takes the child of the entry in `values` that it equals or, if
    `is_threshold`, does not exceed. Otherwise it takes the last child. The last child has its own
    entry only if `values` lists every category.
    """

    feature: int
    is_threshold: bool
    values: list[float]
    children: list[int]  # the index of an earlier split, or `~row` of `ModelIR.predictions`
    missing_fractions: list[float]  # each child's fraction of a row whose value is missing

    @property
    def missing_branch(self) -> int | None:
        """The index in `children` of the only child that takes missing values, if there is one."""
        return self.missing_fractions.index(1.0) if 1.0 in self.missing_fractions else None

    @property
    def is_distributing(self) -> bool:
        """Whether a missing value is distributed over several branches."""
        return self.missing_branch is None and any(self.missing_fractions)


class TreeIR(NamedTuple):
    """A tree or a rule list."""

    splits: list[SplitNode]  # each split follows its children
    root: int  # encoded like `SplitNode.children`


def convert_forest(forest: Forest, schema: Schema) -> list[TreeIR]:
    """Convert each tree. Leaves refer to the rows of `forest.packed.node_predictions`."""
    nodes, offsets = forest.packed.nodes, forest.packed.roots.tolist()
    return [
        _convert_tree(nodes[start:end], start, schema)
        for start, end in zip(offsets, [*offsets[1:], len(nodes)], strict=True)
    ]


def _convert_tree(nodes: Array, offset: int, schema: Schema) -> TreeIR:
    """Convert the `nodes` of one tree, whose root has the index `offset` in `Forest.packed`."""
    splits: list[SplitNode] = []
    references = (~np.arange(offset, offset + len(nodes))).tolist()  # as in `SplitNode.children`
    branches, all_fractions = nodes["branch"].tolist(), nodes["missing_fraction"].tolist()
    split_indices = np.flatnonzero(nodes["kind"] != LEAF)[::-1]
    fields = (nodes[field][split_indices].tolist() for field in _SPLIT_FIELDS)
    records = zip(split_indices.tolist(), *fields, strict=True)
    for index, kind, feature, threshold, missing_branch, first_child, child_count in records:
        child_slice = slice(first_child - offset, first_child - offset + child_count)
        children, fractions = references[child_slice], all_fractions[child_slice]
        if kind != MULTIWAY:
            if missing_branch != ALL_BRANCHES:
                fractions = make_one_hot_fractions(missing_branch)
            value = np.inf if kind == NON_MISSING else threshold
            splits.append(SplitNode(feature, kind != EQUALS, [value], children, fractions))
        else:
            # A branch that is not stored uses the prediction of the node itself.
            default_child = missing_child = non_missing_child = references[index]
            values = branches[child_slice]
            if values[-1] == missing_branch:
                values, missing_child = values[:-1], children.pop()
            if missing_branch != ALL_BRANCHES:
                fractions = [0.0] * len(values)
            if len(values) < schema.columns[feature].code_count:
                children, fractions = [*children, default_child], [*fractions, 0.0]
            if values:
                non_missing_child = len(splits)
                splits.append(SplitNode(feature, False, values, children, fractions))
            if missing_branch != ALL_BRANCHES:
                splits.append(_make_missing_split(feature, non_missing_child, missing_child))
        references[index] = len(splits) - 1
    return TreeIR(splits, references[0])


def convert_rules(rules: RuleList) -> TreeIR:
    """Convert a rule list. Leaves refer to the rows of `rules.scores`.

    A true condition leads to the rule's next condition, and a false one to the next rule.
    """
    splits: list[SplitNode] = []
    next_rule = ~len(rules.rules)
    for rule_index, rule in reversed(list(enumerate(rules.rules))):
        true_child = ~rule_index
        for condition in reversed(rule.conditions):
            splits.append(_convert_condition(condition, true_child, next_rule))
            true_child = len(splits) - 1
        next_rule = true_child
    return TreeIR(splits, next_rule)


def _convert_condition(condition: Condition, true_child: int, false_child: int) -> SplitNode:
    kind, branch = KIND_AND_BRANCH_BY_OPERATOR[condition.operator]
    children = [false_child, true_child] if branch else [true_child, false_child]
    if kind == NON_MISSING:
        return _make_missing_split(condition.feature, *children)
    fractions = make_one_hot_fractions(branch if condition.or_missing else 1 - branch)
    return SplitNode(condition.feature, kind != EQUALS, [condition.operand], children, fractions)


def make_one_hot_fractions(missing_branch: int) -> list[float]:
    """Return the `missing_fractions` of a binary split that sends missing values one way."""
    return [float(missing_branch == 0), float(missing_branch == 1)]


def _make_missing_split(feature: int, non_missing_child: int, missing_child: int) -> SplitNode:
    children = [non_missing_child, missing_child]
    return SplitNode(feature, True, [np.inf], children, make_one_hot_fractions(1))
