"""Select `trunk_size="auto"` by cross-validating the readable trunk sizes."""

import math
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from sklearn.base import clone

from onetrunk.training.training_set import TrainingSet
from onetrunk.utils.statistics import (
    compute_mean_and_error,
    find_last_within_error,
    shuffle_stratified,
)
from onetrunk.utils.typing import Array

if TYPE_CHECKING:
    from onetrunk.estimators.ensemble.trunk_base import BaseTrunkClassifier

_FOLD_COUNT = 5
_MAX_TEST_ROWS = 10_000  # no further fold is evaluated once this many rows have been tested


def get_readable_trunk_sizes(priority: str) -> list[int]:
    """Return the split counts, or level counts, of the trunks that are small enough to read."""
    return [0, 1, 2, 3] if priority == "level" else [0, 1, 2, 3, 5, 8]


def select_trunk_size(
    estimator: BaseTrunkClassifier, training_set: TrainingSet, resample_count: int, seed: int
) -> int:
    """Return the largest readable size whose accuracy is within one standard error of the best."""
    target, X_encoded = training_set.targets, training_set.X_encoded
    sizes = get_readable_trunk_sizes(estimator.priority)
    if not (test_folds := _create_test_folds(target.labels, seed)):
        return sizes[-1]
    class_names = np.array(list(target.column.codes), object)
    y = pd.Series(pd.Categorical.from_codes(target.labels, class_names))
    candidate = clone(estimator).set_params(
        categorical_features=np.flatnonzero(training_set.schema.category_counts >= 0).tolist(),
        n_estimators=resample_count,
        random_state=seed,
        verbose=0,
    )
    tested_rows, means_and_errors = np.concatenate(test_folds), []
    for size in estimator.workers.track_progress(sizes, len(sizes), "trunk"):
        fold_predictions = []
        for test_rows in test_folds:
            weights = target.sample_weights.copy()
            weights[test_rows] = 0  # `fit` ignores rows of zero weight
            candidate.set_params(trunk_size=size).fit(X_encoded, y, sample_weight=weights)
            fold_predictions.append(candidate.predict(X_encoded[test_rows]))
        is_correct = np.concatenate(fold_predictions) == class_names[target.labels[tested_rows]]
        means_and_errors.append(compute_mean_and_error(is_correct, target.weights[tested_rows]))
    return sizes[find_last_within_error(*np.transpose(means_and_errors))]


def _create_test_folds(labels: Array, seed: int) -> list[Array]:
    """Return the row indices of stratified test folds. The only row of a class is in none."""
    order = shuffle_stratified(labels, seed)
    order = order[np.bincount(labels)[labels[order]] > 1]
    fold_count = min(_FOLD_COUNT, len(order), math.ceil(_MAX_TEST_ROWS * _FOLD_COUNT / len(labels)))
    return [order[fold::_FOLD_COUNT] for fold in range(fold_count)]
