"""The intermediate representation (IR) of a model, read by the SQL, ONNX and Python back ends."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from onetrunk.data.schema import Category, Column, Schema, format_category
from onetrunk.estimators.base import BaseTreeEstimator, TabularEstimator, get_fitted_model
from onetrunk.exceptions import ParameterError
from onetrunk.export.split_nodes import SplitNode, TreeIR, convert_forest, convert_rules
from onetrunk.model.class_labels import sort_classes
from onetrunk.model.conditions import (
    Condition,
    format_column_conditions,
    format_unknown_value,
    join_conditions,
)
from onetrunk.model.decision_rule import DecisionRule
from onetrunk.model.fitted_model import FittedModel
from onetrunk.model.forest import Forest, Link
from onetrunk.model.node import Node
from onetrunk.model.rule_list import RuleList
from onetrunk.model.tree import Tree
from onetrunk.utils.formatting import format_option
from onetrunk.utils.typing import Array


@dataclass(frozen=True, eq=False)
class OutputSpec:
    """How the scores of one target become result columns."""

    target: Column
    suffix: str  # "_<target>" if the model has several targets
    output_indices: range
    decision_rule: DecisionRule | None  # None for a numeric target
    class_order: list[int]  # the declared class indices, in the order of `predict_proba`

    @property
    def column_names(self) -> list[str]:
        """The target's column names in `predict_frame`."""
        classes = (format_category(self.target.categories[code]) for code in self.class_order)
        return [f"prediction{self.suffix}", *(f"p{self.suffix}_{name}" for name in classes)]

    @property
    def labels(self) -> list[Category]:
        """The declared classes converted to a common type, as a SQL column or a tensor requires."""
        classes = list(self.target.categories)
        types = set(map(type, classes))
        if types == {int, float}:
            return [float(label) for label in classes]
        return classes if len(types) == 1 else [format_category(label) for label in classes]


@dataclass(frozen=True, eq=False)
class ModelIR:
    """A model as weighted trees and a link function. A rule list is a single tree."""

    schema: Schema
    output_specs: list[OutputSpec]
    predictions: Array  # (nodes or rules) x outputs
    tree_weights: list[float]
    # Conversion is slow for a large model, so it is deferred until size limits have been checked.
    convert_trees: Callable[[], list[TreeIR]]
    link: Link = "mean"
    is_voting: bool = False  # each tree outputs a one-hot vote instead of its prediction
    rules: list[tuple[Condition, ...]] | None = None  # each rule's conditions, for a rule list

    @classmethod
    def from_model(cls, model: FittedModel) -> ModelIR:
        schema, specs = model.schema, make_output_specs(model)
        match model.predictor:
            case Forest() as forest:
                return cls(
                    schema,
                    specs,
                    forest.packed.node_predictions,
                    forest.weights.tolist(),
                    lambda: convert_forest(forest, schema),
                    link=forest.link,
                    is_voting=forest.step == "vote",
                )
            case RuleList() as rules:
                return cls(
                    schema,
                    specs,
                    rules.scores,
                    [1.0],
                    lambda: [convert_rules(rules)],
                    rules=[rule.conditions for rule in rules.rules],
                )
        raise TypeError(f"expected trees or rules, not {type(model.predictor).__name__}")

    @property
    def output_count(self) -> int:
        return self.predictions.shape[1]

    @cached_property
    def trees(self) -> list[TreeIR]:
        return self.convert_trees()

    def iterate_splits(self) -> Iterator[SplitNode]:
        """Yield the splits of all trees."""
        return (split for tree in self.trees for split in tree.splits)

    @cached_property
    def used_features(self) -> list[int]:
        """The sorted indices of the features that have a split."""
        return sorted({split.feature for split in self.iterate_splits()})

    @cached_property
    def distributed_features(self) -> list[int]:
        """The sorted indices of the features whose missing values can take several branches."""
        return sorted({split.feature for split in self.iterate_splits() if split.is_distributing})


def make_output_specs(model: FittedModel) -> list[OutputSpec]:
    """Return the specification of each target of `model`."""
    schema, specs = model.schema, []
    for target, outputs, suffix in zip(
        schema.targets, schema.output_slices, schema.suffixes, strict=True
    ):
        rule, class_order = None, []
        if target.has_categories:
            rule = model.decision_rule or DecisionRule.from_target(target)
            class_order = sort_classes(target, rule.present_classes)[0].tolist()
        output_indices = range(outputs.start, outputs.stop)
        specs.append(OutputSpec(target, suffix, output_indices, rule, class_order))
    return specs


class SegmentNode(NamedTuple):
    """A trunk node with its conditions in readable form, and the result of rows that end there.

    A row ends at a leaf, or at a split where its missing value would take all branches.
    """

    path: str  # as in the result of `explain`
    predictions: list[float]  # by target: a class index, or a mean
    branches: list[tuple[Condition, SegmentNode]]


def convert_trunk(trunk: Tree, model: FittedModel) -> SegmentNode:
    """Convert `trunk`, a tree of `model`. This recurses, so the caller must limit the depth."""
    scores = trunk.compute_predictions(laplace=bool(model.forest and model.forest.laplace))
    predictions_by_target = [
        spec.decision_rule.select_classes(scores[:, spec.output_indices]).tolist()
        if spec.decision_rule
        else scores[:, spec.output_indices.start].tolist()
        for spec in make_output_specs(model)
    ]

    def convert_node(node: Node) -> SegmentNode:
        return SegmentNode(
            _format_path(node),
            [predictions[node.prediction_node.index] for predictions in predictions_by_target],
            [(child.condition, convert_node(child)) for child in node.children if child.condition],
        )

    return convert_node(trunk.root)


def _format_path(node: Node) -> str:
    column_names = dict.fromkeys(condition.column.name for condition in node.path)
    condition_texts = dict(zip(column_names, format_column_conditions(node.path), strict=True))
    if not node.is_leaf:
        condition_texts[node.column.name] = format_unknown_value(node.column)
    return join_conditions(condition_texts.values())


def get_exportable_model(estimator: object) -> FittedModel:
    """Return the fitted model of `estimator`, or raise if it cannot be exported."""
    if isinstance(estimator, BaseTreeEstimator) and not isinstance(estimator, TabularEstimator):
        raise ParameterError(
            f"a {type(estimator).__name__} cannot be exported, because its input is not a table: "
            "save it, and predict with onetrunk.load or 'onetrunk predict'"
        )
    return get_fitted_model(estimator, "exported")


def get_trunk(estimator: object) -> Tree:
    """Return the trunk of `estimator`, or its tree if it is a single-tree estimator."""
    model = get_exportable_model(estimator)
    if (tree := model.trunk or model.tree) is None:
        raise ParameterError(
            f"a {type(estimator).__name__} has no trunk: export the whole model, or one base tree "
            f"as JSON, DOT, SVG or rules ({format_option('base_tree')})"
        )
    return tree


def check_size_limit(size: int, limit: int, unit: str, format_name: str, alternative: str) -> None:
    """Raise `ParameterError` if `size` exceeds the `limit` of an export format."""
    if size > limit:
        raise ParameterError(
            f"the model is too large for {format_name}: it needs {size:,} {unit}, and the limit is "
            f"{limit:,}. Use {alternative}, or fit a smaller model (n_estimators, max_depth)"
        )
