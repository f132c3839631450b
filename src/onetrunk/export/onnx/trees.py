"""Each tree's prediction for each row, as ONNX operators.

TreeEnsemble follows a single path per row. Rows with a missing value that takes several branches
also go through a Loop, which advances a list of weighted paths by one level per iteration.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from onetrunk.export.ir import ModelIR
from onetrunk.export.onnx.graph import ML_DOMAIN, GraphBuilder
from onetrunk.export.split_nodes import SplitNode, TreeIR
from onetrunk.utils.typing import Array

if TYPE_CHECKING:
    from onnx import GraphProto

_BRANCH_LEQ, _BRANCH_EQ = 0, 4  # TreeEnsemble's node modes

_BINARY_SPLIT = np.dtype(
    [
        ("feature", "i8"),  # an index into the columns of the input matrix
        ("mode", "u1"),
        ("value", "f8"),
        ("children", "i8", 2),  # if true, if false: a split, or `~row` of `ModelIR.predictions`
        ("missing_fractions", "f8", 2),
    ]
)

type _Edge = tuple[int, float]  # a child, and its missing fraction


def binarize_splits(
    trees: Sequence[TreeIR], input_indices: Mapping[int, int]
) -> tuple[Array, list[int]]:
    """Return the splits of `trees` as `_BINARY_SPLIT` records, and each tree's root index.

    `input_indices` has the column of each feature in the input matrix.
    """
    records: list[tuple[Any, ...]] = []
    roots = []

    def add_split(feature: int, mode: int, value: float, *edges: _Edge) -> _Edge:
        records.append((input_indices.get(feature, 0), mode, value, *zip(*edges, strict=True)))
        return len(records) - 1, 1.0

    def add_search(split: SplitNode, edges: list[_Edge], start: int, end: int) -> _Edge:
        """Add a binary search over `split.values[start:end]`.

        With several values, the default child is a leaf whose missing fraction is 0.
        """
        if end - start > 1:
            middle = (start + end) // 2
            halves = add_search(split, edges, start, middle), add_search(split, edges, middle, end)
            return add_split(split.feature, _BRANCH_LEQ, split.values[middle - 1], *halves)
        if len(edges) == len(split.values):
            return edges[start]
        mode = _BRANCH_LEQ if split.is_threshold else _BRANCH_EQ
        return add_split(split.feature, mode, split.values[start], edges[start], edges[-1])

    for tree in trees:
        record_indices: list[int] = []  # by split
        for split in tree.splits:
            children = (record_indices[child] if child >= 0 else child for child in split.children)
            edges = list(zip(children, split.missing_fractions, strict=True))
            record_indices.append(add_search(split, edges, 0, len(split.values))[0])
        root = record_indices[tree.root] if tree.splits else tree.root
        if root < 0:  # a root must be a split
            root, _ = add_split(0, _BRANCH_LEQ, 0.0, (root, 1.0), (root, 0.0))
        roots.append(root)
    return np.array(records, _BINARY_SPLIT), roots


def add_tree_predictions(graph: GraphBuilder, ir: ModelIR, X_encoded: str) -> str:
    """Return rows x trees x outputs, given `X_encoded` as rows x used features."""
    splits, roots = binarize_splits(ir.trees, {f: i for i, f in enumerate(ir.used_features)})
    leaf_values = graph.add_constant(ir.predictions)
    if ir.rules is not None:  # several splits share a child, which TreeEnsemble does not allow
        return _add_weighted_predictions(graph, ir, splits, roots, X_encoded, leaf_values)
    # A leaf of TreeEnsemble holds a single number, so it stores the index of its prediction.
    tree_indices, node_indices = np.arange(len(roots)), np.arange(len(ir.predictions), dtype=float)
    leaves = add_tree_ensemble(graph, splits, roots, X_encoded, tree_indices, node_indices)
    single_path = graph("Gather", leaf_values, graph.cast(leaves, int))
    if not ir.distributed_features:
        return single_path
    feature_indices = np.searchsorted(ir.used_features, ir.distributed_features)
    is_missing = graph("IsNaN", graph("Gather", X_encoded, feature_indices, axis=1))
    missing_counts = graph("ReduceSum", graph.cast(is_missing, float), [1], keepdims=0)
    row_indices = graph.find_nonzero(graph("Greater", missing_counts, 0.0))
    X_missing = graph("Gather", X_encoded, row_indices)
    weighted = _add_weighted_predictions(graph, ir, splits, roots, X_missing, leaf_values)
    return graph("ScatterND", single_path, graph("Unsqueeze", row_indices, [1]), weighted)


def add_tree_ensemble(
    graph: GraphBuilder,
    splits: Array,
    roots: list[int],
    inputs: str,
    tree_outputs: Array,
    leaf_values: Array,
) -> str:
    """Return rows x outputs: tree `t` adds one of `leaf_values` to the output `tree_outputs[t]`."""
    children = splits["children"].copy()
    is_leaf = children < 0
    prediction_indices = ~children[is_leaf]
    tree_indices = np.searchsorted(roots, np.nonzero(is_leaf)[0])  # a root is its tree's last split
    children[is_leaf] = np.arange(len(prediction_indices))
    is_missing_true = splits["missing_fractions"][:, 0] > 0
    return graph(
        "TreeEnsemble",
        inputs,
        domain=ML_DOMAIN,
        n_targets=int(tree_outputs.max()) + 1,
        tree_roots=roots,
        nodes_featureids=splits["feature"].tolist(),
        nodes_modes=splits["mode"],
        nodes_splits=splits["value"],
        nodes_missing_value_tracks_true=is_missing_true.astype(int).tolist(),
        nodes_truenodeids=children[:, 0].tolist(),
        nodes_trueleafs=is_leaf[:, 0].astype(int).tolist(),
        nodes_falsenodeids=children[:, 1].tolist(),
        nodes_falseleafs=is_leaf[:, 1].astype(int).tolist(),
        leaf_targetids=tree_outputs[tree_indices].tolist(),
        leaf_weights=leaf_values[prediction_indices],
    )


def _add_weighted_predictions(
    graph: GraphBuilder,
    ir: ModelIR,
    splits: Array,
    roots: list[int],
    X_encoded: str,
    leaf_values: str,
) -> str:
    """Return rows x trees x outputs, summed over the weighted paths of each row and tree.

    A path is a slot (`row * tree_count + tree`), a node and a weight, held in parallel vectors.
    """
    tree_count, feature_count = len(roots), max(1, len(ir.used_features))
    row_count = graph("Shape", X_encoded, end=1)
    slot_count = graph("Mul", row_count, tree_count)
    active_paths = [
        graph("Range", 0, graph("Squeeze", slot_count), 1),
        graph("Tile", roots, row_count),
        graph("Expand", 1.0, slot_count),
    ]
    finished_paths = [np.empty(0, int), np.empty(0, int), np.empty(0)]
    body_graph, X_flat = GraphBuilder(graph.unused_names), graph.flatten(X_encoded)
    body = _build_loop_body(body_graph, splits, tree_count, X_flat, feature_count)
    *_, slots, leaves, weights = graph.add_node(
        "Loop",
        ["", True, *active_paths, *finished_paths],
        [next(graph.unused_names) for _ in range(6)],
        body=body,
    )
    terms = graph("Gather", leaf_values, graph("Sub", -1, leaves))
    terms = graph("Mul", terms, graph("Unsqueeze", weights, [1]))
    sums = graph("Expand", 0.0, graph("Concat", slot_count, [ir.output_count], axis=0))
    indices = graph("Expand", graph("Unsqueeze", slots, [1]), graph("Shape", terms))
    sums = graph("ScatterElements", sums, indices, terms, reduction="add")
    shape = graph("Concat", row_count, [tree_count, ir.output_count], axis=0)
    return graph("Reshape", sums, shape, allowzero=1)


def _build_loop_body(
    graph: GraphBuilder, splits: Array, tree_count: int, X_flat: str, feature_count: int
) -> GraphProto:
    """Build one iteration. Its state is the active paths, then the paths that reached a leaf."""
    graph.add_input(int, [])  # the iteration number
    graph.add_input(bool, [])  # the loop condition
    dtypes = (int, int, float) * 2
    slots, nodes, weights, *finished_paths = [graph.add_input(dtype, [None]) for dtype in dtypes]

    def gather(vector: ArrayLike, indices: str) -> str:
        return graph("GatherElements", vector, indices)  # much faster than Gather on vectors

    row_offsets = graph("Mul", graph("Div", slots, tree_count), feature_count)
    values = gather(X_flat, graph("Add", row_offsets, gather(splits["feature"], nodes)))
    lower_bounds = np.where(splits["mode"] == _BRANCH_EQ, splits["value"], -np.inf)
    is_true = graph(
        "And",
        graph("LessOrEqual", values, gather(splits["value"], nodes)),
        graph("GreaterOrEqual", values, gather(lower_bounds, nodes)),
    )
    # A path with a missing value takes the false edge, and a copy of it takes the true edge.
    missing_paths = graph.find_nonzero(graph("IsNaN", values))
    true_edges = graph("Add", nodes, nodes)
    edges = graph("Add", true_edges, graph.cast(graph("Not", is_true), int))
    copy_edges, missing_weights = gather(true_edges, missing_paths), gather(weights, missing_paths)
    true_weights, false_weights = (
        graph("Mul", missing_weights, gather(fractions, gather(nodes, missing_paths)))
        for fractions in splits["missing_fractions"].T
    )
    slots = graph("Concat", slots, gather(slots, missing_paths), axis=0)
    nodes = gather(splits["children"].ravel(), graph("Concat", edges, copy_edges, axis=0))
    weights = graph("ScatterElements", weights, missing_paths, false_weights)
    weights = graph("Concat", weights, true_weights, axis=0)

    has_weight, is_leaf = graph("Greater", weights, 0.0), graph("Less", nodes, 0)
    active, finished = (
        graph.find_nonzero(graph("And", has_weight, mask))
        for mask in (graph("Not", is_leaf), is_leaf)
    )
    paths = slots, nodes, weights
    state = [gather(vector, active) for vector in paths] + [
        graph("Concat", previous, gather(vector, finished), axis=0)
        for previous, vector in zip(finished_paths, paths, strict=True)
    ]
    graph.add_output(graph("Greater", graph("Size", active), 0), bool, [])
    for vector, dtype in zip(state, dtypes, strict=True):
        graph.add_output(vector, dtype, [None])
    return graph.build_graph("advance_paths")
