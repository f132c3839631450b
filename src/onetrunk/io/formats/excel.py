"""Read Excel and OpenDocument workbooks. Cells are converted to text, and parsed as for CSV."""

import contextlib
from collections.abc import Iterator
from itertools import islice
from typing import IO, TYPE_CHECKING, Any

from onetrunk.data.schema import format_category
from onetrunk.exceptions import DataError
from onetrunk.io.column_names import ColumnNames
from onetrunk.io.formats.header import SAMPLE_ROW_COUNT, Record, find_header, get_trimmed_length
from onetrunk.io.formats.merged_cells import fill_merged_data, merge_header_rows
from onetrunk.io.formats.non_data_rows import skip_non_data_rows
from onetrunk.io.raw_table import RawTable, iter_batches
from onetrunk.io.read_options import ReadOptions
from onetrunk.utils.formatting import format_names, format_option, quote_value

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_workbook(name: str, file: IO[bytes], options: ReadOptions) -> RawTable:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        workbook = CalamineWorkbook.from_filelike(file)
        sheet = _select_sheet(name, workbook, options.sheet)
        rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    except CalamineError as error:
        raise DataError(f"{name} is not a readable workbook: {error}") from None
    merged_ranges = []
    with contextlib.suppress(CalamineError):  # they are not available for OpenDocument
        merged_ranges = sheet.merged_cell_ranges
    head = list(islice(_iter_records(rows, 0), SAMPLE_ROW_COUNT + (options.header or 0)))
    head = merge_header_rows(head, merged_ranges, options.header)
    header = find_header(head, options.header, f"{name}, row")
    data_start = head[header.record_count - 1][0] if header.record_count else 0
    fill_merged_data(rows, merged_ranges, data_start, header)
    if options.sheet is None and len(workbook.sheet_names) > 1:
        header.notes.append(
            f"Read the sheet {quote_value(sheet.name)} of {format_names(workbook.sheet_names)}; "
            f"the {format_option('sheet')} option selects another."
        )
    column_count = len(header.fields)
    records = _trim_records(name, _iter_records(rows, data_start), column_count)
    batches = iter_batches(records, column_count)
    table = RawTable(
        name,
        header.fields,
        batches,
        is_exact=False,
        unit="row",
        notes=header.notes,
        typed_rows=rows,
    )
    return skip_non_data_rows(table, header.cells)


def _iter_records(rows: list[list[Any]], start: int) -> Iterator[Record]:
    """Yield the rows from the index `start` as text."""
    return ((index + 1, list(map(_format_cell, rows[index]))) for index in range(start, len(rows)))


def _select_sheet(name: str, workbook: CalamineWorkbook, key: str | int | None) -> CalamineSheet:
    """Return the sheet whose name or number (from 1) is `key`.

    For None, return the first visible sheet of at least 2 rows and 2 columns, or else the first
    visible sheet that is not empty.
    """
    from python_calamine import MergedCellsNotSupported, SheetVisibleEnum

    def open_sheet(title: str) -> CalamineSheet:
        try:
            return workbook.get_sheet_by_name(title, load_merged_cells=True)
        except MergedCellsNotSupported:
            return workbook.get_sheet_by_name(title, load_merged_cells=False)

    titles = workbook.sheet_names
    if key is None:
        visible_titles = [
            metadata.name
            for metadata in workbook.sheets_metadata
            if metadata.visible == SheetVisibleEnum.Visible
        ]
        fallback = None
        for sheet in map(open_sheet, visible_titles):
            if sheet.height > 1 and sheet.width > 1:
                return sheet
            fallback = fallback or (sheet if sheet.height else None)
        if fallback is None:
            raise DataError(f"{name} is empty")
        return fallback
    title_by_number = {str(number): title for number, title in enumerate(titles, start=1)}
    if title := ColumnNames(name, titles).get(str(key)) or title_by_number.get(str(key)):
        return open_sheet(title)
    raise DataError(f"{name} has no sheet {quote_value(key)}: it has {format_names(titles, 12)}")


def _format_cell(cell: object) -> str:
    """Convert a cell to text. Calamine gives a percentage as a fraction, and an error as empty."""
    return str(cell).upper() if isinstance(cell, bool) else format_category(cell)


def _trim_records(name: str, records: Iterator[Record], column_count: int) -> Iterator[Record]:
    """Remove the cells after the first `column_count`, which must be blank."""
    for number, cells in records:
        if get_trimmed_length(cells) > column_count:
            raise DataError(f"{name}, row {number}: there is a value after the last named column")
        yield number, cells[:column_count]
