"""Group the rows of a long table, which has one row for each frame, into series."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from onetrunk.data.encoding import encode_column
from onetrunk.data.schema import Column
from onetrunk.data.time_series import SeriesList, compute_offsets
from onetrunk.exceptions import DataError
from onetrunk.io.column_names import ColumnNames
from onetrunk.utils.formatting import format_names, quote_value

_TIME_COLUMN_NAMES = ("time", "t", "timestamp", "date", "datetime", "frame", "step")


@runtime_checkable
class FittedSeriesEstimator(Protocol):
    """The attributes of a fitted TClass estimator that select the columns of a long table."""

    extractor_: Any  # an `EventExtractor`, which this package cannot import
    target_name_: str


class RequestedColumns(NamedTuple):
    """The column names that the caller passed; None selects the default."""

    series_id: str | None
    time: str | None
    target: str | None
    channels: Sequence[str] | None


class LongTableLayout(NamedTuple):
    """The columns of a long table, by role."""

    series_id: str
    time: str
    target: str | None
    channels: list[str]
    is_time_positional: bool  # the time column was selected by position, not by name


def resolve_layout(
    names: ColumnNames, requested: RequestedColumns, like: FittedSeriesEstimator | None
) -> LongTableLayout:
    """Select each role's columns from `requested`, then from `like`, then by position."""
    series_id, time, target = (name and names.find(name) for name in requested[:3])
    channels, by_name = names.find_all(requested.channels or ()), False
    if like is not None and (by_name := like.extractor_.has_channel_names):
        channels = channels or [names.find(name) for name in like.extractor_.channels]
        target = target or names.get(like.target_name_)
    assigned = [name for name in (series_id, time, target, *channels) if name]
    if duplicates := [name for name in assigned if assigned.count(name) > 1]:
        raise DataError(
            f"column {quote_value(duplicates[0])} of {names.file} is selected for more than one "
            "of the series id, the time, the target and the channels"
        )
    unassigned = [name for name in names.names if name not in assigned]
    time = time or next((name for name in unassigned if name.lower() in _TIME_COLUMN_NAMES), None)
    unassigned, is_time_positional = [name for name in unassigned if name != time], time is None
    if len(unassigned) < (series_id is None) + (time is None) + (not channels):
        raise DataError(
            f"{names.file} has only {format_names(names.names)}, but a long table needs columns "
            "for the series id, the time and at least one channel"
        )
    series_id, time = series_id or unassigned.pop(0), time or unassigned.pop(0)
    min_channel_count = 0 if channels else 1 if like is None else len(like.extractor_.channels)
    if not (target or by_name) and len(unassigned) > min_channel_count:
        target = unassigned.pop()
    return LongTableLayout(series_id, time, target, channels or unassigned, is_time_positional)


def convert_long_table(
    frame: pd.DataFrame, layout: LongTableLayout
) -> tuple[SeriesList, pd.Series | None]:
    """Return the series in order of first appearance, each sorted by time, and their labels."""
    series_id, time, target, channels, is_time_positional = layout
    for name in (series_id, time):
        if (is_missing := frame[name].isna()).any():
            raise DataError(
                f"column {name!r} has a missing value in data row {is_missing.argmax() + 1}"
            )
    series_indices, ids = pd.factorize(frame[series_id])
    ids = pd.Index(ids.tolist(), name=series_id)
    order = _sort_rows(series_indices, ids, frame[time], is_time_positional)
    try:
        values = np.array([encode_column(Column(name), frame[name])[order] for name in channels])
    except DataError as error:
        raise DataError(
            f"{error}: if it is not a channel, specify the target or the channels"
        ) from None
    offsets = compute_offsets(np.bincount(series_indices))
    series = SeriesList(np.split(values, offsets[1:-1], axis=1), channels, ids)
    return series, None if target is None else _extract_labels(series_indices, ids, frame[target])


def _sort_rows(
    series_indices: np.ndarray, ids: pd.Index, times: pd.Series, is_time_positional: bool
) -> np.ndarray:
    """Return the row indices sorted by series and time. Positional times must already be sorted."""
    is_sortable = times.dtype.kind in "fiumM" or getattr(times.dtype, "ordered", False)
    ranks = pd.factorize(times if is_sortable else _parse_timestamps(times), sort=True)[0]
    sort_keys = series_indices if is_time_positional else series_indices * len(ranks) + ranks
    order = np.argsort(sort_keys, kind="stable")
    is_out_of_order = (np.diff(ranks[order]) <= 0) & (np.diff(series_indices[order]) == 0)
    if is_out_of_order.any():
        row = order[is_out_of_order.argmax() + 1]
        problem = "does not increase at" if is_time_positional else "repeats"
        raise DataError(
            f"in series {ids[series_indices[row]]} of column {ids.name!r}, the time "
            f"{str(times.name)!r} {problem} {times.iloc[row]} (data row {row + 1}): "
            "check which columns hold the series id and the time"
        )
    return order


def _parse_timestamps(times: pd.Series) -> np.ndarray:
    """Parse a text column of times of day, such as 09:30:00, or of dates."""
    text = times.astype(str)
    if text.str.fullmatch(r"\d+:\d\d(:\d\d(\.\d+)?)?").all():
        return pd.to_timedelta(text.where(text.str.count(":") == 2, text + ":00")).to_numpy()
    return encode_column(Column(str(times.name), "date"), times)


def _extract_labels(series_indices: np.ndarray, ids: pd.Index, column: pd.Series) -> pd.Series:
    """Return each series' class: the one non-missing value of `column` in its rows."""
    by_series = column.groupby(series_indices)
    if (has_conflict := by_series.nunique().to_numpy() > 1).any():
        values = column[series_indices == has_conflict.argmax()].dropna().unique()
        raise DataError(
            f"series {ids[has_conflict.argmax()]} has several values of {column.name!r} "
            f"({format_names(values, 3)}), but must have one class: "
            "correct them, or specify another target"
        )
    return by_series.first().reset_index(drop=True)
