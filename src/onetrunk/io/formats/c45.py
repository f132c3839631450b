"""Read C4.5 files: `.names` declares the columns, and `.data` or `.test` contains the rows."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from onetrunk.io.column_names import make_unique_name, validate_unique_names
from onetrunk.io.input_stream import LineReader
from onetrunk.io.raw_table import Field, RawTable, Role, Row, format_row_length_error, iter_batches
from onetrunk.utils.formatting import quote_value

# An item and its terminator. A period is a terminator only before whitespace or a comment.
_ITEM = re.compile(r"((?:\\.|[^,:|.\n]|\.(?![\s|]))*+)([,:.\n]|\|.*\n)")


class _Entry(NamedTuple):
    """A comma-separated list, optionally preceded by `name:`."""

    line_number: int
    name: str | None
    items: list[str]


def find_companion_file(path: Path, extension: str) -> Path | None:
    """Return the existing file that has the stem of `path` and `extension`, or None."""
    uncompressed_path = path.with_suffix("") if path.suffix.lower() == ".gz" else path
    extensions = (extension, extension.upper(), f"{extension}.gz")
    return next(filter(Path.is_file, map(uncompressed_path.with_suffix, extensions)), None)


def read_c45(names_lines: LineReader, data_lines: LineReader) -> RawTable:
    fields = _parse_fields(names_lines)
    rows = _iter_rows(data_lines, len(fields))
    return RawTable(data_lines.name, fields, iter_batches(rows, len(fields)))


def _iter_entries(lines: LineReader) -> Iterator[_Entry]:
    """Yield each entry. It ends at a period, or at a line end that does not follow a comma."""
    first_line, name = 0, None
    items: list[str] = []
    for line in lines:
        for text, terminator in _ITEM.findall(line):
            item = " ".join(text.split())
            item = re.sub(r"\\(.)", r"\1", item) if "\\" in item else item
            if not item and terminator not in ",:":
                continue
            first_line = first_line or lines.line_number
            if terminator == ":" and name is None and not items:
                name = item
                continue
            items.append(item)
            if terminator not in ",:":
                yield _Entry(first_line, name, items)
                first_line, name, items = 0, None, []
    if first_line:
        raise lines.make_error("the file ends in the middle of a list", first_line)


def _parse_fields(lines: LineReader) -> list[Field]:
    entries = _iter_entries(lines)
    line_number, name, classes = next(entries, _Entry(1, "", []))
    if name is not None:
        raise lines.make_error("a .names file must start with its list of classes", line_number)
    validate_unique_names(classes, f"{lines.name}, line {line_number}", "classes")
    fields: dict[str, Field] = {}
    for line_number, name, items in entries:
        if name in fields:
            raise lines.make_error(f"2 columns are named {quote_value(name)}", line_number)
        if not name:
            raise lines.make_error(
                f"expected 'name: type', not {quote_value(items[0])}", line_number
            )
        validate_unique_names(items, f"{lines.name}, line {line_number}", "categories")
        if len(items) > 1:
            fields[name] = Field(name, "categorical", tuple(items))
        elif items[0] == "continuous":
            fields[name] = Field(name, "numeric")
        elif re.fullmatch(r"ignore|discrete \d+", items[0]):
            role: Role = "ignored" if items[0] == "ignore" else "input"
            fields[name] = Field(name, "categorical", role=role)
        else:
            raise lines.make_error(
                f"column {quote_value(name)} has the type {quote_value(items[0])}, "
                "not continuous, ignore, discrete N or a list of values",
                line_number,
            )
    target = Field(make_unique_name("class", fields), "categorical", tuple(classes), "target")
    return [*fields.values(), target]


def _iter_rows(lines: LineReader, column_count: int) -> Iterator[Row]:
    for line_number, name, items in _iter_entries(lines):
        cells = items if name is None else [name, *items]
        if len(cells) != column_count:
            raise lines.make_error(format_row_length_error(len(cells), column_count), line_number)
        yield line_number, [None if cell == "?" else cell for cell in cells]
