"""Apply a sheet's merged ranges, whose value is stored in their first cell only."""

from collections.abc import Sequence
from typing import Any

from onetrunk.io.formats.header import Header, Record, count_nonblank_cells, detect_header_index
from onetrunk.io.formats.non_data_rows import is_footer_label

type CellRange = tuple[tuple[int, int], tuple[int, int]]  # the first and last (row, column), from 0


def merge_header_rows(
    head: list[Record], ranges: Sequence[CellRange], header_number: int | None
) -> list[Record]:
    """Return the sheet's first records `head`, with a header of several rows joined into its last.

    A range that spans several rows indicates such a header. `Sales` above `Q1` gives `Sales Q1`.
    """
    rows = [cells for _, cells in head]
    if header_number == 0 or not (ranges and any(map(count_nonblank_cells, rows))):
        return head
    index = header_number - 1 if header_number else detect_header_index(rows)
    spans = [
        (top, bottom) for (top, _), (bottom, _) in ranges if top <= index <= bottom < len(rows)
    ]
    start = min((top for top, _ in spans), default=index)
    stop = max((bottom for _, bottom in spans), default=index) + 1
    if stop - start == 1:
        return head
    columns = list(map(list, zip(*rows[start:stop], strict=True)))
    for (top, left), (_, right) in ranges:
        if start <= top < stop:
            for column in columns[left : right + 1]:
                column[top - start] = rows[top][left]
    names = [" ".join(filter(None, column)) for column in columns]
    return [*head[:start], (stop, names), *head[stop:]]


def fill_merged_data(
    rows: list[list[Any]], ranges: Sequence[CellRange], data_start: int, header: Header
) -> None:
    """Copy each range's value to its other cells, in the rows from the index `data_start`."""
    for (top, left), (bottom, right) in ranges:
        if not (data_start <= top < len(rows) and left < len(header.fields)):
            continue
        value = rows[top][left]
        is_only_value = sum(cell != "" for cell in rows[top]) == 1
        if left < right and (is_only_value or is_footer_label(str(value))):  # a caption, not data
            continue
        for index, field in enumerate(header.fields[left : right + 1], start=left):
            if index == left or not (field.is_unnamed and header.cells):
                for row in rows[top : bottom + 1]:
                    row[index] = value
