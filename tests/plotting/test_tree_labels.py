"""The classes, rates and segment numbers that a tree's text, rules and diagrams show."""

import re
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from support.helpers import load_credit, make_table, run_cli

import onetrunk as ot

LEAF_PATTERN = re.compile(r"(\w+) \([\d./]+\)")


def query_trunk(model, X):
    """Return the class that the trunk's SQL gives for each row of `X`."""
    with closing(sqlite3.connect(":memory:")) as database:
        X.to_sql("rows", database, index=False)
        query = ot.to_sql(model, "rows", "sqlite", trunk=True, keep=[])
        return pd.read_sql(query, database)["prediction"]


@pytest.mark.parametrize(
    "model",
    [
        ot.TrunkForestClassifier(n_estimators=3, trunk_size=3, cost_ratio=4, random_state=0),
        ot.PCTBaggingClassifier(n_estimators=3, trunk_size=3, cost_ratio=4, random_state=0),
        ot.C45Classifier(max_depth=2, cost_ratio=4),
        ot.C45Classifier(max_depth=3, cost_ratio=10, laplace=True),
    ],
)
def test_every_printed_label_of_a_loaded_model_is_that_of_the_trunk_sql(model, tmp_path):
    (X, y), path = load_credit(), tmp_path / "model.onetrunk"
    model.fit(X, y).save(path)
    model = ot.load(path)
    tree = model.model_.trunk or model.tree_
    expected = query_trunk(model, X).groupby(model.explain(X)["segment"]).first()
    leaves = [node for node in tree.root.walk() if node.is_leaf]
    majorities = [["bad", "good"][leaves[number - 1].weights.argmax()] for number in expected.index]
    assert majorities != expected.tolist()
    for text in (str(tree), model.export_text(), run_cli("show", path).stdout):
        labels = LEAF_PATTERN.findall(text)
        assert [labels[number - 1] for number in expected.index] == expected.tolist()
    assert tree.rules()["prediction"].tolist() == expected.tolist()
    rules = run_cli("export", path, "--to", "rules").stdout
    assert LEAF_PATTERN.findall(rules) == expected.tolist()
    for source in (model, tree):
        labels = re.findall(r'label="class: (\w+)\\n(?:bad|good) \d', ot.to_dot(source))
        assert sorted(labels) == sorted(expected)


def test_a_rule_list_prints_the_classes_that_it_predicts(tmp_path):
    (X, y), path = load_credit(), tmp_path / "model.onetrunk"
    model = ot.C45RulesClassifier(max_depth=3, random_state=0)
    induced = model.fit(X, y).rules_.to_frame()
    model.set_params(cost_ratio=10).fit(X, y).save(path)
    model = ot.load(path)
    expected = model.explain(X).groupby("segment")["prediction"].first().to_dict()
    frame = model.rules_.to_frame()
    assert (is_changed := frame["prediction"] != induced["prediction"]).any()
    assert (frame["wrong"] + induced["wrong"])[is_changed].equals(frame["decides"][is_changed])
    printed = re.findall(r"Rule (\d+): .* then (\w+)  ", text := model.export_text())
    assert {int(number): label for number, label in printed} | {0: text.split()[-1]} == expected
    listed = re.findall(
        r"</i>\s*(bad|good)\s*</td><td[^>]*>#(\d+)", ot.report(model, X, y, cv=None)
    )
    assert {int(number): label for label, number in listed} == expected


def test_errors_and_confidence_refer_to_the_selected_class():
    X, y = pd.DataFrame({"x": [1.0] * 10}), ["no"] * 7 + ["yes"] * 3
    tree = ot.C45Classifier(cutoff=0.2).fit(X, y).tree_
    assert str(tree) == ": yes (10.0/7.0)"
    assert tree.rules().loc[0, ["prediction", "confidence", "lift"]].tolist() == ["yes", 0.3, 1]


def test_a_cutoff_applies_to_averaged_base_trees_and_not_to_votes():
    X, y = load_credit()
    parameters = {"n_estimators": 3, "max_depth": 3, "cutoff": 0.1, "random_state": 0}
    assert ot.BaggedTreesClassifier(**parameters).fit(X, y).trees_[0].root.labels == ["bad"]
    assert ot.BoostedTreesClassifier(**parameters).fit(X, y).trees_[0].root.labels == ["good"]


def test_segment_numbers_match_explain_and_the_text_parses_as_a_trunk():
    X, y = make_table(row_count=400)
    model = ot.PCTBaggingClassifier(n_estimators=3, trunk_size=4, random_state=0).fit(X, y)
    text, segments = model.export_text(), model.explain(X)["segment"]
    pairs = re.findall(r"(\w+) \([\d./]+\)  # segment (\d+)$", text, re.MULTILINE)
    assert [int(number) for _, number in pairs] == list(range(1, len(pairs) + 1))
    assert [pairs[number - 1][0] for number in segments] == model.predict_by_trunk(X).tolist()
    assert "segment" not in str(model.trunk_)
    assert model.set_params(trunk=text).fit(X, y).explain(X)["segment"].equals(segments)
    for source in (model, model.trunk_):
        drawn = set(map(int, re.findall(r">Segment (\d+)<", ot.to_svg(source))))
        assert drawn >= set(segments)


@pytest.mark.parametrize("model", [ot.C45Classifier(), ot.ClusteringTreeClassifier(min_majority=1)])
def test_nodes_show_the_rate_of_the_rare_class(model):
    X = pd.DataFrame({"x": np.repeat([0.0, 1.0], [200, 20])})
    y = np.repeat(["bad", "good", "bad", "good"], [3, 197, 15, 5])
    texts = re.findall(r">([^<]+)</text>", ot.to_svg(model.fit(X, y)))
    assert {"good (bad 8.2%)", "good (bad 1.5%)", "bad 75%"} <= set(texts)
