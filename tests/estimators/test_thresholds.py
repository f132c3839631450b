"""A training value keeps its branch after a conversion to float32 or to a decimal."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.export_runtimes import assert_export_matches_model, each_runtime

import onetrunk

ENSEMBLE = {"n_estimators": 5, "random_state": 0}
ESTIMATORS = [
    onetrunk.C45Classifier(),
    onetrunk.C45Classifier(thresholds="midpoint"),
    onetrunk.C45RulesClassifier(random_state=0),
    onetrunk.ConsolidatedTreeClassifier(**ENSEMBLE),
    onetrunk.PCTBaggingClassifier(**ENSEMBLE),
    onetrunk.PCTBaggingClassifier(trunk="dose <= 1.1\ndose > 1.1", **ENSEMBLE),
    onetrunk.BaggedTreesClassifier(**ENSEMBLE),
    onetrunk.BoostedTreesClassifier(**ENSEMBLE),
    onetrunk.RandomTreesClassifier(thresholds="observed", **ENSEMBLE),
    onetrunk.TrunkForestClassifier(**ENSEMBLE),
    onetrunk.TrunkForestClassifier(trunk="dose <= 1.1\ndose > 1.1", **ENSEMBLE),
    onetrunk.ClusteringTreeClassifier(min_samples_leaf=1),
    onetrunk.ClusteringForestClassifier(**ENSEMBLE),
]


def make_dose_table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: rng.integers(-40, 40, 300) / 10 for name in ("dose", "level")})
    return X, np.where((X["dose"] > 1.1) ^ (X["level"] > 0.7) & (rng.random(300) > 0.1), "a", "b")


def convert_values(values):
    """Return `values` as float32, and as the decimals that PostgreSQL prints for a `real`."""
    rounded = np.asarray(values, np.float32)
    return [rounded.astype(float), rounded.astype(str).astype(float)]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def test_conversion_preserves_predictions_and_paths(estimator, dtype, tmp_path):
    X, y = make_dose_table()
    X = X.astype(dtype)
    estimator.fit(X, y).save(tmp_path / "model.onetrunk")
    loaded = onetrunk.load(tmp_path / "model.onetrunk")
    assert loaded.export_text(None) == estimator.export_text(None)
    for values in convert_values(X):
        converted = pd.DataFrame(values, columns=X.columns)
        np.testing.assert_array_equal(loaded.predict_proba(converted), estimator.predict_proba(X))
        assert loaded.explain(converted)["path"].equals(estimator.explain(X)["path"])


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    below=st.floats(-1e30, 1e30) | st.sampled_from([0.7, 1.1, 30.0, 2.0**24, 2.0**24 + 2]),
    relative_gap=st.sampled_from([1e-15, 1e-9, 3e-8, 2.0**-24, 1e-7, 3e-7, 0.5]),
    thresholds=st.sampled_from(["observed", "midpoint", "rounded"]),
)
def test_close_neighbors_keep_their_branches(below, relative_gap, thresholds):
    values = np.array([below, max(below + abs(below) * relative_gap, np.nextafter(below, np.inf))])
    model = onetrunk.C45Classifier(thresholds=thresholds)
    model.fit(values.repeat(4)[:, None], ["low"] * 4 + ["high"] * 4)
    for low, high in [values, *convert_values(values)]:
        assert low == high or model.predict([[low], [high]]).tolist() == ["low", "high"]


def test_c45_reports_the_observed_threshold():
    X, y = pd.DataFrame({"dose": [1.0, 1.1, 1.2, 1.3]}), ["low", "low", "high", "high"]
    model = onetrunk.C45Classifier().fit(X, y)
    root = json.loads(onetrunk.to_json(model))["trees"][0]
    assert (root["threshold"], root["comparison_threshold"]) == (1.1, 1.1000001)
    assert model.explain(X)["path"].tolist() == ["dose <= 1.1"] * 2 + ["dose > 1.1"] * 2
    rows = pd.DataFrame({"dose": [np.nextafter(1.1, 2), 1.100001]})
    assert model.predict(rows).tolist() == ["low", "high"]


@each_runtime
@pytest.mark.parametrize("estimator", [ESTIMATORS[0], ESTIMATORS[2]], ids=["tree", "rules"])
def test_exports_use_the_comparison_threshold(runtime_class, estimator):
    X, y = make_dose_table()
    assert_export_matches_model(runtime_class, estimator.fit(X, y), X.astype("f4").astype(float))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([52_341, 52_713], "52500"),
        ([0, 1], "0.5"),
        (pd.to_datetime(["1984-03-17", "1984-04-09"]), "1984-04-01"),
    ],
)
def test_rounded_threshold_is_between_values(values, expected):
    X = pd.DataFrame({"x": pd.Series(values).repeat(4)})
    tree = onetrunk.C45Classifier(thresholds="rounded").fit(X, [0] * 4 + [1] * 4).tree_
    assert str(tree.root.children[0].condition) == f"x <= {expected}"


def test_fixed_trunk_is_not_rounded():
    model = onetrunk.TrunkForestClassifier(trunk="dose <= 1.1\ndose > 1.1", **ENSEMBLE)
    model.fit(*make_dose_table())
    assert {tree.to_dict()["threshold"] for tree in [model.trunk_, *model.trees_]} == {1.1}
