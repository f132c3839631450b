"""The AdaBoost classifier."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.metrics import accuracy_score

from onetrunk.estimators.base import BASE_TREES_PROPERTY, create_model_property
from onetrunk.estimators.classifier import BaseClassifier
from onetrunk.estimators.fit_steps import (
    create_c45_builder,
    create_tree_model,
    validate_class_target,
)
from onetrunk.estimators.method_docs import document_arguments
from onetrunk.estimators.parameters import C45Parameters
from onetrunk.model.fitted_model import ModelPart
from onetrunk.training.adaboost import boost_trees, compute_staged_scores
from onetrunk.training.training_set import prepare_training_set
from onetrunk.training.vote_calibration import calibrate_votes
from onetrunk.utils.param_validation import BOOLEAN, TREE_COUNT, parameter, with_parameters
from onetrunk.utils.typing import Array


@with_parameters
class BoostedTreesClassifier(C45Parameters, BaseClassifier):
    """AdaBoost over C4.5 trees: each round increases the weights of the misclassified rows.

    The probabilities are the softmax of the trees' weighted votes, calibrated on held-out rows.
    Boosting stops early at a tree with no errors, or with too many for a positive vote weight.
    That tree is discarded, unless it is the first: then it is the entire model.

    See Also
    --------
    BaggedTreesClassifier : Trees that are fitted independently, to resamples.

    Examples
    --------
    >>> import onetrunk
    >>> X = onetrunk.read_table("examples/credit.csv")
    >>> y = X.pop("class")
    >>> model = onetrunk.BoostedTreesClassifier(n_estimators=5, max_depth=2).fit(X[:700], y[:700])
    >>> len(list(model.staged_score(X[700:], y[700:])))
    5
    """

    _model_parts = ModelPart.ENSEMBLE | ModelPart.DECISION_RULE | ModelPart.ESTIMATOR_ERRORS

    n_estimators: int = parameter(50, TREE_COUNT, doc="The maximum number of boosting rounds.")
    algorithm: str = parameter(
        "samme",
        "freund",
        "breiman",
        "samme",
        doc="""The vote weight of a tree with the weighted error e: ln((1 - e) / e) for "freund",
        and half of that for "breiman". "samme" adds ln(n_classes - 1), so it can use trees with an
        error above 0.5.""",
    )
    calibrate: bool = parameter(
        True,
        BOOLEAN,
        doc="""Whether to boost again without some rows, and fit the probabilities and the
        importances to those rows. Without a cutoff, it does not change the predicted classes.""",
    )
    binary_splits: bool = True
    missing: str = "branch"
    thresholds: str = "rounded"

    trees_ = BASE_TREES_PROPERTY
    estimator_weights_ = create_model_property(
        "forest.uncalibrated_weights", "ndarray of shape (n_trees,): The vote weight of each tree."
    )
    estimator_errors_ = create_model_property(
        "estimator_errors", "ndarray of shape (n_trees,): The weighted training error of each tree."
    )

    @document_arguments
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees in sequence.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        target = validate_class_target(self, y, sample_weight)
        training_set = prepare_training_set(
            X, target, self.categorical_features, self.workers, should_pool=True
        )
        boost = partial(
            boost_trees,
            create_c45_builder(self, training_set),
            training_set,
            self._create_rng(),
            self.workers,
            round_count=self.n_estimators,
            algorithm=self.algorithm,
            laplace=self.laplace,
        )
        forest, errors = boost(np.ones(len(target.labels), bool))
        class_factors = None
        # A single tree has probabilities of its own, but without errors they are all 0 or 1.
        if self.calibrate and (forest.step == "vote" or errors[0] == 0):
            forest, class_factors = calibrate_votes(
                forest, training_set, lambda row_mask: boost(row_mask)[0], self.workers
            )
        self.model_ = create_tree_model(
            self,
            training_set,
            class_factors=class_factors,
            predictor=forest,
            is_ensemble=True,
            estimator_errors=errors,
        )
        return self

    def _compute_staged_scores(self, X: Any) -> Iterator[Array]:
        forest = self.model_.forest
        assert forest is not None
        return compute_staged_scores(forest, self.encode(X), self.workers)

    @document_arguments
    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """Predict the class probabilities after each round.

        Yields
        ------
        probabilities : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        (decoder,) = self.model_.class_decoders
        return map(decoder.compute_probabilities, self._compute_staged_scores(X))

    @document_arguments
    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Predict the classes after each round.

        Yields
        ------
        y_pred : ndarray of shape (n_samples,)
            The predicted class of each row.
        """
        (decoder,) = self.model_.class_decoders
        return map(decoder.select_labels, self._compute_staged_scores(X))

    @document_arguments
    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Compute the accuracy after each round.

        Yields
        ------
        accuracy : float
            The weighted fraction of the rows that are predicted correctly.
        """
        for y_pred in self.staged_predict(X):
            yield accuracy_score(y, y_pred, sample_weight=sample_weight)
