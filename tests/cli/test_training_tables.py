"""How commands split a file into inputs, targets and weights, and the notes that they print."""

import argparse
import os

import numpy as np
import pandas as pd
import pytest

from onetrunk import C45Classifier, DataError
from onetrunk.cli.options.output_paths import validate_output_paths
from onetrunk.cli.options.table import add_table_options, read_test_table, read_training_table
from onetrunk.utils.formatting import use_command_line_options

ROW_COUNT = 200


def parse_options(*arguments):
    parser = argparse.ArgumentParser()
    add_table_options(parser)
    return parser.parse_args(arguments)


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "age": rng.integers(20, 70, ROW_COUNT),
            "town": rng.choice(["Ayr", "Ely", "Rye"], ROW_COUNT),
            "Class": rng.choice(["bad", "good"], ROW_COUNT),
        }
    )


@pytest.fixture
def read_dataset(tmp_path):
    def read_dataset(frame, *arguments, split_columns=()):
        frame.to_csv(tmp_path / "t.csv", index=False)
        with use_command_line_options():
            options = parse_options(*arguments)
            return read_training_table(str(tmp_path / "t.csv"), options, split_columns)

    return read_dataset


def test_notes_describe_the_shape_the_target_and_excluded_rows(read_dataset, table):
    table.loc[3, "age"] = table.loc[[5, 6], "Class"] = None
    dataset = read_dataset(table)
    [shape, target], [excluded] = dataset.summary_notes, dataset.diagnostic_notes
    assert "198 rows, 2 inputs (1 numeric, 1 categorical), 1 missing value in 1 column" in shape
    assert target.startswith("Target 'Class': ")
    assert excluded == "Excluded 2 rows without a target value (the first is line 7)."


def test_column_names_are_case_insensitive(read_dataset, table):
    dataset = read_dataset(
        table.assign(x=1, z=2), "--target", "CLASS", "--ignore", "X,z", split_columns=("TOWN",)
    )
    assert (list(dataset.X), dataset.y.name) == (["age"], "Class")
    assert dataset.frame["TOWN"].tolist() == table["town"].tolist()
    with pytest.raises(DataError, match="no column 'clas': did you mean 'Class'"):
        read_dataset(table, "--target", "clas")


def test_identifiers_and_free_text_are_excluded(read_dataset, table):
    numbers = np.random.default_rng(1).permutation(ROW_COUNT)
    table = table.assign(
        customerID=numbers,
        row=range(ROW_COUNT),
        name=[f"n{n}" for n in numbers],
        remark=[f"called on the phone about item {n}" for n in numbers],
    )
    dataset = read_dataset(table, "--target", "class")
    assert list(dataset.X) == ["age", "town"]
    assert "an identifier: 'customerID', 'row', 'name'" in dataset.diagnostic_notes[0]
    assert "free text: 'remark'" in dataset.diagnostic_notes[1]
    assert "name" in read_dataset(table, "--target", "class", "--keep", "name").X


def test_inputs_that_only_resemble_identifiers_are_kept(read_dataset, table):
    numbers = np.random.default_rng(1).permutation(ROW_COUNT)
    table = table.assign(
        paid=numbers * 17,
        year=range(1800, 1800 + ROW_COUNT),
        price_index=numbers,
        store_id=numbers % 20,
        device=["shared" if n < 15 else f"d{n}" for n in numbers],
        branch=[f"b{n // 8}" for n in numbers],
    )
    assert set(read_dataset(table, "--target", "class").X) == set(table) - {"Class"}


@pytest.mark.parametrize("rows_per_value", [2, 3])
def test_identifiers_that_repeat_are_excluded(read_dataset, table, rows_per_value):
    numbers = np.random.default_rng(1).permutation(ROW_COUNT) // rows_per_value
    table = table.assign(email=[f"p{n}@example.com" for n in numbers], patient_id=numbers * 7)
    dataset = read_dataset(table, "--target", "class")
    assert list(dataset.X) == ["age", "town"]
    assert "an identifier: 'email', 'patient_id'" in dataset.diagnostic_notes[0]


def test_column_that_leaks_a_numeric_target_is_reported(read_dataset, table):
    price = np.random.default_rng(1).lognormal(size=ROW_COUNT)
    [note] = read_dataset(table.assign(tax=price / 5, price=price)).diagnostic_notes
    assert note.startswith("The values of 'tax' almost determine 'price'")


def test_leaking_columns_are_reported_and_kept(read_dataset, table):
    is_bad, noise = table["Class"] == "bad", np.random.default_rng(1).random(ROW_COUNT)
    table = table.assign(status=is_bad.map({True: "x", False: "y"}), loss=is_bad + noise)
    dataset = read_dataset(
        table.assign(closed=np.where(is_bad, np.nan, noise)), "--target", "class"
    )
    assert dataset.X.shape[1] == 5
    assert dataset.diagnostic_notes[0].startswith("The values of 'status', 'loss' almost determine")
    assert dataset.diagnostic_notes[1].startswith("The missing values in 'closed' predict 'Class'")


def test_weights_are_validated_and_scaled_unless_they_are_counts(read_dataset, table):
    dataset = read_dataset(table, "--weight", "AGE")
    assert list(dataset.X) == ["town"]
    np.testing.assert_allclose(dataset.sample_weight, table["age"] / table["age"].mean())
    assert (
        read_dataset(table, "--weight", "age", "--counts").sample_weight.tolist()
        == table["age"].tolist()
    )
    table.loc[2, "age"] = -1
    with pytest.raises(DataError, match="line 4: the weight 'age' is '-1'"):
        read_dataset(table, "--weight", "age")


@pytest.mark.parametrize(
    ("arguments", "is_regression", "expected_note"),
    [
        (["--target", "price"], True, "a number from 1 to 2.5 (2 values)."),
        (["--target", "price", "--categorical", "PRICE"], False, "2 classes, 1.0 (100), 2.5"),
        (["--target", "age"], True, "--categorical age reads it as classes"),
        (["--target", "stars"], False, "--numeric stars reads it as a number"),
        (["--target", "stars", "--numeric", "Stars"], True, "a number from 1 to 5 (5 values)."),
        (["--target", "age,stars"], True, "'age', 'stars' (numbers)"),
    ],
)
def test_target_type_is_inferred_stated_and_overridden(
    read_dataset, table, arguments, is_regression, expected_note
):
    table = table.assign(price=np.resize([1, 2.5], ROW_COUNT), stars=np.arange(ROW_COUNT) % 5 + 1)
    dataset = read_dataset(table, *arguments)
    assert dataset.is_regression is is_regression
    assert expected_note in dataset.summary_notes[1]


@pytest.mark.parametrize(
    ("values", "expected_message"),
    [
        ("good", "has only one class, 'good'"),
        ([0, None] * (ROW_COUNT // 2), "has only one class, '0'"),
        (pd.date_range("2020-01-01", periods=ROW_COUNT), "holds dates"),
        ([f"name {n}" for n in range(ROW_COUNT)], "has 200 classes in 200 rows"),
    ],
)
def test_unusable_target_is_rejected(read_dataset, table, values, expected_message):
    with pytest.raises(DataError, match=f"'outcome', the last column, {expected_message}"):
        read_dataset(table.assign(outcome=values))


def test_rows_with_at_least_one_target_value_are_kept(read_dataset, table):
    table.loc[[0, 1], "town"] = table.loc[[1, 2], "Class"] = None
    assert read_dataset(table, "--target", "town", "--target", "class").y.shape == (
        ROW_COUNT - 1,
        2,
    )


def test_test_table_is_read_with_the_model_schema(read_dataset, table, tmp_path):
    dataset = read_dataset(
        table.assign(Class=[0, 1] * (ROW_COUNT // 2)), "--ordered", "town=Rye, Ely, Ayr"
    )
    model = C45Classifier().fit(dataset.X, dataset.y.where(dataset.X["town"] == "Ely", 0))
    (path := tmp_path / "test.csv").write_text("class,TOWN,age\n1.0,Ely,30\nNA,Ayr,1\n0,Rye,\n")
    test_set = read_test_table(str(path), parse_options(), model.model_.schema)
    np.testing.assert_array_equal(model.encode(test_set.X), [[30, 1], [np.nan, 0]])
    assert (test_set.y.name, test_set.y.tolist()) == ("Class", [1, 0])
    path.write_text("outcome,town,age\n1,Ely,30\n")
    assert read_test_table(
        str(path), parse_options("--target", "outcome"), model.model_.schema
    ).y.tolist() == [1]
    with pytest.raises(DataError, match="lacks the target 'Class'"):
        read_test_table(str(path), parse_options(), model.model_.schema)


def test_conflicting_or_invalid_output_paths_are_rejected(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("t.data", "t.names"):
        (tmp_path / name).touch()
    os.link("t.data", "hard_link")
    for outputs in (["./t.data"], ["hard_link"], ["t.names"], ["a", "a"], ["absent/out"], ["."]):
        with pytest.raises(DataError):
            validate_output_paths(outputs, ["t.data"])
    validate_output_paths(["a", None, "b"], ["t.data", None])
