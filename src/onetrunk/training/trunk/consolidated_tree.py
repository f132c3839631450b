"""Build a consolidated tree on demand: the resamples vote on the split of each node."""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from onetrunk.engine.c45.error_based_pruning import PruningParams, prune_tree
from onetrunk.engine.consolidation.resample_partition import (
    ResamplePartition,
    create_root_partition,
    split_partition,
)
from onetrunk.engine.consolidation.split_voting import find_candidate_splits, select_majority_split
from onetrunk.engine.exact.builder_state import create_builder_state, resize_array
from onetrunk.engine.exact.ranked_dataset import set_threshold_ranks
from onetrunk.engine.tree.editing import compact_tree
from onetrunk.engine.tree.node_array import LEAF, TOLERANCE, FlatTree, allocate_nodes
from onetrunk.parallel.worker_pool import WorkerPool
from onetrunk.training.tree_builders import C45TreeBuilder, sample_seed
from onetrunk.utils.typing import Array

_SPLIT_FIELDS = ("kind", "feature", "threshold", "threshold_rank", "missing_branch")


@dataclass(frozen=True)
class _NodeBatch:
    """Adjacent nodes of the same depth, with their rows."""

    first_index: int
    depth: int
    partition: ResamplePartition
    dataset_partition: ResamplePartition | None  # of all training rows, if a priority needs it


class ConsolidatedTreeBuilder:
    """A growing, unpruned tree. A node is *open* until `expand_nodes` splits it or makes it a leaf.

    A trunk needs `keep_empty_branches`: a leaf for each category that no resample has at a node.
    Without it, the cost of a high-cardinality feature is bounded by the row count.
    `track_dataset_ratios` fills `dataset_gain_ratios`.
    """

    def __init__(
        self,
        base_builder: C45TreeBuilder,
        resample_counts: Array,
        rng: np.random.Generator,
        workers: WorkerPool,
        *,
        track_dataset_ratios: bool = False,
        keep_empty_branches: bool = True,
    ) -> None:
        self._dataset, self._weights = base_builder.dataset, base_builder.weights
        self._split_params, self._rng, self._workers = base_builder.split_params, rng, workers
        self._keep_empty_branches = keep_empty_branches
        self._open_nodes: dict[int, _NodeBatch] = {}
        self._node_count = 0
        self.nodes, self.values = allocate_nodes(0), np.empty((0, self._dataset.class_count))
        # By node index: the gain ratio of C4.5's split on all training rows, where it finds one.
        self.dataset_gain_ratios: dict[int, float] = {}

        partition, dataset_partition = create_root_partition(resample_counts, self._weights), None
        if track_dataset_ratios:
            all_rows = np.ones((1, len(self._weights)), np.uint8)
            dataset_partition = create_root_partition(all_rows, self._weights)
        root = self._create_nodes(partition, *np.zeros((2, 1), int))
        self._append_nodes(_NodeBatch(0, 0, partition, dataset_partition), root)

    def build_full_tree(self, pruning_params: PruningParams) -> FlatTree:
        """Expand all nodes, level by level, then collapse and prune. Call it on a new builder."""
        while self._open_nodes:
            self.expand_nodes(range(min(self._open_nodes), self._node_count))
        return self.prune_tree(compact_tree(self.copy_tree()), pruning_params)

    def build_from_splits(self, fixed_nodes: Array) -> FlatTree:
        """Return the tree of `fixed_nodes`, from `parse_trunk`, with the resamples' weights."""
        set_threshold_ranks(self._dataset, fixed_nodes)
        while self._open_nodes:
            level = range(min(self._open_nodes), self._node_count)
            self.expand_nodes(level, fixed_nodes[level.start : level.stop])
        return compact_tree(self.copy_tree())

    def expand_nodes(self, indices: range, splits: Array | None = None) -> None:
        """Split adjacent nodes of one batch if they are open: by `splits`, or by majority vote."""
        if indices.start not in self._open_nodes:
            return
        batch = self._open_nodes[indices.start]
        for index in indices:
            del self._open_nodes[index]
        if splits is None and batch.depth >= self._split_params.max_depth:
            return
        batch_slice = slice(indices.start - batch.first_index, indices.stop - batch.first_index)
        partition = batch.partition.select_nodes(batch_slice)
        if splits is None:
            candidate_splits, _ = self._find_candidate_splits(partition)
            splits = select_majority_split(candidate_splits, len(self._dataset.features))
        if (splits["kind"] == LEAF).all():
            return

        nodes = self.nodes[indices.start : indices.stop]
        for field in _SPLIT_FIELDS:
            nodes[field] = splits[field]
        partition, parent_indices, branches = split_partition(
            self._dataset, splits, partition, self._workers, self._keep_empty_branches
        )
        nodes["child_count"] = child_counts = np.bincount(parent_indices, minlength=len(nodes))
        nodes["first_child"] = self._node_count + np.cumsum(child_counts) - child_counts
        children = self._create_nodes(partition, parent_indices, branches)
        if dataset_partition := batch.dataset_partition:
            dataset_partition, *_ = split_partition(
                self._dataset, splits, dataset_partition.select_nodes(batch_slice), self._workers
            )
        child_batch = _NodeBatch(self._node_count, batch.depth + 1, partition, dataset_partition)
        self._append_nodes(child_batch, children)

    def compute_gain_ratio(self, index: int) -> float | None:
        """Return the gain ratio of an expanded node on the mean weights, or None for a leaf."""
        node = self.nodes[index]
        if node["kind"] == LEAF:
            return None
        counts = self.values[node["first_child"] :][: node["child_count"]]  # branches x classes
        total, by_class, by_branch, joint = (
            xlogy(weights, weights).sum() / np.log(2)
            for weights in (counts.sum(), counts.sum(axis=0), counts.sum(axis=1), counts)
        )
        gain, split_info = total - by_class - by_branch + joint, total - by_branch
        return float(gain / split_info) if min(abs(gain), abs(split_info)) >= TOLERANCE else 0.0

    def copy_tree(self) -> FlatTree:
        """Return a copy of the nodes created so far, at their current indices."""
        return FlatTree(self.nodes[: self._node_count].copy(), self.values[: self._node_count])

    def prune_tree(self, tree: FlatTree, params: PruningParams) -> FlatTree:
        """Collapse and prune on the mean weights. Subtree raising recounts all training rows."""
        row_count = len(self._weights)
        state = create_builder_state(self._dataset, tree, np.arange(row_count), self._weights)
        return prune_tree(self._dataset, params, state, row_count, grown_from_rows=False)

    def _find_candidate_splits(self, partition: ResamplePartition) -> tuple[Array, Array]:
        return find_candidate_splits(
            self._dataset, self._split_params, partition, self._workers, sample_seed(self._rng)
        )

    def _create_nodes(
        self, partition: ResamplePartition, parent_indices: Array, branches: Array
    ) -> FlatTree:
        values = partition.compute_mean_class_weights(self._dataset)
        nodes, weights = allocate_nodes(len(values)), values.sum(axis=1)
        nodes["weight"], nodes["branch"] = weights, branches
        parent_weights = np.bincount(parent_indices, weights)[parent_indices]
        # No row need reach a fixed split.
        nodes["missing_fraction"] = weights / np.where(parent_weights > 0, parent_weights, 1)
        return FlatTree(nodes, values)

    def _append_nodes(self, batch: _NodeBatch, new_nodes: FlatTree) -> None:
        start, end = self._node_count, self._node_count + len(new_nodes.nodes)
        if end > len(self.nodes):
            self.nodes = resize_array(self.nodes, 2 * end)
            self.values = resize_array(self.values, 2 * end)
        self.nodes[start:end], self.values[start:end] = new_nodes
        self._node_count = end
        self._open_nodes |= dict.fromkeys(range(start, end), batch)
        if batch.dataset_partition:
            splits, gain_ratios = self._find_candidate_splits(batch.dataset_partition)
            for offset in np.flatnonzero(splits["kind"] != LEAF).tolist():
                self.dataset_gain_ratios[start + offset] = float(gain_ratios[offset, 0])
