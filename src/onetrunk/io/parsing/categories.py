"""Dictionary-encode columns, and convert their distinct values to categories."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from onetrunk.data.schema import Category, Column, format_category
from onetrunk.io.parsing.numbers import parse_plain_numbers
from onetrunk.io.raw_table import ArrowArray, is_text

_CREDIT_RATINGS = [
    *(
        grade + sign
        for grade in ("AAA", "AA", "A", "BBB", "BB", "B", "CCC")
        for sign in ("+", "", "-")
    ),
    *("CC", "C", "D"),
]
_ORDINAL_SCALES = (
    _CREDIT_RATINGS,
    ["NONE", "VERY LOW", "LOW", "MED", "MEDIUM", "MODERATE", "HIGH", "VERY HIGH"],
    ["XS", "S", "SMALL", "M", "MEDIUM", "L", "LARGE", "XL", "XXL"],
    ["VERY POOR", "POOR", "FAIR", "AVERAGE", "GOOD", "VERY GOOD", "EXCELLENT"],
    ["STRONGLY DISAGREE", "DISAGREE", "NEUTRAL", "AGREE", "STRONGLY AGREE"],
    ["NEVER", "RARELY", "SOMETIMES", "OFTEN", "ALWAYS"],
)
_NUMBER = re.compile(r"-?\d+(?:[.,]\d+)?", re.ASCII)


@dataclass(frozen=True)
class DictionaryColumn:
    """A dictionary-encoded column, so that each distinct value is processed only once."""

    values: pa.Array  # distinct and not null
    indices: np.ndarray  # each row's index into `values`, or -1 for a missing value

    @classmethod
    def from_arrow(cls, column: ArrowArray) -> DictionaryColumn:
        column = column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])
        is_extension = isinstance(column.type, pa.BaseExtensionType)  # such as UUID and JSON
        if is_extension or pa.types.is_nested(column.type) or pa.types.is_null(column.type):
            strings = [None if cell is None else str(cell) for cell in column.to_pylist()]
            column = pa.chunked_array([strings], pa.string())
        if pa.types.is_floating(column.type):
            column = pc.if_else(pc.is_nan(column), None, column)
        encoded = column.dictionary_encode().combine_chunks()
        return cls(encoded.dictionary, np.asarray(encoded.indices.fill_null(-1), np.int32))

    def replace_values(self, values: pa.Array) -> DictionaryColumn:
        """Replace the dictionary with `values`. Duplicates are merged, and nulls become missing."""
        merged = DictionaryColumn.from_arrow(values)
        return DictionaryColumn(merged.values, self.expand_to_rows(merged.indices, -1))

    def mask_missing(self, markers: Iterable[str]) -> DictionaryColumn:
        """Make the values in `markers` missing. Return `self` if none of them occurs."""
        is_marker = pc.is_in(self.values, pa.array(markers, self.values.type))
        if not pc.any(is_marker).as_py():
            return self
        return self.replace_values(pc.if_else(is_marker, None, self.values))

    def normalize_text(self) -> DictionaryColumn:
        """Apply Unicode NFC, replace no-break spaces, and trim whitespace and invisible padding."""
        values = self.values
        if not pc.all(pc.string_is_ascii(values), min_count=0).as_py():
            composed = [unicodedata.normalize("NFC", text) for text in values.to_pylist()]
            values = pc.replace_substring(pa.array(composed, pa.string()), "\xa0", " ")
        return self.replace_values(pc.utf8_trim(pc.utf8_trim_whitespace(values), "\0\u200b\ufeff"))

    def expand_to_rows(self, per_value: np.ndarray, fill_value: Any) -> np.ndarray:
        """Return each row's element of `per_value`, or `fill_value` if the row is missing."""
        return np.append(per_value, np.array([fill_value], per_value.dtype))[self.indices]

    def find_first_row(self, value_mask: np.ndarray) -> tuple[int, Any]:
        """Return the index and the value of the first row whose value is in `value_mask`."""
        row = int(self.expand_to_rows(value_mask, False).argmax())
        return row, self.values[self.indices[row]].as_py()


def to_categorical(column: DictionaryColumn, keep_order: bool, is_ordered: bool) -> pd.Categorical:
    """Convert `column` to a categorical of the values that occur.

    Unless `keep_order` is true, they are sorted: numerically, if all of them are numbers.
    """
    order = np.arange(len(column.values))
    if len(order) and not keep_order:
        order = np.asarray(pc.sort_indices(column.values), np.intp)
        numbers = parse_plain_numbers(column.values, (), ".") if is_text(column.values) else None
        if numbers is not None:
            order = order[np.argsort(numbers[order], kind="stable")]
    categories = pd.Index(column.values.take(order).to_pandas())
    codes = column.expand_to_rows(np.argsort(order), -1)
    return pd.Categorical.from_codes(codes, categories, is_ordered)


def find_category_codes(values: pa.Array, categories: Sequence[Category]) -> np.ndarray:
    """Return each value's index in `categories`, or -1. A number may have a decimal comma."""
    column = Column("", "categorical", tuple(categories))

    def find_code(text: str) -> float:
        if (code := column.codes.get(text)) is not None:
            return code
        match = column.rule.encode_value(text)
        if match is None and _NUMBER.fullmatch(text):
            match = column.rule.encode_value(text.replace(",", "."))
        return -1 if match is None else match

    return np.array([find_code(format_category(item)) for item in values.to_pylist()], np.int32)


def find_natural_order(categories: Sequence[Any]) -> list[Any] | None:
    """Sort `categories` by a standard ordinal scale that contains them all, or return None."""
    for scale in _ORDINAL_SCALES:
        if all(str(category).upper() in scale for category in categories):
            return sorted(categories, key=lambda category: scale.index(str(category).upper()))
    return None


def is_rating_scale(categories: Sequence[Any]) -> bool:
    """Return whether `categories` are clearly credit ratings. A, B and C alone are ambiguous."""
    if not 2 < len(categories) <= len(_CREDIT_RATINGS) or set(categories) - set(_CREDIT_RATINGS):
        return False
    return any(len(rating.strip("+-")) == 3 for rating in categories)
