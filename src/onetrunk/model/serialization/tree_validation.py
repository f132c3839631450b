"""Validate the node arrays of trees that come from a model file.

Kernels check no bounds, so no value from a file reaches them unvalidated. The trees are
concatenated, and `fields` maps each field of `NODE` to a contiguous array over all of their nodes.
"""

from typing import Any

import numpy as np

from onetrunk.data.schema import Schema
from onetrunk.engine.tree.node_array import (
    ALL_BRANCHES,
    EQUALS,
    LEAF,
    MULTIWAY,
    NON_MISSING,
    THRESHOLD,
)
from onetrunk.engine.tree.topology import count_branches
from onetrunk.model.serialization.document import require
from onetrunk.utils.typing import Array


def validate_splits(fields: dict[str, Array], schema: Schema) -> None:
    """Validate each node's split against the type and the categories of its feature."""
    kind, feature, threshold = fields["kind"], fields["feature"], fields["threshold"]
    require(kind.max() <= NON_MISSING, "node kind")
    require(feature.min() >= 0 and feature.max() < len(schema.columns), "feature index")

    category_count = schema.category_counts[feature]
    is_categorical_split = (kind == MULTIWAY) | (kind == EQUALS)
    require(not (is_categorical_split & (category_count < 1)).any(), "split on a numeric feature")
    is_threshold_split = kind == THRESHOLD
    require(not (is_threshold_split & (category_count >= 0)).any(), "split on a category")

    # Unlike `category_counts`, this includes the ordered features.
    counts = [c.code_count if c.has_categories else -1 for c in schema.columns]
    declared_count = np.array(counts)[feature]
    has_category = (declared_count >= 0) & ((kind == EQUALS) | is_threshold_split)
    is_out_of_range = (threshold < 0) | (threshold >= declared_count)
    require(not (has_category & is_out_of_range).any(), "category index")
    require(not np.isnan(threshold).any(), "threshold")

    branch = fields["missing_branch"]
    is_branch = np.where(kind == MULTIWAY, branch == category_count, (branch == 0) | (branch == 1))
    require(((branch == ALL_BRANCHES) | is_branch).all(), "missing-value branch")


def validate_weights(
    fields: dict[str, Array], values: Array, root_indices: Array, schema: Schema
) -> None:
    """Validate each node's weight, its missing-value fraction, and its class weights or means."""
    weight, fraction = fields["weight"], fields["missing_fraction"]
    require(((weight >= 0) & np.isfinite(weight)).all(), "node weight")
    require(((fraction >= 0) & (fraction <= 1 + 1e-9)).all(), "missing-value fraction")
    require(np.isfinite(values).all(), "node values")
    for target, output_slice in zip(schema.targets, schema.output_slices, strict=True):
        if target.has_categories:
            class_weights = values[:, output_slice]
            require(class_weights.min() >= 0, "class weights")
            require(class_weights[root_indices].any(axis=1).all(), "class weights of a root")


def compute_first_children(
    fields: Any, root_indices: Array, lengths: Array, schema: Schema
) -> Array:
    """Validate that the nodes form trees of `lengths`, and return each node's `first_child`."""
    kind, child_count = fields["kind"], fields["child_count"].astype(np.int64)
    branch_count = count_branches(fields, schema.category_counts)
    min_child_count = np.where(kind == MULTIWAY, 1, branch_count)
    require(((min_child_count <= child_count) & (child_count <= branch_count)).all(), "child count")
    require((np.add.reduceat(child_count, root_indices) == lengths - 1).all(), "child count")

    child_offset = np.cumsum(child_count) - child_count
    first_child = 1 + child_offset - np.repeat(child_offset[root_indices], lengths)
    index_in_tree = np.arange(len(kind)) - np.repeat(root_indices, lengths)
    require((first_child > index_in_tree)[kind != LEAF].all(), "node order")

    parent = np.repeat(np.arange(len(kind)), child_count)
    branch = fields["branch"][index_in_tree > 0]
    require(((branch >= 0) & (branch < branch_count[parent])).all(), "branch index")
    require(((np.diff(branch) > 0) | (np.diff(parent) > 0)).all(), "branch order")
    return np.where(kind == LEAF, 0, first_child)
