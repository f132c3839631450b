"""Draw the terms of one column of a scorecard, on common axes."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from onetrunk.model.scorecard.display import format_term_heading
from onetrunk.model.scorecard.terms import Term, ValueSet
from onetrunk.plotting.charts import Axis, Scale
from onetrunk.plotting.steps import Step, StepChart, render_step_chart
from onetrunk.utils.formatting import format_count, format_names
from onetrunk.utils.svg_elements import Svg
from onetrunk.utils.typing import Array

_MAX_TICKS = 7
_MAX_LABEL_LENGTH = 28  # characters of the names in a group's label, which counts the others
_MAX_LINEAR_FACTOR_RATIO = 6  # a wider range of factors has ticks at 1, 2, 5, 10 and so on


class ChartStyle(NamedTuple):
    """What the charts of one card share."""

    colors: dict[int, str]  # of each output that is drawn
    min_limit: float  # the vertical axis covers at least this magnitude on both sides of 0
    shows_factors: bool


class TermChart(NamedTuple):
    """The chart of one term."""

    svg: Svg
    has_total: bool  # whether a dashed line adds the terms that also apply to its rows


def render_column_terms(terms: Sequence[Term], style: ChartStyle) -> list[TermChart]:
    """Return a chart for each of `terms`, which are effects of the same column."""
    ticks, edges = _position_thresholds(terms)
    column = terms[0].get_own_conditions(terms[0].lines[0])[0].column
    labels = list(map(column.format_value, ticks))
    steps = {term: _make_steps(term, edges, list(style.colors)) for term in terms}
    totals = {term: _sum_terms(term, steps) if len(style.colors) == 1 else [] for term in terms}
    values = [step.values for term in terms for step in steps[term] + totals[term]]
    y_scale = _create_scale(np.concatenate([*values, [-style.min_limit, style.min_limit]]), style)
    charts = []
    for term, total in totals.items():
        title, colors = format_term_heading(term), list(style.colors.values())
        chart = StepChart(title, steps[term], labels, colors, total)
        charts.append(TermChart(render_step_chart(chart, y_scale), bool(total)))
    return charts


def _find_thresholds(term: Term) -> list[float]:
    intervals = (term.get_own_conditions(line)[0].interval or () for line in term.lines)
    return sorted({end for interval in intervals for end in interval if math.isfinite(end)})


def _position_thresholds(terms: Sequence[Term]) -> tuple[list[float], dict[float, float]]:
    """Return the ticks of the horizontal axis, and the position of each end of an interval.

    The ticks, at 1, 2, 3 and so on, are the thresholds of the term with the most, and any beyond
    its range. Other thresholds are interpolated.
    """
    by_term = list(map(_find_thresholds, terms))
    if not (longest := max(by_term, key=len)):
        return [], {}
    thresholds = sorted(set().union(*by_term))
    ticks = [x for x in thresholds if x in longest or not longest[0] < x < longest[-1]]
    positions = np.interp(thresholds, ticks, range(1, len(ticks) + 1))
    edges = dict(zip(thresholds, positions.tolist(), strict=True))
    return ticks, edges | {-math.inf: 0, math.inf: len(ticks) + 1}


def _make_steps(term: Term, edges: dict[float, float], outputs: list[int]) -> list[Step]:
    """Return a step for each line's interval, and one for its values outside the order."""
    steps = []
    for line in term.lines:
        [condition], values = term.get_own_conditions(line), line.scores[outputs]
        row_count, names = line.row_count, _list_unordered_values(condition)
        tooltip = f"{condition}\n{format_count(row_count, 'row')}"
        if condition.interval and edges:
            low, high = condition.interval
            steps.append(Step(values, row_count, tooltip, (edges[low], edges[high])))
            row_count = 0  # The card has one count for the whole line.
        elif condition.interval:
            names.insert(0, "other values" if condition.excluded else "known")
        if names:
            lengths = accumulate(len(name) + 2 for name in names)
            name_count = sum(length <= _MAX_LABEL_LENGTH for length in lengths)
            label = format_names(names, max(name_count, 1), quote=str)
            steps.append(Step(values, row_count, tooltip, label=label))
    return steps


def _list_unordered_values(condition: ValueSet) -> list[str]:
    names = list(map(condition.column.format_value, condition.values))
    return names + ["missing"] * condition.includes_missing


def _sum_terms(term: Term, steps: dict[Term, list[Step]]) -> list[Step]:
    """Add up `term` and the terms that apply in all its segments; empty if there are none."""
    others = [
        step
        for other in steps
        if other is not term and term.segments
        if other.segments is None or set(term.segments) <= set(other.segments)
        for step in steps[other]
    ]
    if not others:
        return []

    def select_steps(candidates: list[Step], low: float, high: float) -> list[Array]:
        return [s.values for s in candidates if s.edges and s.edges[0] <= low < high <= s.edges[1]]

    edges = sorted({edge for step in steps[term] + others for edge in step.edges or ()})
    return [
        Step(np.sum(values + select_steps(others, low, high), axis=0), 0, "", (low, high))
        for low, high in pairwise(edges)
        if (values := select_steps(steps[term], low, high))
    ]


def _create_scale(scores: Array, style: ChartStyle) -> Scale:
    """Return a vertical axis for `scores`, labeled with their signed values or their factors."""
    low, high = scores.min(), scores.max()
    limits = low - (high - low) / 30, high + (high - low) / 30
    if not style.shows_factors:
        values = Scale(Axis(limits=limits), scores).ticks
        ticks = {value: f"{value:+,.10g}" if value else "0" for value in values}
        return Scale(Axis(limits=limits, ticks=ticks), scores)
    if high - low < math.log(_MAX_LINEAR_FACTOR_RATIO):
        factors = list(Scale(Axis(limits=(math.exp(low), math.exp(high))), scores).ticks)
    else:
        exponents = range(math.floor(low / math.log(10)), math.ceil(high / math.log(10)) + 1)
        factors = [mantissa * 10.0**exponent for exponent in exponents for mantissa in (1, 2, 5)]
        if sum(low <= math.log(factor) <= high for factor in factors) > _MAX_TICKS:
            stride = math.ceil(len(exponents) / _MAX_TICKS)
            factors = [10.0**exponent for exponent in exponents if exponent % stride == 0]
    ticks = {round(math.log(factor), 12): f"× {factor:,.6g}" for factor in factors}
    return Scale(Axis(limits=limits, ticks=ticks), scores)
