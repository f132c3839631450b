"""A fixed trunk, passed as the `trunk` parameter."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from support.helpers import load_credit, make_table

import onetrunk
from onetrunk import C45Classifier, ParameterError, PCTBaggingClassifier, TrunkForestClassifier

SMALL_ENSEMBLE = {"n_estimators": 3, "random_state": 0}


def list_conditions(tree, depth=99):
    return [str(node.condition) for node in tree.root.walk() if 0 < node.depth <= depth]


@given(
    seed=st.integers(0, 99),
    binary_splits=st.booleans(),
    missing=st.sampled_from(["spread", "branch"]),
    preserve_trunk=st.booleans(),
    trunk_size=st.integers(0, 8),
)
def test_printed_trunk_reproduces_model(seed, **parameters):
    X, y = make_table(seed, missing_fraction=0.15)
    model = PCTBaggingClassifier(**parameters, **SMALL_ENSEMBLE).fit(X, y)
    refitted = clone(model).set_params(trunk=model.export_text(), trunk_size=1).fit(X, y)
    assert list_conditions(refitted.trunk_) == list_conditions(model.trunk_)
    assert np.allclose(refitted.trunk_.values, model.trunk_.values)
    assert np.allclose(refitted.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("estimator_class", [PCTBaggingClassifier, TrunkForestClassifier])
def test_every_base_tree_starts_with_fixed_splits(estimator_class):
    X, y = load_credit()
    trunk = """
        # The second branch of a split may be omitted.
        age > 30.25
        |   housing = own
        age <= 30.25
        |   credit_amount <= -5: never
    """
    model = estimator_class(trunk=trunk, prune_trunk=True, **SMALL_ENSEMBLE).fit(X, y)
    expected = ["age <= 30.25", "credit_amount <= -5", "credit_amount > -5"]
    expected += ["age > 30.25", "housing = own", "housing != own"]
    assert list_conditions(model.trunk_) == expected
    assert all(list_conditions(tree, 2) == expected for tree in model.trees_)
    expected_weight = model.draw_samples(y)[:, X["age"] <= 30.25].sum(axis=1).mean()
    assert model.trunk_.root.children[0].size == pytest.approx(expected_weight)
    assert model.measures()["AvgNumLeaves"] > 10


@pytest.mark.parametrize("estimator_class", [PCTBaggingClassifier, TrunkForestClassifier])
def test_fixed_splits_without_rows_or_with_only_missing_values(estimator_class, tmp_path):
    X, y = make_table(missing_fraction=0.1)
    trunk = "n0 > 99\n| c1 = v0\n| | n1 <= 0\n| c1 = v1\nn0 <= 99\n| n2 is missing\n| | n2 <= 0"
    estimator_class(trunk=trunk, **SMALL_ENSEMBLE).fit(X, y).save(tmp_path / "model")
    model, X_test = onetrunk.load(tmp_path / "model"), pd.concat([X, X.assign(n0=100)])
    assert np.allclose(model.predict_proba(X_test).sum(axis=1), 1)
    explained = model.explain(X_test)
    assert np.allclose(model.contributions(X_test).sum(axis=1), explained["probability"])
    assert explained["note"][len(X) :].str.contains("no training row").all()


def test_tree_as_trunk_survives_clone_pickle_and_save(tmp_path):
    X, y = load_credit()
    tree = C45Classifier(max_depth=2).fit(X, y).tree_
    model = clone(PCTBaggingClassifier(trunk=tree, **SMALL_ENSEMBLE)).fit(X[X.columns[::-1]], y)
    model.save(tmp_path / "model")
    for copy in (onetrunk.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert (
            list_conditions(copy.trunk_)
            == list_conditions(clone(copy).fit(X, y).trunk_)
            == list_conditions(tree)
        )


@pytest.mark.parametrize("binary_splits", [False, True])
def test_special_characters_and_column_kinds_round_trip(binary_splits):
    rng = np.random.default_rng(0)
    values = ["a", "a: b", " a", "x or missing", "<= 3", "two\nlines", "", "| c"]
    X = pd.DataFrame(
        {
            "# a = b": rng.choice(values, 600),
            "[1] x <= y": rng.normal(size=600) / 3e7,
            "when\nseen": pd.Timestamp(0) + pd.to_timedelta(rng.integers(10**9, size=600), "s"),
            "size": pd.Categorical(rng.choice(list("SML"), 600), list("SML"), ordered=True),
            "年齢": rng.random(600) < 0.5,
        }
    )
    signal = sum(column.rank(pct=True) for _, column in X.items())
    y = np.where(signal > signal.median(), "x: 1", "y > 2")
    model = PCTBaggingClassifier(trunk_size=1.0, binary_splits=binary_splits, **SMALL_ENSEMBLE).fit(
        X, y
    )
    assert {node.column.name for node in model.trunk_.root.walk() if not node.is_leaf} == set(X)
    refitted = clone(model).set_params(trunk=model.trunk_).fit(X, y)
    assert list_conditions(refitted.trunk_) == list_conditions(model.trunk_)


def test_training_rows_may_lack_category_of_printed_trunk():
    X, y = load_credit()
    text = PCTBaggingClassifier(trunk_size=1, **SMALL_ENSEMBLE).fit(X, y).export_text()
    rows = X["checking_status"] != ">=200"
    model = PCTBaggingClassifier(trunk=text, **SMALL_ENSEMBLE).fit(X[rows], y[rows])
    assert len(model.trunk_.root.children) == 3


@pytest.mark.parametrize(
    ("trunk", "message"),
    [
        (
            "age <= 30\n|   durration > 4",
            "line 2: .* no column 'durration'; did you mean 'duration'",
        ),
        (
            "\nhousing = owm: good (3.0)",
            "line 2: 'housing' has no category 'owm'; did you mean 'own'",
        ),
        ("housing = own\nhousing = rnet", "line 2: 'housing' has no category 'rnet'"),
        ("age <= 30\nage > 35", "line 2: it is not the other side of line 1"),
        ("age <= 30\nage is missing", "line 2: it is not the other side of line 1"),
        ("age <= 30\nage <= 30", "line 2: it repeats line 1"),
        ("age <= 30\n    duration > 4", "line 2: line 1 splits on 'age' at this level"),
        ("age <= 30\n|   |   duration > 4", "line 2: it is indented too far"),
        ("age <= 30 or missing\nage > 30 or missing", "line 2: .* only one side"),
        ("housing = own or missing\nhousing = rent", "line 1: .* a line of their own"),
        ("age <= thirty", "line 1: 'age' needs a number, not 'thirty'"),
        ("age <= nan", "line 1: 'age' needs a number"),
        ("age >= 30", "line 1: 'age' is numeric, so split it with <= or >"),
        ("age < 30", "line 1: expected a condition such as"),
        ("housing > own", "line 1: 'housing' is categorical"),
        ("trunk.txt", "line 1: expected a condition such as"),
        (" \n", "trunk is empty"),
        (3, "trunk must be"),
    ],
)
def test_parse_errors_report_line_number(trunk, message):
    with pytest.raises(ParameterError, match=message):
        PCTBaggingClassifier(trunk=trunk, **SMALL_ENSEMBLE).fit(*load_credit())
