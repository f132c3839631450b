"""Choose the bins of each input column."""

import numpy as np

from onetrunk.data.schema import Column
from onetrunk.engine.histogram.binning import FeatureBins
from onetrunk.engine.histogram.thresholds import (
    find_date_thresholds,
    find_decimal_thresholds,
    select_anchors,
)
from onetrunk.engine.tree.node_array import THRESHOLD
from onetrunk.parallel.worker_pool import WorkerPool
from onetrunk.training.scorecard.binned_table import BinnedColumn
from onetrunk.training.scorecard.dataset import AdditiveDataset
from onetrunk.training.scorecard.params import ScorecardParams
from onetrunk.utils.typing import Array

_MIN_RANGES, _MAX_RANGES = 32, 200


def bin_columns(
    dataset: AdditiveDataset, params: ScorecardParams, workers: WorkerPool
) -> list[BinnedColumn]:
    """Bin each column of `dataset`."""
    schema, X_encoded, counts = dataset.schema, dataset.X_encoded, dataset.counts
    row_count = len(X_encoded) if counts is None else counts.sum()
    max_ranges = int(np.clip(2 * np.sqrt(row_count), _MIN_RANGES, _MAX_RANGES))
    splits = params.fixed_splits

    def bin_column(index: int) -> BinnedColumn:
        column, values = schema.columns[index], np.ascontiguousarray(X_encoded[:, index])
        own_splits = splits[splits["feature"] == index] if len(splits) else splits
        if column.kind == "categorical":
            feature_bins = FeatureBins.from_categories(column.code_count)
            return BinnedColumn(column, feature_bins, feature_bins.assign(values))
        special_values = params.special_values.get(index, [])
        if index in params.bin_edges:
            thresholds = np.unique(params.bin_edges[index])
        else:
            thresholds = find_thresholds(column, values, counts, special_values, max_ranges)
        if len(own_splits):
            fixed_thresholds = own_splits["threshold"][own_splits["kind"] == THRESHOLD]
            thresholds = np.union1d(thresholds, fixed_thresholds)
        feature_bins = FeatureBins.from_thresholds(thresholds, special_values)
        return BinnedColumn(column, feature_bins, feature_bins.assign(values))

    return workers.map_threads(bin_column, range(len(schema.columns)), X_encoded.size)


def find_thresholds(
    column: Column,
    values: Array,
    counts: Array | None,
    special_values: list[float],
    max_ranges: int,
) -> Array:
    """Return round thresholds that divide `values` into at most `max_ranges` ranges."""
    is_regular = ~np.isnan(values)
    for value in special_values:
        is_regular &= values != value
    values = values[is_regular]
    weights = None if counts is None else counts[is_regular][values.argsort()]
    values.sort()
    anchors = select_anchors(values, weights, max_ranges)
    if column.kind == "ordered":
        return anchors[:-1]
    if column.kind == "date":
        return find_date_thresholds(anchors)
    return find_decimal_thresholds(values, anchors)
