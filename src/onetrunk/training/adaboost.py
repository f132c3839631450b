"""AdaBoost over C4.5 trees, by reweighting: Freund's and Breiman's AdaBoost.M1, and SAMME."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from onetrunk.engine.tree.node_array import TOLERANCE
from onetrunk.model.forest import Forest
from onetrunk.model.tree import Tree
from onetrunk.parallel.worker_pool import WorkerPool
from onetrunk.training.training_set import TrainingSet
from onetrunk.training.tree_builders import C45TreeBuilder, sample_seed
from onetrunk.utils.typing import Array


def boost_trees(
    builder: C45TreeBuilder,
    training_set: TrainingSet,
    rng: np.random.Generator,
    workers: WorkerPool,
    row_mask: Array,
    *,
    round_count: int,
    algorithm: str,
    laplace: bool,
) -> tuple[Forest, Array]:
    """Run up to `round_count` rounds on `row_mask`. Return the forest and each tree's error."""
    target, rows = training_set.targets, np.flatnonzero(row_mask)
    X_encoded = np.ascontiguousarray(training_set.X_encoded[rows])
    true_classes, total_weight = (
        (np.arange(len(rows)), target.labels[rows]),
        target.weights[rows].sum(),
    )
    class_count = int(np.count_nonzero(target.sum_by_class()))
    row_factors = row_mask.astype(float)
    trees, tree_weights, errors = list[Tree](), list[float](), list[float]()
    for _ in workers.track_progress(range(round_count), round_count, "tree"):
        tree = Tree(
            *builder.build_tree(row_factors, sample_seed(rng), workers), training_set.schema
        )
        voter = Forest.from_trees([tree], step="vote", laplace=laplace)
        error_rows = rows[voter.sum_predictions(X_encoded, workers)[true_classes] == 0]
        error = float((row_factors * target.weights)[error_rows].sum() / total_weight)
        tree_weight = _compute_tree_weight(error, class_count, algorithm)
        if tree_weight is not None or not trees:  # the first tree is always kept
            trees.append(tree)
            tree_weights.append(1.0 if tree_weight is None else tree_weight)
            errors.append(error)
        if tree_weight is None:
            break
        # The total weight stays constant, since leaf sizes and pruning read weights as counts.
        row_factors[error_rows] *= math.exp(tree_weight)
        row_factors *= total_weight / (row_factors * target.weights).sum()
    return _combine_trees(trees, np.array(tree_weights), laplace), np.array(errors)


def compute_staged_scores(forest: Forest, X_encoded: Array, workers: WorkerPool) -> Iterator[Array]:
    """Yield the scores of a boosted `forest` after each round."""
    X_encoded = np.ascontiguousarray(X_encoded)
    vote_totals = np.zeros((len(X_encoded), forest.trees[0].values.shape[1]))
    for index, tree in enumerate(forest.trees):
        weights = forest.weights[[index]]
        voter = replace(forest, trees=[tree], weights=weights)
        vote_totals += voter.sum_predictions(X_encoded, workers)
        if index or len(forest.trees) == 1:
            yield forest.apply_link(vote_totals)
        else:
            yield _combine_trees([tree], weights, forest.laplace).compute_scores(X_encoded, workers)


def _combine_trees(trees: list[Tree], weights: Array, laplace: bool) -> Forest:
    """Return the softmax of the trees' votes. A single tree keeps its own probabilities."""
    if len(trees) == 1:
        return Forest(trees, weights, "answer", "mean", laplace)
    return Forest(trees, weights, "vote", "softmax", laplace)


def _compute_tree_weight(error: float, class_count: int, algorithm: str) -> float | None:
    """Return the vote weight of a tree with the weighted `error`, or None if boosting must stop."""
    max_error_odds = class_count - 1 if algorithm == "samme" else 1
    if not TOLERANCE <= error <= max_error_odds / (max_error_odds + 1) - TOLERANCE:
        return None
    return math.log(max_error_odds * (1 - error) / error) / (2 if algorithm == "breiman" else 1)
