"""Boosted trees as sequences of splits over bins, and their evaluation on a tile of rows.

A tree starts as leaf 0. Split `s` moves some rows of one leaf to the new leaf `s + 1`. Applying
every split to every row takes a few byte-wide vector instructions per split and has no branches,
which is faster than following each row's path.
"""

from typing import NamedTuple

import numpy as np

from onetrunk.engine.jit.decorators import inner, kernel
from onetrunk.utils.typing import (
    Array,
    BoolArray,
    Float64Array,
    Int64Array,
    RecordArray,
    UInt8Array,
)

MAX_BINS = MAX_LEAVES = 256
TILE_ROWS = 1024
NO_MASK = -1
SPLIT = np.dtype(
    [
        ("feature", "i4"),
        ("mask", "i4"),  # for categories, the row of `masks` that flags the bins that move
        ("leaf", "u1"),
        ("first_bin", "u1"),  # otherwise the bins from `first_bin` to `last_bin` move
        ("last_bin", "u1"),
    ],
    align=True,
)


class TreeArrays(NamedTuple):
    """Trees of up to `leaf_values.shape[1]` leaves. Tree `t` adds to output `t % output_count`."""

    splits: RecordArray  # SPLIT, (trees, leaves - 1)
    split_counts: Int64Array
    leaf_values: Float64Array  # (trees, leaves)
    leaf_weights: Float64Array  # (trees, leaves): the training weight, for Shapley values
    masks: BoolArray  # (masks, MAX_BINS)


@inner
def find_leaves(
    trees: TreeArrays, tree: int, bins: UInt8Array, start: int, leaves: UInt8Array
) -> None:
    """Fill `leaves` for the rows of `bins` (features, rows) from `start` on."""
    for row in range(len(leaves)):
        leaves[row] = 0
    for index in range(trees.split_counts[tree]):
        split, new_leaf = trees.splits[tree, index], np.uint8(index + 1)
        feature_bins, leaf = bins[split.feature, start:], split.leaf
        if split.mask == NO_MASK:
            first, width = split.first_bin, np.uint8(split.last_bin - split.first_bin)
            for row in range(len(leaves)):
                moves = (leaves[row] == leaf) & (np.uint8(feature_bins[row] - first) <= width)
                leaves[row] = max(leaves[row], np.uint8(new_leaf * moves))
        else:
            mask = trees.masks[split.mask]
            for row in range(len(leaves)):
                moves = (leaves[row] == leaf) & mask[feature_bins[row]]
                leaves[row] = max(leaves[row], np.uint8(new_leaf * moves))


@inner
def add_tree(
    trees: TreeArrays, tree: int, bins: UInt8Array, start: int, leaves: UInt8Array, scores: Array
) -> None:
    """Add the tree's values to `scores`, which starts at row `start`. `leaves` is scratch."""
    find_leaves(trees, tree, bins, start, leaves)
    values = trees.leaf_values[tree]
    for row in range(len(leaves)):
        scores[row] += values[leaves[row]]


@kernel
def add_trees(
    trees: TreeArrays, bins: UInt8Array, scores: Float64Array, leaves: UInt8Array
) -> None:
    """Add all trees to `scores` (outputs, rows). `leaves` is scratch for one tile."""
    for start in range(0, bins.shape[1], len(leaves)):
        tile = leaves[: bins.shape[1] - start]
        for tree in range(len(trees.split_counts)):
            add_tree(trees, tree, bins, start, tile, scores[tree % len(scores), start:])


@kernel
def sum_leaf_weights(
    trees: TreeArrays, bins: UInt8Array, weights: Array, leaves: UInt8Array
) -> None:
    """Add the weight of each row to `leaf_weights`. `leaves` is scratch for one tile."""
    for start in range(0, bins.shape[1], len(leaves)):
        tile = leaves[: bins.shape[1] - start]
        for tree in range(len(trees.split_counts)):
            find_leaves(trees, tree, bins, start, tile)
            for row in range(len(tile)):
                trees.leaf_weights[tree, tile[row]] += weights[start + row]
