"""Trees in the layout of the Shapley kernel: depth-first, with each condition at its branch."""

from typing import NamedTuple

import numpy as np

from onetrunk.engine.jit.decorators import kernel
from onetrunk.engine.shap.quadrature import compute_quadrature
from onetrunk.engine.tree.node_array import NONE
from onetrunk.utils.typing import BoolArray, Float64Array, Int64Array, RecordArray

# A node, and the branch that leads to it. A default branch is the last of its siblings, and takes
# the values that they do not. Another branch takes the values that its row of `masks` flags or, if
# `mask` is NONE, those from `low` to `high` inclusive.
BRANCH = np.dtype(
    [
        ("low", "f8"),
        ("high", "f8"),
        ("cover_fraction", "f8"),  # the fraction of a row that enters if `feature` is absent
        ("missing_fraction", "f8"),  # the fraction of a row that enters if its value is NaN
        ("mask", "i4"),
        ("input", "i4"),  # the row of the kernel's `inputs` that the condition reads
        ("feature", "i4"),  # the feature to which the branch is attributed
        ("is_default", "?"),
        ("is_leaf", "?"),
        # `arrange_trees` sets the remaining fields.
        ("cover", "f8"),  # the product of the cover fractions on the path
        ("depth", "i4"),
        ("previous_depth", "i4"),  # of the nearest ancestor branch on `feature`, or 0
        ("feature_count", "i4"),  # the distinct features on the path
    ],
    align=True,
)


class ShapTrees(NamedTuple):
    """Trees whose leaf values add up to one or more outputs."""

    branches: RecordArray  # (nodes,), BRANCH
    values: Float64Array  # (outputs, nodes), 0 for an internal node
    masks: BoolArray  # (masks, values)
    offsets: Int64Array  # (trees + 1,), the index of each root
    point_counts: Int64Array  # (trees,), the quadrature points that each tree needs
    quadratures: Float64Array  # (point count, 2, points): the points t, and weights / (t (1 - t))
    max_depth: int


def allocate_branches(count: int) -> RecordArray:
    """Return `count` branches without a mask."""
    branches = np.zeros(count, BRANCH)
    branches["mask"] = NONE
    return branches


def arrange_trees(
    branches: RecordArray, parents: Int64Array, values: Float64Array, masks: BoolArray
) -> ShapTrees:
    """Put `branches` and their `values` (nodes, outputs) in depth-first order.

    A root is its own parent, and other nodes follow their parents. Siblings keep their order.
    """
    positions = np.empty(len(branches), np.int64)
    _annotate_branches(branches, parents, np.ones_like(positions), positions)
    order = np.empty_like(positions)
    order[positions] = np.arange(len(order))
    branches = branches.take(order)
    roots = np.flatnonzero(branches["depth"] == 0)
    feature_counts = np.maximum.reduceat(branches["feature_count"], roots).astype(np.int64)
    point_counts = np.maximum(1, (feature_counts + 1) // 2)
    max_count = point_counts.max(initial=1)
    quadratures = np.zeros((max_count + 1, 2, max_count))
    for count in np.unique(point_counts).tolist():
        points, weights = compute_quadrature(2 * count)
        quadratures[count, :, :count] = points, weights / (points * (1 - points))
    return ShapTrees(
        branches,
        np.ascontiguousarray(values.take(order, axis=0).T * branches["is_leaf"]),
        masks,
        np.append(roots, len(branches)),
        point_counts,
        quadratures,
        int(branches["depth"].max(initial=0)),
    )


@kernel
def _annotate_branches(
    branches: RecordArray, parents: Int64Array, sizes: Int64Array, positions: Int64Array
) -> None:
    """Set each branch's path fields and depth-first position. `sizes` starts as ones."""
    for index in range(len(branches) - 1, -1, -1):
        if parents[index] != index:
            sizes[parents[index]] += sizes[index]
    next_root = 0
    for index in range(len(branches)):
        branch, parent, size = branches[index], parents[index], sizes[index]
        sizes[index] = 1  # From here on, it counts the subtree's nodes that have a position.
        if parent == index:
            positions[index], next_root = next_root, next_root + size
            branch.cover = 1.0
            continue
        positions[index] = positions[parent] + sizes[parent]
        sizes[parent] += size
        branch.cover = branches[parent].cover * branch.cover_fraction
        ancestor = parent
        while branches[ancestor].depth and branches[ancestor].feature != branch.feature:
            ancestor = parents[ancestor]
        branch.depth, branch.previous_depth = branches[parent].depth + 1, branches[ancestor].depth
        branch.feature_count = branches[parent].feature_count + (branch.previous_depth == 0)
