"""Time the exports of a default PCTBagging model, on one thread, and print a Markdown table.

    .ci/postgres python benchmarks/exports.py FILE ... [--rows 100000]

Each column is sampled independently from its non-missing values, so that rows rarely repeat and no
runtime can use cached results. For the second measurement, 10% of the values are set to missing.
Throughput includes planning or loading the export, scoring, and fetching the result, which is
checked against the model. PostgreSQL is skipped if no server is configured, and ONNX if onnxruntime
is not installed.
"""

import argparse
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from datasets import load_dataset

import onetrunk

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.export_runtimes import POSTGRES_URL, RUNTIMES, Database, Onnx, PostgreSQL

MISSING_FRACTION = 0.1
IS_AVAILABLE = {PostgreSQL: bool(POSTGRES_URL), Onnx: find_spec("onnxruntime") is not None}


def sample_rows(X, row_count):
    """Return rows without and with missing values. An all-missing column of `X` stays missing."""
    rng = np.random.default_rng(0)
    filled = X.ffill().bfill()
    rows = filled.apply(
        lambda c: c.sample(row_count, replace=True, random_state=rng, ignore_index=True)
    )
    return rows, rows.mask(rng.random(rows.shape) < MISSING_FRACTION)


def measure_export(runtime_class, model, rows):
    """Return the export time in seconds, the export's size, and the rows scored per second."""
    with runtime_class(rows) as runtime:
        options = {"keep": []} if isinstance(runtime, Database) else {}
        start = time.perf_counter()
        exported = runtime.export_model(model, **options)
        seconds = time.perf_counter() - start
        runtime.prepare_input(model)
        start = time.perf_counter()
        result = runtime.run_export(exported)
        rate = len(rows) / (time.perf_counter() - start)
    np.testing.assert_allclose(result.iloc[:, 1:], model.predict_proba(rows), rtol=0, atol=1e-9)
    return seconds, len(exported), rate


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="+", metavar="FILE")
    parser.add_argument("--rows", type=int, default=100_000)
    options = parser.parse_args()
    print("| table | target | export (s) | size (kB) | rows/s, complete | rows/s, missing |")
    print("| --- | --- | ---: | ---: | ---: | ---: |")
    for file in options.files:
        X, y, _ = load_dataset(file)
        model = onetrunk.PCTBaggingClassifier(random_state=0).fit(X, y)
        X_complete, X_missing = sample_rows(X, options.rows)
        for runtime_class in RUNTIMES:
            if not IS_AVAILABLE.get(runtime_class, True):
                continue
            seconds, size, complete_rate = measure_export(runtime_class, model, X_complete)
            *_, missing_rate = measure_export(runtime_class, model, X_missing)
            metrics = (
                f"{seconds:.2f} | {size / 1000:,.0f} | {complete_rate:,.0f} | {missing_rate:,.0f}"
            )
            print(f"| {Path(file).stem} | {runtime_class.__name__} | {metrics} |", flush=True)


if __name__ == "__main__":
    main()
