"""Tree builders: the data and parameters that turn the row counts of a resample into a tree."""

import math
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Protocol, Self

import numpy as np

from onetrunk.data.schema import Schema
from onetrunk.data.targets import TargetTable
from onetrunk.engine.c45.builder import grow_tree, grow_tree_parallel
from onetrunk.engine.c45.error_based_pruning import PruningParams, prune_tree
from onetrunk.engine.c45.feature_splits import SplitParams
from onetrunk.engine.exact.ranked_dataset import RankedDataset, rank_dataset, select_resample_rows
from onetrunk.engine.exact.threshold_sampling import subsample_thresholds
from onetrunk.engine.tree.node_array import FlatTree
from onetrunk.engine.variance.builder import VarianceSplitParams, grow_variance_tree
from onetrunk.engine.variance.target_statistics import Targets
from onetrunk.model.tree import Tree
from onetrunk.parallel.worker_pool import WorkerPool
from onetrunk.training.training_set import EncodedDataset
from onetrunk.utils.typing import Array

UNLIMITED_DEPTH = 2**31 - 1


class TreeBuilder(Protocol):
    """Builds the trees of an ensemble."""

    def build_tree(self, resample_counts: Array, seed: int) -> FlatTree:
        """Build a tree, with each training row's weight multiplied by its `resample_counts`."""


@dataclass(frozen=True)
class C45TreeBuilder:
    """Builds C4.5 trees."""

    dataset: RankedDataset
    weights: Array
    split_params: SplitParams
    pruning_params: PruningParams
    fixed_nodes: Array | None = None  # the trunk that every tree starts with

    def build_tree(
        self, resample_counts: Array, seed: int, workers: WorkerPool | None = None
    ) -> FlatTree:
        """Grow and prune a tree. With `workers`, a large tree grows on several threads."""
        rows, weights = select_resample_rows(resample_counts, self.weights)
        params = self.split_params._replace(min_errors_to_split=self._compute_min_errors_to_split())
        if workers and self.fixed_nodes is None:
            state = grow_tree_parallel(self.dataset, params, rows, weights, seed, workers)
        else:
            state = grow_tree(self.dataset, params, rows, weights, self.fixed_nodes, seed)
        return prune_tree(self.dataset, self.pruning_params, state, len(rows))

    def _compute_min_errors_to_split(self) -> float:
        """Return the error weight that is a minority in any leaf, so that its subtree collapses."""
        has_categories = self.dataset.features["is_categorical"].any()
        has_multiway_splits = has_categories and not self.split_params.binary_splits
        should_stop_early = self.pruning_params.collapse and not has_multiway_splits
        return self.split_params.min_leaf_weight / 2 if should_stop_early else 0.0


@dataclass(frozen=True)
class RandomTreeBuilder:
    """Builds C4.5 trees, each of which may be limited to a random subset of the thresholds."""

    base_builder: C45TreeBuilder
    has_random_thresholds: bool

    def sample_builder(self, rng: np.random.Generator) -> C45TreeBuilder:
        """Return the builder of one tree, with that tree's candidate thresholds."""
        builder = self.base_builder
        if not self.has_random_thresholds:
            return builder
        dataset = subsample_thresholds(builder.dataset, builder.split_params.min_gap, rng)
        return replace(builder, dataset=dataset)

    def build_tree(self, resample_counts: Array, seed: int) -> FlatTree:
        """Sample the candidate thresholds, and build a tree from them."""
        rng = np.random.default_rng(seed)
        return self.sample_builder(rng).build_tree(resample_counts, sample_seed(rng))


@dataclass(frozen=True)
class VarianceTreeBuilder:
    """Builds predictive clustering trees, for one or more categorical or numeric targets."""

    dataset: RankedDataset
    weights: Array
    split_params: VarianceSplitParams
    targets: Targets
    root_prototype: Array

    @classmethod
    def from_dataset(
        cls,
        dataset: EncodedDataset[TargetTable],
        split_params: VarianceSplitParams,
        should_scale_targets: bool,
        workers: WorkerPool,
    ) -> Self:
        """Rank `dataset`. With `should_scale_targets`, each target is divided by its deviation."""
        schema, table = dataset.schema, dataset.targets
        no_labels = np.zeros(0)
        ranked_dataset = rank_dataset(
            dataset.X_encoded, schema.category_counts, no_labels, 0, table.weights.sum(), workers
        )
        prototype, deviations = table.compute_statistics()
        scales = 1 / np.where((deviations > 1e-300) & should_scale_targets, deviations, 1)
        is_categorical = schema.targets[0].has_categories
        targets = Targets(table.y_encoded, schema.output_offsets, scales, is_categorical)
        return cls(ranked_dataset, table.weights, split_params, targets, prototype)

    def build_tree(self, resample_counts: Array, seed: int) -> FlatTree:
        """Grow a tree."""
        rows, weights = select_resample_rows(resample_counts, self.weights)
        return grow_variance_tree(
            self.dataset, self.targets, self.split_params, self.root_prototype, rows, weights, seed
        )


def build_trees(
    builder: TreeBuilder,
    resample_counts: Array,
    schema: Schema,
    rng: np.random.Generator,
    workers: WorkerPool,
) -> list[Tree]:
    """Build a tree for each resample. Seeds are drawn first, so `workers` cannot affect them."""
    tasks = [(counts, sample_seed(rng)) for counts in resample_counts]
    return [Tree(*tree, schema) for tree in workers.map_tasks(_build_tree, builder, tasks, "tree")]


def _build_tree(builder: TreeBuilder, task: tuple[Array, int]) -> FlatTree:
    return builder.build_tree(*task)


def sample_seed(rng: np.random.Generator) -> int:
    """Draw the seed of a kernel or a task."""
    return int(rng.integers(2**62))


def resolve_max_depth(max_depth: int | None) -> int:
    """Return `max_depth` as the integer that the kernels take."""
    return UNLIMITED_DEPTH if max_depth is None else int(max_depth)


def resolve_max_features(max_features: str | float | None, feature_count: int) -> int:
    """Return the number of features to evaluate at each node."""
    if isinstance(max_features, str):
        root = math.sqrt(feature_count)
        counts = {"sqrt": root, "log2": math.log2(feature_count), "auto": root + min(root, 4)}
        count = counts[max_features]
    elif max_features is None or isinstance(max_features, Integral):
        count = int(max_features or feature_count)
    else:
        count = max_features * feature_count
    return min(feature_count, max(1, int(count)))
