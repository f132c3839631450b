"""The losses. Targets and raw scores have shape (outputs, rows)."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from onetrunk.engine.histogram import derivatives
from onetrunk.losses.links import Link
from onetrunk.utils.typing import Array

_MIN_MEAN = 1e-9  # of a class or a count that the rows lack


class TargetScale(NamedTuple):
    """Converts the raw scores of a standardized target: `scale * score + shift`."""

    scale: float = 1.0
    shift: float = 0.0


@dataclass(frozen=True)
class Loss:
    """A function of a target and its raw score."""

    kind: int  # a constant of `derivatives`
    link: Link
    quantile: float = 0.5

    @property
    def is_classification(self) -> bool:
        return self.link in ("logit", "softmax")

    def standardize(self, y: Array, weights: Array) -> tuple[Array, TargetScale]:
        """Return a numeric target at unit size, so that no parameter depends on its units."""
        if self.is_classification:
            return y, TargetScale()
        mean = float(np.average(y[0], weights=weights))
        if self.link == "log":
            return y / (mean or 1.0), TargetScale(1.0, math.log(mean or 1.0))
        spread = float(np.ptp(y)) or 1.0  # Dividing by it keeps the squares from underflowing.
        variance = np.average(((y[0] - mean) / spread) ** 2, weights=weights)
        deviation = spread * (math.sqrt(variance) or 1.0)
        return (y - mean) / deviation, TargetScale(deviation, mean)

    def compute_baseline(self, y: Array, weights: Array) -> Array:
        """Return the best constant raw score of each output."""
        if self.kind == derivatives.QUANTILE:
            return np.quantile(y[0], [self.quantile], weights=weights, method="inverted_cdf")
        mean = np.einsum("ij,j->i", y, weights) / weights.sum()
        if self.link == "identity":
            return mean
        complement = 1 - mean if self.link == "logit" else 1.0
        return np.log(np.maximum(mean, _MIN_MEAN) / np.maximum(complement, _MIN_MEAN))

    def compute_derivatives(self, y: Array, scores: Array) -> tuple[Array, Array]:
        """Return the negative gradients and the expected Hessians with respect to `scores`."""
        gradients, hessians = np.empty((2, *y.shape))
        derivatives.fill_derivatives(self.kind, self.quantile, y, scores, 0, gradients, hessians)
        return gradients, hessians

    def compute_row_losses(self, y: Array, scores: Array) -> Array:
        """Return each row's loss, up to a term that does not depend on `scores`."""
        if self.kind == derivatives.SOFTMAX:
            return logsumexp(scores, axis=0) - (y * scores).sum(axis=0)
        y, scores = y[0], scores[0]
        match self.kind:
            case derivatives.LOGISTIC:
                return np.logaddexp(0, scores) - y * scores
            case derivatives.POISSON:
                return np.exp(scores) - y * scores
            case derivatives.GAMMA:
                return y * np.exp(-scores) + scores
            case derivatives.QUANTILE:
                return (y - scores) * (self.quantile - (y < scores))
        return (y - scores) ** 2 / 2


BINARY_LOG_LOSS = Loss(derivatives.LOGISTIC, "logit")
MULTICLASS_LOG_LOSS = Loss(derivatives.SOFTMAX, "softmax")
REGRESSION_LOSSES = {
    "squared_error": Loss(derivatives.SQUARED_ERROR, "identity"),
    "poisson": Loss(derivatives.POISSON, "log"),
    "gamma": Loss(derivatives.GAMMA, "log"),
    "quantile": Loss(derivatives.QUANTILE, "identity"),
}
