"""Step 2 of C4.5rules: select the subset of a class's rules with the minimum description length.

Positive rows are those of the class. A subset's cost is the number of bits that encode its rules
(the theory) and the rows that it misclassifies (the exceptions).
"""

import math
from typing import NamedTuple

import numpy as np

from onetrunk.engine.jit.decorators import inline, inner, kernel
from onetrunk.engine.tree.node_array import TOLERANCE
from onetrunk.parallel.worker_pool import raise_if_cancelled
from onetrunk.utils.typing import Array

_MAX_EXHAUSTIVE_RULES = 10  # with at most this many rules, every subset is evaluated
_RESTART_COUNT = 11
_THEORY_WEIGHT = 0.5
_INFEASIBLE_COST = 1e6
_COST_TOLERANCE = 1e-9  # bits; a smaller improvement is rounding error

_POSITIVE, _NEGATIVE, _RULE_BITS, _RULE_COUNT = range(4)  # indices into `RuleCoverage.totals`


class RuleCoverage(NamedTuple):
    """Which rules match which rows, and the state of the current subset."""

    rows: Array  # the rows that each rule matches, concatenated
    row_offsets: Array
    rules: Array  # the rules that match each row, concatenated
    rule_offsets: Array
    weights: Array  # rows x (positive, negative)
    class_weights: Array  # the column sums of `weights`
    rule_bits: Array  # the encoding length of each rule
    is_selected: Array  # by rule
    match_counts: Array  # by row: the number of selected rules that match it
    deltas: Array  # rules x (positive, negative): the change in covered weight on toggling the rule
    totals: Array  # of the subset: covered positive and negative weight, rule bits and rule count


def select_rule_subset(
    matched_rows: list[Array],
    rule_bits: Array,
    is_positive: Array,
    weights: Array,
    rng: np.random.Generator,
) -> Array:
    """Return a boolean mask of the selected rules, given each rule's rows and encoding length."""
    rule_count, rows = len(matched_rows), np.concatenate(matched_rows)
    weights_by_class = np.column_stack([weights * is_positive, weights * ~is_positive])
    coverage = RuleCoverage(
        rows=rows,
        row_offsets=np.cumsum([0, *map(len, matched_rows)]),
        rules=np.empty(len(rows), np.uint32),
        rule_offsets=np.cumsum([0, *np.bincount(rows, minlength=len(weights))]),
        weights=weights_by_class,
        class_weights=weights_by_class.sum(axis=0),
        rule_bits=rule_bits,
        is_selected=np.zeros(rule_count, bool),
        match_counts=np.zeros(len(weights), np.int32),
        deltas=np.zeros((rule_count, 2)),
        totals=np.zeros(4),
    )
    _initialize_coverage(coverage, coverage.rule_offsets.copy())
    if is_exhaustive := rule_count <= _MAX_EXHAUSTIVE_RULES:
        initial_subsets = (np.arange(1 << rule_count)[:, None] >> np.arange(rule_count)) % 2 == 1
    else:
        inclusion_rates = np.linspace(0, 1, _RESTART_COUNT)[:, None]
        initial_subsets = rng.random((_RESTART_COUNT, rule_count)) < inclusion_rates
    best_subset, min_cost = initial_subsets[0], np.inf
    for subset in initial_subsets:
        raise_if_cancelled()
        cost = _search_from_subset(coverage, subset, not is_exhaustive)
        if cost < min_cost - _COST_TOLERANCE:
            best_subset, min_cost = coverage.is_selected.copy(), cost
    return best_subset


@kernel
def _initialize_coverage(coverage: RuleCoverage, write_offsets: Array) -> None:
    """Fill the inverted index `coverage.rules`, and the `deltas` of the empty subset."""
    for rule in range(len(coverage.rule_bits)):
        for row in coverage.rows[coverage.row_offsets[rule] : coverage.row_offsets[rule + 1]]:
            coverage.rules[write_offsets[row]] = rule
            write_offsets[row] += 1
            for label in range(2):
                coverage.deltas[rule, label] += coverage.weights[row, label]


@inline
def _compute_error_bits(weight: float, errors: float, expected_errors: float) -> float:
    """Return the bits that identify `errors` among `weight` rows, given `expected_errors`."""
    if expected_errors <= TOLERANCE:
        return 0.0 if errors <= TOLERANCE else _INFEASIBLE_COST
    if expected_errors >= weight - TOLERANCE:
        return 0.0 if errors >= weight - TOLERANCE else _INFEASIBLE_COST
    error_rate = expected_errors / weight
    return -errors * math.log2(error_rate) - (weight - errors) * math.log2(1 - error_rate)


@inner
def _compute_exception_bits(
    class_weights: Array, true_positives: float, false_positives: float
) -> float:
    """Return the bits that identify a subset's false positives and false negatives."""
    total, covered = class_weights[0] + class_weights[1], true_positives + false_positives
    false_negatives = class_weights[_POSITIVE] - true_positives
    half_errors = (false_positives + false_negatives) / 2
    if covered > total / 2:
        covered_bits = _compute_error_bits(covered, false_positives, half_errors)
        return covered_bits + _compute_error_bits(total - covered, false_negatives, false_negatives)
    covered_bits = _compute_error_bits(covered, false_positives, false_positives)
    return covered_bits + _compute_error_bits(total - covered, false_negatives, half_errors)


@inner
def _toggle_rule(coverage: RuleCoverage, rule: int) -> None:
    """Add `rule` to the subset or remove it, and update the totals and the other rules' deltas."""
    sign = -1 if coverage.is_selected[rule] else 1
    coverage.is_selected[rule] = sign > 0
    for label in range(2):
        coverage.totals[label] += sign * coverage.deltas[rule, label]
    coverage.totals[_RULE_BITS] += sign * coverage.rule_bits[rule]
    coverage.totals[_RULE_COUNT] += sign
    for row in coverage.rows[coverage.row_offsets[rule] : coverage.row_offsets[rule + 1]]:
        other_match_count = coverage.match_counts[row] - (sign < 0)
        coverage.match_counts[row] += sign
        if other_match_count > 1:
            continue
        # With no other selected match, the row changes the delta of every rule that matches it.
        # With one, it changes only that rule's.
        for other in coverage.rules[coverage.rule_offsets[row] : coverage.rule_offsets[row + 1]]:
            if other != rule and (other_match_count == 0 or coverage.is_selected[other]):
                for label in range(2):
                    coverage.deltas[other, label] -= sign * coverage.weights[row, label]


@kernel
def _search_from_subset(coverage: RuleCoverage, subset: Array, should_improve: bool) -> float:
    """Select `subset`, hill-climb from it if `should_improve`, and return the final cost."""
    for rule in range(len(subset)):
        if subset[rule] != coverage.is_selected[rule]:
            _toggle_rule(coverage, rule)
    while True:
        true_positives, false_positives = coverage.totals[_POSITIVE], coverage.totals[_NEGATIVE]
        rule_count = coverage.totals[_RULE_COUNT]
        # The order of the rules carries no information, which saves log2(rule_count!) bits.
        order_bits = math.lgamma(rule_count + 1) / math.log(2)
        theory_cost = _THEORY_WEIGHT * (coverage.totals[_RULE_BITS] - order_bits)
        best_rule = -1
        min_cost = theory_cost + _compute_exception_bits(
            coverage.class_weights, true_positives, false_positives
        )
        addition_bits, removal_bits = math.log2(rule_count + 1), math.log2(max(rule_count, 1))
        for rule in range(len(subset) if should_improve else 0):
            sign, saving = (-1, removal_bits) if coverage.is_selected[rule] else (1, addition_bits)
            cost = theory_cost + _THEORY_WEIGHT * sign * (coverage.rule_bits[rule] - saving)
            delta = coverage.deltas[rule]
            cost += _compute_exception_bits(
                coverage.class_weights,
                true_positives + sign * delta[_POSITIVE],
                false_positives + sign * delta[_NEGATIVE],
            )
            if cost < min_cost - _COST_TOLERANCE:
                best_rule, min_cost = rule, cost
        if best_rule < 0:
            return min_cost
        _toggle_rule(coverage, best_rule)
