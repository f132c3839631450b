"""Stream a file through a model, and append the predictions to each batch's input columns."""

import contextlib
import re
import warnings
from collections.abc import Callable, Iterator
from datetime import date, time
from decimal import Decimal
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from onetrunk.io.batch_reader import BatchReader
from onetrunk.io.column_names import make_unique_name
from onetrunk.io.parsing.columns import AmbiguousValueError
from onetrunk.io.parsing.durations import match_durations
from onetrunk.io.raw_table import ArrowArray, Batch, concat_batches, is_text
from onetrunk.io.read_table import make_no_rows_error
from onetrunk.io.write_table import Columns
from onetrunk.utils.formatting import format_names

# Text that Excel displays unchanged as a number: no leading or trailing zero, and up to 15 digits.
_LOSSLESS_NUMBER = re.compile(r"(?=.{1,15}$)(0|-?[1-9]\d*|-?(0|[1-9]\d*)\.\d*[1-9])", re.ASCII)
_ISO_DATE = re.compile(r"[12]\d{3}-(0[1-9]|1[0-2])-[0-3]\d", re.ASCII)
_FIXED_POINT_NUMBER = re.compile(r"(?=.{1,15}$)-?(0|[1-9]\d*)\.\d+", re.ASCII)
_ISO_TIME = re.compile(r"\d\d:\d\d:\d\d", re.ASCII)
_INTEGER = re.compile(r"\s*[+-]?(\d+|\d{1,3}([,.' ]\d{3}){2,})\s*", re.ASCII)


def predict_batches(
    reader: BatchReader, predict: Callable[[pd.DataFrame], pd.DataFrame], output_format: str
) -> Iterator[Columns]:
    """Yield each batch's input columns, typed for `output_format`, and the result of `predict`."""
    table, input_names = reader.table, list(reader.inputs)
    model_names = [column.name for column in reader.inputs.values()]
    copied_fields = {
        index: field for index, field in enumerate(reader.fields.values()) if field.role != "weight"
    }
    copied_names = [field.name for field in copied_fields.values()]
    typed_names = {
        field.name
        for field in copied_fields.values()
        if output_format != "csv" and field.kind in ("numeric", "date")
    }
    output_names: list[str] = []
    for batch, frame in _parse_batches(
        reader, [*input_names, *typed_names.difference(input_names)]
    ):
        predictions = predict(frame[input_names].set_axis(model_names, axis=1))
        output_names = output_names or _deduplicate_names(copied_names, list(predictions))
        columns: list[Any] = []
        for index, field in copied_fields.items():
            cells = batch.columns[index]
            if field.name in typed_names and is_text(cells) and match_durations(cells[:100]).any():
                typed_names.remove(field.name)  # 08:30 is copied, not its number of seconds
            if output_format == "excel" and table.typed_rows:
                columns.append([table.typed_rows[row][index] for row in batch.line_numbers - 1])
            elif (
                field.name in typed_names
                and is_text(cells)
                and frame[field.name].dtype.kind in "ifM"
            ):
                columns.append(_copy_typed_column(cells, frame[field.name], output_format))
            elif output_format == "excel" and not table.is_exact:
                columns.append(
                    [_to_excel_value(text, bool(field.categories)) for text in cells.to_pylist()]
                )
            else:
                columns.append(cells)
        columns += to_arrow_columns(predictions).values()
        yield dict(zip(output_names, columns, strict=True))
    if not output_names:
        raise make_no_rows_error(table)
    for message in [*table.warnings, *reader.warnings]:
        warnings.warn(message, stacklevel=2)


def _parse_batches(reader: BatchReader, names: list[str]) -> Iterator[tuple[Batch, pd.DataFrame]]:
    """Yield each batch, and its columns `names` as a frame.

    A batch whose decimal mark or date order is ambiguous is extended until a later row decides it.
    """
    # Categories are parsed after the retries, because that counts the unseen ones.
    value_names = [name for name in names if reader.fields[name].kind in ("numeric", "date")]
    category_names = [name for name in names if reader.fields[name].kind not in ("numeric", "date")]
    batches = (batch for batch in reader.table.batches if len(batch.line_numbers))
    for batch in batches:
        parts = [batch]
        while True:
            try:
                values = reader.parse_batch(batch, value_names)
                break
            except AmbiguousValueError:
                if not (next_parts := list(islice(batches, len(parts)))):
                    raise
                parts += next_parts
                batch = concat_batches(parts)
        yield batch, pd.concat([values, reader.parse_batch(batch, category_names)], axis=1)


def _copy_typed_column(cells: ArrowArray, parsed: pd.Series, output_format: str) -> Any:
    """Return the numbers or dates `parsed`, with the exact value of large integers in `cells`."""
    if parsed.dtype.kind == "M":
        return pa.array(parsed)
    floats = pa.array(parsed.astype(float))
    large_rows = np.flatnonzero(parsed.abs() >= 10**15)  # Excel's precision; float64 has 2**53
    integers = {
        row: int(re.sub(r"[,.' ]", "", text))
        for row, text in zip(large_rows.tolist(), cells.take(large_rows).to_pylist(), strict=True)
        if _INTEGER.fullmatch(text) and len(text) < 300
    }
    if not integers:
        return floats
    values = [integers.get(row, value) for row, value in enumerate(floats.to_pylist())]
    if output_format != "parquet":
        return values
    # A Parquet column has one type, and only text holds both large integers and fractions.
    if all(value is None or (value % 1 == 0 and abs(value) < 2**63) for value in values):
        return pa.array([None if value is None else int(value) for value in values], pa.int64())
    return pa.array([None if value is None else str(value) for value in values], pa.string())


def _to_excel_value(text: str, is_category: bool) -> date | time | Decimal | float | str:
    """Convert a CSV cell to a date, a time or a number, if Excel would display the same text."""
    if _LOSSLESS_NUMBER.fullmatch(text):
        return float(text)
    if not is_category and _FIXED_POINT_NUMBER.fullmatch(text):  # the category 1.10 is not 1.1
        return Decimal(text)
    for pattern, value_type in ((_ISO_DATE, date), (_ISO_TIME, time)):
        if pattern.fullmatch(text):
            with contextlib.suppress(ValueError):
                return value_type.fromisoformat(text)
    return text


def to_arrow_columns(frame: pd.DataFrame) -> Columns:
    """Convert `frame` to Arrow arrays. Object columns, such as mixed-type classes, become text."""
    arrays = [
        pa.array(column.astype("str") if column.dtype.kind == "O" else column)
        for _, column in frame.items()
    ]
    return dict(zip(_deduplicate_names([], list(map(str, frame.columns))), arrays, strict=True))


def _deduplicate_names(input_names: list[str], added_names: list[str]) -> list[str]:
    """Concatenate both lists. An added name that is in use gets a numeric suffix, and a warning."""
    names, used_names, renamed = list(input_names), set(input_names), {}
    for name in added_names:
        if name in used_names:
            renamed[name] = make_unique_name(name, [*used_names, *added_names])
        names.append(renamed.get(name, name))
        used_names.add(names[-1])
    if renamed:
        warnings.warn(
            f"The table already has {format_names(renamed)}, "
            f"so the new columns are named {format_names(renamed.values())}.",
            stacklevel=2,
        )
    return names
