"""`experiment`: its folds, its metrics, its output file and its command."""

import json
import os
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import gmean
from sklearn import metrics
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from support.helpers import ROOT, make_table, run_cli
from support.mock_estimators import LoggingClassifier, drop_time_columns

from onetrunk import (
    C45Classifier,
    DataError,
    ParameterError,
    PCTBaggingClassifier,
    compare,
    experiment,
)
from onetrunk.evaluation.splitters import make_splits

TABLE = make_table(row_count=60)


def assert_results_equal(actual, expected):
    pd.testing.assert_frame_equal(
        drop_time_columns(actual), drop_time_columns(expected), check_exact=True
    )


def read_fits(log):
    return log.read_text().splitlines()


@pytest.mark.filterwarnings("ignore")
@given(st.integers(0, 10**6), st.integers(2, 5), st.booleans())
def test_metrics_match_scikit_learn(seed, class_count, weighted):
    X, y = make_table(seed, row_count=40, class_count=class_count, missing_fraction=0.1)
    weights = np.random.default_rng(seed).uniform(1, 3, 40) if weighted else np.ones(40)
    table, labels = (X, y, weights) if weighted else (X, y), list(y.cat.categories)
    row = experiment({"t": table}, "c45", folds=3, random_state=seed).iloc[0]

    train, test = make_splits(X, y, 3, seed=seed)[0]
    model = C45Classifier().fit(X.iloc[train], y.iloc[train], weights[train])
    y_true, y_pred = y.iloc[test].to_numpy(), model.predict(X.iloc[test])
    probabilities = pd.DataFrame(model.predict_proba(X.iloc[test]), columns=model.classes_)
    probabilities, present = (
        probabilities.reindex(columns=labels, fill_value=0.0),
        sorted(set(y_true)),
    )
    weighting = {"sample_weight": weights[test]}
    recalls = metrics.recall_score(y_true, y_pred, labels=present, average=None, **weighting)
    expected = model.measures() | {
        "accuracy": metrics.accuracy_score(y_true, y_pred, **weighting),
        "auc": np.mean(
            [metrics.roc_auc_score(y_true == c, probabilities[c], **weighting) for c in present]
        ),
        "kappa": metrics.cohen_kappa_score(y_true, y_pred, **weighting),
        "f1": metrics.f1_score(y_true, y_pred, average="macro", **weighting),
        "geometric_mean": gmean(recalls),
        "log_loss": metrics.log_loss(y_true, probabilities, labels=labels, **weighting),
    }
    assert row[list(expected)].to_dict() == pytest.approx(expected, nan_ok=True)


def test_estimators_get_the_same_stratified_folds_of_the_labeled_rows(tmp_path):
    X, y = TABLE[0], TABLE[1].mask(TABLE[1].index < 6)
    learners = {name: LoggingClassifier(tmp_path / name) for name in "ab"}
    results = experiment({"t": (X, y)}, learners, folds=3, repeats=2)
    assert read_fits(tmp_path / "a") == read_fits(tmp_path / "b")
    assert len(set(read_fits(tmp_path / "a"))) == 6
    for line in read_fits(tmp_path / "a"):
        trained = y[list(map(int, line.split()))]
        assert trained.notna().all()
        assert (trained.value_counts() - y.value_counts() * 2 / 3).abs().max() < 1
    assert (results.groupby(["learner", "repeat"])["test_rows"].sum() == 54).all()


def test_any_classifier_is_accepted_and_all_backends_agree():
    X, y = make_table(row_count=60, categorical_count=0)
    learners = {
        "forest": make_pipeline(RandomForestClassifier(3)),
        "ridge": RidgeClassifier(),
        "onetrunk": PCTBaggingClassifier(n_estimators=3),
        "weka": "J48 -U",
    }
    data = {"array": (X.to_numpy(), y.tolist()), "frame": X.assign(target=y)}
    results = experiment(data, learners, folds=2)
    assert results["error"].isna().all()
    assert results["auc"].isna().equals(results["learner"] == "ridge")
    assert results["AvgNumLeaves"].notna().equals(results["learner"] == "onetrunk")
    assert_results_equal(results, experiment(data, learners, folds=2, n_jobs=2))
    with joblib.parallel_config(backend="loky"):
        assert_results_equal(results, experiment(data, learners, folds=2))


def test_a_regressor_among_classifiers_is_recorded_as_an_error():
    X, y = make_table(categorical_count=0)
    results = experiment({"t": (X, y.cat.codes)}, [LinearRegression(), DummyClassifier()], folds=2)
    assert results["error"].str.contains("not classes").tolist() == [True, True, False, False]


def test_learner_names_select_the_estimator_for_the_type_of_the_target():
    X, y = make_table()
    tables = {"amounts": (X.drop(columns="n0"), X["n0"]), "codes": (X, y.cat.codes)}
    for name, metric in ("amounts", "rmse"), ("codes", "accuracy"):
        results = experiment({name: tables[name]}, "scorecard", folds=2)
        assert results[[metric, "NumLines"]].notna().all(axis=None)
    with pytest.raises(DataError, match="amounts is a number and that of codes has classes"):
        experiment(tables, "scorecard", folds=2)


def test_regressors_get_regression_metrics_and_resume(tmp_path):
    X, _ = make_table(categorical_count=0)
    y, output = X["n0"] ** 2 + X["n1"], tmp_path / "r.csv"
    learners = {"linear": LinearRegression(), "tree": "clustering-tree"}
    results = experiment({"t": (X, y)}, learners, folds=2, output=output)
    assert results["error"].isna().all() and "accuracy" not in results

    train, test = make_splits(X, np.zeros(len(y)), 2)[0]
    y_pred = LinearRegression().fit(X.iloc[train], y[train]).predict(X.iloc[test])
    expected = {
        "rmse": metrics.root_mean_squared_error(y[test], y_pred),
        "mae": metrics.mean_absolute_error(y[test], y_pred),
        "r2": metrics.r2_score(y[test], y_pred),
    }
    assert results.loc[0, list(expected)].to_dict() == pytest.approx(expected)
    resumed = experiment({"t": (X, y)}, learners, folds=2, output=output)
    pd.testing.assert_frame_equal(resumed, results, check_dtype=False)
    assert compare(output, "r2").ranks.equals(compare(output, "rmse").ranks)


def test_a_failed_fit_is_recorded_and_retried(tmp_path):
    learners = {"mock": LoggingClassifier(tmp_path / "log", fail_at=2), "c45": "c45"}
    options = {"folds": 3, "output": tmp_path / "r.csv"}
    first = experiment({"t": TABLE}, learners, **options)
    assert first["error"].dropna().to_dict() == {1: "RuntimeError: simulated failure"}
    assert first["accuracy"].isna().equals(first["error"].notna())
    assert pd.read_csv(options["output"])["error"].count() == 1
    assert experiment({"t": TABLE}, learners, **options)["error"].isna().all()
    assert len(read_fits(tmp_path / "log")) == 4


def test_a_resumed_run_equals_an_uninterrupted_run(tmp_path):
    log, output = tmp_path / "log", tmp_path / "r.csv"
    script = f"""
from support.helpers import make_table
from support.mock_estimators import LoggingClassifier
from onetrunk import experiment
mock = LoggingClassifier({str(log)!r}, exit_at=3)
learners = {{"c45": "c45", "mock": mock, "onetrunk": "consolidated"}}
experiment({{"t": make_table(row_count=60)}}, learners, folds=4, output={str(output)!r})
"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.run([sys.executable, "-c", script], env=environment).returncode == 9
    partial_results = pd.read_csv(output)
    assert len(partial_results) == 6
    with output.open("a") as file:
        file.write("t,mock,1,3,0.5")  # a line truncated by the kill

    learners = {
        "c45": "c45",
        "mock": LoggingClassifier(str(log), exit_at=3),
        "onetrunk": "consolidated",
    }
    resumed = experiment({"t": TABLE}, learners, folds=4, output=output)
    assert len(read_fits(log)) == 3 + 2
    assert pd.read_csv(output)["fit_time"][:6].equals(partial_results["fit_time"])
    assert_results_equal(
        resumed, experiment({"t": TABLE}, learners, folds=4, output=tmp_path / "full.csv")
    )
    assert_results_equal(pd.read_csv(output), pd.read_csv(tmp_path / "full.csv"))


def test_datasets_estimators_and_repeats_can_be_added(tmp_path):
    mock, options = LoggingClassifier(tmp_path / "log"), {"folds": 2, "output": tmp_path / "r.csv"}
    experiment({"t": TABLE}, {"mock": mock, "c45": C45Classifier()}, **options)
    data = {"u": make_table(1), "t": (TABLE[0].copy(), TABLE[1])}
    learners = {"c45": C45Classifier(n_jobs=2), "new": "consolidated", "mock": mock}
    extended = experiment(data, learners, repeats=2, **options)
    assert len(read_fits(tmp_path / "log")) == 8
    assert_results_equal(extended, experiment(data, learners, folds=2, repeats=2))


@pytest.mark.parametrize(
    "change",
    [
        {"data": {"t": (TABLE[0].assign(n0=TABLE[0]["n0"] + 1e-9), TABLE[1])}},
        {"data": {"t": (TABLE[0], TABLE[1][::-1])}},
        {"data": {"t": (*TABLE, np.full(60, 2))}},
        {"data": {"other": TABLE}},
        {"learners": {"c45": C45Classifier(confidence=0.1)}},
        {"folds": 3},
        {"random_state": 1},
    ],
)
def test_results_of_another_experiment_raise_and_are_preserved(tmp_path, change):
    output = tmp_path / "r.csv"
    arguments = {"data": {"t": TABLE}, "learners": "c45", "folds": 2}
    experiment(**arguments, output=output)
    before = output.read_bytes()
    with pytest.raises(DataError, match=r"r\.csv has results of c45 on t"):
        experiment(**arguments | change, output=output)
    assert output.read_bytes() == before
    overwritten = experiment(**arguments | change, output=output, overwrite=True)
    assert_results_equal(overwritten, experiment(**arguments | change))
    assert len(pd.read_csv(output)) == len(overwritten)


@pytest.mark.parametrize("content", [b"a,b\n1,2\n", b"no line end", b"\xff\x00\n"])
def test_an_unrelated_output_file_is_not_modified(tmp_path, content):
    (output := tmp_path / "r.csv").write_bytes(content)
    with pytest.raises(DataError, match="does not hold"):
        experiment({"t": TABLE}, "c45", output=output)
    assert output.read_bytes() == content


def test_names_that_look_like_formulas_are_escaped(tmp_path):
    arguments = {
        "data": {"=1+1": TABLE},
        "learners": {'\'é, "x"': "c45"},
        "output": tmp_path / "r.csv",
    }
    first = experiment(**arguments, folds=2)
    assert set(pd.read_csv(arguments["output"])["data"]) == {"'=1+1"}
    pd.testing.assert_frame_equal(experiment(**arguments, folds=2), first)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"folds": 1}, "folds must be"),
        ({"folds": 61}, "t: 60 rows"),
        ({"repeats": 0}, "repeats must be"),
        ({"repeats": 10**9}, "the limit is"),
        ({"learners": "c54"}, "no learner is called 'c54'"),
        ({"learners": ["c45", "c45"]}, "two learners"),
        ({"learners": []}, "no learners"),
        ({"learners": C45Classifier}, "learners must be estimator instances"),
        ({"learners": C45Classifier(confidence=2)}, "confidence must be"),
        ({"learners": make_pipeline(FunctionTransformer(lambda X: X), DummyClassifier())}, "pickl"),
        ({"data": TABLE}, "by name"),
        ({"learners": [LinearRegression(), "J48"]}, "does not support regression"),
    ],
)
def test_invalid_arguments_raise_before_any_fit(tmp_path, change, message):
    with pytest.raises(ParameterError, match=message):
        experiment(**{"data": {"t": TABLE}, "learners": "c45"} | change, output=tmp_path / "r.csv")
    assert not list(tmp_path.iterdir())


@pytest.fixture
def directory(tmp_path):
    for seed, name in enumerate("abc"):
        X, y = make_table(seed, row_count=60)
        X.assign(target=y).to_csv(tmp_path / f"{name}.csv", index=False)
    return tmp_path


def test_the_command_skips_its_output_in_an_input_directory(directory):
    command = ["experiment", directory, "--learner", "c45", "--weka", "J48 -M 5", "--folds", 2]
    command += ["--learner", "bagging", "--set", "n_estimators=3", "-o", directory / "results.csv"]
    first = run_cli(*command)
    assert (first.exit_code, first.stderr.count("\n")) == (0, 1)
    assert "Predicting 'target'" in first.stderr
    assert run_cli(*command) == first
    named = run_cli(*command, "--target", "target")
    assert named == first._replace(stderr="") == run_cli("compare", command[-1])
    learners = {"c45": "c45", "J48 -M 5": "J48 -M 5"}
    saved = pd.read_csv(directory / "results.csv")
    expected = experiment(sorted(directory.glob("?.csv")), learners, folds=2)
    assert saved.query("learner != 'bagging'")["auc"].tolist() == pytest.approx(
        expected["auc"].tolist()
    )
    assert (saved["SumNumLeaves"] / saved["AvgNumLeaves"]).dropna().round().tolist() == [3] * 6


def test_the_exit_status_reports_failed_fits(directory):
    command = ["experiment", directory, "--learner", "consolidated", "--set", "class_mix=0.3"]
    single_run, mixed_run = run_cli(*command), run_cli(*command, "--learner", "c45")
    assert single_run.exit_code == mixed_run.exit_code == 1
    assert "consolidated failed on 10 of the folds of a" in mixed_run.stderr
    assert "Over 3 tables" in mixed_run.stdout


def test_a_study_expands_its_grids(directory):
    (study := directory / "study.toml").write_text(
        """
        tables = ["a.csv"]
        folds = 2
        baseline = "J48 min_samples_leaf=9"
        [[learners]]
        learner = "c45"
        name = "{pruning} {max_depth}"
        grid = { pruning = ["none", "error_based"], max_depth = [0, 1] }
        [[learners]]
        weka = "J48"
        settings.min_samples_leaf = 9
        """
    )
    comparison = json.loads(run_cli("experiment", "--study", study, "--json").stdout)
    depths = {name: row["ExplanationLength"] for name, row in comparison["summary"].items()}
    assert list(depths)[:4] == ["none 0", "none 1", "error_based 0", "error_based 1"]
    assert (depths["none 0"], depths["none 1"]) == (0, 1)
    assert comparison["baseline"] == list(depths)[4]


def test_the_pctbagging_study_runs(directory):
    study = ROOT / "examples" / "pctbagging-study.toml"
    options = ["--folds", 2, "--set", "n_estimators=3", "--json"]
    status, stdout, _ = run_cli("experiment", directory / "a.csv", "--study", study, *options)
    assert status == 0
    assert json.loads(stdout)["summary"]["trunk 1"]["NumInnerNodes"] == 1


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ("folds = ", "study.toml: Invalid"),
        ("fold = 3", "unknown key 'fold'"),
        ("folds = 'ten'", "folds must be an integer"),
        ("learners = ['c45']", "[[learners]] table"),
        ("[[learners]]\nname = 'x'", "either learner or weka"),
        ("[[learners]]\nlearner = 'c45'\ngrid.confidence = 0.1", "grid.confidence must be a list"),
        ("[[learners]]\nlearner = 'c45'\nsettings.depth = 1", "no parameter 'depth'"),
        ("baseline = 'c45'", "the baseline 'c45'"),
    ],
)
def test_an_invalid_study_exits_with_status_2(directory, study, message):
    (directory / "study.toml").write_text(study)
    status, _, stderr = run_cli("experiment", directory, "--study", directory / "study.toml")
    assert status == 2
    assert message in stderr


def test_the_command_does_not_overwrite_an_input_table(directory):
    table = directory / "a.csv"
    before = table.read_bytes()
    assert run_cli("experiment", table, "-o", table, "--overwrite").exit_code == 2
    assert table.read_bytes() == before


def test_weights_in_a_file_are_sample_weights_and_not_features(tmp_path):
    rows = "1,a,{3}\n2,a\n3,b\n4,b\n" * 4
    header = "@relation r\n@attribute x numeric\n@attribute y {a,b}\n@data\n"
    (tmp_path / "t.arff").write_text(header + rows)
    X = pd.DataFrame({"x": [1, 2, 3, 4] * 4})
    table = X, pd.Series(list("aabb") * 4), [3, 1, 1, 1] * 4
    estimator = DummyClassifier()
    assert_results_equal(
        experiment(tmp_path, estimator, folds=2), experiment({"t": table}, estimator, folds=2)
    )


@pytest.mark.parametrize(
    "option", [("--metric", "acc"), ("--alpha", 5), ("-o", "-"), ("--rank-plot", "ranks.png")]
)
def test_the_command_validates_options_before_fitting(directory, option):
    status, stdout, stderr = run_cli("experiment", directory, "-o", directory / "r.csv", *option)
    assert (status, stdout) == (2, "")
    assert str(option[1]) in stderr
    assert not (directory / "r.csv").exists()
