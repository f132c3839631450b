"""The parameters and buffers of a boosting run.

Each thread owns a contiguous shard of the rows and a range of the features. It sums its rows into
histograms of all features, then adds up and scans the histograms of its own features. A sum packs
a fixed-point gradient in its upper 32 bits and a Hessian in its lower 32, so one integer addition
updates both, and the result does not depend on the number of threads.
"""

from typing import NamedTuple

import numpy as np

from onetrunk.engine.boosting.tree_format import MAX_BINS, SPLIT, TILE_ROWS, TreeArrays
from onetrunk.engine.jit.synchronization import allocate_barrier
from onetrunk.utils.typing import Array

FEATURE = np.dtype(
    [
        ("offset", "i8"),  # in a histogram
        ("bin_count", "i8"),  # the last bin holds the missing values
        ("direction", "i8"),  # of a monotonic constraint
        ("is_categorical", "?"),
        ("is_partial", "?"),  # the last bin also holds other features' categories, and never moves
    ],
    align=True,
)
CANDIDATE = np.dtype(
    [
        ("gain", "f8"),
        ("moved_sum", "i8"),
        ("feature", "i8"),
        ("first_bin", "i8"),
        ("last_bin", "i8"),
    ]
)
LEAF = np.dtype(
    [
        *((name, "i8") for name in ("start", "end")),  # in the thread's shard of `rows`
        *((name, "i8") for name in ("row_count", "sum", "depth", "histogram", "best_thread")),
        *((name, "f8") for name in ("gain", "value", "lower", "upper")),
    ]
)
_CACHE_LINE_WORDS = 8


class KernelParams(NamedTuple):
    loss: int
    quantile: float
    learning_rate: float
    max_depth: int
    min_leaf_rows: float
    l2: float
    max_step: float  # the largest value of a leaf, before the learning rate
    feature_fraction: float
    row_fraction: float
    seed: int


class BoostingState(NamedTuple):
    bins: Array  # uint8, (features, rows)
    features: Array  # FEATURE
    y: Array  # (outputs, rows)
    weights: Array  # float32; 0 for a held-out row
    scores: Array  # (outputs, rows)
    barrier: Array
    derivatives: Array  # float32, (outputs, 2, rows): weighted gradients and Hessians
    tile_sums: Array  # (outputs, 2, tiles): their absolute sums
    packed: Array  # int64, by row
    rows: Array  # uint32: each shard's rows, grouped by leaf
    spare_rows: Array
    histograms: Array  # (leaves, bins): cumulative over the bins of an ordered feature
    mask_count: Array  # one int64
    # The rest is by thread.
    shard_histograms: Array
    shard_totals: Array  # a row count and a packed sum, padded to a cache line
    leaves: Array  # LEAF
    candidates: Array  # CANDIDATE, by leaf; the last one is scratch
    candidate_masks: Array
    tile_derivatives: Array  # (2, outputs, TILE_ROWS)
    tile_leaves: Array
    tile_packed: Array
    sort_keys: Array
    thread_splits: Array  # SPLIT: the one being applied

    def select_threads(self, count: int) -> BoostingState:
        """Return a view in which only the first `count` threads take part."""
        return self._replace(leaves=self.leaves[:count], shard_totals=self.shard_totals[:count])


def allocate_state(
    bins: Array,
    features: Array,
    y: Array,
    weights: Array,
    scores: Array,
    leaf_count: int,
    threads: int,
) -> BoostingState:
    """Return the state for trees of up to `leaf_count` leaves, grown by so many `threads`."""
    output_count, row_count = y.shape
    bin_count = int(features["offset"][-1] + features["bin_count"][-1])
    return BoostingState(
        bins=bins,
        features=features,
        y=y,
        weights=weights,
        scores=scores,
        barrier=allocate_barrier(),
        derivatives=np.empty((output_count, 2, row_count), np.float32),
        tile_sums=np.empty((output_count, 2, -(-row_count // TILE_ROWS))),
        packed=np.empty(row_count, np.int64),
        rows=np.empty(row_count, np.uint32),
        spare_rows=np.empty(row_count, np.uint32),
        histograms=np.empty((leaf_count, bin_count), np.int64),
        mask_count=np.zeros(1, np.int64),
        shard_histograms=np.empty((threads, bin_count), np.int64),
        shard_totals=np.zeros((threads, 2 * _CACHE_LINE_WORDS), np.int64),
        leaves=np.zeros((threads, leaf_count), LEAF),
        candidates=np.zeros((threads, leaf_count + 1), CANDIDATE),
        candidate_masks=np.zeros((threads, leaf_count, MAX_BINS), np.bool_),
        tile_derivatives=np.empty((threads, 2, output_count, TILE_ROWS)),
        tile_leaves=np.empty((threads, TILE_ROWS), np.uint8),
        tile_packed=np.empty((threads, 4 * TILE_ROWS), np.int64),
        thread_splits=np.zeros(threads, SPLIT),
        sort_keys=np.empty((threads, MAX_BINS), np.int64),
    )


def allocate_trees(tree_count: int, leaf_count: int, has_categories: bool) -> TreeArrays:
    """Allocate `tree_count` trees, and a mask for each split if `has_categories`."""
    return TreeArrays(
        np.zeros((tree_count, leaf_count - 1), SPLIT),
        np.zeros(tree_count, np.int64),
        np.zeros((tree_count, leaf_count)),
        np.zeros((tree_count, leaf_count)),
        np.empty((tree_count * (leaf_count - 1) * has_categories, MAX_BINS), np.bool_),
    )
