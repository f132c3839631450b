"""An SVG chart of a step function, above a histogram of the rows in each step.

The horizontal axis has equally wide intervals between thresholds, which suits any distribution of
the values. Unordered groups, such as categories or missing values, follow as separate bars.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from onetrunk.plotting.charts import Scale
from onetrunk.utils.svg_elements import (
    GRID_COLOR,
    MUTED_COLOR,
    PALETTE,
    STROKE_COLOR,
    TEXT_COLOR,
    Svg,
    estimate_text_width,
    make_element,
    make_text,
    make_tooltip,
    wrap_text,
)
from onetrunk.utils.typing import Array

POSITIVE_COLOR, NEGATIVE_COLOR = PALETTE[:2]

# All lengths are in pixels.
_WIDTH, _TOP, _PLOT_BOTTOM, _HISTOGRAM_HEIGHT, _BOTTOM = 420, 8, 126, 24, 158
_MIN_GROUP_WIDTH, _MIN_LABEL_WIDTH, _MAX_BAR_WIDTH = 54, 12, 64
_FONT_SIZE, _LINE_HEIGHT, _MAX_LABEL_LINES = 11, 13, 3


class Step(NamedTuple):
    """A constant value between two `edges`, or for the unordered group named `label`."""

    values: Array  # by series
    row_count: float
    tooltip: str
    edges: tuple[float, float] | None = None  # in intervals from the start of the axis
    label: str = ""


@dataclass(frozen=True)
class StepChart:
    """The content of one chart. A single series is colored by its sign."""

    title: str
    steps: Sequence[Step]
    threshold_labels: Sequence[str]
    colors: Sequence[str]  # by series
    reference: Sequence[Step] = ()  # a dashed series; its steps have edges


class _Span(NamedTuple):
    """A step and its horizontal extent."""

    step: Step
    left: float
    right: float


def render_step_chart(chart: StepChart, y_scale: Scale) -> Svg:
    """Render `chart` with the vertical axis `y_scale`, which must include 0."""
    left = 10 + max(
        estimate_text_width(text, _FONT_SIZE) for text in [*y_scale.ticks.values(), "rows"]
    )
    groups = [step for step in chart.steps if not step.edges]
    interval_count = len(chart.threshold_labels) + bool(chart.threshold_labels)
    width = _WIDTH - 4 - left
    groups_width = width * len(groups) / (len(groups) + interval_count)
    groups_width = max(groups_width, min(_MIN_GROUP_WIDTH * len(groups), width / 2))
    spacing = (width - groups_width) / (interval_count or 1)
    group_edges = np.linspace(left + width - groups_width, left + width, len(groups) + 1).tolist()
    ordered, reference = (
        [
            _Span(step, *(left + spacing * edge for edge in step.edges))
            for step in steps
            if step.edges
        ]
        for steps in (chart.steps, chart.reference)
    )
    unordered = [_Span(s, *ends) for s, ends in zip(groups, pairwise(group_edges), strict=True)]
    labels, label_line_count = _render_group_labels(unordered)
    elements = [
        *_render_grid(y_scale, left),
        *_render_ordered_steps(ordered, chart.colors, y_scale),
        *(bar for span in unordered for bar in _render_bars(span, chart.colors, y_scale)),
        *_render_histogram([*ordered, *map(_narrow_span, unordered)]),
        *_render_threshold_labels(chart.threshold_labels, left, spacing),
        *labels,
    ]
    if reference:
        path = _format_step_path(reference, 0, y_scale)
        elements.append(
            make_element("path", d=path, fill="none", stroke=TEXT_COLOR, stroke_dasharray="3 2")
        )
    elements += map(_render_tooltip, [*ordered, *unordered])
    height = _BOTTOM + 8 + _LINE_HEIGHT * max(label_line_count, 1)
    return Svg.from_elements(_WIDTH, height, elements, chart.title)


def _to_y_pixels(y_scale: Scale, values: Array | float) -> Array:
    return _PLOT_BOTTOM - y_scale.normalize(values) * (_PLOT_BOTTOM - _TOP)


def _render_label(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return make_text(x, y, text, text_anchor=anchor, fill=MUTED_COLOR, font_size=_FONT_SIZE)


def _render_grid(y_scale: Scale, left: float) -> list[str]:
    def render_line(y: float, color: str) -> str:
        return make_element("line", x1=left, x2=_WIDTH - 4, y1=y, y2=y, stroke=color)

    elements = [render_line(_BOTTOM, STROKE_COLOR), _render_label(left - 6, _BOTTOM, "rows", "end")]
    for value, label in y_scale.ticks.items():
        y = float(_to_y_pixels(y_scale, value))
        elements.append(render_line(y, GRID_COLOR if value else STROKE_COLOR))
        elements.append(_render_label(left - 6, y + 4, label, "end"))
    return elements


def _format_step_path(spans: list[_Span], series: int, y_scale: Scale) -> str:
    """Return a path with a horizontal line for each span, joined where two are adjacent."""
    path, end = "", math.nan
    for step, left, right in spans:
        y = _to_y_pixels(y_scale, step.values[series])
        path += f"{'L' if left == end else 'M'}{left:.1f} {y:.1f}H{right:.1f}"
        end = right
    return path


def _render_bar(
    left: float, right: float, value: float, color: str | None, opacity: float, y_scale: Scale
) -> str:
    """Render a bar from 0 to `value`. Without a `color`, it has the color of its sign."""
    top, bottom = sorted(_to_y_pixels(y_scale, np.array([0, value])).tolist())
    fill = color or (POSITIVE_COLOR if value >= 0 else NEGATIVE_COLOR)
    width, height = right - left, max(bottom - top, 1)
    return make_element(
        "rect", x=left, y=top, width=width, height=height, fill=fill, opacity=opacity
    )


def _render_ordered_steps(spans: list[_Span], colors: Sequence[str], y_scale: Scale) -> list[str]:
    elements = []
    if len(colors) == 1:
        elements += [
            _render_bar(left, right, step.values[0], None, 0.4, y_scale)
            for step, left, right in spans
        ]
    for series, color in enumerate(colors if spans else ()):
        path = _format_step_path(spans, series, y_scale)
        elements.append(make_element("path", d=path, fill="none", stroke=color, stroke_width=1.6))
    return elements


def _narrow_span(span: _Span) -> _Span:
    """Return the central part of a group's `span`, which its bars cover."""
    center, half_width = (span.left + span.right) / 2, (span.right - span.left) * 0.38
    half_width = min(half_width, _MAX_BAR_WIDTH / 2)
    return _Span(span.step, center - half_width, center + half_width)


def _render_bars(span: _Span, colors: Sequence[str], y_scale: Scale) -> list[str]:
    step, left, right = _narrow_span(span)
    extents = pairwise(np.linspace(left, right, len(colors) + 1).tolist())
    fills, opacity = (colors, 0.9) if len(colors) > 1 else ([None], 0.6)
    return [
        _render_bar(*extent, value, color, opacity, y_scale)
        for extent, value, color in zip(extents, step.values.tolist(), fills, strict=True)
    ]


def _render_histogram(spans: list[_Span]) -> list[str]:
    """Render the row counts. For a step with edges, the height is the rows per interval."""
    widths = (max(step.edges[1] - step.edges[0], 0.1) if step.edges else 1 for step, _, _ in spans)
    counts = [span.step.row_count / width for span, width in zip(spans, widths, strict=True)]
    scale, elements = _HISTOGRAM_HEIGHT / (max(counts) or 1), []
    for (_, left, right), count in zip(spans, counts, strict=True):
        if count:
            height, width = max(scale * count, 1), max(right - left - 1, 0.5)
            geometry = {"x": left, "y": _BOTTOM - height, "width": width, "height": height}
            elements.append(make_element("rect", "", **geometry, fill=STROKE_COLOR))
    return elements


def _render_threshold_labels(labels: Sequence[str], left: float, spacing: float) -> list[str]:
    """Render every n-th label, for the smallest n at which none overlap."""
    if not labels:
        return []
    label_width = 8 + max(estimate_text_width(label, _FONT_SIZE) for label in labels)
    elements = []
    for index in range(0, len(labels), math.ceil(label_width / spacing)):
        x, half_width = (
            left + spacing * (index + 1),
            estimate_text_width(labels[index], _FONT_SIZE) / 2,
        )
        if half_width < x < _WIDTH - half_width:
            elements += [
                make_element("line", x1=x, x2=x, y1=_BOTTOM, y2=_BOTTOM + 4, stroke=MUTED_COLOR),
                _render_label(x, _BOTTOM + 2 + _LINE_HEIGHT, labels[index]),
            ]
    return elements


def _render_group_labels(spans: list[_Span]) -> tuple[list[str], int]:
    """Return the wrapped label of each group that is wide enough, and the most lines of one."""
    elements, line_count = [], 0
    for step, left, right in spans:
        if right - left >= _MIN_LABEL_WIDTH:
            lines = wrap_text(step.label, right - left - 2, _MAX_LABEL_LINES, _FONT_SIZE)
            line_count = max(line_count, len(lines))
            elements += [
                _render_label((left + right) / 2, _BOTTOM + 2 + _LINE_HEIGHT * number, line)
                for number, line in enumerate(lines, start=1)
            ]
    return elements, line_count


def _render_tooltip(span: _Span) -> str:
    geometry = {"x": span.left, "y": 0, "width": span.right - span.left, "height": _BOTTOM}
    return make_element("rect", make_tooltip(span.step.tooltip), **geometry, opacity=0)
