"""`onetrunk predict`: one output row for each input row, with the input values unchanged."""

import csv
import io
import json
from datetime import datetime, time, timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.helpers import run_cli

from onetrunk import C45Classifier, TrunkScorecardClassifier, load, read_table
from onetrunk.io import input_stream
from onetrunk.model.fitted_model import FittedModel

INPUT_CSV = 'id,code,size,note\n0012,007,1.50,=1+1\n13,new,NA,"a, ""b""\nc"\n,,,\n14,7,9,<r>x</r>\n'


@pytest.fixture
def run_predict(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X = pd.DataFrame({"code": ["007"] * 6 + ["7"] * 4, "size": np.arange(10.0) % 2})
    C45Classifier().fit(X, ["a"] * 6 + ["b"] * 4).save("m.onetrunk")

    def run_predict(*arguments, text=INPUT_CSV, table="new.csv"):
        (tmp_path / "new.csv").write_text(text)
        return run_cli("predict", "m.onetrunk", table, *arguments)

    return run_predict


def parse_csv(text):
    return list(csv.reader(io.StringIO(text)))


def test_csv_keeps_the_input_and_counts_unseen_categories(run_predict):
    result = run_predict()
    assert [row[:4] for row in parse_csv(result.stdout)] == parse_csv(INPUT_CSV)
    assert [row[4:] for row in parse_csv(result.stdout)] == [
        ["prediction", "p_a", "p_b"],
        ["a", "1", "0"],
        ["a", "0.6", "0.4"],
        ["a", "0.6", "0.4"],
        ["b", "0", "1"],
    ]
    assert result.stderr.count("\n") == 1
    assert "1 in 'code', such as 'new'" in result.stderr


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz", "out.parquet", "out.xlsx"])
def test_each_output_format_is_a_valid_input(run_predict, name):
    assert run_predict("-o", name).exit_code == 0
    frame = read_table(name)
    assert frame["prediction"].tolist() == ["a", "a", "a", "b"]
    assert frame["id"][0] == "0012"
    assert frame["note"].iloc[[0, 1, 3]].tolist() == ["=1+1", 'a, "b"\nc', "<r>x</r>"]
    second_result = run_predict(table=name)
    assert [row[7] for row in parse_csv(second_result.stdout)] == [
        "prediction_2",
        "a",
        "a",
        "a",
        "b",
    ]
    assert "the new columns are named 'prediction_2'" in second_result.stderr


def test_excel_cells_keep_their_types(run_predict):
    workbook = openpyxl.Workbook()
    workbook.active.append(["code", "size", "zip", "day", "paid"])
    workbook.active.append(row := ["7", 1.5, "10001", datetime(2024, 2, 1, 3), True])
    workbook.save("new.xlsx")
    run_predict("-o", "out.xlsx", table="new.xlsx")
    assert [cell.value for cell in openpyxl.load_workbook("out.xlsx").active[2]] == [
        *row,
        "b",
        0,
        1,
    ]
    run_predict("-o", "out.xlsx")
    assert [cell.data_type for cell in openpyxl.load_workbook("out.xlsx").active[2]][:4] == list(
        "ssns"
    )


def test_json_output_includes_explanations(run_predict):
    rows = json.loads(run_predict("--json", "--explain").stdout)
    assert [row["size"] for row in rows] == [1.5, None, None, 9]
    assert (rows[0]["prediction"], rows[0]["reason"]) == ("a", "code = 007")


def test_predictions_and_warnings_cover_all_batches(run_predict, monkeypatch):
    monkeypatch.setattr(input_stream, "BLOCK_SIZE", 20_000)
    text = "code,size\n" + "007,1\n7,2\nx,3\n" * 8000 + "7,0.5\n"
    result = run_predict("-o", "out.parquet", text=text)
    assert "8,000 in 'code'" in result.stderr
    expected = load("m.onetrunk").predict(pd.read_csv("new.csv", dtype={"code": str}))
    assert pd.read_parquet("out.parquet")["prediction"].tolist() == expected.tolist()


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.xlsx"])
def test_error_in_a_late_batch_preserves_the_existing_output(
    run_predict, tmp_path, monkeypatch, name
):
    monkeypatch.setattr(input_stream, "BLOCK_SIZE", 1000)
    (tmp_path / name).write_text("previous")
    result = run_predict(
        "-o", name, text="code,size,pad\n" + f"7,1,{'x' * 100}\n" * 900 + "7,big,x\n"
    )
    assert (result.exit_code, (tmp_path / name).read_text()) == (2, "previous")
    assert "line 902: 'big' in column 'size'" in result.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"m.onetrunk", "new.csv", name}


def test_model_stores_the_missing_value_markers(run_predict, tmp_path):
    (tmp_path / "t.csv").write_text("size,class\n" + "1,a\n" * 10 + "5,b\n" * 30 + "-999,b\n")
    assert (
        run_cli(
            "train", "t.csv", "--missing=-999", "--learner", "c45", "-o", "m.onetrunk"
        ).exit_code
        == 0
    )
    assert [row[1] for row in parse_csv(run_predict(text="size\n-999\n\n0\n").stdout)[1:]] == list(
        "bba"
    )


def test_model_fitted_on_an_array_matches_columns_by_position(run_predict):
    C45Classifier().fit(np.array([[0, 1], [0, 2]] * 4), [0, 1] * 4).save("m.onetrunk")
    assert parse_csv(run_predict(text="p,q\n0,2\n").stdout)[1] == ["0", "2", "1", "0", "1"]


@pytest.mark.parametrize(
    ("arguments", "text", "message"),
    [
        (["-o", "new.csv"], INPUT_CSV, "is an input"),
        (["-o", "out.xls"], INPUT_CSV, "tables are written as"),
        ([], "code\n7\n", "lacks the model's column 'size'"),
        ([], "code,size\n", "no rows"),
    ],
)
def test_invalid_input_exits_with_2_and_no_output(run_predict, arguments, text, message):
    result = run_predict(*arguments, text=text)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize(
    "footer", ["Total,6\n", "\nTotal,6\nSource: sales\n", ",\nSource: sales,\n"]
)
def test_footer_and_repeated_header_are_not_scored(run_predict, footer):
    result = run_predict(text="code,size\n007,1\n7,2\ncode,size\n7,3\n" + footer)
    assert [row[2] for row in parse_csv(result.stdout)] == ["prediction", "a", "b", "b"]
    assert "footer" in result.stderr
    assert "line 4: the header is repeated" in result.stderr


@pytest.mark.parametrize("filler_count", [0, 30_000], ids=["first batch", "late batch"])
@pytest.mark.parametrize(
    ("first", "large", "expected_type"),
    [("3", 2**53 + 1, int), ("0.5", 2**53 + 1, str), ("3", 10**20 + 1, str)],
)
def test_large_integers_keep_their_digits(
    run_predict, monkeypatch, filler_count, first, large, expected_type
):
    monkeypatch.setattr(input_stream, "BLOCK_SIZE", 20_000)
    text = f"code,size\n7,{first}\n" + "7,1\n" * filler_count + f"7,\n7,{large}\n"
    rows = json.loads(run_predict("--json", text=text).stdout)
    assert [rows[index]["size"] for index in (0, -2, -1)] == [float(first), None, large]
    assert run_predict("-o", "out.parquet", text=text).exit_code == 0
    sizes = pq.read_table("out.parquet")["size"].to_pylist()
    assert (len(sizes), float(sizes[0])) == (len(rows), float(first))
    assert sizes[-2:] == [None, expected_type(large)]


def test_excel_output_keeps_times_durations_and_decimals(run_predict):
    row = {"code": "7", "size": Decimal("1.15"), "at": time(8, 30), "delay": timedelta(hours=26)}
    pq.write_table(pa.Table.from_pylist([row]), "new.parquet")
    run_predict("-o", "first.xlsx", table="new.parquet")
    run_predict("-o", "second.xlsx", table="first.xlsx")
    run_predict("-o", "text.xlsx", text="code,size,at,price\n7,1.15,08:30:00,2.50\n")
    for name, last in [("first", row["delay"]), ("second", row["delay"]), ("text", 2.5)]:
        cells = openpyxl.load_workbook(f"{name}.xlsx").active[2]
        assert [cell.value for cell in cells[1:4]] == [1.15, row["at"], last]


def test_a_late_batch_decides_the_date_order(run_predict, monkeypatch):
    monkeypatch.setattr(input_stream, "BLOCK_SIZE", 20_000)
    X = pd.DataFrame({"day": pd.to_datetime(["2024-01-05", "2024-01-20", "2024-02-01"] * 5)})
    C45Classifier().fit(X, ["early", "late", "late"] * 5).save("m.onetrunk")
    text = "day,n\n" + "01/02/2024,1\n" * 20_000
    result = run_predict(text=text + "01/25/2024,1\n")
    assert [row[2] for row in parse_csv(result.stdout)[1:]] == ["early"] * 20_000 + ["late"]
    assert "line 2: '01/02/2024'" in run_predict(text=text).stderr


@pytest.mark.parametrize("arguments", [[], ["--explain"]])
def test_two_class_scorecard_adds_points_and_is_scored_once(run_predict, monkeypatch, arguments):
    X = pd.DataFrame({"size": np.arange(200.0)})
    (model := TrunkScorecardClassifier().fit(X, X["size"] > 80)).save("m.onetrunk")
    calls, compute_scores = [], FittedModel.compute_scores
    monkeypatch.setattr(
        FittedModel, "compute_scores", lambda *args: calls.append(1) or compute_scores(*args)
    )
    output = pd.read_csv(io.StringIO(run_predict(*arguments, text=X.to_csv(index=False)).stdout))
    assert len(calls) == 1
    assert output["points"].tolist() == model.predict_points(X).tolist()
    np.testing.assert_allclose(output["p_True"], model.predict_proba(X)[:, 1])
    TrunkScorecardClassifier().fit(X, X["size"] // 70).save("m.onetrunk")
    assert "points" not in parse_csv(run_predict(text="size\n1\n").stdout)[0]
