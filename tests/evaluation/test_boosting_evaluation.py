"""`evaluate`, `segments`, `tradeoff` and `experiment` with the trunk boosting estimators."""

import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyRegressor
from sklearn.metrics import log_loss, mean_pinball_loss, root_mean_squared_error
from sklearn.model_selection import KFold, cross_val_predict
from support.scorecard_tables import make_mixed_table

import onetrunk
from onetrunk import ParameterError, TrunkBoostingClassifier, TrunkBoostingRegressor

FOLDS = KFold(2, shuffle=True, random_state=0)
PARAMETERS = {"n_estimators": 5, "learning_rate": 0.5, "trunk_size": 1, "random_state": 0}
each_task = pytest.mark.parametrize(
    ("task", "model", "metric"),
    [
        ("two classes", TrunkBoostingClassifier(**PARAMETERS), "log_loss"),
        ("three classes", TrunkBoostingClassifier(**PARAMETERS), "log_loss"),
        ("amount", TrunkBoostingRegressor(**PARAMETERS), "rmse"),
    ],
)


@each_task
def test_evaluate_and_tradeoff_match_cross_validation(task, model, metric):
    X, y = make_mixed_table(task=task, row_count=600)
    if is_classifier(model):
        expected = log_loss(y, cross_val_predict(model, X, y, cv=FOLDS, method="predict_proba"))
    else:
        expected = root_mean_squared_error(y, cross_val_predict(model, X, y, cv=FOLDS))
    evaluation = onetrunk.evaluate(model, X, y, cv=FOLDS)
    scores = evaluation.scores() if is_classifier(model) else evaluation.frame.iloc[0]
    assert scores[metric] == pytest.approx(expected)
    table = onetrunk.tradeoff(model, X, y, sizes=[0, 1], cv=FOLDS)
    assert table.loc[1, metric] == pytest.approx(expected)
    assert table["chosen"].sum() == 1
    assert table["lines"].min() > 0


@each_task
def test_segments_are_those_of_the_trunk(task, model, metric):
    X, y = make_mixed_table(task=task, row_count=600)
    model = clone(model).set_params(trunk="owner = True").fit(X, y)
    table = onetrunk.segments(model, X, y, cv=FOLDS)
    assert table["rows"].tolist() == [X["owner"].sum(), (~X["owner"]).sum()]
    assert table["matters"].str.contains("age|income").all()
    assert table.notna().all(axis=None)


@each_task
def test_experiment_compares_every_measure(task, model, metric):
    X, y = make_mixed_table(task=task, row_count=300)
    learners = {"full": model, "plain": clone(model).set_params(init="constant")}
    results = onetrunk.experiment({"table": (X, y)}, learners, folds=2)
    assert np.isfinite(results[[metric, "ScorecardShare", "NumTrees"]]).all(axis=None)
    for name in clone(model).fit(X, y).measures():
        assert "plain" in str(onetrunk.compare(results, metric=name))


def test_a_quantile_is_scored_by_its_pinball_loss():
    X, y = make_mixed_table(task="amount", row_count=602)
    model = TrunkBoostingRegressor(**PARAMETERS, loss="quantile", quantile=0.8)
    result = onetrunk.evaluate(model, X, y, cv=FOLDS)
    baseline = DummyRegressor(strategy="quantile", quantile=0.8)
    for name, estimator in {"model": model, "baseline": baseline}.items():
        y_pred, scores = cross_val_predict(estimator, X, y, cv=FOLDS), result.frame.loc[name]
        assert scores["pinball_loss"] == pytest.approx(mean_pinball_loss(y, y_pred, alpha=0.8))
        assert scores["quantile_coverage"] == pytest.approx(np.mean(y <= y_pred))
    assert "80% is ideal" in str(result)
    assert "mean" not in str(result)


def test_tradeoff_rejects_boosting_without_a_scorecard():
    with pytest.raises(ParameterError, match="init='constant' fits no trunk"):
        onetrunk.tradeoff(TrunkBoostingClassifier(init="constant"), *make_mixed_table(row_count=50))
