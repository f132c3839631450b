"""Write a table in batches as CSV, JSON, Parquet or Excel. The file is replaced atomically."""

import contextlib
import gzip
import json
import math
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from itertools import chain
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from onetrunk.exceptions import DataError, ParameterError
from onetrunk.io.input_stream import get_extension
from onetrunk.io.raw_table import ArrowArray, is_text
from onetrunk.io.read_options import FilePath
from onetrunk.utils.atomic_write import replace_atomically

_MAX_EXCEL_ROWS = 1_048_576
_MAX_EXCEL_COLUMNS = 16_384
_MAX_EXCEL_CELL_LENGTH = 32_767
_MAX_EXCEL_DIGITS = 15
_JSON_BATCH_ROWS = 10_000
_UNSUPPORTED_EXTENSIONS = (".xls", ".xlsm", ".xlsb", ".ods", ".arff", ".dat", ".names", ".onetrunk")
_FORMAT_BY_EXTENSION = {".json": "json", ".xlsx": "excel", ".parquet": "parquet", ".pq": "parquet"}

# Arrow arrays by column name. Excel and JSON output also accept sequences of Python values.
type Columns = dict[str, Any]


def infer_output_format(path: FilePath | None, as_json: bool = False) -> str:
    """Return "csv", "json", "parquet" or "excel", according to the extension of `path`.

    For any other extension, the format is "json" if `as_json` is true, and otherwise "csv".
    """
    extension = get_extension(path or "-")
    output_format = _FORMAT_BY_EXTENSION.get(extension, "json" if as_json else "csv")
    if as_json and (output_format != "json" or extension in (".csv", ".tsv")):
        raise ParameterError(f"JSON output conflicts with the extension of {path}: use .json")
    is_gzipped_binary = output_format in ("parquet", "excel") and _is_gzip(path)
    if extension in _UNSUPPORTED_EXTENSIONS or is_gzipped_binary:
        raise ParameterError(f"{path}: tables are written as .csv, .tsv, .xlsx, .parquet or .json")
    return output_format


def _is_gzip(path: FilePath | None) -> bool:
    return str(path).lower().endswith(".gz")


def write_tables(batches: Iterable[Columns], path: FilePath | None, output_format: str) -> None:
    """Write batches that have the same columns to `path`, or to standard output for None or `-`."""
    with contextlib.ExitStack() as stack:
        file: Any = sys.stdout.buffer
        if path not in (None, "-"):
            temporary_path = stack.enter_context(replace_atomically(str(path)))
            file = stack.enter_context(temporary_path.open("wb"))
        if _is_gzip(path):
            file = stack.enter_context(gzip.GzipFile("", "wb", 3, file, mtime=0))
        tables = map(pa.table, batches)
        match output_format:
            case "excel":
                _write_excel(batches, file)
            case "parquet":
                _write_parquet(tables, file)
            case "json":
                _write_json(batches, file)
            case _:
                is_tsv = get_extension(path or "-") in (".tsv", ".tab")
                _write_csv(tables, file, "\t" if is_tsv else ",")


def _to_python_values(column: Any) -> Any:
    return column.to_pylist() if isinstance(column, pa.Array | pa.ChunkedArray) else column


def _write_json(batches: Iterable[Columns], file: IO[bytes]) -> None:
    """Write a JSON array with one row object per line. Non-finite numbers become null."""
    prefix = b"[\n"
    for batch in batches:
        for start in range(0, len(next(iter(batch.values()))), _JSON_BATCH_ROWS):
            columns = [
                _to_json_values(column[start : start + _JSON_BATCH_ROWS])
                for column in batch.values()
            ]
            rows = (dict(zip(batch, cells, strict=True)) for cells in zip(*columns, strict=True))
            file.write(prefix + ",\n".join(json.dumps(row, default=str) for row in rows).encode())
            prefix = b",\n"
    file.write(b"\n]\n")


def _to_json_values(column: Any) -> list[Any]:
    values = _to_python_values(column)
    return [
        None if isinstance(each, float) and not math.isfinite(each) else each for each in values
    ]


def _format_csv_cells(column: ArrowArray, delimiter: str) -> ArrowArray:
    """Convert `column` to strings, quoting only those that require it."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column.cast(pa.string())
    if pa.types.is_timestamp(column.type):
        return pc.replace_substring_regex(column.cast(pa.string()), r"\.0+(Z|[+-]\d+)?$", r"\1")
    if not is_text(column):
        column = pa.array([None if cell is None else str(cell) for cell in column.to_pylist()])
    strings = column.cast(pa.string())
    needs_quotes = pc.match_substring_regex(strings, f'["\r\n{delimiter}]')
    if not pc.any(needs_quotes).as_py():
        return strings
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(strings, '"', '""'), '"', "")
    return pc.if_else(needs_quotes, quoted, strings)


def _write_csv(tables: Iterable[pa.Table], file: IO[bytes], delimiter: str) -> None:
    """Write CSV with minimal quoting. Arrow's CSV writer would quote every string."""
    for index, table in enumerate(tables):
        if index == 0:
            names = _format_csv_cells(pa.array(table.column_names), delimiter).to_pylist()
            file.write(f"{delimiter.join(names)}\n".encode())
        cells = [_format_csv_cells(column, delimiter) for column in table.columns]
        rows = pc.binary_join_element_wise(*cells, delimiter, null_handling="replace")
        rows = rows.combine_chunks() if isinstance(rows, pa.ChunkedArray) else rows
        if len(rows):
            text = pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows), "\n")[0]
            file.write(text.as_buffer())
            file.write(b"\n")


def _write_parquet(tables: Iterator[pa.Table], file: IO[bytes]) -> None:
    """Write with the first table's types. If a later value would be rounded, rewrite the file."""
    from pyarrow.parquet import ParquetFile, ParquetWriter

    first_table = next(tables)
    with ParquetWriter(file, first_table.schema) as writer:
        for table in chain([first_table], tables):
            fields = list(map(_widen_field, first_table.schema, table.columns, strict=True))
            if (schema := pa.schema(fields)) != first_table.schema:
                break
            writer.write_table(table.cast(schema))
        else:
            return
    file.flush()
    with tempfile.TemporaryFile() as copy:
        with open(file.name, "rb") as source:
            shutil.copyfileobj(source, copy)
        file.seek(0)
        file.truncate()
        written = (pa.table(batch) for batch in ParquetFile(copy).iter_batches())
        _write_parquet(chain([schema.empty_table()], written, [table], tables), file)


def _widen_field(field: pa.Field, column: ArrowArray) -> pa.Field:
    """Return `field` with a type that holds the numbers `column`: float64, int64 or string."""
    if column.type == field.type or field.type not in (pa.float64(), pa.int64()):
        return field
    with contextlib.suppress(pa.ArrowInvalid):
        if not is_text(column):
            column.cast(field.type)
            return field
    return field.with_type(pa.int64() if column.type == pa.int64() else pa.string())


def _write_excel(batches: Iterable[Columns], file: IO[bytes]) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    with tempfile.TemporaryDirectory() as directory:
        options = {"constant_memory": True, "remove_timezone": True, "use_zip64": True}
        workbook = Workbook(file, {**options, "tmpdir": directory})
        writer = _SheetWriter(workbook)
        for batch in batches:
            writer.write_batch(batch)
        try:
            workbook.close()
        except FileCreateError as error:
            raise error.args[0] from None


class _SheetWriter:
    """Writes each cell with an explicit type, so that text never becomes a formula or a link."""

    def __init__(self, workbook: Any) -> None:
        self._sheet, self._row_index = workbook.add_worksheet(), 0
        self._header_format = workbook.add_format({"bold": True})
        self._get_format = cache(lambda pattern: workbook.add_format({"num_format": pattern}))

    def write_batch(self, batch: Columns) -> None:
        columns = list(map(_to_python_values, batch.values()))
        row_count = max(1, self._row_index) + len(columns[0])
        if row_count > _MAX_EXCEL_ROWS or len(columns) > _MAX_EXCEL_COLUMNS:
            raise DataError(
                f"an Excel sheet is limited to {_MAX_EXCEL_ROWS - 1:,} rows and "
                f"{_MAX_EXCEL_COLUMNS:,} columns: write .csv or .parquet"
            )
        if self._row_index == 0:
            self._write_header(batch)
        for cells in zip(*columns, strict=True):
            for column_index, value in enumerate(cells):
                if value is not None and value != "":
                    self._write_cell(column_index, value)
            self._row_index += 1

    def _write_header(self, names: Iterable[str]) -> None:
        self._sheet.freeze_panes(1, 0)
        self._sheet.set_row(0, None, self._header_format)
        for column_index, name in enumerate(names):
            self._sheet.set_column(column_index, column_index, min(40, max(12, len(name) + 2)))
            self._write_cell(column_index, name)
        self._row_index = 1

    def _write_cell(self, column_index: int, value: Any) -> None:
        sheet, row_index = self._sheet, self._row_index
        if isinstance(value, bool):
            sheet.write_boolean(row_index, column_index, value)
        elif (isinstance(value, float) and math.isfinite(value)) or (
            isinstance(value, int) and abs(value) < 10**_MAX_EXCEL_DIGITS
        ):
            sheet.write_number(row_index, column_index, value)
        elif (
            isinstance(value, Decimal)
            and len(value.normalize().as_tuple().digits) <= _MAX_EXCEL_DIGITS
        ):
            pattern = f"{0:.{max(0, -int(value.as_tuple().exponent))}f}"  # such as 0.00
            sheet.write_number(row_index, column_index, float(value), self._get_format(pattern))
        elif isinstance(value, date) and value.year >= 1900:
            has_time = isinstance(value, datetime) and value.time() != time.min
            cell_format = self._get_format("yyyy-mm-dd hh:mm:ss" if has_time else "yyyy-mm-dd")
            sheet.write_datetime(row_index, column_index, value, cell_format)
        elif isinstance(value, time):
            sheet.write_datetime(row_index, column_index, value, self._get_format("hh:mm:ss"))
        elif (
            isinstance(value, timedelta) and value.days >= 0
        ):  # Excel cannot display a negative one
            day_count = value / timedelta(days=1)
            sheet.write_number(row_index, column_index, day_count, self._get_format("[h]:mm:ss"))
        elif len(text := str(value)) > _MAX_EXCEL_CELL_LENGTH:
            raise DataError(
                f"row {row_index} has a value of {len(text):,} characters, but an Excel cell is "
                f"limited to {_MAX_EXCEL_CELL_LENGTH:,}: write .csv or .parquet"
            )
        elif text.startswith("<r>") and text.endswith("</r>"):
            # `write_string` would treat this text as rich-text markup.
            sheet.write_rich_string(row_index, column_index, text[:1], text[1:2], text[2:])
        else:
            sheet.write_string(row_index, column_index, text)
