"""Find the header in the first rows of a CSV file or a sheet, skipping any title rows."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from onetrunk.exceptions import DataError
from onetrunk.io.column_names import make_unique_name, validate_unique_names
from onetrunk.io.raw_table import Field
from onetrunk.utils.formatting import format_count, format_option, quote_value

SAMPLE_ROW_COUNT = 100
_DECIMAL_NUMBER = re.compile(r"-?\d*[.,]\d+")

type Record = tuple[int, Sequence[str]]  # the line number and the cells


class Header(NamedTuple):
    fields: list[Field]
    record_count: int  # of the records that precede the data
    notes: list[str]
    cells: Sequence[str] = ()  # as they are in the file


def count_nonblank_cells(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def get_trimmed_length(cells: Sequence[str]) -> int:
    """Return the length of a row without its trailing blank cells."""
    return next((length for length in range(len(cells), 0, -1) if cells[length - 1].strip()), 0)


def detect_header_index(rows: list[Sequence[str]]) -> int:
    """Return the index of the first row that is not a title or a preamble.

    A title has few nonblank cells. A preamble, such as the metadata of an export, may have more,
    but a blank row follows it.
    """
    counts = [count_nonblank_cells(cells) for cells in rows]
    full_count = sorted(filter(None, counts))[-2:][0]  # the second largest: a row may be too long
    for index, (cells, count) in enumerate(zip(rows, counts, strict=True)):
        # pandas writes the index of a frame under an empty name.
        is_full = count >= full_count or (count == full_count - 1 > 0 and not cells[0].strip())
        next_counts = counts[index + 1 : index + 8]
        is_separated = (
            0 in next_counts and max(next_counts[: next_counts.index(0)], default=0) < full_count
        )
        is_preamble = (is_separated and count <= 2) or "".join(cells).startswith("# ")
        if is_full or (count > max(1, full_count / 2) and not is_preamble):
            return index
    return 0


def find_header(records: Sequence[Record], line_number: int | None, prefix: str) -> Header:
    """Parse the header at `line_number`. For None, detect it; for 0, generate column names.

    `prefix`, such as "a.csv, line" or "a.xlsx, row", precedes a line number in messages.
    """
    rows = [cells for _, cells in records]
    if not any(map(count_nonblank_cells, rows)):
        raise DataError(f"{prefix} 1: the table is empty")
    if line_number == 0:
        return Header(_make_fields([""] * max(map(get_trimmed_length, rows))), 0, [])
    if line_number is None:
        index = detect_header_index(rows)
    else:
        index = sum(number < line_number for number, _ in records)
    if index == len(rows) or not count_nonblank_cells(rows[index]):
        raise DataError(f"{prefix} {line_number}: expected a header, but there are no values")
    location = f"{prefix} {records[index][0]}"
    column_count = max(map(get_trimmed_length, rows[index:]))
    names = [
        unicodedata.normalize("NFC", " ".join(cell.split())) for cell in rows[index][:column_count]
    ]
    title_count = sum(bool(count_nonblank_cells(cells)) for cells in rows[:index])
    if line_number is None and _is_data_row(names, has_title=title_count > 0):
        example = quote_value(next(filter(_is_number, names)))
        raise DataError(
            f"{location}: expected column names, not numbers such as {example}: "
            f"set the {format_option('header')} option to the header's line number, "
            f"or pass {format_option('header', 0)} if there is no header"
        )
    validate_unique_names(filter(None, names), location)
    note = f"{location} is the header; {format_count(title_count, 'row')} above it skipped."
    return Header(
        _make_fields(names), index + 1, [note] if title_count else [], rows[index][:column_count]
    )


def _is_number(name: str) -> bool:
    return name.isdigit() or bool(_DECIMAL_NUMBER.fullmatch(name))


def _is_data_row(names: list[str], has_title: bool) -> bool:
    """Return whether `names` is probably a row of data and not a header.

    Increasing numbers can be column names: integers (years, pixels) or a series (wavelengths).
    """
    numbers = [
        float(name.replace(",", ".")) for name in names if name.isascii() and _is_number(name)
    ]
    if len(numbers) < len(names) / 2:
        return False
    is_increasing = numbers == sorted(set(numbers))
    if any(map(_DECIMAL_NUMBER.fullmatch, names)):
        return not (is_increasing and len(numbers) > 4)
    return not is_increasing or (has_title and len(numbers) == len(names))


def _make_fields(names: list[str]) -> list[Field]:
    """Return a field for each name. An empty name is replaced by `column <number>`."""
    declared_names = list(filter(None, names))
    return [
        Field(name or make_unique_name(f"column {number}", declared_names), is_unnamed=not name)
        for number, name in enumerate(names, start=1)
    ]
