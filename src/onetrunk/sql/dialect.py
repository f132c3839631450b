"""The base class of SQL dialects: identifiers, literals, input columns and query layout."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from itertools import count
from typing import ClassVar

from onetrunk.data.encoding_rule import DECIMAL_COMMA_PATTERN
from onetrunk.data.schema import Category, Column, format_number
from onetrunk.exceptions import ParameterError
from onetrunk.sql.syntax import QueryParts, Step, format_membership, join_operands

_MAX_DECIMAL_LENGTH = 16  # every database converts so few digits to the nearest double


class Dialect(ABC):
    """The SQL of one database."""

    name: ClassVar[str]
    display_name: ClassVar[str]
    max_case_depth: ClassVar[int] = 40
    max_function: ClassVar[str] = "greatest"
    infinity_template: ClassVar[str] = "'{sign}Infinity'::float8"
    is_text_template: ClassVar[str]  # whether the value `{}` has a text type
    binary_collation: ClassVar[str] = '"C"'

    def __init__(self, column_prefix: str = "t.") -> None:
        """`column_prefix` qualifies the input columns. In a query, their table is `t`."""
        self.column_prefix = column_prefix

    @abstractmethod
    def build_query(self, steps: list[Step], table: str, columns: Sequence[Column]) -> QueryParts:
        """Combine `steps` into a query over `table`, whose results are the last step's columns.

        The first step reads `columns`. The table's other columns are unknown at export time, so
        each database needs its own way to pass them through to the result.
        """

    @abstractmethod
    def cast_date(self, reference: str, column: Column) -> str:
        """Convert a value of `column` to seconds since 1970 (UTC)."""

    @abstractmethod
    def cast_duration(self, reference: str, column: Column) -> str:
        """Convert a value of `column` to seconds."""

    @abstractmethod
    def trim_text(self, text: str) -> str:
        """Replace the no-break spaces in the expression `text`, and remove `PADDING`."""

    @abstractmethod
    def format_number_key(self, reference: str) -> str:
        """Convert a value to the double that it spells, or to NULL if it is not a number."""

    def cast_number(self, reference: str, column: Column) -> str:
        """Convert a value of `column` to a double. Text that is not a number raises an error."""
        is_text, number = self.is_text_template.format(reference), f"{reference}::float8"
        if column.decimal == ",":
            text = f"trim({reference}::text)"
            is_match = f"{text} ~ '^{DECIMAL_COMMA_PATTERN}$'"
            converted = f"replace(replace({text}, '.', ''), ',', '.')::float8"
            number = f"CASE WHEN {is_text} AND {is_match} THEN {converted} ELSE {number} END"
        is_known = f"NOT {is_text} OR {self.format_is_known(reference, column)}"
        return f"nullif(CASE WHEN {is_known} THEN {number} END, 'NaN')"

    def format_is_known(self, reference: str, column: Column) -> str:
        """Return a predicate that a value's text is none of the missing texts of `column`."""
        literals = map(self.format_string, column.rule.missing_texts)
        return format_membership(f"lower(trim(CAST({reference} AS TEXT)))", literals, False)

    def fold_case(self, text: str) -> str:
        """Return what the database's `lower` makes of `text` under `binary_collation`."""
        return text.encode().lower().decode()

    def normalize_identifier(self, name: str) -> bytes:
        """Return a key that is equal for names that the database treats as the same."""
        return name.encode().lower()

    def validate_column_names(self, names: Iterable[str]) -> None:
        """Raise if two `names` are the same to the database, which would read the wrong column."""
        names_by_key: dict[bytes, str] = {}
        for name in names:
            if (other := names_by_key.setdefault(self.normalize_identifier(name), name)) != name:
                raise ParameterError(
                    f"{self.display_name} cannot distinguish the column {other!r} from {name!r}: "
                    "rename one and refit the model"
                )

    def truncate_identifier(self, name: str, suffix: str = "") -> str:
        """Return `name` and `suffix` as a name that the database keeps whole."""
        return name + suffix

    def make_unique_name(self, name: str, used_names: Iterable[str]) -> str:
        """Return `name`, with a numeric suffix if it is in `used_names` in any letter case."""
        folded = {self.truncate_identifier(used_name).casefold() for used_name in used_names}
        candidates = (self.truncate_identifier(name, f"_{n}" * (n > 1)) for n in count(1))
        return next(candidate for candidate in candidates if candidate.casefold() not in folded)

    def quote_identifier(self, name: str) -> str:
        if not name:
            raise ParameterError("SQL cannot refer to an empty name: rename the column or table")
        return _quote_text(name, '"')

    def format_string(self, text: str) -> str:
        return _quote_text(text, "'")

    def format_double(self, number: float) -> str:
        """Return a double literal. Without an exponent, DuckDB would parse it as a decimal."""
        if math.isinf(number):
            return self.infinity_template.format(sign="-" * (number < 0))
        text = format_number(number)
        return text if "e" in text else f"{text}e0"

    def format_threshold(self, number: float) -> str:
        """Return a literal for comparisons, which the database parses to exactly `number`."""
        if abs(number) < 1e15 and number == int(number):
            return str(int(number))
        return self.format_exact_double(number)

    def format_exact_double(self, number: float) -> str:
        """Return a double literal that the database parses to exactly `number`."""
        return self.format_double(number)

    def format_literal(self, value: Category) -> str:
        if isinstance(value, str):
            return self.format_string(value)
        return self.format_threshold(value) if isinstance(value, float) else str(value).upper()

    def format_max(self, operands: Sequence[str]) -> str:
        return join_operands(", ", operands, self.max_function)

    def format_value(self, column: Column, number: float) -> str:
        """Return a readable literal to compare with a double. A date is named in a comment."""
        literal, decimal = self.format_threshold(number), format_number(number)
        if len(decimal) <= _MAX_DECIMAL_LENGTH and literal.startswith(f"{decimal}e0"):
            literal = decimal
        return (
            f"{literal} /* {column.format_value(number)} */" if column.kind == "date" else literal
        )

    def format_reference(self, column: Column) -> str:
        return self.column_prefix + self.quote_identifier(column.name)

    def cast_text(self, reference: str) -> str:
        """Convert a value to text that is compared exactly, whatever the column's collation."""
        return f"(CAST({reference} AS TEXT) COLLATE {self.binary_collation})"

    def format_key(self, column: Column, key_kind: str) -> str:
        """Return the equivalent of `KEY_FUNCTIONS[key_kind]` for a column of categories."""
        reference = self.format_reference(column)
        if key_kind == "number":
            return self.format_number_key(reference)
        text = self.cast_text(reference)
        if key_kind == "exact":
            return text
        return self.trim_text(text) if key_kind == "trimmed" else f"lower({self.trim_text(text)})"

    def cast_column(self, column: Column) -> str:
        """Encode a column without categories as a double, with NULL for a missing value."""
        casts = {"number": self.cast_number, "date": self.cast_date, "duration": self.cast_duration}
        value = casts[column.rule.kind](self.format_reference(column), column)
        return self.apply_missing_values(value, column)

    def apply_missing_values(self, value: str, column: Column) -> str:
        """Replace the missing-value markers of `column` in the expression `value` with NULL."""
        for number in column.rule.missing_values:
            value = f"nullif({value}, {self.format_threshold(number)})"
        return value


def _quote_text(text: str, quote: str) -> str:
    if "\0" in text:
        raise ParameterError(f"SQL cannot represent the NUL character in {text!r}")
    return quote + text.replace(quote, 2 * quote) + quote
