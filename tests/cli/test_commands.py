"""The train, show and evaluate commands, and the errors of all commands."""

import json
import os
import subprocess
import sys

import pandas as pd
import pytest
from support.helpers import CREDIT, load_credit, run_cli

import onetrunk
from onetrunk.cli.main import main
from onetrunk.estimators.registry import LEARNERS


def test_help_imports_no_numerical_library():
    code = (
        "import sys, contextlib; from onetrunk.cli.main import main\n"
        "with contextlib.suppress(SystemExit): main(['--help'])\n"
        "sys.exit(bool({'sklearn', 'numba', 'pandas'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


@pytest.mark.parametrize(
    "command", ["train", "show", "predict", "evaluate", "tradeoff", "export", "experiment"]
)
def test_help_has_an_example(command):
    assert f"  onetrunk {command} " in run_cli(command, "--help").stdout


def test_train_prints_the_table_summary_the_trunk_and_the_scores():
    options = ["--learner", "trunk-forest", "--set", "n_estimators=10"]
    first, second = (run_cli("train", CREDIT, *options) for _ in range(2))
    assert first == second
    assert (first.exit_code, first.stderr) == (0, "")
    for expected in (
        "1,000 rows",
        "[0]checking_status",
        "5-fold",
        "baseline 70.0%",
        "AUC",
        "recall",
        "agrees",
    ):
        assert expected in first.stdout


@pytest.mark.parametrize("learner", [name for name in LEARNERS if name != "tclass"])
def test_every_learner_trains_shows_predicts_and_evaluates(learner, tmp_path):
    model = tmp_path / "model"
    limit = "max_lines=20" if learner == "scorecard" else "max_depth=3"
    options = ["--learner", learner, "--set", limit, "--folds", 2, "-o", model, "--json"]
    trained = run_cli("train", CREDIT, *options)
    assert json.loads(trained.stdout)["scores"]["auc"] > 0.6
    assert run_cli("show", model).stdout.strip() == json.loads(trained.stdout)["model"]
    assert len(run_cli("predict", model, CREDIT, "--explain").stdout.splitlines()) == 1001
    scores = json.loads(run_cli("evaluate", model, CREDIT, "--json").stdout)
    assert scores["accuracy"] == pytest.approx(onetrunk.load(model).score(*load_credit()))


def test_train_restores_the_priors_after_balanced_resampling(tmp_path):
    run_cli(
        "train",
        CREDIT,
        "--learner",
        "consolidated",
        "--set",
        "max_depth=2",
        "--no-scores",
        "-o",
        tmp_path / "m",
    )
    model = onetrunk.load(tmp_path / "m")
    assert model.predict_frame(load_credit()[0])["p_bad"].mean() == pytest.approx(0.3, abs=0.03)
    assert model.decision_.cutoff == pytest.approx(0.3)


def test_train_accepts_weka_options_a_fixed_trunk_and_a_report_path(tmp_path):
    weka = run_cli("train", CREDIT, "--weka", "J48 -C 0.1 -M 20", "--no-scores")
    expected = onetrunk.C45Classifier(confidence=0.1, min_samples_leaf=20).fit(*load_credit())
    assert expected.export_text() in weka.stdout
    (tmp_path / "trunk.txt").write_text("age <= 30\nage > 30\n", encoding="utf-16")
    options = ["--trunk", tmp_path / "trunk.txt", "--report", tmp_path / "r.html", "--folds", 2]
    options += ["--learner", "trunk-forest", "--set", "n_estimators=5"]
    assert "age <= 30" in run_cli("train", CREDIT, *options).stdout
    assert "age" in (tmp_path / "r.html").read_text("utf-8")


def test_show_prints_base_trees_and_measures(tmp_path):
    onetrunk.PCTBaggingClassifier(n_estimators=3).fit(*load_credit()).save(tmp_path / "m")
    output = run_cli("show", tmp_path / "m", "--base-trees", "2", "--measures").stdout
    assert (output.count("Base tree"), output.count("AvgNumLeaves")) == (2, 1)


def test_evaluate_splits_by_date_or_group_and_compares_learners(tmp_path):
    table = pd.read_csv(CREDIT)
    table.insert(0, "Opened", pd.date_range("2020-01-01", periods=1000))
    table.to_csv(tmp_path / "t.csv", index=False)
    by_date = ["--learner", "c45", "--by-date", "opened", "--holdout", 0.3, "--json"]
    scores = json.loads(run_cli("evaluate", tmp_path / "t.csv", *by_date).stdout)
    X, y = load_credit()
    assert scores["accuracy"] == pytest.approx(
        onetrunk.C45Classifier().fit(X[:700], y[:700]).score(X[700:], y[700:])
    )
    by_group = ["--learner", "c45", "--learner", "rules", "--by-group", "age", "--json"]
    assert list(json.loads(run_cli("evaluate", CREDIT, *by_group).stdout)["scores"]) == [
        "c45",
        "rules",
        "baseline",
    ]


@pytest.mark.parametrize(
    ("targets", "metric"), [(["job", "housing"], "accuracy"), (["age", "duration"], "rmse")]
)
def test_target_type_selects_the_clustering_classifier_or_regressor(targets, metric):
    result = run_cli(
        "train", CREDIT, "--learner", "clustering-tree", *(f"--target={t}" for t in targets)
    )
    assert f"{targets[1]} = " in result.stdout
    assert metric in result.stdout.lower()


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["train", "absent.csv"], "absent.csv"),
        (["train", CREDIT, "--target", "color"], "color"),
        (["train", CREDIT, "--set", "trunk_sise=2"], "trunk_size"),
        (["train", CREDIT, "--set", "trunk_size=big"], "trunk_size"),
        (["train", CREDIT, "--learner", "oracle"], "oracle"),
        (["train", CREDIT, "--weka", "J48 -Z"], "-Z"),
        (["train", CREDIT, "-o", CREDIT], "input"),
        (["train", CREDIT, "--holdout", 2], "2.0"),
        (["train", CREDIT, "--by-date", "purpose"], "purpose"),
        (
            ["train", CREDIT, "--target", "job", "--target", "housing", "--learner", "c45"],
            "one target",
        ),
        (["train", CREDIT, "--target", "job", "--target", "age"], "numbers"),
        (["train", CREDIT, "--target", "age", "--learner", "c45"], "c45 requires classes"),
        (["experiment", CREDIT, "--target", "age", "--weka", "J48"], "J48 requires classes"),
        (
            ["train", CREDIT, "--set", "n_estimators=5"],
            "use --learner trunk-boosting, trunk-forest",
        ),
        (["train", CREDIT, "--learner", "c45", "--max-lines", 9], "use --learner scorecard"),
        (["train", CREDIT, "--loss", "gamma"], "--loss is for predicting a number"),
        (["train", CREDIT, "--max-lines", 9, "--set", "max_lines=8"], "conflict"),
        (["train", CREDIT, "--increasing", "age", "--decreasing", "AGE"], "'age' is both"),
        (["train", CREDIT, "--increasing", "purpose"], "--ordered purpose="),
        (["train", CREDIT, "--increasing", "class"], "not an input"),
        (["train", CREDIT, "--increasing", "age", "--target", "job"], "two classes"),
        (["train", CREDIT, "--bin-edges", "age"], "COLUMN=A,B"),
        (["train", CREDIT, "--bin-edges", "age=young"], "expects numbers for 'age'"),
        (["train", CREDIT, "--special", "job=skilled"], "is for numbers"),
        (["tradeoff", CREDIT, "--trunk-size", 2], "--sizes"),
        (["evaluate", "model", CREDIT, "--max-lines", 9], "without refitting"),
        (["train", CREDIT, "--seed", -1], "seed"),
        (["train", CREDIT, "--jobs", 0], "jobs"),
        (["train", CREDIT, "--channel", "age"], "--channel is for time series"),
        (["train", CREDIT, "--learner", "tclass", "--keep", "age"], "--keep is for tables"),
        (["train", CREDIT, "--set", "confidence"], "NAME=VALUE"),
        (["train", CREDIT, "--no-scores", "--folds", 2], "--no-scores"),
        (["evaluate", CREDIT, "--learner", "tclass", "--learner", "c45"], "cannot be combined"),
        (["experiment", CREDIT, "--learner", "tclass"], "time series"),
        (["tradeoff", CREDIT, "--plot", "curves.png"], ".svg"),
        (["show", CREDIT], "not a onetrunk model"),
    ],
)
def test_user_error_exits_with_2_and_at_most_two_lines(arguments, expected_message):
    result = run_cli(*arguments)
    assert result.exit_code == 2
    assert expected_message in result.stderr
    assert len(result.stderr.splitlines()) <= 2


def test_interrupt_exits_with_130_and_no_message(monkeypatch, capsys):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(onetrunk.C45Classifier, "fit", raise_interrupt)
    assert main(["train", str(CREDIT), "--learner", "c45"]) == 130
    assert capsys.readouterr().err == ""


def test_characters_outside_the_stdout_encoding_are_escaped(tmp_path):
    table = tmp_path / "sizes.csv"
    table.write_text("x,größe\n" + "1,groß\n2,klein\n" * 5, "utf-8")
    command = [sys.executable, "-m", "onetrunk", "train", table, "--learner", "c45", "--no-scores"]
    process = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert rb"x <= 1: gro\xdf (5.0)" in process.stdout
