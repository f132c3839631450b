"""`to_shap_explanation` has the values of `contributions`, and shap's plots accept it."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import shap
from support.scorecard_tables import make_mixed_table

import onetrunk
from onetrunk import ParameterError, to_shap_explanation

BOOSTING = {"n_estimators": 3, "random_state": 0}


@pytest.fixture(autouse=True)
def use_headless_backend():
    plt.switch_backend("agg")


def render_labels(plot, explanation):
    """Draw `plot`, and return its y-axis labels."""
    plot(explanation, show=False)
    figure = plt.gcf()
    figure.canvas.draw()
    labels = [label.get_text() for label in figure.axes[0].get_yticklabels()]
    plt.close(figure)
    return labels


@pytest.mark.parametrize(
    ("task", "model", "label"),
    [
        ("two classes", onetrunk.TrunkBoostingClassifier(**BOOSTING), "good"),
        ("two classes", onetrunk.C45Classifier(), "good"),
        ("three classes", onetrunk.TrunkBoostingClassifier(**BOOSTING), "low"),
        ("amount", onetrunk.TrunkScorecardRegressor(), None),
    ],
)
def test_plots_show_the_contributions_with_readable_values(task, model, label):
    X, y = make_mixed_table(task=task, row_count=400)
    model.fit(X, y)
    X = X[:50].copy()
    X.loc[0, ["job", "grade", "day", "age"]] = "$5_^ to $10", None, pd.Timestamp("2021-02-03"), 30
    explanation = to_shap_explanation(model, X[X.columns[::-1]])
    if task == "three classes":
        assert list(explanation.output_names) == model.classes_.tolist()
        explanation = explanation[:, :, label]
    expected = model.contributions(X, label, method="shap")
    np.testing.assert_array_equal(np.c_[explanation.base_values, explanation.values], expected)
    expected_labels = {r"\$5_^ to \$10 = job", "missing = grade", "2021-02-03 = day", "30 = age"}
    for plot in shap.plots.waterfall, shap.plots.bar:
        assert expected_labels <= set(render_labels(plot, explanation[0]))
    for plot in shap.plots.beeswarm, shap.plots.bar:
        assert set(render_labels(plot, explanation)) == set(X.columns)


def test_several_targets_of_an_array_are_named_outputs():
    X = np.random.default_rng(0).normal(size=(100, 3))
    Y = pd.DataFrame({"a": X[:, 0] > 0, "b": np.digitize(X[:, 1], [-0.5, 0.5])})
    model = onetrunk.ClusteringTreeClassifier().fit(X, Y)
    explanation = to_shap_explanation(model, X)
    assert list(explanation.output_names) == ["a = True", "b = 0", "b = 1", "b = 2"]
    probabilities = np.hstack(model.predict_proba(X))[:, 1:]
    totals = explanation.base_values + explanation.values.sum(axis=1)
    np.testing.assert_allclose(totals, probabilities, atol=1e-12)


def test_rule_list_is_rejected():
    X, y = make_mixed_table(row_count=100)
    with pytest.raises(ParameterError, match="C45RulesClassifier has no Shapley values"):
        to_shap_explanation(onetrunk.C45RulesClassifier().fit(X, y), X)
