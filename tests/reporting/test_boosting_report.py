"""The report and the diagrams of trunk boosting."""

import pytest
from support.report_parser import ReportParser
from support.scorecard_tables import TASKS, make_mixed_table

import onetrunk as ot
from onetrunk.model.scorecard.display import tabulate_card


def fit_boosting(task, **parameters):
    X, y = make_mixed_table(task=task, row_count=600)
    model_class = ot.TrunkBoostingClassifier if "classes" in task else ot.TrunkBoostingRegressor
    model = model_class(n_estimators=10, learning_rate=0.3, random_state=0, **parameters)
    return model.fit(X, y), X, y


@pytest.mark.parametrize("task", TASKS)
def test_scorecard_is_shown_as_a_part_of_the_model(task):
    model, X, y = fit_boosting(task, trunk="owner = True")
    page = ReportParser(report := ot.report(model, X, y, cv=2))
    assert page.titles[1:4] == ["The model", "The trunk", "The scorecard"]
    sentence = f"not the whole model: it accounts for {model.measures()['ScorecardShare']:.0%}"
    for text in (page.sections["Summary"], ot.to_svg(model), ot.to_dot(model)):
        assert sentence in text
    assert "only approximates the model" in page.sections["The scorecard"]
    assert "The whole model is" not in report
    assert "Fidelity" not in report
    assert all(row.values[0] in report for row in tabulate_card(model.scorecard_)[1])
    with pytest.raises(ot.ParameterError, match="base_tree must be None for trunk boosting"):
        ot.to_svg(model, base_tree=0)


@pytest.mark.parametrize("task", ["three classes", "amount"])
def test_plain_boosting_has_no_scorecard(task):
    model, X, y = fit_boosting(task, init="constant")
    page = ReportParser(ot.report(model, X, y, cv=2))
    assert page.titles[1:3] == ["The model", "Accuracy"]
    for text in (page.sections["Summary"], ot.to_svg(model), ot.to_dot(model)):
        assert f"The model is {model.measures()['NumTrees']} boosted trees" in text


def test_quantile_is_not_compared_with_the_mean():
    model, X, y = fit_boosting("amount", loss="quantile", quantile=0.95)
    summary = ReportParser(ot.report(model, X, y, cv=None)).sections["Summary"]
    assert f"{(y <= model.predict(X)).mean():.1%} of the values are at or below" in summary
    assert "Warning" not in summary
