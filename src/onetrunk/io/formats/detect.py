"""Detect a file's format from its content, or else from its extension."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from onetrunk.exceptions import DataError, ParameterError
from onetrunk.io.formats.arff import is_arff, read_arff
from onetrunk.io.formats.c45 import find_companion_file, read_c45
from onetrunk.io.formats.delimited import read_delimited
from onetrunk.io.formats.excel import WORKBOOK_SIGNATURES, read_workbook
from onetrunk.io.formats.orange import apply_name_prefixes, is_orange, read_orange
from onetrunk.io.formats.parquet import is_parquet, read_parquet
from onetrunk.io.input_stream import (
    LineReader,
    get_extension,
    get_source_name,
    has_signature,
    open_bytes,
)
from onetrunk.io.raw_table import RawTable
from onetrunk.io.read_options import FilePath, ReadOptions
from onetrunk.utils.formatting import format_option


@contextmanager
def open_table(path: FilePath, options: ReadOptions) -> Iterator[RawTable]:
    """Open `path` and read its header. The batches can be read inside the `with` block."""
    name, extension = get_source_name(path), get_extension(path)
    if extension == ".names":
        path = find_companion_file(Path(path), ".data") or path
        if (name := get_source_name(path)).lower().endswith(extension):
            raise DataError(f"{name} only declares columns, and no .data file has the same name")
    with open_bytes(path) as file:
        if has_signature(file, *WORKBOOK_SIGNATURES):
            yield read_workbook(name, file, options)
        elif options.sheet is not None:
            raise ParameterError(
                f"{format_option('sheet', options.sheet)} is invalid: {name} is not a workbook"
            )
        elif is_parquet(file, extension):
            yield read_parquet(name, file)
        else:
            with closing(LineReader(name, file, options.encoding)) as lines:
                yield _read_text_table(Path(path), lines, options)


def _read_text_table(path: Path, lines: LineReader, options: ReadOptions) -> RawTable:
    extension = get_extension(path)
    if not any(line.strip() for line in lines.peek(1000)):
        raise DataError(f"{lines.name} is empty")
    if extension == ".arff" or is_arff(lines):
        return read_arff(lines, is_keel=extension == ".dat")
    if extension in (".data", ".test") and (names_path := find_companion_file(path, ".names")):
        with (
            open_bytes(names_path) as file,
            closing(LineReader(str(names_path), file, options.encoding)) as names_lines,
        ):
            return read_c45(names_lines, lines)
    if is_orange(lines, has_tab_extension=extension == ".tab"):
        return read_orange(lines)
    table = read_delimited(lines, options)
    table.fields = apply_name_prefixes(table.fields, table.name)
    return table
