"""Truncation and shrinkage of random forests, and the size of their model files."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss
from support.helpers import make_table

from onetrunk import RandomTreesClassifier, TrunkForestClassifier, load

parametrize_forests = pytest.mark.parametrize(
    "forest_class", [TrunkForestClassifier, RandomTreesClassifier]
)
UNREGULARIZED = {"min_samples_split": 0, "shrinkage": 0}


def make_rare_class_table(row_count, seed):
    """Return a table whose risk of about 5% depends weakly on one of six columns."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 6))
    return X, rng.random(row_count) < 1 / (1 + np.exp(3.2 - 0.8 * X[:, 0]))


def count_nodes(model):
    return model.measures()["SumNumLeaves"] + model.measures()["SumNumInnerNodes"]


@parametrize_forests
def test_noisy_rare_class_gets_nonzero_probabilities_that_beat_base_rate(forest_class):
    X, y = make_rare_class_table(3000, 0)
    X_test, y_test = make_rare_class_table(10_000, 1)
    model = forest_class(n_estimators=30, random_state=0).fit(X, y)
    full = forest_class(n_estimators=30, random_state=0, **UNREGULARIZED).fit(X, y)
    probabilities, base_loss = model.predict_proba(X_test), log_loss(y_test, [y.mean()] * 10_000)
    assert probabilities.min() > 0
    assert log_loss(y_test, probabilities) < base_loss
    assert base_loss < log_loss(y_test, full.predict_proba(X_test))
    assert count_nodes(model) < count_nodes(full) / 2


@parametrize_forests
def test_noiseless_target_keeps_accuracy_of_full_trees(forest_class):
    X = np.random.default_rng(0).random((3000, 2))
    y = (X * 5).astype(int).sum(axis=1) % 2
    model = forest_class(n_estimators=30, random_state=0).fit(X[:2000], y[:2000])
    full = forest_class(n_estimators=30, random_state=0, **UNREGULARIZED).fit(X[:2000], y[:2000])
    assert model.score(X[2000:], y[2000:]) > full.score(X[2000:], y[2000:]) - 0.01 > 0.9


@pytest.mark.parametrize(("min_samples_split", "shrinkage"), [(0, 0), (0, 12.5), (30, 0), (30, 4)])
def test_explicit_values_match_reference_walk(min_samples_split, shrinkage):
    X, y = make_table(categorical_count=0)
    all_rows = np.ones((1, len(y)))
    model = RandomTreesClassifier(random_state=0, **UNREGULARIZED).fit(X, y, samples=all_rows)
    expected = []
    for row in X.to_numpy():
        node = model.trees_[0].root
        probabilities = node.weights / node.size
        while not node.is_leaf and node.size >= min_samples_split:
            condition = node.children[0].condition
            child = node.children[int(row[condition.feature] > condition.value)]
            change = child.weights / child.size - node.weights / node.size
            probabilities, node = probabilities + change / (1 + shrinkage / node.size), child
        expected.append(probabilities)
    model.set_params(min_samples_split=min_samples_split, shrinkage=shrinkage)
    actual = model.fit(X, y, samples=all_rows).predict_proba(X)
    np.testing.assert_allclose(actual, expected, atol=1e-12)


@pytest.mark.parametrize("laplace", [False, True])
def test_auto_selects_shrinkage_of_least_out_of_bag_loss(laplace):
    X, y = make_table(row_count=1100, class_count=2)
    y = y.mask(y.index % 2 == 0, y[::-1].to_numpy())
    model = RandomTreesClassifier(
        n_estimators=25, min_samples_split=4, laplace=laplace, oob_score=True, random_state=0
    )
    selected = model.fit(X, y).measures()["Shrinkage"]
    losses = {
        value: log_loss(y, model.set_params(shrinkage=value).fit(X, y).oob_decision_function_)
        for value in (0.25, 1, 4, 16, 64)
    }
    assert selected == min(k for k, loss in losses.items() if loss <= 1.002 * min(losses.values()))


def test_truncation_keeps_trunk():
    model = TrunkForestClassifier(n_estimators=3, min_samples_split=10**6).fit(*make_table())
    assert [tree.measures()["NumInnerNodes"] for tree in model.trees_] == [3, 3, 3]


@pytest.mark.parametrize("parameters", [{"voting": "hard"}, {"class_mix": "balanced"}])
def test_auto_is_zero_without_usable_out_of_bag_loss(parameters):
    model = RandomTreesClassifier(n_estimators=5, random_state=0, **parameters)
    measures = model.fit(*make_rare_class_table(1000, 0)).measures()
    assert (measures["MinSamplesSplit"], measures["Shrinkage"]) == (0, 0)


def test_shrunk_forest_survives_save_and_load_and_matches_contributions(tmp_path):
    X, y = make_table(missing_fraction=0.1)
    model = TrunkForestClassifier(n_estimators=4, shrinkage=20, missing="spread").fit(X, y)
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    pd.testing.assert_frame_equal(loaded.predict_frame(X), model.predict_frame(X), check_exact=True)
    np.testing.assert_allclose(
        loaded.contributions(X).sum(axis=1), model.predict_proba(X).max(axis=1)
    )


def test_model_file_stores_only_nonzero_class_weights(tmp_path):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1000, 5)), rng.integers(100, size=1000).astype(str)
    model = RandomTreesClassifier(n_estimators=5, random_state=0, **UNREGULARIZED).fit(X, y)
    model.save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 100 * count_nodes(model)  # 800 bytes if dense
    for loaded, original in zip(load(tmp_path / "model").trees_, model.trees_, strict=True):
        np.testing.assert_array_equal(loaded.values, original.values)
