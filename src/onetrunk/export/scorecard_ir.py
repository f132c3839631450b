"""A scorecard as lookup tables by bin, which the ONNX and Python back ends read."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from onetrunk.data.schema import Schema
from onetrunk.engine.histogram.binning import FeatureBins
from onetrunk.export.boosting_ir import BoostedTreesIR, weight_scorecard
from onetrunk.export.ir import ModelIR, OutputSpec, make_output_specs
from onetrunk.model.fitted_model import FittedModel
from onetrunk.model.scorecard.card import Scorecard
from onetrunk.model.scorecard.terms import Line
from onetrunk.utils.typing import Array


class FeatureTable(NamedTuple):
    """What one feature adds to the raw scores."""

    feature: int
    bins: FeatureBins
    scores: Array  # bins x outputs: the sum of the lines that have only this feature's condition
    masks: Array  # bins x `ScorecardIR.compound_lines`: false where the bin fails the line


@dataclass(frozen=True, eq=False)
class ScorecardIR:
    """A scorecard with any boosted trees, and how its scores become result columns."""

    card: Scorecard
    output_specs: list[OutputSpec]
    boosted_trees: BoostedTreesIR | None = None

    @property
    def schema(self) -> Schema:
        return self.card.schema

    @property
    def used_features(self) -> list[int]:
        """The sorted indices of the features that have a condition."""
        tree_features = self.boosted_trees.used_features if self.boosted_trees else ()
        return sorted({*self.card.feature_bins, *tree_features})

    @cached_property
    def compound_lines(self) -> list[Line]:
        """The lines that have several conditions."""
        return [line for line in self.card.lines if len(line.conditions) > 1]

    @cached_property
    def tables(self) -> list[FeatureTable]:
        """The table of each feature that the card uses."""
        tables = {
            feature: FeatureTable(
                feature,
                bins,
                np.zeros((bins.bin_count, len(self.card.intercept))),
                np.ones((bins.bin_count, len(self.compound_lines)), bool),
            )
            for feature, bins in self.card.feature_bins.items()
        }
        for line in self.card.lines:
            if len(line.conditions) == 1:
                table = tables[(condition := line.conditions[0]).feature]
                table.scores[condition.contains(table.bins.representatives)] += line.scores
        for index, line in enumerate(self.compound_lines):
            for condition in line.conditions:
                table = tables[condition.feature]
                table.masks[:, index] = condition.contains(table.bins.representatives)
        return [*tables.values()]


def convert_model(model: FittedModel) -> ModelIR | ScorecardIR:
    """Return the intermediate representation of any model."""
    if model.scorecard:
        return ScorecardIR(model.scorecard, make_output_specs(model))
    if boosting := model.boosting:
        trees = BoostedTreesIR(boosting.trees)
        return ScorecardIR(weight_scorecard(boosting), make_output_specs(model), trees)
    return ModelIR.from_model(model)
