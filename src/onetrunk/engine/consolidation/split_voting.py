"""Find each resample's best split at many nodes, and select each node's split by majority vote."""

import numpy as np

from onetrunk.engine.c45.class_counts import sum_class_weights
from onetrunk.engine.c45.feature_splits import SplitParams
from onetrunk.engine.c45.splitter import SplitWorkspace, allocate_split_workspace, find_best_split
from onetrunk.engine.consolidation.resample_partition import (
    ResamplePartition,
    create_subset_batches,
)
from onetrunk.engine.exact.ranked_dataset import RankedDataset
from onetrunk.engine.jit.decorators import kernel
from onetrunk.engine.tree.editing import copy_split
from onetrunk.engine.tree.node_array import LEAF, NODE, THRESHOLD, allocate_nodes
from onetrunk.parallel.worker_pool import WorkerPool
from onetrunk.utils.typing import Float64Array, Int64Array, NodeArray


def find_candidate_splits(
    dataset: RankedDataset,
    params: SplitParams,
    partition: ResamplePartition,
    workers: WorkerPool,
    seed: int,
) -> tuple[NodeArray, Float64Array]:
    """Return each subset's best split and its gain ratio, both of shape (nodes, resamples)."""
    splits, gain_ratios = np.zeros(partition.starts.shape, NODE), np.zeros(partition.starts.shape)
    max_length = partition.get_max_subset_length()

    def search_batch(batch: range) -> None:
        _find_subset_splits(
            dataset,
            params,
            allocate_split_workspace(dataset, max_length),
            partition,
            batch.start,
            batch.stop,
            seed,
            np.empty(dataset.class_count),
            splits,
            gain_ratios,
        )

    batches, work = create_subset_batches(partition, params.max_features, workers)
    workers.map_threads(search_batch, batches, work)
    return splits, gain_ratios


@kernel
def _find_subset_splits(
    dataset: RankedDataset,
    params: SplitParams,
    workspace: SplitWorkspace,
    partition: ResamplePartition,
    first_subset: int,
    end_subset: int,
    seed: int,
    class_weights: Float64Array,
    splits: NodeArray,
    gain_ratios: Float64Array,
) -> None:
    no_indices = workspace.key_buffer[:0]
    for subset in range(first_subset, end_subset):
        index = divmod(subset, splits.shape[1])
        start, end = partition.starts[index], partition.ends[index]
        rows, weights = partition.rows[start:end], partition.weights[start:end]
        sum_class_weights(dataset.labels, rows, weights, class_weights)
        if params.max_features < len(workspace.feature_order):
            # A subset's feature sample must not depend on the other subsets of its batch.
            workspace.rng_state[0] = seed + (subset << 32)
            for feature in range(len(workspace.feature_order)):
                workspace.feature_order[feature] = feature
        # A literal 0 in place of `len(no_indices)` would compile `find_best_split` again.
        indices_end, split = len(no_indices), splits[index]
        gain_ratios[index], _ = find_best_split(
            dataset, params, workspace, rows, weights, class_weights, no_indices, indices_end, split
        )


def select_majority_split(candidate_splits: NodeArray, feature_count: int) -> NodeArray:
    """Return each node's split, voted among `candidate_splits` of shape (nodes, resamples)."""
    node_count, resample_count = candidate_splits.shape
    splits = allocate_nodes(node_count)
    vote_counts, voters = np.zeros(feature_count, np.int64), np.empty(resample_count, np.int64)
    _select_majority_splits(candidate_splits, vote_counts, voters, splits)
    return splits


@kernel
def _select_majority_splits(
    candidate_splits: NodeArray, vote_counts: Int64Array, voters: Int64Array, splits: NodeArray
) -> None:
    for node in range(len(splits)):
        # Select the feature with the most votes. Ties go to the lowest index.
        candidates, feature, max_votes = candidate_splits[node], 0, 0
        for candidate in candidates:
            vote_counts[candidate.feature] += candidate.kind != LEAF
        for candidate in candidates:
            if (vote_counts[candidate.feature], -candidate.feature) > (max_votes, -feature):
                feature, max_votes = candidate.feature, vote_counts[candidate.feature]
        # Insertion-sort the resamples that voted for it by the kind and threshold of their split.
        voter_count = 0
        for resample in range(len(candidates)):
            candidate = candidates[resample]
            vote_counts[candidate.feature] = 0
            if candidate.kind != LEAF and candidate.feature == feature:
                i, key = voter_count, (candidate.kind, candidate.threshold)
                while (
                    i
                    and (candidates[voters[i - 1]].kind, candidates[voters[i - 1]].threshold) > key
                ):
                    voters[i] = voters[i - 1]
                    i -= 1
                voters[i] = resample
                voter_count += 1
        # All THRESHOLD splits form one run of `voters`, and each category forms its own run.
        # Select the lower median of the longest run.
        selected, max_run_length, start = 0, 0, 0
        for end in range(1, voter_count + 1):
            first = candidates[voters[start]]
            current = candidates[voters[min(end, voter_count - 1)]]
            is_same_run = first.kind == THRESHOLD or current.threshold == first.threshold
            if end < voter_count and current.kind == first.kind and is_same_run:
                continue
            if end - start > max_run_length:
                selected, max_run_length = voters[(start + end - 1) // 2], end - start
            start = end
        if voter_count:
            copy_split(candidates[selected], splits[node])
