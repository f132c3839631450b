"""Parse the batches of an open file into data frames, using the read options and a schema."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from onetrunk.data.notation import Notation, format_notations
from onetrunk.data.schema import MIN_UNMATCHED_ROWS, Column, Schema, format_category
from onetrunk.data.series_encoding import format_unmatched_warning
from onetrunk.exceptions import DataError, ParameterError
from onetrunk.io.column_names import ColumnNames, validate_unique_names
from onetrunk.io.parsing.categories import find_natural_order
from onetrunk.io.parsing.columns import AmbiguousValueError, ColumnParser, detect_decimal_mark
from onetrunk.io.parsing.numbers import parse_plain_numbers
from onetrunk.io.raw_table import ArrowArray, Batch, Field, RawTable
from onetrunk.io.read_options import ReadOptions
from onetrunk.utils.formatting import format_count, format_names, format_option, quote_value

_MAX_SERIAL_ROWS = 50_000  # a larger batch is parsed by several threads
_MAX_EXAMPLES = 5  # in one message


class BatchReader:
    """Parser of a table's batches.

    `fields` specifies how each column of the file is parsed. With a schema, `inputs` and `targets`
    map the file's column names to the model's columns.
    """

    def __init__(self, table: RawTable, options: ReadOptions, schema: Schema | None = None) -> None:
        self.table, self.options, self.schema = table, options, schema
        self.fields = {field.name: field for field in table.fields}
        self.names = ColumnNames(
            table.name, (field.name for field in table.fields if field.role != "weight")
        )
        self._column_indices = {name: index for index, name in enumerate(self.fields)}
        self._parsers: dict[str, ColumnParser] = {}
        self._decimal_marks: dict[str | None, str | None] = {}  # by the training file's mark
        self._duration_units: dict[str, str] = {}
        self._matched_names: set[str] = set()  # the inputs in which a value had a known category
        self._apply_options()
        self.inputs = self._match_inputs(schema) if schema else {}
        self.targets: dict[str, Column] = {}
        for name, column in self.inputs.items():
            self._apply_model_column(name, column)

    def _update_field(self, name: str, **changes: Any) -> None:
        self.fields[name] = replace(self.fields[name], **changes)

    def _apply_options(self) -> None:
        for name in self.names.find_all(self.options.ignore):
            self._update_field(name, role="ignored")
        for name in self.names.find_all(self.options.numeric):
            self._update_field(name, kind="numeric", categories=None)
        for name in self.names.find_all(self.options.categorical):
            self._update_field(name, kind="categorical")
        for query, order in self.options.ordered.items():
            name = self.names.find(query)
            self._update_field(name, kind="ordered")
            if order is not None:
                labels = map(format_category, order)
                validate_unique_names(labels, f"the order of {name!r}", "categories")
                self._update_field(name, categories=tuple(order))

    def _match_inputs(self, schema: Schema) -> dict[str, Column]:
        """Match the model's input columns by name, or by position if it was fitted on an array."""
        matches = {name: self.names.get(name) for name in schema.names}
        if len(set(matches.values()) - {None}) == len(matches):
            return dict(zip(map(str, matches.values()), schema.columns, strict=True))
        if schema.has_names:
            absent = [name for name, match in matches.items() if match is None]
            absent = absent or [name for name in matches if name not in self.fields]
            raise DataError(f"{self.table.name} lacks the model's column {format_names(absent)}")
        usable = [name for name, field in self.fields.items() if field.role in ("input", "target")]
        if len(usable) - len(schema.columns) not in (0, len(schema.targets)):
            raise DataError(
                f"{self.table.name} has {format_count(len(usable), 'column')}, but the model "
                f"expects {len(schema.columns)}, matched by position"
            )
        return dict(zip(usable, schema.columns, strict=False))

    def _apply_model_column(self, name: str, column: Column) -> None:
        """Parse the file's column `name` with the kind and categories of `column`."""
        categories = column.categories if column.has_categories else None
        self._update_field(
            name, kind=column.kind, categories=categories, role="input", is_unnamed=False
        )

    def use_schema_targets(self, names: list[str] | None = None) -> None:
        """Parse the columns `names` as the model's targets. By default, match them by name."""
        targets = self.schema.targets if self.schema else ()
        if names is not None and len(names) != len(targets):
            raise ParameterError(
                f"the model has {format_count(len(targets), 'target')}; got {len(names)}"
            )
        matches: Sequence[str | None] = names or [self.names.get(target.name) for target in targets]
        for name, target in zip(matches, targets, strict=True):
            if name is not None and name not in self.inputs:
                self.targets[name] = target
                self._apply_model_column(name, target)

    def parse_batch(self, batch: Batch, names: list[str]) -> pd.DataFrame:
        """Parse the columns `names` of `batch` into a frame with the file's column names."""
        if not self._parsers:
            self._decimal_marks = self._detect_decimal_marks(batch)
        for name in names:
            if name not in self._parsers:
                self._parsers[name] = self._create_parser(name)
        row_count = len(batch.line_numbers)
        if row_count > _MAX_SERIAL_ROWS:
            # Arrow releases the GIL. `format_option` requires the caller's context.
            with ThreadPoolExecutor(4) as pool:
                futures = {
                    name: pool.submit(copy_context().run, self._parse_column, name, batch)
                    for name in names
                }
                columns = {name: future.result() for name, future in futures.items()}
        else:
            columns = {name: self._parse_column(name, batch) for name in names}
        # Copying consolidates the columns into blocks, which makes a wide frame faster to use.
        return pd.DataFrame(columns, pd.RangeIndex(row_count), copy=len(names) >= 100)

    def _detect_decimal_marks(self, batch: Batch) -> dict[str | None, str | None]:
        """Keep a training file's decimal mark, unless the columns that had it show the other."""
        marks: dict[str | None, str | None] = {None: detect_decimal_mark(self.table, batch)}
        for mark in {column.decimal for column in self.inputs.values()} - {None}:
            columns = [
                batch.columns[self._column_indices[name]]
                for name, column in self.inputs.items()
                if column.decimal == mark
            ]
            marks[mark] = detect_decimal_mark(self.table, batch._replace(columns=columns)) or mark
        return marks

    def _create_parser(self, name: str) -> ColumnParser:
        options, column = self.options, self.inputs.get(name) or self.targets.get(name)
        sources = [column] if column else []
        if name in self.targets and not self.targets[name].has_categories:
            sources = [*self.inputs.values()]  # a numeric target stores no notation of its own
        if markers := {marker: None for source in sources for marker in source.missing_markers}:
            options = replace(options, missing=[*options.missing, *markers])
        mark = next((source.decimal for source in sources if source.decimal), None)
        decimal = self._decimal_marks.get(mark, self._decimal_marks[None])
        allows_durations = name not in self.inputs or bool(self.inputs[name].duration_unit)
        return ColumnParser(
            self.fields[name], self.table, options, decimal, column, allows_durations
        )

    def _is_used(self, field: Field) -> bool:
        if self.schema:
            return field.name in self.inputs or field.name in self.targets or field.role == "weight"
        return field.role not in ("ignored", "meta")

    def _parse_column(self, name: str, batch: Batch) -> Any:
        parser, cells = self._parsers[name], batch.columns[self._column_indices[name]]
        field = parser.field
        try:
            column = self._parse_cells(parser, cells, batch.line_numbers)
        except DataError:
            if self._is_used(field):
                raise
            parser.field = Field(name, "categorical")  # an unused column may hold any values
            return parser.parse_cells(cells, batch.line_numbers)
        if isinstance(column, np.ndarray):
            if column.dtype.kind != "M" and (
                unit := parser.duration_unit or _find_duration_unit(cells)
            ):
                self._duration_units[name] = unit
        elif name in self.inputs and name not in self._matched_names:
            codes = column.codes
            if ((codes >= 0) & (codes < len(field.categories or ()))).any():
                self._matched_names.add(name)
        if field.kind == "ordered" and field.categories is None and not field.has_category_order:
            return _infer_category_order(name, column)
        return np.require(column, requirements="W") if isinstance(column, np.ndarray) else column

    def _parse_cells(
        self, parser: ColumnParser, cells: ArrowArray, line_numbers: np.ndarray
    ) -> Any:
        """Dates that do not show their order have that of the training file."""
        try:
            return parser.parse_cells(cells, line_numbers)
        except AmbiguousValueError:
            if not ((column := self.inputs.get(parser.field.name)) and column.date_order):
                raise
            parser.date_order = column.date_order
            return parser.parse_cells(cells, line_numbers)

    def format_notations(self) -> str:
        """Return the notation of each parsed column, for a model that is fitted on them."""
        options, is_text_file = self.options, not (self.table.is_exact or self.table.unit == "row")

        def make_notation(
            decimal: str | None, date_order: str | None, unit: str | None
        ) -> Notation:
            fields = {
                "decimal": is_text_file and (options.decimal or decimal),
                "date_order": options.dates or date_order,
                "duration_unit": unit,
            }
            return {key: value for key, value in fields.items() if value}

        default = make_notation(self._decimal_marks[None], None, None)
        notations = {
            name: make_notation(parser.decimal, parser.date_order, self._duration_units.get(name))
            for name, parser in self._parsers.items()
        }
        return format_notations(default, {k: v for k, v in notations.items() if v != default})

    @property
    def warnings(self) -> list[str]:
        """The warnings about the batches that have been parsed."""
        parsers = [parser for parser in self._parsers.values() if self._is_used(parser.field)]
        warnings, unseen_parsers = [f"{p.warning}." for p in parsers if p.warning], []
        for parser in parsers:
            column = self.inputs.get(name := parser.field.name)
            # A scorecard keeps no categories of a column that it does not use.
            if not (column and column.categories and parser.unseen_count):
                continue
            if not column.has_other:
                unseen_parsers.append(parser)
            elif name not in self._matched_names and parser.unseen_count >= MIN_UNMATCHED_ROWS:
                warnings.append(format_unmatched_warning(column, parser.first_unseen))
        return [*warnings, _format_unseen_warning(unseen_parsers)] if unseen_parsers else warnings


def _find_duration_unit(cells: ArrowArray) -> str | None:
    """Return `Column.duration_unit` for cells of a time or duration type."""
    if pa.types.is_duration(cells.type):
        return cells.type.unit
    return "s" if pa.types.is_time(cells.type) else None


def _format_unseen_warning(parsers: list[ColumnParser]) -> str:
    details = [
        f"{parser.unseen_count:,} in {quote_value(parser.field.name)}, "
        f"such as {quote_value(parser.first_unseen)}"
        for parser in parsers[:_MAX_EXAMPLES]
    ]
    if len(parsers) > _MAX_EXAMPLES:
        details.append(f"more in {format_count(len(parsers) - _MAX_EXAMPLES, 'other column')}")
    total = format_count(sum(parser.unseen_count for parser in parsers), "cell")
    return f"Unseen categories are treated as missing values, in {total}: {'; '.join(details)}."


def _infer_category_order(name: str, column: pd.Categorical) -> pd.Categorical:
    """Order `column` by a standard scale or numerically, or else raise `ParameterError`."""
    if order := find_natural_order(column.categories):
        return column.reorder_categories(order)
    labels = list(map(format_category, column.categories))
    if parse_plain_numbers(pa.array(labels, pa.string()), (), ".") is None:
        example = [*labels[:_MAX_EXAMPLES], "..."] if len(labels) > _MAX_EXAMPLES else labels
        raise ParameterError(
            f"the order of column {name!r} cannot be inferred: list its categories in order, "
            f"as in {format_option('ordered', {name: example})}"
        )
    return column
