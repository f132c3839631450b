"""Time trunk boosting and the scorecard against LightGBM, XGBoost and tl2cgen, on synthetic tables.

    python benchmarks/gradient_boosting.py fit scorecard predict [--only TEXT]

Boosting is compared like for like: 100 rounds of 31 leaves, on 255 bins and all rows and columns.
"""

import argparse
import multiprocessing
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.metrics import log_loss, root_mean_squared_error
from threadpoolctl import threadpool_limits
from timing import get_peak_mebibytes, time_best_run

import onetrunk

TEST_ROW_COUNT = 20_000
BOOSTING_TABLES = {
    "2,000 rows": {"row_count": 2000},
    "20,000 rows": {},
    "1,000,000 rows": {"row_count": 1_000_000},
    "500 columns": {"row_count": 10_000, "column_count": 500},
    "categories": {"categorical_count": 10, "category_count": 50},
    "10 classes": {"class_count": 10},
    "regression": {"class_count": 0},
}
SCORECARD_TABLES = {
    "1,000,000 rows": {"row_count": 1_000_000},
    "2,000 columns": {"row_count": 2000, "column_count": 2000},
    "1,000 categories": {"categorical_count": 1, "category_count": 1000},
    "30 classes": {"row_count": 10_000, "class_count": 30},
}
LIKE_FOR_LIKE = {
    "init": "constant",
    "early_stopping": False,
    "n_estimators": 100,
    "learning_rate": 0.1,
    "min_samples_leaf": 20,
    "max_features": 1.0,
    "subsample": 1.0,
}


def make_table(
    row_count=20_000, column_count=20, class_count=2, categorical_count=0, category_count=0
):
    """Return training and test rows whose target has nonlinear effects and an interaction."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count + TEST_ROW_COUNT, column_count))
    score = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + np.abs(X[:, 3]) + 0.3 * X[:, 4:15].sum(axis=1)
    if categorical_count:
        X = pd.DataFrame(X).add_prefix("x")
        for name in X.columns[-categorical_count:]:
            X[name] = pd.Categorical(codes := rng.integers(category_count, size=len(X)))
            score += rng.normal(0, categorical_count**-0.5, category_count)[codes]
    y = score + rng.logistic(size=len(score)) / 2
    if class_count:
        y = np.digitize(y, np.quantile(y, np.arange(1, class_count) / class_count))
    return X[:row_count], y[:row_count], X[row_count:], y[row_count:]


def create_estimator(library, is_regression, thread_count):
    task = "Regressor" if is_regression else "Classifier"
    if library == "scorecard":
        return getattr(onetrunk, f"TrunkScorecard{task}")(n_jobs=thread_count)
    if library == "onetrunk":
        return getattr(onetrunk, f"TrunkBoosting{task}")(n_jobs=thread_count, **LIKE_FOR_LIKE)
    if library == "LightGBM":
        import lightgbm

        return getattr(lightgbm, f"LGBM{task}")(n_jobs=thread_count, verbose=-1)
    import xgboost

    tree = {"grow_policy": "lossguide", "max_leaves": 31, "max_depth": 0, "max_bin": 255}
    return getattr(xgboost, f"XGB{task}")(
        n_estimators=100, learning_rate=0.1, n_jobs=thread_count, enable_categorical=True, **tree
    )


def _measure_fit(library, table, thread_count):
    X, y, X_test, y_test = make_table(**table)
    estimator = create_estimator(library, y.dtype.kind == "f", thread_count)
    with threadpool_limits(thread_count):
        estimator.fit(X[:500], y[:500])
        if table.get("category_count", 0) > 255:  # Two-byte bins have kernels of their own.
            estimator.fit(X.iloc[:, -1:], y)
        initial_peak = get_peak_mebibytes()
        seconds = time_best_run(lambda: estimator.fit(X, y), 2.0)
    memory = get_peak_mebibytes() - initial_peak
    if is_classifier(estimator):
        return seconds, memory, log_loss(y_test, estimator.predict_proba(X_test))
    return seconds, memory, root_mean_squared_error(y_test, estimator.predict(X_test))


def measure_fit(*arguments):
    """Return the seconds, the MiB added to the peak and the test loss, from a new process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(_measure_fit, *arguments).result()


def print_row(*cells):
    print(
        "|",
        " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells),
        "|",
        flush=True,
    )


def print_header(*names):
    print()
    print_row(*names)
    print_row(*["---"] * len(names))


def compare_fits(library, peers, tables, thread_counts):
    print_header(
        "table", "threads", "seconds", *peers, "× peer", "loss / LightGBM's", "MB / LightGBM's"
    )
    ratios = []
    for name, table in tables.items():
        for thread_count in thread_counts:
            seconds, memory, loss = measure_fit(library, table, thread_count)
            results = [measure_fit(peer, table, thread_count) for peer in peers]
            peer_seconds, (_, peer_memory, peer_loss) = [r[0] for r in results], results[0]
            ratios.append(min(peer_seconds) / seconds)
            others = f"{loss / peer_loss:.3f}", f"{memory:.0f} / {peer_memory:.0f}"
            print_row(name, thread_count, seconds, *peer_seconds, ratios[-1], *others)
    if ratios:
        print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.2f}")


def compare_predictions():
    import tl2cgen
    import treelite

    X, y, X_test, _ = make_table()
    X_batch, X_explained = np.tile(X_test, (5, 1)), X_test[:2000]
    boosting, scorecard, peer = (
        create_estimator(library, False, 1).fit(X, y)
        for library in ("onetrunk", "scorecard", "LightGBM")
    )
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "model.so"
        trees = treelite.frontend.from_lightgbm(peer.booster_)
        tl2cgen.export_lib(trees, "gcc", path, params={"quantize": 1})
        compiled = tl2cgen.Predictor(path, nthread=1)
        functions = {
            "boosting": lambda: boosting.predict_proba(X_batch),
            "scorecard": lambda: scorecard.predict_proba(X_batch),
            "LightGBM": lambda: peer.predict_proba(X_batch),
            "tl2cgen": lambda: compiled.predict(tl2cgen.DMatrix(X_batch)),
            "contributions": lambda: boosting.contributions(X_explained),
            "pred_contrib": lambda: peer.predict(X_explained, pred_contrib=True),
        }
        seconds = {name: (f(), time_best_run(f))[1] for name, f in functions.items()}
    print_header("task", "seconds", "peer", "its seconds", "× peer")
    for name, peer_name in [
        ("boosting", "LightGBM"),
        ("boosting", "tl2cgen"),
        ("scorecard", "LightGBM"),
        ("contributions", "pred_contrib"),
    ]:
        print_row(
            name, seconds[name], peer_name, seconds[peer_name], seconds[peer_name] / seconds[name]
        )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="+", choices=("fit", "scorecard", "predict"))
    parser.add_argument("--only", action="append", help="run the tables whose names start so")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    options = parser.parse_args()

    def select(tables):
        return {n: t for n, t in tables.items() if n.startswith(tuple(options.only or [""]))}

    if "fit" in options.parts:
        compare_fits("onetrunk", ["LightGBM", "XGBoost"], select(BOOSTING_TABLES), options.threads)
    if "scorecard" in options.parts:
        compare_fits("scorecard", ["LightGBM"], select(SCORECARD_TABLES), [1])
    if "predict" in options.parts:
        compare_predictions()


if __name__ == "__main__":
    main()
