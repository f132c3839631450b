"""Reading CSV: dialects, encodings, type inference, options and error messages."""

import gzip
import io
import itertools
import re
import sys
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onetrunk import C45Classifier, DataError, OnetrunkError, ParameterError, read_table
from onetrunk.io import batch_reader, input_stream
from onetrunk.utils.formatting import use_command_line_options

PLAIN = "town,income,rate,class\nKöln,1234.5,0.25,good\nNA,,0.5,bad\nSão Paulo,-22000,0.125,good\n"
EXPECTED = pd.DataFrame(
    {
        "town": pd.Categorical(["Köln", "NA", "São Paulo"]),
        "income": [1234.5, np.nan, -22000],
        "rate": [0.25, 0.5, 0.125],
        "class": pd.Categorical(["good", "bad", "good"]),
    }
)
EUROPEAN = PLAIN.replace(",", ";").replace(".", ",")
VARIANTS = {
    "plain": PLAIN,
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "thousands periods": EUROPEAN.replace("1234", "1.234").replace("22000", "22.000"),
    "thousands spaces": EUROPEAN.replace("1234", "1\u202f234").replace("22000", "22\xa0000"),
    "thousands commas": PLAIN.replace("1234.5", '"1,234.5"').replace("-22000", '"-22,000"'),
    "currency": PLAIN.replace("1234.5", "$1234.50").replace("-22000", "($22000)"),
    "percent": PLAIN.replace("0.25", "25%").replace("0.5", "50 %").replace("0.125", "12.5%"),
    "missing-value marker": PLAIN.replace(",,", ",N/A,"),
    "error cell": PLAIN.replace(",,", ",#DIV/0!,"),
    "bom": PLAIN.encode("utf-8-sig"),
    "utf-16": PLAIN.encode("utf-16"),
    "windows-1252": PLAIN.encode("cp1252"),
    "combining accents": PLAIN.replace("ö", "o\u0308"),
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "no final newline": PLAIN.rstrip(),
    "empty rows": PLAIN.replace("bad\n", "bad\n\n,,,\n  \n") + ",,,\n",
    "title": "Loans, 2024\n\n" + PLAIN,
    "comment": "# loans, towns, rates\n" + PLAIN,
    "padded title": "Loans;;;\n;;;\n" + EUROPEAN,
    "padded cells": PLAIN.replace(",", " , ").replace("Köln", ' "Köln"'),
    "trailing commas": PLAIN.replace("\n", ",\n"),
    "empty first column": "".join(f",{line}\n" for line in PLAIN.splitlines()),
    "Excel delimiter hint": "sep=;\n" + EUROPEAN,
    "gzip": gzip.compress(PLAIN.encode(), mtime=0),
}


@pytest.fixture
def read_content(tmp_path):
    def write_and_read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return write_and_read


def make_csv(*cells):
    """Return CSV text with `cells` in the column x, and a constant class."""
    return "x,class\n" + "".join(f"{cell},a\n" for cell in cells)


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_file_variant_gives_the_same_frame(read_content, variant):
    pd.testing.assert_frame_equal(read_content(VARIANTS[variant]), EXPECTED)


def test_a_dash_reads_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(VARIANTS["gzip"])))
    pd.testing.assert_frame_equal(read_table("-"), EXPECTED)


def test_encoding_is_detected_after_a_long_ascii_prefix(read_content):
    frame = read_content(make_csv(*["plain"] * 20_000, "café").encode("cp1252"))
    assert frame["x"].iloc[-1] == "café"


def test_short_utf8_is_not_detected_as_windows_1252(read_content):
    assert read_content(make_csv("€5", "£6"))["x"].tolist() == ["€5", "£6"]


def test_a_total_row_is_dropped_with_a_warning(read_content):
    with pytest.warns(UserWarning, match="line 5.*'Total'"):
        pd.testing.assert_frame_equal(read_content(PLAIN + "Total,-20765.5,,\n"), EXPECTED)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("a,b,a\n1,2,3\n", "line 1: 2 columns are named 'a'"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3: 2 values for 3 columns"),
        ("a,b\n1,2\n\n3,4,5\n", "line 4: 3 values for 2 columns"),
        ("a,b\n1,2,3\n4,5,6\n", "line 2: 3 values for 2 columns"),
        ('a,b\n1,"two\nlines"\n2,"open', "line 4: a quoted value is not closed"),
        ('a,b\n1,"x\n2,"y\n3,z\n', "line 2: a quoted value is not closed"),
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n", "line 1: expected column names"),
        ("a;b\n1.234;x\n2.500;y\n", "line 2: '1.234' in column 'a' may have a decimal mark"),
        (make_csv("01/02/2024", "03/04/2024"), "line 2: '01/02/2024'.*the day or the month"),
        (make_csv(*range(40), "", "twelve"), "line 43: 'twelve' in column 'x' is not a number"),
        (gzip.compress(PLAIN.encode(), mtime=0)[:-12], "truncated"),
        (PLAIN.encode("utf-16-le"), "is not .* text"),
    ],
)
def test_errors_name_the_line_and_the_cause(read_content, content, message):
    with pytest.raises(DataError, match=message):
        read_content(content)


@pytest.mark.parametrize("max_serial_rows", [0, 1000], ids=["threaded", "serial"])
@pytest.mark.parametrize(
    ("content", "options", "keywords", "flags"),
    [
        ("a;b\n1.234;x\n", {}, 'decimal="." or decimal=","', "--decimal . or --decimal ,"),
        (make_csv("01/02/2024"), {}, 'dates="day-first"', "--dates day-first"),
        ("5.1,3.5\n4.9,3.0\n", {}, "pass header=0", "pass --header 0"),
        (PLAIN.encode("utf-16-le"), {}, "the encoding option", "the --encoding option"),
        (
            make_csv(*range(40), "twelve"),
            {},
            'the missing option, or pass categorical=["x"] or ignore=["x"]',
            "the --missing option, or pass --categorical x or --ignore x",
        ),
        (
            make_csv("gold", "tin"),
            {"ordered": "x"},
            'ordered={"x": ["gold", "tin"]}',
            "--ordered x=gold,tin",
        ),
        (PLAIN, {"sheet": 2}, "sheet=2", "--sheet 2"),
        (PLAIN, {"delimiter": "::"}, "delimiter must be", "--delimiter must be"),
    ],
)
def test_errors_name_keywords_in_python_and_flags_on_the_command_line(
    read_content, monkeypatch, max_serial_rows, content, options, keywords, flags
):
    monkeypatch.setattr(batch_reader, "_MAX_SERIAL_ROWS", max_serial_rows)
    with pytest.raises(OnetrunkError, match=re.escape(keywords)) as raised:
        read_content(content, **options)
    assert " --" not in f" {raised.value}"
    with use_command_line_options(), pytest.raises(OnetrunkError, match=re.escape(flags)):
        read_content(content, **options)


def test_line_numbers_count_blank_lines_and_quoted_newlines_across_blocks(
    read_content, monkeypatch
):
    monkeypatch.setattr(input_stream, "BLOCK_SIZE", 30_000)
    rows = "".join(f'{n},"two\nlines"\n\n' for n in range(9000))
    assert read_content("x,y\n" + rows)["x"].tolist() == list(range(9000))
    with pytest.raises(DataError, match="line 27002: 'oops'"):
        read_content("x,y\n" + rows + "oops,z\n")


def test_missing_value_markers_depend_on_the_column_kind(read_content):
    markers = ["", "?", "NA", "N/A", "NaN", "null"]
    assert read_content(make_csv(1, *markers))["x"].isna().sum() == 6
    assert read_content(make_csv("EU", *markers))["x"].isna().sum() == 2
    assert read_content(make_csv("EU", *markers), missing=["NA"])["x"].isna().sum() == 3
    assert read_content(make_csv(1, -999, "-999.0", "-"), missing=[-999, "-"])["x"].count() == 1


def test_a_few_numbers_and_a_string_are_categories_with_a_warning(read_content):
    with pytest.warns(UserWarning, match="line 5: '5more' in column 'x'"):
        assert len(read_content(make_csv(2, 3, 4, "5more"))["x"].cat.categories) == 4


def test_codes_and_long_integers_keep_their_digits(read_content):
    assert read_content(make_csv("007", 12, "NA"))["x"].cat.categories.tolist() == ["007", "12"]
    assert read_content(make_csv("007", 12), numeric="x")["x"].tolist() == [7, 12]
    assert read_content(make_csv(2**60 + 1, 5))["x"].tolist() == [2**60 + 1, 5]


@pytest.mark.parametrize(
    "cells",
    [
        ("2024-02-01", "2024-02-13 17:30:00"),
        ("2024-02-01T01:00:00+01:00", "2024-02-13T17:30Z"),
        ("2024/2/1", "2024/02/13 17:30"),
        ("01/02/2024", "13/02/2024 17:30"),
        ("2/1/24", "2/13/24 5:30 PM"),
        ("01.02.2024", "13.02.2024 17:30"),
        ("1 Feb 2024", '"February 13, 2024 17:30"'),
    ],
)
def test_date_notations_are_parsed_as_utc(read_content, cells):
    expected = [datetime(2024, 2, 1), datetime(2024, 2, 13, 17, 30), pd.NaT]
    assert read_content(make_csv(*cells, "NA"))["x"].tolist() == expected


def test_options_resolve_ambiguous_files(read_content):
    assert read_content(make_csv("01/02/2024"), dates="month-first")["x"][0] == datetime(2024, 1, 2)
    assert read_content("a;b\n1.234;x\n", decimal=",")["a"][0] == 1234
    assert list(read_content("5.1,a\n4.9,b\n", header=0)) == ["column 1", "column 2"]
    assert list(read_content("x,y\na,b\n1,2\n", header=2)) == ["a", "b"]
    assert list(read_content(make_csv("01/02/2024"), ignore="X")) == ["class"]
    assert (
        read_content("a b\nЖ 2\n".encode("cp1251"), encoding="cp1251", delimiter=" ")["a"][0] == "Ж"
    )


@pytest.mark.parametrize(
    ("cells", "options", "order"),
    [
        (["B", "AAA", "D", "BB+"], {}, ["AAA", "BB+", "B", "D"]),
        (["high", "low", "Medium"], {"ordered": ["x"]}, ["low", "Medium", "high"]),
        ([10, 9], {"ordered": ["x"]}, ["9", "10"]),
        (["gold", "tin"], {"ordered": {"X": ["tin", "iron", "gold"]}}, ["tin", "iron", "gold"]),
    ],
)
def test_category_order_is_inferred_or_specified(read_content, cells, options, order):
    assert read_content(make_csv(*cells), **options)["x"].dtype == pd.CategoricalDtype(order, True)


@pytest.mark.parametrize(
    "options",
    [{"ordered": ["x"]}, {"decimal": ";"}, {"encoding": "x"}, {"sheet": 1}, {"color": 1}],
)
def test_invalid_options_raise_parameter_error(read_content, options):
    with pytest.raises(ParameterError):
        read_content(make_csv("gold", "tin"), **options)


def test_date_thresholds_are_printed_as_dates(read_content):
    rows = "".join(f"{day}/03/2024,{'ab'[day > 14]}\n" for day in range(1, 29))
    X = read_content("day,class\n" + rows)
    y = X.pop("class")
    assert "day <= 2024-03-14" in C45Classifier().fit(X, y).export_text()


def test_like_applies_the_schema_of_a_model(read_content):
    rows = list(itertools.product(["007", "7"], [1, 2], [True, False])) * 2
    X = pd.DataFrame(rows, columns=["code", "size", "on"]).astype({"size": "category"})
    model = C45Classifier().fit(X, list(map(str, rows)))  # The tree uses every column.
    with pytest.warns(UserWarning, match="in 2 cells: 1 in 'size', such as '3'; 1 in 'Code'"):
        frame = read_content("ON,size,Code\nTRUE,1.0,007\nfalse,2,7\n,3,07\n", like=model)
    np.testing.assert_array_equal(model.encode(frame), [[0, 0, 1], [1, 1, 0], [np.nan] * 3])
    with pytest.raises(DataError, match="lacks the model's column 'size'"):
        read_content("code,on\n7,true\n", like=model)


@pytest.mark.parametrize("like", [C45Classifier(), "model.onetrunk"])
def test_like_requires_a_fitted_estimator(read_content, like):
    with pytest.raises(ParameterError, match="like must be an estimator that is fitted"):
        read_content(PLAIN, like=like)


STRINGS = st.text(st.sampled_from("ab é,;\t\"'\n%=\\"), max_size=6).map(lambda text: f"w{text}w")


@given(
    rows=st.lists(st.tuples(st.floats(), st.integers(-(2**63), 2**63 - 1), STRINGS), min_size=1),
    delimiter=st.sampled_from(",\t|"),
    encoding=st.sampled_from(["utf-8", "utf-16", "cp1252"]),
)
def test_csv_written_by_pandas_round_trips(tmp_path_factory, rows, delimiter, encoding):
    path = tmp_path_factory.getbasetemp() / "round.csv"
    frame = pd.DataFrame(rows, columns=["x", "n", "word"]).astype({"word": "category"})
    frame.to_csv(path, sep=delimiter, encoding=encoding, index=False)
    pd.testing.assert_frame_equal(read_table(path), frame, check_dtype=False, check_exact=True)
