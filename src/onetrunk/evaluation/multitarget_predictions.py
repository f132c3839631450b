"""One model's predictions of one or more targets, and their aggregation over the targets."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from onetrunk.evaluation.metrics import (
    QUANTILE_METRICS,
    REGRESSION_METRICS,
    TargetPredictions,
    compute_metrics,
    compute_weighted_mean,
    get_trunk_metric_names,
    is_correct,
)
from onetrunk.evaluation.out_of_fold import TrueTargets
from onetrunk.utils.typing import Array

SINGLE_TARGET_CLASS_METRICS = ("accuracy", "auc", "log_loss", "kappa", "brier")


@dataclass(frozen=True, eq=False)
class MultiTargetPredictions:
    """One model's pooled predictions. Missing true values are excluded from every metric."""

    targets: TrueTargets  # of the test rows
    by_target: list[TargetPredictions]

    @property
    def y_pred(self) -> Array:
        """Rows x targets: each target's `y_pred`."""
        return np.column_stack([predictions.y_pred for predictions in self.by_target])

    def compute_target_metrics(self) -> pd.DataFrame:
        """Return targets x metrics: those that suit the type and the number of the targets."""
        names: tuple[str, ...] = REGRESSION_METRICS
        if self.targets.is_classification:
            is_single = len(self.by_target) == 1
            names = SINGLE_TARGET_CLASS_METRICS if is_single else ("accuracy", "log_loss")
        elif self.by_target[0].quantile is not None:
            names = QUANTILE_METRICS + names
        metrics = [compute_metrics(p, names + get_trunk_metric_names(p)) for p in self.by_target]
        return pd.DataFrame(metrics, pd.Index(self.targets.names, name="target"))

    def compute_mean_accuracy(self) -> float:
        """Return the weighted fraction of (row, target) pairs that are predicted correctly."""
        return compute_weighted_mean(self._get_correct_mask(), self.targets.value_weights)

    def compute_global_accuracy(self) -> float:
        """Return the weighted fraction of rows whose non-missing targets are all correct."""
        weights = self.targets.value_weights
        is_row_correct = (self._get_correct_mask() | (weights == 0)).all(axis=1)
        return compute_weighted_mean(is_row_correct, weights.max(axis=1))

    def aggregate_metrics(self, target_weights: Array) -> dict[str, float]:
        """Return the overall metrics. All but the accuracies are means by `target_weights`."""
        means = {
            name: compute_weighted_mean(values.to_numpy(), target_weights * values.notna().values)
            for name, values in self.compute_target_metrics().items()
        }
        if not self.targets.is_classification:
            return means
        return {
            "mean_accuracy": self.compute_mean_accuracy(),
            "global_accuracy": self.compute_global_accuracy(),
            "log_loss": means["log_loss"],
        } | (means if len(self.by_target) == 1 else {})

    def _get_correct_mask(self) -> Array:
        return np.column_stack([is_correct(predictions) for predictions in self.by_target])
