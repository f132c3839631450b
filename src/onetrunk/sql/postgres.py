"""The PostgreSQL dialect."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import override

from onetrunk.data.encoding_rule import NUMBER_PATTERN, PADDING
from onetrunk.data.schema import Column
from onetrunk.sql.dialect import Dialect
from onetrunk.sql.syntax import QueryParts, Step, format_step, format_with_clause

_MAX_IDENTIFIER_BYTES = 63  # PostgreSQL truncates longer identifiers
_MAX_JIT_STEP_LENGTH = 5_000  # characters in a step that the JIT is allowed to compile
_UNQUOTED_NAME = re.compile(r"[^\W\d][\w$]*")
# Unlike a string, a regular expression can name any character in any server encoding.
_PADDING_CLASS = f"[{PADDING.encode('unicode_escape').decode()}]+"


class PostgresDialect(Dialect):
    name = "postgres"
    display_name = "PostgreSQL"
    is_text_template = "pg_typeof({}) IN ('text', 'varchar', 'bpchar')"

    @override
    def build_query(self, steps: list[Step], table: str, columns: Sequence[Column]) -> QueryParts:
        """Join each row to a LATERAL subquery."""
        # OFFSET prevents a step from being inlined into every expression that reads it.
        selects = [f"{_format_step_without_jit(step, i)} OFFSET 0" for i, step in enumerate(steps)]
        subquery = f"{format_with_clause(selects)}SELECT * FROM step_{len(steps) - 1}"
        results = [f"s.{name}" for name in steps[-1].computed]
        if resolved_table := self._resolve_names([column.name for column in columns]):
            subquery = f"SELECT s.* FROM {resolved_table}, LATERAL (\n{subquery}\n) AS s"
        return QueryParts("", "t", results, f"{table} CROSS JOIN LATERAL (\n{subquery}\n) AS s")

    def _resolve_names(self, names: list[str]) -> str | None:
        """Return a FROM list that redefines `t` with `names`, or None if that is not needed.

        A table that was created with unquoted names has `age` for `Age`. An unqualified name
        resolves to the table's column if that exists, and otherwise to the preceding subquery.
        """
        quote, lower_names = self.quote_identifier, Counter(map(self.fold_case, names))
        fallbacks = {
            name: lower_name
            for name in names
            if (lower_name := self.fold_case(name)) != name
            and lower_names[lower_name] == 1
            and _UNQUOTED_NAME.fullmatch(name)
        }
        if not fallbacks:
            return None
        errors = (
            f"{self.format_string(f'no column named {name}')}::text::int AS {quote(lower)}"
            for name, lower in fallbacks.items()
        )
        aliases = (f"{quote(lower)} AS {quote(name)}" for name, lower in fallbacks.items())
        references = (quote(name) if name in fallbacks else f"r.{quote(name)}" for name in names)
        return (
            f"(SELECT {', '.join(errors)}) AS absent,\n"
            f"LATERAL (SELECT {', '.join(aliases)} FROM (SELECT t.*) AS r) AS unquoted,\n"
            f"LATERAL (SELECT {', '.join(references)} FROM (SELECT t.*) AS r) AS t"
        )

    @override
    def cast_date(self, reference: str, column: Column) -> str:
        return f"extract(epoch FROM {reference})::float8"

    @override
    def cast_duration(self, reference: str, column: Column) -> str:
        seconds = f"extract(epoch FROM {reference}::text::interval)::float8"
        return f"CASE WHEN {self.format_is_known(reference, column)} THEN {seconds} END"

    @override
    def trim_text(self, text: str) -> str:
        spaced = f"regexp_replace({text}, {self.format_string(r'\u00a0')}, ' ', 'g')"
        padding = self.format_string(f"^{_PADDING_CLASS}|{_PADDING_CLASS}$")
        return f"regexp_replace({spaced}, {padding}, '', 'g')"

    @override
    def format_number_key(self, reference: str) -> str:
        text = self.trim_text(self.cast_text(reference))
        return f"substring(lower({text}), '^({NUMBER_PATTERN})$')::float8"

    @override
    def truncate_identifier(self, name: str, suffix: str = "") -> str:
        return name.encode()[: _MAX_IDENTIFIER_BYTES - len(suffix)].decode(errors="ignore") + suffix

    @override
    def normalize_identifier(self, name: str) -> bytes:
        return name.encode()[:_MAX_IDENTIFIER_BYTES]

    @override
    def format_string(self, text: str) -> str:
        if "\\" in text:  # an escape string does not depend on `standard_conforming_strings`
            return "E" + super().format_string(text.replace("\\", "\\\\"))
        return super().format_string(text)

    @override
    def format_double(self, number: float) -> str:
        """Add a cast, because PostgreSQL parses a literal with an exponent as `numeric`."""
        literal = super().format_double(number)
        return literal if math.isinf(number) else f"{literal}::float8"


def _format_step_without_jit(step: Step, step_index: int) -> str:
    """Format `step` so that the JIT, which is very slow on large expressions, skips a long one.

    In a VALUES list of several rows, a row that contains a subquery is initialized once and is
    never compiled. The second row exists only to make the list longer than one row.
    """
    if sum(map(len, step.computed.values())) <= _MAX_JIT_STEP_LENGTH:
        return format_step(step, step_index)
    row = ",\n  ".join([*step.computed.values(), "1 IN (SELECT 1)"])
    null_row = ", ".join(["NULL"] * (len(step.computed) + 1))
    names = ", ".join(step.computed)
    values = f"LATERAL (VALUES (\n  {row}\n), ({null_row}) LIMIT 1) AS v({names})"
    columns = ", ".join(step.forwarded + [f"v.{name}" for name in step.computed])
    previous_step = f"step_{step_index - 1}, " if step_index else ""
    return f"SELECT {columns} FROM {previous_step}{values}"
