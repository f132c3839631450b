"""The conditions of a scorecard's line as a SQL predicate."""

import math
from collections.abc import Iterable, Mapping
from functools import lru_cache

import numpy as np

from onetrunk.data.category_keys import list_spellings
from onetrunk.data.encoding_rule import EXCEL_ERRORS, MISSING_CODE
from onetrunk.data.schema import Column
from onetrunk.model.scorecard.terms import ValueSet
from onetrunk.sql.dialect import Dialect
from onetrunk.sql.syntax import format_membership


def format_predicate(conditions: Iterable[ValueSet], dialect: Dialect) -> str:
    """Return DuckDB SQL over a table's unconverted columns that is true if all `conditions` are."""
    return " AND ".join(_join_alternatives(_format_raw_set(c, dialect)) for c in conditions)


def format_converted_predicate(
    conditions: Iterable[ValueSet], names: Mapping[int, str], dialect: Dialect
) -> str:
    """Like `format_predicate`, over the results of `build_input_steps`, named by feature."""

    def format_set(condition: ValueSet) -> list[str]:
        column, name = condition.column, names[condition.feature]
        if column.has_categories:
            alternatives = _format_labels(condition, name, dialect)
        else:
            literals = {n: dialect.format_value(column, n) for n in _list_numbers(condition)}
            alternatives = _format_numbers(condition, name, literals)
        return alternatives + [f"{name} IS NULL"] * condition.includes_missing

    return " AND ".join(_join_alternatives(format_set(condition)) for condition in conditions)


def _join_alternatives(alternatives: list[str]) -> str:
    if len(alternatives) > 1:
        return f"({' OR '.join(alternatives)})"
    return "".join(alternatives) or "1 = 0"


def _format_labels(condition: ValueSet, name: str, dialect: Dialect) -> list[str]:
    """List the labels that are in the set, or those that are not if they are far fewer."""
    labels, codes = condition.column.labels, set(condition.values)
    is_listed = 2 * (len(labels) - len(codes)) >= len(codes)
    listed = [label for code, label in enumerate(labels) if (code in codes) == is_listed]
    if not listed:
        return [] if is_listed else [f"{name} IS NOT NULL"]
    return [format_membership(name, map(dialect.format_string, listed), is_listed)]


def _list_numbers(condition: ValueSet) -> list[float]:
    ends = filter(math.isfinite, condition.interval or ())
    return [*ends, *condition.values, *condition.excluded]


def _format_numbers(
    condition: ValueSet, value: str, literals: Mapping[float, str], guard: str | None = None
) -> list[str]:
    """`guard` is a predicate that an interval needs if it has no upper end."""
    alternatives = []
    if condition.interval:
        bounds = zip((">", "<="), condition.interval, strict=True)
        parts = [f"{value} {sign} {literals[end]}" for sign, end in bounds if math.isfinite(end)]
        if guard and condition.interval[1] == math.inf:
            parts.append(guard)
        if condition.excluded:
            parts.append(format_membership(value, (literals[n] for n in condition.excluded), False))
        alternatives.append(" AND ".join(parts) or f"{value} IS NOT NULL")
    if condition.values:
        alternatives.append(format_membership(value, (literals[n] for n in condition.values)))
    return alternatives


def _format_raw_set(condition: ValueSet, dialect: Dialect) -> list[str]:
    column = condition.column
    if column.has_categories:
        return _format_raw_categories(condition, dialect)
    # DuckDB would compare a decimal literal with a FLOAT column in single precision.
    literals = {
        number: dialect.format_value(column, number)
        if column.kind == "date" or (abs(number) < 1e30 and float(np.float32(number)) == number)
        else dialect.format_threshold(number)
        for number in _list_numbers(condition)
    }
    if column.rule.kind != "number":
        value = dialect.cast_column(column)
        missing = [f"{value} IS NULL"] * condition.includes_missing
        return _format_numbers(condition, value, literals) + missing
    value = dialect.apply_missing_values(dialect.format_reference(column), column)
    if not condition.includes_missing:  # NaN is greater than every number
        return _format_numbers(condition, value, literals, f"NOT isnan({value})")
    return [*_format_numbers(condition, value, literals), f"{value} IS NULL", f"isnan({value})"]


def _format_raw_categories(condition: ValueSet, dialect: Dialect) -> list[str]:
    """A set that includes unseen categories is written as the complement of the others."""
    column, includes_missing = condition.column, condition.includes_missing
    value, code_by_literal = _find_raw_key(column, dialect)
    has_unseen = (
        len(column.categories) in condition.values if column.has_other else includes_missing
    )
    codes = {*condition.values, *[MISSING_CODE] * includes_missing}
    literals = [text for text, code in code_by_literal.items() if (code in codes) != has_unseen]
    if literals:
        alternatives = [format_membership(value, literals, not has_unseen)]
    else:
        alternatives = [f"{value} IS NOT NULL"] * has_unseen
    nullable = value if value.startswith("TRY_CAST") else dialect.format_reference(column)
    return alternatives + [f"{nullable} IS NULL"] * includes_missing


@lru_cache(maxsize=16)
def _find_raw_key(column: Column, dialect: Dialect) -> tuple[str, dict[str, int]]:
    """Return one expression that tells the categories apart, and the code of each literal."""
    reference, tables = dialect.format_reference(column), column.rule.key_tables
    spellings = [
        spelling
        for spelling in list_spellings(column.codes, tables)
        if spelling.code != MISSING_CODE or spelling.text.lower() not in EXCEL_ERRORS
    ]
    if tables.keys() == {"number"}:
        numbers = {dialect.format_threshold(float(text)): code for text, _, code in spellings}
        return f"TRY_CAST({reference} AS DOUBLE)", numbers
    if tables.keys() <= {"folded", "number"}:
        value = f"lower(trim({reference}::TEXT))"
        texts = {dialect.fold_case(s.text.strip(" \xa0\u3000")): s.code for s in spellings}
    else:
        value, texts = dialect.cast_text(reference), {s.text: s.code for s in spellings}
    return value, {dialect.format_string(text): code for text, code in texts.items()}
