"""Conversion of polars, pyarrow and SciPy input, and row selection."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.sparse import csr_array

from onetrunk import DataError
from onetrunk.data.encoding import as_series, as_tabular, infer_column, infer_columns, take_rows
from onetrunk.data.schema import Column

ORDERED = pd.Categorical(["low", "high"], ["low", "high"], ordered=True)


@pytest.mark.parametrize("convert", [pl.DataFrame, pl.LazyFrame])
def test_only_a_polars_enum_declares_its_categories(convert):
    X = convert(
        {"enum": ["b", "a"], "categorical": ["b", "a"], "number": [1, None]},
        {"enum": pl.Enum(["c", "b", "a"]), "categorical": pl.Categorical, "number": pl.Int64},
    )
    assert infer_columns(as_tabular(X)) == (
        Column("enum", "categorical", ("c", "b", "a")),
        Column("categorical", "categorical", ("a", "b")),
        Column("number"),
    )


def test_a_float64_polars_frame_is_not_copied():
    X = pl.from_numpy(np.asfortranarray(np.eye(3)), ["a", "b", "c"], orient="row")
    frame = as_tabular(X)
    assert list(frame) == ["a", "b", "c"]
    assert np.shares_memory(frame.to_numpy(), X["a"].to_numpy())


@pytest.mark.parametrize("convert", [pa.table, pa.record_batch])
def test_pyarrow_dictionaries_keep_their_order(convert):
    X = convert({"x": pa.array(ORDERED)})
    expected = Column("x", "ordered", ("low", "high"))
    assert infer_columns(as_tabular(X)) == (expected,)
    assert infer_column("x", as_series(X["x"])) == expected


def test_sparse_input_is_rejected():
    with pytest.raises(DataError, match="sparse input"):
        as_tabular(csr_array(np.eye(2)))


@pytest.mark.parametrize("convert", [list, np.array, pd.Series, pl.Series, pa.array])
def test_take_rows_selects_from_a_column(convert):
    assert list(take_rows(convert([5, 6, 7]), np.array([2, 0]))) == [7, 5]


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table])
def test_take_rows_selects_from_a_frame(convert):
    assert take_rows(convert({"x": [5, 6, 7]}), np.array([2, 0]))["x"].tolist() == [7, 5]
