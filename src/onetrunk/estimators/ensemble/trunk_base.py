"""The base class of the classifiers whose trees share a trunk."""

from typing import Any

import numpy as np

from onetrunk.engine.tree.node_array import FlatTree
from onetrunk.estimators.base import BASE_TREES_PROPERTY, create_model_property
from onetrunk.estimators.classifier import BaseClassifier
from onetrunk.estimators.ensemble.trunk_size import select_trunk_size
from onetrunk.estimators.fit_steps import draw_input_resamples
from onetrunk.estimators.method_docs import document_arguments
from onetrunk.estimators.parameters import ResamplingParameters
from onetrunk.model.fitted_model import ModelPart
from onetrunk.model.tree import Tree
from onetrunk.model.trunk_parser import parse_trunk
from onetrunk.training.training_set import TrainingSet
from onetrunk.training.tree_builders import C45TreeBuilder
from onetrunk.training.trunk.selection import PRIORITIES, TrunkParams, build_trunk
from onetrunk.utils.param_validation import (
    BOOLEAN,
    FRACTION,
    instance_of,
    integer_range,
    parameter,
    with_parameters,
)
from onetrunk.utils.typing import Array


@with_parameters
class BaseTrunkClassifier(ResamplingParameters, BaseClassifier):
    """An ensemble whose base trees all start with the same splits."""

    _model_parts = (
        ModelPart.ENSEMBLE | ModelPart.TRUNK | ModelPart.DECISION_RULE | ModelPart.METRICS
    )

    trunk: str | Tree | None = parameter(
        None,
        None,
        instance_of("the text of a trunk, a Tree", str, Tree),
        doc="""Fixed splits for the trunk, as a `Tree` or in the text format that a trunk prints.
        They are used unchanged, and override the parameters that select a trunk.""",
    )
    trunk_size: int | float | str = parameter(
        3,
        integer_range(0),
        FRACTION,
        "auto",
        doc="""The number of splits in the trunk, or of levels if `priority` is "level". A float is
        a fraction of the full consolidated tree. "auto" selects the largest size, up to 8 splits or
        3 levels, whose held-out accuracy is within one standard error of the best.""",
    )
    priority: str = parameter(
        "size",
        *PRIORITIES,
        doc="""The order in which the trunk's nodes are split: by weight ("size"), breadth first
        ("level"), depth first ("preorder"), or by the gain ratio on the resamples or on all
        training data, which the suffix "_size" multiplies by the weight. "original" truncates the
        pruned consolidated tree, as the 2022 method does.""",
    )
    search: str = parameter(
        "best_first",
        "best_first",
        "hill_climbing",
        doc="""Which nodes `priority` compares: all open nodes ("best_first"), or only siblings
        ("hill_climbing").""",
    )
    prune_trunk: bool = parameter(
        False, BOOLEAN, doc="Whether to apply error-based pruning to the trunk."
    )
    collapse_trunk: bool = parameter(
        False,
        BOOLEAN,
        doc="Whether to replace a subtree of the trunk by a leaf if that adds no training errors.",
    )

    trees_ = BASE_TREES_PROPERTY
    trunk_ = create_model_property("trunk", "Tree: The splits that the base trees start with.")

    @document_arguments
    def draw_samples(self, y: Any, sample_weight: Any = None) -> Array:
        """Draw the resamples of `fit`, which are the same if `random_state` is an integer.

        Returns
        -------
        samples : ndarray of shape (n_resamples, n_samples)
            The multiplicity of each row in each resample.
        """
        return draw_input_resamples(self, y, sample_weight, self._create_rng())

    @document_arguments
    def predict_by_trunk(self, X: Any) -> Array:
        """Predict the class of each row with the trunk alone.

        Returns
        -------
        y_pred : ndarray of shape (n_samples,)
            The class that the decision rule selects in the row's segment.
        """
        (decoder,) = self.model_.class_decoders
        return decoder.select_labels(self.model_.compute_trunk_scores(self.encode(X), self.workers))

    def _build_trunk(
        self,
        training_set: TrainingSet,
        builder: C45TreeBuilder,
        resample_counts: Array,
        rng: np.random.Generator,
    ) -> tuple[FlatTree, dict[str, float]]:
        """Resolve `trunk` and `trunk_size`, and return the trunk and the metrics of building it."""
        size, fixed_nodes, metrics = self.trunk_size, None, dict[str, float]()
        if self.trunk is not None:
            size = 0
            fixed_nodes = parse_trunk(str(self.trunk), training_set.schema, includes_other=True)
        elif isinstance(size, str):
            # Spawning does not advance `rng`, so the model equals one fitted with the chosen size.
            seed = int(rng.spawn(1)[0].integers(2**32))
            size = select_trunk_size(self, training_set, len(resample_counts), seed)
            metrics["ChosenTrunkSize"] = size
        params = TrunkParams(
            size=size,
            priority=self.priority,
            search=self.search,
            prune=bool(self.prune_trunk),
            collapse=bool(self.collapse_trunk),
            fixed_nodes=fixed_nodes,
        )
        trunk, durations = build_trunk(builder, resample_counts, params, rng, self.workers)
        return trunk, metrics | durations
