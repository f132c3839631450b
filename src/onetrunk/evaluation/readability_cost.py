"""Compare a scorecard's held-out loss with that of trunk boosting, at a bounded cost."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
from sklearn.base import is_classifier

from onetrunk.data.encoding import as_tabular
from onetrunk.estimators.ensemble.trunk_boosting import (
    TrunkBoostingClassifier,
    TrunkBoostingRegressor,
)
from onetrunk.estimators.scorecard import ScorecardFit
from onetrunk.evaluation.metrics import compute_log_losses, compute_squared_errors
from onetrunk.evaluation.out_of_fold import TrueTargets, predict_out_of_fold
from onetrunk.evaluation.splitters import (
    FittedFold,
    Split,
    fit_folds,
    make_splits,
    validate_lengths,
)
from onetrunk.exceptions import DataError, ParameterError
from onetrunk.model.rendering.display_format import format_significant
from onetrunk.utils.statistics import compute_mean_and_error, shuffle_stratified
from onetrunk.utils.typing import Array

# A boosting round costs about outputs x (rows + _OVERHEAD_ROWS) x (columns + _OVERHEAD_COLUMNS).
# The overheads are a tree's split search, and a row's gradient and partitioning.
MAX_WORK = 2_500_000  # of one round, summed over the folds
_OVERHEAD_ROWS, _OVERHEAD_COLUMNS = 4000, 10
_MIN_SAMPLE_ROWS = 5000  # on fewer rows, the comparison says little about a large table
_SIGNIFICANT_ERROR_COUNT = 2
# These only make a card easier to read, so they are part of the cost that is measured.
_SHAPE_PARAMETERS = ("trunk", "trunk_size", "max_lines", "max_interactions", "bin_edges")


@dataclass(frozen=True)
class ReadabilityCost:
    """The result of `measure_readability_cost`. `print` shows it as a sentence.

    Attributes
    ----------
    metric : str
        "log_loss" or "rmse".
    scorecard_loss : float
        The scorecard's `metric` on the held-out rows.
    boosting_loss : float
        That of trunk boosting, on the same rows.
    reduction : float
        `1 - boosting_loss / scorecard_loss`, which is negative if the scorecard is better.
    standard_error : float
        The standard error of `reduction`, from the paired losses of the rows.
    note : str
        What was omitted to bound the time: folds, rows or boosting rounds. Empty if nothing was.
    """

    metric: str
    scorecard_loss: float
    boosting_loss: float
    reduction: float
    standard_error: float
    note: str = ""

    @property
    def better_model(self) -> Literal["scorecard", "boosting"] | None:
        """The model with the lower loss; None if `reduction` is within two standard errors of 0."""
        if abs(self.reduction) <= _SIGNIFICANT_ERROR_COUNT * self.standard_error:
            return None
        return "boosting" if self.reduction > 0 else "scorecard"

    def to_dict(self) -> dict[str, Any]:
        """Return the comparison as built-in types.

        Returns
        -------
        dict
            The attributes, "better_model", and the sentence as "summary".
        """
        return asdict(self) | {"better_model": self.better_model, "summary": str(self)}

    def __str__(self) -> str:
        name = {"log_loss": "log loss", "rmse": "RMSE"}[self.metric]
        verb = "lower" if self.reduction >= 0 else "raise"
        change = f"{verb} {name} by {abs(self.reduction):.1%} ± {self.standard_error:.1%}"
        if self.reduction < -1:
            change = f"more than double {name}"
        verdict = {
            "boosting": "a real difference",
            "scorecard": "the scorecard is better",
            None: "within noise",
        }[self.better_model]
        before, after = map(format_significant, (self.scorecard_loss, self.boosting_loss))
        return f"A black box would {change} ({before} to {after}): {verdict}. {self.note}".rstrip()


def measure_readability_cost(
    model: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = "auto",
    groups: Any = None,
    sample_weight: Any = None,
    random_state: int = 0,
    folds: Sequence[FittedFold] | None = None,
) -> ReadabilityCost:
    """Measure how much lower the loss of trunk boosting is than a scorecard's, on the same folds.

    Trunk boosting gets the scorecard's parameters, except for those that limit or fix its lines.
    To bound the time, a large table uses fewer folds, and then a sample of one fold's rows, on
    which both models are fitted. With very many classes or columns, there are also fewer boosting
    rounds. A sample and fewer rounds tend to favor the scorecard.

    Parameters
    ----------
    model : TrunkScorecardClassifier or TrunkScorecardRegressor
        The scorecard, of which clones are fitted.
    X : DataFrame or array-like of shape (n_samples, n_features)
        The input rows.
    y : array-like of shape (n_samples,)
        The true values.
    cv : int, float, "auto", splitter or list of splits, default="auto"
        As in `evaluate`.
    groups : array-like of shape (n_samples,), default=None
        Rows with equal values are never divided between a training set and its test set.
    sample_weight : array-like of shape (n_samples,), default=None
        The row weights, for fitting and for the losses.
    random_state : int, default=0
        The seed of the folds and the sample, and of the trees if `model` has no `random_state`.
    folds : sequence of (estimator, ndarray), default=None
        For each split of `cv`, a clone of `model` that is already fitted, and its test rows.

    Returns
    -------
    ReadabilityCost
        Both losses, and their relative difference with its standard error.

    Examples
    --------
    >>> import onetrunk
    >>> X = onetrunk.read_table("examples/credit.csv")
    >>> y = X.pop("class")
    >>> print(onetrunk.measure_readability_cost(onetrunk.TrunkScorecardClassifier(), X, y, cv=2))
    A black box would ... log loss by ...% ± ...% ...
    """
    if not isinstance(model, ScorecardFit):
        raise ParameterError(f"model must be a scorecard; got a {type(model).__name__}")
    weights, X = validate_lengths(X, y, sample_weight), as_tabular(X)
    targets = TrueTargets.from_labels(y, weights, is_classification=is_classifier(model))
    is_regression = not targets.is_classification
    all_splits = make_splits(X, y, cv, groups, random_state, is_regression=is_regression)
    class_count = len(targets.columns[0].categories)
    row_work = (class_count if class_count > 2 else 1) * (X.shape[1] + _OVERHEAD_COLUMNS)
    splits = _select_folds(all_splits, MAX_WORK // row_work)
    note = ""
    if len(splits) < len(all_splits):
        note = f"To save time, both were scored on {len(splits)} of the {len(all_splits)} folds."
    max_rows = max(_MIN_SAMPLE_ROWS, MAX_WORK // row_work - _OVERHEAD_ROWS)
    if max(map(len, splits[0])) > max_rows:
        train, test = (_sample_rows(rows, max_rows, targets, random_state) for rows in splits[0])
        splits, folds = [(train, test)], None
        note = (
            f"To save time, both were fitted on a sample of {len(train):,} rows and scored on "
            f"{len(test):,} others."
        )
    work = row_work * sum(len(train) + _OVERHEAD_ROWS for train, _ in splits)
    if (excess_factor := max(1, round(work / MAX_WORK))) > 1:
        note = f"{note} The black box had fewer rounds than usual, and may do better.".lstrip()
    boosting = _create_boosting(model, random_state, excess_factor)
    card_folds = folds[: len(splits)] if folds else fit_folds(model, X, y, splits, weights)
    card_losses, rows = _compute_row_losses(card_folds, X, targets)
    boosting_folds = fit_folds(boosting, X, y, splits, weights)
    boosting_losses, boosting_rows = _compute_row_losses(boosting_folds, X, targets)
    if not np.array_equal(rows, boosting_rows):
        raise ParameterError("folds must have the test rows of the splits of cv, in the same order")
    estimates = _compare_losses(card_losses, boosting_losses, targets.weights[rows], is_regression)
    return ReadabilityCost("rmse" if is_regression else "log_loss", *estimates, note)


def _select_folds(splits: list[Split], max_rows: int) -> list[Split]:
    """Return the leading splits whose training sets total at most `max_rows`; at least one."""
    totals = np.cumsum([len(train) + _OVERHEAD_ROWS for train, _ in splits])
    return splits[: max(1, int(np.count_nonzero(totals <= max_rows)))]


def _sample_rows(rows: Array, count: int, targets: TrueTargets, seed: int) -> Array:
    """Return about `count` of the `rows` that have a target and a weight, with every class."""
    rows = rows[targets.value_weights[rows, 0] > 0]
    if len(rows) <= count:
        return rows
    strata = targets.values[rows, 0] if targets.is_classification else np.zeros(len(rows))
    order = shuffle_stratified(strata, seed)
    class_starts = np.unique(strata[order], return_index=True)[1]
    return np.sort(rows[order[np.union1d(np.arange(count) * len(rows) // count, class_starts)]])


def _create_boosting(scorecard: ScorecardFit, seed: int, excess_factor: int) -> Any:
    """Return trunk boosting, with fewer and longer steps if a round is `excess_factor` too slow."""
    boosting = TrunkBoostingClassifier() if is_classifier(scorecard) else TrunkBoostingRegressor()
    parameters = scorecard.get_params()
    return boosting.set_params(
        **{name: parameters[name] for name in parameters.keys() - _SHAPE_PARAMETERS}
    ).set_params(
        random_state=seed if scorecard.random_state is None else scorecard.random_state,
        n_estimators=max(30, round(boosting.n_estimators / excess_factor)),
        learning_rate=min(0.3, boosting.learning_rate * excess_factor**0.5),
    )


def _compute_row_losses(
    folds: Iterable[FittedFold], X: Any, targets: TrueTargets
) -> tuple[Array, Array]:
    """Return the log loss or the squared error of each scored row, and the rows' indices."""
    scored = predict_out_of_fold(folds, X, targets).by_target[0].drop_zero_weight_rows()
    if not len(scored.rows):
        raise DataError("no test row has both a target value and a positive sample weight")
    compute_losses = compute_log_losses if targets.is_classification else compute_squared_errors
    return compute_losses(scored), scored.rows


def _compare_losses(
    card_losses: Array, boosting_losses: Array, weights: Array, take_root: bool
) -> tuple[float, float, float, float]:
    """Return both metrics, their relative reduction, and its standard error by the delta method."""
    card_mean, boosting_mean = (
        float(np.average(losses, weights=weights)) for losses in (card_losses, boosting_losses)
    )
    exponent = 0.5 if take_root else 1
    metrics = card_mean**exponent, boosting_mean**exponent
    if not card_mean:
        return *metrics, -math.inf if boosting_mean else 0.0, 0.0
    ratio = boosting_mean / card_mean
    _, error = compute_mean_and_error((boosting_losses - ratio * card_losses) / card_mean, weights)
    slope = exponent * ratio ** (exponent - 1) if ratio else 0.0
    return *metrics, 1 - ratio**exponent, slope * error
