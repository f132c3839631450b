"""Parameter groups: the declarations that several estimators share, without methods.

An estimator inherits a parameter from one group only, and overrides defaults in its own body, so
the order of its bases does not affect them.
"""

from onetrunk.training.tree_builders import UNLIMITED_DEPTH
from onetrunk.utils.param_validation import (
    BOOLEAN,
    FRACTION,
    NON_NEGATIVE,
    OPEN_FRACTION,
    POSITIVE,
    POSITIVE_FRACTION,
    TREE_COUNT,
    instance_of,
    integer_range,
    number_constraint,
    parameter,
    with_parameters,
)

MAX_DEPTH = (None, integer_range(0, UNLIMITED_DEPTH))
MAX_DEPTH_DOC = "The maximum number of splits on a path from the root. None means no limit."
MAX_FEATURES = (None, "sqrt", "log2", "auto", integer_range(1), POSITIVE_FRACTION)
MAX_FEATURES_DOC = """The number of features drawn at each node: a count, a fraction, or a function
    of the feature count. "auto" is twice "sqrt", but at most 4 more. None means all."""
ROUNDED_THRESHOLDS = ("random", "rounded")
RANDOM_THRESHOLDS = (*ROUNDED_THRESHOLDS, "observed", "midpoint")
RANDOM_THRESHOLDS_DOC = """The candidate thresholds of a feature: a round number in each gap
    between its training values ("rounded"), a random subset of those for each tree ("random"), the
    training values ("observed"), or the midpoints between them ("midpoint")."""


@with_parameters
class DecisionParameters:
    """The class weights and the decision rule of a single-target classifier."""

    class_weight: dict | str | None = parameter(
        None,
        None,
        "balanced",
        instance_of("a dict", dict),
        doc="""Multipliers of the sample weights, by class label. "balanced" gives all classes the
        same total weight.""",
    )
    positive_class: str | int | float | bool | None = parameter(
        None, doc="The class that `cutoff` applies to. None means the rarer of two classes."
    )
    cutoff: float | None = parameter(
        None,
        None,
        FRACTION,
        doc="""Predict `positive_class` where its probability is at least this value. It requires
        two classes.""",
    )
    cost_ratio: float | None = parameter(
        None,
        None,
        POSITIVE,
        doc="""The cost of a false negative divided by that of a false positive. It sets the cutoff
        to 1 / (1 + cost_ratio), and cannot be combined with `cutoff`.""",
    )
    restore_priors: bool = parameter(
        False,
        BOOLEAN,
        doc="""Whether to undo the shift in the probabilities that class weights or rebalanced
        resamples cause. For two classes without an explicit cutoff, the cutoff moves to match.""",
    )


@with_parameters
class GrowthParameters(DecisionParameters):
    """The parameters of every classifier that grows C4.5 trees."""

    criterion: str = parameter(
        "gain_ratio",
        "gain_ratio",
        "gain",
        doc="The split criterion: C4.5's gain ratio, or the information gain.",
    )
    min_samples_leaf: float = parameter(
        2, POSITIVE, doc="The minimum sample weight in at least two branches of a split."
    )
    max_depth: int | None = parameter(None, *MAX_DEPTH, doc=MAX_DEPTH_DOC)
    max_features: int | float | str | None = parameter(None, *MAX_FEATURES, doc=MAX_FEATURES_DOC)
    binary_splits: bool = parameter(
        False,
        BOOLEAN,
        doc="""Whether a categorical split separates one category from the rest. Otherwise it has a
        branch for each category.""",
    )
    missing: str = parameter(
        "spread",
        "spread",
        "branch",
        doc="""How a split treats missing values. "spread" sends the row down all branches, with
        fractional weights. "branch" can send it to one branch, or split on missingness itself.""",
    )
    mdl_correction: bool = parameter(
        True,
        BOOLEAN,
        doc="Whether to penalize the gain of a numeric feature for its number of thresholds.",
    )
    thresholds: str = parameter(
        "observed",
        "observed",
        "midpoint",
        "rounded",
        doc="""Whether a threshold is a training value, the midpoint between two adjacent values, or
        a round number between them.""",
    )
    min_gap: float = parameter(
        0.0,
        NON_NEGATIVE,
        doc="The minimum distance between two values that a split separates. J48 uses 1e-5.",
    )
    collapse: bool = parameter(
        True,
        BOOLEAN,
        doc="Whether to replace a subtree by a leaf if that adds no training errors.",
    )
    confidence: float = parameter(
        0.25,
        number_constraint("a number in (0, 0.5]", lambda value: 1e-30 < value <= 0.5),
        doc="The confidence level of error-based pruning, in (0, 0.5]. Lower values prune more.",
    )


@with_parameters
class C45Parameters(GrowthParameters):
    """The parameters of the classifiers that prune C4.5 trees and predict with them."""

    pruning: str | None = parameter(
        "error_based",
        "error_based",
        None,
        doc="""The pruning method: "error_based" for C4.5's pessimistic error estimate, or None.""",
    )
    subtree_raising: bool = parameter(
        True,
        BOOLEAN,
        doc="Whether error-based pruning may replace a node by its largest branch.",
    )
    laplace: bool = parameter(
        False,
        BOOLEAN,
        doc="Whether to add 1 to the weight of each class when a leaf computes probabilities.",
    )


@with_parameters
class ResamplingParameters(C45Parameters):
    """The parameters of the C4.5 classifiers that draw resamples."""

    n_estimators: int | None = parameter(
        50,
        None,
        TREE_COUNT,
        doc="""The number of resamples, and of the trees of an ensemble. None means enough to reach
        `coverage`.""",
    )
    coverage: float = parameter(
        0.99,
        OPEN_FRACTION,
        doc="""With `n_estimators=None`, the expected fraction of each class's rows that are in at
        least one resample.""",
    )
    class_mix: str | float = parameter(
        "free",
        "free",
        "stratified",
        "balanced",
        OPEN_FRACTION,
        doc="""The class distribution of a resample. "free" ignores the classes, "stratified" keeps
        their proportions, and "balanced" draws equally from each. A float is the fraction of the
        rarer of two classes.""",
    )
    sample_size: str | float = parameter(
        "max",
        "max",
        "minority",
        POSITIVE_FRACTION,
        doc="""The size of a resample: a fraction of the rows, "max" for the largest that
        `class_mix` allows, or "minority" for the size of the rarest class.""",
    )
    replace: bool | None = parameter(
        None,
        None,
        BOOLEAN,
        doc="""Whether to draw with replacement. None means True if `class_mix` is "free" or
        "stratified", and False otherwise.""",
    )


@with_parameters
class RegularizationParameters:
    """The parameters that truncate and smooth the trees of a random forest."""

    min_samples_split: int | str = parameter(
        "auto",
        "auto",
        integer_range(0),
        doc="""A node with fewer distinct rows, borrowed ones included, is a leaf unless it is a
        split of the trunk. "auto" selects the value by out-of-bag log loss.""",
    )
    shrinkage: float | str = parameter(
        "auto",
        "auto",
        NON_NEGATIVE,
        doc="""A split of n distinct rows keeps the fraction n / (n + shrinkage) of its change in
        the probabilities. "auto" selects the value by out-of-bag log loss.""",
    )
