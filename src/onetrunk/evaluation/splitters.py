"""Split rows into training and test sets, and fit a clone of an estimator on each training set."""

from collections.abc import Iterable, Iterator, Sequence, Sized
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from onetrunk.data.encoding import as_series, check_lengths, encode_column, infer_column, take_rows
from onetrunk.data.sample_weights import validate_sample_weight
from onetrunk.data.targets import as_target_frame, has_numeric_targets
from onetrunk.evaluation.duplicate_rows import find_original_rows
from onetrunk.evaluation.missing_classes import adapt_to_training_rows
from onetrunk.exceptions import DataError, ParameterError
from onetrunk.parallel.worker_pool import WorkerPool
from onetrunk.utils.formatting import format_count
from onetrunk.utils.statistics import shuffle_stratified
from onetrunk.utils.typing import Array

type Split = tuple[Array, Array]  # the indices of the training rows and of the test rows
type FittedFold = tuple[Any, Array]  # a fitted estimator and the indices of its test rows

MAX_AUTO_FOLD_ROWS = 50_000  # above this row count, a single holdout set is precise enough
DEFAULT_FOLD_COUNT = 5
DEFAULT_HOLDOUT_FRACTION = 0.2


class _AnnotatedPair(tuple[Any, Array]):
    """A `Split` or a `FittedFold` that carries a note for `describe_splits`."""

    note: str

    def __new__(cls, pair: tuple[Any, Array], note: str = "") -> Self:
        annotated = super().__new__(cls, pair)
        annotated.note = note
        return annotated


def _get_note(pair: object) -> str:
    return getattr(pair, "note", "")


def validate_lengths(X: Any, y: Any, sample_weight: Any) -> Array | None:
    """Check that the arguments have equal row counts. Return the sample weights, if given."""
    row_count = len(as_target_frame(y))
    check_lengths(len(X), row_count)
    return None if sample_weight is None else validate_sample_weight(sample_weight, row_count)


def validate_row_indices(name: str, rows: Any, row_count: int) -> Array:
    """Convert the indices or the boolean mask `rows`, from the argument `name`, to indices."""
    try:
        indices = np.arange(row_count)[np.asarray(rows)] if len(rows) else np.empty(0, int)
    except (IndexError, TypeError) as error:
        raise ParameterError(f"{name} must index the {row_count:,} rows of X: {error}") from None
    if not len(indices):
        raise ParameterError(f"{name} has an empty set of rows")
    return indices


def validate_no_groups(groups: Any) -> None:
    """Raise `ParameterError` if `groups` is given where no splits are generated."""
    if groups is not None:
        raise ParameterError("groups requires cv to be a number, a splitter or 'auto'")


def make_splits(
    X: Any, y: Any, cv: Any, groups: Any = None, seed: int = 0, *, is_regression: bool | None = None
) -> list[Split]:
    """Return the splits for `cv`: "auto", a fold count, a holdout fraction, a splitter or splits.

    Rows with equal `groups` stay in one set. Without groups, copies of a row do, and one target of
    classes stratifies the splits. With `is_regression=None`, the values of `y` tell its type.
    """
    if groups is not None:
        _validate_groups(groups, len(y))
    is_auto = isinstance(cv, str) and cv == "auto"
    if not (is_auto or isinstance(cv, Integral | float)):
        return _collect_splits(X, y, cv, groups)
    # A unit is a set of rows that stay together.
    if groups is None:
        first_rows, units = np.unique(find_original_rows(X, y), return_inverse=True)
        strata = take_rows(_select_strata(y, is_regression), first_rows)
    else:
        units, group_names = pd.factorize(as_series(groups), use_na_sentinel=False)
        strata = np.zeros(len(group_names))
    if is_auto:
        fold_count = max(2, min(DEFAULT_FOLD_COUNT, len(strata)))
        cv = DEFAULT_HOLDOUT_FRACTION if len(y) > MAX_AUTO_FOLD_ROWS else fold_count
    copy_count = len(y) - len(strata) if groups is None else 0
    if isinstance(cv, Integral) and not 2 <= int(cv) <= len(strata):
        noun = "groups" if groups is not None else "distinct rows" if copy_count else "rows"
        raise ParameterError(f"{len(strata)} {noun} cannot be split into {cv} folds")
    note = (
        f"{format_count(copy_count, 'duplicate row')} kept with the original" if copy_count else ""
    )
    if isinstance(cv, Integral):
        unit_splits = make_stratified_folds(strata, int(cv), seed)
    else:
        unit_splits = _make_stratified_holdout(strata, cv, seed)
    return [_AnnotatedPair(_split_by_mask(np.isin(units, test)), note) for _, test in unit_splits]


def _select_strata(y: Any, is_regression: bool | None) -> Any:
    """Return `y` if it is one target of classes, and otherwise zeros."""
    is_matrix = len(getattr(y, "shape", ())) == 2
    if is_matrix or (has_numeric_targets(y) if is_regression is None else is_regression):
        return np.zeros(len(y))
    return as_series(y)


def make_stratified_folds(y: Any, fold_count: int, seed: int = 0) -> list[Split]:
    """Assign the rows to folds round-robin, by class. A class may have fewer rows than folds."""
    fold_indices = np.empty(len(y), int)
    fold_indices[_shuffle_rows(y, seed)] = np.arange(len(y)) % fold_count
    return [_split_by_mask(fold_indices == fold) for fold in range(fold_count)]


def _make_stratified_holdout(y: Any, fraction: float, seed: int) -> list[Split]:
    _validate_holdout_fraction(fraction)
    is_test, counts = np.empty(len(y), bool), np.floor(np.arange(len(y) + 1) * fraction + 0.5)
    # Evenly spaced positions in the stratified order take the same fraction of each class.
    is_test[_shuffle_rows(y, seed)] = np.diff(counts) > 0
    return [_split_by_mask(is_test)]


def make_time_split(times: Any, fraction: float = DEFAULT_HOLDOUT_FRACTION) -> list[Split]:
    """Hold out the latest `fraction` of the rows. Rows with equal `times` stay in one set."""
    times = as_series(times)
    _validate_holdout_fraction(fraction)
    if times.isna().any():
        raise DataError(f"cannot split by {times.name!r}: it has missing values")
    if times.dtype.kind not in "fiuM" and not getattr(times.dtype, "ordered", False):
        raise DataError(f"cannot split by {times.name!r}: it holds neither dates nor numbers")
    ranks = pd.factorize(times, sort=True)[0]
    first_test_rank = max(1, np.quantile(ranks, 1 - fraction, method="higher"))
    split = _split_by_mask(ranks >= first_test_rank)
    column = infer_column("time" if times.name is None else str(times.name), times)
    [start] = encode_column(column, times[ranks == first_test_rank].head(1))
    return [_AnnotatedPair(split, f"{column.name} >= {column.format_value(start)}")]


def describe_splits(splits: Sequence[Split | FittedFold]) -> str:
    """Return the validation method as text, such as "200 held-out rows (day >= 2024-05-01)"."""
    is_holdout, note = len(splits) == 1, _get_note(splits[0])
    method = (
        f"{len(splits[0][1]):,} held-out rows"
        if is_holdout
        else f"{len(splits)}-fold cross-validation"
    )
    return f"{method} ({note})" if note else method


def describe_given_rows(row_count: int) -> str:
    """Return the validation method as text for a fitted estimator that predicts all rows."""
    return f"{row_count:,} given rows"


def fit_folds(
    estimator: Any, X: Any, y: Any, splits: list[Split], sample_weight: Any = None
) -> Iterator[FittedFold]:
    """Yield, for each split, a clone of `estimator` fitted on the training rows, and the test rows.

    Training rows whose targets are all missing are dropped, as most estimators reject them.
    """
    has_target = as_target_frame(y).notna().to_numpy().any(axis=1)
    workers = WorkerPool(verbose=getattr(estimator, "verbose", 0))
    for split in workers.track_progress(splits, len(splits), "fold"):
        train, test = split
        if not len(rows := train[has_target[train]]):
            raise DataError("a training set has no row whose target is known")
        weights = {} if sample_weight is None else {"sample_weight": take_rows(sample_weight, rows)}
        fold_estimator = adapt_to_training_rows(clone(estimator), y, rows, sample_weight)
        fold_estimator.fit(take_rows(X, rows), take_rows(y, rows), **weights)
        yield _AnnotatedPair((fold_estimator, test), _get_note(split))


def _validate_groups(groups: Any, row_count: int) -> None:
    if isinstance(groups, str) or not isinstance(groups, Sized) or getattr(groups, "ndim", 1) != 1:
        raise ParameterError(f"groups must be one-dimensional; got a {type(groups).__name__}")
    if len(groups) != row_count:
        raise DataError(f"X has {row_count} rows, but groups has {len(groups)}")


def _validate_holdout_fraction(fraction: float) -> None:
    if not 0 < fraction < 1:
        raise ParameterError(f"the fraction to hold out must be in (0, 1); got {fraction}")


def _collect_splits(X: Any, y: Any, cv: Any, groups: Any) -> list[Split]:
    """Return the validated splits of a scikit-learn splitter or of an iterable of splits."""
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise ParameterError(f"cv must be 'auto', a number, a splitter or splits; got {cv!r}")
    if hasattr(cv, "split"):
        splits = list(cv.split(X, y, groups))
    else:
        validate_no_groups(groups)
        splits = list(cv)
    if not splits or not all(isinstance(split, Sized) and len(split) == 2 for split in splits):
        raise ParameterError("cv must give at least one pair of training rows and test rows")
    validated: list[Split] = []
    for split in splits:
        train, test = (validate_row_indices("cv", rows, len(y)) for rows in split)
        validated.append(_AnnotatedPair((train, test), _get_note(split)))
    return validated


def _shuffle_rows(y: Any, seed: int) -> Array:
    """Return the row indices, shuffled and grouped by class."""
    return shuffle_stratified(pd.factorize(as_series(y))[0], seed)


def _split_by_mask(is_test: Array) -> Split:
    if is_test.all() or not is_test.any():
        raise ParameterError("the split leaves no rows to train on, or none to test")
    return np.flatnonzero(~is_test), np.flatnonzero(is_test)
