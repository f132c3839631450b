"""The input columns that a model's predictions depend on."""

from typing import assert_never
from weakref import WeakKeyDictionary

import numpy as np

from onetrunk.engine.tree.node_array import LEAF
from onetrunk.model.boosting.model import BoostedModel
from onetrunk.model.fitted_model import FittedModel
from onetrunk.model.forest import Forest
from onetrunk.model.rule_list import RuleList
from onetrunk.model.scorecard.card import Scorecard

_FEATURES_BY_MODEL = WeakKeyDictionary[FittedModel, set[int]]()  # each prediction needs them


def get_used_features(model: FittedModel) -> set[int]:
    """Return the indices of the features that have a split or a condition."""
    if (features := _FEATURES_BY_MODEL.get(model)) is None:
        features = _FEATURES_BY_MODEL[model] = _find_used_features(model)
    return features


def _find_used_features(model: FittedModel) -> set[int]:
    match model.predictor:
        case Forest() as forest:
            nodes = forest.packed.nodes
            return set(
                np.flatnonzero(np.bincount(nodes["feature"][nodes["kind"] != LEAF])).tolist()
            )
        case RuleList() as rules:
            return {condition.feature for rule in rules.rules for condition in rule.conditions}
        case Scorecard() | BoostedModel() as predictor:
            return predictor.used_columns
        case predictor:
            assert_never(predictor)
