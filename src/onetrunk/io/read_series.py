"""Read time series from a `.ts` file, or from a long table with one row for each frame."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from onetrunk.data.time_series import SeriesList
from onetrunk.exceptions import DataError, ParameterError
from onetrunk.io.column_names import ColumnNames
from onetrunk.io.formats.ts import read_ts
from onetrunk.io.input_stream import get_extension, get_source_name
from onetrunk.io.long_table import (
    FittedSeriesEstimator,
    RequestedColumns,
    convert_long_table,
    resolve_layout,
)
from onetrunk.io.read_options import FilePath
from onetrunk.io.read_table import read_table


def read_series(
    path: FilePath,
    *,
    series_id: str | None = None,
    time: str | None = None,
    target: str | None = None,
    channels: Sequence[str] | None = None,
    like: FittedSeriesEstimator | None = None,
    **table_options: Any,
) -> tuple[SeriesList, pd.Series | None]:
    """Read time series and their class labels from a file.

    Parameters
    ----------
    path : str or path-like
        A `.ts` file, or a long table (one row for each frame) in any format that `read_table`
        reads. All other parameters but `encoding` apply to long tables only.
    series_id : str, default=None
        Column that identifies each row's series. None selects the first column.
    time : str, default=None
        Column that orders the rows of a series. None selects a column named `time`, `t`,
        `timestamp`, `date`, `datetime`, `frame` or `step`; otherwise the second column, which
        must then increase within each series.
    target : str, default=None
        Column of class labels; any row of a series may hold its label. None selects the last
        column.
    channels : str or list of str, default=None
        Columns of values. None selects all remaining columns.
    like : TClassClassifier or TClassTransformer, default=None
        A fitted estimator whose target and channels are the defaults of `target` and `channels`.
    **table_options
        Passed to `read_table`.

    Returns
    -------
    X : list of ndarray of shape (n_channels, n_frames)
        The series, in file order. For a long table, `X.channels` holds the channel names and
        `X.ids` the series ids.
    y : pandas.Series or None
        The class of each series, or None if the file has no labels.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from onetrunk import read_series
    >>> rows = ["id,time,level,trend", "a,0,1,up", "a,1,2,up", "b,0,5,down"]
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = pathlib.Path(directory, "series.csv")
    ...     _ = path.write_text("\\n".join(rows))
    ...     X, y = read_series(path)
    >>> X, X.channels, y.tolist()
    ([array([[1., 2.]]), array([[5.]])], ['level'], ['up', 'down'])
    """
    requested = RequestedColumns(
        series_id, time, target, [channels] if isinstance(channels, str) else channels
    )
    if get_extension(path) == ".ts":
        encoding = table_options.pop("encoding", None)
        options = requested._asdict() | table_options
        if unsupported := [name for name, value in options.items() if value]:
            raise ParameterError(f"{unsupported[0]} is for long tables, but {path} is a .ts file")
        return read_ts(path, encoding)
    if like is not None and not isinstance(like, FittedSeriesEstimator):
        raise ParameterError(
            f"like must be an estimator fitted on time series; got a {type(like).__name__}"
        )
    frame = read_table(path, **table_options)
    layout = resolve_layout(ColumnNames(get_source_name(path), frame.columns), requested, like)
    try:
        return convert_long_table(frame, layout)
    except DataError as error:
        raise DataError(f"{get_source_name(path)}: {error}") from None
