"""Select centroids among the events of one kind by random search, and assign events to regions.

A region is the set of points that are nearest to one centroid. An event's membership of its region
is ln(d2 / d1), where d1 and d2 are its distances to the two nearest centroids.
"""

import math
from typing import NamedTuple

import numpy as np

from onetrunk.engine.jit.decorators import inline, inner, kernel, to_unsigned
from onetrunk.parallel.worker_pool import raise_if_cancelled
from onetrunk.utils.typing import Array

MAX_CENTROIDS = 8
MAX_MEMBERSHIP = 20.0  # ln(d2 / d1) is infinite for an event that equals its centroid
_MAX_SQUARED_DISTANCE_RATIO = math.exp(2 * MAX_MEMBERSHIP)
_WORK_PER_KERNEL_CALL = 20_000_000  # trials x events, between two cancellation checks


class EventSet(NamedTuple):
    """The training events of one kind in one channel."""

    points: Array  # events x parameters
    mean: Array  # by parameter
    scale: Array  # by parameter: 1 / standard deviation, or 0 for a constant
    labels: Array  # by event
    weights: Array  # by event


class SearchWorkspace(NamedTuple):
    """Buffers that one thread reuses across searches. Trials are scored on a sample of events."""

    use_gain_ratio: bool  # otherwise chi-square
    sample_indices: Array  # into the event set
    permutation: Array  # of the sample; its first entries are the current trial's centroids
    points: Array  # parameters x sample, standardized; float32 doubles the SIMD width
    class_offsets: Array  # by sampled event: the offset of its class's row in `contingency_table`
    weights: Array  # by sampled event
    distances: Array  # by sampled event: the squared distance to one centroid
    nearest_keys: Array  # by sampled event: minimum distance (high bits), centroid (low bits)
    contingency_table: Array  # classes x MAX_CENTROIDS, flattened
    class_weights: Array
    max_statistics: Array  # by centroid count: the largest statistic so far
    best_indices: Array  # the best trial's centroids, as indices into the event set
    best_score: Array  # one element


def make_search_workspace(
    event_count: int, parameter_count: int, class_count: int, use_gain_ratio: bool
) -> SearchWorkspace:
    """Allocate the buffers for samples of at most `event_count` events."""
    return SearchWorkspace(
        use_gain_ratio,
        sample_indices=np.empty(event_count, np.int64),
        permutation=np.empty(event_count, np.int64),
        points=np.empty((parameter_count, event_count), np.float32),
        class_offsets=np.empty(event_count, np.uint32),
        weights=np.empty(event_count),
        distances=np.empty(event_count, np.float32),
        nearest_keys=np.empty(event_count, np.int32),
        contingency_table=np.empty(class_count * MAX_CENTROIDS),
        class_weights=np.empty(class_count),
        max_statistics=np.empty(MAX_CENTROIDS + 1),
        best_indices=np.empty(MAX_CENTROIDS, np.int64),
        best_score=np.empty(1),
    )


def select_centroids(
    event_set: EventSet, workspace: SearchWorkspace, trial_count: int, rng: np.random.Generator
) -> Array:
    """Return the events whose regions best separate the classes, as centroids x parameters.

    The result is empty if the sample has a single class, or if every trial has an empty region.
    """
    sample_size = min(len(event_set.points), len(workspace.sample_indices))
    if _sample_events(event_set, workspace, rng.random(sample_size)) < 2:
        return event_set.points[:0]
    best_count, parameter_count = 0, len(event_set.scale)
    batch_size = 1 + _WORK_PER_KERNEL_CALL // (sample_size + len(workspace.contingency_table))
    for start in range(0, trial_count, batch_size):
        raise_if_cancelled()
        uniforms = rng.random((min(batch_size, trial_count - start), MAX_CENTROIDS + 1))
        best_count = _run_trials(workspace, sample_size, parameter_count, uniforms) or best_count
    return event_set.points[workspace.best_indices[:best_count]]


@kernel
def _sample_events(event_set: EventSet, workspace: SearchWorkspace, uniforms: Array) -> int:
    """Sample one event from each of `len(uniforms)` equal index ranges, and reset the scores.

    Return the number of classes in the sample.
    """
    sample_size, event_count, class_count = len(uniforms), len(event_set.points), 0
    for c in range(len(workspace.class_weights)):
        workspace.class_weights[c] = 0.0
    for i in range(sample_size):
        start, end = i * event_count // sample_size, (i + 1) * event_count // sample_size
        event = start + int(uniforms[i] * (end - start))
        label, weight = event_set.labels[event], event_set.weights[event]
        workspace.sample_indices[i], workspace.permutation[i] = event, i
        workspace.class_offsets[i], workspace.weights[i] = label * MAX_CENTROIDS, weight
        class_count += workspace.class_weights[label] == 0
        workspace.class_weights[label] += weight
        for p in range(len(event_set.scale)):
            deviation = event_set.points[event, p] - event_set.mean[p]
            workspace.points[p, i] = deviation * event_set.scale[p]
    for centroid_count in range(len(workspace.max_statistics)):
        workspace.max_statistics[centroid_count] = -np.inf
    workspace.best_score[0] = -np.inf
    return class_count


@kernel
def _run_trials(
    workspace: SearchWorkspace, sample_size: int, parameter_count: int, uniforms: Array
) -> int:
    """Run one trial for each row of `uniforms`.

    Return the centroid count of the best trial, or 0 if none exceeds `workspace.best_score`.
    """
    best_count = 0
    for trial in range(len(uniforms)):
        centroid_count = min(
            sample_size, 2 + int(uniforms[trial, MAX_CENTROIDS] * (MAX_CENTROIDS - 1))
        )
        for i in range(centroid_count):  # a partial Fisher-Yates shuffle
            j = i + int(uniforms[trial, i] * (sample_size - i))
            workspace.permutation[i], workspace.permutation[j] = (
                workspace.permutation[j],
                workspace.permutation[i],
            )
        _fill_contingency_table(workspace, sample_size, parameter_count, centroid_count)
        score = _compute_statistic(
            workspace.contingency_table,
            workspace.class_weights,
            centroid_count,
            workspace.use_gain_ratio,
        )
        if score <= workspace.max_statistics[centroid_count]:
            continue
        workspace.max_statistics[centroid_count] = score
        if not workspace.use_gain_ratio:
            degrees_of_freedom = (len(workspace.class_weights) - 1) * (centroid_count - 1)
            score = -compute_chi2_logsf(score, degrees_of_freedom)
        if score > workspace.best_score[0]:
            workspace.best_score[0], best_count = score, centroid_count
            for i in range(centroid_count):
                workspace.best_indices[i] = workspace.sample_indices[workspace.permutation[i]]
    return best_count


@inline
def _fill_contingency_table(
    workspace: SearchWorkspace, sample_size: int, parameter_count: int, centroid_count: int
) -> None:
    """Sum the sample's weights by class and nearest centroid. All loops but the last vectorize."""
    distances, keys = workspace.distances, workspace.nearest_keys
    table = workspace.contingency_table
    for i in range(sample_size):
        keys[i] = 2**31 - 1
    for centroid in range(centroid_count):
        for i in range(sample_size):
            distances[i] = 0.0
        for p in range(parameter_count):
            values = workspace.points[p]
            center = values[workspace.permutation[centroid]]
            for i in range(sample_size):
                distances[i] += (values[i] - center) * (values[i] - center)
        for i in range(sample_size):
            bits = np.float32(distances[i]).view(np.int32)
            keys[i] = min(keys[i], np.int32(bits & -MAX_CENTROIDS | centroid))
    for i in range(len(table)):
        table[i] = 0.0
    for i in range(sample_size):
        table_index = to_unsigned(workspace.class_offsets[i] + (keys[i] & (MAX_CENTROIDS - 1)))
        table[table_index] += workspace.weights[i]


@inline
def _xlogx(x: float) -> float:
    return x * math.log(x) if x > 0 else 0.0


@inner
def _compute_statistic(
    table: Array, class_weights: Array, region_count: int, use_gain_ratio: bool
) -> float:
    """Return the gain ratio or the chi-square statistic of a contingency table.

    Return -inf if a region is empty, which happens when two centroids coincide.
    """
    total_weight, joint_terms, region_terms = 0.0, 0.0, 0.0
    for region in range(region_count):
        region_weight, terms = 0.0, 0.0
        for c in range(len(class_weights)):
            weight = table[c * MAX_CENTROIDS + region]
            if weight > 0:
                region_weight += weight
                terms += _xlogx(weight) if use_gain_ratio else weight * weight / class_weights[c]
        if region_weight == 0:
            return -np.inf
        total_weight += region_weight
        joint_terms += terms if use_gain_ratio else terms / region_weight
        region_terms += _xlogx(region_weight) if use_gain_ratio else 0.0
    if not use_gain_ratio:
        return total_weight * (joint_terms - 1)
    split_information = _xlogx(total_weight) - region_terms
    for c in range(len(class_weights)):
        joint_terms -= _xlogx(class_weights[c])
    return (split_information + joint_terms) / split_information if split_information > 0 else 0.0


@kernel
def compute_chi2_logsf(statistic: float, degrees_of_freedom: int) -> float:
    """Return ln P(chi-square > `statistic`), which is finite even where P underflows."""
    if statistic <= 0:
        return 0.0
    a, x = degrees_of_freedom / 2, statistic / 2
    log_prefactor = a * math.log(x) - x - math.lgamma(a)
    if x < a + 1:  # the power series of the lower tail
        term = total = 1 / a
        while term > 1e-16 * total:
            a += 1
            term *= x / a
            total += term
        return math.log1p(-total * math.exp(log_prefactor))
    fraction = 0.0  # Legendre's continued fraction, evaluated backward
    for i in range(60 + int(3 * math.sqrt(a)), 0, -1):
        fraction = i * (i - a) / (x + 2 * i + 1 - a - fraction)
    return log_prefactor - math.log(x + 1 - a - fraction)


@inline
def _find_region(points: Array, event: int, centroids: Array, scale: Array) -> tuple[int, float]:
    """Return the index of the centroid nearest to `points[event]`, and (d2 / d1) squared."""
    region, nearest, second = 0, np.inf, np.inf
    for centroid in range(len(centroids)):
        distance = 0.0
        for p in range(len(scale)):
            distance += ((points[to_unsigned(event), p] - centroids[centroid, p]) * scale[p]) ** 2
        region = centroid if distance < nearest else region
        second = min(second, max(nearest, distance))
        nearest = min(nearest, distance)
    return region, min(second / nearest, _MAX_SQUARED_DISTANCE_RATIO) if second > nearest else 1.0


@kernel
def assign_regions(
    points: Array, centroids: Array, scale: Array, regions: Array, memberships: Array
) -> None:
    """Write each event's region index to `regions`, and its membership to `memberships`."""
    for event in range(len(points)):
        regions[event], ratio = _find_region(points, event, centroids, scale)
        memberships[event] = math.log(ratio) / 2


@kernel
def fill_max_memberships(
    points: Array, offsets: Array, centroids: Array, scale: Array, out: Array
) -> None:
    """Write each series' maximum membership of each region to `out` (regions x series, zeroed)."""
    for series in range(len(offsets) - 1):
        for event in range(offsets[series], offsets[series + 1]):
            region, ratio = _find_region(points, event, centroids, scale)
            out[to_unsigned(region), series] = max(out[to_unsigned(region), series], ratio)
        for region in range(len(out)):
            if out[region, series]:
                out[region, series] = math.log(out[region, series]) / 2
