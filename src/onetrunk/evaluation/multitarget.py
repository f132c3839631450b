"""Compare estimators of one or more targets with each other and with a baseline."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.utils import get_tags

from onetrunk.data.targets import as_target_frame
from onetrunk.evaluation.metrics import TargetPredictions, compute_weighted_mean
from onetrunk.evaluation.multitarget_predictions import (
    SINGLE_TARGET_CLASS_METRICS,
    MultiTargetPredictions,
)
from onetrunk.evaluation.out_of_fold import (
    TrueTargets,
    is_fitted,
    predict_out_of_fold,
    validate_predictor,
)
from onetrunk.evaluation.regression_summary import format_calibration, format_regression_metrics
from onetrunk.evaluation.results import format_table
from onetrunk.evaluation.splitters import (
    FittedFold,
    Split,
    describe_given_rows,
    describe_splits,
    fit_folds,
    make_splits,
    validate_lengths,
    validate_no_groups,
)
from onetrunk.exceptions import DataError, ParameterError
from onetrunk.utils.formatting import format_option
from onetrunk.utils.typing import Array

BASELINE_NAME = "baseline"


@dataclass(frozen=True, eq=False)
class TargetEvaluation:
    """Metrics of the pooled predictions of all folds. `print` also shows each target's metrics.

    For one regressor of one target, `print` shows the mean prediction and the mean true value in
    each decile of the predictions.

    Attributes
    ----------
    predictions : dict
        The predictions of each model, by name. The baseline is last.
    method : str
        The validation method, such as "5-fold cross-validation".
    target_weights : ndarray of shape (n_targets,)
        The weight of each target in the means over targets.
    """

    predictions: dict[str, MultiTargetPredictions]
    method: str
    target_weights: Array

    @property
    def frame(self) -> pd.DataFrame:
        """The overall metrics: models x metrics."""
        metrics = {
            name: predictions.aggregate_metrics(self.target_weights)
            for name, predictions in self.predictions.items()
        }
        return pd.DataFrame.from_dict(metrics, orient="index").rename_axis("model")

    def per_target(self) -> dict[str, pd.DataFrame]:
        """Return the metrics of each target.

        Returns
        -------
        dict of DataFrame
            For each metric name, a frame of targets x models.
        """
        table = pd.concat(
            {name: p.compute_target_metrics() for name, p in self.predictions.items()}, axis=1
        )
        return {metric: table.xs(metric, axis=1, level=1) for metric in table.columns.unique(1)}

    def to_dict(self) -> dict[str, Any]:
        """Return all metrics as built-in types.

        Returns
        -------
        dict
            The keys are "method", "scores" (by model) and "per_target" (by metric).
        """
        return {
            "method": self.method,
            "scores": self.frame.to_dict("index"),
            "per_target": {metric: table.to_dict() for metric, table in self.per_target().items()},
        }

    def summary(self) -> str:
        """Format the overall metrics.

        Returns
        -------
        str
            A title, and a table with a line for each model. For one regressor of one target, a line
            for each metric.
        """
        frame = self.frame
        if predictions := self._get_single_regression():
            body = format_regression_metrics(frame, predictions.quantile)
        elif "accuracy" in frame:  # One target, for which the other two accuracies equal this one.
            body = format_table(frame[list(SINGLE_TARGET_CLASS_METRICS)])
        else:
            body = format_table(frame)
        return f"Scores on {self.method}\n{body}"

    def _get_single_regression(self) -> TargetPredictions | None:
        """Return the predictions if the evaluation is of one regressor on one target."""
        model, *others = self.predictions.values()
        is_single = len(others) == len(model.by_target) == 1
        return model.by_target[0] if is_single and not model.targets.is_classification else None

    def __str__(self) -> str:
        if (predictions := self._get_single_regression()) and predictions.quantile is None:
            table = format_table(format_calibration(predictions))
            return f"{self.summary()}\n\nCalibration, by decile of the prediction\n{table}"
        sections = [
            f"Each target's {metric}\n{format_table(table)}"
            for metric, table in self.per_target().items()
            if len(table) > 1
        ]
        return "\n\n".join([self.summary(), *sections])

    def __repr__(self) -> str:
        return self.summary()


def evaluate_targets(
    models: Mapping[str, Any],
    X: Any,
    y: Any,
    *,
    cv: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    random_state: int = 0,
    target_weights: Any = None,
) -> TargetEvaluation:
    """Evaluate several estimators on the same folds, together with a baseline.

    The baseline predicts each target's majority class or mean; or its quantile, if all estimators
    predict the same one. Missing values in `y` are excluded from the metrics.

    Parameters
    ----------
    models : dict of estimators
        Classifiers, or regressors, by name. The name "baseline" is reserved. An estimator that
        supports only one target is fitted once for each target (binary relevance).
    X : DataFrame or array-like of shape (n_samples, n_features)
        The input rows.
    y : DataFrame or array-like of shape (n_samples,) or (n_samples, n_targets)
        The true values.
    cv : int, float, "auto", splitter or list of splits, default=None
        As in `evaluate`. With None, if all estimators are fitted, they predict `X` and the
        baseline is computed from `y` itself; otherwise None means "auto".
    groups : array-like of shape (n_samples,), default=None
        Rows with equal values are never divided between a training set and its test set.
    sample_weight : array-like of shape (n_samples,), default=None
        The row weights, for fitting and for the metrics.
    random_state : int, default=0
        The seed of the fold assignment.
    target_weights : list or dict, default=None
        The weight of each target in the means over targets, by position or by name. The default
        weight is 1.

    Returns
    -------
    TargetEvaluation
        Its `frame` has `mean_accuracy`, `global_accuracy` and `log_loss` for classifiers, and
        `rmse`, `mae` and `r2` for regressors. One target of classes adds `accuracy`, `auc`,
        `kappa` and `brier`. A quantile adds `pinball_loss`, and `quantile_coverage`, the fraction
        of the values at or below the prediction. `per_target()` has each target's metrics.

    Examples
    --------
    >>> import onetrunk
    >>> table = onetrunk.read_table("examples/credit.csv")
    >>> y = table[["class", "housing"]]
    >>> models = {"c45": onetrunk.C45Classifier()}
    >>> result = onetrunk.evaluate_targets(models, table.drop(columns=y.columns), y, cv=3)
    >>> result.frame.columns.tolist()
    ['mean_accuracy', 'global_accuracy', 'log_loss']
    >>> result.per_target()["accuracy"]["baseline"].round(2).to_dict()
    {'class': 0.7, 'housing': 0.71}
    """
    is_classification = _validate_models(models)
    weights, frame = validate_lengths(X, y, sample_weight), as_target_frame(y)
    targets = TrueTargets.from_labels(frame, weights, is_classification=is_classification)
    target_weights = _validate_target_weights(target_weights, targets.names)
    if cv is None and all(map(is_fitted, models.values())):
        validate_no_groups(groups)
        rows = np.arange(len(frame))
        splits, method = [(rows, rows)], describe_given_rows(len(rows))
        by_model = {
            name: _predict_targets([(model, rows)], X, targets) for name, model in models.items()
        }
    else:
        y = frame.iloc[:, 0] if frame.shape[1] == 1 else frame
        cv = "auto" if cv is None else cv
        splits = make_splits(X, y, cv, groups, random_state, is_regression=not is_classification)
        method = describe_splits(splits)
        by_model = {
            name: _cross_validate(model, X, frame, targets, splits, weights)
            for name, model in models.items()
        }
    return _make_evaluation(by_model, targets, splits, method, target_weights)


def evaluate_target_folds(
    folds: Iterable[FittedFold], X: Any, y: Any, sample_weight: Any, method: str
) -> TargetEvaluation:
    """Evaluate the pooled predictions of fitted `folds`, under the name "model"."""
    folds, rows = list(folds), np.arange(len(y))
    is_classification = any(is_classifier(estimator) for estimator, _ in folds)
    targets = TrueTargets.from_labels(y, sample_weight, is_classification=is_classification)
    by_model = {"model": _predict_targets(folds, X, targets)}
    splits = [(np.delete(rows, test), rows[test]) for _, test in folds]
    splits = [(train if len(train) else rows, test) for train, test in splits]
    return _make_evaluation(by_model, targets, splits, method, np.ones(len(targets.columns)))


def _validate_models(models: Mapping[str, Any]) -> bool:
    """Check that `models` are all classifiers or all regressors. Return True for classifiers."""
    if not isinstance(models, Mapping) or not models or BASELINE_NAME in models:
        raise ParameterError(
            f"models must be a non-empty dict of estimators by name, none named {BASELINE_NAME!r}"
        )
    for name, model in models.items():
        validate_predictor(f"models[{name!r}]", model)
    names = {is_classifier(model): name for name, model in models.items()}
    if len(names) > 1:
        raise ParameterError(f"{names[True]} predicts classes, but {names[False]} predicts numbers")
    return True in names


def _validate_target_weights(target_weights: Any, target_names: list[str]) -> Array:
    if target_weights is None:
        return np.ones(len(target_names))
    option, values = format_option("target_weights"), target_weights
    if isinstance(target_weights, Mapping):
        if unknown_names := [name for name in target_weights if name not in target_names]:
            raise ParameterError(f"{option} names {unknown_names[0]!r}, which is not a target")
        values = [target_weights.get(name, 1) for name in target_names]
    weights = pd.to_numeric(pd.Series(values), errors="coerce").to_numpy(float)
    if len(weights) != len(target_names) or not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
        raise ParameterError(
            f"{option} must be {len(target_names)} non-negative numbers, not all 0; "
            f"got {target_weights!r}"
        )
    return weights


def _predict_targets(
    folds: Iterable[FittedFold], X: Any, targets: TrueTargets
) -> list[TargetPredictions]:
    # A classifier's trunk metrics are in `Evaluation`; a regressor has only this result type.
    return predict_out_of_fold(
        folds, X, targets, min_trunk_splits=None if targets.is_classification else 1
    ).by_target


def _cross_validate(
    estimator: Any,
    X: Any,
    y: pd.DataFrame,
    targets: TrueTargets,
    splits: list[Split],
    sample_weight: Array | None,
) -> list[TargetPredictions]:
    """Return out-of-fold predictions, from one fit per target if `estimator` is single-target."""
    if y.shape[1] > 1 and get_tags(estimator).target_tags.multi_output:
        return _predict_targets(fit_folds(estimator, X, y, splits, sample_weight), X, targets)
    by_target = []
    for index, (_, series) in enumerate(y.items()):
        folds = fit_folds(estimator, X, series, splits, sample_weight)
        by_target += _predict_targets(folds, X, targets.select_target(index))
    return by_target


def _make_evaluation(
    by_model: dict[str, list[TargetPredictions]],
    targets: TrueTargets,
    splits: list[Split],
    method: str,
    target_weights: Array,
) -> TargetEvaluation:
    test_targets = targets.select_rows(np.concatenate([test for _, test in splits]))
    if not test_targets.value_weights.any():
        raise DataError("no test row has both a target value and a positive sample weight")
    quantiles = {by_target[0].quantile for by_target in by_model.values()}
    quantile = quantiles.pop() if len(quantiles) == 1 else None
    baseline = [
        _predict_baseline(targets.select_target(index), splits, quantile)
        for index in range(len(targets.columns))
    ]
    predictions = {
        name: MultiTargetPredictions(test_targets, by_target)
        for name, by_target in (by_model | {BASELINE_NAME: baseline}).items()
    }
    return TargetEvaluation(predictions, method, target_weights)


def _predict_baseline(
    target: TrueTargets, splits: list[Split], quantile: float | None
) -> TargetPredictions:
    """Predict the class frequencies, the mean or the `quantile` of each training set."""
    y_true, weights = np.nan_to_num(target.values[:, 0]), target.value_weights[:, 0]
    rows = np.concatenate([test for _, test in splits])
    split_indices = np.repeat(np.arange(len(splits)), [len(test) for _, test in splits])
    if not target.is_classification:
        constants = np.array(
            [_compute_constant(y_true[t], weights[t], quantile) for t, _ in splits]
        )
        y_pred = constants[split_indices]
        return TargetPredictions(None, rows, weights[rows], y_true[rows], y_pred, quantile=quantile)
    classes, codes = list(target.columns[0].codes), y_true.astype(int)
    counts = np.array([np.bincount(codes[t], weights[t], len(classes)) for t, _ in splits])
    totals = counts.sum(axis=1, keepdims=True)
    frequencies = counts / np.where(totals > 0, totals, np.nan)
    y_pred = counts.argmax(axis=1)[split_indices]
    return TargetPredictions(
        classes, rows, weights[rows], codes[rows], y_pred, frequencies[split_indices]
    )


def _compute_constant(values: Array, weights: Array, quantile: float | None) -> float:
    if quantile is None or not weights.any():
        return compute_weighted_mean(values, weights)
    return float(np.quantile(values, quantile, weights=weights, method="inverted_cdf"))
