"""Apply a column's `EncodingRule` to a pandas series, in bulk wherever its dtype allows."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from onetrunk.data.encoding_rule import (
    MISSING_TEXTS,
    EncodingRule,
    find_code,
    fold_text,
)
from onetrunk.data.schema import MIN_UNMATCHED_ROWS, Category, Column, format_category
from onetrunk.exceptions import DataError
from onetrunk.utils.formatting import format_names

# Results of `infer_dtype`.
NUMBER_TYPES = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
DURATION_TYPES = {"timedelta", "timedelta64", "time"}
DATE_TYPES = {"datetime64", "datetime", "date"}


def as_category(value: Any) -> Category:
    """Convert a NumPy scalar to its Python type, and any unsupported type to a string."""
    value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    return value if isinstance(value, Category) else str(value)


def factorize_series(series: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Return each row's index into the distinct values (-1 if missing), and those values."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        return series.array.codes, series.dtype.categories.tolist()
    try:
        indices, values = pd.factorize(series)
    except TypeError:  # unhashable values, such as lists or dicts
        indices, values = pd.factorize(series.map(str, na_action="ignore"))
    return indices, values.tolist()


def encode_categories(column: Column, series: pd.Series) -> np.ndarray:
    """Return the category codes. A value that matches no category is "other", or missing."""
    if not column.code_count:
        return np.full(len(series), np.nan)
    indices, values = factorize_series(series)
    texts = _format_values(values)
    codes = np.array([*map(column.codes.get, texts), None], np.float64)
    if len(unknown_indices := np.flatnonzero(np.isnan(codes[:-1])).tolist()):
        encode_value = column.rule.encode_value
        codes[unknown_indices] = [encode_value(texts[index]) for index in unknown_indices]
    return codes[indices]


def _format_values(values: list[Any]) -> list[str]:
    return [v if type(v) is str else format_category(as_category(v)) for v in values]


def encode_continuous(column: Column, series: pd.Series, rule: EncodingRule) -> np.ndarray:
    """Encode numbers, durations or dates. Types without a vectorized conversion go by value."""
    if (encoded := _convert_typed_values(series, rule)) is None:
        indices, values = factorize_series(series)
        is_used = np.bincount(indices + np.intp(1), minlength=len(values) + 1)[1:].tolist()
        try:
            pairs = zip(values, is_used, strict=True)
            numbers = [rule.encode_value(value) if count else None for value, count in pairs]
        except ValueError as error:
            raise DataError(f"column {column.name!r} {error}") from None
        return np.array([*numbers, None], np.float64)[indices]
    if rule.missing_values:
        return np.where(np.isin(encoded, rule.missing_values), np.nan, encoded)
    return encoded


def _convert_typed_values(series: pd.Series, rule: EncodingRule) -> np.ndarray | None:
    if rule.kind != "date" and series.dtype.kind in "fiub":
        return series.to_numpy(np.float64, na_value=np.nan)
    value_type = infer_dtype(series)
    if rule.kind != "date" and value_type in NUMBER_TYPES:
        # Python converts a decimal to the nearest double, and Arrow does not.
        return series.astype(object).to_numpy(na_value=np.nan).astype(np.float64)
    if rule.kind != "date" and value_type.startswith("timedelta"):
        return pd.to_timedelta(series).dt.total_seconds().to_numpy(np.float64, na_value=np.nan)
    if rule.kind == "date" and value_type in {*DATE_TYPES, "string"}:
        with suppress(ValueError):
            timestamps = pd.to_datetime(series, utc=True, format="ISO8601").dt.as_unit("us")
            elapsed = timestamps - pd.Timestamp(0, unit="s", tz="UTC")
            return elapsed.dt.total_seconds().to_numpy(np.float64, na_value=np.nan)
    return None


def warn_if_unmatched(column: Column, series: pd.Series, codes: np.ndarray) -> None:
    """Warn if `series` has values, and none matches a category. `codes` is its encoding.

    A `category` dtype that declares one of the categories has the right spelling.
    """
    count = len(column.categories)
    if not count or (codes[:1] < count).any() or (codes < count).any():
        return
    if column.has_other and np.count_nonzero(codes == count) < MIN_UNMATCHED_ROWS:
        return
    texts = _format_values(factorize_series(series)[1])
    markers = {*MISSING_TEXTS, *map(fold_text, column.missing_markers)}
    values = [text for text in texts if fold_text(text) not in markers]
    if values and all(find_code(column.rule.key_tables, text) is None for text in values):
        warnings.warn(format_unmatched_warning(column, values[0]), stacklevel=2)


def format_unmatched_warning(column: Column, example: object) -> str:
    """Return the warning that no value of a batch, such as `example`, is a category of `column`."""
    return (
        f"No value of column {column.name!r}, such as {example!r}, is among its categories "
        f"({format_names(column.codes)}), so all are {'other' if column.has_other else 'missing'} "
        "values."
    )
