"""The kernels of the histogram engine, against slow and obvious references."""

from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onetrunk.engine.histogram import smoothing
from onetrunk.engine.histogram.binning import FeatureBins
from onetrunk.engine.histogram.segmentation import find_runs
from onetrunk.engine.histogram.splitter import find_best_subsets
from onetrunk.engine.histogram.thresholds import find_date_thresholds, find_decimal_thresholds

seeds = st.integers(0, 10_000)


def compute_posterior(covariance, gradients, hessians):
    """Return the Gaussian process's log marginal likelihood and its posterior mean."""
    matrix = np.eye(len(hessians)) + covariance * hessians
    mean = np.linalg.solve(matrix, covariance @ gradients)
    return (gradients @ mean - np.linalg.slogdet(matrix)[1]) / 2, mean


def make_covariances(spacings, bin_count):
    """Yield each scale's index and each of its priors."""
    positions = np.cumsum(spacings)
    low, high = np.minimum.outer(positions, positions), np.maximum.outer(positions, positions)
    parts = np.array([low, low**2 * (3 * high - low) / 6, low * high])
    shapes = np.tensordot(smoothing.SHAPES, parts, 1) if len(spacings) else [np.eye(bin_count)]
    for shape, (index, scale) in product(shapes, enumerate(smoothing.SCALES)):
        yield index, smoothing.FLAT_VARIANCE + scale * shape


@given(seed=seeds, is_ordered=st.booleans(), output_count=st.integers(1, 3))
def test_smoother_matches_a_dense_gaussian_process(seed, is_ordered, output_count):
    rng = np.random.default_rng(seed)
    bin_count = rng.integers(2, 40)
    hessians = rng.uniform(0, 20, (output_count, bin_count)) * (rng.random(bin_count) < 0.9)
    true_effects = rng.choice([0, 0.3]) * rng.normal(size=hessians.shape).cumsum(axis=1)
    gradients = hessians * true_effects + np.sqrt(hessians) * rng.normal(size=hessians.shape)
    spacings = np.r_[0, rng.dirichlet(np.ones(bin_count - 1))] if is_ordered else np.zeros(0)
    prior = rng.dirichlet(np.ones(smoothing.SCALE_COUNT))
    log_weights, means = [], []
    for index, covariance in make_covariances(spacings, bin_count):
        pairs = zip(gradients, hessians, strict=True)
        results = [compute_posterior(covariance, *pair) for pair in pairs]
        log_weights.append(np.log(prior[index]) + sum(result[0] for result in results))
        means.append([result[1] for result in results])
    expected = np.average(means, axis=0, weights=np.exp(log_weights - np.max(log_weights)))

    effect = rng.normal(size=hessians.shape)
    histogram = gradients - hessians * effect + 1j * hessians
    workspace = smoothing.allocate_workspace(output_count, bin_count)
    smoothing.smooth_effect(histogram, spacings, prior, workspace, effect, np.empty(len(prior)))
    assert effect == pytest.approx(expected, abs=5e-3)  # Priors of negligible weight are skipped.


@given(seed=seeds, run_cost=st.sampled_from([0.01, 0.5, 3.0]))
def test_runs_are_the_best_of_all_segmentations(seed, run_cost):
    rng = np.random.default_rng(seed)
    effect, hessians = rng.normal(size=(2, 7)), rng.uniform(0.1, 3, (2, 7))

    def compute_cost(runs):
        cost = run_cost * (runs[-1] + 1)
        for run in set(runs):
            values, weights = effect[:, runs == run], hessians[:, runs == run]
            mean = np.average(values, axis=1, weights=weights, keepdims=True)
            cost += (weights * (values - mean) ** 2).sum() / 2
        return cost

    expected = min(compute_cost(np.cumsum([0, *steps])) for steps in product([0, 1], repeat=6))
    assert compute_cost(find_runs(effect, hessians, run_cost)) == pytest.approx(expected)


@given(seed=seeds)
def test_best_subset_is_the_best_side_of_any_threshold(seed):
    rng = np.random.default_rng(seed)
    bins, derivatives = (
        rng.integers(7, size=(1, 200), dtype=np.uint8),
        rng.normal(size=(2, 200)) + 1j,
    )
    masks = [
        np.append(side, with_missing)
        for threshold, with_missing in product(range(7), [False, True])
        for side in (np.arange(6) < threshold, np.arange(6) >= threshold)
    ]

    def compute_gain(mask):
        sums = derivatives[:, mask[bins[0]]].sum(axis=1)
        return (sums.real**2 / (sums.imag + 1)).sum() / 2

    rows = np.arange(200, dtype=np.uint32)
    gains, best = find_best_subsets(bins, np.array([[6, 7]]), np.array([0]), rows, derivatives)
    expected = max(compute_gain(mask) for mask in masks if not mask.all())
    assert gains[0] == pytest.approx(expected) == compute_gain(best[0])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([22.3, 22.9], [22.5]),
        ([38_211.5, 41_730.25], [40_000]),
        ([18, 19], [18]),
        ([0.3, 0.31], [0.305]),
        ([-0.2, 1234.5], [0]),
        ([-np.inf, 1, np.inf], [0, 1]),
    ],
)
def test_thresholds_are_short_decimals(values, expected):
    values = np.array(values, float)
    assert find_decimal_thresholds(values, values).tolist() == expected


@given(st.lists(st.floats(allow_nan=False), min_size=2, max_size=8, unique=True))
def test_thresholds_separate_any_floats(values):
    values = np.sort(values)
    thresholds = find_decimal_thresholds(values, values)
    assert all(low <= t < high for t, (low, high) in zip(thresholds, pairwise(values), strict=True))


@given(seed=seeds, decimals=st.integers(0, 3))
def test_values_keep_their_bins_in_float32(seed, decimals):
    values = np.unique(np.random.default_rng(seed).normal(0, 20, 500).round(decimals))
    bins = FeatureBins.from_thresholds(find_decimal_thresholds(values, values[::7].copy()))
    assert (bins.assign(values) == bins.assign(values.astype(np.float32).astype(float))).all()


def test_date_thresholds_start_a_calendar_unit():
    anchors = np.array(["2020-11-20", "2021-02-03", "2021-03-10", "2021-03-11"], "M8[s]")
    actual = find_date_thresholds(anchors.astype(float)).astype("M8[s]")
    assert (actual == np.array(["2021-01-01", "2021-03-01", "2021-03-10"], "M8[s]")).all()
