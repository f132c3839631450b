"""Read delimited text: values separated by commas, semicolons, tabs or vertical bars."""

import contextlib
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from onetrunk.exceptions import DataError
from onetrunk.io.formats.arrow_csv import is_repetition_of, parse_block
from onetrunk.io.formats.header import (
    SAMPLE_ROW_COUNT,
    Record,
    count_nonblank_cells,
    find_header,
    get_trimmed_length,
)
from onetrunk.io.formats.non_data_rows import (
    format_footer_warning,
    is_footer_label,
    is_sentence,
    skip_non_data_rows,
)
from onetrunk.io.input_stream import LineReader
from onetrunk.io.raw_table import Batch, RawTable, format_row_length_error, is_blank, iter_batches
from onetrunk.io.read_options import ReadOptions

_DELIMITERS = "\t;,|"  # in order of preference for a tie: a comma may be a decimal mark
_EXCEL_DELIMITER_HINT = re.compile(r'"?sep=([\t -~])"?\s*')


def read_delimited(lines: LineReader, options: ReadOptions) -> RawTable:
    delimiter = options.delimiter
    if hint := _EXCEL_DELIMITER_HINT.fullmatch(lines.peek(1)[0]):
        delimiter = delimiter or hint[1]
        next(lines)
    for _ in islice(lines, max(0, (options.header or 0) - 1 - lines.line_number)):
        pass
    head, first_line = lines.peek(SAMPLE_ROW_COUNT), lines.line_number + 1
    samples = {
        candidate: _parse_sample(head, lines, candidate) for candidate in delimiter or _DELIMITERS
    }
    delimiter = delimiter or _detect_delimiter(samples)
    sample = samples[delimiter]
    if not any(cells for _, cells in sample):  # raise any error that `_parse_sample` suppressed
        list(_iter_records(head, first_line, lines, delimiter))
    header = find_header(sample, options.header, f"{lines.name}, line")
    for _ in islice(_iter_records(lines, first_line, lines, delimiter), header.record_count):
        pass
    column_count = len(header.fields)
    padded_count = max([column_count, *(len(cells) for _, cells in sample[-1:])])
    warnings: list[str] = []
    batches = _read_batches(lines, delimiter, column_count, padded_count, warnings)
    table = RawTable(
        lines.name,
        header.fields,
        batches,
        is_exact=False,
        delimiter=delimiter,
        notes=header.notes,
        warnings=warnings,
    )
    return skip_non_data_rows(table, header.cells)


def _remove_quote_padding(source: Iterable[str], delimiter: str) -> Iterator[str]:
    """Remove the spaces between a closing quote and a delimiter, which `csv.reader` rejects."""
    separator = re.escape(delimiter)
    quoted_cell = re.compile(
        rf'((?:^|(?<={separator})) *"(?:[^"]|"")*+("?))(?: +(?={separator}|$))?'
    )
    opening_quote = ""  # a quote, if the line continues a quoted value
    for line in source:
        if '"' in line:
            parts = quoted_cell.split(opening_quote + line)  # text, cell, closing quote, text, ...
            is_open = len(parts) > 1 and not parts[-2]
            del parts[2::3]
            line, opening_quote = "".join(parts).removeprefix(opening_quote), '"' * is_open
        yield line


def _iter_records(
    source: Iterable[str], first_line: int, lines: LineReader, delimiter: str
) -> Iterator[Record]:
    """Parse `source`, whose first line has the number `first_line` in the file `lines`."""
    source = source if delimiter == " " else _remove_quote_padding(source, delimiter)
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=True)
    line_number = first_line
    try:
        for cells in reader:
            yield line_number, cells
            line_number = first_line + reader.line_num
    except csv.Error as error:
        raise lines.make_error(
            f"a quoted value is not closed properly ({error})", line_number
        ) from None


def _parse_sample(head: list[str], lines: LineReader, delimiter: str) -> list[Record]:
    """Return the records of `head` up to the first one that is invalid with `delimiter`."""
    records: list[Record] = []
    with contextlib.suppress(DataError):
        records.extend(_iter_records(head, lines.line_number + 1, lines, delimiter))
    return records


def _detect_delimiter(samples: dict[str, list[Record]]) -> str:
    """Return the delimiter that splits the most rows into the same number of cells."""

    def score_delimiter(delimiter: str) -> tuple[int, int]:
        """Return the frequency of the most common row length above 1, and that length."""
        lengths = Counter(len(cells) for _, cells in samples[delimiter] if len(cells) > 1)
        return max(((count, length) for length, count in lengths.items()), default=(0, 0))

    best = max(samples, key=score_delimiter)
    nonblank_rows = [cells for _, cells in samples[best] if get_trimmed_length(cells)]
    is_in_first_row = bool(nonblank_rows) and len(nonblank_rows[0]) > 1
    return best if is_in_first_row or score_delimiter(best)[0] * 2 > len(nonblank_rows) else ","


def _read_batches(
    lines: LineReader, delimiter: str, column_count: int, padded_count: int, warnings: list[str]
) -> Iterator[Batch]:
    """Yield the rows in batches. `padded_count` is the row length with trailing empty cells."""
    escaped = f"\\x{ord(delimiter):02x}"
    cell_pattern = rf'(?:"(?:[^"]|"")*"|[^"\n{escaped}]*)[\n{escaped}]'
    # Arrow skips blank lines, which are missing values in a file of one column.
    can_use_arrow = column_count > 1 and delimiter != " "
    for first_line, text in lines.iter_blocks():
        is_regular = can_use_arrow and ('"' not in text or is_repetition_of(text, cell_pattern))
        batch = parse_block(first_line, text, padded_count, delimiter, '"') if is_regular else None
        if batch and all(is_blank(padding).all() for padding in batch.columns[column_count:]):
            yield Batch(batch.columns[:column_count], batch.line_numbers)
        else:
            rows = _iter_rows(first_line, text, lines, delimiter, column_count, warnings)
            yield from iter_batches(rows, column_count)


def _iter_rows(
    first_line: int,
    text: str,
    lines: LineReader,
    delimiter: str,
    column_count: int,
    warnings: list[str],
) -> Iterator[Record]:
    """Yield the rows of the block `text`. A quoted value in the last may continue in `lines`.

    A footer whose rows do not have `column_count` cells is skipped, and reported in `warnings`.
    """
    block = io.StringIO(text if column_count > 1 else text.rstrip("\n") + "\n")
    block_length = len(block.getvalue())

    def has_invalid_length(cells: Sequence[str]) -> bool:
        trimmed_length = get_trimmed_length(cells)
        return trimmed_length > column_count or 0 < trimmed_length <= len(cells) < column_count

    records = _iter_records(chain(block, lines), first_line, lines, delimiter)
    follows_blank_line = False
    for line_number, cells in records:
        if has_invalid_length(cells):
            is_footer = is_footer_label(cells[0]) or (follows_blank_line and is_sentence(cells[0]))
            if not is_footer or not all(
                has_invalid_length(rest)
                or count_nonblank_cells(rest) < 2
                or is_footer_label(rest[0])
                for _, rest in records
            ):
                raise lines.make_error(
                    format_row_length_error(len(cells), column_count), line_number
                )
            warnings.append(format_footer_warning(f"{lines.name}, line {line_number}", cells[0]))
            return
        follows_blank_line = not cells
        if len(cells) >= column_count or column_count == 1:
            yield line_number, cells[:column_count] or [""]
        if block.tell() == block_length:
            return
