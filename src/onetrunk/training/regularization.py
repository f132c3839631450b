"""Truncate and shrink the trees of a random forest, as far as its out-of-bag log loss allows."""

from dataclasses import replace

import numpy as np

from onetrunk.engine.tree.editing import compact_tree
from onetrunk.engine.tree.held_out_paths import add_probability_changes
from onetrunk.engine.tree.node_array import LEAF, NODE, FlatTree
from onetrunk.engine.tree.shrinkage import sum_row_counts
from onetrunk.model.forest import Forest
from onetrunk.model.tree import Tree
from onetrunk.parallel.worker_pool import WorkerPool
from onetrunk.training.held_out_rows import HeldOutRows
from onetrunk.utils.typing import Array

# The candidates for "auto".
_MIN_ROW_COUNTS = np.append(0, 2.0 ** np.arange(2, 15))
_SHRINKAGES = np.append(0, 4.0 ** np.arange(-1, 6))
# A trunk is fitted to the out-of-bag rows too, so their loss flatters trees that are little more
# than the trunk. No candidate exceeds this fraction of the training rows.
_MAX_CANDIDATE_FRACTION = 1 / 16

_MIN_COVERAGE = 0.9  # Below this, a class has no out-of-bag rows, and the loss would mislead.
_MIN_PROBABILITY = 1e-6
_LOSS_TOLERANCE = 0.002  # Losses that differ by less than this fraction are tied.
_SIZE_TOLERANCE = 0.25  # A smaller saving does not justify further truncation.
_LOSS_PER_BYTE = 0.01 / 100e6  # 100 MB of nodes must lower the loss by 1%.
_ROWS_PER_TASK = 2_000


def regularize_forest(
    forest: Forest,
    held_out: HeldOutRows,
    min_row_count: float | str,
    shrinkage: float | str,
    training_row_count: int,
    workers: WorkerPool,
) -> tuple[Forest, dict[str, float]]:
    """Return the regularized `forest`, and both values as metrics. Either may be "auto".

    "auto" means 0 for hard voting, and if the out-of-bag rows do not represent the classes.
    """
    for tree in forest.trees:
        sum_row_counts(tree.nodes)
    can_select = forest.step == "answer" and held_out.coverage >= _MIN_COVERAGE
    max_candidate = _MAX_CANDIDATE_FRACTION * training_row_count if can_select else 0

    def get_candidates(value: float | str, grid: Array) -> Array:
        if not isinstance(value, str):
            return np.array([value], float)
        candidates = grid[grid <= max_candidate]
        return candidates if len(candidates) else np.zeros(1)

    min_row_counts = get_candidates(min_row_count, _MIN_ROW_COUNTS)
    # Any shrinkage rules out a probability of 0, but makes every node's prediction dense. That
    # slows prediction and enlarges exports only if there are more than two classes.
    is_binary = np.count_nonzero(forest.trees[0].values[0]) <= 2
    shrinkages = get_candidates(shrinkage, _SHRINKAGES[1:] if is_binary else _SHRINKAGES)
    best = 0, 0
    if len(min_row_counts) * len(shrinkages) > 1:
        losses = _compute_losses(forest, held_out, min_row_counts, shrinkages, workers)
        best = _select_candidate(losses, _compute_byte_counts(forest.trees, min_row_counts))
    min_row_count, shrinkage = float(min_row_counts[best[0]]), float(shrinkages[best[1]])
    trees = [_truncate_tree(tree, min_row_count) for tree in forest.trees]
    metrics = {"MinSamplesSplit": min_row_count, "Shrinkage": shrinkage}
    return replace(forest, trees=trees, shrinkage=shrinkage), metrics


def _select_candidate(losses: Array, byte_counts: Array) -> tuple[int, int]:
    """Return the indices into `losses` of the smallest, then sparsest, forest of the least loss."""
    losses = losses * (1 + _LOSS_PER_BYTE * byte_counts[:, None])
    is_tied = losses <= losses.min() * (1 + _LOSS_TOLERANCE)
    tied_sizes = np.where(is_tied.any(axis=1), byte_counts, np.inf)
    count_index = int((tied_sizes <= tied_sizes.min() * (1 + _SIZE_TOLERANCE)).argmax())
    return count_index, int(is_tied[count_index].argmax())


def _compute_losses(
    forest: Forest,
    held_out: HeldOutRows,
    min_row_counts: Array,
    shrinkages: Array,
    workers: WorkerPool,
) -> Array:
    """Return the out-of-bag log loss of each candidate, `min_row_counts` x `shrinkages`."""

    def compute_batch_losses(start: int) -> Array:
        batch = slice(start, start + _ROWS_PER_TASK)
        labels, masks = (
            held_out.y_encoded[batch, 0].astype(np.int64),
            held_out.is_held_out[:, batch],
        )
        changes = np.zeros((len(labels), len(min_row_counts), len(shrinkages)))
        for tree, mask in zip(forest.trees, masks, strict=True):
            add_probability_changes(
                tree.nodes,
                tree.values,
                float(forest.laplace),
                held_out.X_encoded[batch],
                labels,
                np.flatnonzero(mask),
                min_row_counts,
                shrinkages,
                changes,
            )
        probabilities = changes[:, ::-1].cumsum(axis=1)[:, ::-1] / masks.sum(axis=0)[:, None, None]
        log_probabilities = np.log(probabilities.clip(_MIN_PROBABILITY, 1))
        return -np.einsum("i,ijk->jk", held_out.weights[batch], log_probabilities)

    starts = range(0, len(held_out.weights), _ROWS_PER_TASK)
    losses = workers.map_threads(compute_batch_losses, starts, held_out.is_held_out.size)
    return np.sum(losses, axis=0) / held_out.weights.sum()


def _compute_byte_counts(trees: list[Tree], min_row_counts: Array) -> Array:
    """Return the approximate memory of `trees` after truncation at each of `min_row_counts`."""
    node_counts = np.zeros(len(min_row_counts) + 1)
    for tree in trees:
        levels = np.searchsorted(min_row_counts, tree.nodes["row_count"], side="right")
        node_counts += np.bincount(levels, tree.nodes["child_count"], len(node_counts))
    return node_counts[:0:-1].cumsum()[::-1] * (NODE.itemsize + trees[0].values[0].nbytes)


def _truncate_tree(tree: Tree, min_row_count: float) -> Tree:
    """Return `tree` with a leaf for each unprotected split of fewer than `min_row_count` rows."""
    if min_row_count <= 0:
        return tree
    nodes = tree.nodes.view(np.uint8).copy().view(NODE)  # NumPy would copy field by field.
    nodes["kind"][(nodes["row_count"] < min_row_count) & ~nodes["is_protected"]] = LEAF
    return Tree(*compact_tree(FlatTree(nodes, tree.values)), tree.schema)
