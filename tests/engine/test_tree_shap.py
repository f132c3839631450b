"""The Shapley kernel is accurate on trees that are too deep for enumeration."""

import math
from fractions import Fraction

import numpy as np
import pytest

from onetrunk.engine.shap.tree_format import allocate_branches, arrange_trees
from onetrunk.engine.shap.tree_shap import compute_base_values, compute_shapley_values


def make_chain(features, thresholds, fractions):
    """Return a tree whose value is 1 if each feature is at most its threshold, and otherwise 0."""
    branches = allocate_branches(2 * len(features) + 1)
    for children in branches[1::2], branches[2::2]:
        children["input"] = children["feature"] = features
    branches["low"], branches["high"][1::2] = -np.inf, thresholds
    branches["cover_fraction"][1::2], branches["cover_fraction"][2::2] = fractions, 1 - fractions
    branches["is_default"][2::2] = branches["is_leaf"][2::2] = branches["is_leaf"][-2] = True
    parents = np.r_[0, np.repeat(np.maximum(0, 2 * np.arange(len(features)) - 1), 2)]
    values = np.zeros((len(branches), 1))
    values[-2] = 1
    return arrange_trees(branches, parents, values, np.zeros((0, 0), bool))


def compute_exact_value(matches, covers, feature):
    """Return the Shapley value of `feature` in a product of factors, in rational arithmetic."""
    sums_by_size = np.array([Fraction(1)])
    for other in set(range(len(covers))) - {feature}:
        sums_by_size = np.convolve(sums_by_size, [covers[other], matches[other]])
    total = sum(value / math.comb(len(covers) - 1, size) for size, value in enumerate(sums_by_size))
    return float(total * (matches[feature] - covers[feature]) / len(covers))


@pytest.mark.parametrize(
    ("depth", "feature_count", "min_fraction"), [(120, 120, 0.9), (600, 7, 0.99), (90, 30, 1e-9)]
)
def test_deep_chain_matches_rational_arithmetic(depth, feature_count, min_fraction):
    rng = np.random.default_rng(0)
    features, thresholds = np.arange(depth) % feature_count, rng.uniform(1, 2, depth)
    fractions = min_fraction ** (rng.integers(1, 9, depth) / 8)
    X = np.zeros((2, feature_count))
    X[1, 1] = thresholds[features == 1].min() + 1e-3
    trees = make_chain(features, thresholds, fractions)
    actual = compute_shapley_values(trees, X.T, 0, feature_count)
    masks = features == np.arange(feature_count)[:, None]
    covers = [math.prod(map(Fraction, fractions[mask])) for mask in masks]
    for row, row_values in zip(X, actual, strict=True):
        matches = [int(x <= thresholds[mask].min()) for x, mask in zip(row, masks, strict=True)]
        for feature in 0, 1, feature_count - 1:
            expected = compute_exact_value(matches, covers, feature)
            assert row_values[feature] == pytest.approx(expected, abs=1e-13)
    np.testing.assert_allclose(actual.sum(axis=1) + compute_base_values(trees), [1, 0], atol=1e-12)
