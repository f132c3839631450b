"""One dataset of an experiment, and the task that fits and evaluates an estimator on one fold."""

import copy
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd

from onetrunk.data.encoding import take_rows
from onetrunk.data.targets import as_target_series, encode_class_target, encode_targets
from onetrunk.evaluation.metrics import CLASSIFICATION_METRICS, REGRESSION_METRICS, compute_metrics
from onetrunk.evaluation.missing_classes import adapt_to_training_rows
from onetrunk.evaluation.out_of_fold import TrueTargets, predict_out_of_fold
from onetrunk.evaluation.splitters import make_splits, validate_lengths
from onetrunk.utils.typing import Array


class FoldTask(NamedTuple):
    """One fit. `repeat` and `fold` count from 1."""

    estimator_name: str
    repeat: int
    fold: int


def get_metric_names(is_regression: bool) -> tuple[str, ...]:
    """Return the metrics that an experiment records."""
    return REGRESSION_METRICS if is_regression else CLASSIFICATION_METRICS


class ExperimentDataset:
    """The rows of a table that have a target value and a positive sample weight."""

    def __init__(self, X: Any, y: Any, sample_weight: Any = None, *, is_regression: bool) -> None:
        y = as_target_series(y)
        weights = validate_lengths(X, y, sample_weight)
        # The estimators' own validation rejects an unusable target before any fit starts.
        if is_regression:
            rows = encode_targets(y, weights, False).row_indices
        else:
            rows = encode_class_target(y, weights).row_indices
        self.X, self.y = take_rows(X, rows), take_rows(y, rows)
        self.sample_weight, self.is_regression = take_rows(weights, rows), is_regression
        self.targets = TrueTargets.from_labels(
            self.y, self.sample_weight, is_classification=not is_regression
        )

    def make_test_folds(self, fold_count: int, seed: int) -> list[Array]:
        """Return the test rows of each fold, as in `evaluate`."""
        splits = make_splits(
            self.X, self.y, fold_count, seed=seed, is_regression=self.is_regression
        )
        return [test for _, test in splits]

    def compute_digest(self) -> str:
        """Return a hash of the content that does not depend on its memory layout."""
        content = self.X
        if isinstance(content, pd.DataFrame):
            content = [(name, *_get_column_content(column)) for name, column in content.items()]
        elif isinstance(content, np.ndarray):
            content = np.ascontiguousarray(content)
        return joblib.hash((content, _get_column_content(self.y), self.targets.weights))


def _get_column_content(column: pd.Series) -> tuple[Any, Array]:
    """Return a description of the dtype, and a hash of each value."""
    dtype: Any = str(column.dtype)
    if isinstance(column.dtype, pd.CategoricalDtype):
        dtype = column.cat.categories.tolist(), column.cat.ordered
    return dtype, pd.util.hash_pandas_object(column, index=False).to_numpy()


class FoldRunner:
    """The state that all tasks on one dataset share, so that it is sent to each worker once."""

    def __init__(
        self,
        dataset: ExperimentDataset,
        estimators: Mapping[str, Any],
        fold_count: int,
        seeds: Mapping[int, int],
    ) -> None:
        self.dataset, self.estimators = dataset, estimators
        self.test_rows = {
            repeat: dataset.make_test_folds(fold_count, seed) for repeat, seed in seeds.items()
        }

    def run_task(self, task: FoldTask) -> dict[str, Any]:
        """Return the fold's row counts, with its metrics, times and measures, or its `error`."""
        test = self.test_rows[task.repeat][task.fold - 1]
        train = np.delete(np.arange(len(self.dataset.y)), test)
        row_counts = {"train_rows": len(train), "test_rows": len(test)}
        try:
            estimator = copy.deepcopy(self.estimators[task.estimator_name])
            return self._fit_and_evaluate(estimator, train, test) | row_counts
        except Exception as error:  # a third-party estimator may raise any exception
            return row_counts | {"error": " ".join(f"{type(error).__name__}: {error}".split())}

    def _fit_and_evaluate(self, estimator: Any, train: Array, test: Array) -> dict[str, Any]:
        dataset, weights = self.dataset, self.dataset.sample_weight
        X_train, y_train = take_rows(dataset.X, train), take_rows(dataset.y, train)
        fit_params = {} if weights is None else {"sample_weight": weights[train]}
        estimator = adapt_to_training_rows(estimator, dataset.y, train, weights)
        start_time = time.perf_counter()
        estimator.fit(X_train, y_train, **fit_params)
        fit_time = time.perf_counter() - start_time
        [predictions], predict_time = predict_out_of_fold(
            [(estimator, test)], dataset.X, dataset.targets
        )
        measures = estimator.measures() if hasattr(estimator, "measures") else {}
        return (
            {name: float(value) for name, value in measures.items()}
            | compute_metrics(predictions, get_metric_names(dataset.is_regression))
            | {"fit_time": fit_time, "predict_time": predict_time}
        )
