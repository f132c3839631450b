"""The exports of forests with shrinkage or calibrated votes."""

import json

import numpy as np
import pandas as pd
import pytest
from support.export_runtimes import RUNTIMES, PostgreSQL

from onetrunk import BoostedTreesClassifier, RandomTreesClassifier, TrunkForestClassifier, to_json

each_runtime = pytest.mark.parametrize(
    "runtime_class", [r for r in RUNTIMES if r is not PostgreSQL]
)


def assert_results_match(runtime_class, model, rows):
    with runtime_class(rows) as runtime:
        runtime.prepare_input(model)
        result = runtime.run_export(runtime.export_model(model))
    assert result.iloc[:, -3].tolist() == model.predict(rows).tolist()
    np.testing.assert_allclose(result.iloc[:, -2:], model.predict_proba(rows), rtol=0, atol=1e-9)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1000, 3)), columns=["a", "b", "c"])
    return X, np.where(rng.random(len(X)) < 0.2, "bad", "good")


@each_runtime
def test_export_applies_shrinkage(runtime_class, table):
    model = TrunkForestClassifier(n_estimators=3, shrinkage=10, random_state=0).fit(*table)
    assert_results_match(runtime_class, model, table[0])


@each_runtime
@pytest.mark.parametrize("cost_ratio", [None, 4])
def test_export_applies_temperature_and_class_factors(runtime_class, cost_ratio, table):
    model = BoostedTreesClassifier(
        n_estimators=10, mdl_correction=False, cost_ratio=cost_ratio
    ).fit(*table)
    assert len(set(model.decision_.class_scale)) == 2
    assert_results_match(runtime_class, model, table[0])


def test_json_reproduces_shrunk_forest():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 2))
    model = RandomTreesClassifier(n_estimators=3, shrinkage=10, random_state=0)
    model.fit(X, X.sum(axis=1) + rng.normal(size=100) > 0)

    def find_probabilities(node, row):
        while "children" in node:
            node = node["children"][int(row[int(node["feature"][1:])] > node["threshold"])]
        return node["probabilities"]

    trees = json.loads(to_json(model))["trees"]
    actual = np.mean([[find_probabilities(tree, row) for row in X] for tree in trees], axis=0)
    np.testing.assert_allclose(actual, model.predict_proba(X))
