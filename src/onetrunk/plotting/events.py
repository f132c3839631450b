"""Plot the splits of a readable TClass model on example series."""

from dataclasses import replace
from typing import Any

import numpy as np

from onetrunk.data.encoding import as_series, check_lengths
from onetrunk.data.schema import format_category
from onetrunk.data.time_series import as_ragged_series, get_series_ids
from onetrunk.estimators.tclass.classifier import TClassClassifier
from onetrunk.estimators.tclass.description import RunDescription
from onetrunk.estimators.tclass.extraction import EventSource
from onetrunk.exceptions import ParameterError
from onetrunk.model.conditions import Condition, Operator
from onetrunk.model.event_regions import LANDMARK_KINDS
from onetrunk.parallel.worker_pool import WorkerPool
from onetrunk.plotting.charts import Axis, Line, render_line_chart
from onetrunk.utils.param_validation import integer_range, validate_parameter
from onetrunk.utils.svg_elements import Svg, arrange_in_grid, make_element, make_text, wrap_text
from onetrunk.utils.typing import Array

_PANEL_WIDTH, _HEADING_HEIGHT, _CHART_HEIGHT = 460, 42, 190
_THRESHOLD_OPERATORS: tuple[Operator, Operator] = (">", "<=")


def draw_events(model: TClassClassifier, X: Any, y: Any = None, max_tests: int = 8) -> Svg:
    """Plot the first splits of a readable TClass model on example series.

    Each split is one row of two panels: the median series of `X` on each side of its threshold.
    The event that the split refers to is highlighted.

    Parameters
    ----------
    model : TClassClassifier
        A fitted classifier with `n_runs=1`, whose `estimator` has a tree, a trunk or rules.
    X : array-like or list of array-like
        The series from which the examples are selected, in any format that `model.fit` accepts.
    y : array-like of shape (n_series,), default=None
        Class labels, to add to the examples' titles.
    max_tests : int, default=8
        Maximum number of splits to plot.

    Returns
    -------
    svg : str
        An SVG document, which a notebook displays as an image.

    Examples
    --------
    >>> from onetrunk import TClassClassifier, draw_events, make_cylinder_bell_funnel
    >>> X, y = make_cylinder_bell_funnel(10, random_state=0)
    >>> model = TClassClassifier(estimator="c45", n_runs=1, random_state=0).fit(X, y)
    >>> draw_events(model, X, y, max_tests=2).startswith("<svg")
    True
    """
    validate_parameter("max_tests", max_tests, integer_range(1))
    description = _get_description(model)
    plotter = _ExamplePlotter(description, X, y, model.workers)
    splits = [c for c in description.split_conditions if c.operator in _THRESHOLD_OPERATORS]
    panels = [
        plotter.draw_panel(replace(condition, operator=operator, or_missing=False))
        for condition in splits[:max_tests]
        for operator in _THRESHOLD_OPERATORS
    ]
    panels = panels or [_make_panel("The model has no threshold splits.", [])]
    return arrange_in_grid(panels, 2, "Events on example series")


def _get_description(model: TClassClassifier) -> RunDescription:
    if isinstance(model, TClassClassifier):
        model.check_fitted()
        if model.description_:
            return model.description_
    raise ParameterError(
        "model must be a TClassClassifier with a single run of a tree, a trunk or rules: "
        'set estimator="c45" and n_runs=1'
    )


def _make_panel(heading: str, elements: list[str]) -> Svg:
    lines = enumerate(wrap_text(heading, _PANEL_WIDTH - 24, 2))
    heading_elements = [make_text(8, 18 + 16 * row, line) for row, line in lines]
    body = make_element("g", "".join(elements), transform=f"translate(0 {_HEADING_HEIGHT})")
    height = _HEADING_HEIGHT + _CHART_HEIGHT
    return Svg.from_elements(_PANEL_WIDTH, height, [*heading_elements, body], heading)


class _ExamplePlotter:
    """Selects and plots example series for the conditions of one run."""

    def __init__(self, description: RunDescription, X: Any, y: Any, workers: WorkerPool) -> None:
        self.description, self.extractor = description, description.segmentation.extractor
        self.series = self.extractor.select_channels(as_ragged_series(X))
        self.extraction = self.extractor.extract_events(self.series, workers)
        self.features = description.segmentation.transform(self.extraction)
        ids = get_series_ids(X)
        self.titles = [f"series {id_}" for id_ in (range(len(self.series)) if ids is None else ids)]
        if y is not None:
            check_lengths(len(self.series), len(y), "series")
            pairs = zip(self.titles, as_series(y), strict=True)
            self.titles = [f"{title} ({format_category(label)})" for title, label in pairs]

    def draw_panel(self, condition: Condition) -> Svg:
        """Plot the series with the median feature value among those that satisfy `condition`."""
        heading = self.description.format_condition(condition)
        feature_values = self.features[:, condition.feature]
        if not len(matches := np.flatnonzero(condition.match_values(feature_values))):
            return _make_panel(heading, [make_text(8, 20, "No series satisfies this condition.")])
        index = matches[np.argsort(feature_values[matches], kind="stable")[len(matches) // 2]]
        channel_index, kind, event_index = self._locate_event(condition, index)
        start, end = self.series.offsets[index : index + 2]
        values = self.series.values[channel_index, start:end]
        lines = [Line(np.arange(len(values)), values, is_reference=True)]
        if kind is not None:
            frames = self._find_event_frames(values, kind, event_index)
            lines.append(Line(frames, values[frames]))
        x_axis = Axis(f"frames of {self.titles[index]}", limits=(0, max(1, len(values) - 1)))
        y_axis = Axis(self.extractor.channels[channel_index])
        chart = render_line_chart(lines, x_axis, y_axis, size=(_PANEL_WIDTH, _CHART_HEIGHT))
        return _make_panel(heading, [chart])

    def _locate_event(
        self, condition: Condition, series_index: int
    ) -> tuple[int, EventSource | None, int]:
        """Return the channel index, kind and index within the series of `condition`'s event.

        The kind is None if there is no event to highlight.
        """
        segmentation = self.description.segmentation
        if (feature := segmentation.region_features.get(condition.feature)) is None:
            global_index = segmentation.global_indices[condition.feature]
            channel_index, source, _ = self.extractor.global_features[global_index]
            return channel_index, source if source in LANDMARK_KINDS else None, 0
        regions = feature.regions
        if condition.operator == "<=":
            return regions.channel_index, None, 0
        events = feature.get_events(self.extraction)
        start, end = events.offsets[series_index : series_index + 2]
        memberships = regions.compute_memberships(events, feature.region_index)[start:end]
        kind = self.extractor.kinds[regions.kind_index]
        return regions.channel_index, kind, int(memberships.argmax())

    def _find_event_frames(self, values: Array, kind: EventSource, event_index: int) -> Array:
        """Return the frames that an event covers. It is extracted again, with absolute times."""
        extractor = replace(
            self.extractor, channels=("x",), kinds=(kind,), global_columns=(), relative_time=False
        )
        ((events,),) = extractor.extract_events(as_ragged_series([values]), WorkerPool()).events
        parameters = dict(zip(events.parameters, events.points[event_index], strict=True))
        radius, frames = parameters.get("duration", 1) / 2, np.arange(len(values))
        return frames[np.abs(frames - parameters.get("time", np.inf)) <= radius]
