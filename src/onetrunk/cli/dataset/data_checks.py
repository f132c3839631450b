"""Detect identifiers, free text, inconsistently spelled categories and target leakage."""

import re
import unicodedata
from enum import StrEnum

import numpy as np
import pandas as pd

from onetrunk.utils.formatting import format_names, quote_value

_MIN_ROW_COUNT = 10  # with fewer rows, any column may have only unique values
# An identifier may repeat, as a customer with three orders does. Fewer values are categories.
_MAX_ROWS_PER_IDENTIFIER, _MIN_IDENTIFIER_COUNT = 4, 25
_MAX_SAMPLE_ROWS, _MAX_SAMPLE_VALUES = 10_000, 5_000_000
_IDENTIFIER_WORDS = {"id", "uuid", "guid", "key", "rowid", "identifier"}
_ROW_NUMBER_WORDS = {"index", "idx", "row", "no", "nr", "num", "number", "serial", "record"}
_ROW_NUMBER_WORDS |= {"unnamed"}  # pandas names a written index "Unnamed: 0"


class ExclusionReason(StrEnum):
    """Why a column is not used as an input."""

    IDENTIFIER = "an identifier"
    FREE_TEXT = "free text"


def _split_words(name: str) -> list[str]:
    """Return the lowercase words of a name in snake case, camel case or with spaces."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def is_row_counter(column: pd.Series) -> bool:
    """Return whether `column` increases by 1 from each row to the next."""
    if column.dtype.kind != "i" or len(column) < _MIN_ROW_COUNT:
        return False
    return bool((np.diff(column.to_numpy()) == 1).all())


def find_exclusion_reason(column: pd.Series, is_unnamed: bool) -> ExclusionReason | None:
    """Return why `column` cannot generalize to new rows, or None if it can.

    A numeric column is an identifier only if its name also suggests one.
    """
    if isinstance(column.dtype, pd.CategoricalDtype):
        return None if column.cat.ordered else _find_text_exclusion_reason(column)
    words = _split_words(str(column.name))
    first_word, last_word = (words[0], words[-1]) if words else (None, None)
    has_row_number_name = column.name == "#" or {first_word, last_word} & _ROW_NUMBER_WORDS
    if (is_unnamed or has_row_number_name) and is_row_counter(column):
        return ExclusionReason.IDENTIFIER
    if column.dtype.kind not in "if" or not (last_word in _IDENTIFIER_WORDS or first_word == "id"):
        return None
    values = column.dropna()
    is_identifier = is_mostly_unique(values) or _has_few_rows_per_value(values)
    return ExclusionReason.IDENTIFIER if is_identifier and (values % 1 == 0).all() else None


def is_mostly_unique(column: pd.Series) -> bool:
    """Return whether `column` has almost as many distinct values as rows with a value."""
    return bool(column.count() >= _MIN_ROW_COUNT and column.nunique() >= 0.9 * column.count())


def _has_few_rows_per_value(column: pd.Series) -> bool:
    """Return whether `column` has many values, and most rows share theirs with few others."""
    counts = column.value_counts().to_numpy()
    small_counts = counts[(counts > 0) & (counts <= _MAX_ROWS_PER_IDENTIFIER)]
    return len(small_counts) >= _MIN_IDENTIFIER_COUNT and small_counts.sum() >= 0.7 * counts.sum()


def find_repeated_identifier(identifiers: pd.DataFrame) -> str | None:
    """Return the column of `identifiers` with the most repeats, or None if none has many."""
    repeat_counts = {
        name: column.count() - column.nunique()
        for name, column in identifiers.items()
        if not is_mostly_unique(column)
    }
    return max(repeat_counts, key=repeat_counts.__getitem__, default=None)


def _find_text_exclusion_reason(column: pd.Series) -> ExclusionReason | None:
    codes = column.array.codes
    counts = np.bincount(codes[codes >= 0], minlength=1)
    non_missing_count = counts.sum()
    # Values that occur once do not generalize, but one frequent value among them may be predictive.
    max_count = max(_MAX_ROWS_PER_IDENTIFIER, 0.02 * non_missing_count)
    if non_missing_count < _MIN_ROW_COUNT or counts.max() > max_count:
        return None
    singleton_fraction = np.count_nonzero(counts == 1) / non_missing_count
    mean_word_count = np.mean([len(str(text).split()) for text in column.cat.categories[:200]])
    if mean_word_count >= 4 and singleton_fraction >= 0.5:
        return ExclusionReason.FREE_TEXT
    is_identifier = singleton_fraction >= 0.9 or _has_few_rows_per_value(column)
    return ExclusionReason.IDENTIFIER if is_identifier else None


def describe_similar_categories(column: pd.Series) -> str | None:
    """Return a note on two categories that differ only in case, spacing or a trailing period."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return None
    category_by_key: dict[str, object] = {}
    for category in column.cat.categories[:_MAX_SAMPLE_ROWS].tolist():
        key = " ".join(unicodedata.normalize("NFKC", str(category)).casefold().split()).rstrip(".")
        if len(key) > 1 and category_by_key.setdefault(key, category) != category:
            return (
                f"Column {quote_value(column.name)} has both {quote_value(category_by_key[key])} "
                f"and {quote_value(category)}, which are treated as different categories."
            )
    return None


def describe_target_leakage(X: pd.DataFrame, target: pd.Series, is_numeric: bool) -> list[str]:
    """Return notes on columns that predict `target` suspiciously well in a sample of the rows.

    The classes of a numeric target are its quartiles.
    """
    sample_size = min(_MAX_SAMPLE_ROWS, max(500, _MAX_SAMPLE_VALUES // X.shape[1]))
    rows = np.random.default_rng(0).permutation(np.flatnonzero(target.notna()))[:sample_size]
    sample = target.iloc[rows]
    labels = pd.factorize(np.ceil(4 * sample.rank(pct=True)) if is_numeric else sample)[0]
    leaking_by_value, leaking_by_missingness = [], []
    for name, column in X.iloc[rows].items():
        is_missing = column.isna().to_numpy()
        values = column[~is_missing] if is_missing.any() else column
        if is_missing.mean() < 0.5 and _is_class_determined(values, labels[~is_missing]):
            leaking_by_value.append(name)
        elif is_missing.any() and _is_missingness_predictive(is_missing, labels):
            leaking_by_missingness.append(name)
    advice = "if that is unknown at prediction time, use --ignore."
    return [
        f"The {subject} {format_names(names)} {predicate} {quote_value(target.name)}: {advice}"
        for subject, names, predicate in (
            ("values of", leaking_by_value, "almost determine"),
            ("missing values in", leaking_by_missingness, "predict"),
        )
        if names
    ]


def _compute_gini_impurity(labels: np.ndarray) -> float:
    """Return the probability that two randomly drawn rows differ in class."""
    return float(1 - ((np.bincount(labels) / len(labels)) ** 2).sum()) if len(labels) else 0.0


def _is_class_determined(column: pd.Series, labels: np.ndarray) -> bool:
    """Return whether rows adjacent in `column`'s order differ in class far less than at random."""
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    values = column.array.codes if is_categorical else column.to_numpy()
    order = np.argsort(values, kind="stable")
    is_class_change = np.diff(labels[order]) != 0
    if is_categorical:
        is_class_change = is_class_change[np.diff(values[order]) == 0]
    min_change_count = 0 if is_categorical else labels.max()
    expected_changes = len(is_class_change) * _compute_gini_impurity(labels) - min_change_count
    actual_changes = is_class_change.sum() - min_change_count
    has_enough_pairs = expected_changes >= 10 and len(is_class_change) >= len(labels) / 2
    return bool(has_enough_pairs and actual_changes <= 0.03 * expected_changes)


def _is_missingness_predictive(is_missing: np.ndarray, labels: np.ndarray) -> bool:
    """Return whether a split on `is_missing` removes at least a quarter of the impurity."""
    before = _compute_gini_impurity(labels)
    after = sum(
        mask.mean() * _compute_gini_impurity(labels[mask]) for mask in (is_missing, ~is_missing)
    )
    return bool(before and 1 - after / before >= max(0.25, 20 / len(labels)))
