"""Tell copies of a row from rows that coincide by chance.

The columns are divided into two halves. If `a` other rows match a row in the first half and `b` in
the second, among `n` others, about `a b / n` match it in both by chance. The row's *lift* is its
number of identical rows divided by that. Without copies, the mean lift of a table is near 1,
however few distinct values it has. Dependence between the columns of one half does not raise it.
"""

from typing import Any

import numpy as np
import pandas as pd

from onetrunk.data.encoding import as_tabular
from onetrunk.data.targets import as_target_frame
from onetrunk.utils.typing import Array

_MIN_MEAN_LIFT = 10  # of a table with copies; it allows for dependence between the halves
_MIN_ROW_LIFT = 3  # of a copy in such a table
_MAX_COPY_FRACTION = 0.1  # a row that is more frequent is a common case, and would fill a fold
_SAMPLE_ROW_COUNT = 2000  # enough to estimate the entropy of a column


def find_original_rows(X: Any, y: Any) -> Array:
    """Return for each row the index of the first row that it is a copy of, or its own index."""
    row_indices = np.arange(len(y))
    if (table := _make_table(X, y)) is None:
        return row_indices
    try:
        codes, unique_hashes = pd.factorize(_hash_rows(table))
    except TypeError:  # a cell holds a list or an array
        return row_indices
    if len(unique_hashes) == len(table):
        return row_indices
    match_counts = _count_matches(codes)
    lifts = match_counts / _estimate_chance_matches(table)
    if lifts.mean() < _MIN_MEAN_LIFT:
        return row_indices
    is_copy = (lifts >= _MIN_ROW_LIFT) & (match_counts < _MAX_COPY_FRACTION * len(table))
    first_rows = np.unique(codes, return_index=True)[1]
    return np.where(is_copy, first_rows[codes], row_indices)


def _make_table(X: Any, y: Any) -> pd.DataFrame | None:
    """Return the columns of `X` and of `y`, or None if `X` is not a table."""
    if isinstance(X, list) and X and isinstance(X[0], list | tuple):
        X = pd.DataFrame(X)
    if len(shape := getattr(X, "shape", ())) != 2 or 0 in shape:
        return None
    frames = pd.DataFrame(as_tabular(X), copy=False), as_target_frame(y)
    return pd.concat([frame.reset_index(drop=True) for frame in frames], axis=1, ignore_index=True)


def _hash_rows(table: pd.DataFrame) -> Array:
    return pd.util.hash_pandas_object(table, index=False).to_numpy()


def _count_matches(keys: Array) -> Array:
    """Return for each of `keys` the number of other keys that equal it."""
    codes = pd.factorize(keys)[0]
    return np.bincount(codes)[codes] - 1


def _estimate_chance_matches(table: pd.DataFrame) -> Array:
    """Return for each row the expected number of identical rows, if there were no copies.

    The halves have similar entropy. Adjacent columns stay together, since they are the likeliest to
    be dependent, as in one-hot encoding. The first half starts at the column with the most entropy
    and extends in either direction; the larger estimate counts.
    """
    sample = table.iloc[:: 1 + len(table) // _SAMPLE_ROW_COUNT]
    frequencies = (c.value_counts(normalize=True, dropna=False) for _, c in sample.items())
    entropies = np.array([-np.log(values @ values) for values in frequencies])
    products = np.ones(len(table))
    for direction in (1, -1):
        order = (entropies.argmax() + direction * np.arange(len(entropies))) % len(entropies)
        stop = 1 + np.abs(entropies[order].cumsum()[:-1] - entropies.sum() / 2).argmin()
        first, second = (_hash_rows(table.iloc[:, half]) for half in np.split(order, [stop]))
        products = np.maximum(products, _count_matches(first) * _count_matches(second))
    return products / (len(table) - 1)
