"""Assign rows to the segments of one tree, and describe each distinct segment once."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from onetrunk.engine.prediction.predictor import find_terminal_nodes
from onetrunk.engine.tree.node_array import LEAF, MULTIWAY, NONE, TOLERANCE
from onetrunk.engine.tree.topology import compute_depths, compute_parents
from onetrunk.model.conditions import (
    EMPTY_CONDITION_TEXT,
    FeatureDomain,
    format_unknown_value,
    join_conditions,
    make_branch_condition,
)
from onetrunk.model.tree import Tree
from onetrunk.utils.typing import Array

_FULL_DOMAIN = FeatureDomain()


class SegmentAssignment(NamedTuple):
    """The segment of each row."""

    codes: Array  # by row: an index into the other fields
    segments: Array  # the segment numbers
    paths: list[str]  # the conditions of each segment
    notes: list[str]


class _Path(NamedTuple):
    """The merged conditions from the root to a node."""

    domains: dict[int, FeatureDomain]  # by feature
    condition_texts: dict[int, str]  # by feature
    pruned_features: tuple[str, ...]  # the feature names of the splits that most base trees pruned


def assign_single_segment(row_count: int) -> SegmentAssignment:
    """Assign all rows to segment 1, for an ensemble without a trunk."""
    codes = np.zeros(row_count, int)
    return SegmentAssignment(codes, np.ones(1, int), [EMPTY_CONDITION_TEXT], [""])


def assign_segments(tree: Tree, X_encoded: Array) -> SegmentAssignment:
    """Assign each row to its leaf, or to the split at which its missing value takes all branches.

    Leaves are numbered from 1 in printed order, and splits are numbered after the leaves.
    """
    nodes, stride = tree.nodes, int(tree.branch_counts.max()) + 1
    terminal_nodes = find_terminal_nodes(nodes, X_encoded)
    # A key encodes the terminal node and, if the row's branch there is not stored, that branch.
    keys = terminal_nodes * stride
    rows = np.flatnonzero((nodes["kind"] == MULTIWAY)[terminal_nodes])
    splits = nodes[["feature", "missing_branch"]][terminal_nodes[rows]]
    values = X_encoded[rows, splits["feature"]]
    keys[rows] += 1 + np.where(np.isnan(values), splits["missing_branch"], values).astype(int)
    codes, keys = pd.factorize(keys)
    node_indices, branches = keys // stride, keys % stride - 1  # an unstored branch, or NONE
    numbers = _compute_segment_numbers(tree, node_indices, branches)
    order = np.argsort(numbers)
    descriptions, notes = _describe_segments(tree, node_indices[order], branches[order])
    return SegmentAssignment(np.argsort(order)[codes], numbers[order], descriptions, notes)


def _compute_segment_numbers(tree: Tree, node_indices: Array, branches: Array) -> Array:
    nodes, parents = tree.nodes, compute_parents(tree.nodes)
    is_split, first_children = nodes["kind"] != LEAF, nodes["first_child"]
    level_offsets = 1 + np.flatnonzero(np.diff(compute_depths(nodes)))
    levels = np.split(np.arange(len(nodes)), level_offsets)[1:]
    extra_leaves = np.where(is_split, tree.branch_counts - 1, 0)  # a subtree's leaf count minus 1
    for level in reversed(levels):
        np.add.at(extra_leaves, parents[level], extra_leaves[level])
    cumulative_extra, first_leaves = np.r_[0, extra_leaves.cumsum()], np.ones(len(nodes), int)

    def compute_first_leaf(parent: Array, branch: Array, next_stored_child: Array) -> Array:
        """Offset the parent's first leaf by `branch` and the preceding siblings' extra leaves."""
        preceding = cumulative_extra[next_stored_child] - cumulative_extra[first_children[parent]]
        return first_leaves[parent] + branch + preceding

    for level in levels:
        first_leaves[level] = compute_first_leaf(parents[level], nodes["branch"][level], level)
    leaf_count = extra_leaves[0] + 1
    numbers = np.where(is_split, leaf_count + np.cumsum(is_split), first_leaves)[node_indices]
    if (is_unstored := branches != NONE).any():
        parent, branch = node_indices[is_unstored], branches[is_unstored]
        stride = tree.branch_counts.max()
        stored_keys = (parents * stride + nodes["branch"])[1:]
        next_stored_child = 1 + np.searchsorted(stored_keys, parent * stride + branch)
        numbers[is_unstored] = compute_first_leaf(parent, branch, next_stored_child)
    return numbers


def _find_ancestors(parents: Array, node_indices: Array) -> Array:
    """Return the sorted indices of `node_indices` and of all their ancestors."""
    is_visited = np.zeros(len(parents), bool)
    while len(node_indices := node_indices[~is_visited[node_indices]]):
        is_visited[node_indices] = True
        node_indices = parents[node_indices]
    return np.flatnonzero(is_visited)


def _describe_segments(
    tree: Tree, node_indices: Array, branches: Array
) -> tuple[list[str], list[str]]:
    """Return the paths and notes. Paths extend their parents', so a branch is formatted once."""
    nodes, parents, columns = tree.nodes, compute_parents(tree.nodes), tree.schema.columns
    visited = _find_ancestors(parents, node_indices)
    arrays = nodes["feature"], nodes["kind"], tree.thresholds, nodes["missing_branch"]
    fields = (array[visited].tolist() for array in arrays)
    splits = dict(zip(visited.tolist(), zip(*fields, strict=True), strict=True))
    pruned_nodes = set() if tree.kept is None else set(np.flatnonzero(tree.kept < 0.5).tolist())
    paths = {0: _Path({}, {}, ())}

    def extend_path(index: int, branch: int) -> _Path:
        """Extend the path to the split at `index` by `branch`, or by all branches for `NONE`."""
        domains, texts, pruned_features = paths[index]
        feature, kind, threshold, missing_branch = splits[index]
        column = columns[feature]
        pruned_features += (column.name,) * (index in pruned_nodes)
        if branch == NONE:
            return _Path(domains, {**texts, feature: format_unknown_value(column)}, pruned_features)
        condition = make_branch_condition(column, feature, kind, threshold, missing_branch, branch)
        domain = domains.get(feature, _FULL_DOMAIN).intersect(condition)
        texts = {**texts, feature: domain.to_text(column)}
        return _Path({**domains, feature: domain}, texts, pruned_features)

    edges = np.column_stack([visited, parents[visited], nodes["branch"][visited]])
    for index, parent, branch in edges[1:].tolist():
        paths[index] = extend_path(parent, branch)
    descriptions, notes = [], []
    empty_mask = (branches != NONE) | (nodes["weight"][node_indices] < TOLERANCE)
    for index, branch, is_empty in zip(
        node_indices.tolist(), branches.tolist(), empty_mask.tolist(), strict=True
    ):
        path = paths[index] if splits[index][1] == LEAF else extend_path(index, branch)
        descriptions.append(join_conditions(path.condition_texts.values()))
        notes.append(_format_note(path.pruned_features, is_empty))
    return descriptions, notes


def _format_note(pruned_features: tuple[str, ...], is_empty: bool) -> str:
    notes = []
    if pruned_features:
        names = ", ".join(dict.fromkeys(pruned_features))
        notes.append(f"most base trees pruned the split on {names}")
    if is_empty:
        notes.append("no training row took this path")
    return "; ".join(notes)
