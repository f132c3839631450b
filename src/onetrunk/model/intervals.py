"""Prediction intervals from the residuals of held-out rows (split conformal prediction)."""

from dataclasses import dataclass

import numpy as np

from onetrunk.utils.typing import Array

LEVELS = np.linspace(0, 1, 401)
_MAX_GROUPS, _MIN_GROUP_ROWS = 10, 100


@dataclass(frozen=True, eq=False)
class IntervalCalibration:
    """The quantiles of residuals, each divided by the typical error at its prediction."""

    centers: Array  # ascending predictions
    scales: Array  # the mean absolute residual around each
    quantiles: Array  # at `LEVELS`
    is_non_negative: bool  # no training target was negative

    @classmethod
    def from_predictions(cls, y_true: Array, y_pred: Array, weights: Array) -> IntervalCalibration:
        """Calibrate on predictions for rows that the model was not fitted on."""
        residuals = y_true - y_pred
        group_count = int(np.clip(len(y_true) // _MIN_GROUP_ROWS, 1, _MAX_GROUPS))
        edges = np.quantile(y_pred, np.arange(1, group_count) / group_count)
        groups = np.unique(edges.searchsorted(y_pred), return_inverse=True)[1]
        centers, scales = (
            np.bincount(groups, values * weights) / np.bincount(groups, weights)
            for values in (y_pred, np.abs(residuals))
        )
        scales = np.maximum(scales, 1e-3 * scales.max() or np.finfo(float).tiny)
        ratios = residuals / np.interp(y_pred, centers, scales)
        order = ratios.argsort(kind="stable")
        # A new row ranks among n + 1, which widens the intervals of a small sample.
        levels = weights[order].cumsum() / (weights.sum() + weights.mean())
        return cls(
            centers, scales, np.interp(LEVELS, levels, ratios[order]), bool(y_true.min() >= 0)
        )

    def compute_bounds(self, y_pred: Array, coverage: float) -> Array:
        """Return the lower and upper bounds, rows x 2, that leave equal tails outside."""
        ratios = np.interp([(1 - coverage) / 2, (1 + coverage) / 2], LEVELS, self.quantiles)
        bounds = y_pred[:, None] + np.outer(np.interp(y_pred, self.centers, self.scales), ratios)
        return np.maximum(bounds, 0) if self.is_non_negative else bounds
