"""Run every export in its target runtime, and compare it with the model's predictions."""

import functools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.export_runtimes import (
    assert_export_matches_model,
    each_database,
    each_runtime,
    modify_forest,
)
from support.helpers import load_credit, make_table

import onetrunk
from onetrunk.engine.tree.node_array import LEAF, THRESHOLD, allocate_nodes

SPECIAL_NAMES = [
    "'); DROP TABLE t; --",
    'say "hi"',
    "two\nlines",
    "select",
    "back\\",
    "{0} %s ? é木",
]


def make_mixed_table(missing_fraction, class_count=3, row_count=300):
    """Return a table with every column type, in which each column is informative."""
    X, y = make_table(1, row_count, numeric_count=6, categorical_count=3, class_count=class_count)
    timestamps = pd.Timestamp("2020-02-29") + pd.to_timedelta(
        (X.pop("n3") * 1_234_567_891).round(), "us"
    )
    X["timestamp"], X["zoned"] = timestamps, timestamps.dt.floor("1min").dt.tz_localize("UTC")
    X["flag"] = (X.pop("n4") > 0).astype("boolean")
    X["rank"] = pd.cut(X.pop("n2"), [-9, -1, 0, 1, 9], labels=["low", "mid", "high", "extreme"])
    X["code"] = pd.Categorical(X.pop("n5").astype(int))
    X["step"] = X.pop("c1").cat.rename_categories([0.1, 1 / 3, 2.0, -5.5, 1e30])
    X = X.mask(np.random.default_rng(0).random(X.shape) < missing_fraction)
    if missing_fraction:  # make some missing values informative
        X.loc[(y == "k0") & (X.index % 3 == 0), "n1"] = np.nan
        X.loc[(y == "k1") & (X.index % 4 == 0), "c2"] = np.nan
    return X, y


def make_edge_case_rows(X):
    """Return the training rows (on the thresholds), then more missing values and edge cases."""
    rng = np.random.default_rng(2)
    shuffled = X.apply(lambda column: column.sample(frac=1, random_state=rng, ignore_index=True))
    rows = pd.concat(
        [X, shuffled.mask(rng.random(X.shape) < np.linspace(0, 1, len(X))[:, None] ** 3)]
    )
    rows = rows.reset_index(drop=True)
    rows["n0"] = rows["n0"].astype("Float64")  # NULL here, and NaN in n1
    rows.loc[::17, "n0"], rows.loc[::19, "n1"] = np.inf, -np.inf
    for name, unseen in [("c0", "new"), ("c2", "V1"), ("code", 77), ("rank", "top")]:
        rows[name] = rows[name].cat.add_categories([unseen])
        rows.loc[rng.random(len(rows)) < 0.05, name] = unseen
    rows.loc[::7, "c2"] = "v6"  # declared, and in no training row
    return rows


SMALL_ENSEMBLE = {"n_estimators": 4, "random_state": 0}
CASES = {
    "c45": ("C45Classifier", {}),
    "laplace": ("C45Classifier", {"laplace": True, "pruning": None}),
    "binary": ("C45Classifier", {"binary_splits": True, "thresholds": "midpoint"}),
    "missing branches": ("C45Classifier", {"missing": "branch", "pruning": None}),
    "binary missing branches": ("C45Classifier", {"missing": "branch", "binary_splits": True}),
    "one leaf": ("C45Classifier", {"max_depth": 0}),
    "cutoff": ("C45Classifier", {"cutoff": 0.2}),
    "priors": ("C45Classifier", {"class_weight": {"k0": 5}, "restore_priors": True}),
    "consolidated": ("ConsolidatedTreeClassifier", SMALL_ENSEMBLE),
    "pctbagging": ("PCTBaggingClassifier", SMALL_ENSEMBLE),
    "trunk forest": ("TrunkForestClassifier", SMALL_ENSEMBLE),
    "bagging": ("BaggedTreesClassifier", SMALL_ENSEMBLE),
    "random trees": ("RandomTreesClassifier", SMALL_ENSEMBLE),
    "boosting": ("BoostedTreesClassifier", SMALL_ENSEMBLE),
    "boosting, spread": ("BoostedTreesClassifier", SMALL_ENSEMBLE | {"missing": "spread"}),
    "rules": ("C45RulesClassifier", {}),
    "rules, missing branches": ("C45RulesClassifier", {"missing": "branch", "binary_splits": True}),
    "clusters": ("ClusteringTreeClassifier", {}),
    "clustering forest": ("ClusteringForestClassifier", SMALL_ENSEMBLE | {"min_samples_leaf": 8}),
    "mean": ("ClusteringTreeRegressor", {}),
    "means": ("ClusteringForestRegressor", SMALL_ENSEMBLE | {"min_samples_leaf": 8}),
}


@functools.cache
def fit_case(case):
    estimator_name, params = CASES[case]
    X, y = make_mixed_table(missing_fraction=0.05, class_count=2 if case == "cutoff" else 3)
    y = y.cat.set_categories(["k2", "absent", "k0", "k1"])  # declared order is not sorted order
    if case == "clustering forest":
        y = pd.DataFrame({"kind": y, "code": X["code"], "flag": X["n0"] > 0})
    if estimator_name.endswith("Regressor"):
        y = X[["n0", "n1"]] * 100 if case == "means" else X["n0"] - 3
    return getattr(onetrunk, estimator_name)(**params).fit(X, y), make_edge_case_rows(X)


@each_runtime
@pytest.mark.parametrize("case", CASES)
def test_export_matches_each_estimator(runtime_class, case):
    assert_export_matches_model(runtime_class, *fit_case(case))


@each_runtime
@pytest.mark.parametrize(("step", "link"), [("vote", "mean"), ("answer", "softmax")])
def test_export_matches_other_step_and_link_combinations(runtime_class, step, link):
    X, y = make_mixed_table(missing_fraction=0.05, row_count=120)
    model = onetrunk.BaggedTreesClassifier(**SMALL_ENSEMBLE).fit(X, y)
    weights = np.array([1, 1, 2, 900.5 if link == "softmax" else 2])  # ties, or an underflow
    modify_forest(model, step=step, link=link, weights=weights)
    assert_export_matches_model(runtime_class, model, make_edge_case_rows(X))


@each_runtime
@pytest.mark.parametrize("estimator_name", ["C45Classifier", "ClusteringTreeClassifier"])
@pytest.mark.parametrize(
    ("sample_weight", "expected"),
    [([2e6, 2e6 + 1], "b"), ([2e6, 2e6], "a"), ([2e6, 2e6 + 1e-4], "a")],
)
def test_printed_predicted_and_exported_classes_agree_on_near_ties(
    runtime_class, estimator_name, sample_weight, expected
):
    X = pd.DataFrame({"x": [0.0, 0.0]})
    model = getattr(onetrunk, estimator_name)().fit(X, ["a", "b"], sample_weight=sample_weight)
    assert str(model.tree_).startswith(f": {expected} (")
    assert model.tree_.rules()["prediction"].tolist() == [expected]
    assert model.predict(X).tolist() == model.explain(X)["prediction"].tolist() == [expected] * 2
    assert_export_matches_model(runtime_class, model, X)
    modify_forest(model, step="vote")
    assert model.predict(X).tolist() == [expected] * 2
    assert_export_matches_model(runtime_class, model, X)


@each_runtime
@pytest.mark.parametrize("estimator_name", ["PCTBaggingClassifier", "TrunkBoostingClassifier"])
def test_export_matches_default_model_on_credit_data(runtime_class, estimator_name):
    X, y = load_credit()
    model = getattr(onetrunk, estimator_name)(random_state=0).fit(X, y)
    rows = X.mask(np.random.default_rng(0).random(X.shape) < 0.05)[:200]
    assert_export_matches_model(runtime_class, model, rows)


@functools.cache
def make_deep_model():
    """Return a chain of 1,100 splits on two columns, which alternates between left and right."""
    X = pd.DataFrame({"a": np.arange(1100.0), "b": -np.arange(1100.0)})
    model = onetrunk.C45Classifier().fit(X, X.index % 3)
    nodes, values = allocate_nodes(2201), np.random.default_rng(0).random((2201, 3))
    nodes["weight"], nodes["branch"][2::2], node_index = 1, 1, 0
    for level in range(1100):
        split, first_child, side = nodes[node_index], 2 * level + 1, level % 2
        split["kind"], split["first_child"], split["child_count"] = THRESHOLD, first_child, 2
        split["feature"], split["threshold"] = (0, level) if side else (1, -level - 1)
        node_index = first_child + side
        nodes["missing_fraction"][first_child : first_child + 2] = 0.002
        nodes["missing_fraction"][node_index] = 0.998
    modify_forest(model, trees=[onetrunk.Tree(nodes, values, model.tree_.schema)])
    return model, X[::-10].reset_index(drop=True)


@each_runtime
def test_export_matches_very_deep_tree(runtime_class):
    model, X = make_deep_model()
    assert max(node.depth for node in model.tree_.root.walk()) > 1000
    assert_export_matches_model(
        runtime_class, model, X.mask(np.random.default_rng(0).random(X.shape) < 0.2)
    )


@each_runtime
def test_export_matches_with_many_categories_classes_and_votes(runtime_class):
    codes = np.arange(600) % 150
    X = pd.DataFrame({"wide": [f"c{code}" for code in codes], "n": np.arange(600.0) // 300})
    model = onetrunk.C45Classifier(pruning=None).fit(X, (codes + X["n"].astype(int)) % 140)
    trees = [model.tree_] * 12  # trees x classes exceeds the column limit of a SQL step
    modify_forest(model, trees=trees, weights=np.arange(1.0, 13), step="vote")
    assert_export_matches_model(
        runtime_class, model, X[::20].mask(np.random.default_rng(0).random((30, 2)) < 0.3)
    )


@each_runtime
def test_thresholds_are_bit_exact(runtime_class):
    rng = np.random.default_rng(0)
    wide_range = rng.normal(size=150) * 10.0 ** rng.integers(-200, 200, 150)
    hard_to_parse = [0.1, 0.002877, 0.005754, 0.011227, 2.0**53, 5e-324]
    values = np.sort([-np.inf, np.inf, *wide_range, *hard_to_parse, *(1 + np.arange(4) * 2.0**-52)])
    X = pd.DataFrame({"x": values.repeat(4)})
    model = onetrunk.C45Classifier(pruning=None, mdl_correction=False, min_samples_leaf=1)
    model.fit(X, np.arange(len(X)) // 4 % 2)
    nodes = model.tree_.nodes
    assert (nodes["kind"] == THRESHOLD).sum() == len(values) - 1
    assert -np.inf in nodes["threshold"][nodes["kind"] != LEAF]
    neighbors = np.concatenate(
        [values, np.nextafter(values, np.inf), np.nextafter(values, -np.inf)]
    )
    assert_export_matches_model(runtime_class, model, pd.DataFrame({"x": neighbors}))


@each_runtime
@pytest.mark.parametrize("estimator_name", ["C45Classifier", "C45RulesClassifier"])
def test_special_characters_and_reserved_names_are_escaped(runtime_class, estimator_name):
    rng = np.random.default_rng(0)
    names = [
        *SPECIAL_NAMES,
        "t",
        "s",
        "x0",
        "has_missing",
        "input_row",
        "value",
        "_0",
        "label",
        "step_0",
        "r0",
    ]
    codes = rng.integers(len(SPECIAL_NAMES), size=400)
    X = pd.DataFrame({name: np.array(SPECIAL_NAMES)[codes] for name in names})
    X = X.mask(np.arange(400)[:, None] % len(names) != np.arange(len(names)))
    model = getattr(onetrunk, estimator_name)(missing="branch").fit(
        X, np.array(SPECIAL_NAMES)[codes]
    )
    assert model.score(X, np.array(SPECIAL_NAMES)[codes]) > 0.5
    assert_export_matches_model(runtime_class, model, X[:100])


@each_runtime
@settings(max_examples=6)
@given(
    seed=st.integers(0, 1000),
    missing_fraction=st.sampled_from([0.0, 0.3]),
    class_count=st.integers(1, 4),
    missing=st.sampled_from(["spread", "branch"]),
    binary=st.booleans(),
)
def test_export_matches_on_generated_tables(
    runtime_class, seed, missing_fraction, class_count, missing, binary
):
    X, y = make_table(seed, 60, class_count=class_count, missing_fraction=missing_fraction)
    model = onetrunk.C45Classifier(missing=missing, binary_splits=binary, pruning=None).fit(X, y)
    assert_export_matches_model(
        runtime_class, model, pd.concat([X, make_table(seed + 1, 60, missing_fraction=0.3)[0]])
    )


@each_database
@pytest.mark.parametrize("case", ["pctbagging", "trunk forest"])
@pytest.mark.parametrize("missing", ["spread", "branch"])
def test_trunk_sql_segments_equal_explain_reasons(runtime_class, case, missing):
    X, y = make_mixed_table(missing_fraction=0.05)
    estimator_name, params = CASES[case]
    model = getattr(onetrunk, estimator_name)(**params, trunk_size=12, missing=missing).fit(X, y)
    rows = make_edge_case_rows(X)
    with runtime_class(rows) as runtime:
        result = runtime.run_export(runtime.export_model(model, trunk=True))
    assert list(result) == [*rows, "prediction", "segment"]
    assert result["segment"].tolist() == model.explain(rows)["path"].tolist()


@each_database
@pytest.mark.parametrize("case", ["binary", "cutoff", "mean"])
def test_trunk_sql_matches_single_tree_without_missing_values(runtime_class, case):
    X, y = make_mixed_table(missing_fraction=0, class_count=2)
    estimator_name, params = CASES[case]
    model = getattr(onetrunk, estimator_name)(**params, max_depth=12)
    model.fit(X, X["n0"] if case == "mean" else y)
    with runtime_class(X) as runtime:
        result = runtime.run_export(runtime.export_model(model, trunk=True))
    assert result["prediction"].tolist() == pytest.approx(model.predict(X).tolist())


@each_database
def test_sql_keep_and_prefix_resolve_name_collisions(runtime_class):
    X = pd.DataFrame({"Prediction": [1.0, 2, 3, 4] * 3, "p_a": 0.0})
    model = onetrunk.C45Classifier().fit(X, list("aabb") * 3)
    rows = X.assign(id=range(12), p_b="mine")
    with runtime_class(rows, table=SPECIAL_NAMES[0] + SPECIAL_NAMES[1]) as runtime:
        kept = runtime.run_export(runtime.export_model(model, keep=["id", "p_b"]))
        colliding = runtime.run_export(runtime.export_model(model, keep=list(X)))
        prefixed = runtime.run_export(runtime.export_model(model, prefix="new "))
        nested = runtime.run_export(
            f"SELECT max(id) FROM ({runtime.export_model(model, keep='id')}) AS scored"
        )
    assert list(kept) == ["id", "p_b", "prediction", "p_a", "p_b_2"]
    assert kept.iloc[2].tolist() == [2, "mine", "b", 0, 1]
    assert list(colliding) == [*X, "prediction_2", "p_a_2", "p_b"]
    assert list(prefixed) == [*rows, "new prediction", "new p_a", "new p_b"]
    assert prefixed[list(rows)].to_numpy().tolist() == rows.to_numpy().tolist()
    assert nested.iloc[0, 0] == 11


@each_database
def test_text_categories_match_columns_stored_as_numbers_and_booleans(runtime_class):
    X = pd.DataFrame({"n": list("1122") * 4, "flag": ["True", "False"] * 8})
    model = onetrunk.C45Classifier().fit(X, list("abcd") * 4)
    assert_export_matches_model(
        runtime_class, model, pd.DataFrame({"n": [1.0, 2, 3], "flag": [False, True, True]})
    )
    assert_export_matches_model(
        runtime_class, model, pd.DataFrame({"n": [1, 2, 3], "flag": [False, True, True]})
    )


def test_json_encodes_very_deep_tree():
    text = onetrunk.to_json(make_deep_model()[0].tree_)
    assert text.count('"children": [') == 1100
    assert text.count("{") == text.count("}") == 2201


@each_database
def test_sql_reads_date_column_without_time(runtime_class):
    days = pd.DataFrame({"day": pd.date_range("1969-12-25", periods=16)})
    model = onetrunk.C45Classifier().fit(days, np.arange(16) // 4)
    with runtime_class(days) as runtime:
        date_expression = "date(day)" if runtime.dialect == "sqlite" else "CAST(day AS date)"
        runtime.connection.execute(
            f"CREATE TEMPORARY VIEW v AS SELECT {date_expression} AS day FROM t"
        )
        scored = runtime.run_export(onetrunk.to_sql(model, "v", runtime.dialect))
    assert scored["prediction"].tolist() == model.predict(days).tolist()
