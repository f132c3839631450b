"""Compare held-out loss and fit time on a directory of Parquet tables, at default parameters.

    python benchmarks/losses.py DIRECTORY --learner scorecard --learner lightgbm --learner catboost

The target is a table's last column: floats are a number, and anything else classes. A row's fold is
its index modulo 3. The loss is the RMSE, or the log loss with probabilities floored at 0.001. Times
are CPU seconds per fit on one thread, after a warm-up.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from onetrunk.estimators.registry import create_estimator

FOLD_COUNT = 3
MIN_PROBABILITY = 1e-3
COVERAGE = 0.9


def create_learner(name, X, is_regression):
    task = "Regressor" if is_regression else "Classifier"
    if name == "lightgbm":
        import lightgbm

        return getattr(lightgbm, f"LGBM{task}")(n_jobs=1, verbose=-1)
    if name == "catboost":
        import catboost

        categorical = list(X.select_dtypes("category"))
        return getattr(catboost, f"CatBoost{task}")(
            cat_features=categorical, thread_count=1, verbose=0, allow_writing_files=False
        )
    return create_estimator(name, is_regression=is_regression, random_state=0, n_jobs=1)


def score_fold(name, X, y, is_test):
    is_regression = y.dtype.kind == "f"
    estimator, X_train, X_test = create_learner(name, X, is_regression), X[~is_test], X[is_test]
    start = time.process_time()
    estimator.fit(X_train, y[~is_test])
    scores, y_true = {"seconds": time.process_time() - start}, y[is_test]
    if is_regression:
        scores["loss"] = np.sqrt(np.mean((y_true - estimator.predict(X_test)) ** 2))
    else:
        probabilities = estimator.predict_proba(X_test)[np.arange(len(y_true)), y_true]
        scores["loss"] = -np.log(probabilities.clip(MIN_PROBABILITY)).mean()
    if hasattr(estimator, "scorecard_"):
        scores["lines"] = estimator.measures()["NumLines"]
    if hasattr(estimator, "predict_interval"):
        lower, upper = estimator.predict_interval(X_test, COVERAGE).T
        scores["coverage"] = np.mean((lower <= y_true) & (y_true <= upper))
    return scores


def score_table(name, path, fold_count):
    frame = pd.read_parquet(path)
    X, y = (
        frame.iloc[:, :-1].set_axis(range(frame.shape[1] - 1), axis=1).add_prefix("x"),
        frame.iloc[:, -1],
    )
    y = (y if y.dtype.kind == "f" else y.astype("category").cat.codes).to_numpy()
    folds = np.arange(len(y)) % FOLD_COUNT
    if name == "catboost":  # It rejects missing categories, and needs no warm-up.
        for column in X.select_dtypes("category"):
            X[column] = X[column].cat.codes.astype("category")
    else:
        score_fold(name, X, y, folds != 0)
    return pd.DataFrame(score_fold(name, X, y, folds == fold) for fold in range(fold_count)).mean()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("directory", type=Path)
    parser.add_argument("--learner", action="append", required=True)
    parser.add_argument("--folds", type=int, default=FOLD_COUNT, help="run only the first so many")
    options = parser.parse_args()
    paths = sorted(options.directory.glob("*.parquet"))
    for name in options.learner:
        with threadpool_limits(1):
            scores = pd.DataFrame({p.stem: score_table(name, p, options.folds) for p in paths}).T
        scores.loc["geometric mean"] = np.exp(np.log(scores).mean())
        print(name, scores.to_string(float_format="{:.5g}".format), "", sep="\n", flush=True)


if __name__ == "__main__":
    main()
