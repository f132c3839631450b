"""Measure the importance of features on rows that the trees were not fitted to.

On training rows every split gains, so a feature with many values looks important even if it is
noise. The gain on held-out rows has no such bias (Li et al., 2019).
"""

import math
from dataclasses import replace

import numpy as np

from onetrunk.engine.tree.held_out_paths import add_split_gains, sum_node_targets
from onetrunk.model.forest import Forest
from onetrunk.model.measures import normalize_gains
from onetrunk.parallel.worker_pool import WorkerPool
from onetrunk.training.held_out_rows import HeldOutRows
from onetrunk.utils.typing import Array

_SPLITS_PER_FEATURE = 20  # Adjacent thresholds are correlated; they act as this many tests.


def add_importances(forest: Forest, held_out: HeldOutRows, workers: WorkerPool) -> Forest:
    """Return `forest` with the importances on `held_out`, or unchanged if that has no rows."""
    if not len(held_out.weights):
        return forest
    gains = compute_held_out_gains(forest, held_out, workers)
    return replace(forest, importances=normalize_gains(gains))


def compute_held_out_gains(forest: Forest, held_out: HeldOutRows, workers: WorkerPool) -> Array:
    """Return the weighted sum of the gains of the trees' splits, features x targets."""
    schema = forest.trees[0].schema
    feature_count, target_count = len(schema.columns), len(schema.targets)
    # About the largest G statistic among all candidate splits, if no feature is informative.
    class_count = max(2, int(np.count_nonzero(forest.trees[0].values[0])))
    null_statistic = 2 * math.log(_SPLITS_PER_FEATURE * feature_count) + class_count - 2

    def compute_tree_gains(index: int) -> Array:
        tree, gains = forest.trees[index], np.zeros((feature_count, target_count))
        sums, weights = np.zeros(tree.values.shape), np.zeros((len(tree.nodes), target_count))
        sum_node_targets(
            tree.nodes,
            held_out.X_encoded,
            held_out.y_encoded,
            held_out.weights,
            np.flatnonzero(held_out.is_held_out[index]),
            schema.output_offsets,
            schema.targets[0].has_categories,
            sums,
            weights,
        )
        predictions = tree.compute_predictions()
        add_split_gains(
            tree.nodes, predictions, sums, weights, schema.output_offsets, null_statistic, gains
        )
        return forest.weights[index] * gains

    tree_indices, work = range(len(forest.trees)), held_out.is_held_out.size
    return np.sum(workers.map_threads(compute_tree_gains, tree_indices, work), axis=0)
