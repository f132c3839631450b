"""The consolidated tree (CTC) of Pérez et al."""

from typing import Any, Self

from onetrunk.estimators.base import TREE_PROPERTY
from onetrunk.estimators.classifier import BaseClassifier
from onetrunk.estimators.fit_steps import (
    create_c45_builder,
    create_tree_model,
    draw_class_resamples,
    draw_input_resamples,
    validate_class_target,
)
from onetrunk.estimators.method_docs import document_arguments
from onetrunk.estimators.parameters import ResamplingParameters
from onetrunk.model.fitted_model import ModelPart
from onetrunk.model.forest import Forest
from onetrunk.model.tree import Tree
from onetrunk.training.timing import record_elapsed_time
from onetrunk.training.training_set import prepare_training_set
from onetrunk.training.trunk.consolidated_tree import ConsolidatedTreeBuilder
from onetrunk.utils.param_validation import with_parameters
from onetrunk.utils.typing import Array


@with_parameters
class ConsolidatedTreeClassifier(ResamplingParameters, BaseClassifier):
    """A single stable tree, in which many resamples vote on each split.

    The feature with the most votes is selected, with the lower median of the proposed thresholds.

    See Also
    --------
    C45Classifier : A tree that is fitted to the training rows directly.
    PCTBaggingClassifier : An ensemble that consolidates only the first splits.

    Examples
    --------
    >>> import onetrunk
    >>> X = onetrunk.read_table("examples/credit.csv")
    >>> y = X.pop("class")
    >>> model = onetrunk.ConsolidatedTreeClassifier(max_depth=3, random_state=0).fit(X, y)
    >>> model.tree_.root.column.name
    'checking_status'
    >>> model.draw_samples(y).shape
    (9, 1000)
    """

    _model_parts = ModelPart.TREE | ModelPart.DECISION_RULE | ModelPart.METRICS

    n_estimators: int | None = None
    class_mix: str | float = "balanced"

    tree_ = TREE_PROPERTY

    @document_arguments
    def fit(self, X: Any, y: Any, sample_weight: Any = None, samples: Any = None) -> Self:
        """Grow the tree by majority vote of the resamples, and prune it.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        target = validate_class_target(self, y, sample_weight)
        training_set = prepare_training_set(X, target, self.categorical_features, self.workers)
        rng, base_builder = self._create_rng(), create_c45_builder(self, training_set)
        resample_counts, metrics = draw_class_resamples(self, target, samples, rng)
        with record_elapsed_time(metrics, "ElapsedTimeTrainingWholeCT"):
            builder = ConsolidatedTreeBuilder(
                base_builder, resample_counts, rng, self.workers, keep_empty_branches=False
            )
            tree = Tree(*builder.build_full_tree(base_builder.pruning_params), training_set.schema)
        forest = Forest.from_trees([tree], laplace=self.laplace)
        self.model_ = create_tree_model(
            self, training_set, resample_counts=resample_counts, predictor=forest, metrics=metrics
        )
        return self

    @document_arguments
    def draw_samples(self, y: Any, sample_weight: Any = None) -> Array:
        """Draw the resamples of `fit`, which are the same if `random_state` is an integer.

        Returns
        -------
        samples : ndarray of shape (n_resamples, n_samples)
            The multiplicity of each row in each resample.
        """
        return draw_input_resamples(self, y, sample_weight, self._create_rng())
