"""Bin a table for boosted trees."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from onetrunk.data.schema import Column
from onetrunk.engine.boosting.state import FEATURE
from onetrunk.engine.boosting.tree_format import MAX_BINS
from onetrunk.engine.histogram.binning import FeatureBins
from onetrunk.model.boosting.trees import TreeFeature
from onetrunk.parallel.worker_pool import WorkerPool
from onetrunk.training.scorecard.column_binning import find_thresholds
from onetrunk.training.scorecard.dataset import AdditiveDataset
from onetrunk.utils.typing import Array

_HISTOGRAM_ALIGNMENT = 8  # bins in a cache line, so that threads do not share one


class BinnedFeatures(NamedTuple):
    features: list[TreeFeature]
    records: Array  # FEATURE
    bins: Array  # uint8, (features, rows)


def bin_features(
    dataset: AdditiveDataset, max_bins: int, directions: Mapping[int, int], workers: WorkerPool
) -> BinnedFeatures:
    """Return features of at most `max_bins` ranges, or 255 categories, and one bin for the rest."""
    columns, X_encoded = dataset.schema.columns, dataset.X_encoded
    parts = [(i, bins) for i, column in enumerate(columns) for bins in _split_categories(column)]
    bins = np.empty((len(parts), len(X_encoded)), np.uint8)

    def bin_feature(index: int) -> TreeFeature:
        column_index, feature_bins = parts[index]
        column, values = columns[column_index], np.ascontiguousarray(X_encoded[:, column_index])
        if feature_bins is None:
            thresholds = find_thresholds(column, values, dataset.counts, [], max_bins)
            feature_bins = FeatureBins.from_thresholds(thresholds)
        bins[index] = feature_bins.assign(values)
        return TreeFeature(column_index, column, feature_bins)

    features = workers.map_threads(bin_feature, range(len(parts)), X_encoded.size)
    records = np.zeros(len(features), FEATURE)
    records["bin_count"] = counts = np.array([feature.bins.bin_count for feature in features])
    sizes = counts + -counts % _HISTOGRAM_ALIGNMENT
    records["offset"] = sizes.cumsum() - sizes
    records["direction"] = [directions.get(feature.column_index, 0) for feature in features]
    records["is_categorical"] = [feature.bins.thresholds is None for feature in features]
    records["is_partial"] = [feature.column.code_count >= MAX_BINS for feature in features]
    return BinnedFeatures(features, records, bins)


def _split_categories(column: Column) -> Sequence[FeatureBins | None]:
    """Return bins for each group of categories, or one None for a column with an order."""
    if column.kind != "categorical":
        return [None]
    codes = np.arange(column.code_count, dtype=np.float64)
    group_count = max(1, -(-len(codes) // (MAX_BINS - 1)))
    return [FeatureBins(None, group) for group in np.array_split(codes, group_count)]
