"""Hold the rows of many resamples at many nodes, and partition them all by the same splits.

A *subset* is the rows of one resample at one node. Subsets are indexed by node, then by resample.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from onetrunk.engine.c45.class_counts import sum_class_weights
from onetrunk.engine.exact.builder_state import WORK_PER_CALL, BuilderState, create_builder_state
from onetrunk.engine.exact.partition import copy_rows, partition_rows, set_missing_fractions
from onetrunk.engine.exact.ranked_dataset import RankedDataset, select_resample_rows
from onetrunk.engine.jit.decorators import kernel
from onetrunk.engine.tree.node_array import LEAF, create_root_tree
from onetrunk.engine.tree.topology import concatenate_records, count_branches
from onetrunk.parallel.worker_pool import WorkerPool
from onetrunk.utils.typing import (
    Array,
    Float64Array,
    Int32Array,
    Int64Array,
    NodeArray,
    RecordArray,
    UInt32Array,
)

# The rows of one subset that take one branch. The row ranges are those of a STACK_FRAME.
_CHILD_SUBSET = np.dtype(
    [
        ("child", "i8"),  # an index over the branches of all nodes that are split together
        ("resample", "i8"),
        ("start", "i8"),
        ("end", "i8"),
        ("missing_start", "i8"),
        ("missing_end", "i8"),
        ("missing_fraction", "f8"),
    ]
)


class ResamplePartition(NamedTuple):
    """The rows of each resample at each of several nodes."""

    rows: UInt32Array
    weights: Float64Array  # parallel to `rows`
    starts: Int64Array  # (nodes, resamples), the start of each subset in `rows`
    ends: Int64Array  # (nodes, resamples)

    def select_nodes(self, nodes: slice | Array) -> ResamplePartition:
        """Return the subsets of `nodes`, which share `rows` and `weights` with this partition."""
        return self._replace(starts=self.starts[nodes], ends=self.ends[nodes])

    def compute_mean_class_weights(self, dataset: RankedDataset) -> Float64Array:
        """Return the class weights averaged over the resamples, with shape (nodes, classes)."""
        totals = np.zeros((len(self.starts), dataset.class_count))
        _sum_subset_weights(dataset.labels, self, totals, np.empty(dataset.class_count))
        return totals / self.starts.shape[1]

    def get_max_subset_length(self) -> int:
        return int((self.ends - self.starts).max())


def _allocate_partition(lengths: Int64Array) -> ResamplePartition:
    ends = np.cumsum(lengths).reshape(lengths.shape)
    total = int(lengths.sum())
    return ResamplePartition(np.empty(total, np.uint32), np.empty(total), ends - lengths, ends)


def create_root_partition(resample_counts: Array, weights: Float64Array) -> ResamplePartition:
    """Return the partition of the root. `resample_counts` has shape (resamples, rows)."""
    root = _allocate_partition(np.array([[np.count_nonzero(counts) for counts in resample_counts]]))
    for counts, start, end in zip(resample_counts, root.starts[0], root.ends[0], strict=True):
        root.rows[start:end], root.weights[start:end] = select_resample_rows(counts, weights)
    return root


def create_subset_batches(
    partition: ResamplePartition, work_per_row: int, workers: WorkerPool
) -> tuple[list[range], int]:
    """Return ranges of subset indices of about `WORK_PER_CALL` at most, and their total work."""
    cumulative_work = np.cumsum(partition.ends - partition.starts + 8) * work_per_row
    total_work = int(cumulative_work[-1])
    thread_count = workers.get_thread_count(total_work)
    batch_count = thread_count * (1 + total_work // (WORK_PER_CALL * thread_count))
    work_limits = np.arange(1, batch_count) * (total_work / batch_count)
    boundaries = [0, *np.searchsorted(cumulative_work, work_limits).tolist(), len(cumulative_work)]
    return [range(*pair) for pair in pairwise(boundaries)], total_work


def split_partition(
    dataset: RankedDataset,
    splits: NodeArray,
    partition: ResamplePartition,
    workers: WorkerPool,
    keep_empty: bool = True,
) -> tuple[ResamplePartition, Int64Array, Int64Array]:
    """Apply one of `splits` to each node of `partition`.

    Returns the children's partition, each child's index into `splits`, and each child's branch.
    Each subset computes its own missing fractions. With `keep_empty`, a category that no resample
    has at a node also gets a child.
    """
    branch_counts = count_branches(splits, dataset.features["value_count"])
    first_children = np.cumsum(branch_counts) - branch_counts
    max_length = partition.get_max_subset_length()

    def split_batch(batch: range) -> RecordArray:
        rows = np.empty(max_length, np.uint32)  # determines only the length of the buffers
        state = create_builder_state(dataset, create_root_tree(0), rows, np.empty(0))
        state = state._replace(rows=partition.rows, weights=partition.weights)
        chunks, subset = [np.empty(0, _CHILD_SUBSET)], batch.start
        while subset < batch.stop:
            buffer = np.empty(2 * len(batch) + dataset.max_branch_count, _CHILD_SUBSET)
            subset, count = _split_subsets(
                state, dataset, splits, first_children, partition, subset, batch.stop, buffer
            )
            chunks.append(buffer[:count].copy())
        return concatenate_records(chunks)

    batches, work = create_subset_batches(partition, 1, workers)
    child_subsets = concatenate_records(workers.map_threads(split_batch, batches, work))
    children = np.arange(branch_counts.sum()) if keep_empty else np.unique(child_subsets["child"])
    child_subsets["child"] = children.searchsorted(child_subsets["child"])
    parents = first_children.searchsorted(children, "right") - 1
    child_partition = _gather_children(partition, child_subsets, len(children))
    return child_partition, parents, children - first_children[parents]


def _gather_children(
    partition: ResamplePartition, child_subsets: RecordArray, child_count: int
) -> ResamplePartition:
    starts, ends = np.zeros((2, child_count, partition.starts.shape[1]), np.int64)
    indices = child_subsets["child"], child_subsets["resample"]
    missing_counts = child_subsets["missing_end"] - child_subsets["missing_start"]
    starts[indices], ends[indices] = child_subsets["start"], child_subsets["end"] + missing_counts
    if not missing_counts.any():  # Every subset is already contiguous.
        return partition._replace(starts=starts, ends=ends)
    children = _allocate_partition(ends - starts)
    _copy_child_subsets(partition, child_subsets, children)
    return children


@kernel
def _sum_subset_weights(
    labels: Int32Array, partition: ResamplePartition, totals: Float64Array, buffer: Float64Array
) -> None:
    for node, resample in np.ndindex(partition.starts.shape):
        start, end = partition.starts[node, resample], partition.ends[node, resample]
        sum_class_weights(labels, partition.rows[start:end], partition.weights[start:end], buffer)
        for c in range(len(buffer)):
            totals[node, c] += buffer[c]


@kernel
def _split_subsets(
    state: BuilderState,
    dataset: RankedDataset,
    splits: NodeArray,
    first_children: Int64Array,
    partition: ResamplePartition,
    first_subset: int,
    end_subset: int,
    out: RecordArray,
) -> tuple[int, int]:
    """Split subsets until `out` is full; return the next subset and the count written to `out`."""
    frame, count = state.stack[0], 0
    for subset in range(first_subset, end_subset):
        if count + dataset.max_branch_count > len(out):
            return subset, count
        node, resample = divmod(subset, partition.starts.shape[1])
        frame.start, frame.end = partition.starts[node, resample], partition.ends[node, resample]
        if splits[node].kind == LEAF or frame.start == frame.end:
            continue
        child_count = partition_rows(state, dataset, splits, splits[node], frame, state.stack)
        children = state.stack[:child_count]
        set_missing_fractions(children)
        for child in children:
            record = out[count]
            record.child, record.resample = first_children[node] + child.branch, resample
            record.start, record.end = child.start, child.end
            record.missing_start, record.missing_end = child.missing_start, child.missing_end
            record.missing_fraction = child.missing_fraction
            count += 1
    return end_subset, count


@kernel
def _copy_child_subsets(
    partition: ResamplePartition, child_subsets: RecordArray, children: ResamplePartition
) -> None:
    for subset in child_subsets:
        start = children.starts[subset.child, subset.resample]
        copy_rows(partition, subset, children.rows[start:], children.weights[start:])
