"""Read Weka's ARFF format and its KEEL variant."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

import pyarrow as pa

from onetrunk.io.column_names import ColumnNames, make_unique_name, validate_unique_names
from onetrunk.io.formats.arrow_csv import is_repetition_of, parse_block
from onetrunk.io.input_stream import LineReader
from onetrunk.io.raw_table import (
    Batch,
    Field,
    RawTable,
    Role,
    Row,
    format_row_length_error,
    iter_batches,
)
from onetrunk.utils.formatting import quote_value

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_UNQUOTED = r"""[^\s,%{}'"][^\s,%{}]*+"""
# A token is a comment, a value, a brace, or an unmatched quote. Only ASCII whitespace separates.
_ARFF_TOKEN = re.compile(rf"""%.*|{_QUOTED}|{_UNQUOTED}|[{{}}'"]""", re.ASCII)
_KEEL_TOKEN = re.compile(rf"""%.*|{_QUOTED}|{_UNQUOTED}(?: +{_UNQUOTED})*+|[{{}}'"]""", re.ASCII)
_ATTRIBUTE = re.compile(rf"({_QUOTED}|[^\s{{%]+)\s*(.*)", re.DOTALL | re.ASCII)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|[0-3][0-7]{2}|.)")
_CSV_CELL = r"""(?:'[^'\\\n]*'|[^\s,%{}'"]*)[,\n]"""
_STRPTIME_DIRECTIVES = {
    java_pattern: directive
    for directive, java_patterns in {
        "%Y": "y yyy yyyy", "%y": "yy", "%b": "MMM MMMM", "%m": "M MM", "%d": "d dd",
        "%j": "D DD DDD", "%a": "E EE EEE EEEE", "%H": "H HH", "%I": "h hh", "%p": "a aa",
        "%M": "m mm", "%S": "s ss", "%f": "S SS SSS SSSSSS", "%z": "z zz zzz Z ZZ ZZZ X XX XXX",
        "%%": "%",
    }.items()
    for java_pattern in java_patterns.split()
}  # fmt: skip


class _ArffSyntaxError(Exception):
    """A line is invalid. The handler adds the file name and the line number."""


def is_arff(lines: LineReader) -> bool:
    """Return whether the first line that is not blank or a comment is an ARFF declaration."""
    stripped_lines = (line.strip() for line in lines.peek(1000))
    first = next((line for line in stripped_lines if line and not line.startswith("%")), "")
    return bool(re.match(r"@(relation|attribute)\b", first, re.IGNORECASE))


def read_arff(lines: LineReader, is_keel: bool) -> RawTable:
    """Read the header. A file with `@inputs` or `@outputs` is KEEL, regardless of `is_keel`."""
    fields, names_by_role = _parse_header(lines, _KEEL_TOKEN if is_keel else _ARFF_TOKEN)
    is_keel = is_keel or bool(names_by_role)
    if is_keel:
        fields = _assign_keel_roles(fields, names_by_role, lines.name)
    weight_name = make_unique_name("weight", (field.name for field in fields))
    weight_field = Field(weight_name, "numeric", role="weight")
    return RawTable(lines.name, [*fields, weight_field], _read_batches(lines, fields, is_keel))


def _tokenize(text: str, token_pattern: re.Pattern[str]) -> list[str]:
    tokens = token_pattern.findall(text)
    if tokens and tokens[-1].startswith("%"):
        tokens.pop()
    if "'" in tokens or '"' in tokens:
        raise _ArffSyntaxError("a quote is not closed")
    return tokens


def _decode_escape(match: re.Match[str]) -> str:
    code = match[1]
    if len(code) == 1:
        return {"n": "\n", "r": "\r", "t": "\t"}.get(code, code)
    return chr(int(code[1:], 16) if code[0] == "u" else int(code, 8))


def _unquote_token(token: str) -> str:
    if token[0] not in "'\"":
        return token
    if "\\" not in token:
        return token[1:-1]
    text = _ESCAPE.sub(_decode_escape, token[1:-1])
    # Combine the surrogate pairs that Java writes as two escapes.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _parse_header(
    lines: LineReader, token_pattern: re.Pattern[str]
) -> tuple[list[Field], dict[str, list[str]]]:
    """Return the attributes, and KEEL's name lists under the keys "input" and "output"."""
    fields: dict[str, Field] = {}
    names_by_role: dict[str, list[str]] = {}
    try:
        for line in lines:
            keyword, arguments = re.split(r"(?=[\s%])", line.lstrip() + " ", maxsplit=1)
            match keyword.lower():
                case "" | "@relation":
                    pass
                case "@attribute":
                    field = _parse_attribute(arguments.strip(), lines, token_pattern)
                    if field.name in fields:
                        raise _ArffSyntaxError(f"2 columns are named {quote_value(field.name)}")
                    fields[field.name] = field
                case "@input" | "@inputs" | "@output" | "@outputs" as role:
                    tokens = _tokenize(arguments, _KEEL_TOKEN)
                    names_by_role[role.strip("@s")] = list(map(_unquote_token, tokens))
                case "@data" if fields:
                    return list(fields.values()), names_by_role
                case _:
                    raise _ArffSyntaxError(f"expected @attribute, not {quote_value(keyword)}")
    except _ArffSyntaxError as error:
        raise lines.make_error(str(error)) from None
    raise lines.make_error("the file ends before @data")


def _parse_attribute(text: str, lines: LineReader, token_pattern: re.Pattern[str]) -> Field:
    if not (match := _ATTRIBUTE.fullmatch(text)) or not _tokenize(match[1], token_pattern):
        raise _ArffSyntaxError("@attribute requires a name and a type")
    name, declared_type = _unquote_token(match[1]), match[2]
    if declared_type.startswith("{"):
        tokens = _tokenize(declared_type, token_pattern)
        while tokens[-1] != "}":  # the list may span several lines
            if (line := next(lines, "@")).lstrip().startswith("@"):
                raise _ArffSyntaxError(
                    f"the categories of {quote_value(name)} have no closing brace"
                )
            tokens += _tokenize(line, token_pattern)
        categories = tuple(map(_unquote_token, tokens[1:-1]))
        validate_unique_names(categories, lines.location, "categories")
        return Field(name, "categorical", categories)
    type_name, *arguments = _tokenize(declared_type, _ARFF_TOKEN) or [""]
    match type_name.lower().partition("[")[0]:
        case "numeric" | "real" | "integer":
            return Field(name, "numeric")
        case "string":
            return Field(name, "categorical")
        case "date":
            date_format = _convert_date_format(_unquote_token(arguments[0])) if arguments else None
            return Field(name, "date", date_format=date_format)
    raise _ArffSyntaxError(
        f"column {quote_value(name)} has the type {quote_value(declared_type)}, "
        "not numeric, string, date or a list in braces"
    )


def _convert_date_format(java_format: str) -> str:
    """Convert a Java `SimpleDateFormat` pattern to a `strptime` format."""

    def convert_token(match: re.Match[str]) -> str:
        if match[0].startswith("'"):
            return match[0][1:-1].replace("%", "%%") or "'"
        if match[0] not in _STRPTIME_DIRECTIVES:
            raise _ArffSyntaxError(
                f"{match[0]!r} in the date format {quote_value(java_format)} is not supported"
            )
        return _STRPTIME_DIRECTIVES[match[0]]

    date_format = re.sub(r"'[^']*'|([A-Za-z])\1*|%", convert_token, java_format)
    try:
        datetime.strptime(_format_epoch(date_format), date_format)
    except ValueError, re.error:
        raise _ArffSyntaxError(f"the date format {quote_value(java_format)} is invalid") from None
    return date_format


def _format_epoch(date_format: str | None) -> str:
    return datetime.fromtimestamp(0, UTC).strftime(date_format or "%Y-%m-%d")


def _assign_keel_roles(
    fields: list[Field], names_by_role: dict[str, list[str]], file_name: str
) -> list[Field]:
    """Set each field's role. The outputs default to the non-inputs, or else the last column."""
    names = ColumnNames(file_name, (field.name for field in fields))
    inputs, outputs = (
        set(map(names.find, names_by_role.get(role, []))) for role in ("input", "output")
    )
    inputs = inputs or set(names.names)
    outputs = outputs or set(names.names) - inputs or {fields[-1].name}

    def get_role(name: str) -> Role:
        return "target" if name in outputs else "input" if name in inputs else "meta"

    return [replace(field, role=get_role(field.name)) for field in fields]


def _read_batches(lines: LineReader, fields: list[Field], is_keel: bool) -> Iterator[Batch]:
    """Yield the rows in batches. An extra last column has the row weights, or null if absent."""
    missing_markers = ("?", "<null>") if is_keel else ("?",)
    token_pattern = _KEEL_TOKEN if is_keel else _ARFF_TOKEN
    for first_line, text in lines.iter_blocks():
        csv_text = _convert_to_csv(text)
        if csv_text and (
            batch := parse_block(first_line, csv_text, len(fields), ",", "'", missing_markers)
        ):
            yield Batch(
                [*batch.columns, pa.nulls(len(batch.line_numbers), pa.string())], batch.line_numbers
            )
        else:
            rows = _iter_rows(first_line, text, lines, fields, token_pattern, missing_markers)
            yield from iter_batches(rows, len(fields) + 1)


def _convert_to_csv(text: str) -> str | None:
    """Return the block as CSV with single quotes, or None if it requires the tokenizer."""
    if not any(character in text for character in " \t%{}'\""):
        return text
    if "%" in text:
        text = re.sub(r"\n%.*", "\n", "\n" + text)[1:]
    if "'" not in text:
        text = text.replace("\t", " ").replace(", ", ",").replace(" ", ",")
    return text if is_repetition_of(text, _CSV_CELL) else None


def _iter_rows(
    first_line: int,
    text: str,
    lines: LineReader,
    fields: list[Field],
    token_pattern: re.Pattern[str],
    missing_markers: tuple[str, ...],
) -> Iterator[Row]:
    sparse_defaults = list(map(_get_sparse_default, fields))
    for line_number, line in enumerate(text.split("\n"), start=first_line):
        try:
            is_sparse = line.lstrip().startswith("{")
            if not (tokens := _tokenize(line, _ARFF_TOKEN if is_sparse else token_pattern)):
                continue
            weight = None
            if len(tokens) > 3 and tokens[-3] == "{" and tokens[-1] == "}":
                weight, tokens = tokens[-2], tokens[:-3]
            cells = [
                None if token in missing_markers else _unquote_token(token) for token in tokens
            ]
            if is_sparse:
                cells = _expand_sparse_row(tokens, cells, sparse_defaults)
            elif len(cells) != len(fields):
                raise _ArffSyntaxError(format_row_length_error(len(cells), len(fields)))
        except _ArffSyntaxError as error:
            raise lines.make_error(str(error), line_number) from None
        yield line_number, [*cells, weight]


def _get_sparse_default(field: Field) -> str | None:
    """Return the value of a column that a sparse row omits: the one that Weka stores as 0."""
    if field.kind == "categorical":
        return str(field.categories[0]) if field.categories else ""
    return _format_epoch(field.date_format) if field.kind == "date" else "0"


def _expand_sparse_row(
    tokens: list[str], cells: list[str | None], defaults: list[str | None]
) -> list[str | None]:
    if tokens[-1] != "}" or len(tokens) % 2:
        raise _ArffSyntaxError(
            "a sparse row must be pairs of a column index and a value, in braces"
        )
    row, previous_index = defaults.copy(), -1
    for token, cell in zip(tokens[1:-1:2], cells[2:-1:2], strict=True):
        if not (token.isdecimal() and len(token) < 10 and previous_index < int(token) < len(row)):
            raise _ArffSyntaxError(
                f"{quote_value(token)} is not a column index "
                f"from {previous_index + 1} to {len(row) - 1}"
            )
        previous_index = int(token)
        row[previous_index] = cell
    return row
