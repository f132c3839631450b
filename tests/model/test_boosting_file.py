"""Trunk boosting and prediction intervals in the model file."""

import numpy as np
import pytest
from support.scorecard_tables import (
    TASKS,
    add_wide_column,
    create_booster,
    make_mixed_table,
    make_unusual_rows,
)

import onetrunk
from onetrunk.estimators.persistence import estimator_to_document
from onetrunk.model.serialization.archive import write_document


def save_and_load(estimator, directory):
    estimator.save(directory / "model")
    return onetrunk.load(directory / "model")


@pytest.mark.parametrize("task", TASKS)
def test_round_trip_preserves_scores_and_shapley_values(task, tmp_path):
    X, y = make_mixed_table(task=task)
    X = add_wide_column(X, y)
    original = create_booster(task, n_estimators=12).fit(X, y)
    loaded, rows = save_and_load(original, tmp_path), make_unusual_rows(X)
    assert sum(f.column.name == "store" for f in loaded.model_.boosting.trees.features) > 1
    np.testing.assert_array_equal(loaded.decision_function(rows), original.decision_function(rows))
    actual, expected = (m.contributions(rows, method="shap") for m in (loaded, original))
    assert actual.equals(expected)
    content = (tmp_path / "model").read_bytes()
    loaded.save(tmp_path / "model")
    assert (tmp_path / "model").read_bytes() == content


@pytest.mark.parametrize("max_leaf_nodes", [2, 256])
@pytest.mark.parametrize("min_samples_leaf", [1, 5000])
def test_trees_of_extreme_sizes_round_trip(max_leaf_nodes, min_samples_leaf, tmp_path):
    X, y = make_mixed_table(task="amount")
    sizes = {"max_leaf_nodes": max_leaf_nodes, "min_samples_leaf": min_samples_leaf}
    original = create_booster("amount", n_estimators=2, init="constant", **sizes).fit(X, y)
    np.testing.assert_array_equal(save_and_load(original, tmp_path).predict(X), original.predict(X))


def test_file_has_no_padding(tmp_path):
    X, y = make_mixed_table(row_count=600)
    model = create_booster("two classes", n_estimators=100, max_leaf_nodes=256, init="constant")
    model.set_params(early_stopping=False).fit(X, y).save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 20_000 + 25 * model.measures()["SumNumLeaves"]


@pytest.mark.parametrize(
    "estimator",
    [onetrunk.TrunkScorecardRegressor(), onetrunk.TrunkBoostingRegressor(n_estimators=5)],
    ids=lambda estimator: type(estimator).__name__,
)
def test_round_trip_preserves_intervals(estimator, tmp_path):
    X, y = make_mixed_table(task="count", row_count=600)
    expected = estimator.fit(X, y).predict_interval(X, 0.8)
    actual = save_and_load(estimator, tmp_path).predict_interval(X, 0.8)
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("feature", -1, "feature index"),
        ("feature", 100, "feature index"),
        ("leaf", 1, "leaf index"),
        ("last_bin", 255, "last_bin"),
        ("first_bin", 0, "first_bin"),
        ("split_counts", 255, "shape or dtype"),
        ("leaf_values", np.nan, "leaf_values"),
        ("leaf_weights", -1, "leaf_weights"),
    ],
)
def test_invalid_tree_array_is_rejected(key, value, message, tmp_path):
    X = np.arange(100.0)[:, None]
    model = onetrunk.TrunkBoostingRegressor(n_estimators=2, init="constant").fit(X, X[:, 0])
    document = estimator_to_document(model)
    document["fitted"]["boosting"]["trees"][key][0] = value
    write_document(tmp_path / "model", document)
    with pytest.raises(onetrunk.ModelFileError, match=message):
        onetrunk.load(tmp_path / "model")
