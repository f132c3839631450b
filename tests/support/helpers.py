"""Shared test data, and a runner for the command line."""

import contextlib
import io
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from onetrunk.cli.main import main

ROOT = Path(__file__).parents[2]
CREDIT = ROOT / "examples" / "credit.csv"


def load_credit():
    X = pd.read_csv(CREDIT, keep_default_na=False)
    return X, X.pop("class")


def make_table(
    seed=0, row_count=200, numeric_count=3, categorical_count=2, class_count=3, missing_fraction=0.0
):
    """Return `X` and a noisy `y` that depends on every column. Later numeric columns tie more."""
    rng = np.random.default_rng(seed)
    columns, class_scores = {}, rng.normal(size=(row_count, class_count))
    for i in range(numeric_count):
        columns[f"n{i}"] = values = rng.normal(size=row_count).round(2 - i % 3)
        class_scores += np.outer(values, rng.normal(size=class_count))
    for i in range(categorical_count):
        codes = rng.integers(2 + 2 * i, size=row_count)
        columns[f"c{i}"] = pd.Categorical.from_codes(codes, [f"v{n}" for n in range(3 + 2 * i)])
        class_scores += rng.normal(size=(2 + 2 * i, class_count))[codes]
    X = pd.DataFrame(columns)
    y = pd.Categorical.from_codes(
        class_scores.argmax(axis=1), [f"k{n}" for n in range(class_count)]
    )
    return X.mask(rng.random(X.shape) < missing_fraction), pd.Series(y, name="class")


class CommandResult(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str


def run_cli(*arguments):
    """Run the command line in this process, and capture its exit code and output."""
    stdout, stderr = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as error:
            status = error.code
    return CommandResult(
        status, stdout.buffer.getvalue().decode(), stderr.buffer.getvalue().decode()
    )


def run_json(*arguments):
    result = run_cli(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)
