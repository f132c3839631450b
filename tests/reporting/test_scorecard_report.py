"""The report of a scorecard: its lines, its charts and its summary."""

import html
import re
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from support.helpers import load_credit
from support.report_parser import ReportParser
from support.scorecard_tables import TASKS, create_scorecard, make_mixed_table

import onetrunk as ot
from onetrunk.model.scorecard.display import describe_card, tabulate_card


def parse_card_rows(report):
    """Return the cell texts of each row of the card's tables."""
    tables = re.findall(r'class="table lines.*?<tbody>(.*?)</tbody>', report, re.DOTALL)
    rows = [
        re.findall(r"<td.*?>(.*?)</td>", row, re.DOTALL) for row in "".join(tables).split("</tr>")
    ]
    return [[html.unescape(re.sub("<.*?>", "", cell)).strip() for cell in row] for row in rows[:-1]]


def parse_charts(report):
    """Return the root element of each term's chart, by its title."""
    documents = re.findall(
        r'class="panel">\s*<h3>(?:(?!<table).)*?(<svg.*?</svg>)', report, re.DOTALL
    )
    return {(root := ElementTree.fromstring(svg)).get("aria-label"): root for svg in documents}


def read_path_values(chart, is_dashed):
    """Return the height of each step of a chart's path, in the units of the vertical axis."""
    ticks = {
        float(text.get("y")) - 4: float(text.text.replace(",", ""))
        for text in chart.findall("{*}text")
        if text.get("text-anchor") == "end" and text.text != "rows"
    }
    [path] = [p for p in chart.findall("{*}path") if ("stroke-dasharray" in p.attrib) == is_dashed]
    y_pixels = [float(y) for y in re.findall(r"([\d.]+)H", path.get("d"))]
    return np.polyval(np.polyfit(list(ticks), list(ticks.values()), 1), y_pixels)


@pytest.mark.parametrize("task", TASKS)
def test_every_line_is_listed_once_and_every_effect_is_drawn(task):
    X, y = make_mixed_table(task=task)
    model = create_scorecard(task, special_values={"months": [-1]}, trunk="owner = True").fit(X, y)
    report, card = ot.report(model, X, y, cv=2), model.scorecard_
    page, (headers, expected_rows) = ReportParser(report), tabulate_card(card)
    rows = parse_card_rows(report)
    values = Counter(tuple(row[-len(headers) :]) for row in rows)
    assert values == Counter(tuple(row.values) for row in expected_rows)
    effects = [term for term in card.terms if term.feature is not None]
    charts = parse_charts(report)
    assert len(charts) == len(effects) > 3
    iterator = iter(expected_rows[1:])
    for term in card.terms:
        term_rows = [next(iterator) for _ in term.lines]
        if term in effects:
            assert all([row.condition, *row.values] in rows for row in term_rows)
            titles = charts[term_rows[0].heading].findall(".//{*}title")
            assert {t.text.split("\n")[0] for t in titles} == {row.condition for row in term_rows}
    assert page.titles[:3] == ["Summary", "The trunk", "The scorecard"]
    assert " ".join(describe_card(card)) in page.sections["The scorecard"]
    assert f"a scorecard of {len(expected_rows)} lines" in page.sections["Summary"]
    assert "Segment 2" in page.sections["The trunk"]
    assert "#2" in page.sections["Segments"]
    assert not re.search(
        r"\b(nan|inf|None|vote|trees|[Ff]idelity)\b", " ".join(page.sections.values())
    )


def test_charts_show_the_steps_their_rows_and_the_total_in_a_segment():
    row_counts, shared, extra = [400, 800, 1200], np.array([0, 30, 40]), np.array([0, -50, 20])
    x = np.tile(np.repeat([0, 1, 2], row_counts), 2)
    is_member = np.repeat([False, True], sum(row_counts))
    y = shared[x] + is_member * extra[x] + np.random.default_rng(0).normal(size=len(x))
    X = pd.DataFrame({"x": x, "member": is_member})
    model = ot.TrunkScorecardRegressor(trunk="member = True", max_interactions=0).fit(X, y)
    charts, frame = parse_charts(ot.report(model, X, y, cv=None)), model.scorecard_.to_frame()
    charts = {title: chart for title, chart in charts.items() if title.startswith("x")}
    assert len(charts) > 1
    for title, chart in charts.items():
        lines = frame[frame["term"] == title]
        np.testing.assert_allclose(read_path_values(chart, False), lines["score"], atol=0.2)
        bars = [rect for rect in chart.findall("{*}rect") if rect.get("fill") == "#b4bdc8"]
        areas = np.array([float(bar.get("height")) * float(bar.get("width")) for bar in bars])
        counts = lines["row_count"].to_numpy()
        np.testing.assert_allclose(areas / areas.sum(), counts / counts.sum(), atol=0.01)
        if match := re.search(r"in segment (\d)", title):
            segment_card = model.scorecard_.to_frame(int(match[1]))
            totals = segment_card["score"][segment_card["term"] == "x"]
            np.testing.assert_allclose(read_path_values(chart, True), totals, atol=0.2)


def test_an_interaction_has_a_table_column_for_each_of_its_columns():
    X, y = make_mixed_table(task="amount")
    model = ot.TrunkScorecardRegressor(trunk_size=0).fit(X, y)
    report = ot.report(model, X, y, cv=None)
    terms = [term for term in model.scorecard_.terms if term.kind == "interaction"]
    conditions = [[text for text in row[:-2] if text != "any"] for row in parse_card_rows(report)]
    assert any(len(term.lines) > 1 for term in terms)
    for term in terms:
        for line in term.lines:
            texts = map(str, line.conditions) if term.lines[1:] else [term.format_condition(line)]
            assert sorted(texts) in map(sorted, conditions)


def test_a_card_without_a_trunk_says_that_it_serves_all_rows():
    X, y = load_credit()
    model = ot.TrunkScorecardClassifier(trunk_size=0).fit(X, y)
    page, frame = ReportParser(ot.report(model, X, y, cv=None)), model.scorecard_.to_frame()
    assert not {"The trunk", "Segments"} & set(page.titles)
    assert "One card serves all rows" in page.sections["Summary"]
    points = frame["points"][frame["term"] == "checking_status"]
    assert re.search(
        rf"from {points.min()} points for .* to \+{points.max()} ", page.sections["Summary"]
    )


@pytest.mark.parametrize("task", ["two classes", "amount"])
def test_a_card_with_only_a_base_value(task):
    X, y = pd.DataFrame({"x": [1.0] * 40}), [0, 0, 0, 1] * 10
    report = ot.report(create_scorecard(task).fit(X, y), X, y, cv=2)
    assert [row[0] for row in parse_card_rows(report)] == ["base"]
    assert "found no useful column" in report
    assert not re.search(r"\bnan\b", report)


def test_charts_of_many_classes_show_the_largest():
    y = np.repeat(np.arange(9), np.arange(60, 150, 10))
    X = pd.DataFrame({"x": y + np.random.default_rng(0).normal(size=len(y))})
    report = ot.report(ot.TrunkScorecardClassifier().fit(X, y), X, y, cv=None)
    assert "Charts show the 6 largest of the 9 classes" in report
    assert re.search(r"x 3 4 5 6 7 8 ", ReportParser(report).sections["The scorecard"])
    assert len(parse_charts(report)["x"].findall("{*}path")) == 6
    assert {len(row) for row in parse_card_rows(report)} == {1 + 9 + 1}


def test_regression_summary_compares_the_errors_with_those_of_the_mean():
    X, y = make_mixed_table(task="amount")
    model = ot.TrunkScorecardRegressor(max_lines=20).fit(X, y)
    summary = ReportParser(ot.report(model, X, y, cv=None)).sections["Summary"]
    errors, deviations = y - model.predict(X), y - y.mean()
    assert f"MAE {errors.abs().mean():.4g} against {deviations.abs().mean():.4g} for" in summary
    assert f"RMSE {(errors**2).mean() ** 0.5:.4g} against {y.std(ddof=0):.4g} for" in summary


def test_the_data_section_describes_a_categorical_column_that_the_card_does_not_use():
    X = pd.DataFrame({"x": np.arange(200.0), "code": ["a", "b", "c", None] * 50})
    y = X["x"] >= 100
    page = ReportParser(ot.report(ot.TrunkScorecardClassifier().fit(X, y), X, y, cv=None))
    assert page.sections["The data"].endswith("x numeric none code categorical 25.0%")
