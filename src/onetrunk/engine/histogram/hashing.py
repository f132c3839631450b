"""Hash the rows and features of a binned table, to order them by their contents."""

from typing import Any

from onetrunk.engine.jit.decorators import inline, kernel, to_unsigned
from onetrunk.utils.typing import Array


@inline
def _combine(state: Any, word: Any) -> Any:
    bits = (state ^ to_unsigned(word)) + to_unsigned(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> to_unsigned(30))) * to_unsigned(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> to_unsigned(27))) * to_unsigned(0x94D049BB133111EB)
    return bits ^ (bits >> to_unsigned(31))


@kernel
def extend_hashes(hashes: Array, words: Array) -> None:
    """Mix one more unsigned integer into the uint64 hash of each row."""
    for row in range(len(hashes)):
        hashes[row] = _combine(hashes[row], words[row])


@kernel
def hash_feature(hashes: Array, bins: Array, row_counts: Array) -> Any:
    """Hash the pairs of a row's hash and its bin, whatever the order of the rows."""
    total = to_unsigned(0)
    for row in range(len(hashes)):
        total += row_counts[row] * _combine(hashes[row], bins[row])
    return total
