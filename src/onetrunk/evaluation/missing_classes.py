"""Let a classifier fit a training set that lacks some of the table's classes."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier

from onetrunk.data.schema import format_category
from onetrunk.data.targets import as_target_frame
from onetrunk.estimators.base import BaseTreeEstimator
from onetrunk.utils.typing import Array


def adapt_to_training_rows(estimator: Any, y: Any, rows: Array, sample_weight: Array | None) -> Any:
    """Return `estimator`, with the parameters reset that refer to classes of `y` outside `rows`.

    Another library's classifier is replaced by a constant one if `rows` have a single class.
    """
    if not is_classifier(estimator) or (frame := as_target_frame(y)).shape[1] > 1:
        return estimator
    codes, labels = pd.factorize(frame.iloc[:, 0])
    weights = np.ones(len(codes)) if sample_weight is None else sample_weight
    is_present = np.bincount(1 + codes[rows], weights[rows], 1 + len(labels))[1:] > 0
    if is_present.all():
        return estimator
    has_one_class = is_present.sum() == 1
    if not isinstance(estimator, BaseTreeEstimator):
        return DummyClassifier() if has_one_class else estimator
    absent_names, parameters = (
        set(map(format_category, labels[~is_present])),
        estimator.get_params(),
    )
    changes = dict[str, Any](cutoff=None, cost_ratio=None) if has_one_class else {}
    if (positive := parameters.get("positive_class")) is not None and format_category(
        positive
    ) in absent_names:
        changes["positive_class"] = None
    if isinstance(class_weight := parameters.get("class_weight"), dict):
        changes["class_weight"] = {
            label: weight
            for label, weight in class_weight.items()
            if format_category(label) not in absent_names
        }
    return estimator.set_params(**{name: changes[name] for name in changes.keys() & parameters})
