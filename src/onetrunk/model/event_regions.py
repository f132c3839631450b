"""The kinds of time series event, and the regions that convert events to feature values."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from onetrunk.engine.time_series.centroid_search import assign_regions, fill_max_memberships
from onetrunk.engine.time_series.event_detection import (
    EVENT_PARAMETERS,
    EXTREMUM,
    MAIN_SPELL,
    PEAK,
    PLATEAU,
    SPELL,
    STEEPEST_STEP,
    TREND,
)
from onetrunk.exceptions import DataError
from onetrunk.utils.typing import Array


class EventKind(NamedTuple):
    """A built-in kind of event."""

    display_name: str
    detector: int
    sign: int
    parameters: tuple[str, ...]


_POINT_PARAMETERS = ("time", "value")
_INTERVAL_PARAMETERS = ("time", "value", "gradient", "duration")
EVENT_KINDS = {
    "increasing": EventKind("rise", TREND, 1, _INTERVAL_PARAMETERS),
    "decreasing": EventKind("fall", TREND, -1, _INTERVAL_PARAMETERS),
    "plateau": EventKind("plateau", PLATEAU, 1, ("time", "value", "duration")),
    "local maximum": EventKind("local maximum", PEAK, 1, _POINT_PARAMETERS),
    "local minimum": EventKind("local minimum", PEAK, -1, _POINT_PARAMETERS),
    "high spell": EventKind("high spell", SPELL, 1, _INTERVAL_PARAMETERS),
    "low spell": EventKind("low spell", SPELL, -1, _INTERVAL_PARAMETERS),
    "main high spell": EventKind("main high spell", MAIN_SPELL, 1, EVENT_PARAMETERS),
    "main low spell": EventKind("main low spell", MAIN_SPELL, -1, EVENT_PARAMETERS),
    "highest point": EventKind("highest point", EXTREMUM, 1, _POINT_PARAMETERS),
    "lowest point": EventKind("lowest point", EXTREMUM, -1, _POINT_PARAMETERS),
    "steepest rise": EventKind("steepest rise", STEEPEST_STEP, 1, ("time", "gradient")),
    "steepest fall": EventKind("steepest fall", STEEPEST_STEP, -1, ("time", "gradient")),
}
# The kinds that occur exactly once in every series, so that their parameters can be features.
LANDMARK_KINDS = tuple(
    name
    for name, kind in EVENT_KINDS.items()
    if kind.detector in (MAIN_SPELL, EXTREMUM, STEEPEST_STEP)
)


class Events(NamedTuple):
    """The events of one kind in one channel, concatenated over the series."""

    points: Array  # events x parameters
    offsets: Array  # each series' first event, then the total event count
    parameters: tuple[str, ...]

    @property
    def series_indices(self) -> Array:
        """The index of each event's series."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))


class RegionEvents(NamedTuple):
    """The events in one region."""

    points: Array
    memberships: Array

    def compute_bounds(self, threshold: float = 0.0) -> Array:
        """Return (minimum, maximum) x parameters over the memberships above `threshold`."""
        points = self.points[self.memberships > threshold]
        return np.array([points.min(axis=0), points.max(axis=0)])


@dataclass(frozen=True, eq=False)
class EventRegions:
    """The nearest-centroid regions of one kind of event in one channel. Each is one feature."""

    channel_index: int
    kind_index: int  # into the model's event kinds
    parameters: tuple[str, ...]
    centroids: Array  # regions x parameters
    scale: Array  # by parameter: 1 / standard deviation of the training events, or 0 for a constant

    def _validate_events(self, events: Events) -> None:
        if len(events.points) and events.parameters != self.parameters:
            raise DataError(
                f"an event function returned the parameters {events.parameters}, "
                f"but it returned {self.parameters} during fit"
            )

    def fill_features(self, events: Events, out: Array) -> None:
        """Write each series' maximum membership of each region to `out` (regions x series).

        `out` must be zeroed.
        """
        self._validate_events(events)
        fill_max_memberships(events.points, events.offsets, self.centroids, self.scale, out)

    def compute_memberships(self, events: Events, region_index: int) -> Array:
        """Return each event's membership of one region: 0 for the events of other regions."""
        self._validate_events(events)
        regions, memberships = np.empty(len(events.points), np.int64), np.empty(len(events.points))
        assign_regions(events.points, self.centroids, self.scale, regions, memberships)
        return np.where(regions == region_index, memberships, 0.0)

    def select_events(self, events: Events, region_index: int) -> RegionEvents:
        """Return the events in one region, followed by its centroid with infinite membership."""
        memberships = self.compute_memberships(events, region_index)
        points = np.vstack([events.points[memberships > 0], self.centroids[region_index]])
        return RegionEvents(points, np.append(memberships[memberships > 0], np.inf))

    def format_bounds(self, bounds: Array) -> str:
        """Format `bounds` as text such as "at time 41 to 63 with value 5.2 to 8.9"."""
        ranges = {
            name: " to ".join(dict.fromkeys(_format_bound(limit, scale) for limit in limits))
            for name, limits, scale in zip(self.parameters, bounds.T, self.scale, strict=True)
        }
        parts = [f"at time {ranges.pop('time')}"] if "time" in ranges else []
        if ranges:
            *others, last = [f"{name} {text}" for name, text in ranges.items()]
            parts.append(f"with {', '.join(others)} and {last}" if others else f"with {last}")
        return " ".join(parts)


def _format_bound(value: float, scale: float) -> str:
    """Round `value` to the second significant digit of the standard deviation, 1 / `scale`."""
    if scale:
        value = round(float(value), max(0, 1 + math.ceil(math.log10(scale))))
    return format(value + 0.0, ".12g" if scale else "g")
