"""Clustering trees and forests."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from support.reference_clustering import grow_reference_tree, make_multi_target_table

from onetrunk import (
    ClusteringForestClassifier,
    ClusteringForestRegressor,
    ClusteringTreeClassifier,
    ClusteringTreeRegressor,
    DataError,
    ParameterError,
    load,
)
from onetrunk.data.targets import has_numeric_targets

METHODS = ["inter_distance", "intra_distance", "silhouette", "gini_index", "variance"]
TREES = {False: ClusteringTreeClassifier, True: ClusteringTreeRegressor}
FORESTS = {False: ClusteringForestClassifier, True: ClusteringForestRegressor}
parametrize_target_kind = pytest.mark.parametrize("numeric", [False, True])


def flatten_tree(node):
    """Convert the dict of a tree to the format of `grow_reference_tree`."""
    split = round(node["threshold"], 9) if "threshold" in node else node.get("category", "multiway")
    yield round(node["size"], 6), (node["feature"], split) if "feature" in node else None
    for child in node.get("children", []):
        if child["size"]:
            yield from flatten_tree(child)


@parametrize_target_kind
@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=12)
@given(
    seed=st.integers(0, 10_000),
    missing_fraction=st.sampled_from([0, 0.15]),
    missing_target_fraction=st.sampled_from([0, 0.3]),
    weighted=st.booleans(),
    min_samples_leaf=st.sampled_from([2, 4.5]),
    binary=st.booleans(),
)
def test_splits_match_reference(
    method,
    numeric,
    seed,
    missing_fraction,
    missing_target_fraction,
    weighted,
    min_samples_leaf,
    binary,
):
    X, Y = make_multi_target_table(seed, 45, numeric, missing_fraction, missing_target_fraction)
    weights = np.random.default_rng(seed).uniform(0.5, 3, len(X)) if weighted else np.ones(len(X))
    model = TREES[numeric](
        method=method, min_samples_leaf=min_samples_leaf, binary_splits=binary, max_depth=4
    )
    actual = list(flatten_tree(model.fit(X, Y, weights).tree_.to_dict()))
    assert actual == grow_reference_tree(model, X, Y, weights * Y.notna().any(axis=1).to_numpy())


def test_regression_tree_matches_sklearn_on_standardized_targets():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(9000, 20)).round(3).astype(np.float32)
    Y = X[:, :8] @ rng.normal(size=(8, 4)) + rng.normal(size=(len(X), 4))
    model = ClusteringTreeRegressor(min_samples_leaf=30).fit(X, Y)
    reference = DecisionTreeRegressor(min_samples_leaf=30).fit(X, Y / Y.std(axis=0))
    np.testing.assert_allclose(model.predict(X), reference.predict(X) * Y.std(axis=0), atol=1e-9)


def test_gini_tree_matches_sklearn():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 6)).astype(np.float32)
    Y = np.digitize(X @ rng.normal(size=(6, 4)) + rng.normal(size=(len(X), 4)), [-1, 1])
    model = ClusteringTreeClassifier(method="gini_index", min_samples_leaf=40, min_majority=1)
    reference = DecisionTreeClassifier(min_samples_leaf=40, random_state=0)
    np.testing.assert_allclose(
        model.fit(X, Y).predict_proba(X), reference.fit(X, Y).predict_proba(X)
    )


@pytest.mark.parametrize("index", range(4))
def test_method_accepts_orange_indices(index):
    X, Y = make_multi_target_table()
    by_index, by_name = (ClusteringTreeClassifier(method=m) for m in (index, METHODS[index]))
    assert by_index.fit(X, Y).export_text() == by_name.fit(X, Y).export_text()


@pytest.mark.parametrize("method", METHODS)
def test_tree_is_invariant_to_target_scale(method):
    X, Y = make_multi_target_table(numeric=True, missing_target_fraction=0.1)
    tree, rescaled = ClusteringTreeRegressor(method=method), Y * [1e-200, -3, 1e80] + [0, 1e9, 0]
    assert tree.fit(X, Y).apply(X).tolist() == tree.fit(X, rescaled).apply(X).tolist()


def test_leaf_prints_prototype_and_weight():
    X = pd.DataFrame({"x": [0.71] * 5 + [0.74] * 6})
    Y = pd.DataFrame({"a": [0.0] * 5 + [0.3] * 6, "b": [7] * 11})
    tree = ClusteringTreeRegressor().fit(X, Y)
    assert tree.export_text() == "x <= 0.725: a = 0, b = 7 (5.0)\nx > 0.725: a = 0.3, b = 7 (6.0)"
    assert tree.clusters().to_dict("index") == {
        1: {"rule": "x <= 0.725", "size": 5, "a": 0, "b": 7},
        2: {"rule": "x > 0.725", "size": 6, "a": 0.3, "b": 7},
    }


@parametrize_target_kind
def test_node_inherits_parent_prototype_for_missing_target(numeric):
    X = np.repeat([0.0, 1.0], 5)[:, None]
    Y = np.column_stack([X[:, 0], [4, 4, 4, 4, 9] + [np.nan] * 5])
    assert TREES[numeric]().fit(X, Y).predict([[1.0]]).tolist() == [[1, 5 if numeric else 4]]
    forest = FORESTS[numeric]().fit(X, Y, samples=[X[:, 0]])
    assert forest.predict([[1.0]]).tolist() == [[1, 5 if numeric else 4]]


def test_rare_category_falls_back_to_binary_split():
    X = pd.DataFrame({"c": list("aaaaabbbbbz")})
    tree = ClusteringTreeClassifier().fit(X, list("yyyyynnnnnn"))
    assert tree.export_text() == "c = a: y (5.0)\nc != a: n (6.0)"


def test_only_variance_method_requires_positive_gain():
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 5, float)
    y = X[:, 0] != X[:, 1]
    assert ClusteringTreeClassifier().fit(X, y).tree_.root.is_leaf
    assert ClusteringTreeClassifier(method="gini_index").fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(
    "model",
    [
        ClusteringTreeClassifier(min_majority=0.25),
        ClusteringTreeClassifier(max_depth=0),
        ClusteringTreeClassifier(skip_prob=1),
        ClusteringTreeClassifier(min_samples_leaf=31),
        ClusteringTreeRegressor(min_mse=1.01),
    ],
    ids=str,
)
def test_each_stopping_criterion_applies_at_root(model):
    X, Y = make_multi_target_table(numeric=hasattr(model, "min_mse"))
    assert model.fit(X, Y).tree_.root.is_leaf


def test_features_are_skipped_with_skip_prob():
    X = np.tile(np.arange(10.0), (2, 1)).T
    forest = ClusteringForestRegressor(n_estimators=400, skip_prob=0.5, random_state=0)
    is_single_leaf = [tree.root.is_leaf for tree in forest.fit(X, X[:, 0]).trees_]
    assert np.mean(is_single_leaf) == pytest.approx(0.25, abs=0.06)


def test_silhouette_handles_many_rows_and_categories():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"id": rng.integers(200, size=3000).astype(str), "x": rng.random(3000)})
    Y = (X[["x"]].to_numpy() > 0.4) + rng.normal(size=(3000, 2)) / 10
    root = ClusteringTreeRegressor(method="silhouette", max_depth=1).fit(X, Y).tree_.to_dict()
    assert (root["feature"], root["threshold"]) == ("x", pytest.approx(0.4, abs=1 / 32))


def test_apply_assigns_every_row_to_a_cluster():
    X, Y = make_multi_target_table(row_count=200, numeric=True)
    tree = ClusteringTreeRegressor().fit(X, Y)
    clusters = tree.clusters()
    np.testing.assert_allclose(Y.groupby(tree.apply(X)).mean(), clusters[list(Y)].sort_index())
    X_new, _ = make_multi_target_table(1, 200, missing_fraction=0.3)
    X_new["c0"] = "v2"  # a declared category that no training row has
    assert set(tree.apply(X_new)) <= set(clusters.index)
    node = tree.tree_.root
    while not node.is_leaf:
        node = max(node.children, key=lambda child: child.size)
    assert tree.apply(X[:1].where(X[:1].isna())).tolist() == [node.index]


def test_prediction_methods_agree_and_preserve_labels():
    X, Y = make_multi_target_table()
    Y = Y.assign(a=pd.Categorical(Y["a"], ["unused", "k3", "k2", "k1", "k0"]), b=Y["b"] == "k1")
    model = ClusteringTreeClassifier().fit(X.set_axis(X.index + 9), Y)
    frame, probabilities = model.predict_frame(X.set_axis(X.index + 9)), model.predict_proba(X)
    assert frame.index[0] == 9
    assert list(frame)[:8] == [
        *("prediction_a", "p_a_k0", "p_a_k1", "p_a_k2", "p_a_k3"),
        *("prediction_b", "p_b_False", "p_b_True"),
    ]
    assert frame.filter(like="prediction").to_numpy().tolist() == model.predict(X).tolist()
    np.testing.assert_array_equal(frame.filter(like="p_"), np.hstack(probabilities))
    assert model.score(X, Y[["c", "a", "b"]]) == (model.predict(X) == Y.to_numpy()).mean()
    assert list(model.fit(X, Y["b"]).predict_frame(X)) == ["prediction", "p_False", "p_True"]


def test_tie_predicts_first_declared_class():
    y = pd.Categorical(["a", "z"], ["z", "a"])
    assert ClusteringTreeClassifier().fit([[0], [0]], y).predict([[0]]).tolist() == ["z"]


@parametrize_target_kind
def test_forest_averages_trees_of_its_resamples(numeric):
    X, Y = make_multi_target_table(numeric=numeric, missing_fraction=0.1)
    options = {"method": "gini_index", "max_features": None, "min_samples_leaf": 4}
    X, Y = X.select_dtypes(float), Y["b"]
    forest = FORESTS[numeric](n_estimators=3, random_state=0, **options).fit(X, Y)
    trees = [TREES[numeric](**options).fit(X, Y, counts) for counts in forest.draw_samples(Y)]
    predictions = [model.predict_frame(X).select_dtypes(float) for model in (forest, *trees)]
    np.testing.assert_allclose(predictions[0], np.mean(predictions[1:], axis=0))
    np.testing.assert_array_equal(forest.apply(X).T, [tree.apply(X) for tree in trees])


@parametrize_target_kind
def test_seeded_forest_is_reproducible_after_save_and_load(numeric, tmp_path):
    X, Y = make_multi_target_table(
        numeric=numeric, missing_fraction=0.1, missing_target_fraction=0.2
    )
    forest = FORESTS[numeric](n_estimators=5, random_state=1)
    expected = forest.fit(X, Y).predict_frame(X)
    forest.set_params(n_jobs=2).fit(X, pl.from_pandas(Y), samples=forest.draw_samples(Y))
    forest.save(tmp_path / "model")
    pd.testing.assert_frame_equal(load(tmp_path / "model").predict_frame(X), expected)


def test_numeric_targets_are_detected():
    Y = pd.DataFrame({"n": [1.5, 2], "flag": [0, 1], "word": ["a", "b"]})
    assert has_numeric_targets(Y[["n", "flag"]])
    assert not has_numeric_targets(Y[["word", "flag"]])
    assert not has_numeric_targets(Y["flag"])
    with pytest.raises(DataError, match="'n' holds numbers and 'word' holds categories"):
        has_numeric_targets(Y)


@pytest.mark.parametrize(
    ("numeric", "y", "message"),
    [
        (True, {"a": [1, 2], "b": ["x", "y"]}, "'b' should hold numbers"),
        (True, {"a": [1, np.inf]}, "'a' holds inf"),
        (True, {"a": [1, 2], "b": [np.nan] * 2}, "'b' has no value"),
        (True, {"a": [1, 2, 3]}, "X has 2 rows, but y has 3"),
        (False, {"a": ["x", "y"], "b": [0.5, 1]}, "'b' is continuous"),
        (False, {1: [0, 1], "1": [0, 1]}, "two targets are named '1'"),
    ],
)
def test_invalid_target_is_named_in_error(numeric, y, message):
    with pytest.raises(DataError, match=message):
        TREES[numeric]().fit([[0], [1]], pd.DataFrame(y))


def test_unknown_method_raises():
    with pytest.raises(ParameterError, match="method must be 'inter_distance'"):
        ClusteringTreeClassifier(method=4).fit([[0], [1]], [0, 1])


def test_default_tree_separates_rare_class():
    X = pd.DataFrame({"x": np.arange(1000)})
    y = X["x"] >= 950
    assert ClusteringTreeClassifier().fit(X, y).predict(X).tolist() == y.tolist()
    assert not ClusteringTreeClassifier(min_majority=0.9).fit(X, y).predict(X).any()


def test_outlier_does_not_collapse_default_tree():
    X = pd.DataFrame({"x": np.arange(1000)})
    y = (X["x"] // 100).astype(float).mask(X["x"] == 999, 1e6)
    np.testing.assert_allclose(ClusteringTreeRegressor().fit(X, y).predict(X[:990]), y[:990])
