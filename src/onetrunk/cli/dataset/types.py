"""The data that a command reads, and the column roles that the user requests."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from onetrunk.data.time_series import SeriesList


@dataclass(frozen=True)
class Dataset:
    """A file's rows as inputs, targets and weights, with notes on how the file was read."""

    X: pd.DataFrame | SeriesList
    y: pd.Series | pd.DataFrame  # a frame if there are several targets
    sample_weight: np.ndarray | None
    frame: pd.DataFrame  # all columns of the same rows, including the ignored ones
    summary_notes: Sequence[str] = ()  # the shape of the data, and its targets
    diagnostic_notes: Sequence[str] = ()  # what was excluded, weighted or is suspicious
    is_regression: bool = False  # the targets are numbers, not classes
    has_count_weights: bool = False  # each weight is a number of cases
    repeated_identifier: str | None = None  # an excluded identifier that several rows share

    @property
    def input_names(self) -> list[str]:
        """The columns of `frame` that are in `X`. Time series have none."""
        return list(getattr(self.X, "columns", ()))

    @property
    def notes(self) -> list[str]:
        """All notes, in the order of printing."""
        return [*self.summary_notes, *self.diagnostic_notes]


@dataclass(frozen=True)
class RequestedRoles:
    """The column roles given on the command line. Names are matched case-insensitively."""

    targets: Sequence[str]
    weight: str | None
    has_count_weights: bool  # the weights are case counts, and are not scaled
    kept_columns: Sequence[str]  # inputs, even if they look like identifiers
    split_columns: Sequence[str]  # not inputs; `Dataset.frame` has them under this exact spelling
