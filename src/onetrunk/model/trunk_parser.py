"""Parse the splits of a trunk from text: a printed tree, possibly edited by hand."""

import contextlib
import difflib
import math
import re
from dataclasses import dataclass, field, replace

import pandas as pd

from onetrunk.data.encoding import encode_column
from onetrunk.data.schema import Column, Schema
from onetrunk.engine.tree.node_array import (
    ALL_BRANCHES,
    EQUALS,
    MULTIWAY,
    NON_MISSING,
    THRESHOLD,
    allocate_nodes,
)
from onetrunk.engine.tree.topology import concatenate_records
from onetrunk.exceptions import ParameterError
from onetrunk.model.conditions import KIND_AND_BRANCH_BY_OPERATOR
from onetrunk.utils.typing import Array

_INDENT_PATTERN = re.compile(r"[|\s]*")
_ANNOTATION_PATTERN = re.compile(r"(\[\d+\]\s*)?(\[Str: [\d.]+%\]\s*)?")
_OPERATOR_PATTERN = re.compile(r"<=|>|!=|=|is known|is missing")
_OR_MISSING_SUFFIX = " or missing"


@dataclass
class _Line:
    """The condition of one branch, and the lines of the split that the branch leads to."""

    number: int
    feature: int = 0
    operator: str = ""
    value: float = 0.0  # encoded; NaN for a category that is not in the schema
    value_text: str = ""
    or_missing: bool = False
    children: list[_Line] = field(default_factory=list)


def _make_error(line_number: int, message: str) -> ParameterError:
    return ParameterError(f"trunk, line {line_number}: {message}")


def _normalize_whitespace(text: str) -> str:
    return " ".join(text.split())


def _format_suggestion(name: str, valid_names: dict[str, int]) -> str:
    matches = difflib.get_close_matches(name, valid_names, 1)
    return f"; did you mean {matches[0]!r}?" if matches else ""


class _NameLookup:
    """Maps a name to its index: by exact match, or else with whitespace normalized."""

    def __init__(self, indices: dict[str, int]) -> None:
        self.indices = {_normalize_whitespace(name): i for name, i in indices.items()} | indices

    def find_index(self, name: str) -> int | None:
        return self.indices.get(name, self.indices.get(_normalize_whitespace(name)))


def parse_trunk(text: str, schema: Schema, includes_other: bool = False) -> Array:
    """Return a node record for the root and for every branch, in breadth-first order.

    Only the split fields are set; `first_child` and `child_count` are 0. With `includes_other`,
    "(other)" is a category of each column that has it, and a branch of its multiway splits.
    """
    if not includes_other:
        schema = replace(schema, columns=tuple(replace(c, has_other=False) for c in schema.columns))
    if not text.strip():
        raise ParameterError("trunk is empty; to fit without a trunk, set trunk_size=0")
    queue, nodes = [_parse_lines(text, schema)], []
    for lines in queue:  # the loop appends to `queue`
        node, lines_by_branch = _build_split(lines, schema) if lines else (allocate_nodes(1), [])
        nodes.append(node)
        queue += lines_by_branch
    return concatenate_records(nodes)


def _parse_lines(text: str, schema: Schema) -> list[_Line]:
    """Parse all lines, and return those of the root split."""
    for column in schema.columns + schema.targets:
        for name in (column.name, *column.codes):
            if "\n" in name.strip():
                text = text.replace(name, _normalize_whitespace(name))
    features = _NameLookup({name: index for index, name in enumerate(schema.names)})
    categories = [
        _NameLookup({label: code for code, label in enumerate(column.labels)})
        for column in schema.columns
    ]
    stack = [_Line(0)]
    for line_number, raw_line in enumerate(text.removeprefix("\ufeff").split("\n"), start=1):
        body = _INDENT_PATTERN.sub("", raw_line, count=1)
        if (tokens := _tokenize_condition(body, features)) is None:
            if body and not body.startswith(("#", ":")):  # a comment, or a single-leaf trunk
                raise _make_error(line_number, _describe_syntax_error(body, features))
            continue
        depth = raw_line.count("|", 0, len(raw_line) - len(body))
        if depth >= len(stack):
            raise _make_error(line_number, "it is indented too far; each level adds one '|'")
        feature, operator, remainder = tokens
        line = _Line(line_number, feature, operator)
        _parse_value(line, remainder, schema.columns[feature], categories[feature])
        stack[depth].children.append(line)
        stack[depth + 1 :] = [line]
    return stack[0].children


def _tokenize_condition(body: str, features: _NameLookup) -> tuple[int, str, str] | None:
    """Return the feature index, the operator and the remaining text, or None if none matches.

    A column name can contain an operator, so the longest matching name is used.
    """
    for text in (_ANNOTATION_PATTERN.sub("", body, count=1), body):
        for match in reversed(list(_OPERATOR_PATTERN.finditer(text))):
            feature = features.find_index(text[: match.start()].removesuffix(" "))
            if feature is not None:
                return feature, match[0], text[match.end() :].removeprefix(" ")
    return None


def _describe_syntax_error(body: str, features: _NameLookup) -> str:
    text = _ANNOTATION_PATTERN.sub("", body, count=1)
    name, *remainder = re.split("[<>=!]|is known|is missing", text, maxsplit=1)
    if remainder and features.find_index(name) is None:
        suggestion = _format_suggestion(name.strip(), features.indices)
        return f"the table has no column {name.strip()!r}{suggestion}"
    return f"expected a condition such as 'age <= 30' or 'job = skilled', not {body[:60]!r}"


def _parse_value(line: _Line, remainder: str, column: Column, categories: _NameLookup) -> None:
    """Set `value`, `value_text` and `or_missing` of `line` from the text after its operator.

    A colon starts a leaf's label, but a value can contain colons, so the longest valid one is used.
    """
    kind, _ = KIND_AND_BRANCH_BY_OPERATOR[line.operator]
    is_categorical = column.kind == "categorical"
    if kind == NON_MISSING:
        return
    if (kind == EQUALS) != is_categorical or (remainder.startswith("=") and not is_categorical):
        valid_operators = "= or !=" if is_categorical else "<= or >"
        raise _make_error(
            line.number, f"{column.name!r} is {column.kind}, so split it with {valid_operators}"
        )
    colon_offsets = [colon.start() for colon in re.finditer(":", remainder)]
    for candidate in (remainder[:end] for end in [len(remainder), *reversed(colon_offsets)]):
        for text in (candidate, candidate.rstrip().removesuffix(_OR_MISSING_SUFFIX)):
            line.value_text, line.or_missing = text, len(text) < len(candidate.rstrip())
            line.value = _encode_value(text, column, categories)
            if not math.isnan(line.value):
                return
    if not is_categorical:  # `_validate_categories` checks categories, which needs the siblings
        expected_by_kind = {"numeric": "a number", "date": "a date such as 2024-01-31"}
        expected = expected_by_kind.get(column.kind, "one of its categories")
        raise _make_error(line.number, f"{column.name!r} needs {expected}, not {line.value_text!r}")


def _encode_value(text: str, column: Column, categories: _NameLookup) -> float:
    """Return the encoded value of `text`, or NaN if it is not valid for `column`."""
    if column.has_categories:
        return math.nan if (code := categories.find_index(text)) is None else code
    with contextlib.suppress(ValueError):
        if column.kind == "date":
            return float(encode_column(column, pd.Series([text.strip()]))[0])
        return float(text)
    return math.nan


def _build_split(lines: list[_Line], schema: Schema) -> tuple[Array, list[list[_Line]]]:
    """Return the split that the sibling `lines` define, and the child lines of each branch."""
    first, split = lines[0], allocate_nodes(1)
    column, operators = schema.columns[first.feature], {line.operator for line in lines}
    is_multiway = len(lines) > 1 and "=" in operators and operators <= {"=", "is missing"}
    kind = MULTIWAY if is_multiway else KIND_AND_BRANCH_BY_OPERATOR[first.operator][0]
    for line in lines:
        if line.feature != first.feature:
            raise _make_error(
                line.number,
                f"line {first.number} splits on {column.name!r} at this level; "
                "to split on another column below it, start the line with one more '|'",
            )
    _validate_categories(lines, column, is_multiway)
    by_branch, missing_branch = dict[int, _Line](), 1 if kind == NON_MISSING else ALL_BRANCHES
    for line in (line for line in lines if not math.isnan(line.value)):
        line_kind, branch = KIND_AND_BRANCH_BY_OPERATOR[line.operator]
        if is_multiway:
            branch = int(line.value) if line.operator == "=" else column.code_count
        elif line_kind != kind or line.value != first.value:
            message = f"it is not the other side of line {first.number}'s split"
            raise _make_error(line.number, message)
        if branch in by_branch:
            raise _make_error(line.number, f"it repeats line {by_branch[branch].number}")
        if line.or_missing and (is_multiway or missing_branch != ALL_BRANCHES):
            reason = (
                "in a multiway split, missing values need a line of their own ('is missing')"
                if is_multiway
                else "only one side of a split can take missing values"
            )
            raise _make_error(line.number, f"'or missing' is not valid here: {reason}")
        by_branch[branch] = line
        if line.or_missing or line.operator == "is missing":
            missing_branch = branch
    split["kind"], split["feature"], split["missing_branch"] = kind, first.feature, missing_branch
    split["threshold"] = first.value if kind in (THRESHOLD, EQUALS) else 0.0
    branch_count = column.code_count + (missing_branch != ALL_BRANCHES) if is_multiway else 2
    return split, [
        by_branch[branch].children if branch in by_branch else [] for branch in range(branch_count)
    ]


def _validate_categories(lines: list[_Line], column: Column, is_multiway: bool) -> None:
    """Raise for an unknown category, unless a multiway split also lists every known one.

    The exception is for cross-validation, where a training fold can lack a rare category.
    """
    listed_codes = {line.value for line in lines if line.operator == "="}
    if is_multiway and column.categories and listed_codes >= set(column.codes.values()):
        return
    for line in lines:
        if math.isnan(line.value):
            suggestion = _format_suggestion(line.value_text, column.codes)
            message = f"{column.name!r} has no category {line.value_text!r}{suggestion}"
            raise _make_error(line.number, message)
