"""Merge spellings of one category, and find the missing-value markers among a target's classes."""

from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from onetrunk.io.parsing.categories import DictionaryColumn
from onetrunk.io.parsing.numbers import MISSING_MARKERS
from onetrunk.utils.formatting import format_names, format_option, quote_value

_BOOLEAN_PAIRS = ({"yes", "no"}, {"y", "n"}, {"true", "false"}, {"t", "f"})
_POSSIBLE_CLASSES = ("na", "null", "nan")  # markers that may also be a region or a name
_MAX_MERGED_VALUES = 10_000  # a column with more distinct values holds identifiers or free text


def is_boolean_pair(labels: Collection[object]) -> bool:
    """Return whether `labels` are spellings of both values of a pair such as yes and no."""
    return len(labels) <= 8 and {str(label).lower() for label in labels} in _BOOLEAN_PAIRS


def _count_irregular_spellings(spellings: Iterable[str]) -> int:
    """Count the spellings, such as `aB`, that are not lower, upper, title or sentence case."""
    return sum(
        text not in (text.lower(), text.upper(), text.title(), text.capitalize())
        for text in spellings
    )


def _is_word(key: str) -> bool:
    """Return whether `key` is a word, unlike a symbol such as `mw` or a code such as `abc1`."""
    return len(set(filter(str.isalpha, key))) > 2 and not any(map(str.isdigit, key))


def merge_letter_case(column: DictionaryColumn) -> tuple[DictionaryColumn, dict[str, str]]:
    """Replace values that differ only in letter case with their most frequent spelling.

    Return the column and the replacements. Case may carry meaning, as in `a` and `A` or in a
    genotype, so values are merged only in a yes/no column or if a word has several spellings.
    """
    if len(column.values) > _MAX_MERGED_VALUES:
        return column, {}
    keys = pc.utf8_lower(column.values)
    if len(distinct_keys := keys.unique()) == len(keys):
        return column, {}
    values, groups = column.values.to_pylist(), dict[str, list[str]]()
    counts = np.bincount(column.indices + 1, minlength=len(values) + 1)[1:]
    for index in np.argsort(-counts, kind="stable"):
        groups.setdefault(keys[index].as_py(), []).append(values[index])
    groups = {key: spellings for key, spellings in groups.items() if len(spellings) > 1}
    if not is_boolean_pair(set(distinct_keys.to_pylist()).difference(MISSING_MARKERS)):
        is_case_significant = max(map(_count_irregular_spellings, groups.values())) > 1
        if is_case_significant or not any(map(_is_word, groups)):
            return column, {}
        groups = {key: spellings for key, spellings in groups.items() if len(key) > 1}
    replacements = {other: first for first, *others in groups.values() for other in others}
    merged = pa.array([replacements.get(value, value) for value in values], pa.string())
    return column.replace_values(merged), replacements


def mask_missing_classes(
    target: pd.Series, declared: Collection[object] | None
) -> tuple[pd.Series, list[str]]:
    """Make classes such as `N/A` missing values, unless they are in `declared`.

    `NA` may be a region, so it is a missing value only beside a yes/no pair. Return the target and
    the warnings.
    """
    if not isinstance(target.dtype, pd.CategoricalDtype):
        return target, []
    classes = target.cat.categories
    markers = [
        label for label in classes[classes.isin(MISSING_MARKERS)] if label not in (declared or ())
    ]
    others = classes.drop(markers)
    kept = [marker for marker in markers if marker.lower() in _POSSIBLE_CLASSES]
    kept = [] if is_boolean_pair(others) else kept
    masked = [marker for marker in markers if marker not in kept]
    name, warnings = quote_value(target.name), []
    if masked:
        warnings.append(f"{format_names(masked)} in the target {name} is read as a missing value.")
    if kept:
        warnings.append(
            f"{format_names(kept)} in the target {name} is read as a class: if it is a missing "
            f"value, pass {format_option('missing', kept[:1])}."
        )
    return target.cat.set_categories(classes.drop(masked)) if masked else target, warnings
