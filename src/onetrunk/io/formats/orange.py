"""Read Orange's formats: `.tab` with three header lines, and one header line of prefixed names."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, zip_longest

from onetrunk.data.schema import ColumnKind
from onetrunk.io.column_names import validate_unique_names
from onetrunk.io.formats.header import get_trimmed_length
from onetrunk.io.input_stream import LineReader
from onetrunk.io.raw_table import Field, RawTable, Role, Row, format_row_length_error, iter_batches
from onetrunk.utils.formatting import quote_value

_MISSING_MARKERS = frozenset(["", "?", "NA", ".", "~", "*"])
_KIND_BY_TYPE: dict[str, ColumnKind] = {
    **dict.fromkeys(["c", "continuous"], "numeric"),
    **dict.fromkeys(["d", "discrete", "s", "string", "text"], "categorical"),
    **dict.fromkeys(["t", "time"], "date"),
}
_ROLE_BY_FLAG: dict[str, Role] = {
    **dict.fromkeys(["c", "class", "multiclass"], "target"),
    **dict.fromkeys(["m", "meta"], "meta"),
    **dict.fromkeys(["i", "ignore", "s", "skip"], "ignored"),
}
_PREFIXED_NAME = re.compile(r"(?=[^#])(?P<flag>[cmi]?)(?P<type>[DCS]?)#(?P<name>\S.*)")
_UNESCAPED_SPACES = re.compile(r"(?<!\\) +")


def _split_cells(line: str) -> list[str]:
    return [cell.strip() for cell in line.split("\t")]


def _is_flag(token: str) -> bool:
    return token in _ROLE_BY_FLAG or token.startswith("-") or "=" in token


def is_orange(lines: LineReader, has_tab_extension: bool) -> bool:
    """Return whether line 2 declares types. Without `.tab`, line 3 must also declare a class."""
    head = [_split_cells(line) for line in lines.peek(100) if not line.startswith("|")][:3]
    if len(head) < 3:
        return False
    types, flags = list(filter(None, head[1])), " ".join(head[2]).split()
    has_valid_flags = all(map(_is_flag, flags))
    type_name_count = sum(declared in _KIND_BY_TYPE for declared in types)
    if has_tab_extension:
        has_valid_types = all(declared in _KIND_BY_TYPE or " " in declared for declared in types)
        return type_name_count * 2 > len(types) or (has_valid_flags and has_valid_types)
    return type_name_count == len(types) > 1 and has_valid_flags and "class" in "".join(flags)


def read_orange(lines: LineReader) -> RawTable:
    content_lines = (line for line in lines if not line.startswith("|"))
    header = [(_split_cells(line), lines.line_number) for line in islice(content_lines, 3)]
    (names, names_line), (types, types_line), (flags, _) = header
    names = names[: get_trimmed_length(names)]
    for cells, line_number in header:
        if get_trimmed_length(cells) > len(names) or not (names and all(names)):
            raise lines.make_error("a column has no name", line_number)
    validate_unique_names(names, f"{lines.name}, line {names_line}")
    declarations = islice(zip_longest(names, types, flags, fillvalue=""), len(names))
    fields = [_parse_field(*declaration, lines, types_line) for declaration in declarations]
    rows = _iter_rows(content_lines, lines, len(fields))
    return RawTable(lines.name, fields, iter_batches(rows, len(fields)))


def _parse_field(
    name: str, declared_type: str, declared_flags: str, lines: LineReader, types_line: int
) -> Field:
    flags = _UNESCAPED_SPACES.split(declared_flags) if declared_flags else []
    if not all(map(_is_flag, flags)):
        raise lines.make_error(
            f"{quote_value(declared_flags)} is not a flag such as class, meta or ignore"
        )
    role: Role = next((_ROLE_BY_FLAG[flag] for flag in flags if flag in _ROLE_BY_FLAG), "input")
    if declared_type in _KIND_BY_TYPE or not declared_type:
        return Field(name, _KIND_BY_TYPE.get(declared_type), role=role)
    categories = tuple(text.replace("\\ ", " ") for text in _UNESCAPED_SPACES.split(declared_type))
    if len(categories) < 2:
        raise lines.make_error(
            f"column {quote_value(name)} has the unsupported type {quote_value(declared_type)}",
            types_line,
        )
    validate_unique_names(categories, f"{lines.name}, line {types_line}", "categories")
    return Field(name, "ordered" if "-ordered" in flags else "categorical", categories, role)


def _iter_rows(content_lines: Iterator[str], lines: LineReader, column_count: int) -> Iterator[Row]:
    for cells in map(_split_cells, content_lines):
        if (trimmed_length := get_trimmed_length(cells)) > column_count:
            raise lines.make_error(format_row_length_error(trimmed_length, column_count))
        if trimmed_length:
            cells = cells[:column_count] + [""] * (column_count - len(cells))
            yield lines.line_number, [None if cell in _MISSING_MARKERS else cell for cell in cells]


def apply_name_prefixes(fields: list[Field], file_name: str) -> list[Field]:
    """Set roles and kinds from names such as `cD#iris`.

    A single name with only a type prefix, such as `C#level`, is treated as an ordinary name.
    """
    matches = [_PREFIXED_NAME.fullmatch(field.name) for field in fields]
    prefixed = list(filter(None, matches))
    if len(prefixed) < 2 and not any(match["flag"] for match in prefixed):
        return fields
    fields = [
        _parse_prefixed_name(match) if match else field
        for field, match in zip(fields, matches, strict=True)
    ]
    validate_unique_names((field.name for field in fields), file_name)
    input_indices = [index for index, field in enumerate(fields) if field.role == "input"]
    if input_indices and not any(field.role == "target" for field in fields):
        fields[input_indices[-1]] = replace(fields[input_indices[-1]], role="target")
    return fields


def _parse_prefixed_name(match: re.Match[str]) -> Field:
    kind = _KIND_BY_TYPE.get(match["type"].lower())
    return Field(match["name"], kind, role=_ROLE_BY_FLAG.get(match["flag"], "input"))
