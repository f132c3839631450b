"""Pass what a file reader inferred about each column to the schema, in `DataFrame.attrs`."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

MISSING_MARKERS_KEY = "onetrunk.missing"  # the user's missing-value markers
NOTATIONS_KEY = "onetrunk.notations"

type Notation = dict[str, Any]  # values of the `Column` fields decimal, date_order, duration_unit


def format_notations(default: Notation, by_column: Mapping[str, Notation]) -> str:
    """Return the value for `NOTATIONS_KEY`. It is text, since pandas copies `attrs` often."""
    return json.dumps([default, by_column])


_parse_notations = lru_cache(maxsize=4)(json.loads)


def get_notation(attrs: Mapping[Any, Any], name: str) -> Notation:
    """Return the notation of the column `name`, or the file's default if it was renamed."""
    default, by_column = _parse_notations(attrs.get(NOTATIONS_KEY, "[{}, {}]"))
    return by_column.get(name, default)
