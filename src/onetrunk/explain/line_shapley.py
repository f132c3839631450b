"""Exact Shapley values of a scorecard's raw score.

A line is its score times a product of indicators I, one for each column. If absent columns are
independent, at their training frequencies p, the Shapley value of column j is

    score (I_j - p_j) ∫₀¹ Π_{k≠j} (p_k + t (I_k - p_k)) dt.

The integrand is a polynomial, for which Gauss-Legendre quadrature is exact.
"""

import math
from typing import NamedTuple

import numpy as np

from onetrunk.engine.shap.quadrature import compute_quadrature
from onetrunk.model.scorecard.card import Scorecard
from onetrunk.model.scorecard.terms import ValueSet
from onetrunk.utils.typing import Array


class _ConditionTable(NamedTuple):
    """One condition of a line. The arrays are quadrature nodes x bins of `feature`."""

    feature: int
    factors: Array  # p + t (I - p)
    ratios: Array  # the node's weight times (I - p) / factor, or 0 if the factor is 0


class LineShapley:
    """Computes the Shapley values of the outputs in `Schema.output_slices`.

    With `below_trunk=True`, the conditions that select a segment are constants, not players.
    """

    def __init__(self, card: Scorecard, below_trunk: bool) -> None:
        self._feature_bins, projection = card.feature_bins, make_output_projection(card)
        self.base_values = card.intercept @ projection
        # The lines with one condition, added up by feature: bins x outputs.
        self._bin_values = {
            feature: np.zeros((bins.bin_count, len(self.base_values)))
            for feature, bins in card.feature_bins.items()
        }
        self._compound_lines = list[tuple[Array, list[_ConditionTable]]]()
        for term in card.terms:
            if below_trunk and term.kind == "segment_offset":
                continue
            for line in term.lines:
                scores, conditions = line.scores @ projection, line.conditions
                self.base_values += scores * math.prod(c.fraction for c in conditions)
                players = term.get_own_conditions(line) if below_trunk else conditions
                tables = [self._tabulate(c, len(conditions), c in players) for c in conditions]
                if len(tables) > 1:
                    self._compound_lines.append((scores, tables))
                else:
                    feature, factors, ratios = tables[0]
                    self._bin_values[feature] += np.outer(factors * ratios, scores)

    def _tabulate(self, condition: ValueSet, degree: int, is_player: bool) -> _ConditionTable:
        nodes, weights = (array[:, None] for array in compute_quadrature(degree))
        indicators = condition.contains(self._feature_bins[condition.feature].representatives)
        fractions = condition.fraction if is_player else indicators.astype(float)
        factors = fractions + nodes * (indicators - fractions)
        ratios = weights * (indicators - fractions) / np.where(factors > 0, factors, 1)
        return _ConditionTable(condition.feature, factors, ratios)

    def compute_values(self, X_encoded: Array, output_indices: Array) -> Array:
        """Return rows x features: the Shapley values of one output for each row."""
        values, row_bins = np.zeros(X_encoded.shape[::-1]), {}
        for feature, bins in self._feature_bins.items():
            row_bins[feature] = bins.assign(X_encoded[:, feature]).astype(np.intp)
            cells = row_bins[feature] * len(self.base_values) + output_indices
            values[feature] = self._bin_values[feature].take(cells)
        for scores, tables in self._compound_lines:
            products = scores.take(output_indices)
            for feature, factors, _ in tables:
                products = products * factors.take(row_bins[feature], axis=1)
            for feature, _, ratios in tables:
                for node_values in products * ratios.take(row_bins[feature], axis=1):
                    values[feature] += node_values
        return values.T


def make_output_projection(card: Scorecard) -> Array:
    """Return the matrix that maps the card's outputs to the declared classes, or to the target."""
    if not card.classes:
        return np.ones((1, 1))
    selection = np.eye(len(card.schema.targets[0].categories))[list(card.classes)]
    return selection[1:] - selection[:1] if card.link == "logit" else selection
