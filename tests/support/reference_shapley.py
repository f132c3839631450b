"""Shapley values by enumeration of all coalitions, and the games of scorecards and trees."""

import math
from functools import cache
from itertools import combinations

import numpy as np


def enumerate_shapley_values(compute_value, feature_count):
    """Return rows x (base and features) x outputs. `compute_value(coalition)` is rows x outputs."""
    compute_value = cache(compute_value)
    base_values = compute_value(frozenset())
    values = np.zeros((1 + feature_count, *base_values.shape))
    values[0] = base_values
    for size in range(feature_count):
        weight = 1 / (feature_count * math.comb(feature_count - 1, size))
        for coalition in map(frozenset, combinations(range(feature_count), size)):
            for feature in set(range(feature_count)) - coalition:
                gain = compute_value(coalition | {feature}) - compute_value(coalition)
                values[1 + feature] += weight * gain
    return values.transpose(1, 0, 2)


def compute_card_value(card, X_encoded, coalition):
    """Return the expected raw score of a scorecard, given the features in `coalition`."""
    total = np.tile(card.intercept, (len(X_encoded), 1))
    for line in card.lines:
        product = np.ones(len(X_encoded))
        for c in line.conditions:
            product *= c.contains(X_encoded[:, c.feature]) if c.feature in coalition else c.fraction
        total += np.outer(product, line.scores)
    return total


def compute_boosted_value(trees, X_encoded, coalition):
    """Return the expected raw score of `BoostedTrees`, by merging each tree's leaves in reverse."""
    total = np.tile(trees.intercept, (len(X_encoded), 1))
    for tree in range(trees.tree_count):
        means = np.outer(trees.arrays.leaf_values[tree], np.ones(len(X_encoded)))
        covers = trees.arrays.leaf_weights[tree].copy()
        for new_leaf, split in reversed(list(enumerate(trees.get_splits(tree), start=1))):
            condition, leaf = trees.get_condition(split), split["leaf"]
            covers[leaf] += covers[new_leaf]
            moved = covers[new_leaf] / covers[leaf]
            if condition.feature in coalition:
                moved = condition.contains(X_encoded[:, condition.feature])
            means[leaf] += moved * (means[new_leaf] - means[leaf])
        total[:, tree % len(trees.intercept)] += means[0]
    return total
