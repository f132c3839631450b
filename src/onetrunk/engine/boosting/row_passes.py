"""The passes over a shard's rows: derivatives, quantization, histograms and partitioning."""

from typing import Any

import numpy as np

from onetrunk.engine.boosting.state import BoostingState, KernelParams
from onetrunk.engine.boosting.tree_format import NO_MASK, TILE_ROWS
from onetrunk.engine.histogram.derivatives import fill_derivatives
from onetrunk.engine.jit.decorators import inline, inner, to_unsigned
from onetrunk.utils.typing import Array, Record


@inline
def hash_to_unit(key: int) -> float:
    """Return a pseudorandom number in [0, 1) for an integer, the same on every thread."""
    bits = np.uint32(key ^ key >> 32)
    bits = np.uint32((bits ^ bits >> 16) * 0x7FEB352D)
    bits = np.uint32((bits ^ bits >> 15) * 0x846CA68B)
    return np.int32((bits ^ bits >> 16) >> 1) * 2.0**-31


@inner
def update_derivatives(
    state: BoostingState, params: KernelParams, thread: int, start: int, end: int
) -> None:
    """Compute the weighted derivatives of the rows from `start` to `end`, and their tiles' sums."""
    tile = state.tile_derivatives[thread]
    for first in range(start, end, TILE_ROWS):
        fill_derivatives(
            params.loss, params.quantile, state.y, state.scores, first, tile[0], tile[1]
        )
        weights = state.weights[first : min(end, first + TILE_ROWS)]
        for output in range(len(state.y)):
            for part in range(2):
                source, target = tile[part, output], state.derivatives[output, part, first:]
                for row in range(len(weights)):
                    target[row] = source[row] * weights[row]
                state.tile_sums[output, part, first // TILE_ROWS] = _sum_magnitudes(
                    target[: len(weights)]
                )


@inline
def _sum_magnitudes(values: Array) -> Any:
    """Four independent sums hide the latency of an addition."""
    a = b = c = d = np.float32(0)
    quarter = len(values) // 4
    for index in range(quarter):
        a, b = a + abs(values[4 * index]), b + abs(values[4 * index + 1])
        c, d = c + abs(values[4 * index + 2]), d + abs(values[4 * index + 3])
    for value in values[4 * quarter :]:
        a += abs(value)
    return a + b + c + d


@inner
def sample_rows(state: BoostingState, fraction: float, key: int, start: int, end: int) -> int:
    """List the shard's sampled training rows from `rows[start]` on, and return their number."""
    rows, weights, count = state.rows[start:], state.weights[start:end], 0
    for row in range(len(weights)):
        rows[to_unsigned(count)] = start + row
        count += (weights[row] > 0) & (fraction == 1 or hash_to_unit(key + start + row) < fraction)
    return count


@inner
def quantize(
    state: BoostingState,
    output: int,
    gradient_scale: float,
    hessian_scale: float,
    start: int,
    end: int,
) -> None:
    """Pack each row's derivatives in one word. Every row gets a positive Hessian."""
    gradients, hessians = state.derivatives[output, 0, start:], state.derivatives[output, 1, start:]
    packed, g_scale, h_scale = (
        state.packed[start:end],
        np.float32(gradient_scale),
        np.float32(hessian_scale),
    )
    for row in range(len(packed)):
        gradient = np.int32(np.rint(gradients[row] * g_scale))
        hessian: Any = np.int32(np.rint(hessians[row] * h_scale))
        packed[row] = (np.int64(gradient) << 32) + max(hessian, 1)


@inner
def fill_histograms(state: BoostingState, thread: int, rows: Array, histogram: Array) -> int:
    """Sum `rows` into the histograms of all features, and return their packed total."""
    for index in range(len(histogram)):
        histogram[index] = 0
    bins, features, buffer, total = state.bins, state.features, state.tile_packed[thread], 0
    last = len(features) - 1
    for start in range(0, len(rows), len(buffer)):
        tile = rows[start : start + len(buffer)]
        for index in range(len(tile)):
            buffer[index] = state.packed[tile[index]]
            total += buffer[index]
        # Four features share each load of a row and of its derivatives.
        for f in range(0, last - 2, 4):
            bins_0, bins_1, bins_2, bins_3 = bins[f], bins[f + 1], bins[f + 2], bins[f + 3]
            sums_0, sums_1 = histogram[features[f].offset :], histogram[features[f + 1].offset :]
            sums_2, sums_3 = (
                histogram[features[f + 2].offset :],
                histogram[features[f + 3].offset :],
            )
            for index in range(len(tile)):
                row, value = tile[index], buffer[index]
                bin_0, bin_1, bin_2, bin_3 = bins_0[row], bins_1[row], bins_2[row], bins_3[row]
                sums_0[bin_0] += value
                sums_1[bin_1] += value
                sums_2[bin_2] += value
                sums_3[bin_3] += value
        for f in range(len(features) & ~3, len(features)):
            bins_0, sums_0 = bins[f], histogram[features[f].offset :]
            for index in range(len(tile)):
                sums_0[bins_0[tile[index]]] += buffer[index]
    return total


@inner
def partition_rows(bins: Array, split: Record, mask: Array, rows: Array, spare: Array) -> int:
    """Put the `rows` that stay before those that move, in order, and return how many stay."""
    stay_count: Any = 0
    move_count: Any = 0
    first, width = split.first_bin, np.uint8(split.last_bin - split.first_bin)
    is_range = split.mask == NO_MASK
    for row in rows:
        moves = np.uint8(bins[row] - first) <= width if is_range else mask[bins[row]]
        rows[to_unsigned(stay_count)] = spare[to_unsigned(move_count)] = row
        move_count += moves
        stay_count += 1 - moves
    moved = rows[stay_count:]
    for index in range(move_count):
        moved[index] = spare[index]
    return stay_count
