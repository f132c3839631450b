"""The trunk forest: randomized crowns that borrow rows, below one shared trunk."""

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
from onetrunk.estimators.parameters import (
    RANDOM_THRESHOLDS,
    RANDOM_THRESHOLDS_DOC,
    RegularizationParameters,
)
from onetrunk.model.forest import Forest
from onetrunk.model.tree import Tree
from onetrunk.training.timing import record_elapsed_time
from onetrunk.training.training_set import prepare_training_set
from onetrunk.training.tree_builders import C45TreeBuilder, RandomTreeBuilder, build_trees
from onetrunk.training.trunk.crowns import TrunkForestTreeBuilder, find_segments
from onetrunk.utils.param_validation import FRACTION, parameter, with_parameters
from onetrunk.utils.typing import Array

# On a large table the resamples agree on the trunk, so only a few of them vote. The limits apply
# to the total rows and feature values of the voters.
_MAX_VOTING_ROWS = 200_000
_MAX_VOTING_VALUES = 12_000_000
_MIN_VOTER_COUNT = 10


@with_parameters
class TrunkForestClassifier(RegularizationParameters, BaseTrunkClassifier):
    """A random forest whose trees all start with the same few splits, the trunk.

    Each leaf of the trunk is a segment, and only the crowns of a row's own segment predict it.
    The random draws of `max_features` and `thresholds` apply to the crowns; the trunk evaluates
    all features and thresholds. The printed weights of a crown include its borrowed rows, and are
    scaled to the weight of its segment. The out-of-bag log loss determines how far the crowns are
    truncated and shrunk.

    See Also
    --------
    PCTBaggingClassifier : A trunk with pruned crowns that are fitted to their own segment only.
    RandomTreesClassifier : A random forest without a trunk.

    Examples
    --------
    >>> import onetrunk
    >>> X = onetrunk.read_table("examples/credit.csv")
    >>> y = X.pop("class")
    >>> model = onetrunk.TrunkForestClassifier(n_estimators=10, random_state=0).fit(X, y)
    >>> model.measures()["NumInnerNodes"]
    3
    >>> model.predict_proba(X).shape
    (1000, 2)
    """

    borrowing: float = parameter(
        0.3,
        FRACTION,
        doc="""The sample weight multiplier, in [0, 1], for the rows outside a segment when its
        crown is fitted. With 0, each crown is fitted to its own segment only.""",
    )
    n_estimators: int | None = 100
    priority: str = "gain_ratio_samples_size"
    min_samples_leaf: float = parameter(
        0.25,
        doc="""The minimum sample weight in at least two branches of a split. The default lets one
        borrowed row form a leaf. The trunk uses at least 1.""",
    )
    criterion: str = "gain"
    max_features: int | float | str | None = "auto"
    binary_splits: bool = True
    missing: str = "branch"
    mdl_correction: bool = False
    thresholds: str = parameter("random", *RANDOM_THRESHOLDS, doc=RANDOM_THRESHOLDS_DOC)
    collapse: bool = False
    pruning: str | None = None

    @document_arguments
    def fit(self, X: Any, y: Any, sample_weight: Any = None, samples: Any = None) -> Self:
        """Grow the trunk, then the crowns of each resample.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        target = validate_class_target(self, y, sample_weight)
        training_set = prepare_training_set(
            X,
            target,
            self.categorical_features,
            self.workers,
            should_pool=True,
            trunk_text=str(self.trunk or ""),
        )
        rng, base_builder = self._create_rng(), create_c45_builder(self, training_set)
        resample_counts, metrics = draw_class_resamples(self, target, samples, rng)
        voter_counts = resample_counts[: _compute_voter_count(training_set.X_encoded)]
        trunk_builder = _create_trunk_builder(base_builder)
        trunk, trunk_metrics = self._build_trunk(training_set, trunk_builder, voter_counts, rng)
        metrics |= trunk_metrics
        trunk.nodes["is_protected"] = True
        with record_elapsed_time(metrics, "ElapsedTimeTrainingAssocBagging"):
            crown_builder = RandomTreeBuilder(base_builder, self.thresholds == "random")
            segments = list(find_segments(training_set, trunk.nodes))
            builder = TrunkForestTreeBuilder(crown_builder, trunk, segments, self.borrowing)
            trees = build_trees(builder, resample_counts, training_set.schema, rng, self.workers)
            forest = Forest.from_trees(trees, laplace=self.laplace)
            forest, forest_metrics = finalize_forest(self, forest, training_set, resample_counts)
        self.model_ = create_tree_model(
            self,
            training_set,
            has_fixed_trunk=self.trunk is not None,
            resample_counts=resample_counts,
            predictor=forest,
            trunk=Tree(*trunk, training_set.schema),
            is_ensemble=True,
            metrics=metrics | forest_metrics,
        )
        return self


def _compute_voter_count(X_encoded: Array) -> int:
    """Return the maximum number of resamples that vote on the trunk."""
    limit = min(_MAX_VOTING_ROWS // len(X_encoded), _MAX_VOTING_VALUES // X_encoded.size)
    return max(_MIN_VOTER_COUNT, limit)


def _create_trunk_builder(builder: C45TreeBuilder) -> C45TreeBuilder:
    """Return `builder` for a readable trunk: all features, and no leaf with a weight below 1."""
    params = builder.split_params._replace(
        max_features=len(builder.dataset.features),
        min_leaf_weight=max(builder.split_params.min_leaf_weight, 1.0),
    )
    return replace(builder, split_params=params)
