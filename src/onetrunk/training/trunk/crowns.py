"""Build the trees of a trunk forest: a crown for each segment, with rows borrowed from the rest."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from onetrunk.engine.consolidation.resample_partition import create_root_partition, split_partition
from onetrunk.engine.tree.crown_trimming import SegmentDomain, trim_crown
from onetrunk.engine.tree.editing import graft_subtrees
from onetrunk.engine.tree.node_array import LEAF, TOLERANCE, FlatTree
from onetrunk.parallel.worker_pool import WorkerPool
from onetrunk.training.training_set import TrainingSet
from onetrunk.training.tree_builders import C45TreeBuilder, RandomTreeBuilder, sample_seed
from onetrunk.utils.typing import Array

# Row limits over all crowns of one tree, so that the work does not grow with the segment count.
_MAX_WEIGHTED_ROWS = 16_000  # up to here, every row is borrowed at a reduced weight
_MAX_CANDIDATE_ROWS = 24_000  # beyond that, the fraction `borrowing` of this many is drawn


@dataclass(frozen=True)
class Segment:
    """A leaf of the trunk, and the training rows that reach it."""

    leaf_index: int
    depth: int
    rows: Array
    row_fractions: Array  # 1, unless the trunk sends a missing value of the row to all branches
    domain: SegmentDomain


def find_segments(training_set: TrainingSet, trunk_nodes: Array) -> Iterator[Segment]:
    """Yield the segment of each non-empty leaf of the trunk."""
    ones = np.ones(len(training_set.X_encoded))
    stack = [(0, create_root_partition(ones[None], ones), list[int]())]
    while stack:
        index, partition, path_features = stack.pop()
        node, span = trunk_nodes[index], slice(partition.starts.item(), partition.ends.item())
        if node["weight"] < TOLERANCE or span.start == span.stop:
            continue
        if node["kind"] == LEAF:
            rows = partition.rows[span]
            domain = _compute_domain(training_set, rows, set(path_features))
            yield Segment(index, len(path_features), rows, partition.weights[span], domain)
            continue
        split = trunk_nodes[[index]]
        split["child_count"] = 0
        branches, *_ = split_partition(training_set.ranked_dataset, split, partition, WorkerPool())
        for child in range(node["first_child"], node["first_child"] + node["child_count"]):
            child_partition = branches.select_nodes(trunk_nodes["branch"][[child]])
            stack.append((child, child_partition, [*path_features, node["feature"]]))


def _compute_domain(training_set: TrainingSet, rows: Array, features: set[int]) -> SegmentDomain:
    """Collect for each of `features` its categories or extreme values in `rows`, and any NaN."""
    lengths, arrays = np.zeros(len(training_set.schema.columns) + 1, np.int64), [np.empty(0)]
    for feature in sorted(features):
        values = np.unique(training_set.X_encoded[rows, feature])  # at most one NaN, last
        if training_set.schema.category_counts[feature] < 0:
            values = np.concatenate([values[:1], values[-2:]])
        lengths[feature + 1] = len(values)
        arrays.append(values)
    return SegmentDomain(np.concatenate(arrays), np.cumsum(lengths))


@dataclass(frozen=True)
class TrunkForestTreeBuilder:
    """Builds the trees of a trunk forest."""

    crown_builder: RandomTreeBuilder
    trunk: FlatTree
    segments: list[Segment]
    borrowing: float

    def build_tree(self, resample_counts: Array, seed: int) -> FlatTree:
        """Return the trunk with a crown on each segment for which the resample has rows."""
        rng, leaf_indices, crowns = np.random.default_rng(seed), [], []
        builder = self.crown_builder.sample_builder(rng)
        for segment in self.segments:
            factors = resample_counts * self._sample_row_factors(segment, len(resample_counts), rng)
            if factors.any():
                leaf_indices.append(segment.leaf_index)
                crowns.append(self._build_crown(builder, segment, factors, sample_seed(rng)))
        return graft_subtrees(self.trunk, leaf_indices, crowns)

    def _build_crown(
        self, builder: C45TreeBuilder, segment: Segment, row_factors: Array, seed: int
    ) -> FlatTree:
        max_depth = builder.split_params.max_depth - segment.depth
        builder = replace(builder, split_params=builder.split_params._replace(max_depth=max_depth))
        crown, leaf = builder.build_tree(row_factors, seed), segment.leaf_index
        trim_crown(
            *crown, segment.domain, self.trunk.nodes["weight"][leaf], self.trunk.values[leaf]
        )
        return crown

    def _sample_row_factors(
        self, segment: Segment, row_count: int, rng: np.random.Generator
    ) -> Array:
        """Return the weight multiplier of each training row in the crown of `segment`."""
        if row_count * len(self.segments) <= _MAX_WEIGHTED_ROWS:
            factors = np.full(row_count, self.borrowing, float)
        else:
            # A few rows at full weight replace many at low weight, and integer weights scan faster.
            candidate_count = min(row_count, _MAX_CANDIDATE_ROWS // len(self.segments))
            borrowed_count = round(self.borrowing * candidate_count)
            factors = np.zeros(row_count)
            factors[rng.choice(row_count, borrowed_count, replace=False)] = 1
        fractions = segment.row_fractions
        factors[segment.rows] = fractions + factors[segment.rows] * (1 - fractions)
        return factors
