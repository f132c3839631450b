"""Convert an unpruned tree to an ordered rule list, following Quinlan's C4.5rules (release 8)."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from onetrunk.engine.rules.generalization import (
    find_set_bits,
    generalize_rule,
    make_rule_evaluator,
    pack_bitset,
)
from onetrunk.engine.rules.subset_selection import select_rule_subset
from onetrunk.model.conditions import Condition
from onetrunk.model.node import find_majority_class
from onetrunk.model.rule_list import Rule, RuleList
from onetrunk.model.tree import Tree
from onetrunk.parallel.worker_pool import raise_if_cancelled
from onetrunk.training.training_set import TrainingSet
from onetrunk.utils.typing import Array

_MIN_CONFIDENCE = 0.3  # a rule with a lower confidence is discarded
# Generalization is quadratic in the path length, so longer paths lose implied conditions first.
_MAX_UNMERGED_PATH_LENGTH = 100

type _LeafPath = list[tuple[Condition, Array]]  # each condition with the bitset of its rows


class CandidateRule(NamedTuple):
    """A rule with the indices of the training rows that it matches."""

    rule: Rule
    rows: Array


def _remove_implied_conditions(path: _LeafPath) -> _LeafPath:
    """Keep the last condition of each feature and operator, and every distinct `!=` condition."""
    by_key = {
        (c.feature, c.operator, c.value * (c.operator == "!=")): (c, mask) for c, mask in path
    }
    return list(by_key.values())


def _iterate_leaf_paths(tree: Tree, X_encoded: Array) -> Iterator[tuple[int, _LeafPath]]:
    """Yield the majority class and the path of each leaf with a weight of at least 1."""
    path: _LeafPath = []
    for node in tree.root.walk():
        if node.condition is None or node.size < 1:
            continue
        mask = pack_bitset(node.condition.match_values(X_encoded[:, node.condition.feature]))
        path[node.depth - 1 :] = [(node.condition, mask)]
        if node.is_leaf:
            label, is_long = (
                find_majority_class(node.weights),
                len(path) > _MAX_UNMERGED_PATH_LENGTH,
            )
            yield label, _remove_implied_conditions(path) if is_long else path


def find_candidate_rules(
    tree: Tree, training_set: TrainingSet, confidence: float
) -> list[CandidateRule]:
    """Generalize each leaf's path to a rule, and discard duplicate and inaccurate rules."""
    labels, weights = training_set.targets.labels, training_set.targets.weights
    evaluators = {
        label: make_rule_evaluator(labels == label, weights, confidence)
        for label in np.unique(labels)
    }
    candidates: dict[tuple[int, frozenset[Condition]], CandidateRule] = {}
    for label, path in _iterate_leaf_paths(tree, np.asfortranarray(training_set.X_encoded)):
        raise_if_cancelled()
        if result := generalize_rule(evaluators[label], np.array([mask for _, mask in path])):
            conditions = tuple(path[index][0] for index in result.condition_indices)
            if (key := (label, frozenset(conditions))) not in candidates:
                rule = Rule(conditions, label, 1 - result.pessimistic_error, len(candidates) + 1)
                candidates[key] = CandidateRule(rule, find_set_bits(result.matched_mask))
    return [c for c in candidates.values() if c.rule.confidence >= _MIN_CONFIDENCE]


def _compute_condition_bits(training_set: TrainingSet, redundancy: float) -> Array:
    """Return, for each feature, the bits that encode the feature and one of its outcomes."""
    dataset, weights, outcome_bits = training_set.ranked_dataset, training_set.targets.weights, []
    for column, ranks in zip(dataset.features, dataset.ranks, strict=True):
        if column["is_categorical"]:
            category_weights = np.bincount(ranks, weights)[: column["value_count"]]
            outcome_bits.append(entr(category_weights / weights.sum()).sum() / math.log(2))
        else:
            distinct_count = int(ranks.max()) + 1
            outcome_bits.append(1 + math.log2(distinct_count) / 2 if distinct_count > 1 else 0.0)
    bits = np.array(outcome_bits)
    return entr(bits / (bits.sum() or 1)).sum() / math.log(2) / redundancy + bits


def select_rules(
    candidates: list[CandidateRule],
    training_set: TrainingSet,
    redundancy: float,
    rng: np.random.Generator,
) -> list[list[CandidateRule]]:
    """Return each class's minimum-description-length subset, by descending confidence.

    Classes whose subset is empty are omitted.
    """
    classes, groups = training_set.targets, []
    condition_bits = _compute_condition_bits(training_set, redundancy)
    for label in sorted({rule.label for rule, _ in candidates}):
        class_candidates = [candidate for candidate in candidates if candidate.rule.label == label]
        rule_bits = [
            sum(condition_bits[condition.feature] for condition in rule.conditions)
            - math.lgamma(len(rule.conditions)) / math.log(2)
            for rule, _ in class_candidates
        ]
        matched_rows = [rows for _, rows in class_candidates]
        is_selected = select_rule_subset(
            matched_rows, np.array(rule_bits), classes.labels == label, classes.weights, rng
        )
        if selected := [class_candidates[index] for index in np.flatnonzero(is_selected)]:
            groups.append(sorted(selected, key=lambda candidate: -candidate.rule.confidence))
    return groups


def order_rules(
    groups: list[list[CandidateRule]], training_set: TrainingSet
) -> tuple[list[CandidateRule], int]:
    """Return the rules, class by class with the fewest false positives first, and the default.

    The default class is the majority class of the rows that no rule covers.
    """
    classes, ordered_rules = training_set.targets, []
    remaining_groups = {group[0].rule.label: group for group in groups}
    covered_rows = {
        label: np.unique(np.concatenate([rows for _, rows in group]))
        for label, group in remaining_groups.items()
    }
    false_positives = {
        label: rows[classes.labels[rows] != label] for label, rows in covered_rows.items()
    }
    uncovered_weights = classes.weights.copy()
    while remaining_groups:
        label = min(remaining_groups, key=lambda c: uncovered_weights[false_positives[c]].sum())
        ordered_rules += remaining_groups.pop(label)
        uncovered_weights[covered_rows[label]] = 0
    uncovered, totals = (
        classes.sum_by_class(uncovered_weights),
        classes.sum_by_class(classes.weights),
    )
    return ordered_rules, max(range(len(totals)), key=lambda c: (uncovered[c], totals[c]))


def build_rule_list(
    ordered_rules: list[CandidateRule],
    default_class: int,
    training_set: TrainingSet,
    final_dropping: bool,
) -> RuleList:
    """Return the rule list with the class weights of the training rows that each rule decides.

    With `final_dropping`, first remove, one at a time, the rules that add training errors.
    """
    labels, weights = training_set.targets.labels, training_set.targets.weights
    while True:
        raise_if_cancelled()
        first_match, second_match = np.full((2, len(labels)), len(ordered_rules))
        for index, (_, rows) in reversed(list(enumerate(ordered_rules))):
            second_match[rows], first_match[rows] = first_match[rows], index
        rule_labels = np.array([*(rule.label for rule, _ in ordered_rules), default_class])
        is_correct = rule_labels[first_match] == labels
        is_fallback_correct = rule_labels[second_match] == labels
        errors_removed, errors_added = (
            np.bincount(first_match, weights * row_mask, len(rule_labels))[:-1]
            for row_mask in (is_correct & ~is_fallback_correct, is_fallback_correct & ~is_correct)
        )
        is_harmful = errors_added > errors_removed
        if not (final_dropping and is_harmful.any()):
            break
        index = int(is_harmful.argmax())
        ordered_rules = ordered_rules[:index] + ordered_rules[index + 1 :]
    class_count = len(training_set.schema.targets[0].categories)
    class_weights = np.bincount(
        first_match * class_count + labels, weights, len(rule_labels) * class_count
    )
    return RuleList(
        [rule for rule, _ in ordered_rules],
        default_class,
        class_weights.reshape(-1, class_count),
        np.column_stack([errors_removed, errors_added]),
        training_set.schema,
    )
