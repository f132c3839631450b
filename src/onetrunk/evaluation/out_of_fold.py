"""Predict each fold's test rows with that fold's estimator, and pool the predictions."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from onetrunk.data.encoding import as_series, encode_column, infer_column, take_rows
from onetrunk.data.sample_weights import validate_sample_weight
from onetrunk.data.schema import Column, format_category
from onetrunk.data.targets import as_target_frame, encode_numeric_targets, match_targets
from onetrunk.estimators.base import BaseTreeEstimator, TabularEstimator
from onetrunk.estimators.ensemble.trunk_boosting import TrunkBoostingRegressor
from onetrunk.evaluation.metrics import TargetPredictions
from onetrunk.evaluation.splitters import FittedFold, validate_row_indices
from onetrunk.exceptions import DataError, ParameterError
from onetrunk.model.tree import Tree
from onetrunk.utils.formatting import format_names
from onetrunk.utils.typing import Array


@dataclass(frozen=True, eq=False)
class TrueTargets:
    """The true values of one or more targets, which are all categorical or all numeric."""

    columns: tuple[Column, ...]
    values: Array  # rows x targets: category indices or numbers, with NaN for a missing value
    weights: Array  # the sample weights
    is_classification: bool  # whether the targets are categorical

    @classmethod
    def from_labels(cls, y: Any, sample_weight: Any, *, is_classification: bool) -> Self:
        """Encode `y`. Declared categories that do not occur in it are dropped."""
        frame = as_target_frame(y)
        weights = validate_sample_weight(sample_weight, len(frame))
        if not is_classification:
            columns = tuple(map(Column, frame.columns))
            return cls(columns, encode_numeric_targets(frame), weights, False)
        columns = tuple(_infer_class_column(name, series) for name, series in frame.items())
        codes = np.column_stack([encode_column(column, frame[column.name]) for column in columns])
        return cls(columns, codes, weights, True)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def value_weights(self) -> Array:
        """Rows x targets: the sample weight, or 0 where the value is missing."""
        return self.weights[:, None] * ~np.isnan(self.values)

    def select_rows(self, rows: Array) -> Self:
        return replace(self, values=self.values[rows], weights=self.weights[rows])

    def select_target(self, index: int) -> Self:
        return replace(self, columns=(self.columns[index],), values=self.values[:, [index]])


def _infer_class_column(name: str, series: pd.Series) -> Column:
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.cat.remove_unused_categories()
    return infer_column(name, series, True)


class OutOfFoldPredictions(NamedTuple):
    """The pooled predictions of all folds, in the order of the folds."""

    by_target: list[TargetPredictions]
    predict_time: float  # the seconds spent in the estimators' prediction methods


class _FoldOutput(NamedTuple):
    """One estimator's output for one target, in the estimator's own labels and class order."""

    y_pred: Array
    classes: Sequence[str] = ()
    probabilities: Array | None = None
    trunk_pred: Array | None = None


def predict_out_of_fold(
    folds: Iterable[FittedFold],
    X: Any,
    targets: TrueTargets,
    *,
    min_trunk_splits: int | None = None,
) -> OutOfFoldPredictions:
    """Predict the test rows of each fold with its fitted estimator.

    `folds` is consumed lazily, so a generator needs only one fitted estimator in memory at a time.
    A target's classes are those of the estimators, followed by those that occur only in `targets`.
    The result has the predictions of the trunks alone if the largest has `min_trunk_splits` splits.
    """
    all_rows = np.arange(len(targets.weights))
    fold_rows, fold_outputs, predict_time, max_trunk_splits = [], [], 0.0, 0
    quantile = None
    for estimator, test_rows in folds:
        rows = validate_row_indices("folds", test_rows, len(all_rows))
        X_test = X if np.array_equal(rows, all_rows) else take_rows(X, rows)
        output_indices = _match_outputs(estimator, targets.names)
        start_time = time.perf_counter()
        outputs = _predict_fold(estimator, X_test, len(output_indices), targets.is_classification)
        predict_time += time.perf_counter() - start_time
        if min_trunk_splits is not None and _get_trunk(estimator):
            max_trunk_splits = max(max_trunk_splits, count_trunk_splits(estimator))
            outputs[0] = outputs[0]._replace(trunk_pred=estimator.predict_by_trunk(X_test))
        if isinstance(estimator, TrunkBoostingRegressor) and estimator.loss == "quantile":
            quantile = float(estimator.quantile)
        fold_rows.append(rows)
        fold_outputs.append([outputs[index] for index in output_indices])
    if not fold_rows:
        raise ParameterError("folds is empty: it must hold an estimator and its test rows")
    rows = np.concatenate(fold_rows)
    by_target = [
        _pool_outputs(target_outputs, rows, targets.select_target(index).select_rows(rows))
        for index, target_outputs in enumerate(zip(*fold_outputs, strict=True))
    ]
    by_target[0] = replace(by_target[0], quantile=quantile)
    if max_trunk_splits < (min_trunk_splits or 0):
        by_target[0] = replace(by_target[0], trunk_pred=None)
    return OutOfFoldPredictions(by_target, predict_time)


def validate_predictor(name: str, estimator: Any) -> None:
    """Raise `ParameterError` unless `estimator` is a scikit-learn estimator with `predict`."""
    methods = ("predict", "__sklearn_tags__")
    if isinstance(estimator, type) or not all(hasattr(estimator, method) for method in methods):
        raise ParameterError(
            f"{name} must be an instance of a classifier or a regressor; got {estimator!r}"
        )


def is_fitted(estimator: Any) -> bool:
    try:
        if isinstance(estimator, BaseTreeEstimator):
            estimator.check_fitted()
        else:
            check_is_fitted(estimator)
    except NotFittedError:
        return False
    return True


def _get_trunk(estimator: Any) -> Tree | None:
    return estimator.model_.trunk if isinstance(estimator, TabularEstimator) else None


def count_trunk_splits(estimator: Any) -> int:
    """Return the number of splits in the trunk of the fitted `estimator`; 0 without a trunk."""
    trunk = _get_trunk(estimator)
    return int(trunk.measures()["NumInnerNodes"]) if trunk else 0


def _match_outputs(estimator: Any, target_names: list[str]) -> list[int]:
    """Return, for each of `target_names`, the index of the estimator's output that predicts it."""
    indices = list(range(len(target_names)))
    if not isinstance(estimator, TabularEstimator):
        return indices
    output_names = [target.name for target in estimator.model_.schema.targets]
    if len(output_names) < len(target_names):
        raise DataError(
            f"the model predicts only {', '.join(output_names)}, but y has {len(target_names)} "
            "targets: cross-validate the estimator to fit it to all of them"
        )
    if len(output_names) == 1:
        return indices
    matched_names = match_targets(pd.DataFrame(columns=target_names), output_names).columns
    return matched_names.get_indexer(target_names).tolist()


def _predict_fold(
    estimator: Any, X: Any, target_count: int, is_classification: bool
) -> list[_FoldOutput]:
    """Return the output of `estimator` for each of its targets."""
    has_probabilities = is_classification and hasattr(estimator, "predict_proba")
    if has_probabilities and isinstance(estimator, BaseTreeEstimator):
        # One pass through the trees gives both the labels and the probabilities.
        frame, start, outputs = estimator.predict_frame(X), 0, []
        for classes in _get_class_names(estimator, target_count):
            stop = start + 1 + len(classes)
            probabilities = frame.iloc[:, start + 1 : stop].to_numpy()
            outputs.append(_FoldOutput(frame.iloc[:, start].to_numpy(), classes, probabilities))
            start = stop
        return outputs
    y_pred = np.asarray(estimator.predict(X)).reshape(len(X), -1)
    if y_pred.shape[1] != target_count:
        raise DataError(f"the model predicts {y_pred.shape[1]} targets, but y has {target_count}")
    if not (is_classification and hasattr(estimator, "classes_")):
        return list(map(_FoldOutput, y_pred.T))
    by_target: list[Any] = [None] * target_count
    if has_probabilities:
        by_target = estimator.predict_proba(X) if target_count > 1 else [estimator.predict_proba(X)]
    class_names = _get_class_names(estimator, target_count)
    return list(map(_FoldOutput, y_pred.T, class_names, by_target, strict=True))


def _get_class_names(estimator: Any, target_count: int) -> list[list[str]]:
    by_target = estimator.classes_ if target_count > 1 else [estimator.classes_]
    return [[format_category(label) for label in labels] for labels in by_target]


def _pool_outputs(
    outputs: Sequence[_FoldOutput], rows: Array, target: TrueTargets
) -> TargetPredictions:
    """Concatenate the folds' `outputs` for one `target`, which holds the true values of `rows`."""
    y_true, weights = np.nan_to_num(target.values[:, 0]), target.value_weights[:, 0]
    y_pred = np.concatenate([output.y_pred for output in outputs])
    trunk_preds = [output.trunk_pred for output in outputs if output.trunk_pred is not None]
    trunk_pred = np.concatenate(trunk_preds) if len(trunk_preds) == len(outputs) else None
    if not target.is_classification:
        return TargetPredictions(None, rows, weights, y_true, y_pred, None, trunk_pred)
    true_classes = list(target.columns[0].codes)
    estimator_classes = [name for output in outputs for name in output.classes]
    classes = list(dict.fromkeys(estimator_classes + true_classes))
    column = Column(target.names[0], "categorical", tuple(classes))
    true_codes = np.array([column.codes[name] for name in true_classes] or [0])
    return TargetPredictions(
        classes,
        rows,
        weights,
        y_true=true_codes[y_true.astype(int)],
        y_pred=_encode_predicted_labels(column, y_pred),
        probabilities=_pool_probabilities(column, outputs),
        trunk_pred=None if trunk_pred is None else _encode_predicted_labels(column, trunk_pred),
    )


def _encode_predicted_labels(column: Column, labels: Array) -> Array:
    codes = encode_column(column, as_series(labels))
    if (is_unknown := np.isnan(codes)).any():
        raise DataError(
            f"the estimator predicts values that are not classes of {column.name!r}: "
            + format_names(labels[is_unknown][:1])
        )
    return codes.astype(int)


def _pool_probabilities(column: Column, outputs: Sequence[_FoldOutput]) -> Array | None:
    """Return rows x the classes of `column`, with 0 for a class that a fold's estimator lacks."""
    if any(output.probabilities is None for output in outputs):
        return None
    pooled = np.zeros((sum(len(output.y_pred) for output in outputs), len(column.categories)))
    start = 0
    for output in outputs:
        stop = start + len(output.y_pred)
        pooled[start:stop, [column.codes[name] for name in output.classes]] = output.probabilities
        start = stop
    return pooled
