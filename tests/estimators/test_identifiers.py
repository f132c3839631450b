"""Models and their exports hold no identifiers that prediction does not need."""

import json

import numpy as np
import pandas as pd
import pytest
from support.export_runtimes import assert_export_matches_model, each_runtime

import onetrunk

ENSEMBLE = {"n_estimators": 5, "random_state": 0}
C45_ENSEMBLES = [
    onetrunk.BaggedTreesClassifier(**ENSEMBLE),
    onetrunk.BoostedTreesClassifier(**ENSEMBLE),
    onetrunk.RandomTreesClassifier(**ENSEMBLE),
    onetrunk.TrunkForestClassifier(**ENSEMBLE),
]
POOLING_ESTIMATORS = [
    *C45_ENSEMBLES,
    onetrunk.ClusteringTreeClassifier(min_samples_leaf=1),
    onetrunk.ClusteringForestClassifier(**ENSEMBLE),
]
REFERENCE_ESTIMATORS = [
    onetrunk.C45Classifier(),
    onetrunk.C45RulesClassifier(),
    onetrunk.ConsolidatedTreeClassifier(**ENSEMBLE),
    onetrunk.PCTBaggingClassifier(**ENSEMBLE),
]


def get_class_name(estimator):
    return type(estimator).__name__


def make_people_table():
    rng = np.random.default_rng(0)
    emails = [f"person{index}@example.org" for index in range(300)]
    X = pd.DataFrame({"email": emails, "salary": rng.integers(20_000, 120_000, 300)})
    return X, rng.choice(["stays", "leaves"], 300)


def make_city_table():
    """Return a table whose classes are two common cities, the rare cities and a missing city."""
    cities = ["Oslo"] * 40 + ["Rome"] * 40 + [f"town{i // 2}" for i in range(40)] + [None] * 40
    return pd.DataFrame({"city": cities}), np.repeat(["a", "b", "rare", "missing"], 40)


def serialize_model(model, path):
    model.save(path)
    texts = onetrunk.to_sql(model, "t"), onetrunk.to_python(model), onetrunk.to_json(model)
    return path.read_bytes() + onetrunk.to_onnx(model).SerializeToString() + "".join(texts).encode()


@pytest.mark.parametrize("estimator", REFERENCE_ESTIMATORS, ids=get_class_name)
def test_unused_column_has_no_categories(estimator, tmp_path):
    X, _ = make_people_table()
    y = np.where(X["salary"] > 60_000, "high", "low")
    expected = estimator.fit(X[["salary"]], y).predict(X)
    assert b"example.org" not in serialize_model(estimator.fit(X, y), tmp_path / "model.onetrunk")
    assert onetrunk.load(tmp_path / "model.onetrunk").predict(X).tolist() == expected.tolist()


@pytest.mark.parametrize("estimator", POOLING_ESTIMATORS, ids=get_class_name)
def test_identifier_is_not_stored_and_has_no_effect(estimator, tmp_path):
    X, y = make_people_table()
    X.loc[:19, "email"] = None
    estimator.fit(X, y, sample_weight=np.full(300, 10))
    assert b"example.org" not in serialize_model(estimator, tmp_path / "model.onetrunk")
    probabilities = estimator.predict_proba(X[20:].assign(salary=50_000))
    assert len(np.unique(probabilities, axis=0)) == 1


@pytest.mark.parametrize("estimator", C45_ENSEMBLES, ids=get_class_name)
def test_thresholds_are_not_salaries(estimator):
    X, _ = make_people_table()
    estimator.fit(X, X["salary"].rank() // 15 % 2)
    conditions = [node.condition for tree in estimator.trees_ for node in tree.root.walk()]
    thresholds = {condition.value for condition in conditions if condition}
    assert thresholds
    assert thresholds.isdisjoint(X["salary"])


@each_runtime
@pytest.mark.parametrize("binary_splits", [False, True])
def test_other_and_missing_have_separate_branches(runtime_class, binary_splits, tmp_path):
    model = onetrunk.BaggedTreesClassifier(binary_splits=binary_splits, **ENSEMBLE)
    model.fit(*make_city_table()).save(tmp_path / "model.onetrunk")
    model = onetrunk.load(tmp_path / "model.onetrunk")
    rows = pd.DataFrame({"city": ["Oslo", "Rome", "town3", "unseen", None]})
    assert model.predict(rows).tolist() == ["a", "b", "rare", "rare", "missing"]
    assert_export_matches_model(runtime_class, model, rows)


def test_printed_trunk_with_other_can_be_reused():
    X, y = make_city_table()
    options = ENSEMBLE | {"binary_splits": False}
    model = onetrunk.TrunkForestClassifier(**options).fit(X, y)
    expected = ["city = Oslo", "city = Rome", "city = (other)", "city is missing"]
    assert model.explain(X[::40])["path"].tolist() == expected
    for mask in (y != "", y != "rare"):
        refitted = onetrunk.TrunkForestClassifier(trunk=model.trunk_, **options)
        assert refitted.fit(X[mask], y[mask]).explain(X[::40])["path"].tolist() == expected


def test_fixed_trunk_keeps_the_rare_category_that_it_names():
    model = onetrunk.TrunkForestClassifier(trunk="city =town7", **ENSEMBLE).fit(*make_city_table())
    (column,) = json.loads(onetrunk.to_json(model))["columns"]
    assert column["categories"] == ["Oslo", "Rome", "town7"]


def test_report_shows_unused_categories_only_in_requested_rows():
    X, _ = make_people_table()
    y = np.where(X["salary"] > 60_000, "high", "low")
    model = onetrunk.C45Classifier().fit(X, y)
    pages = [onetrunk.report(model, X, y, cv=None, rows=rows) for rows in (0, 3)]
    assert [str(page).count("@example.org") for page in pages] == [0, 3]


def test_small_table_keeps_its_categories():
    X = pd.DataFrame({"color": ["red", "green", "blue"] * 3})
    model = onetrunk.ClusteringTreeClassifier(min_samples_leaf=1).fit(X, X["color"])
    assert model.predict(X).tolist() == X["color"].tolist()
