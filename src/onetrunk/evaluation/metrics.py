"""The table of metrics, and the predictions of one target that they are computed from.

The values equal scikit-learn's. Its functions are not called, because their input validation takes
longer than fitting a small table.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np

from onetrunk.utils.typing import Array

# scikit-learn's floor. Unlike Orange's 1 / row_count, it does not depend on the size of the test
# set, so the log loss of a fold is comparable with that of the pooled folds.
PROBABILITY_FLOOR = np.finfo(float).eps

CLASSIFICATION_METRICS = ("accuracy", "auc", "kappa", "f1", "geometric_mean", "log_loss")
REGRESSION_METRICS = ("rmse", "mae", "r2")
QUANTILE_METRICS = ("pinball_loss", "quantile_coverage")


@dataclass(frozen=True, eq=False)
class TargetPredictions:
    """The true and predicted values of one target. Each array has an entry for each test row."""

    classes: list[str] | None  # None for a numeric target
    rows: Array  # indices into the input table
    weights: Array  # 0 where the true value is missing
    y_true: Array  # indices into `classes`, or numbers; 0 where the true value is missing
    y_pred: Array
    probabilities: Array | None = None  # rows x classes; None without `predict_proba`
    trunk_pred: Array | None = None  # the predictions of the trunk alone
    quantile: float | None = None  # what `y_pred` estimates, if not the mean

    @property
    def class_count(self) -> int:
        return len(self.classes or ())

    def drop_zero_weight_rows(self) -> Self:
        """Return the rows that have a true value and a positive sample weight."""
        if (is_scored := self.weights > 0).all():
            return self
        arrays: dict[str, Any] = {
            field.name: value[is_scored]
            for field in fields(self)
            if isinstance(value := getattr(self, field.name), np.ndarray)
        }
        return replace(self, **arrays)

    def get_trunk_predictions(self) -> Self:
        """Return a copy whose `y_pred` is `trunk_pred`."""
        assert self.trunk_pred is not None
        return replace(self, y_pred=self.trunk_pred, probabilities=None, trunk_pred=None)


class Metric(NamedTuple):
    """A metric of one target. `function` takes at least one row, and only positive weights."""

    name: str
    function: Callable[[TargetPredictions], float]
    greater_is_better: bool


def compute_metrics(predictions: TargetPredictions, names: Iterable[str]) -> dict[str, float]:
    """Return the metrics `names`. A metric that is undefined for `predictions` is NaN."""
    scored = predictions.drop_zero_weight_rows()
    return {
        name: float(METRICS[name].function(scored)) if len(scored.rows) else np.nan
        for name in names
    }


def get_trunk_metric_names(predictions: TargetPredictions) -> tuple[str, ...]:
    """Return the names of the metrics of the trunk alone; none if `trunk_pred` is None."""
    if predictions.trunk_pred is None:
        return ()
    return "trunk_rmse" if predictions.classes is None else "trunk_accuracy", "fidelity"


def compute_weighted_mean(values: Array, weights: Array) -> float:
    """Return the mean of the `values` whose weight is positive, or NaN if there are none."""
    total_weight = weights.sum()
    if not total_weight:
        return np.nan
    return float((np.where(weights > 0, values, 0) * weights).sum() / total_weight)


def is_correct(predictions: TargetPredictions) -> Array:
    """Return whether each row's predicted class is its true class."""
    return predictions.y_pred == predictions.y_true


def compute_absolute_errors(predictions: TargetPredictions) -> Array:
    return np.abs(predictions.y_pred - predictions.y_true)


def compute_squared_errors(predictions: TargetPredictions) -> Array:
    return (predictions.y_pred - predictions.y_true) ** 2


def _compute_pinball_losses(predictions: TargetPredictions) -> Array:
    assert predictions.quantile is not None
    residuals = predictions.y_true - predictions.y_pred
    return residuals * (predictions.quantile - (residuals < 0))


def compute_log_losses(predictions: TargetPredictions) -> Array:
    """Return each row's term of `log_loss`. It requires probabilities."""
    assert predictions.probabilities is not None
    probabilities = predictions.probabilities[np.arange(len(predictions.rows)), predictions.y_true]
    return -np.log(probabilities.clip(PROBABILITY_FLOOR, 1 - PROBABILITY_FLOOR))


def compute_row_fidelities(predictions: TargetPredictions) -> Array:
    """Return each row's term of `fidelity`, which is their weighted mean.

    For classes, that is the fraction of rows on which the trunk and the model agree. For numbers,
    it is the R² of the trunk's predictions, with the model's predictions as the true values.
    """
    against_model = replace(predictions.get_trunk_predictions(), y_true=predictions.y_pred)
    if predictions.classes is None:
        return _compute_r2_terms(against_model)
    return is_correct(against_model)


def count_class_outcomes(predictions: TargetPredictions) -> tuple[Array, Array, Array]:
    """Return, by class, the weight of its true rows, of its predicted rows and of both."""
    weights, class_count = predictions.weights, predictions.class_count
    return (
        np.bincount(predictions.y_true, weights, class_count),
        np.bincount(predictions.y_pred, weights, class_count),
        np.bincount(predictions.y_true, weights * is_correct(predictions), class_count),
    )


def compute_auc_and_error(predictions: TargetPredictions) -> tuple[float, float]:
    """Return the mean one-vs-rest AUC of the classes that occur, and DeLong's standard error."""
    y_true, weights = predictions.y_true, predictions.weights
    present_classes = np.flatnonzero(np.bincount(y_true, weights))
    if predictions.probabilities is None or len(present_classes) < 2:
        return np.nan, np.nan
    areas, influence = [], np.zeros(len(weights))
    for code in present_classes:
        _, ranks = np.unique(predictions.probabilities[:, code], return_inverse=True)
        positive_weights, negative_weights = (
            weights * mask / (weights @ mask) for mask in (y_true == code, y_true != code)
        )
        negatives_below = _compute_weight_below(ranks, negative_weights)
        positives_above = 1 - _compute_weight_below(ranks, positive_weights)
        areas.append(area := positive_weights @ negatives_below)
        influence += positive_weights * (negatives_below - area)
        influence += negative_weights * (positives_above - area)
    return float(np.mean(areas)), float(np.linalg.norm(influence) / len(present_classes))


def _compute_weight_below(ranks: Array, weights: Array) -> Array:
    """Return, for each row, the weight of the rows of lower rank plus half that of its ties."""
    rank_weights = np.bincount(ranks, weights)
    return (np.cumsum(rank_weights) - rank_weights / 2)[ranks]


def _compute_accuracy(predictions: TargetPredictions) -> float:
    return compute_weighted_mean(is_correct(predictions), predictions.weights)


def _compute_majority_accuracy(predictions: TargetPredictions) -> float:
    return np.bincount(predictions.y_true, predictions.weights).max() / predictions.weights.sum()


def _compute_kappa(predictions: TargetPredictions) -> float:
    true_weights, predicted_weights, _ = count_class_outcomes(predictions)
    if np.count_nonzero(true_weights + predicted_weights) < 2:
        return np.nan
    expected_agreement = true_weights @ predicted_weights / predictions.weights.sum() ** 2
    return (_compute_accuracy(predictions) - expected_agreement) / (1 - expected_agreement)


def _compute_macro_f1(predictions: TargetPredictions) -> float:
    true_weights, predicted_weights, correct_weights = count_class_outcomes(predictions)
    totals = true_weights + predicted_weights
    return (2 * correct_weights[totals > 0] / totals[totals > 0]).mean()


def _compute_geometric_mean_recall(predictions: TargetPredictions) -> float:
    true_weights, _, correct_weights = count_class_outcomes(predictions)
    recalls = correct_weights[true_weights > 0] / true_weights[true_weights > 0]
    return np.exp(np.log(recalls).mean()) if recalls.all() else 0.0


def _compute_log_loss(predictions: TargetPredictions) -> float:
    if predictions.probabilities is None:
        return np.nan
    return compute_weighted_mean(compute_log_losses(predictions), predictions.weights)


def _compute_base_rate_log_loss(predictions: TargetPredictions) -> float:
    """Return the log loss of always predicting the class frequencies, which is their entropy."""
    frequencies = np.bincount(predictions.y_true, predictions.weights) / predictions.weights.sum()
    frequencies = frequencies[frequencies > 0]
    return frequencies @ np.log(1 / frequencies)


def _compute_brier_score(predictions: TargetPredictions) -> float:
    if predictions.probabilities is None or predictions.class_count < 2:
        return np.nan
    residuals = predictions.probabilities.clip(0, 1)
    residuals[np.arange(len(residuals)), predictions.y_true] -= 1
    score = compute_weighted_mean((residuals**2).sum(axis=1), predictions.weights)
    return score / 2 if predictions.class_count == 2 else score


def _compute_rmse(predictions: TargetPredictions) -> float:
    return np.sqrt(compute_weighted_mean(compute_squared_errors(predictions), predictions.weights))


def _compute_r2_terms(predictions: TargetPredictions) -> Array:
    """Return the values whose weighted mean is R²; NaN if `y_true` is constant."""
    y_true, weights = predictions.y_true, predictions.weights
    deviations = y_true - compute_weighted_mean(y_true, weights)
    variance = compute_weighted_mean(deviations**2, weights)
    return 1 - compute_squared_errors(predictions) / (variance or np.nan)


def _average_rows(
    compute_row_values: Callable[[TargetPredictions], Array],
) -> Callable[[TargetPredictions], float]:
    """Return the metric function that is the weighted mean of `compute_row_values`."""
    return lambda p: compute_weighted_mean(compute_row_values(p), p.weights)


METRICS = {
    metric.name: metric
    for metric in (
        Metric("accuracy", _compute_accuracy, True),
        Metric("baseline", _compute_majority_accuracy, True),
        Metric("auc", lambda p: compute_auc_and_error(p)[0], True),
        Metric("kappa", _compute_kappa, True),
        Metric("f1", _compute_macro_f1, True),
        Metric("geometric_mean", _compute_geometric_mean_recall, True),
        Metric("log_loss", _compute_log_loss, False),
        Metric("baseline_log_loss", _compute_base_rate_log_loss, False),
        Metric("brier", _compute_brier_score, False),
        Metric("rmse", _compute_rmse, False),
        Metric("mae", _average_rows(compute_absolute_errors), False),
        Metric("r2", _average_rows(_compute_r2_terms), True),
        Metric("pinball_loss", _average_rows(_compute_pinball_losses), False),
        Metric("quantile_coverage", _average_rows(lambda p: p.y_true <= p.y_pred), True),
        Metric("trunk_accuracy", lambda p: _compute_accuracy(p.get_trunk_predictions()), True),
        Metric("trunk_rmse", lambda p: _compute_rmse(p.get_trunk_predictions()), False),
        Metric("fidelity", _average_rows(compute_row_fidelities), True),
    )
}
