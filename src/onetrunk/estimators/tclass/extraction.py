"""Step 1 of TClass: extract the events and the global features of series."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from onetrunk.data.time_series import MAX_MAGNITUDE, RaggedSeries, compute_offsets
from onetrunk.engine.time_series.event_detection import (
    EVENT_PARAMETERS,
    SUMMARY_STATISTICS,
    Channel,
    detect_events,
    prepare_channel,
)
from onetrunk.exceptions import DataError
from onetrunk.model.event_regions import EVENT_KINDS, LANDMARK_KINDS, Events
from onetrunk.parallel.worker_pool import WorkerPool, raise_if_cancelled
from onetrunk.utils.typing import Array

GLOBAL_COLUMNS = (*SUMMARY_STATISTICS, "duration", *LANDMARK_KINDS, "mode", "event counts")

type EventFunction = Callable[[Array], Any]  # from one channel of one series to a list of events
type EventSource = str | EventFunction  # a key of EVENT_KINDS, or a user's function


class Extraction(NamedTuple):
    """The events and global feature values of some series, which all runs share."""

    events: list[list[Events]]  # by channel and kind
    global_values: Array  # global features x series

    @property
    def series_count(self) -> int:
        return self.global_values.shape[1]


class GlobalFeature(NamedTuple):
    """A statistic of one entire channel of a series."""

    channel_index: int
    source: str  # the item of GLOBAL_COLUMNS that produces it
    name: str  # such as "mean of x"


@dataclass(frozen=True)
class EventExtractor:
    """Extracts the configured kinds of event and global features from each channel."""

    channels: tuple[str, ...]
    has_channel_names: bool  # False if `channels` is generated; channels then match by index
    kinds: tuple[EventSource, ...]
    global_columns: tuple[str, ...]
    smoothing: int
    relative_time: bool
    relative_height: bool

    @cached_property
    def kind_names(self) -> list[str]:
        """The display name of each kind of event."""
        return [_get_display_name(kind) for kind in self.kinds]

    @cached_property
    def global_features(self) -> list[GlobalFeature]:
        """The global features, grouped by channel."""
        return [
            GlobalFeature(channel_index, source, f"{name} of {channel}")
            for channel_index, channel in enumerate(self.channels)
            for source in self.global_columns
            for name in self._get_feature_names(source)
        ]

    def _get_feature_names(self, source: str) -> list[str]:
        if source in LANDMARK_KINDS:
            return [f"{parameter} of the {source}" for parameter in EVENT_KINDS[source].parameters]
        if source == "event counts":
            return [f"{name} count" for name in self.kind_names]
        return [source]

    def select_channels(self, series: RaggedSeries) -> RaggedSeries:
        """Return `series` with this extractor's channels, in its order."""
        return series.select_channels(self.channels, self.has_channel_names)

    def extract_events(self, series: RaggedSeries, workers: WorkerPool) -> Extraction:
        """Return the events and the global feature values of `series`."""
        series = self.select_channels(series)
        lengths = _compute_unpadded_lengths(series)

        def extract_channel(values: Array) -> tuple[list[Events], Array]:
            channel = prepare_channel(values, series.offsets, self.smoothing)
            events = [self._find_events(kind, channel, lengths) for kind in self.kinds]
            return events, self._compute_global_values(channel, events, lengths)

        work = series.values.size * len(self.kinds) // 10
        results = workers.map_threads(extract_channel, series.values, work)
        events, global_values = zip(*results, strict=True)
        return Extraction(list(events), np.concatenate(global_values))

    def _find_events(self, kind: EventSource, channel: Channel, lengths: Array) -> Events:
        """Return the events of one kind, with `relative_time` and `relative_height` applied."""
        raise_if_cancelled()
        if isinstance(kind, str):
            events = _detect_built_in_events(kind, channel)
        else:
            events = _apply_event_function(kind, channel)
        if self.relative_time or self.relative_height:
            series_indices = events.series_indices
            for name, values in zip(events.parameters, events.points.T, strict=True):
                if self.relative_time and name in ("time", "duration"):
                    values /= lengths[series_indices]
                elif self.relative_time and name == "gradient":
                    values *= lengths[series_indices]
                elif self.relative_height and name == "value":
                    values -= channel.statistics[series_indices, SUMMARY_STATISTICS.index("mean")]
        return events

    def _compute_global_values(
        self, channel: Channel, events_by_kind: list[Events], lengths: Array
    ) -> Array:
        """Return one channel's global features x series, in the order of `global_features`."""
        features: list[ArrayLike] = []
        for source in self.global_columns:
            if source in LANDMARK_KINDS:
                landmarks = self._find_events(source, channel, lengths)
                by_series = np.full((len(lengths), len(landmarks.parameters)), np.nan)
                by_series[landmarks.series_indices] = landmarks.points
                features += list(by_series.T)
            elif source == "event counts":
                features += [np.diff(events.offsets) for events in events_by_kind]
            elif source == "mode":
                modes = [_compute_mode(channel.values[start:end]) for start, end in channel.spans]
                features.append(modes)
            elif source == "duration":
                features.append(channel.spans[:, 1] - channel.spans[:, 0])
            else:
                features.append(channel.statistics[:, SUMMARY_STATISTICS.index(source)])
        return np.array(features, float).reshape(len(features), len(lengths))


def _compute_unpadded_lengths(series: RaggedSeries) -> Array:
    """Return each series' length without its trailing all-NaN frames, so padding has no effect."""
    non_missing = np.flatnonzero(~np.isnan(series.values).all(axis=0))
    ends = np.append(0, non_missing + 1)[np.searchsorted(non_missing, series.offsets[1:])]
    return np.maximum(ends - series.offsets[:-1], 0)


def _compute_mode(values: Array) -> float:
    distinct_values, counts = np.unique(values, return_counts=True)
    return distinct_values[counts.argmax()] if len(values) else np.nan


def _get_display_name(kind: EventSource) -> str:
    if isinstance(kind, str):
        return EVENT_KINDS[kind].display_name
    return getattr(kind, "__name__", "event").strip("<>_").replace("_", " ")


def _detect_built_in_events(name: str, channel: Channel) -> Events:
    kind = EVENT_KINDS[name]
    points, offsets = detect_events(channel, kind.detector, kind.sign)
    indices = [EVENT_PARAMETERS.index(parameter) for parameter in kind.parameters]
    return Events(points.take(indices, axis=1), offsets, kind.parameters)


def _apply_event_function(function: EventFunction, channel: Channel) -> Events:
    """Call `function` on each series' span, and shift `time` by the frames before the span."""
    span_values = (channel.values[start:end].copy() for start, end in channel.spans)
    results: list[Any] = [function(values) if len(values) else [] for values in span_values]
    try:
        frame = pd.DataFrame([event for result in results for event in result])
        points = np.array(frame.to_numpy(np.float64), order="C")
        if len(points) and not (points.size and (np.abs(points) <= MAX_MAGNITUDE).all()):
            raise ValueError("a parameter is missing or not finite")
        offsets = compute_offsets([len(result) for result in results])
    except (TypeError, ValueError) as error:
        raise DataError(
            f"the event function {_get_display_name(function)!r} must return a list of events, "
            f"each a dict or a tuple of the same numeric parameters: {error}"
        ) from None
    names = (name if isinstance(name, str) else f"p{name}" for name in frame.columns)
    events = Events(points, offsets, tuple(names))
    if "time" in events.parameters:
        leading_missing_counts = channel.spans[:, 0] - channel.offsets[:-1]
        points[:, events.parameters.index("time")] += leading_missing_counts[events.series_indices]
    return events
