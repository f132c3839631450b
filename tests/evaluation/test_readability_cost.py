"""`measure_readability_cost`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold, cross_val_predict
from support.scorecard_tables import create_scorecard, make_mixed_table

import onetrunk as ot
from onetrunk.evaluation import readability_cost
from onetrunk.evaluation.readability_cost import ReadabilityCost
from onetrunk.evaluation.splitters import fit_folds

FOLDS = KFold(2, shuffle=True, random_state=0)


def compute_row_losses(model, X, y, weights):
    options = {"cv": FOLDS, "params": {"sample_weight": weights}}
    if y.dtype.kind == "f":
        return (cross_val_predict(model, X, y, **options) - y.to_numpy()) ** 2
    probabilities = cross_val_predict(model, X, y, method="predict_proba", **options)
    return -np.log(probabilities[np.arange(len(y)), np.unique(y, return_inverse=True)[1]])


@pytest.mark.parametrize(
    ("task", "boosting_class", "parameters", "exponent"),
    [
        ("two classes", ot.TrunkBoostingClassifier, {"class_weight": "balanced"}, 1),
        ("amount", ot.TrunkBoostingRegressor, {"loss": "squared_error"}, 0.5),
    ],
)
def test_cost_matches_cross_validation_and_a_bootstrap(task, boosting_class, parameters, exponent):
    (X, y), rng = make_mixed_table(task=task, row_count=600), np.random.default_rng(0)
    weights = rng.uniform(1, 3, len(y))
    parameters = parameters | {"monotonic_cst": {"age": 1}, "random_state": 3}
    models = create_scorecard(task, max_lines=6, **parameters), boosting_class(**parameters)
    cost = ot.measure_readability_cost(models[0], X, y, cv=FOLDS, sample_weight=weights)
    losses = np.array([compute_row_losses(model, X, y, weights) for model in models])
    expected = np.average(losses, axis=1, weights=weights) ** exponent
    assert [cost.scorecard_loss, cost.boosting_loss] == pytest.approx(expected)
    assert cost.reduction == pytest.approx(1 - expected[1] / expected[0])
    totals = (losses * weights)[:, rng.integers(len(y), size=(2000, len(y)))].sum(axis=2)
    bootstrap_error = np.std((totals[1] / totals[0]) ** exponent)
    assert cost.standard_error == pytest.approx(bootstrap_error, rel=0.1)
    assert (cost.better_model, cost.note) == ("boosting", "")


@pytest.mark.parametrize(
    ("reduction", "expected"),
    [
        (0.004, "lower log loss by 0.4% ± 0.6% (0.5 to 0.498): within noise."),
        (-0.004, "raise log loss by 0.4% ± 0.6% (0.5 to 0.502): within noise."),
        (0.02, "lower log loss by 2.0% ± 0.6% (0.5 to 0.49): a real difference."),
        (-0.02, "raise log loss by 2.0% ± 0.6% (0.5 to 0.51): the scorecard is better."),
        (-3, "more than double log loss (0.5 to 2): the scorecard is better."),
    ],
)
def test_sentence_states_whether_the_difference_is_real(reduction, expected):
    cost = ReadabilityCost("log_loss", 0.5, 0.5 * (1 - reduction), reduction, 0.006)
    assert str(cost) == f"A black box would {expected}"


def test_large_table_uses_fewer_folds(monkeypatch):
    monkeypatch.setattr(readability_cost, "MAX_WORK", 170_000)
    (X, y), model = make_mixed_table(row_count=300), ot.TrunkScorecardClassifier()
    splits = list(KFold(5).split(X))
    folds = list(fit_folds(model, X, y, splits))
    cost = ot.measure_readability_cost(model, X, y, cv=splits, folds=folds)
    assert cost.note == "To save time, both were scored on 2 of the 5 folds."
    assert cost.reduction == ot.measure_readability_cost(model, X, y, cv=splits[:2]).reduction
    with pytest.raises(ot.ParameterError, match="folds must have the test rows"):
        ot.measure_readability_cost(model, X, y, cv=splits, folds=folds[::-1])


def test_both_models_are_fitted_on_one_sample_with_every_class(monkeypatch):
    monkeypatch.setattr(readability_cost, "MAX_WORK", 20_000)
    monkeypatch.setattr(readability_cost, "_MIN_SAMPLE_ROWS", 200)
    X, y = make_mixed_table(row_count=2000)
    y[[5, 1505]] = "rare"
    splits, samples = [(np.arange(1500), np.arange(1500, 2000))], []

    def record_splits(estimator, X, y, splits, weights):
        samples.extend(splits)
        return fit_folds(estimator, X, y, splits, weights)

    monkeypatch.setattr(readability_cost, "fit_folds", record_splits)
    cost = ot.measure_readability_cost(ot.TrunkScorecardClassifier(), X, y, cv=splits)
    np.testing.assert_equal(*samples)
    train, test = samples[0]
    assert train.max() < 1500 <= test.min()
    assert 200 <= len(train) <= 203
    assert y[train].nunique() == 3
    assert f"a sample of {len(train)} rows and scored on {len(test)} others" in str(cost)
    assert "fewer rounds" in str(cost)


def test_constant_target_has_no_cost():
    X, y = pd.DataFrame({"a": range(40)}), np.zeros(40)
    cost = ot.measure_readability_cost(ot.TrunkScorecardRegressor(), X, y, cv=2)
    assert (cost.reduction, cost.better_model) == (0, None)


def test_other_models_are_rejected():
    with pytest.raises(ot.ParameterError, match="model must be a scorecard; got a C45Classifier"):
        ot.measure_readability_cost(ot.C45Classifier(), *make_mixed_table(row_count=50))
