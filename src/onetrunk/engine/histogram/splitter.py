"""Find the subset of a feature's bins in which a constant effect gains the most."""

import math

import numpy as np

from onetrunk.engine.histogram.histogram import fill_histogram
from onetrunk.engine.jit.decorators import inner, kernel
from onetrunk.utils.typing import Array

_RIDGE = 1.0  # added to Hessians, so that a few rows give no gain


def find_best_subsets(
    bins: Array,
    shapes: Array,
    features: Array,
    rows: Array,
    derivatives: Array,
    is_split: bool = False,
) -> tuple[Array, Array]:
    """Return the gain in nats of each of `features`, and the mask of its best bins.

    `shapes` holds the numbers of ranges and of bins of all features. A subset of ranges is one
    side of a threshold. The gain counts the subset alone, or with `is_split` its complement too.
    """
    width = int(shapes[features, 1].max())
    gains, masks = np.empty(len(features)), np.zeros((len(features), width), np.bool_)
    histogram = np.empty((len(derivatives), width), np.complex128)
    order, scratch = np.empty(width, np.int64), np.empty(width + 1)
    _find_best_subsets(
        bins, shapes, features, rows, derivatives, is_split, histogram, order, scratch, gains, masks
    )
    return gains, masks


@inner
def _order_categories(histogram: Array, keys: Array, order: Array) -> int:
    """Sort the nonempty bins by their effect on the output that varies most. Return their count."""
    best_output, best_gain = 0, -1.0
    for output in range(len(histogram)):
        gain = 0.0
        for cell in histogram[output]:
            gain += cell.real * cell.real / (cell.imag + _RIDGE)
        if gain > best_gain:
            best_output, best_gain = output, gain
    count = 0
    for index in range(histogram.shape[1]):
        cell = histogram[best_output, index]
        if cell.imag > 0:
            key, position = cell.real / (cell.imag + 5 * _RIDGE), count
            while position and keys[position - 1] > key:
                keys[position], order[position] = keys[position - 1], order[position - 1]
                position -= 1
            keys[position], order[position] = key, index
            count += 1
    return count


@inner
def _add_gains(cells: Array, order: Array, start: complex, is_split: bool, gains: Array) -> None:
    """Add to `gains[i]` that of the bins `order[:i]` together with `start`."""
    total = 0j
    for cell in cells:
        total += cell
    subset = start
    for index in range(len(order) + 1):
        rest = total - subset
        gain = subset.real * subset.real / (subset.imag + _RIDGE)
        if is_split:
            gain += rest.real * rest.real / (abs(rest.imag) + _RIDGE)
        gains[index] += gain / 2
        if index < len(order):
            subset += cells[order[index]]


@inner
def _find_best_subset(
    histogram: Array, range_count: int, is_split: bool, order: Array, gains: Array, mask: Array
) -> float:
    bin_count, count, has_extras = histogram.shape[1], range_count, False
    if range_count:
        for index in range(range_count):
            order[index] = index
        for index in range(range_count, bin_count):
            has_extras |= histogram[0, index].imag > 0
    else:
        count = _order_categories(histogram, gains, order)
    best_gain = 0.0
    for _ in range(2):  # prefixes, then suffixes
        for with_extras in range(1 + has_extras):
            for index in range(count + 1):
                gains[index] = 0.0
            for cells in histogram:
                start = 0j
                for index in range(range_count, bin_count if with_extras else 0):
                    start += cells[index]
                _add_gains(cells, order[:count], start, is_split, gains)
            best_length, penalty = -1, 0.0
            for length in range(1 - with_extras, count + (has_extras and not with_extras)):
                if not range_count and length > 1:  # the log of the number of such subsets
                    penalty += math.log((count - length + 1) / length)
                if gains[length] - penalty > best_gain:
                    best_length, best_gain = length, gains[length] - penalty
            if best_length >= 0:
                for index in range(bin_count):
                    mask[index] = with_extras and index >= range_count
                for index in order[:best_length]:
                    mask[index] = True
        for index in range(count // 2):
            order[index], order[count - 1 - index] = order[count - 1 - index], order[index]
    return best_gain


@kernel
def _find_best_subsets(
    bins: Array,
    shapes: Array,
    features: Array,
    rows: Array,
    derivatives: Array,
    is_split: bool,
    histogram: Array,
    order: Array,
    scratch: Array,
    gains: Array,
    masks: Array,
) -> None:
    for index, feature in enumerate(features):
        part = histogram[:, : shapes[feature, 1]]
        fill_histogram(bins[feature], rows, derivatives, part)
        range_count = shapes[feature, 0]
        gains[index] = _find_best_subset(part, range_count, is_split, order, scratch, masks[index])
