"""Fit a sum of smooth effects by updating one at a time against the residuals of the others."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.optimize import isotonic_regression

from onetrunk.engine.histogram.histogram import build_histogram, move_effect
from onetrunk.engine.histogram.smoothing import SCALE_COUNT, allocate_workspace, smooth_effect
from onetrunk.losses.links import apply_inverse_link
from onetrunk.losses.objectives import Loss
from onetrunk.parallel.worker_pool import raise_if_cancelled
from onetrunk.training.scorecard.binned_table import BinnedTable, Region
from onetrunk.utils.typing import Array

# Under a nonlinear link, first-order updates hold for small changes only.
MAX_CHANGE = 1.5  # of one value in one update
MAX_DRIFT = 3.0  # of the scores, before the derivatives are computed again
# The diagonal of the softmax's Hessian understates the curvature between two rival classes.
SOFTMAX_CURVATURE = 1.2
NULL_PROBABILITY = 0.3  # of no effect, before the data are seen
PRIOR_STRENGTH = 3.0  # how many effects the initial prior counts for
OUTLIER_LIMIT = 3.0  # root mean square residuals
_MIN_DISPERSION = 1e-6
_NO_SPACINGS = np.zeros(0)


def _make_initial_prior() -> Array:
    return np.array(
        [NULL_PROBABILITY, *[(1 - NULL_PROBABILITY) / (SCALE_COUNT - 1)] * (SCALE_COUNT - 1)]
    )


@dataclass(eq=False)
class Effect:
    """A function of one feature, or a constant, that is added to the rows of a region.

    A main effect has no region. A segment effect or offset has the region of a trunk node. Any
    other effect is an interaction: a pair if it has a feature, and otherwise a rule.
    """

    feature: int | None
    region: Region
    is_in_trunk: bool
    rows: Array
    values: Array  # (outputs, bins)
    posterior: Array = field(default_factory=lambda: np.zeros(SCALE_COUNT))  # by scale
    evidence: float = 0.0  # the log Bayes factor against no effect
    degrees: float = 0.0  # of freedom
    groups: Array = field(default_factory=lambda: np.zeros(1, int))  # by bin: its line, or -1

    @property
    def is_interaction(self) -> bool:
        return bool(self.region) and not self.is_in_trunk

    @property
    def is_offset(self) -> bool:
        return self.is_in_trunk and self.feature is None


class Backfitter:
    """The effects, and the raw scores and derivatives of the loss that they give."""

    def __init__(self, table: BinnedTable, loss: Loss, directions: list[int]) -> None:
        self.table, self.loss, self.directions = table, loss, directions
        self.intercept = loss.compute_baseline(table.y, table.weights)
        self.scores = np.repeat(self.intercept[:, None], len(table.rows), axis=1)
        self.derivatives = np.empty(self.scores.shape, np.complex128)
        self.curvature = SOFTMAX_CURVATURE if loss.link == "softmax" else 1.0
        self.max_change = math.inf if loss.link == "identity" else MAX_CHANGE
        self.clips_outliers, self.marginal_evidence = False, list[float]()
        self._main_prior, self._regional_prior = _make_initial_prior(), _make_initial_prior()
        self._zero_bins = np.zeros(len(table.rows), table.bins.dtype)
        self._workspace = allocate_workspace(len(table.y), table.shapes[:, 0].max(initial=1))
        self.effects = [self.create_effect(feature) for feature in range(len(table.bins))]
        self.update_derivatives()

    def rank_effects(self) -> None:
        """Record the evidence of each main effect on its own, and put the strongest first.

        Unlike the hashed order of the features, this one survives a small change in the data.
        """
        for effect in self.effects:
            self.estimate(effect, self.build_histogram(effect))
        self.effects.sort(key=lambda effect: -effect.evidence)
        self.marginal_evidence = [effect.evidence for effect in self.effects]

    def copy_to(self, table: BinnedTable) -> Backfitter:
        """Return a fitter with these effects on `table`, which has the same features."""
        fitter = Backfitter(table, self.loss, self.directions)
        fitter.intercept, fitter.scores[:] = self.intercept, self.intercept[:, None]
        fitter.marginal_evidence = self.marginal_evidence
        fitter.effects, fitter._main_prior = [], self._main_prior
        for effect in self.effects:
            rows = table.select_rows(effect.region)
            fitter.effects.append(replace(effect, rows=rows, posterior=effect.posterior.copy()))
            fitter.effects[-1].values = np.zeros_like(effect.values)
            fitter.move(fitter.effects[-1], effect.values.copy())
        fitter.update_derivatives()
        return fitter

    def create_effect(
        self,
        feature: int | None,
        region: Region = (),
        rows: Array | None = None,
        is_in_trunk: bool = False,
    ) -> Effect:
        """Return an effect of 0, which is not yet part of the model. `rows` are the region's."""
        rows = self.table.select_rows(region) if rows is None else rows
        bin_count = 1 if feature is None else self.table.shapes[feature, 1]
        return Effect(feature, region, is_in_trunk, rows, np.zeros((len(self.scores), bin_count)))

    def get_bins(self, effect: Effect) -> Array:
        return self._zero_bins if effect.feature is None else self.table.bins[effect.feature]

    def compute_means(self) -> Array:
        return apply_inverse_link(self.loss.link, self.scores, axis=0)

    def update_derivatives(self) -> None:
        """Compute the exact derivatives, in units of log likelihood."""
        weights, self._drift = self.table.weights, 0.0
        gradients, hessians = self.loss.compute_derivatives(self.table.y, self.scores)
        if not self.loss.is_classification:
            total = weights.sum()
            squares = (gradients * gradients / hessians)[0] @ weights
            if self.clips_outliers:
                limit = OUTLIER_LIMIT * np.sqrt(squares / total * hessians)
                gradients = gradients.clip(-limit, limit)
                squares = (gradients * gradients / hessians)[0] @ weights
            residual_degrees = max(total - sum(e.degrees for e in self.effects), total / 4)
            weights = weights / max(squares / residual_degrees, _MIN_DISPERSION)
        np.multiply(gradients, weights, out=self.derivatives.real)
        # A positive Hessian marks each bin that has rows.
        np.multiply(hessians + 1e-12, weights, out=self.derivatives.imag)

    def build_histogram(self, effect: Effect, rows: Array | None = None) -> Array:
        """Sum the derivatives by the bins of `effect`, over its own rows or over `rows`."""
        rows = effect.rows if rows is None else rows
        return build_histogram(
            self.get_bins(effect), effect.values.shape[1], rows, self.derivatives
        )

    def estimate(self, effect: Effect, histogram: Array) -> Array:
        """Return the posterior mean of `effect`, and record its evidence.

        The gradients of `histogram` are overwritten.
        """
        values = effect.values.copy()
        effect.evidence, effect.degrees = smooth_effect(
            histogram,
            _NO_SPACINGS if effect.feature is None else self.table.spacings[effect.feature],
            self._regional_prior if effect.region else self._main_prior,
            self._workspace,
            values,
            effect.posterior,
        )
        return self.enforce_direction(effect, values, histogram)

    def enforce_direction(self, effect: Effect, values: Array, histogram: Array) -> Array:
        """Make `values` monotonic, in place, if the feature of `effect` is constrained."""
        if effect.feature is not None and (direction := self.directions[effect.feature]):
            ranges = np.s_[0, : self.table.shapes[effect.feature, 0]]
            weights = histogram[ranges].imag + 1e-9
            result = isotonic_regression(values[ranges], weights=weights, increasing=direction > 0)
            values[ranges] = result.x
        return values

    def estimate_contrast(self, effect: Effect, parent_rows: Array) -> Array:
        """Estimate a new `effect` from the difference between its rows and all `parent_rows`.

        Its evidence then allows for the shared effect of its feature, which would adapt to it.
        """
        part, total = self.build_histogram(effect), self.build_histogram(effect, parent_rows)
        part -= part.imag / (total.imag + 1e-9) * (total.real + 1j * part.imag)
        values, weights = self.estimate(effect, part), part.imag + 1e-300
        return values - np.average(values, axis=1, weights=weights, keepdims=True)

    def move(
        self, effect: Effect, target: Array, step: float = 1.0, max_change: float = math.inf
    ) -> None:
        """Move the values of `effect`, and so the scores, toward `target`, which is overwritten."""
        self._drift += move_effect(
            self.get_bins(effect),
            effect.rows,
            effect.values,
            target,
            step,
            max_change,
            self.scores,
            self.derivatives,
            self.curvature,
        )
        if self._drift > MAX_DRIFT and self.loss.link != "identity":
            self.update_derivatives()

    def update(self, effect: Effect, step: float) -> None:
        """Move `effect` by the fraction `step` of the way to its posterior mean."""
        target = self.estimate(effect, self.build_histogram(effect))
        self.move(effect, target, step / self.curvature, self.max_change)

    def add(self, effect: Effect) -> None:
        self.effects.append(effect)
        self.update(effect, 0.7)

    def remove(self, effect: Effect) -> None:
        self.move(effect, np.zeros_like(effect.values))
        self.effects.remove(effect)

    def update_intercept(self) -> None:
        """Take a Newton step in the intercept, and compute the exact derivatives."""
        sums = self.derivatives.sum(axis=1)
        change = (sums.real / sums.imag / self.curvature).clip(-self.max_change, self.max_change)
        self.intercept = self.intercept + change
        self.scores += change[:, None]
        self.update_derivatives()

    def sweep(self, step: float) -> None:
        """Update every effect, then the prior over scales that the main effects share."""
        for effect in self.effects:
            raise_if_cancelled()
            self.update(effect, step)
        counts = sum(e.posterior for e in self.effects if not e.region)
        counts += PRIOR_STRENGTH * self._regional_prior
        self._main_prior = counts / np.sum(counts)
        self.update_intercept()
