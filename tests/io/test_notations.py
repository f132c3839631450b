"""Notations of dates, times, amounts and categories in text, and rows that are not data."""

import warnings
from datetime import date, datetime

import pandas as pd
import pytest
from support.helpers import run_cli

from onetrunk import C45Classifier, DataError, load, read_series, read_table
from onetrunk.io import input_stream

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def read_text(tmp_path):
    def write_and_read(text, **options):
        (path := tmp_path / "table.csv").write_text(text, "utf-8")
        return read_table(path, **options)

    return write_and_read


@pytest.fixture
def read_cells(read_text):
    def read_cells(*cells, name="x", **options):
        rows = "".join(f'"{cell}",a\n' for cell in cells)
        column = read_text(f"{name},class\n{rows}", **options)[name]
        return [None if pd.isna(value) else value for value in column]

    return read_cells


@pytest.mark.parametrize(
    "text",
    [
        *("18AUG2024", "18aug24", "18-Aug-24", "18/Aug/2024", "18.8.24", "18. 8. 2024"),
        *("Sunday, August 18, 2024", "Sun 18 Aug 2024", "August 18th, 2024", "18th of August 2024"),
        *(
            "Aug-18-2024",
            "Aug. 18, 2024",
            "2024-Aug-18",
            "2024.08.18",
            "2024年8月18日",
            "Sun 8/18/24",
        ),
    ],
)
def test_date_notations(read_cells, text):
    assert read_cells(text) == [datetime(2024, 8, 18)]


@pytest.mark.parametrize(
    "text",
    [
        *("18AUG2024:17:05:00", "Sun, 18 Aug 2024 17:05:00 GMT", "Sun Aug 18 17:05:00 2024"),
        *("August 18, 2024 at 5:05 PM", "18.8.24, 17:05", "18 Aug 2024 19:05 +0200"),
    ],
)
def test_date_notations_with_a_time(read_cells, text):
    assert read_cells(text) == [datetime(2024, 8, 18, 17, 5)]


@pytest.mark.parametrize("template", ["15/04/{}", "15.4.{}", "15-Apr-{}", "Apr 15, {}", "15APR{}"])
def test_two_digit_years_have_one_pivot_in_every_notation(read_cells, template):
    def read_years(*digits, **options):
        return [value.year for value in read_cells(*map(template.format, digits), **options)]

    assert read_years("70", "99", "00", "29") == [1970, 1999, 2000, 2029]
    with pytest.warns(UserWarning, match="column 'x' is read as 1950-04-15"):
        assert read_years("50", "68", "49") == [1950, 1968, 2049]
    next_year = date.today().year + 1
    for name in ("Date of birth", "customer_dob"):
        with warnings.catch_warnings(action="ignore"):
            years = read_years(str(next_year)[2:], "05", name=name)
        assert years == [next_year - 100, 2005]


def test_a_date_that_may_start_with_a_two_digit_year_is_reported(read_cells):
    with pytest.warns(UserWarning, match="'18-08-24' in column 'x' is read as 2024-08-18"):
        assert read_cells("18-08-24") == [datetime(2024, 8, 18)]


@pytest.mark.parametrize(
    "template",
    ["EUR {}", "{} EUR", "USD{}", "R$ {}", "US${}", "{} zł", "kr. {}", "₩{}", "CHF  {}", "R {}"],
)
def test_amounts_with_a_currency(read_cells, template):
    assert read_cells(*map(template.format, ["3700.51", "-5", "1,200"])) == [3700.51, -5, 1200]


def test_accounting_formats(read_cells):
    assert read_cells(" $ -   ", " $ (1,200.50)", " $ 7.00 ", "-$3") == [0, -1200.5, 7, -3]
    assert read_cells("-   €", "1.200,50 €", "5,- €") == [0, 1200.5, 5]


@pytest.mark.parametrize(
    "cells", [("INV 1001", "INV 1002"), ("CAD101", "CAD102"), ("R1", "R2"), ("EUR 5", "USD 6")]
)
def test_identifiers_and_mixed_currencies_are_categories(read_cells, cells):
    assert read_cells(*cells) == list(cells)


@pytest.mark.parametrize("cells", [("20-45-77", "40-00-00", "01-02-03"), ("4-3-12", "1-2-10")])
def test_codes_with_dashes_are_not_dates(read_cells, cells):
    assert read_cells(*cells) == list(cells)


def test_times_and_durations_are_seconds(read_cells):
    cells = ["8:30", "12:00:01.5 AM", "1:00 pm", "26:00:00", "-0:30", "2 days 00:00:01", "NA"]
    assert read_cells(*cells, numeric="x") == [30_600, 1.5, 46_800, 93_600, -1800, 172_801, None]
    assert read_cells(*(f"8:{n:02}" for n in range(30))) == list(range(28_800, 30_600, 60))
    assert read_cells("8:30", "9:30") == ["8:30", "9:30"]
    for cells in (["1:02:00", "59:30"], ["1,5", "2,5", "59:30"]):
        with pytest.raises(DataError, match="'59:30' in column 'x' is not a number"):
            read_cells(*cells, numeric="x")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("GOOD good good Bad ok OK ok", "good good good Bad ok ok ok"),
        ("Y y Y N", "Y Y Y N"),
        ("PayPal PayPal PAYPAL köln KÖLN köln", "PayPal PayPal PayPal köln köln köln"),
    ],
)
def test_spellings_of_one_word_are_merged(read_cells, cells, expected):
    with pytest.warns(UserWarning, match="differ only in letter case"):
        assert read_cells(*cells.split()) == expected.split()
    assert read_cells(*cells.split(), categorical="x") == cells.split()


@pytest.mark.parametrize(
    "cells", ["a A b", "AA Aa aa", "mW MW", "AaBbCc AABbCc aabbcc", "xyz1 XYZ1"]
)
def test_significant_letter_case_is_kept(read_cells, cells):
    assert read_cells(*cells.split()) == cells.split()


def test_markers_among_categories(read_cells):
    assert read_cells("yes", "no", "NA", "N/A") == ["yes", "no", None, None]
    assert read_cells("EU", "NA", "N/A", "#N/A", "#REF!") == ["EU", "NA", "N/A", None, None]


@pytest.mark.parametrize(
    ("labels", "classes", "message"),
    [
        (
            "good bad N/A #N/A n/a",
            ["bad", "good"],
            "'N/A', 'n/a' in the target 'y' is read as a missing",
        ),
        ("good good GOOD bad", ["bad", "good"], "'GOOD' is read as 'good'"),
        ("Yes No NA", ["No", "Yes"], "Excluded 10 rows"),
        ("EU AS NA", ["AS", "EU", "NA"], "'NA' in the target 'y' is read as a class"),
    ],
)
def test_train_cleans_the_classes(tmp_path, labels, classes, message):
    rows = "".join(f"{label},{index % 7}\n" for index, label in enumerate(labels.split() * 10))
    (path := tmp_path / "t.csv").write_text("y,x\n" + rows)
    model_path = tmp_path / "m.onetrunk"
    result = run_cli("train", path, "--target", "y", "--learner", "c45", "-o", model_path)
    assert load(model_path).classes_.tolist() == classes
    assert message in " ".join((result.stdout + result.stderr).split())


def test_read_table_cleans_the_classes_of_the_last_column(read_text):
    with pytest.warns(UserWarning, match="'N/A' in the target 'y'"):
        frame = read_text("x,y\n1,good\n2,N/A\n3,bad\n")
    assert frame["y"].cat.codes.tolist() == [1, -1, 0]


def test_like_matches_a_category_in_another_letter_case(read_text):
    model = C45Classifier().fit(pd.DataFrame({"x": ["own", "rent"] * 5}), ["a", "b"] * 5)
    assert model.predict(read_text("x\nRENT\nOwn\n", like=model)).tolist() == ["b", "a"]


def test_like_matches_other_spellings_of_a_boolean(read_text):
    model = C45Classifier().fit(pd.DataFrame({"x": ["Yes", "No"] * 5}), ["a", "b"] * 5)
    assert read_text("x\nFALSE\ntrue\n", like=model)["x"].tolist() == ["No", "Yes"]


def test_like_reads_times_only_for_a_model_of_times(read_text):
    times = read_text("x\n8:00\n9:00\n", numeric="x")
    model = C45Classifier().fit(times, ["a", "b"])
    assert read_text("x\n8:30\n", like=model)["x"].tolist() == [30_600]
    model.fit(pd.DataFrame({"x": [8.0, 9.0]}), ["a", "b"])
    with pytest.raises(DataError, match="'8:30' in column 'x' is not a number"):
        read_text("x\n8:30\n", like=model)


TABLE = "town,count,class\nAyr,10,a\nEly,20,b\nRye,30,a\n"


@pytest.mark.parametrize(
    "footer",
    [
        "Source: Census\n",
        "\nSource: Census, table 1, 2024, page 3\nAll rights reserved\n",
        ",,\nNotes:,see page 3,\n,,\n",
        "* provisional,,\n",
        "\nAll figures are unaudited\n",
        ",All figures are unaudited,\n",
        "(3 rows affected)\n",
        "Total,60\n",
        "TOTAL:,60,3\n",
        "Grand Total,60,\nAverage,20,\n,,\nSource: Census\n",
    ],
)
def test_footers_are_skipped(read_text, footer):
    with pytest.warns(UserWarning, match="the footer that starts with"):
        frame = read_text(TABLE + footer)
    pd.testing.assert_frame_equal(frame, read_text(TABLE))


def test_rows_that_resemble_a_footer_are_kept_or_rejected(read_text):
    with pytest.warns(UserWarning, match="line 5: a row starts with 'Total'"):
        assert len(read_text(TABLE + "Total,25,b\n")) == 4
    assert len(read_text(TABLE + "Total,25,b\nAyr,1,a\nTotal,86,\n")) == 6
    assert len(read_text(TABLE + "Average,25,\nHull,,\n")) == 5
    with pytest.raises(DataError, match="line 5: 1 value for 3 columns"):
        read_text(TABLE + "Source: Census\nAyr,1,a\n")


def test_repeated_headers_and_a_footer_are_skipped_across_batches(read_text, monkeypatch):
    monkeypatch.setattr(input_stream, "BLOCK_SIZE", 10_000)
    with pytest.warns(UserWarning) as records:
        frame = read_text("\ufeff".join([TABLE] * 3000) + "Total,180000,x\n" + ",,\n" * 9000)
    assert frame["count"].tolist() == [10, 20, 30] * 3000
    assert "line 5: the header is repeated; 2,999 such rows" in " ".join(
        str(r.message) for r in records
    )


def test_a_padded_repeated_header_is_skipped(read_text):
    with pytest.warns(UserWarning, match="line 3: the header is repeated"):
        assert read_text("a , b\n1 , crab\na , b\n2 , b\n")["a"].tolist() == [1, 2]


def test_fallback_parser_keeps_spaces_inside_quotes(read_text):
    frame = read_text('x,y\n"a ""b"" , c" ,1\n"d"" \ne"" ,f" ,2\n5" ,3\n')
    assert frame["x"].tolist() == ['a "b" , c', 'd" \ne" ,f', '5"']


def test_csv_may_start_with_the_parquet_signature(read_text):
    assert read_text("PAR1,PAR2\n1,2\n").to_dict("list") == {"PAR1": [1], "PAR2": [2]}


@pytest.mark.parametrize("separator", [",", " , "])
def test_arff_values_may_contain_non_ascii_whitespace(read_text, separator):
    values = ["New\xa0York", "東京\u3000都"]
    header = f"@relation r\n@attribute a\xa0b {{{','.join(values)}}}\n@attribute n real\n@data\n"
    frame = read_text(header + "".join(f"{value}{separator}1\n" for value in values))
    assert frame["a\xa0b"].tolist() == values


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        ("yyyy-MM-dd HH:mm:ss.S", "2024-08-18 10:00:01.25", "2024-08-18 10:00:01.025"),
        ("yyyy-MM-dd HH:mm:ss.S", "2024-08-18 10:00:01.250", "2024-08-18 10:00:01.250"),
        ("yyyy-MM-dd HH:mm z", "2024-08-18 10:00 PDT", "2024-08-18 17:00"),
        ("yyyy-MM-dd HH:mm z", "2024-08-18 10:00 GMT+02:00", "2024-08-18 08:00"),
        ("EEE d MMM yyyy", "Wednesday 18 September 2024", "2024-09-18"),
        ("d MMMM yy", "18 Aug 65", "1965-08-18"),
    ],
)
def test_arff_dates_follow_java(read_text, pattern, text, expected):
    frame = read_text(f"@relation r\n@attribute x date '{pattern}'\n@data\n'{text}'\n")
    assert frame["x"][0] == pd.Timestamp(expected)


def test_ts_labels_match_in_any_letter_case(tmp_path):
    (path := tmp_path / "a.ts").write_text("@classLabel true Up a A\n@data\n1,2:UP\n1,2:A\n")
    assert read_series(path)[1].tolist() == ["Up", "A"]
