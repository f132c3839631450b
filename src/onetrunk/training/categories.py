"""Keep rare and unused category names, which can identify people, out of a model."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from onetrunk.data.schema import OTHER_CATEGORY, Schema
from onetrunk.utils.typing import Array

MIN_CATEGORY_ROWS = 5
MAX_CATEGORIES = 4000


def _remove_whitespace(text: str) -> str:
    return "".join(text.split())


def compute_min_category_rows(row_count: int) -> float:
    """Return `min_rows` for a tree. In a small table, a category of 5% of the rows is not rare."""
    return min(MIN_CATEGORY_ROWS, max(2, row_count / 20))


def pool_rare_categories(
    schema: Schema,
    X_encoded: Array,
    counts: Array | None,
    trunk_text: str = "",
    min_rows: float = MIN_CATEGORY_ROWS,
) -> tuple[Schema, Array]:
    """Drop the categories without rows, and replace the rare ones by "other".

    `counts` is each row's multiplicity, if not 1. Categories that `trunk_text` names are kept.
    """
    columns, X_pooled = list(schema.columns), X_encoded
    trunk_text = _remove_whitespace(trunk_text)
    for index, column in enumerate(columns):
        if column.kind != "categorical":
            continue
        count = len(column.categories)
        codes = np.fmin(X_encoded[:, index], count).astype(np.intp)
        totals = np.bincount(codes, counts, count + 1)[:-1]
        is_kept = totals >= min_rows
        if np.count_nonzero(is_kept) > MAX_CATEGORIES:
            is_kept &= totals > np.sort(totals)[-MAX_CATEGORIES - 1]
        if trunk_text:
            conditions = (_remove_whitespace(f"={text}") for text in column.codes)
            is_kept |= np.array([condition in trunk_text for condition in conditions], bool)
        names_other = _remove_whitespace(f"{column.name}={OTHER_CATEGORY}") in trunk_text
        has_other = bool(totals[~is_kept].any()) or (
            names_other and OTHER_CATEGORY not in column.codes
        )
        if has_other or not is_kept.all():
            kept = tuple(column.categories[code] for code in np.flatnonzero(is_kept))
            columns[index] = replace(column, categories=kept, has_other=has_other)
            new_codes = np.append(np.where(is_kept, is_kept.cumsum() - 1, len(kept)), np.nan)
            X_pooled = X_encoded.copy("K") if X_pooled is X_encoded else X_pooled
            X_pooled[:, index] = new_codes[codes]
    return replace(schema, columns=tuple(columns)), X_pooled


def drop_unused_categories(schema: Schema, used_columns: Collection[int]) -> Schema:
    """Return `schema` without the categories of the other columns, whose values become "other"."""
    columns = (
        column
        if index in used_columns or not column.has_categories
        else replace(column, kind="categorical", categories=(), has_other=True)
        for index, column in enumerate(schema.columns)
    )
    return replace(schema, columns=tuple(columns))
