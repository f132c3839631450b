"""Convert time series from the accepted input formats to the concatenated array of the kernels."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from onetrunk.exceptions import DataError

MAX_MAGNITUDE = 1e100  # squares of values must stay finite


class SeriesList(list[np.ndarray]):
    """A list of (channels x frames) arrays, with optional channel names and series ids."""

    def __init__(
        self,
        series: Iterable[np.ndarray] = (),
        channels: Sequence[str] | None = None,
        ids: pd.Index | None = None,
    ) -> None:
        super().__init__(series)
        self.channels, self.ids = channels, ids


@dataclass(frozen=True)
class RaggedSeries:
    """Series of any lengths, concatenated along the time axis."""

    values: np.ndarray  # channels x the frames of all series, with NaN for missing values
    offsets: np.ndarray  # each series' first frame, then the total frame count
    channels: tuple[str, ...] | None  # None if the channels have no names

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def take(self, indices: np.ndarray) -> RaggedSeries:
        """Return the series at `indices`."""
        lengths = np.diff(self.offsets)[indices]
        offsets = compute_offsets(lengths)
        frames = np.arange(offsets[-1]) + np.repeat(self.offsets[indices] - offsets[:-1], lengths)
        return RaggedSeries(self.values.take(frames, axis=1), offsets, self.channels)

    def select_channels(self, channels: Sequence[str], by_name: bool) -> RaggedSeries:
        """Return a model's `channels`: by name if `by_name` and these have names, else by index."""
        if by_name and self.channels is not None:
            if missing_names := [name for name in channels if name not in self.channels]:
                raise DataError(f"X has no channel {missing_names[0]!r}")
            indices = [self.channels.index(name) for name in channels]
            return RaggedSeries(self.values[indices], self.offsets, tuple(channels))
        if len(self.values) != len(channels):
            raise DataError(
                f"the series have {len(self.values)} channel(s), but the model was fitted on "
                f"{len(channels)}: each series must be an array of channels x frames"
            )
        return self


def compute_offsets(lengths: Sequence[int] | np.ndarray) -> np.ndarray:
    """Return the start offset of each of several concatenated arrays, then their total length."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def get_series_ids(X: Any) -> pd.Index | None:
    """Return the series ids of `X` if it is a `SeriesList` that has them."""
    return X.ids if isinstance(X, SeriesList) else None


def _as_float_array(values: Any, input_name: str) -> np.ndarray:
    try:
        if isinstance(values, pd.DataFrame | pd.Series):
            values = values.to_numpy(na_value=np.nan)
        if (array := np.asarray(values)).dtype.kind in "cmM":
            raise TypeError(f"its dtype is {array.dtype}")
        array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise DataError(f"{input_name} must be an array of numbers: {error}") from None
    return np.where(values.mask, np.nan, array) if np.ma.isMaskedArray(values) else array


def _convert_array(X: Any) -> RaggedSeries:
    if hasattr(X, "toarray"):
        raise DataError("sparse input is not supported: pass X.toarray()")
    array = _as_float_array(X, "X")
    if array.ndim not in (2, 3):
        raise DataError(
            "X must be (series x channels x frames), (series x frames) or a list of series, "
            f"but it has {array.ndim} dimension(s). Reshape your data: pass one series as [series]."
        )
    array = array if array.ndim == 3 else array[:, None]
    series_count, channel_count, frame_count = array.shape
    values = array.transpose(1, 0, 2).reshape(channel_count, series_count * frame_count)
    return RaggedSeries(values, np.arange(series_count + 1) * frame_count, None)


def _convert_list(X: Any) -> RaggedSeries:
    channels, arrays = getattr(X, "channels", None), list[np.ndarray]()
    for index, series in enumerate(X):
        if isinstance(series, pd.DataFrame):  # sktime's layout: one row for each frame
            series = series.rename(columns=str)
            channels = channels or series.columns.tolist()
            if set(series.columns) != set(channels):
                raise DataError(
                    f"series {index} must have the columns {', '.join(channels)}; "
                    f"got {', '.join(series.columns)}"
                )
            series = (series if series.columns.tolist() == channels else series[channels]).T
        array = _as_float_array(series, f"series {index}")
        if array.ndim not in (1, 2):
            raise DataError(f"series {index} must be channels x frames; got shape {array.shape}")
        arrays.append(array if array.ndim == 2 else array[None])
        if len(arrays[-1]) != len(arrays[0]):
            raise DataError(
                f"series {index} has {len(arrays[-1])} channel(s), but series 0 has "
                f"{len(arrays[0])}: each series must be an array of channels x frames"
            )
    values = np.concatenate(arrays, axis=1) if arrays else np.empty((0, 0))
    offsets = compute_offsets([array.shape[1] for array in arrays])
    return RaggedSeries(values, offsets, None if channels is None else tuple(channels))


def as_ragged_series(X: Any) -> RaggedSeries:
    """Validate and convert an array of series, or a list of series whose lengths may differ."""
    if isinstance(X, pd.DataFrame) and X.index.nlevels == 2:  # sktime's (series, time) index
        X = [frame for _, frame in X.groupby(level=0, sort=False)]
    is_object_array = isinstance(X, pd.Series | np.ndarray) and X.ndim == 1 and X.dtype == object
    series = (
        _convert_list(X) if is_object_array or isinstance(X, list | tuple) else _convert_array(X)
    )
    if not series.values.size:
        raise DataError("X is empty: it needs at least one series with a channel and a frame")
    for name, count in Counter(series.channels).items():
        if count > 1:
            raise DataError(f"the series have {count} channels named {name!r}")
    if (is_out_of_range := np.abs(series.values) > MAX_MAGNITUDE).any():
        channel, frame = np.argwhere(is_out_of_range)[0]
        raise DataError(
            f"series {np.searchsorted(series.offsets, frame, 'right') - 1} contains "
            f"{series.values[channel, frame]}: values must be within ±{MAX_MAGNITUDE:g}, "
            "or NaN if missing"
        )
    return series
