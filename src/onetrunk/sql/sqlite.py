"""The SQLite dialect."""

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import override

from onetrunk.data.encoding_rule import PADDING
from onetrunk.data.schema import TICKS_PER_SECOND, Column
from onetrunk.sql.dialect import Dialect
from onetrunk.sql.syntax import QueryParts, Step, format_step, format_with_clause, join_operands

# SQLite's date functions round to milliseconds, so the fractional second is parsed separately.
_DATE_TEMPLATE = (
    "(strftime('%s', substr({0}, 1, 19) || ltrim(substr({0}, 20), '.0123456789')) * 1000000"
    " + round(CAST('0' || substr({0}, 20, 7) AS REAL) * 1e6)) / 1e6"
)
# They accept the offset +02:00, but not +02 or +0200.
_OFFSET_TEMPLATE = (
    "CASE WHEN {0} GLOB '*:*[+-][0-9][0-9]' THEN {0} || ':00'"
    " WHEN {0} GLOB '*:*[+-][0-9][0-9][0-9][0-9]'"
    " THEN substr({0}, 1, length({0}) - 2) || ':' || substr({0}, -2)"
    " WHEN {0} LIKE '____-__-__%' THEN replace({0}, ' UTC', '') END"
)
_NUMBER_TEMPLATE = "WHEN {0} = CAST({0} AS NUMERIC) THEN CAST({0} AS REAL)"
_CLOCK_TEMPLATE = (
    "WHEN {0} GLOB '[0-9]*:[0-5][0-9]*' AND {0} NOT GLOB '*[^0-9:.]*'"
    " THEN (CAST({0} AS INT) * 3600000000 + substr({0}, instr({0}, ':') + 1, 2) * 60000000"
    " + round(substr({0}, instr({0}, ':') + 4) * 1e6)) / 1e6"
)


class SQLiteDialect(Dialect):
    name = "sqlite"
    display_name = "SQLite"
    max_case_depth = 7  # before 3.46, the parser stack has 100 entries, and a CASE uses up to 7
    max_function = "max"
    infinity_template = "{sign}9e999"
    is_text_template = "typeof({}) = 'text'"
    binary_collation = "BINARY"

    @override
    def build_query(self, steps: list[Step], table: str, columns: Sequence[Column]) -> QueryParts:
        """Join each row to a correlated subquery with `json_each`, since SQLite has no LATERAL."""
        # OFFSET prevents a step from being inlined into every expression that reads it.
        selects = [f"{format_step(step, i)} LIMIT 1 OFFSET 0" for i, step in enumerate(steps)]
        names = [*steps[-1].computed]
        quoted = [f"{'json_' * (name in steps[-1].text_columns)}quote({name})" for name in names]
        elements = join_operands(" || ',' || ", quoted)
        select = f"SELECT '[[' || {elements} || ']]' FROM step_{len(steps) - 1}"
        subquery = format_with_clause(selects) + select
        results = [f"json_extract(s.value, '$[{index}]')" for index in range(len(names))]
        return QueryParts("", "t", results, f"{table} CROSS JOIN json_each((\n{subquery}\n)) AS s")

    @override
    def cast_date(self, reference: str, column: Column) -> str:
        text = _OFFSET_TEMPLATE.format(f"trim({reference})")
        seconds = f"(SELECT {_DATE_TEMPLATE.format('d')} FROM (SELECT {text} AS d))"
        return f"coalesce({seconds}, CASE {self._format_error_clause(reference, column)} END)"

    @override
    def cast_duration(self, reference: str, column: Column) -> str:
        """pandas writes a duration as an integer in the unit of its dtype."""
        ticks = TICKS_PER_SECOND[column.duration_unit or "s"]
        error_clause = self._format_error_clause(reference, column)
        seconds = f"nullif({reference}, -9223372036854775808) / {self.format_double(ticks)}"
        if ticks == 1:  # Whole millions are far more likely to be microseconds or nanoseconds.
            is_seconds = f"{reference} % 1000000 <> 0 OR {reference} = 0"
            seconds = f"CASE WHEN {is_seconds} THEN {seconds} {error_clause} END"
        return (
            f"CASE WHEN typeof({reference}) = 'integer' THEN {seconds} "
            f"{_NUMBER_TEMPLATE.format(reference)} {_CLOCK_TEMPLATE.format(reference)} "
            f"{error_clause} END"
        )

    @override
    def cast_number(self, reference: str, column: Column) -> str:
        value = reference
        if column.decimal == ",":  # Text with only periods is ambiguous, and becomes an error.
            value = (
                f"CASE WHEN typeof({reference}) <> 'text' THEN {reference} "
                f"WHEN {reference} NOT GLOB '*.*' OR {reference} GLOB '*.???,*' "
                f"THEN replace(replace({reference}, '.', ''), ',', '.') END"
            )
        error_clause = self._format_error_clause(reference, column)
        return f"CASE {_NUMBER_TEMPLATE.format(value)} {error_clause} END"

    def _format_error_clause(self, reference: str, column: Column) -> str:
        """Raise an error unless the value is missing. Only an invalid JSON path has a message."""
        message = self.format_string(f"column {column.name} should hold {column.rule.kind}s, not ")
        is_known = self.format_is_known(reference, column)
        return f"WHEN {is_known} THEN json_extract('0', {message} || {reference})"

    @override
    def trim_text(self, text: str) -> str:
        padding = ", ".join(str(ord(character)) for character in PADDING)
        return f"trim(replace({text}, char(160), ' '), char({padding}))"

    @override
    def format_number_key(self, reference: str) -> str:
        text_clause = _NUMBER_TEMPLATE.format(self.trim_text(reference))
        return f"CASE WHEN typeof({reference}) <> 'text' THEN {reference} {text_clause} END"

    @override
    def format_exact_double(self, number: float) -> str:
        if math.isfinite(number):
            # SQLite rounds twice, so it can misparse a decimal near the midpoint of two doubles.
            error = abs(Decimal(repr(number)) - Decimal(number))
            if error > 0.49 * math.ulp(math.nextafter(number, 0)):
                return f"{number:.17e}"
        return self.format_double(number)
