"""The DuckDB dialect."""

from collections.abc import Sequence
from typing import override

from onetrunk.data.encoding_rule import PADDING
from onetrunk.data.schema import Column
from onetrunk.sql.dialect import Dialect
from onetrunk.sql.syntax import ROW_COLUMN, QueryParts, Step, format_step, format_with_clause

_PADDING_SQL = " || ".join(f"chr({ord(character)})" for character in PADDING)


class DuckDBDialect(Dialect):
    name = "duckdb"
    display_name = "DuckDB"
    is_text_template = "typeof({}) ~ '(VARCHAR|ENUM).*'"

    @override
    def build_query(self, steps: list[Step], table: str, columns: Sequence[Column]) -> QueryParts:
        """Pass the input row through the steps as one struct."""
        results = [f"s.{name}" for name in steps[-1].computed]
        first_step, *other_steps = steps
        steps = [Step({ROW_COLUMN: "struct_pack(*COLUMNS(t.*))"} | first_step.computed, [])]
        steps += [Step(step.computed, [ROW_COLUMN, *step.forwarded]) for step in other_steps]
        selects = [format_step(step, index) for index, step in enumerate(steps)]
        selects[0] += f"\nFROM {table}"
        from_clause = f"step_{len(steps) - 1} AS s"
        return QueryParts(format_with_clause(selects), ROW_COLUMN, results, from_clause)

    @override
    def cast_date(self, reference: str, column: Column) -> str:
        return f"epoch_us({reference}) / 1e6"

    @override
    def cast_duration(self, reference: str, column: Column) -> str:
        is_known = self.format_is_known(reference, column)
        seconds = f"CASE WHEN {is_known} THEN epoch_us({reference}::TEXT::INTERVAL) / 1e6 END"
        return f"nullif(coalesce(TRY_CAST({reference} AS DOUBLE), {seconds}), 'NaN')"

    @override
    def trim_text(self, text: str) -> str:
        return f"trim(replace({text}, chr(160), ' '), {_PADDING_SQL})"

    @override
    def format_number_key(self, reference: str) -> str:
        return f"TRY_CAST({self.trim_text(f'{reference}::TEXT')} AS DOUBLE)"

    @override
    def fold_case(self, text: str) -> str:
        return "".join(character.lower()[0] for character in text)
