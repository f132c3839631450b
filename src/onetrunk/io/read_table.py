"""Read an entire table from a file of any supported format."""

import dataclasses
import warnings
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from onetrunk.data.notation import MISSING_MARKERS_KEY, NOTATIONS_KEY
from onetrunk.data.schema import Schema
from onetrunk.exceptions import DataError, ParameterError
from onetrunk.io.batch_reader import BatchReader
from onetrunk.io.formats.detect import open_table
from onetrunk.io.parsing.spellings import mask_missing_classes
from onetrunk.io.raw_table import ArrowArray, Batch, Field, RawTable, concat_batches, is_blank
from onetrunk.io.read_options import FilePath, ReadOptions


class _HasSchema(Protocol):
    @property
    def schema(self) -> Schema: ...


class _FittedEstimator(Protocol):
    @property
    def model_(self) -> _HasSchema: ...


class LoadedTable(NamedTuple):
    """All the rows of a file, with the file's column names."""

    frame: pd.DataFrame
    line_numbers: np.ndarray  # each row's line number in the file
    reader: BatchReader
    warnings: list[str]

    def find_columns_with_roles(self, *roles: str) -> list[str]:
        """Return the names of the columns that have one of `roles`."""
        return [name for name in self.frame if self.reader.fields[name].role in roles]

    def mask_missing_classes(self, targets: list[str]) -> None:
        """Make classes such as `N/A` missing values in `frame`, and add to `warnings`."""
        for name in targets:
            declared = self.reader.fields[name].categories
            self.frame[name], messages = mask_missing_classes(self.frame[name], declared)
            self.warnings.extend(messages)

    def make_error(self, row: int, message: str) -> DataError:
        """Return a `DataError` that prefixes `message` with the file location of `row`."""
        return DataError(f"{self.reader.table.format_location(self.line_numbers[row])}: {message}")


def make_no_rows_error(table: RawTable) -> DataError:
    return DataError(f"{table.name} is empty: it has a header but no rows")


def _drop_empty_rows(batch: Batch) -> Batch:
    empty_rows = np.flatnonzero(is_blank(batch.columns[0]))
    for column in batch.columns[1:]:
        if len(empty_rows):
            empty_rows = empty_rows[is_blank(column.take(empty_rows))]
    if not len(empty_rows):
        return batch
    return batch.filter_rows(~np.isin(np.arange(len(batch.line_numbers)), empty_rows))


def _should_keep_column(field: Field, cells: ArrowArray) -> bool:
    """Return False for a column that has no values and no name in the file."""
    if field.role == "weight":
        return cells.null_count < len(cells)
    return not (field.is_unnamed and is_blank(cells).all())


def load_table(reader: BatchReader) -> LoadedTable:
    """Read and parse all the rows of a file.

    Empty rows are dropped, except with a schema: there, each row must get a prediction.
    """
    table = reader.table
    should_clean = not (table.is_exact or reader.schema)
    cleaned_batches = map(_drop_empty_rows, table.batches) if should_clean else table.batches
    if not (batches := [batch for batch in cleaned_batches if len(batch.line_numbers)]):
        raise make_no_rows_error(table)
    batch = concat_batches(batches)
    names = [
        field.name
        for field, cells in zip(reader.fields.values(), batch.columns, strict=True)
        if _should_keep_column(field, cells)
    ]
    frame = reader.parse_batch(batch, names)
    loaded = LoadedTable(frame, batch.line_numbers, reader, table.warnings + reader.warnings)
    for name in loaded.find_columns_with_roles("weight"):
        frame[name] = frame[name].fillna(1)
    frame.attrs[NOTATIONS_KEY] = reader.format_notations()
    if reader.options.missing:
        frame.attrs[MISSING_MARKERS_KEY] = reader.options.missing
    return loaded


def get_model_schema(estimator: _FittedEstimator) -> Schema:
    """Return the schema of `estimator`, or raise `ParameterError` if it has none."""
    try:
        return estimator.model_.schema
    except AttributeError:  # includes NotFittedError
        raise ParameterError(
            f"like must be an estimator that is fitted on a table; this {type(estimator).__name__} "
            "is not"
        ) from None


def read_table(
    path: FilePath, like: _FittedEstimator | None = None, **options: Any
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, ARFF, KEEL, C4.5 or Orange file into a data frame.

    The format, encoding, delimiter, header line, decimal mark and column kinds are detected. If
    the file is ambiguous, the error names the line, the value and the parameter to set. All
    parameters after `like` are keyword-only.

    Parameters
    ----------
    path : str or path-like
        The file, which may be gzipped. "-" is standard input.
    like : estimator, default=None
        An estimator that is fitted on a table. Its columns are parsed with the kinds, categories
        and missing-value markers that it was fitted with. Ambiguous numbers and dates have the
        decimal mark and the date order of its training file.
    sheet : str or int, default=None
        The sheet of a workbook, by name or by number from 1. By default, the first visible sheet
        that has at least two rows and two columns.
    encoding : str, default=None
        The text encoding. By default, UTF-8, UTF-16 or Windows-1252 is detected.
    delimiter : str, default=None
        One character, "tab" or "space". By default, comma, semicolon, tab or "|" is detected.
    header : int, default=None
        The line number of the header, from 1, or 0 if there is no header. By default, it is
        detected, and title lines above it are skipped.
    decimal : {".", ","}, default=None
        The decimal mark. By default, it is inferred from the values.
    dates : {"day-first", "month-first"}, default=None
        The order in dates such as 01/02/2024. By default, it is inferred from the values.
    missing : list of str or numbers, default=()
        Additional markers of a missing value, such as -999.
    ignore : list of str, default=()
        The columns to drop.
    numeric : list of str, default=()
        The columns to parse as numbers, even if they have leading zeros.
    categorical : list of str, default=()
        The columns to parse as categories.
    ordered : dict or list of str, default={}
        The columns to parse as ordered categories. A dict maps each column to its categories in
        order. With a list, or None as a dict value, the order is the one that the file declares,
        numeric order, or a standard scale such as low, medium, high.

    Returns
    -------
    frame : pandas.DataFrame
        Numbers are floats or integers, dates are datetimes, and text is `category`.
        `frame.attrs` has these keys:

        - "targets": the target columns that the file declares.
        - "meta": the columns that the file excludes from training.
        - "weights": the name of the column of ARFF row weights, or None.
        - "notes": messages about skipped title lines and the selected sheet.

    Raises
    ------
    DataError
        If the file is unreadable, malformed or ambiguous.
    ParameterError
        If a parameter is invalid.

    Examples
    --------
    >>> from onetrunk import read_table
    >>> frame = read_table("examples/credit.csv", categorical=["num_dependents"])
    >>> frame.shape
    (1000, 21)
    >>> frame["num_dependents"].cat.categories.tolist()
    ['1', '2']
    """
    if unknown := options.keys() - {field.name for field in dataclasses.fields(ReadOptions)}:
        raise ParameterError(f"read_table has no parameter {unknown.pop()!r}")
    read_options = ReadOptions(**options)
    with open_table(path, read_options) as table:
        reader = BatchReader(table, read_options, None if like is None else get_model_schema(like))
        reader.use_schema_targets()
        loaded = load_table(reader)
    if not table.is_exact:  # as in `train`, the default target is the last column
        targets = (
            loaded.find_columns_with_roles("target") or loaded.find_columns_with_roles("input")[-1:]
        )
        loaded.mask_missing_classes(list(reader.targets) if reader.schema else targets)
    for warning in loaded.warnings:
        warnings.warn(warning, stacklevel=2)
    model_names = {}
    if reader.schema and reader.schema.has_names:
        model_columns = reader.inputs | reader.targets
        model_names = {name: column.name for name, column in model_columns.items()}
    frame = loaded.frame.drop(columns=loaded.find_columns_with_roles("ignored")).rename(
        columns=model_names
    )
    declared_targets = [
        model_names.get(field.name, field.name) for field in table.fields if field.role == "target"
    ]
    frame.attrs |= {
        "targets": [name for name in declared_targets if name in frame],
        "meta": loaded.find_columns_with_roles("meta"),
        "weights": next(iter(loaded.find_columns_with_roles("weight")), None),
        "notes": table.notes,
    }
    return frame
