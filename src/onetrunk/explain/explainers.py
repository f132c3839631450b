"""A common interface to each predictor's segments, base values and feature contributions."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, assert_never

import numpy as np

from onetrunk.data.schema import Schema
from onetrunk.engine.prediction.path_contributions import (
    AttributionContext,
    PathContributions,
    compute_contributions,
    link_nodes,
)
from onetrunk.engine.prediction.predictor import compute_batch_size
from onetrunk.engine.tree.node_array import NONE
from onetrunk.engine.tree.trunk_matching import match_trunk_splits
from onetrunk.explain.boosting_shapley import BoostingShapley
from onetrunk.explain.effect_units import (
    AMOUNT,
    PERCENTAGE_POINTS,
    SCORE,
    EffectUnit,
    select_card_unit,
)
from onetrunk.explain.forest_shapley import ForestShapley
from onetrunk.explain.line_shapley import LineShapley
from onetrunk.explain.segment_assignment import (
    SegmentAssignment,
    assign_segments,
    assign_single_segment,
)
from onetrunk.model.boosting.model import BoostedModel
from onetrunk.model.class_labels import sort_classes
from onetrunk.model.conditions import format_conditions
from onetrunk.model.decision_rule import CUTOFF_TOLERANCE, DecisionRule
from onetrunk.model.fitted_model import FittedModel
from onetrunk.model.forest import Forest
from onetrunk.model.rule_list import RuleList
from onetrunk.model.scorecard.card import Scorecard
from onetrunk.parallel.worker_pool import WorkerPool
from onetrunk.utils.typing import Array

_RELATIVE_TOLERANCE = 1e-14  # a smaller contribution is rounding error, and is set to 0
_NODES_PER_PATH_COST = 8  # the nodes that TreeSHAP visits in the time that one path takes


class Predictions(NamedTuple):
    """A model's predictions for some rows. Both arrays are rows x targets."""

    outputs: Array  # the output index of the predicted class or mean; see `Schema.output_slices`
    values: Array  # the probability of that class, or the mean


def select_predictions(
    scores: Array, schema: Schema, decision_rule: DecisionRule | None
) -> Predictions:
    """Apply `decision_rule` to `scores`, or take each target's argmax if it is None."""
    if decision_rule:
        output_indices = decision_rule.select_classes(scores)[:, None]
        scores = decision_rule.compute_probabilities(scores)
    else:
        output_indices = np.column_stack(
            [
                outputs.start + DecisionRule.from_target(target).select_classes(scores[:, outputs])
                for target, outputs in zip(schema.targets, schema.output_slices, strict=True)
            ]
        )
    return Predictions(output_indices, np.take_along_axis(scores, output_indices, axis=1))


class Explainer(ABC):
    """Explains a fixed set of rows.

    For each output, the base value plus a row's feature contributions equals the prediction.
    """

    base_values: Array  # by output
    method = "path"  # the attribution method, as `contributions` names it
    row_cost = 1  # the work for one row, in units of one path through a tree
    reason_unit: EffectUnit | None = None  # None if a row's path is its whole reason

    def __init__(self, model: FittedModel, X_encoded: Array, workers: WorkerPool) -> None:
        self._model, self.X_encoded, self.workers = model, X_encoded, workers
        self.schema, self.decision_rule = model.schema, model.decision_rule

    @abstractmethod
    def assign_segments(self) -> SegmentAssignment:
        """Assign each row to its leaf or rule."""

    @abstractmethod
    def _compute_contributions(
        self, row_indices: Array, output_indices: Array
    ) -> PathContributions:
        """Compute one batch of the contributions that `map_contributions` describes."""

    @cached_property
    def scores(self) -> Array:
        """The model's scores, rows x outputs."""
        return self._model.compute_scores(self.X_encoded, self.workers)

    @cached_property
    def predictions(self) -> Predictions:
        """The model's predictions for the rows."""
        return select_predictions(self.scores, self.schema, self.decision_rule)

    @cached_property
    def effect_outputs(self) -> Array:
        """Rows x targets: the output of `classes_[1]` for two classes, or the predicted output."""
        output_indices = self.predictions.outputs.copy()
        for index, target in enumerate(self.schema.targets):
            rule = self.decision_rule or DecisionRule.from_target(target)
            if len(rule.present_classes) == 2:
                codes = sort_classes(target, rule.present_classes)[0]
                output_indices[:, index] = self.schema.output_offsets[index] + codes[1]
        return output_indices

    def compute_agreement(self, agreement_counts: Array) -> Array | None:
        """Convert the votes for `effect_outputs` to the fraction of votes for the prediction.

        The result is None for a model without votes.
        """
        return np.ones(agreement_counts.shape)

    @property
    def default_outputs(self) -> Array:
        """Rows x targets: the outputs that `contributions` explains without a `label`."""
        return self.predictions.outputs

    def map_contributions[T](
        self,
        row_indices: Array,
        output_indices: Array,
        summarize: Callable[[PathContributions], T],
    ) -> list[T]:
        """Compute contributions in batches, and return the result of `summarize` for each batch.

        `output_indices` (rows x targets) selects the output to explain for each of `row_indices`.
        """

        def process_batch(start: int) -> T:
            batch = slice(start, start + batch_size)
            return summarize(self._compute_contributions(row_indices[batch], output_indices[batch]))

        row_count, cost = max(1, len(row_indices)), 8 * len(row_indices) * self.row_cost
        # Each row needs its feature values, and one contribution per target and feature.
        row_width = (1 + output_indices.shape[1]) * len(self.schema.columns)
        thread_count = self.workers.get_thread_count(cost)
        batch_size = compute_batch_size(row_count, row_width, self.row_cost, thread_count)
        return self.workers.map_threads(process_batch, range(0, row_count, batch_size), cost)

    def compute_contributions(self, row_indices: Array, output_indices: Array) -> Array:
        """Return rows x targets x features. The arguments are those of `map_contributions`."""
        batches = self.map_contributions(row_indices, output_indices, lambda b: b.contributions)
        return np.concatenate(batches)


class ForestExplainer(Explainer):
    """Attributes the change in value along each edge of a row's path to the split's feature.

    With class scales k, the probabilities for scores s are p = k s / (k @ s). If q is those of the
    base scores, p - q = (k s - q (k @ s)) / (k @ s). The numerator is linear in s and 0 at the
    base, so it is the sum of the changes along the paths, which are all divided by the row's
    denominator. See `engine.prediction.path_contributions`.
    """

    def __init__(
        self,
        model: FittedModel,
        forest: Forest,
        X_encoded: Array,
        workers: WorkerPool,
        below_trunk: bool,
    ) -> None:
        super().__init__(model, np.ascontiguousarray(X_encoded), workers)
        self._forest, self.tree_count = forest, len(forest.trees)
        self.row_cost, trunk, decision_rule = self.tree_count, model.trunk, model.decision_rule
        self._segment_tree = forest.trees[0] if trunk is None and self.tree_count == 1 else trunk
        is_classifier = self.schema.targets[0].has_categories
        if model.is_ensemble:
            class_unit = PERCENTAGE_POINTS if forest.link == "mean" else SCORE
            self.reason_unit = class_unit if is_classifier else AMOUNT
        links, node_values = link_nodes(forest.packed)
        if trunk is not None and below_trunk:
            # Contributions attributed to the index after the last feature are discarded.
            matches = [match_trunk_splits(trunk.nodes, tree.nodes) for tree in forest.trees]
            links["attributed_feature"][np.concatenate(matches) != NONE] = len(self.schema.columns)
        divisor = forest.weights.sum() if forest.link == "mean" else 1.0
        self.base_values = forest.weights @ node_values[forest.packed.roots] / divisor
        self._divisors = np.full(len(X_encoded), divisor)
        scale, base_rates = np.ones(len(self.base_values)), np.zeros(len(self.base_values))
        if decision_rule and forest.link == "mean":
            scale = decision_rule.class_scale
            base_rates = decision_rule.compute_probabilities(self.base_values[None])[0]
            self.base_values = base_rates
            self._divisors *= np.einsum("ij,j->i", self.scores, scale)
            node_values *= scale
            node_values -= np.outer(np.einsum("ij->i", node_values), base_rates)
        elif decision_rule:
            present = decision_rule.present_classes
            self.base_values[present] += np.log(decision_rule.class_scale[present])
        magnitudes = scale if is_classifier else np.abs(node_values).max(axis=0)
        tolerances = _RELATIVE_TOLERANCE * forest.weights.sum() * magnitudes
        self._context = AttributionContext(
            links,
            node_values,
            scale,
            base_rates,
            tolerances,
            self.schema.output_offsets,
            *self._get_tree_cutoff(),
        )

    def _get_tree_cutoff(self) -> tuple[int, float]:
        """Return the positive class and the cutoff for a single tree's class, or `NONE` and 0.

        The model's cutoff applies to trees that output probabilities, and not to those that vote.
        """
        rule = self.decision_rule
        if not rule or rule.positive is None or rule.cutoff is None or self._forest.step == "vote":
            return NONE, 0.0
        return int(rule.positive), rule.cutoff - CUTOFF_TOLERANCE

    def compute_agreement(self, agreement_counts: Array) -> Array:
        is_predicted = self.effect_outputs == self.predictions.outputs
        votes = np.where(is_predicted, agreement_counts, self.tree_count - agreement_counts)
        return votes / self.tree_count

    def assign_segments(self) -> SegmentAssignment:
        if self._segment_tree is None:
            return assign_single_segment(len(self.X_encoded))
        return assign_segments(self._segment_tree, self.X_encoded)

    def _compute_contributions(
        self, row_indices: Array, output_indices: Array
    ) -> PathContributions:
        X_batch = self.X_encoded.take(row_indices, axis=0)
        result = compute_contributions(self._forest.packed, self._context, X_batch, output_indices)
        return result._replace(
            contributions=result.contributions / self._divisors[row_indices, None, None]
        )


class ForestShapleyExplainer(ForestExplainer):
    """Divides the difference that `ForestExplainer` explains by its Shapley values."""

    method = "shap"

    def __init__(
        self, model: FittedModel, forest: Forest, X_encoded: Array, workers: WorkerPool
    ) -> None:
        super().__init__(model, forest, X_encoded, workers, below_trunk=False)
        self._shapley = ForestShapley(forest.packed, self._context)
        self.row_cost = 1 + len(forest.packed.nodes) // _NODES_PER_PATH_COST

    def _compute_contributions(
        self, row_indices: Array, output_indices: Array
    ) -> PathContributions:
        values = self._shapley.compute_values(self.X_encoded[row_indices], output_indices)
        return _wrap_contributions(values / self._divisors[row_indices, None, None])


class RuleExplainer(Explainer):
    """Divides the matching rule's difference from the base value equally among its features.

    The default applies when no rule matches, so its difference is divided equally among the rules.
    """

    def __init__(
        self, model: FittedModel, rules: RuleList, X_encoded: Array, workers: WorkerPool
    ) -> None:
        super().__init__(model, X_encoded, workers)
        self._rules, decision_rule = rules, model.decision_rule
        assert decision_rule is not None  # a rule list is a single-target classifier
        self._rule_indices = rules.match_rows(X_encoded, workers)
        self.scores = rules.scores.take(self._rule_indices, axis=0)
        mean_scores = np.average(rules.scores, axis=0, weights=rules.matched_weights.sum(axis=1))
        self.base_values = decision_rule.compute_probabilities(mean_scores[None])[0]
        self._differences = decision_rule.compute_probabilities(rules.scores) - self.base_values
        self._fractions = np.zeros((len(rules.scores), len(self.schema.columns)))
        for rule_index, rule in enumerate(rules.rules):
            features = list({condition.feature for condition in rule.conditions})
            self._fractions[rule_index, features] = 1 / len(features)
        self._fractions[-1] = self._fractions.sum(axis=0) / max(1, len(rules.rules))

    def assign_segments(self) -> SegmentAssignment:
        """Use each rule's printed number as its segment number, and 0 for the default."""
        rules = self._rules.rules
        paths = [*(format_conditions(rule.conditions) for rule in rules), "no rule applies"]
        segments = np.array([*(rule.number for rule in rules), 0])
        return SegmentAssignment(self._rule_indices, segments, paths, [""] * len(paths))

    def _compute_contributions(
        self, row_indices: Array, output_indices: Array
    ) -> PathContributions:
        rule_indices = self._rule_indices[row_indices]
        differences = self._differences[rule_indices[:, None], output_indices]
        contributions = differences[:, :, None] * self._fractions[rule_indices][:, None]
        return _wrap_contributions(contributions)


class ScorecardExplainer(Explainer):
    """Divides the raw score of a scorecard, or of trunk boosting, by its Shapley values."""

    method = "shap"

    def __init__(
        self,
        model: FittedModel,
        card: Scorecard,
        shapley: LineShapley | BoostingShapley,
        X_encoded: Array,
        workers: WorkerPool,
    ) -> None:
        super().__init__(model, X_encoded, workers)
        self._shapley, self.reason_unit = shapley, select_card_unit(card)
        self.base_values = shapley.base_values
        if model.boosting:
            self.row_cost += model.boosting.trees.arrays.leaf_values.size // _NODES_PER_PATH_COST

    @property
    def default_outputs(self) -> Array:
        return self.effect_outputs

    def compute_agreement(self, agreement_counts: Array) -> None:
        return None

    def assign_segments(self) -> SegmentAssignment:
        assert self._model.trunk is not None
        return assign_segments(self._model.trunk, np.ascontiguousarray(self.X_encoded))

    def _compute_contributions(
        self, row_indices: Array, output_indices: Array
    ) -> PathContributions:
        values = self._shapley.compute_values(self.X_encoded[row_indices], output_indices[:, 0])
        return _wrap_contributions(values[:, None])


def _wrap_contributions(contributions: Array) -> PathContributions:
    """Complete the `contributions` of a model that has one vote and distributes no row."""
    is_distributed = np.zeros(contributions[:, 0].shape, bool)
    return PathContributions(contributions, np.ones(contributions.shape[:2]), is_distributed)


def create_explainer(
    model: FittedModel,
    X_encoded: Array,
    workers: WorkerPool,
    below_trunk: bool = False,
    prefer_shap: bool = False,
) -> Explainer:
    """Create the explainer of `model.predictor` for the rows of `X_encoded`.

    With `below_trunk=True`, the contributions exclude the trunk's splits. With
    `prefer_shap=True`, a forest has Shapley values, which always include them.
    """
    match model.predictor:
        case Forest() as forest if prefer_shap:
            return ForestShapleyExplainer(model, forest, X_encoded, workers)
        case Forest() as forest:
            return ForestExplainer(model, forest, X_encoded, workers, below_trunk)
        case RuleList() as rules:
            return RuleExplainer(model, rules, X_encoded, workers)
        case Scorecard() as card:
            card_shapley = LineShapley(card, below_trunk)
            return ScorecardExplainer(model, card, card_shapley, X_encoded, workers)
        case BoostedModel() as boosting:
            shapley = BoostingShapley(boosting, below_trunk)
            return ScorecardExplainer(model, boosting.scorecard, shapley, X_encoded, workers)
        case predictor:
            assert_never(predictor)
