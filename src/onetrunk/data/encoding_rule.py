"""The rule that encodes one value of an input column, whatever its type or spelling.

Exported Python modules include this file, so it needs only the standard library of Python 3.11.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, time, timedelta
from numbers import Integral, Real
from typing import Any, NamedTuple

MISSING_CODE = -1
PADDING = " \t\r\n\u3000\u200b\ufeff"
EXCEL_ERRORS = (
    "#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!",
)  # fmt: skip
# The folded texts that are missing values in a column of numbers or dates.
MISSING_TEXTS = ("", "?", "na", "n/a", "nan", "null", *EXCEL_ERRORS)
NUMBER_PATTERN = "[+-]?(([0-9]+[.]?[0-9]*|[.][0-9]+)(e[+-]?[0-9]{1,2})?|inf(inity)?)"
DECIMAL_COMMA_PATTERN = "[+-]?([0-9]+|[1-9][0-9]{0,2}([.][0-9]{3})+)(,[0-9]+)?"

_NUMBER, _DECIMAL_COMMA_NUMBER = re.compile(NUMBER_PATTERN), re.compile(DECIMAL_COMMA_PATTERN)
_DATE = re.compile(r"(\d{4}|\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d?)\b(?: (\d):)?")
_DURATION = re.compile(r"(?:(-?\d+) days?,? )?([+-]?)(\d+):(\d\d)(?::(\d\d(?:\.\d+)?))?")
_NULL_OBJECTS = ("None", "nan", "NaN", "<NA>", "NaT")  # str() of a missing value that is not text
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def trim_text(text: str) -> str:
    """Compose accents, replace no-break spaces, and remove `PADDING`."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").strip(PADDING)


def fold_text(text: str) -> str:
    """Return `trim_text(text)` in lower case."""
    return trim_text(text).lower()


def normalize_number(text: str) -> str | None:
    """Return the same text for 1, 01 and 1.00, or None if `text` is not a number."""
    return repr(float(key) + 0.0) if _NUMBER.fullmatch(key := fold_text(text)) else None


# The keys by which a value can match a category, from the strictest.
KEY_FUNCTIONS: dict[str, Callable[[str], str | None]] = {
    "exact": str,
    "trimmed": trim_text,
    "folded": fold_text,
    "number": normalize_number,
}


def find_code(key_tables: dict[str, dict[str, int]], text: str) -> int | None:
    """Return the code of `text` in the first of `key_tables` that has its key."""
    for key_kind, codes in key_tables.items():
        if (key := KEY_FUNCTIONS[key_kind](text)) in codes:
            return codes[key]
    return None


def _parse_number(text: str, decimal: str | None) -> float:
    if decimal == "," and _DECIMAL_COMMA_NUMBER.fullmatch(text):
        text = text.replace(".", "").replace(",", ".")
    if "_" in text:  # `float` accepts it between digits
        raise ValueError(text)
    return float(text)


def _parse_duration(text: str) -> float:
    """Return the seconds in a text such as `90`, `01:30` or `2 days 01:30:00`."""
    if not (match := _DURATION.fullmatch(text)):
        return _parse_number(text, None)
    days, sign, hours, minutes, seconds = match.groups("0")
    clock = timedelta(hours=int(hours), minutes=int(minutes), seconds=float(seconds))
    return (timedelta(int(days)) + (-clock if sign == "-" else clock)).total_seconds()


def _parse_date(text: str, date_order: str | None) -> float:
    """Return seconds since 1970. A timestamp without a time zone is in UTC."""
    if match := _DATE.match(text):
        year, separator, month, day, hour = match.groups()
        if len(day) == 4 and (separator == "." or date_order == "day-first"):
            year, day = day, year
        elif len(day) == 4 and date_order == "month-first":
            year, month, day = day, year, month
        text = f"{year}-{month:0>2}-{day:0>2}{f' 0{hour}:' if hour else ''}{text[match.end() :]}"
    timestamp = datetime.fromisoformat(text.replace(" UTC", "Z"))
    return (timestamp.replace(tzinfo=timestamp.tzinfo or UTC) - _EPOCH).total_seconds()


class EncodingRule(NamedTuple):
    """How the values of one column become numbers. All fields are JSON values."""

    kind: str  # "number", "duration", "date" or "category"
    key_tables: dict[str, dict[str, int]]  # category codes by key, for kinds of `KEY_FUNCTIONS`
    other_code: int | None = None  # of a value that matches no category; None makes it missing
    missing_texts: Sequence[str] = ()  # folded
    missing_values: Sequence[float] = ()  # encoded
    decimal: str | None = None
    date_order: str | None = None

    def encode_value(self, value: Any) -> float | None:
        """Return the encoded `value`, or None if it is missing. Raise `ValueError` if invalid."""
        if self.kind == "category":
            return self._encode_category(value)
        if type(value) is not float or self.kind == "date":
            value = self._convert_to_float(value)
        return None if value != value or value in self.missing_values else value

    def _encode_category(self, value: Any) -> int | None:
        if not isinstance(value, str):
            if str(value) in _NULL_OBJECTS:
                return None
            is_float = isinstance(value, Real) and not isinstance(value, Integral)
            value = repr(float(value)).removesuffix(".0") if is_float else str(value)
        code = find_code(self.key_tables, value)
        return self.other_code if code is None else None if code == MISSING_CODE else code

    def _convert_to_float(self, value: Any) -> float | None:
        is_text, text = isinstance(value, str), trim_text(str(value))
        if text.lower() in self.missing_texts if is_text else text in _NULL_OBJECTS:
            return None
        try:
            if self.kind == "date":
                if isinstance(value, Real):
                    raise ValueError(text)
                return _parse_date(text, self.date_order)
            if isinstance(value, time) or (is_text and self.kind == "duration"):
                return _parse_duration(text)
            if isinstance(value, timedelta):
                return value.total_seconds()
            return _parse_number(text, self.decimal) if is_text else float(value)
        except (TypeError, ValueError, OverflowError):
            expected = "dates (such as 2024-01-31)" if self.kind == "date" else f"{self.kind}s"
            raise ValueError(f"should hold {expected}, not {value!r}") from None
