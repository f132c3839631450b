"""Steps 2 and 3 of TClass: select regions that separate the classes, and compute their features.

A *segmentation* (Kadous's term) is a partition of the events' parameter space into regions.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from onetrunk.data.targets import ClassTarget
from onetrunk.engine.time_series.centroid_search import (
    EventSet,
    make_search_workspace,
    select_centroids,
)
from onetrunk.estimators.tclass.extraction import EventExtractor, Extraction
from onetrunk.exceptions import DataError
from onetrunk.model.event_regions import EventRegions, Events, RegionEvents
from onetrunk.parallel.worker_pool import raise_if_cancelled
from onetrunk.utils.typing import Array

_CONSTANT_TOLERANCE = 1e-12  # a standard deviation below this fraction of the mean is rounding


class RegionFeature(NamedTuple):
    """One region, as a feature of a run."""

    regions: EventRegions
    region_index: int
    channel_name: str
    kind_name: str

    def get_events(self, extraction: Extraction) -> Events:
        """Return all events of this feature's channel and kind."""
        return extraction.events[self.regions.channel_index][self.regions.kind_index]

    def select_events(self, extraction: Extraction) -> RegionEvents:
        """Return the events in this feature's region."""
        return self.regions.select_events(self.get_events(extraction), self.region_index)

    def format_condition(self, bounds: Array, is_present: bool = True) -> str:
        """Return text such as "x has a local maximum at time 41 to 63 with value 5.2 to 8.9"."""
        article = "an" if self.kind_name.startswith(tuple("aeiou")) else "a"
        event = f"{article if is_present else 'no'} {self.kind_name}"
        return f"{self.channel_name} has {event} {self.regions.format_bounds(bounds)}"


@dataclass(frozen=True, eq=False)
class Segmentation:
    """One run's features: the global features, then one for each region."""

    extractor: EventExtractor
    global_indices: list[int]  # into `extractor.global_features`
    regions: list[EventRegions]

    @cached_property
    def global_names(self) -> list[str]:
        return [self.extractor.global_features[index].name for index in self.global_indices]

    @cached_property
    def region_features(self) -> dict[int, RegionFeature]:
        """The region features, by column index in the result of `transform`."""
        channels, kinds = self.extractor.channels, self.extractor.kind_names
        features = [
            RegionFeature(
                regions, index, channels[regions.channel_index], kinds[regions.kind_index]
            )
            for regions in self.regions
            for index in range(len(regions.centroids))
        ]
        return dict(enumerate(features, start=len(self.global_indices)))

    @property
    def feature_names(self) -> list[str]:
        """Names such as "mean of x" and "local maximum 2 of x"."""
        return self.global_names + [
            f"{feature.kind_name} {feature.region_index + 1} of {feature.channel_name}"
            for feature in self.region_features.values()
        ]

    @property
    def feature_count(self) -> int:
        return len(self.global_indices) + sum(len(regions.centroids) for regions in self.regions)

    def transform(self, extraction: Extraction) -> Array:
        """Return the feature matrix, series x features."""
        by_feature = np.zeros((self.feature_count, extraction.series_count))
        end = len(self.global_indices)
        by_feature[:end] = extraction.global_values[self.global_indices]
        for regions in self.regions:
            raise_if_cancelled()
            start, end = end, end + len(regions.centroids)
            events = extraction.events[regions.channel_index][regions.kind_index]
            regions.fill_features(events, by_feature[start:end])
        return by_feature.T


@dataclass(frozen=True, eq=False)
class SegmentationBuilder:
    """The training events and classes, from which each run builds its own segmentation."""

    extractor: EventExtractor
    extraction: Extraction
    classes: ClassTarget
    event_sets: dict[tuple[int, int], EventSet]  # by channel index and kind index
    use_gain_ratio: bool
    max_events: int | None

    def build_segmentation(
        self, trial_count: int, rng: np.random.Generator, feature_fraction: float = 1.0
    ) -> Segmentation:
        """Sample `feature_fraction` of the global features and event sets, and search each set."""
        global_indices = _sample_items(
            range(len(self.extraction.global_values)), feature_fraction, rng
        )
        keys, regions = _sample_items(list(self.event_sets), feature_fraction, rng), []
        shapes = [(0, 0), *(self.event_sets[key].points.shape for key in keys)]
        event_count, parameter_count = map(max, zip(*shapes, strict=True))
        workspace = make_search_workspace(
            min(event_count, self.max_events or event_count),
            parameter_count,
            len(self.classes.column.categories),
            self.use_gain_ratio,
        )
        for channel, kind in keys:
            event_set = self.event_sets[channel, kind]
            parameters = self.extraction.events[channel][kind].parameters
            if len(centroids := select_centroids(event_set, workspace, trial_count, rng)):
                regions.append(EventRegions(channel, kind, parameters, centroids, event_set.scale))
        if not (regions or global_indices):
            raise DataError("no kind in events separates the classes, and global_columns is empty")
        return Segmentation(self.extractor, global_indices, regions)


def _sample_items[T](items: Sequence[T], fraction: float, rng: np.random.Generator) -> list[T]:
    """Sample `fraction` of `items` (rounded up) without replacement, preserving their order."""
    indices = np.sort(rng.permutation(len(items))[: math.ceil(fraction * len(items))])
    return [items[index] for index in indices.tolist()]


def make_event_sets(
    extraction: Extraction, classes: ClassTarget
) -> dict[tuple[int, int], EventSet]:
    """Return the event set of each (channel index, kind index) that has at least two events."""
    return {
        (channel_index, kind_index): _make_event_set(events, classes)
        for channel_index, events_by_kind in enumerate(extraction.events)
        for kind_index, events in enumerate(events_by_kind)
        if len(events.points) > 1
    }


def _make_event_set(events: Events, classes: ClassTarget) -> EventSet:
    by_parameter, series_indices = np.ascontiguousarray(events.points.T), events.series_indices
    mean, std = by_parameter.mean(axis=1), by_parameter.std(axis=1)
    scale = 1 / np.where(std > _CONSTANT_TOLERANCE * np.abs(mean), std, np.inf)
    labels, weights = classes.labels[series_indices], classes.weights[series_indices]
    return EventSet(events.points, mean, scale, labels, weights)
