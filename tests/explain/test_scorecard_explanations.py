"""A scorecard's contributions are Shapley values, and its reasons use the card's unit."""

import math
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from support.reference_shapley import compute_card_value, enumerate_shapley_values
from support.scorecard_tables import TASKS, create_scorecard, make_mixed_table, make_unusual_rows

from onetrunk import ParameterError

DEEP_TRUNK = """
owner = True
|   age <= 50 or missing
|   |   income <= 22000
|   |   |   months <= 30
"""


@cache
def fit_scorecard(task, trunk=None):
    """Return a fitted scorecard, and rows with missing values and unseen categories."""
    X, y = make_mixed_table(task=task)
    parameters = {"loss": "poisson"} if task == "count" else {}
    return create_scorecard(task, trunk=trunk, **parameters).fit(X, y), make_unusual_rows(X)


@pytest.mark.parametrize(("task", "trunk"), [*((t, None) for t in TASKS), ("amount", DEEP_TRUNK)])
def test_contributions_match_enumeration_of_coalitions(task, trunk):
    model, X = fit_scorecard(task, trunk)
    assert max(len(line.conditions) for line in model.scorecard_.lines) >= (4 if trunk else 2)
    compute_value = partial(compute_card_value, model.scorecard_, model.encode(X))
    expected = enumerate_shapley_values(compute_value, X.shape[1])
    for output, label in enumerate(model.classes_ if task == "three classes" else [None]):
        actual = model.contributions(X, label, method="shap")
        assert actual.columns.tolist() == ["(base)", *X.columns]
        np.testing.assert_allclose(actual, expected[:, :, output], atol=1e-10)


@pytest.mark.parametrize("task", TASKS)
def test_rows_sum_to_decision_function(task):
    model, X = fit_scorecard(task)
    expected = model.decision_function(X)
    if task == "three classes":
        expected = expected.max(axis=1)
    np.testing.assert_allclose(model.contributions(X).sum(axis=1), expected, atol=1e-10)


def test_first_of_two_classes_negates_contributions_in_any_declared_order():
    X, y = make_mixed_table(row_count=500)
    y = y.astype(pd.CategoricalDtype(["good", "unused", "bad"]))
    model = create_scorecard("two classes").fit(X, y)
    contributions = model.contributions(X)
    np.testing.assert_allclose(contributions.sum(axis=1), model.decision_function(X), atol=1e-10)
    pd.testing.assert_frame_equal(model.contributions(X, "good"), contributions)
    pd.testing.assert_frame_equal(model.contributions(X, "bad"), -contributions)


@pytest.mark.parametrize("task", TASKS)
def test_explanations_list_the_largest_contributions_in_the_unit_of_the_card(task):
    model, X = fit_scorecard(task)
    explained, contributions = model.explain(X, top=2), model.contributions(X)[X.columns]
    assert explained["prediction"].tolist() == model.predict(X).tolist()
    assert explained["column_1"].tolist() == contributions.abs().idxmax(axis=1).tolist()
    format_effect = {
        "two classes": lambda e: f"{e * model.scorecard_.points_per_score:+z.0f} points",
        "three classes": lambda e: f"{e:+z.2f}",
        "amount": lambda e: f"{float(f'{e:.3g}'):+,g}",
        "count": lambda e: f"× {math.exp(e):.3f}",
    }[task]
    for index, row in explained.iterrows():
        parts = []
        for name, value, effect in row.filter(regex=r"_\d$").to_numpy().reshape(2, 3):
            assert effect == contributions.loc[index, name]
            if name in ("age", "income", "months"):
                np.testing.assert_equal(float(value), X.loc[index, name])
            condition = f"{name} is missing" if pd.isna(value) else f"{name} = {value}"
            parts.append(f"{condition}: {format_effect(effect)}")
        suffix = f" (score of {row['prediction']})" if task == "three classes" else ""
        assert row["reason"] == "; ".join(parts) + suffix


@pytest.mark.parametrize("trunk", [None, DEEP_TRUNK, "job = chef"])
def test_segment_numbers_match_the_offset_lines(trunk):
    model, X = fit_scorecard("amount", trunk)
    explained, X_encoded = model.explain(X), model.encode(X)
    for number, line in enumerate(model.scorecard_.terms[0].lines, start=1):
        is_match = np.all([c.contains(X_encoded[:, c.feature]) for c in line.conditions], axis=0)
        assert (explained["segment"] == number).tolist() == is_match.tolist()
        assert explained["path"][is_match].nunique() == 1


def test_card_without_lines_gives_the_base_rate():
    X = pd.DataFrame({"constant": [1.0] * 20})
    explanation = create_scorecard("two classes").fit(X, [0, 1] * 10).explain(X).iloc[0]
    assert explanation[["reason", "segment", "path"]].tolist() == ["the base rate", 1, "always"]


@pytest.mark.parametrize("row_count", [0, 1])
def test_explanations_are_independent_of_row_count(row_count):
    model, X = fit_scorecard("two classes")
    pd.testing.assert_frame_equal(model.explain(X[:row_count]), model.explain(X)[:row_count])


def test_path_method_is_rejected():
    model, X = fit_scorecard("amount")
    with pytest.raises(ParameterError, match=r"method='path' is not available .* method='shap'"):
        model.contributions(X, method="path")
