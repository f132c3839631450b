"""Grow a C4.5 tree, optionally below fixed top splits."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from onetrunk.engine.c45.class_counts import sum_class_weights
from onetrunk.engine.c45.feature_splits import SplitParams
from onetrunk.engine.c45.splitter import SplitWorkspace, allocate_split_workspace, find_best_split
from onetrunk.engine.exact.builder_state import (
    WORK_PER_CALL,
    BuilderState,
    create_builder_state,
    ensure_capacity,
    get_tree,
    run_to_completion,
)
from onetrunk.engine.exact.node_expansion import (
    add_children,
    can_expand_next_node,
    compute_index_capacity,
    has_fixed_split,
)
from onetrunk.engine.exact.partition import gather_rows
from onetrunk.engine.exact.ranked_dataset import RankedDataset
from onetrunk.engine.jit.decorators import kernel
from onetrunk.engine.tree.editing import compact_tree, copy_split, graft_subtrees
from onetrunk.engine.tree.node_array import LEAF, FlatTree, allocate_nodes, create_root_tree
from onetrunk.parallel.worker_pool import WorkerPool, raise_if_cancelled
from onetrunk.utils.typing import Array, Float64Array, NodeArray, UInt32Array

_NO_FIXED_SPLITS = allocate_nodes(1)


def grow_tree(
    dataset: RankedDataset,
    params: SplitParams,
    rows: Array,
    weights: Float64Array,
    fixed_nodes: NodeArray | None = None,
    seed: int = 0,
) -> BuilderState:
    """Grow a tree on `rows`, and return the final state, which `prune_tree` takes.

    The top of the tree copies the splits of `fixed_nodes`, with their `is_protected` flags.
    """
    state = _create_root_state(dataset, params, rows, weights)
    workspace = allocate_split_workspace(dataset, len(rows), seed)
    fixed_nodes = _NO_FIXED_SPLITS if fixed_nodes is None else fixed_nodes
    return run_to_completion(_grow_nodes, state, dataset, params, workspace, fixed_nodes, 0, 0)


def _create_root_state(
    dataset: RankedDataset, params: SplitParams, rows: Array, weights: Float64Array
) -> BuilderState:
    root = create_root_tree(dataset.class_count)
    index_capacity = compute_index_capacity(dataset, len(rows), params.max_features)
    return create_builder_state(dataset, root, rows, weights, index_capacity)


class _SubtreeTask(NamedTuple):
    """A node whose subtree another thread grows."""

    node: int
    params: SplitParams
    row_range: slice  # of `BuilderState.rows`; `rows` and `weights` are copies of that range
    rows: UInt32Array
    weights: Float64Array


def _grow_subtree(dataset: RankedDataset, task: _SubtreeTask) -> FlatTree:
    """Return the subtree of `task`, and reorder `task.rows` and `task.weights` by leaf."""
    state, row_count = grow_tree(dataset, task.params, task.rows, task.weights), len(task.rows)
    task.rows[:], task.weights[:] = state.rows[:row_count], state.weights[:row_count]
    return compact_tree(get_tree(state))


def grow_tree_parallel(
    dataset: RankedDataset,
    params: SplitParams,
    rows: Array,
    weights: Float64Array,
    seed: int,
    workers: WorkerPool,
) -> BuilderState:
    """Grow the same tree as `grow_tree`, submitting subtrees to `workers` as they are reached."""
    thread_count = workers.get_thread_count(len(rows) * len(dataset.features) / 2)
    # Feature sampling depends on the order of growth, so it must be sequential.
    if thread_count == 1 or params.max_features < len(dataset.features):
        return grow_tree(dataset, params, rows, weights, seed=seed)
    state = _create_root_state(dataset, params, rows, weights)
    workspace = allocate_split_workspace(dataset, len(rows))
    progress, tasks = state.progress[0], list[_SubtreeTask]()
    min_task_rows, max_task_rows = len(rows) // 100, len(rows) // (thread_count + 1)

    def generate_tasks() -> Iterator[_SubtreeTask]:
        nonlocal state
        while progress["frame_count"]:
            raise_if_cancelled()
            state = ensure_capacity(state)
            row_count = _grow_nodes(
                state, dataset, params, workspace, _NO_FIXED_SPLITS, min_task_rows, max_task_rows
            )
            if row_count:
                frame = state.stack[progress["frame_count"]]
                row_range = slice(frame["start"], frame["start"] + row_count)
                task_params = params._replace(max_depth=params.max_depth - int(frame["depth"]))
                copies = state.rows[row_range].copy(), state.weights[row_range].copy()
                tasks.append(_SubtreeTask(int(frame["node"]), task_params, row_range, *copies))
                yield tasks[-1]

    subtrees = workers.map_threads(partial(_grow_subtree, dataset), generate_tasks(), np.inf)
    for task in tasks:
        state.rows[task.row_range], state.weights[task.row_range] = task.rows, task.weights
    tree = graft_subtrees(get_tree(state), [task.node for task in tasks], subtrees)
    return create_builder_state(dataset, tree, state.rows[: len(rows)], state.weights[: len(rows)])


@kernel
def _grow_nodes(
    state: BuilderState,
    dataset: RankedDataset,
    params: SplitParams,
    workspace: SplitWorkspace,
    fixed_nodes: NodeArray,
    min_task_rows: int,
    max_task_rows: int,
) -> int:
    """Expand nodes for up to `WORK_PER_CALL`, and return 0.

    At a node whose row count is strictly between `min_task_rows` and `max_task_rows`, pop its frame
    without expanding it, and return that count.
    """
    progress, work = state.progress[0], 0
    while work < WORK_PER_CALL and can_expand_next_node(state, dataset):
        progress.frame_count -= 1
        frame = state.stack[progress.frame_count]
        node, class_weights = state.nodes[frame.node], state.values[frame.node]
        rows, weights = gather_rows(state, frame)
        if min_task_rows < len(rows) < max_task_rows:
            return len(rows)
        node.weight = sum_class_weights(dataset.labels, rows, weights, class_weights)
        work += (len(rows) + 8) * params.max_features
        if has_fixed_split(frame, fixed_nodes):
            copy_split(fixed_nodes[frame.fixed_node], node)
            node.is_protected = fixed_nodes[frame.fixed_node].is_protected
            add_children(state, dataset, fixed_nodes, fixed_nodes[frame.fixed_node])
        elif frame.depth < params.max_depth:
            indices = state.sorted_indices[frame.indices_start :]
            length = frame.indices_end - frame.indices_start
            _, length = find_best_split(
                dataset, params, workspace, rows, weights, class_weights, indices, length, node
            )
            frame.indices_end = frame.indices_start + length
            if node.kind != LEAF:
                add_children(state, dataset, state.nodes, node)
    return 0
