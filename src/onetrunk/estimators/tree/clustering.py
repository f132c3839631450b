"""Predictive clustering trees and forests (Blockeel, De Raedt and Ramon), for many targets."""

from typing import Any, Self

import numpy as np
import pandas as pd

from onetrunk.data.targets import TargetTable, encode_targets
from onetrunk.engine.variance.builder import VarianceSplitParams
from onetrunk.engine.variance.criteria import INTER_DISTANCE, SILHOUETTE, VARIANCE
from onetrunk.estimators.base import BASE_TREES_PROPERTY, TREE_PROPERTY, TabularEstimator
from onetrunk.estimators.classifier import BaseClassifier
from onetrunk.estimators.method_docs import document_arguments
from onetrunk.estimators.parameters import MAX_DEPTH, MAX_DEPTH_DOC, MAX_FEATURES, MAX_FEATURES_DOC
from onetrunk.estimators.regressor import BaseRegressor
from onetrunk.model.clusters import find_clusters, make_cluster_frame
from onetrunk.model.fitted_model import FittedModel, ModelPart
from onetrunk.model.forest import Forest
from onetrunk.model.tree import Tree
from onetrunk.training.finalization import finalize_tree_model
from onetrunk.training.held_out_rows import HeldOutRows
from onetrunk.training.importances import add_importances
from onetrunk.training.resampling import (
    Resamples,
    create_uniform_scheme,
    draw_resamples,
    validate_resamples,
)
from onetrunk.training.training_set import EncodedDataset, encode_dataset, pool_dataset
from onetrunk.training.tree_builders import (
    VarianceTreeBuilder,
    build_trees,
    resolve_max_depth,
    resolve_max_features,
    sample_seed,
)
from onetrunk.utils.param_validation import (
    BOOLEAN,
    FRACTION,
    NON_NEGATIVE,
    POSITIVE,
    POSITIVE_FRACTION,
    TREE_COUNT,
    integer_range,
    parameter,
    validate_parameters,
    with_parameters,
)
from onetrunk.utils.typing import Array

# In the order of Orange's numbers. The mean squared distance of rows to their centroid is their
# variance, and so is the Gini impurity of indicator vectors.
CRITERION_BY_METHOD = {
    "inter_distance": INTER_DISTANCE,
    "intra_distance": VARIANCE,
    "silhouette": SILHOUETTE,
    "gini_index": VARIANCE,
    "variance": VARIANCE,
}


@with_parameters
class ClassPurityParameters:
    """The stopping criterion for categorical targets."""

    min_majority: float = parameter(
        1.0,
        FRACTION,
        doc="""A node is a leaf if every target's majority class has at least this fraction. A lower
        value can erase a rare class.""",
    )


@with_parameters
class VariancePurityParameters:
    """The stopping criterion for numeric targets."""

    min_mse: float = parameter(
        0.0,
        NON_NEGATIVE,
        doc="""A node is a leaf if every target's variance is at most this fraction of its variance
        in all training rows, which one outlier can dominate.""",
    )


@with_parameters
class ClusteringParameters:
    """The parameters of all clustering estimators."""

    method: str | int = parameter(
        "variance",
        *CRITERION_BY_METHOD,
        integer_range(0, 3),
        doc="""The split criterion. "variance" maximizes the decrease in the targets' impurity, each
        relative to its impurity in all training rows. The other four are Orange's, and 0 to 3 are
        their numbers.""",
    )
    min_samples_leaf: float = parameter(
        5, POSITIVE, doc="The minimum sample weight in each non-empty branch of a split."
    )
    max_depth: int | None = parameter(None, *MAX_DEPTH, doc=MAX_DEPTH_DOC)
    max_features: int | float | str | None = parameter(None, *MAX_FEATURES, doc=MAX_FEATURES_DOC)
    skip_prob: float | None = parameter(
        None,
        None,
        FRACTION,
        doc="The probability of skipping each feature at each node. It overrides `max_features`.",
    )
    binary_splits: bool = parameter(
        False,
        BOOLEAN,
        doc="""Whether a categorical split always separates one category from the rest. Otherwise it
        has a branch for each category, unless a branch would be below `min_samples_leaf`.""",
    )


def _validate_targets(params: ClusteringParameters, y: Any, sample_weight: Any) -> TargetTable:
    """Validate all parameters of the estimator `params`, and return the encoded targets."""
    validate_parameters(params)
    is_categorical = isinstance(params, ClassPurityParameters)
    return encode_targets(y, sample_weight, is_categorical=is_categorical)


def _create_builder(
    estimator: BaseClusteringTree | BaseClusteringForest, dataset: EncodedDataset[TargetTable]
) -> VarianceTreeBuilder:
    """Return the builder of clustering trees for `dataset`."""
    method = estimator.method
    method = method if isinstance(method, str) else list(CRITERION_BY_METHOD)[method]
    max_features = estimator.max_features if estimator.skip_prob is None else None
    params = VarianceSplitParams(
        criterion=CRITERION_BY_METHOD[method],
        requires_gain=method == "variance",
        min_leaf_weight=float(estimator.min_samples_leaf),
        max_depth=resolve_max_depth(estimator.max_depth),
        binary_splits=bool(estimator.binary_splits),
        max_features=resolve_max_features(max_features, len(dataset.schema.columns)),
        skip_prob=float(estimator.skip_prob or 0),
    )
    if isinstance(estimator, ClassPurityParameters):
        params = params._replace(min_majority=float(estimator.min_majority))
    if isinstance(estimator, VariancePurityParameters):
        params = params._replace(min_mse=float(estimator.min_mse))
    should_scale = method == "variance" or isinstance(estimator, VariancePurityParameters)
    return VarianceTreeBuilder.from_dataset(dataset, params, should_scale, estimator.workers)


@with_parameters
class BaseClusteringTree(ClusteringParameters, TabularEstimator):
    """A single tree, whose leaves are the clusters."""

    _model_parts = ModelPart.TREE
    _supports_multi_target = True

    tree_ = TREE_PROPERTY

    @document_arguments
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        targets = _validate_targets(self, y, sample_weight)
        dataset = pool_dataset(encode_dataset(X, targets, self.categorical_features))
        all_rows, seed = np.ones(len(targets.weights), np.uint8), sample_seed(self._create_rng())
        builder = _create_builder(self, dataset)
        tree = Tree(*builder.build_tree(all_rows, seed), dataset.schema)
        model = FittedModel(
            dataset.schema, Forest.from_trees([tree]), has_string_names=dataset.has_string_names
        )
        self.model_ = finalize_tree_model(model, builder.dataset, self.workers)
        return self

    @document_arguments
    def apply(self, X: Any) -> Array:
        """Find the cluster of each row. A missing value follows the largest branch.

        Returns
        -------
        clusters : ndarray of shape (n_samples,)
            The cluster numbers, as in `clusters()`.
        """
        return find_clusters(self.tree_, self.encode(X))

    def clusters(self) -> pd.DataFrame:
        """Describe the clusters.

        Returns
        -------
        clusters : DataFrame
            A row for each cluster, with its rule, its size and its prototype.
        """
        return make_cluster_frame(self.tree_)


@with_parameters
class BaseClusteringForest(ClusteringParameters, TabularEstimator):
    """The mean of trees that are grown on resamples and random feature subsets."""

    _model_parts = ModelPart.ENSEMBLE
    _supports_multi_target = True

    n_estimators: int = parameter(100, TREE_COUNT, doc="The number of trees.")
    min_samples_leaf: float = 2
    max_features: int | float | str | None = "sqrt"
    sample_size: str | float = parameter(
        "max",
        "max",
        POSITIVE_FRACTION,
        doc="""The size of a resample, as a fraction of the rows. "max" means 1.0 with replacement,
        and 0.75 without.""",
    )
    replace: bool | None = parameter(
        None, None, BOOLEAN, doc="Whether to draw with replacement. None means True."
    )

    trees_ = BASE_TREES_PROPERTY

    @document_arguments
    def fit(self, X: Any, y: Any, sample_weight: Any = None, samples: Any = None) -> Self:
        """Grow a tree for each resample.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        targets, rng = _validate_targets(self, y, sample_weight), self._create_rng()
        dataset = pool_dataset(encode_dataset(X, targets, self.categorical_features))
        # A separate stream, so that `samples=draw_samples(y)` gives the same model.
        (seed_rng,) = rng.spawn(1)
        resample_counts, _ = self._draw_resamples(targets, samples, rng)
        builder = _create_builder(self, dataset)
        trees = build_trees(builder, resample_counts, dataset.schema, seed_rng, self.workers)
        held_out = HeldOutRows.from_resamples(dataset, resample_counts)
        model = FittedModel(
            dataset.schema,
            add_importances(Forest.from_trees(trees), held_out, self.workers),
            is_ensemble=True,
            has_string_names=dataset.has_string_names,
        )
        self.model_ = finalize_tree_model(model, builder.dataset, self.workers)
        return self

    def _draw_resamples(
        self, targets: TargetTable, samples: Any, rng: np.random.Generator
    ) -> Resamples:
        if samples is not None:
            return validate_resamples(samples, targets)
        scheme = create_uniform_scheme(len(targets.weights), self.sample_size, self.replace)
        return draw_resamples(scheme, self.n_estimators, rng)

    @document_arguments
    def draw_samples(self, y: Any, sample_weight: Any = None) -> Array:
        """Draw the resamples of `fit`, which are the same if `random_state` is an integer.

        Returns
        -------
        samples : ndarray of shape (n_resamples, n_samples)
            The multiplicity of each row in each resample.
        """
        targets = _validate_targets(self, y, sample_weight)
        return self._draw_resamples(targets, None, self._create_rng()).expand_to_input_rows(targets)

    @document_arguments
    def apply(self, X: Any) -> Array:
        """Find the cluster of each row in each tree. A missing value follows the largest branch.

        Returns
        -------
        clusters : ndarray of shape (n_samples, n_trees)
            The cluster numbers.
        """
        X_encoded = np.ascontiguousarray(self.encode(X))
        return np.column_stack([find_clusters(tree, X_encoded) for tree in self.trees_])


@with_parameters
class ClusteringTreeClassifier(ClassPurityParameters, BaseClusteringTree, BaseClassifier):
    """A predictive clustering tree for one or more categorical targets.

    Any value of `X` or `y` may be missing.

    See Also
    --------
    ClusteringForestClassifier : A random forest of these trees.
    ClusteringTreeRegressor : The tree for numeric targets.

    Examples
    --------
    >>> import onetrunk
    >>> table = onetrunk.read_table("examples/credit.csv")
    >>> X, y = table.drop(columns=["class", "housing"]), table[["class", "housing"]]
    >>> onetrunk.ClusteringTreeClassifier(max_depth=2).fit(X, y).predict(X).shape
    (1000, 2)
    """


@with_parameters
class ClusteringTreeRegressor(VariancePurityParameters, BaseClusteringTree, BaseRegressor):
    """A predictive clustering tree for one or more numeric targets.

    Each target is scaled by its standard deviation, so its unit does not affect the tree. Any
    value of `X` or `y` may be missing.

    See Also
    --------
    ClusteringForestRegressor : A random forest of these trees.
    ClusteringTreeClassifier : The tree for categorical targets.

    Examples
    --------
    >>> import onetrunk
    >>> table = onetrunk.read_table("examples/credit.csv")
    >>> X, y = table.drop(columns=["age", "duration"]), table[["age", "duration"]]
    >>> model = onetrunk.ClusteringTreeRegressor(max_depth=2).fit(X, y)
    >>> model.predict_frame(X).columns.tolist()
    ['prediction_age', 'prediction_duration']
    """


@with_parameters
class ClusteringForestClassifier(ClassPurityParameters, BaseClusteringForest, BaseClassifier):
    """A random forest of predictive clustering trees, for one or more categorical targets.

    See Also
    --------
    ClusteringForestRegressor : The forest for numeric targets.
    ClusteringTreeClassifier : A single tree.

    Examples
    --------
    >>> import onetrunk
    >>> table = onetrunk.read_table("examples/credit.csv")
    >>> X, y = table.drop(columns=["class", "housing"]), table[["class", "housing"]]
    >>> model = onetrunk.ClusteringForestClassifier(n_estimators=10, random_state=0).fit(X, y)
    >>> [probabilities.shape for probabilities in model.predict_proba(X)]
    [(1000, 2), (1000, 3)]
    """


@with_parameters
class ClusteringForestRegressor(VariancePurityParameters, BaseClusteringForest, BaseRegressor):
    """A random forest of predictive clustering trees, for one or more numeric targets.

    See Also
    --------
    ClusteringForestClassifier : The forest for categorical targets.
    ClusteringTreeRegressor : A single tree.

    Examples
    --------
    >>> import onetrunk
    >>> X = onetrunk.read_table("examples/credit.csv")
    >>> y = X.pop("credit_amount")
    >>> model = onetrunk.ClusteringForestRegressor(n_estimators=10, random_state=0).fit(X, y)
    >>> model.predict(X).shape
    (1000,)
    """
