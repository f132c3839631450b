"""Parse a column of cells as numbers, dates or categories, and report invalid cells."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from onetrunk.data.encoding_rule import MISSING_CODE, find_code
from onetrunk.data.schema import Column, format_category
from onetrunk.exceptions import DataError
from onetrunk.io.parsing.categories import (
    DictionaryColumn,
    find_category_codes,
    find_natural_order,
    is_rating_scale,
    to_categorical,
)
from onetrunk.io.parsing.dates import (
    get_last_two_digit_year,
    match_dates,
    match_uncertain_years,
    parse_dates_by_order,
    parse_declared_dates,
)
from onetrunk.io.parsing.durations import match_durations, parse_durations
from onetrunk.io.parsing.numbers import (
    EXCEL_ERRORS,
    MISSING_MARKERS,
    NumberParser,
    has_leading_zeros,
    parse_exact_integers,
    parse_plain_numbers,
)
from onetrunk.io.parsing.spellings import is_boolean_pair, merge_letter_case
from onetrunk.io.raw_table import (
    ArrowArray,
    Batch,
    Field,
    RawTable,
    chain_arrays,
    is_date_type,
    is_numeric_type,
    is_text,
    match_pattern,
)
from onetrunk.io.read_options import DATE_ORDERS, DECIMAL_MARKS, ReadOptions
from onetrunk.utils.formatting import format_names, format_option, quote_value

# A column with more distinct numbers than this is continuous, so text in it is an error.
_MAX_DISCRETE_VALUES = 25
_SAMPLE_CELL_COUNT = 20_000
_NUMBER_WITH_UNIT = r"-?[\d.,]+ ?[^\d\s]{1,8}"

type ParsedColumn = np.ndarray | pd.Categorical


class AmbiguousValueError(DataError):
    """The rows of a batch do not determine a column's decimal mark or date order."""


def detect_decimal_mark(table: RawTable, batch: Batch) -> str | None:
    """Infer the file's decimal mark from its first rows, as a default for ambiguous columns."""
    if table.is_exact or table.unit == "row":
        return "."
    row_count = max(1, _SAMPLE_CELL_COUNT // len(batch.columns))
    cells = chain_arrays([column[:row_count] for column in batch.columns])
    parser = NumberParser(DictionaryColumn.from_arrow(cells).normalize_text().values)
    decimal = parser.decimal
    return decimal if decimal and parser.find_numbers_containing(decimal).any() else None


def _format_choices(name: str, values: Iterable[str]) -> str:
    return " or ".join(format_option(name, value) for value in values)


@dataclass
class ColumnParser:
    """Parser of one column. The inferred decimal mark and date order apply to later batches."""

    field: Field
    table: RawTable
    options: ReadOptions
    decimal: str | None  # initially the file's decimal mark, or None if it is unknown
    model_column: Column | None = None  # with one, unseen categories are counted, not errors
    allows_durations: bool = True  # false if the model's numbers are not seconds
    date_order: str | None = None
    duration_unit: str | None = None  # "s" once times of day or durations in text are parsed
    warning: str | None = None
    unseen_count: int = 0
    first_unseen: Any = None

    def parse_cells(self, cells: ArrowArray, line_numbers: np.ndarray) -> ParsedColumn:
        """Parse the column's cells in one batch. `line_numbers` is for messages."""
        self._line_numbers, kind = line_numbers, self.field.kind
        if kind in ("categorical", "ordered"):
            return self._parse_categories(self._encode_dictionary(cells))
        if pa.types.is_dictionary(cells.type):
            cells = cells.cast(cells.type.value_type)
        if not is_text(cells):
            return self._convert_typed_cells(cells)
        if kind != "date" and (numbers := self._parse_plain_numbers(cells)) is not None:
            return numbers
        column = self._encode_dictionary(cells)
        if kind is None:
            return self._infer_and_parse(column)
        column = column if self.table.is_exact else column.mask_missing(MISSING_MARKERS)
        values = self._parse_dates(column) if kind == "date" else self._parse_numbers(column)
        if (invalid_mask := pd.isna(values)).any():
            expected = "date" if kind == "date" else "number"
            raise self._make_invalid_value_error(column, invalid_mask, expected)
        return self._expand_to_rows(column, values)

    def _format_message(self, column: DictionaryColumn, value_mask: np.ndarray, reason: str) -> str:
        """Return the location and value of the first cell in `value_mask`, followed by `reason`."""
        row, value = column.find_first_row(value_mask)
        location = self.table.format_location(self._line_numbers[row])
        return f"{location}: {quote_value(value)} in column {quote_value(self.field.name)} {reason}"

    def _make_invalid_value_error(
        self, column: DictionaryColumn, invalid_mask: np.ndarray, expected: str
    ) -> DataError:
        reason = (
            f"is not a {expected}: correct it, "
            f"or declare it as a missing value with the {format_option('missing')} option"
        )
        if self.field.kind is None:
            categorical = format_option("categorical", [self.field.name])
            reason += f", or pass {categorical} or {format_option('ignore', [self.field.name])}"
        return DataError(self._format_message(column, invalid_mask, reason))

    def _encode_dictionary(self, cells: ArrowArray) -> DictionaryColumn:
        """Dictionary-encode `cells`, applying the missing-value markers common to all kinds."""
        column = DictionaryColumn.from_arrow(cells)
        if not is_text(column.values):
            return column
        if self.table.is_exact:
            return column.mask_missing(self.options.missing)
        return column.normalize_text().mask_missing(["", "?", *self.options.missing])

    @cached_property
    def _missing_numbers(self) -> np.ndarray:
        """The numeric values of the user's missing-value markers, such as -999."""
        parser = NumberParser(pa.array(self.options.missing, pa.string()))
        return parser.parse_numbers(parser.decimal or ".")

    def _finalize_numbers(self, numbers: np.ndarray) -> np.ndarray:
        """Replace the user's missing-value markers with NaN, and cast to int64 if that is exact."""
        if self.options.missing:
            numbers = np.where(np.isin(numbers, self._missing_numbers), np.nan, numbers)
        for sample in (numbers[:100], numbers):  # the short sample rejects most columns early
            if not ((sample == np.floor(sample)) & (abs(sample) < 2**53)).all():
                return numbers
        return numbers.astype(np.int64)

    def _expand_to_rows(self, column: DictionaryColumn, values: np.ndarray) -> np.ndarray:
        if values.dtype.kind == "M":
            return column.expand_to_rows(values, "NaT")
        return self._finalize_numbers(column.expand_to_rows(values, np.nan))

    def _convert_typed_cells(self, cells: ArrowArray) -> np.ndarray:
        """Convert a column that the file stores as numbers or timestamps."""
        expects_dates = self.field.kind == "date"
        if expects_dates and (is_date_type(cells.type) or cells.null_count == len(cells)):
            return np.asarray(cells.cast(pa.timestamp("us"), safe=False))
        if expects_dates or not (is_numeric_type(cells.type) or cells.type == pa.bool_()):
            raise DataError(
                f"{self.table.name}: column {quote_value(self.field.name)} has the type "
                f"{cells.type}; expected {'dates' if expects_dates else 'numbers'}"
            )
        if pa.types.is_duration(cells.type):
            return cells.to_pandas().dt.total_seconds().to_numpy()
        if pa.types.is_time(cells.type):
            return np.asarray(cells.cast(pa.time64("ns")).cast(pa.int64())) / 1e9
        if pa.types.is_decimal(cells.type):  # a direct cast makes 1.15 into 1.1500000000000001
            cells = cells.cast(pa.string())
        if cells.type == pa.int64() and not (cells.null_count or self.options.missing):
            return np.asarray(cells)
        return self._finalize_numbers(np.asarray(cells.cast(pa.float64(), safe=False)))

    def _parse_plain_numbers(self, cells: ArrowArray) -> np.ndarray | None:
        """Parse unformatted numbers without a dictionary, or return None for other columns."""
        missing_markers = [*self.options.missing, *([] if self.table.is_exact else MISSING_MARKERS)]
        default_decimal = None if self.table.delimiter == ";" else "."
        decimal = self.options.decimal or self.decimal or default_decimal
        if decimal == "," and not self.options.decimal and self.table.delimiter == ",":
            decimal = None  # in a comma-separated file, a quoted comma may separate thousands
        numbers = parse_plain_numbers(cells, missing_markers, decimal)
        if numbers is None:
            return None
        head = numbers[:1000]
        if not (head > np.floor(head)).any():  # probably a column of integers
            if not self.field.kind and (np.isnan(numbers).all() or has_leading_zeros(cells)):
                return None
            exceeds_precision = (abs(head) >= 2**53).any() and not self.options.missing
            if exceeds_precision and (integers := parse_exact_integers(cells)) is not None:
                return integers
        return self._finalize_numbers(numbers)

    def _parse_numbers(self, column: DictionaryColumn) -> np.ndarray:
        """Return the number of each distinct value, or NaN if it is invalid."""
        head = column.values[:100]
        if self.allows_durations and len(head) and match_durations(head).mean() >= 0.5:
            self.duration_unit = "s"
            return parse_durations(column.values)
        parser = NumberParser(column.values)
        if self.table.is_exact:  # these formats allow no comma in a number
            return np.where(parser.find_numbers_containing(","), np.nan, parser.parse_numbers("."))
        self.decimal = parser.decimal or self.decimal
        if decimal := self.options.decimal or self.decimal:
            return parser.parse_numbers(decimal)
        # The remaining values, such as 1,234, are valid with both decimal marks.
        ambiguous_marks = {",": "", ";": ".,"}.get(self.table.delimiter, ",")
        for ambiguous_mask in map(parser.find_numbers_containing, ambiguous_marks):
            if ambiguous_mask.any():
                choices = _format_choices("decimal", DECIMAL_MARKS)
                reason = f"may have a decimal mark or a thousands separator: pass {choices}"
                raise AmbiguousValueError(self._format_message(column, ambiguous_mask, reason))
        return parser.parse_numbers(".")

    def _parse_dates(self, column: DictionaryColumn) -> np.ndarray:
        """Return the timestamp of each distinct value, or NaT if it is invalid."""
        if self.field.date_format:
            return parse_declared_dates(column.values, self.field.date_format)
        last_year = get_last_two_digit_year(self.field.name)
        timestamps = self._select_date_order(column, parse_dates_by_order(column.values, last_year))
        uncertain_mask = match_uncertain_years(column.values)
        if uncertain_mask.any() and not (self.warning or np.isnat(timestamps).any()):
            row, _ = column.find_first_row(uncertain_mask)
            reason = (
                f"is read as {timestamps[column.indices[row]].astype('datetime64[D]')}: "
                f"two-digit years are from {last_year - 99} to {last_year}"
            )
            self.warning = self._format_message(column, uncertain_mask, reason)
        return timestamps

    def _select_date_order(
        self, column: DictionaryColumn, timestamps: dict[str, np.ndarray]
    ) -> np.ndarray:
        """Return the `timestamps` of the known date order, or of the one with fewer failures."""
        if order := self.options.dates or self.date_order:
            return timestamps[order]
        failure_counts = {order: np.isnat(parsed).sum() for order, parsed in timestamps.items()}
        day_first, month_first = timestamps.values()
        if self.field.kind is None and min(failure_counts.values()) > len(day_first) / 2:
            return day_first  # codes such as 20-45-77, not dates
        if len(set(failure_counts.values())) > 1:
            self.date_order = min(failure_counts, key=failure_counts.__getitem__)
        elif (ambiguous_mask := day_first.view(np.int64) != month_first.view(np.int64)).any():
            choices = _format_choices("dates", DATE_ORDERS)
            reason = f"may start with the day or the month: pass {choices}"
            raise AmbiguousValueError(self._format_message(column, ambiguous_mask, reason))
        return timestamps[self.date_order or "day-first"]

    def _infer_and_parse(self, column: DictionaryColumn) -> ParsedColumn:
        """Parse a column of unknown kind: as numbers or dates if possible, else as categories."""
        if not len(column.values):
            return np.full(len(column.indices), np.nan)
        masked = column.mask_missing(MISSING_MARKERS)
        value_count = len(masked.values)
        sample = masked.values[:: max(1, value_count // 200)]
        # The first check is much faster than the patterns of numbers and dates.
        has_digits = len(sample) and match_pattern(sample, r".*(?:[\d–-]|(?i:inf)).*").mean() >= 0.5
        if has_digits and not has_leading_zeros(masked.values):
            is_continuous = value_count > _MAX_DISCRETE_VALUES
            # In a text file, a few values such as 8:30 are labels. A workbook's are time cells.
            may_be_durations = is_continuous or bool(self.table.typed_rows)
            if NumberParser(sample).number_mask.mean() >= 0.5 or (
                may_be_durations and match_durations(sample).mean() >= 0.5
            ):
                return self._resolve_kind(column, masked, self._parse_numbers(masked), "number")
            if match_dates(sample).mean() >= 0.5:
                return self._resolve_kind(column, masked, self._parse_dates(masked), "date")
            if is_continuous and match_pattern(sample, _NUMBER_WITH_UNIT).all():
                reason = "has a unit, so the column is read as categories"
                self.warning = self._format_message(masked, np.ones(value_count, bool), reason)
        categorical = self._parse_categories(column)
        if is_rating_scale(categorical.categories):
            order = find_natural_order(categorical.categories)
            return categorical.reorder_categories(order, ordered=True)
        return categorical

    def _resolve_kind(
        self, column: DictionaryColumn, masked: DictionaryColumn, values: np.ndarray, expected: str
    ) -> ParsedColumn:
        """Return the numbers or dates `values` by row if all are valid, and else categories.

        `values` is parsed from `masked`, which is `column` with the default missing-value markers
        applied. A few invalid values among many valid ones raise `DataError`.
        """
        invalid_mask = pd.isna(values)
        invalid_count = np.count_nonzero(invalid_mask)
        valid_count = len(values) - invalid_count
        if not invalid_count:
            return self._expand_to_rows(masked, values)
        if valid_count > _MAX_DISCRETE_VALUES and invalid_count <= max(5, valid_count / 20):
            raise self._make_invalid_value_error(masked, invalid_mask, expected)
        if valid_count > invalid_count:
            reason = f"is not a {expected}, so the column is read as categories"
            self.warning = self._format_message(masked, invalid_mask, reason)
        return self._parse_categories(column)

    def _parse_categories(self, column: DictionaryColumn) -> pd.Categorical:
        is_ordered, declared = self.field.kind == "ordered", self.field.categories
        if not self.table.is_exact:
            column = self._mask_missing_categories(column)
            if declared is None and self.field.kind != "categorical":
                column = self._merge_spellings(column)
        if declared is None:
            return to_categorical(column, self.field.has_category_order, is_ordered)
        codes = find_category_codes(column.values, declared)
        unseen_mask = codes < 0
        if self.model_column:  # its rule has more spellings, such as `true` for `Yes`
            key_tables = self.model_column.rule.key_tables
            for index in np.flatnonzero(unseen_mask):
                code = find_code(key_tables, format_category(column.values[index].as_py()))
                codes[index], unseen_mask[index] = (
                    MISSING_CODE if code is None else code,
                    code is None,
                )
        self._record_unseen(column, unseen_mask)
        # Unseen categories follow the declared ones in the frame. A model encodes them as missing.
        codes[unseen_mask] = len(declared) + np.arange(np.count_nonzero(unseen_mask))
        unseen = map(format_category, column.values.filter(unseen_mask).to_pylist())
        row_codes = column.expand_to_rows(codes, -1)
        return pd.Categorical.from_codes(row_codes, [*declared, *unseen], is_ordered)

    def _mask_missing_categories(self, column: DictionaryColumn) -> DictionaryColumn:
        """Make Excel's errors missing, and also markers such as NA beside numbers or yes and no."""
        declared = self.field.categories
        if set(declared or ()) & set(MISSING_MARKERS):
            return column
        if (masked := column.mask_missing(MISSING_MARKERS)) is column:
            return column
        labels = masked.values if declared is None else pa.array(map(format_category, declared))
        is_numeric = len(labels) and match_pattern(labels, r"-?[\d.,]+").all()
        return (
            masked if is_numeric or is_boolean_pair(labels) else column.mask_missing(EXCEL_ERRORS)
        )

    def _merge_spellings(self, column: DictionaryColumn) -> DictionaryColumn:
        """Merge the values that differ only in letter case, with a warning."""
        merged, replacements = merge_letter_case(column)
        if replacements:
            spelling, category = next(iter(replacements.items()))
            others = (
                f", with {len(replacements) - 1:,} more merged" if len(replacements) > 1 else ""
            )
            self.warning = (f"{self.warning}. " if self.warning else "") + (
                f"Column {quote_value(self.field.name)} has spellings that differ only in letter "
                f"case: {quote_value(spelling)} is read as {quote_value(category)}{others}; "
                f"{format_option('categorical', [self.field.name])} keeps them distinct"
            )
        return merged

    def _record_unseen(self, column: DictionaryColumn, unseen_mask: np.ndarray) -> None:
        """Count the cells that have an unseen category, or raise `DataError` if none is allowed."""
        if not (count := int(np.count_nonzero(column.expand_to_rows(unseen_mask, False)))):
            return
        if self.model_column is None:
            reason = f"is not among its categories, {format_names(self.field.categories or ())}"
            raise DataError(self._format_message(column, unseen_mask, reason))
        if not self.unseen_count:
            self.first_unseen = column.find_first_row(unseen_mask)[1]
        self.unseen_count += count
