"""Calibrate a scorecard's prediction intervals on rows that its lines were not fitted on."""

import numpy as np

from onetrunk.losses.links import apply_inverse_link
from onetrunk.losses.objectives import TargetScale
from onetrunk.model.intervals import IntervalCalibration
from onetrunk.training.scorecard.backfitting import Backfitter
from onetrunk.training.scorecard.steps import discretize_effects
from onetrunk.utils.typing import Array

_FOLD_COUNT = 4
_MIN_HELD_OUT_ROWS = 1500  # Further folds are skipped: the coverage is then known to within 1%.
_SWEEP_COUNT = 2


def calibrate_intervals(
    fitter: Backfitter, y_true: Array, target_scale: TargetScale, line_cost: float
) -> IntervalCalibration | None:
    """Refit the effects of `fitter` without each fold in turn. Return None for too few rows.

    The terms are not searched again, which would multiply the time of a fit. That flatters the
    residuals about as much as the smaller training sets harm them.
    """
    table, held_out, scores = fitter.table, list[Array](), list[Array]()
    if len(table.rows) < 2 * _FOLD_COUNT:
        return None
    for fold in range(_FOLD_COUNT):
        is_held_out = table.rows % _FOLD_COUNT == fold
        trial = fitter.copy_to(table.take_rows(np.flatnonzero(~is_held_out)))
        for _ in range(_SWEEP_COUNT):
            trial.sweep(1.0)
        discretize_effects(trial, line_cost, ())
        held_out.append(np.flatnonzero(is_held_out))
        scores.append(trial.copy_to(table.take_rows(held_out[-1])).scores[0])
        if sum(map(len, held_out)) >= _MIN_HELD_OUT_ROWS:
            break
    rows, raw_scores = np.concatenate(held_out), np.concatenate(scores)
    y_pred = apply_inverse_link(
        fitter.loss.link, raw_scores * target_scale.scale + target_scale.shift
    )
    return IntervalCalibration.from_predictions(y_true[rows], y_pred, table.weights[rows])
