"""The training rows of a model that adds up raw scores."""

from dataclasses import dataclass, replace

from onetrunk.data.schema import Schema
from onetrunk.model.scorecard.card import PointScale
from onetrunk.utils.typing import Array


@dataclass(frozen=True, eq=False)
class AdditiveDataset:
    """An encoded table, with its target in the form that the losses read."""

    schema: Schema
    X_encoded: Array
    y: Array  # (outputs, rows): a number, or indicators of `classes` or of the second of two
    weights: Array
    counts: Array | None  # each row's multiplicity, if not 1
    classes: tuple[int, ...] = ()  # as in `Scorecard`, like the next field
    point_scale: PointScale | None = None

    def compute_effective_weights(self) -> Array:
        """Return the weights, scaled to add up to Kish's effective number of rows."""
        if self.counts is None and (self.weights == 1).all():
            return self.weights
        weights = self.weights / self.weights.max()
        squares = weights * weights if self.counts is None else weights * weights / self.counts
        return weights * (weights.sum() / squares.sum())

    def select_rows(self, rows: Array) -> AdditiveDataset:
        return replace(
            self,
            X_encoded=self.X_encoded[rows],
            y=self.y.take(rows, axis=1),
            weights=self.weights[rows],
            counts=None if self.counts is None else self.counts[rows],
        )
