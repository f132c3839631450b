"""Branch conditions, and the merging and formatting of the conditions on a path."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from onetrunk.data.schema import Column
from onetrunk.engine.tree.node_array import EQUALS, MULTIWAY, NON_MISSING, THRESHOLD
from onetrunk.utils.typing import Array

EMPTY_CONDITION_TEXT = "always"
_MISSING_SUFFIX = " or missing"

Operator = Literal["<=", ">", "=", "!=", "is known", "is missing"]

_OPERATORS_BY_KIND: dict[int, tuple[Operator, Operator]] = {
    THRESHOLD: ("<=", ">"),
    EQUALS: ("=", "!="),
    NON_MISSING: ("is known", "is missing"),
}
KIND_AND_BRANCH_BY_OPERATOR: dict[str, tuple[int, int]] = {
    operator: (kind, branch)
    for kind, operators in _OPERATORS_BY_KIND.items()
    for branch, operator in enumerate(operators)
}


@dataclass(frozen=True)
class Condition:
    """The condition of one branch, such as `age <= 30`."""

    feature: int
    column: Column
    operator: Operator
    value: float = 0.0  # encoded as described in `data.schema`
    or_missing: bool = False  # missing values take this branch only
    comparison_threshold: float | None = None  # if it differs from `value`; see `Tree`

    @property
    def operand(self) -> float:
        """The number that prediction compares with."""
        return self.value if self.comparison_threshold is None else self.comparison_threshold

    def __str__(self) -> str:
        if self.operator in ("is known", "is missing"):
            return f"{self.column.name} {self.operator}"
        suffix = _MISSING_SUFFIX if self.or_missing else ""
        return f"{self.column.name} {self.operator} {self.column.format_value(self.value)}{suffix}"

    def match_values(self, feature_values: Array) -> Array:
        """Return a mask of the encoded `feature_values` that take this branch and no other."""
        is_missing = np.isnan(feature_values)
        if self.operator in ("is known", "is missing"):
            return is_missing == (self.operator == "is missing")
        comparisons = {"<=": np.less_equal, ">": np.greater, "=": np.equal, "!=": np.not_equal}
        compare = comparisons[self.operator]
        return np.where(is_missing, self.or_missing, compare(feature_values, self.operand))


def make_branch_condition(
    column: Column,
    feature: int,
    kind: int,
    threshold: float,
    missing_branch: int,
    branch: int,
    comparison_threshold: float | None = None,
) -> Condition:
    """Create the condition of one `branch` of a split."""
    if kind != MULTIWAY:
        operator = _OPERATORS_BY_KIND[kind][branch]
        comparison_threshold = None if comparison_threshold == threshold else comparison_threshold
        return Condition(
            feature, column, operator, threshold, branch == missing_branch, comparison_threshold
        )
    if branch == missing_branch:
        return Condition(feature, column, "is missing", 0, True)
    return Condition(feature, column, "=", branch)


class FeatureDomain(NamedTuple):
    """The values of one feature that satisfy a set of conditions."""

    lower: float | None = None  # exclusive
    upper: float | None = None  # inclusive
    equal: float | None = None
    excluded: tuple[float, ...] = ()
    includes_missing: bool = True
    is_missing_only: bool = False

    def intersect(self, condition: Condition) -> FeatureDomain:
        """Return the subset of the domain that also satisfies `condition`."""
        lower, upper, equal, excluded, includes_missing, is_missing_only = self
        operator, value = condition.operator, condition.value
        if operator == ">":
            lower = value if lower is None else max(lower, value)
        elif operator == "<=":
            upper = value if upper is None else min(upper, value)
        elif operator == "=":
            equal = value
        elif operator == "!=":
            excluded = tuple(sorted({*excluded, value}))
        includes_missing &= condition.or_missing
        is_missing_only |= operator == "is missing"
        return FeatureDomain(lower, upper, equal, excluded, includes_missing, is_missing_only)

    def to_text(self, column: Column) -> str:
        """Format the domain as one condition on `column`, such as `20 < age <= 30`."""
        lower, upper, equal, excluded, includes_missing, is_missing_only = self
        name, format_value = column.name, column.format_value
        suffix = _MISSING_SUFFIX if includes_missing else ""
        if is_missing_only:
            return f"{name} is missing"
        if equal is not None:
            return f"{name} = {format_value(equal)}{suffix}"
        if len(excluded) > 1:
            return f"{name} not in {{{', '.join(map(format_value, excluded))}}}{suffix}"
        if excluded:
            return f"{name} != {format_value(excluded[0])}{suffix}"
        if upper is not None:
            prefix = "" if lower is None else f"{format_value(lower)} < "
            return f"{prefix}{name} <= {format_value(upper)}{suffix}"
        return f"{name} is known" if lower is None else f"{name} > {format_value(lower)}{suffix}"


def format_unknown_value(column: Column) -> str:
    """Format the condition of a row that has no value in `column`, and so takes all branches."""
    return f"{column.name} is unknown"


def format_column_conditions(conditions: Iterable[Condition]) -> list[str]:
    """Merge `conditions` by column, and format each merged condition."""
    domains, columns = dict[int, FeatureDomain](), dict[int, Column]()
    for condition in conditions:
        feature = condition.feature
        domains[feature] = domains.get(feature, FeatureDomain()).intersect(condition)
        columns[feature] = condition.column
    return [domain.to_text(columns[feature]) for feature, domain in domains.items()]


def join_conditions(condition_texts: Iterable[str]) -> str:
    """Join formatted conditions into a conjunction, with parentheses around each disjunction."""
    if len(texts := list(condition_texts)) > 1:
        texts = [f"({text})" if text.endswith(_MISSING_SUFFIX) else text for text in texts]
    return " and ".join(texts) or EMPTY_CONDITION_TEXT


def format_conditions(conditions: Iterable[Condition]) -> str:
    """Merge `conditions` by column, and format their conjunction."""
    return join_conditions(format_column_conditions(conditions))
