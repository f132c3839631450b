"""The inputs that the sections of a report share."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from onetrunk.data.encoding import take_rows
from onetrunk.estimators.base import TabularEstimator, get_fitted_model
from onetrunk.estimators.tclass.classifier import TClassClassifier
from onetrunk.evaluation.splitters import describe_splits
from onetrunk.model.fitted_model import FittedModel
from onetrunk.reporting.blocks import RowSource
from onetrunk.utils.typing import Array


@dataclass(frozen=True, eq=False)
class ReportContext:
    """A fitted estimator, its data, and the folds that the metrics are computed on."""

    estimator: TabularEstimator | TClassClassifier
    X: Any
    y: Any
    sample_weight: Array | None
    folds: list[tuple[Any, Array]]  # a fitted estimator and the indices of the rows it predicts
    is_held_out: bool  # False if the only fold is `estimator` on all rows

    @property
    def is_tabular(self) -> bool:
        return isinstance(self.estimator, TabularEstimator)

    @cached_property
    def model(self) -> FittedModel:
        """The model of a tabular estimator."""
        return get_fitted_model(self.estimator, "described as a model of a table")

    @property
    def method(self) -> str:
        """The evaluation method, such as `5-fold cross-validation`."""
        if self.is_held_out:
            return describe_splits(self.folds)
        return f"the {len(self.y):,} given rows"

    @property
    def row_source(self) -> RowSource:
        """The rows that the metrics are computed on."""
        return RowSource.HELD_OUT if self.is_held_out else RowSource.GIVEN

    @property
    def scored_rows_text(self) -> str:
        """`row_source` as the object of a sentence that starts with `On`."""
        return "held-out rows" if self.is_held_out else "the given rows"

    def take_first_rows(self, row_count: int) -> tuple[Any, Any]:
        """Return at most the first `row_count` rows of `X` and of `y`."""
        indices = np.arange(min(row_count, len(self.y)))
        return take_rows(self.X, indices), take_rows(self.y, indices)
