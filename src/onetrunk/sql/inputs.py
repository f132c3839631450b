"""The steps that apply each input column's `EncodingRule` to the table `t`."""

from collections import defaultdict
from collections.abc import Mapping

from onetrunk.data.category_keys import list_spellings
from onetrunk.data.encoding_rule import MISSING_CODE, PADDING
from onetrunk.data.schema import Column
from onetrunk.sql.dialect import Dialect
from onetrunk.sql.syntax import Step, format_membership


def build_input_steps(
    columns: Mapping[str, Column], dialect: Dialect, as_labels: bool
) -> list[Step]:
    """Return the steps that compute each of `columns` under its key, with NULL if it is missing.

    A number, a date or a duration is a double, as in `X_encoded`. A category is its code, or its
    text in `Column.labels` if `as_labels` is true. The first step computes the keys that categories
    are matched by, since DuckDB would repeat that work for each WHEN.
    """
    if not any(column.has_categories for column in columns.values()):
        values = {name: dialect.cast_column(column) for name, column in columns.items()}
        return [Step(values, [])] if values else []
    keys, values = {}, {}
    for index, (name, column) in enumerate(columns.items()):
        if not column.has_categories:
            keys[f"c{index}"], values[name] = dialect.cast_column(column), f"c{index}"
            continue
        key_kinds = dict.fromkeys([*column.rule.key_tables, *["folded"] * column.has_other])
        keys |= {f"c{index}_{kind}": dialect.format_key(column, kind) for kind in key_kinds}
        values[name] = _format_category(column, f"c{index}", dialect, as_labels)
    return [Step(keys, []), Step(values, [])]


def _format_category(column: Column, key_prefix: str, dialect: Dialect, as_labels: bool) -> str:
    def format_result(code: int) -> str:
        if code == MISSING_CODE:
            return "NULL"
        return dialect.format_string(column.labels[code]) if as_labels else str(code)

    literals = defaultdict[tuple[str, int], list[str]](list)
    for text, key_kind, code in list_spellings(column.codes, column.rule.key_tables):
        literals[key_kind, code].append(_format_key_literal(text, key_kind, dialect))
    clauses = [
        f"WHEN {format_membership(f'{key_prefix}_{kind}', keys)} THEN {format_result(code)}"
        for (kind, code), keys in literals.items()
    ]
    if column.has_other:
        other = format_result(len(column.categories))
        clauses.append(f"WHEN {key_prefix}_folded IS NOT NULL THEN {other}")
    return f"CASE {' '.join(clauses)} END"


def _format_key_literal(text: str, key_kind: str, dialect: Dialect) -> str:
    """Return the value of `Dialect.format_key` for `text`. SQL does not compose accents."""
    if key_kind == "number":
        return dialect.format_threshold(float(text))
    if key_kind != "exact":
        text = text.replace("\xa0", " ").strip(PADDING)
    return dialect.format_string(dialect.fold_case(text) if key_kind == "folded" else text)
