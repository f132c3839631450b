"""Options that select the held-out rows, and the functions that read and split the data."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from onetrunk.cli.dataset.types import Dataset
from onetrunk.cli.options.estimator import get_learner_names, resolve_learner_tags
from onetrunk.cli.options.series import add_series_options, read_training_series
from onetrunk.cli.options.table import add_table_options, read_training_table
from onetrunk.exceptions import ParameterError
from onetrunk.utils.formatting import quote_value

if TYPE_CHECKING:
    import pandas as pd

    from onetrunk.evaluation.splitters import Split

_SPLIT_OPTIONS = ("folds", "holdout", "by_date", "by_group")


def add_dataset_options(parser: argparse.ArgumentParser) -> None:
    """Add the options for holding out rows, and for reading a table or time series."""
    group = parser.add_argument_group("scoring (default: 5 folds, or 20 percent of a large table)")
    size, method = group.add_mutually_exclusive_group(), group.add_mutually_exclusive_group()
    size.add_argument("--folds", type=int, metavar="N", help="cross-validate with N folds")
    size.add_argument(
        "--holdout", type=float, metavar="FRACTION", help="test on this fraction of the rows"
    )
    method.add_argument("--by-date", metavar="COLUMN", help="test on the latest rows")
    method.add_argument(
        "--by-group", metavar="COLUMN", help="keep rows with the same value in the same fold"
    )
    add_table_options(parser)
    add_series_options(parser)


def has_split_options(options: argparse.Namespace) -> bool:
    """Return whether any option of the scoring group is given."""
    return any(getattr(options, name) is not None for name in _SPLIT_OPTIONS)


def read_training_dataset(path: str, options: argparse.Namespace) -> Dataset:
    """Read time series if the learner requires them, and otherwise a table.

    The column of `--by-date` or `--by-group` is excluded from `X`.
    """
    names = set(get_learner_names(options))
    if series_names := [name for name in names if resolve_learner_tags(name).is_time_series]:
        if len(series_names) < len(names):
            raise ParameterError(f"{series_names[0]} cannot be combined with a learner for tables")
        return read_training_series(path, options)
    if ".ts" in Path(path.lower()).suffixes:
        raise ParameterError(f"{path} contains time series: add --learner tclass")
    split_columns = [name for name in (options.by_date, options.by_group) if name]
    dataset = read_training_table(path, options, split_columns)
    if dataset.repeated_identifier and not split_columns:
        note = f"Rows with the same {quote_value(dataset.repeated_identifier)} stay in one fold."
        return replace(dataset, diagnostic_notes=[*dataset.diagnostic_notes, note])
    return dataset


def create_splits(dataset: Dataset, options: argparse.Namespace) -> list[Split]:
    """Return the train and test row indices that the scoring options select."""
    from onetrunk.evaluation.splitters import DEFAULT_HOLDOUT_FRACTION, make_splits, make_time_split

    if options.by_date:
        if options.folds is not None:
            raise ParameterError(
                "--by-date holds out the latest rows once: use --holdout, not --folds"
            )
        fraction = DEFAULT_HOLDOUT_FRACTION if options.holdout is None else options.holdout
        return make_time_split(dataset.frame[options.by_date], fraction)
    cv = options.holdout if options.folds is None else options.folds
    groups = _get_groups(dataset, options.by_group)
    cv = "auto" if cv is None else cv
    return make_splits(
        dataset.X, dataset.y, cv, groups, options.seed, is_regression=dataset.is_regression
    )


def _get_groups(dataset: Dataset, group_column: str | None) -> pd.Series | None:
    """Return the column `group_column`, or else the groups of an identifier that repeats."""
    if group_column:
        return dataset.frame[group_column]
    if not dataset.repeated_identifier:
        return None
    indices = dataset.frame.groupby(dataset.repeated_identifier).ngroup()
    # Each row without an identifier is its own group.
    return indices.fillna(-1 - indices.index.to_series())
