"""Sort a node's rows by one feature.

A *sorted index* is a range of int64 values: a header (the feature and the key count), then the
keys `rank << ROW_BITS | row` in ascending order. Rows of rank 0 are omitted: their weight is the
remainder of the node's weight, and in a sparse feature they are the majority. The key count also
serves as a sentinel key of rank 0 before the first key.
"""

from onetrunk.engine.exact.ranked_dataset import RankedDataset
from onetrunk.engine.jit.decorators import inline, inner, to_unsigned
from onetrunk.engine.jit.row_packing import ROW_BITS, ROW_MASK
from onetrunk.utils.typing import Array, Int64Array, UInt8Array, UInt32Array

HEADER_LENGTH = 2
RADIX_BITS = 11
_MAX_FILTER_RATIO = 10  # dataset rows per node row, below which filtering is faster than sorting
_MAX_QUADRATIC_SORT_LENGTH = 40  # Up to this length, comparing all pairs is faster than radix sort.

FIRST_CHILD, SECOND_CHILD = 1, 2  # bit flags for the children that receive a row


@inner
def sort_keys(keys: Int64Array, buffer: Int64Array, radix_counts: Int64Array) -> None:
    """Sort distinct `keys` by rank, in place."""
    n = len(keys)
    if n <= _MAX_QUADRATIC_SORT_LENGTH:
        for i in range(n):
            buffer[i] = keys[i]
        for i in range(n):
            key, position = buffer[i], 0
            for j in range(n):
                position += buffer[j] < key
            keys[to_unsigned(position)] = key
        return
    low = high = keys[0]
    for i in range(n):
        low, high = min(low, keys[i]), max(high, keys[i])
    low &= ~ROW_MASK
    rank_bits, max_digit_bits = 0, 6
    while (high - low) >> (ROW_BITS + rank_bits):
        rank_bits += 1
    while max_digit_bits < RADIX_BITS and (1 << max_digit_bits) < 2 * n:
        max_digit_bits += 1
    pass_count = (rank_bits + max_digit_bits - 1) // max_digit_bits
    source, destination = keys, buffer[:n]
    for pass_index in range(pass_count):
        digit_bits = (rank_bits + pass_count - 1) // pass_count
        shift, mask = ROW_BITS + pass_index * digit_bits, (1 << digit_bits) - 1
        for digit in range(mask + 1):
            radix_counts[digit] = 0
        for i in range(n):
            radix_counts[to_unsigned(((source[i] - low) >> shift) & mask)] += 1
        position = 0
        for digit in range(mask + 1):
            radix_counts[digit], position = position, position + radix_counts[digit]
        for i in range(n):
            digit = to_unsigned(((source[i] - low) >> shift) & mask)
            destination[to_unsigned(radix_counts[digit])] = source[i]
            radix_counts[digit] += 1
        source, destination = destination, source
    if pass_count % 2:
        for i in range(n):
            keys[i] = buffer[i]


@inline
def build_index_by_sorting(
    feature: int,
    ranks: UInt32Array,
    rows: UInt32Array,
    out: Int64Array,
    buffer: Int64Array,
    radix_counts: Int64Array,
) -> None:
    """Write the sorted index of `rows`, by the `ranks` of `feature`, at the start of `out`."""
    end = HEADER_LENGTH
    for i in range(len(rows)):
        rank = int(ranks[rows[i]])
        out[to_unsigned(end)] = rank << ROW_BITS | rows[i]
        end += rank != 0
    out[0], out[1] = feature, end - HEADER_LENGTH
    sort_keys(out[HEADER_LENGTH:end], buffer, radix_counts)


@inline
def should_filter_presorted(dataset: RankedDataset, feature: int, rows: UInt32Array) -> bool:
    """Return whether `build_index_by_filtering` is faster than sorting `rows`."""
    return (
        dataset.features[feature].is_presorted
        and _MAX_FILTER_RATIO * len(rows) > dataset.ranks.shape[1]
    )


@inner
def build_index_by_filtering(
    dataset: RankedDataset, feature: int, row_mask: Array, out: Int64Array
) -> None:
    """Write the sorted index of the rows in `row_mask`, from the presorted order of `feature`."""
    order = dataset.sort_orders[feature][dataset.features[feature].zero_rank_count :]
    rank, end = 0, HEADER_LENGTH
    for i in range(len(order)):
        row = int(order[i]) >> 1
        rank += int(order[i]) & 1
        out[to_unsigned(end)] = rank << ROW_BITS | row
        end += row_mask[row]
    out[0], out[1] = feature, end - HEADER_LENGTH


@inline
def find_index_offsets(indices: Int64Array, start: int, end: int, offsets: Int64Array) -> None:
    """Set `offsets` to the start of each feature's sorted index in `indices[start:end]`, or -1."""
    for feature in range(len(offsets)):
        offsets[feature] = -1
    while start < end:
        offsets[to_unsigned(indices[to_unsigned(start)])] = start
        start += HEADER_LENGTH + indices[to_unsigned(start + 1)]


@inner
def partition_sorted_indices(
    indices: Int64Array, start: int, end: int, child_flags: UInt8Array
) -> tuple[int, int]:
    """Partition the sorted indices in `indices[start:end]` between two children.

    The first child's are written from `start` and the second child's from `end`. Returns the end
    of each child's range.
    """
    first, second, source = start, end, start
    while source < end:
        feature, length = indices[to_unsigned(source)], indices[to_unsigned(source + 1)]
        keys = indices[source + HEADER_LENGTH : source + HEADER_LENGTH + length]
        first_header, second_header = first, second
        first += HEADER_LENGTH
        second += HEADER_LENGTH
        for i in range(len(keys)):
            key = keys[i]
            flags = child_flags[key & ROW_MASK]
            indices[to_unsigned(first)] = indices[to_unsigned(second)] = key
            first += flags & FIRST_CHILD
            second += flags >> 1
        indices[to_unsigned(first_header)] = indices[to_unsigned(second_header)] = feature
        indices[to_unsigned(first_header + 1)] = first - first_header - HEADER_LENGTH
        indices[to_unsigned(second_header + 1)] = second - second_header - HEADER_LENGTH
        source += HEADER_LENGTH + length
    return first, second
