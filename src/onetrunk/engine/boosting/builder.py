"""Grow boosted trees leaf by leaf. All threads run `boost` together."""

import numpy as np

from onetrunk.engine.boosting.row_passes import (
    fill_histograms,
    hash_to_unit,
    partition_rows,
    quantize,
    sample_rows,
    update_derivatives,
)
from onetrunk.engine.boosting.splitter import get_gradient, get_hessian, make_limits, try_feature
from onetrunk.engine.boosting.state import BoostingState, KernelParams
from onetrunk.engine.boosting.tree_format import NO_MASK, TILE_ROWS, TreeArrays, add_tree
from onetrunk.engine.jit.decorators import inline, inner, kernel
from onetrunk.engine.jit.synchronization import wait_for_threads
from onetrunk.utils.typing import Record

_FIXED_POINT_TOTAL = 2.0**29  # of all magnitudes; the headroom is for each row's rounding
_NO_LEAF = -1


@inline
def _derive_key(key: int, index: int) -> int:
    """Return an unrelated key for each `index`."""
    return (int(hash_to_unit(key + index) * 2**31) << 1) ^ index


@inline
def _can_split(leaf: Record, params: KernelParams) -> bool:
    return leaf.depth < params.max_depth and leaf.row_count >= max(2, 2 * params.min_leaf_rows)


@inner
def _evaluate_leaves(
    state: BoostingState,
    params: KernelParams,
    thread: int,
    smaller: int,
    larger: int,
    hessian_scale: float,
    key: int,
) -> None:
    """Find the best splits of two siblings, or of the root if `larger` is `_NO_LEAF`.

    The smaller one's histograms are summed from its rows. The larger one has its parent's.
    """
    leaves, thread_count = state.leaves[thread], len(state.leaves)
    small, large = leaves[smaller], leaves[max(larger, 0)]
    own, sibling = state.histograms[small.histogram], state.histograms[large.histogram]
    target = state.shard_histograms[thread] if thread else own
    total = fill_histograms(state, thread, state.rows[small.start : small.end], target)
    if larger == _NO_LEAF:
        state.shard_totals[thread, 1], state.shard_totals[thread, 2] = (
            total,
            small.end - small.start,
        )
    wait_for_threads(state.barrier, thread_count)
    if larger == _NO_LEAF:
        small.sum = small.row_count = 0
        for totals in state.shard_totals:
            small.sum, small.row_count = small.sum + totals[1], small.row_count + totals[2]
    small_limits = make_limits(small, params, hessian_scale)
    large_limits = make_limits(large, params, hessian_scale)
    state.candidates[thread, smaller].gain = state.candidates[thread, max(larger, 0)].gain = 0.0
    feature_count = len(state.features)
    for index in range(
        thread * feature_count // thread_count, (thread + 1) * feature_count // thread_count
    ):
        feature = state.features[index]
        start, end = feature.offset, feature.offset + feature.bin_count
        sums, other_sums = own[start:end], sibling[start:end]
        for other_thread in range(1, thread_count):
            part = state.shard_histograms[other_thread, start:end]
            for position in range(len(sums)):
                sums[position] += part[position]
        if not feature.is_categorical:
            running = 0
            for position in range(len(sums)):
                running += sums[position]
                sums[position] = running
        for side in range(1 + (larger != _NO_LEAF)):
            if side:
                for position in range(len(sums)):
                    other_sums[position] -= sums[position]
            leaf, leaf_key = larger if side else smaller, key + 2 * index + side
            # One feature always takes part, so that no leaf is left without any.
            is_drawn = (
                hash_to_unit(leaf_key) < params.feature_fraction or index == key % feature_count
            )
            if is_drawn and _can_split(leaves[leaf], params):
                limits = large_limits if side else small_limits
                try_feature(state, thread, leaf, index, other_sums if side else sums, limits)
    wait_for_threads(state.barrier, thread_count)
    for leaf in (smaller, max(larger, 0) if larger != _NO_LEAF else smaller):
        for other_thread in range(thread_count):
            if state.candidates[other_thread, leaf].gain > leaves[leaf].gain:
                leaves[leaf].gain = state.candidates[other_thread, leaf].gain
                leaves[leaf].best_thread = other_thread


@inline
def _set_value(leaf: Record, parent_value: float, l2: float, unit: float) -> None:
    """Take a Newton step that `l2` shrinks toward the parent's. `unit` converts fixed point."""
    value = (get_gradient(leaf.sum) * unit + l2 * parent_value) / (
        get_hessian(leaf.sum) + l2 + 1e-9
    )
    leaf.value = min(max(value, leaf.lower), leaf.upper)


@inner
def _grow_tree(
    state: BoostingState,
    params: KernelParams,
    thread: int,
    trees: TreeArrays,
    tree: int,
    start: int,
    end: int,
    gradient_scale: float,
    hessian_scale: float,
    key: int,
) -> None:
    """Grow one tree on the shard `rows[start:end]` and on those of the other threads."""
    leaves, thread_count = state.leaves[thread], len(state.leaves)
    l2, unit, max_splits = (
        params.l2 * hessian_scale,
        hessian_scale / gradient_scale,
        len(leaves) - 1,
    )
    root = leaves[0]
    root.start, root.end, root.depth, root.histogram, root.gain = start, end, 0, 0, 0.0
    root.lower, root.upper = -params.max_step, params.max_step
    smaller, larger, split_count = 0, _NO_LEAF, 0
    while split_count < max_splits:
        if larger == _NO_LEAF or _can_split(leaves[larger], params):
            node_key = _derive_key(key, split_count)
            _evaluate_leaves(
                state, params, thread, int(smaller), int(larger), hessian_scale, node_key
            )
        if larger == _NO_LEAF:
            _set_value(root, 0.0, l2, unit)
        leaf = 0
        for index in range(1, split_count + 1):
            leaf = index if leaves[index].gain > leaves[leaf].gain else leaf
        old, new_leaf = leaves[leaf], split_count + 1
        if old.gain <= 0:
            break
        best, mask = (
            state.candidates[old.best_thread, leaf],
            state.candidate_masks[old.best_thread, leaf],
        )
        feature, split = state.features[best.feature], state.thread_splits[thread]
        split.feature, split.leaf, moved_sum = best.feature, leaf, best.moved_sum
        split.first_bin, split.last_bin, split.mask = best.first_bin, best.last_bin, NO_MASK
        if feature.is_categorical:
            split.first_bin, split.last_bin, split.mask = 0, 0, state.mask_count[0] * (thread == 0)
        if thread == 0:
            trees.splits[tree, split_count] = split
            if feature.is_categorical:
                for position in range(len(mask)):
                    trees.masks[split.mask, position] = mask[position]
                state.mask_count[0] += 1
        rows, spare = state.rows[old.start : old.end], state.spare_rows[old.start :]
        stay_count = partition_rows(state.bins[best.feature], split, mask, rows, spare)
        slot = 3 + split_count % 2  # A thread may run one barrier ahead of another's reads.
        state.shard_totals[thread, slot] = len(rows) - stay_count
        wait_for_threads(state.barrier, thread_count)

        old.depth, old.gain, parent_value = old.depth + 1, 0.0, old.value
        leaves[new_leaf] = old
        new = leaves[new_leaf]
        new.start = old.end = old.start + stay_count
        new.sum, new.row_count = moved_sum, 0
        for totals in state.shard_totals:
            new.row_count += totals[slot]
        old.sum, old.row_count = old.sum - new.sum, old.row_count - new.row_count
        _set_value(old, parent_value, l2, unit)
        _set_value(new, parent_value, l2, unit)
        if feature.direction:
            low, high = (old, new) if feature.direction > 0 else (new, old)
            low.upper = high.lower = middle = (old.value + new.value) / 2
            low.value, high.value = min(low.value, middle), max(high.value, middle)
        smaller, larger = (new_leaf, leaf) if new.row_count <= old.row_count else (leaf, new_leaf)
        leaves[smaller].histogram = new_leaf
        split_count += 1
    if thread == 0:
        trees.split_counts[tree] = split_count
        for leaf in range(split_count + 1):
            trees.leaf_values[tree, leaf] = params.learning_rate * leaves[leaf].value
            trees.leaf_weights[tree, leaf] = leaves[leaf].row_count
    wait_for_threads(state.barrier, thread_count)


@inline
def _compute_scale(tile_sums: np.ndarray) -> float:
    total = 1e-20
    for value in tile_sums:
        total += value
    return _FIXED_POINT_TOTAL / total


@kernel
def boost(
    state: BoostingState, params: KernelParams, trees: TreeArrays, first_round: int, thread: int
) -> None:
    """Fill `trees` with the rounds from `first_round` on, and add them to all scores."""
    thread_count, tile_count = len(state.leaves), state.tile_sums.shape[2]
    output_count, row_count = state.y.shape
    start = thread * tile_count // thread_count * TILE_ROWS
    end = min(row_count, (thread + 1) * tile_count // thread_count * TILE_ROWS)
    if not wait_for_threads(state.barrier, thread_count):
        return
    for tree in range(len(trees.split_counts)):
        output, key = (
            tree % output_count,
            _derive_key(params.seed, first_round * output_count + tree),
        )
        if output == 0:
            update_derivatives(state, params, thread, start, end)
            wait_for_threads(state.barrier, thread_count)
        gradient_scale = _compute_scale(state.tile_sums[output, 0])
        hessian_scale = _compute_scale(state.tile_sums[output, 1])
        quantize(state, output, gradient_scale, hessian_scale, start, end)
        sample_end = start + sample_rows(
            state, params.row_fraction, _derive_key(key, -1), start, end
        )
        _grow_tree(
            state,
            params,
            thread,
            trees,
            tree,
            start,
            sample_end,
            gradient_scale,
            hessian_scale,
            key,
        )
        for first in range(start, end, TILE_ROWS):
            leaves = state.tile_leaves[thread, : end - first]
            add_tree(trees, tree, state.bins, first, leaves, state.scores[output, first:])
