"""The stages of a scorecard's fit, from an encoded table to a card and its trunk."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from onetrunk.exceptions import ParameterError
from onetrunk.losses.objectives import Loss
from onetrunk.model.boosting.model import BoostedModel
from onetrunk.model.intervals import IntervalCalibration
from onetrunk.model.scorecard.card import Scorecard
from onetrunk.model.tree import Tree
from onetrunk.parallel.worker_pool import WorkerPool
from onetrunk.training.scorecard.assembly import CardAssembler
from onetrunk.training.scorecard.backfitting import Backfitter
from onetrunk.training.scorecard.binned_table import BinnedTable, create_binned_table
from onetrunk.training.scorecard.calibration import calibrate_intervals
from onetrunk.training.scorecard.column_binning import bin_columns
from onetrunk.training.scorecard.dataset import AdditiveDataset
from onetrunk.training.scorecard.interaction_search import add_interactions
from onetrunk.training.scorecard.params import ScorecardParams
from onetrunk.training.scorecard.screening import PairScreen
from onetrunk.training.scorecard.steps import count_lines, discretize_effects
from onetrunk.training.scorecard.trunk import TrunkNode, convert_trunk, create_fixed_trunk
from onetrunk.training.scorecard.trunk_search import add_segment_effects, extend_trunk, prune_trunk

MAX_SEARCH_ROWS = 100_000  # the terms are chosen on so many rows, and their lines fitted on all
# Small first steps let correlated features share an effect.
FIRST_STEPS = (0.15, 0.25, 0.35, 0.5, 0.6, 0.7)
STEP = 1.0
MAX_ROUNDS = 10
MIN_KEPT_EVIDENCE = 1.0
# A line must lower the loss by this fraction, and by at least so many nats.
RELATIVE_LINE_COST, MIN_LINE_COST = 2.5e-4, 0.05
# Weak lines help where there is some signal. Where there may be none, a line must gain more.
MIN_SIGNAL_EVIDENCE, NOISE_LINE_COST = 2.0, 1.0
# The log link reads less easily, so it must lower the squared error by this fraction.
LOG_LINK_MARGIN = 0.01
FINAL_SWEEPS = 2


class AdditiveFit(NamedTuple):
    predictor: Scorecard | BoostedModel
    trunk: Tree
    loss: Loss
    intervals: IntervalCalibration | None


def fit_scorecard(
    dataset: AdditiveDataset,
    losses: Sequence[Loss],
    params: ScorecardParams,
    workers: WorkerPool,
    calibrate: bool = True,
) -> AdditiveFit:
    """Fit a card and its trunk, under that of `losses` whose main effects fit best.

    With `calibrate`, a numeric target also gets prediction intervals.
    """
    trunk_columns = params.fixed_splits["feature"].tolist()
    is_constant = not (np.ptp(dataset.y, axis=1).any() or trunk_columns)
    table = create_binned_table(
        [] if is_constant else bin_columns(dataset, params, workers),
        dataset.y,
        dataset.compute_effective_weights(),
        np.ones(len(dataset.weights)) if dataset.counts is None else dataset.counts,
        trunk_columns,
    )
    directions = [params.directions.get(index, 0) for index in table.column_indices]
    fitter = _select_fitter([_fit_main_effects(table, loss, directions) for loss in losses], table)
    root, loss, intervals = _search_terms(fitter, params), fitter.loss, None
    y, target_scale = loss.standardize(table.y, table.weights)
    if calibrate and not loss.is_classification:
        intervals = calibrate_intervals(
            fitter, table.y[0], target_scale, _compute_line_cost(fitter)
        )
    if len(table.rows) > MAX_SEARCH_ROWS:
        fitter = fitter.copy_to(replace(table, y=y))
    _fit_lines(fitter, root, params)
    card = CardAssembler(fitter, root, dataset.schema, target_scale.scale).assemble()
    card = card.shift_intercept(np.array([target_scale.shift]))
    return _finish_fit(card, root, table, dataset, params, loss)._replace(intervals=intervals)


def fit_intercept(dataset: AdditiveDataset, loss: Loss, params: ScorecardParams) -> AdditiveFit:
    """Return the card that has only an intercept."""
    weights, counts = dataset.weights, dataset.counts
    row_counts = np.array([len(weights) if counts is None else counts.sum()], float)
    mean = np.average(dataset.y, axis=1, weights=weights, keepdims=True)
    table = BinnedTable([], [], [], np.empty((0, 1), np.uint8), mean, row_counts, row_counts)
    card = Scorecard(
        dataset.schema, loss.link, loss.compute_baseline(dataset.y, weights), (), row_counts
    )
    return _finish_fit(card, TrunkNode(), table, dataset, params, loss)


def _finish_fit(
    card: Scorecard,
    root: TrunkNode,
    table: BinnedTable,
    dataset: AdditiveDataset,
    params: ScorecardParams,
    loss: Loss,
) -> AdditiveFit:
    classes, y = dataset.classes, table.y
    card = replace(
        card, classes=classes, point_scale=dataset.point_scale, directions=params.directions
    )
    if classes:
        y = np.zeros((len(dataset.schema.targets[0].categories), len(table.rows)))
        y[list(classes)] = np.vstack([1 - table.y, table.y]) if len(classes) == 2 else table.y
    return AdditiveFit(card, convert_trunk(root, table, y, dataset.schema), loss, None)


def _fit_main_effects(table: BinnedTable, loss: Loss, directions: list[int]) -> Backfitter:
    sample = replace(table, y=loss.standardize(table.y, table.weights)[0])
    if len(table.rows) > MAX_SEARCH_ROWS:
        sample = sample.take_rows(table.rows[:MAX_SEARCH_ROWS])
    fitter = Backfitter(sample, loss, directions)
    fitter.rank_effects()
    for step in FIRST_STEPS:
        fitter.sweep(step)
    return fitter


def _select_fitter(fitters: list[Backfitter], table: BinnedTable) -> Backfitter:
    """Return the only fitter, or the better of one with the identity and one with the log link."""
    if len(fitters) == 1:
        return fitters[0]
    identity, log = fitters
    scale, mean = identity.loss.standardize(table.y, table.weights)[1]
    y = table.y[0, : len(identity.table.rows)] / mean
    means = 1 + identity.compute_means()[0] * scale / mean, log.compute_means()[0]
    identity_error, log_error = ((y - mean) ** 2 @ log.table.weights for mean in means)
    # The log link also has the merit of predicting no negative value.
    margin = -LOG_LINK_MARGIN if means[0].min() < 0 else LOG_LINK_MARGIN
    return log if log_error < identity_error * (1 - margin) else identity


def _has_signal(fitter: Backfitter) -> bool:
    """Return whether the effects together are clear evidence against pure noise."""
    regional = (effect.evidence for effect in fitter.effects if effect.region)
    evidence = np.array([0.0, *fitter.marginal_evidence, *regional])
    # The log Bayes factors for "about half of the effects are real" and for "one is".
    many = (np.logaddexp(0, evidence) - math.log(2)).sum()
    return max(many, evidence.max() - math.log(len(evidence))) > MIN_SIGNAL_EVIDENCE


def _compute_line_cost(fitter: Backfitter) -> float:
    """Return the gain in nats that a line must make. For a number, nats per row are relative."""
    weights = fitter.table.weights
    total_loss = weights.sum()
    if fitter.loss.is_classification:
        means = fitter.compute_means()
        entropies = entr(means).sum(axis=0) + (entr(1 - means[0]) if len(means) == 1 else 0)
        total_loss = entropies @ weights
    min_cost = MIN_LINE_COST if _has_signal(fitter) else NOISE_LINE_COST
    return max(min_cost, RELATIVE_LINE_COST * float(total_loss))


def _search_terms(fitter: Backfitter, params: ScorecardParams) -> TrunkNode:
    """Add the trunk, the segment effects and the interactions to `fitter`. Return the trunk."""
    root, max_segments = TrunkNode(), 1 + min(params.trunk_size, params.max_lines // 10)
    if params.fixed_trunk is not None:
        root, max_segments = create_fixed_trunk(fitter.table, params.fixed_trunk), 0
        for node in list(root.walk())[1:]:
            fitter.add(fitter.create_effect(None, node.region, is_in_trunk=True))
    if len(fitter.table.bins) < 2:
        return root
    # Outliers would buy terms of their own. The values of the terms are fitted without clipping.
    fitter.clips_outliers = True
    fitter.sweep(STEP)
    screen, line_cost = PairScreen(fitter), _compute_line_cost(fitter)
    while len(root.leaves) < max_segments:
        rule_count = sum(effect.is_interaction for effect in fitter.effects)
        allow_rule = rule_count < min(params.max_interactions, MAX_ROUNDS)
        if not extend_trunk(screen, root, line_cost, allow_rule):
            break
        fitter.sweep(STEP)
        fitter.sweep(STEP)
    for _ in range(MAX_ROUNDS):
        added_count = add_segment_effects(screen, root, line_cost)
        added_count += add_interactions(screen, line_cost, params.max_interactions)
        if added_count:
            fitter.sweep(STEP)
            fitter.sweep(STEP)
        for effect in list(fitter.effects):
            if effect.region and not effect.is_offset and effect.evidence < MIN_KEPT_EVIDENCE:
                fitter.remove(effect)
        if added_count < 2:
            break
    fitter.clips_outliers = False
    return root


def _fit_lines(fitter: Backfitter, root: TrunkNode, params: ScorecardParams) -> None:
    """Replace the effects by lines, and raise the cost of a line until they fit `max_lines`."""
    fitter.update_derivatives()
    for _ in range(FINAL_SWEEPS):
        fitter.sweep(STEP)
    line_cost, table = _compute_line_cost(fitter), fitter.table
    fixed_features = [
        f for f, index in enumerate(table.column_indices) if index in params.bin_edges
    ]
    discretize_effects(fitter, line_cost, fixed_features)
    while True:
        discretize_effects(fitter, line_cost, fixed_features)
        if params.fixed_trunk is None and (offsets := prune_trunk(root, fitter.effects)):
            for offset in offsets:
                fitter.remove(offset)
            continue
        trunk_lines = 1 + (len(root.leaves) if root.children else 0)
        line_count = trunk_lines + sum(map(count_lines, fitter.effects))
        if line_count <= params.max_lines:
            break
        fixed_effects = (e for e in fitter.effects if not e.region and e.feature in fixed_features)
        if line_count == (required := trunk_lines + sum(map(count_lines, fixed_effects))):
            raise ParameterError(
                f"max_lines={params.max_lines} is too few: the intercept, trunk and bin_edges "
                f"need {required} lines"
            )
        excess = line_count - params.max_lines
        line_cost *= 1.05 + min(0.6, 1.5 * excess / max(params.max_lines, 60))
    fitter.update_intercept()
