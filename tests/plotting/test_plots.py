"""SVG tree diagrams, DOT export and charts."""

import itertools
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.helpers import CREDIT, ROOT, load_credit, make_table
from support.scorecard_tables import create_scorecard, make_mixed_table

import onetrunk as ot
from onetrunk.plotting.charts import Axis, Line, render_line_chart, render_scatter_chart
from onetrunk.plotting.tradeoff import format_tradeoff
from onetrunk.utils.svg_elements import estimate_text_width, wrap_text

NO_LIMITS = {"max_nodes": None, "max_depth": None, "max_branches": None}


def find_elements(svg, tag):
    return ElementTree.fromstring(svg).findall(f".//{{*}}{tag}")


def get_texts(svg):
    return ["".join(text.itertext()) for text in find_elements(svg, "text")]


def get_tooltips(svg):
    return [title.text.split("\n") for title in find_elements(svg, "title")]


def get_node_boxes(svg):
    borders = [node.find("{*}rect") for node in find_elements(svg, "g")]
    return [[float(border.get(key)) for key in ("x", "y", "width", "height")] for border in borders]


def fit_stump(name="x", majority="no", minority="yes"):
    X = pd.DataFrame({name: range(40)})
    return ot.C45Classifier().fit(X, pd.Series([majority] * 30 + [minority] * 10, name="bought"))


def test_tooltips_give_conditions_weights_and_class_fractions():
    assert get_tooltips(ot.to_svg(fit_stump())) == [
        ["All rows", "40 rows", "bought: no 75% and yes 25%"],
        ["x ≤ 29", "30 rows", "bought: no 100%"],
        ["x > 29", "10 rows", "bought: yes 100%"],
    ]


def test_edge_thickness_is_proportional_to_branch_weight():
    edges = [path.get("d") for path in find_elements(ot.to_svg(fit_stump()), "path")]
    ends = [re.search(r"([\d.]+)V([\d.]+)", edge).groups() for edge in edges]
    large, small = (float(bottom) - float(top) for top, bottom in ends)
    assert large / small == pytest.approx(3, rel=0.02)


@given(seed=st.integers(0, 1000), missing_fraction=st.sampled_from([0, 0.2]))
def test_non_empty_nodes_are_drawn_in_bounds_without_overlap(seed, missing_fraction):
    X, y = make_table(seed, row_count=80, missing_fraction=missing_fraction)
    tree = ot.C45Classifier(pruning=None).fit(X, y).tree_
    svg = ot.to_svg(tree, **NO_LIMITS)
    drawn = [lines for lines in get_tooltips(svg) if lines[1] != "no rows"]
    assert len(drawn) == sum(not node.is_empty for node in tree.root.walk())
    boxes = get_node_boxes(svg)
    assert all(y > 0 and x + w < svg.width and y + h < svg.height for x, y, w, h in boxes)
    for (x, y, w, h), (x2, y2, w2, h2) in itertools.combinations(boxes, 2):
        assert x + w < x2 or x2 + w2 < x or y + h < y2 or y2 + h2 < y


@pytest.mark.parametrize(
    "limit", [{"max_nodes": 1}, {"max_nodes": 20}, {"max_depth": 2}, {"max_branches": 2}]
)
def test_a_truncated_diagram_accounts_for_every_split(limit):
    model = ot.C45Classifier().fit(*load_credit())
    svg = ot.to_svg(model, **limit)
    text = "\n".join(get_texts(svg))
    visible_count, total = map(int, re.search(r"shows (\d+) of the (\d+) splits", text).groups())
    hidden_count = sum(map(int, re.findall(r"\+ (\d+) splits? below", text)))
    assert visible_count + hidden_count == total == model.measures()["NumInnerNodes"]
    assert len(get_node_boxes(svg)) <= limit.get("max_nodes", 60)


def test_small_and_empty_branches_are_each_merged_into_one_node():
    codes = np.repeat(np.arange(30), np.arange(40, 10, -1))
    X = pd.DataFrame({"town": pd.Categorical.from_codes(codes, [f"t{n}" for n in range(35)])})
    nodes = get_tooltips(ot.to_svg(ot.C45Classifier().fit(X, codes % 2), max_branches=3))
    assert [lines[:2] for lines in nodes[1:]] == [
        ["town = t0", "40 rows"],
        ["town = t1", "39 rows"],
        ["town = t2, t3, t4 or 25 more", f"{np.sum(codes > 1)} rows"],
        ["town = t30, t31, t32 or 2 more", "no rows"],
    ]


def test_a_very_deep_tree_needs_no_recursion():
    rows = np.arange(12_000)
    model = ot.C45Classifier(pruning=None, mdl_correction=False).fit(rows[:, None], rows // 10 % 2)
    assert model.measures()["ExplanationLength"] > 100
    assert len(get_node_boxes(ot.to_svg(model, **NO_LIMITS))) == model.measures()["TreeSize"]
    assert ot.to_dot(model).count("->") == model.measures()["TreeSize"] - 1


def test_a_trunk_shows_expansion_order_and_preserved_fractions():
    model = ot.PCTBaggingClassifier(n_estimators=7, preserve_trunk=False, random_state=0)
    model.fit(*load_credit())
    texts, dot = get_texts(ot.to_svg(model)), ot.to_dot(model)
    for split in (node for node in model.trunk_.root.walk() if not node.is_leaf):
        assert {str(split.order), f"{split.kept:.0%} of trees keep its split"} <= set(texts)
        assert f"[{split.order}] {split.column.name}" in dot


def test_a_cutoff_changes_the_class_shown_on_a_node():
    X, y = pd.DataFrame({"x": [1.0] * 10}), ["no"] * 7 + ["yes"] * 3
    texts = get_texts(ot.to_svg(ot.C45Classifier(cutoff=0.2).fit(X, y)))
    assert {"yes 30%", "The model predicts yes from a probability of 0.2."} <= set(texts)


def test_an_ensemble_without_a_trunk_shows_a_chosen_base_tree():
    model = ot.BaggedTreesClassifier(n_estimators=3, random_state=0).fit(*make_table())
    assert get_texts(ot.to_svg(model))[0].startswith("Base tree 1 of 3")
    assert get_tooltips(ot.to_svg(model, base_tree=2)) == get_tooltips(ot.to_svg(model.trees_[2]))
    with pytest.raises(ot.ParameterError, match=r"base_tree must be .* from 0 to 2"):
        ot.to_svg(model, base_tree=3)


def test_invalid_arguments_raise():
    with pytest.raises(ot.OnetrunkError, match="not fitted"):
        ot.to_svg(ot.C45Classifier())
    with pytest.raises(ot.ParameterError, match="no tree to draw: it is a RuleList"):
        ot.to_dot(ot.C45RulesClassifier().fit(*make_table()))
    with pytest.raises(ot.ParameterError, match="TClassClassifier cannot be drawn"):
        ot.to_svg(ot.TClassClassifier())
    with pytest.raises(ot.ParameterError, match="base_tree must be None"):
        ot.to_svg(fit_stump().tree_, base_tree=0)
    with pytest.raises(ot.ParameterError, match="max_nodes"):
        ot.to_svg(fit_stump(), max_nodes=0)


@given(st.text(st.characters(exclude_categories=["Cs"]), min_size=1, max_size=80))
def test_any_name_gives_valid_svg_and_dot(name):
    model = fit_stump(name + "\x00\uffff", "<script>" + name, '"\\')
    svg = ot.to_svg(model)
    assert len(get_node_boxes(svg)) == 3
    assert not find_elements(svg, "script")
    unquoted = re.sub(r'"(?:[^"\\\n]|\\[\\"n])*"', "", ot.to_dot(model))
    assert not set(unquoted) & set('"\\<')


@given(st.text("aW 顧客_", max_size=60), st.integers(40, 200))
def test_wrapped_lines_fit_and_keep_every_character(text, width):
    lines = wrap_text(text, width, 100)
    assert max(map(estimate_text_width, lines)) <= width + 1e-3
    assert "".join(lines).replace(" ", "") == text.replace(" ", "")


def test_wide_characters_get_a_wider_node():
    latin, chinese = (get_node_boxes(ot.to_svg(fit_stump(c * 14)))[1][2] for c in "a顧")
    assert chinese > 14 * 12 + 20 > latin


def test_trees_and_svg_documents_have_a_notebook_representation():
    tree = fit_stump().tree_
    assert tree._repr_svg_() == ot.to_svg(tree)._repr_svg_() == ot.to_svg(tree)


def test_the_documented_trunk_diagram_is_up_to_date():
    X = ot.read_table(CREDIT)
    y = X.pop("class")
    model = ot.TrunkForestClassifier(random_state=0).fit(X, y)
    assert (ROOT / "docs" / "trunk.svg").read_text("utf-8") == ot.to_svg(model)


def test_a_line_chart_puts_points_on_their_ticks_and_skips_nan():
    line = Line([0, 5, 10], [0, np.nan, 1], errors=[0.1, np.nan, 0.1])
    chart = render_line_chart([line], Axis("x"), Axis("y"))
    ticks = {text.text: float(text.get("x")) for text in find_elements(chart, "text")}
    assert [float(marker.get("cx")) for marker in find_elements(chart, "circle")] == [
        ticks["0"],
        ticks["10"],
    ]
    assert "nan" not in chart


def test_a_long_curve_keeps_one_point_per_pixel():
    x = np.linspace(0, 1, 100_000)
    assert len(render_line_chart([Line(x, x**2)], Axis(), Axis())) < 15_000


def test_labels_of_close_points_have_distinct_positions():
    chart = render_scatter_chart({f"<p{n}>": (1, 1) for n in range(6)}, Axis(), Axis())
    labels = [text for text in find_elements(chart, "text") if (text.text or "").startswith("<p")]
    assert len({(label.get("x"), label.get("y")) for label in labels}) == 6


@pytest.mark.parametrize("task", ["two classes", "count"])
def test_a_scorecard_is_drawn_as_its_trunk(task):
    X, y = make_mixed_table(task=task, row_count=500)
    model = create_scorecard(task, trunk="owner = True").fit(X, y)
    row_counts = [lines[1] for lines in get_tooltips(ot.to_svg(model))]
    assert row_counts == ["500 rows", f"{X['owner'].sum()} rows", f"{(~X['owner']).sum()} rows"]
    assert re.findall(r"Segment (\d)", ot.to_dot(model)) == ["1", "2"]
    with pytest.raises(ot.ParameterError, match="base_tree must be None for a scorecard"):
        ot.to_svg(model, base_tree=0)
    model.set_params(trunk=None, trunk_size=0).fit(X, y)
    assert len(get_node_boxes(ot.to_svg(model))) == 1
    assert "One card serves all rows: the trunk has no split." in get_texts(ot.to_svg(model))


@pytest.mark.parametrize(
    ("task", "expected_titles", "name", "format_spec"),
    [
        ("amount", ["RMSE", "MAE", "Lines"], "rmse", ".4g"),
        ("two classes", ["Accuracy", "AUC", "Log loss", "Lines"], "log_loss", ".3f"),
    ],
)
def test_the_tradeoff_of_a_scorecard_shows_its_losses_and_lines(
    task, expected_titles, name, format_spec
):
    X, y = make_mixed_table(task=task, row_count=500)
    table = ot.tradeoff(create_scorecard(task), X, y, sizes=[0, 1], cv=2)
    charts, text = find_elements(ot.plot_tradeoff(table), "svg"), format_tradeoff(table)
    assert [chart.get("aria-label") for chart in charts] == expected_titles
    value, error = table.loc[1, [name, f"{name}_se"]]
    assert f"{value:{format_spec}} ± {error:{format_spec}}" in text
    assert text.endswith(
        f"Smallest size within one standard error of the best: {table['chosen'].idxmax()}"
    )
