"""`compare`: the significance tests against their definitions, and the tables and plots."""

from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support.helpers import CREDIT, make_table, run_cli

from onetrunk import (
    DataError,
    ParameterError,
    compare,
    experiment,
    plot_explanations,
    plot_ranks,
    to_latex,
    to_markdown,
)
from onetrunk.estimators.registry import LEARNERS, create_estimator, get_learner_tags


def make_results(accuracies, dataset_count=15, seed=0, noise=0.01):
    """Return two repeats of five folds, with each estimator's accuracy plus Gaussian noise."""
    names = ["data", "learner", "repeat", "fold"]
    levels = [[f"t{n}" for n in range(dataset_count)], list(accuracies), [1, 2], range(1, 6)]
    results = pd.MultiIndex.from_product(levels, names=names).to_frame(index=False)
    offsets = np.random.default_rng(seed).normal(0, noise, len(results))
    accuracy = results["learner"].map(accuracies) + offsets
    sizes = {"train_rows": 80, "test_rows": 20, "ExplanationLength": 2.0}
    return results.assign(accuracy=accuracy, log_loss=1 - accuracy, error=None, **sizes)


@given(st.integers(0, 10**6))
def test_the_t_test_is_the_paired_test_with_a_corrected_variance(seed):
    results = make_results({"a": 0.8, "b": 0.81}, dataset_count=1, seed=seed)
    a, b = results["accuracy"].to_numpy().reshape(2, 10)
    t = stats.ttest_rel(b, a).statistic / np.sqrt(1 + 10 * 20 / 80)
    comparison = compare(results.sample(frac=1, random_state=0), baseline="a")
    assert comparison.p_values.at["t0", "b"] == pytest.approx(2 * stats.t.sf(abs(t), 9))
    assert comparison.verdicts.at["t0", "b"] == np.sign(t) * (abs(t) > stats.t.ppf(0.975, 9))


def test_ranks_friedman_and_holm_corrected_wilcoxon_match_scipy():
    results = make_results({"a": 0.8, "b": 0.801, "c": 0.804, "d": 0.9})
    means = results.pivot_table("accuracy", "data", "learner")
    comparison = compare(results)
    assert comparison.ranks.tolist() == pytest.approx(stats.rankdata(-means, axis=1).mean(axis=0))
    assert comparison.friedman == pytest.approx(stats.friedmanchisquare(*means.T.values).pvalue)
    raw = {(x, y): stats.wilcoxon(means[x], means[y]).pvalue for x, y in combinations("abcd", 2)}
    expected = 0
    for step, pair in enumerate(sorted(raw, key=raw.get)):
        expected = min(1, max(expected, (6 - step) * raw[pair]))
        assert comparison.wilcoxon.at[pair] == pytest.approx(expected)


@pytest.mark.parametrize("metric", ["accuracy", "log_loss"])
def test_records_and_groups_follow_the_metrics_direction(metric):
    results = make_results({"mid": 0.7, "equal": 0.7, "good": 0.9, "poor": 0.5}, noise=0)
    comparison = compare(results, metric)
    record = comparison.summary()[["rank", "wins", "ties", "losses"]].to_numpy().tolist()
    assert record == [[2.5, 0, 0, 0], [2.5, 0, 15, 0], [1, 15, 0, 0], [4, 0, 0, 15]]
    assert comparison.groups() == [["mid", "equal"]]


def test_identical_estimators_form_one_group():
    comparison = compare(make_results(dict.fromkeys("abc", 0.8), noise=0))
    assert (comparison.friedman, comparison.groups()) == (1, [["a", "b", "c"]])


def test_a_failed_fit_excludes_its_dataset_from_the_ranks():
    results = make_results({"a": 0.8, "b": 0.9}, dataset_count=3)
    results.loc[12, ["accuracy", "error"]] = np.nan, "RuntimeError"
    comparison = compare(results)
    assert comparison.means.isna().to_numpy().tolist() == [[0, 1], [0, 0], [0, 0]]
    assert comparison.summary().at["b", "wins"] == 2
    assert "Over 2 tables" in str(comparison)


def test_names_are_escaped_in_every_format():
    name = r"<b>|a_1&\x%"
    comparison = compare(make_results({"plain": 0.7, name: 0.9}, dataset_count=2, noise=0))
    assert "90.00 ± 0.00 +" in str(comparison)
    assert r"| \<b\>\|a\_1\&\\x% |" in to_markdown(comparison)
    assert r"$<$b$>$\textbar{}a\_1\&\textbackslash{}x\%" in to_latex(comparison)
    assert r"90.00 $\pm$ 0.00\rlap{$^{+}$}" in to_latex(comparison)
    for plot in plot_ranks, plot_explanations:
        assert name in "".join(ElementTree.fromstring(plot(comparison)).itertext())


def test_invalid_arguments_raise():
    results = make_results({"a": 0.8, "b": 0.9}, dataset_count=2)
    for options in {"metric": "acc"}, {"baseline": "c"}, {"alpha": 5}:
        with pytest.raises(ParameterError, match=repr(*options.values())):
            compare(results, **options)
    for invalid_results in (
        pd.concat([results, results]),
        results.drop(columns="fold"),
        results[:0],
        CREDIT,
    ):
        with pytest.raises(DataError):
            compare(invalid_results)


def test_the_command_prints_tables_and_writes_plots(tmp_path):
    results, ranks, lengths = (tmp_path / name for name in ("r.csv", "ranks.svg", "lengths.svg"))
    learners = ["--learner", "c45", "--weka", "J48 -M 50"]
    run_cli("experiment", CREDIT, *learners, "--folds", 2, "-o", results)
    plots = ["--rank-plot", ranks, "--explanation-plot", lengths]
    actual = run_cli("compare", results, "--metric", "auc", "--format", "latex", *plots)
    comparison = compare(results, "auc")
    assert actual == (0, to_latex(comparison) + "\n", "")
    assert ranks.read_text("utf-8") == plot_ranks(comparison)
    assert lengths.read_text("utf-8") == plot_explanations(comparison)


def test_results_in_a_spreadsheet_csv_dialect_are_read(tmp_path):
    results, path = make_results({"1": 0.8, "b": 0.9}, dataset_count=3), tmp_path / "results.csv"
    text = results.rename(columns=str.upper).to_csv(sep=";", decimal=",", index=False)
    path.write_text(f"My results\n\n{text.rstrip()}", "utf-16")
    assert str(compare(path)) == str(compare(results))


@pytest.mark.parametrize(
    ("metric", "best"),
    [("r2", "high"), ("fidelity", "high"), ("TrueCoverage", "high"), ("rmse", "low")],
)
def test_known_metrics_have_their_own_direction(metric, best):
    results = make_results({"low": 0.1, "high": 0.9}).rename(columns={"accuracy": metric})
    assert compare(results, metric).ranks[best] == 1


@pytest.mark.parametrize("metric", ["profit", "loss_of_accuracy"])
def test_an_unknown_column_requires_greater_is_better(metric):
    results = make_results({"low": 0.1, "high": 0.9}).rename(columns={"accuracy": metric})
    with pytest.raises(ParameterError, match=f"{metric}.*specify greater_is_better"):
        compare(results, metric)
    for greater_is_better, verdict in (True, 1), (False, -1):
        comparison = compare(results, metric, greater_is_better=greater_is_better)
        assert (comparison.verdicts["high"] == verdict).all()
        assert comparison.ranks["high"] == (1 if greater_is_better else 2)


def test_every_measure_of_every_table_estimator_has_a_direction():
    names = [name for name in LEARNERS if not get_learner_tags(name).is_time_series]
    estimators = {name: create_estimator(name) for name in names}
    for estimator in estimators.values():
        if "n_estimators" in estimator.get_params():
            estimator.set_params(n_estimators=3)
    results = experiment({"t": make_table(row_count=60)}, estimators, folds=2)
    assert results["error"].isna().all()
    for metric in results.loc[:, "accuracy":].columns.drop(["train_rows", "test_rows", "error"]):
        is_maximized = compare(results, metric).greater_is_better
        assert not (is_maximized and ("Num" in metric or "time" in metric.lower()))


def test_a_results_file_of_release_0_1_0_is_read():
    path = Path(__file__).with_name("results_0_1_0.csv")
    results = pd.read_csv(path)
    for metric in results.loc[:, "accuracy":"error"].columns.drop(
        ["train_rows", "test_rows", "error"]
    ):
        expected = results.groupby("learner")[metric].mean().dropna().to_dict()
        assert compare(path, metric).means.loc["credit"].to_dict() == pytest.approx(expected)
