"""Cross-validate a model with a trunk at several trunk sizes."""

from collections.abc import Callable, Iterable, Iterator
from itertools import count
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier

from onetrunk.data.encoding import as_tabular, take_rows
from onetrunk.engine.prediction.predictor import find_terminal_nodes
from onetrunk.engine.tree.topology import compute_depths
from onetrunk.estimators.base import TabularEstimator
from onetrunk.estimators.ensemble.trunk_size import get_readable_trunk_sizes
from onetrunk.estimators.scorecard_base import BaseScorecard
from onetrunk.evaluation.metrics import (
    METRICS,
    TargetPredictions,
    compute_absolute_errors,
    compute_auc_and_error,
    compute_log_losses,
    compute_row_fidelities,
    compute_squared_errors,
    is_correct,
)
from onetrunk.evaluation.out_of_fold import TrueTargets, count_trunk_splits, predict_out_of_fold
from onetrunk.evaluation.splitters import (
    FittedFold,
    describe_splits,
    fit_folds,
    make_splits,
    validate_lengths,
)
from onetrunk.exceptions import DataError, ParameterError
from onetrunk.utils.formatting import format_option
from onetrunk.utils.param_validation import FRACTION, integer_range
from onetrunk.utils.statistics import compute_mean_and_error, find_last_within_error
from onetrunk.utils.typing import Array

type _SizeRows = dict[int | str, dict[str, float]]  # the rows of the table, by trunk size

_FULL_TREE_FRACTION = 1.0


def tradeoff(
    model: Any,
    X: Any,
    y: Any,
    *,
    sizes: Iterable[float] | None = None,
    cv: Any = "auto",
    groups: Any = None,
    sample_weight: Any = None,
    random_state: int = 0,
) -> pd.DataFrame:
    """Cross-validate a model at several trunk sizes, on the same folds.

    The whole model is refitted on each training set.

    Parameters
    ----------
    model : estimator
        An estimator with a `trunk_size` parameter and `trunk=None`, such as a scorecard,
        `TrunkForestClassifier` or `PCTBaggingClassifier`.
    X : DataFrame or array-like of shape (n_samples, n_features)
        The input rows.
    y : array-like of shape (n_samples,)
        The true values.
    sizes : iterable of int or float, default=None
        The values of `trunk_size`. The default runs from 0 to the full tree, "100%"; for a
        scorecard, up to 8 or until the trunk stops growing.
    cv : int, float, "auto", splitter or list of splits, default="auto"
        As in `evaluate`.
    groups : array-like of shape (n_samples,), default=None
        Rows with equal values are never divided between a training set and its test set.
    sample_weight : array-like of shape (n_samples,), default=None
        The row weights, for fitting and for the metrics.
    random_state : int, default=0
        The seed of the fold assignment, and of `model` if its own `random_state` is None.

    Returns
    -------
    DataFrame
        A row for each trunk size. `tests` is the trunk's mean number of splits. `accuracy` and
        `auc` (`rmse` and `mae` for a regressor), `fidelity` (the agreement of the model with
        its trunk) and `length` (the number of splits on a row's path through the trunk) each have
        a standard error in `<name>_se`. `chosen` marks the largest readable size whose accuracy or
        RMSE is within one standard error of the best readable size's. A scorecard also has its mean
        number of `lines`, and `log_loss` for classes. Its `chosen` size is the smallest whose log
        loss or RMSE is within one standard error of the best. Trunk boosting counts as a scorecard.

    Examples
    --------
    >>> import onetrunk
    >>> X = onetrunk.read_table("examples/credit.csv")
    >>> y = X.pop("class")
    >>> model = onetrunk.PCTBaggingClassifier(n_estimators=5)
    >>> onetrunk.tradeoff(model, X, y, sizes=[0, 3], cv=2)["tests"].to_dict()
    {0: 0.0, 3: 3.0}
    """
    _validate_estimator(model)
    is_scorecard = isinstance(model, BaseScorecard)
    weights, X = validate_lengths(X, y, sample_weight), as_tabular(X)
    targets = TrueTargets.from_labels(y, weights, is_classification=is_classifier(model))
    is_regression = not targets.is_classification
    splits = make_splits(X, y, cv, groups, random_state, is_regression=is_regression)
    seed = random_state if model.random_state is None else model.random_state

    def evaluate_size(size: float) -> dict[str, float]:
        estimator = clone(model).set_params(trunk_size=size, random_state=seed)
        return _evaluate_trunks(list(fit_folds(estimator, X, y, splits, weights)), X, targets)

    if sizes is not None:
        rows = {
            _format_size(size): evaluate_size(size)
            for size in _validate_sizes(sizes, not is_scorecard)
        }
    elif is_scorecard:
        rows = _evaluate_scorecard_sizes(evaluate_size)
    else:
        rows = _evaluate_ensemble_sizes(evaluate_size, model.priority)
    table = pd.DataFrame(rows.values(), pd.Index(rows, object, name="trunk_size"))
    if is_scorecard:  # each split adds lines, so it has to earn them
        metric_name, candidates = "log_loss", sorted(rows, reverse=True)
    else:
        readable_sizes = get_readable_trunk_sizes(model.priority)
        metric_name, candidates = "accuracy", [size for size in readable_sizes if size in rows]
    table["chosen"] = False
    if candidates:
        metric = METRICS["rmse" if is_regression else metric_name]
        values, errors = table.loc[candidates, [metric.name, f"{metric.name}_se"]].to_numpy().T
        scores = values if metric.greater_is_better else -values
        table["chosen"] = table.index == candidates[find_last_within_error(scores, errors)]
    table.attrs["method"] = describe_splits(splits)
    return table


def _evaluate_ensemble_sizes(
    evaluate_size: Callable[[float], dict[str, float]], priority: str
) -> _SizeRows:
    """Evaluate the default sizes that are smaller than the full tree, and the full tree."""
    rows: _SizeRows = {}
    full_tree_row = evaluate_size(_FULL_TREE_FRACTION)
    max_split_count = full_tree_row["tests"]
    for size in _generate_default_sizes(priority):
        if size >= max_split_count or (row := evaluate_size(size))["tests"] >= max_split_count:
            break
        rows[size] = row
    return rows | {_format_size(_FULL_TREE_FRACTION): full_tree_row}


def _evaluate_scorecard_sizes(evaluate_size: Callable[[float], dict[str, float]]) -> _SizeRows:
    """Evaluate the readable sizes, up to the first at which no fold's trunk grows."""
    rows: _SizeRows = {}
    previous_split_count = -1.0
    for size in get_readable_trunk_sizes("size"):
        rows[size] = evaluate_size(size)
        if rows[size]["tests"] <= previous_split_count:
            break
        previous_split_count = rows[size]["tests"]
    return rows


def _validate_estimator(model: Any) -> None:
    if not (isinstance(model, TabularEstimator) and "trunk_size" in model.get_params()):
        raise ParameterError(
            f"a {type(model).__name__} has no trunk to vary: "
            "use a scorecard, trunk boosting, PCTBagging or the trunk forest"
        )
    if getattr(model, "init", None) == "constant":
        raise ParameterError("init='constant' fits no trunk: set init='scorecard' to compare sizes")
    if model.trunk is not None:
        raise ParameterError("a given trunk has a fixed size: set trunk=None to compare sizes")


def _validate_sizes(sizes: Any, allows_fractions: bool) -> list[float]:
    values = list(sizes) if isinstance(sizes, Iterable) else []
    constraints = [integer_range(0), FRACTION] if allows_fractions else [integer_range(0)]
    if not (values and all(any(c.predicate(size) for c in constraints) for size in values)):
        alternative = "or fractions" if allows_fractions else "for a scorecard"
        raise ParameterError(
            f"{format_option('sizes')} must list non-negative integers {alternative}; got {sizes!r}"
        )
    return values


def _format_size(size: float) -> int | str:
    """Return the index label of `size`. A fraction is a percentage, since 1 equals 1.0 as a key."""
    return int(size) if isinstance(size, Integral) else f"{100 * size:g}%"


def _generate_default_sizes(priority: str) -> Iterator[int]:
    """Yield the readable sizes, and then an unbounded geometric sequence."""
    yield from (readable_sizes := get_readable_trunk_sizes(priority))
    factor = 2 if priority == "level" else 4
    yield from (readable_sizes[-1] * factor**power for power in count(1))


def _evaluate_trunks(folds: list[FittedFold], X: Any, targets: TrueTargets) -> dict[str, float]:
    """Return the table row of one trunk size."""
    [predictions] = predict_out_of_fold(folds, X, targets, min_trunk_splits=0).by_target
    if not predictions.weights.any():
        raise DataError("no test row has both a target value and a positive sample weight")
    lengths = [_compute_path_lengths(estimator, take_rows(X, rows)) for estimator, rows in folds]
    cards = [card for estimator, _ in folds if (card := estimator.model_.printed_scorecard)]
    estimates = _estimate_metrics(predictions.drop_zero_weight_rows(), bool(cards)) | {
        "length": compute_mean_and_error(np.concatenate(lengths), targets.weights[predictions.rows])
    }
    row = {"tests": float(np.mean([count_trunk_splits(estimator) for estimator, _ in folds]))}
    if cards:
        row["lines"] = float(np.mean([card.compute_measures()["NumLines"] for card in cards]))
    for name, (value, error) in estimates.items():
        row |= {name: value, f"{name}_se": error}
    return row


def _estimate_metrics(
    predictions: TargetPredictions, include_log_loss: bool
) -> dict[str, tuple[float, float]]:
    """Return the value and the standard error of each metric."""
    weights = predictions.weights
    if predictions.classes is None:
        mse, mse_error = compute_mean_and_error(compute_squared_errors(predictions), weights)
        rmse = mse**0.5
        estimates = {
            "rmse": (rmse, mse_error / (2 * rmse) if rmse else 0.0),  # by the delta method
            "mae": compute_mean_and_error(compute_absolute_errors(predictions), weights),
        }
    else:
        estimates = {
            "accuracy": compute_mean_and_error(is_correct(predictions), weights),
            "auc": compute_auc_and_error(predictions),
        }
        if include_log_loss:
            estimates["log_loss"] = compute_mean_and_error(compute_log_losses(predictions), weights)
    estimates["fidelity"] = compute_mean_and_error(compute_row_fidelities(predictions), weights)
    return estimates


def _compute_path_lengths(estimator: Any, X: Any) -> Array:
    """Return the number of trunk splits that each row of `X` reaches."""
    nodes = estimator.model_.trunk.nodes
    terminal_nodes = find_terminal_nodes(nodes, estimator.encode(X))
    # A row that a missing value stops at a split has reached that split too.
    return compute_depths(nodes)[terminal_nodes] + (nodes["child_count"][terminal_nodes] > 0)
