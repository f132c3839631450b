"""Folds keep copies together, tolerate a missing class, and describe themselves."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from support.helpers import make_table

import onetrunk
from onetrunk import C45Classifier, ParameterError, TrunkScorecardClassifier, evaluate
from onetrunk.evaluation.splitters import describe_splits, fit_folds, make_splits, make_time_split


def make_copied_table(copy_count=4):
    """Return 60 rows with random labels, each `copy_count` times. The index identifies them."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(60, 3)), columns=[*"abc"])
    table = pd.concat([table.assign(label=rng.choice(["p", "q"], 60))] * copy_count)
    return table.drop(columns="label"), table["label"]


def list_test_rows(splits):
    return [test.tolist() for _, test in splits]


@pytest.mark.parametrize("cv", [5, 0.25, "auto"])
@pytest.mark.parametrize("copy_count", [2, 30])
@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pl.from_pandas, np.asarray, lambda X: X.to_numpy().tolist()]
)
def test_copies_stay_in_one_set(cv, copy_count, convert):
    X, y = make_copied_table(copy_count)
    for train, test in make_splits(convert(X), y, cv):
        assert not set(X.index[train]) & set(X.index[test])


def test_copies_do_not_inflate_the_accuracy_of_random_labels():
    X, y = make_copied_table()
    model = KNeighborsClassifier(1)
    expected = evaluate(model, X[:60], y[:60]).scores()["accuracy"]
    result = evaluate(model, X, y)
    assert result.scores()["accuracy"] == pytest.approx(expected)
    assert result.method == "5-fold cross-validation (180 duplicate rows kept with the original)"
    results = onetrunk.experiment({"copies": (X, y)}, model, folds=5)
    assert results["accuracy"].mean() == pytest.approx(expected)
    with pytest.raises(ParameterError, match="60 distinct rows cannot be split into 61 folds"):
        evaluate(model, X, y, cv=61)


def test_a_few_copies_with_missing_values_and_categories_are_found():
    X, y = make_table(row_count=1000, missing_fraction=0.05)
    rows = np.r_[:1000, :20]
    splits = make_splits(X.iloc[rows], y.iloc[rows], 3)
    assert all(set(rows[train]).isdisjoint(rows[test]) for train, test in splits)


@pytest.mark.parametrize("is_one_hot", [False, True])
@pytest.mark.parametrize(("column_count", "row_count"), [(1, 200), (3, 500), (8, 3000)])
def test_rows_that_coincide_by_chance_keep_their_folds(column_count, row_count, is_one_hot):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.choice([*"abcd"], (row_count, column_count), p=[0.4, 0.3, 0.2, 0.1]))
    y = X[0] == "a"
    assert X.duplicated().sum() > 100
    splits = make_splits(pd.get_dummies(X) if is_one_hot else X, y, 5)
    assert list_test_rows(splits) == list_test_rows(make_splits(None, y, 5))
    assert describe_splits(splits) == "5-fold cross-validation"


@pytest.mark.parametrize(
    ("times", "start"),
    [
        (pd.date_range("2024-01-01", periods=200), "2024-06-09"),
        (np.arange(200) // 20 + 2010, "2018"),
        (pd.Categorical.from_codes(np.arange(200) // 50, ["Q1", "Q2", "Q3", "Q4"], True), "Q4"),
    ],
)
def test_a_split_by_date_states_its_first_test_value(times, start):
    X, y = make_table()
    splits = make_time_split(pd.Series(times, name="period"))
    expected = f"{len(splits[0][1])} held-out rows (period >= {start})"
    assert evaluate(C45Classifier(), X, y, cv=splits).method == expected
    assert describe_splits(list(fit_folds(C45Classifier(), X, y, splits))) == expected


@pytest.mark.parametrize(
    "estimator",
    [
        C45Classifier(positive_class="fraud"),
        C45Classifier(cost_ratio=4, class_weight={"fraud": 2}),
        TrunkScorecardClassifier(positive_class="fraud", cutoff=0.4),
        LogisticRegression(),
    ],
)
def test_a_training_set_without_the_rare_class_is_fitted(estimator):
    X, y = pd.DataFrame({"amount": range(41)}), ["valid"] * 20 + ["fraud"] + ["valid"] * 20
    result = evaluate(estimator, X, y, cv=5)
    assert result.scores()["accuracy"] == pytest.approx(40 / 41)
    if not isinstance(estimator, LogisticRegression):
        assert result.to_dict()["positive_class"] == "fraud"
        assert result.cutoff == pytest.approx(estimator.fit(X, y).decision_.cutoff)
        assert onetrunk.segments(estimator, X, y)["tested"].sum() == 41
    assert onetrunk.experiment({"rare": (X, y)}, estimator, folds=5)["error"].isna().all()


def test_a_positive_class_that_the_table_lacks_is_an_error():
    X, y = pd.DataFrame({"amount": range(41)}), ["fraud"] + ["valid"] * 40
    with pytest.raises(ParameterError, match="'Fraud' is not a class"):
        evaluate(C45Classifier(positive_class="Fraud"), X, y, cv=5)


@pytest.mark.parametrize("decimals", [0, 2])
def test_segments_and_evaluate_use_the_same_folds_for_a_numeric_target(decimals):
    X, _ = make_table()
    y, model = X.pop("n0").round(decimals), onetrunk.ClusteringTreeRegressor(max_depth=2)
    table = onetrunk.segments(model, X, y, cv=3)
    rmse = np.average(table["rmse"] ** 2, weights=table["tested"]) ** 0.5
    assert rmse == pytest.approx(evaluate(model, X, y, cv=3).frame.at["model", "rmse"])


def test_a_numeric_target_does_not_stratify_by_default():
    X, _ = make_table()
    y = X.pop("n0").round(1)
    assert list_test_rows(make_splits(X, y, 3)) == list_test_rows(make_splits(X, y * 0, 3))
