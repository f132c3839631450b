"""Convert the data frames of other libraries to pandas, without changing a value."""

from typing import Any

import narwhals as nw
import pandas as pd

_MAX_EXACT_INTEGER = 2**53  # in a double


def convert_frame(frame: nw.DataFrame[Any]) -> pd.DataFrame:
    """Return `frame` as a pandas frame."""
    dtypes = frame.schema
    if set(dtypes.values()) == {nw.Float64()}:  # one block, and often no copy
        return pd.DataFrame(frame.to_numpy(), columns=frame.columns, copy=False)
    # pandas has no 128-bit integers, and converts the integers of a column with a null to doubles.
    wide_names = [name for name, dtype in dtypes.items() if dtype in (nw.Int128, nw.UInt128)]
    nullable_names = [
        name
        for name, dtype in dtypes.items()
        if dtype in (nw.Int64, nw.UInt64) and frame[name].null_count()
    ]
    large_integers = {
        name: frame[name].to_list()
        for name in wide_names + nullable_names
        if max(frame[name].max() or 0, -(frame[name].min() or 0)) >= _MAX_EXACT_INTEGER
    }
    for name in wide_names:
        frame = frame.with_columns(
            frame[name].cast(nw.Float64 if name in large_integers else nw.Int64)
        )
    converted = _convert_polars(frame) if frame.implementation.is_polars() else frame.to_pandas()
    for name, integers in large_integers.items():
        converted[name] = pd.Series(integers, converted.index, object)
    return converted


def _convert_polars(frame: nw.DataFrame[Any]) -> pd.DataFrame:
    """In polars, only an Enum declares its categories, and that does not make them ordinal."""
    converted = frame.with_columns(nw.selectors.categorical().cast(nw.String)).to_pandas()
    for name, dtype in frame.schema.items():
        if dtype == nw.Enum:
            converted[name] = converted[name].cat.as_unordered()
    return converted
