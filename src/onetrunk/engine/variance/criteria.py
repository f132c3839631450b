"""Score a split by the clusters that it forms of the rows whose feature value is not missing.

Each score is multiplied by the weight of those rows, which penalizes a feature for missing values.
"""

import math
from typing import NamedTuple

import numpy as np

from onetrunk.engine.exact.ranked_dataset import RankedDataset
from onetrunk.engine.jit.decorators import inline, inner, to_unsigned
from onetrunk.engine.tree.node_array import EQUALS, MULTIWAY, NONE
from onetrunk.engine.variance.target_statistics import Targets, TargetStats, allocate_target_stats
from onetrunk.utils.typing import Float64Array, Int64Array, Record, RecordArray, UInt32Array

VARIANCE, INTER_DISTANCE, SILHOUETTE = 0, 1, 2

_MAX_SILHOUETTE_ROWS = 1024  # A silhouette has no running sums, so it is estimated from a subset.

SPLIT_SEARCH = np.dtype(
    [
        ("criterion", "i8"),
        ("min_branch_weight", "f8"),
        ("weight_epsilon", "f8"),  # A smaller weight is the rounding error of zero.
        ("score_tolerance", "f8"),  # Scores that differ by less are equal.
        ("min_score", "f8"),  # the score that a new split must exceed
        ("current_feature", "i8"),
        # The best split so far
        ("score", "f8"),
        ("feature", "i8"),
        ("kind", "i8"),
        ("rank_below", "i8"),  # the rank just below the threshold, or the category of EQUALS
        ("rank_above", "i8"),
    ]
)


class CriterionWorkspace(NamedTuple):
    """Preallocated memory for scoring splits."""

    search: RecordArray  # (1,), SPLIT_SEARCH
    stats: TargetStats
    non_missing_sums: Float64Array  # the target sums of the rows that have the current feature
    centroid: Float64Array  # (outputs,), of those rows
    side_sums: Float64Array  # (2, target sums), for the sides of a binary split
    branch_sums: Float64Array  # (branches, target sums), for the categories of sufficient weight
    branch_categories: Int64Array  # (branches,)
    category_branches: Int64Array  # (categories,), an index into `branch_sums`, or NONE
    centroid_offsets: Float64Array  # (branches, outputs), scaled, from `centroid` to each branch's
    output_buffer: Float64Array  # (outputs,)


def allocate_criterion_workspace(dataset: RankedDataset, targets: Targets) -> CriterionWorkspace:
    stats, output_count = allocate_target_stats(targets), targets.output_offsets[-1]
    sum_count, branch_count = len(stats.sums), dataset.max_branch_count
    return CriterionWorkspace(
        search=np.zeros(1, SPLIT_SEARCH),
        stats=stats,
        non_missing_sums=np.empty(sum_count),
        centroid=np.empty(output_count),
        side_sums=np.empty((2, sum_count)),
        branch_sums=np.empty((branch_count, sum_count)),
        branch_categories=np.empty(branch_count, np.int64),
        category_branches=np.empty(branch_count, np.int64),
        centroid_offsets=np.empty((branch_count, output_count)),
        output_buffer=np.empty(output_count),
    )


@inline
def update_best_split(
    search: Record, score: float, kind: int, rank_below: int, rank_above: int
) -> None:
    """Store a split whose `score` exceeds `min_score`. Within a feature, ties go to the later."""
    if score > search.min_score:
        search.score, search.feature, search.kind = score, search.current_feature, kind
        search.rank_below, search.rank_above = rank_below, rank_above
        search.min_score = max(search.min_score, score - search.score_tolerance)


@inline
def _compute_centroid_offsets(
    targets: Targets, workspace: CriterionWorkspace, branch_sums: Float64Array
) -> None:
    """Fill `workspace.centroid_offsets`. A target that is missing in a branch has offset 0."""
    output_count, epsilon = len(workspace.centroid), workspace.search[0].weight_epsilon
    starts = targets.output_offsets
    for branch in range(len(branch_sums)):
        for target in range(len(targets.scales)):
            weight = branch_sums[branch, to_unsigned(output_count + target)]
            factor = targets.scales[target] / weight if weight > epsilon else 0.0
            for output in range(to_unsigned(starts[target]), to_unsigned(starts[target + 1])):
                deviation = branch_sums[branch, output] - weight * workspace.centroid[output]
                workspace.centroid_offsets[branch, output] = deviation * factor


@inline
def _compute_variance_reduction(
    targets: Targets, branch_sums: Float64Array, offsets: Float64Array
) -> float:
    reduction, output_count, starts = 0.0, offsets.shape[1], targets.output_offsets
    for branch in range(len(branch_sums)):
        for target in range(len(targets.scales)):
            for output in range(to_unsigned(starts[target]), to_unsigned(starts[target + 1])):
                weight = branch_sums[branch, to_unsigned(output_count + target)]
                reduction += weight * offsets[branch, output] ** 2
    return reduction


@inline
def _compute_inter_distance(offsets: Float64Array) -> float:
    """Return the mean squared distance between two centroids, without iterating over pairs."""
    branch_count, scatter = len(offsets), 0.0
    for output in range(offsets.shape[1]):
        total = 0.0
        for branch in range(branch_count):
            total += offsets[branch, output]
            scatter += offsets[branch, output] ** 2
        scatter -= total * total / branch_count
    return 2 * scatter / (branch_count - 1)


@inline
def _compute_row_silhouette(
    targets: Targets,
    workspace: CriterionWorkspace,
    offsets: Float64Array,
    row: int,
    row_branch: int,
) -> float:
    """Return the silhouette of `row`. Distances ignore its missing targets."""
    point = workspace.output_buffer
    for target in range(len(targets.scales)):
        target_value, start = targets.values[row, target], targets.output_offsets[target]
        for output in range(start, targets.output_offsets[target + 1]):
            value = target_value - workspace.stats.origins[target]
            if targets.is_classification and not np.isnan(target_value):
                value = 1.0 if output - start == target_value else 0.0
            deviation = value - workspace.centroid[to_unsigned(output)]
            point[to_unsigned(output)] = deviation * targets.scales[target]
    own_distance, other_distance = 0.0, np.inf
    for branch in range(len(offsets)):
        squared_distance = 0.0
        for output in range(len(point)):
            difference = point[output] - offsets[branch, output]
            squared_distance += 0.0 if np.isnan(difference) else difference * difference
        if branch == row_branch:
            own_distance = squared_distance
        else:
            other_distance = min(other_distance, squared_distance)
    own_distance, other_distance = math.sqrt(own_distance), math.sqrt(other_distance)
    max_distance = max(own_distance, other_distance)
    return (other_distance - own_distance) / max_distance if max_distance > 1e-12 else 0.0


@inner
def _compute_mean_silhouette(
    dataset: RankedDataset,
    targets: Targets,
    workspace: CriterionWorkspace,
    rows: UInt32Array,
    offsets: Float64Array,
    kind: int,
    threshold_rank: int,
) -> float:
    feature, weights = workspace.search[0].current_feature, workspace.stats.row_weights
    ranks, missing_rank = dataset.ranks[feature], dataset.features[feature].value_count
    total = total_weight = 0.0
    for i in range(0, len(rows), 1 + (len(rows) - 1) // _MAX_SILHOUETTE_ROWS):
        row, rank = rows[i], ranks[rows[i]]
        if rank == missing_rank:
            continue
        if kind == MULTIWAY:
            branch = workspace.category_branches[rank]
        else:
            branch = int(rank == threshold_rank if kind == EQUALS else rank > threshold_rank)
        if branch != NONE:
            silhouette = _compute_row_silhouette(targets, workspace, offsets, row, branch)
            total += weights[row] * silhouette
            total_weight += weights[row]
    return total / total_weight if total_weight > 0 else 0.0


@inner
def score_split(
    dataset: RankedDataset,
    targets: Targets,
    workspace: CriterionWorkspace,
    rows: UInt32Array,
    branch_sums: Float64Array,
    kind: int,
    threshold_rank: int,
) -> float:
    """Return the score of a split with `branch_sums`, of shape (branches, target sums).

    In a binary split, the second branch holds the ranks above or equal to `threshold_rank`, for the
    kinds THRESHOLD and EQUALS respectively.
    """
    _compute_centroid_offsets(targets, workspace, branch_sums)
    offsets = workspace.centroid_offsets[: len(branch_sums)]
    criterion = workspace.search[0].criterion
    if criterion == VARIANCE:
        return _compute_variance_reduction(targets, branch_sums, offsets)
    if criterion == INTER_DISTANCE:
        return workspace.non_missing_sums[-1] * _compute_inter_distance(offsets)
    return workspace.non_missing_sums[-1] * _compute_mean_silhouette(
        dataset, targets, workspace, rows, offsets, kind, threshold_rank
    )
