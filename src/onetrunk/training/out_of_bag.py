"""Score each training row with the trees whose resamples exclude it."""

from dataclasses import replace

import numpy as np

from onetrunk.model.fitted_model import FittedModel
from onetrunk.model.forest import Forest
from onetrunk.parallel.worker_pool import WorkerPool
from onetrunk.training.training_set import TrainingSet
from onetrunk.utils.typing import Array


def add_out_of_bag_scores(
    model: FittedModel, training_set: TrainingSet, resample_counts: Array, workers: WorkerPool
) -> FittedModel:
    """Return `model` with its `oob_score` and `oob_probabilities`."""
    forest, (decoder,) = model.predictor, model.class_decoders
    assert isinstance(forest, Forest)
    target, X_encoded = training_set.targets, np.ascontiguousarray(training_set.X_encoded)
    totals = np.zeros((len(X_encoded), len(target.column.categories)))
    for tree, counts in zip(forest.trees, resample_counts, strict=True):
        is_out_of_bag, single_tree = counts == 0, replace(forest, trees=[tree], weights=np.ones(1))
        totals[is_out_of_bag] += single_tree.sum_predictions(X_encoded[is_out_of_bag], workers)

    is_scored = totals.any(axis=1)
    scores = totals[is_scored] / totals[is_scored].sum(axis=1, keepdims=True)
    is_correct = decoder.decision_rule.select_classes(scores) == target.labels[is_scored]
    accuracy = float(np.average(is_correct, weights=target.sample_weights[is_scored]))
    probabilities = np.full((target.input_row_count, len(decoder.classes)), np.nan)
    probabilities[target.row_indices[is_scored]] = decoder.compute_probabilities(scores)
    return replace(model, oob_score=accuracy, oob_probabilities=probabilities)
