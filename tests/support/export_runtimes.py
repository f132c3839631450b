"""Run each export in its target runtime, for the tests and for `benchmarks/exports.py`.

A runtime is a context manager that holds input rows. `export_model(model)` returns the export, and
after `prepare_input(model)`, `run_export(export)` returns its result as a data frame.
The PostgreSQL connection string is read from ONETRUNK_TEST_POSTGRES.
"""

import contextlib
import os
import pickle
import sqlite3
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.api.types import is_datetime64_any_dtype

import onetrunk

POSTGRES_URL = os.environ.get("ONETRUNK_TEST_POSTGRES")
ONNX_BATCH_SIZE = 1000

_SQL_TYPES = {bool: "boolean", int: "bigint", float: "float8", str: "text"}
_SCORE_SCRIPT = """
import pickle, runpy, sys
score = runpy.run_path(sys.argv[1])["score"]
names, rows = pickle.load(sys.stdin.buffer)
pickle.dump([score(dict(zip(names, row))) for row in rows], sys.stdout.buffer)
"""


def quote_identifier(name):
    return '"' + name.replace('"', '""') + '"'


def to_builtin_values(series):
    """Convert to standard library types. A missing value is NaN in a float column, or else None."""
    if series.dtype == np.float64:
        return series.tolist()
    values = series.dt.to_pydatetime() if is_datetime64_any_dtype(series) else series
    return [None if pd.isna(value) else value for value in values.astype(object).tolist()]


def infer_sql_type(series):
    if is_datetime64_any_dtype(series):
        return "timestamptz" if series.dt.tz else "timestamp"
    non_missing = [value for value in to_builtin_values(series) if value is not None]
    return (
        _SQL_TYPES[type(non_missing[0])]
        if non_missing
        else "text"
        if series.dtype.kind == "O"
        else "float8"
    )


class Runtime(contextlib.ExitStack):
    def __init__(self, rows):
        super().__init__()
        self.rows = rows
        self.records = list(zip(*(to_builtin_values(rows[name]) for name in rows), strict=True))

    def prepare_input(self, model):
        """Convert the rows to the input format of the model's export."""


class Database(Runtime):
    def __init__(self, rows, table="t"):
        super().__init__(rows)
        self.table = table
        self.connection = self.enter_context(contextlib.closing(self.connect()))
        columns = ", ".join(
            f"{quote_identifier(name)} {infer_sql_type(rows[name])}" for name in rows
        )
        self.connection.execute(f"CREATE TEMPORARY TABLE {quote_identifier(table)} ({columns})")
        self.insert_rows(quote_identifier(table))

    def export_model(self, model, **options):
        return onetrunk.to_sql(model, self.table, self.dialect, **options)

    def run_export(self, query):
        cursor = self.connection.execute(query)
        return pd.DataFrame(cursor.fetchall(), columns=[c[0] for c in cursor.description])


class SQLite(Database):
    dialect = "sqlite"

    def connect(self):
        return sqlite3.connect(":memory:")

    def insert_rows(self, table):
        records = ([str(v) if hasattr(v, "year") else v for v in row] for row in self.records)
        placeholders = ", ".join("?" * self.rows.shape[1])
        self.connection.executemany(f"INSERT INTO {table} VALUES ({placeholders})", records)


class DuckDB(Database):
    dialect = "duckdb"

    def connect(self):
        import duckdb

        return duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})

    def insert_rows(self, table):
        import pyarrow as pa

        columns = {f"c{i}": to_builtin_values(self.rows[name]) for i, name in enumerate(self.rows)}
        self.connection.register("input_rows", pa.table(columns))
        self.connection.execute(f"INSERT INTO {table} SELECT * FROM input_rows")


class PostgreSQL(Database):
    dialect = "postgres"

    def connect(self):
        import psycopg

        return psycopg.connect(POSTGRES_URL, autocommit=True, options="-c TimeZone=Etc/GMT-9")

    def insert_rows(self, table):
        with self.connection.transaction():
            # After a TRUNCATE, rows do not reuse space on earlier pages, so they keep their order.
            self.connection.execute(f"TRUNCATE {table}")
            with self.connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in self.records:
                    copy.write_row(row)
        self.connection.execute(f"ANALYZE {table}")


class Onnx(Runtime):
    def prepare_input(self, model):
        self.feed = onetrunk.make_onnx_feed(model, self.rows)

    def export_model(self, model):
        return onetrunk.to_onnx(model).SerializeToString()

    def run_export(self, graph):
        onnxruntime = pytest.importorskip("onnxruntime")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(graph, options)
        batches = [
            session.run(None, {k: v[start : start + ONNX_BATCH_SIZE] for k, v in self.feed.items()})
            for start in range(0, max(1, len(self.rows)), ONNX_BATCH_SIZE)
        ]
        outputs = [pd.DataFrame(np.concatenate(parts)) for parts in zip(*batches, strict=True)]
        return pd.concat(outputs, axis=1)


class Python(Runtime):
    """A fresh interpreter that can import only the standard library."""

    def export_model(self, model):
        return onetrunk.to_python(model)

    def run_export(self, module):
        path = Path(self.enter_context(tempfile.TemporaryDirectory())) / "model.py"
        path.write_text(module, "utf-8")
        process = subprocess.run(
            [sys.executable, "-I", "-S", "-c", _SCORE_SCRIPT, path],
            input=pickle.dumps((list(self.rows), self.records)),
            stdout=subprocess.PIPE,
            check=True,
        )
        return pd.DataFrame(pickle.loads(process.stdout))


def meets_json_condition(row, condition, columns):
    """Evaluate a condition of `to_json` on a dict. `columns` are those of the JSON, by name."""
    value, column = row[condition["feature"]], columns[condition["feature"]]
    if pd.isna(value):
        return condition["or_missing"]
    if "categories" in condition:
        if value in column["categories"]:
            return value in condition["categories"]
        return condition["or_other" if column.get("has_other") else "or_missing"]
    value = value.timestamp() if column["kind"] == "date" else value
    low, high = condition["interval"] or (np.nan, np.nan)
    is_within = (low < value or low == -np.inf) and value <= high
    return value in condition["values"] or (is_within and value not in condition["excluded"])


def modify_forest(estimator, **changes):
    """Overwrite fields of a fitted estimator's `Forest`, to test models that `fit` cannot build."""
    model = estimator.model_
    estimator.model_ = replace(model, predictor=replace(model.forest, **changes))


DATABASES = [SQLite, DuckDB, PostgreSQL]
RUNTIMES = [*DATABASES, Onnx, Python]


def mark_postgres_skips(runtime_classes):
    skip = pytest.mark.skipif(not POSTGRES_URL, reason="ONETRUNK_TEST_POSTGRES is not set")
    return [
        pytest.param(runtime_class, marks=[skip] * (runtime_class is PostgreSQL))
        for runtime_class in runtime_classes
    ]


each_runtime = pytest.mark.parametrize("runtime_class", mark_postgres_skips(RUNTIMES))
each_database = pytest.mark.parametrize("runtime_class", mark_postgres_skips(DATABASES))


def assert_export_matches_model(runtime_class, model, rows):
    expected = model.predict_frame(rows)
    with runtime_class(rows) as runtime:
        runtime.prepare_input(model)
        actual = runtime.run_export(runtime.export_model(model))
    if isinstance(runtime, Database):
        assert list(actual)[: rows.shape[1]] == list(rows)
        actual = actual.iloc[:, rows.shape[1] :]
        if model.model_.scorecard and model.scorecard_.point_scale:
            expected["points"] = model.predict_points(rows)
    assert runtime_class is Onnx or list(actual) == list(expected)
    for (_, actual_column), (name, expected_column) in zip(
        actual.items(), expected.items(), strict=True
    ):
        if expected_column.dtype.kind == "f":
            np.testing.assert_allclose(
                actual_column, expected_column, rtol=0, atol=1e-9, err_msg=name
            )
        else:
            assert actual_column.tolist() == expected_column.tolist()
