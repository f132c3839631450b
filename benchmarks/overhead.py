"""Time the operations that have no peer against a baseline, and print a Markdown table.

    python benchmarks/overhead.py start reading explaining experiment --tables DIRECTORY
    python benchmarks/overhead.py scaling

Run `scaling` alone: the memory that it reports is the peak of the whole process.
"""

import argparse
import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from datasets import make_classification_dataset
from timing import WARM_UP_ROW_COUNT, get_peak_mebibytes, time_best_run, time_once

import onetrunk
from onetrunk.evaluation.splitters import fit_folds, make_splits

CREDIT = Path(__file__).parents[1] / "examples" / "credit.csv"


def print_row(operation, seconds, baseline, baseline_seconds):
    ratio = seconds / baseline_seconds
    row = f"| {operation} | {seconds:.3g} | {baseline} | {baseline_seconds:.3g} | {ratio:.2f} |"
    print(row, flush=True)


def time_python_process(*arguments, run_count=3, **environment):
    """Return the shortest duration of `run_count` runs of Python with `arguments`."""
    command = [sys.executable, *map(str, arguments)]
    run = functools.partial(
        subprocess.run, command, check=True, capture_output=True, env=os.environ | environment
    )
    return min(time_once(run) for _ in range(run_count))


def measure_startup(options, directory):
    train = ["-m", "onetrunk", "train", CREDIT]
    import_seconds = time_python_process("-c", "import sklearn.ensemble, pandas")
    baseline = "importing scikit-learn and pandas", import_seconds
    uncached_seconds = time_python_process(*train, run_count=1, NUMBA_CACHE_DIR=str(directory))
    print_row("first `train` on the example", uncached_seconds, *baseline)
    print_row("later `train`", time_python_process(*train), *baseline)


def measure_reading(options, directory):
    X, y, _ = make_classification_dataset(options.rows)
    csv_path, arff_path = directory / "table.csv", directory / "table.arff"
    X.assign(label=y).to_csv(csv_path, index=False)
    header = "".join(f"@attribute {name} numeric\n" for name in X)
    rows = csv_path.read_text().partition("\n")[2]
    arff_path.write_text(f"@relation table\n{header}@attribute label {{0,1,2}}\n@data\n{rows}")

    def time_reader(read, path):
        return min(time_best_run(lambda: read(path), options.budget) for _ in range(2))

    baseline = "`pandas.read_csv`", time_reader(pd.read_csv, csv_path)
    for path in csv_path, arff_path:
        operation = f"reading {options.rows:,} × 20 `{path.suffix}`"
        print_row(operation, time_reader(onetrunk.read_table, path), *baseline)


def measure_explaining(options, directory):
    X, y, _ = make_classification_dataset(options.rows // 10)
    for name in "PCTBagging", "TrunkForest", "C45":
        estimator = getattr(onetrunk, f"{name}Classifier")(random_state=0)
        _measure_explain_and_report(name, estimator, X, y, options.budget)


def _measure_explain_and_report(name, estimator, X, y, budget_seconds):
    X_warm_up, y_warm_up = X[:WARM_UP_ROW_COUNT], y[:WARM_UP_ROW_COUNT]
    onetrunk.report(estimator.fit(X_warm_up, y_warm_up), X_warm_up, y_warm_up, cv=2)
    estimator.explain(X_warm_up)
    fit_seconds = time_best_run(lambda: estimator.fit(X, y), budget_seconds)
    estimator.predict_proba(X[:1])
    explain_seconds = time_best_run(lambda: estimator.explain(X), budget_seconds)
    predict_seconds = time_best_run(lambda: estimator.predict_proba(X), budget_seconds)
    print_row(f"{name}: `explain`", explain_seconds, "`predict_proba`", predict_seconds)
    folds = list(fit_folds(estimator, X, y, make_splits(X, y, "auto")))
    seconds = time_best_run(lambda: onetrunk.report(estimator, X, y, folds=folds), budget_seconds)
    print_row(f"{name}: `report`, excluding its held-out fit", seconds, "one fit", fit_seconds)


def measure_scaling(options, directory):
    estimator = onetrunk.PCTBaggingClassifier(random_state=0)

    def time_fit(row_count):
        dataset = make_classification_dataset(row_count)
        return time_best_run(lambda: estimator.fit(*dataset), options.budget)

    time_fit(WARM_UP_ROW_COUNT)
    baseline = f"{options.rows // 10:,} rows", time_fit(options.rows // 10)
    seconds = time_fit(options.rows)
    peak_gigabytes = get_peak_mebibytes() * 2**20 / 1e9
    operation = f"PCTBagging, {options.rows:,} rows (peak {peak_gigabytes:.2f} GB)"
    print_row(operation, seconds, *baseline)


def measure_experiment(options, directory):
    results_path = directory / "results.csv"
    command = ["-m", "onetrunk", "experiment", options.tables, "--learner", "pctbagging"]
    command += ["--repeats", options.repeats, "--jobs", 1, "-o", results_path]
    total_seconds = time_python_process(*command, run_count=1)
    estimator_seconds = pd.read_csv(results_path)[["fit_time", "predict_time"]].sum().sum()
    operation = f"fit and predict in {options.repeats} × 10 folds of PCTBagging"
    print_row(operation, estimator_seconds, "the whole command", total_seconds)


BENCHMARKS = {
    "start": measure_startup,
    "reading": measure_reading,
    "explaining": measure_explaining,
    "scaling": measure_scaling,
    "experiment": measure_experiment,
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("benchmarks", nargs="+", choices=BENCHMARKS)
    add("--rows", type=int, default=1_000_000, help="the row count; `explaining` uses a tenth")
    add("--budget", type=float, default=1.0, help="seconds for which to repeat each measurement")
    add("--tables", default=CREDIT, help="a file or a directory for `experiment`")
    add("--repeats", type=int, default=10, help="cross-validations of each table in `experiment`")
    options = parser.parse_args()
    print("| operation | seconds | baseline | seconds | ratio |\n" + "| --- " * 5 + "|")
    for name in options.benchmarks:
        with tempfile.TemporaryDirectory() as directory:
            BENCHMARKS[name](options, Path(directory))


if __name__ == "__main__":
    main()
