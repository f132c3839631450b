"""Boost for a fixed number of rounds, or on several folds until their held-out loss rises."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from onetrunk.engine.boosting.state import KernelParams, allocate_state
from onetrunk.engine.boosting.tree_format import TILE_ROWS, TreeArrays
from onetrunk.losses.objectives import Loss
from onetrunk.parallel.thread_team import ThreadTeam
from onetrunk.parallel.worker_pool import WorkerPool, raise_if_cancelled
from onetrunk.training.boosting.booster import Booster, concatenate_trees
from onetrunk.training.boosting.features import BinnedFeatures
from onetrunk.utils.typing import Array

MAX_STEP = 4.0  # of a leaf under a nonlinear link, where a Newton step can be far too long
# A mean of several folds' trees has less variance than one fold's, so it is best somewhat later.
EXTRA_ROUND_FACTOR = 1.4
_STOPPING_DISTANCE = 3.0  # rounds without improvement, times the learning rate
_MAX_BATCH_ROUNDS, _BATCH_VALUES = 10, 1e8  # a batch takes at most a few tenths of a second
_MIN_THREAD_ROWS = 4 * TILE_ROWS


@dataclass(frozen=True)
class BoostingParams:
    """The estimator's parameters of the same names."""

    n_estimators: int
    learning_rate: float
    max_leaf_nodes: int
    max_depth: int | None
    min_samples_leaf: float
    max_features: float
    subsample: float
    max_bins: int
    l2_regularization: float
    early_stopping: bool
    init: str


class BoostingResult(NamedTuple):
    trees: TreeArrays  # of all folds, each with values for a model of its own
    fold_count: int
    held_out_scores: Array | None  # (outputs, held-out rows), in the order of the folds


def run_boosting(
    features: BinnedFeatures,
    y: Array,
    weights: Array,
    initial_scores: Array,
    loss: Loss,
    folds: list[Array],
    params: BoostingParams,
    rng: np.random.Generator,
    workers: WorkerPool,
) -> BoostingResult:
    """Boost without each fold's rows in turn, in step; or on all rows if there is no fold."""
    work = features.bins.size * len(y)
    thread_count = min(workers.get_thread_count(work), max(1, len(weights) // _MIN_THREAD_ROWS))
    boosters = []
    for held_out in folds or [np.empty(0, int)]:
        fold_weights, scores = (
            weights.astype(np.float32),
            np.broadcast_to(initial_scores, y.shape).copy(),
        )
        fold_weights[held_out] = 0
        state = allocate_state(
            features.bins,
            features.records,
            y,
            fold_weights,
            scores,
            params.max_leaf_nodes,
            thread_count,
        )
        boosters.append(Booster(state, _create_kernel_params(params, loss, rng)))

    batch_rounds = int(np.clip(_BATCH_VALUES // work, 1, _MAX_BATCH_ROUNDS))
    starts = range(0, params.n_estimators, batch_rounds)
    stopping = _EarlyStopping(boosters, folds, loss, weights) if folds else None
    min_wait = math.ceil(_STOPPING_DISTANCE / params.learning_rate / batch_rounds)
    with ThreadTeam(thread_count) as team:
        for start in workers.track_progress(starts, len(starts), "batch"):
            for booster in boosters:
                raise_if_cancelled()
                booster.run_rounds(min(batch_rounds, params.n_estimators - start), team)
            if stopping and stopping.should_stop(min_wait):
                break
    kept_count = stopping.kept_batch_count if stopping else None
    trees = concatenate_trees(b for booster in boosters for b in booster.batches[:kept_count])
    return BoostingResult(trees, len(boosters), stopping.best_scores if stopping else None)


def _create_kernel_params(
    params: BoostingParams, loss: Loss, rng: np.random.Generator
) -> KernelParams:
    return KernelParams(
        loss=loss.kind,
        quantile=float(loss.quantile),
        learning_rate=float(params.learning_rate),
        max_depth=int(params.max_leaf_nodes if params.max_depth is None else params.max_depth),
        min_leaf_rows=float(params.min_samples_leaf),
        l2=float(params.l2_regularization),
        max_step=math.inf if loss.link == "identity" else MAX_STEP,
        feature_fraction=float(params.max_features),
        row_fraction=float(params.subsample),
        seed=int(rng.integers(2**31)),
    )


class _EarlyStopping:
    """Tracks the loss of the held-out rows of all folds together, which is less noisy."""

    def __init__(
        self, boosters: list[Booster], folds: list[Array], loss: Loss, weights: Array
    ) -> None:
        self._pairs, self._loss = list(zip(boosters, folds, strict=True)), loss
        rows = np.concatenate(folds)
        self._y, self._weights = boosters[0].state.y.take(rows, axis=1), weights[rows]
        self._best_loss, self._best_count, self._batch_count = math.inf, 1, 0
        self.best_scores = self._collect_scores()

    @property
    def kept_batch_count(self) -> int:
        return round(self._best_count * (EXTRA_ROUND_FACTOR if len(self._pairs) > 1 else 1))

    def should_stop(self, min_wait: int) -> bool:
        """Record the latest batch. `min_wait` is how many must pass without improvement."""
        self._batch_count += 1
        scores = self._collect_scores()
        loss = (self._loss.compute_row_losses(self._y, scores) * self._weights).sum()
        if loss < self._best_loss:
            self._best_loss, self._best_count, self.best_scores = loss, self._batch_count, scores
        return self._batch_count >= max(self._best_count + min_wait, self.kept_batch_count)

    def _collect_scores(self) -> Array:
        return np.hstack([booster.state.scores.take(rows, axis=1) for booster, rows in self._pairs])
