"""Replace smooth effects by a few steps or groups of categories, which print as lines."""

from collections.abc import Collection

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage

from onetrunk.engine.histogram.segmentation import find_runs
from onetrunk.training.scorecard.backfitting import Backfitter, Effect
from onetrunk.utils.typing import Array


def discretize_effects(
    fitter: Backfitter, line_cost: float, fixed_features: Collection[int]
) -> None:
    """Estimate each effect again, and keep the lines that gain at least `line_cost` nats.

    Each estimate makes up for the steps of the effects before it. The main effects of
    `fixed_features` keep a line for every range. Other effects without lines are removed.
    """
    for effect in sorted(fitter.effects, key=lambda effect: (not effect.region, -effect.evidence)):
        histogram = fitter.build_histogram(effect)
        changes = (fitter.estimate(effect, histogram) - effect.values) / fitter.curvature
        values = effect.values + changes.clip(-fitter.max_change, fitter.max_change)
        values, hessians = fitter.enforce_direction(effect, values, histogram), histogram.imag
        if effect.feature is None:
            is_kept = effect.is_offset or (hessians * values**2).sum() / 2 >= line_cost
        else:
            is_fixed = not effect.region and effect.feature in fixed_features
            range_count = fitter.table.shapes[effect.feature, 0]
            effect.groups, values = _group_bins(values, hessians, range_count, line_cost, is_fixed)
            is_kept = not effect.region or effect.groups.max() > 0
        if is_kept:
            fitter.move(effect, values)
        else:
            fitter.remove(effect)
    fitter.update_intercept()


def count_lines(effect: Effect) -> int:
    """Return the lines that `effect` prints. A pair has one for the rows outside its region."""
    if effect.feature is None:
        return int(effect.is_interaction)
    group_count = int(effect.groups.max()) + 1
    return group_count + effect.is_interaction if group_count > 1 else 0


def _group_bins(
    values: Array, hessians: Array, range_count: int, line_cost: float, is_fixed: bool
) -> tuple[Array, Array]:
    """Return each bin's line, or -1 for an unordered bin without rows, and its line's values."""
    groups, has_rows = np.full(values.shape[1], -1), hessians[0] > 0
    weights = hessians + 1e-9 * (np.arange(len(groups)) < range_count)
    order = np.arange(range_count) if range_count else _order_categories(values, hessians)
    groups[order] = order if is_fixed else find_runs(values[:, order], weights[:, order], line_cost)
    own_lines = range_count + np.flatnonzero(has_rows[range_count:]) if range_count else order[:0]
    groups[own_lines] = groups.max() + 1 + np.arange(len(own_lines))
    means, totals = _average_groups(values, weights, groups)
    if len(own_lines) and not is_fixed:
        overall = np.average(means, axis=1, weights=totals, keepdims=True)
        if (totals * (means - overall) ** 2).sum() / 2 < line_cost:
            groups[groups > 0], means = 0, overall
        elif has_rows[-1]:  # The missing values join the nearest step if that loses little.
            steps = np.s_[:, : groups[range_count - 1] + 1]
            precisions = 1 / (1 / totals[steps] + 1 / totals[:, -1:])
            losses = (precisions * (means[steps] - means[:, -1:]) ** 2).sum(axis=0) / 2
            if losses.min() < line_cost:
                groups[-1] = losses.argmin()
    return groups, means.take(groups, axis=1)


def _order_categories(values: Array, hessians: Array) -> Array:
    """Return the bins that have rows, with similar ones adjacent."""
    indices = np.flatnonzero(hessians[0] > 0)
    if len(values) == 1 or len(indices) < 3:
        return indices[values[0, indices].argsort(kind="stable")]
    points = values[:, indices] * np.sqrt(hessians.sum(axis=1, keepdims=True))
    return indices[leaves_list(linkage(points.T, "ward"))]


def _average_groups(values: Array, weights: Array, groups: Array) -> tuple[Array, Array]:
    """Return the weighted mean and the total weight of each group, (outputs, groups)."""
    members = (groups[:, None] == np.arange(groups.max(initial=0) + 1)).astype(float)
    totals = weights @ members + 1e-300
    return (values * weights) @ members / totals, totals
