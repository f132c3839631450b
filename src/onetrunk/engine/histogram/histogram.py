"""Sum the derivatives of the loss by bin.

Derivatives have shape (outputs, rows) and histograms (outputs, bins). Both are complex128: the
real part is the negative gradient and the imaginary part the Hessian, so one add updates both.
Rows are given as ascending uint32 indices.
"""

import numpy as np

from onetrunk.engine.jit.decorators import inner, kernel
from onetrunk.utils.typing import Array


@inner
def fill_histogram(bins: Array, rows: Array, derivatives: Array, histogram: Array) -> None:
    """Overwrite `histogram` with the sums over `rows`. `bins` is one feature's, by row."""
    for output in range(len(derivatives)):
        sums, by_row = histogram[output], derivatives[output]
        for index in range(len(sums)):
            sums[index] = 0
        for row in rows:
            sums[bins[row]] += by_row[row]


@kernel
def _fill_histogram(bins: Array, rows: Array, derivatives: Array, histogram: Array) -> None:
    fill_histogram(bins, rows, derivatives, histogram)


def build_histogram(bins: Array, bin_count: int, rows: Array, derivatives: Array) -> Array:
    """Return the histogram of one feature over `rows`."""
    histogram = np.empty((len(derivatives), bin_count), np.complex128)
    _fill_histogram(bins, rows, derivatives, histogram)
    return histogram


@kernel
def _filter_rows(bins: Array, mask: Array, rows: Array, selected: Array) -> int:
    count = 0
    for row in rows:
        selected[count] = row
        count += mask[bins[row]]
    return count


def filter_rows(bins: Array, mask: Array, rows: Array) -> Array:
    """Return the `rows` whose bin is set in `mask`."""
    selected = np.empty(len(rows), np.uint32)
    return selected[: _filter_rows(bins, mask, rows, selected)]


@kernel
def move_effect(
    bins: Array,
    rows: Array,
    effect: Array,
    target: Array,
    step: float,
    max_change: float,
    scores: Array,
    derivatives: Array,
    curvature: float,
) -> float:
    """Move `effect` (outputs, bins) a `step` toward `target`, and return the largest change.

    `target` receives the changes, each at most `max_change`. They are added to `scores`, and the
    gradients are updated to first order, with the Hessians multiplied by `curvature`.
    """
    largest = 0.0
    for output in range(len(effect)):
        changes, by_row, output_scores = target[output], derivatives[output], scores[output]
        for index in range(len(changes)):
            change = step * (changes[index] - effect[output, index])
            changes[index] = min(max(change, -max_change), max_change)
            effect[output, index] += changes[index]
            largest = max(largest, abs(changes[index]))
        for row in rows:
            change, derivative = changes[bins[row]], by_row[row]
            output_scores[row] += change
            gradient = derivative.real - curvature * derivative.imag * change
            by_row[row] = complex(gradient, derivative.imag)
    return largest
