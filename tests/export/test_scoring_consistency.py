"""A row gets one prediction, whatever file, frame, database and export it passes through."""

import csv
import functools
from datetime import time

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.export_runtimes import (
    DATABASES,
    POSTGRES_URL,
    DuckDB,
    Onnx,
    PostgreSQL,
    Python,
    SQLite,
    assert_export_matches_model,
    each_database,
    each_runtime,
    mark_postgres_skips,
)

import onetrunk
from onetrunk import C45Classifier

AVAILABLE_DATABASES = [
    database for database in DATABASES if POSTGRES_URL or database is not PostgreSQL
]
postgres_only = pytest.mark.parametrize("runtime_class", mark_postgres_skips([PostgreSQL]))

BOOLEANS = [("False", "True"), ("FALSE", "TRUE"), ("No", "Yes"), ("f", "t"), ("N", "Y"), ("0", "1")]
SPELLINGS = st.fixed_dictionaries(
    {
        "booleans": st.sampled_from(BOOLEANS),
        "code": st.sampled_from(["{:d}", "{:.1f}", "{:.2f}", "{:05d}"]),
        "case": st.sampled_from([str.lower, str.upper, str.title]),
        "padding": st.sampled_from(["{}", " {} ", "{}\xa0"]),
        "missing": st.sampled_from(["", "?", "NA", "-999"]),
        "is_european": st.booleans(),
    }
)
CODE_COLUMNS = ["member", "zone"]
ESTIMATORS = {
    "tree": lambda: C45Classifier(pruning=None, categorical_features=CODE_COLUMNS),
    "rules": lambda: onetrunk.C45RulesClassifier(categorical_features=CODE_COLUMNS),
    "scorecard": lambda: onetrunk.TrunkScorecardClassifier(categorical_features=CODE_COLUMNS),
    "trunk boosting": lambda: onetrunk.TrunkBoostingClassifier(
        n_estimators=3, categorical_features=CODE_COLUMNS, random_state=0
    ),
}


def make_table(seed, row_count=400):
    """Return typed columns, each of which has missing values and affects the label."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "Amount": rng.integers(100, 99_999, row_count) / 100,
            "member": pd.array(rng.random(row_count) < 0.5, "boolean"),
            "zone": pd.array(rng.choice([501, 2116, 7030], row_count), "Int64"),
            "city": rng.choice(["zürich", "new york", "oslo"], row_count),
            "day": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(rng.integers(300, size=row_count), "D"),
        }
    )
    effects = [X["Amount"] > 500, X["member"], X["zone"] == 2116, X["city"] == "zürich"]
    score = sum(effect.astype(int) for effect in [*effects, X["day"] > "2024-06-01"])
    X.loc[:5, "city"] = [f"village {letter}" for letter in "abcdef"]
    return X.mask(rng.random(X.shape) < 0.05), np.where(score > 2, "yes", "no")


def spell_table(X, spelling):
    """Return `X` as text. A missing category is empty, or the marker that the model knows."""
    is_european = spelling["is_european"]
    formats = {
        "Amount": lambda value: f"{value:.2f}".replace(".", "," if is_european else "."),
        "member": lambda value: spelling["booleans"][bool(value)],
        "zone": lambda value: spelling["code"].format(int(value)),
        "city": lambda value: spelling["padding"].format(spelling["case"](value)),
        "day": lambda value: f"{value:%d/%m/%Y}" if is_european else f"{value:%Y-%m-%d}",
    }
    markers = {"Amount": spelling["missing"], "city": spelling["missing"].replace("NA", "")}
    return pd.DataFrame(
        {
            name: [markers.get(name, "") if pd.isna(v) else format_value(v) for v in X[name]]
            for name, format_value in formats.items()
        }
    )


def write_csv(frame, path, spelling):
    frame.to_csv(path, index=False, sep=";" if spelling["is_european"] else ",")
    return path


def load_frames(path, model):
    """Yield the file as each library reads it."""
    yield onetrunk.read_table(path, like=model)
    if path.suffix == ".parquet":
        yield from (pd.read_parquet(path), pd.read_parquet(path, dtype_backend="pyarrow"))
        yield from (pl.read_parquet(path), duckdb.read_parquet(str(path)).to_arrow_table())
    elif path.suffix == ".xlsx":
        yield pd.read_excel(path, engine="calamine")
    else:
        delimiter = ";" if ";" in path.read_text("utf-8") else ","
        yield pd.read_csv(path, sep=delimiter)
        yield pl.read_csv(path, separator=delimiter, infer_schema_length=None)
        yield duckdb.read_csv(str(path), sep=delimiter).df()
        with path.open(encoding="utf-8", newline="") as file:
            yield pd.DataFrame(csv.DictReader(file, delimiter=delimiter))


def assert_probabilities(runtime, model, expected):
    runtime.prepare_input(model)
    options = {"keep": []} if type(runtime) in DATABASES else {}
    result = runtime.run_export(runtime.export_model(model, **options))
    np.testing.assert_allclose(result.iloc[:, 1:3], expected, rtol=0, atol=1e-9)


PLAIN = {
    "booleans": BOOLEANS[2],
    "code": "{:05d}",
    "case": str.title,
    "padding": " {} ",
    "missing": "-999",
    "is_european": True,
}


@pytest.mark.filterwarnings("ignore:Unseen categories")
@pytest.mark.parametrize("estimator", ESTIMATORS)
@settings(max_examples=3)
@example(seed=0, training_spelling=PLAIN, scoring_spelling=PLAIN)
@given(seed=st.integers(0, 999), training_spelling=SPELLINGS, scoring_spelling=SPELLINGS)
def test_every_source_and_export_gives_the_same_predictions(
    tmp_path_factory, estimator, seed, training_spelling, scoring_spelling
):
    directory, (X, y) = tmp_path_factory.mktemp("tables"), make_table(seed)
    training_path = write_csv(
        spell_table(X, training_spelling), directory / "train.csv", training_spelling
    )
    X_train = onetrunk.read_table(training_path, missing=[-999])
    ESTIMATORS[estimator]().fit(X_train, y).save(directory / "model.onetrunk")
    model, X = onetrunk.load(directory / "model.onetrunk"), X[:60]
    expected = model.predict_proba(X_train[:60])
    assert len(np.unique(expected[:, 0])) > 2

    # Only the training file's decimal mark and date order are known.
    spelling = scoring_spelling | {"is_european": training_spelling["is_european"]}
    texts = spell_table(X, spelling)
    X.to_parquet(directory / "rows.parquet")
    X.astype(object).to_excel(directory / "rows.xlsx", index=False)
    write_csv(texts, directory / "rows.csv", spelling)
    for path in directory.glob("rows.*"):
        for frame in load_frames(path, model):
            np.testing.assert_array_equal(model.predict_proba(frame), expected, path.name)

    for rows in (X, texts):
        for runtime_class in (Onnx, Python):
            with runtime_class(rows) as runtime:
                assert_probabilities(runtime, model, expected)
        for runtime_class in AVAILABLE_DATABASES:
            with runtime_class(rows.assign(day=X["day"]).rename(columns=str.lower)) as runtime:
                assert_probabilities(runtime, model, expected)
    with DuckDB(X, table="unused") as runtime:
        runtime.connection.read_csv(str(directory / "rows.csv")).create_view("t")
        runtime.table = "t"
        assert_probabilities(runtime, model, expected)


def fit_lookup(values):
    """Return a tree that predicts the index of each of `values`, and `len(values)` if missing."""
    X = pd.DataFrame({"x": pd.Series([*values, None] * 4, dtype=object)})
    model = C45Classifier(missing="branch", pruning=None, categorical_features=["x"])
    return model.fit(X, [*range(len(values) + 1)] * 4)


@each_runtime
@pytest.mark.parametrize(
    ("categories", "values", "expected"),
    [
        (
            ["a", "A", "red", " pad", "pad"],
            ["a", " A", "RED\t", " pad", "pad", "PAD"],
            [0, 1, 2, 3, 4, 5],
        ),
        (
            ["École", "ΟΔΟΣ", "São Paulo"],
            ["ÉCOLE", "e\u0301cole", "ΟΔΟΣ", "são\xa0paulo"],
            [0, 0, 1, 2],
        ),
        (["7", "007", "08", "5+"], ["7", "007", "8.0", "5+", "9"], [0, 1, 2, 3, 4]),
        (["7", "007", "08", "5+"], [7.0, 8.0], [0, 2]),
        (["1,5", "2,25"], [1.5, 2.25], [0, 1]),
        (["No", "Yes", "Maybe"], [True, False], [1, 0]),
        ([False, True], [1, 0, 2], [1, 0, 2]),
        ([0, 1], [True, False], [1, 0]),
        (["F", "M"], ["false", "0", "f"], [2, 2, 0]),
        (["NO", "SE"], ["n", "0", "no"], [2, 2, 0]),
        ([0.1, 0.25], [float(np.float32(0.1)), 0.25], [0, 1]),
        ([2**53, 2**53 + 1], [2**53 + 1, 2**53, 2**53 + 3, None], [1, 0, 2, 2]),
    ],
)
def test_value_matches_the_only_category_that_it_can_mean(
    runtime_class, categories, values, expected
):
    model, rows = fit_lookup(categories), pd.DataFrame({"x": pd.Series(values, dtype=object)})
    assert model.predict(rows).tolist() == expected
    assert_export_matches_model(runtime_class, model, rows)


def score_query(runtime_class, model, select, **options):
    """Return the predictions for the rows of the statement `select`."""
    with runtime_class(pd.DataFrame({"unused": [1]})) as runtime:
        runtime.connection.execute(f"CREATE TEMPORARY VIEW v AS {select}")
        query = onetrunk.to_sql(model, "v", runtime.dialect, **options)
        return runtime.run_export(query)["prediction"].tolist()


@pytest.mark.parametrize("runtime_class", [SQLite, DuckDB])
def test_collation_does_not_merge_categories(runtime_class):
    model = fit_lookup(["a", "A"])
    for value, expected in [("a", 0), ("A", 1)]:
        assert score_query(runtime_class, model, f"SELECT '{value}' COLLATE NOCASE AS x") == [
            expected
        ]


@each_database
def test_fixed_point_number_matches_category(runtime_class):
    select = "SELECT CAST(2 AS NUMERIC(5, 2)) AS x"
    assert score_query(runtime_class, fit_lookup(["1", "2", "many"]), select) == [1]


@functools.cache
def fit_threshold(kind):
    """Return a tree that predicts whether `x` is above the middle of its range."""
    values = {
        "number": np.arange(40) * 100.0,
        "duration": pd.to_timedelta(np.arange(40), "h"),
        "date": pd.date_range("2024-01-01", periods=40, freq="h"),
    }[kind]
    return C45Classifier().fit(pd.DataFrame({"x": values}), ["low"] * 20 + ["high"] * 20)


@each_database
@pytest.mark.parametrize("trunk", [False, True])
@pytest.mark.parametrize(
    ("kind", "text"),
    [("number", "$1,200"), ("number", "1,200"), ("duration", "long"), ("date", "soon")],
)
def test_unconvertible_text_raises_in_database(runtime_class, trunk, kind, text):
    with pytest.raises(Exception, match=r"1,200|long|soon|epoch_us|extract"):
        select = f"SELECT CAST('{text}' AS TEXT) AS x"
        score_query(runtime_class, fit_threshold(kind), select, trunk=trunk)


@pytest.mark.parametrize("value", ["$1,200", "1_200", pd.Timestamp("2024-01-01")])
def test_unconvertible_value_raises_in_python(value):
    model, module = fit_threshold("number"), {}
    exec(onetrunk.to_python(model), module)
    for predict in (
        lambda: model.predict(pd.DataFrame({"x": [value]})),
        lambda: module["predict"]([value]),
    ):
        with pytest.raises(ValueError, match="column 'x' should hold numbers, not"):
            predict()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2024-01-01 20:00:00+00", "high"),
        ("2024-01-01 20:00:00+02", "low"),
        ("2024-01-01T20:30:00.5+0200", "low"),
        ("2024-01-01 18:00-0130", "high"),
        ("2024-01-02 00:00:00 UTC", "high"),
    ],
)
def test_sqlite_reads_utc_offsets(text, expected):
    model = fit_threshold("date")
    assert model.predict(pd.DataFrame({"x": [text]})).tolist() == [expected]
    assert score_query(SQLite, model, f"SELECT '{text}' AS x") == [expected]


@each_database
def test_database_reads_durations(runtime_class):
    model = fit_threshold("duration")
    cases = [("'19:00:00'", "low"), ("'19:00:00.5'", "high"), ("'30:15'", "high"), ("7e4", "high")]
    if runtime_class is not SQLite:
        cases += [
            ("INTERVAL '1 day'", "high"),
            ("INTERVAL '19 hours'", "low"),
            ("TIME '20:00'", "high"),
        ]
    for literal, expected in cases:
        assert score_query(runtime_class, model, f"SELECT {literal} AS x") == [expected]


@pytest.mark.filterwarnings("ignore:the 'timedelta' type")
@pytest.mark.parametrize("unit", ["s", "us", "ns"])
def test_sqlite_reads_durations_that_pandas_wrote(unit):
    X = pd.DataFrame({"x": pd.to_timedelta([*range(40), None], "h").as_unit(unit)})
    model = C45Classifier(missing="branch").fit(pd.concat([X] * 2), ([0] * 20 + [1] * 20 + [2]) * 2)
    with SQLite(pd.DataFrame({"unused": [1]}), table="unused") as runtime:
        X.to_sql("t", runtime.connection)
        result = runtime.run_export(onetrunk.to_sql(model, dialect="sqlite"))
    assert result["prediction"].tolist() == [0] * 20 + [1] * 20 + [2]


@each_runtime
def test_times_from_a_file_match_time_text(runtime_class, tmp_path):
    times = [time(index // 2, index % 2 * 30) for index in range(48)]
    rows = pd.DataFrame({"x": [f"{value}" for value in times]})
    rows.assign(id=1).to_csv(tmp_path / "times.csv", index=False)
    labels = ["night"] * 14 + ["day"] * 34
    model = C45Classifier().fit(onetrunk.read_table(tmp_path / "times.csv")[["x"]], labels)
    assert model.predict(pd.DataFrame({"x": times})).tolist() == labels
    assert_export_matches_model(runtime_class, model, rows)


@postgres_only
def test_postgres_prefers_exact_name_and_rejects_absent_column(runtime_class):
    X = pd.DataFrame({"Age": np.arange(40.0)})
    model = C45Classifier().fit(X, ["low"] * 20 + ["high"] * 20)
    assert score_query(runtime_class, model, "SELECT 30 AS Age") == ["high"]
    assert score_query(runtime_class, model, 'SELECT 30 AS age, 1 AS "Age"') == ["low"]
    with pytest.raises(Exception, match="no column named Age"):
        score_query(runtime_class, model, "SELECT 30 AS years")


@postgres_only
def test_postgres_result_names_stay_distinct_within_63_bytes(runtime_class):
    X = pd.DataFrame({"x": np.arange(40.0)})
    model = C45Classifier().fit(X, ["é" * 40 + "a"] * 20 + ["é" * 40 + "b"] * 20)
    with runtime_class(X) as runtime:
        runtime.connection.execute(f"CREATE TEMPORARY VIEW v AS {runtime.export_model(model)}")
        names = list(runtime.run_export("SELECT * FROM v"))
    assert names[2:] == ["p_" + "é" * 30, "p_" + "é" * 29 + "_2"]


def test_onnx_graph_applies_markers_and_spellings_without_the_feed_function(tmp_path):
    X, y = make_table(0)
    path = write_csv(spell_table(X, PLAIN), tmp_path / "train.csv", PLAIN)
    model = ESTIMATORS["scorecard"]().fit(onetrunk.read_table(path, missing=[-999]), y)
    with Onnx(X) as runtime:
        runtime.prepare_input(model)
        runtime.feed["Amount"] = X["Amount"].fillna(-999).to_numpy()
        for name in ("member", "zone", "city"):
            runtime.feed[name] = X[name].astype(str).fillna("").to_numpy(object)
        result = runtime.run_export(runtime.export_model(model))
    np.testing.assert_allclose(result.iloc[:, 1:], model.predict_proba(X), rtol=0, atol=1e-9)
