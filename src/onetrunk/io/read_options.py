"""The options that control how a file is read."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from onetrunk.exceptions import ParameterError
from onetrunk.utils.formatting import format_names, format_option

type FilePath = str | os.PathLike[str]

DECIMAL_MARKS = (".", ",")
DATE_ORDERS = ("day-first", "month-first")
_DELIMITER_ALIASES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass
class ReadOptions:
    """The keyword arguments of `read_table`, which documents them."""

    sheet: str | int | None = None
    encoding: str | None = None
    delimiter: str | None = None
    header: int | None = None
    decimal: str | None = None
    dates: str | None = None
    missing: Sequence[str] = ()
    ignore: Sequence[str] = ()
    numeric: Sequence[str] = ()
    categorical: Sequence[str] = ()
    ordered: Mapping[str, Sequence[str] | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("missing", "ignore", "numeric", "categorical", "ordered"):
            if isinstance(value := getattr(self, name), str | int | float):
                setattr(self, name, [value])
        self.missing = [str(marker).strip() for marker in self.missing]
        if not isinstance(self.ordered, Mapping):
            self.ordered = dict.fromkeys(self.ordered)
        if self.delimiter is not None:
            self.delimiter = _DELIMITER_ALIASES.get(self.delimiter, self.delimiter)
            if len(self.delimiter.encode()) != 1 or self.delimiter in '"\r\n':
                raise self._make_error(
                    "delimiter", "one ASCII character other than a double quote or a line break"
                )
        if self.header is not None and not (isinstance(self.header, int) and self.header >= 0):
            raise self._make_error("header", "a line number from 1, or 0 for no header")
        for name, choices in (("decimal", DECIMAL_MARKS), ("dates", DATE_ORDERS)):
            if getattr(self, name) not in (None, *choices):
                raise self._make_error(name, format_names(choices, conjunction="or"))

    def _make_error(self, name: str, expected: str) -> ParameterError:
        return ParameterError(
            f"{format_option(name)} must be {expected}; got {getattr(self, name)!r}"
        )
