"""PCTBagging of Ibarguren et al.: bagged trees below one consolidated trunk."""

from dataclasses import replace
from typing import Any, Self

from onetrunk.estimators.ensemble.trunk_base import BaseTrunkClassifier
from onetrunk.estimators.fit_steps import (
    create_c45_builder,
    create_tree_model,
    draw_class_resamples,
    finalize_forest,
    validate_class_target,
)
from onetrunk.estimators.method_docs import document_arguments
from onetrunk.model.forest import Forest
from onetrunk.model.measures import compute_preserved_fractions
from onetrunk.model.tree import Tree
from onetrunk.training.timing import record_elapsed_time
from onetrunk.training.training_set import prepare_training_set
from onetrunk.training.tree_builders import build_trees
from onetrunk.utils.param_validation import BOOLEAN, parameter, with_parameters


@with_parameters
class PCTBaggingClassifier(BaseTrunkClassifier):
    """Bagged C4.5 trees that share their first splits, the trunk.

    The resamples vote on the splits of the trunk, as in a consolidated tree. Below the trunk, each
    resample grows its own crowns. The model averages the resulting base trees.

    See Also
    --------
    ConsolidatedTreeClassifier : A single tree, in which the resamples vote on every split.
    TrunkForestClassifier : A trunk with randomized crowns that borrow rows from other segments.

    Examples
    --------
    >>> import onetrunk
    >>> X = onetrunk.read_table("examples/credit.csv")
    >>> y = X.pop("class")
    >>> model = onetrunk.PCTBaggingClassifier(n_estimators=10, trunk_size=2, random_state=0)
    >>> model.fit(X, y).trunk_.root.column.name
    'checking_status'
    >>> len(model.trees_)
    10
    """

    preserve_trunk: bool = parameter(
        True,
        BOOLEAN,
        doc="Whether to protect the trunk's splits when the base trees are pruned.",
    )

    @document_arguments
    def fit(self, X: Any, y: Any, sample_weight: Any = None, samples: Any = None) -> Self:
        """Grow the trunk, then a base tree for each resample.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        target = validate_class_target(self, y, sample_weight)
        training_set = prepare_training_set(X, target, self.categorical_features, self.workers)
        rng, builder = self._create_rng(), create_c45_builder(self, training_set)
        resample_counts, metrics = draw_class_resamples(self, target, samples, rng)
        trunk, trunk_metrics = self._build_trunk(training_set, builder, resample_counts, rng)
        metrics |= trunk_metrics
        is_preserved = self.preserve_trunk or self.priority == "original"
        trunk.nodes["is_protected"] = is_preserved
        with record_elapsed_time(metrics, "ElapsedTimeTrainingAssocBagging"):
            builder = replace(builder, fixed_nodes=trunk.nodes)
            trees = build_trees(builder, resample_counts, training_set.schema, rng, self.workers)
        preserved_fractions = None
        if not is_preserved:
            preserved_fractions = compute_preserved_fractions(trunk.nodes, [t.nodes for t in trees])
        forest = Forest.from_trees(trees, laplace=self.laplace)
        forest, _ = finalize_forest(self, forest, training_set, resample_counts)
        self.model_ = create_tree_model(
            self,
            training_set,
            has_fixed_trunk=self.trunk is not None,
            resample_counts=resample_counts,
            predictor=forest,
            trunk=Tree(*trunk, training_set.schema, preserved_fractions),
            is_ensemble=True,
            metrics=metrics,
        )
        return self
