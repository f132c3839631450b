"""Convert a model's scores for one target to probabilities and a predicted class."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from onetrunk.data.schema import Column
from onetrunk.engine.prediction.predictor import argmax_rows_with_tolerance
from onetrunk.utils.typing import Array

CUTOFF_TOLERANCE = 1e-9  # a probability that equals the cutoff reaches it despite rounding error


@dataclass(frozen=True, eq=False)
class DecisionRule:
    """The class scaling and the cutoff of one target. Class indices are in declared order.

    Probabilities are the scores times `class_scale`, normalized to sum to 1. The scale is 0 for a
    class with no training rows, and otherwise 1 unless it restores priors or calibrates votes.
    """

    class_scale: Array
    positive: int | None = None
    cutoff: float | None = None

    @classmethod
    def from_target(cls, target: Column) -> DecisionRule:
        """Create a plain argmax rule. A numeric target has a single score."""
        return cls(np.ones(len(target.categories) or 1))

    @cached_property
    def present_classes(self) -> Array:
        """The indices of the classes that can be predicted."""
        return np.flatnonzero(self.class_scale)

    def compute_probabilities(self, scores: Array, out: Array | None = None) -> Array:
        """Scale and normalize `scores` (rows x classes), writing to `out` if it is given."""
        if (self.class_scale != 1).any():
            scores = out = np.multiply(scores, self.class_scale, out)
        return np.divide(scores, np.einsum("ij->i", scores)[:, None], out)

    def select_classes(self, scores: Array) -> Array:
        """Return each row's class index.

        With a cutoff, the class is `positive` if its probability is at least `cutoff`. Otherwise
        it is the argmax of `scores`, and the first class on a tie.
        """
        if self.cutoff is not None and self.positive is not None:
            probabilities = self.compute_probabilities(scores)[:, self.positive]
            negative = self.present_classes[self.present_classes != self.positive][0]
            is_positive = probabilities >= self.cutoff - CUTOFF_TOLERANCE
            return np.where(is_positive, self.positive, negative)
        if len(self.present_classes) < scores.shape[1]:
            scores = scores[:, self.present_classes]
        return self.present_classes[argmax_rows_with_tolerance(scores)]
