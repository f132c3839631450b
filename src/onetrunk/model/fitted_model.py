"""The complete, immutable result of fitting an estimator to a table."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Flag, auto
from functools import cached_property

import numpy as np
import pandas as pd

from onetrunk.data.schema import Schema
from onetrunk.model.boosting.model import BoostedModel
from onetrunk.model.class_labels import ClassDecoder
from onetrunk.model.decision_rule import DecisionRule
from onetrunk.model.forest import Forest
from onetrunk.model.intervals import IntervalCalibration
from onetrunk.model.measures import (
    compute_base_tree_measures,
    compute_importances,
    compute_preservation_measures,
)
from onetrunk.model.rendering.text import format_tree
from onetrunk.model.rule_list import RuleList
from onetrunk.model.scorecard.card import Scorecard
from onetrunk.model.tree import Tree
from onetrunk.parallel.worker_pool import WorkerPool
from onetrunk.utils.typing import Array

_PRUNE_LOG_DTYPES = {
    "tests": int,
    "leaves": int,
    "training_error": float,
    "validation_error": float,
    "chosen": bool,
}
PRUNE_LOG_WIDTH = len(_PRUNE_LOG_DTYPES)


class ModelPart(Flag):
    """The parts of a `FittedModel` that an estimator class produces, and its model file stores."""

    # The predictor: exactly one of these.
    TREE = auto()
    ENSEMBLE = auto()
    RULES = auto()
    SCORECARD = auto()
    BOOSTING = auto()

    TRUNK = auto()
    DECISION_RULE = auto()
    METRICS = auto()
    OOB_SCORE = auto()
    ESTIMATOR_ERRORS = auto()
    PRUNE_LOG = auto()


def make_prune_log(steps: Array) -> pd.DataFrame:
    """Return the frame of `prune_log_` from a matrix, steps x `PRUNE_LOG_WIDTH`."""
    frame = pd.DataFrame(steps, columns=list(_PRUNE_LOG_DTYPES))
    return frame.astype(_PRUNE_LOG_DTYPES).rename_axis("step")


@dataclass(frozen=True, eq=False)
class FittedModel:
    """Everything that prediction, explanation, rendering, export and serialization read."""

    schema: Schema
    predictor: Forest | RuleList | Scorecard | BoostedModel
    trunk: Tree | None = None
    decision_rule: DecisionRule | None = None  # None for regressors and multi-target classifiers
    is_ensemble: bool = False  # true for an ensemble of one tree too
    metrics: Mapping[str, float] = field(default_factory=dict)  # recorded during the fit
    oob_score: float | None = None
    oob_probabilities: Array | None = None  # input rows x sorted classes; not saved
    estimator_errors: Array | None = None  # the weighted error of each boosted tree
    prune_log: pd.DataFrame | None = None
    intervals: IntervalCalibration | None = None
    has_string_names: bool = True  # False if fitted to a frame with other column labels; not saved

    def __post_init__(self) -> None:
        """Give the trees and rules the decision rule, so that they display what they predict."""
        rule, forest = self.decision_rule, self.forest
        laplace = bool(forest and forest.laplace)
        if self.trunk:
            trunk = replace(self.trunk, decision_rule=rule, laplace=laplace, is_trunk=True)
            object.__setattr__(self, "trunk", trunk)
        if self.rules and self.rules.decision_rule is not rule:
            object.__setattr__(self, "predictor", replace(self.rules, decision_rule=rule))
        if forest and rule:
            if forest.step == "vote":  # The cutoff applies to the sum of the votes, not to a vote.
                rule = replace(rule, cutoff=None)
            if forest.trees[0].decision_rule is not rule:  # A new forest would be packed again.
                trees = [replace(t, decision_rule=rule, laplace=laplace) for t in forest.trees]
                object.__setattr__(self, "predictor", replace(forest, trees=trees))

    @property
    def forest(self) -> Forest | None:
        """The predictor, if it consists of one or more trees."""
        return self.predictor if isinstance(self.predictor, Forest) else None

    @property
    def rules(self) -> RuleList | None:
        """The predictor, if it is a rule list."""
        return self.predictor if isinstance(self.predictor, RuleList) else None

    @property
    def scorecard(self) -> Scorecard | None:
        """The predictor, if it is a scorecard."""
        return self.predictor if isinstance(self.predictor, Scorecard) else None

    @property
    def boosting(self) -> BoostedModel | None:
        """The predictor, if it is that of trunk boosting."""
        return self.predictor if isinstance(self.predictor, BoostedModel) else None

    @property
    def printed_scorecard(self) -> Scorecard | None:
        """The scorecard that is the predictor, or that is part of a boosted one."""
        return self.boosting.scorecard if self.boosting else self.scorecard

    @property
    def tree(self) -> Tree | None:
        """The tree of a single-tree model."""
        return self.forest.trees[0] if self.forest and not self.is_ensemble else None

    @property
    def base_trees(self) -> list[Tree]:
        """The trees of an ensemble; empty for other models."""
        return self.forest.trees if self.forest and self.is_ensemble else []

    @property
    def feature_names(self) -> Array | None:
        """The input column names, if the training table had string names."""
        has_names = self.schema.has_names and self.has_string_names
        return np.array(self.schema.names, dtype=object) if has_names else None

    @cached_property
    def class_decoders(self) -> list[ClassDecoder]:
        """The decoder of each target of a classifier."""
        return [ClassDecoder.from_target(t, self.decision_rule) for t in self.schema.targets]

    def compute_scores(self, X_encoded: Array, workers: WorkerPool) -> Array:
        """Return a new array, rows x outputs: scores of the declared classes, or predictions."""
        if isinstance(predictor := self.predictor, RuleList):
            return predictor.scores.take(predictor.match_rows(X_encoded, workers), axis=0)
        return predictor.compute_scores(X_encoded, workers)

    def compute_trunk_scores(self, X_encoded: Array, workers: WorkerPool) -> Array:
        """Return the scores of the trunk alone, like `compute_scores`. It requires a trunk."""
        assert self.trunk is not None
        trunk_only = Forest.from_trees(
            [self.trunk], laplace=bool(self.forest and self.forest.laplace)
        )
        return trunk_only.compute_scores(X_encoded, workers)

    def compute_importances(self) -> Array:
        """Return the normalized importance of each feature."""
        if isinstance(self.predictor, RuleList):
            return _compute_rule_importances(self.predictor)
        if isinstance(self.predictor, Scorecard | BoostedModel):
            return self.predictor.compute_importances()
        if self.predictor.importances is not None:
            return self.predictor.importances.copy()
        return compute_importances(self.predictor.trees, self.predictor.weights)

    def compute_measures(self) -> dict[str, float]:
        """Return the size of the model and the metrics of its fit, by Weka's names."""
        if isinstance(self.predictor, Scorecard | BoostedModel) and self.trunk:
            return self.trunk.measures() | self.predictor.compute_measures()
        if self.rules:
            measures = _compute_rule_measures(self.rules)
        elif self.tree:
            measures = self.tree.measures()
        else:
            measures = compute_base_tree_measures(self.base_trees)
        if self.trunk:
            measures = self.trunk.measures() | measures | compute_preservation_measures(self.trunk)
        oob_error = {} if self.oob_score is None else {"OutOfBagError": 1 - self.oob_score}
        return {**measures, **self.metrics, **oob_error}

    def format_text(self, base_tree_count: int | None) -> str:
        """Return the model as text, with the first `base_tree_count` base trees (None for all)."""
        if not self.is_ensemble:
            return str(self.tree or self.predictor)
        trees = self.base_trees
        if self.trunk:
            summary = format_tree(self.trunk.root, show_segments=True)
        else:
            summary = _summarize_trees(trees)
        numbered_trees = enumerate(trees[:base_tree_count], start=1)
        return "\n\n".join([summary, *(f"Base tree {n}\n{tree}" for n, tree in numbered_trees)])


def _summarize_trees(trees: list[Tree]) -> str:
    mean_leaf_count = np.mean([tree.measures()["NumLeaves"] for tree in trees])
    return f"{len(trees)} trees of {mean_leaf_count:,.1f} leaves on average"


def _compute_rule_importances(rule_list: RuleList) -> Array:
    """Divide the training weight that each rule decides equally among its conditions' features."""
    totals = np.zeros(len(rule_list.schema.columns))
    for rule, weight in zip(
        rule_list.rules, rule_list.matched_weights[:-1].sum(axis=1), strict=True
    ):
        features = [condition.feature for condition in rule.conditions]
        np.add.at(totals, features, weight / len(features))
    return totals / (totals.sum() or 1)


def _compute_rule_measures(rule_list: RuleList) -> dict[str, float]:
    """Return the rule count and the mean rule length, unweighted and by the weight decided."""
    lengths = [len(rule.conditions) for rule in rule_list.rules]
    weights = rule_list.matched_weights[:-1].sum(axis=1)
    return {
        "NumRules": len(lengths),
        "ExplanationLength": sum(lengths) / (len(lengths) or 1),
        "WeightedExplanationLength": float(weights @ lengths / (weights.sum() or 1)),
    }
