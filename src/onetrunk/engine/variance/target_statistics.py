"""Sum several targets over a set of rows, for node prototypes and split criteria.

An array of *target sums* has shape (outputs + targets + 1,). It holds a weighted sum for each
output (see `Schema.output_slices`), then each target's non-missing weight, then the total weight.
Numeric targets are summed relative to an origin inside the node, so that a large mean cannot cancel
a small variance.
"""

from typing import NamedTuple

import numpy as np

from onetrunk.engine.jit.decorators import inline, inner, to_unsigned
from onetrunk.utils.typing import Float64Array, Int64Array, UInt32Array


class Targets(NamedTuple):
    """The targets of the training rows. A class index represents its one-hot vector."""

    values: Float64Array  # (rows, targets), numbers or class indices, and NaN if missing
    output_offsets: Int64Array  # (targets + 1,), the first output of each target
    scales: Float64Array  # (targets,), factors that make the targets' distances comparable
    is_classification: bool


class TargetStats(NamedTuple):
    """The target statistics of one node."""

    row_weights: Float64Array  # (dataset rows,), valid for the node's rows
    sums: Float64Array  # target sums
    origins: Float64Array  # (targets,)
    impurities: Float64Array  # (targets,), the variance or Gini impurity of the scaled target


def allocate_target_stats(targets: Targets) -> TargetStats:
    row_count, target_count = targets.values.shape
    sums = np.empty(targets.output_offsets[-1] + target_count + 1)
    return TargetStats(np.empty(row_count), sums, np.zeros(target_count), np.empty(target_count))


@inline
def fill_zeros(array: Float64Array) -> None:
    for i in range(len(array)):
        array[i] = 0.0


@inline
def subtract_sums(total: Float64Array, part: Float64Array, out: Float64Array) -> None:
    for i in range(len(total)):
        out[i] = total[i] - part[i]


@inline
def add_row(targets: Targets, stats: TargetStats, row: int, sums: Float64Array) -> None:
    """Add the weighted targets of `row` to the target sums `sums`."""
    weight, output_count = stats.row_weights[to_unsigned(row)], targets.output_offsets[-1]
    for target in range(len(targets.scales)):
        value = targets.values[to_unsigned(row), target]
        if not np.isnan(value):
            sums[to_unsigned(output_count + target)] += weight
            if targets.is_classification:
                sums[to_unsigned(targets.output_offsets[target] + int(value))] += weight
            else:
                sums[target] += weight * (value - stats.origins[target])
    sums[-1] += weight


@inline
def _find_origins(values: Float64Array, rows: UInt32Array, origins: Float64Array) -> None:
    for target in range(len(origins)):
        for row in rows:
            if not np.isnan(values[row, target]):
                origins[target] = values[row, target]
                break


@inner
def compute_target_stats(
    targets: Targets,
    rows: UInt32Array,
    weights: Float64Array,
    stats: TargetStats,
    prototype: Float64Array,
) -> None:
    """Fill `stats` and `prototype`, of shape (outputs,), for `rows`.

    A target that is missing in all `rows` keeps its outputs in `prototype`.
    """
    sums, impurities, output_count = stats.sums, stats.impurities, targets.output_offsets[-1]
    is_classification = targets.is_classification
    fill_zeros(sums)
    fill_zeros(impurities)
    if not is_classification:
        _find_origins(targets.values, rows, stats.origins)
    for i in range(len(rows)):
        row, weight = rows[i], weights[i]
        stats.row_weights[row] = weight
        add_row(targets, stats, row, sums)
        for target in range(0 if is_classification else len(impurities)):
            offset = (targets.values[row, target] - stats.origins[target]) * targets.scales[target]
            impurities[target] += 0.0 if np.isnan(offset) else weight * offset * offset
    for target in range(len(impurities)):
        target_weight, scale = sums[output_count + target], targets.scales[target]
        if target_weight > 0:
            impurity = scale * scale if is_classification else impurities[target] / target_weight
            for output in range(targets.output_offsets[target], targets.output_offsets[target + 1]):
                mean = sums[output] / target_weight
                prototype[output] = (
                    sums[output] if is_classification else stats.origins[target] + mean
                )
                impurity -= (mean * scale) ** 2
            impurities[target] = max(impurity, 0.0)


@inline
def has_missing_targets(targets: Targets, sums: Float64Array) -> bool:
    """Return whether any row in the target sums `sums` has a missing target."""
    has_missing = False
    for target_weight in sums[targets.output_offsets[-1] : -1]:
        has_missing |= target_weight != sums[-1]
    return has_missing
