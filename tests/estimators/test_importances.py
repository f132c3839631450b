"""The importances of ensembles, which are measured on held-out rows."""

import numpy as np
import pandas as pd
import pytest

import onetrunk
from onetrunk import ClusteringForestRegressor, RandomTreesClassifier


def make_features(row_count):
    """Return a binary `flag`, and two noise columns that offer many more splits."""
    rng = np.random.default_rng(0)
    columns = {
        "flag": rng.integers(2, size=row_count),
        "number": rng.random(row_count),
        "category": rng.integers(30, size=row_count).astype(str),
    }
    return pd.DataFrame(columns), rng


@pytest.mark.parametrize(
    "estimator_class",
    [
        onetrunk.TrunkForestClassifier,
        onetrunk.RandomTreesClassifier,
        onetrunk.BaggedTreesClassifier,
        onetrunk.PCTBaggingClassifier,
        onetrunk.BoostedTreesClassifier,
        onetrunk.ClusteringForestClassifier,
        onetrunk.ClusteringForestRegressor,
    ],
)
def test_noise_columns_get_little_importance(estimator_class):
    X, rng = make_features(2000)
    y = X["flag"] ^ (rng.random(len(X)) < 0.3)
    importances = estimator_class(n_estimators=20, random_state=0).fit(X, y).feature_importances_
    assert importances.sum() == pytest.approx(1)
    assert importances[0] > 0.85


def test_importances_are_fractions_of_explained_variance_averaged_over_targets():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(3000, 3))
    Y = np.column_stack([1e6 + 2 * X[:, 0] + X[:, 1], 1e-3 * X[:, 2]])
    Y[::7, 0] = np.nan
    model = ClusteringForestRegressor(n_estimators=20, random_state=0).fit(X, Y)
    assert model.feature_importances_ == pytest.approx([0.4, 0.1, 0.5], abs=0.02)


def test_importances_use_training_rows_if_none_is_out_of_bag():
    X, _ = make_features(100)
    model = RandomTreesClassifier(max_features=None).fit(X, X["flag"], samples=np.ones((2, 100)))
    assert model.feature_importances_.tolist() == [1, 0, 0]
