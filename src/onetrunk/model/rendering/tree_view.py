"""A tree truncated for display: its heaviest branches, and notes on what is omitted.

The SVG diagram, the DOT export and the report's collapsible list all render a `TreeView`.
"""

import heapq
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from onetrunk.data.schema import Column, Schema
from onetrunk.engine.tree.node_array import LEAF
from onetrunk.model.decision_rule import DecisionRule
from onetrunk.model.node import Node, select_class
from onetrunk.model.rendering.display_format import (
    format_percent,
    format_rate,
    format_significant,
    join_quoted_names,
)
from onetrunk.utils.formatting import format_count, format_names
from onetrunk.utils.param_validation import integer_range, validate_parameter
from onetrunk.utils.svg_elements import get_color
from onetrunk.utils.typing import Array

if TYPE_CHECKING:
    from onetrunk.model.fitted_model import FittedModel
    from onetrunk.model.tree import Tree

MAX_TARGETS = 5
_OPERATOR_SYMBOLS = {"<=": "≤", "!=": "≠"}


@dataclass(frozen=True)
class ViewLimits:
    """How much of a tree to display. None is no limit."""

    max_nodes: int | None = 60
    max_depth: int | None = 6
    max_branches: int | None = 12

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            validate_parameter(name, value, None, integer_range(1))


class BarSection(NamedTuple):
    """One section of a stacked bar."""

    name: str
    color: str
    fraction: float


def find_positive_class(rule: DecisionRule | None, tree: Tree | None) -> int | None:
    """Return the code of the positive class if there is one target with two classes, else None.

    Without a `rule`, it is the minority class of `tree`.
    """
    if rule:
        return rule.positive if len(rule.present_classes) == 2 else None
    if tree and [len(target.categories) for target in tree.schema.targets] == [2]:
        return int(tree.values[0].argmin())
    return None


def get_class_colors(target: Column, positive_class: int | None) -> dict[str, str]:
    """Map class names to colors in declared order. Of two classes, `positive_class` is orange."""
    is_swapped = len(target.categories) == 2 and positive_class == 0
    return {name: get_color(code ^ is_swapped) for name, code in target.codes.items()}


def get_target_colors(model: FittedModel) -> list[dict[str, str]]:
    """Return `get_class_colors` for each target of `model`."""
    positive_class = find_positive_class(model.decision_rule, model.tree)
    return [get_class_colors(target, positive_class) for target in model.schema.targets]


def make_class_bar(colors: dict[str, str], fractions: Array) -> list[BarSection]:
    """Return a section for each class in `colors` whose fraction is positive."""
    classes = zip(colors, colors.values(), fractions.tolist(), strict=True)
    return [BarSection(name, color, fraction) for name, color, fraction in classes if fraction > 0]


def format_class_fraction(target: Column, code: int, fractions: Array, positive: int | None) -> str:
    """Return the text after the name of the class `code`: `62%`, or `(bad 4.1%)`.

    With a `positive` class, the fraction is always that class's, so that nodes can be compared.
    """
    if positive is None or positive == code:
        return format_rate(fractions[code])
    return f"({target.format_value(positive)} {format_rate(fractions[positive])})"


def format_target_names(schema: Schema) -> str:
    """Return the quoted names of the first targets, for a title."""
    return join_quoted_names((target.name for target in schema.targets), 3)


@dataclass(frozen=True)
class TargetView:
    """A node's prediction for one target."""

    target: Column
    label: str  # a class, or a mean
    color: str
    bar: list[BarSection]  # class fractions, or the mean's position in the tree's range of means
    fraction_text: str = ""  # of `format_class_fraction`; empty for a mean or an empty node

    def __str__(self) -> str:
        return f"{self.label} {self.fraction_text}" if self.fraction_text else self.label

    @property
    def full_text(self) -> str:
        """The class fractions in descending order, or `label` if there are none."""
        if not self.fraction_text:
            return self.label
        sections = sorted(self.bar, key=lambda section: -section.fraction)
        items = (f"{section.name} {format_percent(section.fraction)}" for section in sections)
        return format_names(items, 8, conjunction="and", quote=str)


@dataclass(eq=False)
class NodeView:
    """One node, or several small branches of a split merged into one."""

    column_name: str  # the first part of the condition that leads here, such as "age"
    branch_label: str  # the second part, such as "≤ 30"
    weight: float
    predictions: list[TargetView]
    depth: int
    expansion_order: int | None = None  # of the node's own split, in a trunk
    annotations: list[str] = field(default_factory=list)
    children: list[NodeView] = field(default_factory=list, repr=False)

    @property
    def condition(self) -> str:
        return f"{self.column_name} {self.branch_label}".strip()

    @property
    def weight_text(self) -> str:
        return format_count(self.weight, "row") if self.weight else "no rows"

    @property
    def is_multitarget(self) -> bool:
        return len(self.predictions) > 1


@dataclass(frozen=True)
class TreeSelection:
    """A tree to display, and its title."""

    tree: Tree
    title: str
    notes: tuple[str, ...] = ()

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        """Select a tree without its model."""
        return cls(tree, "Trunk" if tree.is_trunk else "Decision tree")


class TreeView:
    """The part of a tree that fits `limits`. `nodes` lists parents before their children."""

    def __init__(self, selection: TreeSelection, limits: ViewLimits) -> None:
        self._selection, self._tree, self._limits = selection, selection.tree, limits
        self.targets = self._tree.schema.targets[:MAX_TARGETS]
        self._positive_class = find_positive_class(self._tree.decision_rule, self._tree)
        self._colors = [get_class_colors(target, self._positive_class) for target in self.targets]
        self._scores = self._tree.compute_predictions(self._tree.laplace)
        self._min_scores, self._max_scores = self._scores.min(axis=0), self._scores.max(axis=0)
        self._splits_before = np.cumsum(np.append(0, self._tree.nodes["kind"] != LEAF))
        self._first_child = np.cumsum(np.append(1, self._tree.nodes["child_count"]))
        self.nodes = [self._make_node_view(self._tree.root)]
        self._expand_heaviest_first()

    @property
    def root(self) -> NodeView:
        return self.nodes[0]

    @property
    def title(self) -> str:
        return f"{self._selection.title}, predicting {format_target_names(self._tree.schema)}"

    @property
    def notes(self) -> list[str]:
        """Sentences on omitted splits and targets, and on the cutoff."""
        notes, rule = list(self._selection.notes), self._tree.decision_rule
        visible_count = sum(bool(node.children) for node in self.nodes)
        if visible_count < (split_count := self._splits_before[-1]):
            total = format_count(split_count, "split")
            notes.append(f"Truncated: this shows {visible_count:,} of the {total}.")
        if (target_count := len(self._tree.schema.targets)) > MAX_TARGETS:
            notes.append(f"This shows the first {MAX_TARGETS} of {target_count} targets.")
        if rule and rule.cutoff is not None and rule.positive is not None:
            name = self.targets[0].format_value(rule.positive)
            notes.append(f"The model predicts {name} from a probability of {rule.cutoff:.3g}.")
        return notes

    def get_legend_entries(self, target_index: int) -> list[tuple[str, str]]:
        """Return the name and color of each class of a target that appears in some node's bar."""
        names = {part.name for node in self.nodes for part in node.predictions[target_index].bar}
        colors = self._colors[target_index]
        return [(name, color) for name, color in colors.items() if name in names]

    def count_levels_within(self, max_nodes: int) -> int:
        """Return how many levels below the root fit in `max_nodes` nodes, and at least 1."""
        cumulative_counts = np.bincount([node.depth for node in self.nodes]).cumsum()
        return max(1, int(np.count_nonzero(cumulative_counts[1:] <= max_nodes)))

    def _expand_heaviest_first(self) -> None:
        max_nodes, max_depth = self._limits.max_nodes or math.inf, self._limits.max_depth
        queue = [(0.0, 0, self._tree.root, self.root)]
        while queue:
            *_, node, view = heapq.heappop(queue)
            if node.is_leaf:
                continue
            capacity = max_nodes - len(self.nodes)
            groups = self._group_children(node) if capacity > 1 and node.depth != max_depth else []
            if not 0 < len(groups) <= capacity:
                view.annotations.append(_format_hidden_splits(self._count_subtree_splits(node)))
                continue
            for group in groups:
                if len(group) == 1:
                    child = self._make_node_view(group[0])
                    heapq.heappush(queue, (-child.weight, len(self.nodes), group[0], child))
                else:
                    child = self._make_merged_view(group)
                view.children.append(child)
                self.nodes.append(child)

    def _group_children(self, node: Node) -> list[list[Node]]:
        """Return a group for each heavy child in order, one for the rest, and one for the empty."""
        children, max_branches = node.children, self._limits.max_branches
        empty = [child for child in children if child.is_empty]
        non_empty = [child for child in children if not child.is_empty]
        non_empty.sort(key=lambda child: -child.size)
        heavy_count = len(non_empty)
        if max_branches and heavy_count > max_branches:
            heavy_count = max_branches - 1
        heavy = sorted(non_empty[:heavy_count], key=lambda child: child.index)
        groups = [*([child] for child in heavy), non_empty[heavy_count:], empty]
        return [group for group in groups if group]

    def _count_subtree_splits(self, node: Node) -> int:
        # Nodes are stored breadth first, so each level of a subtree is a contiguous range.
        split_count, start, end = 0, node.index, node.index + 1
        while start < end:
            split_count += int(self._splits_before[end] - self._splits_before[start])
            start, end = self._first_child[start], self._first_child[end]
        return split_count

    def _make_node_view(self, node: Node) -> NodeView:
        source = node.prediction_node
        predictions = self._make_target_views(source.weights, self._scores[source.index])
        if node.is_empty:
            predictions = [replace(view, bar=[], fraction_text="") for view in predictions]
        weight = 0.0 if node.is_empty else node.size
        view = NodeView(*_format_condition_parts(node), weight, predictions, node.depth)
        if not node.is_leaf:
            view.expansion_order = node.order
        if node.segment:
            view.annotations.append(f"Segment {node.segment}")
        if node.kept is not None:
            view.annotations.append(f"{format_percent(node.kept)} of trees keep its split")
        return view

    def _make_merged_view(self, nodes: Sequence[Node]) -> NodeView:
        first = self._make_node_view(nodes[0])
        labels = (_format_condition_parts(node)[1] for node in nodes)
        categories = (label.removeprefix("= ").removeprefix("is ") for label in labels)
        branch_label = f"= {format_names(categories, 3, conjunction='or', quote=str)}"
        view = NodeView(first.column_name, branch_label, 0.0, first.predictions, first.depth)
        numbers = sorted(node.segment for node in nodes if node.segment)
        if len(numbers) == len(nodes):
            view.annotations.append(f"Segments {format_names(numbers, 4, quote=str)}")
        if not nodes[0].is_empty:
            weights, indices = [node.size for node in nodes], [node.index for node in nodes]
            scores = np.average(self._scores[indices], axis=0, weights=weights)
            values = np.average(self._tree.compute_predictions()[indices], axis=0, weights=weights)
            view.weight, view.predictions = sum(weights), self._make_target_views(values, scores)
            view.annotations.append(f"{len(nodes):,} small branches merged")
            if split_count := sum(map(self._count_subtree_splits, nodes)):
                view.annotations.append(_format_hidden_splits(split_count))
        return view

    def _make_target_views(self, values: Array, scores: Array) -> list[TargetView]:
        """Return a view for each target. Bars show `values`; a decision rule reads `scores`."""
        views, rule = [], self._tree.decision_rule
        output_slices = self._tree.schema.output_slices
        for target, colors, outputs in zip(self.targets, self._colors, output_slices, strict=False):
            if target.has_categories:
                fractions = values[outputs] / (values[outputs].sum() or 1)
                code = select_class(scores[outputs], rule)
                label, bar = target.format_value(code), make_class_bar(colors, fractions)
                text = format_class_fraction(target, code, fractions, self._positive_class)
                views.append(TargetView(target, label, colors[label], bar, text))
            else:
                index, color = outputs.start, get_color(0)
                mean, low, high = values[index], self._min_scores[index], self._max_scores[index]
                bar = [BarSection("", color, float((mean - low) / (high - low or 1)))]
                views.append(TargetView(target, format_significant(mean), color, bar))
        return views


def _format_hidden_splits(split_count: int) -> str:
    return f"+ {format_count(split_count, 'split')} below"


def _format_condition_parts(node: Node) -> tuple[str, str]:
    """Return the `column_name` and `branch_label` of the condition that leads to `node`."""
    if node.condition is None:
        return "", "All rows"
    name, operator = node.condition.column.name, node.condition.operator
    operand = str(node.condition).removeprefix(f"{name} {operator}")
    return name, _OPERATOR_SYMBOLS.get(operator, operator) + operand
