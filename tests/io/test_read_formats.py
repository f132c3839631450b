"""Reading ARFF, KEEL, C4.5, Orange, Excel and Parquet."""

import contextlib
import gzip
import uuid
import warnings
from datetime import date, datetime, time
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from onetrunk import DataError, OnetrunkError, read_table
from onetrunk.io.formats import parquet

ARFF_HEADER = "@relation r\n@attribute x numeric\n@attribute c {b,'a a','?'}\n@data\n"
FILES = {
    "boats.arff": r"""% Boats
@RELATION boats
@attribute 'length (m)' REAL % at the waterline
@attribute hull{wood, "glass, fibre",
    '?'}
@attribute launched date "dd.MM.yyyy 'at' HH:mm"
@attribute note string
@data
7.5,wood,'01.02.2003 at 04:05','it\'s\tfine' % a comment
?	"glass, fibre"  ? '', {2.5}
{1 '?', 3 '\u00e9'}
""",
    "boats.dat": """@relation boats
@attribute length real[1.0, 9e1]
@attribute crew integer [1,9]
@attribute hull {wood, glass fibre}
@attribute sold {no, yes}
@inputs length, hull
@output crew
@data
7.5, 2, glass fibre, no
<null>, 3, ?, yes
""",
    "boats.names": """| Boats
sound,
  needs work.
length: continuous.
tag: ignore
hull: wood, glass\\, fibre. | materials
port: discrete 5.
""",
    "boats.data": "7.5, a1, glass\\, fibre, St.Ives, needs   work.|17\n?,b2,\n wood,Hull,sound\n",
    "boats.tab": "length\ttag\thull\tsold\tcrew\nc\ts\twood glass\\ fibre\td\tc\n"
    "\ti\t\tmulticlass\tmulticlass\n| a comment\n7.5\ta1\tglass fibre\tyes\t2\n\n~\tb2\twood\tno\n",
    "prefixed.csv": "C#length\tmS#tag\tcD#crew\n7.5\ta1\t2\n8\tb2\t3\n",
}


def write_files(directory):
    for name, text in FILES.items():
        (directory / name).write_text(text)
    return directory


@pytest.fixture
def directory(tmp_path):
    return write_files(tmp_path)


def get_rows(frame):
    return frame.astype(object).where(frame.notna(), None).to_numpy().tolist()


def test_arff_supports_quotes_dates_weights_and_sparse_rows(directory):
    frame = read_table(directory / "boats.arff")
    assert list(frame) == ["length (m)", "hull", "launched", "note", "weight"]
    assert frame["hull"].cat.categories.tolist() == ["wood", "glass, fibre", "?"]
    assert get_rows(frame) == [
        [7.5, "wood", datetime(2003, 2, 1, 4, 5), "it's\tfine", 1],
        [None, "glass, fibre", None, "", 2.5],
        [0, "?", datetime(1970, 1, 1), "é", 1],
    ]
    assert (frame.attrs["targets"], frame.attrs["weights"]) == ([], "weight")


@pytest.mark.parametrize(
    "rows",
    [
        "1,'a a'\n?,'?'\n3,?\n",
        "1, 'a a'\n%\n? '?'\n\n3\t?,\n",
        "{0 1,1 'a a'}\n{0 ?,1 '?'}\n3,?",
    ],
)
def test_only_an_unquoted_question_mark_is_missing_in_arff(tmp_path, rows):
    path = tmp_path / "t.ARFF.gz"
    path.write_bytes(gzip.compress((ARFF_HEADER + rows).encode()))
    assert get_rows(read_table(path)) == [[1, "a a"], [None, "?"], [3, None]]


def test_keel_declares_inputs_and_outputs(directory):
    frame = read_table(directory / "boats.dat")
    assert get_rows(frame) == [[7.5, 2, "glass fibre", "no"], [None, 3, None, "yes"]]
    assert (frame.attrs["targets"], frame.attrs["meta"]) == (["crew"], ["sold"])


@pytest.mark.parametrize("name", ["boats.names", "boats.data"])
def test_c45_is_read_from_either_file_name(directory, name):
    frame = read_table(directory / name)
    assert get_rows(frame) == [
        [7.5, "glass, fibre", "St.Ives", "needs work"],
        [None, "wood", "Hull", "sound"],
    ]
    assert frame["class"].cat.categories.tolist() == ["sound", "needs work"]
    assert frame.attrs["targets"] == ["class"]


def test_orange_declares_roles_by_flags_or_prefixes(directory):
    frame = read_table(directory / "boats.tab")
    assert get_rows(frame) == [[7.5, "glass fibre", "yes", 2], [None, "wood", "no", None]]
    assert frame.attrs["targets"] == ["sold", "crew"]
    frame = read_table(directory / "prefixed.csv")
    assert get_rows(frame) == [[7.5, "a1", "2"], [8, "b2", "3"]]
    assert (frame.attrs["targets"], frame.attrs["meta"]) == (["crew"], ["tag"])


def test_a_tab_file_without_orange_header_is_read_as_tsv(tmp_path):
    (tmp_path / "t.tab").write_text("x\ty\n1\ta\n2\tb\n")
    assert get_rows(read_table(tmp_path / "t.tab")) == [[1, "a"], [2, "b"]]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.arff", ARFF_HEADER + "1,b\n\n2,z\n", "line 7: 'z' in column 'c' is not among"),
        ("t.arff", ARFF_HEADER + "1,b\n%\nNA,b\n", "line 7: 'NA' in column 'x' is not a number"),
        ("t.arff", ARFF_HEADER + "1,b\n2", "line 6: 1 value for 2 columns"),
        ("t.arff", ARFF_HEADER + "1,'a a\n", "line 5: a quote is not closed"),
        ("t.arff", ARFF_HEADER + "{2 b}\n", "line 5: '2' is not a column index"),
        ("t.arff", ARFF_HEADER.replace("numeric", "relational"), "line 2: column 'x' has the type"),
        ("t.arff", ARFF_HEADER.replace(" c ", " x "), "line 3: 2 columns are named 'x'"),
        ("t.arff", ARFF_HEADER[:-6], "ends before @data"),
        ("t.arff", ARFF_HEADER, "no rows"),
        ("boats.test", "1,a,wood,Hull,sound\n1,a,wood\n", "line 2: 3 values for 5 columns"),
        ("t.names", "a, b.\n", "no .data file"),
        ("t.tab", "x\ty\nc\td\n\n1\ta\tb\n", "line 4: 3 values for 2 columns"),
        ("t.parquet", "PAR1 and no more", "truncated or corrupt"),
        ("t.xlsx", "PK\x03\x04 and no more", "not a readable workbook"),
    ],
)
def test_errors_name_the_line_and_the_cause(directory, name, text, message):
    (directory / name).write_text(text)
    with pytest.raises(DataError, match=message):
        read_table(directory / name)


def test_excel_selects_the_sheet_and_parses_typed_cells(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "t.xlsx") as workbook:
        workbook.add_worksheet("Cover").write(0, 0, "Confidential")
        sheet = workbook.add_worksheet("Loans")
        sheet.write(0, 1, "Loans in 2024")
        sheet.write_row(2, 1, ["rate", "sum", "day", "code", "region", "paid"])
        for column, (value, number_format) in enumerate(
            [(0.25, "0%"), (1234.5, "$#,##0.00"), (date(2024, 2, 1), "dd/mm/yy")], start=1
        ):
            sheet.write(3, column, value, workbook.add_format({"num_format": number_format}))
        sheet.write_row(3, 4, ["007", "NA", True])
        sheet.write_row(5, 1, [1.23456789012e-12, "", "n/a", 12, "EU", False])
        sheet.write_formula(5, 2, "=NA()", None, "#N/A")
        workbook.add_worksheet("Other").write_column(0, 0, ["x", 1])
    assert get_rows(read_table(path)) == [
        [0.25, 1234.5, datetime(2024, 2, 1), "007", "NA", "TRUE"],
        [1.23456789012e-12, None, None, "12", "EU", "FALSE"],
    ]
    assert get_rows(read_table(path, sheet="other")) == get_rows(read_table(path, sheet=3)) == [[1]]
    assert read_table(path).attrs["notes"][-1].endswith("the sheet option selects another.")
    with pytest.raises(DataError, match="it has 'Cover', 'Loans', 'Other'"):
        read_table(path, sheet="Cars")


def test_parquet_keeps_column_kinds_and_category_order(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "CELLS_PER_BATCH", 1)
    frame = pd.DataFrame(
        {
            "x": [1.5, np.nan],
            "n": [2**60 + 1, 2],
            "size": pd.Categorical(["small", "big"], ["small", "big"], ordered=True),
            "code": pd.Categorical([3, 1]),
            "day": pd.to_datetime(["2024-02-01", None]).as_unit("us"),
        }
    ).iloc[[0, 1] * 1200]
    frame.to_parquet(tmp_path / "t.parquet", index=False, row_group_size=700)
    pd.testing.assert_frame_equal(read_table(tmp_path / "t.parquet"), frame.reset_index(drop=True))


def test_parquet_converts_boolean_decimal_nested_and_null_columns(tmp_path):
    columns = {
        "text": ["1", "NA"],
        "flag": [True, None],
        "sum": [Decimal("1.50"), None],
        "day": [date(2024, 2, 1), None],
        "list": [[1], None],
        "nothing": [None, None],
    }
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    assert get_rows(read_table(tmp_path / "t.parquet")) == [
        ["1", True, 1.5, datetime(2024, 2, 1), "[1]", None],
        ["NA", None, None, None, None, None],
    ]


def quote_arff(text):
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n") + "'"


@given(
    rows=st.lists(
        st.tuples(st.floats(allow_nan=False), st.text("a ?,%{}'\"\\\né", max_size=4)), min_size=1
    ),
    separator=st.sampled_from([",", ", ", "\t", " "]),
)
def test_arff_round_trips(tmp_path_factory, rows, separator):
    path = tmp_path_factory.getbasetemp() / "round.arff"
    categories = ",".join(map(quote_arff, dict.fromkeys(text for _, text in rows)))
    lines = ["@relation r", "@attribute x real", f"@attribute c {{{categories}}}", "@data"]
    lines += [f"{number!r}{separator}{quote_arff(text)}" for number, text in rows]
    path.write_text("\n".join(lines), "utf-8")
    assert get_rows(read_table(path)) == [list(row) for row in rows]


EDITS = st.tuples(
    st.floats(0, 1), st.integers(0, 6), st.text("\n\t ,.:|{}'\"%?@\\#a1-\0é", max_size=3)
)


@pytest.mark.parametrize("name", FILES)
@settings(max_examples=60)
@given(edits=st.lists(EDITS, min_size=1, max_size=3))
def test_a_mutated_file_gives_a_table_or_a_onetrunk_error(tmp_path_factory, name, edits):
    directory, text = write_files(tmp_path_factory.getbasetemp()), FILES[name]
    for fraction, deleted_count, inserted in edits:
        index = int(fraction * len(text))
        text = text[:index] + inserted + text[index + deleted_count :]
    (directory / name).write_text(text, "utf-8")
    with contextlib.suppress(OnetrunkError), warnings.catch_warnings(action="ignore"):
        assert len(read_table(directory / name)) > 0


def test_excel_merged_ranges_fill_data_and_join_header_rows(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "t.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        merged_values = {
            "A1:D1": "Sales report",
            "A3:A4": "region",
            "B3:C3": "sales",
            "D3:D4": "class",
        }
        merged_values |= {"A5:A6": "north", "B6:C7": 9, "D6:D7": "b", "A8:D8": "Source: ledger"}
        for cell_range, value in merged_values.items():
            sheet.merge_range(cell_range, value)
        sheet.write_row("B4", ["Q1", "Q2"])
        sheet.write_row("B5", [1, 2, "a"])
        sheet.write("A7", "south")
    with pytest.warns(UserWarning, match="row 8: the footer"):
        frame = read_table(path)
    assert list(frame) == ["region", "sales Q1", "sales Q2", "class"]
    assert get_rows(frame) == [["north", 1, 2, "a"], ["north", 9, 9, "b"], ["south", 9, 9, "b"]]


def test_excel_times_and_durations_are_seconds(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "t.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["start", "elapsed"])
        sheet.write_column(1, 0, [0, 0.75], workbook.add_format({"num_format": "h:mm"}))
        sheet.write_column(1, 1, [0.5, 2.25], workbook.add_format({"num_format": "[h]:mm:ss"}))
    assert get_rows(read_table(path)) == [[0, 43_200], [64_800, 194_400]]


def test_parquet_converts_extension_view_and_legacy_types(tmp_path):
    identifier = uuid.UUID(int=7)
    columns = {
        "id": pa.array([identifier.bytes, None], pa.uuid()),
        "document": pa.array(['{"a": 1}', None], pa.json_()),
        "view": pa.array(["text", None], pa.string_view()),
        "price": [Decimal("1.15"), None],
        "at": [time(8, 30), None],
        "until": [datetime(9999, 12, 31), None],
    }
    path = tmp_path / "t.parquet"
    pq.write_table(pa.table(columns), path, use_deprecated_int96_timestamps=True)
    assert get_rows(read_table(path)) == [
        [str(identifier), '{"a": 1}', "text", 1.15, 30_600, datetime(9999, 12, 31)],
        [None] * 6,
    ]
