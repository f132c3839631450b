"""The steps that the `fit` methods of single-target classifiers share.

Each function reads a parameter group and calls `onetrunk.training`, which knows no estimators.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from onetrunk.data.targets import ClassTarget, encode_class_target
from onetrunk.engine.c45.error_based_pruning import PruningParams
from onetrunk.engine.c45.feature_splits import SplitParams
from onetrunk.estimators.base import BaseTreeEstimator
from onetrunk.estimators.parameters import (
    ROUNDED_THRESHOLDS,
    C45Parameters,
    DecisionParameters,
    GrowthParameters,
    RegularizationParameters,
    ResamplingParameters,
)
from onetrunk.model.fitted_model import FittedModel
from onetrunk.model.forest import Forest
from onetrunk.training.decision import create_decision_rule, restore_priors
from onetrunk.training.finalization import finalize_tree_model
from onetrunk.training.held_out_rows import HeldOutRows
from onetrunk.training.importances import add_importances
from onetrunk.training.regularization import regularize_forest
from onetrunk.training.resampling import (
    Resamples,
    create_class_scheme,
    draw_resamples,
    validate_resamples,
)
from onetrunk.training.training_set import EncodedDataset, TrainingSet
from onetrunk.training.tree_builders import C45TreeBuilder, resolve_max_depth, resolve_max_features
from onetrunk.training.validation_pruning import VALIDATION_PRUNING_METHODS
from onetrunk.utils.param_validation import validate_parameters
from onetrunk.utils.typing import Array


def validate_class_target(params: DecisionParameters, y: Any, sample_weight: Any) -> ClassTarget:
    """Validate all parameters of the estimator `params`, and return the encoded target."""
    validate_parameters(params)
    target = encode_class_target(y, sample_weight, params.class_weight)
    # Report an invalid positive class or cutoff before the fit, not after it.
    create_decision_rule(target, params.positive_class, params.cutoff, params.cost_ratio)
    return target


def draw_class_resamples(
    params: ResamplingParameters, target: ClassTarget, samples: Any, rng: np.random.Generator
) -> Resamples:
    """Return the `samples` argument of `fit` if it is not None, and otherwise draw resamples."""
    if samples is not None:
        return validate_resamples(samples, target)
    scheme = create_class_scheme(
        target, params.class_mix, params.sample_size, params.replace, params.min_samples_leaf
    )
    return draw_resamples(scheme, params.n_estimators, rng, params.coverage)


def draw_input_resamples(
    params: ResamplingParameters, y: Any, sample_weight: Any, rng: np.random.Generator
) -> Array:
    """Return the result of `draw_samples`: the counts of `fit`, resamples x input rows."""
    target = validate_class_target(params, y, sample_weight)
    return draw_class_resamples(params, target, None, rng).expand_to_input_rows(target)


def create_c45_builder(params: GrowthParameters, training_set: TrainingSet) -> C45TreeBuilder:
    """Return the builder of C4.5 trees for `training_set`."""
    split_params = SplitParams(
        min_leaf_weight=float(params.min_samples_leaf),
        min_gap=float(params.min_gap),
        mdl_correction=bool(params.mdl_correction),
        use_gain_ratio=params.criterion == "gain_ratio",
        binary_splits=bool(params.binary_splits),
        use_midpoint=params.thresholds == "midpoint",
        missing_as_branch=params.missing == "branch",
        max_depth=resolve_max_depth(params.max_depth),
        max_features=resolve_max_features(params.max_features, len(training_set.schema.columns)),
    )
    dataset, weights = training_set.ranked_dataset, training_set.targets.weights
    return C45TreeBuilder(dataset, weights, split_params, _create_pruning_params(params))


def _create_pruning_params(params: GrowthParameters) -> PruningParams:
    if not isinstance(params, C45Parameters):
        return PruningParams.from_confidence(params.collapse, False, False, params.confidence)
    should_collapse = params.collapse and params.pruning not in VALIDATION_PRUNING_METHODS
    return PruningParams.from_confidence(
        should_collapse, params.pruning == "error_based", params.subtree_raising, params.confidence
    )


def finalize_forest(
    params: BaseTreeEstimator, forest: Forest, training_set: TrainingSet, resample_counts: Array
) -> tuple[Forest, dict[str, float]]:
    """Return `forest` with its out-of-bag importances, and the metrics of its regularization.

    Only an estimator with `RegularizationParameters` is regularized.
    """
    held_out, metrics = (
        HeldOutRows.from_resamples(training_set, resample_counts),
        dict[str, float](),
    )
    if isinstance(params, RegularizationParameters):
        forest, metrics = regularize_forest(
            forest,
            held_out,
            params.min_samples_split,
            params.shrinkage,
            len(training_set.X_encoded),
            params.workers,
        )
    return add_importances(forest, held_out, params.workers), metrics


def create_tree_model(
    params: C45Parameters, training_set: TrainingSet, has_fixed_trunk: bool = False, **fields: Any
) -> FittedModel:
    """Return the result of `create_classifier_model` for C4.5 trees, in its final form."""
    assert isinstance(params, BaseTreeEstimator)
    model = create_classifier_model(params, training_set, **fields)
    should_round = params.thresholds in ROUNDED_THRESHOLDS
    return finalize_tree_model(
        model, training_set.ranked_dataset, params.workers, should_round, has_fixed_trunk
    )


def create_classifier_model(
    params: DecisionParameters,
    dataset: EncodedDataset[ClassTarget],
    *,
    resample_counts: Array | None = None,
    class_factors: Array | None = None,
    **fields: Any,
) -> FittedModel:
    """Return the `FittedModel` with `fields`, the schema of `dataset` and a decision rule.

    An estimator with `ResamplingParameters` passes its `resample_counts`, for `restore_priors`.
    `class_factors` multiply the scores of the classes in the probabilities.
    """
    target = dataset.targets
    rule = create_decision_rule(target, params.positive_class, params.cutoff, params.cost_ratio)
    if class_factors is not None:
        rule = replace(rule, class_scale=rule.class_scale * class_factors)
    model = FittedModel(
        dataset.schema, decision_rule=rule, has_string_names=dataset.has_string_names, **fields
    )
    if not params.restore_priors:
        return model
    if isinstance(params, ResamplingParameters) and params.class_mix in ("free", "stratified"):
        resample_counts = None  # they keep the class distribution
    return restore_priors(model, target, params.class_weight is not None, resample_counts)
