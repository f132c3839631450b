"""Parse times of day and durations, such as 8:30 PM and `2 days 01:30:00`, as seconds."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onetrunk.io.raw_table import as_mask, match_pattern

_DURATION = (
    r"(?:(?P<days>-?\d+) days?,? \+?)?(?P<sign>-?)(?P<hours>\d+):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d(?:\.\d+)?))? ?(?P<period>(?i:[ap]m)?)"
)


def match_durations(strings: pa.Array) -> np.ndarray:
    """Return a mask of the strings that have the syntax of a time of day or a duration."""
    return match_pattern(strings, _DURATION)


def parse_durations(strings: pa.Array) -> np.ndarray:
    """Return the seconds of each duration, or since midnight. An invalid string gives NaN."""
    parts = pc.extract_regex(strings, f"^{_DURATION}$")

    def get_number(name: str) -> np.ndarray:
        digits = pc.struct_field(parts, name)
        return np.asarray(pc.if_else(pc.equal(digits, ""), "0", digits).cast(pa.float64()))

    hours, period = get_number("hours"), pc.ascii_lower(pc.struct_field(parts, "period"))
    is_am, is_pm = (as_mask(pc.equal(period, name)) for name in ("am", "pm"))
    hours = np.where(is_am | is_pm, hours % 12 + 12 * is_pm, hours)
    sign = np.where(as_mask(pc.equal(pc.struct_field(parts, "sign"), "-")), -1, 1)
    clock_seconds = 3600 * hours + 60 * get_number("minutes") + get_number("seconds")
    if match_pattern(strings, ".*:.*:.*").any():  # beside 1:02:00, 59:30 may be minutes and seconds
        has_no_seconds = as_mask(pc.equal(pc.struct_field(parts, "seconds"), ""))
        clock_seconds[has_no_seconds & (hours > 24)] = np.nan
    return 86_400 * get_number("days") + sign * clock_seconds
