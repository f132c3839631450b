"""Validate and encode one or more targets, all categorical or all numeric."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import DataConversionWarning

from onetrunk.data.encoding import (
    Tabular,
    as_series,
    as_tabular,
    check_lengths,
    encode_column,
    encode_table,
    get_column_names,
    infer_column,
)
from onetrunk.data.sample_weights import normalize_weights, select_training_rows
from onetrunk.data.schema import Column, Schema, format_category
from onetrunk.exceptions import DataError, ParameterError
from onetrunk.utils.typing import Array

MAX_MAGNITUDE = 1e100  # squares of targets, times weights, must stay finite
MAX_CLASSES = 2**16 - 1  # the C4.5 kernels pack a class index into 16 bits
_POSITIONAL_KEY = "onetrunk.positional"  # in `attrs`
_MAX_INTEGER_CLASSES = 20
_MAX_SPARSE_CLASSES, _MIN_ROWS_PER_CLASS = 10, 5


@dataclass(frozen=True)
class EncodedTargets:
    """The targets of the training rows: the input rows with a positive weight and some target."""

    columns: tuple[Column, ...]
    input_row_count: int
    row_indices: Array  # of the training rows in the input; all other arrays cover only these rows
    weights: Array  # the weights to fit with
    input_index: pd.Index | None = field(default=None, kw_only=True)  # if `y` is a pandas object

    def check_alignment(self, X: Tabular) -> None:
        """Raise unless `X` has a row for each target, and warn if its index has another order."""
        check_lengths(len(X), self.input_row_count)
        index = self.input_index
        if index is None or not isinstance(X, pd.DataFrame) or X.index.equals(index):
            return
        if X.index.isin(index).all() and index.isin(X.index).all():
            warnings.warn(
                "X and y have the same index labels in different orders, and rows are paired by "
                "position. To pair them by label, pass y.loc[X.index].",
                stacklevel=2,
            )


@dataclass(frozen=True)
class ClassTarget(EncodedTargets):
    """One categorical target. `weights` includes the class weights."""

    labels: Array  # int32 class indices, in declared order
    sample_weights: Array  # before class weights

    @property
    def column(self) -> Column:
        """The target column."""
        return self.columns[0]

    def sum_by_class(self, weights: Array | None = None) -> Array:
        """Return the sum of `weights`, or the row count, for each declared class."""
        return np.bincount(self.labels, weights, len(self.column.categories))


@dataclass(frozen=True)
class TargetTable(EncodedTargets):
    """One or more targets, any value of which may be missing."""

    y_encoded: Array  # rows x targets: class indices or numbers, with NaN for a missing value

    def compute_statistics(self) -> tuple[Array, Array]:
        """Return the prototype (class weights or means) of all rows, and each target's deviation.

        The deviation is the square root of the variance, or of the Gini impurity.
        """
        prototype, deviations = list[float](), list[float]()
        for column, values in zip(self.columns, self.y_encoded.T, strict=True):
            non_missing = ~np.isnan(values)
            values, weights = values[non_missing], self.weights[non_missing]
            if column.has_categories:
                class_totals = np.bincount(values.astype(np.intp), weights)
                prototype.extend(class_totals)
                deviations.append(np.sqrt(1 - np.square(class_totals / class_totals.sum()).sum()))
            else:
                prototype.append(np.average(values, weights=weights))
                value_range = np.ptp(values)  # dividing by it keeps tiny squares from underflowing
                squares = np.square((values - prototype[-1]) / (value_range or 1))
                deviations.append(value_range * np.sqrt(np.average(squares, weights=weights)))
        return np.array(prototype), np.array(deviations)


def _get_index(y: Any) -> pd.Index | None:
    """Return the index of `y`, if it is the user's and not one that a conversion created."""
    is_pandas = isinstance(y, pd.Series | pd.DataFrame)
    return y.index if is_pandas and _POSITIONAL_KEY not in y.attrs else None


def _mark_positional[T: pd.Series | pd.DataFrame](converted: T, y: Any) -> T:
    """Record in `converted` that its source `y` has no index."""
    if _get_index(y) is None:
        converted.attrs[_POSITIONAL_KEY] = True
    return converted


def get_target_shape(y: Any) -> tuple[int, ...]:
    """Return the shape of the array-like `y`. Raise `DataError` if it is None."""
    if y is None:
        raise DataError("fit requires y to be passed, but the target y is None")
    return y.shape if hasattr(y, "shape") else np.asarray(y, dtype=object).shape


def as_target_series(y: Any) -> pd.Series:
    """Convert a single target to a series. A column vector is accepted with a warning."""
    shape = get_target_shape(y)
    if len(shape) == 2 and shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected."
        warnings.warn(message, DataConversionWarning, stacklevel=2)
        y = as_tabular(y)
        y = y.iloc[:, 0] if isinstance(y, pd.DataFrame) else y[:, 0].tolist()
    elif len(shape) != 1:
        raise DataError(f"y should be a 1d array of classes, not of shape {shape}")
    return _mark_positional(as_series(y), y)


def as_target_frame(y: Any) -> pd.DataFrame:
    """Convert `y` to a frame of targets. Unnamed targets become `y`, or `y0`, `y1` and so on."""
    shape = get_target_shape(y)
    if len(shape) == 1:
        series = as_target_series(y)
        return series.to_frame("y" if series.name is None else str(series.name))
    if len(shape) != 2 or not shape[1]:
        raise DataError(f"y should have a column for each target, but its shape is {shape}")
    table = as_tabular(y)
    if not isinstance(table, pd.DataFrame):
        names = [f"y{index}" for index in range(shape[1])]
        return _mark_positional(pd.DataFrame(table, columns=names, copy=False).infer_objects(), y)
    frame = table.set_axis(get_column_names(table), axis=1)
    if frame.columns.has_duplicates:
        raise DataError(f"two targets are named {frame.columns[frame.columns.duplicated()][0]!r}")
    return _mark_positional(frame, y)


def match_targets(y: Any, names: Sequence[str]) -> pd.DataFrame:
    """Select the targets `names` from `y`: by name, or by position if `y` has none of them."""
    frame = as_target_frame(y)
    if set(names) <= set(frame.columns):
        return frame[list(names)]
    if frame.shape[1] != len(names) or frame.columns.isin(names).any():
        raise DataError(
            f"the model predicts {', '.join(names)}, but the targets are {', '.join(frame.columns)}"
        )
    return frame


def _has_class_codes(series: pd.Series) -> bool:
    """Return whether the numbers in `series` are a few integers that stand for classes."""
    counts = series.value_counts()
    values = counts.index.to_numpy(np.float64)
    if len(values) > _MAX_INTEGER_CLASSES or (values != np.floor(values)).any():
        return False
    if len(values) > _MAX_SPARSE_CLASSES:  # a count variable has a tail of rare values
        return bool(counts.min() >= _MIN_ROWS_PER_CLASS)
    # In a very small table, a measurement has few values too, but they are scattered and distinct.
    return bool(len(values) <= max(2, counts.sum() / 2) or np.ptp(values) < len(values))


def has_numeric_targets(y: Any) -> bool:
    """Return whether `y` requires a regressor.

    One target does if it holds numbers other than a few integer codes, such as 0 and 1, or 1 to 5.
    Among several targets, a column of only 0 and 1 takes the type of the others, and any other
    column of numbers is numeric.
    """
    frame = as_target_frame(y)
    if frame.shape[1] == 1:
        [(name, series)] = frame.items()
        return infer_column(name, series).kind == "numeric" and not _has_class_codes(series)
    numeric_names, categorical_names = [], []
    for name, series in frame.items():
        if infer_column(name, series).kind != "numeric":
            categorical_names.append(name)
        elif not series.dropna().isin((0, 1)).all():
            numeric_names.append(name)
    if numeric_names and categorical_names:
        raise DataError(
            f"the targets must be all numbers or all categories, but {numeric_names[0]!r} holds "
            f"numbers and {categorical_names[0]!r} holds categories"
        )
    return bool(numeric_names)


def encode_numeric_targets(frame: pd.DataFrame) -> Array:
    """Return the numeric targets in `frame` as floats, rows x targets."""
    for name, dtype in frame.dtypes.items():
        if dtype.kind == "c":
            raise DataError(f"Complex data not supported: the target {name!r}")
    columns = tuple(map(Column, frame.columns))
    if all(dtype.kind in "fiub" for dtype in frame.dtypes):
        y_encoded = encode_table(frame, Schema(columns, ()))
    else:  # unlike in an input column, text such as "?" is an error
        y_encoded = np.column_stack([encode_column(c, frame[c.name]) for c in columns])
    for column, values in zip(columns, y_encoded.T, strict=True):
        if len(out_of_range := values[np.abs(values) > MAX_MAGNITUDE]):
            raise DataError(
                f"the target {column.name!r} holds {out_of_range[0]}; "
                f"the limit is {MAX_MAGNITUDE:g}"
            )
    return y_encoded


def _infer_class_column(series: pd.Series) -> Column:
    """Return the categorical column of a target. Raise `DataError` if it is continuous."""
    name = "class" if series.name is None else str(series.name)
    if series.dtype.kind == "f":
        values = series.dropna().to_numpy(np.float64)
        if len(non_integers := values[~np.isfinite(values) | (values != np.floor(values))]):
            raise DataError(
                f"Unknown label type: the target {name!r} is continuous "
                f"(it holds {non_integers[0]}), and a classifier needs classes"
            )
    column = infer_column(name, series, categorical=True)
    if len(column.categories) > MAX_CLASSES:
        raise DataError(
            f"{name!r} has {len(column.categories):,} classes; the limit is {MAX_CLASSES:,}"
        )
    return column


def _encode_categorical_targets(frame: pd.DataFrame) -> tuple[tuple[Column, ...], Array]:
    """Return the target columns and class indices. Declared classes without rows are dropped."""
    columns, y_encoded = [], np.empty(frame.shape)
    for index, (_, series) in enumerate(frame.items()):
        if isinstance(series.dtype, pd.CategoricalDtype):
            series = series.cat.remove_unused_categories()
        column = _infer_class_column(series)
        if series.dtype.kind == "f" and series.hasnans:  # NaN converted integer labels to floats
            column = replace(column, categories=tuple(map(int, column.categories)))
        columns.append(column)
        y_encoded[:, index] = encode_column(column, series)
    return tuple(columns), y_encoded


def encode_targets(y: Any, sample_weight: Any, is_categorical: bool) -> TargetTable:
    """Encode one or more targets as classes if `is_categorical`, and otherwise as numbers."""
    frame = as_target_frame(y)
    input_row_count = len(frame)
    row_indices, weights = select_training_rows(frame.notna().to_numpy().any(axis=1), sample_weight)
    frame = frame if len(row_indices) == input_row_count else frame.iloc[row_indices]
    if len(empty_names := frame.columns[frame.count() == 0]):
        raise DataError(f"the target {empty_names[0]!r} has no value in any training row")
    if is_categorical:
        columns, y_encoded = _encode_categorical_targets(frame)
    else:
        columns, y_encoded = tuple(map(Column, frame.columns)), encode_numeric_targets(frame)
    # The kernels only read the targets, and a read-only view lets them share the caller's memory.
    y_encoded = np.ascontiguousarray(y_encoded).view()
    y_encoded.flags.writeable = False
    return TargetTable(
        columns, input_row_count, row_indices, weights, y_encoded, input_index=_get_index(y)
    )


def _compute_class_factors(class_weight: Any, column: Column, class_totals: Array) -> Array:
    """Return the weight multiplier of each declared class."""
    if class_weight == "balanced":
        mean_total = class_totals.sum() / np.count_nonzero(class_totals)
        return mean_total / np.where(class_totals > 0, class_totals, 1)
    weight_by_name = {format_category(label): weight for label, weight in class_weight.items()}
    # A fold may lack a rare class, so an unknown name is an error only if some class has no weight.
    unknown_names = weight_by_name.keys() - column.codes.keys()
    if unknown_names and column.codes.keys() - weight_by_name.keys():
        raise ParameterError(f"class_weight names {min(unknown_names)!r}, which is not a class")
    factors = np.ones(len(class_totals))
    for name in weight_by_name.keys() - unknown_names:
        weight = weight_by_name[name]
        if not (isinstance(weight, int | float | np.number) and 0 <= weight < np.inf):
            raise ParameterError(
                f"class_weight of {name!r} must be a non-negative number, not {weight!r}"
            )
        factors[column.codes[name]] = weight
    return factors


def encode_class_target(y: Any, sample_weight: Any = None, class_weight: Any = None) -> ClassTarget:
    """Encode a single categorical target, and multiply `sample_weight` by `class_weight`."""
    series = as_target_series(y)
    input_row_count = len(series)
    row_indices, sample_weights = select_training_rows(series.notna().to_numpy(), sample_weight)
    series = series if len(row_indices) == input_row_count else series.iloc[row_indices]
    column = _infer_class_column(series)
    labels: Array = encode_column(column, series).astype(np.int32)
    weights = sample_weights
    if class_weight is not None:
        class_totals = np.bincount(labels, weights, len(column.categories))
        weights = weights * _compute_class_factors(class_weight, column, class_totals)[labels]
        has_weight = weights > 0
        row_indices, labels = row_indices[has_weight], labels[has_weight]
        sample_weights, weights = sample_weights[has_weight], normalize_weights(weights[has_weight])
    return ClassTarget(
        (column,),
        input_row_count,
        row_indices,
        weights,
        labels,
        sample_weights,
        input_index=_get_index(y),
    )
