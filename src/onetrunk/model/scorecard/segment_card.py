"""Reduce a scorecard to the terms that apply to the rows of one segment."""

from collections import defaultdict
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from onetrunk.model.scorecard.terms import Line, Term, ValueSet
from onetrunk.utils.typing import Array

if TYPE_CHECKING:
    from onetrunk.model.scorecard.card import Scorecard


def flatten_terms(card: Scorecard, segment: int) -> tuple[Array, tuple[Term, ...]]:
    """Return the intercept and the terms for `segment`, numbered from 1."""
    if card.segment_count == 1:
        return card.intercept, card.terms
    offsets, *others = card.terms
    offset = offsets.lines[segment - 1]
    domain = {condition.feature: condition for condition in offset.conditions}

    def is_possible(condition: ValueSet) -> bool:
        values = card.feature_bins[condition.feature].representatives
        limit = domain.get(condition.feature, condition)
        return bool((condition.contains(values) & limit.contains(values)).any())

    groups = defaultdict[object, list[Term]](list)
    for term in others:
        if term.segments is None or segment in term.segments:
            groups[term if term.feature is None else term.feature].append(term)
    terms = []
    for first, *rest in groups.values():
        if rest or first.kind == "segment_effect":
            lines = _merge_lines(card, [first, *rest], segment)
            first = Term("main_effect", (), first.feature)
        else:
            lines = [replace(n, row_counts=n.row_counts[[segment - 1]]) for n in first.lines]
        if possible := tuple(line for line in lines if all(map(is_possible, line.conditions))):
            terms.append(replace(first, lines=possible))
    return card.intercept + offset.scores, tuple(terms)


def _merge_lines(card: Scorecard, terms: list[Term], segment: int) -> list[Line]:
    """Add up terms of one feature: a line for each combination of their lines."""
    pairs = [(term.get_own_conditions(line)[0], line) for term in terms for line in term.lines]
    feature, column = pairs[0][0].feature, pairs[0][0].column
    bins, row_counts = card.feature_bins[feature], card.bin_row_counts[feature][segment - 1]
    matches = np.array([condition.contains(bins.representatives) for condition, _ in pairs]).T
    scores = np.array([line.scores for _, line in pairs])
    lines = []
    for pattern in dict.fromkeys(map(tuple, matches[matches.any(axis=1)].tolist())):
        mask = (matches == pattern).all(axis=1)
        row_count = row_counts[mask].sum(keepdims=True)
        fraction = float(row_count[0] / (row_counts.sum() or 1))
        condition = ValueSet.from_bins(feature, column, bins, mask, fraction)
        lines.append(Line((condition,), scores[list(pattern)].sum(axis=0), row_count))
    return lines
