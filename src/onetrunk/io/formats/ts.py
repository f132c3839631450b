"""Read the `.ts` format (UCR/UEA archive, aeon, sktime): a header, then one series per line."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from onetrunk.data.time_series import SeriesList
from onetrunk.exceptions import DataError
from onetrunk.io.input_stream import LineReader, get_source_name, open_bytes
from onetrunk.io.read_options import FilePath
from onetrunk.utils.formatting import quote_value


def read_ts(path: FilePath, encoding: str | None) -> tuple[SeriesList, pd.Series | None]:
    """Return the series, and their labels if the header has `@classLabel true`."""
    with open_bytes(path) as file:
        lines = LineReader(get_source_name(path), file, encoding)
        classes, series, labels = _read_header(lines), SeriesList(), []
        for line in _iterate_content_lines(lines):
            fields = line.split(":")
            if classes is not None:
                labels.append(_parse_label(fields.pop().strip(), classes, lines))
            if not fields:
                raise lines.make_error("there is no series before the class label")
            if series and len(fields) != len(series[0]):
                raise lines.make_error(
                    f"{len(fields)} channel(s), but the first series has {len(series[0])}"
                )
            series.append(_parse_channels(fields, lines))
    if not series:
        raise DataError(f"{lines.name} has no series")
    if classes is None:
        return series, None
    return series, pd.Series(pd.Categorical(labels, list(classes) or None), name="class")


def _iterate_content_lines(lines: LineReader) -> Iterator[str]:
    """Yield the stripped lines that are neither blank nor comments."""
    return (line for line in map(str.strip, lines) if line and line[0] not in "#%")


def _read_header(lines: LineReader) -> dict[str, None] | None:
    """Return the declared classes as an ordered set, or None if the series are unlabeled."""
    classes = None
    for line in _iterate_content_lines(lines):
        key, *values = line.split()
        key, is_true = key.lower(), bool(values) and values[0].lower() == "true"
        if not key.startswith("@"):
            raise lines.make_error("a header line, such as @data, must come before the series")
        if key == "@data":
            return classes
        if key == "@timestamps" and is_true:
            raise lines.make_error("series with timestamps are not supported: use a long table")
        if key == "@targetlabel" and is_true:
            raise lines.make_error("@targetLabel declares regression targets, not classes")
        if key == "@classlabel" and is_true:
            classes = dict.fromkeys(values[1:])
    raise DataError(f"{lines.name} has no @data line")


def _parse_label(text: str, classes: dict[str, None], lines: LineReader) -> str | None:
    """Return the declared class that equals `text`, or the only one that does in another case."""
    if text == "?":
        return None
    if not classes or text in classes:
        return text
    matches = [label for label in classes if label.casefold() == text.casefold()]
    if len(matches) != 1:
        raise lines.make_error(f"the label {quote_value(text)} is not a declared class")
    return matches[0]


def _parse_channels(fields: list[str], lines: LineReader) -> np.ndarray:
    """Return an array of channels x frames, in which shorter channels are padded with NaN."""
    channels = [field.replace("?", "nan").split(",") if field.strip() else [] for field in fields]
    series = np.full((len(channels), max(map(len, channels))), np.nan)
    try:
        for row, tokens in zip(series, channels, strict=True):
            row[: len(tokens)] = np.array(tokens, np.float64)
    except ValueError as error:
        raise lines.make_error(str(error)) from None
    return series
