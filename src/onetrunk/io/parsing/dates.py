"""Parse dates in common notations as UTC timestamps."""

from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from onetrunk.io.raw_table import match_pattern, replace_patterns

# A fixed pivot, so that a value depends neither on the other rows nor on the date of the run.
_LAST_TWO_DIGIT_YEAR = 2049
_JAVA_YEARS_AHEAD = 20  # `SimpleDateFormat` puts a two-digit year at most this far in the future
_BIRTH_DATE_NAME = (
    r"(?i).*(?:birth|geburt|naissance|nacimiento).*|(?:.*[\W_])?(?:dob|born)(?:[\W_].*)?"
)
_OFFSET_BY_ZONE = {
    zone: offset
    for offset, zones in {
        "+0000": "UTC GMT WET", "+0100": "CET WEST BST", "+0200": "CEST EET", "+0300": "EEST MSK",
        "+0900": "JST KST", "+1000": "AEST", "+1100": "AEDT", "+1200": "NZST", "+1300": "NZDT",
        "-0400": "EDT", "-0500": "EST CDT", "-0600": "CST MDT", "-0700": "MST PDT", "-0800": "PST",
    }.items()
    for zone in zones.split()
}  # fmt: skip
_MONTHS = (
    "jan(?:uary)?", "feb(?:ruary)?", "mar(?:ch)?", "apr(?:il)?", "may", "june?", "july?",
    "aug(?:ust)?", "sep(?:tember|t)?", "oct(?:ober)?", "nov(?:ember)?", "dec(?:ember)?",
)  # fmt: skip
_MONTH = rf"(?i:{'|'.join(_MONTHS)})"
_WEEKDAY = r"(?i:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?)"
_DAY = r"(\d\d?)(?i:st|nd|rd|th)?"
_YEAR = r"(\d{4}|\d\d)"
_TIME_ZONE = r"(?: ?(?:Z|UTC|GMT|[+-]\d\d:?(?:\d\d)?))?"
_CLOCK = rf"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?(?i:[ap]m))?{_TIME_ZONE}"
_ISO_DATE = rf"\d{{4}}-\d\d?-\d\d?(?:[T ]{_CLOCK})?"
_SUFFIX = rf"(?:(?:T|:|,? +(?:at )?)({_CLOCK}))?"
# Each notation's pattern has four groups, and its replacement is year-month-day and the time.
# Slashes in a replacement mean that the order of the day and the month is unknown.
_NOTATIONS = (
    (rf"(\d{{4}})(?:[-/.]|年)(\d\d?|{_MONTH})(?:[-/.]|月)(\d\d?)日?{_SUFFIX}", r"\1-\2-\3 \4"),
    (rf"(\d\d?)\. ?(\d\d?)\. ?{_YEAR}{_SUFFIX}", r"\3-\2-\1 \4"),  # always day-first
    (rf"{_DAY}(?:[-/. ]|\. | of )?({_MONTH})\.?,?[-/ ]?{_YEAR}{_SUFFIX}", r"\3-\2-\1 \4"),
    (rf"({_MONTH})\.?[-/ ] ?{_DAY}(?:[-/, ]|, ){_YEAR}{_SUFFIX}", r"\3-\1-\2 \4"),
    (rf"({_MONTH}) +(\d\d?) ({_CLOCK}) (\d{{4}})", r"\4-\1-\2 \3"),
    (rf"(\d\d?)/(\d\d?)/{_YEAR}{_SUFFIX}", r"\3/\1/\2 \4"),
    (rf"(\d\d?)-(\d\d?)-(\d{{4}}){_SUFFIX}", r"\3/\1/\2 \4"),
    (rf"(\d\d)-(\d\d)-(\d\d){_SUFFIX}", r"\3/\1/\2 \4"),
)
_PREFIX = rf"(?:{_WEEKDAY}\.?,? )?"
_ANY_NOTATION = f"{_PREFIX}(?:{'|'.join(pattern for pattern, _ in _NOTATIONS)})"
# Programs disagree on the century of 30 to 68, and 18-08-24 may also start with the year.
_UNCERTAIN_YEAR = rf"(?:.*[^\d:](?:[3-5]\d|6[0-8])|\d\d-\d\d-\d\d){_SUFFIX}"


def match_dates(strings: pa.Array) -> np.ndarray:
    """Return a mask of the strings that have the syntax of a date."""
    return match_pattern(strings, _ANY_NOTATION)


def match_uncertain_years(strings: pa.Array) -> np.ndarray:
    """Return a mask of the dates whose two-digit year has another plausible interpretation."""
    return match_pattern(strings, _UNCERTAIN_YEAR) & ~match_pattern(strings, r".*\d{4}.*")


def get_last_two_digit_year(column_name: str) -> int:
    """Return the latest year that two digits stand for. A date of birth is not in the future."""
    is_birth_date = match_pattern(pa.array([column_name]), _BIRTH_DATE_NAME)[0]
    return date.today().year if is_birth_date else _LAST_TWO_DIGIT_YEAR


def _parse_timestamps(strings: pa.Array, date_format: str) -> np.ndarray:
    """Parse `strings` with a format of `pandas.to_datetime`. An invalid value gives NaT."""
    timestamps = pd.to_datetime(strings.to_pandas(), format=date_format, utc=True, errors="coerce")
    return timestamps.dt.tz_localize(None).to_numpy("datetime64[us]", copy=True)


def parse_declared_dates(strings: pa.Array, date_format: str) -> np.ndarray:
    """Parse `strings` with a `strptime` format, by the rules of Java's `SimpleDateFormat`.

    Names may be full or abbreviated, a zone is a name or an offset, and `05.7` has 7 milliseconds.
    """
    substitutions = []
    if "%b" in date_format:
        substitutions += [(f"(?i){month}", month[:3]) for month in _MONTHS]
    if "%a" in date_format:
        substitutions.append((r"(?i)(mon|tue|wed|thu|fri|sat|sun)(?:s|nes|rs|ur)?day", r"\1"))
    if "%z" in date_format:
        substitutions.append((r"(?:GMT|UTC)([+-])", r"\1"))
        substitutions += [(rf"(\b|\d){zone}\b", rf"\1{to}") for zone, to in _OFFSET_BY_ZONE.items()]
    if "%f" in date_format:
        substitutions += [(r"(:\d\d?[.,])(\d\d?)\b", r"\10\2")] * 2
    timestamps = _parse_timestamps(replace_patterns(strings, substitutions), date_format)
    if "%y" in date_format:
        series = pd.Series(timestamps)
        is_too_late = series.dt.year > date.today().year + _JAVA_YEARS_AHEAD
        return series.mask(is_too_late, series - pd.DateOffset(years=100)).to_numpy(copy=True)
    return timestamps


def _parse_iso_dates(strings: pa.Array) -> np.ndarray:
    """Parse dates in year-month-day order. Only times with AM, PM or a zone name are slow."""
    timestamps = _parse_timestamps(strings, "ISO8601")
    retry_mask = np.isnat(timestamps) & match_pattern(strings, ".*(?i:[ap]m|utc|gmt).*")
    timestamps[retry_mask] = _parse_timestamps(strings.filter(retry_mask), "mixed")
    return timestamps


def _normalize_notation(strings: pa.Array, last_year: int) -> pa.Array:
    """Rewrite dates with a four-digit year first and a numeric month. Other strings become null."""
    normalized = pa.nulls(len(strings), strings.type)
    for pattern, replacement in _NOTATIONS:
        if (mask := match_pattern(strings, _PREFIX + pattern)).any():
            rewritten = pc.replace_substring_regex(strings, f"^{_PREFIX}{pattern}$", replacement)
            normalized = pc.if_else(mask, rewritten, normalized)
    century, last_digits = divmod(last_year, 100)
    recent_years = "|".join(f"{digits:02}" for digits in range(last_digits + 1))
    substitutions = [
        (rf"^({recent_years})\b", rf"{century}\1"),
        (r"^(\d\d)\b", rf"{century - 1}\1"),
    ]
    if match_pattern(normalized, rf"\d+-{_MONTH}-.*").any():
        substitutions += [(f"(?i)-{month}-", f"-{n}-") for n, month in enumerate(_MONTHS, start=1)]
    return pc.ascii_rtrim_whitespace(replace_patterns(normalized, substitutions))


def parse_dates_by_order(strings: pa.Array, last_year: int) -> dict[str, np.ndarray]:
    """Return the timestamps for each of the date orders "day-first" and "month-first".

    A two-digit year is in the 100 years that end with `last_year`.
    """
    if not match_pattern(strings, _ISO_DATE).all():
        strings = _normalize_notation(strings, last_year)
    ambiguous_pattern = r"^(\d{4})/(\d\d?)/(\d\d?)"
    if not match_pattern(strings, f"{ambiguous_pattern}.*").any():
        return dict.fromkeys(("day-first", "month-first"), _parse_iso_dates(strings))
    return {
        order: _parse_iso_dates(pc.replace_substring_regex(strings, ambiguous_pattern, iso))
        for order, iso in (("day-first", r"\1-\3-\2"), ("month-first", r"\1-\2-\3"))
    }
