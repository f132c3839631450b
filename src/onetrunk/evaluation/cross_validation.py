"""Evaluate a fitted estimator on a table, or cross-validate an unfitted one."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from onetrunk.data.schema import format_category
from onetrunk.data.targets import get_target_shape
from onetrunk.estimators.base import TabularEstimator
from onetrunk.evaluation.multitarget import evaluate_targets
from onetrunk.evaluation.out_of_fold import (
    TrueTargets,
    is_fitted,
    predict_out_of_fold,
    validate_predictor,
)
from onetrunk.evaluation.results import Evaluation
from onetrunk.evaluation.splitters import (
    FittedFold,
    describe_given_rows,
    describe_splits,
    fit_folds,
    make_splits,
    validate_lengths,
    validate_no_groups,
)
from onetrunk.exceptions import DataError
from onetrunk.utils.formatting import format_names


def evaluate(
    model: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    random_state: int = 0,
) -> Any:
    """Compute the metrics of an estimator, on given rows or by cross-validation.

    Metrics are computed once, over the pooled predictions of all folds. Rows whose target is
    missing are excluded.

    Parameters
    ----------
    model : estimator
        A classifier or regressor, from onetrunk or any scikit-learn compatible library. For a
        classifier without `predict_proba`, the metrics of probabilities are NaN.
    X : DataFrame or array-like of shape (n_samples, n_features)
        The input rows, or the series for a time series classifier.
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
        The true values.
    cv : int, float, "auto", splitter or list of splits, default=None
        With None, a fitted `model` predicts `X`, and an unfitted one uses "auto". Otherwise a
        clone is fitted on each training set. An int is the number of shuffled, stratified folds,
        and a float is the fraction to hold out. "auto" is 5 folds, or a holdout fraction of 0.2
        above 50,000 rows.
    groups : array-like of shape (n_samples,), default=None
        Rows with equal values are never divided between a training set and its test set. Without
        groups, that holds for duplicated rows, unless `cv` is a splitter or a list of splits.
    sample_weight : array-like of shape (n_samples,), default=None
        The row weights, for fitting and for the metrics.
    random_state : int, default=0
        The seed of the fold assignment.

    Returns
    -------
    Evaluation or TargetEvaluation
        An `Evaluation` for a classifier of one target. For a regressor or for several targets,
        the result of `evaluate_targets`, in which the estimator is named "model".

    Examples
    --------
    >>> import onetrunk
    >>> X = onetrunk.read_table("examples/credit.csv")
    >>> y = X.pop("class")
    >>> result = onetrunk.evaluate(onetrunk.C45Classifier(), X, y, cv=3)
    >>> result.method
    '3-fold cross-validation'
    >>> list(result.scores())
    ['accuracy', 'baseline', 'auc', 'kappa', 'log_loss', 'baseline_log_loss', 'brier']
    """
    validate_predictor("model", model)
    weights = validate_lengths(X, y, sample_weight)
    if not has_one_class_target(model, y):
        options = {"groups": groups, "sample_weight": weights, "random_state": random_state}
        return evaluate_targets({"model": model}, X, y, cv=cv, **options)
    if cv is None and is_fitted(model):
        validate_no_groups(groups)
        method = describe_given_rows(len(y))
        return evaluate_classifier_folds([(model, np.arange(len(y)))], X, y, weights, method)
    splits = make_splits(
        X, y, "auto" if cv is None else cv, groups, random_state, is_regression=False
    )
    folds = fit_folds(model, X, y, splits, weights)
    return evaluate_classifier_folds(folds, X, y, weights, describe_splits(splits))


def has_one_class_target(model: Any, y: Any) -> bool:
    """Return whether `model` is a classifier and `y` has a single column."""
    return is_classifier(model) and get_target_shape(y)[1:] in ((), (1,))


class _FoldSummary(NamedTuple):
    """The attributes of a fitted classifier that an `Evaluation` reports."""

    classes: list[str]
    positive_class: str | None = None
    cutoff: float | None = None
    importances: pd.Series | None = None


def _summarize_fold(estimator: Any) -> _FoldSummary:
    classes = [format_category(label) for label in estimator.classes_]
    if not isinstance(estimator, TabularEstimator) or estimator.model_.decision_rule is None:
        return _FoldSummary(classes)
    rule, schema = estimator.model_.decision_rule, estimator.model_.schema
    positive = None if rule.positive is None else schema.targets[0].format_value(rule.positive)
    importances = pd.Series(estimator.feature_importances_, schema.names)
    return _FoldSummary(classes, positive, rule.cutoff, importances)


def evaluate_classifier_folds(
    folds: Iterable[FittedFold], X: Any, y: Any, sample_weight: Any, method: str
) -> Evaluation:
    """Evaluate the pooled predictions of the single-target classifiers in `folds`."""
    summaries: list[_FoldSummary] = []

    def record_summaries() -> Iterator[FittedFold]:
        for estimator, rows in folds:
            summaries.append(_summarize_fold(estimator))
            yield estimator, rows

    targets = TrueTargets.from_labels(y, sample_weight, is_classification=True)
    [pooled] = predict_out_of_fold(record_summaries(), X, targets, min_trunk_splits=1).by_target
    # An estimator whose training set lacked a class has no say in the positive class or the cutoff.
    class_count = max(len(summary.classes) for summary in summaries)
    complete = [summary for summary in summaries if len(summary.classes) == class_count]
    _, positive_classes, cutoffs, importances = zip(*complete, strict=True)
    fold_classes = [summary.classes for summary in summaries]
    true_classes = targets.columns[0].codes.keys()
    if true_classes and all(map(true_classes.isdisjoint, fold_classes)):
        raise DataError(f"y has none of the model's classes: {format_names(fold_classes[0])}")
    if not len((scored := pooled.drop_zero_weight_rows()).rows):
        raise DataError("no test row has both a class and a positive sample weight")
    classes, has_importances = scored.classes or [], all(i is not None for i in importances)
    return Evaluation(
        classes=classes,
        actual=scored.y_true,
        predicted=scored.y_pred,
        probabilities=scored.probabilities,
        weights=scored.weights,
        rows=scored.rows,
        method=method,
        positive=None if None in positive_classes else classes.index(positive_classes[0]),
        cutoff=None if None in cutoffs else float(np.mean(cutoffs)),
        importances=pd.concat(importances, axis=1).mean(axis=1) if has_importances else None,
        trunk_predicted=scored.trunk_pred,
    )
