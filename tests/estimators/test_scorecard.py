"""The contract of the trunk scorecard."""

import pickle

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax
from support.scorecard_tables import TASKS, create_scorecard, make_mixed_table, make_unusual_rows

from onetrunk import DataError, ParameterError, TrunkScorecardClassifier, TrunkScorecardRegressor

seeds = st.integers(0, 10_000)
each_task = pytest.mark.parametrize("task", TASKS)


def match_lines(lines, rows):
    """Return whether each row meets each line's predicate, by DuckDB."""
    columns = (f"coalesce({sql}, FALSE) AS c{i}" for i, sql in enumerate(lines["predicate"]))
    with duckdb.connect() as connection:
        connection.register("input_rows", rows)
        return connection.sql(f"SELECT {', '.join(columns)} FROM input_rows").df().to_numpy()


def sum_lines(lines, rows):
    return (match_lines(lines, rows) @ lines.filter(regex="^score").to_numpy()).squeeze()


@each_task
@settings(max_examples=5)
@given(seed=seeds)
def test_lines_add_up_to_the_decision_function(task, seed):
    X, y = make_mixed_table(seed, task)
    model = create_scorecard(task, special_values={"months": [-1]}).fit(X, y)
    lines, rows = model.scorecard_.to_frame(), make_unusual_rows(X, seed)
    assert sum_lines(lines, rows) == pytest.approx(model.decision_function(rows), abs=1e-9)
    assert (pd.DataFrame(match_lines(lines, rows).T).groupby(lines["term"]).sum() <= 1).all().all()
    assert match_lines(lines, X).sum(axis=0).tolist() == lines["row_count"].tolist()


@each_task
def test_terms_of_several_lines_are_centered(task):
    lines = create_scorecard(task).fit(*make_mixed_table(1, task)).scorecard_.to_frame()
    lines = lines[lines.duplicated("term", keep=False)]
    totals = (
        lines.filter(regex="^score").mul(lines["row_count"], axis=0).groupby(lines["term"]).sum()
    )
    assert np.abs(totals.to_numpy()).max() < 1e-6


@each_task
def test_card_of_one_segment_gives_the_same_scores(task):
    X, y = make_mixed_table(2, task)
    model = create_scorecard(task, special_values={"months": [-1]}).fit(X, y)
    offsets = model.scorecard_.to_frame().query("term == '(segment)'")
    assert len(offsets) > 1
    rows = make_unusual_rows(X)
    for index, is_inside in enumerate(match_lines(offsets, rows).T):
        lines, inside = model.scorecard_.to_frame(segment=index + 1), rows[is_inside]
        assert lines["segment"].isna().all()
        assert sum_lines(lines, inside) == pytest.approx(model.decision_function(inside), abs=1e-9)
        training_rows = X[match_lines(offsets, X)[:, index]]
        assert match_lines(lines, training_rows).sum(axis=0).tolist() == lines["row_count"].tolist()


def test_predictions_are_the_inverse_link_of_the_score():
    inverse_links = [lambda s: expit(np.c_[-s, s]), lambda s: softmax(s, axis=1), np.array, np.exp]
    for task, inverse_link in zip(TASKS, inverse_links, strict=True):
        X, y = make_mixed_table(3, task)
        model = create_scorecard(task).fit(X, y)
        actual = model.predict_proba(X) if "classes" in task else model.predict(X)
        assert actual == pytest.approx(inverse_link(model.decision_function(X)))


@pytest.mark.parametrize("positive_class", [None, "good"])
def test_points_are_integers_on_the_stated_scale(positive_class):
    X, y = make_mixed_table()
    scale = {"base_points": 500, "base_odds": 10, "points_to_double_odds": 400}
    model = TrunkScorecardClassifier(positive_class=positive_class, **scale).fit(X, y)
    lines, points = model.scorecard_.to_frame(), model.predict_points(X)
    assert points.dtype == np.int64
    assert points.tolist() == (match_lines(lines, X) @ lines["points"].to_numpy()).tolist()
    risk = model.predict_frame(X)[f"p_{positive_class or 'bad'}"].to_numpy()
    expected = 500 + 400 * np.log2((1 - risk) / risk / 10)
    assert np.abs(points - expected).max() <= lines["term"].nunique() / 2


@pytest.mark.parametrize("task", ["two classes", "amount", "count"])
@settings(max_examples=5)
@given(seed=seeds, direction=st.sampled_from([-1, 1]))
def test_monotonic_constraint_holds_for_any_row(task, seed, direction):
    X, y = make_mixed_table(seed, task)
    constraints = {"age": direction, "months": -direction}
    model = create_scorecard(task, monotonic_cst=constraints, special_values={"months": [-1]})
    model.fit(X, y)
    rows = make_unusual_rows(X, seed).head(100)
    for name, sign in constraints.items():
        swept = pd.concat([rows.assign(**{name: value}) for value in range(0, 90, 2)])
        scores = model.decision_function(swept).reshape(-1, len(rows))
        assert (sign * np.diff(scores, axis=0) >= -1e-9).all()
        assert name not in str(model.trunk_)


def test_constraint_refers_to_the_positive_class_if_given():
    X, y = make_mixed_table()
    by_default = TrunkScorecardClassifier(monotonic_cst={"grade": -1}).fit(X, y)
    by_name = TrunkScorecardClassifier(monotonic_cst={"grade": 1}, positive_class="bad").fit(X, y)
    assert by_default.export_text() == by_name.export_text()
    assert "the risk of target = bad never falls as grade rises" in " ".join(
        by_name.export_text().split()
    )
    assert by_name.scorecard_.to_frame()["term"].eq("grade").sum() > 2


@each_task
@settings(max_examples=5)
@given(seed=seeds, row_count=st.sampled_from([200, 3000]))
def test_noise_gives_an_almost_empty_card(task, seed, row_count):
    X, y = make_mixed_table(seed, task, row_count)
    model = create_scorecard(task).fit(X, np.random.default_rng(seed).permutation(y))
    assert model.trunk_.root.is_leaf
    assert len(model.scorecard_.to_frame()) <= 10
    assert "One card serves all rows" in " ".join(model.export_text().split())


@settings(max_examples=8)
@given(seed=seeds)
def test_planted_segment_is_recovered(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(5000, 8)), columns=[*"abcdefgh"])
    score = np.where(X["e"] > 0.4, X["a"] - X["b"], X["b"] - X["a"] + X["c"])
    trunk = TrunkScorecardClassifier().fit(X, rng.random(5000) < expit(score)).trunk_.to_dict()
    assert trunk["feature"] == "e"
    assert trunk["threshold"] == pytest.approx(0.4, abs=0.06)


def test_planted_rule_is_one_line():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(10, size=(6000, 5)), columns=[*"abcde"])
    y = 5.0 * ((X["a"] > 6) & (X["b"] <= 2) & (X["c"] > 3)) + rng.normal(size=6000)
    lines = TrunkScorecardRegressor().fit(X, y).scorecard_.to_frame()
    best = lines.loc[lines["score"].idxmax()]
    assert sorted(best["condition"].split(" and ")) == ["a > 6", "b <= 2", "c > 3"]
    assert best["score"] == pytest.approx(5, abs=0.3)


@each_task
def test_fit_ignores_order_threads_seed_and_weight_scale(task):
    X, y = make_mixed_table(4, task)
    rng = np.random.default_rng(0)
    weights, order = rng.uniform(0.5, 2, len(X)), rng.permutation(len(X))
    expected = create_scorecard(task).fit(X, y, weights)
    actual = create_scorecard(task, n_jobs=2, random_state=7)
    actual.fit(X.iloc[order, ::-1], y.iloc[order], 1000 * weights[order])
    assert actual.export_text() == expected.export_text()
    assert actual.decision_function(X) == pytest.approx(expected.decision_function(X), abs=1e-6)


@each_task
def test_counts_equal_repeated_rows(task):
    X, y = make_mixed_table(5, task, 800)
    counts = np.random.default_rng(0).integers(0, 4, len(X))
    rows = np.repeat(np.arange(len(X)), counts)
    expected = create_scorecard(task).fit(X.iloc[rows], y.iloc[rows])
    actual = create_scorecard(task, weights_are_counts=True).fit(X, y, counts)
    pd.testing.assert_frame_equal(actual.scorecard_.to_frame(), expected.scorecard_.to_frame())


def test_rare_categories_are_pooled_and_not_stored():
    X, y = make_mixed_table(task="amount")
    X["name"] = [f"person {index}" for index in range(len(X))]
    y[:30] += 500
    model = TrunkScorecardRegressor().fit(X, y)
    assert b"rare job" not in pickle.dumps(model)
    assert b"person" not in pickle.dumps(model)
    rare, unseen, missing = (
        model.predict(X.assign(job=job)) for job in ("rare job 1", "new", None)
    )
    assert (rare == unseen).all()
    assert (rare - missing).mean() > 300


def test_unseen_value_matches_no_line():
    X = pd.DataFrame({"color": ["red", "blue", "red"] * 100, "x": np.arange(300.0)})
    y = (
        10.0 * (X["color"] == "red")
        + (X["x"] > 100)
        + np.random.default_rng(0).normal(size=300) / 9
    )
    model = TrunkScorecardRegressor(loss="squared_error").fit(X, y)
    rows = pd.DataFrame({"color": ["green", None], "x": np.nan})
    assert model.predict(rows) == pytest.approx([y.mean()] * 2)


def test_bin_edges_and_special_values_get_their_own_lines():
    X, y = make_mixed_table()
    edges = {"months": [12, 24.5], "day": ["2021-06-01"], "grade": ["D"]}
    model = TrunkScorecardClassifier(bin_edges=edges, special_values={"months": [-1]}).fit(X, y)
    conditions = model.scorecard_.to_frame().groupby("term")["condition"].agg(list)
    assert conditions["months"] == [
        "months <= 12 (not -1)",
        "12 < months <= 24.5",
        "months > 24.5",
        "months = -1",
    ]
    assert conditions["day"] == ["day <= 2021-06-01", "day > 2021-06-01", "day is missing"]
    assert conditions["grade"] == ["grade in {F, E, D}", "grade in {C, B, A}", "grade is missing"]


def test_special_value_at_a_bin_edge_leaves_its_range_alone():
    X = pd.DataFrame({"x": np.tile([-3, 0, 4], 100)})
    y = X["x"].map({-3: 10, 0: 50, 4: 20})
    model = TrunkScorecardRegressor(bin_edges={"x": [0]}, special_values={"x": [0]}).fit(X, y)
    assert model.predict(X.head(3)) == pytest.approx([10, 50, 20], abs=0.5)


@each_task
@pytest.mark.parametrize("max_lines", [1, 5, 25])
def test_limits_hold(task, max_lines):
    model = create_scorecard(task, max_lines=max_lines, max_interactions=1)
    measures = model.fit(*make_mixed_table(0, task)).measures()
    assert max_lines / 2 < measures["NumLines"] == len(model.scorecard_.to_frame()) <= max_lines
    assert measures["NumInteractions"] <= 1


@pytest.mark.parametrize(
    ("trunk", "segment_count"),
    [
        ("age <= 33.3\nage > 33.3\n|   owner = True\n|   owner != True", 3),
        ("owner = False\n|   job = chef\n|   job != chef\nowner = True", 3),
        ("day is known\nday is missing", 2),
    ],
)
def test_own_trunk_is_kept(trunk, segment_count):
    X, y = make_mixed_table()
    model = TrunkScorecardClassifier(trunk=trunk).fit(X, y)
    assert model.measures()["NumLeaves"] == segment_count
    assert str(model.trunk_).startswith(trunk.split("\n")[0])
    lines, rows = model.scorecard_.to_frame(), make_unusual_rows(X)
    assert (match_lines(lines.query("term == '(segment)'"), rows).sum(axis=1) == 1).all()
    assert sum_lines(lines, rows) == pytest.approx(model.decision_function(rows))
    assert str(TrunkScorecardClassifier(trunk=model.trunk_).fit(X, y).trunk_) == str(model.trunk_)


@pytest.mark.parametrize(("last_line", "segment_count"), [("", 5), ("job is missing", 6)])
def test_own_multiway_trunk_pools_rare_categories(last_line, segment_count):
    X, y = make_mixed_table()
    model = TrunkScorecardClassifier(trunk=f"job = clerk\njob = chef\n{last_line}").fit(X, y)
    offsets = model.scorecard_.to_frame().query("term == '(segment)'")
    assert len(offsets) == segment_count
    assert (match_lines(offsets, make_unusual_rows(X)).sum(axis=1) == 1).all()
    assert b"rare job" not in pickle.dumps(model)


def test_class_weights_shift_the_probabilities_unless_priors_are_restored():
    X, y = make_mixed_table()
    risks = [
        TrunkScorecardClassifier(class_weight={"bad": 9, "good": 1}, restore_priors=restore)
        .fit(X, y)
        .predict_proba(X)[:, 0]
        for restore in (False, True)
    ]
    assert risks[0].mean() > (y == "bad").mean() + 0.1
    assert risks[1].mean() == pytest.approx((y == "bad").mean(), abs=0.02)
    model = TrunkScorecardClassifier(cost_ratio=9).fit(X, y)
    assert ((model.predict(X) == "bad") == (model.predict_proba(X)[:, 0] >= 0.1)).all()


@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_log_link_recovers_a_factor_from_a_skewed_target(loss):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"urban": rng.random(40_000) < 0.5, "noise": rng.normal(size=40_000)})
    means = np.where(X["urban"], 0.06, 0.03)
    y = rng.poisson(means) if loss == "poisson" else rng.gamma(0.3, means)
    model = TrunkScorecardRegressor(loss=loss).fit(X, y)
    factors = model.scorecard_.to_frame().query("term == 'urban'")["factor"]
    assert factors.max() / factors.min() == pytest.approx(2, abs=0.2)
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.01)


def test_large_table_is_searched_on_a_sample_and_fitted_on_all_rows(monkeypatch):
    X, y = make_mixed_table(task="amount", row_count=8000)
    expected = TrunkScorecardRegressor().fit(X, y).score(X, y)
    monkeypatch.setattr("onetrunk.training.scorecard.fit.MAX_SEARCH_ROWS", 2500)
    model = TrunkScorecardRegressor().fit(X, y)
    lines = model.scorecard_.to_frame()
    assert match_lines(lines, X).sum(axis=0).tolist() == lines["row_count"].tolist()
    assert model.score(X, y) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("scale", [1e-200, 1, 1e90])
def test_target_scale_does_not_matter(scale):
    X, y = make_mixed_table(task="amount", row_count=500)
    expected = TrunkScorecardRegressor().fit(X, y).predict(X)
    actual = TrunkScorecardRegressor().fit(X, y * scale).predict(X) / scale
    assert actual == pytest.approx(expected, abs=1e-3)


def test_degenerate_tables_give_the_baseline():
    X = pd.DataFrame({"constant": 1.0, "empty": np.nan, "x": [-np.inf, 0, 1, np.inf]})
    assert TrunkScorecardRegressor().fit(X, [7.0] * 4).predict(X) == pytest.approx([7] * 4)
    assert TrunkScorecardClassifier().fit(X, ["a"] * 4).predict_proba(X).tolist() == [[1]] * 4
    model = TrunkScorecardClassifier().fit(X.drop(columns="x"), [0, 1, 1, 1])
    assert model.predict_proba(X)[:, 1] == pytest.approx([0.75] * 4)
    assert np.isfinite(TrunkScorecardRegressor().fit(X, [1, 2, 3, 4]).predict(X)).all()


def test_notebook_display_escapes_text():
    html = TrunkScorecardClassifier().fit(*make_mixed_table()).scorecard_._repr_html_()
    assert "&lt;co&gt;" in html
    assert "<co>" not in html


@pytest.mark.parametrize(
    ("task", "parameters", "message"),
    [
        ("three classes", {"monotonic_cst": {"age": 1}}, "requires two classes"),
        ("amount", {"monotonic_cst": {"job": 1}}, "does not apply to 'job'"),
        ("amount", {"monotonic_cst": {"agee": 1}}, "not an input column"),
        ("amount", {"monotonic_cst": {"age": 2}}, "must be 1, -1 or 0"),
        ("amount", {"monotonic_cst": [1, 0]}, "has 8 columns"),
        ("amount", {"monotonic_cst": {"age": 1}, "trunk": "age <= 30"}, "trunk splits on 'age'"),
        ("amount", {"bin_edges": {"age": ["old"]}}, "in bin_edges"),
        ("amount", {"bin_edges": {"age": [30, 40]}, "max_lines": 3}, "need 5 lines"),
        ("amount", {"special_values": {"age": [np.nan]}}, "invalid value"),
        ("amount", {"loss": "gamma"}, "requires positive values"),
    ],
)
def test_invalid_parameters_are_rejected(task, parameters, message):
    with pytest.raises((ParameterError, DataError), match=message):
        create_scorecard(task, **parameters).fit(*make_mixed_table(0, task, 300))


def test_points_require_two_classes():
    X, y = make_mixed_table(task="three classes", row_count=300)
    with pytest.raises(ParameterError, match="points need two classes"):
        TrunkScorecardClassifier().fit(X, y).predict_points(X)
