"""Exact Shapley values of the weighted sum of a forest's predictions or votes."""

import numpy as np

from onetrunk.engine.prediction.path_contributions import AttributionContext, compute_contributions
from onetrunk.engine.prediction.predictor import PackedTrees, argmax_rows_with_tolerance
from onetrunk.engine.shap.conversion import convert_forest
from onetrunk.engine.shap.tree_shap import compute_shapley_values
from onetrunk.utils.typing import Array


class ForestShapley:
    """Computes Shapley values in the units that `context` defines for path contributions."""

    def __init__(self, trees: PackedTrees, context: AttributionContext) -> None:
        self._trees, self._context, predictions = trees, context, trees.node_predictions
        if trees.hard_voting:
            predictions = np.eye(predictions.shape[1])[argmax_rows_with_tolerance(predictions)]
        # These trees average their leaves' votes if a missing value takes all branches.
        self._linear_trees = trees._replace(node_predictions=predictions, hard_voting=False)
        values = predictions * context.scale
        values -= np.outer(values.sum(axis=1), context.base_rate)
        self._shap_trees = convert_forest(trees, values)

    def compute_values(self, X_encoded: Array, output_indices: Array) -> Array:
        """Return rows x targets x features, for the outputs `output_indices` (rows x targets)."""
        feature_count = X_encoded.shape[1]
        values = np.empty((*output_indices.shape, feature_count))
        for output in np.unique(output_indices).tolist():
            rows, targets = np.nonzero(output_indices == output)
            values[rows, targets] = compute_shapley_values(
                self._shap_trees, X_encoded[rows].T, output, feature_count
            )
        if self._trees.hard_voting:
            rows = np.flatnonzero(np.isnan(X_encoded).any(axis=1))
            values[rows] += self._attribute_vote_rounding(X_encoded[rows], output_indices[rows])
        values[np.abs(values) <= self._context.zero_tolerance[output_indices, None]] = 0
        return values

    def _attribute_vote_rounding(self, X_encoded: Array, output_indices: Array) -> Array:
        """Attribute each tree's vote minus its leaves' mean vote to the first distributed value."""
        voted, averaged = (
            compute_contributions(trees, self._context, X_encoded, output_indices).contributions
            for trees in (self._trees, self._linear_trees)
        )
        return voted - averaged
