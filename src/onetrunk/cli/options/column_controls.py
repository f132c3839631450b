"""Options that shape the effect of single columns: monotonic constraints, bin edges and codes."""

import argparse
from typing import TYPE_CHECKING, Any

from onetrunk.cli.dataset.types import Dataset
from onetrunk.cli.options.table import parse_column_values
from onetrunk.exceptions import ParameterError
from onetrunk.io.column_names import ColumnNames
from onetrunk.utils.formatting import format_option, quote_value

if TYPE_CHECKING:
    import pandas as pd

PARAMETER_BY_COLUMN_OPTION = {
    "increasing": "monotonic_cst",
    "decreasing": "monotonic_cst",
    "bin_edges": "bin_edges",
    "special": "special_values",
}


def add_column_controls(group: argparse._ArgumentGroup) -> None:
    """Add the options in `PARAMETER_BY_COLUMN_OPTION`."""
    subject = "the risk of the positive class, or the numeric target,"
    for flag, metavar, help_text in (
        ("--increasing", "COLUMN", f"{subject} never falls as this column rises"),
        ("--decreasing", "COLUMN", f"{subject} never rises as this column rises"),
        ("--bin-edges", "COLUMN=A,B", "your own thresholds, such as age=25,40"),
        ("--special", "COLUMN=A,B", "codes that each get their own line, such as months=-1,999"),
    ):
        group.add_argument(flag, action="append", metavar=metavar, help=help_text)


def resolve_column_controls(options: argparse.Namespace, dataset: Dataset) -> dict[str, Any]:
    """Return the parameters that the options give for `dataset`, with its column names.

    Constraints on two classes come with `positive_class`, the rarer class of the whole table, so
    that they mean the same in every fold.
    """
    names = ColumnNames("the table", dataset.frame)
    parameters: dict[str, Any] = {}
    for option in ("bin_edges", "special"):
        for text in getattr(options, option) or ():
            query, values = parse_column_values(text)
            if not values:
                raise ParameterError(f"{format_option(option)} expects COLUMN=A,B, not {text!r}")
            column = _get_ordered_input(option, names.find(query), dataset)
            by_column = parameters.setdefault(PARAMETER_BY_COLUMN_OPTION[option], {})
            by_column.setdefault(column.name, []).extend(_parse_values(option, column, values))
    directions: dict[str, int] = {}
    for option, direction in (("increasing", 1), ("decreasing", -1)):
        for name in names.find_all(getattr(options, option) or ()):
            _get_ordered_input(option, name, dataset)
            if directions.setdefault(name, direction) != direction:
                raise ParameterError(f"{quote_value(name)} is both --increasing and --decreasing")
    if directions:
        parameters["monotonic_cst"] = directions
        if not dataset.is_regression:
            parameters["positive_class"] = _find_rarer_class(dataset)
    return parameters


def _get_ordered_input(option: str, name: str, dataset: Dataset) -> pd.Series:
    """Return the column `name`, which must be an input that the option `option` can apply to."""
    prefix = f"{format_option(option)} names {quote_value(name)}"
    if name not in dataset.input_names:
        raise ParameterError(f"{prefix}, which is not an input column")
    column = dataset.frame[name]
    if column.dtype == "category" and option == "special":
        raise ParameterError(f"{prefix}, which has categories, but the option is for numbers")
    if column.dtype == "category" and not column.cat.ordered:
        raise ParameterError(
            f"{prefix}, whose categories have no order: "
            f"give them one with {format_option('ordered', {name: ['A', 'B', 'C']})}"
        )
    return column


def _parse_values(option: str, column: pd.Series, texts: list[str]) -> list[Any]:
    """Convert `texts` to floats if `column` is numeric. The estimator parses other values."""
    try:
        return list(map(float, texts)) if column.dtype.kind in "if" else texts
    except ValueError:
        raise ParameterError(
            f"{format_option(option)} expects numbers for {quote_value(column.name)}, "
            f"not {','.join(texts)!r}"
        ) from None


def _find_rarer_class(dataset: Dataset) -> str:
    from onetrunk.data.targets import encode_class_target
    from onetrunk.training.decision import create_decision_rule

    if dataset.y.ndim == 1:
        target = encode_class_target(dataset.y, dataset.sample_weight)
        if (positive := create_decision_rule(target, None, None, None).positive) is not None:
            return target.column.format_value(positive)
    raise ParameterError(
        "--increasing and --decreasing require a numeric target, or one target with two classes"
    )
