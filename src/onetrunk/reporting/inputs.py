"""The sections on a model's inputs: the table's columns, its first rows, and the parameters."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from onetrunk.data.encoding import as_tabular, encode_table, restore_unused_categories
from onetrunk.data.schema import OTHER_CATEGORY, Column, format_category
from onetrunk.data.targets import match_targets
from onetrunk.estimators.base import BaseTreeEstimator
from onetrunk.model.rendering.display_format import format_percent
from onetrunk.reporting.blocks import (
    MAX_TABLE_ROWS,
    Block,
    Section,
    Table,
    Tile,
    format_truncation_note,
    split_table,
)
from onetrunk.reporting.context import ReportContext
from onetrunk.utils.formatting import format_count
from onetrunk.utils.typing import Array

_MAX_PARAMETER_LENGTH = 300  # characters of a value's repr


def make_data_section(context: ReportContext, notes: Sequence[str]) -> Section:
    """Show the caller's `notes`, and each column's type and missing fraction, but no values."""
    schema, row_count = context.model.schema, len(context.y)
    columns = schema.columns
    columns_text = format_count(len(columns), "column")
    blocks: list[Block] = [*notes] or [
        f"The table has {format_count(row_count, 'row')}, and the model reads {columns_text} of it."
    ]
    if context.sample_weight is not None:
        blocks.append("Rows are weighted, and so are the metrics in this report.")
    # A category that the model does not store is not a missing value of the table.
    open_columns = tuple(replace(column, has_other=column.has_categories) for column in columns)
    X_encoded = encode_table(as_tabular(context.X), replace(schema, columns=open_columns))
    missing_fractions = np.isnan(X_encoded).mean(axis=0)
    rows = [
        [column.name, _format_type(column), format_percent(fraction, 1) if fraction else "none"]
        for column, fraction in zip(columns[:MAX_TABLE_ROWS], missing_fractions, strict=False)
    ]
    note = format_truncation_note(len(columns), "column")
    table = Table(["Column", "Type", "Missing"], rows, note=note, text_column_count=2)
    tile = Tile("Rows", f"{row_count:,}", f"with {columns_text}")
    return Section("The data", None, [*blocks, split_table(table, 8)], tiles=[tile])


def _format_type(column: Column) -> str:
    if not column.categories:  # A model need not store the categories of an unused column.
        return column.kind
    text = f"{column.kind}, {format_count(len(column.categories), 'value')}"
    return f"{text} and {OTHER_CATEGORY}" if column.has_other else text


def make_first_rows_section(context: ReportContext, row_count: int) -> Section | None:
    """Show the first `row_count` rows as the model reads them, with predictions and targets."""
    if not row_count:
        return None
    estimator, schema = context.estimator, context.model.schema
    X, y = context.take_first_rows(row_count)
    target_names = [target.name for target in schema.targets]
    y_true = match_targets(y, target_names)
    y_pred = estimator.predict_frame(X).filter(regex="^prediction")
    headers = [*y_pred, *target_names, *schema.names]
    outputs = np.hstack([y_pred.to_numpy(object), y_true.to_numpy(object)])
    schema = restore_unused_categories(table_rows := as_tabular(X), schema)
    rows = [
        ["" if pd.isna(value) else format_category(value) for value in output_row]
        + _format_encoded_row(schema.columns, encoded_row)
        for output_row, encoded_row in zip(outputs, encode_table(table_rows, schema), strict=True)
    ]
    intro = "If the model was trained on these rows, they overstate its accuracy."
    table = Table(headers, rows, text_column_count=len(headers), style="wide")
    return Section("First rows", None, [intro, table])


def _format_encoded_row(columns: Sequence[Column], encoded_row: Array) -> list[str]:
    pairs = zip(columns, encoded_row, strict=True)
    return ["" if np.isnan(value) else column.format_value(value) for column, value in pairs]


def make_parameter_section(estimator: BaseTreeEstimator) -> Section:
    """Show the class of `estimator`, and the parameters that differ from their defaults."""
    defaults = type(estimator)().get_params(deep=False)
    rows = [
        [name, text if len(text) <= _MAX_PARAMETER_LENGTH else text[:_MAX_PARAMETER_LENGTH] + "…"]
        for name, value in estimator.get_params(deep=False).items()
        if (text := repr(value)) != repr(defaults[name]) and name not in ("n_jobs", "verbose")
    ]
    intro = f"The estimator is {type(estimator).__name__}, with its default parameters"
    if not rows:
        return Section("Parameters", None, [f"{intro}."])
    table = Table(["Parameter", "Value"], rows, text_column_count=2)
    return Section("Parameters", None, [f"{intro} except these.", table])
