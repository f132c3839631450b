"""The output of every format reader: declared column metadata, and batches of unparsed cells."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onetrunk.data.schema import Category, ColumnKind
from onetrunk.utils.formatting import format_count

CELLS_PER_BATCH = 1_000_000

type ArrowArray = pa.Array | pa.ChunkedArray
type Role = Literal["input", "target", "meta", "ignored", "weight"]
type Row = tuple[int, Sequence[str | None]]  # the line number and the cells


@dataclass(frozen=True)
class Field:
    """The metadata of a column that is available before its cells are parsed."""

    name: str
    kind: ColumnKind | None = None  # None: infer it from the cells
    categories: tuple[Category, ...] | None = None  # None: the values that occur
    role: Role = "input"
    date_format: str | None = None
    is_unnamed: bool = False  # the name is generated, and the column is dropped if it is empty
    has_category_order: bool = False  # the cells are dictionary-encoded, in the order to keep


class Batch(NamedTuple):
    """Consecutive rows: an Arrow array for each field, and each row's first line number."""

    columns: list[ArrowArray]
    line_numbers: np.ndarray

    def filter_rows(self, mask: np.ndarray) -> Batch:
        return Batch([column.filter(mask) for column in self.columns], self.line_numbers[mask])

    def slice_rows(self, start: int, stop: int | None) -> Batch:
        return Batch([column[start:stop] for column in self.columns], self.line_numbers[start:stop])


@dataclass
class RawTable:
    """An open file whose header has been read.

    `is_exact` is true if the format defines its own padding and missing values. The text is then
    neither trimmed nor compared with the default missing-value markers.
    """

    name: str
    fields: list[Field]
    batches: Iterator[Batch]
    is_exact: bool = True
    delimiter: str = ","  # also indicates the decimal mark
    unit: str = "line"  # "line" or "row", for messages
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # complete once `batches` is exhausted
    typed_rows: Sequence[Sequence[object]] = ()  # workbooks only: the cells, by row number - 1

    def format_location(self, line_number: int) -> str:
        return f"{self.name}, {self.unit} {line_number}"


def format_row_length_error(cell_count: int, column_count: int) -> str:
    """Describe a row that has `cell_count` cells instead of `column_count`."""
    is_short = cell_count < column_count
    hint = "is the row truncated?" if is_short else "does a value contain an unquoted delimiter?"
    return f"{format_count(cell_count, 'value')} for {format_count(column_count, 'column')}: {hint}"


def iter_batches(rows: Iterable[Row], column_count: int) -> Iterator[Batch]:
    """Group text rows, each of `column_count` cells, into batches."""
    rows = iter(rows)
    while batch_rows := list(islice(rows, max(1, CELLS_PER_BATCH // column_count))):
        line_numbers, cells = zip(*batch_rows, strict=True)
        columns = [pa.array(column, pa.string()) for column in zip(*cells, strict=True)]
        yield Batch(columns, np.array(line_numbers))


def chain_arrays(arrays: Sequence[ArrowArray]) -> pa.ChunkedArray:
    """Concatenate Arrow arrays without a copy."""
    chunks = [chunk for array in arrays for chunk in getattr(array, "chunks", [array])]
    return pa.chunked_array(chunks, arrays[0].type)


def concat_batches(batches: Sequence[Batch]) -> Batch:
    """Concatenate batches without a copy of their cells."""
    if len(batches) == 1:
        return batches[0]
    column_chunks = zip(*(batch.columns for batch in batches), strict=True)
    line_numbers = np.concatenate([batch.line_numbers for batch in batches])
    return Batch(list(map(chain_arrays, column_chunks)), line_numbers)


def is_text(column: ArrowArray) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def is_date_type(arrow_type: pa.DataType) -> bool:
    return pa.types.is_timestamp(arrow_type) or pa.types.is_date(arrow_type)


def is_numeric_type(arrow_type: pa.DataType) -> bool:
    """Return whether `arrow_type` is read as numeric, which includes times and all-null."""
    return (
        pa.types.is_integer(arrow_type)
        or pa.types.is_floating(arrow_type)
        or pa.types.is_decimal(arrow_type)
        or pa.types.is_duration(arrow_type)
        or pa.types.is_time(arrow_type)
        or pa.types.is_null(arrow_type)
    )


def as_mask(booleans: ArrowArray) -> np.ndarray:
    """Convert Arrow booleans to a NumPy mask, with null as False."""
    return np.asarray(booleans.fill_null(False), bool)


def match_pattern(strings: ArrowArray, pattern: str) -> np.ndarray:
    """Return a mask of the strings that fully match the regular expression `pattern`."""
    return as_mask(pc.match_substring_regex(strings, f"^(?:{pattern})$"))


def replace_patterns(strings: ArrowArray, substitutions: Iterable[tuple[str, str]]) -> ArrowArray:
    """Apply pairs of a regular expression and its replacement, in order."""
    for pattern, replacement in substitutions:
        strings = pc.replace_substring_regex(strings, pattern, replacement)
    return strings


def is_blank(strings: ArrowArray) -> np.ndarray:
    """Return a mask of the strings that are null, empty or only whitespace."""
    return ~as_mask(pc.not_equal(pc.utf8_trim_whitespace(strings), ""))
