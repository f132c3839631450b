"""PCTBagging and consolidated trees."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.helpers import load_credit, make_table

import onetrunk
from onetrunk import C45Classifier, ConsolidatedTreeClassifier, PCTBaggingClassifier


def get_splits_by_path(tree):
    return {tuple(n.path): n.children[0].condition for n in tree.root.walk() if not n.is_leaf}


@given(
    seed=st.integers(0, 1000),
    size=st.integers(0, 8),
    priority=st.sampled_from(["size", "preorder", "gain_ratio_data", "gain_ratio_samples_size"]),
    binary=st.booleans(),
    missing=st.sampled_from(["spread", "branch"]),
)
def test_every_base_tree_contains_trunk(seed, size, priority, binary, missing):
    X, y = make_table(seed, missing_fraction=0.1)
    model = PCTBaggingClassifier(
        n_estimators=5, trunk_size=size, priority=priority, binary_splits=binary, missing=missing
    )
    model.set_params(random_state=seed).fit(X, y)
    trunk = get_splits_by_path(model.trunk_)
    assert len(trunk) == size
    assert all(trunk.items() <= get_splits_by_path(tree).items() for tree in model.trees_)
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_empty_trunk_equals_bagged_c45():
    X, y = make_table(1, missing_fraction=0.1)
    model = PCTBaggingClassifier(
        n_estimators=4, trunk_size=0, thresholds="midpoint", random_state=0
    )
    single_trees = [
        C45Classifier(thresholds="midpoint").fit(X, y, counts) for counts in model.draw_samples(y)
    ]
    mean = np.mean([single.predict_proba(X) for single in single_trees], axis=0)
    np.testing.assert_allclose(model.fit(X, y).predict_proba(X), mean)


@pytest.mark.parametrize("binary", [False, True])
def test_resamples_of_all_rows_give_c45_tree(binary):
    X, y = make_table(2, missing_fraction=0.1)
    consolidated = ConsolidatedTreeClassifier(binary_splits=binary).fit(
        X, y, samples=np.ones((3, len(y)))
    )
    assert consolidated.export_text() == C45Classifier(binary_splits=binary).fit(X, y).export_text()


@given(seed=st.integers(0, 1000), missing_fraction=st.sampled_from([0, 0.2]))
def test_consolidated_tree_equals_full_trunk_when_resamples_lack_categories(seed, missing_fraction):
    X, y = make_table(seed, numeric_count=1, categorical_count=6, missing_fraction=missing_fraction)
    shared = {"n_estimators": 2, "class_mix": "free", "sample_size": 0.3, "random_state": seed}
    shared |= {"binary_splits": False, "missing": "spread", "min_samples_leaf": 1}
    full_trunk = {"trunk_size": 10_000, "prune_trunk": True, "collapse_trunk": True}
    trunk = PCTBaggingClassifier(**shared, **full_trunk).fit(X, y).trunk_
    tree = ConsolidatedTreeClassifier(**shared).fit(X, y).tree_
    assert tree.rules().equals(trunk.rules())


@pytest.mark.parametrize("max_features", [None, 3])
def test_seeded_model_is_independent_of_n_jobs(max_features):
    X, y = make_table(0, 3000, missing_fraction=0.05)
    model = PCTBaggingClassifier(n_estimators=12, max_features=max_features, random_state=5)
    sequential, parallel = (model.set_params(n_jobs=n).fit(X, y).predict_proba(X) for n in (1, 2))
    np.testing.assert_array_equal(sequential, parallel)


def test_measures_and_text_include_trunk_and_base_trees():
    model = PCTBaggingClassifier(n_estimators=3, random_state=0).fit(*load_credit())
    assert len(model.measures()) == 4 + 6 + 30 + 5 + 2
    assert re.sub(r"  # segment \d+", "", model.export_text()) == str(model.trunk_)
    assert model.export_text(base_trees=None).endswith(f"Base tree 3\n{model.trees_[2]}")


def test_rows_with_missing_class_are_in_no_resample():
    samples = PCTBaggingClassifier(random_state=0).draw_samples(["a", None, "b", "a", None])
    assert not samples[:, [1, 4]].any()
    assert set(samples.sum(axis=1)) == {3}


def test_single_class_gives_single_leaf():
    X, _ = make_table()
    assert ConsolidatedTreeClassifier().fit(X, ["a"] * len(X)).export_text() == ": a (200.0)"


@pytest.mark.parametrize(
    ("parameters", "samples", "message"),
    [
        ({"sample_size": "minority"}, None, "minority"),
        ({"sample_size": 0.0001}, None, "no rows"),
        ({"coverage": 1.0}, None, "coverage"),
        ({"trunk_size": 1.5}, None, "trunk_size"),
        ({}, np.ones((3, 5)), "shape"),
        ({}, np.zeros((3, 1000)), "no row"),
    ],
)
def test_invalid_resampling_raises(parameters, samples, message):
    with pytest.raises(onetrunk.OnetrunkError, match=message):
        PCTBaggingClassifier(**parameters).fit(*load_credit(), samples=samples)
