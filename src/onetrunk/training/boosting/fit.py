"""Fit a scorecard and boosted trees, and weight the two by their held-out loss.

Trees that continue from the scorecard gain less than an average of two separate models, whose
errors differ. They continue from it only when no rows are held out to choose a weight.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from onetrunk.engine.boosting.tree_format import TILE_ROWS, TreeArrays, sum_leaf_weights
from onetrunk.engine.histogram import derivatives
from onetrunk.losses.links import apply_inverse_link
from onetrunk.losses.objectives import Loss
from onetrunk.model.boosting.model import BoostedModel
from onetrunk.model.boosting.trees import BoostedTrees
from onetrunk.model.intervals import IntervalCalibration
from onetrunk.model.scorecard.card import Scorecard
from onetrunk.parallel.worker_pool import WorkerPool
from onetrunk.training.boosting.features import BinnedFeatures, bin_features
from onetrunk.training.boosting.rounds import BoostingParams, run_boosting
from onetrunk.training.scorecard.dataset import AdditiveDataset
from onetrunk.training.scorecard.fit import AdditiveFit, fit_intercept, fit_scorecard
from onetrunk.training.scorecard.params import ScorecardParams
from onetrunk.utils.statistics import shuffle_stratified
from onetrunk.utils.typing import Array

FOLD_COUNT = 3
# Above so many rows, one model learns from all but a tenth, of which it holds out at most as many.
MAX_FOLDED_ROWS = 100_000
_WEIGHT_GRID = np.linspace(0, 1, 11)
_PRIOR_WEIGHT, _PRIOR_FRACTION = 0.3, 0.3  # the best weight is noisy, so it is shrunk to this one
_MAX_MEASURED_ROWS = 50_000


def fit_boosting(
    dataset: AdditiveDataset,
    losses: Sequence[Loss],
    card_params: ScorecardParams,
    params: BoostingParams,
    rng: np.random.Generator,
    workers: WorkerPool,
) -> AdditiveFit:
    """Return the model, under that of `losses` that the scorecard selects, or else the first."""
    has_card = params.init == "scorecard"

    def fit_card(rows: AdditiveDataset, candidates: Sequence[Loss]) -> AdditiveFit:
        if not has_card:
            return fit_intercept(rows, candidates[0], card_params)
        return _fit_centered_card(rows, candidates, card_params, workers)

    card, trunk, loss, _ = fit_card(dataset, losses)
    assert isinstance(card, Scorecard)
    X_encoded, weights = dataset.X_encoded, dataset.compute_effective_weights()
    y, target_scale = loss.standardize(dataset.y, weights)

    def score_card(card: Scorecard, X_part: Array) -> Array:
        return (
            card.compute_raw_scores(X_part, workers).T - target_scale.shift
        ) / target_scale.scale

    folds = _make_folds(dataset, rng) if params.early_stopping else []
    continues_card, baseline = has_card and not folds, loss.compute_baseline(y, weights)
    initial_scores = score_card(card, X_encoded) if continues_card else baseline[:, None]
    features = bin_features(dataset, params.max_bins, card_params.directions, workers)
    result = run_boosting(features, y, weights, initial_scores, loss, folds, params, rng, workers)

    card_weight, tree_weight, intervals, shift = float(continues_card), 1.0, None, 0.0
    if (scores := result.held_out_scores) is not None:
        held_out = np.concatenate(folds)
        if has_card:
            parts = []
            for rows in folds:
                others = np.delete(np.arange(len(weights)), rows)
                fold_card = fit_card(dataset.select_rows(others), [loss]).predictor
                assert isinstance(fold_card, Scorecard)
                parts.append(score_card(fold_card, X_encoded[rows]))
            card_scores = np.hstack(parts)
            card_weight = _select_weight(
                loss, y[:, held_out], weights[held_out], card_scores, scores
            )
            tree_weight = 1 - card_weight
            scores = card_weight * card_scores + tree_weight * scores
        if loss.kind == derivatives.QUANTILE:  # A fit pulls its quantile toward the median.
            shift = loss.compute_baseline(y[:, held_out] - scores, weights[held_out]).item()
            scores = scores + shift
        if not loss.is_classification:
            y_pred = apply_inverse_link(
                loss.link, scores[0] * target_scale.scale + target_scale.shift
            )
            y_true = dataset.y[0, held_out]
            intervals = IntervalCalibration.from_predictions(y_true, y_pred, weights[held_out])

    intercept = (1 - card_weight) * (baseline * target_scale.scale + target_scale.shift)
    intercept += shift * target_scale.scale
    factor = tree_weight * target_scale.scale / result.fold_count
    trees = _create_trees(result.trees, features, weights, factor, intercept)
    model = BoostedModel(
        card, card_weight, trees, 0.0, _compute_importances(card, card_weight, trees)
    )
    if card.terms:
        model = replace(model, scorecard_share=_compute_share(model, dataset, rng, workers))
    return AdditiveFit(model, trunk, loss, intervals)


def _fit_centered_card(
    dataset: AdditiveDataset, losses: Sequence[Loss], params: ScorecardParams, workers: WorkerPool
) -> AdditiveFit:
    """Fit a scorecard. For a quantile, fit the mean and move the intercept to the quantile."""
    loss = losses[0]
    if loss.kind != derivatives.QUANTILE:
        return fit_scorecard(dataset, losses, params, workers, calibrate=False)
    mean_loss = replace(loss, kind=derivatives.SQUARED_ERROR)
    card, trunk, _, _ = fit_scorecard(dataset, [mean_loss], params, workers, calibrate=False)
    residuals = dataset.y - card.compute_raw_scores(dataset.X_encoded, workers).T
    card = card.shift_intercept(loss.compute_baseline(residuals, dataset.weights))
    return AdditiveFit(card, trunk, loss, None)


def _make_folds(dataset: AdditiveDataset, rng: np.random.Generator) -> list[Array]:
    """Return the held-out rows of each fold, stratified by class or by the target's rank."""
    y, row_count = dataset.y, len(dataset.weights)
    if row_count < 2 * FOLD_COUNT:
        return []
    strata = y.argmax(axis=0) if len(y) > 1 else y[0]
    if not dataset.classes:
        strata = np.quantile(strata, np.linspace(0, 1, 21)).searchsorted(strata)
    order = shuffle_stratified(strata.astype(np.uint8), int(rng.integers(2**32)))
    if row_count <= MAX_FOLDED_ROWS:
        return [np.sort(order[fold::FOLD_COUNT]) for fold in range(FOLD_COUNT)]
    return [np.sort(order[:: max(10, row_count // MAX_FOLDED_ROWS)])]


def _select_weight(
    loss: Loss, y: Array, weights: Array, card_scores: Array, tree_scores: Array
) -> float:
    """Return the scorecard's weight in the average of the two held-out raw scores."""
    losses = [
        (
            loss.compute_row_losses(y, weight * card_scores + (1 - weight) * tree_scores) * weights
        ).sum()
        for weight in _WEIGHT_GRID
    ]
    best = float(_WEIGHT_GRID[np.argmin(losses)])
    return best + _PRIOR_FRACTION * (_PRIOR_WEIGHT - best) * min(1, (10_000 / len(weights)) ** 0.5)


def _create_trees(
    arrays: TreeArrays, features: BinnedFeatures, weights: Array, factor: float, intercept: Array
) -> BoostedTrees:
    """Scale the values by `factor`, and keep only the features that a split uses."""
    if weights.min() < weights.max():  # Otherwise the builder's row counts serve.
        arrays.leaf_weights[:] = 0
        sum_leaf_weights(arrays, features.bins, weights, np.empty(TILE_ROWS, np.uint8))
    is_split = np.arange(arrays.splits.shape[1]) < arrays.split_counts[:, None]
    indices = arrays.splits["feature"]
    used, indices[is_split] = np.unique(indices[is_split], return_inverse=True)
    arrays.splits[~is_split] = 0
    arrays.leaf_values[:] *= factor
    return BoostedTrees(tuple(features.features[index] for index in used), arrays, intercept)


def _compute_share(
    model: BoostedModel, dataset: AdditiveDataset, rng: np.random.Generator, workers: WorkerPool
) -> float:
    """Return 1 minus the variance of the remainder over that of the raw score."""
    X_encoded, weights = dataset.X_encoded, dataset.weights
    if len(weights) > _MAX_MEASURED_ROWS:
        rows = rng.integers(len(weights), size=_MAX_MEASURED_ROWS)
        X_encoded, weights = X_encoded[rows], weights[rows]
    raw_scores = model.compute_raw_scores(X_encoded, workers)
    remainder = raw_scores - model.scorecard.compute_raw_scores(X_encoded, workers)
    deviations = [s - np.average(s, axis=0, weights=weights) for s in (remainder, raw_scores)]
    unit = np.abs(deviations[1]).max() or 1.0
    remaining, total = (((values / unit) ** 2).sum(axis=1) @ weights for values in deviations)
    return float(1 - remaining / total) if total else 0.0


def _compute_importances(card: Scorecard, card_weight: float, trees: BoostedTrees) -> Array:
    """Blend the scorecard's importances with the trees': each column's share of their variance."""
    arrays, totals = trees.arrays, np.zeros(len(card.schema.columns))
    columns = np.array([feature.column_index for feature in trees.features], int)
    unit = np.abs(arrays.leaf_values).max() or 1.0
    weights, values = arrays.leaf_weights + 1e-9, arrays.leaf_values / unit
    for index in reversed(
        range(arrays.splits.shape[1])
    ):  # Merge the leaves back, last split first.
        tree = np.flatnonzero(arrays.split_counts > index)
        splits = arrays.splits[tree, index]
        old, new = (tree, splits["leaf"]), (tree, index + 1)
        fraction = weights[new] / (weights[old] + weights[new])
        difference = values[new] - values[old]
        totals += np.bincount(
            columns[splits["feature"]], weights[old] * fraction * difference**2, len(totals)
        )
        values[old] += fraction * difference
        weights[old] += weights[new]
    tree_weight = 1 - card_weight or 0.5
    totals = card_weight * card.compute_importances() + tree_weight * totals / (totals.sum() or 1)
    return totals / (totals.sum() or 1)
