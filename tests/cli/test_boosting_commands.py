"""The commands with trunk boosting, its comparison with a scorecard, and prediction intervals."""

import io

import numpy as np
import pandas as pd
import pytest
from support.helpers import CREDIT, load_credit, run_cli, run_json
from support.report_parser import ReportParser

import onetrunk

BOOSTING = ["--learner", "trunk-boosting", "--set", "n_estimators=10"]
AMOUNT = ["--target", "credit_amount"]


@pytest.mark.parametrize(("target", "metric"), [("class", "accuracy"), ("credit_amount", "rmse")])
def test_every_command_accepts_trunk_boosting(target, metric, tmp_path):
    options = [CREDIT, *BOOSTING, "--target", target, "--folds", 2, "--increasing", "duration"]
    options += ["--max-lines", 12]
    trained = run_json("train", *options, "-o", (path := tmp_path / "m"))
    assert trained["settings"]["monotonic_cst"] == {"duration": 1}
    assert len(trained["scorecard"]) <= 12
    assert "readability_cost" not in trained
    assert trained["scores"] == run_json("evaluate", *options)
    assert run_cli("show", path).stdout == trained["model"] + "\n"
    assert metric in run_cli("evaluate", path, CREDIT).stdout
    assert run_json("tradeoff", *options, "--sizes", "0")["sizes"][0][metric] > 0
    assert "trunk-boosting" in run_cli("experiment", *options, "--learner", "scorecard").stdout
    predictions = pd.read_csv(io.StringIO(run_cli("predict", path, CREDIT, "--explain").stdout))
    expected = onetrunk.load(path).predict(onetrunk.read_table(CREDIT).drop(columns=target))
    assert predictions["prediction"].tolist() == pytest.approx(expected.tolist())
    assert "points" not in predictions
    assert run_cli("export", path, "--to", "rules").stdout == trained["model"] + "\n"


@pytest.mark.parametrize("loss_options", [[], ["--loss", "quantile"]])
def test_quantile_selects_the_loss(loss_options):
    options = [*BOOSTING, *AMOUNT, "--folds", 2, "--quantile", 0.9, *loss_options]
    trained = run_json("train", CREDIT, *options)
    assert (trained["settings"]["loss"], trained["settings"]["quantile"]) == ("quantile", 0.9)
    assert trained["scores"]["scores"]["model"]["quantile_coverage"] > 0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([*AMOUNT, "--loss", "quantile"], "use --learner trunk-boosting"),
        ([*AMOUNT, "--quantile", 0.9], "use --learner trunk-boosting"),
        ([*BOOSTING, "--quantile", 0.9], "--quantile is for predicting a number"),
        ([*BOOSTING, *AMOUNT, "--quantile", 0.9, "--loss", "gamma"], "not 'gamma'"),
        ([*BOOSTING, *AMOUNT, "--quantile", 90], "not 90"),
    ],
)
def test_invalid_quantile_options_are_rejected(options, message):
    result = run_cli("train", CREDIT, *options)
    assert result.exit_code == 2
    assert message in result.stderr


def test_train_compares_a_scorecard_with_a_black_box(tmp_path):
    command = ["train", CREDIT, "--folds", 2, "--seed", 4]
    trained = run_json(*command, "--report", tmp_path / "r.html")
    cost = trained["readability_cost"]
    assert cost["scorecard_loss"] == pytest.approx(trained["scores"]["log_loss"])
    boosting_scores = run_json("evaluate", *command[1:], "--learner", "trunk-boosting")
    assert cost["boosting_loss"] == pytest.approx(boosting_scores["log_loss"])
    page = ReportParser((tmp_path / "r.html").read_text(encoding="utf-8"))
    assert cost["summary"] in page.sections["Summary"]
    without_cost = run_cli(*command, "--no-black-box").stdout
    assert run_cli(*command).stdout == f"{without_cost}\n{cost['summary']}\n"


@pytest.mark.parametrize(
    ("learner", "arguments", "coverage"), [([], [], 0.9), (BOOSTING, [0.5, "--explain"], 0.5)]
)
def test_interval_adds_the_bounds(learner, arguments, coverage, tmp_path):
    run_json("train", CREDIT, *AMOUNT, *learner, "--no-scores", "-o", tmp_path / "m")
    output = run_cli("predict", tmp_path / "m", CREDIT, "--interval", *arguments).stdout
    X = onetrunk.read_table(CREDIT).drop(columns="credit_amount")
    expected = onetrunk.load(tmp_path / "m").predict_interval(X, coverage)
    np.testing.assert_allclose(pd.read_csv(io.StringIO(output))[["lower", "upper"]], expected)


@pytest.mark.parametrize(
    ("options", "coverage", "message"),
    [
        ([], 0.9, "not a TrunkScorecardClassifier"),
        ([*AMOUNT, "--learner", "clustering-tree"], 0.9, "not a ClusteringTreeRegressor"),
        ([*AMOUNT, *BOOSTING, "--set", "early_stopping=False"], 0.9, "without early_stopping"),
        (AMOUNT, 0, "coverage must be a fraction"),
    ],
)
def test_unavailable_interval_is_rejected(options, coverage, message, tmp_path):
    run_json("train", CREDIT, *options, "--no-scores", "-o", tmp_path / "m")
    result = run_cli("predict", tmp_path / "m", CREDIT, "--interval", coverage)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_several_classifiers_have_the_metrics_of_one():
    command = ["evaluate", CREDIT, "--folds", 2, "--learner", "scorecard"]
    single, several = run_json(*command), run_cli(*command, "--learner", "c45").stdout
    header, first_row = (line.split()[1:] for line in several.splitlines()[1:3])
    assert header == ["accuracy", "auc", "log_loss", "kappa", "brier"]
    assert first_row == [f"{single[name]:.3f}" for name in header]


def test_unused_columns_are_not_listed_as_important():
    X, y = load_credit()
    model = onetrunk.C45Classifier(max_depth=3).fit(X, y)
    listing = str(onetrunk.evaluate(model, X, y)).partition("The most important columns\n")[2]
    used_names = X.columns[model.feature_importances_ > 0]
    assert 0 < len(used_names) < 10
    assert set(listing.split()[2::2]) == set(used_names)
