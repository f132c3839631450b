"""Build a trunk: select its nodes from the consolidated tree with a priority queue."""

import bisect
import math
from collections.abc import Callable
from numbers import Integral
from typing import NamedTuple

import numpy as np

from onetrunk.engine.tree.editing import compact_tree
from onetrunk.engine.tree.node_array import LEAF, FlatTree
from onetrunk.engine.tree.topology import compute_depths
from onetrunk.parallel.worker_pool import WorkerPool
from onetrunk.training.resampling import round_half_up
from onetrunk.training.timing import record_elapsed_time
from onetrunk.training.tree_builders import C45TreeBuilder
from onetrunk.training.trunk.consolidated_tree import ConsolidatedTreeBuilder
from onetrunk.utils.typing import Array

# In the order of Weka's option numbers.
PRIORITIES = (
    "original",
    "level",
    "preorder",
    "size",
    "gain_ratio_data",
    "gain_ratio_samples",
    "gain_ratio_data_size",
    "gain_ratio_samples_size",
)
_NO_SPLIT_KEY = math.ulp(0.0)  # sorts after every positive key, and before a gain ratio of 0


class TrunkParams(NamedTuple):
    """The parameters that select a trunk."""

    size: float  # an integer count of splits or levels, or a fraction of the full tree's count
    priority: str
    search: str
    prune: bool
    collapse: bool
    fixed_nodes: Array | None = None  # splits to use as they are; overrides the other fields


class _QueueEntry(NamedTuple):
    node_index: int
    depth: int
    key: float


def build_trunk(
    base_builder: C45TreeBuilder,
    resample_counts: Array,
    params: TrunkParams,
    rng: np.random.Generator,
    workers: WorkerPool,
) -> tuple[FlatTree, dict[str, float]]:
    """Return the trunk that the resamples vote for, and the durations of its stages."""
    is_original, is_fixed = params.priority == "original", params.fixed_nodes is not None
    needs_dataset_ratios = "data" in params.priority and not is_fixed
    builder = ConsolidatedTreeBuilder(
        base_builder, resample_counts, rng, workers, track_dataset_ratios=needs_dataset_ratios
    )
    pruning_params = base_builder.pruning_params
    if not is_original:
        pruning_params = pruning_params._replace(collapse=params.collapse, prune=params.prune)

    metrics, budget = {"ElapsedTimeTrainingWholeCT": 0.0}, int(params.size)
    is_fraction = not isinstance(params.size, Integral)
    if (is_original or is_fraction) and not is_fixed:
        with record_elapsed_time(metrics, "ElapsedTimeTrainingWholeCT"):
            full_tree = builder.build_full_tree(pruning_params)
        if is_fraction:
            budget = _compute_budget(params.size, full_tree, params.priority)
    with record_elapsed_time(metrics, "ElapsedTimeTrainingPartialCT"):
        if params.fixed_nodes is not None:
            trunk = builder.build_from_splits(params.fixed_nodes)
        elif is_original:
            trunk = _truncate_tree(full_tree, budget)
        else:
            trunk = builder.prune_tree(_grow_trunk(builder, budget, params), pruning_params)
    return trunk, metrics


def _compute_budget(fraction: float, full_tree: FlatTree, priority: str) -> int:
    """Return `fraction` of the split count of `full_tree`, or of its depth for "level"."""
    if priority == "level":
        return round_half_up(fraction * compute_depths(full_tree.nodes)[-1])
    return round_half_up(fraction * np.count_nonzero(full_tree.nodes["kind"] != LEAF))


def _grow_trunk(builder: ConsolidatedTreeBuilder, budget: int, params: TrunkParams) -> FlatTree:
    """Expand the open nodes in order of priority, up to `budget` splits or levels."""

    def expand_node(index: int) -> list[tuple[int, float]]:
        builder.expand_nodes(range(index, index + 1))
        if not (children := _get_children(builder.nodes, index)):
            return []
        return list(zip(children, _compute_keys(builder, params.priority, children), strict=True))

    is_by_level = params.priority == "level"
    is_hill_climbing = params.search == "hill_climbing" and not is_by_level
    is_depth_first = params.priority == "preorder" or is_hill_climbing
    visited, leaves = _search_nodes(expand_node, budget, is_by_level, is_depth_first)
    tree = builder.copy_tree()
    tree.nodes["expansion_order"][visited] = np.arange(len(visited))
    tree.nodes["kind"][leaves] = LEAF
    return compact_tree(tree)


def _truncate_tree(full_tree: FlatTree, budget: int) -> FlatTree:
    """Keep the `budget` splits of highest weight, as the 2022 method does. Modifies `full_tree`."""
    nodes = full_tree.nodes

    def expand_node(index: int) -> list[tuple[int, float]]:
        return [(child, float(nodes["weight"][child])) for child in _get_children(nodes, index)]

    _, leaves = _search_nodes(expand_node, budget, is_by_level=False, is_depth_first=False)
    nodes["kind"][leaves] = LEAF
    return compact_tree(full_tree)


def _get_children(nodes: Array, index: int) -> range:
    first_child = int(nodes["first_child"][index])
    return range(first_child, first_child + int(nodes["child_count"][index]))


def _compute_keys(builder: ConsolidatedTreeBuilder, priority: str, children: range) -> list[float]:
    """Return the queue key of each of `children`. Higher keys are expanded first."""
    weights = builder.nodes["weight"][children].tolist()
    if priority in ("level", "preorder", "size"):
        return weights if priority == "size" else [0.0] * len(children)
    if "samples" in priority:
        builder.expand_nodes(children)
        gain_ratios = map(builder.compute_gain_ratio, children)
    else:
        gain_ratios = map(builder.dataset_gain_ratios.get, children)
    return [
        _NO_SPLIT_KEY if ratio is None else ratio * (weight if priority.endswith("size") else 1)
        for ratio, weight in zip(gain_ratios, weights, strict=True)
    ]


def _search_nodes(
    expand_node: Callable[[int], list[tuple[int, float]]],
    budget: int,
    is_by_level: bool,
    is_depth_first: bool,
) -> tuple[list[int], list[int]]:
    """Return the node indices in visiting order, and those that remain leaves.

    `expand_node` returns the index and the key of each child of a node.
    """
    queue, leaves = [_QueueEntry(0, 0, 0.0)], list[int]()
    for position, (node_index, depth, _) in enumerate(queue):  # it grows only after `position`
        used_budget = depth if is_by_level else position - len(leaves)
        children = expand_node(node_index) if used_budget < budget else []
        if not children:
            leaves.append(node_index)
        siblings: list[_QueueEntry] = []
        destination, start = (siblings, 0) if is_depth_first else (queue, position + 1)
        for child, key in children:
            _insert_entry(destination, start, _QueueEntry(child, depth + 1, key))
        queue[position + 1 : position + 1] = siblings
    return [entry.node_index for entry in queue], leaves


def _insert_entry(queue: list[_QueueEntry], start: int, entry: _QueueEntry) -> None:
    """Insert `entry` before the first from `start` whose key is lower beyond rounding error."""

    def has_lower_key(other: _QueueEntry) -> bool:
        return entry.key - other.key > 1e-9 * entry.key

    if len(queue) == start or not has_lower_key(queue[-1]):  # true of nearly every empty branch
        queue.append(entry)
    else:
        queue.insert(bisect.bisect(queue, False, start, key=has_lower_key), entry)
