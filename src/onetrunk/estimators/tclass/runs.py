"""Step 4 of TClass: fit one run (a segmentation and a classifier), and combine several runs."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone

from onetrunk.estimators.tclass.description import RunDescription
from onetrunk.estimators.tclass.extraction import EventExtractor, Extraction
from onetrunk.estimators.tclass.segmentation import Segmentation, SegmentationBuilder
from onetrunk.parallel.worker_pool import WorkerPool
from onetrunk.utils.typing import Array


class Run(NamedTuple):
    """A segmentation, and the classifier that was fitted on its features."""

    segmentation: Segmentation
    estimator: BaseEstimator


class TClassState(NamedTuple):
    """The complete fitted state of a `TClassClassifier`."""

    extractor: EventExtractor
    target_name: str
    classes: Array
    runs: list[Run]
    description: RunDescription | None


class RunInputs(NamedTuple):
    """The arguments that all runs of one fit share."""

    builder: SegmentationBuilder
    trial_count: int
    feature_fraction: float
    estimator: BaseEstimator
    y: Array
    fit_params: dict[str, Array]


def fit_run(inputs: RunInputs, seed: int) -> Run:
    """Build a segmentation and fit a clone of `inputs.estimator`, both seeded from `seed`."""
    rng, estimator, builder = np.random.default_rng(seed), clone(inputs.estimator), inputs.builder
    segmentation = builder.build_segmentation(inputs.trial_count, rng, inputs.feature_fraction)
    seed_names = [name for name in estimator.get_params() if name.split("__")[-1] == "random_state"]
    estimator.set_params(**{name: int(rng.integers(2**31)) for name in seed_names})
    estimator.fit(segmentation.transform(builder.extraction), inputs.y, **inputs.fit_params)
    return Run(segmentation, estimator)


def predict_runs(
    runs: list[Run], classes: Array, extraction: Extraction, workers: WorkerPool
) -> tuple[Array, Array]:
    """Return each series' predicted class, and its probabilities (series x classes)."""

    def predict_run(run: Run) -> Array:
        """Return the run's one-hot votes and its probabilities, as 2 x series x classes."""
        X = np.ascontiguousarray(run.segmentation.transform(extraction))
        outputs = np.array([np.asarray(run.estimator.predict(X))[:, None] == classes] * 2, float)
        if hasattr(run.estimator, "predict_proba"):
            class_indices = pd.Index(classes).get_indexer(run.estimator.classes_)
            outputs[1][:, class_indices] = run.estimator.predict_proba(X)
        return outputs

    work = len(runs) * extraction.series_count * runs[0].segmentation.feature_count
    votes, probabilities = np.sum(workers.map_threads(predict_run, runs, work), axis=0)
    if len(runs) == 1:
        return classes[votes.argmax(axis=1)], probabilities
    # The mean probability adds less than one vote to a class, so it only breaks ties.
    vote_fractions = (votes + probabilities / len(runs)) / (len(runs) + 1)
    return classes[vote_fractions.argmax(axis=1)], vote_fractions


def compute_event_importances(runs: list[Run]) -> dict[str, float]:
    """Return the runs' mean nonzero feature importances, in descending order.

    The regions of one kind of event in one channel are summed.
    """
    totals: dict[str, float] = defaultdict(float)
    for segmentation, estimator in runs:
        names = segmentation.global_names + [
            f"{feature.kind_name} of {feature.channel_name}"
            for feature in segmentation.region_features.values()
        ]
        importances = getattr(estimator, "feature_importances_", ())
        for name, importance in zip(names, importances, strict=False):
            totals[name] += float(importance) / len(runs)
    return {name: totals[name] for name in sorted(totals, key=lambda n: -totals[n]) if totals[name]}
