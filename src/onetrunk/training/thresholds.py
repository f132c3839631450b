"""Set the thresholds that fitted trees report, and those that they compare with."""

from dataclasses import replace

import numpy as np

from onetrunk.engine.exact.ranked_dataset import RankedDataset
from onetrunk.engine.exact.threshold_adjustment import adjust_node_thresholds
from onetrunk.engine.histogram.thresholds import find_date_thresholds
from onetrunk.engine.tree.node_array import THRESHOLD
from onetrunk.engine.tree.topology import concatenate_records
from onetrunk.model.tree import Tree
from onetrunk.parallel.worker_pool import WorkerPool
from onetrunk.utils.typing import Array

_SPLITS_PER_BATCH = 1 << 15


def adjust_thresholds(
    trees: list[Tree],
    dataset: RankedDataset,
    workers: WorkerPool,
    should_round: bool = False,
    fixed_trunk: Tree | None = None,
) -> list[Tree]:
    """Return `trees` with thresholds that no value of `dataset` crosses in a type conversion.

    The trees still report their fitted thresholds. With `should_round`, each that is not in
    `fixed_trunk` is replaced by a round number or date between two adjacent training values.
    """
    nodes = concatenate_records([tree.nodes for tree in trees])
    kinds = np.array([column.kind for column in trees[0].schema.columns])
    features, reported = nodes["feature"].copy(), nodes["threshold"].copy()
    is_threshold = nodes["kind"] == THRESHOLD
    rounding_mask = is_threshold & should_round
    if should_round and fixed_trunk:
        rounding_mask &= ~np.isin(_make_split_keys(nodes), _make_split_keys(fixed_trunk.nodes))
    for feature in np.flatnonzero((kinds == "date") & should_round).tolist():
        mask = rounding_mask & (features == feature)
        nodes["threshold"][mask] = reported[mask] = _round_dates(dataset, feature, reported[mask])

    indices = np.flatnonzero(is_threshold & (kinds == "numeric")[features])
    rounded_cache = np.zeros(len(dataset.values) * should_round)

    def adjust_batch(start: int) -> None:
        batch = indices[start : start + _SPLITS_PER_BATCH]
        adjust_node_thresholds(dataset, nodes, batch, rounding_mask, rounded_cache, reported)

    workers.map_threads(adjust_batch, range(0, len(indices), _SPLITS_PER_BATCH), len(indices))
    has_moved = (reported != nodes["threshold"]).any()
    ends = np.cumsum([len(tree.nodes) for tree in trees]).tolist()
    return [
        replace(tree, nodes=nodes[span], reported_thresholds=reported[span] if has_moved else None)
        for tree, span in zip(trees, map(slice, [0, *ends[:-1]], ends, strict=True), strict=True)
    ]


def _make_split_keys(nodes: Array) -> Array:
    """Return each node's threshold and feature as one comparable number."""
    return nodes["threshold"] + 1j * np.where(nodes["kind"] == THRESHOLD, nodes["feature"], -1)


def _round_dates(dataset: RankedDataset, feature: int, thresholds: Array) -> Array:
    """Return the start of a year, month, day and so on in the gap of each of `thresholds`."""
    info = dataset.features[feature]
    values = dataset.values[info["first_value"] :][: info["value_count"]]
    ranks, inverse = np.unique(values.searchsorted(thresholds, "right") - 1, return_inverse=True)
    bounds = values.take(np.add.outer(ranks, [0, 1]), mode="clip")
    return find_date_thresholds(bounds.ravel())[::2][inverse]
