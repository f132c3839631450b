"""Format the values and contributions of each row's top features. Arrow joins the strings."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from onetrunk.data.schema import Column, Schema
from onetrunk.engine.tree.node_array import NONE
from onetrunk.explain.effect_units import EffectUnit
from onetrunk.utils.typing import Array

_BASE_RATE_REASON = "the base rate"
_STRING_TYPE = pa.large_string()


def _take_texts(texts: Iterable[str], indices: Array) -> pa.Array:
    """Return `texts` at `indices`, with null for a negative index."""
    return pa.array(texts, _STRING_TYPE).take(pa.array(indices, mask=indices < 0))


def join_texts(parts: Iterable[pa.Array], separator: str) -> pa.Array:
    """Join `parts` row by row. A row with a null part is null."""
    return pc.binary_join_element_wise(*parts, pa.scalar(separator, _STRING_TYPE))


def format_feature_values(X_encoded: Array, features: Array, schema: Schema) -> pa.Array:
    """Format each row's values of `features` (rows x top), flattened by row.

    The result is null for a missing value, and where the feature is `NONE`.
    """
    keys = (features.ravel() - NONE).astype(np.min_scalar_type(len(schema.columns)))
    order = np.argsort(keys, kind="stable")
    padding, *positions_by_feature = np.split(order, np.cumsum(np.bincount(keys))[:-1])
    chunks = [pa.nulls(len(padding), _STRING_TYPE)] + [
        _format_column(schema.columns[feature], X_encoded[positions // features.shape[1], feature])
        for feature, positions in enumerate(positions_by_feature)
        if len(positions)
    ]
    inverse_order = np.empty_like(order)
    inverse_order[order] = np.arange(len(order))
    return pa.concat_arrays(chunks).take(inverse_order)


def _format_column(column: Column, feature_values: Array) -> pa.Array:
    codes, unique_values = pd.factorize(feature_values)
    if column.kind == "numeric":  # vectorized, because every row can have a distinct value
        return _take_texts(pa.array(unique_values).cast(_STRING_TYPE), codes)
    return _take_texts(map(column.format_value, unique_values.tolist()), codes)


def format_reasons(
    features: Array,
    value_texts: pa.Array,
    effects: Array,
    output_indices: Array,
    schema: Schema,
    unit: EffectUnit,
) -> pa.Array:
    """Return a text for each row, such as `age = 31: -12 points; job is missing: +4 points`.

    `features` and `effects` are rows x top, and `value_texts` is from `format_feature_values`.
    """
    is_listed = features != NONE
    value_texts = value_texts.filter(is_listed.ravel())
    prefixes = [name + operator for name in schema.names for operator in (" = ", " is missing")]
    is_missing = value_texts.is_null().to_numpy(zero_copy_only=False)
    codes, amounts = pd.factorize(unit.convert(effects[is_listed]))
    parts = [
        _take_texts(prefixes, 2 * features[is_listed] + is_missing),
        value_texts.fill_null(""),
        _take_texts((f": {unit.template.format(amount)}" for amount in amounts.tolist()), codes),
    ]
    term_counts = is_listed.sum(axis=1)
    terms = pa.LargeListArray.from_arrays(np.r_[0, term_counts.cumsum()], join_texts(parts, ""))
    reasons = pc.binary_join(terms, pa.scalar("; ", _STRING_TYPE))
    reasons = pc.if_else(term_counts > 0, reasons, _BASE_RATE_REASON)
    return join_texts([reasons, _take_texts(_describe_outputs(schema, unit), output_indices)], "")


def _describe_outputs(schema: Schema, unit: EffectUnit) -> Iterable[str]:
    """Yield the end of a reason for each output, such as ` (probability of bad)`."""
    is_multi_target = len(schema.targets) > 1
    for target in schema.targets:
        if not target.has_categories:
            yield f" ({target.name})" if is_multi_target else ""
        prefix = f"{target.name} = " if is_multi_target else ""
        for code in range(len(target.categories)):
            label = prefix + target.format_value(code)
            yield f" ({unit.quantity} of {label})" if unit.quantity else ""
