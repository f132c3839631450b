"""Partition a node's rows among the branches of its split.

Rows are reordered in place. Those that take ALL_BRANCHES stay in one range. A child copies them,
with weights scaled by its `missing_fraction`, only when it is visited.
"""

from typing import Any

import numpy as np

from onetrunk.engine.exact.builder_state import BuilderState, count_rows
from onetrunk.engine.exact.ranked_dataset import BYTE_RANK_LIMIT, RankedDataset
from onetrunk.engine.exact.sorted_index import sort_keys
from onetrunk.engine.jit.decorators import inline, inner, to_unsigned
from onetrunk.engine.jit.row_packing import ROW_BITS, ROW_MASK
from onetrunk.engine.tree.node_array import (
    ALL_BRANCHES,
    EQUALS,
    MULTIWAY,
    NON_MISSING,
    NONE,
    TOLERANCE,
)
from onetrunk.utils.typing import (
    Array,
    Float64Array,
    Int64Array,
    NodeArray,
    Record,
    RecordArray,
    UInt32Array,
)

_BOOL_TO_FLOAT = np.array([0.0, 1.0])  # The compiler cannot turn a lookup into a jump.


@inline
def copy_rows(source: Any, frame: Record, rows: UInt32Array, weights: Float64Array) -> None:
    """Copy the rows of `frame`, and their weights in it, from `source.rows` and `.weights`."""
    offset = frame.end - frame.start
    for i in range(offset):
        index = to_unsigned(frame.start + i)
        rows[i], weights[i] = source.rows[index], source.weights[index]
    for i in range(frame.missing_end - frame.missing_start):
        rows[to_unsigned(offset + i)] = source.rows[to_unsigned(frame.missing_start + i)]
        weights[to_unsigned(offset + i)] = (
            source.weights[to_unsigned(frame.missing_start + i)] * frame.missing_fraction
        )


@inline
def gather_rows(state: BuilderState, frame: Record) -> tuple[UInt32Array, Float64Array]:
    """Make all rows of `frame` contiguous in `start:end`, and return them with their weights."""
    if frame.missing_end > frame.missing_start:
        copy_rows(state, frame, state.rows[frame.free_start :], state.weights[frame.free_start :])
        frame.start, frame.end = frame.free_start, frame.free_start + count_rows(frame)
        frame.free_start, frame.missing_end = frame.end, frame.missing_start
    return state.rows[frame.start : frame.end], state.weights[frame.start : frame.end]


@inline
def _initialize_frame(
    frame: Record, branch: int, node: int, start: int, end: int, weight: float
) -> None:
    frame.branch, frame.node = branch, node
    frame.start, frame.end, frame.weight = start, end, weight


@inline
def _gather_ranks(ranks: Array, rows: UInt32Array, out: Int64Array) -> None:
    for i in range(len(rows)):  # In a separate loop, these scattered reads overlap.
        out[i] = ranks[rows[i]]


@inline
def _partition_binary(
    state: BuilderState,
    dataset: RankedDataset,
    split: Record,
    start: int,
    end: int,
    children: RecordArray,
) -> tuple[int, int]:
    """Order the rows as first branch, missing, second branch; return the ALL_BRANCHES range."""
    rows, weights = state.rows[start:end], state.weights[start:end]
    row_buffer, weight_buffer = state.row_buffer, state.weight_buffer
    missing_rank, ranks = dataset.features[split.feature].value_count, state.key_buffer
    low = split.threshold_rank if split.kind == EQUALS else 0
    high = missing_rank - 1 if split.kind == NON_MISSING else split.threshold_rank
    first_count = second_count = missing_count = 0
    first_weight = second_weight = missing_weight = 0.0
    for i in range(len(rows)):
        row, weight, rank = rows[i], weights[i], ranks[i]
        if rank == missing_rank:
            missing_count, missing_weight = missing_count + 1, missing_weight + weight
            row_buffer[to_unsigned(len(rows) - missing_count + 1)] = row
            weight_buffer[to_unsigned(len(rows) - missing_count + 1)] = weight
            continue
        is_first = (low <= rank) & (rank <= high)
        rows[to_unsigned(first_count)] = row_buffer[to_unsigned(second_count)] = row
        weights[to_unsigned(first_count)] = weight_buffer[to_unsigned(second_count)] = weight
        first_count += is_first
        first_weight += weight * _BOOL_TO_FLOAT[to_unsigned(is_first)]
        second_weight += weight - weight * _BOOL_TO_FLOAT[to_unsigned(is_first)]
        second_count = i + 1 - first_count - missing_count
    for i in range(missing_count):
        rows[to_unsigned(first_count + i)] = row_buffer[to_unsigned(len(rows) - i)]
        weights[to_unsigned(first_count + i)] = weight_buffer[to_unsigned(len(rows) - i)]
    for i in range(second_count):
        rows[to_unsigned(first_count + missing_count + i)] = row_buffer[i]
        weights[to_unsigned(first_count + missing_count + i)] = weight_buffer[i]
    missing_start, missing_end = start + first_count, start + first_count + missing_count
    if split.missing_branch == 0:
        missing_start, first_weight = missing_end, first_weight + missing_weight
    elif split.missing_branch == 1:
        missing_end, second_weight = missing_start, second_weight + missing_weight
    for branch in range(2):
        node = split.first_child + branch if split.child_count else NONE
        child_start, child_end = (missing_end, end) if branch else (start, missing_start)
        child_weight = second_weight if branch else first_weight
        _initialize_frame(children[branch], branch, node, child_start, child_end, child_weight)
    return missing_start, missing_end


@inline
def _partition_multiway(
    state: BuilderState,
    dataset: RankedDataset,
    nodes: NodeArray,
    split: Record,
    start: int,
    end: int,
    children: RecordArray,
) -> tuple[int, int]:
    """Order the rows by category; return the start of the ALL_BRANCHES rows and the child count."""
    rows, weights, n = state.rows[start:end], state.weights[start:end], end - start
    category_count = dataset.features[split.feature].value_count
    branch_count = category_count + (split.missing_branch != ALL_BRANCHES)
    keys = state.key_buffer[:n]
    assigned_weight = 0.0
    for i in range(n):
        state.row_buffer[i], state.weight_buffer[i] = rows[i], weights[i]
        assigned_weight += weights[i] * (keys[i] < branch_count)
        keys[i] = keys[i] << ROW_BITS | i
    sort_keys(keys, state.key_buffer[n:], state.radix_counts)
    for i in range(n):
        rows[i] = state.row_buffer[keys[i] & ROW_MASK]
        weights[i] = state.weight_buffer[keys[i] & ROW_MASK]
    i, child_count, branch, child = 0, 0, -1, int(split.first_child)
    while True:
        # Merge the branches that have rows with those that already have a node.
        row_branch = keys[i] >> ROW_BITS if i < n else branch_count
        node_branch = (
            nodes[child].branch if child < split.first_child + split.child_count else branch_count
        )
        branch = branch + 1 if n and assigned_weight < TOLERANCE else min(row_branch, node_branch)
        if branch >= branch_count:
            return start + i, child_count
        first, weight = i, 0.0
        while i < n and keys[to_unsigned(i)] >> ROW_BITS == branch:
            weight += weights[to_unsigned(i)]
            i += 1
        node = child if branch == node_branch else NONE
        _initialize_frame(children[child_count], branch, node, start + first, start + i, weight)
        child += branch == node_branch
        child_count += 1


@inner
def partition_rows(
    state: BuilderState,
    dataset: RankedDataset,
    nodes: NodeArray,
    split: Record,
    frame: Record,
    children: RecordArray,
) -> int:
    """Write a frame into `children` for each branch that has rows or a node; return the count.

    `split` is an element of `nodes`. The rows of `frame` must be gathered, and `children` may
    overwrite `frame`. The caller must call `set_missing_fractions` next.
    """
    start, end, free_start = frame.start, frame.end, frame.free_start
    if dataset.features[split.feature].value_count < BYTE_RANK_LIMIT:
        _gather_ranks(dataset.byte_ranks[split.feature], state.rows[start:end], state.key_buffer)
    else:
        _gather_ranks(dataset.ranks[split.feature], state.rows[start:end], state.key_buffer)
    if split.kind == MULTIWAY:
        missing_start, child_count = _partition_multiway(
            state, dataset, nodes, split, start, end, children
        )
        missing_end = end
    else:
        missing_start, missing_end = _partition_binary(state, dataset, split, start, end, children)
        child_count = 2
    for child in children[:child_count]:
        child.missing_start, child.missing_end = missing_start, missing_end
        child.free_start = free_start
    return child_count


@inline
def reuse_partition(nodes: NodeArray, split: Record, frame: Record, children: RecordArray) -> bool:
    """Fill `children` from the partition that growth produced, without moving rows.

    Returns False if that partition is unusable because some rows took ALL_BRANCHES.
    """
    end = frame.start
    for i in range(len(children)):
        child, index = children[i], split.first_child + i
        child.node, child.start, child.end = index, end, end + nodes[to_unsigned(index)].row_count
        child.missing_start = child.missing_end = 0
        child.free_start, end = frame.free_start, child.end
    return end == frame.end


@inline
def set_missing_fractions(children: RecordArray) -> None:
    """Set each frame's `missing_fraction` to its fraction of the non-missing weight."""
    total_weight = 0.0
    for child in children:
        total_weight += child.weight
    for child in children:
        has_weight = total_weight >= TOLERANCE
        child.missing_fraction = child.weight / total_weight if has_weight else 1 / len(children)
        if child.missing_fraction <= TOLERANCE:
            child.missing_end = child.missing_start
