"""Parse numbers in common notations: 1,234.5 and 1.234,5, 12%, $5, EUR 5, (40) and 7e-3."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onetrunk.io.raw_table import ArrowArray, as_mask, match_pattern, replace_patterns

_COMMON_MARKERS = ("", "?", "NA", "N/A", "NaN", "null")
EXCEL_ERRORS = (
    "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!",
)  # fmt: skip
MISSING_MARKERS = sorted(
    {
        convert_case(marker)
        for marker in _COMMON_MARKERS + EXCEL_ERRORS
        for convert_case in (str, str.lower, str.upper, str.title)
    }
)
# Any three letters would also match identifiers such as `INV 1001`.
_CURRENCY_CODES = (
    "AED|ARS|AUD|BDT|BGN|BHD|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK|EGP|EUR|GBP|GHS|HKD|HUF|IDR|ILS|INR|"
    "ISK|JPY|KES|KRW|KWD|KZT|LKR|MAD|MXN|MYR|NGN|NOK|NZD|OMR|PEN|PHP|PKR|PLN|QAR|RMB|RON|RSD|RUB|"
    "SAR|SEK|SGD|THB|TRY|TWD|TZS|UAH|UGX|USD|UYU|VND|XAF|XOF|ZAR"
)
_CURRENCY = (
    rf"[A-Z]{{0,3}}\p{{Sc}}(?:[A-Z]{{2}})?|{_CURRENCY_CODES}"
    r"|(?:[Kk]r|S?Fr|Rs|Rp)\.?|zł|Kč|Ft|lei|TL|RM|R|S/|円|元|원"
)
_AMOUNT = (
    rf"^[-+(]? *(?P<prefix>{_CURRENCY}) *[-–(.,\d]|^[-–+(.,'\d ]+\)? *(?P<suffix>{_CURRENCY})\)?$"
)


def _make_number_pattern(decimal: str, thousands: str) -> str:
    groups = rf"[1-9]\d{{0,2}}(?:[{thousands}' ]\d{{3}})+"
    groups += rf"|[1-9]\d?(?:[{thousands}]\d\d)+[{thousands}]\d{{3}}"  # Indian digit grouping
    digits = rf"(?:\d+|{groups})(?:[{decimal}]\d*)?|[{decimal}]\d+"
    return rf"[+-]?(?:(?:{digits})(?:[eE][+-]?\d+)?|(?i:inf|infinity))"


_PATTERN_BY_DECIMAL = {".": _make_number_pattern(".", ","), ",": _make_number_pattern(",", ".")}


def _cast_to_float(strings: ArrowArray) -> np.ndarray | None:
    try:
        pc.cast(strings[:16], pa.float64())  # a failing cast is slow, so try a few cells first
        return np.asarray(pc.cast(strings, pa.float64()))
    except pa.ArrowInvalid:
        return None


def parse_plain_numbers(
    strings: ArrowArray, missing_markers: Sequence[str], decimal: str | None
) -> np.ndarray | None:
    """Parse a column of only unformatted numbers and missing values quickly, or return None.

    `decimal=None` means that the decimal mark is unknown: a number that has one is not accepted.
    """

    def clean_cells(cells: ArrowArray) -> ArrowArray:
        cells = pc.ascii_trim_whitespace(cells)
        cells = pc.if_else(pc.is_in(cells, pa.array(missing_markers, cells.type)), None, cells)
        return pc.replace_substring(cells, ",", ".") if decimal == "," else cells

    if _cast_to_float(clean_cells(strings[:16])) is None:
        return None
    if decimal != "." and _has_substring(strings, "."):
        return None
    numbers = _cast_to_float(strings)
    return _cast_to_float(clean_cells(strings)) if numbers is None else numbers


def parse_exact_integers(strings: ArrowArray) -> np.ndarray | None:
    """Parse `strings` as int64, or return None. float64 would round integers above 2**53."""
    try:
        return np.asarray(pc.cast(strings, pa.int64()))
    except pa.ArrowInvalid:
        return None


def has_leading_zeros(strings: ArrowArray) -> bool:
    """Return whether there is a value such as 007, which indicates a column of codes."""
    if pc.any(pc.starts_with(strings, " ")).as_py():
        strings = pc.ascii_trim_whitespace(strings)
    is_candidate = pc.and_(pc.starts_with(strings, "0"), pc.greater(pc.binary_length(strings), 1))
    return bool(match_pattern(strings.filter(is_candidate), r"\d\d+\s*").any())


def _has_substring(strings: ArrowArray, substring: str) -> bool:
    return bool(pc.any(pc.match_substring(strings, substring)).as_py())


def _find_currency(strings: pa.Array) -> str | None:
    """Return the most frequent currency sign or code of the first amounts in `strings`."""
    amounts = strings.filter(pc.match_substring_regex(strings, _AMOUNT))[:100]
    # Letters that are joined to digits, as in `CAD101`, are probably an identifier.
    if match_pattern(amounts, r"[A-Za-z]+-?\d+|\d+[A-Za-z]+").all():
        return None
    matches = pc.extract_regex(amounts, _AMOUNT).to_pylist()
    return Counter(match["prefix"] or match["suffix"] for match in matches).most_common(1)[0][0]


def _normalize_notation(strings: pa.Array) -> pa.Array:
    """Remove the currency, put the minus sign first, and rewrite % as an exponent.

    Amounts in a second currency are not comparable, so they remain invalid.
    """
    strings = replace_patterns(strings, [("−", "-"), ("[\u2009\u202f\u2019]", " ")])
    substitutions = []
    if currency := _find_currency(strings):
        unit = re.escape(currency)
        substitutions += [
            (f"^(?:{unit} *[-–]|[-–] *{unit})$", "0"),  # the zero of accounting formats
            (rf"^([-+(]?) *{unit} *| *{unit}(\)?)$", r"\1\2"),
            (r"(\d)[.,][-–]$", r"\1"),  # `5,-` is 5,00
        ]
    substitutions += [(r"^\((.*)\)$|^([^-].*)-$", r"-\1\2"), (r"(\d) ?%$", r"\1e-2")]
    return replace_patterns(strings, substitutions)


class NumberParser:
    """Parser of trimmed strings, each of which may be a number with either decimal mark."""

    def __init__(self, strings: pa.Array) -> None:
        self._strings = _normalize_notation(strings)
        self._valid_masks = {
            decimal: match_pattern(self._strings, pattern)
            for decimal, pattern in _PATTERN_BY_DECIMAL.items()
        }
        self.number_mask = self._valid_masks["."] | self._valid_masks[","]

    @property
    def decimal(self) -> str | None:
        """The decimal mark with which more of the strings are valid, or None for a tie."""
        period_count, comma_count = (np.count_nonzero(self._valid_masks[mark]) for mark in ".,")
        return None if period_count == comma_count else "." if period_count > comma_count else ","

    def find_numbers_containing(self, mark: str) -> np.ndarray:
        """Return a mask of the numbers that contain the character `mark`."""
        return self.number_mask & as_mask(pc.match_substring(self._strings, mark))

    def parse_numbers(self, decimal: str) -> np.ndarray:
        """Parse the strings with the decimal mark `decimal`. An invalid string gives NaN."""
        strings = pc.if_else(self._valid_masks[decimal], self._strings, None)
        strings = pc.replace_substring_regex(strings, "[,' ]" if decimal == "." else "[.' ]", "")
        return np.asarray(pc.cast(pc.replace_substring(strings, ",", "."), pa.float64()))
