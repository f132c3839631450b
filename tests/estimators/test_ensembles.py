"""Bagging, random trees and boosting, compared with manually combined single trees."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from support.helpers import make_table

from onetrunk import (
    BaggedTreesClassifier,
    BoostedTreesClassifier,
    C45Classifier,
    DataError,
    RandomTreesClassifier,
    load,
)

X, y = make_table(row_count=150, missing_fraction=0.1)


def create_single_tree(model):
    shared_names = C45Classifier().get_params().keys() & model.get_params().keys()
    return C45Classifier(**{name: getattr(model, name) for name in shared_names})


def predict_with_single_trees(model, samples, X):
    """Return resamples x rows x classes. Out-of-bag rows cannot affect midpoint thresholds."""
    trees = [create_single_tree(model).fit(X, y, counts) for counts in samples]
    if model.voting == "hard":
        return np.array([tree.predict(X)[:, None] == model.classes_ for tree in trees], float)
    return np.array([tree.predict_proba(X) for tree in trees])


@pytest.mark.parametrize("voting", ["soft", "hard"])
@pytest.mark.parametrize("missing", ["spread", "branch"])
def test_bagging_and_out_of_bag_scores_match_single_trees(voting, missing):
    model = BaggedTreesClassifier(
        n_estimators=5, voting=voting, missing=missing, thresholds="midpoint", oob_score=True
    )
    samples = model.set_params(random_state=0).fit(X, y).draw_samples(y)
    probabilities, is_out_of_bag = predict_with_single_trees(model, samples, X), samples == 0
    np.testing.assert_allclose(model.predict_proba(X), probabilities.mean(axis=0))
    is_scored = is_out_of_bag.any(axis=0)
    expected = np.average(
        probabilities[:, is_scored], 0, np.dstack([is_out_of_bag[:, is_scored]] * 3)
    )
    np.testing.assert_allclose(model.oob_decision_function_[is_scored], expected)
    assert 0 < np.isnan(model.oob_decision_function_).all(axis=1).sum() == (~is_scored).sum()
    is_correct = model.classes_[expected.round(9).argmax(axis=1)] == y[is_scored]
    assert model.oob_score_ == pytest.approx(is_correct.mean())


def test_out_of_bag_scores_align_with_input_rows_and_are_saved(tmp_path):
    model = RandomTreesClassifier(n_estimators=30, oob_score=True, random_state=0)
    model.fit(X, y.mask(y.index < 4)).save(tmp_path / "model")
    assert np.flatnonzero(np.isnan(model.oob_decision_function_[:, 0])).tolist() == [0, 1, 2, 3]
    assert load(tmp_path / "model").measures()["OutOfBagError"] == 1 - model.oob_score_
    assert not hasattr(model.set_params(oob_score=False).fit(X, y), "oob_score_")


def test_oob_score_requires_out_of_bag_rows():
    with pytest.raises(DataError, match="oob_score"):
        BaggedTreesClassifier(oob_score=True).fit(X, y, samples=np.ones((2, len(y))))


def test_random_trees_sample_features_at_each_node():
    all_rows = np.ones((30, len(y)))
    model = RandomTreesClassifier(max_features=1, random_state=0).fit(X, y, samples=all_rows)
    assert {tree.root.column.name for tree in model.trees_} == set(X)
    split_features = {node.column.name for node in model.trees_[0].root.walk() if not node.is_leaf}
    assert split_features == set(X)


@pytest.mark.parametrize("algorithm", ["freund", "breiman", "samme"])
def test_boosting_matches_reference_loop(algorithm):
    model = BoostedTreesClassifier(
        n_estimators=6, algorithm=algorithm, max_depth=3, calibrate=False
    )
    model.fit(X, y)
    weights, totals, votes = np.ones(len(y)), np.zeros((len(y), 3)), []
    stages = zip(model.staged_predict_proba(X), model.estimator_errors_, strict=True)
    for staged, reported_error in stages:
        tree = create_single_tree(model).fit(X, y, weights)
        is_misclassified = tree.predict(X) != y
        error = np.average(is_misclassified, weights=weights)
        assert reported_error == pytest.approx(error)
        log_odds = np.log((1 - error) / error)
        votes.append(
            {"freund": log_odds, "breiman": log_odds / 2, "samme": log_odds + np.log(2)}[algorithm]
        )
        totals += votes[-1] * (tree.predict(X)[:, None] == model.classes_)
        expected = softmax(totals, axis=1) if len(votes) > 1 else tree.predict_proba(X)
        np.testing.assert_allclose(staged, expected)
        weights *= np.exp(votes[-1] * is_misclassified.to_numpy())
        weights /= weights.mean()
    assert len(votes) == 6
    np.testing.assert_allclose(model.estimator_weights_, votes)
    np.testing.assert_allclose(model.predict_proba(X), expected)
    assert list(model.staged_score(X, y))[-1] == model.score(X, y)


def test_boosting_stops_at_zero_error():
    X, y = pd.DataFrame({"x": range(20)}), ["low"] * 10 + ["high"] * 10
    model = BoostedTreesClassifier().fit(X, y)
    assert model.estimator_errors_.tolist() == [0]
    assert model.predict(X).tolist() == y
    assert 0.9 < model.predict_proba(X).max() < 1
    np.testing.assert_array_equal(list(model.staged_predict_proba(X)), [model.predict_proba(X)])
    assert set(model.set_params(calibrate=False).fit(X, y).predict_proba(X).ravel()) == {0, 1}


def test_only_samme_continues_above_half_error():
    X, y = make_table(class_count=20)
    freund = BoostedTreesClassifier(algorithm="freund", max_depth=1).fit(X, y)
    samme = BoostedTreesClassifier(algorithm="samme", max_depth=1, n_estimators=5).fit(X, y)
    assert (len(freund.trees_), len(samme.trees_)) == (1, 5)
    assert freund.estimator_errors_[0] > 0.5
    np.testing.assert_allclose(
        freund.predict_proba(X), create_single_tree(freund).fit(X, y).predict_proba(X)
    )


def test_boosting_stages_survive_save_and_load(tmp_path):
    model = BoostedTreesClassifier(n_estimators=4).fit(X, y)
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.estimator_errors_.tolist() == model.estimator_errors_.tolist()
    assert list(loaded.staged_score(X, y)) == list(model.staged_score(X, y))
