"""The calibration of boosted trees' probabilities."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss
from support.helpers import load_credit, make_table

from onetrunk import BoostedTreesClassifier


def make_risk_table(row_count, seed, slope=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 5))
    return X, rng.random(row_count) < 1 / (1 + np.exp(1.8 - slope * X[:, 0]))


@pytest.mark.parametrize("class_count", [2, 4])
def test_calibration_keeps_votes_and_classes(class_count):
    X, y = make_table(row_count=600, class_count=class_count)
    calibrated, plain = (
        BoostedTreesClassifier(n_estimators=10, calibrate=calibrate).fit(X[:300], y[:300])
        for calibrate in (True, False)
    )
    np.testing.assert_allclose(calibrated.estimator_weights_, plain.estimator_weights_)
    np.testing.assert_array_equal(calibrated.predict(X), plain.predict(X))
    *_, last_stage = calibrated.staged_predict_proba(X)
    np.testing.assert_allclose(last_stage, calibrated.predict_proba(X))
    calibrated_loss, plain_loss = (
        log_loss(y[300:], model.predict_proba(X[300:])) for model in (calibrated, plain)
    )
    assert calibrated_loss < plain_loss


@pytest.mark.parametrize("copy_count", [1, 3])
def test_probabilities_beat_base_rate_even_with_copied_rows(copy_count):
    (X, y), (X_test, y_test) = make_risk_table(1000, 0), make_risk_table(5000, 1)
    model = BoostedTreesClassifier(n_estimators=20)
    model.fit(X.repeat(copy_count, axis=0), y.repeat(copy_count))
    assert log_loss(y_test, model.predict_proba(X_test)) < log_loss(y_test, [y.mean()] * 5000)


def test_probabilities_are_near_base_rate_without_signal():
    (X, y), (X_test, _) = make_risk_table(2000, 0, slope=0), make_risk_table(1000, 1)
    model = BoostedTreesClassifier(n_estimators=20, mdl_correction=False).fit(X, y)
    assert len(model.trees_) == 20
    assert np.abs(model.predict_proba(X_test)[:, 1] - y.mean()).mean() < 0.03


def test_equal_rows_of_few_distinct_values_are_independent_observations():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(2000, 2))
    y = (X[:, 0] != X[:, 1]) ^ (rng.random(2000) < 0.2)
    model = BoostedTreesClassifier(n_estimators=5, max_depth=2).fit(X, y)
    assert model.predict_proba([[0, 1], [1, 1]])[:, 1] == pytest.approx([0.8, 0.2], abs=0.06)


def test_cost_ratio_flags_rows_at_that_risk():
    X, y = load_credit()
    flags = pd.DataFrame(
        {
            ratio: BoostedTreesClassifier(cost_ratio=ratio).fit(X[:700], y[:700]).predict(X[700:])
            for ratio in (1, 3, 9)
        }
    ).eq("bad")
    assert (flags.sum().diff()[1:] > 40).all()
    assert (y[700:][~flags[9].to_numpy()] == "bad").mean() < 0.1
