"""Restrict a tree to a random subset of each numeric feature's thresholds."""

import math

import numpy as np

from onetrunk.engine.exact.ranked_dataset import RankedDataset
from onetrunk.engine.jit.decorators import inline, kernel, to_unsigned
from onetrunk.engine.jit.rng import RANDOM_INT_LIMIT, next_random_int
from onetrunk.utils.typing import Float64Array, UInt32Array, UInt64Array

_RATE_SKEW = 4  # A higher value makes low sampling rates more frequent.


def subsample_thresholds(
    dataset: RankedDataset, min_gap: float, generator: np.random.Generator
) -> RankedDataset:
    """Return `dataset` with random runs of adjacent values merged, each into its maximum.

    Each feature's sampling rate is random too. It is usually low but sometimes near 1, so that a
    forest still finds sharp boundaries and rare extreme values.
    """
    if not len(dataset.values):
        return dataset
    value_counts = dataset.features["value_count"]
    min_threshold_count = max(4, math.sqrt(len(dataset.labels)) / 5)  # per feature, on average
    rates = np.minimum(1, min_threshold_count / np.maximum(value_counts, 1))
    rates **= 1 - generator.random(len(rates)) ** _RATE_SKEW
    merged = dataset._replace(
        ranks=np.empty_like(dataset.ranks),
        byte_ranks=np.empty_like(dataset.byte_ranks),
        features=dataset.features.copy(),
        values=np.empty_like(dataset.values),
    )
    rng_state = generator.integers(2**63, size=1, dtype=np.uint64)
    rank_map = np.empty(value_counts.max() + 1, np.uint32)
    _merge_ranks(dataset, merged, rates, rng_state, min_gap, rank_map)
    return merged


@inline
def _sample_runs(
    values: Float64Array,
    rate: float,
    rng_state: UInt64Array,
    min_gap: float,
    rank_map: UInt32Array,
    run_maxima: Float64Array,
) -> int:
    """Write the run index of each value into `rank_map`, fill `run_maxima`, and count the runs."""
    run_count, limit = 0, int(rate * RANDOM_INT_LIMIT)
    for rank in range(len(values) - 1):  # The first pass stores whether a run ends at each rank.
        rank_map[rank] = (next_random_int(rng_state) < limit) & (
            values[rank] + min_gap < values[rank + 1]
        )
    rank_map[len(values) - 1] = 1
    for rank in range(len(values)):
        run_maxima[to_unsigned(run_count)] = values[rank]
        rank_map[rank], run_count = run_count, run_count + rank_map[rank]
    return run_count


@kernel
def _merge_ranks(
    dataset: RankedDataset,
    merged: RankedDataset,
    rates: Float64Array,
    rng_state: UInt64Array,
    min_gap: float,
    rank_map: UInt32Array,
) -> None:
    end = 0
    for feature in range(len(rates)):
        info, value_count = merged.features[feature], dataset.features[feature].value_count
        if info.is_categorical or value_count == 0:
            for rank in range(value_count):
                rank_map[rank] = rank
        else:
            values = dataset.values[info.first_value :][:value_count]
            info.value_count = _sample_runs(
                values, rates[feature], rng_state, min_gap, rank_map, merged.values[end:]
            )
            info.first_value, end = end, end + info.value_count
        rank_map[value_count] = info.value_count
        original_ranks, zero_rank_count = dataset.ranks[feature], 0
        ranks, byte_ranks = merged.ranks[feature], merged.byte_ranks[feature]
        for row in range(len(original_ranks)):
            ranks[row] = rank_map[original_ranks[row]]
        for row in range(len(original_ranks)):  # A separate loop can be vectorized.
            byte_ranks[row] = ranks[row]
            zero_rank_count += ranks[row] == 0
        info.zero_rank_count, info.is_presorted = zero_rank_count, False
