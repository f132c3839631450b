"""Options for reading a table, and the functions that read training and test tables with them."""

import argparse
import csv
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from onetrunk.cli.dataset.types import Dataset, RequestedRoles
from onetrunk.exceptions import DataError, ParameterError
from onetrunk.io.read_options import DATE_ORDERS, DECIMAL_MARKS, ReadOptions
from onetrunk.utils.formatting import format_names, format_option

if TYPE_CHECKING:
    from onetrunk.data.schema import Schema

_FILE_OPTIONS = ("sheet", "encoding", "delimiter", "header", "decimal", "dates", "missing")
_COLUMN_OPTIONS = ("ignore", "numeric", "categorical")
_SERIES_ONLY_OPTIONS = ("series_id", "series_time", "channel")


def add_file_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that describe a file's format."""
    add = parser.add_argument_group("file format").add_argument
    add("--sheet", help="a workbook's sheet, by name or number (default: the first table)")
    add("--missing", action="append", metavar="VALUE", help="another marker of a missing value")
    add("--dates", choices=DATE_ORDERS, help="the field order of a date such as 01/02/2024")
    add("--decimal", choices=DECIMAL_MARKS, metavar="MARK", help="the decimal mark: . or ,")
    add("--delimiter", metavar="MARK", help="the field separator, such as ';' or tab")
    add("--header", type=int, metavar="LINE", help="the line of the column names; 0 for none")
    add("--encoding", help="the text encoding, if not UTF-8, UTF-16 or Windows-1252")


def add_table_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that describe a file's format and the roles of its columns."""
    group = parser.add_argument_group("columns (repeat an option, or use commas, for several)")
    for name, help_text in {
        "target": "the column to predict (default: the declared one, else the last)",
        "ignore": "exclude a column",
        "keep": "use a column even if it looks like an identifier",
        "numeric": "read a column as numbers, even values such as 007, or a target of 1 to 5",
        "categorical": "read a column as categories, or a target as classes",
    }.items():
        group.add_argument(f"--{name}", action="append", metavar="COLUMN", help=help_text)
    group.add_argument(
        "--ordered",
        action="append",
        metavar="COLUMN[=A,B,C]",
        help="read a column as ordered categories",
    )
    group.add_argument("--weight", metavar="COLUMN", help="row weights, scaled to a mean of 1")
    group.add_argument(
        "--counts", action="store_true", help="the weights are case counts, and are not scaled"
    )
    add_file_options(parser)


def validate_options_unset(options: argparse.Namespace, names: Iterable[str], scope: str) -> None:
    """Raise `ParameterError` if an option in `names` is given. `scope` is where they apply."""
    for name in names:
        if getattr(options, name, None):
            raise ParameterError(f"{format_option(name)} is for {scope}")


def create_read_options(options: argparse.Namespace) -> ReadOptions:
    """Return the options for reading a table that does not contain time series."""
    validate_options_unset(options, _SERIES_ONLY_OPTIONS, "time series, with --learner tclass")
    return ReadOptions(**get_read_keywords(options))


def get_read_keywords(options: argparse.Namespace) -> dict[str, Any]:
    """Return the keyword arguments of `read_table`. A command may lack the column options."""
    keywords = {name: getattr(options, name, None) for name in _FILE_OPTIONS + _COLUMN_OPTIONS}
    keywords["ordered"] = dict(map(parse_column_values, getattr(options, "ordered", None) or []))
    return {name: value for name, value in keywords.items() if value is not None}


def parse_column_values(text: str) -> tuple[str, list[str] | None]:
    """Parse `COLUMN[=A,B,C]` into the column's name and the values, if they are listed."""
    name, separator, value_list = text.partition("=")
    values = next(csv.reader([value_list.replace("\n", " ")], skipinitialspace=True))
    return name, [value.strip() for value in values] if separator else None


def _get_roles(options: argparse.Namespace, split_columns: Sequence[str] = ()) -> RequestedRoles:
    return RequestedRoles(
        targets=options.target or (),
        weight=options.weight,
        has_count_weights=options.counts,
        kept_columns=options.keep or (),
        split_columns=split_columns,
    )


def read_training_table(
    path: str, options: argparse.Namespace, split_columns: Sequence[str] = ()
) -> Dataset:
    """Read a table for fitting. `split_columns` are excluded from `X`."""
    from onetrunk.cli.dataset.loading import create_training_dataset
    from onetrunk.io.batch_reader import BatchReader
    from onetrunk.io.formats.detect import open_table
    from onetrunk.io.read_table import load_table

    read_options = create_read_options(options)
    with open_table(path, read_options) as table:
        loaded = load_table(BatchReader(table, read_options))
    return create_training_dataset(loaded, _get_roles(options, split_columns))


def read_test_table(path: str, options: argparse.Namespace, schema: Schema) -> Dataset:
    """Read a table with target values by a model's `schema`. The result has no summary notes."""
    from onetrunk.cli.dataset.loading import create_test_dataset
    from onetrunk.io.batch_reader import BatchReader
    from onetrunk.io.formats.detect import open_table
    from onetrunk.io.read_table import load_table

    read_options = create_read_options(options)
    with open_table(path, read_options) as table:
        reader = BatchReader(table, read_options, schema)
        target_columns = reader.names.find_all(options.target or [])
        if not (target_columns or schema.has_names):
            target_columns = [name for name in reader.names.names if name not in reader.inputs]
        reader.use_schema_targets(target_columns or None)
        found_targets = reader.targets.values()
        if absent_names := [each.name for each in schema.targets if each not in found_targets]:
            raise DataError(
                f"{table.name} lacks the target {format_names(absent_names)}: "
                "select its column with --target"
            )
        return create_test_dataset(load_table(reader), _get_roles(options))
