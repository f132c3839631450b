"""Format numbers and names for diagrams and reports."""

import math
from collections.abc import Iterable

from onetrunk.utils.formatting import format_names, quote_value

_NON_FINITE_TEXT = "–"


def format_percent(fraction: float, decimals: int = 0) -> str:
    """Format `fraction` as a percentage. Only 0 and 1 give 0% and 100%; others give <1% or >99%."""
    if not math.isfinite(fraction):
        return _NON_FINITE_TEXT
    resolution = 10.0 ** -(decimals + 2)
    if 1e-9 < fraction <= resolution / 2:
        return f"<{resolution:.{decimals}%}"
    if 1e-9 < 1 - fraction <= resolution / 2:
        return f">{1 - resolution:.{decimals}%}"
    return f"{fraction:.{decimals}%}"


def format_rate(fraction: float) -> str:
    """Format the fraction of a class, with a decimal if it is under 10%."""
    return format_percent(fraction, int(0 < fraction < 0.0995))


def format_significant(number: float) -> str:
    """Format `number` with four significant digits, or with all digits of its integer part."""
    if not math.isfinite(number):
        return _NON_FINITE_TEXT
    return f"{number:,.0f}" if 1000 <= abs(number) < 1e12 else f"{number:.4g}"


def format_score(score: float) -> str:
    """Format `score` with three decimals."""
    return f"{score:z.3f}" if math.isfinite(score) else _NON_FINITE_TEXT


def format_weight(weight: float) -> str:
    """Format a row count, which sample weights and missing values can make fractional."""
    return f"{weight:,.0f}" if weight >= 10 else f"{weight:.2g}"


def quote_name(name: str) -> str:
    """Put `name` in typographic quotes, truncated if it is long."""
    return quote_value(name, typographic=True)


def join_quoted_names(names: Iterable[str], limit: int) -> str:
    """Join the first `limit` of `names`, as in `“a”, “b” and “c”`, and count the rest."""
    return format_names(names, limit, conjunction="and", quote=quote_name)
