"""Describe the shape of a table's inputs and the distribution of its targets."""

from collections import Counter

import pandas as pd

from onetrunk.utils.formatting import format_count, format_names, format_option, quote_value

_MAX_LISTED_CLASSES = 6
_MAX_LISTED_TARGETS = 8


def _get_column_kind(column: pd.Series) -> str:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "ordered" if column.cat.ordered else "categorical"
    return "date" if column.dtype.kind == "M" else "numeric"


def describe_inputs(file_name: str, X: pd.DataFrame) -> str:
    """Return a sentence with the numbers of rows, of inputs by kind, and of missing values."""
    kind_counts = Counter(_get_column_kind(column) for _, column in X.items())
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in kind_counts.most_common())
    shape = f"{format_count(len(X), 'row')}, {format_count(X.shape[1], 'input')}"
    missing_counts = X.isna().sum()
    missing = "no missing values"
    if missing_count := int(missing_counts.sum()):
        missing = (
            f"{format_count(missing_count, 'missing value')} in "
            f"{format_count((missing_counts > 0).sum(), 'column')} "
            f"({100 * missing_count / X.size:.2g}% of cells)"
        )
    return f"{file_name}: {shape} ({kinds}), {missing}."


def describe_targets(
    y: pd.Series | pd.DataFrame, is_regression: bool, has_explicit_type: bool
) -> str:
    """Return a sentence with one target's class counts or range, or several targets' names.

    If the type of an integer target is inferred, the sentence names the option that overrides it.
    """
    if y.ndim > 1:
        names = (
            f"{format_names(y, _MAX_LISTED_TARGETS)} ({'numbers' if is_regression else 'classes'})"
        )
        if incomplete_count := int(y.isna().any(axis=1).sum()):
            return f"Targets: {names}; some are missing in {format_count(incomplete_count, 'row')}."
        return f"Targets: {names}."
    counts = y.value_counts()
    counts = counts[counts > 0]
    if is_regression:
        description = f"a number from {y.min():,.10g} to {y.max():,.10g} ({len(counts):,} values)"
        override = f"{format_option('categorical', y.name)} reads it as classes"
    else:
        classes = [f"{label} ({count:,})" for label, count in counts.items()]
        listing = format_names(classes, _MAX_LISTED_CLASSES, quote=str)
        description = f"{format_count(len(counts), 'class')}, {listing}"
        override = f"{format_option('numeric', y.name)} reads it as a number"
    is_ambiguous = y.dtype.kind == "i" and len(counts) > 2 and not has_explicit_type
    return f"Target {quote_value(y.name)}: {description}{f'; {override}' if is_ambiguous else ''}."
