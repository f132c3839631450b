"""Add up the scores of the scorecard lines that each row matches.

A line with one condition is folded into a lookup table by bin. Each other line is one bit: a bin
clears the bits of the lines that it fails, and the bits that remain are the row's matches.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from onetrunk.engine.histogram.binning import FeatureBins
from onetrunk.engine.jit.decorators import inline, kernel, to_unsigned
from onetrunk.engine.jit.intrinsics import count_bits
from onetrunk.parallel.worker_pool import WorkerPool
from onetrunk.utils.typing import Array

_TILE_ROWS = 256  # their bins and bits stay in the L1 cache
_BATCH_ROWS = 1 << 15
_FEATURE = np.dtype(
    [
        ("column", "i8"),
        ("first_bin", "i8"),  # in `bin_scores` and `bin_bits`
        ("missing_bin", "i8"),
        ("start", "i8"),  # of the thresholds in `edges`; the special values follow them
        ("range_count", "i8"),  # 0 for categories
        ("has_bits", "i8"),
    ]
)


class PackedLines(NamedTuple):
    """A scorecard in the layout that the kernel reads."""

    features: Array  # _FEATURE
    edges: Array
    bin_scores: Array  # (outputs, bins of all features)
    bin_bits: Array  # (words, bins of all features), int64
    bit_scores: Array  # (outputs, bits)
    intercept: Array


def pack_lines(
    feature_bins: Mapping[int, FeatureBins],
    masks: Sequence[Mapping[int, Array]],
    scores: Sequence[Array],
    intercept: Array,
) -> PackedLines:
    """Pack lines, each given by its `scores` and by the mask of its bins in each column."""
    compound = [index for index, line in enumerate(masks) if len(line) > 1]
    bit_columns = {column for index in compound for column in masks[index]}
    records, edges, spans, total = [], list[float](), dict[int, slice](), 0
    for column, bins in feature_bins.items():
        has_bits = column in bit_columns
        records.append((column, total, bins.bin_count - 1, len(edges), bins.range_count, has_bits))
        edges += [] if bins.thresholds is None else [*bins.thresholds, *bins.values]
        spans[column], total = slice(total, total + bins.bin_count), total + bins.bin_count
    bin_scores = np.zeros((len(intercept), total))
    for line, line_scores in zip(masks, scores, strict=True):
        for column, mask in line.items() if len(line) == 1 else ():
            bin_scores[:, spans[column]] += np.outer(line_scores, mask)
    bit_count = -(-len(compound) // 64) * 64
    flags, bit_scores = np.zeros((total, bit_count), bool), np.zeros((len(intercept), bit_count))
    for bit, index in enumerate(compound):
        flags[:, bit], bit_scores[:, bit] = True, scores[index]
        for column, mask in masks[index].items():
            flags[spans[column], bit] = mask
    bin_bits = np.packbits(flags, axis=1, bitorder="little").view(np.int64).T.copy()
    features = np.array(records, _FEATURE)
    return PackedLines(
        features, np.array(edges), bin_scores, bin_bits, bit_scores, intercept.copy()
    )


def sum_line_scores(lines: PackedLines, X_encoded: Array, workers: WorkerPool) -> Array:
    """Return the raw scores of the rows, (rows, outputs)."""
    row_count, column_count = X_encoded.shape
    is_column_major = X_encoded.flags.f_contiguous
    # One flat, read-only type serves every memory layout, so the kernel compiles once.
    flat = X_encoded.ravel("F" if is_column_major else "C")
    flat.flags.writeable = False
    row_stride, column_stride = (1, row_count) if is_column_major else (column_count, 1)
    totals = np.empty((row_count, len(lines.intercept)))

    def sum_batch(start: int) -> None:
        _sum_line_scores(
            lines,
            flat[start * row_stride :],
            row_stride,
            column_stride,
            totals[start : start + _BATCH_ROWS],
            np.empty((1 + len(lines.intercept), _TILE_ROWS)),
            np.empty((1 + len(lines.bin_bits), _TILE_ROWS), np.int64),
        )

    work = row_count * len(lines.features)
    workers.map_threads(sum_batch, range(0, row_count, _BATCH_ROWS), work)
    return totals


@inline
def _assign_bins(lines: PackedLines, index: int, values: Array, bins: Array) -> None:
    """Bin one feature's values. Counting the thresholds below a value is a vectorized loop."""
    feature = lines.features[index]
    range_count, missing_bin = feature.range_count, feature.missing_bin
    if not range_count:
        for row in range(len(values)):
            bins[row] = np.int32(values[row] if values[row] < missing_bin else missing_bin)
        return
    for row in range(len(values)):
        bins[row] = missing_bin if np.isnan(values[row]) else 0
    for position in range(missing_bin - 1):
        edge = lines.edges[feature.start + position]
        if position < range_count - 1:
            for row in range(len(values)):
                bins[row] += values[row] > edge
        else:
            for row in range(len(values)):
                bins[row] = position + 1 if values[row] == edge else bins[row]


@kernel
def _sum_line_scores(
    lines: PackedLines,
    flat: Array,
    row_stride: int,
    column_stride: int,
    totals: Array,
    float_buffers: Array,
    integer_buffers: Array,
) -> None:
    output_count, word_count = len(lines.intercept), len(lines.bin_bits)
    values, sums = float_buffers[0], float_buffers[1:]
    bins, matches = integer_buffers[0], integer_buffers[1:]
    for start in range(0, len(totals), _TILE_ROWS):
        count = min(_TILE_ROWS, len(totals) - start)
        for output in range(output_count):
            for row in range(count):
                sums[output, row] = lines.intercept[output]
        for word in range(word_count):
            for row in range(count):
                matches[word, row] = -1
        for index, feature in enumerate(lines.features):
            source = flat[start * row_stride + feature.column * column_stride :]
            for row in range(count):
                values[row] = source[to_unsigned(row * row_stride)]
            _assign_bins(lines, index, values[:count], bins)
            for output in range(output_count):
                table, output_sums = lines.bin_scores[output, feature.first_bin :], sums[output]
                for row in range(count):
                    output_sums[row] += table[to_unsigned(bins[row])]
            for word in range(word_count * feature.has_bits):
                bit_table, word_matches = lines.bin_bits[word, feature.first_bin :], matches[word]
                for row in range(count):
                    word_matches[row] &= bit_table[to_unsigned(bins[row])]
        for output in range(output_count):
            for row in range(count):
                total = sums[output, row]
                for word in range(word_count):
                    bits = matches[word, row]
                    while bits:
                        bit = 64 * word + count_bits(~bits & (bits - 1))
                        total += lines.bit_scores[output, to_unsigned(bit)]
                        bits &= bits - 1
                totals[start + row, output] = total
