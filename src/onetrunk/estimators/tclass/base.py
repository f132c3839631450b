"""The parameters and the event extraction that TClass's classifier and transformer share."""

from collections.abc import Collection, Sequence
from typing import Any

from sklearn.utils import Tags

from onetrunk.data.encoding import check_lengths
from onetrunk.data.targets import encode_class_target
from onetrunk.data.time_series import as_ragged_series
from onetrunk.estimators.base import BaseTreeEstimator
from onetrunk.estimators.tclass.extraction import (
    GLOBAL_COLUMNS,
    EventExtractor,
    EventSource,
    Extraction,
)
from onetrunk.estimators.tclass.segmentation import SegmentationBuilder, make_event_sets
from onetrunk.exceptions import ParameterError
from onetrunk.model.event_regions import EVENT_KINDS, LANDMARK_KINDS
from onetrunk.utils.param_validation import (
    BOOLEAN,
    Constraint,
    instance_of,
    integer_range,
    parameter,
    validate_parameters,
    with_parameters,
)

PUBLISHED_TRIAL_COUNT = 1000
TRIAL_COUNT = integer_range(1, 1_000_000)

_DEFAULT_EVENTS = tuple(name for name in EVENT_KINDS if name not in LANDMARK_KINDS)
_DEFAULT_GLOBAL_COLUMNS = tuple(n for n in GLOBAL_COLUMNS if n not in ("mode", "event counts"))
_NAME_LIST = instance_of("a list of names", list, tuple, str)
_WINDOW_WIDTH = Constraint(
    lambda value: integer_range(1, 999).predicate(value) and value % 2 == 1,
    "an odd integer from 1 to 999",
)


def _parse_choices(
    name: str, value: Any, choices: Collection[str], allow_functions: bool = False
) -> tuple[Any, ...]:
    """Return the distinct items of the parameter `name`: a list, or a comma-separated string."""
    items = filter(None, value.split(",")) if isinstance(value, str) else value
    items = [item.strip().replace("_", " ") if isinstance(item, str) else item for item in items]
    for item in items:
        if not (item in choices if isinstance(item, str) else allow_functions and callable(item)):
            raise ParameterError(
                f"{name} has the unknown item {item!r}: choose from {', '.join(choices)}"
            )
    return tuple(item for index, item in enumerate(items) if item not in items[:index])


@with_parameters
class BaseTClassEstimator(BaseTreeEstimator):
    """Base class of the estimators for time series. `fit` sets `extractor_`."""

    _fitted_attribute = "extractor_"

    events: Sequence[EventSource] | str | None = parameter(
        None,
        None,
        _NAME_LIST,
        doc="""Kinds of event to extract, as a list or a comma-separated string. None selects
        "increasing", "decreasing", "plateau", "local maximum", "local minimum", "high spell" and
        "low spell". The landmarks of `global_columns` are also accepted. A callable maps one
        channel of one series to a list of events, each a dict or a tuple of numbers.""",
    )
    global_columns: Sequence[str] | str | None = parameter(
        None,
        None,
        _NAME_LIST,
        doc="""Statistics of each entire channel to add as features, as a list or a comma-separated
        string: "mean", "minimum", "maximum", "first value", "last value", "standard deviation",
        "mean step", "early mean", "middle mean", "late mean", "duration", "mode", "event counts",
        and the landmarks "main high spell", "main low spell", "highest point", "lowest point",
        "steepest rise" and "steepest fall". None selects all but "mode" and "event counts".""",
    )
    smoothing: int = parameter(
        1,
        _WINDOW_WIDTH,
        doc="""Odd width, in frames, of the moving average in which events are detected. Plateaus,
        main spells and callables use the unsmoothed values.""",
    )
    relative_time: bool = parameter(
        False,
        BOOLEAN,
        doc="""Whether times and durations are fractions of the series' length, with gradients
        scaled to match.""",
    )
    relative_height: bool = parameter(
        False,
        BOOLEAN,
        doc="Whether the mean of the series' channel is subtracted from each event's value.",
    )
    criterion: str = parameter(
        "chi_square",
        "chi_square",
        "gain_ratio",
        doc="Measure of how well a set of regions separates the classes.",
    )
    max_events: int | None = parameter(
        1000,
        None,
        integer_range(2),
        doc="Maximum size of the sample of events on which the trials are scored. None uses all.",
    )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.allow_nan = True
        tags.target_tags.required = True
        return tags

    def _make_extractor(self, channels: tuple[str, ...], has_channel_names: bool) -> EventExtractor:
        validate_parameters(self)
        events = _DEFAULT_EVENTS if self.events is None else self.events
        columns = _DEFAULT_GLOBAL_COLUMNS if self.global_columns is None else self.global_columns
        return EventExtractor(
            channels,
            has_channel_names,
            _parse_choices("events", events, EVENT_KINDS, allow_functions=True),
            _parse_choices("global_columns", columns, GLOBAL_COLUMNS),
            self.smoothing,
            self.relative_time,
            self.relative_height,
        )

    def _make_segmentation_builder(self, X: Any, y: Any, sample_weight: Any) -> SegmentationBuilder:
        """Extract the events of the series that have a class and a positive weight."""
        series = as_ragged_series(X)
        channel_count = len(series.values)
        default_names = (
            ("x",) if channel_count == 1 else tuple(f"x{i}" for i in range(channel_count))
        )
        extractor = self._make_extractor(
            series.channels or default_names, series.channels is not None
        )
        classes = encode_class_target(y, sample_weight)
        check_lengths(len(series), classes.input_row_count, "series")
        if len(classes.row_indices) < len(series):
            series = series.take(classes.row_indices)
        extraction = extractor.extract_events(series, self.workers)
        return SegmentationBuilder(
            extractor,
            extraction,
            classes,
            make_event_sets(extraction, classes),
            use_gain_ratio=self.criterion == "gain_ratio",
            max_events=self.max_events,
        )

    def _set_input_attributes(self, extractor: EventExtractor, target_name: str) -> None:
        """Record the channels and the target. Call this last: it marks the estimator as fitted."""
        self.n_channels_in_, self.target_name_ = len(extractor.channels), target_name
        self.extractor_ = extractor

    def extract_events(self, X: Any) -> Extraction:
        """Extract the events and the global feature values of series.

        Parameters
        ----------
        X : array-like or list of array-like
            The series, in any format that `fit` accepts.

        Returns
        -------
        extraction : Extraction
            A named tuple of `events`, indexed by channel and kind, and `global_values`, of
            shape (n_global_features, n_series).
        """
        self.check_fitted()
        return self.extractor_.extract_events(as_ragged_series(X), self.workers)
