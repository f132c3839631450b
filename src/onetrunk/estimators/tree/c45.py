"""The C4.5 decision tree, compatible with Weka's J48."""

from typing import Any, Self

import numpy as np

from onetrunk.estimators.base import TREE_PROPERTY, create_model_property
from onetrunk.estimators.classifier import BaseClassifier
from onetrunk.estimators.fit_steps import (
    create_c45_builder,
    create_tree_model,
    validate_class_target,
)
from onetrunk.estimators.method_docs import document_arguments
from onetrunk.estimators.parameters import C45Parameters
from onetrunk.exceptions import ParameterError
from onetrunk.model.fitted_model import ModelPart
from onetrunk.model.forest import Forest
from onetrunk.model.tree import Tree
from onetrunk.training.training_set import TrainingSet, prepare_training_set
from onetrunk.training.tree_builders import sample_seed
from onetrunk.training.validation_pruning import (
    VALIDATION_PRUNING_METHODS,
    ValidationSet,
    prune_on_validation_set,
    select_holdout_rows,
)
from onetrunk.utils.param_validation import OPEN_FRACTION, parameter, with_parameters
from onetrunk.utils.typing import Array


@with_parameters
class C45Classifier(C45Parameters, BaseClassifier):
    """A C4.5 decision tree. With `min_gap=1e-5` it is the tree that Weka's J48 grows.

    See Also
    --------
    C45RulesClassifier : An ordered rule list, derived from a C4.5 tree.
    ConsolidatedTreeClassifier : A tree whose structure varies less with the training rows.

    Examples
    --------
    >>> import onetrunk
    >>> X = onetrunk.read_table("examples/credit.csv")
    >>> y = X.pop("class")
    >>> model = onetrunk.C45Classifier(max_depth=3).fit(X, y)
    >>> model.tree_.root.column.name
    'checking_status'
    >>> model.predict_frame(X).columns.tolist()
    ['prediction', 'p_bad', 'p_good']
    """

    _model_parts = ModelPart.TREE | ModelPart.DECISION_RULE | ModelPart.PRUNE_LOG

    pruning: str | None = parameter(
        "error_based",
        "error_based",
        *VALIDATION_PRUNING_METHODS,
        None,
        doc="""The pruning method, or None. "error_based" uses C4.5's pessimistic error estimate.
        The others use a validation set, and ignore `collapse`, `confidence` and `subtree_raising`:
        "reduced_error" removes each subtree that does not lower the validation error, "min_error"
        selects the best of CART's nested subtrees, and "best_pruned" the smallest within one
        standard error of the best.""",
    )
    validation_fraction: float = parameter(
        1 / 3,
        OPEN_FRACTION,
        doc="""The fraction of the rows to hold out, if `pruning` needs a validation set and `fit`
        receives no `validation`.""",
    )

    tree_ = TREE_PROPERTY
    prune_log_ = create_model_property(
        "prune_log",
        """DataFrame: The size and the error rates of the tree after each pruning step. Present only
        if `pruning` uses a validation set.""",
    )

    @document_arguments
    def fit(self, X: Any, y: Any, sample_weight: Any = None, validation: Any = None) -> Self:
        """Grow and prune the tree.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        target = validate_class_target(self, y, sample_weight)
        training_set = prepare_training_set(X, target, self.categorical_features, self.workers)
        growth_mask, validation_set = self._split_off_validation_set(training_set, validation)
        builder, seed = create_c45_builder(self, training_set), sample_seed(self._create_rng())
        tree = Tree(*builder.build_tree(growth_mask, seed, self.workers), training_set.schema)
        prune_log = None
        if validation_set and self.pruning:
            tree, prune_log = prune_on_validation_set(tree, validation_set, self.pruning)
        forest = Forest.from_trees([tree], laplace=self.laplace)
        self.model_ = create_tree_model(self, training_set, predictor=forest, prune_log=prune_log)
        return self

    def _split_off_validation_set(
        self, training_set: TrainingSet, validation: Any
    ) -> tuple[Array, ValidationSet | None]:
        """Return the mask of the rows to grow on, and the validation set if `pruning` needs one."""
        growth_mask = np.ones(len(training_set.X_encoded), bool)
        if self.pruning not in VALIDATION_PRUNING_METHODS:
            if validation is not None:
                methods = ", ".join(map(repr, VALIDATION_PRUNING_METHODS))
                raise ParameterError(
                    f"with validation, pruning must be one of {methods}, not {self.pruning!r}"
                )
            return growth_mask, None
        if validation is not None:
            return growth_mask, ValidationSet.from_argument(training_set, validation)
        holdout_rows = select_holdout_rows(training_set.targets.labels, self.validation_fraction)
        growth_mask[holdout_rows] = False
        return growth_mask, ValidationSet.from_holdout(training_set, holdout_rows)
