"""Cutoffs, cost ratios and restored class priors."""

import numpy as np
import pytest
from support.helpers import load_credit

import onetrunk
from onetrunk import C45Classifier, PCTBaggingClassifier


@pytest.mark.parametrize("parameters", [{"cutoff": 0.2}, {"cost_ratio": 4}])
def test_cutoff_determines_predictions_after_loading(parameters, tmp_path):
    X, y = load_credit()
    C45Classifier(positive_class="bad", **parameters).fit(X, y).save(tmp_path / "model")
    frame = onetrunk.load(tmp_path / "model").predict_frame(X)
    assert frame["p_bad"].between(0.2, 0.5).any()
    assert ((frame["prediction"] == "bad") == (frame["p_bad"] >= 0.2)).all()


def test_positive_class_defaults_to_minority_class():
    X, y = load_credit()
    assert set(C45Classifier(cutoff=0).fit(X, y).predict(X)) == {"bad"}
    assert set(C45Classifier(cutoff=0, positive_class="good").fit(X, y).predict(X)) == {"good"}


@pytest.mark.parametrize("estimator_class", [PCTBaggingClassifier, onetrunk.TrunkForestClassifier])
@pytest.mark.parametrize("rebalancing", [{"class_mix": "balanced"}, {"class_weight": "balanced"}])
def test_restored_priors_match_class_frequency_on_test_rows(estimator_class, rebalancing):
    X, y = load_credit()
    model = estimator_class(random_state=0, restore_priors=True, **rebalancing).fit(
        X[:700], y[:700]
    )
    assert model.predict_frame(X[700:])["p_bad"].mean() == pytest.approx(0.3, abs=0.04)
    assert model.decision_.cutoff == pytest.approx(0.3, abs=0.01)


@pytest.mark.parametrize(
    "model",
    [
        PCTBaggingClassifier(random_state=0, max_depth=3, class_mix="balanced"),
        C45Classifier(max_depth=3, class_weight={"bad": 5}),
    ],
)
def test_restored_priors_change_probabilities_but_not_predictions(model):
    X, y = load_credit()
    shifted = model.fit(X, y).predict_frame(X)
    restored = model.set_params(restore_priors=True).fit(X, y).predict_frame(X)
    assert shifted["p_bad"].mean() > 0.4
    assert restored["p_bad"].mean() == pytest.approx(0.3, abs=0.04)
    np.testing.assert_array_equal(restored["prediction"], shifted["prediction"])


@pytest.mark.parametrize(
    ("parameters", "message"),
    [({"positive_class": "ugly"}, "ugly"), ({"cutoff": 0.1, "cost_ratio": 2}, "not both")],
)
def test_invalid_decision_parameters_raise(parameters, message):
    with pytest.raises(onetrunk.ParameterError, match=message):
        C45Classifier(**parameters).fit(*load_credit())
