"""The resumable state of a depth-first pass that carries rows down a tree.

A kernel returns after a bounded amount of work, or when an array is too short. Ctrl-C therefore
interrupts even one large tree, and NumPy allocates all memory.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from onetrunk.engine.exact.ranked_dataset import RankedDataset
from onetrunk.engine.exact.sorted_index import RADIX_BITS
from onetrunk.engine.jit.decorators import inline
from onetrunk.engine.tree.editing import clear_split
from onetrunk.engine.tree.node_array import NONE, FlatTree
from onetrunk.parallel.worker_pool import raise_if_cancelled
from onetrunk.utils.typing import (
    Array,
    Float64Array,
    Int64Array,
    NodeArray,
    Record,
    RecordArray,
    UInt8Array,
    UInt32Array,
)

WORK_PER_CALL = 20_000_000  # rows x features, about 0.1 s

_MAX_INITIAL_VALUES = 1 << 19  # nodes x (1 + outputs)

# Growth and pruning share one dtype, so that the partitioning kernels are compiled only once.
STACK_FRAME = np.dtype(
    [
        ("node", "i8"),
        ("branch", "i8"),
        ("start", "i8"),  # the range of the rows that take only this branch
        ("end", "i8"),
        ("missing_start", "i8"),  # the range of the rows that take ALL_BRANCHES at the parent
        ("missing_end", "i8"),
        ("missing_fraction", "f8"),
        ("weight", "f8"),  # of the rows in `start:end`
        ("free_start", "i8"),  # The frame may overwrite `BuilderState.rows` from this index.
        # Growth
        ("fixed_node", "i8"),  # the corresponding node of the trunk, or NONE
        ("depth", "i8"),
        ("indices_start", "i8"),  # the frame's range of `BuilderState.sorted_indices`
        ("indices_end", "i8"),
        # Pruning
        ("parent", "i8"),  # a stack index
        ("largest_child", "i8"),  # a node index
        ("largest_start", "i8"),  # the row range of `largest_child`
        ("largest_end", "i8"),
        ("largest_errors", "f8"),  # the estimated errors of `largest_child`
        ("subtree_errors", "f8"),  # the estimated errors of the children pruned so far
        ("is_expanded", "?"),  # Its children have been pushed.
        ("is_partitioned", "?"),  # Its rows are still in the order that growth produced.
        ("needs_recount", "?"),  # Subtree raising has invalidated its class weights.
        ("has_missing_rows", "?"),  # A row took ALL_BRANCHES here or below.
    ],
    align=True,
)

PROGRESS = np.dtype(
    [
        ("frame_count", "i8"),
        ("node_count", "i8"),
        # The array lengths that the next step requires
        ("required_rows", "i8"),
        ("required_frames", "i8"),
        ("required_nodes", "i8"),
        ("required_indices", "i8"),
    ]
)

# The arrays of `BuilderState` to which each required length applies.
_RESIZABLE_ARRAYS = {
    "required_rows": ("rows", "weights"),
    "required_frames": ("stack",),
    "required_nodes": ("nodes", "values"),
    "required_indices": ("sorted_indices",),
}


class BuilderState(NamedTuple):
    """A tree under construction, the stack of its pending nodes, and their rows."""

    progress: RecordArray  # (1,), PROGRESS
    stack: RecordArray  # STACK_FRAME
    rows: UInt32Array  # row indices into the dataset, in the ranges that the frames define
    weights: Float64Array  # parallel to `rows`
    nodes: NodeArray
    values: Float64Array  # (nodes, outputs)
    sorted_indices: Int64Array  # those that children inherit; empty if inheritance is off
    child_flags: UInt8Array  # (dataset rows,), FIRST_CHILD | SECOND_CHILD
    row_buffer: UInt32Array
    weight_buffer: Float64Array
    key_buffer: Int64Array
    radix_counts: Int64Array


def create_builder_state(
    dataset: RankedDataset,
    tree: FlatTree,
    rows: Array,
    weights: Float64Array,
    index_capacity: int = 0,
) -> BuilderState:
    """Return a state at the root of `tree`, with copies of `tree`, `rows` and `weights`."""
    row_count, node_count = len(rows), len(tree.nodes)
    progress = np.zeros(1, PROGRESS)
    progress["node_count"] = node_count
    reserved_nodes = min(2 * row_count, _MAX_INITIAL_VALUES // (1 + tree.values.shape[1]))
    node_capacity = node_count + dataset.max_branch_count + reserved_nodes
    state = BuilderState(
        progress=progress,
        stack=np.zeros(64 + dataset.max_branch_count, STACK_FRAME),
        rows=resize_array(rows.astype(np.uint32, copy=False), 2 * row_count),
        weights=resize_array(weights, 2 * row_count),
        nodes=resize_array(tree.nodes, node_capacity),
        values=resize_array(tree.values, node_capacity),
        sorted_indices=np.empty(index_capacity, np.int64),
        child_flags=np.empty(dataset.ranks.shape[1], np.uint8),
        row_buffer=np.empty(row_count + 1, np.uint32),
        weight_buffer=np.empty(row_count + 1),
        key_buffer=np.empty(2 * row_count, np.int64),
        radix_counts=np.empty(1 << RADIX_BITS, np.int64),
    )
    reset_to_root(state, row_count)
    return state


def reset_to_root(state: BuilderState, row_count: int) -> None:
    """Replace the stack with one frame for the root, which holds the first `row_count` rows."""
    state.progress["frame_count"] = 1
    state.stack[:1].view(np.uint8)[:] = 0
    state.stack["end"][0] = state.stack["free_start"][0] = row_count


def resize_array[T: np.generic](array: NDArray[T], length: int) -> NDArray[T]:
    """Return a copy of `array` extended to `length` with uninitialized elements."""
    resized = np.empty((length, *array.shape[1:]), array.dtype)
    # Copy bytes: NumPy copies records field by field, which is many times slower.
    resized[: len(array)].view(np.uint8)[...] = array.view(np.uint8)
    return resized


def ensure_capacity(state: BuilderState) -> BuilderState:
    """Return `state` with each array at least as long as `state.progress` requires."""
    for field, names in _RESIZABLE_ARRAYS.items():
        length = state.progress[0][field]
        if length > len(getattr(state, names[0])):
            resized: dict[str, Any] = {
                name: resize_array(getattr(state, name), 2 * length) for name in names
            }
            state = state._replace(**resized)
    return state


def get_tree(state: BuilderState) -> FlatTree:
    """Return a view of the nodes created so far, in creation order."""
    node_count = state.progress[0]["node_count"]
    return FlatTree(state.nodes[:node_count], state.values[:node_count])


def run_to_completion(
    step: Callable[..., object], state: BuilderState, *arguments: Any
) -> BuilderState:
    """Call `step(state, *arguments)` until the stack is empty, resizing arrays between calls."""
    progress = state.progress[0]
    while True:
        step(state, *arguments)
        if not progress["frame_count"]:
            return state
        raise_if_cancelled()
        state = ensure_capacity(state)


@inline
def count_rows(frame: Record) -> int:
    return frame.end - frame.start + frame.missing_end - frame.missing_start


@inline
def has_capacity(
    state: BuilderState, dataset: RankedDataset, frame: Record, frame_count: int
) -> bool:
    """Return whether `frame` can gather its rows and add children. Records the required lengths."""
    progress = state.progress[0]
    progress.required_rows = frame.free_start + count_rows(frame)
    progress.required_frames = frame_count + dataset.max_branch_count
    progress.required_nodes = progress.node_count + dataset.max_branch_count
    return (
        progress.required_rows <= len(state.rows)
        and progress.required_frames <= len(state.stack)
        and progress.required_nodes <= len(state.nodes)
    )


@inline
def initialize_leaf(node: Record, frame: Record) -> None:
    """Make `node` a leaf of zero weight for the branch of `frame`."""
    clear_split(node)
    node.branch, node.missing_fraction = frame.branch, frame.missing_fraction
    node.expansion_order, node.weight = NONE, 0.0
    node.row_count = frame.end - frame.start
