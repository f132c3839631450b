"""The commands with their default learner, the scorecard, and the flags of its parameters."""

import numpy as np
import pandas as pd
import pytest
from support.helpers import CREDIT, load_credit, run_cli, run_json

import onetrunk

ROW_COUNT = 600


@pytest.fixture
def train_model(tmp_path):
    def train_model(table, *arguments):
        table.to_csv(tmp_path / "t.csv", index=False)
        run_json("train", tmp_path / "t.csv", "--no-scores", "-o", tmp_path / "m", *arguments)
        return onetrunk.load(tmp_path / "m")

    return train_model


def make_loans(rare_class="bad"):
    """Return a table in which the risk of `rare_class` rises with debt and falls with income."""
    rng = np.random.default_rng(0)
    debt, income = rng.uniform(0, 100, (2, ROW_COUNT)).round()
    is_rare = debt - income + rng.normal(0, 20, ROW_COUNT) > 30
    outcome = np.where(is_rare, rare_class, "good")
    return pd.DataFrame({"Total Debt": debt, "income": income, "outcome": outcome})


@pytest.mark.parametrize(
    ("target", "learner", "metric"),
    [
        ("class", "TrunkScorecardClassifier", "log loss"),
        ("job", "TrunkScorecardClassifier", "accuracy"),
        ("credit_amount", "TrunkScorecardRegressor", "rmse"),
    ],
)
def test_default_learner_trains_shows_evaluates_and_exports(target, learner, metric, tmp_path):
    model, options = tmp_path / "m", ["--target", target, "--folds", 2]
    output = run_cli("train", CREDIT, *options, "-o", model).stdout
    shown = run_json("show", model)
    assert shown["learner"] == learner
    assert shown["model"] in output
    assert metric in output.lower()
    assert len(shown["scorecard"]) == len(onetrunk.load(model).scorecard_.to_frame())
    trained = run_json("train", CREDIT, *options)
    assert trained["scorecard"] == shown["scorecard"]
    assert trained["scores"] == run_json("evaluate", CREDIT, *options)
    assert metric in run_cli("evaluate", model, CREDIT).stdout.lower()
    for output_format in ("sql", "python", "json", "dot", "svg", "rules"):
        assert run_cli("export", model, "--to", output_format).exit_code == 0


@pytest.mark.parametrize("rare_class", ["bad", "unpaid"])  # sorted before and after "good"
def test_constraints_refer_to_the_rarer_class(train_model, rare_class):
    table = make_loans(rare_class)
    model = train_model(table, "--increasing", "total_debt", "--decreasing", "INCOME")
    assert model.positive_class == rare_class
    for name, sign in (("Total Debt", 1), ("income", -1)):
        sweep = pd.DataFrame({"Total Debt": 50, "income": 50, name: range(100)})
        risk = sign * model.predict_frame(sweep)[f"p_{rare_class}"]
        assert risk.is_monotonic_increasing
        assert np.ptp(risk) > 0.3


def test_constraints_refer_to_the_given_positive_class(train_model):
    model = train_model(make_loans(), "--increasing", "income", "--positive-class", "good")
    sweep = pd.DataFrame({"Total Debt": 50, "income": [0, 100]})
    low, high = model.predict_frame(sweep)["p_good"]
    assert high > low + 0.3


def test_bin_edges_take_numbers_dates_and_ordered_categories(train_model):
    table = make_loans()
    table.insert(0, "opened", pd.date_range("2020-01-01", periods=ROW_COUNT))
    table.insert(0, "grade", np.resize(["C", "B", "A"], ROW_COUNT))
    table.loc[::10, "income"] = -1
    options = ["--ordered", "grade=C,B,A", "--special", "Income=-1"]
    for edges in ("total_debt=25,40", "Opened=2020-07-01", "GRADE=B"):
        options += ["--bin-edges", edges]
    lines = train_model(table, *options).scorecard_.to_frame()
    row_counts = lines.groupby("term")["row_count"].agg(list)
    debt_counts = pd.cut(table["Total Debt"], [-1, 25, 40, 100]).value_counts(sort=False)
    assert row_counts["Total Debt"] == debt_counts.tolist()
    assert (row_counts["opened"], row_counts["grade"]) == ([183, 417], [400, 200])
    assert lines.set_index("condition")["row_count"]["income = -1"] == 60


def test_flags_set_their_parameters(train_model):
    table = load_credit()[0]
    options = ["--target", "credit_amount", "--weight", "existing_credits", "--loss", "gamma"]
    options += ["--max-lines", 12, "--max-interactions", 0, "--trunk-size", 1]
    expected = {"loss": "gamma", "max_lines": 12, "max_interactions": 0, "trunk_size": 1}
    assert train_model(table, *options).get_params().items() >= expected.items()
    assert not train_model(table, *options).weights_are_counts
    assert train_model(table, *options, "--counts").weights_are_counts


def test_rows_with_the_same_identifier_stay_in_one_fold(tmp_path):
    rng = np.random.default_rng(0)
    people = pd.DataFrame(rng.normal(size=(200, 4)), columns=list("abcd"))
    people["email"] = [f"p{n}@example.com" for n in range(200)]
    people["label"] = rng.choice(["x", "y"], 200)
    visits = people.loc[people.index.repeat(3)].reset_index(drop=True)
    visits[list("abcd")] += rng.normal(0, 0.001, (600, 4))
    visits.loc[:5, "email"] = None
    visits.to_csv(tmp_path / "t.csv", index=False)
    document = run_json("train", tmp_path / "t.csv", "--learner", "random-trees")
    assert "Rows with the same 'email' stay in one fold." in document["notes"]
    assert document["scores"]["accuracy"] < 0.65  # the labels are random


def test_train_states_the_date_of_the_split_and_the_duplicate_rows(tmp_path):
    table = pd.read_csv(CREDIT)
    pd.concat([table, table]).to_csv(tmp_path / "t.csv", index=False)
    output = run_cli("train", tmp_path / "t.csv", "--learner", "c45", "--folds", 2).stdout
    assert "1,000 duplicate rows" in output
    table.insert(0, "opened", pd.date_range("2020-01-01", periods=1000))
    table.to_csv(tmp_path / "t.csv", index=False)
    output = run_cli("train", tmp_path / "t.csv", "--by-date", "opened").stdout
    assert f"200 held-out rows (opened >= {table['opened'][800]:%Y-%m-%d})" in output


def test_experiment_and_tradeoff_predict_a_number(tmp_path):
    options = [CREDIT, "--target", "credit_amount", "--folds", 2, "--increasing", "duration"]
    comparison = run_json("experiment", *options, "--jobs", 1, "-o", tmp_path / "results.csv")
    assert comparison["metric"] == run_json("compare", tmp_path / "results.csv")["metric"] == "rmse"
    results = pd.read_csv(tmp_path / "results.csv")
    assert set(results["learner"]) == {"scorecard"}
    X = onetrunk.read_table(CREDIT)
    y = X.pop("credit_amount")
    model = onetrunk.TrunkScorecardRegressor(monotonic_cst={"duration": 1})
    expected = onetrunk.experiment({"credit": (X, y)}, {"scorecard": model}, folds=2)
    np.testing.assert_allclose(results["rmse"], expected["rmse"])
    assert len(run_json("tradeoff", *options, "--sizes", "0,1")["sizes"]) == 2


def test_experiment_rejects_a_mix_of_numeric_and_class_targets(tmp_path):
    make_loans().drop(columns="outcome").to_csv(tmp_path / "income.csv", index=False)
    result = run_cli("experiment", CREDIT, tmp_path / "income.csv")
    assert "the target of income is a number and that of credit has classes" in result.stderr
