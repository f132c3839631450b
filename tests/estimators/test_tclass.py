"""TClassClassifier: accuracy, voting, text, plots, edge-case input and serialization."""

import pickle
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from onetrunk import (
    C45Classifier,
    DataError,
    ModelFileError,
    OnetrunkError,
    ParameterError,
    TClassClassifier,
    TClassTransformer,
    draw_events,
    evaluate,
    load,
    make_cylinder_bell_funnel,
)
from onetrunk.estimators.persistence import estimator_to_document
from onetrunk.estimators.registry import LEARNERS, get_learner_tags
from onetrunk.model.serialization.archive import write_document

X, y = make_cylinder_bell_funnel(20, random_state=0)
X_test, y_test = make_cylinder_bell_funnel(20, random_state=1)
TABULAR_LEARNERS = [name for name in LEARNERS if not get_learner_tags(name).is_time_series]


def make_classifier(**parameters):
    return TClassClassifier(**{"n_runs": 3, "n_trials": 20, "random_state": 0} | parameters)


def make_readable_classifier(estimator="c45", **parameters):
    return make_classifier(estimator=estimator, n_runs=1, **{"global_columns": []} | parameters)


def test_cylinder_bell_funnel_matches_its_formulas():
    series, classes = make_cylinder_bell_funnel(400, random_state=0)
    assert series.shape == (1200, 1, 128)
    assert series[:, 0, :15].std() == pytest.approx(1, abs=0.03)
    assert series[classes == "cylinder", 0, 31:48].mean() == pytest.approx(6, abs=0.15)
    for name in ("bell", "funnel"):  # half of a cylinder of 65 frames, on average
        assert series[classes == name].sum() / 400 == pytest.approx(6 * 65 / 2, rel=0.05)
    assert (
        series[classes == "bell", 0, 32].mean() < 2 < 4 < series[classes == "funnel", 0, 32].mean()
    )


@pytest.mark.parametrize(
    ("parameters", "max_error"), [({}, 0.005), ({"estimator": "c45", "n_runs": 1}, 0.03)]
)
def test_error_rate_on_cylinder_bell_funnel(parameters, max_error):
    model = TClassClassifier(random_state=0, **parameters)
    scores = evaluate(model, *make_cylinder_bell_funnel(266, random_state=0), cv=10)
    assert np.mean(scores.predicted != scores.actual) <= max_error


def test_majority_vote_breaks_ties_by_probability():
    model = make_classifier(estimator=C45Classifier(max_features=1, laplace=True), n_runs=4).fit(
        X, y
    )
    extraction = model.extract_events(X_test)
    run_probabilities = np.array(
        [
            tree.predict_proba(segmentation.transform(extraction))
            for segmentation, tree in model.runs_
        ]
    )
    votes = (run_probabilities.argmax(axis=2)[..., None] == np.arange(3)).sum(axis=0)
    assert (np.sort(votes)[:, -1] == np.sort(votes)[:, -2]).any()
    rows = zip(votes, run_probabilities.sum(axis=0), strict=True)
    expected = [max(range(3), key=lambda c: (counts[c], sums[c])) for counts, sums in rows]
    assert model.predict(X_test).tolist() == model.classes_[expected].tolist()
    assert model.predict_proba(X_test).argmax(axis=1).tolist() == expected
    np.testing.assert_allclose(model.predict_proba(X_test).sum(axis=1), 1)


def test_model_is_independent_of_n_jobs_and_input_format():
    two_channels = np.concatenate([X, X[::-1]], axis=1)
    expected = make_classifier().fit(two_channels, y).predict_proba(two_channels)
    frames = [pd.DataFrame(series.T, columns=["a", "b"]) for series in two_channels]
    for X_format in (
        list(two_channels),
        two_channels.tolist(),
        frames,
        pd.concat(frames, keys=range(len(two_channels))),
    ):
        np.testing.assert_array_equal(
            make_classifier(n_jobs=2).fit(X_format, y).predict_proba(X_format), expected
        )
    swapped = [frame[["b", "a"]].assign(extra=1) for frame in frames]
    np.testing.assert_array_equal(make_classifier().fit(frames, y).predict_proba(swapped), expected)
    expected = make_classifier().fit(X, y).predict_proba(X_test)
    np.testing.assert_array_equal(
        make_classifier().fit(X[:, 0], y).predict_proba(X_test[:, 0]), expected
    )


def test_series_with_zero_weight_or_missing_label_are_ignored():
    weights, classes = np.r_[np.zeros(10), np.ones(50)], [*y[:-1], None]
    model = make_classifier().fit(X, classes, weights)
    filtered_model = make_classifier().fit(X[10:-1], y[10:-1])
    np.testing.assert_array_equal(model.predict_proba(X_test), filtered_model.predict_proba(X_test))


def test_missing_values_constant_channels_and_short_series():
    rng = np.random.default_rng(0)
    series = [
        np.vstack([x, np.full(128, 0.1), np.full(128, np.nan)])[:, : 90 + index]
        for index, x in enumerate(X)
    ]
    for x in series:
        x[0, rng.random(x.shape[1]) < 0.2] = np.nan
    degenerate_series = [np.ones((3, length)) for length in (0, 1, 2)] + [np.full((3, 5), np.nan)]
    original_series = [x.copy() for x in series]
    for model in (
        make_classifier(),
        make_readable_classifier(relative_time=True, smoothing=5, global_columns=None),
    ):
        model.fit(series + degenerate_series, [*y, *y[:4]])
        assert model.score(series, y) > 0.9
        assert np.isfinite(model.predict_proba(degenerate_series)).all()
    assert all(
        np.array_equal(*pair, equal_nan=True) for pair in zip(series, original_series, strict=True)
    )
    assert make_classifier().fit([[0], [0], [5], [5]], [1, 1, 2, 2]).predict(
        [[1], [4]]
    ).tolist() == [1, 2]
    assert make_classifier().fit(X[:3], ["a"] * 3).predict(X_test[:1]).tolist() == ["a"]


@pytest.mark.parametrize(
    ("series", "message"),
    [
        (np.ones((2, 3, 9)), r"have 3 channel\(s\), but the model was fitted on 1"),
        ([np.ones((1, 9)), np.ones((2, 9))], "series 1 has 2 channel"),
        ([[1, 2], [1, np.inf]], "series 1 contains inf"),
        ([["a", "b"]], "series 0 must be an array of numbers"),
        (np.ones(9), "1 dimension"),
        ([], "empty"),
    ],
)
def test_invalid_series_raise_data_error(series, message):
    with pytest.raises(DataError, match=message):
        make_classifier().fit(X, y).predict(series)


@pytest.mark.parametrize(
    "parameters",
    [
        {"events": ["unknown"]},
        {"global_columns": "median"},
        {"smoothing": 2},
        {"n_runs": 0},
        {"estimator": "tclass"},
        {"estimator": LinearRegression()},
    ],
)
def test_parameter_error_names_the_invalid_parameter(parameters):
    with pytest.raises(ParameterError, match=next(iter(parameters))):
        make_classifier(**parameters).fit(X, y)


def test_invalid_calls_raise():
    with pytest.raises(OnetrunkError, match="not fitted"):
        make_classifier().predict(X)
    with pytest.raises(DataError, match="60 series, but y has 5"):
        make_classifier().fit(X, y[:5])
    with pytest.raises(ParameterError, match="no parameter 'depth'"):
        make_classifier(estimator_params={"depth": 2}).fit(X, y)
    with pytest.raises(ParameterError, match="does not support sample_weight"):
        make_classifier(estimator=KNeighborsClassifier()).fit(X, y, np.ones(60))


def test_text_reports_the_range_of_events_that_satisfy_a_split():
    rng = np.random.default_rng(0)
    times, series = np.r_[rng.integers(10, 15, 30), rng.integers(40, 45, 30)], np.zeros((60, 60))
    series[np.arange(60), times] = 7
    model = make_readable_classifier(events="local maximum").fit(
        series, np.where(times < 20, "early", "late")
    )
    lines = model.export_text().splitlines()
    match = re.fullmatch(
        r"x has a local maximum at time (\d+) to (\d+) with value 7: (\w+) \(30.0\)", lines[1]
    )
    assert match.groups() in [("10", "14", "early"), ("40", "44", "late")]
    assert lines[0].startswith(f"x has no local maximum at time {match[1]} to {match[2]} ")
    assert "approximate" in model.export_text()


def test_bounds_exclude_events_below_the_threshold():
    model = make_readable_classifier().fit(X, y)
    segmentation, extraction = model.runs_[0].segmentation, model.extract_events(X)
    features = segmentation.transform(extraction)
    assert any(threshold > 0 for _, threshold in model.description_.bounds)
    for (index, threshold), bounds in model.description_.bounds.items():
        feature = segmentation.region_features[index]
        events = feature.get_events(extraction)
        is_above = feature.regions.compute_memberships(events, feature.region_index) > threshold
        expected_series = np.flatnonzero(features[:, index] > threshold)
        assert set(events.series_indices[is_above]) == set(expected_series)
        points = events.points[is_above]
        np.testing.assert_array_equal(bounds, [points.min(axis=0), points.max(axis=0)])


def test_export_text_of_rules_and_of_several_runs():
    assert re.match(
        r"Rule \d+: if\n    x has ", make_readable_classifier("rules").fit(X, y).export_text()
    )
    model = make_classifier().fit(X, y)
    assert model.event_importances().sum() == pytest.approx(1)
    assert model.event_importances().index[0] in model.export_text()
    assert model.measures()["NumRuns"] == 3


def test_draw_events_highlights_the_event_and_escapes_names():
    frames = [pd.DataFrame({"<b>&": series[0]}) for series in X]
    for parameters in (
        {"relative_time": True},
        {"events": [], "global_columns": "main high spell"},
    ):
        model = make_readable_classifier(**parameters).fit(frames, y)
        svg = ElementTree.fromstring(draw_events(model, frames, y, max_tests=1))
        lines = svg.findall(".//{*}polyline")
        assert len(lines) == (4 if "events" in parameters else 3)
        assert 0 < len(lines[1].get("points")) < len(lines[0].get("points"))
        assert "<b>&" in "".join(svg.itertext())
    with pytest.raises(ParameterError, match="n_runs=1"):
        draw_events(make_classifier().fit(X, y), X)


@pytest.mark.parametrize("name", [None, *TABULAR_LEARNERS])
def test_every_tabular_estimator_fits_and_round_trips(name, tmp_path):
    model = make_classifier(
        estimator=name, n_runs=1 if name else 3, smoothing=3, relative_height=True
    )
    model.fit(X, y).save(tmp_path / "model")
    assert model.score(X_test, y_test) > 0.7
    for restored in (load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert restored.predict_frame(X_test).equals(model.predict_frame(X_test))
        assert restored.export_text() == model.export_text()


@pytest.mark.parametrize(
    "parameters",
    [
        {"estimator": make_pipeline(StandardScaler(), LinearSVC())},
        {"events": [lambda x: [(x.argmax(),)]]},
    ],
)
def test_third_party_estimators_and_event_functions_fit_but_cannot_be_saved(parameters, tmp_path):
    model = make_classifier(**parameters).fit(X, y)
    assert model.score(X_test, y_test) > 0.8
    with pytest.raises(ModelFileError, match="use pickle"):
        model.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda run: run["regions"][0].update(channel=1), "index 1 in 'channel'"),
        (lambda run: run["regions"][0].update(kind=-1), "index -1 in 'kind'"),
        (lambda run: run["regions"][0].update(scale=[1.0]), "centroids or scale"),
        (lambda run: run["regions"][0].update(centroids=[[0.0] * 4]), "centroids or scale"),
        (lambda run: run["regions"].pop(), "feature count of a run"),
        (
            lambda run: run.update(global_columns=[10**6, *run["global_columns"][1:]]),
            "global_columns",
        ),
    ],
)
def test_corrupt_model_file_raises_model_file_error(corrupt, message, tmp_path):
    document = estimator_to_document(make_classifier().fit(X, y))
    corrupt(document["fitted"]["segmentations"][0])
    write_document(tmp_path / "model", document)
    with pytest.raises(ModelFileError, match=f"is damaged: .*{message}"):
        load(tmp_path / "model")


def test_transformer_works_in_a_pipeline():
    transformer = TClassTransformer(n_trials=20, random_state=0)
    pipeline = make_pipeline(transformer, StandardScaler(), LogisticRegression())
    assert cross_val_score(pipeline, list(X), y, cv=3).mean() > 0.85
    table = transformer.set_output(transform="pandas").fit_transform(X, y)
    assert table.columns.is_unique
    assert transformer.describe()["local maximum 1 of x"].startswith("x has a local maximum at")
