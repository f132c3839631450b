"""Parse a block of regular lines with Arrow. The format readers parse other blocks line by line."""

import numpy as np
import pyarrow as pa
from pyarrow import csv

from onetrunk.io.input_stream import count_lines
from onetrunk.io.raw_table import Batch, match_pattern


def is_repetition_of(text: str, pattern: str) -> bool:
    """Return whether `text` consists of matches of `pattern`. RE2 guarantees linear time."""
    return bool(match_pattern(pa.array([text], pa.large_string()), f"(?:{pattern})*")[0])


def parse_block(
    first_line: int,
    text: str,
    column_count: int,
    delimiter: str,
    quote: str,
    missing_markers: tuple[str, ...] = (),
) -> Batch | None:
    """Parse `text` into string columns, or return None if a row's length is not `column_count`.

    The quotes in `text` must be balanced.
    """
    data, names = text.encode(), list(map(str, range(column_count)))
    try:
        table = csv.read_csv(
            pa.py_buffer(data),
            csv.ReadOptions(column_names=names, block_size=max(1 << 20, column_count << 10)),
            csv.ParseOptions(
                delimiter=delimiter, quote_char=quote, newlines_in_values=quote in text
            ),
            csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                null_values=missing_markers,
                strings_can_be_null=bool(missing_markers),
                quoted_strings_can_be_null=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    return Batch(table.columns, first_line + _find_line_offsets(data, len(table), quote))


def _find_line_offsets(data: bytes, row_count: int, quote: str) -> np.ndarray:
    """Return each row's line index in `data`, allowing for blank lines and quoted newlines."""
    if count_lines(data) == row_count:
        return np.arange(row_count)
    byte_values = np.frombuffer(data, np.uint8)
    line_ends = np.flatnonzero(byte_values == ord("\n"))
    line_starts = np.append(0, line_ends[:-1] + 1)
    quote_counts = np.searchsorted(np.flatnonzero(byte_values == ord(quote)), line_starts)
    return np.flatnonzero((quote_counts % 2 == 0) & (line_starts < line_ends))
