"""The predictor of trunk boosting."""

import textwrap
from dataclasses import dataclass, replace

import numpy as np

from onetrunk.model.boosting.trees import BoostedTrees
from onetrunk.model.rendering.display_format import format_percent
from onetrunk.model.scorecard.card import Scorecard
from onetrunk.parallel.worker_pool import WorkerPool
from onetrunk.utils.formatting import format_count
from onetrunk.utils.typing import Array


@dataclass(frozen=True, eq=False)
class BoostedModel:
    """The raw score is `scorecard_weight` times the scorecard's, plus the trees'.

    The scorecard is a complete model of its own. The remainder is the raw score minus its score.
    """

    scorecard: Scorecard
    scorecard_weight: float
    trees: BoostedTrees
    scorecard_share: float  # 1 - variance of the remainder / variance of the raw score
    importances: Array  # by column, adding up to 1

    @property
    def used_columns(self) -> set[int]:
        return self.scorecard.used_columns | {f.column_index for f in self.trees.features}

    def compute_raw_scores(self, X_encoded: Array, workers: WorkerPool) -> Array:
        """Return the score before the inverse link, rows x outputs."""
        raw_scores = self.trees.compute_raw_scores(X_encoded, workers)
        if self.scorecard_weight:
            raw_scores += self.scorecard_weight * self.scorecard.compute_raw_scores(
                X_encoded, workers
            )
        return raw_scores

    def compute_scores(self, X_encoded: Array, workers: WorkerPool) -> Array:
        """Return the probabilities of the declared classes, or the predictions (rows x 1)."""
        return self.scorecard.apply_link(self.compute_raw_scores(X_encoded, workers))

    def shift_intercept(self, shifts: Array) -> BoostedModel:
        """Return the model with `shifts` added to its raw scores and to its scorecard's."""
        intercept = self.trees.intercept + (1 - self.scorecard_weight) * shifts
        card = self.scorecard.shift_intercept(shifts)
        return replace(self, scorecard=card, trees=replace(self.trees, intercept=intercept))

    def compute_importances(self) -> Array:
        return self.importances.copy()

    def compute_measures(self) -> dict[str, float]:
        """Return the scorecard's size and share, and the size of the trees."""
        return self.scorecard.compute_measures() | {
            "ScorecardShare": self.scorecard_share,
            "NumTrees": self.trees.tree_count,
            "SumNumLeaves": int(np.sum(self.trees.arrays.split_counts + 1)),
        }

    def describe_remainder(self) -> tuple[str, ...]:
        """Return sentences on the part of the model that its scorecard does not show."""
        trees = format_count(self.trees.tree_count, "boosted tree")
        if not self.scorecard.terms:
            return (f"The model is {trees}, not shown here, with no scorecard.",)
        share = format_percent(max(self.scorecard_share, 0))
        return (
            f"The scorecard is not the whole model: it accounts for {share} of the score's "
            "variance.",
            f"The remainder comes from {trees}, not shown here.",
        )

    def __str__(self) -> str:
        summary = textwrap.fill(" ".join(self.describe_remainder()), 96)
        return f"{summary}\n\n{self.scorecard}" if self.scorecard.terms else summary
