"""Exact Shapley values of the raw score of trunk boosting: its scorecard's plus its trees'."""

import numpy as np

from onetrunk.engine.shap.conversion import convert_boosted_trees
from onetrunk.engine.shap.tree_shap import compute_base_values, compute_shapley_values
from onetrunk.explain.line_shapley import LineShapley, make_output_projection
from onetrunk.model.boosting.model import BoostedModel
from onetrunk.utils.typing import Array


class BoostingShapley:
    """Computes the Shapley values of the outputs in `Schema.output_slices`.

    `below_trunk` applies to the scorecard, as in `LineShapley`. The trees have no trunk.
    """

    def __init__(self, model: BoostedModel, below_trunk: bool) -> None:
        self._model, self._card_shapley = model, LineShapley(model.scorecard, below_trunk)
        self._projection, trees = make_output_projection(model.scorecard), model.trees
        columns = np.array([feature.column_index for feature in trees.features], np.int64)
        self._trees_by_output = [
            convert_boosted_trees(trees.arrays, columns, output, len(trees.intercept))
            for output in range(len(trees.intercept))
        ]
        tree_means = np.concatenate([compute_base_values(t) for t in self._trees_by_output])
        self.base_values = model.scorecard_weight * self._card_shapley.base_values
        self.base_values += (trees.intercept + tree_means) @ self._projection

    def compute_values(self, X_encoded: Array, output_indices: Array) -> Array:
        """Return rows x features: the Shapley values of one output for each row."""
        values = self._card_shapley.compute_values(X_encoded, output_indices)
        values *= self._model.scorecard_weight
        bins = self._model.trees.assign_bins(X_encoded)
        for trees, signs in zip(
            self._trees_by_output, self._projection[:, output_indices], strict=True
        ):
            rows = np.flatnonzero(signs)
            tree_values = compute_shapley_values(trees, bins[:, rows], 0, X_encoded.shape[1])
            values[rows] += signs[rows, None] * tree_values
        return values
