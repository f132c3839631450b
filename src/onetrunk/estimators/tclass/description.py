"""Describe the tree or the rules of a single TClass run as conditions on events."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Self

from sklearn.base import BaseEstimator

from onetrunk.data.schema import Column
from onetrunk.estimators.base import TabularEstimator
from onetrunk.estimators.tclass.extraction import Extraction
from onetrunk.estimators.tclass.segmentation import Segmentation
from onetrunk.model.conditions import Condition
from onetrunk.model.event_regions import RegionEvents
from onetrunk.model.rendering.text import format_tree
from onetrunk.model.rule_list import RuleList
from onetrunk.model.tree import Tree
from onetrunk.utils.typing import Array

_APPROXIMATION_NOTE = (
    "The ranges cover the training events that satisfy each condition. They approximate the\n"
    "model, which predicts from distances to centroids."
)

type Split = tuple[int, float]  # a feature index and a threshold


def find_readable_structure(estimators: list[BaseEstimator]) -> Tree | RuleList | None:
    """Return the rules, tree or trunk of the only estimator, or None if there is no such thing."""
    match estimators:
        case [TabularEstimator(model_=model)]:
            return model.rules or model.tree or model.trunk
    return None


def _collect_splits(structure: Tree | RuleList) -> dict[Split, Condition]:
    """Return one condition of each distinct split, in the order in which they are printed."""
    if isinstance(structure, Tree):
        conditions = [node.condition for node in structure.root.walk() if node.condition]
    else:
        conditions = [condition for rule in structure.rules for condition in rule.conditions]
    return {(condition.feature, condition.value): condition for condition in conditions}


def find_region_splits(segmentation: Segmentation, structure: Tree | RuleList) -> list[Split]:
    """Return the distinct splits on region features, in the order in which they are printed."""
    return [
        split for split in _collect_splits(structure) if split[0] in segmentation.region_features
    ]


@dataclass(frozen=True, eq=False)
class RunDescription:
    """One run's tree or rules, with each split formatted as a statement about events."""

    segmentation: Segmentation
    structure: Tree | RuleList
    bounds: dict[Split, Array]  # by region split: of the training events above its threshold

    @classmethod
    def from_training_events(
        cls, segmentation: Segmentation, structure: Tree | RuleList, extraction: Extraction
    ) -> Self:
        """Compute the bounds from the `extraction` of the training series."""

        @cache
        def select_events(feature: int) -> RegionEvents:
            return segmentation.region_features[feature].select_events(extraction)

        bounds = {
            (feature, threshold): select_events(feature).compute_bounds(threshold)
            for feature, threshold in find_region_splits(segmentation, structure)
        }
        return cls(segmentation, structure, bounds)

    @property
    def split_conditions(self) -> list[Condition]:
        """One condition of each distinct split."""
        return list(_collect_splits(self.structure).values())

    def format_condition(self, condition: Condition) -> str:
        """Format `condition` as a statement about a series."""
        bounds = self.bounds.get((condition.feature, condition.value))
        if bounds is not None:
            feature = self.segmentation.region_features[condition.feature]
            return feature.format_condition(bounds, is_present=condition.operator == ">")
        column = Column(self.segmentation.global_names[condition.feature])
        return str(replace(condition, column=column, value=float(f"{condition.value:g}")))

    def _format_conditions(self, conditions: tuple[Condition, ...]) -> str:
        return "\n    " + "\n    and ".join(map(self.format_condition, conditions)) + "\n  "

    def __str__(self) -> str:
        if isinstance(self.structure, Tree):
            text = format_tree(self.structure.root, self.format_condition)
        else:
            text = self.structure.format_rules(self._format_conditions)
        return f"{text}\n\n{_APPROXIMATION_NOTE}" if self.bounds else text
