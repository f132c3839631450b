"""C4.5rules: a short ordered rule list, derived from a tree."""

from typing import Any, Self

import numpy as np

from onetrunk.estimators.base import create_model_property
from onetrunk.estimators.classifier import BaseClassifier
from onetrunk.estimators.fit_steps import (
    create_c45_builder,
    create_classifier_model,
    validate_class_target,
)
from onetrunk.estimators.method_docs import document_arguments
from onetrunk.estimators.parameters import ROUNDED_THRESHOLDS, GrowthParameters
from onetrunk.model.fitted_model import ModelPart
from onetrunk.model.tree import Tree
from onetrunk.training.finalization import finalize_rule_model
from onetrunk.training.rule_induction import (
    build_rule_list,
    find_candidate_rules,
    order_rules,
    select_rules,
)
from onetrunk.training.thresholds import adjust_thresholds
from onetrunk.training.training_set import prepare_training_set
from onetrunk.training.tree_builders import sample_seed
from onetrunk.utils.param_validation import BOOLEAN, POSITIVE, parameter, with_parameters


@with_parameters
class C45RulesClassifier(GrowthParameters, BaseClassifier):
    """Quinlan's C4.5rules: an ordered rule list, in which the first matching rule predicts.

    The rules are generalized from the paths of an unpruned C4.5 tree. A missing value fails every
    condition that does not name missing values.

    See Also
    --------
    C45Classifier : The decision tree.

    Examples
    --------
    >>> import onetrunk
    >>> X = onetrunk.read_table("examples/credit.csv")
    >>> y = X.pop("class")
    >>> model = onetrunk.C45RulesClassifier(max_depth=3, random_state=0).fit(X, y)
    >>> print(model.rules_)
    Rule ...: if ... then ...
    Otherwise ...
    """

    _model_parts = ModelPart.RULES | ModelPart.DECISION_RULE

    confidence: float = parameter(
        0.25,
        doc="""The confidence level of a rule's pessimistic error, in (0, 0.5]. Lower values remove
        more conditions.""",
    )
    redundancy: float = parameter(
        1.0,
        POSITIVE,
        doc="The ratio of all features to the relevant ones. Higher values keep more rules.",
    )
    final_dropping: bool = parameter(
        True,
        BOOLEAN,
        doc="Whether to remove the rules that increase the training error of the final list.",
    )

    rules_ = create_model_property("rules", "RuleList: The ordered rules and the default class.")

    @document_arguments
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow a tree, generalize its paths into rules, and select them by description length.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        target = validate_class_target(self, y, sample_weight)
        training_set = prepare_training_set(X, target, self.categorical_features, self.workers)
        rng, builder = self._create_rng(), create_c45_builder(self, training_set)
        all_rows = np.ones(len(target.labels), np.uint8)
        tree = Tree(
            *builder.build_tree(all_rows, sample_seed(rng), self.workers), training_set.schema
        )
        should_round = self.thresholds in ROUNDED_THRESHOLDS
        (tree,) = adjust_thresholds([tree], training_set.ranked_dataset, self.workers, should_round)
        candidates = find_candidate_rules(tree, training_set, self.confidence)
        selected_rules = select_rules(candidates, training_set, self.redundancy, rng)
        ordered_rules, default_class = order_rules(selected_rules, training_set)
        rules = build_rule_list(ordered_rules, default_class, training_set, self.final_dropping)
        self.model_ = finalize_rule_model(
            create_classifier_model(self, training_set, predictor=rules)
        )
        return self
