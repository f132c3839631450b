"""Index a feature with few distinct values without sorting, from a histogram by rank and class.

The resulting sorted index has one key for each rank. In place of a row, the key holds the offset of
that rank's bins in `CountBuffers.histogram`.
"""

from onetrunk.engine.c45.class_counts import CountBuffers
from onetrunk.engine.c45.entropy import CLASS_BITS, CLASS_MASK
from onetrunk.engine.exact.ranked_dataset import BYTE_RANK_LIMIT, RankedDataset
from onetrunk.engine.exact.sorted_index import HEADER_LENGTH
from onetrunk.engine.jit.decorators import inline, to_unsigned
from onetrunk.engine.jit.row_packing import ROW_BITS
from onetrunk.utils.typing import Array, Int64Array, Record, UInt32Array

_MIN_BINS, _MAX_BINS = 256, 1 << 15
_WORD_BITS = 64


def compute_histogram_capacity(row_count: int) -> int:
    return min(_MAX_BINS, 2 * row_count + _MIN_BINS)


@inline
def should_use_histogram(
    dataset: RankedDataset, info: Record, row_count: int, class_count: int
) -> bool:
    """Return whether scanning a histogram is faster than sorting the rows of nonzero rank."""
    key_count = row_count * (1 - 1.2 * info.zero_rank_count / len(dataset.labels))
    return (info.value_count + 1) * (class_count + 4) <= min(_MAX_BINS, 2 * key_count + _MIN_BINS)


@inline
def _fill_histogram(
    ranks: Array, rows: UInt32Array, class_count: int, buffers: CountBuffers
) -> int:
    """Add `rows` to the histogram; return a bitset of their ranks, modulo `_WORD_BITS`."""
    rank_bitset = 0
    for i in range(len(rows)):
        rank, packed = ranks[rows[i]], buffers.node_packed_weights[i]
        bin_index = to_unsigned(rank * class_count + (packed & CLASS_MASK))
        buffers.histogram[bin_index] += packed >> CLASS_BITS
        rank_bitset |= 1 << (rank & (_WORD_BITS - 1))
    return rank_bitset


@inline
def build_index_from_histogram(
    dataset: RankedDataset,
    feature: int,
    rows: UInt32Array,
    class_count: int,
    buffers: CountBuffers,
    out: Int64Array,
) -> None:
    """Fill the histogram and write its index into `out`. `compute_node_stats` must run first."""
    value_count, end = dataset.features[feature].value_count, HEADER_LENGTH
    for bin_index in range((value_count + 1) * class_count):
        buffers.histogram[bin_index] = 0
    if value_count < BYTE_RANK_LIMIT:
        rank_bitset = _fill_histogram(dataset.byte_ranks[feature], rows, class_count, buffers)
    else:
        rank_bitset = _fill_histogram(dataset.ranks[feature], rows, class_count, buffers)
    for rank in range(1, value_count + 1):
        out[to_unsigned(end)] = rank << ROW_BITS | rank * class_count
        if value_count < _WORD_BITS:
            end += rank_bitset >> rank & 1
        else:
            weight_bits = 0
            for c in range(class_count):
                weight_bits |= buffers.histogram[to_unsigned(rank * class_count + c)]
            end += weight_bits != 0
    out[1] = end - HEADER_LENGTH
