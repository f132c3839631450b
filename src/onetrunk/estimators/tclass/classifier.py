"""The scikit-learn classifier for Kadous's TClass."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, clone, is_classifier
from sklearn.utils.validation import has_fit_parameter

from onetrunk.data.time_series import get_series_ids
from onetrunk.estimators.base import TabularEstimator
from onetrunk.estimators.registry import LEARNERS, create_estimator, get_learner_tags
from onetrunk.estimators.tclass.base import PUBLISHED_TRIAL_COUNT, TRIAL_COUNT, BaseTClassEstimator
from onetrunk.estimators.tclass.description import RunDescription, find_readable_structure
from onetrunk.estimators.tclass.runs import (
    Run,
    RunInputs,
    TClassState,
    compute_event_importances,
    fit_run,
    predict_runs,
)
from onetrunk.estimators.tclass.serialization import state_from_document, state_to_document
from onetrunk.exceptions import ParameterError
from onetrunk.model.class_labels import make_prediction_frame, sort_classes
from onetrunk.utils.param_validation import (
    POSITIVE_FRACTION,
    Constraint,
    instance_of,
    integer_range,
    parameter,
    validate_parameters,
    with_parameters,
)
from onetrunk.utils.typing import Array

_ENSEMBLE_TRIAL_COUNT = 30
_MIN_SAMPLED_CHANNELS = (
    4  # each of several runs samples as many features as this many channels have
)
_MAX_PRINTED_IMPORTANCES = 10
_CLASSIFIER = Constraint(
    lambda value: isinstance(value, BaseEstimator) and is_classifier(value),
    "a scikit-learn classifier",
)


@with_parameters
class TClassClassifier(ClassifierMixin, BaseTClassEstimator):
    """Classify time series by their events, such as peaks, rises and plateaus (Kadous's TClass).

    Events are extracted once. Each run selects its own regions of events by random search, as
    `TClassTransformer` does, and fits a clone of `estimator` on their features. The runs then
    vote. For a single run of a tree, a rule list or a trunk, `export_text` prints the model as
    conditions on events.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    estimators_ : list of estimators
        The fitted classifier of each run.
    n_channels_in_ : int
        Number of channels seen during `fit`.

    See Also
    --------
    TClassTransformer : The feature extraction alone.
    draw_events : Plots a single run's splits on example series.
    read_series : Reads time series from a file.

    Examples
    --------
    >>> from onetrunk import TClassClassifier, make_cylinder_bell_funnel
    >>> X, y = make_cylinder_bell_funnel(20, random_state=0)
    >>> model = TClassClassifier(n_runs=3, random_state=0).fit(X, y)
    >>> model.score(*make_cylinder_bell_funnel(20, random_state=1)) > 0.9
    True
    """

    estimator: BaseEstimator | str | None = parameter(
        None,
        None,
        _CLASSIFIER,
        *(name for name in LEARNERS if not get_learner_tags(name).is_time_series),
        doc="""The classifier that each run fits: any scikit-learn classifier, or a learner name
        such as "c45" or "rules". None selects `BoostedTreesClassifier(n_estimators=10,
        max_features="sqrt", criterion="gain", thresholds="midpoint", calibrate=False)`.""",
    )
    estimator_params: dict[str, Any] | None = parameter(
        None,
        None,
        instance_of("a dict", dict),
        doc="Parameters to set on `estimator`. Each run overrides its `random_state`.",
    )
    n_runs: int = parameter(
        11,
        integer_range(1, 10_000),
        doc="Number of runs that vote.",
    )
    n_trials: int | str = parameter(
        "auto",
        "auto",
        TRIAL_COUNT,
        doc="""Number of random sets of centroids to evaluate for each channel and kind of event.
        "auto" is 1,000 for a single run, and 30 for several runs, which benefit from diversity.""",
    )
    max_features: float | str = parameter(
        "auto",
        "auto",
        POSITIVE_FRACTION,
        doc="""Fraction, in (0, 1], that each run samples of the global features and of the
        (channel, kind of event) pairs. "auto" is 1 for a single run, and otherwise `min(1, max(4,
        sqrt(n_channels)) / n_channels)`.""",
    )

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the runs.

        Parameters
        ----------
        X : array-like or list of array-like
            An array of shape (n_series, n_channels, n_frames) or (n_series, n_frames); a list of
            arrays of shape (n_channels, n_frames) or (n_frames,), whose lengths may differ; a
            list of data frames with one column for each channel; or one such data frame with a
            (series, time) index. NaN is a missing value.
        y : array-like of shape (n_series,)
            Class labels. Series with a missing label are ignored.
        sample_weight : array-like of shape (n_series,), default=None
            Weight of each series. Series with a weight of 0 are ignored.

        Returns
        -------
        self : TClassClassifier
            The fitted classifier.
        """
        validate_parameters(self)
        estimator = self._make_base_estimator()
        if sample_weight is not None and not has_fit_parameter(estimator, "sample_weight"):
            raise ParameterError(f"{type(estimator).__name__} does not support sample_weight")
        builder = self._make_segmentation_builder(X, y, sample_weight)
        target = builder.classes
        class_codes, classes = sort_classes(target.column, np.unique(target.labels))
        class_indices = np.zeros(class_codes.max() + 1, np.intp)
        class_indices[class_codes] = np.arange(len(class_codes))
        inputs = RunInputs(
            builder,
            self._resolve_trial_count(),
            self._resolve_feature_fraction(len(builder.extractor.channels)),
            estimator,
            y=classes[class_indices[target.labels]],
            fit_params={} if sample_weight is None else {"sample_weight": target.weights},
        )
        seeds = self._create_rng().integers(2**62, size=self.n_runs).tolist()
        runs, description = self.workers.map_tasks(fit_run, inputs, seeds, "run"), None
        if structure := find_readable_structure([run.estimator for run in runs]):
            description = RunDescription.from_training_events(
                runs[0].segmentation, structure, builder.extraction
            )
        self._set_state(
            TClassState(builder.extractor, target.column.name, classes, runs, description)
        )
        return self

    def _make_base_estimator(self) -> BaseEstimator:
        estimator, parameters = self.estimator, self.estimator_params or {}
        if estimator is None:
            estimator = create_estimator(
                "boosting",
                n_estimators=10,
                max_features="sqrt",
                criterion="gain",
                thresholds="midpoint",
                calibrate=False,  # The runs are combined by their votes.
            )
        elif isinstance(estimator, str):
            estimator = create_estimator(estimator)
        if unknown_names := parameters.keys() - estimator.get_params().keys():
            raise ParameterError(
                f"estimator_params: {type(estimator).__name__} has no parameter "
                f"{min(unknown_names, key=str)!r}"
            )
        return clone(estimator).set_params(**parameters)

    def _resolve_trial_count(self) -> int:
        if not isinstance(self.n_trials, str):
            return self.n_trials
        return PUBLISHED_TRIAL_COUNT if self.n_runs == 1 else _ENSEMBLE_TRIAL_COUNT

    def _resolve_feature_fraction(self, channel_count: int) -> float:
        if not isinstance(self.max_features, str):
            return self.max_features
        if self.n_runs == 1:
            return 1.0
        return max(_MIN_SAMPLED_CHANNELS, channel_count**0.5) / channel_count

    def _set_state(self, state: TClassState) -> None:
        self.classes_, self.runs_, self.description_ = state.classes, state.runs, state.description
        self._set_input_attributes(state.extractor, state.target_name)

    @property
    def estimators_(self) -> list[BaseEstimator]:
        """The fitted classifier of each run."""
        self.check_fitted()
        return [run.estimator for run in self.runs_]

    def _predict_with_probabilities(self, X: Any) -> tuple[Array, Array]:
        extraction = self.extract_events(X)
        return predict_runs(self.runs_, self.classes_, extraction, self.workers)

    def predict(self, X: Any) -> Array:
        """Predict the class with the most votes.

        A tie goes to the larger summed probability, then to the first class.

        Parameters
        ----------
        X : array-like or list of array-like
            The series, in any format that `fit` accepts.

        Returns
        -------
        y_pred : ndarray of shape (n_series,)
            The predicted labels.
        """
        return self._predict_with_probabilities(X)[0]

    def predict_proba(self, X: Any) -> Array:
        """Predict each class's fraction of the votes.

        The runs' mean probability counts as one additional vote. With `n_runs=1`, the result is
        that run's probabilities.

        Parameters
        ----------
        X : array-like or list of array-like
            The series, in any format that `fit` accepts.

        Returns
        -------
        probabilities : ndarray of shape (n_series, n_classes)
            The columns follow `classes_`.
        """
        return self._predict_with_probabilities(X)[1]

    def predict_frame(self, X: Any) -> pd.DataFrame:
        """Predict the classes and the probabilities as a data frame.

        Parameters
        ----------
        X : array-like or list of array-like
            The series, in any format that `fit` accepts.

        Returns
        -------
        frame : pandas.DataFrame
            The columns `prediction` and `p_<class>`, indexed by series id if `read_series` read
            `X` from a long table.
        """
        y_pred, probabilities = self._predict_with_probabilities(X)
        return make_prediction_frame(y_pred, probabilities, self.classes_, get_series_ids(X))

    def event_importances(self) -> pd.Series:
        """Return the runs' mean feature importances.

        Returns
        -------
        importances : pandas.Series of float
            The nonzero importances of the global features, and of each kind of event in each
            channel, in descending order. Empty if `estimator` has no `feature_importances_`.
        """
        self.check_fitted()
        return pd.Series(compute_event_importances(self.runs_), dtype=float)

    def measures(self) -> dict[str, float]:
        """Return statistics of the model's size.

        Returns
        -------
        measures : dict of str to float
            `NumRuns`, and the means over the runs of `NumColumns`, `NumRegions` and the
            estimator's own `measures()`.
        """
        self.check_fitted()
        by_run = pd.DataFrame([_compute_run_measures(run) for run in self.runs_])
        return {"NumRuns": len(by_run)} | by_run.mean().to_dict()

    def export_text(self) -> str:
        """Format the model as text.

        Returns
        -------
        text : str
            A single run's tree, trunk or rules, as conditions on events. For any other model,
            the ten largest `event_importances()`.
        """
        self.check_fitted()
        if self.description_:
            return str(self.description_)
        run_count = len(self.runs_)
        lines = [
            f"{run_count} run{'s' * (run_count > 1)} of {type(self.runs_[0].estimator).__name__}. "
            "For a readable model, set estimator=c45 and n_runs=1."
        ]
        if len(importances := self.event_importances().head(_MAX_PRINTED_IMPORTANCES)):
            lines += ["", "Most important features:"]
            lines += [f"{importance:7.1%}  {name}" for name, importance in importances.items()]
        return "\n".join(lines)

    def _to_document(self) -> dict[str, Any]:
        return state_to_document(
            TClassState(
                self.extractor_, self.target_name_, self.classes_, self.runs_, self.description_
            )
        )

    def _from_document(self, document: dict[str, Any]) -> None:
        self._set_state(state_from_document(document, self._make_extractor))


def _compute_run_measures(run: Run) -> dict[str, float]:
    segmentation, estimator = run
    return {
        "NumColumns": segmentation.feature_count,
        "NumRegions": len(segmentation.region_features),
        **(estimator.measures() if isinstance(estimator, TabularEstimator) else {}),
    }
