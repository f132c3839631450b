"""Compare the estimators of an experiment: against a baseline, and by rank over all datasets."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from onetrunk.exceptions import DataError, ParameterError
from onetrunk.experiments.comparison_tables import ComparisonFormatter, Section, format_sections
from onetrunk.experiments.result_columns import (
    GREATER_IS_BETTER,
    KEY_COLUMNS,
    ROW_COUNT_COLUMNS,
    SIZE_COLUMNS,
)
from onetrunk.experiments.results_store import read_results
from onetrunk.experiments.statistical_tests import (
    TIE_DECIMALS,
    compute_corrected_t_test,
    compute_friedman_test,
    compute_pairwise_wilcoxon_tests,
)
from onetrunk.utils.formatting import format_option
from onetrunk.utils.param_validation import BOOLEAN, OPEN_FRACTION, validate_parameter

_REQUIRED_COLUMNS = (*KEY_COLUMNS, *ROW_COUNT_COLUMNS, "error")


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The result of `compare`. `print` shows its tables, and `to_dict` returns the same data.

    Attributes
    ----------
    results : DataFrame
        The experiment's rows, without those of an estimator on a dataset where it failed a fit.
    dataset_names : list of str
        The rows of `means`, `deviations`, `p_values` and `verdicts`.
    estimator_names : list of str
        The columns of those frames.
    metric : str
        The compared column of `results`.
    greater_is_better : bool
        The direction of `metric`.
    baseline : str
        The estimator that the others are tested against.
    alpha : float
        The significance level.
    """

    results: pd.DataFrame
    dataset_names: list[str]
    estimator_names: list[str]
    metric: str
    greater_is_better: bool
    baseline: str
    alpha: float

    @cached_property
    def means(self) -> pd.DataFrame:
        """The mean of the metric over the folds."""
        return self._aggregate_folds(self.metric, "mean")

    @cached_property
    def deviations(self) -> pd.DataFrame:
        """The standard deviation of the metric over the folds."""
        return self._aggregate_folds(self.metric, "std")

    @property
    def p_values(self) -> pd.DataFrame:
        """The p-values of the corrected resampled t-test against the baseline."""
        return self._t_test_results[0]

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        """1 for a significant win over the baseline, -1 for a significant loss, 0 for a tie."""
        p_values, improvements = self._t_test_results
        return np.sign(improvements).where(p_values < self.alpha, 0).where(p_values.notna())

    @cached_property
    def complete_means(self) -> pd.DataFrame:
        """The rows of `means` that have no missing value. Only these datasets are ranked."""
        return self.means.dropna().round(TIE_DECIMALS)

    @cached_property
    def ranks(self) -> pd.Series:
        """Each estimator's mean rank over the datasets; 1 is best."""
        return self.complete_means.rank(axis=1, ascending=not self.greater_is_better).mean()

    @cached_property
    def friedman(self) -> float:
        """The p-value of Friedman's test of equal mean ranks."""
        return compute_friedman_test(self.complete_means)

    @cached_property
    def wilcoxon(self) -> pd.DataFrame:
        """Estimators x estimators: Wilcoxon p-values, Holm-corrected over all pairs."""
        return compute_pairwise_wilcoxon_tests(self.complete_means)

    def groups(self) -> list[list[str]]:
        """Find the groups of estimators that do not differ significantly.

        Returns
        -------
        list of list of str
            The maximal runs of two or more estimators, in rank order, in which Wilcoxon's test is
            significant for no pair.
        """
        order = self.ranks.sort_values(kind="stable").index
        is_significant = self.wilcoxon.loc[order, order].to_numpy() < self.alpha
        groups, previous_end = [], 0
        for start in range(len(order)):
            end = start + 1
            while end < len(order) and not is_significant[start:end, end].any():
                end += 1
            if end > max(previous_end, start + 1):
                groups.append(order[start:end].tolist())
                previous_end = end
        return groups

    def summary(self) -> pd.DataFrame:
        """Summarize each estimator over the datasets.

        Returns
        -------
        DataFrame
            The `mean` metric, the mean `rank`, the `wins`, `ties`, `losses` and `wilcoxon` p-value
            against the baseline, and the mean `NumInnerNodes` and `ExplanationLength`.
        """
        outcomes = {"wins": 1, "ties": 0, "losses": -1}
        return pd.DataFrame(
            {"mean": self.complete_means.mean(), "rank": self.ranks}
            | {name: (self.verdicts == verdict).sum() for name, verdict in outcomes.items()}
            | {"wilcoxon": self.wilcoxon[self.baseline]}
            | {
                name: self._aggregate_folds(name, "mean").loc[self.complete_means.index].mean()
                for name in SIZE_COLUMNS
                if name in self.results
            }
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the comparison as built-in types.

        Returns
        -------
        dict
            "metric", "baseline", "alpha" and "friedman", and the frames "summary", "means",
            "deviations", "p_values", "verdicts" and "wilcoxon" as dicts of rows.
        """
        frames = {
            "summary": self.summary(),
            "means": self.means,
            "deviations": self.deviations,
            "p_values": self.p_values,
            "verdicts": self.verdicts,
            "wilcoxon": self.wilcoxon,
        }
        return {
            "metric": self.metric,
            "baseline": self.baseline,
            "alpha": self.alpha,
            "friedman": self.friedman,
        } | {name: frame.to_dict("index") for name, frame in frames.items()}

    def to_sections(self) -> list[Section]:
        """Format the comparison as tables of text.

        Returns
        -------
        list of Section
            The title, rows and notes of the tables by dataset, and then of the summary.
        """
        return ComparisonFormatter(
            self.means,
            self.deviations,
            self.verdicts,
            self.summary(),
            self.metric,
            self.baseline,
            self.alpha,
            self.friedman,
        ).make_sections()

    def __repr__(self) -> str:
        return format_sections(self.to_sections())

    def _aggregate_folds(self, column: str, statistic: str) -> pd.DataFrame:
        table = self.results.groupby(["data", "learner"])[column].agg(statistic).unstack()
        return table.reindex(index=self.dataset_names, columns=self.estimator_names)

    @cached_property
    def _t_test_results(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The p-values and mean improvements against the baseline, on the folds that both have."""
        p_values, improvements = self.means * np.nan, self.means * np.nan
        sign = 1 if self.greater_is_better else -1
        for dataset, rows in self.results.groupby("data"):
            test_ratio = rows["test_rows"].sum() / rows["train_rows"].sum()
            folds = rows.pivot(index=["repeat", "fold"], columns="learner", values=self.metric)
            folds = folds.reindex(columns=self.estimator_names)
            for name, values in folds.drop(columns=self.baseline).items():
                differences = (values - folds[self.baseline]).dropna()
                p_value = compute_corrected_t_test(differences.to_numpy(), test_ratio)
                p_values.loc[dataset, name] = p_value
                improvements.loc[dataset, name] = sign * differences.mean()
        return p_values, improvements


def select_baseline(baseline: str | None, learners: list[str]) -> str:
    """Return `baseline` if it is one of `learners`, or the first of them if it is None."""
    if baseline is not None and baseline not in learners:
        raise ParameterError(f"the baseline {baseline!r} is not one of {', '.join(learners)}")
    return learners[0] if baseline is None else baseline


def validate_alpha(alpha: float) -> None:
    validate_parameter("alpha", alpha, OPEN_FRACTION)


def compare(
    results: pd.DataFrame | str | os.PathLike[str],
    metric: str = "accuracy",
    *,
    baseline: str | None = None,
    alpha: float = 0.05,
    greater_is_better: bool | None = None,
) -> Comparison:
    """Compare the estimators in the results of an experiment.

    An estimator has no value on a dataset where one of its fits failed.

    Parameters
    ----------
    results : DataFrame, str or path-like
        The result of `experiment`, or its output file.
    metric : str, default="accuracy"
        Any numeric column. Estimators that have no value in it are excluded.
    baseline : str, default=None
        The name of the estimator to test the others against. The default is the first.
    alpha : float, default=0.05
        The significance level.
    greater_is_better : bool, default=None
        The direction of `metric`. It is known for onetrunk's metrics, times and measures, and
        required for any other column.

    Returns
    -------
    Comparison
        The means, ranks and significance tests. `print` shows them as tables.

    Examples
    --------
    >>> import onetrunk
    >>> from sklearn.dummy import DummyClassifier
    >>> learners = {"majority": DummyClassifier(), "c45": "c45"}
    >>> results = onetrunk.experiment("examples/credit.csv", learners, folds=3)
    >>> onetrunk.compare(results, "auc").ranks.to_dict()
    {'majority': 2.0, 'c45': 1.0}
    """
    validate_alpha(alpha)
    validate_parameter("greater_is_better", greater_is_better, None, BOOLEAN)
    if not isinstance(results, pd.DataFrame):
        results = read_results(results, metric)
    _validate_results(results)
    errors = results["error"].notna().groupby([results["data"], results["learner"]])
    if (successful := results[~errors.transform("any")]).empty:
        raise DataError(
            "there is nothing to compare: no learner has completed all folds of a table"
        )
    numeric = successful.drop(columns=list(_REQUIRED_COLUMNS)).select_dtypes("number")
    if metric not in (metric_names := numeric.dropna(axis=1, how="all").columns):
        raise ParameterError(
            f"the results have no {metric!r}: {format_option('metric')} must be one of "
            + ", ".join(metric_names)
        )
    if greater_is_better is None and metric not in GREATER_IS_BETTER:
        raise ParameterError(
            f"it is unknown whether greater values of {metric!r} are better: "
            f"specify {format_option('greater_is_better')}"
        )
    is_maximized = GREATER_IS_BETTER[metric] if greater_is_better is None else greater_is_better
    names_with_metric = set(successful["learner"][successful[metric].notna()])
    estimator_names = [name for name in results["learner"].unique() if name in names_with_metric]
    return Comparison(
        results=successful,
        dataset_names=results["data"].unique().tolist(),
        estimator_names=estimator_names,
        metric=metric,
        greater_is_better=bool(is_maximized),
        baseline=select_baseline(baseline, estimator_names),
        alpha=alpha,
    )


def _validate_results(results: pd.DataFrame) -> None:
    if absent_columns := [column for column in _REQUIRED_COLUMNS if column not in results]:
        raise DataError(f"the results lack the column {absent_columns[0]!r}")
    if incomplete_columns := [column for column in KEY_COLUMNS if results[column].isna().any()]:
        raise DataError(f"the results have a missing value in {incomplete_columns[0]!r}")
    if results.duplicated(list(KEY_COLUMNS)).any():
        raise DataError("the results hold a fold twice: give each learner and table a unique name")
