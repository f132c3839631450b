"""Extreme feature values, sample weights and data shapes."""

import numpy as np
import pandas as pd
import pytest

from onetrunk import (
    BaggedTreesClassifier,
    C45Classifier,
    DataError,
    PCTBaggingClassifier,
    load,
    read_table,
)

STEPS = np.arange(40.0)


@pytest.mark.parametrize(
    "values",
    [
        STEPS * 1e-9,
        1e15 + STEPS,
        1 + STEPS * np.finfo(float).eps,
        (STEPS - 20) * 8e306,
        np.where(STEPS < 20, -np.inf, np.inf),
        np.where(STEPS < 20, STEPS, np.inf),
        np.where(STEPS < 20, -np.inf, STEPS),
    ],
)
@pytest.mark.parametrize("model", [C45Classifier(), PCTBaggingClassifier(n_estimators=3)])
def test_extreme_feature_values_are_separated(tmp_path, values, model):
    pd.DataFrame({"x": values, "y": STEPS >= 20}).iloc[np.arange(400) % 40].to_csv(
        tmp_path / "t.csv", index=False
    )
    X = read_table(tmp_path / "t.csv")
    y = X.pop("y")
    model.fit(X, y).save(tmp_path / "m")
    assert load(tmp_path / "m").score(X, y) == 1


def test_million_distinct_values_give_exact_threshold():
    x = np.random.default_rng(0).random((1_000_000, 1))
    model = C45Classifier().fit(x, x[:, 0] > 0.3)
    assert (model.measures()["NumLeaves"], model.score(x, x[:, 0] > 0.3)) == (2, 1)


def make_deep_chain():
    steps = np.repeat(np.arange(2001), 4)
    return pd.DataFrame({"x": steps}), steps % 2


def make_many_classes():
    labels = np.arange(2000) % 500
    return pd.DataFrame({"x": labels}), labels


def make_many_categories():
    codes = np.arange(20_000) % 5000
    return pd.DataFrame({"x": pd.Categorical(codes)}), codes % 2


def make_many_features():
    X = np.random.default_rng(0).random((40, 10_000))
    return X, X[:, -1] > 0.5


@pytest.mark.parametrize(
    ("make_data", "leaf_count"),
    [
        (make_deep_chain, 2001),
        (make_many_classes, 500),
        (make_many_categories, 5000),
        (make_many_features, 2),
    ],
)
def test_large_shapes_fit_print_and_save(tmp_path, make_data, leaf_count):
    X, y = make_data()
    C45Classifier(pruning=None, mdl_correction=False).fit(X, y).save(tmp_path / "m")
    model = load(tmp_path / "m")
    assert (model.measures()["NumLeaves"], model.score(X, y)) == (leaf_count, 1)
    assert model.export_text().count("\n") >= leaf_count - 1


def test_too_many_classes_raises():
    with pytest.raises(DataError, match="the limit is"):
        C45Classifier().fit(np.zeros((70_000, 1)), np.arange(70_000))


def test_small_relative_weight_difference_decides_predicted_class():
    model = C45Classifier().fit([[0], [0]], ["a", "b"], sample_weight=[2e6, 2e6 + 1])
    assert model.predict([[0]]).tolist() == ["b"]


def test_small_relative_weight_difference_decides_hard_vote():
    model = BaggedTreesClassifier(n_estimators=2, voting="hard")
    model.fit([[0], [0]], ["a", "b"], sample_weight=[2e6, 2e6 + 1], samples=np.ones((2, 2), int))
    assert model.predict_proba([[0]]).tolist() == [[0, 1]]
