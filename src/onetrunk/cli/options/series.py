"""Options for reading time series, and the functions that read series with them."""

import argparse
from typing import TYPE_CHECKING

from onetrunk.cli.dataset.types import Dataset
from onetrunk.cli.options.table import get_read_keywords, validate_options_unset
from onetrunk.exceptions import DataError, ParameterError

if TYPE_CHECKING:
    import pandas as pd

    from onetrunk.data.time_series import SeriesList
    from onetrunk.estimators.base import BaseTreeEstimator

_TABLE_ONLY_OPTIONS = ("weight", "counts", "keep", "by_date", "by_group")


def add_series_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that assign the columns of a long table."""
    group = parser.add_argument_group("time series in a long table (one row for each frame)")
    group.add_argument(
        "--series-id", metavar="COLUMN", help="the series identifier (default: the first column)"
    )
    group.add_argument(
        "--series-time",
        metavar="COLUMN",
        help="the time column (default: one with a name such as time, else the second column)",
    )
    group.add_argument(
        "--channel",
        action="append",
        metavar="COLUMN",
        help="a channel; may be repeated (default: all other columns except the target)",
    )


def _read_series(
    path: str, options: argparse.Namespace, estimator: BaseTreeEstimator | None = None
) -> tuple[SeriesList, pd.Series | None]:
    from onetrunk.io.read_series import read_series

    target, *other_targets = getattr(options, "target", None) or [None]
    if other_targets:
        raise ParameterError("a time series learner predicts one target: give --target once")
    validate_options_unset(options, _TABLE_ONLY_OPTIONS, "tables, not time series")
    return read_series(
        path,
        series_id=options.series_id,
        time=options.series_time,
        target=target,
        channels=options.channel,
        like=estimator,
        **get_read_keywords(options),
    )


def _create_dataset(path: str, X: SeriesList, y: pd.Series | None) -> Dataset:
    import numpy as np

    if y is None:
        raise DataError(f"{path} has no class labels for its series")
    lengths = [series.shape[1] for series in X]
    length_range = " to ".join(f"{length:,}" for length in sorted({min(lengths), max(lengths)}))
    summary_notes = [
        f"{len(X):,} series of {length_range} frames; "
        f"target {y.name!r}, with {y.nunique():,} classes.",
        f"Channels: {', '.join(X.channels) if X.channels else len(X[0])}.",
    ]
    if X.ids is not None:
        summary_notes.append(f"Column {X.ids.name!r} identifies the series.")
    diagnostic_notes = []
    if missing_count := sum(np.count_nonzero(np.isnan(series)) for series in X):
        diagnostic_notes.append(
            f"Missing values: {missing_count:,}. Those inside a series are interpolated linearly."
        )
    if unlabeled_count := int(y.isna().sum()):
        diagnostic_notes.append(f"Excluded {unlabeled_count:,} series without a class.")
    return Dataset(X, y, None, y.to_frame(), summary_notes, diagnostic_notes)


def read_training_series(path: str, options: argparse.Namespace) -> Dataset:
    """Read labeled series for fitting."""
    return _create_dataset(path, *_read_series(path, options))


def read_test_series(
    path: str, options: argparse.Namespace, estimator: BaseTreeEstimator
) -> Dataset:
    """Read labeled series with the channels of the fitted `estimator`."""
    return _create_dataset(path, *_read_series(path, options, estimator))


def predict_series(
    path: str, options: argparse.Namespace, estimator: BaseTreeEstimator
) -> pd.DataFrame:
    """Return one row for each series: its ID or number, its class if given, and the predictions."""
    X, y = _read_series(path, options, estimator)
    predictions = estimator.predict_frame(X)
    if y is not None:
        predictions.insert(0, y.name, y.array, allow_duplicates=True)
    if X.ids is None:
        predictions.index = (predictions.index + 1).rename("series")
    return predictions.reset_index(allow_duplicates=True)
