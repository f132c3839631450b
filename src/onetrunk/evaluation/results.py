"""The metrics, tables and curves of a classifier of one target."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_curve

from onetrunk.evaluation.metrics import (
    TargetPredictions,
    compute_metrics,
    compute_weighted_mean,
    count_class_outcomes,
    get_trunk_metric_names,
)
from onetrunk.exceptions import OnetrunkError, ParameterError
from onetrunk.model.decision_rule import CUTOFF_TOLERANCE
from onetrunk.utils.formatting import format_names
from onetrunk.utils.param_validation import number_constraint, validate_parameter
from onetrunk.utils.typing import Array

_REPORTED_METRICS = (
    "accuracy",
    "baseline",
    "auc",
    "kappa",
    "log_loss",
    "baseline_log_loss",
    "brier",
)
_MAX_PRINTED_IMPORTANCES = 10
_MAX_RARE_BASE_RATE = 0.25  # the argmax seldom selects a class this rare
_PROBABILITY = number_constraint("a number from 0 to 1", lambda value: 0 <= value <= 1)


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The result of `evaluate` for a classifier of one target.

    `print` shows the metrics and tables, and `to_dict` returns the same data. The arrays hold the
    test rows that have a class and a positive weight, in the order of the folds.

    Attributes
    ----------
    classes : list of str
        The estimator's classes, followed by those that occur only in `y`.
    actual : ndarray of shape (n_samples,)
        The true classes, as indices into `classes`.
    predicted : ndarray of shape (n_samples,)
        The predicted classes, as indices into `classes`.
    probabilities : ndarray of shape (n_samples, n_classes) or None
        None if the estimator has no `predict_proba`.
    weights : ndarray of shape (n_samples,)
        The sample weights.
    rows : ndarray of shape (n_samples,)
        The index in `X` of each prediction.
    method : str
        The validation method, such as "5-fold cross-validation".
    positive : int or None
        The index of the estimator's positive class, if it has one.
    cutoff : float or None
        The mean over the folds of the estimator's probability cutoff, if it has one.
    importances : Series or None
        The mean over the folds of the feature importances.
    trunk_predicted : ndarray of shape (n_samples,) or None
        The classes that the trunk alone predicts, if the estimator has a trunk with a split.

    Examples
    --------
    >>> import onetrunk
    >>> X = onetrunk.read_table("examples/credit.csv")
    >>> y = X.pop("class")
    >>> result = onetrunk.evaluate(onetrunk.C45Classifier(), X, y, cv=3)
    >>> result.per_class()["rows"].to_dict()
    {'bad': 300, 'good': 700}
    >>> result.roc("bad").columns.tolist()
    ['false_positive_rate', 'true_positive_rate']
    """

    classes: list[str]
    actual: Array
    predicted: Array
    probabilities: Array | None
    weights: Array
    rows: Array
    method: str
    positive: int | None = None
    cutoff: float | None = None
    importances: pd.Series | None = None
    trunk_predicted: Array | None = None

    @cached_property
    def _predictions(self) -> TargetPredictions:
        return TargetPredictions(
            self.classes,
            self.rows,
            self.weights,
            self.actual,
            self.predicted,
            self.probabilities,
            self.trunk_predicted,
        )

    def confusion(self) -> pd.DataFrame:
        """Compute the confusion matrix.

        Returns
        -------
        DataFrame
            The sum of the sample weights, by true class (rows) and predicted class (columns).
        """
        class_count = len(self.classes)
        pair_indices = self.actual * class_count + self.predicted
        counts = np.bincount(pair_indices, self.weights, class_count**2).reshape(class_count, -1)
        counts = counts.astype(int) if (self.weights % 1 == 0).all() else counts
        index, columns = (pd.Index(self.classes, name=name) for name in ("actual", "predicted"))
        return pd.DataFrame(counts, index, columns)

    def per_class(self) -> pd.DataFrame:
        """Compute the metrics of each class.

        Returns
        -------
        DataFrame
            The columns `rows`, `precision`, `recall` and `f1`, by class. NaN where undefined.
        """
        true_weights, predicted_weights, correct_weights = count_class_outcomes(self._predictions)
        denominators = {
            "precision": predicted_weights,
            "recall": true_weights,
            "f1": (predicted_weights + true_weights) / 2,
        }
        columns = {"rows": self.confusion().sum(axis=1).to_numpy()} | {
            name: correct_weights / np.where(denominator > 0, denominator, np.nan)
            for name, denominator in denominators.items()
        }
        return pd.DataFrame(columns, pd.Index(self.classes, name="class"))

    def auc(self) -> float:
        """Compute the area under the ROC curve.

        Returns
        -------
        float
            The mean one-vs-rest AUC of the classes that occur. NaN if there is only one, or if
            there are no probabilities.
        """
        return compute_metrics(self._predictions, ["auc"])["auc"]

    def scores(self) -> dict[str, float]:
        """Compute the overall metrics.

        Returns
        -------
        dict
            `accuracy`, `baseline` (the accuracy of always predicting the majority class), `auc`,
            `kappa`, `log_loss`, `baseline_log_loss` (that of always predicting the class
            frequencies), `brier`, and the entries of `trunk_scores`. `log_loss` clips
            probabilities at the float64 machine epsilon, as scikit-learn does.
        """
        return compute_metrics(self._predictions, _REPORTED_METRICS) | self.trunk_scores()

    def trunk_scores(self) -> dict[str, float]:
        """Compute the metrics of the trunk alone.

        Returns
        -------
        dict
            `trunk_accuracy`, and `fidelity`: the fraction of rows on which the model agrees with
            its trunk. Empty if the model has no trunk, or its trunk has no split.
        """
        return compute_metrics(self._predictions, get_trunk_metric_names(self._predictions))

    def cutoff_scores(
        self, cutoff: float | None = None, code: int | str | None = None
    ) -> dict[str, float]:
        """Compute the result of flagging the rows whose probability of a class reaches a cutoff.

        Parameters
        ----------
        cutoff : float, default=None
            A probability from 0 to 1. The default is the base rate of the class.
        code : int or str, default=None
            The class, as in `roc`.

        Returns
        -------
        dict
            `base_rate`, the class's fraction of the rows; `cutoff`; `flagged`, the fraction of the
            rows that reach it; and the `recall` and `precision` of those rows. NaN where undefined.
        """
        validate_parameter("cutoff", cutoff, None, _PROBABILITY)
        is_member, probabilities = self._select_class(code)
        base_rate = compute_weighted_mean(is_member, self.weights)
        cutoff = base_rate if cutoff is None else float(cutoff)
        is_flagged = probabilities >= cutoff - CUTOFF_TOLERANCE
        return {
            "base_rate": base_rate,
            "cutoff": cutoff,
            "flagged": compute_weighted_mean(is_flagged, self.weights),
            "recall": compute_weighted_mean(is_flagged, self.weights * is_member),
            "precision": compute_weighted_mean(is_member, self.weights * is_flagged),
        }

    def roc(self, code: int | str | None = None) -> pd.DataFrame:
        """Compute the ROC curve of one class against the rest.

        Parameters
        ----------
        code : int or str, default=None
            The class: an index into `classes`, or its name. The default is the positive class, or
            else the rarer of two classes. Required with more classes and no positive class.

        Returns
        -------
        DataFrame
            The columns `false_positive_rate` and `true_positive_rate`.
        """
        is_member, probabilities = self._select_class(code)
        false_rates, true_rates, _ = roc_curve(is_member, probabilities, sample_weight=self.weights)
        return pd.DataFrame({"false_positive_rate": false_rates, "true_positive_rate": true_rates})

    def gains(self, code: int | str | None = None) -> pd.DataFrame:
        """Compute the cumulative gains curve of one class.

        Parameters
        ----------
        code : int or str, default=None
            The class, as in `roc`.

        Returns
        -------
        DataFrame
            `taken` is a fraction of all rows, in descending order of probability, and `found` is
            the fraction of the class that they contain.
        """
        is_member, probabilities = self._select_class(code)
        _, ranks = np.unique(-probabilities, return_inverse=True)
        taken, found = (
            np.cumsum([0, *np.bincount(ranks, weights)])
            for weights in (self.weights, self.weights * is_member)
        )
        return pd.DataFrame({"taken": taken / taken[-1], "found": found / (found[-1] or np.nan)})

    def deciles(self, code: int | str | None = None) -> pd.DataFrame:
        """Compute the gain and lift of one class, by decile of its probability.

        Parameters
        ----------
        code : int or str, default=None
            The class, as in `roc`.

        Returns
        -------
        DataFrame
            The cumulative `gain` and each decile's `lift`. Ties are interpolated linearly.
        """
        curve = self.gains(code)
        gains = np.interp(np.linspace(0, 1, 11), curve["taken"], curve["found"])
        columns = {"gain": gains[1:], "lift": 10 * np.diff(gains)}
        return pd.DataFrame(columns, pd.RangeIndex(1, 11, name="decile"))

    def calibration(self) -> pd.DataFrame:
        """Compute the calibration table of the positive class, or else of the predicted class.

        Returns
        -------
        DataFrame
            For each non-empty probability bin of width 0.1: its `rows`, the mean `predicted`
            probability and the `observed` frequency.
        """
        codes = self.predicted if self.positive is None else self.positive
        probabilities = self._get_probabilities()[np.arange(len(self.actual)), codes]
        bins = np.minimum((probabilities * 10).astype(int), 9)
        rows, predicted, observed = (
            np.bincount(bins, self.weights * values, 10)
            for values in (1, probabilities, self.actual == codes)
        )
        index = pd.Index([f"{n / 10:.1f}-{(n + 1) / 10:.1f}" for n in range(10)], name="band")
        table = pd.DataFrame({"rows": rows, "predicted": predicted, "observed": observed}, index)
        table[["predicted", "observed"]] /= np.where(rows > 0, rows, 1)[:, None]
        return table[rows > 0]

    def tables(self) -> dict[str, pd.DataFrame]:
        """Compute all tables that apply to the estimator.

        Returns
        -------
        dict of DataFrame
            "classes" and "confusion"; "calibration" if there are probabilities; "deciles" if there
            is a positive class; and "importances" if they are known.
        """
        tables = {"classes": self.per_class(), "confusion": self.confusion()}
        if self.probabilities is not None:
            tables["calibration"] = self.calibration()
        if self.positive is not None:
            tables["deciles"] = self.deciles()
        if self.importances is not None:
            ranked = self.importances.sort_values(ascending=False, kind="stable")
            tables["importances"] = ranked.rename_axis("column").to_frame("importance")
        return tables

    def to_dict(self) -> dict[str, Any]:
        """Return the metrics and tables as built-in types.

        Returns
        -------
        dict
            "method", "positive_class", "cutoff", and the entries of `scores` and `tables`. With a
            positive class, "base_rate_cutoff" has the result of `cutoff_scores()`.
        """
        positive_class = None if self.positive is None else self.classes[self.positive]
        header = {"method": self.method, "positive_class": positive_class, "cutoff": self.cutoff}
        tables = {name: table.to_dict("index") for name, table in self.tables().items()}
        cutoffs = {} if self.positive is None else {"base_rate_cutoff": self.cutoff_scores()}
        return header | self.scores() | cutoffs | tables

    def summary(self) -> str:
        """Format the main metrics.

        Returns
        -------
        str
            The accuracy and the log loss with their baselines, the AUC, each class's recall, the
            trunk's metrics, and the cutoff. For a rare positive class without a cutoff, the result
            of a cutoff at its base rate.
        """
        metrics, recalls = self.scores(), self.per_class()["recall"].dropna()
        lines = [
            f"Scores on {self.method}",
            f"  accuracy  {metrics['accuracy']:.1%}  (majority baseline {metrics['baseline']:.1%})",
        ]
        if self.probabilities is not None:
            lines.append(f"  AUC       {metrics['auc']:.3f}")
            lines.append(
                f"  log loss  {metrics['log_loss']:.3f}  "
                f"(base rate {metrics['baseline_log_loss']:.3f}; lower is better)"
            )
        lines.append("  recall    " + ", ".join(f"{n} {r:.1%}" for n, r in recalls.items()))
        if self.trunk_predicted is not None:
            lines.append(
                f"  trunk     {metrics['trunk_accuracy']:.1%} accurate alone; "
                f"the model agrees with it on {metrics['fidelity']:.1%} of the rows"
            )
        if self.cutoff is not None and self.positive is not None:
            positive_class = self.classes[self.positive]
            lines.append(f"  cutoff    {positive_class} from a probability of {self.cutoff:.3g}")
        elif self.positive is not None and len(self.classes) == 2:
            lines += self._describe_rare_class(self.classes[self.positive])
        return "\n".join(lines)

    def _describe_rare_class(self, name: str) -> list[str]:
        """Return lines on a cutoff at the base rate of the class `name`, if that class is rare."""
        scores = self.cutoff_scores(code=name)
        if not (0 < scores["base_rate"] <= _MAX_RARE_BASE_RATE and scores["flagged"]):
            return []
        return [
            f"  rare      {name} is {100 * scores['base_rate']:.3g}% of the rows; "
            f"a cutoff of {scores['cutoff']:.3g} would flag {scores['flagged']:.1%} of the rows,",
            f"            with recall {scores['recall']:.1%} "
            f"and precision {scores['precision']:.1%}",
        ]

    def __str__(self) -> str:
        metrics, tables = self.scores(), self.tables()
        lines = [self.summary(), f"  kappa     {metrics['kappa']:.3f}"]
        if self.probabilities is not None:
            lines.append(f"  Brier     {metrics['brier']:.3f}")
        class_name = "the predicted class" if self.positive is None else self.classes[self.positive]
        titles = {
            "classes": "Classes",
            "confusion": "Confusion matrix",
            "calibration": f"Calibration, for {class_name}",
            "deciles": f"Gain and lift, for {class_name}",
            "importances": "The most important columns",
        }
        if (ranked := tables.get("importances")) is not None:
            tables["importances"] = ranked[ranked["importance"] > 0].head(_MAX_PRINTED_IMPORTANCES)
        sections = [f"{titles[name]}\n{format_table(t)}" for name, t in tables.items() if len(t)]
        return "\n\n".join(["\n".join(lines), *sections])

    def __repr__(self) -> str:
        return self.summary()

    def _get_probabilities(self) -> Array:
        if self.probabilities is None:
            raise OnetrunkError("this requires probabilities; the estimator has no predict_proba")
        return self.probabilities

    def _select_class(self, code: int | str | None) -> tuple[Array, Array]:
        """Return whether each row belongs to the class `code`, and its probability of that."""
        probabilities, class_count = self._get_probabilities(), len(self.classes)
        if code is None and self.positive is not None:
            index = self.positive
        elif code is None and class_count == 2:
            class_weights = np.bincount(self.actual, self.weights, 2)
            index = int(class_weights[1] <= class_weights[0])  # the second on a tie, as in `fit`
        elif isinstance(code, str) and code in self.classes:
            index = self.classes.index(code)
        elif isinstance(code, Integral) and 0 <= int(code) < class_count:
            index = int(code)
        else:
            raise ParameterError(
                f"code must be one of the classes {format_names(self.classes)}, or its index; "
                f"got {code!r}"
            )
        return self.actual == index, probabilities[:, index]


def format_table(table: pd.DataFrame) -> str:
    """Format `table` as indented text, with three decimals except for counts."""
    if table.columns.name is None:
        table = table.rename_axis(index=None, columns=table.index.name)
    text = table.to_string(
        float_format=lambda x: f"{x:.0f}" if x % 1 == 0 and x > 1 else f"{x:.3f}", na_rep="-"
    )
    return "\n".join(f"  {line.rstrip()}" for line in text.splitlines())
