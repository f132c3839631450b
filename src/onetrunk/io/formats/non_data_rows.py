"""Skip the rows of a CSV file or a sheet that are not data: repeated headers, totals and notes."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onetrunk.io.parsing.categories import DictionaryColumn
from onetrunk.io.parsing.numbers import NumberParser
from onetrunk.io.raw_table import (
    ArrowArray,
    Batch,
    RawTable,
    as_mask,
    chain_arrays,
    concat_batches,
    is_blank,
    match_pattern,
)
from onetrunk.utils.formatting import format_count, quote_value

# These patterns are valid for both `re` and RE2.
_TOTAL = r"(?:grand |sub-?)?totals?|total general|sum|summe|gesamt|totale|totaal"
_TOTAL_LABEL = rf"(?i:\s*(?:{_TOTAL})(?: \(.*\))?[\s:]*)"
_STATISTIC_LABEL = r"(?i:\s*(?:average|avg|mean|median|count|min|minimum|max|maximum)[\s:]*)"
_NOTE = (
    r"(?is:\s*(?:(?:(?:data )?sources?|(?:foot)?notes?|quelle|fuente|fonte) ?\d* ?:"
    r"|(?:report )?(?:generated|exported|printed|downloaded|last updated)(?::| on| at| by| from)"
    r"|copyright |©|\*+ ?[a-z]|# |end of (?:report|file)|\(?\d+ rows?\b).*)"
)
_FOOTER_LABEL = f"{_TOTAL_LABEL}|{_STATISTIC_LABEL}|{_NOTE}"


def is_footer_label(text: str) -> bool:
    """Return whether `text`, the first value of a row, labels a total or starts a note."""
    return bool(re.fullmatch(f"{_TOTAL_LABEL}|{_NOTE}", text))


def is_sentence(text: str) -> bool:
    return len(text.split()) > 2


def format_footer_warning(location: str, label: str) -> str:
    return f"{location}: the footer that starts with {quote_value(label.strip())} is skipped."


def skip_non_data_rows(table: RawTable, header_cells: Sequence[str]) -> RawTable:
    """Filter the batches of `table`, and report the skipped rows in `table.warnings`."""
    if sum(not field.is_unnamed for field in table.fields) > 1 or not header_cells:
        batches = _skip_repeated_headers(table, table.batches, header_cells)
        table.batches = _skip_footer(table, batches)
    return table


def _skip_repeated_headers(
    table: RawTable, batches: Iterable[Batch], header_cells: Sequence[str]
) -> Iterator[Batch]:
    """Drop the copies of the header that concatenated files and paged reports have."""
    # Numeric names could equal a row of data. The last name is not preceded by a byte-order mark.
    text_indices = [index for index, cell in enumerate(header_cells) if re.search(r"[^\W\d]", cell)]
    if not text_indices:
        yield from batches
        return
    line_numbers: list[int] = []
    for batch in batches:
        is_header = pc.ends_with(batch.columns[text_indices[-1]], header_cells[text_indices[-1]])
        rows = np.flatnonzero(as_mask(is_header)) if pc.any(is_header).as_py() else np.arange(0)
        for column, name in zip(batch.columns, header_cells, strict=False):
            if len(rows):
                cells = pc.utf8_trim(column.take(rows), ' "\ufeff')
                rows = rows[as_mask(pc.equal(cells, name.strip(' "')))]
        if len(rows):
            line_numbers += batch.line_numbers[rows].tolist()
            batch = batch.filter_rows(~np.isin(np.arange(len(is_header)), rows))
        yield batch
    if line_numbers:
        table.warnings.append(
            f"{table.format_location(line_numbers[0])}: the header is repeated; "
            f"{format_count(len(line_numbers), 'such row')} skipped."
        )


def _get_values(batch: Batch, row: int) -> Iterator[tuple[int, str]]:
    """Yield the column index and the text of each nonblank cell of `row`."""
    cells = (column[row].as_py() for column in batch.columns)
    return ((index, cell) for index, cell in enumerate(cells) if cell.strip())


def _count_leading_data_rows(batch: Batch) -> int:
    """Count the rows up to the last one that has several values and no footer label."""
    values = _get_values(batch, -1)
    if (
        (first := next(values, None))
        and next(values, None)
        and not re.fullmatch(_FOOTER_LABEL, first[1])
    ):
        return len(batch.line_numbers)
    value_counts = np.zeros(len(batch.line_numbers), np.intp)
    has_label = np.zeros(len(value_counts), bool)
    for column in batch.columns:
        if not value_counts.all():
            has_label |= (value_counts == 0) & match_pattern(column, _FOOTER_LABEL)
        value_counts += ~is_blank(column)
    return int(np.flatnonzero((value_counts > 1) & ~has_label).max(initial=-1)) + 1


def _skip_footer(table: RawTable, batches: Iterable[Batch]) -> Iterator[Batch]:
    """Drop the footer. Rows that may belong to it are buffered until a data row follows."""
    recent_data: deque[Batch] = deque(maxlen=2)  # the last batch may be short
    buffered: list[Batch] = []
    for batch in (batch for batch in batches if len(batch.line_numbers)):
        if data_count := _count_leading_data_rows(batch):
            recent_data.append(concat_batches([*buffered, batch.slice_rows(0, data_count)]))
            buffered = []
            yield recent_data[-1]
        if data_count < len(batch.line_numbers):
            buffered.append(batch.slice_rows(data_count, None))
    if buffered:
        tail = concat_batches(buffered)
        stop = _find_footer(table, concat_batches(recent_data), tail) if recent_data else None
        yield tail.slice_rows(0, stop)


def _find_footer(table: RawTable, data: Batch, tail: Batch) -> int | None:
    """Return the index in `tail` of the footer or the empty rows before it, or None."""
    named_count = sum(not field.is_unnamed for field in table.fields)
    start = 0
    for row in np.flatnonzero(
        ~np.all([is_blank(column) for column in tail.columns], axis=0)
    ).tolist():
        (index, label), *others = _get_values(tail, row)
        pattern = _TOTAL_LABEL if re.fullmatch(_TOTAL_LABEL, label) else _NOTE
        has_label = is_footer_label(label) and not match_pattern(data.columns[index], pattern).any()
        is_prose = not others and is_sentence(label) and _is_non_text_column(data.columns[index])
        if has_label or is_prose:
            location = table.format_location(tail.line_numbers[row])
            if (
                1 + len(others) < named_count
                or _is_non_text_column(data.columns[index])
                or any(_is_column_sum(data.columns[other], text) for other, text in others)
            ):
                table.warnings.append(format_footer_warning(location, label))
                return start
            table.warnings.append(
                f"{location}: a row starts with {quote_value(label)}; delete it unless it is data."
            )
        start = row + 1
    return None


def _is_non_text_column(cells: ArrowArray) -> bool:
    """Return whether `cells` has only numbers or numeric dates, so that a label is no value."""
    return bool(match_pattern(cells, r"[\d\s.,:/T+-]*").all() and not is_blank(cells).all())


def _is_column_sum(cells: ArrowArray, text: str) -> bool:
    """Return whether `text` is the sum of a column whose last values are `cells`."""
    column = DictionaryColumn.from_arrow(chain_arrays([cells, pa.array([text])])).normalize_text()
    parser = NumberParser(column.values)
    numbers = column.expand_to_rows(parser.parse_numbers(parser.decimal or "."), np.nan)
    terms, total = np.nan_to_num(numbers[:-1]), numbers[-1]
    is_at_least_sum = terms.min() >= 0 and total >= terms.sum()  # `cells` may omit the first rows
    is_sum = is_at_least_sum or np.isclose(total, terms.sum(), rtol=1e-3)
    return bool(is_sum and np.count_nonzero(terms) > 1)
