"""`evaluate`, its `Evaluation`, and the splitters."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GroupKFold, KFold, cross_val_predict
from support.helpers import load_credit, make_table

import onetrunk
from onetrunk import C45Classifier, DataError, OnetrunkError, ParameterError, evaluate
from onetrunk.evaluation.splitters import make_splits, make_time_split


@pytest.mark.parametrize("estimator", [C45Classifier(laplace=True), LogisticRegression()])
def test_metrics_match_cross_val_predict(estimator):
    X, y = make_table(categorical_count=0)
    folds = KFold(4, shuffle=True, random_state=1)
    y_pred = cross_val_predict(estimator, X, y, cv=folds)
    probabilities = cross_val_predict(estimator, X, y, cv=folds, method="predict_proba")
    result = evaluate(estimator, X, y, cv=folds)
    assert result.scores() == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(y, y_pred),
            "baseline": y.value_counts(normalize=True).max(),
            "auc": metrics.roc_auc_score(y, probabilities, multi_class="ovr"),
            "kappa": metrics.cohen_kappa_score(y, y_pred),
            "log_loss": metrics.log_loss(y, probabilities),
            "baseline_log_loss": metrics.log_loss(
                y, [y.value_counts(normalize=True, sort=False)] * len(y)
            ),
            "brier": metrics.brier_score_loss(y, probabilities),
        }
    )
    np.testing.assert_array_equal(result.confusion(), metrics.confusion_matrix(y, y_pred))


@pytest.mark.parametrize("cutoff", [None, 0.3])
def test_cutoff_scores_match_a_model_with_that_cutoff(cutoff):
    X, y = load_credit()
    weights = 1 + np.arange(len(y)) % 3
    base_rate = np.average(y == "bad", weights=weights)
    y_pred = C45Classifier(cutoff=cutoff or base_rate).fit(X, y).predict(X)
    result = evaluate(C45Classifier().fit(X, y), X, y, sample_weight=weights)
    options = {"pos_label": "bad", "sample_weight": weights}
    assert result.cutoff_scores(cutoff) == pytest.approx(
        {
            "base_rate": base_rate,
            "cutoff": cutoff or base_rate,
            "flagged": np.average(y_pred == "bad", weights=weights),
            "recall": metrics.recall_score(y, y_pred, **options),
            "precision": metrics.precision_score(y, y_pred, **options),
        }
    )
    with pytest.raises(ParameterError, match="cutoff must be"):
        result.cutoff_scores(30)


def test_summary_of_a_rare_class_shows_a_cutoff_at_the_base_rate():
    X = pd.DataFrame({"flag": [1] * 20 + [0] * 80})
    y = ["fraud"] * 5 + ["valid"] * 95
    model = C45Classifier(pruning=None, collapse=False).fit(X, y)
    summary = " ".join(evaluate(model, X, y).summary().split())
    assert "log loss 0.112 (base rate 0.199; lower is better) recall fraud 0.0%" in summary
    assert summary.endswith(
        "fraud is 5% of the rows; a cutoff of 0.05 would flag 20.0% of the rows, "
        "with recall 100.0% and precision 25.0%"
    )


def test_a_fitted_estimator_is_not_refitted():
    X, y = load_credit()
    model = C45Classifier().fit(X[:700], y[:700])
    assert evaluate(model, X[700:], y[700:]).scores()["accuracy"] == model.score(X[700:], y[700:])


def test_an_unseen_class_counts_as_misclassified():
    X, y = load_credit()
    result = evaluate(C45Classifier().fit(X, y), X[:3], ["good", "unseen", None])
    assert result.per_class()["rows"].to_dict() == {"bad": 0, "good": 1, "unseen": 1}
    assert result.scores()["accuracy"] == 0.5


def test_lift_is_one_for_tied_probabilities_and_maximal_for_perfect_ones():
    X = pd.DataFrame({"x": range(100)})
    y = X["x"] >= 80
    stump, perfect = (C45Classifier(max_depth=depth).fit(X, y) for depth in (0, 1))
    np.testing.assert_allclose(evaluate(stump, X, y).deciles()["lift"], 1)
    np.testing.assert_allclose(evaluate(perfect, X, y).deciles()["lift"], [5, 5] + [0] * 8)
    assert evaluate(stump, X, y).calibration().to_numpy().tolist() == [
        pytest.approx([100, 0.2, 0.2])
    ]


@pytest.mark.parametrize("cv", [3, 0.3])
def test_splits_keep_groups_together_and_are_stratified(cv):
    X, y = load_credit()
    for train, test in make_splits(X, y, cv, groups=X["age"]):
        assert not set(X["age"][train]) & set(X["age"][test])
    for _, test in make_splits(X, y, cv):
        assert (y[test] == "bad").mean() == pytest.approx(0.3, abs=0.005)


def test_a_split_by_date_tests_only_later_rows():
    days = pd.Series(pd.date_range("2024-01-01", periods=10).repeat(7)).sample(
        frac=1, random_state=0
    )
    [(train, test)] = make_time_split(days)
    assert days.iloc[train].max() < days.iloc[test].min()
    assert len(test) == 14


def test_more_folds_than_rows_raise():
    with pytest.raises(ParameterError, match="folds"):
        evaluate(C45Classifier(), *make_table(row_count=4), cv=5)


def test_per_class_metrics_match_scikit_learn():
    X, y = make_table()
    weights = np.random.default_rng(0).random(len(y))
    model = C45Classifier(max_depth=1).fit(X, y)
    expected = metrics.precision_recall_fscore_support(
        y, model.predict(X), average=None, sample_weight=weights, zero_division=np.nan
    )
    table = evaluate(model, X, y, sample_weight=weights).per_class()
    np.testing.assert_allclose(table[["precision", "recall", "f1", "rows"]].T, expected)


@pytest.mark.parametrize("function", [evaluate, onetrunk.segments, onetrunk.report])
@pytest.mark.parametrize("cv", [None, [(range(100), range(100, 200))]])
def test_groups_without_generated_splits_raise(function, cv):
    X, y = make_table()
    with pytest.raises(ParameterError, match="groups"):
        function(C45Classifier().fit(X, y), X, y, cv=cv, groups=np.arange(200) // 5)


def test_a_model_without_crowns_predicts_like_its_trunk():
    X, y = load_credit()
    model = onetrunk.PCTBaggingClassifier(
        n_estimators=1, trunk_size=1, max_depth=1, random_state=0
    ).fit(X, y)
    np.testing.assert_array_equal(model.predict_by_trunk(X), model.predict(X))


@pytest.mark.parametrize(
    ("cv", "groups", "expected"),
    [
        (3, None, [[5, 6, 9, 11], [0, 3, 4, 10], [1, 2, 7, 8]]),
        (0.25, None, [[0, 6, 8]]),
        ("auto", None, [[3, 5, 8], [0, 7, 11], [1, 4], [2, 9], [6, 10]]),
        (2, [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5], [[4, 5, 8, 9, 10, 11], [0, 1, 2, 3, 6, 7]]),
    ],
)
def test_the_fold_assignment_is_that_of_release_0_1_0(cv, groups, expected):
    splits = make_splits(None, list("aabbbabcbaab"), cv, groups, seed=1)
    assert [test.tolist() for _, test in splits] == expected


def test_log_loss_is_scikit_learns_in_every_function():
    X, y = load_credit()
    estimator, splits = C45Classifier(pruning=None), make_splits(X, y, 2)
    probabilities = cross_val_predict(estimator, X, y, cv=splits, method="predict_proba")
    assert (probabilities[np.arange(len(y)), (y == "good").astype(int)] == 0).any()
    actual = [
        evaluate(estimator, X, y, cv=2).scores()["log_loss"],
        onetrunk.evaluate_targets({"tree": estimator}, X, y, cv=2).frame.at["tree", "log_loss"],
        onetrunk.experiment({"credit": (X, y)}, estimator, folds=2)["log_loss"].mean(),
    ]
    assert actual == pytest.approx([metrics.log_loss(y, probabilities)] * 3)


def test_the_binary_brier_score_matches_scikit_learn():
    X, y = make_table(class_count=2)
    model, weights = C45Classifier(max_depth=2).fit(X, y), np.arange(len(y)) % 3
    expected = metrics.brier_score_loss(y, model.predict_proba(X), sample_weight=weights)
    assert evaluate(model, X, y, sample_weight=weights).scores()["brier"] == pytest.approx(expected)


@pytest.mark.parametrize(
    "function",
    [
        evaluate,
        onetrunk.segments,
        onetrunk.tradeoff,
        lambda model, X, y, **options: onetrunk.evaluate_targets({"m": model}, X, y, **options),
    ],
)
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": np.arange(50) // 5}, "X has 200 rows, but groups has 50"),
        ({"groups": np.arange(300) // 5}, "X has 200 rows, but groups has 300"),
        ({"groups": list(range(50)), "cv": GroupKFold(2)}, "groups has 50"),
        ({"groups": "n0"}, "groups must be one-dimensional"),
        ({"sample_weight": np.ones(50)}, "sample_weight"),
        ({"y": ["a", "b"]}, "X has 200 rows, but y has 2"),
        ({"cv": [(range(100), range(100, 201))]}, "cv must index the 200 rows"),
        ({"cv": [(range(100), np.ones(50, bool))]}, "cv must index the 200 rows"),
        ({"cv": [(range(100), [])]}, "cv has an empty set of rows"),
        ({"cv": []}, "at least one pair"),
        ({"cv": "five"}, "cv must be"),
    ],
)
def test_inconsistent_arguments_raise(function, options, message):
    X, y = make_table()
    with pytest.raises(OnetrunkError, match=message):
        function(onetrunk.PCTBaggingClassifier(), X, **{"y": y} | options)


def test_splits_may_be_boolean_masks():
    X, y = make_table()
    is_test = np.arange(len(y)) >= 150
    actual = evaluate(C45Classifier(), X, y, cv=[(~is_test, is_test)])
    expected = evaluate(C45Classifier(), X, y, cv=[(range(150), range(150, 200))])
    assert str(actual) == str(expected)


def test_curves_of_three_classes_require_a_class():
    X, y = make_table()
    model = C45Classifier(max_depth=2).fit(X, y)
    result = evaluate(model, X, y)
    expected = metrics.roc_curve(y == "k1", model.predict_proba(X)[:, 1])[:2]
    for code in 1, "k1":
        np.testing.assert_allclose(result.roc(code).T, expected)
    for method in result.roc, result.gains, result.deciles:
        for code in None, 3, "k3":
            with pytest.raises(ParameterError, match="one of the classes 'k0', 'k1', 'k2'"):
                method(code)


def test_curves_default_to_the_rarer_of_two_classes():
    X, _ = make_table(categorical_count=0)
    y = np.where(X["n0"] + X["n1"] > 1, "rare", "usual")
    result = evaluate(LogisticRegression().fit(X, y), X, y)
    pd.testing.assert_frame_equal(result.gains(), result.gains("rare"))


def test_a_classifier_without_predict_proba_has_the_metrics_of_labels():
    X, y = make_table(categorical_count=0)
    y_pred = cross_val_predict(RidgeClassifier(), X, y, cv=KFold(3))
    result = evaluate(RidgeClassifier(), X, y, cv=KFold(3))
    scores = result.scores()
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(y, y_pred))
    assert scores["kappa"] == pytest.approx(metrics.cohen_kappa_score(y, y_pred))
    assert np.isnan([scores["auc"], scores["log_loss"], scores["brier"]]).all()
    assert list(result.tables()) == ["classes", "confusion"]
    assert "nan" not in str(result)
    for method in result.roc, result.gains, result.calibration:
        with pytest.raises(OnetrunkError, match="no predict_proba"):
            method()
    frame = onetrunk.evaluate_targets({"ridge": RidgeClassifier()}, X, y, cv=KFold(3)).frame
    assert frame.at["ridge", "mean_accuracy"] == pytest.approx(scores["accuracy"])


def test_rows_without_a_class_are_not_passed_to_fit():
    X, y = make_table(categorical_count=0)
    y = y.mask(y.index < 20)
    model = LogisticRegression().fit(X[20:150], y[20:150])
    result = evaluate(LogisticRegression(), X, y, cv=[(range(150), range(150, 200))])
    assert result.scores()["accuracy"] == pytest.approx(model.score(X[150:], y[150:]))


def test_invalid_estimators_and_disjoint_classes_raise():
    X, y = make_table()
    for estimator in "c45", C45Classifier:
        with pytest.raises(ParameterError, match="model must be an instance"):
            evaluate(estimator, X, y)
    with pytest.raises(DataError, match="none of the model's classes"):
        evaluate(C45Classifier().fit(X, y), X, ["other"] * len(y))
