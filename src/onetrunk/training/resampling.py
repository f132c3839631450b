"""Draw the resamples that consolidated trees and ensembles are fitted on."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from onetrunk.data.schema import format_category
from onetrunk.data.targets import ClassTarget, EncodedTargets
from onetrunk.exceptions import DataError, ParameterError
from onetrunk.training.timing import record_elapsed_time
from onetrunk.utils.typing import Array

_FALLBACK_FRACTION = 0.75  # used where drawing all rows would make all resamples equal
_MIN_CLASS_FRACTION = 0.02  # a rarer class is oversampled to this fraction of the rows
_MIN_RESAMPLE_COUNT = 3  # when the count follows from the coverage
_MAX_COUNT_BYTES = 8e9  # resamples x rows, one byte each


class Resamples(NamedTuple):
    """The resamples of one fit."""

    counts: Array  # resamples x training rows: the multiplicity of each row
    metrics: dict[str, float]  # by Weka's names

    def expand_to_input_rows(self, targets: EncodedTargets) -> Array:
        """Return the counts as resamples x input rows, with 0 for the rows not trained on."""
        counts = np.zeros((len(self.counts), targets.input_row_count), np.int32)
        counts[:, targets.row_indices] = self.counts
        return counts


@dataclass(frozen=True)
class ResamplingScheme:
    """Each resample draws `draw_sizes[i]` rows from `strata[i]`: one class, or all rows."""

    strata: list[Array]  # row indices
    pool_sizes: Array  # the size of each stratum, after a rare class is oversampled
    draw_sizes: Array
    replace: bool

    def compute_resample_count(self, coverage: float) -> int:
        """Return the resample count that draws the fraction `coverage` of every stratum."""
        rate = float((self.draw_sizes / self.pool_sizes).min())
        if rate >= 1 and not self.replace:
            return _MIN_RESAMPLE_COUNT
        log_miss_probability = -rate if self.replace else math.log(1 - rate)
        return max(_MIN_RESAMPLE_COUNT, math.ceil(math.log(1 - coverage) / log_miss_probability))

    def compute_coverage(self, resample_count: int) -> float:
        """Return the expected fraction of the rows that are in at least one resample."""
        rates = self.draw_sizes / self.pool_sizes
        miss_probabilities = (
            np.exp(-rates * resample_count) if self.replace else (1 - rates) ** resample_count
        )
        return float(np.average(1 - miss_probabilities, weights=self.pool_sizes))

    def draw_counts(self, resample_count: int, rng: np.random.Generator) -> Array:
        """Return the multiplicity of each row in each resample, resamples x rows."""
        row_count = sum(map(len, self.strata))
        if resample_count * row_count > _MAX_COUNT_BYTES:
            raise ParameterError(
                f"{resample_count:,} resamples of {row_count:,} rows need more than "
                f"{_MAX_COUNT_BYTES / 1e9:g} GB: lower n_estimators"
            )
        pools = [
            np.concatenate([rows, rng.choice(rows, pool_size - len(rows))])
            for rows, pool_size in zip(self.strata, self.pool_sizes, strict=True)
        ]
        resample_counts = np.zeros((resample_count, row_count), np.uint8)
        for index in range(resample_count):
            drawn_rows = [
                rng.choice(pool, draw_size, self.replace, shuffle=False)
                for pool, draw_size in zip(pools, self.draw_sizes, strict=True)
            ]
            counts = np.bincount(np.concatenate(drawn_rows), minlength=row_count)
            if counts.max() > np.iinfo(resample_counts.dtype).max:
                resample_counts = resample_counts.astype(np.uint32)
            resample_counts[index] = counts
        return resample_counts


def draw_resamples(
    scheme: ResamplingScheme,
    resample_count: int | None,
    rng: np.random.Generator,
    coverage: float = 0.0,
) -> Resamples:
    """Draw `resample_count` resamples or, if that is None, enough to reach `coverage`."""
    metrics: dict[str, float] = {}
    count = resample_count or scheme.compute_resample_count(coverage)
    with record_elapsed_time(metrics, "ElapsedTimeResampling"):
        counts = scheme.draw_counts(count, rng)
    metrics["NumberSamplesByCoverage"] = 0 if resample_count else count
    metrics["TrueCoverage"] = scheme.compute_coverage(count)
    return Resamples(counts, metrics)


def validate_resamples(samples: Any, targets: EncodedTargets) -> Resamples:
    """Validate the `samples` argument of `fit`, and restrict it to the training rows."""
    metrics: dict[str, float] = {}
    with record_elapsed_time(metrics, "ElapsedTimeResampling"):
        counts, row_count = np.asarray(samples), targets.input_row_count
        if counts.ndim != 2 or counts.shape[1] != row_count or not len(counts):
            raise DataError(
                f"samples must have shape (n_resamples, {row_count}), not {counts.shape}"
            )
        if counts.dtype.kind not in "biuf" or not ((counts >= 0) & (counts < 2**31)).all():
            raise DataError("samples must contain counts from 0 to 2**31 - 1")
        if len(targets.row_indices) < row_count:
            counts = counts[:, targets.row_indices]
        if not (has_rows := counts.any(axis=1)).all():
            raise DataError(
                f"samples[{has_rows.argmin()}] has no row with a target and a positive weight"
            )
    metrics["NumberSamplesByCoverage"] = 0
    metrics["TrueCoverage"] = float(counts.any(axis=0).mean())
    return Resamples(counts, metrics)


def create_uniform_scheme(
    row_count: int, sample_size: str | float, replace: bool | None
) -> ResamplingScheme:
    """Return the scheme that draws from all rows, regardless of their targets."""
    fraction, replace = _resolve_sample_size(sample_size, replace)
    draw_size = max(_floor(fraction * row_count), int(row_count == 1))
    _validate_draw_size(draw_size, sample_size)
    strata = [np.arange(row_count)]
    return ResamplingScheme(strata, np.array([row_count]), np.array([draw_size]), replace)


def create_class_scheme(
    target: ClassTarget,
    class_mix: str | float,
    sample_size: str | float,
    replace: bool | None,
    min_samples_leaf: float,
) -> ResamplingScheme:
    """Return the scheme whose resamples have the class distribution `class_mix`."""
    labels = target.labels
    if class_mix == "free":
        return create_uniform_scheme(len(labels), sample_size, replace)
    class_indices, class_sizes = np.unique_counts(labels)
    if len(class_indices) == 1:
        return create_uniform_scheme(len(labels), "max", True)
    strata = np.split(np.argsort(labels, kind="stable"), np.cumsum(class_sizes)[:-1])
    if class_mix == "stratified":
        fraction, replace = _resolve_sample_size(sample_size, replace)
        _validate_draw_size(_floor(fraction * len(labels)), sample_size)
        draw_sizes = _compute_stratified_sizes(class_sizes, fraction)
        return ResamplingScheme(strata, class_sizes, draw_sizes, replace)

    if replace:
        raise ParameterError(
            f"replace=True requires class_mix='free' or 'stratified'; got class_mix={class_mix!r}"
        )
    minority_fraction = 0.5 if isinstance(class_mix, str) else class_mix
    if len(class_sizes) > 2 and minority_fraction != 0.5:
        raise ParameterError(
            f"class_mix={class_mix!r} requires two classes, and the target has {len(class_sizes)}: "
            "use 'free', 'stratified' or 'balanced'"
        )
    min_pool_size = math.ceil(max(_MIN_CLASS_FRACTION * len(labels), min_samples_leaf) - 1e-9)
    pool_sizes = np.maximum(class_sizes, min_pool_size)
    draw_sizes = _compute_rebalanced_sizes(class_sizes, pool_sizes, minority_fraction, sample_size)
    for index, draw_size, pool_size in zip(class_indices, draw_sizes, pool_sizes, strict=True):
        if not 0 < draw_size <= pool_size:
            raise ParameterError(
                f"class_mix={class_mix!r} and sample_size={sample_size!r} require {draw_size} rows "
                f"of class {format_category(target.column.categories[index])!r}, "
                f"which has {pool_size}"
            )
    return ResamplingScheme(strata, pool_sizes, draw_sizes, False)


def _floor(number: float) -> int:
    return math.floor(number + 1e-9)


def round_half_up(number: float) -> int:
    """Round `number` to the nearest integer, and halves upward, within a tolerance."""
    return _floor(number + 0.5)


def _resolve_sample_size(sample_size: str | float, replace: bool | None) -> tuple[float, bool]:
    """Return the row fraction and `replace` of a scheme that keeps the class distribution."""
    if sample_size == "minority":
        raise ParameterError(
            "sample_size='minority' requires class_mix='balanced' or a numeric class_mix"
        )
    fraction = 1.0 if isinstance(sample_size, str) else sample_size
    replace = replace in (None, True)
    return _FALLBACK_FRACTION if fraction == 1 and not replace else fraction, replace


def _validate_draw_size(draw_size: int, sample_size: str | float) -> None:
    if draw_size < 1:
        raise ParameterError(f"sample_size={sample_size!r} gives resamples with no rows")


def _compute_stratified_sizes(class_sizes: Array, fraction: float) -> Array:
    """Return the draw size of each class. The smallest, then the largest, absorbs the rounding."""
    draw_sizes = np.array([round_half_up(fraction * size) for size in class_sizes])
    total = _floor(fraction * class_sizes.sum())
    for class_index in (class_sizes.argmin(), class_sizes.argmax()):
        draw_sizes[class_index] += total - draw_sizes.sum()
        draw_sizes = np.clip(draw_sizes, 1, class_sizes)
    return draw_sizes


def _compute_rebalanced_sizes(
    class_sizes: Array, pool_sizes: Array, minority_fraction: float, sample_size: str | float
) -> Array:
    """Return the draw size of each class, such that the rarest has `minority_fraction`."""
    minority_index, majority_fraction = int(class_sizes.argmin()), 1 - minority_fraction
    minority_size = int(pool_sizes[minority_index])
    majority_size = int(pool_sizes[minority_index - 1])

    def compute_draw_sizes(size: str | float, total: int) -> Array:
        if len(class_sizes) > 2:
            fraction = {"max": 1.0, "minority": 0.5}[size] if isinstance(size, str) else size
            return np.full(len(class_sizes), _floor(fraction * minority_size))
        if size != "max":
            minority_draw = round_half_up(minority_fraction * total)
            majority_draw = total - minority_draw
        elif minority_fraction > class_sizes[minority_index] / class_sizes.sum():
            minority_draw = minority_size
            majority_draw = round_half_up(minority_size * majority_fraction / minority_fraction)
        else:
            minority_draw = round_half_up(majority_size * minority_fraction / majority_fraction)
            majority_draw = majority_size
        return np.roll([minority_draw, majority_draw], minority_index)

    is_named_size = isinstance(sample_size, str)
    total = minority_size if is_named_size else _floor(sample_size * class_sizes.sum())
    draw_sizes = compute_draw_sizes(sample_size, total)
    if (draw_sizes == pool_sizes).all() or total == pool_sizes.sum():
        return compute_draw_sizes(_FALLBACK_FRACTION, _floor(_FALLBACK_FRACTION * pool_sizes.sum()))
    return draw_sizes
