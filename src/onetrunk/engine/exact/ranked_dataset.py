"""The training data with each value replaced by its rank, computed once for each fit."""

from typing import NamedTuple

import numpy as np

from onetrunk.engine.jit.decorators import kernel, to_unsigned
from onetrunk.engine.tree.node_array import EQUALS, THRESHOLD, TOLERANCE
from onetrunk.parallel.worker_pool import WorkerPool
from onetrunk.utils.typing import (
    Array,
    Float64Array,
    Int32Array,
    Int64Array,
    NodeArray,
    RecordArray,
    UInt8Array,
    UInt32Array,
)

BYTE_RANK_LIMIT = 256  # `RankedDataset.byte_ranks` is valid for features with fewer values.
_HIGH_CARDINALITY_RATIO = 0.3  # categories per unit of total sample weight
_VALUES_PER_BATCH = 1 << 15

FEATURE_INFO = np.dtype(
    [
        ("value_count", "i8"),  # also the rank of a missing value, which therefore sorts last
        ("first_value", "i8"),  # the offset of a numeric feature in `RankedDataset.values`
        ("zero_rank_count", "i8"),  # the rows of rank 0
        ("is_presorted", "?"),  # Its row of `RankedDataset.sort_orders` is valid.
        ("is_categorical", "?"),
        ("is_high_cardinality", "?"),
    ],
    align=True,
)


class RankedDataset(NamedTuple):
    """The training rows as ranks.

    A number's *rank* is its index among the feature's distinct values, in ascending order. A
    category's rank is its index in the schema.
    """

    ranks: UInt32Array  # (features, rows)
    byte_ranks: UInt8Array  # (features, rows), `ranks` truncated to use less cache
    sort_orders: UInt32Array  # (features, rows), 2 * row in rank order, plus 1 at each new rank
    features: RecordArray  # (features,), FEATURE_INFO
    values: Float64Array  # the distinct values of the numeric features, ascending, concatenated
    labels: Int32Array  # (rows,), class indices
    class_count: int
    max_branch_count: int  # of any possible split


def rank_dataset(
    X_encoded: Float64Array,
    category_counts: Int64Array,
    labels: Array,
    class_count: int,
    total_weight: float,
    workers: WorkerPool,
) -> RankedDataset:
    """Rank `X_encoded`, of shape (rows, features), in which NaN is a missing value.

    `category_counts` has shape (features,), and is -1 for a numeric feature.
    """
    row_count, feature_count = X_encoded.shape
    ranks, sort_orders = np.empty((2, feature_count, row_count), np.uint32)
    features = np.zeros(feature_count, FEATURE_INFO)
    features["is_categorical"] = is_categorical = category_counts >= 0
    features["is_presorted"], features["value_count"] = ~is_categorical, category_counts
    cardinality_limit = _HIGH_CARDINALITY_RATIO * total_weight
    is_high_cardinality = is_categorical & (cardinality_limit - category_counts < TOLERANCE)
    features["is_high_cardinality"] = is_high_cardinality & ~is_high_cardinality.all()
    batch_size = max(1, _VALUES_PER_BATCH // row_count)

    def rank_batch(first_feature: int) -> Float64Array:
        batch = slice(first_feature, first_feature + batch_size)
        X_batch = np.add(X_encoded[:, batch].T, 0.0, order="C")  # Adding 0.0 normalizes -0.0.
        is_numeric = ~is_categorical[batch]
        # NumPy sorts several times faster without NaN.
        sort_orders[batch][is_numeric] = np.fmin(X_batch[is_numeric], np.inf).argsort()
        values = np.empty(X_batch.size + 1)
        count = _rank_features(X_batch, features[batch], sort_orders[batch], ranks[batch], values)
        return values[:count].copy()

    values = workers.map_threads(rank_batch, range(0, feature_count, batch_size), X_encoded.size)
    lengths = np.where(is_categorical, 0, features["value_count"])
    features["first_value"] = np.cumsum(lengths) - lengths
    return RankedDataset(
        ranks=ranks,
        byte_ranks=ranks.astype(np.uint8),
        sort_orders=sort_orders,
        features=features,
        values=np.concatenate(values),
        labels=labels.astype(np.int32),
        class_count=class_count,
        max_branch_count=max(2, int(category_counts.max()) + 1),
    )


@kernel
def _rank_features(
    X_batch: Float64Array,
    features: RecordArray,
    sort_orders: UInt32Array,
    batch_ranks: UInt32Array,
    values: Float64Array,
) -> int:
    """Fill `batch_ranks` and `values` from `X_batch`, of shape (features, rows).

    Moves missing values to the end of each sort order. Returns the number of distinct values.
    """
    end = 0
    for feature in range(len(X_batch)):
        feature_values, info = X_batch[feature], features[feature]
        order, ranks = sort_orders[feature], batch_ranks[feature]
        start, position, previous = end, 0, np.nan
        for row in order[: 0 if info.is_categorical else len(order)]:
            if not np.isnan(feature_values[row]):
                values[to_unsigned(end)] = feature_values[row]
                is_new, previous = feature_values[row] != previous, feature_values[row]
                end += is_new
                order[to_unsigned(position)], ranks[row] = 2 * row + is_new, end - start - 1
                position += 1
        if not info.is_categorical:
            info.value_count = end - start
        zero_rank_count, is_new = 0, True
        for row in range(len(feature_values)):
            if np.isnan(feature_values[row]):
                order[to_unsigned(position)], ranks[row] = 2 * row + is_new, info.value_count
                position, is_new = position + 1, False
            elif info.is_categorical:
                ranks[row] = feature_values[row]
            zero_rank_count += ranks[row] == 0
        info.zero_rank_count = zero_rank_count
    return end


def set_threshold_ranks(dataset: RankedDataset, nodes: NodeArray) -> None:
    """Set `threshold_rank` from `threshold`, for `nodes` that were not fitted on `dataset`."""
    for node in nodes:
        info = dataset.features[node["feature"]]
        if node["kind"] == THRESHOLD:
            values = dataset.values[info["first_value"] :][: info["value_count"]]
            node["threshold_rank"] = np.searchsorted(values, node["threshold"], side="right") - 1
        elif node["kind"] == EQUALS:
            node["threshold_rank"] = node["threshold"]


def select_resample_rows(counts: Array, weights: Float64Array) -> tuple[Int64Array, Float64Array]:
    """Return the indices of the rows with nonzero `counts`, and their weights in the resample."""
    rows = np.flatnonzero(counts != 0)
    return rows, counts[rows] * weights[rows]
