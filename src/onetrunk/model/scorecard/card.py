"""The fitted scorecard, and its predictions."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from onetrunk.data.schema import Schema
from onetrunk.engine.histogram.binning import FeatureBins
from onetrunk.engine.prediction.additive import PackedLines, pack_lines, sum_line_scores
from onetrunk.exceptions import ParameterError
from onetrunk.losses.links import Link, apply_inverse_link
from onetrunk.model.scorecard.display import format_card, format_card_html, make_card_frame
from onetrunk.model.scorecard.segment_card import flatten_terms
from onetrunk.model.scorecard.terms import Line, Term, ValueSet
from onetrunk.parallel.worker_pool import WorkerPool
from onetrunk.utils.param_validation import integer_range, validate_parameter
from onetrunk.utils.typing import Array


class PointScale(NamedTuple):
    """Converts log odds to points. More points mean a lower risk of the positive class."""

    base_points: float
    base_odds: float  # against the positive class, at `base_points`
    points_to_double_odds: float
    positive: int  # the class's declared index


@dataclass(frozen=True, eq=False)
class Scorecard:
    """An intercept and terms, whose sum is the raw score. `print` shows all of it.

    With the logit link, the one output is the log odds of `classes[1]`. With the softmax link,
    there is an output for each of `classes`.
    """

    schema: Schema
    link: Link
    intercept: Array  # by output
    terms: tuple[Term, ...]  # any segment offsets, then the strongest first
    segment_row_counts: Array  # the training rows in each segment
    classes: tuple[int, ...] = ()  # declared indices, in the order of `classes_`
    point_scale: PointScale | None = None  # for two classes
    directions: Mapping[int, int] = field(default_factory=dict)  # the raw score's, by feature
    # For each feature with a segment effect: the training rows by segment and by `feature_bins`.
    bin_row_counts: Mapping[int, Array] = field(default_factory=dict)

    @cached_property
    def lines(self) -> list[Line]:
        """The lines of all terms, without the intercept."""
        return [line for term in self.terms for line in term.lines]

    @property
    def segment_count(self) -> int:
        return len(self.segment_row_counts)

    @cached_property
    def feature_bins(self) -> dict[int, FeatureBins]:
        """For each feature that the card uses, the coarsest bins that its conditions respect."""
        conditions = defaultdict[int, list[ValueSet]](list)
        for line in self.lines:
            for condition in line.conditions:
                conditions[condition.feature].append(condition)
        return {feature: _merge_bins(conditions[feature]) for feature in sorted(conditions)}

    @property
    def used_columns(self) -> set[int]:
        return set(self.feature_bins)

    def shift_intercept(self, shifts: Array) -> Scorecard:
        """Return the card with `shifts` added to its raw scores."""
        return replace(self, intercept=self.intercept + shifts)

    @cached_property
    def _packed_lines(self) -> PackedLines:
        values = {feature: bins.representatives for feature, bins in self.feature_bins.items()}
        masks = [
            {c.feature: c.contains(values[c.feature]) for c in line.conditions}
            for line in self.lines
        ]
        return pack_lines(
            self.feature_bins, masks, [line.scores for line in self.lines], self.intercept
        )

    def compute_raw_scores(self, X_encoded: Array, workers: WorkerPool) -> Array:
        """Return the intercept plus the scores of the matching lines, rows x outputs."""
        return sum_line_scores(self._packed_lines, X_encoded, workers)

    def apply_link(self, raw_scores: Array) -> Array:
        """Convert raw scores to the probabilities of the declared classes, or to predictions."""
        if not self.classes:
            return apply_inverse_link(self.link, raw_scores)
        probabilities = np.zeros((len(raw_scores), len(self.schema.targets[0].categories)))
        if self.link == "logit":
            for code, signed in zip(self.classes, (-raw_scores, raw_scores), strict=True):
                probabilities[:, code] = apply_inverse_link("logit", signed[:, 0])
        else:
            probabilities[:, self.classes] = apply_inverse_link(self.link, raw_scores)
        return probabilities

    def compute_scores(self, X_encoded: Array, workers: WorkerPool) -> Array:
        """Return the probabilities of the declared classes, or the predictions (rows x 1)."""
        return self.apply_link(self.compute_raw_scores(X_encoded, workers))

    @property
    def points_per_score(self) -> float:
        """The points that one unit of the raw score is worth."""
        if (scale := self.point_scale) is None:
            raise ParameterError(
                f"points need two classes, and {self.schema.targets[0].name!r} has "
                f"{len(self.classes) or 'none'}: use decision_function"
            )
        sign = -1 if scale.positive == self.classes[1] else 1
        return sign * scale.points_to_double_odds / math.log(2)

    def to_points(self) -> Scorecard:
        """Return the card whose scores are this one's points, rounded to integers."""
        factor, scale = self.points_per_score, self.point_scale
        assert scale is not None
        offset = scale.base_points - abs(factor) * math.log(scale.base_odds)
        terms = tuple(
            replace(
                term, lines=tuple(replace(n, scores=np.rint(factor * n.scores)) for n in term.lines)
            )
            for term in self.terms
        )
        intercept = np.rint(offset + factor * self.intercept)
        return replace(self, link="identity", intercept=intercept, terms=terms)

    def compute_points(self, X_encoded: Array, workers: WorkerPool) -> Array:
        """Return each row's sum of points."""
        return self.points_card.compute_raw_scores(X_encoded, workers)[:, 0].astype(np.int64)

    points_card = cached_property(to_points)

    def select_segment(self, segment: int) -> Scorecard:
        """Return the card for the rows of one segment, with one term for each column."""
        validate_parameter("segment", segment, integer_range(1, self.segment_count))
        intercept, terms = flatten_terms(self, segment)
        row_counts = self.segment_row_counts[[segment - 1]]
        return replace(
            self, intercept=intercept, terms=terms, segment_row_counts=row_counts, bin_row_counts={}
        )

    def compute_importances(self) -> Array:
        """Return each feature's fraction of the absolute scores; a term's columns count equally."""
        totals = np.zeros(len(self.schema.columns))
        for term in self.terms:
            features = list({c.feature for line in term.lines for c in line.conditions})
            totals[features] += term.strength / len(features)
        return totals / (totals.sum() or 1)

    def compute_measures(self) -> dict[str, float]:
        """Return the numbers of lines, terms, interactions and columns used."""
        return {
            "NumLines": 1 + len(self.lines),
            "NumTerms": len(self.terms),
            "NumInteractions": sum(term.kind == "interaction" for term in self.terms),
            "NumColumns": len(self.feature_bins),
        }

    def to_frame(self, segment: int | None = None) -> pd.DataFrame:
        """Return the lines as a frame, the intercept first.

        Parameters
        ----------
        segment : int, default=None
            The number of a segment, from 1. The result is then the card for that segment's rows:
            its offset is in the intercept, and its effects are merged with the shared ones.

        Returns
        -------
        lines : DataFrame
            `term`; `segment`, such as "2" or "2-3" if the line applies there only; `condition`,
            for people; `predicate`, in DuckDB SQL; `score`, or `score_<class>` for more than two
            classes; `points` for two classes, or `factor` under the log link; and `row_count`. The
            scores of the lines whose predicates are true add up to `decision_function`.
        """
        if segment is None:
            return make_card_frame(self, self.points_card if self.point_scale else None)
        points_card = self.points_card.select_segment(segment) if self.point_scale else None
        return make_card_frame(self.select_segment(segment), points_card)

    def __str__(self) -> str:
        return format_card(self)

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return format_card_html(self)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


def _merge_bins(conditions: list[ValueSet]) -> FeatureBins:
    if (column := conditions[0].column).has_categories:
        return FeatureBins.from_categories(column.code_count)
    ends = {end for condition in conditions for end in condition.interval or ()}
    special_values = {value for c in conditions for value in c.values + c.excluded}
    return FeatureBins.from_thresholds(sorted(ends - {-math.inf, math.inf}), special_values)
