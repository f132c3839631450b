"""The base classes of all estimators, and of the estimators for tables."""

import os
from collections.abc import Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state

from onetrunk.data.encoding import as_tabular, check_lengths, encode_table
from onetrunk.data.targets import match_targets
from onetrunk.estimators.method_docs import document_arguments
from onetrunk.estimators.persistence import save_estimator
from onetrunk.exceptions import OnetrunkError, ParameterError
from onetrunk.explain.explainers import Explainer, create_explainer
from onetrunk.explain.frames import make_contribution_frame, make_explanation_frame
from onetrunk.model.fitted_model import FittedModel, ModelPart
from onetrunk.model.serialization.document import Document
from onetrunk.model.serialization.model import model_from_document, model_to_document
from onetrunk.model.used_features import get_used_features
from onetrunk.parallel.worker_pool import WorkerPool
from onetrunk.utils.param_validation import (
    BOOLEAN,
    JOB_COUNT,
    SEED,
    instance_of,
    integer_range,
    parameter,
    validate_parameter,
    with_parameters,
)
from onetrunk.utils.typing import Array


class UnfittedError(OnetrunkError, NotFittedError):
    """The estimator has not been fitted. Like its scikit-learn base, it is an AttributeError."""

    @classmethod
    def from_estimator(cls, estimator: object) -> UnfittedError:
        """Create the error for `estimator`."""
        return cls(f"this {type(estimator).__name__} is not fitted yet: call fit first")


def create_model_property(path: str, doc: str) -> Any:
    """Return a read-only fitted attribute for `model_.<path>`, which is absent if that is None.

    `doc` has the form `type: description`, from which `with_parameters` documents the attribute.
    """

    def get_attribute(estimator: TabularEstimator) -> Any:
        if (value := attrgetter(path)(estimator.model_)) is None:
            raise AttributeError(f"this {type(estimator).__name__} was fitted without {path}")
        return value

    return property(get_attribute, doc=doc)


TREE_PROPERTY = create_model_property("tree", "Tree: The fitted tree.")
BASE_TREES_PROPERTY = create_model_property("base_trees", "list of Tree: The base trees.")


@with_parameters
class BaseTreeEstimator(BaseEstimator):
    """The base of all estimators, for tables and for time series."""

    _fitted_attribute: ClassVar[str]  # the instance attribute that a completed fit, or `load`, sets

    random_state: int | np.random.RandomState | None = parameter(
        None,
        None,
        SEED,
        instance_of("a RandomState", np.random.RandomState),
        doc="The seed of all random draws. An integer gives the same model for any `n_jobs`.",
    )
    n_jobs: int | None = parameter(
        None,
        None,
        JOB_COUNT,
        doc="""The number of parallel workers. None means 1 unless `joblib.parallel_config` sets
        it, and -1 means all processors.""",
    )
    verbose: int = parameter(
        0,
        integer_range(0),
        BOOLEAN,
        doc="If non-zero, a long fit shows a progress bar on standard error.",
    )

    @property
    def workers(self) -> WorkerPool:
        """The worker pool for `n_jobs` and `verbose`."""
        return WorkerPool(self.n_jobs, self.verbose)

    def _create_rng(self) -> np.random.Generator:
        """Create a random generator from `random_state`."""
        if isinstance(self.random_state, int | np.integer):
            return np.random.default_rng(self.random_state)
        return np.random.default_rng(check_random_state(self.random_state).randint(2**31))

    def check_fitted(self) -> None:
        """Raise a subclass of scikit-learn's `NotFittedError` if the estimator is not fitted."""
        if self._fitted_attribute not in vars(self):
            raise UnfittedError.from_estimator(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted estimator to a model file, which contains no code.

        Parameters
        ----------
        path : str or path-like
            The file to write, which `onetrunk.load` reads. An existing file is replaced atomically.
        """
        self.check_fitted()
        save_estimator(self, path)


@with_parameters
class TabularEstimator(BaseTreeEstimator):
    """The base of the estimators for tables.

    The last statement of a subclass's `fit` assigns a `FittedModel` to `model_`. All other fitted
    attributes are read-only properties of that model.
    """

    _fitted_attribute = "model_"
    _model_parts: ClassVar[ModelPart]
    _supports_multi_target: ClassVar[bool] = False

    categorical_features: Sequence[str | int] | None = parameter(
        None,
        doc="""The names or indices of numeric columns to treat as categorical. Text, boolean and
        categorical columns always are.""",
    )

    feature_names_in_ = create_model_property(
        "feature_names",
        "ndarray of shape (n_features_in_,): The input column names, if they were all strings.",
    )

    @cached_property
    def model_(self) -> FittedModel:
        """The fitted model. The instance attribute that `fit` assigns hides this descriptor."""
        raise UnfittedError.from_estimator(self)

    @property
    def n_features_in_(self) -> int:
        """int: The number of input columns."""
        return len(self.model_.schema.columns)

    @property
    def n_outputs_(self) -> int:
        """int: The number of targets."""
        return len(self.model_.schema.targets)

    @property
    def feature_importances_(self) -> Array:
        """ndarray of shape (n_features_in_,): The importance of each column, as a fraction of the
        total: of the gain on held-out rows in an ensemble, of the impurity decrease in a single
        tree, or of the training weight that rules decide."""
        return self.model_.compute_importances()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.target_tags.multi_output = self._supports_multi_target
        return tags

    @document_arguments
    def encode(self, X: Any) -> Array:
        """Encode a table with the schema of the model.

        Returns
        -------
        X_encoded : ndarray of shape (n_samples, n_features_in_)
            Numbers, category indices and dates as floats, with NaN for missing values.
        """
        schema = self.model_.schema
        used_features = () if schema.is_all_numeric else get_used_features(self.model_)
        return encode_table(as_tabular(X), schema, type(self).__name__, used_features)

    def _compute_scores(self, X: Any) -> Array:
        """Return the scores of the table `X`, rows x outputs."""
        return self.model_.compute_scores(self.encode(X), self.workers)

    def _match_targets(self, y: Any, row_count: int) -> pd.DataFrame:
        """Return the columns of `y` for the model's targets, which must have `row_count` rows."""
        y_true = match_targets(y, [target.name for target in self.model_.schema.targets])
        check_lengths(row_count, len(y_true))
        return y_true

    @document_arguments
    def create_explainer(self, X: Any, below_trunk: bool = False) -> Explainer:
        """Create the explainer that `explain` and `contributions` read.

        Returns
        -------
        explainer : Explainer
            The scores, segments and contributions of the rows of `X`.
        """
        return create_explainer(self.model_, self.encode(X), self.workers, below_trunk)

    @document_arguments
    def explain(self, X: Any, top: int = 3) -> pd.DataFrame:
        """Explain the prediction of each row.

        Returns
        -------
        explanations : DataFrame
            For each row, the prediction, its probability and the reason for it. `segment` is the
            number of the row's leaf in the trunk or the tree, or of its rule, and `path` has its
            conditions. `column_1`, `value_1` and `effect_1` onward are the `top` columns with the
            largest contributions: to `classes_[1]` for two classes, and otherwise to the
            prediction. `reason` lists them for a scorecard or an ensemble, and is the path for a
            tree or a rule list. `agreement` is the fraction of base trees that vote for the
            prediction; a scorecard and trunk boosting have none. `note` contains any caveats.
        """
        validate_parameter("top", top, integer_range(1, 1000))
        return copy_row_index(X, make_explanation_frame(self.create_explainer(X), top))

    @document_arguments
    def contributions(self, X: Any, label: Any = None, method: str | None = None) -> pd.DataFrame:
        """Decompose each prediction into a base value and a contribution from each column.

        Returns
        -------
        contributions : DataFrame
            `(base)` and a column for each input column, repeated for each target. A row sums to
            the probability of `label`; for AdaBoost, to its score before the softmax; for a
            numeric target, to the prediction. For a scorecard or trunk boosting, it sums to the
            raw score of `decision_function`, which `label=classes_[0]` negates if there are two
            classes.
        """
        validate_parameter("method", method, None, "shap", "path")
        explainer = create_explainer(
            self.model_, self.encode(X), self.workers, prefer_shap=method == "shap"
        )
        if method not in (None, explainer.method):
            raise ParameterError(
                f"method={method!r} is not available for a {type(self).__name__}: "
                f"use method={explainer.method!r}"
            )
        return copy_row_index(X, make_contribution_frame(explainer, label))

    def measures(self) -> dict[str, float]:
        """Measure the size of the model.

        Returns
        -------
        measures : dict of str to float
            By Weka's names: the size of the tree, trunk or rule list, statistics of the base
            trees, and what the fit recorded, such as coverage, seconds and out-of-bag error.
        """
        return self.model_.compute_measures()

    @document_arguments
    def export_text(self, base_trees: int | None = 0) -> str:
        """Format the model as text.

        Returns
        -------
        text : str
            The tree, the rules or the trunk. For an ensemble without a trunk, a one-line summary.
        """
        return self.model_.format_text(base_trees)

    def _to_document(self) -> Document:
        """Return the fitted state for the model file."""
        return model_to_document(self.model_, self._model_parts)

    def _from_document(self, document: Document) -> None:
        """Restore the fitted state from the model file."""
        self.model_ = model_from_document(document, self._model_parts, is_classifier(self))


def copy_row_index(X: Any, frame: pd.DataFrame) -> pd.DataFrame:
    """Return `frame` with the row index of `X`, if `X` is a pandas frame."""
    return frame.set_axis(X.index) if isinstance(X, pd.DataFrame) else frame


def get_fitted_model(estimator: object, action: str) -> FittedModel:
    """Return the model of a fitted tabular estimator. The error names the operation `action`."""
    if not isinstance(estimator, TabularEstimator):
        raise ParameterError(
            f"a {type(estimator).__name__} cannot be {action}: "
            "this requires one of onetrunk's estimators for tables"
        )
    return estimator.model_
