"""Format-specific behavior of the exports, their errors, and the export command."""

import json
import runpy
import sys
from datetime import date

import numpy as np
import onnx
import pandas as pd
import pytest
from support.export_runtimes import DuckDB, Onnx, SQLite, modify_forest
from support.helpers import load_credit, make_table, run_cli

import onetrunk
from onetrunk import OnetrunkError, ParameterError

EXPORTS = [onetrunk.to_sql, onetrunk.to_onnx, onetrunk.to_python, onetrunk.to_json]
X, Y = make_table()


@pytest.fixture(scope="module")
def model():
    return onetrunk.PCTBaggingClassifier(n_estimators=5, random_state=0).fit(X, Y)


@pytest.fixture
def model_path(model, tmp_path):
    model.save(tmp_path / "model.onetrunk")
    return tmp_path / "model.onetrunk"


def import_exported_module(model, directory):
    (directory / "scorer.py").write_text(onetrunk.to_python(model), "utf-8")
    return runpy.run_path(str(directory / "scorer.py"))


def test_sql_skips_weighted_form_for_rows_without_missing_values(model):
    def count_instructions(rows, query):
        with SQLite(rows) as runtime:
            progress_calls = []
            runtime.connection.set_progress_handler(lambda: progress_calls.append(1), 10)
            runtime.run_export(query)
        return len(progress_calls)

    query = onetrunk.to_sql(model, dialect="sqlite")
    always_weighted = query.replace("WHEN has_missing THEN", "WHEN 1 THEN")
    assert count_instructions(X, query) < count_instructions(X, always_weighted) * 0.7


def test_sqlite_query_of_large_forest_can_be_nested_in_subqueries():
    X, y = make_table(row_count=1500, numeric_count=5, categorical_count=0, class_count=4)
    model = onetrunk.C45Classifier(pruning=None, min_samples_leaf=1, mdl_correction=False).fit(X, y)
    stumps = [onetrunk.C45Classifier(max_depth=1).fit(X, y).tree_] * 40
    trees = [*stumps, model.tree_]
    modify_forest(model, trees=trees, weights=np.arange(2.0, 43))
    with SQLite(X[:20]) as runtime:
        query = runtime.export_model(model)
        runtime.connection.execute(
            f"CREATE TEMPORARY VIEW scored AS SELECT * FROM (SELECT * FROM ({query}))"
        )
        scored = runtime.run_export("SELECT * FROM scored")
    np.testing.assert_allclose(scored.iloc[:, -4:], model.predict_proba(X[:20]), atol=1e-9)


def test_sqlite_reads_dates_and_numbers_stored_as_text():
    timestamps = ["2024-01-31", "2024-01-31T01:00:00.000001+01:00", "2024-01-31 00:00:00.9996Z"]
    timestamps += ["2024-01-31 02:00:01+02:00"]
    table = pd.DataFrame({"when": timestamps * 4, "n": np.arange(16) // 8 * 7.5 + 2.5})
    X_train = table.assign(when=pd.to_datetime(table["when"], format="ISO8601", utc=True))
    model = onetrunk.C45Classifier(pruning=None).fit(X_train, list("abcdabcdefghefgh"))
    rows = table.assign(n=table["n"].astype(str).mask(table.index % 5 == 0, ""))
    with SQLite(rows) as runtime:
        scored = runtime.run_export(runtime.export_model(model))
    expected = model.predict_proba(X_train.assign(n=table["n"].mask(table.index % 5 == 0)))
    assert model.measures()["NumLeaves"] == 8
    np.testing.assert_allclose(scored.iloc[:, 3:], expected, atol=1e-9)


def test_sql_table_can_be_schema_qualified_or_named_like_a_step(model):
    with DuckDB(X, table="step_0") as runtime:
        runtime.connection.execute('CREATE SCHEMA s; CREATE TABLE s."a.b" AS FROM step_0')
        for table in ["step_0", "temp.step_0", ["s", "a.b"]]:
            scored = runtime.run_export(onetrunk.to_sql(model, table))
            assert scored["prediction"].tolist() == model.predict(X).tolist()


def test_onnx_graph_is_valid(model):
    graph = onetrunk.to_onnx(model)
    onnx.checker.check_model(graph, full_check=True)
    assert [tensor.name for tensor in graph.graph.input] == list(X)


def test_onnx_graph_accepts_zero_rows(model):
    graph = onetrunk.to_onnx(model)
    onnxruntime = pytest.importorskip("onnxruntime")
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    assert [tensor.name for tensor in session.get_inputs()] == list(X)
    runtime = Onnx(X[:0])
    runtime.prepare_input(model)
    label, probabilities = session.run(["label", "probabilities"], runtime.feed)
    assert (label.shape, probabilities.shape, probabilities.dtype) == ((0,), (0, 3), np.float64)


def test_onnx_output_is_renamed_if_an_input_has_its_name():
    X_renamed = X.rename(columns={"n0": "label", "n1": "Probabilities"})
    graph = onetrunk.to_onnx(onetrunk.C45Classifier().fit(X_renamed, Y)).graph
    assert [output.name for output in graph.output] == ["label_2", "probabilities"]


def test_onnx_import_error_names_the_extra(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(OnetrunkError, match='"onnx" extra'):
        onetrunk.to_onnx(model)


def test_python_module_accepts_mappings_and_sequences(model, tmp_path):
    module, rows = (
        import_exported_module(model, tmp_path),
        make_table(1, 30, missing_fraction=0.3)[0],
    )
    expected, predict = model.predict(rows).tolist(), module["predict"]
    as_text = rows.astype(str).fillna("").to_dict("records")  # as csv.DictReader returns them
    assert module["COLUMNS"] == list(X)
    assert [predict(row) for row in as_text] == expected
    assert [predict(row) for _, row in rows.convert_dtypes().iterrows()] == expected
    assert [predict(row) for row in rows.to_numpy()] == expected
    for row, message in [
        ({}, "has no column"),
        ([1], "has 1 values"),
        (as_text[0] | {"n0": "many"}, "column 'n0'"),
    ]:
        with pytest.raises(ValueError, match=message):
            predict(row)


def test_python_module_parses_dates_and_predicts_several_targets(tmp_path):
    days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=20)})
    targets = pd.DataFrame({"a": [0.0] * 10 + [1.0] * 10, "b": [5.0] * 10 + [7.0] * 10})
    predict = import_exported_module(
        onetrunk.ClusteringTreeRegressor().fit(days, targets), tmp_path
    )["predict"]
    values = [date(2024, 1, 2), "2024-01-19", np.datetime64("2024-01-19T10:00"), pd.NaT]
    assert [predict([day]) for day in values] == [[0, 5], [1, 7], [1, 7], [0.5, 6]]


def test_json_encodes_tree_model_and_rules(model):
    assert json.loads(onetrunk.to_json(model.trunk_)) == model.trunk_.to_dict()
    document = json.loads(onetrunk.to_json(model))
    assert document["trees"] == [tree.to_dict() for tree in model.trees_]
    assert [column["name"] for column in document["columns"]] == list(X)
    rules = onetrunk.C45RulesClassifier().fit(X, Y)
    *actual_rules, default = json.loads(onetrunk.to_json(rules))["rules"]
    assert [rule["prediction"] for rule in actual_rules] == rules.rules_.to_frame()[
        "prediction"
    ].tolist()
    assert default["conditions"] == []


@pytest.mark.parametrize(("cutoff", "expected"), [(0.001, "bad"), (0.999, "good")])
def test_json_rules_follow_the_cutoff(cutoff, expected):
    X_credit, y = load_credit()
    rules = onetrunk.C45RulesClassifier(cutoff=cutoff, positive_class="bad").fit(X_credit, y)
    *entries, default = json.loads(onetrunk.to_json(rules))["rules"]
    assert {entry["prediction"] for entry in [*entries, default]} == {expected}
    assert [e["confidence"] for e in entries] == rules.rules_.to_frame()["confidence"].tolist()


def test_json_has_the_documented_keys(model):
    common_keys = {"learner", "columns", "targets", "named", "decision"}
    forest_keys = {"trees", "trunk", "tree_weights", "step", "link", "laplace"}
    document = json.loads(onetrunk.to_json(model))
    assert set(document) == common_keys | forest_keys
    assert document["columns"][0] == {"name": "n0", "kind": "numeric", "categories": []}
    assert document["decision"] == {"class_scale": [1, 1, 1], "positive": None, "cutoff": None}
    rules_document = json.loads(onetrunk.to_json(onetrunk.C45RulesClassifier().fit(X, Y)))
    assert set(rules_document) == common_keys | {"rules", "scores"}


def test_json_encodes_infinity_as_a_valid_number():
    tree = onetrunk.C45Classifier().fit([[-np.inf], [0.0]] * 4, ["a", "b"] * 4).tree_
    assert json.loads(onetrunk.to_json(tree), parse_constant=pytest.fail)["threshold"] == -np.inf


@pytest.mark.parametrize("export", EXPORTS)
def test_unfitted_and_time_series_estimators_raise(export):
    with pytest.raises(OnetrunkError, match="not fitted"):
        export(onetrunk.C45Classifier())
    with pytest.raises(ParameterError, match=r"TClassClassifier cannot be exported.*predict"):
        export(onetrunk.TClassClassifier())


@pytest.mark.parametrize(
    ("export", "tree_count"), [(onetrunk.to_sql, 30), (onetrunk.to_python, 100)]
)
def test_model_above_size_limit_raises(export, tree_count):
    model = onetrunk.C45Classifier(laplace=True, min_samples_leaf=1, pruning=None)
    model.fit(np.arange(400.0)[:, None], np.arange(400) // 2)
    modify_forest(model, trees=[model.tree_] * tree_count, weights=np.ones(tree_count))
    with pytest.raises(ParameterError, match=r"too large.*Use the ONNX"):
        export(model)


@pytest.mark.parametrize(
    ("table", "export", "options", "message"),
    [
        (X, onetrunk.to_sql, {"dialect": "oracle"}, "dialect must be one of"),
        (X, onetrunk.to_sql, {"table": ""}, "empty name"),
        (X.rename(columns={"n0": "a\0"}), onetrunk.to_sql, {}, "NUL"),
        (X.rename(columns={"n0": "N1"}), onetrunk.to_sql, {}, "'N1' from 'n1'"),
        (X.add_prefix("a" * 63), onetrunk.to_sql, {"dialect": "postgres"}, "cannot distinguish"),
        (X.rename(columns={"n0": ""}), onetrunk.to_onnx, {}, "needs a name"),
        (Y.astype(str).replace("k0", "").to_frame(), onetrunk.to_onnx, {}, "empty string"),
    ],
)
def test_unsupported_dialect_or_name_raises(table, export, options, message):
    with pytest.raises(ParameterError, match=message):
        export(onetrunk.C45Classifier().fit(table, Y), **options)


def test_trunk_export_without_trunk_raises():
    with pytest.raises(ParameterError, match="has no trunk"):
        onetrunk.to_sql(onetrunk.BaggedTreesClassifier(n_estimators=2).fit(X, Y), trunk=True)


def test_rules_of_a_scorecard_are_its_text(tmp_path):
    scorecard = onetrunk.TrunkScorecardClassifier().fit(X, Y)
    scorecard.save(path := tmp_path / "model.onetrunk")
    assert run_cli("export", path, "--to", "rules") == (0, f"{scorecard.scorecard_}\n", "")


def test_command_writes_each_format(model, model_path):
    sql_options = ["--table", "people", "--dialect", "sqlite", "--keep", "id", "--prefix", "m_"]
    for arguments, expected in [
        (["sql", *sql_options], onetrunk.to_sql(model, "people", "sqlite", keep="id", prefix="m_")),
        (["sql", "--trunk"], onetrunk.to_sql(model, trunk=True)),
        (["python"], onetrunk.to_python(model)),
        (["json"], onetrunk.to_json(model)),
        (["json", "--trunk"], onetrunk.to_json(model.trunk_)),
        (["json", "--base-tree", 2], onetrunk.to_json(model.trees_[1])),
        (["dot"], onetrunk.to_dot(model)),
        (["svg", "--base-tree", 5], onetrunk.to_svg(model, base_tree=4)),
    ]:
        assert run_cli("export", model_path, "--to", *arguments) == (
            0,
            f"{expected.strip()}\n",
            "",
        )
    rules = run_cli("export", model_path, "--to", "rules").stdout.splitlines()
    assert [line.split(" then ")[0] for line in rules] == [*("if " + model.trunk_.rules()["rule"])]
    assert run_cli("export", model_path, "-o", model_path.with_suffix(".onnx")) == (0, "", "")
    assert onnx.load(model_path.with_suffix(".onnx")) == onetrunk.to_onnx(model)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "--to"),
        (["--to", "python", "--dialect", "sqlite"], "--dialect is for sql"),
        (["--to", "sql", "--base-tree", 1], "--base-tree is for json"),
        (["--to", "json", "--base-tree", 6], "has 5 trees"),
        (["--to", "sql", "-o", "MODEL_PATH"], "input"),
    ],
)
def test_command_rejects_invalid_arguments(model_path, arguments, message):
    before = model_path.read_bytes()
    result = run_cli(
        "export", model_path, *(model_path if a == "MODEL_PATH" else a for a in arguments)
    )
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert model_path.read_bytes() == before
