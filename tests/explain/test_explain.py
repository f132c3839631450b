"""Paths are true of their rows, and contributions are additive and match a reference."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.exceptions import NotFittedError
from support.helpers import load_credit, make_table

import onetrunk
from onetrunk import (
    BaggedTreesClassifier,
    BoostedTreesClassifier,
    C45Classifier,
    C45RulesClassifier,
    ClusteringForestClassifier,
    ClusteringForestRegressor,
    ClusteringTreeClassifier,
    ClusteringTreeRegressor,
    ConsolidatedTreeClassifier,
    ParameterError,
    PCTBaggingClassifier,
    RandomTreesClassifier,
    TrunkForestClassifier,
)

SMALL_ENSEMBLE = {"n_estimators": 5, "random_state": 0}
ESTIMATORS = {
    "c45": lambda: C45Classifier(),
    "c45 binary": lambda: C45Classifier(binary_splits=True, missing="branch", laplace=True),
    "c45 unpruned": lambda: C45Classifier(pruning=None, missing="branch", min_samples_leaf=1),
    "consolidated": lambda: ConsolidatedTreeClassifier(restore_priors=True, **SMALL_ENSEMBLE),
    "rules": lambda: C45RulesClassifier(random_state=0),
    "pctbagging": lambda: PCTBaggingClassifier(trunk_size=5, **SMALL_ENSEMBLE),
    "unpreserved": lambda: PCTBaggingClassifier(
        trunk_size=12, preserve_trunk=False, **SMALL_ENSEMBLE
    ),
    "no trunk": lambda: PCTBaggingClassifier(trunk_size=0, **SMALL_ENSEMBLE),
    "trunk forest": lambda: TrunkForestClassifier(**SMALL_ENSEMBLE),
    "voting": lambda: BaggedTreesClassifier(voting="hard", missing="spread", **SMALL_ENSEMBLE),
    "random trees": lambda: RandomTreesClassifier(**SMALL_ENSEMBLE),
    "boosting": lambda: BoostedTreesClassifier(missing="spread", **SMALL_ENSEMBLE),
}
each_estimator = pytest.mark.parametrize("make_estimator", ESTIMATORS.values(), ids=ESTIMATORS)


def make_train_test_data(seed=0, class_count=3):
    """Return training data, and test rows with more missing values and an unseen category."""
    X, y = make_table(seed, row_count=400, class_count=class_count, missing_fraction=0.05)
    rng, X_test = np.random.default_rng(seed), X[250:].copy()
    X_test.loc[rng.random(len(X_test)) < 0.1, "c1"] = "v4"
    return X[:250], y[:250], X_test.mask(rng.random(X_test.shape) < 0.1)


def evaluate_condition(condition, row):
    """Evaluate the text of a condition on `row`, independently of the code that formats it."""
    if condition == "always":
        return True
    condition = condition.removeprefix("(").removesuffix(")")
    comparison = condition.removesuffix(" or missing")
    lower_bound, name, operator, value = re.fullmatch(
        r"(?:(\S+) < )?(\w+) (not in|\S+) (.+)", comparison
    ).groups()
    feature_value = row[name]
    if operator == "is":
        return pd.isna(feature_value) == (value in ("missing", "unknown"))
    if pd.isna(feature_value):
        return comparison != condition
    if isinstance(feature_value, str):
        return (feature_value in value.strip("{}").split(", ")) == (operator == "=")
    results = {
        "<=": feature_value <= float(value),
        ">": feature_value > float(value),
        "=": feature_value == float(value),
    }
    return results[operator] and (lower_bound is None or float(lower_bound) < feature_value)


def assert_paths_are_true(explained, X):
    for reason, (_, row) in zip(explained["path"], X.iterrows(), strict=True):
        if reason != "no rule applies":
            conditions = reason.split(" and ")
            assert all(evaluate_condition(condition, row) for condition in conditions), (
                reason,
                row,
            )
            assert len(re.findall(r"\b[nc]\d\b", reason)) == len(
                set(re.findall(r"\b[nc]\d\b", reason))
            ), "a column's ranges are merged"


def sum_contributions(model, X):
    """Return the sums of the contributions as probabilities (rows x classes)."""
    sums = np.transpose([model.contributions(X, label).sum(axis=1) for label in model.classes_])
    has_softmax = isinstance(model, BoostedTreesClassifier)
    return softmax(sums, axis=1) if has_softmax else sums


@each_estimator
@given(seed=st.integers(0, 3))
def test_paths_are_true_and_contributions_sum_to_probabilities(make_estimator, seed):
    X, y, X_test = make_train_test_data(seed)
    model = make_estimator().fit(X, y)
    explained, probabilities = model.explain(X_test), model.predict_proba(X_test)
    assert_paths_are_true(explained, X_test)
    assert explained.index.equals(X_test.index)
    assert explained["prediction"].tolist() == model.predict(X_test).tolist()
    predicted_class = np.searchsorted(model.classes_, model.predict(X_test))
    assert np.allclose(
        explained["probability"], probabilities[np.arange(len(X_test)), predicted_class]
    )
    assert np.abs(sum_contributions(model, X_test) - probabilities).max() < 1e-12


@each_estimator
@pytest.mark.parametrize("cutoff", [None, 0.2])
def test_explanations_apply_cutoff_and_restored_priors(make_estimator, cutoff):
    X, y, X_test = make_train_test_data(1, class_count=2)
    model = make_estimator().set_params(
        class_weight={"k0": 1, "k1": 4}, restore_priors=True, cutoff=cutoff
    )
    explained = model.fit(X, y).explain(X_test)
    assert explained["prediction"].tolist() == model.predict(X_test).tolist()
    assert np.abs(sum_contributions(model, X_test) - model.predict_proba(X_test)).max() < 1e-12
    assert model.contributions(X_test, "k1")["(base)"].nunique() == 1
    if not model.model_.is_ensemble:
        assert (explained["agreement"] == 1).all()


def test_class_without_rows_has_no_probability_with_laplace():
    X, y, X_test = make_train_test_data()
    model = C45Classifier(laplace=True).fit(X, y.cat.add_categories("none"))
    assert np.abs(sum_contributions(model, X_test) - model.predict_proba(X_test)).max() < 1e-12
    with pytest.raises(ParameterError, match="'none' is not a class of 'class'"):
        model.contributions(X_test, "none")


@pytest.mark.parametrize("is_multi_target", [False, True])
@pytest.mark.parametrize(
    "model", [ClusteringTreeClassifier(), ClusteringForestClassifier(**SMALL_ENSEMBLE)]
)
def test_clustering_explains_each_categorical_target(model, is_multi_target):
    X, y, X_test = make_train_test_data()
    Y = pd.DataFrame({"a": y, "b": X["n0"] > 0}) if is_multi_target else y
    explained, predicted = model.fit(X, Y).explain(X_test), model.predict_frame(X_test)
    assert_paths_are_true(explained, X_test.mask(X_test == "v4"))  # unseen, so a missing value
    assert explained.filter(like="prediction").equals(predicted.filter(like="prediction"))
    if is_multi_target:
        contributions, probability_b = (
            model.contributions(X_test, {"a": "k1"}),
            explained["probability_b"],
        )
        assert np.allclose(contributions["a"].sum(axis=1), predicted["p_a_k1"])
        assert np.allclose(contributions["b"].sum(axis=1), probability_b)
        assert np.allclose(probability_b, predicted.filter(like="p_b_").max(axis=1))
    else:
        assert np.abs(sum_contributions(model, X_test) - model.predict_proba(X_test)).max() < 1e-12


@pytest.mark.parametrize(
    "model", [ClusteringTreeRegressor(), ClusteringForestRegressor(**SMALL_ENSEMBLE)]
)
def test_clustering_explains_numeric_targets_of_any_scale(model):
    X, _, X_test = make_train_test_data()
    Y = pd.DataFrame({"large": 1e15 * X["n0"], "small": 1e-15 * X["n1"]})
    explained, contributions = model.fit(X, Y).explain(X_test), model.contributions(X_test)
    assert_paths_are_true(explained, X_test)
    for name, means, column in zip(Y, model.predict(X_test).T, ("n0", "n1"), strict=True):
        assert np.array_equal(explained[f"prediction_{name}"], means)
        assert np.allclose(contributions[name].sum(axis=1), means, 0, 1e-12 * Y[name].std())
        assert explained[f"column_1_{name}"].mode()[0] == column


@pytest.mark.parametrize("name", ["c45", "pctbagging"])
def test_distributed_missing_value_contributes_zero(name):
    X, y, X_test = make_train_test_data()
    contributions = ESTIMATORS[name]().fit(X, y).contributions(X_test)
    assert not contributions[X_test.columns].to_numpy()[X_test.isna()].any()


def compute_probabilities(node):
    weights = node.prediction_node.weights
    return weights / weights.sum()


def trace_reference(node, row, weight, contributions, skip_depth=0):
    """Add the row's `contributions` below `node`, and return its probabilities."""
    if node.is_leaf:
        return weight * compute_probabilities(node)
    feature, prediction = node.children[0].condition.feature, 0
    matching_children = [
        (child, 1) for child in node.children if child.condition.match_values(row[feature])
    ]
    for child, fraction in matching_children or [
        (child, child.missing_fraction) for child in node.children
    ]:
        if node.depth >= skip_depth:
            contributions[feature] += (
                weight * fraction * (compute_probabilities(child) - compute_probabilities(node))
            )
        prediction += trace_reference(child, row, weight * fraction, contributions, skip_depth)
    return prediction


def test_contributions_effects_and_agreement_match_reference():
    X, y, X_test = make_train_test_data()
    model = PCTBaggingClassifier(trunk_size=2, priority="level", **SMALL_ENSEMBLE).fit(X, y)
    explained, actual = model.explain(X_test, top=2), model.contributions(X_test)
    for i, row in enumerate(model.encode(X_test)):
        explanation, contributions = explained.iloc[i], np.zeros((X.shape[1], 3))
        code = int(explanation["prediction"][1])
        predictions = [
            trace_reference(tree.root, row, 1 / 5, contributions) for tree in model.trees_
        ]
        assert np.allclose(actual.iloc[i, 1:], contributions[:, code])
        assert explanation["agreement"] == np.mean(
            [a.round(9).argmax() == code for a in predictions]
        )
        effects = pd.Series(contributions[:, code], X.columns)
        effects = effects[effects.abs() > 1e-12]
        for rank, magnitude in enumerate(effects.abs().nlargest(2), start=1):
            assert abs(explanation[f"effect_{rank}"]) == pytest.approx(magnitude)
            assert explanation[f"effect_{rank}"] == pytest.approx(
                effects[explanation[f"column_{rank}"]]
            )
        assert pd.isna(explanation["column_2"]) == (len(effects) < 2)


def test_boosting_contributions_sum_to_calibrated_votes():
    X, y, X_test = make_train_test_data()
    model = ESTIMATORS["boosting"]().fit(X, y)
    votes = np.zeros(len(X_test))
    for tree, vote in zip(model.trees_, model.estimator_weights_, strict=True):
        predictions = [
            trace_reference(tree.root, row, 1, np.zeros((5, 3))) for row in model.encode(X_test)
        ]
        votes += vote * (np.round(predictions, 9).argmax(axis=1) == 2)
    scores = votes / model.model_.forest.temperature + np.log(model.decision_.class_scale[2])
    assert np.allclose(model.contributions(X_test, "k2").sum(axis=1), scores)


@pytest.mark.parametrize("name", ["c45", "c45 unpruned", "pctbagging"])
def test_segment_numbers_follow_printed_leaf_order(name):
    X, y, X_test = make_train_test_data()
    model = ESTIMATORS[name]().fit(X, y)
    tree = model.model_.trunk or model.tree_
    leaves, explained = [node for node in tree.root.walk() if node.is_leaf], model.explain(X_test)
    for row, explanation in zip(model.encode(X_test), explained.itertuples(), strict=True):
        is_match = [all(c.match_values(row[c.feature]) for c in leaf.path) for leaf in leaves]
        if any(is_match):
            assert explanation.segment == 1 + is_match.index(True)
            assert ("no training row" in explanation.note) == leaves[
                explanation.segment - 1
            ].is_empty
        else:
            assert explanation.segment > len(leaves) and "is unknown" in explanation.path
    assert explained.groupby("segment")["path"].nunique().max() == 1


def test_notes_name_distributed_missing_values_and_pruned_splits():
    X, y = load_credit()
    trunk = "checking_status = no checking\n|   foreign_worker = yes"
    model = PCTBaggingClassifier(trunk=trunk, preserve_trunk=False, **SMALL_ENSEMBLE).fit(X, y)
    notes = model.explain(X)["note"]
    assert model.trunk_.kept[1] < 0.5 <= model.trunk_.kept[0]
    assert set(notes[X["checking_status"] != "no checking"]) == {""}
    assert set(notes[X["checking_status"] == "no checking"]) == {
        "most base trees pruned the split on foreign_worker"
    }
    explanation = model.explain(X[:1].assign(checking_status="never seen", job=None)).iloc[0]
    assert explanation["path"] == "checking_status is unknown"
    assert re.fullmatch(
        "a missing value in checking_status(, job)? sent the row down several.*",
        explanation["note"],
    )


def test_rule_list_reason_is_the_first_matching_rule():
    X, y = load_credit()
    model = C45RulesClassifier(random_state=0).fit(X, y)
    explained = model.explain(X)
    for explanation in explained.drop_duplicates("segment").itertuples():
        line = f"Rule {explanation.segment}: if {explanation.reason} then {explanation.prediction}"
        assert (
            line if explanation.segment else f"Otherwise {explanation.prediction}"
        ) in model.export_text()


def test_reasons_format_dates_and_ordered_categories():
    sizes = pd.Categorical(["S", "M", "L"] * 20, ["S", "M", "L"], ordered=True)
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=60), "size": sizes})
    by_day = C45Classifier().fit(X, (X.index >= 20) & (X.index < 40))
    assert by_day.explain(X)["reason"][25] == "2024-01-20 < day <= 2024-02-09"
    assert C45Classifier().fit(X, sizes == "M").explain(X)["reason"][1] == "S < size <= M"
    forest = BaggedTreesClassifier(**SMALL_ENSEMBLE).fit(X, X.index < 30)
    effect = 100 * forest.contributions(X, True)["day"][2]
    expected = f"day = 2024-01-03: {effect:+.1f} points (probability of True)"
    assert forest.explain(X)["reason"][2] == expected


@each_estimator
def test_effects_of_two_classes_refer_to_the_second_class_in_every_row(make_estimator):
    X, y, X_test = make_train_test_data(class_count=2)
    model = make_estimator().fit(X, y.cat.reorder_categories(["k1", "k0"]))
    explained, contributions = model.explain(X_test), model.contributions(X_test, "k1")
    assert explained["prediction"].nunique() == 2
    for row in explained.dropna(subset="column_1").itertuples():
        assert row.effect_1 == contributions.loc[row.Index, row.column_1]
        assert abs(row.effect_1) == contributions.loc[row.Index, X.columns].abs().max()
        if not model.model_.is_ensemble:
            assert row.reason == row.path
        elif pd.isna(row.value_1):
            assert row.reason.startswith(f"{row.column_1} is missing: ")
        else:
            assert row.reason.startswith(f"{row.column_1} = {row.value_1}: ")


def test_agreement_of_two_classes_counts_votes_for_the_prediction():
    X, y, X_test = make_train_test_data(class_count=2)
    explained = ESTIMATORS["voting"]().fit(X, y).explain(X_test)
    assert np.allclose(explained["agreement"], explained["probability"])


def test_trunk_splits_are_excluded_below_the_trunk():
    X, y, X_test = make_train_test_data()
    model = PCTBaggingClassifier(trunk_size=2, priority="level", **SMALL_ENSEMBLE).fit(X, y)
    explainer, rows = model.create_explainer(X_test, below_trunk=True), np.arange(len(X_test))
    batches = explainer.map_contributions(rows, 0 * rows[:, None], lambda b: b.contributions)
    expected = np.zeros((*X_test.shape, 3))
    for row, contributions in zip(model.encode(X_test), expected, strict=True):
        for tree in model.trees_:
            trace_reference(tree.root, row, 1 / 5, contributions, skip_depth=2)
    assert np.allclose(np.concatenate(batches)[:, 0], expected[:, :, 0])


@pytest.mark.parametrize("name", ["pctbagging", "voting", "rules"])
def test_explanations_are_independent_of_row_count_threads_and_saving(name, tmp_path):
    X, y, X_test = make_train_test_data()
    model = ESTIMATORS[name]().fit(X, y)
    model.save(tmp_path / "model")
    actual = (
        onetrunk.load(tmp_path / "model").set_params(n_jobs=2).explain(pd.concat([X_test] * 20))
    )
    pd.testing.assert_frame_equal(actual, pd.concat([model.explain(X_test)] * 20))
    for row_count in (0, 1):
        pd.testing.assert_frame_equal(model.explain(X_test[:row_count]), actual[:row_count])
        assert model.contributions(X_test[:row_count]).shape == (row_count, 6)


def test_unfitted_estimator_and_invalid_top_raise():
    X, y, _ = make_train_test_data()
    for call in (lambda m: m.explain(X), lambda m: m.contributions(X), lambda m: m.trunk_):
        with pytest.raises(NotFittedError, match="not fitted yet"):
            call(PCTBaggingClassifier())
    with pytest.raises(ParameterError, match="top must be"):
        C45Classifier().fit(X, y).explain(X, top=0)
