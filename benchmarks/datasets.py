"""Synthetic and file-based datasets for the benchmarks."""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification, make_regression

import onetrunk

MISSING_FRACTION = 0.2


class Dataset(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    sample_weight: np.ndarray | None = None

    def take_evenly(self, row_count):
        """Return at most `row_count` evenly spaced rows."""
        rows = np.linspace(0, len(self.y) - 1, min(row_count, len(self.y))).astype(int)
        sample_weight = None if self.sample_weight is None else self.sample_weight[rows]
        return Dataset(self.X.iloc[rows], self.y[rows], sample_weight)


def _to_frame(X):
    return pd.DataFrame(X.round(4)).add_prefix("x")


def make_classification_dataset(row_count, column_count=20, **options):
    """Return numeric data with three classes. `options` go to `make_classification`."""
    options = {"n_informative": 10, "n_redundant": 4, "n_classes": 3, "flip_y": 0.03} | options
    X, y = make_classification(row_count, column_count, random_state=0, **options)
    return Dataset(_to_frame(X), y)


def make_categorical_dataset(column_count, category_count):
    """Return 20,000 rows whose first `column_count` columns are quantile bins in shuffled order."""
    dataset = make_classification_dataset(20_000)
    codes = np.random.default_rng(0).permutation(category_count)
    columns = {
        name: pd.Categorical.from_codes(
            codes[pd.qcut(dataset.X[name].rank(method="first"), category_count, labels=False)],
            [f"c{code}" for code in range(category_count)],
        )
        for name in dataset.X.columns[:column_count]
    }
    return dataset._replace(X=dataset.X.assign(**columns))


def make_multi_target_dataset(row_count):
    X, y = make_regression(row_count, 20, n_informative=10, n_targets=8, noise=10, random_state=0)
    return Dataset(_to_frame(X), y)


def add_missing_values(dataset):
    is_missing = np.random.default_rng(0).random(dataset.X.shape) < MISSING_FRACTION
    return dataset._replace(X=dataset.X.mask(is_missing))


def add_weights(dataset):
    sample_weight = np.random.default_rng(0).uniform(0.25, 1.8, len(dataset.y))
    return dataset._replace(sample_weight=sample_weight)


SYNTHETIC_DATASETS = {
    "100,000 rows": lambda: make_classification_dataset(100_000),
    "200 rows": lambda: make_classification_dataset(200),
    "20,000 rows": lambda: make_classification_dataset(20_000),
    "1,000,000 rows": lambda: make_classification_dataset(1_000_000),
    "2,000 columns": lambda: make_classification_dataset(2_000, 2_000, n_informative=30),
    "all categorical": lambda: make_categorical_dataset(20, 5),
    "1,000 categories": lambda: make_categorical_dataset(2, 1_000),
    "100 classes": lambda: make_classification_dataset(
        20_000, n_classes=100, n_informative=14, n_clusters_per_class=1
    ),
    "1% minority": lambda: make_classification_dataset(
        50_000, n_classes=2, weights=[0.99], flip_y=0.002
    ),
    "8 targets": lambda: make_multi_target_dataset(100_000),
}
VARIANTS = {"missing": add_missing_values, "weights": add_weights}


@functools.lru_cache(1)
def load_dataset(name):
    """Load a synthetic dataset or a file. `name` may end in `+missing` or `+weights`."""
    base_name, _, variant = name.rpartition("+")
    if variant in VARIANTS:
        return VARIANTS[variant](load_dataset(base_name))
    if name in SYNTHETIC_DATASETS:
        return SYNTHETIC_DATASETS[name]()
    X = onetrunk.read_table(Path(name))
    y = X.pop((X.attrs["targets"] or [X.columns[-1]])[-1])
    return Dataset(X, pd.factorize(y, sort=True)[0])
