"""C4.5rules, and the rules of a tree."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.helpers import load_credit, make_table
from support.weka_cases import WEKA_CASES, load_case_frame

from onetrunk import C45Classifier, C45RulesClassifier


def test_weather_rules_match_quinlan():
    X = load_case_frame(WEKA_CASES["tables"]["weather"])
    y = X.pop("play")
    rules = C45RulesClassifier().fit(X, y).rules_
    table = rules.to_frame()
    assert list(zip(table["rule"], table["prediction"], table["decides"], strict=True)) == [
        ("outlook = overcast", "yes", 4),
        ("outlook = rainy and windy = FALSE", "yes", 3),
        ("outlook = sunny and humidity > 75", "no", 3),
        ("outlook = rainy and windy = TRUE", "no", 2),
    ]
    assert table["confidence"].round(3).tolist() == [0.707, 0.63, 0.63, 0.5]
    assert table["better"].tolist() == [0, 0, 3, 2]
    assert str(rules).endswith("Otherwise yes")


def is_satisfied(condition, value):
    if pd.isna(value):
        return False
    if condition.operator == "=":
        return value == condition.column.format_value(condition.value)
    return (value <= condition.value) == (condition.operator == "<=")


def compute_pessimistic_error(row_count, error_count):
    if error_count == 0:
        return 1 - 0.25 ** (1 / row_count)
    z, e = 0.6925, error_count + 0.5
    margin = z * math.sqrt(e * (1 - e / row_count) + z * z / 4)
    return (e + z * z / 2 + margin) / (row_count + z * z)


@given(st.integers(0, 1000))
def test_predictions_and_confidences_match_reference(seed):
    X, y = make_table(seed, missing_fraction=0.1)
    model = C45RulesClassifier(random_state=0).fit(X, y)
    expected, rows = np.full(len(y), model.rules_.default), X.to_dict("records")
    for rule in reversed(model.rules_.rules):
        matched = np.array(
            [all(is_satisfied(c, row[c.column.name]) for c in rule.conditions) for row in rows]
        )
        expected[matched] = rule.label
        error_count = (y.cat.codes[matched] != rule.label).sum()
        assert rule.confidence == pytest.approx(
            1 - compute_pessimistic_error(matched.sum(), error_count)
        )
    assert model.predict(X).tolist() == y.cat.categories[expected].tolist()


@given(st.integers(0, 1000))
def test_integer_weights_equal_repeated_rows(seed):
    X, y = make_table(seed)
    counts = np.random.default_rng(seed).integers(0, 3, len(y))
    repeated_rows, model = np.repeat(np.arange(len(y)), counts), C45RulesClassifier(random_state=0)
    expected = model.fit(X.iloc[repeated_rows], y[repeated_rows]).export_text()
    assert model.fit(X, y, counts).export_text() == expected


def test_final_dropping_removes_harmful_rules():
    X, y = load_credit()
    all_rules, pruned_rules = (
        C45RulesClassifier(final_dropping=should_drop, random_state=0).fit(X, y).rules_.to_frame()
        for should_drop in (False, True)
    )
    assert (all_rules["worse"] > all_rules["better"]).any()
    assert (pruned_rules["worse"] <= pruned_rules["better"]).all()
    assert set(pruned_rules["rule"]) < set(all_rules["rule"])


def test_tree_rules_merge_conditions_into_ranges():
    X = pd.DataFrame({"age": range(60)})
    rules = C45Classifier().fit(X, X["age"].between(20, 34)).tree_.rules()
    assert rules.to_numpy().tolist() == [
        ["age <= 19", "False", 20, 1, pytest.approx(4 / 3)],
        ["19 < age <= 34", "True", 15, 1, 4],
        ["age > 34", "False", 25, 1, pytest.approx(4 / 3)],
    ]
