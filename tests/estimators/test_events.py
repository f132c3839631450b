"""Events, global columns and regions, compared with reference implementations."""

import itertools
import math
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2, chi2_contingency, entropy

from onetrunk import DataError, TClassTransformer, make_cylinder_bell_funnel
from onetrunk.engine.time_series.centroid_search import compute_chi2_logsf

RANDOM_WALKS = st.lists(st.integers(-3, 3), min_size=1, max_size=40).map(
    lambda steps: np.cumsum(steps) * 1.0
)


def fit_transformer(x, **parameters):
    return TClassTransformer(n_trials=1, **parameters).fit([x], ["a"])


def extract_points(x, kind, **parameters):
    return fit_transformer(x, events=[kind], **parameters).extract_events([x]).events[0][0].points


def compute_features(x, **parameters):
    model = fit_transformer(x, **parameters)
    return dict(zip(model.get_feature_names_out(), model.transform([x])[0], strict=True))


def compute_interval_parameters(x, first, last):
    frames = np.arange(first, last + 1)
    slope = np.polyfit(frames, x[frames], 1)[0] if last > first else 0
    return [frames.mean(), x[frames].mean(), slope, len(frames)]


def assert_points_close(actual, expected):
    np.testing.assert_allclose(actual.ravel(), np.ravel(expected), atol=1e-9)


def compute_moving_average(x, width):
    return np.convolve(np.pad(x, width // 2, mode="edge"), np.ones(width), "valid") / width


@given(RANDOM_WALKS, st.sampled_from([1, -1]), st.sampled_from([1, 3, 7]))
def test_trends_and_peaks_match_reference(x, sign, width):
    smoothed = compute_moving_average(x, width)
    steps = "".join(
        "u" if step > 0 else "d" if step < 0 else "-" for step in sign * np.diff(smoothed)
    )
    runs = [run.span() for run in re.finditer("u+([^u]u+)?", steps)]
    trend, peak = ("increasing", "local maximum") if sign > 0 else ("decreasing", "local minimum")
    assert_points_close(
        extract_points(x, trend, smoothing=width),
        [compute_interval_parameters(x, first, last) for first, last in runs if last - first >= 2],
    )
    peak_frames = [match.start() + 1 for match in re.finditer("ud", steps)]
    assert_points_close(
        extract_points(x, peak, smoothing=width), [[t, smoothed[t]] for t in peak_frames]
    )


@given(RANDOM_WALKS)
def test_spells_match_reference(x):
    groups = itertools.groupby(range(len(x)), lambda t: x[t] - x.mean() > 1e-9)
    spells = [list(frames) for is_above, frames in groups if is_above]
    expected = [
        compute_interval_parameters(x, frames[0], frames[-1])
        for frames in spells
        if len(frames) >= 3
    ]
    assert_points_close(extract_points(x, "high spell"), expected)
    assert_points_close(extract_points(-x, "low spell") * [1, -1, -1, 1], expected)


@given(st.integers(0, 1000), st.integers(2, 30))
def test_global_columns_match_reference(seed, length):
    x = np.random.default_rng(seed).normal(size=length)
    spans = itertools.combinations_with_replacement(range(length), 2)
    first, last = max(spans, key=lambda span: (x - x.mean())[span[0] : span[1] + 1].sum())
    time, value, gradient, duration = compute_interval_parameters(x, first, last)
    expected = {
        "mean": x.mean(),
        "minimum": x.min(),
        "maximum": x.max(),
        "first value": x[0],
        "last value": x[-1],
        "standard deviation": x.std(),
        "mean step": np.abs(np.diff(x)).sum() / length,
        "early mean": x[: math.ceil(length / 3)].mean(),
        "late mean": x[-math.ceil(length / 3) :].mean(),
        "duration": length,
        "time of the lowest point": x.argmin(),
        "time of the steepest rise": np.diff(x).argmax() + 0.5,
        "gradient of the steepest fall": np.diff(x).min(),
        "time of the main high spell": time,
        "value of the main high spell": value,
        "gradient of the main high spell": gradient,
        "change of the main high spell": gradient * (duration - 1),
        "spread of the main high spell": x[first : last + 1].std(),
    }
    actual = compute_features(x)
    assert {name: actual[f"{name} of x"] for name in expected} == pytest.approx(expected)


def test_optional_global_columns():
    actual = compute_features(
        [1, 3, 1, 2, 1], events="local_maximum", global_columns="mode,event counts"
    )
    assert actual == {"mode of x": 1, "local maximum count of x": 2}


def test_plateaus_tolerate_two_outliers():
    x = np.array([0, 9, 5, 5, 5, 15, 15, 5, 5, 25, 5, 5, 5, 15.0])
    assert_points_close(extract_points(x, "plateau"), [[5, x[2:9].mean(), 7]])
    assert_points_close(extract_points(np.full(6, 0.1), "plateau"), [[2.5, 0.1, 6]])


def test_relative_time_and_height():
    x = np.array([0, 1, 2, 3, 0, 0, 0, 2.0])
    actual = extract_points(x, "increasing", relative_time=True, relative_height=True)
    assert_points_close(actual, [[1.5 / 8, 1.5 - x.mean(), 8, 4 / 8]])


def test_missing_values_are_interpolated_and_padding_is_ignored():
    nan = np.nan
    assert_points_close(
        extract_points([nan, 0, nan, nan, 3, 0, nan], "increasing"), [[2.5, 1.5, 1, 4]]
    )
    x = [0, 2, 1, 5, 4, 4]
    assert compute_features(x, relative_time=True) == compute_features(
        [*x, nan, nan], relative_time=True
    )


def test_event_function_matches_equivalent_built_in_kind():
    def local_maximum(x):
        return [
            {"time": t, "value": x[t]} for t in range(1, len(x) - 1) if x[t - 1] < x[t] > x[t + 1]
        ]

    X, y = make_cylinder_bell_funnel(10, 0)
    X[::2, :, :3] = np.nan
    custom, built_in = (
        TClassTransformer(events=[kind], n_trials=20, relative_time=True, random_state=0).fit(X, y)
        for kind in (local_maximum, "local maximum")
    )
    np.testing.assert_array_equal(custom.transform(X), built_in.transform(X))
    assert custom.describe().equals(built_in.describe())


@pytest.mark.parametrize("result", [None, [("a", 1)], [{"a": 1}, {"b": 2}], [(np.inf,)], [()]])
def test_invalid_event_function_result_raises_data_error(result):
    with pytest.raises(DataError, match="the event function 'lambda' must return"):
        fit_transformer([1, 2, 3], events=[lambda x: result])


@pytest.mark.parametrize("degrees_of_freedom", [1, 2, 7, 56, 700])
def test_chi2_logsf_matches_scipy(degrees_of_freedom):
    for statistic in (
        0.01,
        1.0,
        degrees_of_freedom * 1.0,
        degrees_of_freedom + 2.1,
        2.0 * degrees_of_freedom,
        1200.0,
    ):
        expected = chi2.logsf(statistic, degrees_of_freedom)
        assert compute_chi2_logsf(statistic, degrees_of_freedom) == pytest.approx(
            expected, 1e-9, 1e-12
        )
    assert compute_chi2_logsf(1e6, 2) == pytest.approx(-5e5)


def compute_distances(points, centroids):
    return np.linalg.norm((points[:, None] - centroids) / points.std(axis=0), axis=2)


def score_centroids(points, labels, weights, centroids, criterion):
    table = np.zeros((labels.max() + 1, len(centroids)))
    np.add.at(table, (labels, compute_distances(points, centroids).argmin(axis=1)), weights)
    if criterion == "chi_square":
        return -math.log(chi2_contingency(table, correction=False).pvalue)
    region_weights = table.sum(axis=0)
    return (
        entropy(table.sum(axis=1)) - region_weights @ entropy(table) / region_weights.sum()
    ) / entropy(region_weights)


@pytest.mark.parametrize("criterion", ["chi_square", "gain_ratio"])
@pytest.mark.parametrize("seed", range(3))
def test_many_trials_find_the_optimal_centroids(criterion, seed):
    rng = np.random.default_rng(seed)
    points, labels, weights = rng.normal(size=(8, 2)), np.arange(8) % 3, rng.integers(1, 9, 8)
    model = TClassTransformer(events=[lambda x: [x]], criterion=criterion, n_trials=10_000)
    (regions,) = model.set_params(random_state=0).fit(points, labels, weights).segmentation_.regions
    subsets = (list(c) for k in range(2, 9) for c in itertools.combinations(range(8), k))
    best = max(score_centroids(points, labels, weights, points[c], criterion) for c in subsets)
    assert score_centroids(points, labels, weights, regions.centroids, criterion) == pytest.approx(
        best
    )


def test_region_features_are_maximum_memberships():
    X, y = make_cylinder_bell_funnel(10, 1)
    model = TClassTransformer(events="increasing", global_columns=[], random_state=0).fit(X, y)
    events, (regions,) = model.extract_events(X).events[0][0], model.segmentation_.regions
    distances = compute_distances(events.points, regions.centroids)
    nearest, second = np.sort(distances).T[:2]
    expected = np.zeros((len(X), len(regions.centroids)))
    memberships = np.minimum(20, np.log(second / np.maximum(nearest, 1e-300)))
    np.maximum.at(expected, (events.series_indices, distances.argmin(axis=1)), memberships)
    np.testing.assert_allclose(model.transform(X), expected, atol=1e-9)


def test_uninformative_events_yield_no_features():
    peak, flat = [0, 1, 0, 2, 0], [0, 0, 0, 0, 0]
    model = TClassTransformer(events="local maximum", global_columns="mean")
    assert model.fit_transform([peak, flat], ["a", "b"]).shape == (
        2,
        1,
    )  # all events have one class
    assert model.fit_transform([peak[:3]] * 4, list("abab")).shape == (4, 1)  # all events are equal
    with pytest.raises(DataError, match="global_columns is empty"):
        model.set_params(global_columns=[]).fit([peak, flat], ["a", "b"])
