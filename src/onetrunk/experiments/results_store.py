"""Store an experiment's results in a CSV file, appending a line as each fit finishes."""

import csv
import io
import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from onetrunk.evaluation.metrics import CLASSIFICATION_METRICS
from onetrunk.exceptions import DataError
from onetrunk.experiments.result_columns import (
    KEY_COLUMNS,
    ROW_COUNT_COLUMNS,
    SIZE_COLUMNS,
    TIME_COLUMNS,
)
from onetrunk.io.column_names import ColumnNames
from onetrunk.io.read_table import read_table
from onetrunk.utils.atomic_write import replace_atomically
from onetrunk.utils.formatting import format_option

type ResultKey = tuple[str, str, int, int]  # the values of KEY_COLUMNS
type ResultRow = dict[str, Any]

CLASSIFIER_RESULT_COLUMNS = (
    *CLASSIFICATION_METRICS,
    *TIME_COLUMNS,
)  # measured for every classifier
_TRAILING_COLUMNS = ("error", "fingerprint")
_REQUIRED_COLUMNS = (*KEY_COLUMNS, *TIME_COLUMNS, *ROW_COUNT_COLUMNS, *_TRAILING_COLUMNS)
_TEXT_COLUMNS = ("data", "learner", *_TRAILING_COLUMNS)
_INTEGER_COLUMNS = ("repeat", "fold", *ROW_COUNT_COLUMNS)
# A spreadsheet evaluates a cell that starts with one of these, unless a quote precedes it.
_ESCAPED_PREFIXES = tuple("=+-@\t'")


class ResultsStore:
    """The result rows of an experiment, mirrored in the CSV file `path` unless it is None."""

    def __init__(
        self, path: str | os.PathLike[str] | None, overwrite: bool, metric_names: Iterable[str]
    ) -> None:
        self.path = None if path is None else Path(path)
        self.rows: dict[ResultKey, ResultRow] = {}
        self._leading_columns = (*KEY_COLUMNS, *metric_names, *TIME_COLUMNS, *ROW_COUNT_COLUMNS)
        self._header: dict[str, None] = {}  # an ordered set
        if self.path is not None and self.path.suffix.lower() != ".csv":
            raise DataError(f"{format_option('output')} must end in .csv; got {path}")
        if self.path is not None and self.path.exists():
            if not self.path.is_file():
                raise DataError(f"{format_option('output')} must be a regular file; got {path}")
            if not overwrite:
                self.rows = _read_rows(self.path)

    def resume(self, fingerprints: Mapping[ResultKey, str]) -> None:
        """Drop the failed rows. Raise `DataError` if a row does not match `fingerprints`."""
        for key, row in self.rows.items():
            if fingerprints.get(key) != row["fingerprint"]:
                reason = (
                    "come from other data, other parameters or another version"
                    if key in fingerprints
                    else "are not part of this experiment"
                )
                raise DataError(
                    f"{self.path} has results of {key[1]} on {key[0]} that {reason}: "
                    f"choose another output, or pass {format_option('overwrite', True)}"
                )
        self.rewrite_rows([key for key, row in self.rows.items() if not row["error"]])

    def add_row(self, row: ResultRow) -> None:
        self.rows[_get_key(row)] = row
        if self.path is None:
            return
        if row.keys() <= self._header.keys():
            self._write_rows(self.path, "a", [row])
        else:  # the estimator's measures add columns
            self.rewrite_rows(self.rows)

    def rewrite_rows(self, keys: Iterable[ResultKey]) -> None:
        """Keep only the rows `keys`, in that order, and replace the file atomically."""
        self.rows = {key: self.rows[key] for key in keys}
        self._header = dict.fromkeys(self._collect_columns())
        if self.path is not None:
            header_row = {name: name for name in self._header}
            with replace_atomically(self.path) as temporary_path:
                self._write_rows(temporary_path, "w", [header_row, *self.rows.values()])

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each fit. `error` is missing where the fit succeeded."""
        frame = pd.DataFrame(list(self.rows.values()), columns=self._collect_columns())
        errors = frame["error"].astype("str")
        return frame.drop(columns="fingerprint").assign(error=errors.where(errors != ""))

    def _collect_columns(self) -> list[str]:
        measures = set().union(*self.rows.values()) - {*self._leading_columns, *_TRAILING_COLUMNS}
        return [*self._leading_columns, *sorted(measures), *_TRAILING_COLUMNS]

    def _write_rows(self, path: Path, mode: str, rows: list[ResultRow]) -> None:
        with path.open(mode, encoding="utf-8", errors="backslashreplace", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(
                [_format_cell(row.get(column, "")) for column in self._header] for row in rows
            )


def read_results(path: str | os.PathLike[str], metric: str) -> pd.DataFrame:
    """Read a results file, even one that a spreadsheet has saved in another CSV dialect."""
    frame = read_table(path, categorical=["data", "learner"], numeric=[*_INTEGER_COLUMNS, metric])
    column_names = ColumnNames(os.fspath(path), frame)
    expected_names = (metric, *_REQUIRED_COLUMNS, *CLASSIFIER_RESULT_COLUMNS, *SIZE_COLUMNS)
    frame = frame.rename(columns={column_names.get(name): name for name in expected_names})
    for name in frame.columns.intersection(_TEXT_COLUMNS):
        frame[name] = frame[name].astype("str").str.removeprefix("'")
    return frame


def _read_rows(path: Path) -> dict[ResultKey, ResultRow]:
    """Read the rows of a file to resume, ignoring a last line that a killed process truncated."""
    content = path.read_bytes()
    complete_lines = content[: content.rfind(b"\n") + 1].decode("utf-8-sig", "replace")
    reader = csv.reader(io.StringIO(complete_lines, newline=""))
    try:
        header = next(reader, [])
        if content and not set(_REQUIRED_COLUMNS) <= set(header):
            raise DataError(f"{path} does not hold an experiment's results")
        rows = [
            {column: _parse_cell(column, cell) for column, cell in zip(header, cells, strict=True)}
            for cells in reader
            if cells
        ]
    except DataError:
        raise
    except ValueError, csv.Error:
        raise DataError(f"{path}, line {reader.line_num}: not a row of results") from None
    return {_get_key(row): row for row in rows}


def _get_key(row: ResultRow) -> ResultKey:
    return row["data"], row["learner"], row["repeat"], row["fold"]


def _format_cell(value: Any) -> str:
    if isinstance(value, str):
        return "'" + value if value.startswith(_ESCAPED_PREFIXES) else value
    return "" if math.isnan(value) else repr(value).removesuffix(".0")


def _parse_cell(column: str, cell: str) -> Any:
    if column in _TEXT_COLUMNS:
        return cell.removeprefix("'")
    return int(cell) if column in _INTEGER_COLUMNS else float(cell or "nan")
