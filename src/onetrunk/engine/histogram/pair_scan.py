"""Screen all splits of each feature for a change in the effect of each other feature."""

import math
from typing import Any

import numpy as np

from onetrunk.engine.jit.decorators import inner, kernel, to_unsigned
from onetrunk.utils.typing import Array

MAX_COARSE_BINS = 32
_ONE: Any = np.int64(1)  # a literal would make Numba compile a callee once more
_RIDGE = 1.0  # added to Hessians, so that a few rows give no evidence


def scan_pairs(bins: Array, bin_counts: Array, is_ordered: Array, derivatives: Array) -> Array:
    """Return approximate log Bayes factors of shape (split feature, split, effect feature).

    `bins` (features, rows) is below `MAX_COARSE_BINS`. Split `s` separates the bins up to `s` from
    the rest. For an unordered feature, split `MAX_COARSE_BINS + s` separates bin `s` from the rest.
    """
    scores = np.zeros((len(bins), 2 * MAX_COARSE_BINS, len(bins)))
    joint = np.empty((len(derivatives), MAX_COARSE_BINS**2), np.complex128)
    sums = np.empty((4, len(derivatives), MAX_COARSE_BINS), np.complex128)
    _scan_pairs(bins, bin_counts, is_ordered, derivatives, joint, sums, scores)
    return scores


@inner
def _to_evidence(chi_square: float, degrees: float) -> float:
    """Return the largest log Bayes factor that any variance of a Gaussian prior gives."""
    if chi_square <= degrees + 2:
        return 0.0
    return (chi_square - degrees * (1 + math.log(chi_square / degrees))) / 2


@inner
def _score_contrast(side: Array, totals: Array, count: int, contrast: Array, steps: Array) -> float:
    """Score the difference between the effect on one `side` of a split and on the other.

    The score is the larger of two: for one step, and for independent bins.
    """
    chi_square = degrees = 0.0
    for index in range(count):
        steps[index] = 0
    for output in range(len(side)):
        gradient = hessian = 0.0
        for index in range(count):
            part, total = side[output, index], totals[output, index]
            fraction = part.imag * total.imag
            g, h = part.real - fraction * total.real, part.imag * (1 - fraction)
            contrast[index] = complex(g, h)
            gradient += g
            hessian += h
        inverse = 1 / (hessian + 1e-9)
        level, left_gradient, left_hessian = gradient * inverse, 0.0, 0.0
        for index in range(count):
            h = contrast[index].imag
            g = contrast[index].real - level * h
            left_gradient += g
            left_hessian += h
            variance = left_hessian * (1 - left_hessian * inverse)
            both = 1 / ((variance + _RIDGE) * (h + _RIDGE))  # one division for two quotients
            for_step, for_bin = both * (h + _RIDGE), both * (variance + _RIDGE)
            steps[index] += complex(left_gradient * left_gradient * for_step, variance * for_step)
            chi_square += g * g * for_bin
            degrees += h * (1 - h * inverse) * for_bin
    best = steps[0]
    for index in range(1, count):
        if steps[index].real - steps[index].imag > best.real - best.imag:
            best = steps[index]
    step_evidence = _to_evidence(best.real, best.imag + 1e-9) - (count > 3)
    return max(step_evidence, _to_evidence(chi_square, degrees + 1e-9))


@inner
def _score_splits(
    joint: Array,
    split_stride: int,
    effect_stride: int,
    split_count: int,
    effect_count: int,
    is_ordered: bool,
    sums: Array,
    scores: Array,
) -> None:
    """Score the splits on one axis of a joint histogram against the effect on the other axis."""
    totals, side, contrast, steps = sums[0], sums[1], sums[2, 0], sums[3, 0]
    for output in range(len(joint)):
        for index in range(effect_count):
            total = 0j
            for split in range(split_count):
                total += joint[output, to_unsigned(split * split_stride + index * effect_stride)]
            totals[output, index] = complex(total.real, 1 / (total.imag + 1e-9))
    for is_single in range(1 if is_ordered or split_count < 3 else 2):
        for split in range(split_count - 1 + is_single):
            for output in range(len(joint)):
                for index in range(effect_count):
                    cell = joint[output, to_unsigned(split * split_stride + index * effect_stride)]
                    is_first = is_single or split == 0
                    side[output, index] = cell if is_first else cell + side[output, index]
            score = _score_contrast(side, totals, effect_count, contrast, steps)
            scores[is_single * MAX_COARSE_BINS + split] = score


@kernel
def _scan_pairs(
    bins: Array,
    bin_counts: Array,
    is_ordered: Array,
    derivatives: Array,
    joint: Array,
    sums: Array,
    scores: Array,
) -> None:
    for first in range(len(bins)):
        for second in range(first):
            first_bins, second_bins, width = bins[first], bins[second], bin_counts[second]
            for output in range(len(derivatives)):
                cells, by_row = joint[output], derivatives[output]
                for index in range(bin_counts[first] * width):
                    cells[index] = 0
                for row in range(len(by_row)):
                    cells[to_unsigned(first_bins[row] * width + second_bins[row])] += by_row[row]
            for split, effect, split_stride, effect_stride in (
                (first, second, width, _ONE),
                (second, first, _ONE, width),
            ):
                _score_splits(
                    joint,
                    split_stride,
                    effect_stride,
                    bin_counts[split],
                    bin_counts[effect],
                    is_ordered[split],
                    sums,
                    scores[split, :, effect],
                )
