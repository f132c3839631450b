"""The growth steps that all sort-based builders share: choose a midpoint, and add children."""

import numpy as np

from onetrunk.engine.exact.builder_state import (
    BuilderState,
    count_rows,
    has_capacity,
    initialize_leaf,
)
from onetrunk.engine.exact.partition import partition_rows, set_missing_fractions
from onetrunk.engine.exact.ranked_dataset import RankedDataset
from onetrunk.engine.exact.sorted_index import (
    FIRST_CHILD,
    HEADER_LENGTH,
    SECOND_CHILD,
    partition_sorted_indices,
)
from onetrunk.engine.jit.decorators import inline, inner, to_unsigned
from onetrunk.engine.tree.node_array import NONE
from onetrunk.utils.typing import NodeArray, Record

# Inheriting sorted indices is faster than sorting if a node evaluates more of the features.
_MIN_INHERITED_FRACTION = 0.15


def compute_index_capacity(dataset: RankedDataset, row_count: int, max_features: float) -> int:
    """Return the initial length of `BuilderState.sorted_indices`, or 0 for no inheritance."""
    feature_count = len(dataset.features)
    if max_features > _MIN_INHERITED_FRACTION * feature_count:
        return 3 * feature_count * (row_count + HEADER_LENGTH + 1)
    return 0


@inline
def compute_midpoint(low: float, high: float) -> float:
    """Return a threshold in [`low`, `high`): their mean if it is finite and in range, or `low`."""
    midpoint = (low + high) / 2
    return midpoint if np.isfinite(midpoint) and midpoint < high else low


@inline
def can_expand_next_node(state: BuilderState, dataset: RankedDataset) -> bool:
    """Return whether a frame is pending, and its children and their sorted indices would fit."""
    progress = state.progress[0]
    if progress.frame_count == 0:
        return False
    frame = state.stack[progress.frame_count - 1]
    if len(state.sorted_indices):
        index_length = count_rows(frame) + HEADER_LENGTH + 1
        progress.required_indices = frame.indices_start + 2 * len(dataset.features) * index_length
    children_fit = has_capacity(state, dataset, frame, progress.frame_count + 1)
    return children_fit and progress.required_indices <= len(state.sorted_indices)


@inline
def _inherit_sorted_indices(
    state: BuilderState, start: int, end: int, first: Record, second: Record
) -> None:
    """Partition `state.sorted_indices[start:end]` between the frames `first` and `second`."""
    for i in range(first.missing_start, max(first.missing_end, second.missing_end)):
        flags = FIRST_CHILD * (i < first.missing_end) + SECOND_CHILD * (i < second.missing_end)
        state.child_flags[state.rows[to_unsigned(i)]] = flags
    for i in range(first.start, first.end):
        state.child_flags[state.rows[to_unsigned(i)]] = FIRST_CHILD
    for i in range(second.start, second.end):
        state.child_flags[state.rows[to_unsigned(i)]] = SECOND_CHILD
    first.indices_start, second.indices_start = start, end
    first.indices_end, second.indices_end = partition_sorted_indices(
        state.sorted_indices, start, end, state.child_flags
    )


@inner
def add_children(
    state: BuilderState, dataset: RankedDataset, nodes: NodeArray, split: Record
) -> None:
    """Create the children of the frame that was just popped, and push their frames.

    `split` is an element of `nodes`: the frame's own node, or the fixed node that it copies.
    """
    progress = state.progress[0]
    stack = state.stack[progress.frame_count :]
    frame = stack[0]
    node, depth = state.nodes[frame.node], frame.depth
    start, end = frame.indices_start, frame.indices_end
    children = stack[: partition_rows(state, dataset, nodes, split, frame, stack)]
    set_missing_fractions(children)
    node.first_child, node.child_count = progress.node_count, len(children)
    for child in children:
        initialize_leaf(state.nodes[progress.node_count], child)
        child.fixed_node, child.node, child.depth = child.node, progress.node_count, depth + 1
        child.indices_start = child.indices_end = start  # More than two children inherit nothing.
        progress.node_count += 1
    progress.frame_count += len(children)
    if len(children) == 2 and count_rows(stack[0]) < count_rows(stack[1]):
        # Grow the smaller child first, which bounds the memory of the pending sorted indices.
        stack[2] = stack[0]
        stack[0] = stack[1]
        stack[1] = stack[2]
    if len(children) == 2 and end > start:
        _inherit_sorted_indices(state, start, end, stack[0], stack[1])


@inline
def has_fixed_split(frame: Record, fixed_nodes: NodeArray) -> bool:
    """Return whether `fixed_nodes` prescribes the split of `frame`."""
    return frame.fixed_node != NONE and fixed_nodes[frame.fixed_node].child_count > 0
