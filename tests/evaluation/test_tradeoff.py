"""`segments`, `tradeoff` and `trunk_size="auto"`, and the trunk metrics of regressors."""

import json
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import log_loss, r2_score, roc_auc_score
from sklearn.model_selection import KFold, cross_val_predict
from support.helpers import CREDIT, load_credit, make_table, run_cli

from onetrunk import (
    BaggedTreesClassifier,
    C45Classifier,
    C45RulesClassifier,
    ClusteringTreeClassifier,
    ClusteringTreeRegressor,
    DataError,
    ParameterError,
    PCTBaggingClassifier,
    TrunkForestClassifier,
    TrunkScorecardClassifier,
    TrunkScorecardRegressor,
    evaluate,
    experiment,
    segments,
    tradeoff,
)

SMALL_ENSEMBLE = {"n_estimators": 5, "random_state": 0}
REGRESSOR = TrunkScorecardRegressor(trunk_size=1, max_interactions=0)
FOLDS = KFold(3, shuffle=True, random_state=0)


def find_trunk_leaves(model, X):
    """Return the trunk leaf of each row of `X`, which must have no missing values."""
    leaves = [node for node in model.trunk_.root.walk() if node.is_leaf]
    return [
        next(leaf for leaf in leaves if all(c.match_values(row[c.feature]) for c in leaf.path))
        for row in model.encode(X)
    ]


def test_segments_match_a_row_by_row_computation():
    X, y = load_credit()
    model = PCTBaggingClassifier(**SMALL_ENSEMBLE).fit(X, y)
    table, explained = segments(model, X, y, cv=FOLDS), model.explain(X)
    explainer = model.create_explainer(X, below_trunk=True)
    batches = explainer.map_contributions(
        X.index.to_numpy(), explainer.effect_outputs, lambda b: b.contributions[:, 0]
    )
    magnitudes = pd.DataFrame(np.concatenate(batches), columns=X.columns).abs()
    y_pred = cross_val_predict(model, X, y, cv=FOLDS)
    trunk_pred = np.array([leaf.labels[0] for leaf in find_trunk_leaves(model, X)])
    by_row = {
        "share_bad": y == "bad",
        "accuracy": y_pred == y,
        "trunk_accuracy": trunk_pred == y,
        "fidelity": trunk_pred == y_pred,
    }
    expected = pd.DataFrame(by_row).groupby(explained["segment"]).mean()
    pd.testing.assert_frame_equal(table[list(by_row)], expected)
    for segment, rows in explained.groupby("segment"):
        actual = table.loc[segment]
        assert actual["rows"] == actual["tested"] == len(rows)
        assert {actual["rule"]} == set(rows["path"])
        assert {actual["prediction"]} == set(trunk_pred[rows.index])
        ranked = magnitudes.loc[rows.index].sum().loc[lambda sums: sums > 0].nlargest(3)
        assert actual["matters"] == ", ".join(ranked.index)


def test_segments_accept_fitted_folds_a_test_set_or_an_unfitted_estimator():
    X, y = make_table(missing_fraction=0.1)
    estimator, split = PCTBaggingClassifier(**SMALL_ENSEMBLE), (np.arange(150), np.arange(150, 200))
    model, fold = clone(estimator).fit(X, y), clone(estimator).fit(X[:150], y[:150])
    table = segments(model, X, y, folds=[(fold, split[1])])
    pd.testing.assert_frame_equal(table, segments(estimator, X, y, cv=[split]))
    assert (table["rows"].sum(), table["tested"].sum()) == (200, 50)
    assert table["rule"].str.contains("is unknown").any()
    new = segments(fold, X[150:], y[150:], cv=None)
    assert new["accuracy"] @ new["rows"] / 50 == pytest.approx(fold.score(X[150:], y[150:]))


@pytest.mark.parametrize("estimator", [C45Classifier, C45RulesClassifier, BaggedTreesClassifier])
def test_segments_without_a_trunk_use_sample_weights_and_skip_missing_targets(estimator):
    X, y = make_table()
    model, weights = estimator(random_state=0).fit(X, y), np.arange(len(y)) % 3
    table = segments(model, X, y, cv=None, sample_weight=weights)
    assert "fidelity" not in table and table["rows"].sum() == weights.sum()
    assert table["accuracy"] @ table["rows"] / weights.sum() == pytest.approx(
        model.score(X, y, weights)
    )
    assert segments(model, X, y.where(y.index < 0), cv=None)["accuracy"].isna().all()
    assert (segments(model, X, ["new"] * len(y), cv=None)["accuracy"] == 0).all()


def test_segments_of_several_targets():
    X, y = make_table()
    Y = X[["n0", "n1"]] ** 2
    model = ClusteringTreeRegressor(max_depth=2).fit(X, Y)
    table, segment_numbers = (
        segments(model, X, Y[["n1", "n0"]], cv=FOLDS),
        model.explain(X)["segment"],
    )
    errors = (cross_val_predict(model, X, Y, cv=FOLDS) - Y) ** 2
    assert np.allclose(
        table[["rmse_n0", "rmse_n1"]], np.sqrt(errors.groupby(segment_numbers).mean())
    )
    assert np.allclose(table[["mean_n0", "mean_n1"]], Y.groupby(segment_numbers).mean())
    assert np.allclose(table["prediction_n1"], table["mean_n1"])
    Y = pd.DataFrame({"a": y, "b": X["n0"] > 0})
    model = ClusteringTreeClassifier(max_depth=2).fit(X, Y)
    table, explained = segments(model, X, Y, cv=None), model.explain(X)
    by_row = {"share_b_True": Y["b"], "accuracy_a": explained["prediction_a"] == y}
    assert np.allclose(
        table[list(by_row)], pd.DataFrame(by_row).groupby(explained["segment"]).mean()
    )


def test_tradeoff_matches_an_explicit_loop_over_folds():
    X, y = load_credit()
    estimator = PCTBaggingClassifier(trunk_size=4, **SMALL_ENSEMBLE)
    actual = tradeoff(estimator, X, y, sizes=[4], cv=FOLDS).loc[4]
    y_pred, probabilities, leaves = np.empty(1000, object), np.empty(1000), np.empty(1000, object)
    for train, test in FOLDS.split(X):
        model, rows = clone(estimator).fit(X.iloc[train], y[train]), X.iloc[test]
        y_pred[test], probabilities[test] = model.predict(rows), model.predict_proba(rows)[:, 0]
        leaves[test] = find_trunk_leaves(model, rows)
    by_row = {
        "accuracy": y_pred == y,
        "fidelity": y_pred == [leaf.labels[0] for leaf in leaves],
        "length": [leaf.depth for leaf in leaves],
    }
    for name, values in by_row.items():
        assert actual[name] == pytest.approx(np.mean(values))
        assert actual[f"{name}_se"] == pytest.approx(np.std(values) / np.sqrt(1000))
    assert actual["auc"] == pytest.approx(roc_auc_score(y == "bad", probabilities), abs=1e-3)
    wins = (1 + np.sign(probabilities[y == "bad"][:, None] - probabilities[y == "good"])) / 2
    variance = wins.mean(axis=1).var() / 300 + wins.mean(axis=0).var() / 700
    assert actual["auc_se"] == pytest.approx(np.sqrt(variance), rel=0.01)


@pytest.mark.parametrize("priority", ["size", "level", "original"])
def test_default_sizes_run_from_zero_to_the_full_tree_without_leakage(priority):
    X, y = make_table(row_count=300, class_count=2)
    noise = np.random.default_rng(0).permutation(np.arange(300) % 2)
    table = tradeoff(PCTBaggingClassifier(priority=priority, **SMALL_ENSEMBLE), X, noise, cv=2)
    assert table.index[-1] == "100%" and table["tests"].is_monotonic_increasing
    assert (table["accuracy"] < 0.6).all()
    table = tradeoff(PCTBaggingClassifier(priority=priority, **SMALL_ENSEMBLE), X, y, cv=2)
    assert table.index[0] == table["length"].iloc[0] == 0 and table["chosen"].sum() == 1
    assert table["fidelity"].iloc[-1] > table["fidelity"].iloc[0]


def test_auto_selects_the_largest_readable_trunk_at_equal_accuracy():
    X, y = make_table(missing_fraction=0.1)
    y = (X["n0"] > 0).astype(int)
    model = TrunkForestClassifier(trunk_size="auto", max_features=None, **SMALL_ENSEMBLE).fit(X, y)
    assert model.measures()["ChosenTrunkSize"] == 8
    fixed = clone(model).set_params(trunk_size=8).fit(X, y)
    assert np.array_equal(model.predict_proba(X), fixed.predict_proba(X))


def test_auto_selects_a_small_trunk_when_a_large_one_lowers_accuracy():
    """The boundary is oblique, and with `max_depth=2` a large trunk makes all trees equal."""
    X = np.random.default_rng(0).normal(size=(1000, 10))
    model = PCTBaggingClassifier(trunk_size="auto", n_estimators=20, max_depth=2, random_state=0)
    assert model.fit(X, X.sum(axis=1) > 0).measures()["ChosenTrunkSize"] <= 1


@pytest.mark.parametrize("y", [["a"], ["a", "b"], ["a", "a", "b"], ["a", "b"] * 4])
def test_auto_supports_tiny_tables(y):
    X = np.arange(len(y), dtype=float)[:, None]
    assert set(
        PCTBaggingClassifier(trunk_size="auto", **SMALL_ENSEMBLE).fit(X, y).predict(X)
    ) <= set(y)


def test_invalid_arguments_raise():
    X, y = make_table()
    with pytest.raises(ParameterError, match="no trunk to vary"):
        tradeoff(C45Classifier(), X, y)
    with pytest.raises(ParameterError, match="a given trunk has a fixed size"):
        tradeoff(PCTBaggingClassifier(trunk="n0 <= 0"), X, y)
    with pytest.raises(ParameterError, match="sizes must list"):
        tradeoff(PCTBaggingClassifier(), X, y, sizes=[1, 2.5])
    for function in (tradeoff, segments):
        with pytest.raises(DataError, match="X has 200 rows, but y has 5"):
            function(PCTBaggingClassifier(), X, y[:5])


def test_the_command_prints_a_table_or_json_and_writes_a_plot(tmp_path):
    command = ["tradeoff", CREDIT, "--set", "n_estimators=3", "--folds", 2, "--jobs", 1]
    result = run_cli(*command, "--sizes", "0,2,50%", "--plot", tmp_path / "curve.svg")
    assert result.exit_code == 0 and "2-fold cross-validation" in result.stdout
    assert {"Accuracy", "50%"} <= set(
        ElementTree.parse(tmp_path / "curve.svg").getroot().itertext()
    )
    sizes = json.loads(run_cli(*command, "--sizes", "0,2", "--json").stdout)["sizes"]
    assert [size["trunk_size"] for size in sizes] == [0, 2]
    assert f"{sizes[1]['accuracy']:.1%} ± {sizes[1]['accuracy_se']:.1%}" in result.stdout
    for invalid_options in (["--sizes", "few"], ["--plot", "a.png"], ["--set", "trunk_size=2"]):
        assert run_cli(*command, *invalid_options).exit_code == 2


@pytest.fixture(scope="module")
def regression_table():
    """Return a table in which `n0` reverses the effects of the other columns."""
    X, _ = make_table(row_count=900, categorical_count=0)
    noise = np.random.default_rng(1).normal(0, 0.5, len(X))
    return X, (np.where(X["n0"] > 0, 2, -2) * (1 + X["n1"] + X["n2"]) + noise).rename("target")


def predict_with_trunks(X, y):
    """Return the out-of-fold predictions of `REGRESSOR`, and those of its trunks."""
    predictions = np.empty((2, len(y)))
    for train, test in FOLDS.split(X):
        model = clone(REGRESSOR).fit(X.iloc[train], y.iloc[train])
        predictions[:, test] = model.predict(X.iloc[test]), model.predict_by_trunk(X.iloc[test])
    return predictions


def test_evaluate_reports_the_trunk_of_a_regressor(regression_table):
    X, y = regression_table
    y_pred, trunk_pred = predict_with_trunks(X, y)
    actual = evaluate(REGRESSOR, X, y, cv=FOLDS).frame.loc["model"]
    assert actual.to_dict() == pytest.approx(
        {
            "rmse": np.sqrt(np.mean((y_pred - y) ** 2)),
            "mae": np.mean(np.abs(y_pred - y)),
            "r2": r2_score(y, y_pred),
            "trunk_rmse": np.sqrt(np.mean((trunk_pred - y) ** 2)),
            "fidelity": r2_score(y_pred, trunk_pred),
        }
    )


def test_segments_report_the_trunk_of_a_regressor(regression_table):
    X, y = regression_table
    model, y_pred = clone(REGRESSOR).fit(X, y), predict_with_trunks(X, y)[0]
    table, trunk_pred = segments(model, X, y, cv=FOLDS), model.predict_by_trunk(X)
    squared_errors = pd.DataFrame({"rmse": y_pred - y, "trunk_rmse": trunk_pred - y}) ** 2
    expected = squared_errors.groupby(model.explain(X)["segment"]).mean() ** 0.5
    pd.testing.assert_frame_equal(table[["rmse", "trunk_rmse"]], expected)
    assert np.allclose(table["prediction"], table["mean"])
    fidelity = np.average(table["fidelity"], weights=table["tested"])
    assert fidelity == pytest.approx(r2_score(y_pred, trunk_pred))


def test_tradeoff_of_a_regressor_uses_rmse(regression_table):
    X, y = regression_table
    y_pred, trunk_pred = predict_with_trunks(X, y)
    table = tradeoff(REGRESSOR, X, y, sizes=[0, 1], cv=FOLDS)
    squared_errors = (y_pred - y) ** 2
    rmse = np.sqrt(squared_errors.mean())
    models = [clone(REGRESSOR).fit(X.iloc[train], y.iloc[train]) for train, _ in FOLDS.split(X)]
    expected = {
        "rmse": rmse,
        "rmse_se": np.std(squared_errors) / np.sqrt(len(y)) / (2 * rmse),
        "mae": np.mean(np.abs(y_pred - y)),
        "fidelity": r2_score(y_pred, trunk_pred),
        "length": 1,
        "lines": np.mean([len(model.scorecard_.to_frame()) for model in models]),
    }
    assert table.loc[1, list(expected)].to_dict() == pytest.approx(expected)
    assert table["chosen"].tolist() == [False, True]


def test_experiment_accepts_a_regressor_with_a_trunk(regression_table):
    results = experiment({"table": regression_table}, REGRESSOR, folds=2)
    assert results["NumInnerNodes"].tolist() == [1, 1]
    assert (results["r2"] > 0.5).all()


def test_tradeoff_of_a_scorecard_chooses_no_trunk_that_buys_nothing():
    X, _ = make_table(row_count=600, categorical_count=0)
    y = X["n0"] + np.random.default_rng(1).logistic(size=len(X)) > 0
    table = tradeoff(TrunkScorecardClassifier(), X, y, cv=FOLDS)
    assert table["tests"].to_dict() == {0: 0, 1: 0}
    assert table["chosen"].tolist() == [True, False]
    probabilities = cross_val_predict(
        TrunkScorecardClassifier(trunk_size=0), X, y, cv=FOLDS, method="predict_proba"
    )
    assert table.loc[0, "log_loss"] == pytest.approx(log_loss(y, probabilities))
    with pytest.raises(ParameterError, match="integers for a scorecard"):
        tradeoff(TrunkScorecardClassifier(), X, y, sizes=[0.5])


def test_a_trunk_without_a_split_has_no_metrics(regression_table):
    X, y = regression_table
    classifier, regressor = (
        TrunkScorecardClassifier(trunk_size=0),
        TrunkScorecardRegressor(trunk_size=0),
    )
    assert evaluate(classifier, X, y > 0, cv=2).trunk_scores() == {}
    assert evaluate(regressor, X, y, cv=2).frame.columns.tolist() == ["rmse", "mae", "r2"]
    table = segments(regressor, X, y, cv=2)
    assert table.columns.tolist() == [
        "rule",
        "rows",
        "prediction",
        "mean",
        "tested",
        "rmse",
        "matters",
    ]


def test_columns_that_matter_in_a_segment_exclude_the_trunk_of_a_scorecard(regression_table):
    X, y = regression_table
    model = TrunkScorecardRegressor(trunk="n0 <= 0", max_interactions=0)
    for text in segments(model, X, y, cv=2)["matters"]:
        assert set(text.split(", ")[:2]) == {"n1", "n2"}


def test_evaluation_of_a_regressor_prints_errors_and_calibration():
    X = pd.DataFrame({"x": [0] * 10 + [1] * 10})
    y = pd.Series([9000, 11000] * 5 + [29000, 31000] * 5)
    assert str(evaluate(ClusteringTreeRegressor().fit(X, y), X, y)).splitlines() == [
        "Scores on 20 given rows",
        "  rmse      1,000  (root mean squared error; baseline 10,050 by predicting the mean)",
        "  mae       1,000  (mean absolute error; baseline 10,000 by predicting the mean)",
        "  r2        0.990  (the fraction of the variance explained)",
        "",
        "Calibration, by decile of the prediction",
        "  decile  rows predicted observed",
        "  3         10    10,000   10,000",
        "  8         10    30,000   30,000",
    ]
