"""Path-dependent TreeSHAP by quadrature, in O(nodes × points) for each row.

A row enters a branch with the fraction e that its value selects if the branch's feature is in the
coalition, and with the cover fraction f if it is not. If each feature is in the coalition with
probability t, a Shapley value is the integral over t in [0, 1] of the feature's expected marginal
contribution. That is a polynomial whose degree is below the number of distinct features on a path,
so a few quadrature points are exact. For each point, one traversal computes at each node:

    reach      the probability that the row reaches the node;
    posterior  the probability that the branch's feature is in the coalition, given that it does;
    mean       the expected leaf value, given that it does.

With u the posterior at the previous branch on the same feature, or t if there is none, a branch is
taken with probability f + u (e - f), and adds to its feature's integrand

    parent's reach × mean × (e - f) × u (1 - u) / (t (1 - t)).

Every factor is bounded, so depth causes no cancellation. Every row visits every node, so the inner
loops run over a tile of rows and are vectorized.
"""

from typing import NamedTuple

import numpy as np

from onetrunk.engine.jit.decorators import inline, kernel, to_unsigned
from onetrunk.engine.shap.tree_format import ShapTrees
from onetrunk.engine.tree.node_array import NONE
from onetrunk.parallel.worker_pool import raise_if_cancelled
from onetrunk.utils.typing import Array, Float64Array, Int64Array, Record

_MIN_TILE_ROWS, _MAX_TILE_ROWS = 16, 128
_MAX_PATH_VALUES = 1 << 19  # depths × points × rows; a deep tree gets a smaller tile
_MIN_PROBABILITY = 1e-300  # replaces a divisor of 0, whose dividend is 0 too


class _PathState(NamedTuple):
    """The nodes of the current path, by depth."""

    nodes: Int64Array  # (depths,)
    entered: Float64Array  # (depths, rows): e
    unmatched: Float64Array  # (depths, rows): 1 if no child so far takes the row's value
    reaches: Float64Array  # (depths, points, rows)
    posteriors: Float64Array  # (depths, points, rows)
    means: Float64Array  # (depths, points, rows)


def compute_shapley_values(
    trees: ShapTrees, inputs: Array, output: int, feature_count: int
) -> Float64Array:
    """Return the Shapley values of `output`, (rows, features), for `inputs`, (inputs, rows).

    A row's values do not depend on the other rows.
    """
    row_count, depth_count = inputs.shape[1], trees.max_depth + 1
    point_count = trees.quadratures.shape[2]
    tile_rows = _MAX_PATH_VALUES // (depth_count * point_count)
    tile_rows = max(_MIN_TILE_ROWS, min(tile_rows, _MAX_TILE_ROWS))
    state = _PathState(
        np.empty(depth_count, np.int64),
        *np.empty((2, depth_count, tile_rows)),
        *np.empty((3, depth_count, point_count, tile_rows)),
    )
    values = np.empty((row_count, feature_count))
    for start in range(0, row_count, tile_rows):
        raise_if_cancelled()
        tile = np.array(inputs[:, start : start + tile_rows], np.float64, order="C")
        totals = np.zeros((feature_count, tile.shape[1]))
        _add_shapley_values(trees, trees.values[output], tile, state, totals)
        values[start : start + tile_rows] = totals.T
    return values


def compute_base_values(trees: ShapTrees) -> Float64Array:
    """Return each output's value for the empty coalition: the leaves weighted by their covers."""
    return trees.values @ trees.branches["cover"]


@inline
def _evaluate_condition(
    trees: ShapTrees, branch: Record, inputs: Float64Array, state: _PathState
) -> None:
    """Set the fraction of each row that enters `branch` if its feature is in the coalition."""
    values, missing_fraction = inputs[branch.input], branch.missing_fraction
    entered, unmatched = state.entered[branch.depth], state.unmatched[branch.depth - 1]
    if branch.is_default:
        for row in range(len(values)):
            remainder = unmatched[row]
            entered[row] = missing_fraction if np.isnan(values[row]) else remainder
    elif branch.mask == NONE:
        low, high = branch.low, branch.high
        for row in range(len(values)):
            matched = 1.0 if (low <= values[row]) & (values[row] <= high) else 0.0
            entered[row] = missing_fraction if np.isnan(values[row]) else matched
            unmatched[row] -= matched
    else:
        mask = trees.masks[branch.mask]
        for row in range(len(values)):
            entered[row] = mask[to_unsigned(np.int32(values[row]))]
            unmatched[row] -= entered[row]


@inline
def _enter_split(branch: Record, point_count: int, row_count: int, state: _PathState) -> None:
    """Compute the reaches and posteriors of an internal node."""
    depth, fraction, entered = branch.depth, branch.cover_fraction, state.entered[branch.depth]
    for row in range(row_count):
        state.unmatched[depth, row] = 1.0
    for point in range(point_count):
        priors = state.posteriors[branch.previous_depth, point]
        parent_reaches, reaches = state.reaches[depth - 1, point], state.reaches[depth, point]
        posteriors, means = state.posteriors[depth, point], state.means[depth, point]
        for row in range(row_count):
            prior, known = priors[row], priors[row] * entered[row]
            probability = known + (1 - prior) * fraction
            reaches[row] = parent_reaches[row] * probability
            posteriors[row] = known / max(probability, _MIN_PROBABILITY)
            means[row] = 0.0


@inline
def _exit_node(
    branch: Record, value: float, weights: Float64Array, state: _PathState, totals: Float64Array
) -> None:
    """Add a node's term to its feature's `totals`, and its mean to its parent's."""
    depth, fraction, entered = branch.depth, branch.cover_fraction, state.entered[branch.depth]
    feature_totals, is_leaf = totals[branch.feature], branch.is_leaf
    for point in range(len(weights)):
        weight, priors = weights[point], state.posteriors[branch.previous_depth, point]
        parent_reaches, parent_means = (
            state.reaches[depth - 1, point],
            state.means[depth - 1, point],
        )
        means = state.means[depth, point]
        for row in range(len(feature_totals)):
            prior, mean = priors[row], value if is_leaf else means[row]
            change = prior * (entered[row] - fraction)
            feature_totals[row] += parent_reaches[row] * mean * change * ((1 - prior) * weight)
            parent_means[row] += (fraction + change) * mean


@kernel
def _add_shapley_values(
    trees: ShapTrees,
    values: Float64Array,
    inputs: Float64Array,
    state: _PathState,
    totals: Float64Array,
) -> None:
    branches, row_count = trees.branches, totals.shape[1]
    for tree, point_count in enumerate(trees.point_counts):
        weights = trees.quadratures[point_count, 1, :point_count]
        for point in range(point_count):
            for row in range(row_count):
                state.unmatched[0, row] = state.reaches[0, point, row] = 1.0
                state.posteriors[0, point, row] = trees.quadratures[point_count, 0, point]
                state.means[0, point, row] = 0.0
        end = trees.offsets[tree + 1]
        for index in range(trees.offsets[tree] + 1, end):
            branch = branches[index]
            state.nodes[branch.depth] = index
            _evaluate_condition(trees, branch, inputs, state)
            if not branch.is_leaf:
                _enter_split(branch, point_count, row_count, state)
                continue
            next_depth = branches[index + 1].depth if index + 1 < end else 1
            for depth in range(branch.depth, next_depth - 1, -1):
                node = state.nodes[depth]
                _exit_node(branches[node], values[node], weights, state, totals)
