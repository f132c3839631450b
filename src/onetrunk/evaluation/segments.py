"""Describe and evaluate the segments into which a trunk, a tree or a rule list divides the rows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier

from onetrunk.data.encoding import as_tabular, encode_column
from onetrunk.data.schema import Column, format_category
from onetrunk.data.targets import match_targets
from onetrunk.engine.prediction.path_contributions import find_largest_contributions
from onetrunk.engine.tree.node_array import NONE
from onetrunk.estimators.base import TabularEstimator
from onetrunk.evaluation.metrics import (
    TargetPredictions,
    compute_row_fidelities,
    compute_squared_errors,
    is_correct,
)
from onetrunk.evaluation.out_of_fold import (
    TrueTargets,
    count_trunk_splits,
    is_fitted,
    predict_out_of_fold,
)
from onetrunk.evaluation.splitters import (
    FittedFold,
    describe_given_rows,
    describe_splits,
    fit_folds,
    make_splits,
    validate_lengths,
    validate_no_groups,
)
from onetrunk.exceptions import ParameterError
from onetrunk.explain.explainers import Explainer, select_predictions
from onetrunk.explain.frames import decode_labels, sum_over_targets
from onetrunk.utils.typing import Array

_SAMPLE_ROW_COUNT = 1000  # rows per segment that suffice to rank its features
_TOP_FEATURE_COUNT = 3


@dataclass(frozen=True)
class _SegmentedRows:
    """The segment index and the weight of each row, for aggregation by segment."""

    segment_indices: Array
    weights: Array
    segment_count: int

    def select_rows(self, rows: Array) -> Self:
        return replace(self, segment_indices=self.segment_indices[rows], weights=self.weights[rows])

    def compute_sums(self, values: Array | float = 1.0) -> Array:
        return np.bincount(self.segment_indices, self.weights * values, self.segment_count)

    def count_rows(self) -> Array:
        """Return each segment's total weight, as an integer if all weights are integers."""
        return self.compute_sums().astype(int if (self.weights % 1 == 0).all() else float)

    def compute_means(self, values: Array) -> Array:
        """Return each segment's mean of the non-missing `values`, or NaN if it has none."""
        is_non_missing = ~np.isnan(values)
        totals = self.compute_sums(is_non_missing)
        sums = self.compute_sums(np.where(is_non_missing, values, 0))
        return sums / np.where(totals > 0, totals, np.nan)

    def compute_class_fractions(self, codes: Array, class_count: int) -> Array:
        """Return segments x classes: the weighted frequencies of the non-missing `codes`."""
        is_non_missing = ~np.isnan(codes)
        rows = self.select_rows(is_non_missing)
        pair_indices = rows.segment_indices * class_count + codes[is_non_missing].astype(int)
        counts = np.bincount(pair_indices, rows.weights, self.segment_count * class_count)
        totals = rows.compute_sums()
        return counts.reshape(-1, class_count) / np.where(totals > 0, totals, np.nan)[:, None]


def segments(
    model: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = "auto",
    groups: Any = None,
    sample_weight: Any = None,
    random_state: int = 0,
    folds: Iterable[FittedFold] | None = None,
) -> pd.DataFrame:
    """Describe each segment of a model, and evaluate the model within it.

    A segment is a leaf of the trunk or tree, or a rule of a rule list.

    Parameters
    ----------
    model : estimator
        One of onetrunk's estimators for tables. If it is unfitted, a clone is fitted on all rows.
    X : DataFrame or array-like of shape (n_samples, n_features)
        The input rows.
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
        The true values.
    cv : int, float, "auto", splitter, list of splits or None, default="auto"
        As in `evaluate`: the metrics are those of clones of `model` on their test rows. With None,
        `model` itself predicts `X`, which should then be a test set.
    groups : array-like of shape (n_samples,), default=None
        Rows with equal values are never divided between a training set and its test set.
    sample_weight : array-like of shape (n_samples,), default=None
        The row weights, for fitting and for the table.
    random_state : int, default=0
        The seed of the fold assignment, and of the row sample for `matters`.
    folds : iterable of (estimator, ndarray), default=None
        Fitted clones of `model`, each with the indices of its test rows. Replaces `cv`.

    Returns
    -------
    DataFrame
        A row for each segment that has rows in `X`. `rule`, `rows`, `prediction` and
        `share_<class>` (or `mean`) describe the segment. `accuracy` (or `rmse`) is measured on its
        `tested` rows. A model whose trunk has a split also has `trunk_accuracy` (or `trunk_rmse`),
        that of the trunk alone, and `fidelity`, the agreement of the clones with the trunk.
        `matters` names the features with the largest contributions below the trunk. With several
        targets, a target's columns end in `_<target>`.

    Examples
    --------
    >>> import onetrunk
    >>> X = onetrunk.read_table("examples/credit.csv")
    >>> y = X.pop("class")
    >>> model = onetrunk.PCTBaggingClassifier(n_estimators=5, random_state=0).fit(X, y)
    >>> table = onetrunk.segments(model, X, y, cv=2)
    >>> table.columns.tolist()
    ['rule', 'rows', 'prediction', 'share_bad', 'share_good', 'tested', 'accuracy',
     'trunk_accuracy', 'fidelity', 'matters']
    >>> int(table["rows"].sum())
    1000
    """
    if not isinstance(model, TabularEstimator):
        raise ParameterError(
            f"model must be one of onetrunk's estimators for tables; got a {type(model).__name__}"
        )
    weights, X = validate_lengths(X, y, sample_weight), as_tabular(X)
    method, splits = "held-out rows", []
    if folds is None and cv is not None:
        splits = make_splits(X, y, cv, groups, random_state, is_regression=not is_classifier(model))
    else:
        validate_no_groups(groups)
    if folds is None and cv is None:
        folds, method = [(model, np.arange(len(y)))], describe_given_rows(len(y))
    elif not is_fitted(model):
        model = clone(model).fit(X, y, sample_weight=weights)
    schema = model.model_.schema
    y = match_targets(y, [target.name for target in schema.targets])
    if folds is None:
        y_train = y if y.shape[1] > 1 else y.iloc[:, 0]
        folds, method = fit_folds(model, X, y_train, splits, weights), describe_splits(splits)

    targets = TrueTargets.from_labels(y, weights, is_classification=is_classifier(model))
    by_target = predict_out_of_fold(folds, X, targets).by_target
    explainer = model.create_explainer(X, below_trunk=True)
    assignment = explainer.assign_segments()
    all_rows = _SegmentedRows(assignment.codes, targets.weights, len(assignment.segments))
    test_rows = all_rows.select_rows(by_target[0].rows)
    descriptions = {"rule": assignment.paths, "rows": all_rows.count_rows()}
    metrics = {"tested": test_rows.count_rows()}
    segment_preds = _predict_by_segment(model, explainer)
    for index, (target, suffix) in enumerate(zip(schema.targets, schema.suffixes, strict=True)):
        predictions, segment_pred = by_target[index], segment_preds[:, index]
        descriptions |= _describe_target(all_rows, target, suffix, segment_pred, y.iloc[:, index])
        if count_trunk_splits(model):
            predictions = _attach_trunk_predictions(predictions, target, segment_pred)
        metrics |= _compute_segment_metrics(test_rows, predictions, suffix)
    top_features = _find_top_features(explainer, all_rows, random_state)
    columns = descriptions | metrics | {"matters": top_features}
    table = pd.DataFrame(columns, pd.Index(assignment.segments, name="segment"))
    table = table[all_rows.compute_sums() > 0]
    table.attrs["method"] = method
    return table


def _predict_by_segment(estimator: TabularEstimator, explainer: Explainer) -> Array:
    """Return rows x targets: the encoded predictions of the trunk, or of a model without one."""
    model = estimator.model_
    if model.trunk is None:
        predictions = explainer.predictions
    else:
        scores = estimator.model_.compute_trunk_scores(explainer.X_encoded, estimator.workers)
        predictions = select_predictions(scores, model.schema, model.decision_rule)
    if not is_classifier(estimator):
        return predictions.values
    return (predictions.outputs - model.schema.output_offsets[:-1]).astype(float)


def _attach_trunk_predictions(
    predictions: TargetPredictions, target: Column, trunk_pred: Array
) -> TargetPredictions:
    """Set `trunk_pred`, which covers all rows and is encoded by `target`, on `predictions`."""
    trunk_pred = trunk_pred[predictions.rows]
    if predictions.classes is not None:
        class_indices = pd.Index(predictions.classes).get_indexer(list(target.codes))
        trunk_pred = class_indices[trunk_pred.astype(int)]
    return replace(predictions, trunk_pred=trunk_pred)


def _describe_target(
    rows: _SegmentedRows, target: Column, suffix: str, segment_pred: Array, y: pd.Series
) -> dict[str, Any]:
    """Return the columns of each segment's prediction and of its distribution of `y`."""
    y_true = encode_column(target, y)
    if not target.has_categories:
        return {
            f"prediction{suffix}": rows.compute_means(segment_pred),
            f"mean{suffix}": rows.compute_means(y_true),
        }
    class_count = len(target.categories)
    # Missing feature values can vary the prediction within a segment: report the most frequent.
    modes = rows.compute_class_fractions(segment_pred, class_count).argmax(axis=1)
    # Classes that the model does not know count in the denominator, as one extra class.
    y_true = np.where(np.isnan(y_true) & y.notna().to_numpy(), class_count, y_true)
    fractions = rows.compute_class_fractions(y_true, class_count + 1)
    return {f"prediction{suffix}": decode_labels(target, modes)} | {
        f"share{suffix}_{format_category(label)}": fractions[:, code]
        for code, label in enumerate(target.categories)
    }


def _compute_segment_metrics(
    test_rows: _SegmentedRows, predictions: TargetPredictions, suffix: str
) -> dict[str, Array]:
    """Return the metric columns of one target."""
    scored_rows = replace(test_rows, weights=predictions.weights)
    name = "rmse" if predictions.classes is None else "accuracy"

    def compute_metric(source: TargetPredictions) -> Array:
        if source.classes is None:
            return np.sqrt(scored_rows.compute_means(compute_squared_errors(source)))
        return scored_rows.compute_means(is_correct(source))

    columns = {f"{name}{suffix}": compute_metric(predictions)}
    if predictions.trunk_pred is not None:
        columns[f"trunk_{name}"] = compute_metric(predictions.get_trunk_predictions())
        # Fidelity needs no true value, so rows with a missing target count too.
        fidelities = compute_row_fidelities(replace(predictions, weights=test_rows.weights))
        columns["fidelity"] = test_rows.compute_means(fidelities)
    return columns


def _find_top_features(explainer: Explainer, all_rows: _SegmentedRows, seed: int) -> list[str]:
    """Return, for each segment, the features with the largest mean absolute contribution.

    Shapley values are centered in each segment, since a line that all its rows match ranks none.
    """
    segment_indices, names = all_rows.segment_indices, explainer.schema.names
    sampling_rates = _SAMPLE_ROW_COUNT / np.bincount(segment_indices)[segment_indices]
    rows = np.flatnonzero(np.random.default_rng(seed).random(len(sampling_rates)) < sampling_rates)
    sampled_rows = all_rows.select_rows(rows)
    contributions = explainer.compute_contributions(rows, explainer.effect_outputs[rows])
    if explainer.method == "shap":
        for feature_values in contributions[:, 0].T:
            means = np.nan_to_num(sampled_rows.compute_means(feature_values))
            row_means = means[sampled_rows.segment_indices]
            is_constant = np.isclose(feature_values, row_means, atol=0)
            feature_values[:] = np.where(is_constant, 0, feature_values - row_means)
    magnitudes = sum_over_targets(np.abs(contributions)) * sampled_rows.weights[:, None]
    totals = np.zeros((all_rows.segment_count, len(names)))
    np.add.at(totals, sampled_rows.segment_indices, magnitudes)
    rankings = find_largest_contributions(totals, _TOP_FEATURE_COUNT)[0].tolist()
    return [", ".join(names[feature] for feature in top if feature != NONE) for top in rankings]
