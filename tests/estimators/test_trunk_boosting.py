"""Trunk boosting: its trees against a slow reference, and its contract."""

from itertools import cycle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax
from support.scorecard_tables import (
    TASKS,
    create_booster,
    create_scorecard,
    make_mixed_table,
    make_unusual_rows,
)

from onetrunk import (
    ParameterError,
    TrunkBoostingClassifier,
    TrunkBoostingRegressor,
    TrunkScorecardRegressor,
)
from onetrunk.parallel.thread_team import ThreadTeam

seeds = st.integers(0, 10_000)
each_task = pytest.mark.parametrize("task", TASKS)
PLAIN = {"init": "constant", "early_stopping": False, "max_features": 1.0, "subsample": 1.0}


def grow_reference_tree(X, gradients, hessians, leaf_count):
    """Return each row's Newton step in a tree that is grown best first, by exhaustive search."""

    def compute_score(rows):
        return gradients[rows].sum() ** 2 / hessians[rows].sum()

    leaves = [np.ones(len(X), bool)]
    while len(leaves) < leaf_count:
        options = [
            (compute_score(left) + compute_score(rows & ~left) - compute_score(rows), index, left)
            for index, rows in enumerate(leaves)
            for values in X.T
            for threshold in np.unique(values[rows & ~np.isnan(values)])
            for left in (rows & (values <= threshold), rows & ~(values > threshold))
            if (rows & ~left).any()
        ]
        _, index, left = max(options, key=lambda option: option[0])
        leaves[index : index + 1] = left, leaves[index] & ~left
    return sum(rows * gradients[rows].sum() / hessians[rows].sum() for rows in leaves)


@pytest.mark.parametrize("loss", ["squared_error", "poisson", "gamma"])
@settings(max_examples=8)
@given(seed=seeds)
def test_regression_matches_a_reference(loss, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(12, size=(400, 5)).astype(float)
    y, weights = (
        rng.gamma(8, 1 + X[:, 0] / 9 + (X[:, 1] > 5) * X[:, 2] / 9),
        rng.uniform(1, 1.2, 400),
    )
    X[rng.random(X.shape) < 0.1] = np.nan
    inverse_link = np.array if loss == "squared_error" else np.exp
    mean = np.average(y, weights=weights)
    expected = np.full(400, mean if loss == "squared_error" else np.log(mean))
    for _ in range(3):
        means = inverse_link(expected)
        gradients = y / means - 1 if loss == "gamma" else y - means
        hessians = means if loss == "poisson" else 1
        expected += 0.5 * grow_reference_tree(X, weights * gradients, weights * hessians, 4)
    parameters = {"min_samples_leaf": 1, "l2_regularization": 0, "max_leaf_nodes": 4, **PLAIN}
    model = TrunkBoostingRegressor(loss=loss, n_estimators=3, learning_rate=0.5, **parameters)
    assert model.fit(X, y, weights).decision_function(X) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("class_count", [2, 3])
def test_classification_matches_a_reference(class_count):
    rng = np.random.default_rng(class_count)
    X, weights = rng.integers(20, size=(600, 4)).astype(float), rng.uniform(1, 1.2, 600)
    y = np.digitize(X[:, 0] + X[:, 1] + 4 * rng.normal(size=600), [17, 24][: class_count - 1])
    indicators = y == np.arange(class_count)[:, None]
    expected = np.repeat(np.log(indicators @ weights)[:, None], 600, axis=1)
    for _ in range(3):
        means = softmax(expected, axis=0)
        for k in range(class_count == 2, class_count):
            derivatives = weights * (indicators[k] - means[k]), weights * means[k] * (1 - means[k])
            expected[k] += 0.3 * grow_reference_tree(X, *derivatives, 4)
    parameters = {"min_samples_leaf": 1, "l2_regularization": 0, "max_leaf_nodes": 4, **PLAIN}
    model = TrunkBoostingClassifier(n_estimators=3, learning_rate=0.3, **parameters)
    assert model.fit(X, y, weights).predict_proba(X) == pytest.approx(
        softmax(expected, axis=0).T, abs=1e-4
    )


@each_task
def test_conditions_of_the_splits_give_the_predictions(task):
    X, y = make_mixed_table(1, task)
    estimator = create_booster(task, n_estimators=10).fit(X, y)
    model, rows = estimator.model_.boosting, make_unusual_rows(X)
    trees, X_encoded = model.trees, estimator.encode(rows)
    expected = model.scorecard.compute_raw_scores(X_encoded, estimator.workers)
    expected = model.scorecard_weight * expected + trees.intercept
    for tree in range(trees.tree_count):
        leaves = np.zeros(len(rows), int)
        for index, split in enumerate(trees.get_splits(tree), start=1):
            condition = trees.get_condition(split)
            leaves[
                (leaves == split["leaf"]) & condition.contains(X_encoded[:, condition.feature])
            ] = index
        expected[:, tree % expected.shape[1]] += trees.arrays.leaf_values[tree, leaves]
    assert estimator.decision_function(rows) == pytest.approx(expected.squeeze())


@each_task
def test_threads_do_not_change_the_model(task):
    X, y = make_mixed_table(2, task, 15_000)
    expected, actual = (
        create_booster(task, init="constant", n_estimators=15, n_jobs=n_jobs).fit(X, y)
        for n_jobs in (1, 2)
    )
    assert (actual.decision_function(X) == expected.decision_function(X)).all()


def test_changing_the_thread_count_during_a_fit_keeps_the_model(monkeypatch):
    X, y = make_mixed_table(2, TASKS[0], 15_000)
    model = create_booster(TASKS[0], init="constant", n_estimators=45, early_stopping=False)
    expected = model.fit(X, y).decision_function(X)
    run, sizes = ThreadTeam.run, cycle([1, 2])

    def run_and_resize(team, function):
        run(team, function)
        team.size = min(next(sizes), team.max_size)

    monkeypatch.setattr(ThreadTeam, "run", run_and_resize)
    assert (model.set_params(n_jobs=2).fit(X, y).decision_function(X) == expected).all()


@each_task
def test_scorecard_is_the_trunk_scorecard_and_its_share_is_stated(task):
    X, y = make_mixed_table(3, task, 1500)
    model, card = create_booster(task).fit(X, y), create_scorecard(task).fit(X, y)
    assert model.export_text().endswith(card.export_text())
    assert str(model.trunk_) == str(card.trunk_)
    raw_scores = model.decision_function(X)
    expected = (
        1
        - (raw_scores - card.decision_function(X)).var(axis=0).sum() / raw_scores.var(axis=0).sum()
    )
    assert model.measures()["ScorecardShare"] == pytest.approx(expected)
    assert f"accounts for {expected:.0%} of the score" in model.export_text()


def test_trees_learn_what_a_scorecard_cannot():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(9000, 4))
    y = np.sin(X[:, 0] * X[:, 1] + X[:, 2] * X[:, 3]) + rng.normal(size=9000) / 5
    scores = [
        model.fit(X[:6000], y[:6000]).score(X[6000:], y[6000:])
        for model in (TrunkScorecardRegressor(), TrunkBoostingRegressor(random_state=0))
    ]
    assert scores[1] > scores[0] + 0.1


def test_early_stopping_leaves_noise_almost_unfitted():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(4000, 10)), rng.random(4000) < 0.3
    model = TrunkBoostingClassifier(random_state=0).fit(X[:2000], y[:2000])
    assert model.measures()["NumTrees"] <= 60
    assert model.predict_proba(X[2000:])[:, 1].std() < 0.04


@pytest.mark.parametrize("task", ["two classes", "amount", "count"])
@pytest.mark.parametrize("early_stopping", [True, False])
def test_monotonic_constraint_holds_for_any_row(task, early_stopping):
    X, y = make_mixed_table(4, task)
    constraints = {"age": 1, "months": -1}
    model = create_booster(
        task, monotonic_cst=constraints, n_estimators=60, early_stopping=early_stopping
    )
    model.fit(X, y)
    rows = make_unusual_rows(X)
    for name, sign in constraints.items():
        swept = pd.concat([rows.assign(**{name: value}) for value in range(-2, 90, 2)])
        scores = model.decision_function(swept).reshape(-1, len(rows))
        assert (sign * np.diff(scores, axis=0) >= -1e-9).all()


@pytest.mark.parametrize("init", ["scorecard", "constant"])
@pytest.mark.parametrize("quantile", [0.1, 0.5, 0.95])
def test_quantile_loss_follows_a_changing_spread(init, quantile):
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 5, (16_000, 2))
    y = X[:, 1] + X[:, 0] * rng.normal(size=16_000)
    model = TrunkBoostingRegressor(loss="quantile", quantile=quantile, init=init, random_state=0)
    is_below = y[8000:] <= model.fit(X[:8000], y[:8000]).predict(X[8000:])
    for rows in (X[8000:, 0] < 3, X[8000:, 0] >= 3):
        assert is_below[rows].mean() == pytest.approx(quantile, abs=0.035)


@pytest.mark.parametrize("init", ["scorecard", "constant"])
def test_quantile_of_a_small_table_covers_new_rows(init):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 10))
    y = X[:, :4].sum(axis=1) + rng.normal(size=6000)
    model = TrunkBoostingRegressor(loss="quantile", quantile=0.9, init=init, random_state=0)
    is_below = y[500:] <= model.fit(X[:500], y[:500]).predict(X[500:])
    assert is_below.mean() == pytest.approx(0.9, abs=0.04)


def test_many_categories_each_get_their_effect():
    rng = np.random.default_rng(0)
    codes, effects = rng.integers(700, size=30_000), rng.normal(size=700)
    X = pd.DataFrame({"shop": pd.Categorical(codes)})
    model = TrunkBoostingRegressor(n_estimators=60, learning_rate=0.3, **PLAIN).fit(
        X, effects[codes]
    )
    assert model.score(X, effects[codes]) > 0.99


def test_one_holdout_serves_a_large_table(monkeypatch):
    monkeypatch.setattr("onetrunk.training.boosting.fit.MAX_FOLDED_ROWS", 1000)
    X, y = make_mixed_table(5, "amount", 6000)
    model = create_booster("amount", n_estimators=30).fit(X[:5000], y[:5000])
    assert model.measures()["NumTrees"] <= 30
    assert model.score(X[5000:], y[5000:]) > 0.7


def test_restored_priors_undo_class_weights():
    X, y = make_mixed_table()
    model = create_booster("two classes", class_weight={"bad": 9, "good": 1}, restore_priors=True)
    risks = expit(-model.fit(X, y).decision_function(X))
    assert risks == pytest.approx(model.predict_proba(X)[:, 0])
    assert risks.mean() == pytest.approx((y == "bad").mean(), abs=0.05)


@pytest.mark.parametrize(
    "model", [TrunkScorecardRegressor(), TrunkBoostingRegressor(random_state=0)]
)
@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_cover_new_rows_of_small_and_large_spread(model, coverage):
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 5, (12_000, 3))
    y = X[:, 0] ** 2 * rng.lognormal(0, 0.3, 12_000)
    lower, upper = model.fit(X[:4000], y[:4000]).predict_interval(X[4000:], coverage).T
    is_covered = (lower <= y[4000:]) & (y[4000:] <= upper)
    for rows in (X[4000:, 0] < 3, X[4000:, 0] >= 3):
        # A fold's model is less accurate than the final one, so the intervals err on the wide side.
        assert coverage - 0.03 <= is_covered[rows].mean() <= coverage + 0.05


def test_intervals_require_held_out_rows():
    X, y = make_mixed_table(0, "amount", 100)
    with pytest.raises(ParameterError, match="early_stopping=False"):
        TrunkBoostingRegressor(n_estimators=2, early_stopping=False).fit(X, y).predict_interval(X)
    with pytest.raises(ParameterError, match="coverage must be"):
        TrunkScorecardRegressor().fit(X, y).predict_interval(X, 1)


def test_degenerate_tables_give_finite_predictions():
    X = pd.DataFrame({"constant": 1.0, "empty": np.nan, "x": [-np.inf, *range(8), np.inf]})
    assert TrunkBoostingRegressor().fit(X, [7.0] * 10).predict(X) == pytest.approx([7] * 10)
    assert TrunkBoostingClassifier().fit(X, ["a"] * 10).predict_proba(X).tolist() == [[1]] * 10
    for y in ([0] * 9 + [1], [0] * 8 + [1, 2]):
        assert np.isfinite(TrunkBoostingClassifier().fit(X, y).decision_function(X)).all()
        assert np.isfinite(TrunkBoostingRegressor(loss="poisson").fit(X, y).predict(X)).all()
