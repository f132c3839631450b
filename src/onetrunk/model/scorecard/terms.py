"""The parts of a scorecard: terms, their lines, and the lines' conditions."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from onetrunk.data.schema import Column
from onetrunk.engine.histogram.binning import FeatureBins
from onetrunk.utils.typing import Array

TermKind = Literal["segment_offset", "main_effect", "segment_effect", "interaction"]
_MAX_LISTED_RANKS = 3


@dataclass(frozen=True)
class ValueSet:
    """The condition that one column's value is in a set.

    The set is an `interval` without its `excluded` special values, and some single `values`. A
    column with categories has no interval, and its values are category codes.
    """

    feature: int
    column: Column
    interval: tuple[float, float] | None = None  # low < x <= high; an infinite end is no limit
    values: tuple[float, ...] = ()
    excluded: tuple[float, ...] = ()
    includes_missing: bool = False
    fraction: float = 0.0  # of the training weight

    @classmethod
    def from_bins(
        cls, feature: int, column: Column, bins: FeatureBins, mask: Array, fraction: float
    ) -> ValueSet:
        """Create the set of the bins in `mask`, whose ranges must be adjacent."""
        flags, range_count = mask.tolist(), bins.range_count
        singles = bins.values.tolist()
        values = [value for value, flag in zip(singles, flags[range_count:], strict=False) if flag]
        interval, excluded = None, []
        if bins.thresholds is not None and True in flags[:range_count]:
            start = flags.index(True)
            stop = start + sum(flags[:range_count])
            low = float(bins.thresholds[start - 1]) if start else -math.inf
            high = float(bins.thresholds[stop - 1]) if stop < range_count else math.inf
            if column.has_categories:
                values = [float(code) for code in range(column.code_count) if low < code <= high]
            else:
                interval = low, high
                excluded = [v for v in singles if low < v <= high and v not in values]
                values = [value for value in values if not low < value <= high]
        return cls(feature, column, interval, tuple(values), tuple(excluded), flags[-1], fraction)

    def contains(self, feature_values: Array) -> Array:
        """Return whether each of the encoded `feature_values` is in the set."""
        if self.interval is None:
            is_member = np.zeros(len(feature_values), bool)
        else:
            low, high = self.interval
            is_member = feature_values <= high
            if low > -math.inf:
                is_member &= feature_values > low
        if self.values:
            is_member |= np.isin(feature_values, self.values)
        if self.excluded:
            is_member &= ~np.isin(feature_values, self.excluded)
        return is_member | np.isnan(feature_values) if self.includes_missing else is_member

    def __str__(self) -> str:
        alternatives = [text for text in (self._format_interval(), self._format_values()) if text]
        if not alternatives:
            return f"{self.column.name} is missing"
        return " or ".join(alternatives + ["missing"] * self.includes_missing)

    def _format_interval(self) -> str:
        if self.interval is None:
            return ""
        name, format_value, (low, high) = self.column.name, self.column.format_value, self.interval
        if high < math.inf:
            lower_bound = f"{format_value(low)} < " if low > -math.inf else ""
            text = f"{lower_bound}{name} <= {format_value(high)}"
        else:
            text = f"{name} > {format_value(low)}" if low > -math.inf else f"{name} is known"
        exceptions = ", ".join(map(format_value, self.excluded))
        return f"{text} (not {exceptions})" if exceptions else text

    def _format_values(self) -> str:
        name, values, operators = self.column.name, self.values, ("=", "in")
        if self.column.kind == "categorical":
            absent = sorted(set(range(self.column.code_count)).difference(values))
            if not absent:
                return f"{name} is known"
            if 2 * len(absent) < len(values):
                values, operators = tuple(absent), ("!=", "not in")
        texts = list(map(self.column.format_value, values))
        if self.column.kind == "ordered" and len(texts) > _MAX_LISTED_RANKS:
            return f"{name} from {texts[0]} to {texts[-1]}"
        if len(texts) > 1:
            return f"{name} {operators[1]} {{{', '.join(texts)}}}"
        return f"{name} {operators[0]} {texts[0]}" if texts else ""


@dataclass(frozen=True, eq=False)
class Line:
    """Scores that are added for the rows that meet all `conditions`, one for each column."""

    conditions: tuple[ValueSet, ...]  # a segment's conditions included
    scores: Array  # by output
    row_counts: Array  # the training rows that match, by segment

    @property
    def row_count(self) -> float:
        return float(self.row_counts.sum())


@dataclass(frozen=True, eq=False)
class Term:
    """Lines of which a row matches at most one."""

    kind: TermKind
    lines: tuple[Line, ...]
    feature: int | None = None  # the column of a main effect or a segment effect
    segments: range | None = None  # the segments, numbered from 1, of a segment effect

    @property
    def name(self) -> str:
        """The term's columns, such as `age` or `calls × minutes`."""
        if self.kind == "segment_offset":
            return "(segment)"
        conditions = (c for line in self.lines for c in self.get_own_conditions(line))
        return " × ".join(dict.fromkeys(condition.column.name for condition in conditions))

    @property
    def strength(self) -> float:
        """The sum over the training rows of the term's absolute score, averaged over outputs."""
        return sum(line.row_count * float(np.abs(line.scores).mean()) for line in self.lines)

    def get_own_conditions(self, line: Line) -> tuple[ValueSet, ...]:
        """Return the conditions of `line`, without those that only select the term's segments."""
        return tuple(c for c in line.conditions if self.feature in (None, c.feature))

    def format_condition(self, line: Line) -> str:
        """Return the own conditions of `line` as text."""
        texts = list(map(str, conditions := self.get_own_conditions(line)))
        for index, condition in enumerate(conditions if len(texts) > 1 else ()):
            parts = (condition.interval, condition.values, condition.includes_missing)
            if sum(map(bool, parts)) > 1:
                texts[index] = f"({texts[index]})"
        return " and ".join(texts)
