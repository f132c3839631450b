"""Encode frames and arrays as a float64 matrix: infer a schema to fit, or apply one to predict."""

import re
import warnings
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype
from scipy.sparse import issparse

from onetrunk.data.encoding_rule import (
    MISSING_TEXTS,
    EncodingRule,
    fold_text,
    normalize_number,
)
from onetrunk.data.frame_conversion import convert_frame
from onetrunk.data.notation import MISSING_MARKERS_KEY, get_notation
from onetrunk.data.schema import Column, Schema, format_category
from onetrunk.data.series_encoding import (
    DATE_TYPES,
    DURATION_TYPES,
    NUMBER_TYPES,
    as_category,
    encode_categories,
    encode_continuous,
    factorize_series,
    warn_if_unmatched,
)
from onetrunk.exceptions import DataError, ParameterError
from onetrunk.utils.formatting import format_names

type Tabular = pd.DataFrame | np.ndarray

_TEXT_TYPES = {"string", "mixed", "mixed-integer"}  # results of `infer_dtype`
_LEADING_ZERO = re.compile(r"\s*0\d")


def as_tabular(X: Any) -> Tabular:
    """Convert a data frame of any library to pandas, and other input to a 2-D array."""
    is_float_matrix = type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind == "f"
    if is_float_matrix or isinstance(X, pd.DataFrame):
        return X
    if isinstance(X, pa.Table | pa.RecordBatch):  # narwhals does not accept a RecordBatch
        return convert_frame(nw.from_native(pa.table(X)))
    match nw.from_native(X, pass_through=True):
        case nw.LazyFrame() as lazy_frame:
            return convert_frame(lazy_frame.collect())
        case nw.DataFrame() as frame:
            return convert_frame(frame)
    if issparse(X):
        raise DataError("sparse input is not supported: pass X.toarray()")
    if isinstance(X, np.ma.MaskedArray):
        return pd.DataFrame(X).to_numpy()
    # Without dtype=object, one string in a list would convert all the numbers to strings.
    matrix = np.array(X, dtype=object) if isinstance(X, list | tuple) else np.asarray(X)
    if matrix.ndim != 2:
        raise DataError(
            f"X must be a table of rows and columns, but it has {matrix.ndim} dimension(s). "
            "Reshape your data, for example with X.reshape(1, -1) for a single row."
        )
    return matrix


def as_series(values: Any) -> pd.Series:
    """Convert a column of any library to a pandas series."""
    if isinstance(values, pd.Series):
        return values
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return convert_frame(nw.from_native(pa.table({"": values}))).iloc[:, 0].rename(None)
    series = nw.from_native(values, pass_through=True, series_only=True)
    if isinstance(series, nw.Series):
        return convert_frame(series.to_frame()).iloc[:, 0]
    return pd.Series(values if isinstance(values, list | pd.Categorical) else np.asarray(values))


def check_lengths(X_length: int, y_length: int, unit: str = "rows") -> None:
    """Raise `DataError` unless `X` and `y` have the same length."""
    if X_length != y_length:
        raise DataError(f"X has {X_length} {unit}, but y has {y_length}")


def take_rows(data: Any, rows: np.ndarray) -> Any:
    """Return the rows of a frame, series, array or list at the indices `rows`.

    `None` is returned unchanged. Polars and pyarrow input is converted to pandas.
    """
    if data is None:
        return None
    if isinstance(data, list):
        return [data[row] for row in rows]
    if not isinstance(data, pd.Series | pd.DataFrame | np.ndarray):
        data = as_tabular(data) if len(getattr(data, "shape", ())) == 2 else as_series(data)
    return data[rows] if isinstance(data, np.ndarray) else data.iloc[rows]


def get_column_names(X: Tabular) -> list[str]:
    """Return the column names of a frame as strings, or `x0`, `x1`, ... for an array."""
    if isinstance(X, pd.DataFrame):
        return [str(name) for name in X.columns.tolist()]
    return [f"x{index}" for index in range(X.shape[1])]


def _split_columns(X: Tabular) -> list[pd.Series]:
    if isinstance(X, pd.DataFrame):
        return [series for _, series in X.items()]
    return [pd.Series(column, copy=False) for column in X.T]


def infer_column(name: str, series: pd.Series, categorical: bool = False) -> Column:
    """Infer the kind and categories of `series`; `categorical=True` forces the kind.

    The categories of a `category` dtype keep their order. Other categories are sorted.
    """
    has_category_dtype = isinstance(series.dtype, pd.CategoricalDtype)
    value_type = "categorical" if has_category_dtype else infer_dtype(series)
    if value_type == "complex":
        raise DataError(f"Complex data not supported: column {name!r}")
    if not categorical and value_type in NUMBER_TYPES | DURATION_TYPES | DATE_TYPES:
        return _create_continuous_column(name, series, value_type)
    missing_markers = tuple(series.attrs.get(MISSING_MARKERS_KEY, ()))
    categories = [as_category(value) for value in factorize_series(series)[1]]
    categories = list({format_category(category): category for category in categories}.values())
    if not has_category_dtype:
        categories.sort(key=lambda category: (isinstance(category, str), category))
    is_ordered = has_category_dtype and series.cat.ordered and not categorical
    return Column(
        name, "ordered" if is_ordered else "categorical", tuple(categories), missing_markers
    )


def _create_continuous_column(name: str, series: pd.Series, value_type: str) -> Column:
    """Return a column of numbers, durations or dates, with the notation of its file."""
    notation = get_notation(series.attrs, name)
    if value_type in DATE_TYPES:
        column = Column(name, "date", date_order=notation.get("date_order"))
    elif value_type in DURATION_TYPES:
        column = Column(name, duration_unit=series.dt.unit if series.dtype.kind == "m" else "us")
    else:
        unit = notation.get("duration_unit")
        column = Column(name, decimal=notation.get("decimal"), duration_unit=unit)
    if not (markers := series.attrs.get(MISSING_MARKERS_KEY)):
        return column
    # The reader removed the markers, so one that occurs was put there as a value, as by `fillna`.
    values = encode_continuous(column, series, column.rule)

    def is_absent(marker: str) -> bool:
        missing_values = replace(column, missing_markers=(marker,)).rule.missing_values
        return not np.isin(values, missing_values).any()

    return replace(column, missing_markers=tuple(filter(is_absent, markers)))


def _infer_input_column(name: str, series: pd.Series, categorical: bool) -> Column:
    """Like `infer_column`, but numbers among which text such as "?" is missing are numeric."""
    column = infer_column(name, series, categorical)
    if categorical or not column.categories or infer_dtype(series) not in _TEXT_TYPES:
        return column
    texts = [category for category in column.categories if isinstance(category, str)]
    words = (text for text in texts if not normalize_number(text) or _LEADING_ZERO.match(text))
    markers = []
    for word in words:
        if fold_text(word) not in MISSING_TEXTS:
            if 2 * len(texts) < len(column.categories):
                message = f"Column {name!r} is categorical, because {word!r} is not a number."
                warnings.warn(message, stacklevel=2)
            return column
        markers.append(word)
    has_booleans = any(isinstance(category, bool) for category in column.categories)
    if has_booleans or not 0 < len(markers) < len(column.categories) - 1:
        return column
    if len(markers) < len(texts):
        warnings.warn(
            f"Column {name!r} holds numbers as text, and is numeric with {markers[0]!r} as a "
            "missing value. If the numbers are codes, list it in categorical_features.",
            stacklevel=2,
        )
    return _create_continuous_column(name, series, "floating")


def infer_columns(X: Tabular, categorical: Iterable[str | int] | None = None) -> tuple[Column, ...]:
    """Infer the columns of a training table. Those in `categorical` are forced to that kind."""
    names = get_column_names(X)
    if not names:
        raise DataError(f"0 feature(s) (shape={X.shape}) while a minimum of 1 is required.")
    _validate_unique_columns(names, names)
    categorical_indices = _resolve_column_indices(names, [] if categorical is None else categorical)
    if isinstance(X, np.ndarray) and X.dtype.kind in "fiu" and not categorical_indices:
        return tuple(map(Column, names))
    return tuple(
        _infer_input_column(name, series, index in categorical_indices)
        for index, (name, series) in enumerate(zip(names, _split_columns(X), strict=True))
    )


def _resolve_column_indices(names: list[str], keys: Iterable[Any]) -> set[int]:
    """Return the column indices for `keys`: names, indices or a boolean mask."""
    keys = [keys] if isinstance(keys, str | Integral) else list(keys)
    if len(keys) == len(names) and all(isinstance(key, bool | np.bool_) for key in keys):
        return set(np.flatnonzero(keys).tolist())
    index_by_key: dict[Any, int] = {
        key: index for index, name in enumerate(names) for key in (index, name)
    }
    for key in keys:
        if key not in index_by_key:
            raise ParameterError(f"categorical_features names {key!r}, which is not a column")
    return {index_by_key[key] for key in keys}


def _validate_unique_columns(names: Sequence[str], required_names: Sequence[str]) -> None:
    """Raise `DataError` if one of `required_names` occurs more than once in `names`."""
    counts = Counter(names)
    for name in required_names:
        if counts[name] > 1:
            raise DataError(f"the table has {counts[name]} columns named {name!r}")


def encode_column(column: Column, series: pd.Series) -> np.ndarray:
    """Encode a target or a parameter as float64. No marker or notation of a file applies."""
    if column.has_categories:
        return encode_categories(column, series)
    return encode_continuous(column, series, EncodingRule(column.rule.kind, {}))


def encode_table(
    X: Tabular,
    schema: Schema,
    model_name: str = "the model",
    used_features: Container[int] | None = None,
) -> np.ndarray:
    """Encode `X` as a float64 matrix with the columns of `schema`.

    A frame's columns are matched by name, and an array's by position. `model_name` is for errors.
    Each of `used_features` in which no value matches a category gets a warning. In another column
    without categories, every value is "other" unless it is null. None skips both steps.
    """
    if isinstance(X, pd.DataFrame) and schema.has_names:
        X = _select_columns(X, schema.names)
    if X.shape[1] != len(schema.columns):
        raise DataError(
            f"X has {X.shape[1]} features, but {model_name} is expecting "
            f"{len(schema.columns)} features as input"
        )
    if schema.is_all_numeric and not schema.has_missing_markers:
        if isinstance(X, np.ndarray) and X.dtype.kind in "fiub":
            return X.astype(np.float64, copy=False)
        if isinstance(X, pd.DataFrame) and all(dtype.kind in "fiub" for dtype in X.dtypes):
            return X.to_numpy(np.float64, na_value=np.nan)
    X_encoded = np.empty(X.shape, order="F")
    for index, series in enumerate(_split_columns(X)):
        column = schema.columns[index]
        is_unused = used_features is not None and index not in used_features
        if is_unused and column.has_other and not column.categories:
            X_encoded[:, index] = np.where(pd.isna(series.array), np.nan, 0)
        elif column.has_categories:
            X_encoded[:, index] = encode_categories(column, series)
            if used_features is not None and not is_unused:
                warn_if_unmatched(column, series, X_encoded[:, index])
        else:
            X_encoded[:, index] = encode_continuous(column, series, column.rule)
    return X_encoded


def restore_unused_categories(X: Tabular, schema: Schema) -> Schema:
    """Return `schema` with the categories of `X` in each categorical column that stores none."""
    if isinstance(X, pd.DataFrame) and schema.has_names:
        X = _select_columns(X, schema.names)
    columns = (
        infer_column(column.name, series, categorical=True)
        if column.has_other and not column.categories
        else column
        for column, series in zip(schema.columns, _split_columns(X), strict=True)
    )
    return replace(schema, columns=tuple(columns))


def _select_columns(frame: pd.DataFrame, required_names: list[str]) -> pd.DataFrame:
    names = get_column_names(frame)
    if names == required_names:
        return frame
    _validate_unique_columns(names, required_names)
    index_by_name = {name: index for index, name in enumerate(names)}
    if absent_names := [name for name in required_names if name not in index_by_name]:
        raise DataError(f"the table lacks the column {format_names(absent_names)}")
    return frame.iloc[:, [index_by_name[name] for name in required_names]]
