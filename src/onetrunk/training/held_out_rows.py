"""Sample the rows on which the trees of an ensemble are validated."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from onetrunk.data.targets import ClassTarget, TargetTable
from onetrunk.engine.prediction.predictor import as_contiguous
from onetrunk.training.training_set import EncodedDataset
from onetrunk.utils.typing import Array

_MAX_ROW_COUNT = 8_000


@dataclass(frozen=True)
class HeldOutRows:
    """A sample of the training rows that at least one tree was not fitted to."""

    X_encoded: Array  # rows x features, C-contiguous
    y_encoded: Array  # rows x targets: class indices or numbers, with NaN for a missing value
    weights: Array  # Each class that has a row here has its total weight in a mean resample.
    is_held_out: Array  # trees x rows
    coverage: float  # the fraction of a mean resample's weight that `weights` represents

    @classmethod
    def from_resamples(
        cls,
        dataset: EncodedDataset[ClassTarget] | EncodedDataset[TargetTable],
        resample_counts: Array,
    ) -> Self:
        """Sample the out-of-bag rows. Classes get equal quotas, so a rare one keeps its rows."""
        targets = dataset.targets
        if isinstance(targets, ClassTarget):
            strata, y_encoded = targets.labels, targets.labels[:, None]
        else:
            strata, y_encoded = np.zeros(len(targets.weights), np.intp), targets.y_encoded
        rows = _sample_strata(np.flatnonzero(~resample_counts.all(axis=0)), strata)
        totals = np.bincount(strata, targets.weights * resample_counts.mean(axis=0))
        sampled_totals = np.bincount(strata[rows], targets.weights[rows], len(totals))
        weights = targets.weights[rows] * totals[strata[rows]] / sampled_totals[strata[rows]]
        return cls(
            as_contiguous(dataset.X_encoded[rows]),
            as_contiguous(y_encoded[rows]),
            weights,
            resample_counts.take(rows, axis=1) == 0,
            float(weights.sum() / totals.sum()),
        )


def _sample_strata(rows: Array, strata: Array) -> Array:
    """Return about `_MAX_ROW_COUNT` of `rows` at most, with the same limit for each stratum."""
    if len(rows) <= _MAX_ROW_COUNT:
        return rows
    sizes = np.bincount(strata[rows])
    rates = _MAX_ROW_COUNT / np.count_nonzero(sizes) / np.maximum(sizes, 1)
    return rows[np.random.default_rng(0).random(len(rows)) < rates[strata[rows]]]
