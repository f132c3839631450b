"""Run each export of a scorecard in its target runtime, and compare it with the model."""

import functools
import json

import numpy as np
import onnx
import pandas as pd
import pytest
from support.export_runtimes import (
    DuckDB,
    assert_export_matches_model,
    each_database,
    each_runtime,
    meets_json_condition,
)
from support.scorecard_tables import create_scorecard, make_mixed_table, make_unusual_rows

import onetrunk

CASES = {
    "two classes": ("two classes", {}),
    "cutoff": ("two classes", {"cutoff": 0.2, "positive_class": "good"}),
    "priors": ("three classes", {"class_weight": {"low": 4}, "restore_priors": True}),
    "three classes": ("three classes", {}),
    "identity": ("amount", {"bin_edges": {"age": [25.1, 40], "day": ["2021-06-01 12:00"]}}),
    "log": ("count", {"loss": "poisson"}),
    "fixed trunk": ("two classes", {"trunk": "age <= 40\nage > 40"}),
    "no terms": ("two classes", {"max_lines": 1}),
}


@functools.cache
def fit_case(case):
    """Return the model, and unusual rows followed by rows on and beside each threshold."""
    task, parameters = CASES[case]
    X, y = make_mixed_table(task=task)
    if "classes" in task:  # the declared order is not the sorted order
        y = y.astype(pd.CategoricalDtype(["mid", "good", "absent", "low", "bad", "high"]))
    model = create_scorecard(task, special_values={"months": [-1]}, **parameters).fit(X, y)
    frames = [make_unusual_rows(X).astype({"months": float})]
    for feature, bins in model.scorecard_.feature_bins.items():
        if bins.thresholds is not None:
            name, values = X.columns[feature], np.array([*bins.thresholds, *bins.values])
            if name == "day":
                values = pd.to_datetime(np.r_[values, values + 1].astype(int), unit="s")
            else:
                values = np.r_[values, np.nextafter(values, np.inf), -np.inf, np.inf]
            frames.append(frames[0].tail(len(values)).assign(**{name: values}))
    return model, pd.concat(frames, ignore_index=True)


@each_runtime
@pytest.mark.parametrize("case", CASES)
def test_export_matches_scorecard(runtime_class, case):
    assert_export_matches_model(runtime_class, *fit_case(case))


@each_runtime
def test_export_matches_scorecard_of_one_class(runtime_class):
    X = pd.DataFrame({"x": [1.0, 2.0]})
    assert_export_matches_model(runtime_class, create_scorecard("classes").fit(X, ["a", "a"]), X)


@each_runtime
@pytest.mark.parametrize("name", ["input_row", "total0", "c0", "points", "t", "Mixed Case", "V"])
def test_column_may_have_an_internal_name(runtime_class, name):
    X = pd.DataFrame({"x": np.arange(200.0) % 7, name: ["(other)", "*/ it's"] * 100})
    X.loc[::20, name] = [f"rare {index}" for index in range(10)]
    y = X["x"] + X[name].str.len()
    assert_export_matches_model(runtime_class, create_scorecard("amount").fit(X, y), X[:30])


@each_database
@pytest.mark.parametrize("case", ["two classes", "identity", "fixed trunk", "no terms"])
def test_trunk_sql_matches_predict_by_trunk(runtime_class, case):
    model, rows = fit_case(case)
    with runtime_class(rows) as runtime:
        result = runtime.run_export(runtime.export_model(model, trunk=True))
    assert result["prediction"].tolist() == pytest.approx(model.predict_by_trunk(rows).tolist())
    assert result["segment"].nunique() == model.scorecard_.segment_count


@pytest.mark.parametrize("case", CASES)
def test_predicates_add_up_to_raw_score(case):
    model, rows = fit_case(case)
    lines = model.scorecard_.to_frame()
    with DuckDB(rows) as runtime:  # it has both NULL and NaN
        columns = ", ".join(f"({predicate}) IS TRUE" for predicate in lines["predicate"])
        matches = runtime.run_export(f"SELECT {columns} FROM t").to_numpy(float)
    actual = (matches @ lines.filter(regex="^score").to_numpy()).squeeze()
    np.testing.assert_allclose(actual, model.decision_function(rows), rtol=0, atol=1e-9)


def test_sql_score_is_a_flat_sum_with_a_case_for_each_term():
    model, _ = fit_case("log")
    score_step = onetrunk.to_sql(model).split("step_2 AS")[1].split("step_3 AS")[0]
    assert score_step.count("CASE") == score_step.count("\n    + ") == len(model.scorecard_.terms)
    assert score_step.count("WHEN") == len(model.scorecard_.lines)
    assert 'WHEN "months" = -1 THEN' in score_step


def test_onnx_graph_of_scorecard_is_valid():
    onnx.checker.check_model(onetrunk.to_onnx(fit_case("three classes")[0]), full_check=True)


def test_json_lines_add_up_to_raw_score_and_points():
    model, rows = fit_case("two classes")
    document = json.loads(onetrunk.to_json(model), parse_constant=pytest.fail)
    card, columns = document["scorecard"], {c["name"]: c for c in document["columns"]}
    lines = [line for term in card["terms"] for line in term["lines"]]
    matches = np.array(
        [
            [
                all(meets_json_condition(row, c, columns) for c in line["conditions"])
                for line in lines
            ]
            for row in rows.to_dict("records")
        ]
    )
    scores = card["intercept"][0] + matches @ [line["scores"][0] for line in lines]
    points = card["intercept_points"] + matches @ [line["points"] for line in lines]
    assert (card["link"], card["classes"]) == ("logit", ["bad", "good"])
    np.testing.assert_allclose(scores, model.decision_function(rows), rtol=0, atol=1e-9)
    assert points.tolist() == model.predict_points(rows).tolist()
