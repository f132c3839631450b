"""Validate sample weights, and select the rows to fit on."""

from typing import Any

import numpy as np

from onetrunk.exceptions import DataError
from onetrunk.utils.typing import Array

MAX_ROWS = 2**31 - 1
MAX_TOTAL_WEIGHT = 1e15


def validate_sample_weight(sample_weight: Any, row_count: int) -> Array:
    """Return `sample_weight` as `row_count` finite, non-negative floats. None gives ones."""
    if sample_weight is None:
        return np.ones(row_count)
    try:
        weights = np.asarray(sample_weight).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"sample_weight must be numeric: {error}") from None
    weights = np.full(row_count, weights) if weights.ndim == 0 else weights
    if weights.shape != (row_count,):
        raise DataError(
            f"sample_weight has shape {weights.shape}, but the table has {row_count} rows"
        )
    if not (is_valid := np.isfinite(weights) & (weights >= 0)).all():
        raise DataError(
            f"sample_weight must be finite and non-negative, not {weights[is_valid.argmin()]}"
        )
    return weights


def normalize_weights(weights: Array) -> Array:
    """Scale `weights` up to a mean of 1 if their mean is lower, since they act as row counts."""
    if not len(weights):
        raise DataError("no row is left to fit on: every row has zero weight or a missing target")
    if not weights.sum() <= MAX_TOTAL_WEIGHT:
        raise DataError(
            f"the weights sum to {weights.sum():g}; the limit is {MAX_TOTAL_WEIGHT:g}: "
            "scale them down"
        )
    return weights / min(1.0, weights.mean())


def select_training_rows(has_target: Array, sample_weight: Any) -> tuple[Array, Array]:
    """Return the indices and normalized weights of the rows with a target and a positive weight."""
    if not 0 < len(has_target) <= MAX_ROWS:
        raise DataError(f"the table has {len(has_target):,} rows; it needs 1 to {MAX_ROWS:,}")
    weights = validate_sample_weight(sample_weight, len(has_target))
    row_indices = np.flatnonzero((weights > 0) & has_target)
    return row_indices, normalize_weights(weights[row_indices])
