"""The sections on a tabular model itself: trunk, tree or rules, importances and base trees."""

from collections import Counter
from dataclasses import replace

import numpy as np

from onetrunk.engine.tree.node_array import LEAF
from onetrunk.estimators.tree.consolidated import ConsolidatedTreeClassifier
from onetrunk.model.conditions import format_column_conditions
from onetrunk.model.fitted_model import FittedModel
from onetrunk.model.rendering.display_format import (
    format_percent,
    format_weight,
    join_quoted_names,
    quote_name,
)
from onetrunk.model.rendering.svg import render_tree_view
from onetrunk.model.rendering.tree_view import TreeView, ViewLimits, get_target_colors
from onetrunk.model.rule_list import RuleList
from onetrunk.model.tree import Tree
from onetrunk.model.tree_selection import select_tree
from onetrunk.reporting.blocks import (
    MAX_TABLE_ROWS,
    Block,
    Cell,
    Figure,
    Row,
    RowSource,
    Section,
    Table,
    TreeList,
    format_truncation_note,
    make_bar_table,
)
from onetrunk.reporting.context import ReportContext
from onetrunk.utils.formatting import format_count

_DIAGRAM_MAX_NODES, _DIAGRAM_MAX_DEPTH, _DIAGRAM_MAX_BRANCHES = 24, 5, 8
_DIAGRAM_MAX_WIDTH, _DIAGRAM_MAX_HEIGHT = 1300, 1000  # larger would be illegible once scaled down
_LIST_LIMITS = ViewLimits(max_nodes=400, max_depth=20, max_branches=40)
_BASE_TREE_LIST_LIMITS = replace(_LIST_LIMITS, max_nodes=100)
_MAX_NAMED_COLUMNS = 4


def make_structure_section(context: ReportContext) -> Section:
    """Describe the model's rules, single tree, trunk, or ensemble without a trunk."""
    model = context.model
    if model.rules:
        return _make_rule_section(model, model.rules)
    if model.tree:
        is_consolidated = isinstance(context.estimator, ConsolidatedTreeClassifier)
        return _make_single_tree_section(model, model.tree, is_consolidated)
    if model.trunk and _count_splits(model.trunk):
        return _make_trunk_section(model, model.trunk)
    return _make_ensemble_section(model.base_trees)


def _count_splits(tree: Tree) -> int:
    return int(np.count_nonzero(tree.nodes["kind"] != LEAF))


def describe_splits(tree: Tree) -> str:
    """Return the number of splits in `tree` and the columns that they use, from the root down."""
    features = tree.nodes["feature"][tree.nodes["kind"] != LEAF].tolist()
    names = [tree.schema.names[feature] for feature in dict.fromkeys(features)]
    if len(names) <= _MAX_NAMED_COLUMNS:
        columns_text = join_quoted_names(names, _MAX_NAMED_COLUMNS)
    else:
        columns_text = f"{len(names)} columns, starting with {quote_name(names[0])}"
    return f"{format_count(len(features), 'split')}, on {columns_text}"


def make_tree_blocks(model: FittedModel, always_list: bool = True) -> list[Block]:
    """Return a diagram of as much of the trunk or tree as fits a page, and a collapsible list.

    Unless `always_list`, the list is only a fallback for a diagram that omits no branch.
    """
    selection, max_nodes, max_depth = select_tree(model), _DIAGRAM_MAX_NODES, _DIAGRAM_MAX_DEPTH
    while True:
        limits = ViewLimits(max_nodes, max_depth, _DIAGRAM_MAX_BRANCHES)
        svg = render_tree_view(view := TreeView(selection, limits))
        if svg.width > _DIAGRAM_MAX_WIDTH and max_depth > 1:
            max_depth -= 1
        elif svg.height > _DIAGRAM_MAX_HEIGHT and max_nodes > _DIAGRAM_MAX_BRANCHES + 2:
            max_nodes -= 2
        else:
            list_view = TreeView(selection, _LIST_LIMITS)
            is_fallback = not always_list and len(view.nodes) == len(list_view.nodes)
            return [Figure(svg, is_wide=True), TreeList(list_view, "Branch by branch", is_fallback)]


def _make_trunk_section(model: FittedModel, trunk: Tree) -> Section:
    verb = "start from" if trunk.kept is None else "were grown from"
    finding = (
        f"The model is {format_count(len(model.base_trees), 'decision tree')} that vote. "
        f"All {verb} the same trunk: {describe_splits(trunk)}."
    )
    intro = (
        "The trunk assigns each row to a segment. Below it each tree has its own splits, and the "
        "trees vote. Row counts and class fractions are means over the resamples that the trees "
        "were grown on."
    )
    blocks = [intro, *make_tree_blocks(model)]
    section = Section("The trunk", RowSource.TRAINING, blocks, [finding])
    if trunk.kept is not None:
        preserved_fractions = trunk.kept[trunk.nodes["kind"] != LEAF]
        if pruned_count := np.count_nonzero(preserved_fractions < 0.5):
            splits_text = format_count(len(preserved_fractions), "split")
            section.warnings.append(
                f"Most trees pruned {pruned_count} of the trunk's {splits_text}."
            )
    return section


def _make_single_tree_section(model: FittedModel, tree: Tree, is_consolidated: bool) -> Section:
    if _count_splits(tree):
        finding = f"The model is one decision tree: {describe_splits(tree)}."
    else:
        finding = "The model is one leaf: it found no useful split."
    intro = (
        "A row follows the branches whose conditions it meets, and the leaf gives the prediction."
    )
    if is_consolidated:
        intro += (
            " Row counts and class fractions are means over the resamples that voted on the splits."
        )
    return Section("The tree", RowSource.TRAINING, [intro, *make_tree_blocks(model)], [finding])


def _make_ensemble_section(trees: list[Tree]) -> Section:
    split_counts = [_count_splits(tree) for tree in trees]
    finding = (
        f"The model is {format_count(len(trees), 'decision tree')} that vote, with "
        f"{format_count(float(np.mean(split_counts)), 'split')} each on average."
    )
    blocks: list[Block] = [
        "The trees share no trunk, so no one diagram describes them. They have "
        f"{min(split_counts):,} to {format_count(max(split_counts), 'split')} each."
    ]
    if root_counts := Counter(tree.root.column.name for tree in trees if not tree.root.is_leaf):
        fractions = {name: count / len(trees) for name, count in root_counts.items()}
        blocks.append(make_bar_table(fractions, "Column", "Trees that split on it first"))
    return Section("The trees", RowSource.TRAINING, blocks, [finding])


def _make_rule_section(model: FittedModel, rule_list: RuleList) -> Section:
    rules, target, (colors,) = rule_list.rules, model.schema.targets[0], get_target_colors(model)

    def make_row(index: int, conditions: Cell, number: int) -> Row:
        class_code = rule_list.predicted_classes[index]
        label, class_weights = target.format_value(class_code), rule_list.matched_weights[index]
        return [
            conditions,
            Cell(label, swatch_color=colors[label]),
            f"#{number}",
            format_weight(class_weights.sum()),
            format_percent(class_weights[class_code] / (class_weights.sum() or np.nan)),
        ]

    rows = []
    for index, rule in enumerate(rules[:MAX_TABLE_ROWS]):
        conditions = Cell(conditions=format_column_conditions(rule.conditions))
        rows.append(make_row(index, conditions, rule.number))
    rows.append(make_row(len(rules), Cell("Otherwise"), 0))
    note = "“Decides” counts the rows that match no earlier rule."
    note += format_truncation_note(len(rules), "rule")
    headers = ["If", "Then", "Rule", "Decides", "Accuracy"]
    table = Table(headers, rows, note=note, text_column_count=2, style="cards")
    finding = f"The model is a list of {format_count(len(rules), 'rule')}."
    intro = "The first rule that a row matches gives the prediction."
    return Section("The rules", RowSource.TRAINING, [intro, table], [finding])


def make_importance_section(context: ReportContext) -> Section | None:
    """Rank the columns by importance; return None if none is important."""
    names = context.model.schema.names
    pairs = zip(names, context.estimator.feature_importances_.tolist(), strict=True)
    if not (importances := {name: importance for name, importance in pairs if importance > 0}):
        return None
    measure = "total importance"
    if context.model.rules:
        measure = "rows that rules decide"
    elif context.model.scorecard:
        measure = "absolute scores on the training rows"
    top_names = sorted(importances, key=lambda name: -importances[name])[:3]
    intro = (
        f"Importance is positive for {len(importances):,} of {format_count(len(names), 'column')}. "
        "It shows what the model depends on, not what causes the outcome."
    )
    table = make_bar_table(importances, "Column", f"Fraction of the {measure}")
    finding = f"It depends most on {join_quoted_names(top_names, 3)}."
    return Section("Feature importance", RowSource.TRAINING, [intro, table], [finding])


def make_base_tree_section(model: FittedModel, tree_count: int | None) -> Section | None:
    """List the first `tree_count` base trees, or all for None; return None if there are none."""
    if not (trees := model.base_trees[:tree_count]):
        return None
    blocks: list[Block] = ["No single tree is the model: each has a vote."]
    for index in range(len(trees)):
        selection = select_tree(model, index)
        blocks.append(TreeList(TreeView(selection, _BASE_TREE_LIST_LIMITS), selection.title))
    return Section("Base trees", RowSource.TRAINING, blocks)
