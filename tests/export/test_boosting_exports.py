"""Run each export of trunk boosting in its target runtime, and compare it with the model."""

import functools
import json
from dataclasses import replace

import numpy as np
import onnx
import pandas as pd
import pytest
from support.export_runtimes import (
    assert_export_matches_model,
    each_database,
    each_runtime,
    meets_json_condition,
)
from support.scorecard_tables import (
    add_wide_column,
    create_booster,
    make_mixed_table,
    make_unusual_rows,
)

import onetrunk

CASES = {
    "two classes": ("two classes", {"n_estimators": 12}),
    "cutoff": ("two classes", {"cutoff": 0.2, "positive_class": "good"}),
    "three classes": ("three classes", {"class_weight": {"low": 4}, "restore_priors": True}),
    "identity": ("amount", {"trunk": "age <= 40\nage > 40", "special_values": {"months": [-1]}}),
    "log": ("count", {"loss": "poisson"}),
    "no scorecard": ("amount", {"init": "constant"}),
    "continued scorecard": ("two classes", {"early_stopping": False}),
    "no splits": ("three classes", {"init": "constant", "min_samples_leaf": 5000}),
}


@functools.cache
def fit_case(case):
    """Return the model, and unusual rows followed by rows on and beside some splits' thresholds."""
    task, parameters = CASES[case]
    X, y = make_mixed_table(task=task)
    X = add_wide_column(X, y)
    X["job"] = X["job"].mask((X.index > 30) & (y == y[0]) & (X.index % 3 == 0))
    if "classes" in task:  # the declared order is not the sorted order
        y = y.astype(pd.CategoricalDtype(["mid", "good", "absent", "low", "bad", "high"]))
    model = create_booster(task, **{"n_estimators": 4} | parameters).fit(X, y)
    frames, trees = [make_unusual_rows(X).astype({"months": float})], model.model_.boosting.trees
    splits = (split for tree in range(3) for split in trees.get_splits(tree))
    for condition in (c for c in map(trees.get_condition, splits) if c.interval):
        name, low = condition.column.name, condition.interval[0]
        if name == "day":
            values = pd.to_datetime([int(low), int(low) + 1] * 2, unit="s")
        else:
            values = [low, np.nextafter(low, np.inf), -np.inf, np.inf]
        frames.append(frames[0].sample(4, random_state=len(frames)).assign(**{name: values}))
    return model, pd.concat(frames, ignore_index=True)


@each_runtime
@pytest.mark.parametrize("case", CASES)
def test_export_matches_trunk_boosting(runtime_class, case):
    assert_export_matches_model(runtime_class, *fit_case(case))


@each_runtime
def test_export_matches_boosting_of_one_class(runtime_class):
    X = pd.DataFrame({"x": [1.0, 2.0]})
    model = create_booster("classes", n_estimators=2).fit(X, ["a", "a"])
    assert_export_matches_model(runtime_class, model, X)


@each_runtime
def test_export_matches_complete_tree_of_256_leaves(runtime_class):
    bits = np.arange(2560)[:, None] >> np.arange(8) & 1
    X = pd.DataFrame(bits).add_prefix("x").astype(float)
    X[["x0", "x7"]] = X[["x0", "x7"]].astype(str)
    options = {"init": "constant", "early_stopping": False, "max_features": 1.0, "subsample": 1.0}
    model = create_booster("amount", n_estimators=1, max_leaf_nodes=256, **options)
    model.set_params(l2_regularization=0).fit(X, bits @ 1.1 ** np.arange(8))
    assert model.measures()["SumNumLeaves"] == 256
    rows = X[:512].mask(np.random.default_rng(0).random((512, 8)) < 0.1)
    assert_export_matches_model(runtime_class, model, rows)


@each_runtime
def test_export_separates_missing_values_from_other_categories(runtime_class):
    X = pd.DataFrame({"id": [f"rare {index}" for index in range(200)], "x": 1.0})
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.4)
    model = create_booster("amount", n_estimators=5).fit(X, X.isna() @ [1.0, 3.0])
    assert len(np.unique(model.predict(X))) == 4
    assert_export_matches_model(runtime_class, model, X)


@each_database
@pytest.mark.parametrize("case", ["two classes", "identity", "no scorecard"])
def test_trunk_sql_of_boosting_matches_predict_by_trunk(runtime_class, case):
    model, rows = fit_case(case)
    with runtime_class(rows) as runtime:
        result = runtime.run_export(runtime.export_model(model, trunk=True))
    assert result["prediction"].tolist() == pytest.approx(model.predict_by_trunk(rows).tolist())
    assert result["segment"].nunique() == model.scorecard_.segment_count


def test_onnx_graph_of_boosting_is_valid_and_uses_the_tree_operator():
    graph = onetrunk.to_onnx(fit_case("three classes")[0])
    onnx.checker.check_model(graph, full_check=True)
    operators = {node.op_type for node in graph.graph.node}
    assert "TreeEnsemble" in operators and "Loop" not in operators


def test_sql_rejects_too_many_boosted_trees():
    X, y = make_mixed_table(task="amount", row_count=600)
    model = create_booster("amount", n_estimators=1, early_stopping=False).fit(X, y)
    boosting = model.model_.boosting
    *arrays, masks = boosting.trees.arrays
    arrays = type(boosting.trees.arrays)(*(array.repeat(3000, axis=0) for array in arrays), masks)
    boosting = replace(boosting, trees=replace(boosting.trees, arrays=arrays))
    model.model_ = replace(model.model_, predictor=boosting)
    with pytest.raises(onetrunk.ParameterError, match=r"too large.*100,000.*ONNX.*n_estimators"):
        onetrunk.to_sql(model)


@pytest.mark.parametrize("case", ["three classes", "identity", "no splits"])
def test_json_of_boosting_adds_up_to_raw_score(case):
    model, rows = fit_case(case)
    document = json.loads(onetrunk.to_json(model), parse_constant=pytest.fail)
    card, boosting = document["scorecard"], document["boosting"]
    columns = {column["name"]: column for column in document["columns"]}

    def compute_raw_scores(row):
        totals = np.array(card["intercept"])
        for line in (line for term in card["terms"] for line in term["lines"]):
            if all(meets_json_condition(row, c, columns) for c in line["conditions"]):
                totals += line["scores"]
        totals = boosting["scorecard_weight"] * totals + boosting["intercept"]
        for tree in boosting["trees"]:
            node = tree["root"]
            while "value" not in node:
                condition = boosting["conditions"][node["condition"]]
                node = node["true" if meets_json_condition(row, condition, columns) else "false"]
            totals[tree["output"]] += node["value"]
        return totals

    actual = np.squeeze([compute_raw_scores(row) for row in rows.to_dict("records")])
    np.testing.assert_allclose(actual, model.decision_function(rows), rtol=0, atol=1e-9)
