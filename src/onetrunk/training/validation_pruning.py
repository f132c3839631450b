"""Prune on a validation set: J48's reduced-error pruning, and CART's two subtree selections."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

import numpy as np
import pandas as pd

from onetrunk.data.encoding import as_tabular, check_lengths, encode_column, encode_table
from onetrunk.data.sample_weights import MAX_ROWS
from onetrunk.data.targets import as_target_series
from onetrunk.engine.c45.validation_pruning import (
    TRAINING_ERROR,
    VALIDATION_ERROR,
    compute_pruning_path,
    count_errors,
    group_by_class,
)
from onetrunk.engine.prediction.predictor import argmax_rows_with_tolerance
from onetrunk.engine.tree.editing import compact_tree
from onetrunk.engine.tree.node_array import LEAF, TOLERANCE, FlatTree
from onetrunk.exceptions import DataError
from onetrunk.model.fitted_model import make_prune_log
from onetrunk.model.tree import Tree
from onetrunk.training.training_set import TrainingSet
from onetrunk.utils.typing import Array

VALIDATION_PRUNING_METHODS = ("reduced_error", "min_error", "best_pruned")


def select_holdout_rows(labels: Array, fraction: float) -> Array:
    """Return the indices of a stratified `fraction` of the rows. For 1/F they are J48's."""
    ratio = Fraction(float(fraction)).limit_denominator(MAX_ROWS)
    if not (holdout_count := math.floor(ratio * len(labels))):
        raise DataError(
            f"validation_fraction={fraction:.3g} holds out no row of {len(labels)} sample(s)"
        )
    folds = np.arange(len(labels)) * ratio.numerator % ratio.denominator
    return group_by_class(labels)[np.argsort(folds, kind="stable")[-holdout_count:]]


@dataclass(frozen=True)
class ValidationSet:
    """The rows to prune on. A class that is not among the training classes has the label -1."""

    X_encoded: Array
    labels: Array
    weights: Array
    total_sample_weight: float  # before class weights

    @classmethod
    def from_holdout(cls, training_set: TrainingSet, rows: Array) -> Self:
        """Take `rows` of the training set."""
        target, X_encoded = training_set.targets, training_set.X_encoded[rows]
        total_sample_weight = target.sample_weights[rows].sum()
        return cls(X_encoded, target.labels[rows], target.weights[rows], total_sample_weight)

    @classmethod
    def from_argument(cls, training_set: TrainingSet, validation: Any) -> Self:
        """Encode the `validation` argument of `fit`, with the class weights of `training_set`.

        Rows with a missing class are dropped.
        """
        if (
            not isinstance(validation, tuple | list)
            or len(validation) != 2
            or validation[1] is None
        ):
            raise DataError("validation must be a pair (X, y)")
        try:
            X_encoded = encode_table(as_tabular(validation[0]), training_set.schema)
            y = as_target_series(validation[1])
            check_lengths(len(X_encoded), len(y))
        except DataError as error:
            raise DataError(f"in validation, {error}") from None
        target, has_class = training_set.targets, y.notna().to_numpy()
        labels = np.nan_to_num(encode_column(target.column, y[has_class]), nan=-1).astype(np.int32)
        class_totals = target.sum_by_class(target.sample_weights)
        if not class_totals[labels[labels >= 0]].any():
            raise DataError("no row of validation has one of the training classes")
        class_factors = np.ones(len(class_totals) + 1)  # the last is for the label -1
        weighted_totals = target.sum_by_class(target.weights)
        np.divide(weighted_totals, class_totals, out=class_factors[:-1], where=class_totals > 0)
        return cls(X_encoded[has_class], labels, class_factors[labels], len(labels))


def prune_on_validation_set(
    tree: Tree, validation_set: ValidationSet, method: str
) -> tuple[Tree, pd.DataFrame]:
    """Return the pruned copy of `tree`, and the log of the pruning steps."""
    nodes = tree.nodes.copy()
    pruned_indices, steps = compute_pruning_path(
        nodes, *_compute_node_stats(tree, validation_set), method != "reduced_error"
    )
    for column, total_weight in (
        (TRAINING_ERROR, nodes["weight"][0]),
        (VALIDATION_ERROR, validation_set.weights.sum()),
    ):
        steps[:, column] = np.clip(steps[:, column] / total_weight, 0, 1)
    step = _select_step(steps[:, VALIDATION_ERROR], validation_set.total_sample_weight, method)
    nodes["kind"][pruned_indices[:step]] = LEAF
    pruned_tree = Tree(*compact_tree(FlatTree(nodes, tree.values)), tree.schema)
    return pruned_tree, make_prune_log(np.column_stack([steps, np.arange(len(steps)) == step]))


def _compute_node_stats(tree: Tree, validation_set: ValidationSet) -> tuple[Array, Array]:
    """Return each node's statistics as a leaf, and what it adds to those of its children.

    The columns are those of `compute_pruning_path`: splits, leaves, training errors and
    validation errors.
    """
    nodes, y_pred = tree.nodes, argmax_rows_with_tolerance(tree.compute_predictions())
    errors_as_leaf, own_errors = count_errors(
        nodes, y_pred, validation_set.X_encoded, validation_set.labels, validation_set.weights
    )
    training_errors, is_leaf = nodes["weight"] - tree.values.max(axis=1), nodes["kind"] == LEAF
    own_leaf_counts = is_leaf + tree.branch_counts - nodes["child_count"]
    zeros, ones = np.zeros(len(nodes)), np.ones(len(nodes))
    return (
        np.column_stack([zeros, ones, training_errors, errors_as_leaf]),
        np.column_stack([~is_leaf, own_leaf_counts, training_errors * is_leaf, own_errors]),
    )


def _select_step(error_rates: Array, total_weight: float, method: str) -> int:
    """Return the last step, and so the smallest tree, whose error rate `method` accepts."""
    if method == "reduced_error":
        return len(error_rates) - 1
    max_rate = error_rates.min()
    if method == "best_pruned":
        max_rate += math.sqrt(max_rate * (1 - max_rate) / total_weight)
    return int(np.flatnonzero((error_rates - max_rate) * total_weight < TOLERANCE)[-1])
