"""Find a leaf's best split from its histograms.

The gain is measured around the leaf's own mean gradient, `d² (1 / (h₁ + λ) + 1 / (h₂ + λ))`, where
`d` is one side's gradient in excess of that mean. Unlike the usual difference of three terms, it
does not cancel in float32.
"""

from typing import Any, NamedTuple

import numpy as np

from onetrunk.engine.boosting.state import BoostingState, KernelParams
from onetrunk.engine.jit.decorators import inline, inner, to_unsigned
from onetrunk.utils.typing import Array, Record

_INDEX_MASK = 0xFF  # A gain's lowest bits hold its bin, so an integer maximum finds both.
_MIN_HESSIAN = 1e-3
_CATEGORY_PRIOR_ROWS = 10
_MAX_UNSMOOTHED_CATEGORIES = 4


class LeafLimits(NamedTuple):
    """A leaf's sums and limits, in fixed-point units."""

    hessian: Any  # float32, as are the next four
    mean: Any
    min_hessian: Any
    l2: Any
    row_hessian: Any  # the mean over the rows


@inline
def get_gradient(packed: int) -> Any:
    return np.float32(np.int32(packed >> 32))


@inline
def get_hessian(packed: int) -> Any:
    return np.float32(np.int32(packed))


@inline
def _compute_gain(side: int, limits: LeafLimits, direction: Any) -> Any:
    """Return the gain of splitting off `side`, or 0. With a `direction`, it is the lower side."""
    hessian = get_hessian(side)
    excess, rest = get_gradient(side) - limits.mean * hessian, limits.hessian - hessian
    left, right = hessian + limits.l2, rest + limits.l2
    gain = excess * excess * (left + right) / (left * right)
    is_valid = (hessian >= limits.min_hessian) & (rest >= limits.min_hessian)
    return gain if is_valid & (excess * direction <= 0) else np.float32(0)


@inline
def _scan_thresholds(cumulative: Array, extra: int, limits: LeafLimits, direction: int) -> Any:
    """Return the largest gain of a prefix plus `extra`, with its last bin in the low bits."""
    best, sign = np.int32(0), np.float32(direction)
    for index in range(len(cumulative)):
        gain = np.float32(_compute_gain(cumulative[index] + extra, limits, sign))
        best = max(best, np.int32(gain.view(np.int32) & ~_INDEX_MASK | _INDEX_MASK - index))
    return best


@inline
def _find_threshold(cumulative: Array, direction: int, limits: LeafLimits, best: Record) -> None:
    """Try each threshold with the missing values on either side, and those alone on one side."""
    last_range, total = len(cumulative) - 2, cumulative[-1]
    missing, packed, is_missing_left = total - cumulative[last_range], np.int32(0), False
    for side in range(1 + (missing != 0)):
        found = _scan_thresholds(cumulative[: -1 - side], side * missing, limits, direction)
        if found > packed:
            packed, is_missing_left = found, side == 1
    best.gain = np.int32(packed & ~_INDEX_MASK).view(np.float32)
    if best.gain > 0:
        index = end = _INDEX_MASK - (packed & _INDEX_MASK)
        while index and cumulative[index - 1] == cumulative[end]:
            index -= 1
        while end < last_range - 1 and cumulative[end + 1] == cumulative[index]:
            end += 1
        if not missing:
            is_missing_left = 2 * get_hessian(cumulative[index]) > limits.hessian
        # Of thresholds that divide the leaf's rows alike, take the middle one.
        best.first_bin = last_range + 1 if end == last_range else (index + end) // 2 + 1
        best.last_bin = last_range + 1 - is_missing_left
        best.moved_sum = total - cumulative[index] - missing * is_missing_left


@inline
def _sort_keys(keys: Array) -> None:
    """Shell sort."""
    for gap in (23, 10, 4, 1):
        for index in range(gap, len(keys)):
            key, position = keys[index], index
            while position >= gap and keys[to_unsigned(position - gap)] > key:
                keys[to_unsigned(position)] = keys[to_unsigned(position - gap)]
                position -= gap
            keys[to_unsigned(position)] = key


@inner
def _find_category_set(
    sums: Array, feature: Record, limits: LeafLimits, keys: Array, best: Record
) -> None:
    """Sort the categories by their smoothed mean gradient into `keys`, and scan from both ends.

    `best.first_bin` and `best.last_bin` are set to the positions in `keys` of those that move.
    """
    count, prior = 0, np.float32(_CATEGORY_PRIOR_ROWS) * limits.row_hessian
    is_few = len(sums) <= _MAX_UNSMOOTHED_CATEGORIES + 1
    for index in range(len(sums) - feature.is_partial):
        hessian = get_hessian(sums[index])
        if hessian > (0 if is_few else prior / 2):
            mean = np.float32(
                (get_gradient(sums[index]) - limits.mean * hessian) / (hessian + prior)
            )
            bits = np.int64(mean.view(np.int32))
            keys[count] = (bits if bits >= 0 else -(bits & 0x7FFFFFFF)) << 8 | index
            count += 1
    _sort_keys(keys[:count])
    l2 = limits.l2 if is_few else limits.l2 + prior
    limits = LeafLimits(limits.hessian, limits.mean, limits.min_hessian, l2, limits.row_hessian)
    best.gain = 0.0
    for is_reversed in range(2):
        side = 0
        for length in range(1, (count + 1) // 2 + 1):
            position = count - length if is_reversed else length - 1
            side += sums[keys[position] & _INDEX_MASK]
            gain = _compute_gain(side, limits, np.float32(0))
            if gain > best.gain:
                best.gain, best.moved_sum = gain, side
                best.first_bin = position if is_reversed else 0
                best.last_bin = count - 1 if is_reversed else position


@inline
def make_limits(leaf: Record, params: KernelParams, hessian_scale: float) -> LeafLimits:
    """Row counts are estimated from Hessians, which saves a third sum in every bin."""
    hessian = get_hessian(leaf.sum)
    row_hessian = hessian / leaf.row_count
    min_hessian = max((params.min_leaf_rows - 0.5) * row_hessian, _MIN_HESSIAN * hessian_scale, 1.0)
    return LeafLimits(
        hessian,
        get_gradient(leaf.sum) / hessian,
        np.float32(min_hessian),
        np.float32(params.l2 * hessian_scale),
        np.float32(row_hessian),
    )


@inner
def try_feature(
    state: BoostingState,
    thread: int,
    leaf: int,
    index: int,
    sums: Array,
    limits: LeafLimits,
) -> None:
    """Replace the thread's candidate for `leaf` if feature `index` has a better split."""
    feature, best = state.features[index], state.candidates[thread, leaf]
    trial, keys = state.candidates[thread, -1], state.sort_keys[thread]
    if feature.is_categorical:
        _find_category_set(sums, feature, limits, keys, trial)
    else:
        _find_threshold(sums, feature.direction, limits, trial)
    if trial.gain > best.gain:
        trial.feature = index
        state.candidates[thread, leaf] = trial
        if feature.is_categorical:
            mask = state.candidate_masks[thread, leaf]
            for position in range(len(mask)):
                mask[position] = False
            for position in range(trial.first_bin, trial.last_bin + 1):
                mask[keys[position] & _INDEX_MASK] = True
