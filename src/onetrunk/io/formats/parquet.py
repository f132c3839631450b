"""Read Parquet files, whose columns are already typed."""

import contextlib
import re
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING

import numpy as np
import pyarrow as pa

from onetrunk.exceptions import DataError
from onetrunk.io.column_names import validate_unique_names
from onetrunk.io.raw_table import (
    CELLS_PER_BATCH,
    Batch,
    Field,
    RawTable,
    Role,
    is_date_type,
    is_numeric_type,
)

if TYPE_CHECKING:
    from pyarrow.parquet import ParquetFile

_SIGNATURE = b"PAR1"
_CONTROL_BYTE = re.compile(rb"[\0-\x08\x0e-\x19]")
_TYPE_BY_VIEW_ID = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}


def is_parquet(file: IO[bytes], extension: str) -> bool:
    """Return whether `file`, at offset 0, is Parquet and not text that starts with `PAR1`."""
    head = file.read(64)
    file.seek(0)
    is_binary = extension in (".parquet", ".pq") or bool(_CONTROL_BYTE.search(head))
    return head.startswith(_SIGNATURE) and is_binary


@contextlib.contextmanager
def _translate_errors(name: str) -> Iterator[None]:
    """Convert Arrow's errors into a `DataError` that names the file."""
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, KeyError) as error:
        raise DataError(f"{name} is truncated or corrupt: {str(error).strip()}") from None


def read_parquet(name: str, file: IO[bytes]) -> RawTable:
    from pyarrow.parquet import ParquetFile

    with _translate_errors(name):
        # In nanoseconds, INT96 timestamps such as 9999-12-31 overflow.
        parquet_file = ParquetFile(
            file, buffer_size=1 << 16, pre_buffer=False, coerce_int96_timestamp_unit="us"
        )
        schema = parquet_file.schema_arrow
        pandas_metadata = schema.pandas_metadata or {}
        # Parquet stores numeric categories as plain numbers; only pandas' metadata marks them.
        categorical_names = {
            column["name"]
            for column in pandas_metadata.get("columns", [])
            if column["pandas_type"] == "categorical"
        }
    validate_unique_names(schema.names, name)
    index_names = pandas_metadata.get("index_columns", [])
    fields = [
        _make_field(column, column.name in categorical_names, column.name in index_names)
        for column in schema
    ]
    return RawTable(name, fields, _read_batches(name, parquet_file, len(fields)), unit="row")


def _make_field(column: pa.Field, is_categorical: bool, is_index: bool) -> Field:
    role: Role = "meta" if is_index else "input"
    if pa.types.is_nested(column.type) or isinstance(column.type, pa.JsonType):
        return Field(column.name, "categorical", role="meta")
    if is_date_type(column.type):
        return Field(column.name, "date", role=role)
    if is_numeric_type(column.type) and not is_categorical:
        return Field(column.name, "numeric", role=role)
    is_dictionary = pa.types.is_dictionary(column.type)
    return Field(
        column.name,
        "ordered" if is_dictionary and column.type.ordered else "categorical",
        role=role,
        has_category_order=is_dictionary,
    )


def _read_batches(name: str, parquet_file: ParquetFile, column_count: int) -> Iterator[Batch]:
    batch_size = max(1000, CELLS_PER_BATCH // max(1, column_count))
    first_row_number = 1
    with _translate_errors(name):
        for batch in parquet_file.iter_batches(batch_size, use_threads=False):
            # Most of Arrow's functions do not accept view types.
            columns = [
                column.cast(plain) if (plain := _TYPE_BY_VIEW_ID.get(column.type.id)) else column
                for column in batch.columns
            ]
            yield Batch(columns, first_row_number + np.arange(len(batch)))
            first_row_number += len(batch)
