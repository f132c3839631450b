"""The bases of the estimators that have a scorecard: it alone, or with boosted trees."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from onetrunk.data.targets import as_target_series, encode_targets
from onetrunk.estimators.base import TabularEstimator, create_model_property
from onetrunk.estimators.classifier import BaseClassifier
from onetrunk.estimators.fit_steps import create_classifier_model, validate_class_target
from onetrunk.estimators.method_docs import document_arguments
from onetrunk.estimators.parameters import DecisionParameters
from onetrunk.estimators.regressor import BaseRegressor
from onetrunk.estimators.scorecard_parameters import ScorecardParameters, resolve_parameters
from onetrunk.exceptions import DataError, ParameterError
from onetrunk.losses.objectives import (
    BINARY_LOG_LOSS,
    MULTICLASS_LOG_LOSS,
    REGRESSION_LOSSES,
    Loss,
)
from onetrunk.model.boosting.model import BoostedModel
from onetrunk.model.class_labels import sort_classes
from onetrunk.model.fitted_model import FittedModel
from onetrunk.model.scorecard.card import PointScale
from onetrunk.training.categories import drop_unused_categories, pool_rare_categories
from onetrunk.training.decision import create_decision_rule
from onetrunk.training.scorecard.dataset import AdditiveDataset
from onetrunk.training.scorecard.fit import AdditiveFit
from onetrunk.training.scorecard.params import ScorecardParams
from onetrunk.training.training_set import encode_dataset
from onetrunk.utils.param_validation import (
    POSITIVE,
    number_constraint,
    parameter,
    validate_parameter,
    validate_parameters,
    with_parameters,
)
from onetrunk.utils.typing import Array

MAX_CLASSES = 200
_COVERAGE = number_constraint("a fraction in (0, 0.995]", lambda value: 0 < value <= 0.995)


@with_parameters
class BaseScorecard(ScorecardParameters, TabularEstimator):
    """An estimator whose prediction is the inverse link of a sum of scores."""

    scorecard_ = create_model_property(
        "printed_scorecard",
        "Scorecard: The lines. `print` shows them, and `to_frame()` gives a frame.",
    )
    trunk_ = create_model_property(
        "trunk", "Tree: The splits that define the segments; a single leaf if there are none."
    )

    @document_arguments
    def decision_function(self, X: Any) -> Array:
        """Compute the raw score of each row. For a scorecard, it is the sum of the matching lines.

        Returns
        -------
        raw_scores : ndarray of shape (n_samples,) or (n_samples, n_classes)
            The score before the inverse link. For two classes, it is the log odds of
            `classes_[1]`. For more classes, there is a column for each.
        """
        predictor = self.model_.boosting or self.scorecard_
        raw_scores = predictor.compute_raw_scores(self.encode(X), self.workers)
        return raw_scores if raw_scores.shape[1] > 1 else raw_scores[:, 0]

    def _fit_predictor(
        self, dataset: AdditiveDataset, losses: Sequence[Loss], params: ScorecardParams
    ) -> AdditiveFit:
        raise NotImplementedError

    def _fit_dataset(
        self, dataset: AdditiveDataset, losses: Sequence[Loss], sign: int
    ) -> AdditiveFit:
        """Fit, keeping only the category names that the model needs. See `resolve_parameters`."""
        schema, X_encoded = pool_rare_categories(
            dataset.schema, dataset.X_encoded, dataset.counts, str(self.trunk or "")
        )
        dataset = replace(dataset, schema=schema, X_encoded=X_encoded)
        predictor, trunk, loss, intervals = self._fit_predictor(
            dataset, losses, resolve_parameters(self, schema, sign)
        )
        schema = drop_unused_categories(schema, predictor.used_columns)
        if isinstance(predictor, BoostedModel):
            predictor = replace(predictor, scorecard=replace(predictor.scorecard, schema=schema))
        else:
            predictor = replace(predictor, schema=schema)
        return AdditiveFit(predictor, replace(trunk, schema=schema), loss, intervals)


@with_parameters
class BaseScorecardClassifier(DecisionParameters, BaseScorecard, BaseClassifier):
    """A classifier that has a scorecard."""

    positive_class: str | int | float | bool | None = parameter(
        None,
        doc="""The class whose risk the points measure, and that `cutoff` applies to. None means
        the rarer of two classes.""",
    )
    base_points: float = parameter(
        600,
        number_constraint("a number", lambda value: abs(value) < 1e9),
        doc="The points of a row whose odds against the positive class are `base_odds`.",
    )
    base_odds: float = parameter(
        50, POSITIVE, doc="The odds against the positive class at `base_points`."
    )
    points_to_double_odds: float = parameter(
        20, POSITIVE, doc="The points that double the odds against the positive class."
    )

    @document_arguments
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. Weights are relative, unless `weights_are_counts`.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        target = validate_class_target(self, y, sample_weight)
        codes = sort_classes(target.column, np.flatnonzero(target.sum_by_class()))[0]
        classes = tuple(codes.tolist())
        if len(classes) > MAX_CLASSES:
            raise DataError(
                f"{target.column.name!r} has {len(classes):,} classes, and a scorecard's limit is "
                f"{MAX_CLASSES}: to predict a number, use the regressor"
            )
        if self.monotonic_cst is not None and len(classes) > 2:
            raise ParameterError(
                f"monotonic_cst requires two classes, and {target.column.name!r} has {len(classes)}"
            )
        dataset = encode_dataset(X, target, self.categorical_features)
        positive = create_decision_rule(target, self.positive_class, None, None).positive
        point_scale = None
        if positive is not None and len(classes) == 2:
            point_scale = PointScale(
                self.base_points, self.base_odds, self.points_to_double_odds, positive
            )
        indicators = (target.labels == codes[len(codes) == 2 :, None]).astype(np.float64)
        counts = target.sample_weights if self.weights_are_counts else None
        rows = AdditiveDataset(
            dataset.schema,
            dataset.X_encoded,
            indicators,
            target.weights,
            counts,
            classes,
            point_scale,
        )
        is_reversed = self.positive_class is not None and positive == classes[0]
        loss = BINARY_LOG_LOSS if len(classes) == 2 else MULTICLASS_LOG_LOSS
        predictor, trunk, _, _ = self._fit_dataset(rows, [loss], -1 if is_reversed else 1)
        dataset = replace(dataset, schema=trunk.schema)
        self.model_ = create_classifier_model(self, dataset, predictor=predictor, trunk=trunk)
        return self

    @document_arguments
    def predict_by_trunk(self, X: Any) -> Array:
        """Predict the class of each row from its segment alone.

        Returns
        -------
        y_pred : ndarray of shape (n_samples,)
            The class that the decision rule selects in the row's segment.
        """
        return self.model_.class_decoders[0].select_labels(
            self.model_.compute_trunk_scores(self.encode(X), self.workers)
        )


@with_parameters
class BaseScorecardRegressor(BaseScorecard, BaseRegressor):
    """A regressor that has a scorecard."""

    loss: str = parameter(
        "auto",
        "auto",
        "squared_error",
        "poisson",
        "gamma",
        doc=""""squared_error" adds the lines in the target's units. "poisson", for a non-negative
        target, and "gamma", for a positive one, use the log link. "auto" selects "poisson" if the
        target allows it and the main effects then fit better, and otherwise "squared_error".""",
    )

    @document_arguments
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. Weights are relative, unless `weights_are_counts`.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        validate_parameters(self)
        target = encode_targets(as_target_series(y), sample_weight, is_categorical=False)
        losses = self._select_losses(target.y_encoded, target.columns[0].name)
        dataset = encode_dataset(X, target, self.categorical_features)
        counts = target.weights if self.weights_are_counts else None
        y_rows = np.array(target.y_encoded.T, order="C")
        rows = AdditiveDataset(dataset.schema, dataset.X_encoded, y_rows, target.weights, counts)
        predictor, trunk, _, intervals = self._fit_dataset(rows, losses, 1)
        self.model_ = FittedModel(
            trunk.schema,
            predictor,
            trunk,
            intervals=intervals,
            has_string_names=dataset.has_string_names,
        )
        return self

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Predict a range for the target value of each row, calibrated on held-out rows.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            As for `predict`.
        coverage : float, default=0.9
            The fraction of new rows whose target is expected to be in its range, up to 0.995.

        Returns
        -------
        bounds : ndarray of shape (n_samples, 2)
            The lower and the upper bound.
        """
        validate_parameter("coverage", coverage, _COVERAGE)
        if (intervals := self.model_.intervals) is None:
            raise ParameterError(
                "predict_interval requires held-out rows, and this model was fitted on too few "
                "rows or with early_stopping=False"
            )
        return intervals.compute_bounds(self.predict(X), coverage)

    @document_arguments
    def predict_by_trunk(self, X: Any) -> Array:
        """Predict the target value of each row from its segment alone.

        Returns
        -------
        y_pred : ndarray of shape (n_samples,)
            The mean of the training rows in the row's segment.
        """
        return self.model_.compute_trunk_scores(self.encode(X), self.workers)[:, 0]

    def _select_losses(self, y: Array, target_name: str) -> list[Loss]:
        """Return the candidates for the parameter `loss`, which must suit the values `y`."""
        is_valid = {"poisson": y.min() >= 0 and y.max() > 0, "gamma": y.min() > 0}
        if self.loss == "auto":
            names = ["squared_error", "poisson"] if is_valid["poisson"] else ["squared_error"]
            return [REGRESSION_LOSSES[name] for name in names]
        if not is_valid.get(self.loss, True):
            values = "positive values" if self.loss == "gamma" else "non-negative values, not all 0"
            raise DataError(
                f"loss={self.loss!r} requires {values}, but {target_name!r} has {y.min():g}"
            )
        return [REGRESSION_LOSSES[self.loss]]
