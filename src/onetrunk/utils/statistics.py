"""Standard errors, the one-standard-error rule and stratified shuffling."""

import numpy as np

from onetrunk.utils.typing import Array


def compute_mean_and_error(values: Array, weights: Array) -> tuple[float, float]:
    """Return the weighted mean of `values` and its standard error."""
    fractions = weights / weights.sum()
    mean = float(fractions @ values)
    return mean, float(np.linalg.norm(fractions * (values - mean)))


def find_last_within_error(scores: Array, errors: Array) -> int:
    """Return the index of the last score that is within one standard error of the maximum."""
    best_index = scores.argmax()
    return int(np.flatnonzero(scores >= scores[best_index] - errors[best_index] - 1e-12)[-1])


def shuffle_stratified(labels: Array, seed: int) -> Array:
    """Return shuffled row indices grouped by class. Round-robin assignment stratifies folds."""
    order = np.random.default_rng(seed).permutation(len(labels))
    return order[np.argsort(labels[order], kind="stable")]
