"""The trunk forest: one shared trunk, and crowns that borrow rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.helpers import make_table

from onetrunk import C45Classifier, TrunkForestClassifier, load


def create_forest(**parameters):
    return TrunkForestClassifier(**{"n_estimators": 4, "random_state": 0} | parameters)


def zip_nodes(trunk_node, node):
    """Yield each node of the trunk with the node at the same path in a base tree."""
    yield trunk_node, node
    if not trunk_node.is_leaf:
        for pair in zip(trunk_node.children, node.children, strict=True):
            yield from zip_nodes(*pair)


PARAMETER_STRATEGY = st.fixed_dictionaries(
    {
        "binary_splits": st.booleans(),
        "missing": st.sampled_from(["branch", "spread"]),
        "borrowing": st.sampled_from([0.0, 0.3, 1.0]),
        "pruning": st.sampled_from([None, "error_based"]),
    }
)


@given(st.integers(0, 999), st.sampled_from([0.0, 0.2]), PARAMETER_STRATEGY)
def test_every_tree_starts_with_trunk_and_conserves_weight(seed, missing_fraction, parameters):
    model = create_forest(n_estimators=2, **parameters).fit(
        *make_table(seed, row_count=80, missing_fraction=missing_fraction)
    )
    assert model.measures()["NumInnerNodes"] == 3
    for tree in model.trees_:
        for expected, actual in zip_nodes(model.trunk_.root, tree.root):
            assert str(expected.condition) == str(actual.condition)
            assert expected.weights.tolist() == actual.weights.tolist()
        for node in tree.root.walk():
            assert node.weights.sum() == pytest.approx(node.size)
            if children := node.children:
                assert sum(child.size for child in children) == pytest.approx(node.size)
                assert sum(child.missing_fraction for child in children) == pytest.approx(1)


@given(st.integers(0, 999), st.booleans())
def test_crowns_have_no_splits_that_trunk_makes_redundant(seed, binary):
    model = create_forest(n_estimators=2, binary_splits=binary).fit(*make_table(seed, row_count=80))
    for leaf in (node for tree in model.trees_ for node in tree.root.walk() if node.is_leaf):
        for feature in {condition.feature for condition in leaf.path}:
            values_by_operator = {"<=": [np.inf], ">": [-np.inf], "=": [], "!=": []}
            for condition in (c for c in leaf.path if c.feature == feature):
                values_by_operator[condition.operator].append(condition.value)
            assert max(values_by_operator[">"]) < min(values_by_operator["<="])
            assert len(values_by_operator["="]) <= 1
            assert not set(values_by_operator["="]) & set(values_by_operator["!="])


@pytest.mark.parametrize("borrowing", [0.0, 0.25])
def test_crown_equals_tree_of_segment_and_borrowed_rows(borrowing):
    X, y = make_table(row_count=300, categorical_count=0)
    X["side"] = np.where(np.arange(300) % 3, "east", "west")
    parameters = {"max_features": None, "max_depth": 3, "thresholds": "midpoint"}
    model = create_forest(trunk="side = east\nside = west", borrowing=borrowing, **parameters)
    model.fit(X, y, samples=np.ones((1, 300)))
    shared = {
        name: getattr(model, name) for name in model.get_params().keys() & vars(C45Classifier())
    }
    for side in ("east", "west"):
        in_segment = X["side"] == side
        # The factor 4 keeps the mean weight above 1, so the weights are not rescaled.
        single_tree = C45Classifier(**shared | {"max_depth": 2, "min_samples_leaf": 1})
        single_tree.fit(X, y, np.where(in_segment, 4, 4 * borrowing))
        np.testing.assert_allclose(
            model.predict_proba(X[in_segment]), single_tree.predict_proba(X[in_segment])
        )


def test_subsampled_borrowing_improves_accuracy_on_large_table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.random(9000), "side": ["west"] * 3 + ["east"] * 8997})
    y, X_test = X["x"] * 8 % 2 > 1, pd.DataFrame({"x": rng.random(200), "side": "west"})
    parameters = {"trunk": "side = east\nside = west", "max_features": None}
    models = [create_forest(borrowing=weight, **parameters) for weight in (0, 0.3)]
    without_borrowing, with_borrowing = (
        model.fit(X, y).score(X_test, X_test["x"] * 8 % 2 > 1) for model in models
    )
    assert without_borrowing < 0.8 < 0.95 < with_borrowing


def test_max_depth_includes_trunk():
    model = create_forest(max_depth=4).fit(*make_table())
    assert {max(node.depth for node in tree.root.walk()) for tree in model.trees_} == {4}


def test_empty_segment_predicts_like_its_parent(tmp_path):
    X, y = make_table()
    create_forest(trunk="n0 <= 99\nn0 > 99").fit(X, y).save(tmp_path / "model")
    model = load(tmp_path / "model")
    root = model.trunk_.root
    np.testing.assert_allclose(model.predict_proba(X.assign(n0=100))[0], root.weights / root.size)


@pytest.mark.parametrize("size", [0, 1, 5, 0.1, "auto"])
def test_contributions_sum_to_probability_for_any_trunk_size(size):
    X, y = make_table(missing_fraction=0.1)
    model = create_forest(trunk_size=size, missing="spread").fit(X, y)
    np.testing.assert_allclose(
        model.contributions(X).sum(axis=1), model.predict_proba(X).max(axis=1)
    )


def test_model_is_independent_of_n_jobs():
    X, y = make_table(row_count=2000)
    texts = [create_forest(n_jobs=jobs).fit(X, y).export_text(None) for jobs in (1, 2)]
    assert texts[0] == texts[1]


@given(st.integers(0, 999), st.sampled_from([0.0, 0.2]))
def test_random_thresholds_are_between_values_and_match_node_weights(seed, missing_fraction):
    X, y = make_table(seed, row_count=80, categorical_count=0, missing_fraction=missing_fraction)
    model = create_forest(trunk_size=0, random_state=seed).fit(X, y, samples=np.ones((1, 80)))
    for node in model.trees_[0].root.walk():
        if node.condition and node.condition.operator == "<=":
            assert node.condition.value not in X[node.condition.column.name].to_numpy()
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=0), model.trunk_.root.weights)


def test_random_thresholds_vary_by_tree_include_best_split_and_respect_min_gap():
    X, all_rows = pd.DataFrame({"x": np.arange(400.0)}), np.ones((100, 400))

    def collect_root_thresholds(**parameters):
        model = create_forest(trunk_size=0, **parameters).fit(X, X["x"] > 123, samples=all_rows)
        return {tree.to_dict().get("threshold") for tree in model.trees_}

    assert collect_root_thresholds(thresholds="observed") == {123}
    assert 123.5 in collect_root_thresholds()
    assert len(collect_root_thresholds()) > 10
    assert collect_root_thresholds(min_gap=1.5) == {None}
