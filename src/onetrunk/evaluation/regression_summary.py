"""The printed evaluation of one regressor on one target."""

import math

import numpy as np
import pandas as pd

from onetrunk.evaluation.metrics import TargetPredictions

_SIGNIFICANT_DIGITS = 4


def _format_amounts(values: list[float]) -> list[str]:
    """Format `values`, in the target's unit, with the decimals that the largest of them needs."""
    largest = max((abs(value) for value in values if math.isfinite(value)), default=0) or 1
    decimals = max(0, _SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(largest)))
    return [f"{value:z,.{decimals}f}" for value in values]


def format_regression_metrics(frame: pd.DataFrame, quantile: float | None) -> str:
    """Format a frame of metrics whose rows are the model and the baseline."""
    model, lines = frame.iloc[0], []
    if quantile is not None:
        loss, baseline = _format_amounts(frame["pinball_loss"].tolist())
        coverage = model["quantile_coverage"]
        return (
            f"  pinball   {loss}  (the loss of the {quantile:g} quantile; baseline {baseline} by "
            f"predicting a constant)\n  coverage  {coverage:.1%}  (the values at or below "
            f"the prediction; {100 * quantile:g}% is ideal)"
        )
    for name, title in ("rmse", "root mean squared error"), ("mae", "mean absolute error"):
        error, baseline = _format_amounts(frame[name].tolist())
        lines.append(f"  {name:<10}{error}  ({title}; baseline {baseline} by predicting the mean)")
    lines.append(f"  r2        {model['r2']:z.3f}  (the fraction of the variance explained)")
    if "trunk_rmse" in model:
        lines.append(f"  trunk     rmse {_format_amounts([model['trunk_rmse']])[0]} alone")
    return "\n".join(lines)


def format_calibration(predictions: TargetPredictions) -> pd.DataFrame:
    """Return, as text, the weight, mean prediction and mean true value by decile of the prediction.

    Rows with equal predictions are in one decile.
    """
    scored = predictions.drop_zero_weight_rows()
    ranks = np.unique(scored.y_pred, return_inverse=True)[1]
    rank_weights = np.bincount(ranks, scored.weights)
    quantiles = (rank_weights.cumsum() - rank_weights / 2) / rank_weights.sum()
    deciles, indices = np.unique(np.ceil(10 * quantiles).clip(1, 10)[ranks], return_inverse=True)
    weights = np.bincount(indices, scored.weights)
    means = [
        np.bincount(indices, scored.weights * y) / weights for y in (scored.y_pred, scored.y_true)
    ]
    predicted, observed = np.reshape(_format_amounts(np.ravel(means).tolist()), (2, -1))
    columns = {"rows": weights, "predicted": predicted, "observed": observed}
    return pd.DataFrame(columns, pd.Index(deciles.astype(int), name="decile"))
