"""Reading time series from files, through `read_series` and the CLI."""

import io

import numpy as np
import pandas as pd
import pytest
from support.helpers import run_cli

from onetrunk import (
    DataError,
    ParameterError,
    TClassClassifier,
    TClassTransformer,
    make_cylinder_bell_funnel,
    read_series,
)

TS_HEADER = "# comment\n@problemName Tiny\n@classLabel true up down\n@data\n"
LONG_TABLE_CSV = "id,time,x,y,class\nb,10,3,30,up\nb,2,1,10,\na,1,5,?,down\nb,9,2,20,up\n"


@pytest.fixture
def write_file(tmp_path):
    def write_text(text, name="series.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write_text


def assert_series_equal(actual, expected):
    assert len(actual) == len(expected)
    for series, values in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(series, np.array(values, float), strict=True)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_ts_with_missing_values_and_unequal_lengths(write_file, newline):
    text = f"\ufeff{TS_HEADER}1,?,3:4,NaN:down\n\n1e2:-2: up\n7:8:?".replace("\n", newline)
    X, y = read_series(write_file(text, "a.TS"))
    assert_series_equal(X, [[[1, None, 3], [4, None, None]], [[100], [-2]], [[7], [8]]])
    assert y.cat.categories.tolist() == ["up", "down"]
    assert y.cat.codes.tolist() == [1, 0, -1]


def test_ts_without_classes(write_file):
    X, y = read_series(write_file("@classLabel false\n@data\n1,2:3,4\n", "a.ts"))
    assert_series_equal(X, [[[1, 2], [3, 4]]])
    assert y is None
    with pytest.raises(ParameterError, match="target is for long tables"):
        read_series(write_file("", "a.ts"), target="class")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TS_HEADER + "1,2:up\n1,x:up\n", "line 6: .*'x'"),
        (TS_HEADER + "1,2:up\n1:2:up\n", "line 6: 2 channel"),
        (TS_HEADER + "1,2:3,4\n", "line 5: the label '3,4' is not a declared class"),
        (TS_HEADER + "up\n", "line 5: there is no series"),
        (TS_HEADER, "has no series"),
        ("", "no @data line"),
        ("1,2:up\n", "line 1: a header line"),
        ("@timeStamps true\n@data\n(0,1):up\n", "timestamps"),
        ("@targetLabel true\n@data\n1,2:0.5\n", "not classes"),
    ],
)
def test_invalid_ts_file_raises_data_error(write_file, text, message):
    with pytest.raises(DataError, match=f"a.ts.*{message}"):
        read_series(write_file(text, "a.ts"))


def test_long_table_is_grouped_by_id_and_sorted_by_time(write_file):
    X, y = read_series(write_file(LONG_TABLE_CSV))
    assert_series_equal(X, [[[1, 2, 3], [10, 20, 30]], [[5], [None]]])
    assert (X.channels, X.ids.tolist(), y.tolist()) == (["x", "y"], ["b", "a"], ["up", "down"])


@pytest.mark.parametrize("times", [("9:30", "10:00"), ("2024-01-31", "2024-02-01"), ("-1", "0.5")])
def test_named_columns_and_time_formats(write_file, times):
    path = write_file(f"kind,v,when,who,note\nk,2,{times[1]},p,a\nk,1,{times[0]},p,b\n")
    X, y = read_series(path, series_id="WHO", time="when", target="kind", channels="v")
    assert_series_equal(X, [[[1, 2]]])
    assert y.tolist() == ["k"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LONG_TABLE_CSV + "a,1,5,5,down\n", "series a .* 'time' repeats 1"),
        (LONG_TABLE_CSV + "a,2,5,5,up\n", "series a has several values of 'class'"),
        (LONG_TABLE_CSV + "a,2,high,5,down\n", "'x' should hold numbers"),
        (LONG_TABLE_CSV + ",2,5,5,down\n", "'id' has a missing value"),
        ("id,x,y,class\na,5,1,up\na,3,1,up\n", "the time 'x' does not increase"),
        ("id,x\na,1\n", "a long table needs"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*is not a number")
def test_invalid_long_table_raises_data_error(write_file, text, message):
    with pytest.raises(DataError, match=f"series.csv.*{message}"):
        read_series(write_file(text))


@pytest.fixture
def long_table():
    X, y = make_cylinder_bell_funnel(8, random_state=0)
    ids, times = np.divmod(np.arange(X.size), 128)
    columns = {"id": ids + 100, "time": times, "level": X.ravel(), "noise": X.ravel()[::-1]}
    return pd.DataFrame(columns | {"shape": y[ids]})


def test_like_selects_the_model_channels(write_file, long_table):
    X, y = read_series(write_file(long_table.to_csv(index=False)))
    model = TClassClassifier(n_runs=2, random_state=0).fit(X, y)
    reordered = long_table[["noise", "time", "level", "id"]].assign(note="n")
    X_new, y_new = read_series(write_file(reordered.to_csv(index=False)), like=model)
    assert y_new is None
    assert model.predict_frame(X_new).equals(model.predict_frame(X))
    with pytest.raises(DataError, match="no column 'noise'"):
        read_series(write_file(long_table.drop(columns="noise").to_csv(index=False)), like=model)


def test_like_accepts_only_fitted_series_estimators(write_file):
    path = write_file(LONG_TABLE_CSV)
    transformer = TClassTransformer(n_trials=1)
    with pytest.raises(ParameterError, match=r"like must be .* got a TClassTransformer"):
        read_series(path, like=transformer)
    X, y = read_series(path, like=transformer.fit(*read_series(path)))
    assert (X.channels, y.tolist()) == (["x", "y"], ["up", "down"])


def test_cli_trains_evaluates_and_predicts_on_series(write_file, long_table, tmp_path):
    data_path, model_path = write_file(long_table.to_csv(index=False, sep=";")), tmp_path / "model"
    set_options = ["--set", "estimator=c45", "--set", "n_runs=1", "--set", "global_columns=mean"]
    train_result = run_cli(
        "train", data_path, "--learner", "tclass", *set_options, "-o", model_path
    )
    assert "24 series of 128 frames" in train_result.stdout
    assert "level has a " in run_cli("show", model_path).stdout
    assert "accuracy" in run_cli("evaluate", model_path, data_path).stdout
    predictions = pd.read_csv(io.StringIO(run_cli("predict", model_path, data_path).stdout))
    assert predictions.columns.tolist()[:4] == ["id", "shape", "prediction", "p_bell"]
    assert predictions["id"].tolist() == list(range(100, 124))
    assert (predictions["shape"] == predictions["prediction"]).mean() > 0.8
    failure = run_cli("predict", model_path, write_file(TS_HEADER + "1,2,3:up\n", "a.ts"))
    assert failure.exit_code == 2
    assert "1 channel(s), but the model was fitted on 2" in failure.stderr
