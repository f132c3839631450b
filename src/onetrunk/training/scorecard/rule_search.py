"""Find a rule of two or three conditions that the main effects do not explain."""

import math
from functools import cache

import numpy as np

from onetrunk.engine.histogram.histogram import build_histogram
from onetrunk.engine.histogram.splitter import find_best_subsets
from onetrunk.training.scorecard.backfitting import Backfitter, Effect
from onetrunk.training.scorecard.binned_table import BinCondition, Region
from onetrunk.training.scorecard.screening import PairScreen
from onetrunk.utils.typing import Array

THIRD_CONDITION_COST = 3.0  # nats
_MIN_ROWS = 5
_MAIN_EFFECT_RIDGE = 10.0  # main effects are smooth, so they follow a rule's steps only in part


def find_rule(screen: PairScreen, seed: BinCondition, feature: int) -> Effect | None:
    """Return the best rule on the feature of `seed`, on `feature` and perhaps on a third.

    Each condition in turn is chosen as the best for the rows that meet the others.
    """
    fitter, table = screen.fitter, screen.fitter.table
    if fitter.directions[feature] or feature == seed.feature:
        return None

    def select(features: list[int], rows: Array) -> tuple[BinCondition, float]:
        gains, masks = find_best_subsets(
            table.bins, table.shapes, np.array(features), rows, fitter.derivatives
        )
        best = gains.argmax()
        mask = masks[best, : table.shapes[features[best], 1]]
        return BinCondition(features[best], mask), gains[best]

    options = [select([feature], table.select_rows([side])) for side in (seed, seed.negate())]
    second, _ = max(options, key=lambda option: option[1])
    first, gain = select([seed.feature], table.select_rows([second]))
    rule = _score_rule(fitter, (first, second))
    usable = screen.features[screen.can_condition].tolist()
    if others := [other for other in usable if other not in (seed.feature, feature)]:
        third, longer_gain = select(others, rule.rows)
        if longer_gain > gain + THIRD_CONDITION_COST / 2:
            rows = table.select_rows([third])
            second, _ = select([feature], table.select_rows([first], rows))
            first, _ = select([seed.feature], table.select_rows([second], rows))
            longer = _score_rule(fitter, (first, second, third))
            longer.evidence -= THIRD_CONDITION_COST
            rule = max(rule, longer, key=lambda effect: effect.evidence)
    return rule if table.row_counts[rule.rows].sum() >= _MIN_ROWS else None


@cache
def _make_design(condition_count: int) -> tuple[Array, Array]:
    """Return a constant and each condition's flag for each cell, and the prior precision."""
    cells = np.arange(1 << condition_count)[:, None]
    design = np.column_stack([np.ones(len(cells)), cells >> np.arange(condition_count) & 1])
    return design, _MAIN_EFFECT_RIDGE * np.eye(condition_count + 1)


def _score_rule(fitter: Backfitter, region: Region) -> Effect:
    """Return the rule, with its evidence beyond a separate effect of each condition."""
    table = fitter.table
    cells = np.zeros(len(table.rows), table.bins.dtype)
    for bit, (feature, mask) in enumerate(region):
        cells += (mask.astype(cells.dtype) << bit).take(table.bins[feature])
    design, precision = _make_design(len(region))
    histogram = build_histogram(cells, len(design), table.rows, fitter.derivatives)
    gradients, hessians = histogram.real, histogram.imag
    gram = design.T * hessians[:, None] @ design + precision
    # The last cell meets all conditions.
    projection = np.linalg.solve(gram, np.ones((len(gram), len(precision), 1)))[:, :, 0]
    projection *= hessians[:, -1:]
    explained = projection * (gradients @ design + 1j * hessians[:, -1:])
    rows = table.rows[cells == len(design) - 1]
    rule = fitter.create_effect(None, region, rows)
    fitter.estimate(rule, histogram[:, -1:] - explained.sum(axis=1, keepdims=True))
    rule.evidence -= sum(_compute_subset_cost(fitter, condition) for condition in region)
    return rule


def _compute_subset_cost(fitter: Backfitter, condition: BinCondition) -> float:
    """Return the log of how many more category sets of this size there are than categories."""
    if fitter.table.shapes[condition.feature, 0]:
        return 0.0
    has_rows = fitter.table.bin_weights[condition.feature] > 0
    count = np.count_nonzero(has_rows)
    subset_count = math.comb(count, np.count_nonzero(condition.mask & has_rows))
    return max(0.0, math.log(subset_count) - math.log(count or 1))
