"""Compare the accuracy and warm single-thread time of TClass and aeon's time series forest.

    python benchmarks/series.py [NAME_TRAIN.ts ...] [--peer-python PYTHON]

Each training file needs NAME_TEST.ts in the same directory. Times cover fit and predict. aeon pins
its own Numba and NumPy, so install it in another environment and pass that one's interpreter.
"""

import argparse
import json
import os
import pickle
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

SEED_COUNT = 5


def measure_model(make_model, X, y, X_test, y_test):
    """Return the mean accuracy in percent and the median seconds over seeds, after a warm-up."""
    accuracies, seconds = [], []
    with threadpool_limits(1):
        for seed in [0, *range(SEED_COUNT)]:
            start = time.perf_counter()
            y_pred = make_model(random_state=seed, n_jobs=1).fit(X, y).predict(X_test)
            seconds.append(time.perf_counter() - start)
            accuracies.append(100 * np.mean(y_pred == y_test))
    return statistics.mean(accuracies[1:]), statistics.median(seconds[1:])


def resize_series(series, frame_count):
    """Interpolate each series to `frame_count` frames, as the peer requires. This is not timed."""
    positions = np.linspace(0, 1, frame_count)
    return [
        [np.interp(positions, np.linspace(0, 1, len(x)), x).tolist() for x in channels]
        for channels in series
    ]


def measure_peer(python, X, y, X_test, y_test):
    """Run this file in the peer's interpreter. Send lists, because its NumPy version may differ."""
    frame_count = max(series.shape[1] for series in X)
    arrays = (
        resize_series(X, frame_count),
        y.tolist(),
        resize_series(X_test, frame_count),
        y_test.tolist(),
    )
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    command = [python, __file__, "--as-peer"]
    return json.loads(subprocess.check_output(command, input=pickle.dumps(arrays), env=environment))


def run_peer_worker():
    from aeon.classification.interval_based import TimeSeriesForestClassifier

    arrays = map(np.array, pickle.load(sys.stdin.buffer))
    print(json.dumps(measure_model(TimeSeriesForestClassifier, *arrays)))


def replicate_with_noise(series, labels):
    """Return ten copies of the data, with noise added so that no two series are equal."""
    rng = np.random.default_rng(0)
    noisy = [x + rng.normal(0, 0.05 * np.nanstd(x), x.shape) for _ in range(10) for x in series]
    return noisy, np.tile(labels, 10)


def compare_on_files(files, peer_python):
    from onetrunk import TClassClassifier, read_series

    print("| problem | accuracy | seconds | 10 × the series | peer's accuracy | peer's seconds |")
    print("| --- " * 6 + "|")
    rows = []
    for path in map(Path, files):
        X, y = read_series(path)
        X_test, y_test = read_series(path.with_name(path.name.replace("_TRAIN", "_TEST")))
        data = X, np.asarray(y, str), X_test, np.asarray(y_test, str)
        replicated_seconds = measure_model(
            TClassClassifier, *replicate_with_noise(*data[:2]), *replicate_with_noise(*data[2:])
        )[1]
        peer = measure_peer(peer_python, *data) if peer_python else (np.nan, np.nan)
        rows.append([*measure_model(TClassClassifier, *data), replicated_seconds, *peer])
        print_row(path.stem.removesuffix("_TRAIN"), *rows[-1])
    totals = np.sum(rows, axis=0) / [len(rows), 1, 1, len(rows), 1]
    print_row("all", *totals)
    if peer_python:
        print(f"\nTClass takes {totals[1] / totals[4]:.2f} of the peer's time.")


def print_row(name, accuracy, seconds, replicated_seconds, peer_accuracy, peer_seconds):
    tclass_cells = f"{accuracy:.1f} | {seconds:.3f} | {replicated_seconds / seconds:.1f} × as long"
    print(f"| {name} | {tclass_cells} | {peer_accuracy:.1f} | {peer_seconds:.3f} |", flush=True)


def cross_validate_synthetic():
    """Score cylinder-bell-funnel by the published protocol, on one data set for each seed."""
    from onetrunk import TClassClassifier, evaluate, make_cylinder_bell_funnel

    single_run = {"estimator": "c45", "n_runs": 1}
    published = {
        "events": "increasing, decreasing, plateau, local maximum, local minimum",
        "global_columns": "mean",
        "max_events": None,
    }
    print("\n| cylinder-bell-funnel, 10 folds | mean error | worst |\n| --- | --- | --- |")
    for name, parameters in [
        ("default", {}),
        ("one run of C4.5", single_run),
        ("one run of C4.5, published events and mean only", single_run | published),
    ]:
        errors = []
        for seed in range(SEED_COUNT):
            model = TClassClassifier(random_state=seed, **parameters)
            scores = evaluate(model, *make_cylinder_bell_funnel(266, seed), cv=10)
            errors.append(np.mean(scores.predicted != scores.actual))
        print(f"| {name} | {np.mean(errors):.2%} | {max(errors):.2%} |", flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("files", nargs="*", help="without any, cylinder-bell-funnel is scored")
    parser.add_argument("--peer-python", help="an interpreter that has aeon installed")
    parser.add_argument("--as-peer", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_peer:
        run_peer_worker()
    elif options.files:
        compare_on_files(options.files, options.peer_python)
    else:
        cross_validate_synthetic()


if __name__ == "__main__":
    main()
