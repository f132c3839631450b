"""Significance tests for differences between estimators, on one dataset and over many."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats

from onetrunk.utils.typing import Array

TIE_DECIMALS = 12  # values are rounded so that the order of summation cannot break a tie


def compute_corrected_t_test(differences: Array, test_ratio: float) -> float:
    """Return the two-sided p-value of Nadeau and Bengio's t-test for overlapping training sets.

    `test_ratio` is the number of test rows divided by the number of training rows.
    """
    if (fold_count := len(differences)) < 2:
        return np.nan
    mean, variance = differences.mean().round(TIE_DECIMALS), differences.var(ddof=1)
    if variance == 0:
        return float(mean == 0)
    statistic = mean / np.sqrt((1 / fold_count + test_ratio) * variance)
    return float(2 * stats.t.sf(abs(statistic), fold_count - 1))


def compute_friedman_test(scores: pd.DataFrame) -> float:
    """Return the p-value for equal mean ranks of the columns; NaN below 3 columns or 2 rows."""
    if scores.shape[1] < 3 or len(scores) < 2:
        return np.nan
    if (scores.nunique(axis=1) == 1).all():
        return 1.0
    return float(stats.friedmanchisquare(*scores.to_numpy().T).pvalue)


def compute_pairwise_wilcoxon_tests(scores: pd.DataFrame) -> pd.DataFrame:
    """Return columns x columns: the Holm-adjusted p-values of Wilcoxon's signed-rank test."""
    values, names = scores.to_numpy(), scores.columns
    matrix = np.full((len(names), len(names)), np.nan)
    if len(scores) > 1:
        pairs = list(combinations(range(len(names)), 2))
        p_values = np.array([_compute_wilcoxon_test(values[:, i] - values[:, j]) for i, j in pairs])
        for (i, j), p_value in zip(pairs, _apply_holm_correction(p_values), strict=True):
            matrix[i, j] = matrix[j, i] = p_value
    return pd.DataFrame(matrix, names, names)


def _apply_holm_correction(p_values: Array) -> Array:
    """Return `p_values` adjusted to control the family-wise error rate."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)


def _compute_wilcoxon_test(differences: Array) -> float:
    differences = differences.round(TIE_DECIMALS)
    return float(stats.wilcoxon(differences).pvalue) if differences.any() else 1.0
