"""Find candidate interactions among the strongest features, on coarse bins."""

import numpy as np

from onetrunk.engine.histogram.pair_scan import MAX_COARSE_BINS, scan_pairs
from onetrunk.engine.histogram.splitter import find_best_subsets
from onetrunk.training.scorecard.backfitting import Backfitter, Effect
from onetrunk.training.scorecard.binned_table import BinCondition, BinnedTable
from onetrunk.utils.typing import Array

MAX_SCREENED_FEATURES = 20
COARSE_BIN_COUNT = 16
_MAX_UNMERGED_BINS = 24  # the hours of a day


class PairScreen:
    """The features with the strongest main effects, and coarse bins of them."""

    def __init__(self, fitter: Backfitter) -> None:
        self.fitter, table = fitter, fitter.table
        main_effects = [effect for effect in fitter.effects if not effect.region]
        strongest = sorted(main_effects, key=lambda e: -e.evidence)[:MAX_SCREENED_FEATURES]
        self.features = np.array([effect.feature for effect in strongest])
        # A condition on a constrained feature would break the constraint.
        self.can_condition = np.array([not fitter.directions[f] for f in self.features])
        self._mappings = [
            _merge_bins(table, *p) for p in zip(self.features, strongest, strict=True)
        ]
        pairs = zip(self._mappings, self.features, strict=True)
        self._bins = np.array([mapping.take(table.bins[feature]) for mapping, feature in pairs])
        self._bin_counts = np.array([mapping.max() + 1 for mapping in self._mappings], np.int64)
        self._is_ordered = table.shapes[self.features, 0] > 0

    def score_splits(self, rows: Array) -> Array:
        """Score, on `rows`, how much each split changes each feature's effect.

        The result has shape (split feature, split, effect feature), by index into `features`.
        """
        bins, derivatives = self._bins, self.fitter.derivatives
        if len(rows) < bins.shape[1]:
            bins, derivatives = bins.take(rows, axis=1), derivatives.take(rows, axis=1)
        scores = scan_pairs(bins, self._bin_counts, self._is_ordered, derivatives)
        scores[~self.can_condition] = 0
        return scores

    def get_condition(self, index: int, split: int) -> BinCondition:
        """Return one side of a split that `score_splits` scored, on the fine bins."""
        mapping = self._mappings[index]
        mask = mapping <= split if split < MAX_COARSE_BINS else mapping == split - MAX_COARSE_BINS
        return BinCondition(int(self.features[index]), mask)


def _merge_bins(table: BinnedTable, feature: int, main_effect: Effect) -> Array:
    """Map the bins of `feature` to coarse ones. Categories are ordered by their main effect."""
    weights, range_count = table.bin_weights[feature], table.shapes[feature, 0]
    order = np.arange(range_count)
    if not range_count:
        values = main_effect.values
        order = values[values.var(axis=1).argmax()].argsort(kind="stable")
        order = order[weights[order] > 0]
    groups = np.arange(len(order))
    if len(order) > _MAX_UNMERGED_BINS:
        cumulative = weights[order].cumsum()
        quantiles = (cumulative - weights[order] / 2) / (cumulative[-1] + 1e-9)
        positions = (quantiles + groups / len(order)) / 2
        groups = np.unique((positions * COARSE_BIN_COUNT).astype(int), return_inverse=True)[1]
    has_unordered_rows = range_count > 0 and weights[range_count:].any()
    mapping = np.full(len(weights), groups.max(initial=0) + has_unordered_rows, np.uint8)
    mapping[order] = groups
    return mapping


def refine_split(
    fitter: Backfitter, condition: BinCondition, rows: Array, estimates: list[tuple[Effect, Array]]
) -> BinCondition:
    """Return the split of `rows` on the fine bins that best separates the estimated effects."""
    table, derivatives = fitter.table, fitter.derivatives
    # The factor makes the splitter's ridge negligible.
    direction = sum(10 * values.take(fitter.get_bins(e), axis=1) for e, values in estimates)
    projected = np.empty((1, derivatives.shape[1]), np.complex128)
    projected.real = (derivatives.real * direction).sum(axis=0)
    projected.imag = (derivatives.imag * direction * direction).sum(axis=0)
    features = np.array([condition.feature])
    gains, masks = find_best_subsets(table.bins, table.shapes, features, rows, projected, True)
    return BinCondition(condition.feature, masks[0]) if gains[0] > 0 else condition
