"""Small SVG charts: a line chart with error bars, and a labeled scatter plot.

Both take unescaped text, and omit values that are not finite.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from onetrunk.utils.svg_elements import (
    GRID_COLOR,
    MUTED_COLOR,
    STROKE_COLOR,
    Svg,
    estimate_text_width,
    format_coordinate,
    get_color,
    make_element,
    make_legend,
    make_text,
    make_tooltip,
    truncate_text,
)
from onetrunk.utils.typing import Array

_MAX_MARKERS = 30  # a line with more points is drawn without markers


@dataclass(frozen=True)
class Axis:
    """The options of one axis."""

    label: str = ""
    limits: tuple[float, float] | None = None  # None fits the data
    format_spec: str = ",.10g"  # of the tick labels
    ticks: Mapping[float, str] | None = None  # custom labels by position


@dataclass(frozen=True)
class Line:
    """One data series of a line chart."""

    x: ArrayLike
    y: ArrayLike
    name: str = ""
    errors: ArrayLike | None = None  # half the height of each error bar
    is_reference: bool = False  # a reference line is dashed, gray and absent from the legend
    color: str | None = None  # None takes the next palette color

    @property
    def error_bounds(self) -> list[Array]:
        """The lower and upper ends of the error bars; empty if there are no `errors`."""
        if self.errors is None:
            return []
        y, errors = np.asarray(self.y, float), np.asarray(self.errors, float)
        return [y - errors, y + errors]


class Scale:
    """The limits and ticks of an axis, fitted to `values`."""

    def __init__(self, axis: Axis, values: Array) -> None:
        values = np.append(values[np.isfinite(values)], list(axis.ticks or ()))
        low, high = axis.limits or ((values.min(), values.max()) if len(values) else (0, 1))
        if math.isclose(low, high, abs_tol=1e-12):
            low, high = low - (abs(low) or 1) / 20, high + (abs(high) or 1) / 20
        magnitude = 10.0 ** math.floor(math.log10((high - low) / 5))
        steps = (factor * magnitude for factor in (1, 2, 5, 10))
        step = next(step for step in steps if (high - low) / step < 5.5)
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        if not axis.limits:
            margin = (high - low) / 25
            low, high = (low - margin, high + margin) if axis.ticks else (first * step, last * step)
        positions = [index * step for index in range(first, last + 1)]
        ticks = axis.ticks or {value: format(value, axis.format_spec) for value in positions}
        self.label, self.low, self.high = axis.label, low, high
        self.ticks = {
            value: label
            for value, label in ticks.items()
            if -1e-9 < self.normalize(value) < 1 + 1e-9
        }

    def normalize(self, values: ArrayLike) -> Array:
        """Map `values` linearly so that the limits become 0 and 1."""
        return (np.asarray(values, float) - self.low) / (self.high - self.low)


class _Canvas:
    """A plot area with its title, legend and axes."""

    def __init__(
        self,
        x_scale: Scale,
        y_scale: Scale,
        title: str,
        legend_entries: list[tuple[str, str]],
        size: tuple[float, float],
    ) -> None:
        self.x_scale, self.y_scale, self.title = x_scale, y_scale, title
        self.width, height = size
        tick_label_width = max(map(estimate_text_width, y_scale.ticks.values()), default=0)
        self.left, self.right = 12 + 20 * bool(y_scale.label) + tick_label_width, self.width - 20
        title_height = 26 if title else 0
        legend, legend_height = make_legend(
            legend_entries, self.left, title_height + 2, self.right - self.left
        )
        self.top, self.height = title_height + legend_height + 10, height + legend_height
        self.bottom = self.height - 26 - 18 * bool(x_scale.label)
        self.elements = [self._render_title(), legend, *self._render_grid(), *self._render_axes()]

    def to_x_pixels(self, values: ArrayLike) -> Array:
        return self.left + self.x_scale.normalize(values) * (self.right - self.left)

    def to_y_pixels(self, values: ArrayLike) -> Array:
        return self.bottom - self.y_scale.normalize(values) * (self.bottom - self.top)

    def _render_title(self) -> str:
        title = truncate_text(self.title, self.width - 8, 14)
        return make_text(4, 17, title, font_size=13, font_weight=600) if title else ""

    def _render_grid(self) -> list[str]:
        """Render grid lines and tick labels, omitting x labels that would overlap."""
        elements = []
        for value, label in self.y_scale.ticks.items():
            y = float(self.to_y_pixels(value))
            elements += [
                make_element("line", x1=self.left, x2=self.right, y1=y, y2=y, stroke=GRID_COLOR),
                make_text(self.left - 6, y + 4, label, text_anchor="end", fill=MUTED_COLOR),
            ]
        previous_label_end = -math.inf
        for value, label in sorted(self.x_scale.ticks.items()):
            x, half_width = float(self.to_x_pixels(value)), estimate_text_width(label) / 2
            elements.append(
                make_element("line", x1=x, x2=x, y1=self.top, y2=self.bottom, stroke=GRID_COLOR)
            )
            if x - half_width > previous_label_end + 4:
                elements.append(
                    make_text(x, self.bottom + 17, label, text_anchor="middle", fill=MUTED_COLOR)
                )
                previous_label_end = x + half_width
        return elements

    def _render_axes(self) -> list[str]:
        path = f"M{self.left:.1f} {self.top:.1f}V{self.bottom:.1f}H{self.right:.1f}"
        x_label = truncate_text(self.x_scale.label, self.right - self.left)
        y_label = truncate_text(self.y_scale.label, self.bottom - self.top + 20)
        rotation = f"translate(14 {(self.top + self.bottom) / 2:.1f}) rotate(-90)"
        return [
            make_element("path", d=path, fill="none", stroke=STROKE_COLOR),
            make_text((self.left + self.right) / 2, self.height - 8, x_label, text_anchor="middle"),
            make_text(0, 0, y_label, text_anchor="middle", transform=rotation),
        ]

    def add_line(self, line: Line, color: str) -> None:
        x_pixels, y_pixels = self.to_x_pixels(line.x), self.to_y_pixels(line.y)
        if bounds := line.error_bounds:
            path = "".join(
                f"M{x - 3:.1f} {low:.1f}h6m-3 0V{high:.1f}m-3 0h6"
                for x, low, high in zip(x_pixels, *map(self.to_y_pixels, bounds), strict=True)
                if math.isfinite(x + low)
            )
            self.elements.append(
                make_element("path", d=path, fill="none", stroke=color, opacity=0.7)
            )
        points = np.column_stack([x_pixels, y_pixels])[np.isfinite(x_pixels + y_pixels)]
        # One point for each pixel bounds the size of the document.
        is_new_pixel = np.diff(points.round(), axis=0, prepend=np.nan).any(axis=1)
        self.elements.append(
            make_element(
                "polyline",
                make_tooltip(line.name) if line.name else "",
                points=" ".join(
                    ",".join(map(format_coordinate, xy)) for xy in points[is_new_pixel]
                ),
                fill="none",
                stroke=color,
                stroke_width=1 if line.is_reference else 2,
                stroke_linejoin="round",
                stroke_dasharray="4 4" if line.is_reference else None,
            )
        )
        if len(points) <= _MAX_MARKERS and not line.is_reference:
            self.elements += [
                make_element("circle", cx=x, cy=y, r=3, fill=color) for x, y in points
            ]

    def to_svg(self) -> Svg:
        title = self.title or f"{self.y_scale.label} against {self.x_scale.label}"
        return Svg.from_elements(self.width, self.height, self.elements, title)


def _concatenate_values(arrays: Sequence[ArrayLike]) -> Array:
    return np.concatenate([[], *(np.asarray(values, float) for values in arrays)])


def render_line_chart(
    lines: Sequence[Line],
    x_axis: Axis,
    y_axis: Axis,
    title: str = "",
    size: tuple[float, float] = (420, 300),
) -> Svg:
    """Render `lines`, with a legend if several of them are not reference lines."""
    y_values = [values for line in lines for values in (line.y, *line.error_bounds)]
    x_scale = Scale(x_axis, _concatenate_values([line.x for line in lines]))
    y_scale = Scale(y_axis, _concatenate_values(y_values))
    data_lines = [line for line in lines if not line.is_reference]
    entries = [(line.name, line.color or get_color(index)) for index, line in enumerate(data_lines)]
    canvas = _Canvas(x_scale, y_scale, title, entries if len(data_lines) > 1 else [], size)
    for line in lines:
        if line.is_reference:
            canvas.add_line(line, MUTED_COLOR)
    for line, (_, color) in zip(data_lines, entries, strict=True):
        canvas.add_line(line, color)
    return canvas.to_svg()


class _Rectangle(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def overlaps(self, other: _Rectangle) -> bool:
        overlaps_in_x = self.left < other.right and other.left < self.right
        return overlaps_in_x and self.top < other.bottom and other.top < self.bottom


def render_scatter_chart(
    points: Mapping[str, tuple[float, float]],
    x_axis: Axis,
    y_axis: Axis,
    title: str = "",
    size: tuple[float, float] = (560, 380),
) -> Svg:
    """Render a marker for each name in `points`, labeled at the nearest unoccupied position."""
    x_values, y_values = np.array(list(points.values()), float).reshape(-1, 2).T
    canvas = _Canvas(Scale(x_axis, x_values), Scale(y_axis, y_values), title, [], size)
    pixels = zip(points, canvas.to_x_pixels(x_values), canvas.to_y_pixels(y_values), strict=True)
    markers = [(name, x, y) for name, x, y in pixels if math.isfinite(x + y)]
    occupied = [_Rectangle(x - 5, y - 5, x + 5, y + 5) for _, x, y in markers]
    for index, (name, x, y) in enumerate(markers):
        label = truncate_text(name, (canvas.right - canvas.left) / 2 - 10)
        box = _find_label_box(x, y, estimate_text_width(label), occupied, canvas)
        occupied.append(box)
        anchor, label_x = ("start", box.left) if box.left > x else ("end", box.right)
        canvas.elements += [
            make_element("line", x1=x, y1=y, x2=label_x, y2=box.top + 7, stroke=STROKE_COLOR),
            make_element("circle", make_tooltip(name), cx=x, cy=y, r=4.5, fill=get_color(index)),
            make_text(label_x, box.top + 11, label, text_anchor=anchor),
        ]
    return canvas.to_svg()


def _find_label_box(
    x: float, y: float, width: float, occupied: Sequence[_Rectangle], canvas: _Canvas
) -> _Rectangle:
    """Return the box nearest (`x`, `y`) that is in bounds and overlaps the fewest `occupied`."""

    def compute_penalty(box: _Rectangle) -> int:
        is_outside_x = box.left < canvas.left or box.right > canvas.width
        is_outside_y = box.top < canvas.top - 8 or box.bottom > canvas.bottom + 7
        return sum(map(box.overlaps, occupied)) + 100 * (is_outside_x or is_outside_y)

    tops = [y - 7 + 15 * row_offset for row_offset in sorted(range(-8, 9), key=abs)]
    lefts = (x + 8, x - 8 - width)
    candidates = (_Rectangle(left, top, left + width, top + 14) for top in tops for left in lefts)
    return min(candidates, key=compute_penalty)
