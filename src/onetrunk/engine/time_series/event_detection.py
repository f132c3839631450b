"""Detect the events in one channel of many series, and compute each series' summary statistics.

A channel's series are concatenated in one array. A series' *span* is the range from its first to
its last non-missing frame. Each detector finds upward shapes for `sign=1` and downward shapes for
`sign=-1`, writes them to `events`, and returns their count.
"""

import math
from typing import NamedTuple

import numpy as np

from onetrunk.engine.jit.decorators import inline, inner, kernel
from onetrunk.utils.typing import Array

TREND, PLATEAU, PEAK, SPELL, MAIN_SPELL, EXTREMUM, STEEPEST_STEP = range(7)  # the detectors
EVENT_PARAMETERS = ("time", "value", "gradient", "duration", "change", "spread")
TIME, VALUE, GRADIENT, DURATION, CHANGE, SPREAD = range(6)  # indices into EVENT_PARAMETERS
SUMMARY_STATISTICS = (
    "mean",
    "minimum",
    "maximum",
    "first value",
    "last value",
    "standard deviation",
    "mean step",
    "early mean",
    "middle mean",
    "late mean",
)

_MAX_TREND_VIOLATIONS, _MIN_TREND_FRAMES = 1, 3
_MAX_PLATEAU_VIOLATIONS, _MIN_PLATEAU_FRAMES = 2, 4
_MAX_PLATEAU_DRIFT = 0.2  # per frame, as a fraction of the series' mean step
_MIN_SPELL_FRAMES = 3


class Channel(NamedTuple):
    """One channel of all series, preprocessed for event detection."""

    values: Array  # missing values inside each span are interpolated
    smoothed: Array
    offsets: Array  # each series' first frame, then the total frame count
    spans: Array  # series x (start, end)
    statistics: Array  # series x SUMMARY_STATISTICS


def prepare_channel(values: Array, offsets: Array, smoothing: int) -> Channel:
    """Interpolate missing values, smooth over `smoothing` frames, and compute the statistics."""
    values, series_count = np.array(values, order="C"), len(offsets) - 1
    channel = Channel(
        values,
        values.copy() if smoothing > 1 else values,
        offsets,
        np.empty((series_count, 2), np.int64),
        np.full((series_count, len(SUMMARY_STATISTICS)), np.nan),
    )
    _preprocess_channel(channel, int(smoothing) // 2)
    return channel


def detect_events(channel: Channel, detector: int, sign: int) -> tuple[Array, Array]:
    """Return the events (events x EVENT_PARAMETERS) and the offset of each series' first event."""
    events = np.empty((len(channel.values) // 2 + len(channel.spans), len(EVENT_PARAMETERS)))
    event_offsets = np.zeros(len(channel.offsets), np.int64)
    _run_detector(channel, detector, float(sign), events, event_offsets)
    return events[: event_offsets[-1]], event_offsets


@kernel
def _preprocess_channel(channel: Channel, radius: int) -> None:
    for series in range(len(channel.spans)):
        start, end = _interpolate_missing(
            channel.values, channel.offsets[series], channel.offsets[series + 1]
        )
        channel.spans[series, 0], channel.spans[series, 1] = start, end
        if start < end:
            _compute_statistics(channel.values[start:end], channel.statistics[series])
            if radius:
                _smooth_values(channel.values[start:end], radius, channel.smoothed[start:end])


@inner
def _interpolate_missing(values: Array, start: int, end: int) -> tuple[int, int]:
    """Linearly interpolate the interior NaNs of `values[start:end]`, and return the span."""
    while start < end and math.isnan(values[start]):
        start += 1
    previous = start  # the last non-missing frame
    for frame in range(start + 1, end):
        if not math.isnan(values[frame]):
            for missing in range(previous + 1, frame):
                fraction = (missing - previous) / (frame - previous)
                values[missing] = values[previous] + fraction * (values[frame] - values[previous])
            previous = frame
    return start, min(previous + 1, end)


@inner
def _smooth_values(x: Array, radius: int, smoothed: Array) -> None:
    # Each window is summed separately: a running sum's rounding creates peaks in flat intervals.
    for t in range(len(x)):
        total = 0.0
        for neighbor in range(t - radius, t + radius + 1):
            total += x[min(max(neighbor, 0), len(x) - 1)]
        smoothed[t] = total / (2 * radius + 1)


@inner
def _compute_mean(x: Array) -> float:
    total = 0.0
    for value in x:
        total += value - x[0]  # the shift makes the mean of a constant exact
    return x[0] + total / len(x)


@inner
def _compute_std(x: Array) -> float:
    mean, sum_of_squares = _compute_mean(x), 0.0
    for value in x:
        sum_of_squares += (value - mean) ** 2
    return math.sqrt(sum_of_squares / len(x))


@inner
def _compute_mean_step(x: Array) -> float:
    total = 0.0
    for t in range(1, len(x)):
        total += abs(x[t] - x[t - 1])
    return total / len(x)


@inner
def _compute_statistics(x: Array, out: Array) -> None:
    """Write the SUMMARY_STATISTICS of `x` to `out`."""
    length, minimum, maximum = len(x), x[0], x[0]
    for value in x:
        minimum, maximum = min(minimum, value), max(maximum, value)
    out[0], out[1], out[2], out[3], out[4] = _compute_mean(x), minimum, maximum, x[0], x[length - 1]
    out[5], out[6] = _compute_std(x), _compute_mean_step(x)
    for third in range(3):
        out[7 + third] = _compute_mean(x[third * length // 3 : ((third + 1) * length + 2) // 3])


@kernel
def _run_detector(
    channel: Channel, detector: int, sign: float, events: Array, event_offsets: Array
) -> None:
    for series in range(len(channel.spans)):
        start, end = channel.spans[series, 0], channel.spans[series, 1]
        x, smoothed = channel.values[start:end], channel.smoothed[start:end]
        series_events, event_count = events[event_offsets[series] :], 0
        if start == end:
            pass
        elif detector == TREND:
            event_count = _detect_trends(x, smoothed, sign, series_events)
        elif detector == PLATEAU:
            event_count = _detect_plateaus(x, series_events)
        elif detector == PEAK:
            event_count = _detect_peaks(smoothed, sign, series_events)
        elif detector == SPELL:
            event_count = _detect_spells(x, smoothed, sign, series_events)
        elif detector == MAIN_SPELL:
            event_count = _detect_main_spell(x, sign, series_events)
        elif detector == EXTREMUM:
            event_count = _detect_extremum(smoothed, sign, series_events)
        else:
            event_count = _detect_steepest_step(smoothed, sign, series_events)
        for event in range(event_count):
            series_events[event, TIME] += start - channel.offsets[series]
        event_offsets[series + 1] = event_offsets[series] + event_count


@inner
def _write_event(x: Array, first: int, last: int, event: Array) -> None:
    """Write the midpoint, mean, length and least-squares slope of `x[first : last + 1]`."""
    length, midpoint, moment = last - first + 1.0, (first + last) / 2, 0.0
    for t in range(first, last + 1):
        moment += (t - midpoint) * (x[t] - x[first])
    event[TIME], event[VALUE], event[DURATION] = (
        midpoint,
        _compute_mean(x[first : last + 1]),
        length,
    )
    event[GRADIENT] = 12 * moment / (length * (length * length - 1)) if length > 1 else 0.0


@inline
def _is_rising(x: Array, t: int, sign: float) -> bool:
    return sign * (x[t] - x[t - 1]) > 0


@inline
def _find_run_end(x: Array, first: int, violations_left: int, sign: float, drift: float) -> int:
    """Return the last conforming frame of the run that starts at `first`.

    A frame conforms if it moves in the direction of `sign` or, for `sign=0`, if it is within
    `drift` per frame of `x[first]`. The run tolerates `violations_left` other frames.
    """
    last = first
    for t in range(first + 1, len(x)):
        if _is_rising(x, t, sign) if sign != 0 else abs(x[t] - x[first]) <= drift * (t - first):
            last = t
        elif last == first or violations_left == 0:
            break
        else:
            violations_left -= 1
    return last


@inner
def _detect_trends(x: Array, smoothed: Array, sign: float, events: Array) -> int:
    event_count, first = 0, 0
    while first < len(x):
        last = _find_run_end(smoothed, first, _MAX_TREND_VIOLATIONS, sign, 0.0)
        if last - first + 1 >= _MIN_TREND_FRAMES:
            _write_event(x, first, last, events[event_count])
            event_count += 1
        first = last + 1
    return event_count


@inner
def _detect_plateaus(x: Array, events: Array) -> int:
    event_count, first, drift = 0, 0, _MAX_PLATEAU_DRIFT * _compute_mean_step(x)
    while first < len(x):
        last = _find_run_end(x, first, _MAX_PLATEAU_VIOLATIONS, 0.0, drift)
        if last - first + 1 >= _MIN_PLATEAU_FRAMES:
            _write_event(x, first, last, events[event_count])
            event_count, first = event_count + 1, last
        first += 1
    return event_count


@inner
def _detect_peaks(x: Array, sign: float, events: Array) -> int:
    event_count = 0
    for t in range(1, len(x) - 1):
        if _is_rising(x, t, sign) and _is_rising(x, t + 1, -sign):
            _write_event(x, t, t, events[event_count])
            event_count += 1
    return event_count


@inner
def _detect_spells(x: Array, smoothed: Array, sign: float, events: Array) -> int:
    """Detect the runs of consecutive frames above the mean."""
    event_count, first, mean = 0, 0, _compute_mean(smoothed)
    for t in range(len(x) + 1):
        if t == len(x) or sign * (smoothed[t] - mean) <= 0:
            if t - first >= _MIN_SPELL_FRAMES:
                _write_event(x, first, t - 1, events[event_count])
                event_count += 1
            first = t + 1
    return event_count


@inner
def _detect_main_spell(x: Array, sign: float, events: Array) -> int:
    """Detect the maximum-sum subarray of `x - mean`, which noise does not fragment."""
    mean, first, area = _compute_mean(x), 0, 0.0
    best_first, best_last, best_area = 0, len(x) - 1, 0.0
    for t in range(len(x)):
        area += sign * (x[t] - mean)
        if area <= 0:
            first, area = t + 1, 0.0
        elif area > best_area:
            best_first, best_last, best_area = first, t, area
    _write_event(x, best_first, best_last, events[0])
    events[0, CHANGE] = events[0, GRADIENT] * (best_last - best_first)
    events[0, SPREAD] = _compute_std(x[best_first : best_last + 1])
    return 1


@inner
def _detect_extremum(x: Array, sign: float, events: Array) -> int:
    best_frame = 0
    for t in range(1, len(x)):
        if sign * (x[t] - x[best_frame]) > 0:
            best_frame = t
    _write_event(x, best_frame, best_frame, events[0])
    return 1


@inner
def _detect_steepest_step(x: Array, sign: float, events: Array) -> int:
    best_frame, max_step = 0, -np.inf
    for t in range(1, len(x)):
        if sign * (x[t] - x[t - 1]) > max_step:
            best_frame, max_step = t, sign * (x[t] - x[t - 1])
    _write_event(x, max(best_frame - 1, 0), best_frame, events[0])
    return 1
