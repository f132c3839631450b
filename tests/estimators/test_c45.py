"""C4.5 trees, compared with a reference implementation."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.helpers import load_credit, make_table
from support.reference_c45 import ReferenceC45

import onetrunk
from onetrunk import C45Classifier


def assert_same_tree(actual, expected, names):
    np.testing.assert_allclose(actual["weights"], expected["weights"], atol=1e-7)
    split = expected.get("split", {})
    assert actual.get("feature") == (names[split["feature"]] if split else None)
    assert actual.get("threshold") == split.get("threshold")
    assert actual.get("gap_branch") == split.get("missing_branch")
    for pair in zip(actual.get("children", []), expected.get("children", []), strict=True):
        assert_same_tree(*pair, names)


def make_sample_weights(kind, seed, row_count):
    rng = np.random.default_rng(seed)
    weights_by_kind = {
        "ones": np.ones(row_count),
        "counts": rng.poisson(1.5, row_count),
        "real": rng.lognormal(0, 1, row_count),
    }
    return weights_by_kind[kind].astype(float)


@settings(max_examples=60)
@given(
    seed=st.integers(0, 10_000),
    missing_fraction=st.sampled_from([0, 0.1, 0.4]),
    class_count=st.integers(2, 4),
    weight_kind=st.sampled_from(["ones", "counts", "real"]),
    missing=st.sampled_from(["spread", "branch"]),
    pruning=st.sampled_from(["error_based", None]),
)
def test_tree_matches_reference(seed, missing_fraction, class_count, weight_kind, missing, pruning):
    X, y = make_table(seed, 120, class_count=class_count, missing_fraction=missing_fraction)
    weights = make_sample_weights(weight_kind, seed, len(y))
    model = C45Classifier(missing=missing, pruning=pruning).fit(X, y, weights)
    expected = ReferenceC45(X, y, missing_as_branch=missing == "branch").fit(
        weights, prune=bool(pruning)
    )
    assert_same_tree(model.tree_.to_dict(), expected, list(X))


@pytest.mark.parametrize("missing", ["spread", "branch"])
@pytest.mark.parametrize("weight_kind", ["ones", "real"])
@pytest.mark.parametrize("seed", range(3))
def test_thresholds_of_large_nodes_match_reference(seed, weight_kind, missing):
    X, y = make_table(
        seed,
        3000,
        numeric_count=2,
        categorical_count=0,
        class_count=2 + seed,
        missing_fraction=0.05 * seed,
    )
    weights = make_sample_weights(weight_kind, seed, len(y))
    model = C45Classifier(min_samples_leaf=150, missing=missing, pruning=None).fit(X, y, weights)
    expected = ReferenceC45(X, y, 150, missing == "branch").fit(weights, prune=False)
    assert_same_tree(model.tree_.to_dict(), expected, list(X))


@settings(max_examples=25)
@given(
    seed=st.integers(0, 10_000),
    class_count=st.sampled_from([2, 3, 7]),
    weight_kind=st.sampled_from(["counts", "real"]),
    resolution=st.sampled_from([0.001, 0.1, 1]),
    minimum=st.sampled_from([-9, 1]),
)
def test_tree_matches_reference_at_any_feature_resolution(
    seed, class_count, weight_kind, resolution, minimum
):
    """Cover sorted indices, histograms and sparse features, in nodes that use gain bounds."""
    X, y = make_table(
        seed,
        250,
        numeric_count=2,
        categorical_count=0,
        class_count=class_count,
        missing_fraction=0.03,
    )
    X, weights = (
        (X / resolution).round().clip(lower=minimum / resolution),
        make_sample_weights(weight_kind, seed, len(y)),
    )
    model = C45Classifier(min_samples_leaf=4).fit(X, y, weights)
    assert_same_tree(
        model.tree_.to_dict(), ReferenceC45(X, y, 4, False).fit(weights, True), list(X)
    )


@given(st.integers(0, 1000))
def test_integer_sample_weights_equal_repeated_rows(seed):
    X, y = make_table(seed, missing_fraction=0.1)
    counts = np.random.default_rng(seed).integers(0, 4, len(y))
    copies = np.repeat(np.arange(len(y)), counts)
    by_weight, repeated = (
        C45Classifier().fit(X, y, counts),
        C45Classifier().fit(X.iloc[copies], y[copies]),
    )
    np.testing.assert_allclose(by_weight.predict_proba(X), repeated.predict_proba(X), atol=1e-9)


def test_small_weights_are_scaled_up_to_counts():
    X, y = load_credit()
    scaled = C45Classifier().fit(X, y, np.full(len(y), 1 / 1024))
    assert scaled.export_text() == C45Classifier().fit(X, y).export_text()


def test_class_weight_multiplies_sample_weight():
    X, y = load_credit()
    by_row = C45Classifier().fit(X, y, np.where(y == "bad", 3, 1)).export_text()
    assert C45Classifier(class_weight={"bad": 3}).fit(X, y).export_text() == by_row
    balanced = C45Classifier(class_weight="balanced").fit(X, y).tree_.root.weights
    np.testing.assert_allclose(balanced, [500, 500])


def test_unlabeled_rows_are_ignored():
    X, y = load_credit()
    unlabeled = X[:50].assign(purpose="holiday", duration=X["duration"][:50] + 0.5)
    model = C45Classifier().fit(pd.concat([X, unlabeled]), [*y, *[None] * 50])
    assert model.export_text() == C45Classifier().fit(X, y).export_text()


def test_unseen_category_is_treated_as_missing():
    X, y = load_credit()
    model = C45Classifier().fit(X, y)
    unseen, missing = (
        model.predict_proba(X.assign(checking_status=value)) for value in ("new", None)
    )
    np.testing.assert_array_equal(unseen, missing)
    assert not np.allclose(missing, model.predict_proba(X))


def test_single_leaf_prints_class_weight_and_errors():
    model = C45Classifier().fit(np.zeros((14, 1)), ["yes"] * 9 + ["no"] * 5)
    assert model.export_text() == ": yes (14.0/5.0)"


def test_informative_missing_values_get_a_branch():
    X = pd.DataFrame({"income": [*range(20), *[None] * 20]})
    y = ["pays"] * 20 + ["defaults"] * 20
    assert C45Classifier().fit(X, y).score(X, y) == 0.5
    for table, binary in [(X, False), (X.mod(2).astype("category"), True)]:
        model = C45Classifier(missing="branch", binary_splits=binary).fit(table, y)
        assert (
            model.export_text()
            == "income is known: pays (20.0)\nincome is missing: defaults (20.0)"
        )
        assert model.score(table, y) == 1


def test_gain_prefers_high_cardinality_feature_unlike_gain_ratio():
    y = np.repeat([0, 1], 20)
    narrow = np.where(np.arange(40) == 0, 1, y)
    X = pd.DataFrame({"narrow": narrow, "wide": np.arange(40) // 5, "noise": np.arange(40) % 2})
    roots = [
        C45Classifier(criterion=criterion, categorical_features=list(X)).fit(X, y).tree_.root
        for criterion in ("gain_ratio", "gain")
    ]
    assert [root.column.name for root in roots] == ["narrow", "wide"]


def test_max_depth_is_enforced_and_feature_sampling_is_seeded():
    X, y = load_credit()
    assert max(n.depth for n in C45Classifier(max_depth=2).fit(X, y).tree_.root.walk()) == 2
    texts = [
        C45Classifier(max_features=3, random_state=s).fit(X, y).export_text() for s in (0, 0, 1)
    ]
    assert texts[0] == texts[1] != texts[2]


def test_tree_is_independent_of_n_jobs():
    X, y = make_table(0, 30_000, numeric_count=8, missing_fraction=0.02)
    sequential, threaded = (C45Classifier(n_jobs=n).fit(X, y) for n in (1, 2))
    assert sequential.tree_.to_dict() == threaded.tree_.to_dict()


def test_importances_identify_informative_feature():
    X, _ = make_table(0, 500)
    importances = C45Classifier().fit(X, X["n1"] > 0).feature_importances_
    np.testing.assert_allclose(importances, [0, 1, 0, 0, 0])


@pytest.mark.parametrize(
    "params",
    [{"confidence": 0.7}, {"min_samples_leaf": 0}, {"criterion": "gini"}, {"max_depth": 1.5}],
)
def test_invalid_parameter_is_named_in_error(params):
    with pytest.raises(onetrunk.ParameterError, match=next(iter(params))):
        C45Classifier(**params).fit(*load_credit())
