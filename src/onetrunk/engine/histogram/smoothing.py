"""Estimate a feature's effect from its histogram, averaged over a grid of Gaussian priors.

A histogram gives the log likelihood `b f - h f² / 2` of each bin's effect `f`, where `h` is the
Hessian and `b` the gradient at `f = 0`. Unordered bins have independent priors. Ordered bins have
a random walk in level and slope, so a Kalman smoother solves them in time linear in the bins.
Each prior is weighted by its marginal likelihood, and so the data choose the amount of shrinkage.
"""

import math

import numpy as np

from onetrunk.engine.jit.decorators import FALSE, inner, kernel
from onetrunk.utils.typing import Array

# The prior variance of an effect about its mean. The first scale means no effect.
SCALES = np.array([0.0, *np.geomspace(1e-4, 30, 11)])
SCALE_COUNT = len(SCALES)
# Each shape's variances: of the level's steps, of the slope's steps, and of the first slope.
# Over positions from 0 to 1, each shape has a variance of about 1 about its mean.
SHAPES = np.array([[5.0, 0.0, 2.0], [0.2, 20.0, 4.0], [0.1, 0.5, 11.0]])
_LEVEL_NOISE, _SLOPE_NOISE, _SLOPE_VARIANCE = (np.outer(v, SCALES).ravel() for v in SHAPES.T)
_PRIOR_COUNT = len(_LEVEL_NOISE)
FLAT_VARIANCE = 100.0  # of the first level
_BINS_PER_LOGARITHM = 16  # a product of so many variance ratios cannot underflow
# Rows of the workspace: the state, then a trace for each bin, then each output's smoothed means.
_STATE_ROWS, _TRACE_ROWS = 9, 5


def allocate_workspace(output_count: int, bin_count: int) -> Array:
    """Return scratch space for effects of up to `bin_count` ordered bins."""
    return np.empty((_STATE_ROWS + (_TRACE_ROWS + output_count) * bin_count, _PRIOR_COUNT))


@inner
def _normalize_posterior(log_likelihoods: Array, prior: Array, posterior: Array) -> float:
    """Turn `log_likelihoods` into weights, and return the log Bayes factor of an effect.

    Weights are added by scale to `posterior`. The factor ignores the prior odds of an effect.
    """
    null, largest = log_likelihoods[0], -np.inf
    for value in log_likelihoods:
        largest = max(largest, value)
    total = effect = effect_prior = 0.0
    for index in range(len(log_likelihoods)):
        scale = index % SCALE_COUNT
        weight = prior[scale] * math.exp(log_likelihoods[index] - largest)
        log_likelihoods[index] = weight
        total += weight
        effect += weight * (scale > 0)
        effect_prior += prior[scale] * (scale > 0)
    for index in range(len(log_likelihoods)):
        log_likelihoods[index] /= total
        posterior[index % SCALE_COUNT] += log_likelihoods[index]
    return math.log(effect / effect_prior) + largest - null


@inner
def _smooth_ranges(
    histogram: Array,
    spacings: Array,
    prior: Array,
    workspace: Array,
    effect: Array,
    posterior: Array,
) -> tuple[float, float]:
    """Fill the first `len(spacings)` bins of `effect`, by a Kalman filter and a backward pass.

    The loops over the priors `p` are vectorized. `v11` and `v12` are the predicted variance of the
    level and its covariance with the slope, and `d` is the distance from the bin before.
    """
    count = len(spacings)
    level, slope, level_variance, covariance = (
        workspace[0],
        workspace[1],
        workspace[2],
        workspace[3],
    )
    slope_variance, product, log_likelihoods, freedom = (
        workspace[4],
        workspace[5],
        workspace[6],
        workspace[7],
    )
    first_mean = _STATE_ROWS + _TRACE_ROWS * count
    for p in range(_PRIOR_COUNT):
        log_likelihoods[p] = freedom[p] = 0.0
    for output in range(len(histogram)):
        for p in range(_PRIOR_COUNT):
            level[p] = slope[p] = covariance[p] = 0.0
            level_variance[p], slope_variance[p], product[p] = FLAT_VARIANCE, _SLOPE_VARIANCE[p], 1
        for index in range(count):
            b, h, d = histogram[output, index].real, histogram[output, index].imag, spacings[index]
            trace = workspace[_STATE_ROWS + _TRACE_ROWS * index :]
            for p in range(_PRIOR_COUNT):
                noise = _SLOPE_NOISE[p] * d
                mean = level[p] + d * slope[p]
                v12 = covariance[p] + d * (slope_variance[p] + noise / 2)
                v11 = level_variance[p] + d * (
                    covariance[p] + v12 - noise * d / 6 + _LEVEL_NOISE[p]
                )
                ratio = 1 / (1 + h * v11)
                residual = b - h * mean
                update = residual * ratio
                trace[0, p], trace[1, p], trace[2, p] = mean, v11, v12
                trace[3, p], trace[4, p] = update, ratio
                level[p], slope[p] = mean + v11 * update, slope[p] + v12 * update
                level_variance[p], covariance[p] = v11 * ratio, v12 * ratio
                slope_variance[p] += noise - v12 * v12 * h * ratio
                log_likelihoods[p] += (mean * (b + residual) + v11 * residual * update) / 2
                product[p] *= ratio
                freedom[p] += 1 - ratio
            if (index + 1) % _BINS_PER_LOGARITHM == 0 or index == count - 1:
                for p in range(_PRIOR_COUNT):
                    log_likelihoods[p] += math.log(product[p]) / 2
                    product[p] = 1.0
        for p in range(_PRIOR_COUNT):
            level[p] = slope[p] = 0.0  # From here on, the backward recursion's two multipliers.
        for index in range(count - 1, -1, -1):
            h, d = histogram[output, index].imag, spacings[index]
            trace = workspace[_STATE_ROWS + _TRACE_ROWS * index :]
            means = workspace[first_mean + output * count + index]
            for p in range(_PRIOR_COUNT):
                multiplier = trace[3, p] + trace[4, p] * (level[p] - h * trace[2, p] * slope[p])
                means[p] = trace[0, p] + trace[1, p] * multiplier + trace[2, p] * slope[p]
                level[p], slope[p] = multiplier, slope[p] + d * multiplier
    evidence = _normalize_posterior(log_likelihoods, prior, posterior)
    degrees = 0.0
    for output in range(len(histogram)):
        for index in range(count):
            effect[output, index] = 0.0
    for p in range(_PRIOR_COUNT):
        weight = log_likelihoods[p]
        if weight > 1e-4:
            # A smoother's trace is about half of the sum of the filter's gains.
            degrees += weight * (freedom[p] - freedom[0]) / 2
            for output in range(len(histogram)):
                for index in range(count):
                    mean = workspace[first_mean + output * count + index, p]
                    effect[output, index] += weight * mean
    return evidence, degrees


@inner
def _shrink_values(
    histogram: Array,
    start: int,
    has_level: bool,
    prior: Array,
    workspace: Array,
    effect: Array,
    posterior: Array,
) -> tuple[float, float]:
    """Fill the bins of `effect` from `start` on, shrunk to a common level or else to 0."""
    log_likelihoods, product, total, precision = (
        workspace[0],
        workspace[1],
        workspace[2],
        workspace[3],
    )
    for p in range(SCALE_COUNT):
        log_likelihoods[p] = 0.0
    for output in range(len(histogram)):
        for p in range(SCALE_COUNT):
            product[p], total[p], precision[p] = 1.0, 0.0, 1 / FLAT_VARIANCE
        for index in range(start, histogram.shape[1]):
            b, h = histogram[output, index].real, histogram[output, index].imag
            for p in range(SCALE_COUNT):
                ratio = 1 / (1 + h * SCALES[p])
                log_likelihoods[p] += SCALES[p] * b * b * ratio / 2
                product[p] *= ratio
                total[p] += b * ratio
                precision[p] += h * ratio
            if (index + 1) % _BINS_PER_LOGARITHM == 0:
                for p in range(SCALE_COUNT):
                    log_likelihoods[p] += math.log(product[p]) / 2
                    product[p] = 1.0
        for p in range(SCALE_COUNT):
            level = total[p] / precision[p] if has_level else 0.0
            determinant = product[p] / precision[p] if has_level else product[p]
            log_likelihoods[p] += (level * total[p] + math.log(determinant)) / 2
            workspace[_STATE_ROWS + output, p] = level
    evidence = _normalize_posterior(log_likelihoods[:SCALE_COUNT], prior, posterior)
    degrees = 0.0
    for output in range(len(histogram)):
        levels = workspace[_STATE_ROWS + output]
        for index in range(start, histogram.shape[1]):
            b, h, mean = histogram[output, index].real, histogram[output, index].imag, 0.0
            for p in range(SCALE_COUNT):
                weight = log_likelihoods[p] / (1 + h * SCALES[p])
                mean += weight * (levels[p] + SCALES[p] * b)
                degrees += weight * h * SCALES[p]
            effect[output, index] = mean
    return evidence, degrees


@kernel
def smooth_effect(
    histogram: Array,
    spacings: Array,
    prior: Array,
    workspace: Array,
    effect: Array,
    posterior: Array,
) -> tuple[float, float]:
    """Replace `effect` by its posterior mean. Return the log Bayes factor and degrees of freedom.

    `histogram` holds the derivatives at `effect`; its gradients are overwritten. `spacings` has
    each ordered bin's distance from the one before. `prior` and `posterior` are by scale. The level
    of an effect is hardly shrunk, unless it has just one bin.
    """
    output_count, bin_count = histogram.shape
    range_count, unordered_hessian = len(spacings) * (len(spacings) > 1), 0.0
    for scale in range(SCALE_COUNT):
        posterior[scale] = 0.0
    for output in range(output_count):
        for index in range(bin_count):
            histogram[output, index] += histogram[output, index].imag * effect[output, index]
            unordered_hessian += histogram[output, index].imag * (index >= range_count)
    if not range_count:
        has_level = bin_count > 1
        return _shrink_values(
            histogram, range_count, has_level, prior, workspace, effect, posterior
        )
    evidence, degrees = _smooth_ranges(histogram, spacings, prior, workspace, effect, posterior)
    # Missing and special values are shrunk to the mean of the ranges, which bin 0 holds meanwhile.
    for output in range(output_count):
        total = 0j
        for index in range(range_count):
            total += histogram[output, index]
        level = total.real / (total.imag + 1 / FLAT_VARIANCE)
        histogram[output, 0] = complex(level, histogram[output, 0].imag)
        for index in range(range_count, bin_count):
            histogram[output, index] -= level * histogram[output, index].imag
            effect[output, index] = 0.0
    if unordered_hessian:
        more_evidence, more_degrees = _shrink_values(
            histogram, range_count, FALSE, prior, workspace, effect, workspace[_STATE_ROWS - 1]
        )
        evidence, degrees = evidence + max(more_evidence, 0.0), degrees + more_degrees
    for output in range(output_count):
        for index in range(range_count, bin_count):
            effect[output, index] += histogram[output, 0].real
    return evidence, degrees
