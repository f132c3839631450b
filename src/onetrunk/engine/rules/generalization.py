"""Step 1 of C4.5rules: remove the conditions of a rule that do not reduce its estimated error.

A set of rows is a bitset, with 64 rows in each word.
"""

import math
from typing import NamedTuple

import numpy as np

from onetrunk.engine.jit.decorators import inner, kernel
from onetrunk.engine.jit.intrinsics import count_bits
from onetrunk.engine.tree.node_array import TOLERANCE
from onetrunk.utils.typing import Array

# C4.5 release 8 interpolates the normal quantile in this table; an exact one gives other rules.
_CONFIDENCES = (0, 0.001, 0.005, 0.01, 0.05, 0.10, 0.20, 0.40, 1)
_QUANTILES = (4.0, 3.09, 2.58, 2.33, 1.65, 1.28, 0.84, 0.25, 0)


class RuleEvaluator(NamedTuple):
    """The inputs of the error estimate for rules that predict one class."""

    all_rows_mask: Array
    negative_mask: Array  # the rows of the other classes
    weights: Array  # by row; empty if all are 1
    baseline_error: float  # the error rate of a rule with no conditions
    confidence: float
    z: float  # the normal quantile for `confidence`


class GeneralizedRule(NamedTuple):
    """The result of `generalize_rule`."""

    condition_indices: Array  # the conditions that remain
    pessimistic_error: float
    matched_mask: Array  # the bitset of the rows that satisfy them


def pack_bitset(flags: Array) -> Array:
    """Pack a boolean array into uint64 words, padded with zeros."""
    packed = np.zeros(-(-len(flags) // 64) * 8, np.uint8)
    packed[: -(-len(flags) // 8)] = np.packbits(flags, bitorder="little")
    return packed.view("<u8")


def find_set_bits(bitset: Array) -> Array:
    """Return the indices of the bits that are set, as uint32."""
    flags = np.unpackbits(bitset.view(np.uint8), bitorder="little").view(bool)
    return np.flatnonzero(flags).astype(np.uint32)


def make_rule_evaluator(is_positive: Array, weights: Array, confidence: float) -> RuleEvaluator:
    """Return the evaluator for the class of the rows where `is_positive` is true."""
    return RuleEvaluator(
        all_rows_mask=pack_bitset(np.ones_like(is_positive)),
        negative_mask=pack_bitset(~is_positive),
        weights=weights[:0] if (weights == 1).all() else weights,
        baseline_error=float(1 - (weights[is_positive].sum() + 1) / (weights.sum() + 2)),
        confidence=float(confidence),
        z=float(np.interp(confidence, _CONFIDENCES, _QUANTILES)),
    )


def generalize_rule(evaluator: RuleEvaluator, condition_masks: Array) -> GeneralizedRule | None:
    """Greedily remove conditions, given the bitset of each (conditions x words).

    Return None if no condition remains, or if the error is not below the baseline error.
    """
    indices, suffix_masks = np.arange(len(condition_masks)), np.empty_like(condition_masks)
    matched_mask = np.empty(condition_masks.shape[1], np.uint64)
    condition_count, error = _remove_conditions(
        evaluator, condition_masks, indices, suffix_masks, matched_mask, np.empty_like(matched_mask)
    )
    if condition_count and error < evaluator.baseline_error:
        return GeneralizedRule(indices[:condition_count], error, matched_mask)
    return None


@inner
def _compute_error_rates(evaluator: RuleEvaluator, row_mask: Array) -> tuple[float, float]:
    """Return the observed and the pessimistic error rate of a rule that matches `row_mask`."""
    row_count = error_count = 0
    for i in range(len(row_mask)):
        row_count += count_bits(row_mask[i])
        error_count += count_bits(row_mask[i] & evaluator.negative_mask[i])
    total_weight, error_weight = float(row_count), float(error_count)
    if len(evaluator.weights):
        total_weight = error_weight = 0.0
        for i in range(len(row_mask)):
            word = row_mask[i]
            while word:
                high_bits = word & (word - np.uint64(1))  # all but the lowest set bit
                weight = evaluator.weights[64 * i + count_bits((word ^ high_bits) - np.uint64(1))]
                total_weight += weight
                error_weight += weight if (word ^ high_bits) & evaluator.negative_mask[i] else 0.0
                word = high_bits
    if row_count == 0:
        return 0.0, evaluator.baseline_error
    if error_count == 0:
        return 0.0, 1 - evaluator.confidence ** (1 / total_weight)
    if error_weight + 0.5 > total_weight - TOLERANCE:
        return error_weight / total_weight, 1.0
    # The upper bound of the Wilson interval, with a continuity correction.
    errors, z_squared = error_weight + 0.5, evaluator.z * evaluator.z
    margin = evaluator.z * math.sqrt(errors * (1 - errors / total_weight) + z_squared / 4)
    upper_bound = (errors + z_squared / 2 + margin) / (total_weight + z_squared)
    return error_weight / total_weight, upper_bound


@kernel
def _remove_conditions(
    evaluator: RuleEvaluator,
    condition_masks: Array,
    condition_indices: Array,
    suffix_masks: Array,
    prefix_mask: Array,
    reduced_mask: Array,
) -> tuple[int, float]:
    """Return the number of remaining conditions and their pessimistic error rate.

    On return, `condition_indices` starts with those conditions, and `prefix_mask` holds the rows
    that satisfy them.
    """
    condition_count, word_count = len(condition_indices), len(prefix_mask)
    while condition_count:
        # The rule without condition i matches the intersection of prefix i and suffix i.
        for word in range(word_count):
            all_rows = evaluator.all_rows_mask[word]
            prefix_mask[word] = suffix_masks[condition_count - 1, word] = all_rows
        for i in range(condition_count - 1, 0, -1):
            condition_mask = condition_masks[condition_indices[i]]
            suffix_mask, extended_mask = suffix_masks[i], suffix_masks[i - 1]
            for word in range(word_count):
                extended_mask[word] = suffix_mask[word] & condition_mask[word]
        removed_index, min_observed_error, min_error = 0, np.inf, np.inf
        for i in range(condition_count):
            condition_mask, suffix_mask = condition_masks[condition_indices[i]], suffix_masks[i]
            for word in range(word_count):
                reduced_mask[word] = prefix_mask[word] & suffix_mask[word]
            for word in range(word_count):
                prefix_mask[word] &= condition_mask[word]
            observed_error, error = _compute_error_rates(evaluator, reduced_mask)
            min_observed_error = min(min_observed_error, observed_error)
            if error <= min_error:
                removed_index, min_error = i, error
        observed_error, error = _compute_error_rates(evaluator, prefix_mask)
        if min_error > error and min_observed_error > observed_error:
            return condition_count, error
        condition_count -= 1
        for i in range(removed_index, condition_count):
            condition_indices[i] = condition_indices[i + 1]
    return 0, 1.0
