"""Each benchmark script completes a small measurement. The timings are not checked."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from support.helpers import CREDIT, ROOT, make_table


def run_benchmark(script, *arguments):
    command = [sys.executable, ROOT / "benchmarks" / script, *map(str, arguments)]
    return subprocess.check_output(command, encoding="utf-8")


def parse_table_rows(output):
    """Return the cells of the Markdown table in `output`, without its two header lines."""
    lines = [line for line in output.splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines[2:]]


@pytest.fixture
def table_path(tmp_path):
    X, y = make_table(row_count=40, numeric_count=1, categorical_count=1, class_count=2)
    X.join(y).to_csv(tmp_path / "small.csv", index=False)
    return tmp_path / "small.csv"


def test_accuracy_benchmark_scores_a_table():
    output = run_benchmark("accuracy.py", CREDIT, "--learner", "c45 confidence=0.1")
    label, accuracy, auc = output.strip().splitlines()[-1].split()
    assert label == "mean"
    assert 65 < float(accuracy) < 80
    assert 0.5 < float(auc) < 0.8


def test_speed_benchmark_measures_every_task():
    output = run_benchmark("speed.py", "--suite", "shapes", "--only", "c45 200 rows")
    assert [row[:3] for row in parse_table_rows(output)] == [
        ["c45", "200 rows", task] for task in ("fit", "predict", "explain", "save", "load")
    ]


def test_overhead_benchmark_prints_a_row_for_each_operation(table_path):
    # "start" is omitted: it compiles every kernel into an empty cache.
    benchmarks = ["reading", "explaining", "scaling", "experiment"]
    options = ["--rows", 600, "--budget", 0, "--tables", table_path, "--repeats", 1]
    rows = parse_table_rows(run_benchmark("overhead.py", *benchmarks, *options))
    assert [row[2] for row in rows] == [
        *["`pandas.read_csv`"] * 2,
        *["`predict_proba`", "one fit"] * 3,
        "60 rows",
        "the whole command",
    ]


def test_export_benchmark_runs_the_exported_models(table_path):
    rows = parse_table_rows(run_benchmark("exports.py", table_path, "--rows", 20))
    assert {"SQLite", "DuckDB", "Python"} <= {row[1] for row in rows}


def test_series_benchmark_scores_a_problem(tmp_path):
    rng = np.random.default_rng(0)
    for name in ("slope_TRAIN.ts", "slope_TEST.ts"):
        lines = ["@problemName slope", "@classLabel true up down", "@data"]
        for label, slope in [("up", 1), ("down", -1)] * 5:
            values = slope * np.arange(12) + rng.normal(0, 0.1, 12)
            lines.append(f"{','.join(map(str, values))}:{label}")
        (tmp_path / name).write_text("\n".join(lines))
    rows = parse_table_rows(run_benchmark("series.py", tmp_path / "slope_TRAIN.ts"))
    assert rows[0][0] == "slope"
    assert float(rows[0][1]) > 90


def test_loss_benchmark_reports_size_and_coverage(tmp_path):
    X = np.random.default_rng(0).normal(size=(900, 3))
    frame = pd.DataFrame({"x": X[:, 0], "z": X[:, 1], "y": 3 * X[:, 0] + X[:, 2]})
    frame.to_parquet(tmp_path / "linear.parquet")
    output = run_benchmark("losses.py", tmp_path, "--learner", "scorecard")
    _, loss, line_count, coverage = map(float, output.split()[-4:])
    assert 0.9 < loss < 1.3
    assert line_count > 5
    assert coverage == pytest.approx(0.9, abs=0.05)
