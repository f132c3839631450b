"""Bagging and random trees: a C4.5 tree for each resample, without a trunk."""

from typing import Any, Self

from onetrunk.estimators.base import BASE_TREES_PROPERTY, create_model_property
from onetrunk.estimators.classifier import BaseClassifier
from onetrunk.estimators.fit_steps import (
    create_c45_builder,
    create_tree_model,
    draw_class_resamples,
    draw_input_resamples,
    finalize_forest,
    validate_class_target,
)
from onetrunk.estimators.method_docs import document_arguments
from onetrunk.estimators.parameters import (
    RANDOM_THRESHOLDS,
    RANDOM_THRESHOLDS_DOC,
    RegularizationParameters,
    ResamplingParameters,
)
from onetrunk.exceptions import DataError
from onetrunk.model.fitted_model import ModelPart
from onetrunk.model.forest import Forest
from onetrunk.training.out_of_bag import add_out_of_bag_scores
from onetrunk.training.training_set import TrainingSet, prepare_training_set
from onetrunk.training.tree_builders import RandomTreeBuilder, TreeBuilder, build_trees
from onetrunk.utils.param_validation import BOOLEAN, parameter, with_parameters
from onetrunk.utils.typing import Array


@with_parameters
class BaggedTreesClassifier(ResamplingParameters, BaseClassifier):
    """Bagging: a pruned C4.5 tree for each bootstrap resample.

    See Also
    --------
    PCTBaggingClassifier : Bagged trees that share their first splits.
    RandomTreesClassifier : Trees on random feature subsets.

    Examples
    --------
    >>> import onetrunk
    >>> X = onetrunk.read_table("examples/credit.csv")
    >>> y = X.pop("class")
    >>> model = onetrunk.BaggedTreesClassifier(n_estimators=10, random_state=0).fit(X, y)
    >>> print(model.export_text())
    10 trees of ... leaves on average
    """

    _model_parts = (
        ModelPart.ENSEMBLE | ModelPart.DECISION_RULE | ModelPart.METRICS | ModelPart.OOB_SCORE
    )

    voting: str = parameter(
        "soft",
        "soft",
        "hard",
        doc="""How the trees are combined. "soft" averages their probabilities. With "hard", the
        probabilities are the fractions of their votes.""",
    )
    oob_score: bool = parameter(
        False,
        BOOLEAN,
        doc="Whether to score each training row with the trees whose resamples exclude it.",
    )
    binary_splits: bool = True
    missing: str = "branch"
    thresholds: str = "rounded"

    trees_ = BASE_TREES_PROPERTY
    oob_score_ = create_model_property(
        "oob_score", "float: The out-of-bag accuracy. Present only if `oob_score` is True."
    )
    oob_decision_function_ = create_model_property(
        "oob_probabilities",
        """ndarray of shape (n_samples, n_classes): The out-of-bag probabilities, with NaN for a row
        that was not scored. Present only if `oob_score` is True, and not stored by `save`.""",
    )

    @document_arguments
    def fit(self, X: Any, y: Any, sample_weight: Any = None, samples: Any = None) -> Self:
        """Grow a tree for each resample.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        target = validate_class_target(self, y, sample_weight)
        training_set = prepare_training_set(
            X, target, self.categorical_features, self.workers, should_pool=True
        )
        rng, builder = self._create_rng(), self._create_tree_builder(training_set)
        resample_counts, metrics = draw_class_resamples(self, target, samples, rng)
        if self.oob_score and resample_counts.all():
            raise DataError("oob_score=True needs out-of-bag rows, but every resample has all rows")
        trees = build_trees(builder, resample_counts, training_set.schema, rng, self.workers)
        step = "vote" if self.voting == "hard" else "answer"
        forest = Forest.from_trees(trees, step=step, laplace=self.laplace)
        forest, forest_metrics = finalize_forest(self, forest, training_set, resample_counts)
        model = create_tree_model(
            self,
            training_set,
            resample_counts=resample_counts,
            predictor=forest,
            is_ensemble=True,
            metrics=metrics | forest_metrics,
        )
        if self.oob_score:
            model = add_out_of_bag_scores(model, training_set, resample_counts, self.workers)
        self.model_ = model
        return self

    def _create_tree_builder(self, training_set: TrainingSet) -> TreeBuilder:
        return create_c45_builder(self, training_set)

    @document_arguments
    def draw_samples(self, y: Any, sample_weight: Any = None) -> Array:
        """Draw the resamples of `fit`, which are the same if `random_state` is an integer.

        Returns
        -------
        samples : ndarray of shape (n_resamples, n_samples)
            The multiplicity of each row in each resample.
        """
        return draw_input_resamples(self, y, sample_weight, self._create_rng())


@with_parameters
class RandomTreesClassifier(RegularizationParameters, BaggedTreesClassifier):
    """A random forest: bagged trees that evaluate a random feature subset at each node.

    The trees are grown in full. By default, the out-of-bag log loss then determines how far they
    are truncated and shrunk.

    See Also
    --------
    BaggedTreesClassifier : Pruned trees that evaluate all features.
    TrunkForestClassifier : A random forest whose trees share their first splits.

    Examples
    --------
    >>> import onetrunk
    >>> X = onetrunk.read_table("examples/credit.csv")
    >>> y = X.pop("class")
    >>> model = onetrunk.RandomTreesClassifier(oob_score=True, random_state=0).fit(X, y)
    >>> model.oob_score_
    0.7...
    """

    criterion: str = "gain"
    min_samples_leaf: float = 1
    max_features: int | float | str | None = "sqrt"
    mdl_correction: bool = False
    thresholds: str = parameter("random", *RANDOM_THRESHOLDS, doc=RANDOM_THRESHOLDS_DOC)
    collapse: bool = False
    pruning: str | None = None

    def _create_tree_builder(self, training_set: TrainingSet) -> TreeBuilder:
        base_builder = create_c45_builder(self, training_set)
        return RandomTreeBuilder(base_builder, self.thresholds == "random")
