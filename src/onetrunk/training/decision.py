"""Create a classifier's decision rule, and restore the class priors that training shifted."""

from dataclasses import replace
from typing import Any

import numpy as np

from onetrunk.data.schema import format_category
from onetrunk.data.targets import ClassTarget
from onetrunk.exceptions import ParameterError
from onetrunk.model.decision_rule import DecisionRule
from onetrunk.model.fitted_model import FittedModel
from onetrunk.model.tree import Tree
from onetrunk.utils.typing import Array


def create_decision_rule(
    target: ClassTarget, positive_class: Any, cutoff: float | None, cost_ratio: float | None
) -> DecisionRule:
    """Return the rule for these parameters. The default positive class is the rarer of two."""
    class_totals, column = target.sum_by_class(target.sample_weights), target.column
    present_classes, positive_index = np.flatnonzero(class_totals).tolist(), None
    if positive_class is not None:
        positive_index = column.codes.get(format_category(positive_class))
        if positive_index not in present_classes:
            raise ParameterError(
                f"positive_class {positive_class!r} is not a class of {column.name!r}"
            )
    elif len(present_classes) == 2:
        positive_index = min(reversed(present_classes), key=lambda index: class_totals[index])
    if cost_ratio is not None:
        if cutoff is not None:
            raise ParameterError(
                f"set cutoff or cost_ratio, not both; got {cutoff=} and {cost_ratio=}"
            )
        cutoff = 1 / (1 + cost_ratio)
    if cutoff is not None and len(present_classes) != 2:
        raise ParameterError(
            f"cutoff and cost_ratio require two classes, and {column.name!r} has "
            f"{len(present_classes)}"
        )
    return DecisionRule((class_totals > 0).astype(float), positive_index, cutoff)


def restore_priors(
    model: FittedModel,
    target: ClassTarget,
    has_class_weights: bool,
    rebalanced_counts: Array | None,
) -> FittedModel:
    """Return `model` with probabilities that follow the class distribution of the input.

    `rebalanced_counts` is the resample counts if resampling changed that distribution, else None.
    """
    rule = model.decision_rule
    if rule is None or (rebalanced_counts is None and not has_class_weights):
        return model
    input_totals = target.sum_by_class(target.sample_weights)

    def compute_correction(weights: Array) -> Array:
        shifted_totals = target.sum_by_class(weights)
        return input_totals / np.where(
            shifted_totals > 0, shifted_totals, np.maximum(input_totals, 1)
        )

    mean_counts = 1 if rebalanced_counts is None else rebalanced_counts.mean(axis=0)
    class_scale = rule.class_scale * compute_correction(target.weights * mean_counts)
    cutoff = rule.cutoff
    if cutoff is None and np.count_nonzero(input_totals) == 2:
        # The corrected probability of a row whose uncorrected probability is 0.5.
        cutoff = float(class_scale[rule.positive] / class_scale.sum())

    predictor = model.scorecard or model.boosting
    if (
        predictor and (card := model.printed_scorecard) and model.trunk
    ):  # The intercept takes the correction.
        shifts = np.log(class_scale[list(card.classes)])
        shifts = np.diff(shifts) if card.link == "logit" else shifts - shifts.mean()
        predictor = predictor.shift_intercept(shifts)
        model = replace(
            model, predictor=predictor, trunk=_rescale_class_weights(model.trunk, class_scale)
        )
        return replace(model, decision_rule=replace(rule, cutoff=cutoff))

    # Class weights do not affect a pure leaf, so they shift a mean of deep trees less than one
    # tree. An ensemble that averages probabilities therefore undoes them in each tree.
    forest = model.forest
    if has_class_weights and forest and model.is_ensemble and forest.step != "vote":
        factors = np.where(input_totals > 0, compute_correction(target.weights), 1)
        class_scale /= factors
        trees = [_rescale_class_weights(tree, factors) for tree in forest.trees]
        trunk = _rescale_class_weights(model.trunk, factors) if model.trunk else None
        model = replace(model, predictor=replace(forest, trees=trees), trunk=trunk)
    return replace(model, decision_rule=DecisionRule(class_scale, rule.positive, cutoff))


def _rescale_class_weights(tree: Tree, factors: Array) -> Tree:
    """Return `tree` with its class weights times `factors`, at unchanged node weights."""
    values = tree.values * factors
    totals = np.maximum(values.sum(axis=1), np.finfo(float).tiny)
    return replace(tree, values=values / totals[:, None] * tree.nodes["weight"][:, None])
