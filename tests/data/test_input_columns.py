"""What a model remembers about its input columns, and how it reads later tables."""

import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support.helpers import run_cli

import onetrunk
from onetrunk import C45Classifier, DataError, read_table

LABELS = ["low"] * 20 + ["high"] * 20


def write_lines(path, lines):
    path.write_text("\n".join(lines) + "\n", "utf-8")
    return path


def fit_file(tmp_path, values, **options):
    """Fit a tree on a file whose column `x` has `values`, and load it from a model file."""
    rows = map(";".join, zip(values, LABELS, strict=True))
    X = read_table(write_lines(tmp_path / "train.csv", ["x;label", *rows]), **options)
    C45Classifier().fit(X[["x"]], X["label"]).save(tmp_path / "model.onetrunk")
    return onetrunk.load(tmp_path / "model.onetrunk")


def read_values(tmp_path, model, values, **options):
    path = write_lines(tmp_path / "rows.csv", ["x;note", *(f"{value};a" for value in values)])
    return read_table(path, like=model, **options)["x"].tolist()


def test_predict_command_remembers_decimal_option(tmp_path):
    rows = [f"{2 + index // 4}.{974 - index};{label}" for index, label in enumerate(LABELS)]
    path, model_path = write_lines(tmp_path / "t.csv", ["x;label", *rows]), tmp_path / "m.onetrunk"
    assert (
        run_cli("train", path, "--learner", "c45", "--decimal", ",", "-o", model_path).exit_code
        == 0
    )
    assert run_cli("predict", model_path, path, "-o", tmp_path / "out.parquet").exit_code == 0
    assert pd.read_parquet(tmp_path / "out.parquet")["prediction"].tolist() == LABELS


def test_inferred_decimal_mark_applies_only_to_ambiguous_numbers(tmp_path):
    model = fit_file(tmp_path, [f"{index}00,5" for index in range(1, 41)])
    assert read_values(tmp_path, model, ["2.974", "3.100"]) == [2974, 3100]
    assert read_values(tmp_path, model, ["2.974", "3.1"]) == [2.974, 3.1]
    assert read_values(tmp_path, model, ["2.974"], decimal=".") == [2.974]
    assert model.encode(pd.DataFrame({"x": ["2.974", "1.200,5", "3.1"]})).T.tolist() == [
        [2974, 1200.5, 3.1]
    ]


@pytest.mark.parametrize(
    ("date_format", "expected"), [("%d/%m/%Y", "2024-02-01"), ("%m/%d/%Y", "2024-01-02")]
)
def test_inferred_date_order_applies_only_to_ambiguous_dates(tmp_path, date_format, expected):
    model = fit_file(tmp_path, pd.date_range("2024-01-01", periods=40).strftime(date_format))
    assert read_values(tmp_path, model, ["01/02/2024"]) == [pd.Timestamp(expected)]
    assert model.encode(pd.DataFrame({"x": ["1/2/2024"]})) == pd.Timestamp(expected).timestamp()
    assert read_values(tmp_path, model, ["01/02/2024", "01/13/2024"])[0] == pd.Timestamp(
        "2024-01-02"
    )


def test_date_of_unknown_order_raises():
    model = C45Classifier().fit(pd.DataFrame({"x": pd.date_range("2024", periods=40)}), LABELS)
    with pytest.raises(DataError, match=r"'x' should hold dates .* not '01/02/2024'"):
        model.predict(pd.DataFrame({"x": ["01/02/2024"]}))


def test_missing_marker_applies_to_frames_and_arrays(tmp_path):
    model = fit_file(tmp_path, ["-999", *map(str, range(1, 40))], missing=[-999, "none"])
    frames = [pd.DataFrame({"x": [-999, 5]}), pl.DataFrame({"x": ["None", "5"]})]
    for X in [*frames, np.array([[-999.0], [5]])]:
        np.testing.assert_array_equal(model.encode(X), [[np.nan], [5]])


def test_marker_that_is_a_training_value_is_not_missing(tmp_path):
    X = read_table(write_lines(tmp_path / "t.csv", ["x,y", *["0,1", "2,1"] * 20]), missing=[0])
    X["flag"] = [0] * 20 + [1] * 20
    model = C45Classifier().fit(X, LABELS)
    np.testing.assert_array_equal(model.encode(X.fillna(0)[:1]), [[np.nan, 1, 0]])


def test_scorecard_reads_unknown_categories_without_a_warning(tmp_path):
    X = pd.DataFrame({"job": ["chef", "pilot"] * 100, "unused": "a"})
    X.loc[:39, "job"] = [f"rare {index}" for index in range(40)]
    model = onetrunk.TrunkScorecardRegressor().fit(X, X["job"].str[0].map(ord) * 1.0)
    path = write_lines(tmp_path / "rows.csv", ["job,unused", "new,b", "CHEF,NA", ",c"])
    with warnings.catch_warnings(action="error"):
        np.testing.assert_array_equal(
            model.encode(read_table(path, like=model))[:, 0], [2, 0, np.nan]
        )
    with pytest.warns(UserWarning, match="No value of column 'job', such as 'new'"):
        read_table(write_lines(path, ["job,unused", *["new,b"] * 10]), like=model)


@pytest.mark.parametrize("marker", ["?", " ", "N/A"])
def test_missing_text_among_numbers_keeps_the_column_numeric(marker):
    numbers = [marker, *(np.arange(1, 40) * 1.5).tolist()]
    with warnings.catch_warnings(action="error"):
        model = C45Classifier().fit(pd.DataFrame({"x": numbers}), LABELS)
    with pytest.warns(UserWarning, match="'x' holds numbers as text"):
        text_model = C45Classifier().fit(pd.DataFrame({"x": map(str, numbers)}), LABELS)
    for fitted in (model, text_model):
        assert fitted.predict(pd.DataFrame({"x": [2.2, 80.1]})).tolist() == ["low", "high"]


def test_word_among_numbers_warns_and_codes_stay_categories():
    X = pd.DataFrame({"x": ["many", *range(39)], "zip": ["?", *["02116", "10001", "10002"] * 13]})
    with pytest.warns(UserWarning, match="'x' is categorical, because 'many'"):
        model = C45Classifier().fit(X, LABELS)
    assert [column.kind for column in model.model_.schema.columns] == ["categorical"] * 2


def test_missing_text_in_numeric_target_raises():
    with pytest.raises(DataError, match=r"should hold numbers, not '\?'"):
        onetrunk.TrunkScorecardRegressor().fit([[1], [2], [3]], pd.Series([1.5, "?", 2.5]))


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"x": pd.array([Decimal("1.15"), None], pd.ArrowDtype(pa.decimal128(5, 2)))}),
        pa.table({"x": [Decimal("1.15"), None]}),
        pl.DataFrame({"x": [Decimal("1.15"), None]}),
    ],
)
def test_decimal_with_null_is_the_nearest_double(X):
    np.testing.assert_array_equal(C45Classifier().fit(X, ["a", "b"]).encode(X), [[1.15], [np.nan]])


@pytest.mark.parametrize("value", [5, 10**30])
def test_polars_int128_is_numeric(value):
    X = pl.DataFrame({"x": pl.Series([value, None], dtype=pl.Int128)})
    actual = C45Classifier().fit(X, ["a", "b"]).encode(X)
    np.testing.assert_array_equal(actual, [[float(value)], [np.nan]])


@pytest.mark.parametrize("convert", [pl.DataFrame, pa.table])
def test_null_does_not_round_large_integer_categories(convert):
    codes = [2**53, 2**53 + 1, 2**53 + 3]
    model = C45Classifier(categorical_features=["x"]).fit(convert({"x": codes * 4}), [*"abc"] * 4)
    np.testing.assert_array_equal(
        model.encode(convert({"x": [*codes, None]})).T, [[0, 1, 2, np.nan]]
    )


@pytest.mark.parametrize(
    "estimator",
    [C45Classifier(), onetrunk.C45RulesClassifier(), onetrunk.TrunkScorecardClassifier()],
)
def test_predict_warns_only_if_a_used_column_matches_nothing(estimator):
    model = estimator.fit(pd.DataFrame({"sex": ["F"] * 20 + ["M"] * 20, "unused": "a"}), LABELS)
    with pytest.warns(UserWarning, match="No value of column 'sex', such as 'female'"):
        model.predict(pd.DataFrame({"sex": ["female", "male", None], "unused": "a"}))
    with warnings.catch_warnings(action="error"):
        for values in (["female", "M"], [None, "?"]):
            model.predict(pd.DataFrame({"sex": values, "unused": "new"}))


def test_file_values_match_categories_as_frame_values_do(tmp_path):
    with warnings.catch_warnings(action="error"):
        model = fit_file(tmp_path, ["No"] * 20 + ["Yes"] * 20)
        assert read_values(tmp_path, model, ["TRUE", "0"]) == ["Yes", "No"]
        model = fit_file(tmp_path, ["02116"] * 20 + ["00501"] * 20)
        assert read_values(tmp_path, model, ["2116", "501,0"]) == ["02116", "00501"]


@pytest.mark.parametrize("estimator", [C45Classifier(), onetrunk.TrunkScorecardRegressor()])
def test_fit_warns_only_if_indexes_are_permutations(estimator):
    X, y = pd.DataFrame({"x": range(40)})[::-1], pd.Series([0] * 20 + [1] * 20)
    with pytest.warns(UserWarning, match="same index labels in different orders"):
        estimator.fit(X, y)
    with warnings.catch_warnings(action="error"):
        for target in (y.loc[X.index], y.tolist(), y.set_axis(range(100, 140))):
            estimator.fit(X, target)
        onetrunk.evaluate(estimator, X, y.to_numpy(), cv=2)
