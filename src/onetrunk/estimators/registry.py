"""The estimator classes by their `--learner` names. Importing this module imports none of them."""

from dataclasses import dataclass
from typing import Any

import onetrunk
from onetrunk.exceptions import ParameterError


@dataclass(frozen=True)
class LearnerTags:
    """The capabilities of the estimators that one `--learner` name selects."""

    supports_regression: bool = False
    supports_multi_target: bool = False
    is_time_series: bool = False


# Class names: the classifier, then the regressor if there is one.
LEARNERS: dict[str, tuple[str, ...]] = {
    "scorecard": ("TrunkScorecardClassifier", "TrunkScorecardRegressor"),
    "trunk-boosting": ("TrunkBoostingClassifier", "TrunkBoostingRegressor"),
    "trunk-forest": ("TrunkForestClassifier",),
    "pctbagging": ("PCTBaggingClassifier",),
    "consolidated": ("ConsolidatedTreeClassifier",),
    "c45": ("C45Classifier",),
    "rules": ("C45RulesClassifier",),
    "bagging": ("BaggedTreesClassifier",),
    "boosting": ("BoostedTreesClassifier",),
    "random-trees": ("RandomTreesClassifier",),
    "clustering-tree": ("ClusteringTreeClassifier", "ClusteringTreeRegressor"),
    "clustering-forest": ("ClusteringForestClassifier", "ClusteringForestRegressor"),
    "tclass": ("TClassClassifier",),
}
DEFAULT_LEARNER = "scorecard"

_MULTI_TARGET_LEARNERS = ("clustering-tree", "clustering-forest")
_TIME_SERIES_LEARNERS = ("tclass",)


def get_learner_tags(name: str) -> LearnerTags:
    """Return the tags of the learner `name`. Raise `ParameterError` if it is not in `LEARNERS`."""
    if name not in LEARNERS:
        raise ParameterError(f"no learner is called {name!r}: choose from {', '.join(LEARNERS)}")
    return LearnerTags(
        supports_regression=len(LEARNERS[name]) > 1,
        supports_multi_target=name in _MULTI_TARGET_LEARNERS,
        is_time_series=name in _TIME_SERIES_LEARNERS,
    )


def create_estimator(name: str, *, is_regression: bool = False, **parameters: Any) -> Any:
    """Construct the classifier, or the regressor, of the learner `name` with `parameters`.

    Raise `ParameterError` for an unknown learner or parameter name, and for `is_regression=True`
    if the learner has no regressor.
    """
    if not get_learner_tags(name).supports_regression and is_regression:
        raise ParameterError(f"the learner {name!r} does not support regression")
    estimator = get_estimator_class(LEARNERS[name][1 if is_regression else 0])()
    if unknown_names := parameters.keys() - estimator.get_params().keys():
        raise ParameterError(f"{type(estimator).__name__} has no parameter {min(unknown_names)!r}")
    return estimator.set_params(**parameters)


def find_learners_with_parameter(parameter_name: str, is_regression: bool) -> list[str]:
    """Return the names of the learners whose regressor, or classifier, has `parameter_name`."""
    return [
        name
        for name in LEARNERS
        if get_learner_tags(name).supports_regression or not is_regression
        if parameter_name in create_estimator(name, is_regression=is_regression).get_params()
    ]


def get_estimator_class(class_name: str) -> Any:
    """Return the public estimator class `class_name`."""
    return getattr(onetrunk, class_name)


def find_estimator_class(class_name: str) -> Any:
    """Return the estimator class `class_name`, or None if no learner has such a class."""
    is_registered = any(class_name in class_names for class_names in LEARNERS.values())
    return get_estimator_class(class_name) if is_registered else None
