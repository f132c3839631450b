"""The model file: files of every version load, and invalid files raise `ModelFileError`."""

import functools
import json
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone, is_classifier
from support.helpers import ROOT, load_credit, make_table
from support.scorecard_tables import TASKS, create_scorecard, make_mixed_table, make_unusual_rows

import onetrunk
from onetrunk import C45Classifier, DataError, ModelFileError, TClassClassifier, load
from onetrunk.model.serialization import trees
from onetrunk.model.serialization.archive import FORMAT_VERSION
from onetrunk.model.serialization.document import InvalidDocumentError

ESTIMATORS = {
    "c45": C45Classifier(pruning="min_error", class_weight={"k0": 2}),
    "rules": onetrunk.C45RulesClassifier(),
    "pctbagging": onetrunk.PCTBaggingClassifier(n_estimators=3, preserve_trunk=False),
    "bagging": onetrunk.BaggedTreesClassifier(n_estimators=3, oob_score=True),
    "boosting": onetrunk.BoostedTreesClassifier(n_estimators=3),
    "clustering-classifier": onetrunk.ClusteringTreeClassifier(),
    "clustering-regressor": onetrunk.ClusteringTreeRegressor(),
    "forest-regressor": onetrunk.ClusteringForestRegressor(n_estimators=3),
    "scorecard": onetrunk.TrunkScorecardClassifier(
        trunk="owner = True\nowner = False", special_values={"months": [-1]}, cutoff=0.3
    ),
    "scorecard-regressor": onetrunk.TrunkScorecardRegressor(
        loss="poisson", monotonic_cst={"grade": 1}, bin_edges={"day": ["2021-06-01"]}
    ),
    "trunk-boosting": onetrunk.TrunkBoostingClassifier(n_estimators=2, max_leaf_nodes=8),
    "trunk-boosting-regressor": onetrunk.TrunkBoostingRegressor(n_estimators=2, max_leaf_nodes=8),
    "tclass": TClassClassifier(estimator="c45", n_runs=1, n_trials=5, global_columns=[]),
}
JSON_VALUES = [None, -1, 0, 1, 2, 7, 2**40, 0.5, float("nan"), "x", [], {}, [0], True]
ARRAY_VALUES = [-2, -1, 0, 1, 2, 3, 4, 100, 2**31 - 1, 0.5, np.nan, np.inf]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("models") / "m.onetrunk"


@functools.cache
def make_data(name, seed=0, missing_fraction=0.1):
    if name == "tclass":
        return onetrunk.make_cylinder_bell_funnel(5, random_state=seed)
    if name.startswith(("scorecard", "trunk-boosting")):
        return make_mixed_table(seed, "count" if name.endswith("regressor") else "two classes", 600)
    X, y = make_table(seed, row_count=80, missing_fraction=missing_fraction)
    numeric_targets = pd.DataFrame({"a": y.cat.codes * 0.5, "b": X["n0"]})
    return X, y if is_classifier(ESTIMATORS[name]) else numeric_targets


@functools.cache
def fit_estimator(name):
    return clone(ESTIMATORS[name]).set_params(random_state=0).fit(*make_data(name))


def save_and_unzip(name, path):
    """Return the parsed header and the array entries of a saved estimator."""
    fit_estimator(name).save(path)
    with zipfile.ZipFile(path) as archive:
        entries = {entry: archive.read(entry) for entry in archive.namelist()}
    return json.loads(entries.pop("model.json")), entries


def write_archive(header, entries, path, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in {"model.json": json.dumps(header), **entries}.items():
            archive.writestr(name, data)


def walk_document(container):
    """Yield the container and the key of every value in a document."""
    for key in container if isinstance(container, dict) else range(len(container)):
        yield container, key
        if isinstance(container[key], dict | list):
            yield from walk_document(container[key])


def assert_usable_or_rejected(name, path):
    """Assert that a validation check rejects the file, or that its model works."""
    try:
        estimator = load(path)
    except ModelFileError as error:
        is_header_error = "not a onetrunk model" in str(error) or "upgrade onetrunk" in str(error)
        assert is_header_error or isinstance(error.__cause__, InvalidDocumentError)
        return
    X, _ = make_data(name)
    with np.errstate(all="ignore"):
        assert estimator.export_text()
        if card := getattr(estimator, "scorecard_", None):
            assert len(card.to_frame(card.segment_count))
        try:
            assert len(estimator.predict_frame(X)) == len(X)
        except DataError:
            # Only a valid change to the input columns can make `X` unsuitable.
            assert estimator.model_.schema.columns != fit_estimator(name).model_.schema.columns


@pytest.mark.parametrize(("version", "model_count"), [(1, 13), (2, 4)])
def test_models_of_each_version_load_with_same_predictions(version, model_count):
    paths = sorted((ROOT / "tests" / "data" / f"format-{version}").glob("*.onetrunk"))
    assert len(paths) >= model_count
    series, _ = onetrunk.make_cylinder_bell_funnel(10, random_state=0)
    for path in paths:
        estimator = load(path)
        X = series if isinstance(estimator, TClassClassifier) else load_credit()[0].iloc[:20]
        expected = pd.read_csv(path.with_suffix(".csv"))
        pd.testing.assert_frame_equal(estimator.predict_frame(X), expected)
        assert estimator.export_text() and estimator.measures()


@pytest.mark.parametrize("name", ESTIMATORS)
@settings(max_examples=4)
@given(seed=st.integers(0, 999), missing_fraction=st.floats(0, 0.4))
def test_round_trip_preserves_predictions_and_text(path, name, seed, missing_fraction):
    original = clone(ESTIMATORS[name]).set_params(random_state=seed)
    original.fit(*make_data(name, seed, missing_fraction)).save(path)
    loaded, (X, _) = load(path), make_data(name)
    pd.testing.assert_frame_equal(
        loaded.predict_frame(X), original.predict_frame(X), check_exact=True
    )
    assert loaded.export_text() == original.export_text()


@pytest.mark.parametrize("task", TASKS)
def test_round_trip_preserves_whole_scorecard(path, task):
    X, y = make_mixed_table(task=task)
    edges = {"day": [pd.Timestamp("2021-06-01"), np.datetime64("2020-06-01")]}
    original = create_scorecard(task, special_values={"months": [-1]}, bin_edges=edges).fit(X, y)
    original.save(path)
    loaded, rows = load(path), make_unusual_rows(X)
    assert loaded.model_.schema == original.model_.schema
    np.testing.assert_array_equal(loaded.decision_function(rows), original.decision_function(rows))
    actual, expected = loaded.scorecard_, original.scorecard_
    assert [n.conditions for n in actual.lines] == [n.conditions for n in expected.lines]
    for segment in (None, *range(1, expected.segment_count + 1)):
        pd.testing.assert_frame_equal(actual.to_frame(segment), expected.to_frame(segment))
    assert str(clone(loaded).fit(X, y).scorecard_) == str(actual) == str(expected)


def test_invalid_archive_errors_state_cause(path):
    header, entries = save_and_unzip("c45", path)
    valid_content = path.read_bytes()
    for content, message in [
        (b"", "not a onetrunk model"),
        (pickle.dumps([1]), "not a onetrunk model"),
        (valid_content[:-50], "damaged.*truncated"),
        (valid_content.replace(b'"n0"', b'"m0"'), "damaged.*CRC"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ModelFileError, match=message):
            load(path)
    write_archive(header, entries, path, zipfile.ZIP_DEFLATED)
    with pytest.raises(ModelFileError, match=r"damaged.*compressed"):
        load(path)
    write_archive(header | {"version": FORMAT_VERSION + 1}, entries, path)
    with pytest.raises(ModelFileError, match="upgrade onetrunk"):
        load(path)
    with pytest.raises(ModelFileError, match="No such file"):
        load(path.with_name("absent"))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_missing_part_is_rejected(path, name):
    header, entries = save_and_unzip(name, path)
    state = header["model"]["fitted"]
    for key in state.keys() - {"prune_log"}:
        header["model"]["fitted"] = {other: state[other] for other in state.keys() - {key}}
        write_archive(header, entries, path)
        with pytest.raises(ModelFileError, match=f"damaged.*'{key}'"):
            load(path)


@pytest.mark.parametrize("error_type", [KeyError, TypeError, ValueError])
def test_loader_defect_is_not_reported_as_damaged_file(path, monkeypatch, error_type):
    def raise_error(*_):
        raise error_type("defect")

    fit_estimator("c45").save(path)
    monkeypatch.setattr(trees, "validate_splits", raise_error)
    with pytest.raises(error_type) as raised:
        load(path)
    assert raised.type is error_type


@pytest.mark.parametrize("name", ESTIMATORS)
@given(data=st.data())
def test_mutated_header_is_usable_or_rejected(path, name, data):
    header, entries = save_and_unzip(name, path)
    locations = list(walk_document(header))
    container, key = locations[data.draw(st.integers(0, len(locations) - 1))]
    container[key] = data.draw(st.sampled_from(JSON_VALUES))
    write_archive(header, entries, path)
    assert_usable_or_rejected(name, path)


@pytest.mark.parametrize("name", ESTIMATORS)
@given(data=st.data())
def test_mutated_array_is_usable_or_rejected(path, name, data):
    header, entries = save_and_unzip(name, path)
    references = [container for container, key in walk_document(header) if key == "$array"]
    reference = data.draw(st.sampled_from(references))
    values = np.frombuffer(entries[reference["$array"]], reference["type"]).copy()
    with np.errstate(invalid="ignore"):
        replacement = np.array(data.draw(st.sampled_from(ARRAY_VALUES))).astype(values.dtype)
    values[data.draw(st.integers(0, max(0, len(values) - 1))) :][:1] = replacement
    write_archive(header, entries | {reference["$array"]: values.tobytes()}, path)
    assert_usable_or_rejected(name, path)


def test_invalid_parameter_is_not_saved(path):
    estimator = C45Classifier().fit(*make_data("c45")).set_params(n_jobs="all")
    with pytest.raises(onetrunk.ParameterError, match="n_jobs must be"):
        estimator.save(path)


def test_failed_save_keeps_existing_file(tmp_path, monkeypatch):
    def raise_disk_full(*_):
        raise OSError("No space left on device")

    (path := tmp_path / "m.onetrunk").write_text("existing")
    monkeypatch.setattr(zipfile.ZipFile, "writestr", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        fit_estimator("c45").save(path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("existing", [path])
