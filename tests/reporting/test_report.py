"""The HTML report: its content, and its behavior in a browser."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss
from support.helpers import load_credit, make_table
from support.report_parser import SCRIPT, ReportParser

import onetrunk as ot
from onetrunk.evaluation.splitters import fit_folds, make_stratified_folds


def make_pctbagging(**parameters):
    return ot.PCTBaggingClassifier(n_estimators=5, random_state=0, **parameters)


def make_table_with_unsafe_names():
    X, y = make_table(row_count=300, missing_fraction=0.05)
    X.columns = [
        SCRIPT,
        "顧客の年間所得" * 8,
        "الحالة الاجتماعية",
        "long_name_" * 30,
        "\x00{{7*7}}",
    ]
    for name in X.select_dtypes("category"):
        X[name] = X[name].cat.rename_categories('"></td>{}'.format)
    classes = ["<img src=image.png>", "W" * 80, "Да"]
    return X, y.cat.rename_categories(classes).rename(f"</title>{SCRIPT}")


def make_two_target_table(is_numeric):
    X, y = make_table()
    if is_numeric:
        return X, pd.DataFrame({"first": X["n0"] * 100, "second": X["n1"] + X["n2"]})
    return X, pd.DataFrame({"first": y, "second": X.pop("c0")})


@pytest.fixture(scope="module")
def credit_report():
    X, y = load_credit()
    model = make_pctbagging().fit(X, y)
    return model, ot.report(model, X, y, cv=3, notes=["Read from a file."])


def test_metrics_match_cross_validation(credit_report):
    model, html = credit_report
    evaluation, text = ot.evaluate(model, *load_credit(), cv=3), ReportParser(html).sections
    accuracy = evaluation.scores()["accuracy"]
    assert f"On held-out rows its accuracy is {accuracy:.1%}" in text["Summary"]
    assert f"{evaluation.auc():.3f}" in text["Summary"]
    assert f"agrees with it on {evaluation.trunk_scores()['fidelity']:.1%}" in text["Summary"]
    assert "3-fold cross-validation" in text["Summary"]
    assert (
        "bad {} {} good {} {}".format(*evaluation.confusion().to_numpy().flat) in text["Accuracy"]
    )
    assert text["Accuracy"].startswith("Accuracy held-out rows")
    assert text["The trunk"].startswith("The trunk training rows")
    assert "Read from a file." in text["The data"]


def test_low_fidelity_segments_are_marked(credit_report):
    model, html = credit_report
    table, text = ot.segments(model, *load_credit(), cv=3), ReportParser(html).sections
    low_fidelities = table["fidelity"][table["fidelity"] < 0.8]
    warning = f"disagree with the trunk in {len(low_fidelities)} of its {len(table)} segments"
    assert warning in text["Summary"]
    expected = sorted(map("{:.0%}".format, low_fidelities))
    assert sorted(re.findall(r"▼ (\d+%)", text["Segments"])) == expected
    assert all(rule in text["Segments"] for rule in table["rule"])


METRIC_TITLES = ["Accuracy", "Ranking", "Feature importance"]


@pytest.mark.parametrize(
    ("estimator", "make_data", "expected_titles"),
    [
        (make_pctbagging(), make_table, ["The trunk", "Segments", *METRIC_TITLES]),
        (make_pctbagging(trunk_size=0), make_table, ["The trees", *METRIC_TITLES]),
        (
            ot.TrunkForestClassifier(n_estimators=3),
            make_table,
            ["The trunk", "Segments", *METRIC_TITLES],
        ),
        (ot.C45Classifier(), make_table, ["The tree", "Segments", *METRIC_TITLES]),
        (ot.C45Classifier(max_depth=0), make_table, ["The tree", *METRIC_TITLES[:2]]),
        (ot.ConsolidatedTreeClassifier(), make_table, ["The tree", "Segments", *METRIC_TITLES]),
        (ot.C45RulesClassifier(), make_table, ["The rules", "Segments", *METRIC_TITLES]),
        (ot.BoostedTreesClassifier(n_estimators=3), make_table, ["The trees", *METRIC_TITLES]),
        (ot.ClusteringTreeClassifier(), make_table, ["The tree", "Segments", *METRIC_TITLES]),
        (
            ot.ClusteringTreeClassifier(),
            lambda: make_two_target_table(is_numeric=False),
            ["The tree", "Segments", "Accuracy", "Feature importance"],
        ),
        (
            ot.ClusteringForestRegressor(n_estimators=3),
            lambda: make_two_target_table(is_numeric=True),
            ["The trees", "Accuracy", "Feature importance"],
        ),
        (
            ot.TClassClassifier(estimator="c45", n_runs=1, n_trials=5),
            lambda: ot.make_cylinder_bell_funnel(8, random_state=0),
            ["The model", *METRIC_TITLES[:2]],
        ),
    ],
)
def test_report_has_the_sections_that_apply_to_the_estimator(estimator, make_data, expected_titles):
    X, y = make_data()
    html = ot.report(estimator.set_params(random_state=0).fit(X, y), X, y, cv=2)
    assert ReportParser(html).titles == ["Summary", *expected_titles, "The data", "Parameters"]
    assert not re.search(r"\b(nan|None)\b", html)


def test_regression_metrics_are_shown_with_the_baseline():
    X, Y = make_two_target_table(is_numeric=True)
    model = ot.ClusteringTreeRegressor().fit(X, Y)
    errors = (Y - model.predict(X))["first"]
    rmse, baseline = np.sqrt((errors**2).mean()), Y["first"].std(ddof=0)
    text = ReportParser(ot.report(model, X, Y, cv=None)).sections["Accuracy"]
    baseline_mae = (Y["first"] - Y["first"].mean()).abs().mean()
    assert f"{errors.abs().mean():.4g} {baseline_mae:.4g} {rmse:.4g} {baseline:.4g}" in text


def make_rare_class_table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=3000)})
    return X, pd.Series(np.where(X["x"] / 1.5 + rng.logistic(size=len(X)) > 3.2, "bad", "good"))


def test_a_rare_class_shows_its_rate_the_log_loss_and_what_cutoffs_would_give():
    X, y = make_rare_class_table()
    model, is_bad = ot.TrunkScorecardClassifier().fit(X, y), y == "bad"
    text = ReportParser(ot.report(model, X, y, cv=None)).sections
    risks, rate = model.predict_frame(X)["p_bad"], is_bad.mean()
    loss, baseline = log_loss(is_bad, risks), log_loss(is_bad, np.full(len(y), rate))
    assert f"Log loss {loss:.3f} against {baseline:.3f} for the base rate" in text["Summary"]
    assert f"the base rate of “bad”, {rate:.1%}," in text["Summary"]
    assert f"would flag {(risks >= rate).mean():.0%} of all rows" in text["Summary"]
    assert "Warning" not in text["Summary"]
    is_flagged = risks >= 0.1
    fractions = is_flagged.mean(), is_flagged[is_bad].mean(), is_bad[is_flagged].mean()
    assert "0.1 9 {:.1%} {:.1%} {:.1%}".format(*fractions) in " ".join(text["Cutoffs"].split())
    assert "0.5 (in use) 1 0.0%" in text["Cutoffs"]


def test_segments_show_the_class_of_the_cutoff_and_the_rate_of_the_positive_class():
    X, y = make_rare_class_table()
    model = make_pctbagging(trunk="x <= 0.5", cost_ratio=15).fit(X, y)
    text = ReportParser(ot.report(model, X, y, cv=None)).sections
    low, high = (y == "bad").groupby(X["x"] > 0.5).mean()
    assert f"good (bad {low:.1%}) #1" in text["Segments"]
    assert f"bad {high:.1%} #2" in text["Segments"]
    assert "0.0625 (in use) 15 " in text["Cutoffs"]
    assert "no more accurate" not in text["Summary"]


def test_a_constant_model_gets_warnings():
    X, y = make_rare_class_table()
    X["x"] = 1.0
    summary = ReportParser(ot.report(ot.C45Classifier().fit(X, y), X, y, cv=None)).sections[
        "Summary"
    ]
    assert "no better than the base rate" in summary
    assert "no more accurate than always predicting the majority class" in summary


def test_rows_and_base_trees_appear_only_on_request():
    X, y = make_table()
    X["secret"] = 987654.25
    model = make_pctbagging().fit(X, y)
    assert "987654" not in ot.report(model, X, y, cv=None)
    text = ReportParser(ot.report(model, X, y, cv=None, rows=3, base_trees=2)).sections
    assert text["First rows"].count("987654.25") == 3
    assert re.findall(r"Base tree (\d) of 5", text["Base trees"]) == ["1", "2"]


def test_series_are_drawn_only_on_request():
    X, y = ot.make_cylinder_bell_funnel(8, random_state=0)
    model = ot.TClassClassifier(estimator="c45", n_runs=1, n_trials=5, random_state=0).fit(X, y)
    pages = [ReportParser(ot.report(model, X, y, cv=None, rows=rows)) for rows in (0, 24)]
    assert ["Example series" in page.titles for page in pages] == [False, True]


def test_given_folds_are_not_fitted_again(monkeypatch):
    X, y = make_table()
    model, weights = make_pctbagging().fit(X, y), np.arange(len(y)) % 3
    expected = ot.report(model, X, y, cv=2, sample_weight=weights)
    folds = list(fit_folds(model, X, y, make_stratified_folds(y, 2), weights))
    monkeypatch.delattr(ot.PCTBaggingClassifier, "fit")
    assert ot.report(model, X, y, sample_weight=weights, folds=folds) == expected


def test_metrics_without_cv_are_not_labeled_held_out():
    X, y = make_table()
    text = ReportParser(ot.report(make_pctbagging().fit(X, y), X, y, cv=None)).sections
    assert "They are optimistic" in text["Summary"]
    assert not any("held-out" in text[title] for title in text if title)


@pytest.mark.parametrize(
    "labels", [["a"] * 12, ["a"] * 11 + ["b"], [True, False] * 6, [1.0, 2.0, np.nan] * 4]
)
def test_small_and_imbalanced_data_sets_render_without_nan(labels):
    X = np.arange(24.0).reshape(12, 2)
    html = ot.report(make_pctbagging().fit(X, labels), X, labels, rows=20)
    assert "Confusion matrix" in html
    assert not re.search(r"\bnan\b", html)


def test_a_large_tree_with_many_classes_and_columns_gives_a_small_file():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3000, 210)), rng.integers(60, size=3000)
    model = ot.C45Classifier(max_features=10, mdl_correction=False, random_state=0).fit(X, y)
    html = ot.report(model, X, y, cv=None)
    assert all(note in html for note in ("Truncated", "24 of the 60 classes", "200 of the 210"))
    assert len(html.encode()) < 1_000_000


def test_names_are_escaped_in_the_file_and_in_a_notebook(tmp_path):
    X, y = make_table_with_unsafe_names()
    model = make_pctbagging().fit(X, y)
    html = ot.report(
        model, X, y, tmp_path / "r.html", cv=None, notes=[SCRIPT], rows=2, base_trees=1
    )
    page = ReportParser(html)
    assert not {"script", "img"} & set(page.tags)
    assert page.sections["The data"].count(SCRIPT) == 2
    assert (tmp_path / "r.html").read_text("utf-8") == html
    assert ReportParser(html._repr_html_()).tags == ["iframe"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"model": ot.C45Classifier()}, "not fitted"),
        ({"model": "model.onetrunk"}, "must be a onetrunk classifier or regressor"),
        ({"model": ot.TClassTransformer()}, "got a TClassTransformer"),
        ({"y": None}, "y must be the true targets"),
        ({"y": ["a"]}, "X has 200 rows, but y has 1"),
        ({"rows": 10_001}, "rows must be"),
        ({"base_trees": -1}, "base_trees must be"),
        ({"folds": []}, "folds is empty"),
    ],
)
def test_invalid_arguments_raise(overrides, message):
    X, y = make_table()
    with pytest.raises(ot.OnetrunkError, match=message):
        ot.report(**{"model": ot.C45Classifier().fit(X, y), "X": X, "y": y} | overrides)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.parametrize("width", [1280, 360])
def test_branches_collapse_in_a_browser_without_errors_requests_or_overflow(tmp_path, width):
    playwright = pytest.importorskip("playwright.sync_api")
    (X, y), path = make_table_with_unsafe_names(), tmp_path / "report.html"
    ot.report(make_pctbagging().fit(X, y), X, y, path, cv=2, rows=2, base_trees=1)
    requests, errors = [], []
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": width, "height": 800})
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(path.as_uri())
        branch = page.locator("details details").first
        child, visibility = branch.locator(".branch").nth(1), []
        for _ in range(3):
            visibility.append(child.is_visible())
            branch.locator("summary").first.click()
        assert visibility == [True, False, True]
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert errors == []
    assert requests == [path.as_uri()]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.parametrize("is_wide", [False, True])
def test_a_scorecard_with_unsafe_names_stays_text_and_fits_the_screen(tmp_path, is_wide):
    playwright = pytest.importorskip("playwright.sync_api")
    (X, y), path = make_table_with_unsafe_names(), tmp_path / "report.html"
    y = y.astype(str) + np.where(X[SCRIPT] > 0, " high", " low") if is_wide else y
    model = ot.TrunkScorecardClassifier(trunk=f"{SCRIPT} <= 0").fit(X, y)
    ot.report(model, X, y, path, cv=None, rows=2)
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(path.as_uri())
        assert page.locator("script, img").count() == 0
        assert any(SCRIPT in text for text in page.locator(".panel").all_text_contents())
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            is_trunk_visible = [page.locator(s).is_visible() for s in ("figure.wide", ".branches")]
            assert is_trunk_visible == [width == 1280, width == 360]
