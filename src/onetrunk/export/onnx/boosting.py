"""The sum of boosted trees, as a TreeEnsemble operator for each batch of trees.

A category set becomes an input of 0 or 1, because onnxruntime copies the subtree of a membership
split for each member. Batches bound the memory of those inputs.
"""

from collections import defaultdict
from collections.abc import Mapping
from itertools import batched

import numpy as np

from onetrunk.engine.boosting.tree_format import MAX_BINS
from onetrunk.export.boosting_ir import BoostedTreesIR
from onetrunk.export.onnx.graph import ML_DOMAIN, GraphBuilder
from onetrunk.export.onnx.trees import add_tree_ensemble, binarize_splits
from onetrunk.export.split_nodes import SplitNode, TreeIR
from onetrunk.model.scorecard.terms import ValueSet

_BATCH_ROUNDS = 32
_MISSING_CODE = -1


def add_boosted_trees(
    graph: GraphBuilder, ir: BoostedTreesIR, vectors: Mapping[int, str], totals: str
) -> str:
    """Return `totals` (rows x outputs) plus the trees' values, given each feature's vector."""
    leaf_values, output_count = np.array(ir.leaf_values), ir.output_count
    batch_size = output_count * max(1, _BATCH_ROUNDS // output_count)
    for batch in batched(ir.trees, batch_size, strict=False):
        trees = [TreeIR(list(map(_convert_split, tree.splits)), tree.root) for tree in batch]
        features = {split.feature for tree in trees for split in tree.splits}
        blocks, input_indices = _add_inputs(graph, ir, features, vectors)
        inputs = graph("Concat", *blocks, axis=1) if blocks else totals  # no split reads it
        splits, roots = binarize_splits(trees, input_indices)
        outputs = np.arange(len(trees)) % output_count
        sums = add_tree_ensemble(graph, splits, roots, inputs, outputs, leaf_values)
        totals = graph("Add", totals, sums)
    return totals


def _convert_split(split: SplitNode) -> SplitNode:
    """Replace a test of the category set `i` with a threshold on the derived feature `~i`."""
    if split.is_threshold:
        return split
    return split._replace(feature=~int(split.values[0]), is_threshold=True, values=[0.5])


def _add_inputs(
    graph: GraphBuilder, ir: BoostedTreesIR, features: set[int], vectors: Mapping[int, str]
) -> tuple[list[str], dict[int, int]]:
    """Return blocks of columns, and the index of each of `features` among those columns."""
    order = sorted(feature for feature in features if feature >= 0)
    blocks = [graph("Unsqueeze", vectors[feature], [1]) for feature in order]
    groups = defaultdict[tuple[int, float], list[int]](list)  # sets with nearby codes share a table
    for derived in sorted(features.difference(order)):
        condition = ir.conditions[~derived]
        groups[condition.feature, condition.values[0] // MAX_BINS].append(derived)
    for (feature, _), group in groups.items():
        blocks.append(_add_exclusions(graph, [ir.conditions[~i] for i in group], vectors[feature]))
        order += group
    return blocks, {feature: index for index, feature in enumerate(order)}


def _add_exclusions(graph: GraphBuilder, conditions: list[ValueSet], vector: str) -> str:
    """Return rows x `conditions`: 1 where the category in `vector` fails a condition, or else 0."""
    codes = np.unique(np.concatenate([[_MISSING_CODE], *(c.values for c in conditions)]))
    is_excluded = np.ones((len(codes) + 1, len(conditions)), bool)  # the last row: any other code
    for index, condition in enumerate(conditions):
        is_excluded[codes.searchsorted(condition.values), index] = False
        is_excluded[0, index] = not condition.includes_missing
    rows = graph(
        "LabelEncoder",
        graph.cast(graph("Where", graph("IsNaN", vector), float(_MISSING_CODE), vector), int),
        domain=ML_DOMAIN,
        keys_int64s=codes.astype(int).tolist(),
        values_int64s=list(range(len(codes))),
        default_int64=len(codes),
    )
    return graph.cast(graph("Gather", is_excluded, rows), float)
