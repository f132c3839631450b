"""Names, counts and options in messages."""

import pytest

from onetrunk.utils.formatting import (
    format_count,
    format_names,
    format_option,
    quote_value,
    use_command_line_options,
)


@pytest.mark.parametrize(
    ("arguments", "keyword", "flag"),
    [
        (("decimal",), "decimal", "--decimal"),
        (("decimal", ","), 'decimal=","', "--decimal ,"),
        (("header", 0), "header=0", "--header 0"),
        (("series_id", "run no"), 'series_id="run no"', "--series-id 'run no'"),
        (("missing", ["é", "b"]), 'missing=["é", "b"]', "--missing 'é' --missing b"),
        (("ordered", {"x": ["a", "b"]}), 'ordered={"x": ["a", "b"]}', "--ordered x=a,b"),
        (("counts", True), "counts=True", "--counts"),
    ],
)
def test_options_are_keywords_by_default_and_flags_on_the_command_line(arguments, keyword, flag):
    with use_command_line_options():
        assert format_option(*arguments) == flag
    assert format_option(*arguments) == keyword


def test_names_are_joined_up_to_the_limit():
    assert format_names([]) == ""
    assert format_names("ab") == "'a', 'b'"
    assert format_names("abcd", 2) == "'a', 'b' and 2 more"
    assert format_names("a", conjunction="or", quote=str) == "a"
    assert format_names("abc", conjunction="or", quote=str) == "a, b or c"
    assert format_names("abcd", 2, conjunction="or", quote=str) == "a, b or 2 more"


def test_quoted_values_are_truncated():
    assert quote_value("a\nb") == r"'a\nb'"
    assert quote_value("abcdefgh", 6) == "'abc...'"
    assert quote_value("it's", typographic=True) == "“it's”"


def test_nouns_agree_with_their_counts():
    assert format_count(0, "row") == "0 rows"
    assert format_count(1.001, "row") == "1 row"
    assert format_count(0.5, "row") == "0.5 rows"
    assert format_count(1200, "class") == "1,200 classes"
