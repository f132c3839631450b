"""Boosted trees over binned features."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from onetrunk.data.schema import Column
from onetrunk.engine.boosting.tree_format import NO_MASK, TILE_ROWS, TreeArrays, add_trees
from onetrunk.engine.histogram.binning import FeatureBins
from onetrunk.model.scorecard.terms import ValueSet
from onetrunk.parallel.worker_pool import WorkerPool
from onetrunk.utils.typing import Array, Record

_BATCH_VALUES = 1 << 18  # their copy stays in the cache while it is binned


class TreeFeature(NamedTuple):
    """A feature of the trees. A column with over 255 categories has several."""

    column_index: int
    column: Column
    bins: FeatureBins


@dataclass(frozen=True, eq=False)
class BoostedTrees:
    """An intercept and trees, whose sum is a raw score. See `engine.boosting.tree_format`."""

    features: tuple[TreeFeature, ...]
    arrays: TreeArrays
    intercept: Array  # by output

    @property
    def tree_count(self) -> int:
        return len(self.arrays.split_counts)

    def get_splits(self, tree: int) -> Array:
        """Return the SPLIT records of `tree`, in order."""
        return self.arrays.splits[tree, : self.arrays.split_counts[tree]]

    def get_condition(self, split: Record) -> ValueSet:
        """Return the values for which `split` moves a row to the new leaf."""
        column_index, column, bins = self.features[split["feature"]]
        indices = np.arange(bins.bin_count)
        mask = (split["first_bin"] <= indices) & (indices <= split["last_bin"])
        if split["mask"] != NO_MASK:
            mask = self.arrays.masks[split["mask"], : bins.bin_count]
        return ValueSet.from_bins(column_index, column, bins, mask, 0.0)

    def assign_bins(self, X_encoded: Array) -> Array:
        """Return the uint8 bins of the rows, (features, rows)."""
        bins = np.empty((len(self.features), len(X_encoded)), np.uint8)
        for index, feature in enumerate(self.features):
            bins[index] = feature.bins.assign(X_encoded[:, feature.column_index])
        return bins

    def compute_raw_scores(self, X_encoded: Array, workers: WorkerPool) -> Array:
        """Return the intercept plus the values of the trees, rows x outputs."""
        totals = np.empty((len(X_encoded), len(self.intercept)))
        work = len(X_encoded) * (self.tree_count / 8 + len(self.features))
        batch_rows = max(2 * TILE_ROWS, _BATCH_VALUES // X_encoded.shape[1])
        batch_rows = min(batch_rows, 1 + len(X_encoded) // workers.get_thread_count(work))

        def sum_batch(start: int) -> None:
            bins = self.assign_bins(X_encoded[start : start + batch_rows])
            scores = np.repeat(self.intercept[:, None], bins.shape[1], axis=1)
            add_trees(self.arrays, bins, scores, np.empty(TILE_ROWS, np.uint8))
            totals[start : start + batch_rows] = scores.T

        workers.map_threads(sum_batch, range(0, len(X_encoded), batch_rows), work)
        return totals
