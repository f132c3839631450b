"""The names, kinds and categories of a model's input and target columns.

Every encoded value is a float64: a number, an index into the column's categories, or a date in
seconds since 1970 (UTC). A missing value is NaN.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal

import numpy as np

from onetrunk.data.category_keys import build_key_tables
from onetrunk.data.encoding_rule import MISSING_TEXTS, EncodingRule, fold_text

ColumnKind = Literal["numeric", "categorical", "ordered", "date"]
Category = str | bool | int | float

TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
OTHER_CATEGORY = "(other)"
MIN_UNMATCHED_ROWS = 10  # so many rows of only "other" are unlikely to be rare categories


def format_number(number: float) -> str:
    """Return the shortest text that parses to exactly `number`."""
    return repr(float(number)).removesuffix(".0")


def format_category(value: object) -> str:
    """Return the text that displays and identifies a category: 1, 1.0 and "1" all give "1"."""
    return format_number(float(value)) if isinstance(value, float | np.floating) else str(value)


@dataclass(frozen=True)
class Column:
    """One column. The kind "categorical" is split by category, and other kinds by a threshold."""

    name: str
    kind: ColumnKind = "numeric"
    categories: tuple[Category, ...] = ()
    missing_markers: tuple[str, ...] = ()  # the user's missing-value markers, such as -999
    # If true, a value that is not in `categories` has the code `len(categories)`, for "other".
    # Otherwise it is a missing value.
    has_other: bool = False
    decimal: str | None = None  # the decimal mark of the training file
    date_order: str | None = None  # of the training file: "day-first" or "month-first"
    # For a duration, which is encoded in seconds: the key of `TICKS_PER_SECOND` of its dtype.
    duration_unit: str | None = None

    @property
    def code_count(self) -> int:
        return len(self.categories) + self.has_other

    @property
    def has_categories(self) -> bool:
        return self.kind in ("categorical", "ordered")

    @cached_property
    def codes(self) -> dict[str, int]:
        """The code of each category, keyed by `format_category`."""
        return {format_category(category): code for code, category in enumerate(self.categories)}

    @cached_property
    def labels(self) -> list[str]:
        """A distinct text for each code, that of "other" included."""
        other = OTHER_CATEGORY
        while other in self.codes:
            other = f"({other})"
        return [*self.codes, other][: self.code_count]

    @cached_property
    def rule(self) -> EncodingRule:
        """How a value is encoded. File readers, frames and all exports follow this rule."""
        if self.has_categories:
            has_floats = any(isinstance(category, float) for category in self.categories)
            tables = build_key_tables(self.codes, has_floats, self.missing_markers, self.has_other)
            return EncodingRule(
                "category", tables, len(self.categories) if self.has_other else None
            )
        kind = "date" if self.kind == "date" else "duration" if self.duration_unit else "number"
        rule = EncodingRule(kind, {}, decimal=self.decimal, date_order=self.date_order)
        missing_texts, missing_values = dict.fromkeys(MISSING_TEXTS), list[float]()
        for marker in self.missing_markers:
            with suppress(ValueError):
                if (value := rule.encode_value(marker)) is not None:
                    missing_values.append(value)
                    continue
            missing_texts[fold_text(marker)] = None
        return rule._replace(missing_texts=(*missing_texts,), missing_values=(*missing_values,))

    def format_value(self, value: float) -> str:
        """Format an encoded value or a threshold as a category, a date or a number."""
        if self.has_categories:
            is_other = value == len(self.categories)
            return OTHER_CATEGORY if is_other else format_category(self.categories[int(value)])
        if self.kind == "date" and abs(value) < 9e12:
            timestamp = str(np.datetime64(round(value * 1e6), "us")).replace("T", " ")
            return timestamp.removesuffix(".000000").removesuffix(" 00:00:00")
        return format_number(value)


@dataclass(frozen=True)
class Schema:
    """The input columns and the target columns of a model."""

    columns: tuple[Column, ...]
    targets: tuple[Column, ...]
    has_names: bool = True  # False for an array, whose columns are matched by position

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def is_all_numeric(self) -> bool:
        return all(column.kind == "numeric" for column in self.columns)

    @cached_property
    def has_missing_markers(self) -> bool:
        return any(column.missing_markers for column in self.columns)

    @cached_property
    def output_offsets(self) -> np.ndarray:
        """The index of each target's first output, followed by the total output count."""
        widths = [len(target.categories) if target.has_categories else 1 for target in self.targets]
        return np.cumsum([0, *widths])

    @cached_property
    def output_slices(self) -> list[slice]:
        """Each target's slice of the outputs: one output per class, or one for a mean."""
        return [slice(*bounds) for bounds in pairwise(self.output_offsets.tolist())]

    @property
    def suffixes(self) -> list[str]:
        """The suffix of each target's result column names; empty if there is one target."""
        return [f"_{target.name}" if len(self.targets) > 1 else "" for target in self.targets]

    @cached_property
    def category_counts(self) -> np.ndarray:
        """Each column's `code_count`, or -1 if the column is split by a threshold."""
        return np.array(
            [column.code_count if column.kind == "categorical" else -1 for column in self.columns]
        )
