"""The Shapley values of forests and of trunk boosting equal those of enumeration."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from support.helpers import make_table
from support.reference_shapley import (
    compute_boosted_value,
    compute_card_value,
    enumerate_shapley_values,
)
from support.scorecard_tables import TASKS, make_mixed_table, make_unusual_rows

import onetrunk
from onetrunk import ParameterError, TrunkBoostingClassifier, TrunkBoostingRegressor
from onetrunk.engine.tree.node_array import ALL_BRANCHES, EQUALS, MULTIWAY, THRESHOLD

ENSEMBLE = {"n_estimators": 3, "random_state": 0}
UNPRUNED = {"pruning": None, "min_samples_leaf": 1}
FORESTS = {
    "c45": onetrunk.C45Classifier(**UNPRUNED),
    "c45 binary": onetrunk.C45Classifier(binary_splits=True, missing="branch", laplace=True),
    "c45 missing branch": onetrunk.C45Classifier(missing="branch", **UNPRUNED),
    "priors": onetrunk.ConsolidatedTreeClassifier(restore_priors=True, **ENSEMBLE),
    "pctbagging": onetrunk.PCTBaggingClassifier(trunk_size=12, **ENSEMBLE),
    "trunk forest": onetrunk.TrunkForestClassifier(**ENSEMBLE),
    "voting": onetrunk.BaggedTreesClassifier(voting="hard", missing="spread", **ENSEMBLE),
    "random trees": onetrunk.RandomTreesClassifier(**ENSEMBLE),
    "adaboost": onetrunk.BoostedTreesClassifier(missing="spread", **ENSEMBLE),
    "clustering": onetrunk.ClusteringForestClassifier(**ENSEMBLE),
}


def make_forest_data():
    """Return training data, and test rows with missing values and a category without rows."""
    X, y = make_table(row_count=200, missing_fraction=0.05)
    rng, X_test = np.random.default_rng(0), X[140:].copy()
    X_test.loc[rng.random(len(X_test)) < 0.2, "c1"] = "v4"
    return X[:140], y[:140], X_test.mask(rng.random(X_test.shape) < 0.1)


def compute_branch_fractions(node, child, X_encoded):
    """Return the fraction of each row that enters `child` if the split's feature is known."""
    split = node.tree.nodes[node.index]
    values, threshold = X_encoded[:, split["feature"]], split["threshold"]
    branches = {MULTIWAY: values, THRESHOLD: values > threshold, EQUALS: values != threshold}
    missing_fraction = split["missing_branch"] == child.branch
    if split["missing_branch"] == ALL_BRANCHES:
        missing_fraction = child.missing_fraction
    matches = branches.get(split["kind"], 0) == child.branch
    return np.where(np.isnan(values), missing_fraction, matches)


def compute_tree_value(node, predictions, X_encoded, coalition):
    """Return the expected prediction below `node`, given the features in `coalition`."""
    if node.is_leaf or node.is_empty:
        return np.tile(predictions[node.prediction_node.index], (len(X_encoded), 1))
    total = 0
    for child in node.children:
        fractions = child.missing_fraction
        if node.tree.nodes["feature"][node.index] in coalition:
            fractions = compute_branch_fractions(node, child, X_encoded)[:, None]
        total += fractions * compute_tree_value(child, predictions, X_encoded, coalition)
    return total


def find_first_distributed_feature(node, row):
    """Return the first feature whose missing value sends `row` down all branches, or -1."""
    while not (node.is_leaf or node.is_empty):
        split = node.tree.nodes[node.index]
        if np.isnan(row[split["feature"]]) and split["missing_branch"] == ALL_BRANCHES:
            return split["feature"]
        [node] = [c for c in node.children if compute_branch_fractions(node, c, row[None])[0]]
    return -1


def compute_shrunk_predictions(tree, forest):
    predictions = tree.compute_predictions(forest.laplace)
    shrunk = predictions.copy()
    for node in tree.root.walk():
        if forest.shrinkage and node.parent:
            index, parent = node.index, node.parent.index
            row_count = max(1, tree.nodes["row_count"][parent])
            change = predictions[index] - predictions[parent]
            shrunk[index] = shrunk[parent] + change * row_count / (row_count + forest.shrinkage)
    return shrunk


def enumerate_tree_values(tree, forest, X_encoded):
    """Return rows x (base and features) x outputs for one tree of `forest`."""
    predictions, features = compute_shrunk_predictions(tree, forest), range(X_encoded.shape[1])

    def convert_to_votes(scores):
        return np.eye(scores.shape[1])[scores.round(10).argmax(axis=1)]

    leaf_values = convert_to_votes(predictions) if forest.step == "vote" else predictions
    values = enumerate_shapley_values(
        lambda coalition: compute_tree_value(tree.root, leaf_values, X_encoded, coalition),
        len(features),
    )
    if forest.step == "vote":
        votes = convert_to_votes(compute_tree_value(tree.root, predictions, X_encoded, features))
        for row, row_values, vote in zip(X_encoded, values, votes, strict=True):
            if (feature := find_first_distributed_feature(tree.root, row)) >= 0:
                row_values[1 + feature] += vote - row_values.sum(axis=0)
    return values


def enumerate_forest_values(model, X):
    forest, X_encoded = model.model_.forest, model.encode(X)
    weights = forest.weights / (forest.weights.sum() if forest.link == "mean" else 1)
    values = [enumerate_tree_values(tree, forest, X_encoded) for tree in forest.trees]
    return np.tensordot(weights, values, 1)


@pytest.mark.parametrize("name", FORESTS)
def test_forest_matches_enumeration_and_the_sum_of_path_contributions(name):
    X, y, X_test = make_forest_data()
    model = clone(FORESTS[name]).fit(X, y)
    expected = enumerate_forest_values(model, X_test)
    if name == "adaboost":
        expected[:, 0] += np.log(model.model_.decision_rule.class_scale)
    if name == "priors":
        expected *= model.model_.decision_rule.class_scale
        totals = expected.sum(axis=2, keepdims=True)
        expected[:, :1] /= totals[:, :1]
        expected[:, 1:] -= expected[:, :1] * totals[:, 1:]
        expected[:, 1:] /= totals.sum(axis=1, keepdims=True)
    for output, label in enumerate(model.classes_):
        actual = model.contributions(X_test, label, method="shap")
        np.testing.assert_allclose(actual, expected[:, :, output], atol=1e-12)
    actual, path = model.contributions(X_test, method="shap"), model.contributions(X_test)
    np.testing.assert_allclose(actual.sum(axis=1), path.sum(axis=1), atol=1e-12)
    assert actual["(base)"].equals(path["(base)"])


def test_each_numeric_target_matches_enumeration():
    X, _, X_test = make_forest_data()
    Y = pd.DataFrame({"large": 1e9 * X["n0"] * X["n2"], "small": 1e-9 * X["n1"]})
    model = onetrunk.ClusteringForestRegressor(**ENSEMBLE).fit(X, Y)
    actual, expected = (
        model.contributions(X_test, method="shap"),
        enumerate_forest_values(model, X_test),
    )
    for output, name in enumerate(Y):
        np.testing.assert_allclose(actual[name], expected[:, :, output], atol=1e-12 * Y[name].std())


def test_distributed_missing_value_has_the_value_zero():
    X, y, X_test = make_forest_data()
    values = clone(FORESTS["c45"]).fit(X, y).contributions(X_test, method="shap")
    assert not values[X.columns].to_numpy()[X_test.isna()].any()


def test_rule_list_has_no_shapley_values():
    X, y, _ = make_forest_data()
    with pytest.raises(ParameterError, match="method='shap' is not available for a C45Rules"):
        onetrunk.C45RulesClassifier().fit(X, y).contributions(X, method="shap")


@cache
def fit_boosting(task):
    """Return a boosted model with a trunk, and rows with missing values and unseen categories."""
    X, y = make_mixed_table(task=task, row_count=800)
    X, weights = X.drop(columns=["noise", "day"]), 1 + np.arange(len(X)) % 3
    model = TrunkBoostingClassifier() if "classes" in task else TrunkBoostingRegressor()
    model.set_params(n_estimators=3, learning_rate=0.7, max_leaf_nodes=12, trunk="owner = True")
    if task == "count":
        model.set_params(loss="poisson")
    return model.set_params(random_state=0).fit(X, y, weights), make_unusual_rows(X)


def enumerate_boosting_values(model, X):
    boosting, X_encoded = model.model_.boosting, model.encode(X)

    def compute_value(coalition):
        card_value = compute_card_value(boosting.scorecard, X_encoded, coalition)
        tree_value = compute_boosted_value(boosting.trees, X_encoded, coalition)
        return boosting.scorecard_weight * card_value + tree_value

    return enumerate_shapley_values(compute_value, X.shape[1])


@pytest.mark.parametrize("task", TASKS)
def test_boosting_matches_enumeration_and_sums_to_the_raw_score(task):
    model, X = fit_boosting(task)
    assert model.measures()["NumTrees"] > 0
    expected, raw_scores = enumerate_boosting_values(model, X), model.decision_function(X)
    for output, label in enumerate(model.classes_ if task == "three classes" else [None]):
        actual = model.contributions(X, label)
        np.testing.assert_allclose(actual, expected[:, :, output], atol=1e-10)
    if task == "three classes":
        raw_scores = raw_scores.max(axis=1)
    np.testing.assert_allclose(model.contributions(X).sum(axis=1), raw_scores, atol=1e-10)


def test_column_with_more_categories_than_bins_is_one_player():
    rng = np.random.default_rng(0)
    codes, numbers = rng.integers(400, size=12_000), rng.normal(size=12_000)
    X = pd.DataFrame({"code": codes.astype(str), "number": numbers})
    model = TrunkBoostingRegressor(init="constant", early_stopping=False, n_estimators=4)
    model.set_params(random_state=0).fit(X, rng.normal(size=400)[codes] * (numbers + 1))
    assert len(model.model_.boosting.trees.features) > 2
    expected = enumerate_boosting_values(model, X[:200])[:, :, 0]
    np.testing.assert_allclose(model.contributions(X[:200]), expected, atol=1e-12)


@pytest.mark.parametrize("model", [TrunkBoostingClassifier(), onetrunk.C45Classifier()])
def test_model_without_splits_has_only_a_base_value(model):
    X = pd.DataFrame({"constant": [1.0] * 30})
    model.fit(X, [0, 1, 1] * 10)
    expected = getattr(model, "decision_function", lambda X: model.predict_proba(X)[:, 1])(X)
    np.testing.assert_allclose(model.contributions(X, 1, "shap"), np.c_[expected, np.zeros(30)])


def test_boosting_follows_the_conventions_of_a_scorecard():
    model, X = fit_boosting("two classes")
    contributions, explained = model.contributions(X), model.explain(X, top=1)
    pd.testing.assert_frame_equal(model.contributions(X, model.classes_[0]), -contributions)
    assert explained["prediction"].tolist() == model.predict(X).tolist()
    assert explained["column_1"].tolist() == contributions[X.columns].abs().idxmax(axis=1).tolist()
    points = explained["effect_1"] * model.scorecard_.points_per_score
    amounts = [reason.split(": ")[-1] for reason in explained["reason"]]
    assert amounts == [f"{value:+z.0f} points" for value in points]
    owners = explained[X["owner"].fillna(False)]
    assert set(owners["segment"]) == {1}
    assert owners["path"].str.startswith("owner = True").all()
    with pytest.raises(ParameterError, match=r"method='path' is not available .* method='shap'"):
        model.contributions(X, method="path")


@pytest.mark.parametrize("name", ["trunk boosting", "voting"])
def test_values_are_independent_of_n_jobs_and_of_the_other_rows(name, monkeypatch):
    if name in FORESTS:
        X_train, y, X = make_forest_data()
        model = clone(FORESTS[name]).fit(X_train, y)
    else:
        model, X = fit_boosting("three classes")
    expected = model.contributions(X, method="shap")
    monkeypatch.setattr(model, "n_jobs", 2)
    actual = model.contributions(pd.concat([X] * 21), method="shap")
    assert actual.equals(pd.concat([expected] * 21))
    for row_count in 0, 1:
        assert model.contributions(X[:row_count], method="shap").equals(expected[:row_count])
