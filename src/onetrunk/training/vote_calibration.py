"""Calibrate the votes of boosted trees on held-out rows, and measure importances on them.

Boosting maximizes the margins of its training rows, so only further ensembles that are fitted
without some rows can show how reliable a margin is.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy.optimize import OptimizeResult, minimize
from scipy.special import log_softmax

from onetrunk.model.forest import Forest
from onetrunk.model.measures import normalize_gains
from onetrunk.parallel.worker_pool import WorkerPool
from onetrunk.training.held_out_rows import HeldOutRows
from onetrunk.training.importances import compute_held_out_gains
from onetrunk.training.training_set import TrainingSet
from onetrunk.utils.typing import Array

_FOLD_COUNT = 4
_ENOUGH_TEST_ROWS = 500  # No further fold is fitted once this many distinct rows have been tested.
_MAX_FOLD_ROWS = 2_000  # distinct rows, so the cost does not grow with the table
_MAX_COPY_DENSITY = 0.01  # of distinct rows among all combinations of the features' values
_MIN_SLOPE = 0.01  # positive, so that the class with the most votes keeps the highest score
_MAX_INTERCEPT = 10.0


def calibrate_votes(
    forest: Forest,
    training_set: TrainingSet,
    boost: Callable[[Array], Forest],
    workers: WorkerPool,
) -> tuple[Forest, Array]:
    """Return `forest` with a temperature and importances, and a factor for each class's score.

    `boost` fits a forest like `forest` to the rows of a boolean mask.
    """
    target, groups = training_set.targets, _group_copies(training_set)
    classes = np.flatnonzero(target.sum_by_class())
    class_factors = np.ones(len(target.column.categories))
    if len(classes) < 2 or not groups.any():
        return forest, class_factors
    vote_fractions, fold_rows, gains = list[Array](), list[Array](), list[Array]()
    for is_training, is_test in _iterate_folds(groups, target.labels):
        voters = replace(boost(is_training), step="vote")
        voters = replace(voters, weights=voters.weights / voters.weights.sum())
        counts = np.broadcast_to(~is_test, (len(voters.trees), len(is_test)))
        held_out = HeldOutRows.from_resamples(training_set, counts)
        gains.append(compute_held_out_gains(voters, held_out, workers))
        vote_fractions.append(voters.sum_predictions(training_set.X_encoded[is_test], workers))
        fold_rows.append(np.flatnonzero(is_test))
    rows = np.concatenate(fold_rows)
    weights = target.weights[rows] * len(np.unique(groups[rows])) / target.weights[rows].sum()
    slope, intercepts = _fit_softmax(
        np.concatenate(vote_fractions)[:, classes], target.labels[rows, None] == classes, weights
    )
    class_factors[classes], temperature = np.exp(intercepts), float(forest.weights.sum() / slope)
    forest = replace(
        forest,
        weights=forest.weights / temperature,
        step="vote",
        link="softmax",
        temperature=temperature,
        importances=normalize_gains(np.sum(gains, axis=0)),
    )
    return forest, class_factors


def _fit_softmax(
    vote_fractions: Array, is_true_class: Array, weights: Array
) -> tuple[float, Array]:
    """Fit `softmax(slope * vote_fractions + intercepts)`, of shape (rows, classes), by log loss.

    Intercepts can make a class without the most votes the most probable, so they are 0 unless the
    Bayesian information criterion prefers them. `weights` sum to the number of observations.
    """
    class_count, row_count = is_true_class.shape[1], weights.sum()
    # One pseudo-row, spread over all rows and classes, keeps the fit finite if no row is wrong.
    expected = weights[:, None] * (is_true_class * row_count + 1 / class_count) / (row_count + 1)

    def compute_loss(parameters: Array) -> tuple[float, Array]:
        log_probabilities = log_softmax(parameters[0] * vote_fractions + parameters[1:], axis=1)
        residuals = weights[:, None] * np.exp(log_probabilities) - expected
        gradient = np.append((residuals * vote_fractions).sum(), residuals.sum(axis=0))
        return -float((expected * log_probabilities).sum()), gradient

    def fit_parameters(max_intercept: float) -> OptimizeResult:
        start = np.append(1.0, np.zeros(class_count))
        bounds = [(_MIN_SLOPE, None)] + [(-max_intercept, max_intercept)] * class_count
        return minimize(compute_loss, start, jac=True, bounds=bounds, method="L-BFGS-B")

    plain, shifted = fit_parameters(0), fit_parameters(_MAX_INTERCEPT)
    penalty = (class_count - 1) * np.log(row_count) / 2
    best = shifted if shifted.fun + penalty < plain.fun else plain
    return float(best.x[0]), best.x[1:]


def _iterate_folds(groups: Array, labels: Array) -> Iterator[tuple[Array, Array]]:
    """Yield the masks of the training and test rows of stratified folds, without randomness."""
    group_count = groups.max() + 1
    group_labels = np.zeros(group_count, labels.dtype)
    np.maximum.at(group_labels, groups, labels)
    # Parts from `_FOLD_COUNT` on hold the rows of a large table that are not used.
    part_count = max(_FOLD_COUNT, group_count // _MAX_FOLD_ROWS)
    group_parts = np.empty(group_count, np.intp)
    group_parts[np.argsort(group_labels, kind="stable")] = np.arange(group_count) % part_count
    parts = group_parts[groups]
    for fold in range(min(_FOLD_COUNT, group_count)):
        yield (parts != fold) & (parts < _FOLD_COUNT), parts == fold
        if np.count_nonzero(group_parts <= fold) >= _ENOUGH_TEST_ROWS:
            break


def _group_copies(training_set: TrainingSet) -> Array:
    """Return each row's group, in pseudorandom order. Copies of a row share a group.

    Where the features have few combinations of values, equal rows are independent observations.
    """
    dataset, rng = training_set.ranked_dataset, np.random.default_rng(0)
    hashes = np.zeros(len(dataset.labels), np.uint64)
    for ranks in dataset.ranks:
        hashes = (hashes + ranks) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(32)
    distinct_hashes, groups = np.unique_inverse(hashes)
    log_combination_count = np.log(np.maximum(dataset.features["value_count"], 1)).sum()
    is_dense = np.log(len(distinct_hashes) / _MAX_COPY_DENSITY) > log_combination_count
    return rng.permutation(len(groups)) if is_dense else groups
