"""`evaluate_targets`."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.model_selection import KFold, cross_val_predict
from support.reference_clustering import make_multi_target_table

from onetrunk import (
    C45Classifier,
    ClusteringForestClassifier,
    ClusteringTreeClassifier,
    ClusteringTreeRegressor,
    DataError,
    ParameterError,
)
from onetrunk.evaluation.multitarget import evaluate_target_folds, evaluate_targets
from onetrunk.evaluation.splitters import fit_folds


def test_classification_metrics_match_their_definitions():
    X, Y = make_multi_target_table(missing_target_fraction=0.15)
    model = ClusteringTreeClassifier().fit(*make_multi_target_table(1))
    weights = np.random.default_rng(0).uniform(1, 3, len(X))
    result = evaluate_targets(
        {"tree": model}, X, Y[["c", "a", "b"]], sample_weight=weights, target_weights={"a": 2}
    )
    predicted, is_known = model.predict_frame(X), Y.notna().to_numpy()
    is_correct, is_scored = model.predict(X) == Y.to_numpy(), is_known.any(axis=1)
    losses = []
    for name, y in Y.items():
        probabilities = [predicted[f"p_{name}_{label}"][row] for row, label in y.dropna().items()]
        clipped = np.maximum(probabilities, np.finfo(float).eps)
        losses.append(np.average(-np.log(clipped), weights=weights[y.notna()]))
    assert result.frame.loc["tree"].to_dict() == pytest.approx(
        {
            "mean_accuracy": (weights @ is_correct).sum() / (weights @ is_known).sum(),
            "global_accuracy": np.average(
                (is_correct | ~is_known).all(axis=1), weights=weights * is_scored
            ),
            "log_loss": np.average(losses, weights=[2, 1, 1]),
        }
    )


def test_errors_are_pooled_over_the_folds():
    X, Y = make_multi_target_table(numeric=True)
    tree, folds = ClusteringTreeRegressor(), KFold(4, shuffle=True, random_state=0)
    result = evaluate_targets({"tree": tree}, X, Y, cv=folds, target_weights=[5, 2, 1])
    for name, estimator in {"tree": tree, "baseline": DummyRegressor()}.items():
        errors = np.sqrt(((cross_val_predict(estimator, X, Y, cv=folds) - Y) ** 2).mean())
        np.testing.assert_allclose(result.per_target()["rmse"][name], errors)
        assert result.frame["rmse"][name] == pytest.approx(np.average(errors, weights=[5, 2, 1]))


def test_prefitted_folds_give_the_same_metrics():
    (X, Y), tree = make_multi_target_table(missing_target_fraction=0.1), ClusteringTreeClassifier()
    splits = list(KFold(3).split(X))
    pooled = evaluate_target_folds(
        fit_folds(tree, X, Y, splits), X, Y, None, "3-fold cross-validation"
    )
    assert pooled.to_dict() == evaluate_targets({"model": tree}, X, Y, cv=splits).to_dict()


def test_the_baseline_matches_dummy_classifier():
    X, Y = make_multi_target_table()
    frame = evaluate_targets({"dummy": DummyClassifier()}, X, Y, cv=3).frame
    np.testing.assert_allclose(frame.loc["dummy"], frame.loc["baseline"])


def test_a_single_target_estimator_is_fitted_once_per_target():
    X, Y = make_multi_target_table(missing_target_fraction=0.1)
    result = evaluate_targets({"c45": C45Classifier()}, X, Y, cv=KFold(3))
    for name, y in Y.items():
        is_correct = pd.concat(
            y[test] == C45Classifier().fit(X.iloc[train], y[train]).predict(X.iloc[test])
            for train, test in KFold(3).split(X)
        )
        accuracy = result.per_target()["accuracy"].loc[name, "c45"]
        assert accuracy == pytest.approx(is_correct[y.notna()].mean())


def test_text_and_json_list_the_model_and_the_baseline():
    X, Y = make_multi_target_table(
        row_count=400, missing_fraction=0.05, missing_target_fraction=0.1
    )
    forest = ClusteringForestClassifier(n_estimators=20, random_state=0)
    result = evaluate_targets({"forest": forest}, X, Y)
    scores = json.loads(json.dumps(result.to_dict()))["scores"]
    assert scores["forest"]["mean_accuracy"] > scores["baseline"]["mean_accuracy"] + 0.1
    title, _, *lines = result.summary().splitlines()
    assert title == "Scores on 5-fold cross-validation"
    assert [line.split()[0] for line in lines] == ["forest", "baseline"]
    assert "Each target's log_loss" in str(result)


def test_r2_of_one_numeric_target_matches_score():
    X, Y = make_multi_target_table(numeric=True, missing_target_fraction=0.1)
    model = ClusteringTreeRegressor().fit(X, Y["a"])
    frame = evaluate_targets({"tree": model}, X, Y["a"].to_numpy()).frame
    assert frame["r2"].tolist() == pytest.approx([model.score(X, Y["a"]), 0])


def test_invalid_arguments_raise():
    (X, Y), tree = make_multi_target_table(), {"tree": ClusteringTreeClassifier()}
    with pytest.raises(ParameterError, match="tree predicts classes, but other predicts numbers"):
        evaluate_targets(tree | {"other": ClusteringTreeRegressor()}, X, Y)
    for weights in ([1, 2], [0, 0, 0], [1, -1, 1], ["x", 1, 1], {"z": 1}):
        with pytest.raises(ParameterError, match="target_weights"):
            evaluate_targets(tree, X, Y, target_weights=weights)
    with pytest.raises(DataError, match="predicts only a"):
        evaluate_targets({"c45": C45Classifier().fit(X, Y["a"])}, X, Y)
    with pytest.raises(DataError, match="X has 5 rows"):
        evaluate_targets(tree, X[:5], Y)
